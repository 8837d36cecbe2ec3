//! Where the value in a temporary register came from, for naming it in an error message.

use super::operands::operands;
use super::{Instruction, Opcode, instructions};

/// A `name` is the index of the word that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A copy of this lower register, which may be a local.
    Register(u16),
    Upvalue(u16),
    Global {
        name: usize,
    },
    /// Only a constant string key is a name.
    Field {
        name: Option<usize>,
    },
    Method {
        name: usize,
    },
}

/// The source of `register` at the start of the instruction that includes the word at `position`.
///
/// To give the names that 5.1 gives, this takes every forward jump that does not pass `position`,
/// and a value that was tested for truth has no source.
pub fn trace<W: Copy + Into<Instruction>>(code: &[W], position: usize, register: u16) -> Option<Source> {
    let (mut source, mut resume) = (None, 0);
    for (start, instruction) in instructions(code) {
        let Instruction { opcode, a, b, .. } = instruction;
        if start + instruction.width() > position {
            // The loop copies the generator itself, and the copy has no name.
            return source.filter(|_| opcode != Opcode::IterateCall);
        }
        if start < resume {
            continue;
        }
        let is_tested = matches!(opcode, Opcode::JumpIfTrue | Opcode::JumpIfFalse) && a == register;
        if is_tested || operands(code, start).may_change(register) {
            source = match opcode {
                _ if a != register => None,
                Opcode::Move if b < a => Some(Source::Register(b)),
                Opcode::GetUpvalue => Some(Source::Upvalue(b)),
                Opcode::GetGlobal => Some(Source::Global { name: start + 1 }),
                Opcode::GetField => Some(Source::Field { name: Some(start + 1) }),
                Opcode::GetIndex | Opcode::GetElement => Some(Source::Field { name: None }),
                Opcode::Method => Some(Source::Method { name: start + 1 }),
                _ => None,
            };
        }
        resume = instruction.target(start).filter(|&target| target <= position).unwrap_or(0);
    }
    None
}
