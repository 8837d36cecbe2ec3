// C++ exceptions that a host throws through the library: from its panic function, after which the
// state goes on, and from a C function, after which the state is closed.
#include <stdexcept>

#include "_host.h"

static int throw_message(lua_State *L) { throw std::runtime_error(message(L)); }

template <typename Action> static void expect_exception(Action action, const char *wanted) {
  try {
    action();
  } catch (const std::runtime_error &error) {
    CHECK(strstr(error.what(), wanted), "caught: %s", error.what());
    return;
  }
  CHECK(0, "nothing was thrown");
}

int main() {
  lua_State *L = open_state(NULL);
  lua_atpanic(L, throw_message);
  lua_register(L, "throw", throw_message);
  if (step("from the panic function")) {
    expect_exception([L] { luaL_checkinteger(L, 9); }, "number expected");
    expect_exception([L] { luaL_error(L, "plain %d", 1); }, "plain 1");
    expect_exception([L] { luaL_loadstring(L, "error('in Lua')"), lua_call(L, 0, 0); }, "in Lua");
    expect_exception([L] { lua_getfield(L, 9, "x"); }, "attempt to index");
    lua_settop(L, 0);
    still_alive(L);
  }
  if (step("from a C function")) {
    expect_exception([L] { run(L, "string.gsub('through', '.+', throw)"); }, "through");
  }
  lua_close(L);
  return done();
}
