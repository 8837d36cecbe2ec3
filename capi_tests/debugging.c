/* The debug interface. Also runs under collector stress. */
#include "check.h"

static int inspect(lua_State *L) {
    lua_Debug frame;
    CHECK(lua_getstack(L, 0, &frame) && lua_getinfo(L, "nSl", &frame) && frame.currentline == -1);
    CHECK_TEXT(frame.what, "C");
    CHECK_TEXT(frame.name, "inspect");
    CHECK_TEXT(frame.namewhat, "global");
    CHECK(!lua_getstack(L, 3, &frame) && lua_getstack(L, 1, &frame) && lua_getinfo(L, "nSluf", &frame));
    CHECK(frame.currentline == 4 && frame.linedefined == 2 && frame.lastlinedefined == 6 && frame.nups == 1);
    CHECK_TEXT(frame.name, "subject");
    CHECK_TEXT(frame.source, "=code");
    CHECK_TEXT(frame.short_src, "code");
    CHECK_TEXT(lua_getlocal(L, &frame, 2), "double");
    CHECK_TEXT(lua_getupvalue(L, 1, 1), "up");
    CHECK(!lua_getlocal(L, &frame, 50) && !lua_getupvalue(L, 1, 2));
    CHECK_STACK(L, "function 6 'old'");

    lua_pushliteral(L, "new");
    CHECK_TEXT(lua_setupvalue(L, 1, 1), "up");
    lua_pushinteger(L, 9);
    CHECK_TEXT(lua_setlocal(L, &frame, 1), "n");
    lua_settop(L, 1);
    CHECK(lua_getinfo(L, ">L", &frame));
    lua_rawgeti(L, 1, 1);
    lua_rawgeti(L, 1, 3);
    CHECK_STACK(L, "table nil true");
    return 0;
}

static void frames(lua_State *L) {
    lua_register(L, "inspect", inspect);
    RUN(L, "local up = 'old'\n"
           "local function subject(n)\n"
           "  local double = n * 2\n"
           "  inspect()\n"
           "  return n, up\n"
           "end\n"
           "local n, seen = subject(3) return n, seen, up");
    CHECK_AND_CLEAR(L, "9 'new' 'new'");
    lua_pushinteger(L, 1);
    lua_pushcclosure(L, inspect, 1);
    CHECK_TEXT(lua_getupvalue(L, 1, 1), "");
    CHECK_AND_CLEAR(L, "function 1");
}

static char events[64];

static void record(lua_State *L, lua_Debug *event) {
    size_t length = strlen(events);
    (void)L;
    CHECK(length + 1 < sizeof events);
    events[length] = event->event == LUA_HOOKLINE ? (char)('0' + event->currentline) : "cr??t"[event->event];
}

static void stop(lua_State *L, lua_Debug *event) {
    CHECK(event->event == LUA_HOOKCOUNT);
    lua_pushliteral(L, "stopped");
    lua_error(L);
}

static void preempt(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_yield(L, 0);
}

static void hooks(lua_State *L) {
    int mask = LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE;
    CHECK(!lua_gethook(L) && lua_sethook(L, record, mask, 0) && lua_gethook(L) == record && lua_gethookmask(L) == mask);
    RUN(L, "local function f() end\ntype(1)\nreturn f()");
    CHECK_TEXT(events, "c12cr3c1rt");

    lua_sethook(L, stop, LUA_MASKCOUNT, 1000);
    lua_State *thread = lua_newthread(L);
    CHECK(lua_gethook(thread) == stop && lua_gethookcount(thread) == 1000);
    CHECK_RAISES(L, "while true do end", "stopped");
    lua_sethook(L, stop, 0, 0);
    CHECK(!lua_gethook(L) && lua_gethookmask(L) == 0);

    int slices = 0, status;
    lua_sethook(thread, preempt, LUA_MASKCOUNT, 100);
    CHECK(load_source(thread, "local sum = 0 for i = 1, 5000 do sum = sum + i end return sum") == 0);
    while ((status = lua_resume(thread, 0)) == LUA_YIELD) slices++;
    CHECK(status == 0 && slices >= 10);
    CHECK_STACK(thread, "12502500");
}

int main(void) {
    lua_State *L = open_state();
    frames(L);
    hooks(L);
    lua_close(L);
    return 0;
}
