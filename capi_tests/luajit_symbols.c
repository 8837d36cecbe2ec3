/* The symbols beyond 5.1's that hosts built for LuaJIT ask for. They declare these themselves. */
#include "check.h"

int luaJIT_setmode(lua_State *L, int index, int mode);
int luaopen_bit(lua_State *L);

enum { ENGINE_OFF = 0 };

int main(void) {
    static const char sum[] = "local sum = 0 for i = 1, 1000 do sum = bit.bxor(sum, i) end return sum";
    lua_State *L = luaL_newstate();
    lua_pushcfunction(L, luaopen_bit);
    lua_pushliteral(L, "bit");
    lua_call(L, 1, 0);
    RUN(L, sum);
    CHECK(luaJIT_setmode(L, 0, ENGINE_OFF) == 1);
    RUN(L, sum);
    CHECK_AND_CLEAR(L, "1000 1000");
    lua_close(L);
    return 0;
}
