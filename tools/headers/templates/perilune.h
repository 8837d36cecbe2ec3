/* What Perilune adds to the Lua 5.1 API. */
#ifndef perilune_h
#define perilune_h

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lua.h"

@DECLARATIONS@

#endif
