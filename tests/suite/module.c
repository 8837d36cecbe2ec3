/* A C module that makes files of its own, as modules written for 5.1 do. */
#include <stdio.h>

#include "lauxlib.h"
#include "lua.h"
#include "lualib.h"

static int closed;

static int close_counting(lua_State *L) {
    FILE **stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    fclose(*stream);
    *stream = NULL;
    lua_pushinteger(L, ++closed);
    return 1;
}

/* A temporary file, which has a __close of its own if the argument is true. */
static int new_file(lua_State *L) {
    int has_close = lua_toboolean(L, 1);
    *(FILE **)lua_newuserdata(L, sizeof(FILE *)) = tmpfile();
    luaL_getmetatable(L, LUA_FILEHANDLE);
    lua_setmetatable(L, -2);
    if (has_close) {
        lua_newtable(L);
        lua_pushcfunction(L, close_counting);
        lua_setfield(L, -2, "__close");
        lua_setfenv(L, -2);
    }
    return 1;
}

static int new_bytes(lua_State *L) {
    *(size_t *)lua_newuserdata(L, sizeof(size_t)) = 1;
    return 1;
}

int luaopen_sample(lua_State *L) {
    static const luaL_Reg functions[] = {{"file", new_file}, {"bytes", new_bytes}, {NULL, NULL}};
    lua_newtable(L);
    luaL_register(L, NULL, functions);
    return 1;
}

int luaopen_sample_part(lua_State *L) {
    lua_pushvalue(L, 1);
    return 1;
}
