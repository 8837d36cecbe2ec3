/* 10,000 threads share one global table, yield from C, and are resumed in shuffled order. */
#include "check.h"

enum { THREADS = 10000, ROUNDS = 3 };

static const char HANDLER[] =
    "turns, latest = 0, nil\n"
    "function handle(id, rounds)\n"
    "  local own = { name = 'request ' .. id, total = 0 }\n"
    "  for round = 1, rounds do\n"
    "    local turn, previous = wait(id, round)\n"
    "    assert(turns == turn and latest == previous, 'a write by another thread is missing')\n"
    "    turns, latest, own.total = turn + 1, id, own.total + turn\n"
    "  end\n"
    "  return own.name, own.total\n"
    "end";

static struct {
    lua_State *thread;
    int reference, round;
    lua_Integer total;
} requests[THREADS];

static int wait_for_host(lua_State *L) { return lua_yield(L, 2); }

/* Resumes a request and checks where it stops. Returns whether it has ended. */
static int advance(int id, int arguments) {
    lua_State *thread = requests[id].thread;
    char want[64];
    int ends = ++requests[id].round > ROUNDS, status = lua_resume(thread, arguments);
    if (ends) snprintf(want, sizeof want, "'request %d' %ld", id, (long)requests[id].total);
    else snprintf(want, sizeof want, "%d %d", id, requests[id].round);
    CHECK_AND_CLEAR(thread, want);
    CHECK(status == (ends ? 0 : LUA_YIELD));
    return ends;
}

int main(void) {
    static int waiting[THREADS];
    lua_State *L = open_state();
    lua_register(L, "wait", wait_for_host);
    RUN(L, HANDLER);
    for (int id = 0; id < THREADS; id++) {
        lua_State *thread = requests[id].thread = lua_newthread(L);
        requests[id].reference = luaL_ref(L, LUA_REGISTRYINDEX);
        lua_getglobal(thread, "handle");
        lua_pushinteger(thread, id);
        lua_pushinteger(thread, ROUNDS);
        advance(id, 2);
        waiting[id] = id;
    }
    lua_gc(L, LUA_GCCOLLECT, 0);
    int kilobytes_when_busy = lua_gc(L, LUA_GCCOUNT, 0);

    unsigned seed = 1;
    for (int turn = 0, count = THREADS, previous = -1; count > 0; turn++) {
        seed = seed * 1664525 + 1013904223;
        int slot = (int)(seed >> 8) % count, id = waiting[slot];
        lua_pushinteger(requests[id].thread, turn);
        if (turn > 0) lua_pushinteger(requests[id].thread, previous);
        requests[id].total += turn;
        if (advance(id, turn > 0 ? 2 : 1)) {
            luaL_unref(L, LUA_REGISTRYINDEX, requests[id].reference);
            waiting[slot] = waiting[--count];
        }
        previous = id;
    }
    lua_getglobal(L, "turns");
    CHECK_AND_CLEAR(L, "30000");
    lua_gc(L, LUA_GCCOLLECT, 0);
    CHECK(lua_gc(L, LUA_GCCOUNT, 0) < kilobytes_when_busy / 4);
    lua_close(L);
    return 0;
}
