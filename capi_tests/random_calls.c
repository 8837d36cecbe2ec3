/* usage: random_calls [FIRST_SEED COUNT]
 *
 * Makes seeded sequences of valid API calls and prints each call's result and the stack after it.
 * Any correct library prints the same, so cargo test compares ours with Debian's. Nothing printed
 * depends on addresses, traversal order, the length of a table with holes or when garbage goes.
 * Also runs under collector stress. */
#include <stdint.h>

#include "check.h"

enum { MOST_VALUES = 12, MOST_DEPTH = 3, CALLS_PER_SEED = 250 };

/* None of these triggers a metamethod, so any of them can be one without endless recursion. */
static const char POOL[] =
    "local held = 'upvalue'\n"
    "local function same(...) return ... end\n"
    "local function second(_, b) return b end\n"
    "return { same, second, function() return held, 2, 3 end, function() return -{} end, function() end,\n"
    "  { __index = second, __newindex = same, __call = same, __concat = second, __eq = same, __lt = second },\n"
    "  { __index = { 'inherited', a = 1 }, __newindex = {}, __eq = same, __le = same }, { 1, 2, 3, a = 'x' } }";
static const char BODY[] = "local pause = ... return pause(pause(...))";
static const char *const WORDS[] = {"a", "b", "", "10", " 0x1F ", "1e1", "__index", "__newindex", "__call", "__concat",
                                    "a string long enough that some runtimes would not intern it"};
static const lua_Number NUMBERS[] = {0, 1, 2, 3, -1, 0.5, -7.25, 2147483647, 1e9};

static uint64_t state;
static int calls_left, depth, objects;

static int below(int limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int)((state >> 33) % (unsigned)limit);
}

#define ONE_OF(array) array[below(sizeof array / sizeof *array)]

static int is_object(lua_State *L, int index) {
    return lua_type(L, index) >= LUA_TTABLE;
}

/* Objects are numbered as they are first seen, in the registry, which no call reaches otherwise. */
static void print_stack(lua_State *L) {
    char text[256];
    CHECK(lua_checkstack(L, 20));
    fputs(" [", stdout);
    for (int index = 1; index <= lua_gettop(L); index++) {
        describe_value(L, index, text, sizeof text);
        printf(" %s", text);
        if (lua_islightuserdata(L, index)) printf("@%d", (int)(intptr_t)lua_touserdata(L, index));
        if (!is_object(L, index)) continue;
        lua_pushvalue(L, index);
        lua_rawget(L, LUA_REGISTRYINDEX);
        int number = lua_isnil(L, -1) ? ++objects : (int)lua_tointeger(L, -1);
        lua_pop(L, 1);
        lua_pushvalue(L, index);
        lua_pushinteger(L, number);
        lua_rawset(L, LUA_REGISTRYINDEX);
        printf("#%d", number);
    }
    puts(" ]");
}

static int stack_index(lua_State *L) {
    int index = 1 + below(lua_gettop(L));
    return below(2) ? index : -index;
}

static int valid_index(lua_State *L) {
    static const int pseudo[] = {LUA_GLOBALSINDEX, LUA_ENVIRONINDEX, lua_upvalueindex(1), lua_upvalueindex(2)};
    return below(6) ? stack_index(L) : ONE_OF(pseudo);
}

static int acceptable_index(lua_State *L) {
    if (below(8)) return valid_index(L);
    return below(2) ? lua_gettop(L) + 1 + below(3) : lua_upvalueindex(3);
}

static int table_index(lua_State *L) {
    for (int tries = 0; tries < 8; tries++) {
        int index = valid_index(L);
        if (lua_istable(L, index)) return index;
    }
    return LUA_GLOBALSINDEX;
}

/* Mostly a table, so that not too many sequences end in an error. */
static int indexed(lua_State *L) { return below(6) ? table_index(L) : valid_index(L); }

static int make_calls(lua_State *L);

static void push_value(lua_State *L) {
    switch (below(14)) {
    case 0: lua_pushnil(L); break;
    case 1: lua_pushboolean(L, below(3)); break;
    case 2: lua_pushinteger(L, below(6)); break;
    case 3: lua_pushnumber(L, ONE_OF(NUMBERS)); break;
    case 4: case 5: lua_pushstring(L, ONE_OF(WORDS)); break;
    case 6: lua_pushlstring(L, "ab\0cd", (size_t)below(6)); break;
    case 7: lua_pushlightuserdata(L, (void *)(intptr_t)(below(4) - 1)); break;
    case 8: lua_createtable(L, below(4), 2); break;
    case 9: lua_newuserdata(L, (size_t)below(40)); break;
    case 10: lua_pushfstring(L, "%s%d", "n", below(3)); break;
    case 11:
        push_value(L);
        lua_newtable(L);
        lua_pushcclosure(L, make_calls, 2);
        break;
    default:
        lua_getfield(L, LUA_REGISTRYINDEX, "pool");
        lua_rawgeti(L, -1, 1 + below(8));
        lua_remove(L, -2);
    }
}

