//! A bound on how far the native stack may grow.
//!
//! The bound is relative to a point on the stack, because some hosts run Lua on stacks of their
//! own. The OS is asked only when a host's own frames may have used that bound up.

use std::mem::MaybeUninit;
use std::ops::Range;

/// What is left free at the end of an OS thread's stack, for the host's functions.
const HOST_RESERVE: usize = 80 * 1024;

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

    /// Allows `bytes` less than this floor does.
    pub fn raised(self, bytes: usize) -> Self {
        Self(self.0.saturating_add(bytes))
    }

    /// The floor of the OS thread's stack, if the caller is on that stack.
    pub fn of_os_thread() -> Option<Self> {
        thread_local! {
            // For the main thread the C library reads a file to learn this.
            static BOUNDS: Range<usize> = os_stack();
        }
        BOUNDS.with(|bounds| bounds.contains(&position()).then(|| Self(bounds.start + HOST_RESERVE)))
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

/// Empty if it is not known.
fn os_stack() -> Range<usize> {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only between their successful setup and their release.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    start as usize..start as usize + size
}
