/* Handlers must end in jumps, which the compiler does not promise. One that made a call would take
   at least 16 bytes of native stack in each round of lua/_instructions.lua. */
#include <pthread.h>

#include "_host.h"

static void *loop(void *unused) {
  lua_State *L = open_state(NULL);
  CHECK(must_run(L, "return package.loaders[2]('_instructions')(150000)") == 150000, "wrong count");
  lua_close(L);
  return unused;
}

int main(void) {
  static const char *const modes[] = {"off", "on", "eager"};
  for (size_t i = 0; i < COUNT(modes); i++) {
    if (!step(modes[i])) continue;
    setenv("PERILUNE_JIT", modes[i], 1);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 128 * 1024) &&
          !pthread_create(&thread, &attributes, loop, NULL) && !pthread_join(thread, NULL), "no thread");
  }
  return done();
}
