/* What real hosts do beyond the manual, and 5.1 lets them. Also runs under collector stress. */
#include "check.h"

static int finalized;

static int count_finalizer(lua_State *L) {
    (void)L;
    finalized++;
    return 0;
}

static int yield_all(lua_State *L) { return lua_yield(L, lua_gettop(L)); }

static void libraries_opened_by_plain_calls(void) {
    lua_State *L = luaL_newstate();
    CHECK(luaopen_base(L) == 2 && luaopen_table(L) == 1 && luaopen_string(L) == 1 && luaopen_math(L) == 1);
    CHECK(luaopen_os(L) == 1 && luaopen_debug(L) == 1);
    lua_pop(L, -1);
    RUN(L, "return table.concat({('a'):upper(), math.floor(2.5)})");
    CHECK_AND_CLEAR(L, "'A2'");
    lua_close(L);
}

static void main_thread_as_a_coroutine(lua_State *L) {
    CHECK(load_source(L, "local n = pause(...) collectgarbage() return n + coroutine.yield(n)") == 0);
    lua_pushinteger(L, 1);
    CHECK(lua_resume(L, 1) == LUA_YIELD);
    CHECK_AND_CLEAR(L, "1");
    lua_gc(L, LUA_GCCOLLECT, 0);
    lua_pushinteger(L, 20);
    CHECK(lua_resume(L, 1) == LUA_YIELD);
    CHECK(lua_resume(L, 1) == 0);
    CHECK_AND_CLEAR(L, "40");
}

static void work_on_stopped_threads(lua_State *L) {
    lua_State *suspended = lua_newthread(L), *failed = lua_newthread(L);
    CHECK(load_source(suspended, "return pause()") == 0 && lua_resume(suspended, 0) == LUA_YIELD);
    CHECK(load_source(failed, "local a = {} a.b.c = 1") == 0 && lua_resume(failed, 0) == LUA_ERRRUN);
    lua_settop(failed, 0);
    lua_State *threads[] = {suspended, failed};
    for (int i = 0; i < 2; i++) {
        for (int n = 0; n < 100; n++) {
            lua_gc(L, LUA_GCSTEP, 0);
            CHECK(lua_checkstack(threads[i], 1));
            lua_pushfstring(threads[i], "%d", n);
        }
        lua_gc(L, LUA_GCCOLLECT, 0);
        lua_settop(threads[i], 12);
        lua_concat(threads[i], 12);
        CHECK_STACK(threads[i], "'01234567891011'");
    }
    CHECK(lua_resume(suspended, 1) == 0);
    CHECK_STACK(suspended, "'01234567891011'");
    lua_settop(L, 0);
}

static void chain_of_threads(lua_State *L) {
    lua_State *last = L;
    for (int i = 0; i < 300; i++) last = lua_newthread(last);
    lua_gc(last, LUA_GCCOLLECT, 0);
    RUN(last, "return _VERSION");
    CHECK_STACK(last, "'Lua 5.1'");
    lua_settop(L, 0);
}

/* Hosts read fields while they hold a pointer to something that they have popped. */
static void lookups_never_collect(lua_State *L) {
    lua_newuserdata(L, 1);
    lua_newtable(L);
    lua_pushcfunction(L, count_finalizer);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_pop(L, 1);
    for (int i = 0; i < (getenv("PERILUNE_GC") ? 10 : 100000); i++) {
        char name[20];
        snprintf(name, sizeof name, "absent%d", i);
        lua_getglobal(L, name);
        CHECK(lua_isnil(L, -1) && lua_isnone(L, 15));
        lua_setglobal(L, name);
    }
    CHECK(finalized == 0);
    lua_gc(L, LUA_GCCOLLECT, 0);
    CHECK(finalized == 1);
}

/* One array serves for many names, so its address says nothing about its text. */
static void names_in_a_reused_array(lua_State *L) {
    static const char *const names[] = {"key", "ke", "keys", "", "kez", "key"};
    char name[8];
    lua_newtable(L);
    for (int i = 0; i < 6; i++) {
        lua_pushinteger(L, i);
        lua_setfield(L, 1, strcpy(name, names[i]));
    }
    for (int i = 0; i < 5; i++) lua_getfield(L, 1, strcpy(name, names[i]));
    CHECK_AND_CLEAR(L, "table 5 1 2 3 4");
}

static void interleaved_traversals(lua_State *L) {
    int visits = 0;
    RUN(L, "return {1, 2, a = 3, b = 4, c = 5}, {c = 1, b = 2, a = 3}");
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
        for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) visits++;
        lua_pushvalue(L, -2);
        lua_pushnil(L);
        lua_rawset(L, 1);
    }
    lua_pushnil(L);
    CHECK(visits == 15 && !lua_next(L, 1));
    lua_settop(L, 0);
}

int main(void) {
    libraries_opened_by_plain_calls();
    lua_State *L = open_state();
    lua_register(L, "pause", yield_all);
    main_thread_as_a_coroutine(L);
    work_on_stopped_threads(L);
    chain_of_threads(L);
    lookups_never_collect(L);
    names_in_a_reused_array(L);
    interleaved_traversals(L);
    lua_close(L);
    return 0;
}
