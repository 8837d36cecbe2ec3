/* Calls, errors, closures, coroutines, loading and dumping. Also runs under collector stress. */
#include "check.h"

static int count_up(lua_State *L) {
    CHECK(lua_isnone(L, lua_upvalueindex(3)));
    lua_pushinteger(L, lua_tointeger(L, lua_upvalueindex(1)) + lua_tointeger(L, lua_upvalueindex(2)));
    lua_pushvalue(L, -1);
    lua_replace(L, lua_upvalueindex(1));
    return 1;
}

static int call_first(lua_State *L) {
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

static int raise_top(lua_State *L) { return lua_error(L); }

static int check_pointer(lua_State *L) {
    *(int *)lua_touserdata(L, 1) = lua_gettop(L);
    lua_pushliteral(L, "dropped");
    return 1;
}

static void calling(lua_State *L) {
    lua_pushinteger(L, 10);
    lua_pushinteger(L, 5);
    lua_pushcclosure(L, count_up, 2);
    CHECK(lua_iscfunction(L, 1) && lua_tocfunction(L, 1) == count_up);
    lua_setglobal(L, "count_up");
    RUN(L, "return count_up('ignored'), count_up()");
    CHECK_AND_CLEAR(L, "15 20");

    RUN(L, "return function(...) return 1, ... end");
    CHECK(!lua_iscfunction(L, 1) && !lua_tocfunction(L, 1));
    lua_pushvalue(L, 1);
    lua_call(L, 0, 3);
    lua_pushvalue(L, 1);
    lua_pushinteger(L, 2);
    lua_call(L, 1, LUA_MULTRET);
    CHECK_AND_CLEAR(L, "function 1 nil nil 1 2");

    int arguments = 0;
    CHECK(lua_cpcall(L, check_pointer, &arguments) == 0 && arguments == 1);
    CHECK(lua_cpcall(L, raise_top, NULL) == LUA_ERRRUN);
    CHECK_AND_CLEAR(L, "userdata");
}

static void errors(lua_State *L) {
    RUN(L, "return pcall(call, call, function() call(raise, 42) end)");
    CHECK_AND_CLEAR(L, "false 42");
    RUN(L, "return function(problem) return problem .. '!' end, call, raise, 'stop'");
    CHECK(lua_pcall(L, 2, 5, 1) == LUA_ERRRUN);
    CHECK_AND_CLEAR(L, "function 'stop!'");
    RUN(L, "return raise, raise, 'stop'");
    CHECK(lua_pcall(L, 1, 0, -3) == LUA_ERRERR);
    CHECK_AND_CLEAR(L, "function 'error in error handling'");
    lua_pushnil(L);
    CHECK(lua_pcall(L, 0, 0, 0) == LUA_ERRRUN);
    CHECK_AND_CLEAR(L, "'attempt to call a nil value'");
    RUN(L, "local function dive() call(dive) end\n"
           "return select(2, pcall(dive)):match('stack overflow')");
    CHECK_AND_CLEAR(L, "'stack overflow'");
}

static int yield_last(lua_State *L) { return lua_yield(L, 1); }

static void coroutines(lua_State *L) {
    lua_register(L, "pause", yield_last);
    lua_State *thread = lua_newthread(L);
    CHECK(load_source(thread, "local a, b = pause('hidden', ...) return pause(a + b)") == 0);
    lua_pushinteger(thread, 1);
    CHECK(lua_status(thread) == 0 && lua_resume(thread, 1) == LUA_YIELD && lua_status(thread) == LUA_YIELD);
    CHECK_AND_CLEAR(thread, "1");
    lua_pushinteger(thread, 2);
    lua_pushinteger(thread, 3);
    CHECK(lua_resume(thread, 2) == LUA_YIELD);
    CHECK_AND_CLEAR(thread, "5");
    lua_pushliteral(thread, "last");
    CHECK(lua_resume(thread, 1) == 0 && lua_status(thread) == 0);
    CHECK_AND_CLEAR(thread, "'last'");

    /* A finished thread can start again, here with a C function as its body. */
    lua_getglobal(thread, "count_up");
    CHECK(lua_resume(thread, 0) == 0);
    CHECK_AND_CLEAR(thread, "25");

    CHECK(load_source(thread, "call(pause, 1)") == 0);
    CHECK(lua_resume(thread, 0) == LUA_ERRRUN && lua_status(thread) == LUA_ERRRUN);
    CHECK_TEXT(lua_tostring(thread, -1), "attempt to yield across metamethod/C-call boundary");
    CHECK(lua_resume(thread, 0) == LUA_ERRRUN);
    CHECK_TEXT(lua_tostring(thread, -1), "cannot resume non-suspended coroutine");
    lua_settop(L, 0);
}

typedef struct {
    char bytes[2048];
    size_t length, position;
} Chunk;

static const char *read_byte(lua_State *L, void *data, size_t *size) {
    Chunk *chunk = data;
    lua_gc(L, LUA_GCSTEP, 0);
    *size = chunk->position < chunk->length;
    return chunk->bytes + chunk->position++;
}

static const char *read_and_raise(lua_State *L, void *data, size_t *size) {
    *size = 0;
    luaL_error(L, "%s", (char *)data);
    return NULL;
}

static int append(lua_State *L, const void *bytes, size_t size, void *data) {
    Chunk *chunk = data;
    (void)L;
    if (size > sizeof chunk->bytes - chunk->length) return 9;
    memcpy(chunk->bytes + chunk->length, bytes, size);
    chunk->length += size;
    return 0;
}

static void chunks(lua_State *L) {
    Chunk source = {"return 'one', 2", 15, 0}, dump = {"", 0, 0}, full = {"", sizeof full.bytes, 0};
    CHECK(lua_load(L, read_byte, &source, "=source") == 0);
    CHECK(lua_dump(L, append, &dump) == 0 && lua_dump(L, append, &full) == 9);
    CHECK(memcmp(dump.bytes, LUA_SIGNATURE, 4) == 0);
    CHECK(lua_load(L, read_byte, &dump, NULL) == 0);
    lua_call(L, 0, LUA_MULTRET);
    CHECK_AND_CLEAR(L, "function 'one' 2");
    lua_pushcfunction(L, raise_top);
    CHECK(lua_dump(L, append, &dump) == 1);

    Chunk faulty = {"x = = 1 -- never read", 21, 0};
    CHECK(lua_load(L, read_byte, &faulty, "@f.lua") == LUA_ERRSYNTAX && faulty.position < 10);
    CHECK(lua_load(L, read_and_raise, "no input", "=reader") == LUA_ERRRUN);
    CHECK_AND_CLEAR(L, "function 'f.lua:1: unexpected symbol near '='' 'no input'");
}

int main(void) {
    lua_State *L = open_state();
    lua_register(L, "call", call_first);
    lua_register(L, "raise", raise_top);
    calling(L);
    errors(L);
    coroutines(L);
    chunks(L);
    lua_close(L);
    return 0;
}
