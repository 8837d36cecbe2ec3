// The Lua 5.1 API for C++. A Lua error jumps over C++ frames without running their destructors.
extern "C" {
#include "lauxlib.h"
#include "lua.h"
#include "lualib.h"
}
