//! The fixed pieces of machine code that all units share.

use std::arch::naked_asm;

use super::operands::SAVED_AREA;
use crate::jit::exits::take_exit;
use crate::vm::compiled::return_from_compiled;

/// Takes exit `eax` of the unit at `rcx`: saves all registers, and goes where [`take_exit`] says.
/// If that gives no instruction, the place is back in the unit, which gets its registers again.
#[unsafe(naked)]
pub unsafe extern "C" fn exit() {
    naked_asm!(
        ".macro perilune_registers operation",
        "\\operation rbx, 3",
        "\\operation rbp, 5",
        "\\operation rsi, 6",
        "\\operation rdi, 7",
        ".irp n, 8, 9, 10, 11, 12, 13, 14",
        "\\operation r\\n, \\n",
        ".endr",
        ".endm",
        ".macro perilune_save register, n",
        "mov [r15 + {area} + 8 * \\n], \\register",
        ".endm",
        ".macro perilune_restore register, n",
        "mov \\register, [r15 + {area} + 8 * \\n]",
        ".endm",
        "perilune_registers perilune_save",
        ".irp n, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movsd qword ptr [r15 + {area} + 128 + 8 * \\n], xmm\\n",
        ".endr",
        "mov rdi, r15",
        "mov rsi, rcx",
        "mov edx, eax",
        "push rax",
        "call {take_exit}",
        "pop rcx",
        "test rdx, rdx",
        "jz 2f",
        "mov rdi, rdx",
        "mov rsi, [r15 + {area} + 8 * 3]",
        "mov rdx, r15",
        "mov rcx, [r15 + {area} + 8 * 1]",
        "jmp rax",
        "2:",
        "perilune_registers perilune_restore",
        ".irp n, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movsd xmm\\n, qword ptr [r15 + {area} + 128 + 8 * \\n]",
        ".endr",
        "jmp rax",
        ".purgem perilune_registers",
        ".purgem perilune_save",
        ".purgem perilune_restore",
        area = const SAVED_AREA,
        take_exit = sym take_exit,
    )
}

/// Returns `r8` results from the frame at `rbx` to the link in `rax`, through the interpreter.
#[unsafe(naked)]
pub unsafe extern "C" fn return_generally() {
    naked_asm!("mov rdi, rax", "mov rsi, rbx", "mov rdx, r15", "mov rcx, r8", "jmp {}", sym return_from_compiled)
}

/// Takes a direct return to code that has been discarded. The caller has all the results it wants.
#[unsafe(naked)]
pub unsafe extern "C" fn return_to_discarded() {
    naked_asm!("movzx r8d, word ptr [rax - 8]", "jmp {}", sym return_generally)
}
