/* A host starts and stops the profiler. Its functions' time counts, and its own idle time does not. */
#include <unistd.h>

#include <perilune.h>

#include "check.h"

static int nap(lua_State *L) {
    (void)L;
    usleep(30000);
    return 0;
}

int main(void) {
    lua_State *L = open_state();
    lua_register(L, "nap", nap);
    RUN(L, "function handle()\n nap()\n end");
    lua_State *request = perilune_newrequest(L);

    perilune_startprofile(L);
    usleep(30000);
    lua_getglobal(request, "handle");
    CHECK(lua_resume(request, 0) == 0);
    CHECK(perilune_stopprofile(L) == 0);
    const char *folded = lua_tostring(L, -2), *summary = lua_tostring(L, -1);
    const char *line = strstr(folded, "handle (code:1);nap [C] ");
    CHECK(line && atoi(strchr(line, ']') + 1) >= 20000);
    CHECK(strstr(summary, "code:2\n") && !strstr(folded, "(host)"));

    RUN(L, "nap()");
    CHECK(perilune_stopprofile(L) == 0);
    CHECK_TEXT(lua_tostring(L, -2), "");

    /* Closing frees a profile that is still running. */
    perilune_startprofile(L);
    RUN(L, "nap()");
    lua_close(L);
    return 0;
}
