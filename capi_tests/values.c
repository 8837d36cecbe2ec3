/* The stack, and values passed through it. Also runs under collector stress. */
#include <stdarg.h>
#include <stdint.h>

#include "check.h"

static void rearranging(lua_State *L) {
    for (int i = 1; i <= 4; i++) lua_pushinteger(L, i);
    lua_insert(L, 2);
    lua_pushvalue(L, -2);
    CHECK_STACK(L, "1 4 2 3 2");
    lua_remove(L, 1);
    lua_replace(L, -4);
    lua_settop(L, 5);
    CHECK_STACK(L, "2 2 3 nil nil");
    lua_pop(L, 3);
    lua_State *other = lua_newthread(L);
    lua_insert(L, 1);
    lua_pushnumber(L, 0.5);
    lua_xmove(L, other, 2);
    CHECK_STACK(other, "2 0.5");
    CHECK(lua_tothread(L, 1) == other && !lua_tothread(L, 2));
    CHECK(lua_pushthread(other) == 0 && lua_pushthread(L) == 1);
    CHECK_AND_CLEAR(L, "thread 2 thread");

    CHECK(lua_checkstack(L, 5000) && !lua_checkstack(L, 1 << 30));
    for (int i = 1; i <= 5000; i++) lua_pushinteger(L, i);
    CHECK(lua_gettop(L) == 5000 && lua_tointeger(L, 1234) == 1234);
    lua_settop(L, 0);
}

static void conversions(lua_State *L) {
    size_t length = 9;
    lua_pushnil(L);
    lua_pushboolean(L, 7);
    lua_pushnumber(L, -2.5);
    lua_pushstring(L, " 0x10 ");
    lua_pushlstring(L, "a\0b", 3);
    lua_pushstring(L, NULL);
    CHECK(lua_isnil(L, 1) && lua_isnil(L, 6) && lua_isnone(L, 7) && lua_type(L, 2) == LUA_TBOOLEAN);
    CHECK_TEXT(lua_typename(L, LUA_TNONE), "no value");
    CHECK(!lua_toboolean(L, 1) && lua_toboolean(L, 2) == 1 && lua_toboolean(L, 3) && !lua_toboolean(L, 7));
    CHECK(lua_isnumber(L, 4) && !lua_isnumber(L, 5) && lua_isstring(L, 3) && !lua_isstring(L, 2));
    CHECK(lua_tonumber(L, 4) == 16 && lua_tointeger(L, 4) == 16 && lua_tonumber(L, 5) == 0);
    CHECK(!lua_tolstring(L, 2, &length) && length == 0);
    CHECK(memcmp(lua_tolstring(L, 5, &length), "a\0b", 4) == 0 && length == 3 && lua_objlen(L, 5) == 3);
    CHECK_TEXT(lua_tostring(L, 3), "-2.5");
    CHECK_AND_CLEAR(L, "nil true '-2.5' ' 0x10 ' 'a' nil");

    /* A NaN with any payload is a number. */
    uint64_t bits = UINT64_MAX;
    lua_Number odd;
    memcpy(&odd, &bits, sizeof odd);
    lua_pushnumber(L, odd);
    lua_pushinteger(L, (lua_Integer)1 << 53);
    CHECK(lua_type(L, 1) == LUA_TNUMBER && !lua_rawequal(L, 1, 1) && lua_tointeger(L, 2) == (lua_Integer)1 << 53);
    lua_settop(L, 0);
}

