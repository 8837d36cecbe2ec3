//! Which registers an instruction reads and writes.

use super::{FRAME_HEADER, Instruction, MULTIPLE, Opcode};

/// The registers from `start` up to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub start: u16,
    /// `MULTIPLE` if there is no fixed end.
    pub end: u16,
}

impl Registers {
    pub const NONE: Self = Self { start: 0, end: 0 };

    /// `count` may be `MULTIPLE`.
    const fn from(start: u16, count: u16) -> Self {
        Self { start, end: start.saturating_add(count) }
    }

    const fn one(register: u16) -> Self {
        Self::from(register, 1)
    }

    pub fn contains(self, register: u16) -> bool {
        (self.start..self.end).contains(&register)
    }

    /// Those that lie in a frame of this size.
    #[cfg(jit)]
    pub fn within(self, frame_size: u16) -> std::ops::Range<u16> {
        self.start..self.end.min(frame_size)
    }
}

/// What an instruction does to its frame. All reads come before all writes.
///
/// Captured registers are left out: `Closure` refers to those that its prototype lists, `Close`
/// reads them, and any call or metamethod may read and write them through their upvalues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operands {
    /// A run without a fixed end goes up to the top that the last `MULTIPLE` results left.
    pub reads: [Registers; 3],
    /// These have a new value afterwards.
    pub writes: [Registers; 2],
    /// These have a new value only if the instruction jumps.
    pub writes_if_taken: Registers,
    /// These hold nothing of use afterwards, unless they are also written.
    pub destroys: Registers,
}

impl Operands {
    fn new(reads: &[Registers], writes: &[Registers]) -> Self {
        let nth = |runs: &[Registers], index| runs.get(index).copied().unwrap_or(Registers::NONE);
        Self {
            reads: std::array::from_fn(|index| nth(reads, index)),
            writes: std::array::from_fn(|index| nth(writes, index)),
            writes_if_taken: Registers::NONE,
            destroys: Registers::NONE,
        }
    }

    /// Whether `register` may hold something else afterwards.
    pub fn may_change(&self, register: u16) -> bool {
        let [first, second] = self.writes;
        [first, second, self.writes_if_taken, self.destroys].iter().any(|run| run.contains(register))
    }
}

/// The operands of the instruction at `position`.
pub fn operands<W: Copy + Into<Instruction>>(code: &[W], position: usize) -> Operands {
    use Opcode::*;
    let Instruction { opcode, a, b, c, .. } = code[position].into();
    let (one, run, new) = (Registers::one, Registers::from, Operands::new);
    let arguments = a + FRAME_HEADER as u16;
    match opcode {
        Jump | Loop | ReturnNothing | EnterVararg | Close | Continue | Resume => new(&[], &[]),
        LoadConstant | GetUpvalue | GetGlobal | NewTable | VarargTable | Closure => new(&[], &[one(a)]),
        LoadNil => new(&[], &[run(a, b)]),
        Vararg | VarargSelect => new(&[], &[run(a, c)]),
        Move | GetField | GetElement | AddConstant | SubtractConstant | MultiplyConstant | DivideConstant
        | ModuloConstant | SubtractFromConstant | Negate | Not | Length => new(&[one(b)], &[one(a)]),
        GetIndex | Add | Subtract | Multiply | Divide | Modulo | Power => new(&[one(b), one(c)], &[one(a)]),
        SetField | SetElement => new(&[one(a), one(b)], &[]),
        SetIndex => new(&[one(a), one(b), one(c)], &[]),
        Method => new(&[one(b)], &[one(a), one(arguments)]),
        MakeList | MakeRecord => new(&[run(b, c)], &[one(a)]),
        SetList => new(&[one(a), run(b, c)], &[]),
        Concat => Operands { destroys: run(b, c), ..new(&[run(b, c)], &[one(a)]) },
        SetUpvalue
        | SetGlobal
        | ReturnOne
        | JumpIfTrue
        | JumpIfFalse
        | JumpIfSame
        | JumpUnlessSame
        | JumpIfZero
        | JumpUnlessZero
        | JumpIfLessConstant
        | JumpUnlessLessConstant
        | JumpIfAtMostConstant
        | JumpUnlessAtMostConstant
        | JumpIfGreaterConstant
        | JumpUnlessGreaterConstant
        | JumpIfAtLeastConstant
        | JumpUnlessAtLeastConstant => new(&[one(a)], &[]),
        JumpIfEqual | JumpUnlessEqual | JumpIfLess | JumpUnlessLess | JumpIfAtMost | JumpUnlessAtMost => {
            new(&[one(a), one(code[position + 1].into().a)], &[])
        }
        ForPrepare => new(&[run(a, 3)], &[run(a, 3)]),
        ForLoop | ForLoopUp => Operands { writes_if_taken: one(a + 3), ..new(&[run(a, 3)], &[one(a)]) },
        IteratePrepare => new(&[run(a - 4, 3)], &[one(a - 1)]),
        IterateCall => {
            Operands { destroys: run(a, MULTIPLE), ..new(&[run(a - 4, 4)], &[one(a - 1), run(a, c)]) }
        }
        IterateLoop => Operands { writes_if_taken: one(a - 2), ..new(&[one(a)], &[]) },
        Call | CallMultiple | TailCall => {
            Operands { destroys: run(a, MULTIPLE), ..new(&[one(a), run(arguments, b)], &[run(a, c)]) }
        }
        Return => new(&[run(a, b)], &[]),
    }
}
