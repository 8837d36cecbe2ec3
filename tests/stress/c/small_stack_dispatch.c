/* Handlers must end in jumps, which the compiler does not promise. One that made a call would take
   at least 16 bytes of native stack in each round of lua/_instructions.lua, until the next poll. */
#include <perilune.h>
#include <pthread.h>

#include "_host.h"

static uintptr_t lowest, highest;

static int probe(lua_State *L) {
  uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  if (here < lowest) lowest = here;
  if (here > highest) highest = here;
  return lua_gettop(L);
}

static void *loop(void *mode) {
  lua_State *L = open_state(NULL);
  for (int in_request = 0; in_request <= 1; in_request++) {
    lua_State *T = in_request ? perilune_newrequest(L) : L;
    if (in_request) perilune_setlimits(T, &(perilune_Limits){.time = 1000});
    CHECK(run(T, "return package.loaders[2]('_instructions')") == 0, "%s", message(T));
    lua_pushinteger(T, 20000);
    lua_pushcfunction(T, probe);
    lowest = UINTPTR_MAX, highest = 0;
    CHECK(lua_pcall(T, 2, 1, 0) == 0 && lua_tointeger(T, -1) == 20000, "%s", message(T));
    /* Compiled code and the interpreter call C from frames of different sizes. */
    CHECK(highest - lowest <= (strcmp(mode, "off") ? 256 : 0), "the stack grew by %zu bytes", (size_t)(highest - lowest));
  }
  lua_close(L);
  return NULL;
}

int main(void) {
  static char *const modes[] = {"off", "on", "eager"};
  for (size_t i = 0; i < COUNT(modes); i++) {
    if (!step(modes[i])) continue;
    setenv("PERILUNE_JIT", modes[i], 1);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 128 * 1024) &&
          !pthread_create(&thread, &attributes, loop, modes[i]) && !pthread_join(thread, NULL), "no thread");
  }
  return done();
}
