/* Gives each object a block of its own, and refuses each allocation of lua/_workloads.lua in turn:
   once, which a retry absorbs; eight times; and from then on. The job succeeds or gives LUA_ERRMEM, it
   then runs again in the same state, and lua_close frees every byte. To be quick it takes every
   seventh allocation, unless STRESS_STRIDE says otherwise. */
#include <perilune.h>

#include "_host.h"

static Heap heap;
static long refusals_left;

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
  long refused = heap.refused;
  void *result = heap_alloc(data, block, old_size, size);
  if (heap.refused > refused && --refusals_left == 0) heap.fail_at = 0;
  return result;
}

static int out_of_memory(lua_State *L) {
  CHECK(heap.refused, "a memory error with no refused request");
  lua_newuserdata(L, SIZE_MAX / 2 + 1);
  return 0;
}

static int starve(lua_State *L) {
  long left = refusals_left, refused = heap.refused;
  refusals_left = -1, heap.cap = 1;
  int status = lua_pcall(L, 0, 0, 0);
  refusals_left = left, heap.cap = 0;
  if (status) return out_of_memory(L);
  CHECK(refused || heap.refused > refused, "the collector asked for no memory");
  return 0;
}

static int freeze(lua_State *L) {
  perilune_freeze(L, 1);
  return 0;
}

/* Runs a function twice in one request, in short slices, and returns its result. */
static int request(lua_State *L) {
  lua_State *T = perilune_newrequest(L);
  perilune_setlimits(T, &(perilune_Limits){.bytes = 1 << 20, .slice = 1e-9});
  for (int round = 0; round < 2; round++) {
    int status = perilune_resetrequest(T);
    if (status == 0) {
      lua_pushvalue(L, 1);
      lua_xmove(L, T, 1);
      do status = lua_resume(T, 0); while (status == PERILUNE_PREEMPTED);
    }
    if (status == LUA_ERRMEM || (status && strstr(message(T), "not enough memory"))) return out_of_memory(L);
    CHECK(status == 0, "the request gave %d: %s", status, message(T));
  }
  lua_pushboolean(L, lua_toboolean(T, -1));
  return 1;
}

/* A state with the name and the function of job `number` on its stack, or NULL after the last. */
static lua_State *prepare(int number) {
  static const luaL_Reg host[] = {
    {"out_of_memory", out_of_memory}, {"starve", starve}, {"freeze", freeze}, {"request", request}, {NULL, NULL}};
  heap = (Heap){0};
  lua_State *L = lua_newstate(allocate, &heap);
  lua_atpanic(L, on_panic);
  luaL_openlibs(L);
  must_run(L, "package.preload.jobs = package.loaders[2]('_workloads')");
  CHECK(!run(L, "return package.preload.jobs") && lua_isfunction(L, -1), "no jobs: %s", message(L));
  lua_newtable(L);
  luaL_register(L, NULL, host);
  lua_call(L, 1, 1);
  lua_rawgeti(L, 1, number);
  if (lua_isnil(L, -1)) return lua_close(L), NULL;
  lua_rawgeti(L, 2, 1);
  lua_rawgeti(L, 2, 2);
  return L;
}

/* Says whether the job got as far as `request`. */
static int attempt(int number, long request, long refusals) {
  lua_State *L = prepare(number);
  lua_pushvalue(L, -1);
  long first = heap.requests;
  refusals_left = refusals, heap.keep_failing = 1, heap.fail_at = first + request;
  int status = lua_pcall(L, 0, 0, 0), reached = heap.requests >= first + request;
  heap.fail_at = 0;
  CHECK(status == 0 || (status == LUA_ERRMEM && reached && !strcmp(message(L), "not enough memory")),
        "status %d after %ld refusals from request %ld: %s", status, refusals, request, message(L));
  CHECK(status == 0 || refusals != 1, "request %ld was not tried again", request);
  lua_settop(L, 4);
  CHECK(lua_pcall(L, 0, 0, 0) == 0, "afterwards (%ld refusals from request %ld): %s", refusals, request, message(L));
  refusals_left = refusals, heap.fail_at = heap.requests + 1;
  close_state(L, &heap);
  return reached;
}

int main(void) {
  setenv("PERILUNE_GC", "unpaged", 1);
  long stride = getenv("STRESS_STRIDE") ? atol(getenv("STRESS_STRIDE")) : 7;
  lua_State *L;
  for (int number = 1; (L = prepare(number)); number++) {
    int wanted = step(lua_tostring(L, 3));
    lua_close(L);
    for (int kind = 0; wanted && kind < 3; kind++) {
      static const long refusals[] = {1, 8, -1};
      long request = 1 + kind % stride;
      while (attempt(number, request, refusals[kind])) request += stride;
      CHECK(request > 10, "the job made only %ld requests", request);
    }
  }
  return done();
}
