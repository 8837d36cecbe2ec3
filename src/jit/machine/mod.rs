//! The x86-64 back end: from a graph to executable code.
//!
//! Compiled code has no native frame. It keeps the frame's base in `rbx` and the VM in `r15`,
//! spills to an area in the VM, and may use every other register: the interpreter's caller saves
//! those that C code expects to be kept. `rax`, `rcx`, `rdx`, `xmm0` and `xmm1` are scratch.

mod assembler;
mod calls;
mod control;
mod emit;
mod memory;
mod operands;
mod registers;
pub mod stubs;
mod usage;

pub use control::{ENTRY_PROLOGUE, generate};
pub use memory::{Code, CodeMemory, Refused};
pub use registers::{Location, SAVED_WORDS};