static void pointers(lua_State *L) {
    void *wide = (void *)(UINTPTR_MAX - 6), *block = lua_newuserdata(L, 24);
    lua_pushlightuserdata(L, wide);
    lua_pushlightuserdata(L, wide);
    lua_newtable(L);
    const char *text = lua_pushfstring(L, "kept %d", 1);
    memset(block, 'x', 24);
    lua_gc(L, LUA_GCCOLLECT, 0);
    CHECK(lua_touserdata(L, 1) == block && lua_topointer(L, 1) == block && (uintptr_t)block % 8 == 0);
    CHECK(lua_objlen(L, 1) == 24 && lua_isuserdata(L, 1) && lua_isuserdata(L, 2) && !lua_isuserdata(L, 4));
    CHECK(lua_touserdata(L, 2) == wide && lua_islightuserdata(L, 2) && lua_rawequal(L, 2, 3));
    CHECK(lua_topointer(L, 4) && !lua_touserdata(L, 4) && lua_tostring(L, 5) == text);
    lua_settop(L, 0);
}

static void push_formatted(lua_State *L, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    lua_pushvfstring(L, format, arguments);
    va_end(arguments);
}

static void building_strings(lua_State *L) {
    CHECK_TEXT(lua_pushfstring(L, "%s %d %f %c %%", "a", -3, 1.5, 'z'), "a -3 1.5 z %");
    push_formatted(L, "%d%d%d%d%d%d%d %f", 1, 2, 3, 4, 5, 6, 7, 1e100);
    CHECK_AND_CLEAR(L, "'a -3 1.5 z %' '1234567 1e+100'");
    lua_concat(L, 0);
    lua_pushinteger(L, 1);
    lua_concat(L, 1);
    CHECK_STACK(L, "'' 1");
    lua_pushliteral(L, "b");
    lua_concat(L, 3);
    CHECK_AND_CLEAR(L, "'1b'");
}

static void comparing(lua_State *L) {
    RUN(L, "local meta = { __eq = function() return 1 end, __lt = function(a, b) return a[1] < b[1] end }\n"
           "return setmetatable({ 1 }, meta), setmetatable({ 2 }, meta), 'a', 'b', 1, '1'");
    CHECK(lua_equal(L, 1, 2) && !lua_rawequal(L, 1, 2) && !lua_equal(L, 5, 6) && !lua_equal(L, 7, 7));
    CHECK(lua_lessthan(L, 1, 2) && !lua_lessthan(L, 2, 1) && lua_lessthan(L, 3, 4) && !lua_lessthan(L, 5, 7));
    lua_settop(L, 0);
}

static void tables(lua_State *L) {
    lua_createtable(L, 2, 2);
    RUN(L, "return { __index = function(_, k) return k .. '?' end,\n"
           "  __newindex = function(t, k, v) rawset(t, k, v * 10) end }");
    CHECK(!lua_getmetatable(L, 1) && lua_setmetatable(L, 1));
    lua_pushinteger(L, 1);
    lua_setfield(L, 1, "a");
    lua_pushinteger(L, 1);
    lua_pushinteger(L, 2);
    lua_settable(L, -3);
    lua_pushliteral(L, "b");
    lua_pushinteger(L, 3);
    lua_rawset(L, 1);
    lua_pushinteger(L, 4);
    lua_rawseti(L, 1, 2);

    lua_Integer total = 0;
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) total += lua_tointeger(L, -1);
    CHECK(total == 37 && lua_objlen(L, 1) == 2);

    lua_getfield(L, 1, "a");
    lua_getfield(L, 1, "z");
    lua_pushinteger(L, 9);
    lua_gettable(L, 1);
    lua_pushliteral(L, "z");
    lua_rawget(L, 1);
    lua_rawgeti(L, 1, 1);
    CHECK(lua_getmetatable(L, 1));
    CHECK_AND_CLEAR(L, "table 10 'z?' '9?' nil 20 table");

    /* A key is its bytes, not its address. */
    char key[] = "type";
    lua_getglobal(L, key);
    key[0] = 'h';
    lua_getglobal(L, key);
    CHECK_AND_CLEAR(L, "function nil");
}

int main(void) {
    lua_State *L = open_state();
    rearranging(L);
    conversions(L);
    pointers(L);
    building_strings(L);
    comparing(L);
    tables(L);
    lua_close(L);
    return 0;
}
