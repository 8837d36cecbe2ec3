/* Calls that are undefined in 5.1 are errors here, or do nothing. Also runs under collector stress. */
#include "check.h"

#define NOT_A_TABLE "table expected by the C API, got number"
#define TOO_FEW "not enough values on the stack for the C API"

static const char *const errors[] = {
    NOT_A_TABLE, NOT_A_TABLE, NOT_A_TABLE, NOT_A_TABLE, NOT_A_TABLE, NOT_A_TABLE, NOT_A_TABLE, NOT_A_TABLE,
    TOO_FEW, TOO_FEW, TOO_FEW, TOO_FEW, TOO_FEW, TOO_FEW,
    "attempt to call a NULL C function",
    "unbalanced use of the stack while a luaL_Buffer is in use",
    "stack overflow",
};

/* Its stack holds one number, which says what to do wrong. */
static int misuse(lua_State *L) {
    luaL_Buffer buffer;
    switch (lua_tointeger(L, 1)) {
    case 0: lua_rawget(L, 1); break;
    case 1: lua_rawseti(L, 1, 1); break;
    case 2: lua_next(L, 1); break;
    case 3: lua_setmetatable(L, LUA_GLOBALSINDEX); break;
    case 4: lua_setfenv(L, 1); break;
    case 5: lua_replace(L, LUA_GLOBALSINDEX); break;
    case 6: lua_replace(L, LUA_REGISTRYINDEX); break;
    case 7: luaL_ref(L, 1); break;
    case 8: lua_call(L, 1, 0); break;
    case 9: lua_call(L, -1, 0); break;
    case 10: lua_concat(L, 2); break;
    case 11: lua_pushcclosure(L, misuse, 2); break;
    case 12: lua_xmove(L, lua_newthread(L), 3); break;
    case 13: return lua_pcall(L, 1, 0, 0) == LUA_ERRRUN ? lua_error(L) : 0;
    case 14: lua_pushcfunction(L, NULL), lua_call(L, 0, 0); break;
    case 15:
        luaL_buffinit(L, &buffer);
        for (int i = 0; i <= LUAL_BUFFERSIZE; i++) luaL_addchar(&buffer, 'x');
        lua_pop(L, 1);
        luaL_pushresult(&buffer);
        break;
    default: lua_settop(L, INT_MAX);
    }
    return 0;
}

int main(void) {
    lua_State *L = open_state();
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        lua_pushcfunction(L, misuse);
        lua_pushinteger(L, (lua_Integer)i);
        CHECK(lua_pcall(L, 1, 0, 0) == LUA_ERRRUN);
        CHECK_TEXT(lua_tostring(L, -1), errors[i]);
        lua_pop(L, 1);
    }

    static const int absent[] = {0, 2, -2, 9999, -9999, INT_MAX, INT_MIN, lua_upvalueindex(1)};
    lua_pushinteger(L, 7);
    for (size_t i = 0; i < sizeof absent / sizeof *absent; i++) {
        CHECK(lua_isnone(L, absent[i]) && !lua_tostring(L, absent[i]) && lua_objlen(L, absent[i]) == 0);
        lua_remove(L, absent[i]);
        lua_insert(L, absent[i]);
        CHECK_STACK(L, "7");
    }
    lua_settop(L, INT_MIN);
    CHECK_STACK(L, "");

    for (int i = 0; i < 500; i++) lua_pushinteger(L, i);
    CHECK(lua_gettop(L) == 500 && lua_tointeger(L, 1) == 0 && lua_tointeger(L, -1) == 499);
    lua_close(L);
    return 0;
}
