//! What hosts built for LuaJIT ask for: `luaJIT_setmode`, and the parts of `install/luajit.c` that
//! cannot be written on the 5.1 API. No header declares them.

use std::ffi::{c_int, c_void};

use super::{Index, State, Text};
use crate::heap::FROZEN;

const ENGINE: c_int = 0;
const ON: c_int = 0x100;
const FLUSH: c_int = 0x200;
/// The modes up to here say what to compile, which never changes what a program does.
const LAST_HINT: c_int = 5;

/// Turns the JIT on or off for the whole state. Returns 0 for a mode that is not supported, such
/// as wrapping C functions.
#[unsafe(no_mangle)]
pub extern "C" fn luaJIT_setmode(L: State, _: Index, mode: c_int) -> c_int {
    if mode & 0xFF == ENGINE && mode & FLUSH == 0 {
        L.stack().vm.set_jit_enabled(mode & ON != 0);
    }
    (mode & 0xFF <= LAST_HINT).into()
}

/// `lua_isyieldable`.
#[unsafe(no_mangle)]
pub extern "C" fn perilune_luajit_isyieldable(L: State) -> c_int {
    L.stack().can_yield().into()
}

/// `lua_upvalueid`.
#[unsafe(no_mangle)]
pub extern "C" fn perilune_luajit_upvalueid(L: State, function: Index, number: c_int) -> *mut c_void {
    let (function, index) = (function.get(L.stack()), (number as usize).wrapping_sub(1));
    let of_closure = function.as_closure().and_then(|closure| Some(closure.upvalues().get(index)?.address()));
    let of_native =
        function.as_native().and_then(|native| Some(native.upvalues().get(index)?.as_ptr() as usize));
    of_closure.or(of_native).unwrap_or(0) as *mut c_void
}

/// `lua_upvaluejoin`.
#[unsafe(no_mangle)]
pub extern "C" fn perilune_luajit_upvaluejoin(
    L: State,
    target: Index,
    number: c_int,
    source: Index,
    source_number: c_int,
) {
    L.run(|stack| {
        let find = |function: Index, number: c_int| {
            let (closure, index) = (function.get(stack).as_closure()?, (number as usize).wrapping_sub(1));
            Some((closure, index, *closure.upvalues().get(index)?))
        };
        let Some(((closure, index, old), (_, _, new))) =
            find(target, number).zip(find(source, source_number))
        else {
            return Err(stack.error(&[&"invalid upvalue index"]));
        };
        if old.header.has(FROZEN) || closure.header.has(FROZEN) {
            return Err(stack.vm.frozen("upvalue", closure.prototype.upvalues()[index].name.into()));
        }
        stack.vm.heap.replace_upvalue(closure, index, new);
        stack.vm.jit.constant_changed();
        Ok(())
    });
}

/// `luaL_traceback`.
#[unsafe(no_mangle)]
pub extern "C" fn perilune_luajit_traceback(L: State, thread: State, message: Text, level: c_int) {
    L.allocating(|stack| {
        let mut buffer = stack.vm.buffer();
        if let Some(message) = message.try_bytes() {
            buffer.push_all(&[&message, &"\n"])?;
        }
        buffer.push_traceback(thread.stack().thread, level.max(0) as usize)?;
        stack.push(buffer.finish()?)
    });
}
