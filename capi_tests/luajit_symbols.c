/* The symbols beyond 5.1's that hosts built for LuaJIT ask for. They declare these themselves,
 * and find most of them in the compatibility library. Also runs under collector stress. */
#include "../install/luajit.c"
#include "check.h"

enum { ENGINE_OFF = 0 };

static int upvalue_or_yieldable(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushboolean(L, lua_isyieldable(L));
    return 2;
}

static int trace(lua_State *L) {
    luaL_traceback(L, L, "here", 1);
    return 1;
}

static void functions(lua_State *L) {
    static const luaL_Reg list[] = {{"probe", upvalue_or_yieldable}, {"trace", trace}, {NULL, NULL}};
    luaL_pushmodule(L, "host.inner", 2);
    lua_pushinteger(L, 7);
    luaL_setfuncs(L, list, 1);
    CHECK_AND_CLEAR(L, "table");
    RUN(L, "local a, b = host.inner.probe() return a, b, coroutine.wrap(function() return host.inner.probe() end)()");
    CHECK_AND_CLEAR(L, "7 false 7 true");
    RUN(L, "return (host.inner.trace())");
    CHECK_AND_CLEAR(L, "'here\nstack traceback:\n\tcode:1: in main chunk'");

    RUN(L, "local a, b = 1, 2 return function() return a end, function() b = b + 1 end");
    CHECK(lua_upvalueid(L, 1, 1) != lua_upvalueid(L, 2, 1));
    lua_upvaluejoin(L, 1, 1, 2, 1);
    CHECK(lua_upvalueid(L, 1, 1) == lua_upvalueid(L, 2, 1));
    lua_call(L, 0, 0);
    lua_call(L, 0, 1);
    CHECK_AND_CLEAR(L, "3");
}

static void values(lua_State *L) {
    int valid;
    RUN(L, "return '12.5', 'x', 3");
    CHECK(lua_tonumberx(L, 1, &valid) == 12.5 && valid && lua_tointegerx(L, 2, &valid) == 0 && !valid);
    lua_copy(L, 1, -1);
    CHECK_AND_CLEAR(L, "'12.5' 'x' '12.5'");
    CHECK(*lua_version(L) == 501);

    luaL_newmetatable(L, "point");
    void *point = lua_newuserdata(L, 1);
    CHECK(!luaL_testudata(L, -1, "point"));
    luaL_setmetatable(L, "point");
    CHECK(luaL_testudata(L, -1, "point") == point && !luaL_testudata(L, -1, "other"));
    CHECK_AND_CLEAR(L, "table userdata");

    errno = ENOENT;
    CHECK(luaL_fileresult(L, 0, "file") == 3 && luaL_execresult(L, 0) == 3 && luaL_execresult(L, 3 << 8) == 3);
    CHECK_AND_CLEAR(L, "nil 'file: No such file or directory' 2 true 'exit' 0 nil 'exit' 3");
}

static void modes(lua_State *L) {
    size_t length;
    RUN(L, "return string.dump(function() end)");
    const char *dump = lua_tolstring(L, 1, &length);
    CHECK(luaL_loadbufferx(L, dump, length, "=dump", "b") == 0);
    CHECK(luaL_loadbufferx(L, dump, length, "=dump", "t") == LUA_ERRSYNTAX);
    lua_remove(L, 1);
    CHECK(luaL_loadfilex(L, "lua_scripts/scope.lua", "t") == 0);
    CHECK(luaL_loadfilex(L, "lua_scripts/scope.lua", "b") == LUA_ERRSYNTAX);
    CHECK_AND_CLEAR(L, "function '" WRONG_MODE "' function '" WRONG_MODE "'");
    CHECK(luaL_loadfilex(L, "absent.lua", "t") == LUA_ERRFILE);
    CHECK_AND_CLEAR(L, "'cannot open absent.lua: No such file or directory'");
}

int main(void) {
    static const char sum[] = "local sum = 0 for i = 1, 1000 do sum = bit.bxor(sum, i) end return sum";
    lua_State *L = luaL_newstate();
    lua_pushcfunction(L, luaopen_bit);
    lua_pushliteral(L, "bit");
    lua_call(L, 1, 0);
    RUN(L, sum);
    CHECK(luaJIT_setmode(L, 0, ENGINE_OFF) == 1);
    RUN(L, sum);
    CHECK_AND_CLEAR(L, "1000 1000");
    luaL_openlibs(L);
    functions(L);
    values(L);
    modes(L);
    lua_close(L);
    return 0;
}
