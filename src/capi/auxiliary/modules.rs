//! Registering functions and metatables.

use std::ffi::c_int;

use crate::capi::index::{expect_table, expect_values};
use crate::capi::lua::push::callable;
use crate::capi::lua::states::lua_CFunction;
use crate::capi::{Index, State, Text};
use crate::heap::{KeySource, Value};
use crate::stdlib::{find_table, push_module};
use crate::vm::{LuaResult, Stack};

#[repr(C)]
pub struct luaL_Reg {
    name: Text,
    func: lua_CFunction,
}

/// `luaL_register`, where each function gets copies of the top `upvalues` values, which are popped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn luaL_openlib(L: State, name: Text, functions: *const luaL_Reg, upvalues: c_int) {
    // SAFETY: the host's list goes on until a null name.
    let entries = (0..).map_while(|index| unsafe { functions.wrapping_add(index).as_ref() });
    let entries = entries.take_while(|entry| !entry.name.as_ptr().is_null());
    L.allocating(|stack| {
        if let Some(name) = name.try_bytes() {
            let upvalues = expect_values(stack, upvalues, 0)?;
            push_module(stack, name, entries.clone().count())?;
            stack.insert(stack.count() - upvalues);
        }
        let upvalues = expect_values(stack, upvalues, 1)?;
        let module = stack.peek(upvalues);
        for entry in entries {
            (0..upvalues).try_for_each(|_| stack.push(stack.peek(upvalues - 1)))?;
            let function = stack.push_c_function(callable(entry.func), upvalues)?;
            let key = stack.vm.intern(entry.name.bytes())?;
            stack.assign(module, key.into(), function.into(), KeySource::Written)?;
            stack.pop(1);
        }
        stack.pop(upvalues);
        Ok(())
    });
}

/// Puts the functions into the table on top or, given a `name`, into that module, which is made if
/// need be and pushed. The list ends with a NULL name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn luaL_register(L: State, name: Text, functions: *const luaL_Reg) {
    // SAFETY: the same contract.
    unsafe { luaL_openlib(L, name, functions, 0) }
}

/// Pushes the table at the dotted `path` below `table`, making those that are missing. If another
/// value is in the way, it pushes nothing and returns that part of `path`.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_findtable(L: State, table: Index, path: Text, size: c_int) -> Text {
    L.allocating(|stack| {
        let (table, path) = (expect_table(stack, table.get(stack))?, path.bytes());
        let found = find_table(stack, table, path, size.max(0) as usize)?;
        Ok(found.map_or_else(|offset| Text::of(&path[offset..]), |_| Text::NULL))
    })
}

/// Pushes the registry's `name`. If that is nil, it first stores a new table there and returns 1.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_newmetatable(L: State, name: Text) -> c_int {
    L.allocating(|stack| {
        let existing = Index::REGISTRY.read(stack, name.intern(stack.vm)?.into())?;
        if !existing.is_nil() {
            return stack.push(existing).map(|()| 0);
        }
        stack.push(stack.vm.new_table(0, 0)?)?;
        Index::REGISTRY.write(stack, name.intern(stack.vm)?.into(), stack.peek(0), KeySource::Computed)?;
        Ok(1)
    })
}

fn metafield(stack: Stack, object: Index, name: Text) -> LuaResult<Value> {
    let Some(metatable) = stack.vm.heap.metatable_of(object.get(stack)) else { return Ok(Value::NIL) };
    Ok(metatable.get_string(name.intern(stack.vm)?))
}

/// Pushes the field `name` of the object's metatable and returns 1, or returns 0 if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_getmetafield(L: State, object: Index, name: Text) -> c_int {
    L.run(|stack| match metafield(stack, object, name)? {
        Value::NIL => Ok(0),
        field => stack.push(field).map(|()| 1),
    })
}

/// Calls that field with the object, pushes its result and returns 1, or returns 0 if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_callmeta(L: State, object: Index, name: Text) -> c_int {
    L.run(|stack| match metafield(stack, object, name)? {
        Value::NIL => Ok(0),
        field => stack.push(stack.call_one(field, [object.get(stack)])?).map(|()| 1),
    })
}
