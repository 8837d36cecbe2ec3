/* A call of a C function leaves nothing on the native stack, whichever way it is made. */
#include "_host.h"

static int nothing(lua_State *L) {
  (void)L;
  return 0;
}

static void repeats(const char *source) {
  if (!step(source)) return;
  lua_State *L = open_state(NULL);
  lua_register(L, "nothing", nothing);
  must_run(L, source);
  still_alive(L);
  lua_close(L);
}

int main(void) {
  repeats("for _ = 1, 3e6 do nothing() end");
  repeats("for _ = 1, 3e6 do pcall(nothing) end");
  repeats("local function tail() return nothing() end for _ = 1, 3e6 do tail() end");
  repeats("local t = setmetatable({}, {__index = nothing}) for i = 1, 3e6 do local _ = t[i] end");
  return done();
}
