/* The smallest host: loads a script, then calls its global functions p1 and p2.
 * With lua_scripts/scope.lua it prints 9, 700, 90 and nil. */
#include <stdio.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

static int call(lua_State *L, const char *name) {
    lua_getglobal(L, name);
    return lua_pcall(L, 0, 0, 0);
}

int main(int argc, char **argv) {
    const char *script = argc > 1 ? argv[1] : "lua_scripts/scope.lua";
    lua_State *L = luaL_newstate();
    if (!L) {
        fputs("srv: not enough memory\n", stderr);
        return 1;
    }
    luaL_openlibs(L);

    int failed = luaL_loadfile(L, script) || lua_pcall(L, 0, 0, 0) || call(L, "p1") || call(L, "p2");
    if (failed) {
        const char *message = lua_tostring(L, -1);
        fprintf(stderr, "srv: %s\n", message ? message : "(error object is not a string)");
    }
    lua_close(L);
    return failed;
}
