//! Turns a chunk into a function.

use super::{LuaResult, Raised, Stack, Status};
use crate::compiler::{self, Input, LoadError};
use crate::heap::{Closure, Gc, Value};
use crate::memory::OutOfMemory;

impl Stack<'_> {
    /// Compiles source text or a dump, and pushes it as a function with the thread's globals. A
    /// reader that fails must have raised its error. `chunk_name` must outlive a collection.
    pub fn load(self, input: &mut Input, chunk_name: &[u8]) -> LuaResult<Gc<Closure>> {
        let vm = self.vm;
        vm.descend()?;
        let floor = vm.stack_floor();
        let loaded = vm.allocating_with([self.thread.into(), Value::NIL, Value::NIL], |heap| {
            match self.blocking(|| compiler::load(heap, input, chunk_name, floor)) {
                Ok(prototype) => heap
                    .new_closure(prototype, self.thread.globals.get(), |_| heap.new_upvalue(Value::NIL))
                    .map(Ok),
                Err(LoadError::OutOfMemory) => Err(OutOfMemory),
                Err(LoadError::ReaderFailed) => Ok(Err(Raised::already())),
                Err(LoadError::Syntax(message)) => {
                    Ok(Err(vm.raise(Status::Syntax, heap.intern(&message)?.into())))
                }
            }
        });
        vm.ascend();
        let closure = loaded??;
        vm.jit.loaded(closure.prototype);
        self.push(closure).map(|()| closure)
    }
}