/* Prints sums that do not depend on the order, and the length if the manual defines it. */
static void traverse(lua_State *L, int index) {
    int entries = 0, types = 0, positions = 0;
    lua_Number highest = 0;
    lua_pushvalue(L, index);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        entries++;
        types += lua_type(L, -2) * 9 + lua_type(L, -1);
        lua_Number key = lua_type(L, -2) == LUA_TNUMBER ? lua_tonumber(L, -2) : 0;
        positions += key >= 1;
        if (key > highest) highest = key;
    }
    printf(" %d %d", entries, types);
    if (highest == positions) printf(" length %zu", lua_objlen(L, -1));
    lua_pop(L, 1);
}

static int yield_some(lua_State *L) { return lua_yield(L, below(lua_gettop(L) + 1)); }

/* Leaves a thread on the stack that has yielded, ended, or not started. */
static void run_thread(lua_State *L) {
    lua_State *thread = lua_newthread(L);
    lua_insert(L, 1);
    CHECK(load_source(thread, BODY) == 0);
    lua_pushcfunction(thread, yield_some);
    int extra = 1, status = LUA_YIELD;
    for (int resumes = below(4); resumes > 0 && status == LUA_YIELD; resumes--, extra = 0) {
        int count = below(lua_gettop(L));
        lua_xmove(L, thread, count);
        status = lua_resume(thread, count + extra);
        printf(" status %d %d moves %d", status, lua_status(thread), lua_gettop(thread));
        CHECK(lua_checkstack(L, lua_gettop(thread) + 20));
        lua_xmove(thread, L, lua_gettop(thread));
    }
}

static void concatenate(lua_State *L, int count) {
    for (int i = 1; i <= count; i++) {
        if (lua_type(L, -i) == LUA_TSTRING && lua_objlen(L, -i) > 100) return;
    }
    lua_concat(L, count);
}

static void call(lua_State *L, int protect) {
    int arguments = below(3), results = below(4) - 1, callee = stack_index(L);
    for (int tries = 0; tries < 4 && !lua_isfunction(L, callee); tries++) callee = stack_index(L);
    lua_pushvalue(L, callee);
    lua_insert(L, -arguments - 1);
    printf(" arguments %d results %d", arguments, results);
    if (!protect) {
        lua_call(L, arguments, results);
        return;
    }
    /* Only a handler that cannot fail: how often a failing one is retried is not specified. */
    int handler = below(2);
    if (handler) {
        CHECK(load_source(L, "return { ... }") == 0);
        lua_insert(L, 1);
    }
    int depth_before = depth, status = lua_pcall(L, arguments, results, handler);
    depth = depth_before;
    printf(" status %d", status);
}

static int convert(lua_State *L, int index) {
    size_t length = 0;
    int is_text = lua_tolstring(L, index, &length) != NULL;
    return is_text ? (int)length : -1;
}

static int set_environment(lua_State *L) {
    lua_pushvalue(L, table_index(L));
    int index = stack_index(L);
    return lua_setfenv(L, index);
}

static int set_metatable(lua_State *L) {
    if (below(5)) lua_pushvalue(L, table_index(L));
    else lua_pushnil(L);
    int index = valid_index(L);
    return lua_setmetatable(L, index);
}

static void replace_table(lua_State *L) {
    lua_pushvalue(L, table_index(L));
    lua_replace(L, below(2) ? LUA_GLOBALSINDEX : LUA_ENVIRONINDEX);
}

static void through_reference(lua_State *L) {
    int reference = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_gc(L, below(2) ? LUA_GCCOLLECT : LUA_GCSTEP, 0);
    lua_rawgeti(L, LUA_REGISTRYINDEX, reference);
    luaL_unref(L, LUA_REGISTRYINDEX, reference);
}

