//! The collector's controls.

use super::{Lua, Result};
use crate::heap::Signal;

impl Lua {
    /// The bytes that Lua objects take, as `collectgarbage("count")` sees them.
    pub fn used_memory(&self) -> usize {
        self.peek(|context| context.heap().bytes_in_use())
    }

    /// Runs a full collection and its finalizers. What those release goes in the next one.
    pub fn gc_collect(&self) -> Result<()> {
        self.run(|context| context.protect(|| context.vm().collect_garbage()))
    }

    /// Runs one small step of a collection, and says whether that ended it.
    pub fn gc_step(&self) -> Result<bool> {
        self.gc_step_kbytes(0)
    }

    /// The same, with the work that allocating `kilobytes` would cause.
    pub fn gc_step_kbytes(&self, kilobytes: i32) -> Result<bool> {
        self.run(|context| context.protect(|| context.vm().collect_step(kilobytes.max(0) as usize)))
    }

    /// Stops automatic collection until [`Lua::gc_restart`], a step or a full collection.
    pub fn gc_stop(&self) {
        self.peek(|context| context.heap().pace.stopped.set(true));
    }

    /// Lets automatic collection go on.
    pub fn gc_restart(&self) {
        self.peek(|context| {
            context.heap().pace.stopped.set(false);
            context.heap().signals.raise(Signal::Collect);
        });
    }

    /// Whether automatic collection is on.
    pub fn gc_is_running(&self) -> bool {
        self.peek(|context| !context.heap().pace.stopped.get())
    }

    /// `collectgarbage("setpause", pause)`. Returns the previous value.
    pub fn gc_set_pause(&self, pause: i32) -> i32 {
        self.peek(|context| context.heap().pace.pause.replace(pause))
    }

    /// `collectgarbage("setstepmul", multiplier)`. Returns the previous value.
    pub fn gc_set_step_multiplier(&self, multiplier: i32) -> i32 {
        self.peek(|context| context.heap().pace.step_multiplier.replace(multiplier))
    }
}
