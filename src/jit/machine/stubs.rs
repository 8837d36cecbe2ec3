//! The fixed pieces of machine code that all units share.

use std::arch::naked_asm;
use std::mem::offset_of;

use super::operands::SAVED_AREA;
use crate::bytecode::{Instruction, MULTIPLE, Opcode};
use crate::heap::{Heap, Roots, Thread};
use crate::jit::exits::take_exit;
use crate::vm::Vm;
use crate::vm::compiled::{DIRECT_RETURN_WORD, return_from_compiled};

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

/// Returns `r8` results from the frame at `rbx` to the link in `rax`: sets the top or adds nils as
/// the caller wants, and goes on in its code or in the interpreter.
#[unsafe(naked)]
pub unsafe extern "C" fn return_generally() {
    naked_asm!(
        "movzx ecx, word ptr [rax - 8 + {wanted}]",
        "cmp ecx, {multiple}",
        "jne 3f",
        "mov rdx, [r15 + {running}]",
        "lea rcx, [rbx + 8 * r8 - 16]",
        "mov [rdx + {top}], rcx",
        "jmp 4f",
        "2:",
        "mov qword ptr [rbx + 8 * r8 - 16], -1",
        "inc r8d",
        "3:",
        "cmp r8d, ecx",
        "jb 2b",
        "4:",
        "cmp byte ptr [rax + {opcode}], {resume}",
        "jne {interpret}",
        "jmp [rax + 8 * {direct}]",
        wanted = const offset_of!(Instruction, c),
        multiple = const MULTIPLE,
        running = const offset_of!(Vm, heap) + offset_of!(Heap, roots) + offset_of!(Roots, running),
        top = const offset_of!(Thread, top),
        opcode = const offset_of!(Instruction, opcode),
        resume = const Opcode::Resume as u8,
        direct = const DIRECT_RETURN_WORD,
        interpret = sym return_to_interpreter,
    )
}

/// Goes on at the link in `rax`, whose caller has the results of the frame at `rbx` as it wants them.
#[unsafe(naked)]
pub unsafe extern "C" fn return_to_interpreter() {
    naked_asm!("mov rdi, rax", "mov rsi, rbx", "mov rdx, r15", "jmp {}", sym return_from_compiled)
}
