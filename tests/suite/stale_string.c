/* Reads a collected string on purpose. Its neighbours keep its page allocated. */
#include <lauxlib.h>
#include <lua.h>

int main(void) {
    lua_State *L = luaL_newstate();
    lua_pushstring(L, "a string that stays on the stack, number 1");
    lua_pushstring(L, "a string that gets popped from it, number 2");
    const volatile char *stale = lua_tostring(L, -1);
    lua_pop(L, 1);
    lua_gc(L, LUA_GCCOLLECT, 0);
    int changed = stale[0] != 'a';
    lua_close(L);
    return changed;
}
