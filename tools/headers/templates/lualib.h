/* The standard libraries of Lua 5.1, and bit. Call a luaopen function through lua_call. */
#ifndef lualib_h
#define lualib_h

#include "lua.h"

/* The registry's name for the metatable of files, whose userdata start with a FILE pointer. */
#define LUA_FILEHANDLE "FILE*"

#define LUA_BITLIBNAME "bit"
#define LUA_COLIBNAME "coroutine"
#define LUA_DBLIBNAME "debug"
#define LUA_IOLIBNAME "io"
#define LUA_LOADLIBNAME "package"
#define LUA_MATHLIBNAME "math"
#define LUA_OSLIBNAME "os"
#define LUA_STRLIBNAME "string"
#define LUA_TABLIBNAME "table"

@DECLARATIONS@

#ifndef lua_assert
#define lua_assert(condition) ((void)0)
#endif

#endif
