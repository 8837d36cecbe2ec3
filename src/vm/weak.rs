//! The weak tables in which the VM and the libraries keep facts about objects.

use super::{Kept, LuaResult, Vm};
use crate::heap::{Gc, Metamethod, Table, Value};
use crate::memory::OutOfMemory;

impl Vm {
    /// A table that is its own metatable, with `mode` as its `__mode`.
    pub fn new_weak_table(&self, mode: &str) -> LuaResult<Gc<Table>> {
        self.allocating(|heap| {
            let (table, key) = (heap.new_table(0, 1)?, heap.roots.metamethod_name(Metamethod::Mode));
            heap.set(table, key.into(), heap.intern(mode.as_bytes())?.into()).or(Err(OutOfMemory))?;
            heap.set_metatable(table, Some(table));
            Ok(table)
        })
    }

    /// The weak table that is `kept`, which is made when it is first needed.
    pub fn kept_weak_table(&self, kept: Kept, mode: &str) -> LuaResult<Gc<Table>> {
        let table = self.kept(kept).get().as_table().map_or_else(|| self.new_weak_table(mode), Ok)?;
        self.kept(kept).set(table.into());
        Ok(table)
    }

    /// What that table has for `key`. Nil if there is no table yet.
    pub fn kept_entry(&self, kept: Kept, key: Value) -> Value {
        self.kept(kept).get().as_table().map(|table| self.heap.get(table, key)).into()
    }

    pub(super) fn clear_kept_entry(&self, kept: Kept, key: Value) {
        if let Some(table) = self.kept(kept).get().as_table() {
            // Clearing a key allocates nothing.
            let _ = self.heap.set(table, key, Value::NIL);
        }
    }
}
