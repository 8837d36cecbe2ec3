//! Ctrl-C raises an error in the running script. A second one ends the process.

use std::ffi::c_int;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::heap::Thread;
use crate::vm::{DebugRecord, HookEvent, Vm, from_c};

/// The state that is running a script, while the handler is installed.
static TARGET: AtomicPtr<Vm> = AtomicPtr::new(std::ptr::null_mut());

/// Runs `body`, which Ctrl-C interrupts meanwhile.
pub fn allowing<T>(vm: &Vm, body: impl FnOnce() -> T) -> T {
    TARGET.store(std::ptr::from_ref(vm).cast_mut(), Relaxed);
    // SAFETY: the handler only reads pointers and writes atomics, and goes before the state does.
    unsafe {
        let previous = libc::signal(libc::SIGINT, on_signal as *const () as libc::sighandler_t);
        let result = body();
        libc::signal(libc::SIGINT, previous);
        result
    }
}

fn arm(thread: &Thread) {
    let mask = 1 << HookEvent::Call as u8 | 1 << HookEvent::Return as u8 | 1 << HookEvent::Count as u8;
    thread.set_hook(Some(stop), mask, 1);
}

extern "C" fn on_signal(signal: c_int) {
    // SAFETY: `signal` may be called in a handler, and `allowing` keeps the target alive.
    let vm = unsafe {
        libc::signal(signal, libc::SIG_DFL);
        &*TARGET.load(Relaxed)
    };
    // The running thread may be just about to yield.
    arm(&vm.main_thread());
    arm(&vm.running());
}

/// Raises, and has the resumer do the same, since `coroutine.resume` would swallow the error.
unsafe extern "C" fn stop(thread: *mut Thread, _: *mut DebugRecord) {
    // SAFETY: the VM passes a live thread, and this frame owns nothing.
    unsafe {
        from_c(thread, |stack| {
            stack.thread.set_hook(None, 0, 0);
            if let Some(resumer) = stack.thread.resumer.get() {
                arm(&resumer);
            }
            Err(stack.error(&[&"interrupted!"]))
        })
    }
}
