/* Refuses each allocation of a request's life in turn. Nothing but LUA_ERRMEM may come of it, and
 * the state must then serve the same request. */
#define _POSIX_C_SOURCE 200809L

#include "requests.h"

static long allowed = -1; /* negative for no limit */
static int has_refused;

static void *allocate(void *unused, void *block, size_t old_size, size_t size) {
    (void)unused;
    if (size == 0) return free(block), NULL;
    if (size > old_size && allowed == 0) return has_refused = 1, NULL;
    if (size > old_size && allowed > 0) allowed--;
    return realloc(block, size);
}

static const char SCRIPT[] = "config, cache = {list = {{}, {}}}, {}\n"
                             "function package.preload.late(name) module(name) value = {1} end\n"
                             "function handle()\n"
                             "  a, b, c, d, e, config = {}, 2, 3, 4, 5, nil\n"
                             "  local inner = coroutine.wrap(function() for i = 1, 2500 do b = i end end)\n"
                             "  inner()\n"
                             "  return b + require('late').value[1]\n"
                             "end";

static lua_State *request;

static int prepare(lua_State *L) {
    lua_getglobal(L, "cache");
    perilune_exempt(L, -1);
    perilune_freeze(L, LUA_GLOBALSINDEX);
    request = new_request(L);
    perilune_setlimits(request, &(perilune_Limits){.slice = 1e-9});
    lua_getglobal(L, "handle");
    lua_xmove(L, request, 1);
    return 0;
}

static int serve(lua_State *L) {
    int status = lua_cpcall(L, prepare, NULL);
    if (status) return status;
    do status = lua_resume(request, 0);
    while (status == PERILUNE_PREEMPTED);
    CHECK(status || lua_tointeger(request, -1) == 2501);
    /* A wrapped coroutine passes its error on as a runtime error, as in 5.1. */
    if (status == LUA_ERRRUN && strstr(lua_tostring(request, -1), "not enough memory")) return LUA_ERRMEM;
    return status ? status : perilune_resetrequest(request);
}

int main(void) {
    setenv("PERILUNE_GC", "unpaged", 1);
    long count = 0;
    for (has_refused = 1; has_refused; count++) {
        lua_State *L = lua_newstate(allocate, NULL);
        luaL_openlibs(L);
        RUN(L, SCRIPT);
        has_refused = 0;
        allowed = count;
        int status = serve(L);
        allowed = -1;
        CHECK(status == 0 || status == LUA_ERRMEM);
        if (serve(L)) fail(__FILE__, __LINE__, lua_tostring(request, -1), "no error");
        CHECK_RAISES(L, "config.list[2].x = 1", "code:1: attempt to modify frozen field 'x'");
        CHECK_RAISES(L, "late.value.x = 1", "code:1: attempt to modify frozen field 'x'");
        CHECK_RAISES(L, "b = 1", "code:1: attempt to modify frozen field 'b'");
        lua_close(L);
    }
    CHECK(count > 20);
    return 0;
}
