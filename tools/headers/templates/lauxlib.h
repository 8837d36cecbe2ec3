/* The auxiliary library of Lua 5.1. */
#ifndef lauxlib_h
#define lauxlib_h

#include <stddef.h>
#include <stdio.h>

#include "lua.h"

/* The status of luaL_loadfile for a file that cannot be read. */
#define LUA_ERRFILE (LUA_ERRERR + 1)

/* A key that luaL_ref never returns, and the one that it returns for nil. */
#define LUA_NOREF (-2)
#define LUA_REFNIL (-1)

typedef struct luaL_Reg {
    const char *name;
    lua_CFunction func;
} luaL_Reg;

/* The macros below use `p` and `buffer`. The other fields are private. */
typedef struct luaL_Buffer {
    char *p;
    int lvl;
    lua_State *L;
    char buffer[LUAL_BUFFERSIZE];
} luaL_Buffer;

@DECLARATIONS@

/* Raises a message in the format of lua_pushfstring, after the location of the calling Lua code. */
LUA_API int luaL_error(lua_State *L, const char *format, ...);

#define luaL_argcheck(L, condition, argument, problem) \
    ((void)((condition) || luaL_argerror(L, (argument), (problem))))
#define luaL_checkint(L, argument) ((int)luaL_checkinteger(L, (argument)))
#define luaL_checklong(L, argument) ((long)luaL_checkinteger(L, (argument)))
#define luaL_checkstring(L, argument) luaL_checklstring(L, (argument), NULL)
#define luaL_opt(L, check, argument, fallback) (lua_isnoneornil(L, (argument)) ? (fallback) : check(L, (argument)))
#define luaL_optint(L, argument, fallback) ((int)luaL_optinteger(L, (argument), (fallback)))
#define luaL_optlong(L, argument, fallback) ((long)luaL_optinteger(L, (argument), (fallback)))
#define luaL_optstring(L, argument, fallback) luaL_optlstring(L, (argument), (fallback), NULL)

#define luaL_dofile(L, path) (luaL_loadfile(L, path) || lua_pcall(L, 0, LUA_MULTRET, 0))
#define luaL_dostring(L, source) (luaL_loadstring(L, source) || lua_pcall(L, 0, LUA_MULTRET, 0))
#define luaL_getmetatable(L, name) lua_getfield(L, LUA_REGISTRYINDEX, (name))
#define luaL_typename(L, index) lua_typename(L, lua_type(L, (index)))

#define luaL_addchar(B, byte) \
    ((void)((B)->p < (B)->buffer + LUAL_BUFFERSIZE || luaL_prepbuffer(B)), *(B)->p++ = (char)(byte))
#define luaL_addsize(B, count) ((B)->p += (count))

/* The names that 5.1 keeps from 5.0. */
#define luaI_openlib luaL_openlib
#define luaL_getn(L, index) ((int)lua_objlen(L, index))
#define luaL_setn(L, index, count) ((void)0)
#define luaL_putchar(B, byte) luaL_addchar(B, byte)
#define luaL_reg luaL_Reg
#define lua_getref(L, key) lua_rawgeti(L, LUA_REGISTRYINDEX, (key))
#define lua_ref(L, locked) \
    ((locked) ? luaL_ref(L, LUA_REGISTRYINDEX) : luaL_error(L, "unlocked references are obsolete"))
#define lua_unref(L, key) luaL_unref(L, LUA_REGISTRYINDEX, (key))

#endif
