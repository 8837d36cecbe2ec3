//! Code as text: position, line, opcode and operands. Hints and caches are left out.

use std::fmt::{self, Formatter};

use super::{Instruction, MULTIPLE, Opcode, instructions};

/// How an opcode's operands are shown, in order.
#[derive(Clone, Copy)]
enum Field {
    RegisterA,
    RegisterB,
    RegisterC,
    /// The register in the extra word.
    RegisterX,
    UpvalueB,
    CountB,
    CountC,
    /// The key `c + 1`.
    Element,
    Constant,
    Keys,
}

fn fields(instruction: Instruction) -> &'static [Field] {
    use Field::*;
    use Opcode::*;
    match instruction.opcode {
        Jump | Loop | ReturnNothing | EnterVararg | Resume => &[],
        Move | Negate | Not | Length => &[RegisterA, RegisterB],
        LoadNil | Return | TailCall => &[RegisterA, CountB],
        GetUpvalue | SetUpvalue => &[RegisterA, UpvalueB],
        AddConstant | MultiplyConstant | SubtractFromConstant if instruction.c == 1 => {
            &[RegisterA, Constant, RegisterB]
        }
        GetField | SetField | Method | AddConstant | SubtractConstant | MultiplyConstant | DivideConstant
        | ModuloConstant => &[RegisterA, RegisterB, Constant],
        GetIndex | SetIndex | Add | Subtract | Multiply | Divide | Modulo | Power => {
            &[RegisterA, RegisterB, RegisterC]
        }
        GetElement | SetElement => &[RegisterA, RegisterB, Element],
        NewTable | Call | CallMultiple => &[RegisterA, CountB, CountC],
        MakeList | Concat => &[RegisterA, RegisterB, CountC],
        MakeRecord => &[RegisterA, RegisterB, Keys],
        SetList => &[RegisterA, RegisterB, CountC, Constant],
        IterateCall | Vararg | VarargSelect => &[RegisterA, CountC],
        JumpIfEqual | JumpUnlessEqual | JumpIfLess | JumpUnlessLess | JumpIfAtMost | JumpUnlessAtMost => {
            &[RegisterA, RegisterX]
        }
        other if other.extra_words() == 1 => &[RegisterA, Constant],
        _ => &[RegisterA],
    }
}

/// Writes one line for each instruction. `lines` has an entry for each word.
pub fn write<W: Copy + Into<Instruction>>(
    out: &mut Formatter,
    code: &[W],
    lines: &[u32],
    constant: impl Fn(&mut Formatter, W) -> fmt::Result,
) -> fmt::Result {
    for (position, instruction) in instructions(code) {
        let Instruction { opcode, a, b, c, .. } = instruction;
        let extra = &code[position + 1..position + instruction.width()];
        let word = |out: &mut Formatter, &word: &W| out.write_str(" ").and_then(|()| constant(out, word));
        write!(out, "{position:>4} [{}] {opcode:?}", lines[position])?;
        for field in fields(instruction) {
            match field {
                Field::RegisterA => write!(out, " r{a}"),
                Field::RegisterB => write!(out, " r{b}"),
                Field::RegisterC => write!(out, " r{c}"),
                Field::RegisterX => write!(out, " r{}", extra[0].into().a),
                Field::UpvalueB => write!(out, " u{b}"),
                Field::CountB => write_count(out, b),
                Field::CountC => write_count(out, c),
                Field::Element => write!(out, " {}", u32::from(c) + 1),
                Field::Constant => word(out, &extra[0]),
                Field::Keys => extra[1..].iter().try_for_each(|key| word(out, key)),
            }?;
        }
        match instruction.target(position) {
            Some(target) => writeln!(out, " -> {target}")?,
            None => writeln!(out)?,
        }
    }
    Ok(())
}

fn write_count(out: &mut Formatter, count: u16) -> fmt::Result {
    if count == MULTIPLE { out.write_str(" all") } else { write!(out, " {count}") }
}
