/* What the hosts in this folder share. cargo test builds and runs every *.c here: a host passes if
 * it exits 0 and, where NAME.out exists, prints that. tests/suite/c_hosts.rs has the details. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, "false", #condition))
#define CHECK_TEXT(got, want) check_text(__FILE__, __LINE__, got, want)
/* Compares the whole stack with a description such as "1 'a' nil table". */
#define CHECK_STACK(L, want) CHECK_TEXT(describe_stack(L), want)
/* The same, and then empties the stack. */
#define CHECK_AND_CLEAR(L, want) (CHECK_STACK(L, want), lua_settop(L, 0))
/* Runs a chunk named "code" and leaves its results. */
#define RUN(L, source) (try_source(L, source) ? fail(__FILE__, __LINE__, lua_tostring(L, -1), "no error") : (void)0)
#define CHECK_RAISES(L, source, want) (CHECK(try_source(L, source)), CHECK_TEXT(lua_tostring(L, -1), want), lua_pop(L, 1))

static inline void fail(const char *file, int line, const char *got, const char *want) {
    fprintf(stderr, "%s:%d:\n  got  %s\n  want %s\n", file, line, got ? got : "NULL", want);
    exit(1);
}

static inline void check_text(const char *file, int line, const char *got, const char *want) {
    if (!got || strcmp(got, want) != 0) fail(file, line, got, want);
}

static inline void describe_value(lua_State *L, int index, char *text, size_t size) {
    switch (lua_type(L, index)) {
    case LUA_TNUMBER: snprintf(text, size, "%.14g", lua_tonumber(L, index)); break;
    case LUA_TSTRING: snprintf(text, size, "'%s'", lua_tostring(L, index)); break;
    case LUA_TBOOLEAN: snprintf(text, size, "%s", lua_toboolean(L, index) ? "true" : "false"); break;
    default: snprintf(text, size, "%s", luaL_typename(L, index));
    }
}

static inline const char *describe_stack(lua_State *L) {
    static char text[1024];
    size_t length = 0;
    text[0] = '\0';
    for (int index = 1; index <= lua_gettop(L) && length + 2 < sizeof text; index++) {
        if (index > 1) text[length++] = ' ';
        describe_value(L, index, text + length, sizeof text - length);
        length = strlen(text);
    }
    return text;
}

static inline int load_source(lua_State *L, const char *source) {
    return luaL_loadbuffer(L, source, strlen(source), "=code");
}

static inline int try_source(lua_State *L, const char *source) {
    return load_source(L, source) || lua_pcall(L, 0, LUA_MULTRET, 0);
}

static inline lua_State *open_state(void) {
    lua_State *L = luaL_newstate();
    CHECK(L);
    luaL_openlibs(L);
    return L;
}

#endif
