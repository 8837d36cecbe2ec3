//! Stopping Lua code from outside, with nothing but atomics.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::Lua;
use super::context::Context;
use super::handle::Handle;
use crate::heap::{Gc, Thread};

/// Stops Lua code from another OS thread or a signal handler, with or without the `send` feature.
/// The code fails with [`Error::Interrupted`](crate::Error::Interrupted), which `pcall` cannot catch.
///
/// ```
/// use perilune::{Error, Lua};
///
/// let lua = Lua::new();
/// let handle = lua.interrupt_handle();
/// std::thread::spawn(move || handle.interrupt());
/// assert!(matches!(lua.load("while true do end").exec(), Err(Error::Interrupted(_))));
/// assert_eq!(lua.load("1 + 1").eval::<i32>()?, 2);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct InterruptHandle(Arc<Target>);

#[derive(Debug)]
struct Target {
    /// Null once the state has closed.
    thread: AtomicPtr<Thread>,
    /// Calls of `interrupt` in progress, which closing waits for.
    callers: AtomicUsize,
}

/// Keeps alive the threads that handles point to.
#[derive(Default)]
pub struct Targets {
    all: RefCell<Vec<(Arc<Target>, Handle)>>,
    /// The length at which to let go of those that have no handle left.
    sweep_at: Cell<usize>,
}

impl InterruptHandle {
    pub(super) fn new(context: Context, thread: Gc<Thread>) -> Self {
        let (targets, is_open) = (&context.state().interrupts, !context.state().closed.get());
        let address = if is_open { thread.as_ptr() } else { ptr::null_mut() };
        let target = Arc::new(Target { thread: address.into(), callers: 0.into() });
        if is_open {
            let mut all = targets.all.borrow_mut();
            if all.len() >= targets.sweep_at.get() {
                all.retain_mut(|(target, _)| Arc::get_mut(target).is_none());
                targets.sweep_at.set(2 * all.len());
            }
            all.push((target.clone(), context.handle(thread)));
        }
        Self(target)
    }

    /// Asks the code to stop, and returns at once. It does nothing if the state has closed.
    pub fn interrupt(&self) {
        self.0.callers.fetch_add(1, SeqCst);
        let thread = self.0.thread.load(SeqCst);
        if !thread.is_null() {
            // SAFETY: `Targets` roots the thread until it has cleared the pointer and seen no caller.
            unsafe { Thread::interrupt(thread) };
        }
        self.0.callers.fetch_sub(1, SeqCst);
    }
}

impl Targets {
    pub fn revoke_all(&self) {
        for (target, _root) in self.all.take() {
            target.thread.store(ptr::null_mut(), SeqCst);
            while target.callers.load(SeqCst) > 0 {
                std::thread::yield_now();
            }
        }
    }
}

impl Lua {
    /// A handle that stops whatever this state is running, or else what it runs next.
    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.peek(|context| InterruptHandle::new(context, context.vm().main_thread()))
    }
}
