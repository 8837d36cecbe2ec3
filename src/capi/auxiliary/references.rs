//! Integer keys that keep values alive for the host. Each released key holds the one released
//! before it, and key 0 holds the latest.

use std::ffi::c_int;

use crate::capi::{Index, State};
use crate::heap::{Gc, Table, Value};
use crate::vm::{LuaResult, Vm};

const NIL_REFERENCE: c_int = -1;

#[inline(always)]
fn store(vm: &Vm, table: Gc<Table>, key: c_int, value: Value) -> LuaResult<()> {
    if vm.heap.quick_set_integer(table, key, value) { Ok(()) } else { vm.raw_set(table, key.into(), value) }
}

/// Pops a value into `table` under an unused integer key, and returns that; LUA_REFNIL for nil.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_ref(L: State, table: Index) -> c_int {
    L.run(|stack| {
        let (vm, value) = (stack.vm, stack.peek(0));
        if value.is_nil() {
            stack.pop(1);
            return Ok(NIL_REFERENCE);
        }
        let table = table.table(stack)?;
        let key = match vm.heap.get_integer(table, 0).as_int32() {
            Some(key @ 1..) => store(vm, table, 0, vm.heap.get_integer(table, key.into())).map(|()| key)?,
            _ => vm.heap.length(table) as c_int + 1,
        };
        store(vm, table, key, value)?;
        stack.pop(1);
        Ok(key)
    })
}

/// Releases a key from `luaL_ref`. LUA_NOREF and LUA_REFNIL are ignored.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_unref(L: State, table: Index, key: c_int) {
    if key >= 0 {
        L.run(|stack| {
            let (vm, table) = (stack.vm, table.table(stack)?);
            store(vm, table, key, vm.heap.get_integer(table, 0))?;
            store(vm, table, 0, key.into())
        });
    }
}
