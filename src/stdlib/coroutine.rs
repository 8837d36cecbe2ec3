//! The `coroutine` library. The VM does `resume` and wrapped calls itself, without native
//! recursion; the functions here check arguments, and serve hosts that call them as C functions.

use crate::heap::{Gc, Thread, Value};
use crate::vm::{Builtin, LuaResult, Stack, Status, YIELD, builtin};

const FUNCTIONS: &[(&str, &Builtin)] = &[
    ("create", builtin!(create)),
    ("resume", builtin!(resume, Resume)),
    ("running", builtin!(running)),
    ("status", builtin!(status)),
    ("wrap", builtin!(wrap)),
    ("yield", builtin!(yield_values, Yield)),
];

pub fn open(stack: Stack) -> LuaResult<usize> {
    super::open_module(stack, "coroutine", FUNCTIONS, 0).map(|_| 1)
}

fn check_thread(stack: Stack) -> LuaResult<Gc<Thread>> {
    stack.get(1).as_thread().ok_or_else(|| stack.bad_argument(1, &[&"coroutine expected"]))
}

fn create(stack: Stack) -> LuaResult<usize> {
    let function =
        stack.get(1).as_closure().ok_or_else(|| stack.bad_argument(1, &[&"Lua function expected"]))?;
    let thread = stack.vm.new_thread(stack.thread)?;
    stack.vm.stack(thread).push(function)?;
    stack.give(thread)
}

fn wrap(stack: Stack) -> LuaResult<usize> {
    create(stack)?;
    stack.push_builtin(builtin!(call_wrapped, Wrapped), 1).map(|_| 1)
}

fn resume(stack: Stack) -> LuaResult<usize> {
    let (thread, count) = (check_thread(stack)?, stack.count() - 1);
    if let Some(refusal) = stack.refusal_to_resume(thread) {
        stack.push(false)?;
        return stack.give(stack.vm.intern(refusal.as_bytes())?).map(|_| 2);
    }
    stack.move_to(thread, count)?;
    let coroutine = stack.vm.stack(thread);
    let succeeded = matches!(coroutine.resume(count), Status::Ok | Status::Yield);
    let count = if succeeded { coroutine.count() } else { 1 };
    stack.push(succeeded)?;
    coroutine.move_to(stack.thread, count).map(|()| count + 1)
}

/// The VM comes here only if the wrapper has lost its thread.
fn call_wrapped(stack: Stack) -> LuaResult<usize> {
    Err(stack.error(&[&"cannot resume dead coroutine"]))
}

fn yield_values(stack: Stack) -> LuaResult<usize> {
    stack.prepare_yield(stack.count()).map(|()| YIELD)
}

fn running(stack: Stack) -> LuaResult<usize> {
    stack.give(if stack.thread == stack.vm.main_thread() { Value::NIL } else { stack.thread.into() })
}

fn status(stack: Stack) -> LuaResult<usize> {
    stack.give(stack.vm.intern(stack.vm.coroutine_status(check_thread(stack)?).name().as_bytes())?)
}
