//! Carries errors across C code.
//!
//! Every C callback runs under a guard. An API function that must raise first lets its Rust work
//! return, then jumps to the innermost guard. The jump skips only the host's frames and the API
//! function's own, which owns nothing. It does not unwind, as 5.1's `longjmp` does not.

use std::ffi::c_void;

use super::{LuaResult, Raised, Stack, Status, Vm};
use crate::heap::Thread;

#[repr(C)]
struct Guarded {
    result: usize,
    raised: usize,
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use std::arch::naked_asm;
    use std::ffi::c_void;

    /// Calls `function` with the four arguments, while `*guard` records how to come back.
    #[unsafe(naked)]
    pub unsafe extern "C" fn perilune_guarded_call(
        first: usize,
        second: usize,
        third: usize,
        fourth: usize,
        function: usize,
        guard: *mut *mut c_void,
    ) -> super::Guarded {
        naked_asm!(
            ".cfi_startproc",
            ".irp register, rbp, rbx, r12, r13, r14, r15",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".cfi_rel_offset \\register, 0",
            ".endr",
            "push qword ptr [r9]",
            ".cfi_adjust_cfa_offset 8",
            "mov [r9], rsp",
            "mov rbx, r9",
            "call r8",
            "xor edx, edx",
            "pop qword ptr [rbx]",
            // A callee that returns has kept the other registers.
            "mov rbx, [rsp + 32]",
            "add rsp, 48",
            "ret",
            ".cfi_endproc",
        )
    }

    /// Returns from the call that `*guard` records, as one that raised.
    #[unsafe(naked)]
    pub unsafe extern "C" fn perilune_guarded_jump(guard: *mut *mut c_void) -> ! {
        naked_asm!(
            "mov rsp, [rdi]",
            "pop qword ptr [rdi]",
            ".irp register, r15, r14, r13, r12, rbx, rbp",
            "pop \\register",
            ".endr",
            "mov edx, 1",
            "ret",
        )
    }
}

/// The same two functions on `_setjmp`, from `guard.c`.
#[cfg(not(target_arch = "x86_64"))]
mod machine {
    use std::ffi::c_void;

    unsafe extern "C" {
        pub fn perilune_guarded_call(
            first: usize,
            second: usize,
            third: usize,
            fourth: usize,
            function: usize,
            guard: *mut *mut c_void,
        ) -> super::Guarded;
        pub fn perilune_guarded_jump(guard: *mut *mut c_void) -> !;
    }
}

impl Vm {
    /// Calls C code that may raise through the API, and returns the register that holds its result.
    ///
    /// # Safety
    /// `function` is a C function that takes these integer or pointer arguments, or fewer.
    #[inline(always)]
    pub unsafe fn guarded(&self, function: *const c_void, arguments: [usize; 4]) -> LuaResult<usize> {
        let [first, second, third, fourth] = arguments;
        // SAFETY: the caller's contract.
        let outcome = unsafe {
            machine::perilune_guarded_call(
                first,
                second,
                third,
                fourth,
                function as usize,
                self.guard.as_ptr(),
            )
        };
        if outcome.raised == 0 { Ok(outcome.result) } else { Err(Raised::already()) }
    }
}

impl Stack<'_> {
    /// Raises the VM's error out of an API function. With no C callback in progress it calls the
    /// panic function, and exits if that returns.
    ///
    /// # Safety
    /// No frame between here and the C code that called the API owns anything.
    #[cold]
    pub unsafe fn jump(self, _: Raised) -> ! {
        let vm = self.vm;
        // SAFETY: the caller's contract, and the host's for its panic function.
        unsafe {
            if !vm.guard.get().is_null() {
                machine::perilune_guarded_jump(vm.guard.as_ptr());
            }
            self.reset();
            self.push_spare(vm.heap.roots.error.get());
            vm.status.set(Status::Ok);
            if let Some(panic) = vm.panic.get() {
                panic(self.thread.as_ptr());
            }
            libc::exit(libc::EXIT_FAILURE)
        }
    }
}

/// Runs `body` for C code, and raises its error as the C API does.
///
/// # Safety
/// As for [`Stack::from_raw`] and [`Stack::jump`].
#[inline(always)]
pub unsafe fn from_c<T>(thread: *mut Thread, body: impl FnOnce(Stack) -> LuaResult<T>) -> T {
    // SAFETY: the caller's contract.
    unsafe {
        let stack = Stack::from_raw(thread);
        match body(stack) {
            Ok(result) => result,
            Err(raised) => stack.jump(raised),
        }
    }
}
