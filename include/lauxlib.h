/* `make headers` writes this file from src/capi and tools/headers/templates/lauxlib.h. */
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

/* Starts an empty buffer. Until `luaL_pushresult` it may keep a value on top of the stack. */
LUA_API void luaL_buffinit(lua_State *L, struct luaL_Buffer *buffer);

/* Room for LUAL_BUFFERSIZE bytes. Add those that were written with `luaL_addsize`. */
LUA_API char *luaL_prepbuffer(struct luaL_Buffer *buffer);

LUA_API void luaL_addlstring(struct luaL_Buffer *buffer, const char *bytes, size_t length);

LUA_API void luaL_addstring(struct luaL_Buffer *buffer, const char *text);

/* Pops a string or number into the buffer. */
LUA_API void luaL_addvalue(struct luaL_Buffer *buffer);

/* Ends the buffer, and pushes its contents as a string. */
LUA_API void luaL_pushresult(struct luaL_Buffer *buffer);

/* Pushes and returns a copy of `text` with every occurrence of `old` replaced by `replacement`. */
LUA_API const char *luaL_gsub(lua_State *L, const char *text, const char *old, const char *replacement);

/* Raises "bad argument #N to 'function' (problem)". */
LUA_API int luaL_argerror(lua_State *L, int argument, const char *problem);

/* Raises an error that names the `expected` type and the argument's own. */
LUA_API int luaL_typerror(lua_State *L, int argument, const char *expected);

/* Pushes "chunk:line: " for the call at `level`, or "" if that is not Lua code. */
LUA_API void luaL_where(lua_State *L, int level);

/* `lua_tolstring`, but any other value is an error. */
LUA_API const char *luaL_checklstring(lua_State *L, int argument, size_t *length);

/* `luaL_checklstring`, but nil or no value gives `fallback`. */
LUA_API const char *luaL_optlstring(lua_State *L, int argument, const char *fallback, size_t *length);

/* `lua_tonumber`, but any other value is an error. */
LUA_API lua_Number luaL_checknumber(lua_State *L, int argument);

/* `luaL_checknumber`, but nil or no value gives `fallback`. */
LUA_API lua_Number luaL_optnumber(lua_State *L, int argument, lua_Number fallback);

/* `lua_tointeger`, but any other value is an error. */
LUA_API lua_Integer luaL_checkinteger(lua_State *L, int argument);

/* `luaL_checkinteger`, but nil or no value gives `fallback`. */
LUA_API lua_Integer luaL_optinteger(lua_State *L, int argument, lua_Integer fallback);

/* `lua_checkstack`, but a failure raises "stack overflow (purpose)". */
LUA_API void luaL_checkstack(lua_State *L, int extra, const char *purpose);

/* Raises an error unless the argument has the type `code`. */
LUA_API void luaL_checktype(lua_State *L, int argument, int code);

/* Raises an error if there is no such argument. */
LUA_API void luaL_checkany(lua_State *L, int argument);

/* The block of a userdata whose metatable is the registry's `name`. Any other value is an error. */
LUA_API void *luaL_checkudata(lua_State *L, int argument, const char *name);

/* The position of a string argument, or else of `fallback`, in `options`, which ends with NULL. */
LUA_API int luaL_checkoption(lua_State *L, int argument, const char *fallback, const char *const *options);

/* Makes a state on `malloc`, whose panic function prints the error. Returns NULL without memory. */
LUA_API lua_State *luaL_newstate(void);

/* `lua_load` from a file, or from standard input for NULL. Returns LUA_ERRFILE if it cannot be read. */
LUA_API int luaL_loadfile(lua_State *L, const char *path);

/* `lua_load` from `length` bytes. */
LUA_API int luaL_loadbuffer(lua_State *L, const char *bytes, size_t length, const char *name);

/* `lua_load` from a string, which is also the chunk's name. */
LUA_API int luaL_loadstring(lua_State *L, const char *source);

/* `luaL_register`, where each function gets copies of the top `upvalues` values, which are popped. */
LUA_API void luaL_openlib(lua_State *L, const char *name, const struct luaL_Reg *functions, int upvalues);

/* Puts the functions into the table on top or, given a `name`, into that module, which is made if
 * need be and pushed. The list ends with a NULL name. */
LUA_API void luaL_register(lua_State *L, const char *name, const struct luaL_Reg *functions);

/* Pushes the table at the dotted `path` below `table`, making those that are missing. If another
 * value is in the way, it pushes nothing and returns that part of `path`. */
LUA_API const char *luaL_findtable(lua_State *L, int table, const char *path, int size);

/* Pushes the registry's `name`. If that is nil, it first stores a new table there and returns 1. */
LUA_API int luaL_newmetatable(lua_State *L, const char *name);

/* Pushes the field `name` of the object's metatable and returns 1, or returns 0 if there is none. */
LUA_API int luaL_getmetafield(lua_State *L, int object, const char *name);

/* Calls that field with the object, pushes its result and returns 1, or returns 0 if there is none. */
LUA_API int luaL_callmeta(lua_State *L, int object, const char *name);

/* Pops a value into `table` under an unused integer key, and returns that; LUA_REFNIL for nil. */
LUA_API int luaL_ref(lua_State *L, int table);

/* Releases a key from `luaL_ref`. LUA_NOREF and LUA_REFNIL are ignored. */
LUA_API void luaL_unref(lua_State *L, int table, int key);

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
