//! Tells valgrind's memcheck about the cells inside pages. Elsewhere a request does nothing.

/// What memcheck should think of some bytes. The values are its request codes.
#[derive(Clone, Copy)]
#[repr(usize)]
pub enum Access {
    Forbidden = 0x4D43_0000,
    Unwritten = 0x4D43_0001,
}

/// Says whether memcheck is listening.
#[inline(always)]
pub fn declare(access: Access, start: usize, length: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    let answer = {
        let (request, mut answer) = ([access as usize, start, length, 0, 0, 0], 0usize);
        // SAFETY: the rotations add up to two whole turns, so a real processor changes only its flags.
        unsafe {
            std::arch::asm!(
                "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
                in("rax") &request, inout("rdx") answer, options(nostack),
            );
        }
        answer
    };
    #[cfg(not(target_arch = "x86_64"))]
    let (answer, _) = (0, (access, start, length));
    answer != 0
}