/* Needs three values on the stack. */
static void make_call(lua_State *L) {
    int slot = stack_index(L), valid = valid_index(L), any = acceptable_index(L), other = acceptable_index(L);
    int table = table_index(L), target = indexed(L), small = below(5);
    const char *word = ONE_OF(WORDS);
    /* The arguments that a call does not use are printed too; it is simpler, and harmless. */
    printf("slot=%d valid=%d any=%d other=%d table=%d target=%d small=%d word=%.9s: ", slot, valid, any, other, table,
           target, small, word);
#define DO(code) fputs(#code, stdout); code; break
#define SHOW(code) fputs(#code, stdout); printf(" = %.14g", (double)(code)); break
    switch (below(52)) {
    case 0: DO(lua_settop(L, small + 1));
    case 1: DO(lua_pop(L, small % 3));
    case 2: DO(lua_pushvalue(L, valid));
    case 3: DO(lua_remove(L, slot));
    case 4: DO(lua_insert(L, slot));
    case 5: DO(lua_replace(L, small ? slot : lua_upvalueindex(1)));
    case 6: DO(replace_table(L));
    case 7: SHOW(lua_type(L, any));
    case 8: SHOW(lua_isnumber(L, any) + 2 * lua_isstring(L, any) + 4 * lua_iscfunction(L, any) + 8 * lua_isuserdata(L, any));
    case 9: SHOW(lua_tonumber(L, any));
    case 10: SHOW(lua_tonumber(L, any) < 1e15 && lua_tonumber(L, any) > -1e15 ? lua_tointeger(L, any) : 0);
    case 11: SHOW(lua_toboolean(L, any));
    case 12: SHOW(convert(L, any));
    case 13: SHOW(lua_istable(L, any) ? 0 : lua_objlen(L, any));
    case 14: SHOW(!lua_touserdata(L, any) + 2 * !lua_tothread(L, any) + 4 * !lua_tocfunction(L, any));
    case 15: SHOW(lua_equal(L, any, other));
    case 16: SHOW(lua_rawequal(L, any, other));
    case 17: SHOW(lua_type(L, any) == lua_type(L, other) || !small ? lua_lessthan(L, any, other) : -1);
    case 18: DO(lua_gettable(L, target));
    case 19: DO(lua_getfield(L, target, word));
    case 20: DO(lua_rawget(L, table));
    case 21: DO(lua_rawgeti(L, table, small));
    case 22: DO(lua_settable(L, target));
    case 23: DO(lua_setfield(L, target, word));
    case 24: DO(lua_rawset(L, table));
    case 25: DO(lua_rawseti(L, table, small));
    case 26: DO(traverse(L, table));
    case 27: SHOW(lua_getmetatable(L, any));
    case 28: case 29: SHOW(set_metatable(L));
    case 30: DO(lua_getfenv(L, valid));
    case 31: SHOW(set_environment(L));
    case 32: DO(concatenate(L, small % 4));
    case 33: DO(call(L, 0));
    case 34: case 35: DO(call(L, 1));
    case 36: DO(run_thread(L));
    case 37: DO(through_reference(L));
    case 38: SHOW(lua_getupvalue(L, slot, 1 + small % 3) != NULL);
    case 39: SHOW(lua_setupvalue(L, slot, 1 + small % 3) != NULL);
    case 40: SHOW(luaL_getmetafield(L, valid, word));
    case 41: SHOW(luaL_callmeta(L, valid, word));
    case 42: SHOW(small ? lua_pushthread(L) : lua_error(L));
    case 43: SHOW(small < 2 ? luaL_optnumber(L, 1 + below(lua_gettop(L) + 1), 0.25) : -1);
    default: DO(push_value(L));
    }
}

static int make_calls(lua_State *L) {
    fputs("\nentered with", stdout);
    print_stack(L);
    if (depth >= MOST_DEPTH) return 0;
    depth++;
    for (int count = below(depth == 1 ? 60 : 8); count > 0 && calls_left > 0; count--, calls_left--) {
        if (lua_gettop(L) > MOST_VALUES) lua_settop(L, MOST_VALUES);
        while (lua_gettop(L) < 3) push_value(L);
        make_call(L);
        print_stack(L);
    }
    depth--;
    return below(lua_gettop(L) + 1);
}

static void run_seed(int seed) {
    lua_State *L = luaL_newstate();
    printf("seed %d\n", seed);
    state = (uint64_t)seed * 0x9E3779B97F4A7C15u;
    objects = 0;
    RUN(L, POOL);
    lua_setfield(L, LUA_REGISTRYINDEX, "pool");
    for (calls_left = CALLS_PER_SEED; calls_left > 0; calls_left--) {
        lua_newtable(L);
        lua_pushinteger(L, seed);
        lua_pushcclosure(L, make_calls, 2);
        lua_insert(L, 1);
        depth = 0;
        printf(" returned %d", lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0));
        print_stack(L);
    }
    lua_close(L);
}

int main(int argc, char **argv) {
    int first = argc == 3 ? atoi(argv[1]) : 1, count = argc == 3 ? atoi(argv[2]) : 10;
    setvbuf(stdout, NULL, _IOLBF, 0); /* so that a crash loses no line */
    for (int seed = first; seed < first + count; seed++) run_seed(seed);
    return 0;
}
