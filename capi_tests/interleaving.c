/* Seeded programs run as interleaved requests, and each must give the result that it gives alone
 * on a plain thread with globals of its own. Also runs under collector stress.
 *
 *   interleaving [FIRST_SEED COUNT]
 */
#include <stdint.h>

#include "requests.h"

/* `run(seed)` takes random steps on four globals, and logs them after each. */
static const char PROGRAM[] =
    "a, b = 'shared a', 'shared b'\n"
    "local function see() return tostring(a) .. tostring(b) .. tostring(c) .. tostring(d) end\n"
    "local setters = {function(v) a = v end, function(v) b = v end, function(v) c = v end,\n"
    "  loadstring('d = ...')}\n"
    "local pooled = coroutine.wrap(function(set, value)\n"
    "  while true do set(value) set, value = coroutine.yield(see()) end\n"
    "end)\n"
    "function run(seed, use_pool)\n"
    "  local log = {}\n"
    "  local function random(n) seed = seed * 16807 % 2147483647 return seed % n + 1 end\n"
    "  local function steps(depth)\n"
    "    for _ = 1, random(8) do\n"
    "      local kind, set = random(depth < 3 and 10 or 7), setters[random(4)]\n"
    "      if kind <= 2 then set(kind == 1 and seed or 'v' .. seed)\n"
    "      elseif kind == 3 then set(nil)\n"
    "      elseif kind == 4 then coroutine.yield()\n"
    "      elseif kind == 5 then for i = 1, 1500 do set(i) end\n"
    "      elseif kind == 6 then if use_pool then pooled(set, seed) else set(seed) end\n"
    "      elseif kind == 7 then if random(5) == 1 then error(table.concat(log), 0) end\n"
    "      elseif kind == 8 then pcall(steps, depth + 1)\n"
    "      elseif kind == 9 then coroutine.resume(coroutine.create(steps), depth + 1)\n"
    "      else\n"
    "        local inner = coroutine.create(steps)\n"
    "        while coroutine.resume(inner, depth + 1) do coroutine.yield() end\n"
    "      end\n"
    "      log[#log + 1] = see()\n"
    "    end\n"
    "  end\n"
    "  steps(0)\n"
    "  return table.concat(log)\n"
    "end";

enum { REQUESTS = 16 };

static uint64_t random_state;

static unsigned below(unsigned bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(random_state >> 33) % bound;
}

typedef struct {
    lua_State *thread;
    unsigned program; /* zero while the thread is free */
} Request;

static int start(lua_State *T, unsigned program, int use_pool) {
    lua_getglobal(T, "run");
    lua_pushinteger(T, program);
    lua_pushboolean(T, use_pool);
    return lua_resume(T, 2);
}

static void compare_with_lone_run(lua_State *lone, Request *request, int status) {
    RUN(lone, "a, b, c, d = 'shared a', 'shared b', nil, nil");
    lua_State *T = lua_newthread(lone);
    int wanted = start(T, request->program, 0);
    while (wanted == LUA_YIELD) wanted = lua_resume(T, 0);
    CHECK(status == wanted);
    CHECK_TEXT(lua_tostring(request->thread, -1), lua_tostring(T, -1));
    lua_pop(lone, 1);
}

static int check_seed(lua_State *lone, unsigned seed) {
    int compared = 0;
    Request requests[REQUESTS] = {0};
    lua_State *L = open_state();
    RUN(L, PROGRAM);
    random_state = seed;
    if (seed % 2) perilune_freeze(L, LUA_GLOBALSINDEX);
    for (int step = 0; step < 300; step++) {
        Request *request = &requests[below(REQUESTS)];
        int status;
        if (request->program && below(20)) {
            status = lua_resume(request->thread, 0);
        } else {
            if (!request->thread || !below(10)) request->thread = new_request(L);
            CHECK(perilune_resetrequest(request->thread) == 0);
            /* A slice could end inside the pooled coroutine, which others then could not resume. */
            int is_sliced = below(2);
            perilune_setlimits(request->thread, &(perilune_Limits){.slice = is_sliced ? 1e-9 : 0});
            request->program = 1 + below(1u << 30);
            status = start(request->thread, request->program, !is_sliced);
        }
        if (status != LUA_YIELD && status != PERILUNE_PREEMPTED) {
            compare_with_lone_run(lone, request, status);
            request->program = 0;
            compared++;
        }
    }
    RUN(L, "return a, b, c, d");
    CHECK_STACK(L, "'shared a' 'shared b' nil nil");
    lua_close(L);
    return compared;
}

int main(int argc, char **argv) {
    int first = argc > 2 ? atoi(argv[1]) : 1, count = argc > 2 ? atoi(argv[2]) : 6;
    lua_State *lone = open_state();
    RUN(lone, PROGRAM);
    for (int seed = first; seed < first + count; seed++) {
        printf("seed %d\n", seed);
        CHECK(check_seed(lone, (unsigned)seed) >= 10);
    }
    lua_close(lone);
    return 0;
}
