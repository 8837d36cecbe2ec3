/* Runs a fragment of C from the manual, on a state with the globals that fragments name. */
#include <lauxlib.h>
#include <lualib.h>
#include <perilune.h>
#include <stdio.h>

int main(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    if (luaL_dostring(L, "cache = {} function handle() end")) return 1;
    {
#include "fragment.inc"
    }
    lua_close(L);
}
