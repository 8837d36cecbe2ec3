//! Moving values around the stack.

use std::ffi::c_int;

use crate::capi::index::expect_values;
use crate::capi::{Index, State};
use crate::stdlib::base::VALUES_LIMIT;

/// The number of values on the stack.
#[unsafe(no_mangle)]
pub extern "C" fn lua_gettop(L: State) -> c_int {
    L.stack().count() as c_int
}

/// Drops values or adds nils until `index` is the top.
#[unsafe(no_mangle)]
pub extern "C" fn lua_settop(L: State, index: c_int) {
    let stack = L.stack();
    if index < 0 {
        stack.pop(!index as usize);
    } else if let Some(excess) = stack.count().checked_sub(index as usize) {
        stack.pop(excess);
    } else {
        L.slowly(move |stack| stack.resize(index as usize));
    }
}

/// Pushes a copy of the value at `index`.
#[unsafe(no_mangle)]
pub extern "C" fn lua_pushvalue(L: State, index: Index) {
    L.push(index.get(L.stack()));
}

/// Removes the value at `index`, and moves those above it down.
#[unsafe(no_mangle)]
pub extern "C" fn lua_remove(L: State, index: Index) {
    let stack = L.stack();
    if let Some(position) = index.position(stack) {
        stack.remove(position);
    }
}

/// Moves the top value to `index`, and the values from there on up.
#[unsafe(no_mangle)]
pub extern "C" fn lua_insert(L: State, index: Index) {
    let stack = L.stack();
    if let Some(position) = index.position(stack) {
        stack.insert(position);
    }
}

/// Pops a value into `index`.
#[unsafe(no_mangle)]
pub extern "C" fn lua_replace(L: State, index: Index) {
    let stack = L.stack();
    match index.slot(stack) {
        Some(slot) => {
            slot.set(stack.peek(0));
            stack.pop(1);
        }
        None => L.slowly(move |stack| index.set(stack, stack.peek(0)).map(|()| stack.pop(1))),
    }
}

/// Makes room for `extra` more values. Returns 0 past 8000 values, or if memory is refused.
#[unsafe(no_mangle)]
pub extern "C" fn lua_checkstack(L: State, extra: c_int) -> c_int {
    let (stack, extra) = (L.stack(), extra.max(0) as usize);
    if stack.count() + extra > VALUES_LIMIT && extra > 0 {
        return 0;
    }
    stack.thread.reserved.set(stack.thread.reserved.get().max(extra as u16));
    if stack.has_room(extra) {
        return 1;
    }
    L.slowly(move |stack| {
        Ok(stack.protect(|| stack.reserve(extra)).inspect_err(|_| stack.pop(1)).is_ok().into())
    })
}

/// Pops `count` values from one thread and pushes them onto another of the same state.
#[unsafe(no_mangle)]
pub extern "C" fn lua_xmove(from: State, to: State, count: c_int) {
    let target = to.stack().thread;
    if from.stack().thread != target {
        from.run(|stack| stack.move_to(target, expect_values(stack, count, 0)?));
    }
}
