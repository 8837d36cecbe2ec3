//! Stands in for the JIT in builds that have none. No handler that leads here is ever installed.

use crate::heap::{Gc, Heap, LuaString, Prototype};

pub struct Jit;

impl Jit {
    pub fn new() -> Self {
        Self
    }

    pub fn set_enabled(&self, _: bool) {}

    pub fn set_verbose(&self, _: bool) {}

    pub fn loaded(&self, _: Gc<Prototype>) {}

    pub fn sample(&self, _: &Heap, _: Gc<Prototype>) -> bool {
        false
    }

    pub fn forget_unmarked(&self, _: &Heap) {}

    pub fn name_shadowed(&self, _: Gc<LuaString>) {}

    pub fn constant_changed(&self) {}

    pub fn specials_enabled(&self) {}

    pub fn frame_changed(&self) {}
}
