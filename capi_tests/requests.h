/* What the tests of perilune.h share. */
#ifndef REQUESTS_H
#define REQUESTS_H

#include <perilune.h>

#include "check.h"

/* Resets the request, runs a chunk in it, and compares the status and the stack's top values. */
#define CHECK_RUN(T, source, status, want) \
    (CHECK(perilune_resetrequest(T) == 0), CHECK_RESUME(T, (CHECK(!load_source(T, source)), 0), status, want))
#define CHECK_RESUME(T, arguments, status, want) check_resume(__FILE__, __LINE__, T, arguments, status, want)

static inline void check_resume(const char *file, int line, lua_State *T, int arguments, int status,
                                const char *want) {
    int got = lua_resume(T, arguments);
    int failed = got != 0 && got != LUA_YIELD && got != PERILUNE_PREEMPTED;
    if (got != status) fail(file, line, failed ? lua_tostring(T, -1) : describe_stack(T), "another status");
    check_text(file, line, failed ? lua_tostring(T, -1) : describe_stack(T), want);
    if (!failed) lua_settop(T, 0);
}

/* A request that the registry keeps alive. */
static inline lua_State *new_request(lua_State *L) {
    lua_State *T = perilune_newrequest(L);
    luaL_ref(L, LUA_REGISTRYINDEX);
    return T;
}

#endif
