/* The longest collector pause that a request sees, using only the Lua 5.1 C API.
 *
 *   pause --list    names the modes
 *   pause steady    prints "steady ops=N checksum=N", and "figure=MICROSECONDS" on stderr
 *
 * 100,000 requests are suspended beside a cache that takes 500 MB on Lua 5.1.5. One operation
 * finishes the oldest request, which replaces a cache record, and starts a new one. The run
 * allocates several times the live heap, so it spans whole collections at default settings.
 * Operations are timed in thread CPU time, so that other processes do not count.
 */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

enum { SUSPENDED = 100000, OPERATIONS = 1000000 };

static const char SCRIPT[] =
    "local SHARDS, PER_SHARD, cache = 256, 5200, {}\n"
    "local function record(id) return { id = id, name = 'record-' .. id, visits = 0, tags = { id % 7, id % 11, id % 13 } } end\n"
    "for shard = 1, SHARDS do\n"
    "  local records = {}\n"
    "  for slot = 1, PER_SHARD do records[slot] = record(-(shard * PER_SHARD + slot)) end\n"
    "  cache[shard] = records\n"
    "end\n"
    "return function(id)\n"
    "  local request = { id = id, path = '/item/' .. id, headers = { host = 'example.org' } }\n"
    "  local status = wait()\n"
    "  local records, slot = cache[id % SHARDS + 1], id * 7919 % PER_SHARD + 1\n"
    "  local reply = { status, request.path, records[slot].name, request.headers.host }\n"
    "  records[slot] = record(id)\n"
    "  return #table.concat(reply, ' ')\n"
    "end";

static struct {
    lua_State *thread;
    int reference;
} requests[SUSPENDED];

static void require_status(lua_State *L, int status, int wanted) {
    if (status == wanted) return;
    fprintf(stderr, "pause: status %d: %s\n", status, lua_isstring(L, -1) ? lua_tostring(L, -1) : "");
    exit(1);
}

static int wait_for_host(lua_State *L) { return lua_yield(L, 0); }

/* The handler is at index 1. */
static void start(lua_State *L, int id) {
    lua_State *thread = requests[id % SUSPENDED].thread = lua_newthread(L);
    requests[id % SUSPENDED].reference = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pushvalue(L, 1);
    lua_xmove(L, thread, 1);
    lua_pushinteger(thread, id);
    require_status(thread, lua_resume(thread, 1), LUA_YIELD);
}

static long finish(lua_State *L, int id) {
    lua_State *thread = requests[id % SUSPENDED].thread;
    lua_pushinteger(thread, 200);
    require_status(thread, lua_resume(thread, 1), 0);
    long length = (long)lua_tointeger(thread, -1);
    luaL_unref(L, LUA_REGISTRYINDEX, requests[id % SUSPENDED].reference);
    return length;
}

static long long thread_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--list") == 0) return puts("steady") < 0;
    if (argc != 2 || strcmp(argv[1], "steady") != 0) {
        fputs("usage: pause --list | steady\n", stderr);
        return 2;
    }
    lua_State *L = luaL_newstate();
    if (!L) return 1;
    luaL_openlibs(L);
    lua_register(L, "wait", wait_for_host);
    require_status(L, luaL_dostring(L, SCRIPT), 0);
    for (int id = 0; id < SUSPENDED; id++) start(L, id);
    lua_gc(L, LUA_GCCOLLECT, 0);
    fprintf(stderr, "live_mib=%d\n", lua_gc(L, LUA_GCCOUNT, 0) / 1024);

    long checksum = 0;
    long long longest = 0, before = thread_nanoseconds();
    for (int id = 0; id < OPERATIONS; id++) {
        checksum += finish(L, id);
        start(L, id + SUSPENDED);
        long long after = thread_nanoseconds();
        if (after - before > longest) longest = after - before;
        before = after;
    }
    fprintf(stderr, "figure=%lld\n", longest / 1000);
    printf("steady ops=%d checksum=%ld\n", OPERATIONS, checksum);
    return 0; /* Closing the state would only make the run longer. */
}
