/* A host that is linked against Lua 5.1, and succeeds only once it has been switched. */
#include <lauxlib.h>
#include <lualib.h>

int main(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    return luaL_dostring(L, "require 'perilune.inspect'");
}
