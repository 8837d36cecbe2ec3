//! A bound on how far the native stack may grow.
//!
//! The bound is relative to a point on the stack, never to the OS thread's stack, because some
//! hosts run Lua on stacks of their own.

/// The lowest address that the native stack may reach.
#[derive(Clone, Copy)]
pub struct StackFloor(usize);

impl StackFloor {
    /// Allows `bytes` more than the caller now uses.
    #[inline]
    pub fn below_here(bytes: usize) -> Self {
        Self(position().saturating_sub(bytes))
    }

    /// Allows `bytes` more than this floor does.
    pub fn lowered(self, bytes: usize) -> Self {
        Self(self.0.saturating_sub(bytes))
    }

    #[inline]
    pub fn is_reached(self) -> bool {
        position() < self.0
    }
}

#[inline(always)]
fn position() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}
