/* perilune.special passes nothing between requests, also where the globals are frozen. */
#include <perilune.h>

#include "check.h"

static void serve(lua_State *request, const char *source, const char *want) {
    CHECK(load_source(request, source) == 0);
    lua_resume(request, 0);
    CHECK_TEXT(describe_stack(request), want);
    CHECK(perilune_resetrequest(request) == 0);
}

int main(void) {
    lua_State *L = open_state();
    RUN(L, "shared = coroutine.wrap(function(text) while true do"
           "  local error_before, match_before = ERROR_INFO, MATCH"
           "  pcall(error, text) text:find('.+')"
           "  text = coroutine.yield(error_before, match_before)"
           " end end)");
    lua_pushvalue(L, LUA_GLOBALSINDEX);
    perilune_freeze(L, -1);
    lua_State *first = perilune_newrequest(L), *second = perilune_newrequest(L);

    serve(first, "require 'perilune.special' pcall(error, 'secret') string.find('ab', 'b') return ERROR_INFO, MATCH",
          "'secret' 'b'");
    serve(second, "return ERROR_INFO, ERROR_POSITION, MATCH", "nil nil nil");
    serve(first, "return ERROR_INFO, ERROR_POSITION, MATCH", "nil nil nil");
    serve(first, "string.find('ab', 'b') pcall(error, 'kept') require 'perilune.inspect' return ERROR_INFO, MATCH", "'kept' 'b'");

    serve(first, "shared('one') return shared('two')", "'one' 'one'");
    serve(first, "return shared('three')", "nil nil");
    serve(second, "return shared('four')", "nil nil");

    serve(first, "return pcall(function() PID = 1 end)", "false 'code:1: attempt to assign to read-only variable 'PID''");
    serve(first, "return pcall(function() _G.other = 1 end)", "false 'code:1: attempt to modify frozen field 'other''");

    CHECK_RAISES(L, "error('for the host', 0)", "for the host");
    RUN(L, "assert(ERROR_INFO == nil)");
    lua_close(L);

    /* An untrusted script cannot change what names mean for the others. */
    L = luaL_newstate();
    perilune_opensandbox(L);
    RUN(L, "assert(not pcall(require, 'perilune.special'))");
    lua_close(L);
    return 0;
}
