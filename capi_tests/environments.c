/* Which variables stay shared when a thread's globals or a closure's environment are replaced.
 * environments.out holds what this prints. Also runs under collector stress. */
#include "check.h"

static const char SCRIPT[] =
    "global, config = 0, { hits = 0 }\n"
    "local upvalue = 0\n"
    "function handle()\n"
    "  global, upvalue, config.hits = global + 1, upvalue + 1, config.hits + 1\n"
    "  return global, upvalue, config.hits\n"
    "end";

/* A table that reads through to the thread's present globals. */
static void push_overlay(lua_State *L) {
    lua_newtable(L);
    lua_newtable(L);
    lua_pushvalue(L, LUA_GLOBALSINDEX);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

static void report(lua_State *main_thread, lua_State *thread, const char *what, const char *source) {
    RUN(thread, source);
    lua_getglobal(main_thread, "global");
    printf("%s\n  returns %s; the main thread's global is %d\n", what, describe_stack(thread),
           (int)lua_tointeger(main_thread, -1));
    lua_pop(main_thread, 1);
    lua_settop(thread, 0);
}

static int read_both(lua_State *L) {
    lua_getfield(L, LUA_GLOBALSINDEX, "global");
    lua_getfield(L, LUA_ENVIRONINDEX, "global");
    return 2;
}

int main(void) {
    lua_State *L = open_state();
    lua_register(L, "read_both", read_both);
    RUN(L, SCRIPT);
    lua_State *first = lua_newthread(L), *second = lua_newthread(L);
    puts("handle() adds 1 to a global, an upvalue and a field of a global table, and returns them.");
    report(L, first, "A new thread shares everything.", "return handle()");

    push_overlay(first);
    lua_replace(first, LUA_GLOBALSINDEX);
    report(L, first, "With its globals replaced, chunks that it loads write to the new table.", "global = 100 return global");
    report(L, second, "Other threads do not see that.", "return global");
    report(L, first, "Its child threads do.", "return coroutine.wrap(function() return getfenv(0).global end)()");
    report(L, first, "A C function sees the thread's globals, and its own environment.", "return read_both()");
    report(L, first, "An existing closure keeps its environment, so it still shares everything.", "return handle()");

    lua_getglobal(L, "handle");
    lua_getfenv(L, 1);
    CHECK(lua_setfenv(L, -2));
    report(L, first, "With the closure's environment replaced, only upvalues and tables are shared.", "return handle()");
    report(L, second, "That environment belongs to the closure, whichever thread calls it.", "return handle()");

    lua_pushinteger(L, 1);
    lua_newtable(L);
    CHECK(!lua_setfenv(L, -2));
    lua_getfenv(L, -1);
    CHECK_STACK(L, "thread thread function 1 nil");
    lua_close(L);
    return 0;
}
