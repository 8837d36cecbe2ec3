/* The settings that Perilune shares with Debian's Lua 5.1. They describe the library's binary
 * interface, so changing them here changes nothing in it. */
#ifndef lconfig_h
#define lconfig_h

#include <limits.h>
#include <stddef.h>

#ifdef __cplusplus
#define LUA_API extern "C"
#else
#define LUA_API extern
#endif
#define LUALIB_API LUA_API

#define LUA_NUMBER double
#define LUA_NUMBER_DOUBLE
#define LUA_NUMBER_FMT "%.14g"
#define LUA_NUMBER_SCAN "%lf"
#define LUAI_UACNUMBER double
#define LUAI_MAXNUMBER2STR 32
#define lua_number2str(text, number) sprintf((text), LUA_NUMBER_FMT, (number))
#define lua_str2number(text, end) strtod((text), (end))
#define lua_number2int(target, number) ((target) = (int)(number))
#define lua_number2integer(target, number) ((target) = (lua_Integer)(number))

#define LUA_INTEGER ptrdiff_t
#define LUA_INTFRMLEN "l"
#define LUA_INTFRM_T long
#define LUAI_BITSINT 32
#define LUAI_INT32 int
#define LUAI_UINT32 unsigned int
#define LUAI_MAXINT32 INT_MAX
#define LUAI_MEM ptrdiff_t
#define LUAI_UMEM size_t
#define LUAI_USER_ALIGNMENT_T union { double number; void *pointer; long integer; }

#define LUA_IDSIZE 60
#define LUAL_BUFFERSIZE 8192
#define LUA_MAXCAPTURES 32
#define LUAI_MAXCALLS 20000
#define LUAI_MAXCCALLS 200
#define LUAI_MAXCSTACK 8000
#define LUAI_MAXUPVALUES 60
#define LUAI_MAXVARS 200
#define LUAI_GCPAUSE 200
#define LUAI_GCMUL 200
#define LUAI_EXTRASPACE 0

#define LUA_PATH "LUA_PATH"
#define LUA_CPATH "LUA_CPATH"
#define LUA_INIT "LUA_INIT"
#define LUA_DIRSEP "/"
#define LUA_PATHSEP ";"
#define LUA_PATH_MARK "?"
#define LUA_EXECDIR "!"
#define LUA_IGMARK "-"
#define LUA_ROOT "/usr/local/"
#define LUA_LDIR LUA_ROOT "share/lua/5.1/"
#define LUA_CDIR LUA_ROOT "lib/lua/5.1/"
/* The library also searches the system's folders; package.path and package.cpath list them all. */
#define LUA_PATH_DEFAULT "./?.lua;" LUA_LDIR "?.lua;" LUA_LDIR "?/init.lua;" LUA_CDIR "?.lua;" LUA_CDIR "?/init.lua"
#define LUA_CPATH_DEFAULT "./?.so;" LUA_CDIR "?.so;" LUA_CDIR "loadall.so"

#define LUA_QL(text) "'" text "'"
#define LUA_QS LUA_QL("%s")

#define LUA_COMPAT_GFIND
#define LUA_COMPAT_LSTR 1
#define LUA_COMPAT_MOD
#define LUA_COMPAT_OPENLIB
#define LUA_COMPAT_VARARG

#endif
