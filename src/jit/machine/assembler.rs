//! Encodes x86-64 instructions whose operands are chosen at run time.

use crate::jit::ir::Flag;

/// A general or an SSE register, as the instruction implies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

pub const RAX: Register = Register(0);
pub const RCX: Register = Register(1);
pub const RDX: Register = Register(2);
pub const RBX: Register = Register(3);
pub const RSI: Register = Register(6);
pub const RDI: Register = Register(7);
pub const R8: Register = Register(8);
pub const R15: Register = Register(15);
pub const XMM0: Register = Register(0);
pub const XMM1: Register = Register(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Memory {
        base: Register,
        index: Option<(Register, u8)>,
        offset: i32,
    },
    /// A constant after the code. Not for instructions with an immediate.
    Pooled(u64),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

pub fn at(base: Register, offset: usize) -> Operand {
    Operand::Memory { base, index: None, offset: offset as i32 }
}

pub fn indexed(base: Register, index: Register, scale: u8, offset: i32) -> Operand {
    Operand::Memory { base, index: Some((index, scale)), offset }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// The size of an instruction's operands, in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Width(pub u8);

pub const BYTE: Width = Width(1);
pub const WORD: Width = Width(2);
pub const DWORD: Width = Width(4);
pub const QWORD: Width = Width(8);

/// Numbered as in the instruction set's first group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Subtract = 5,
    Xor = 6,
    Compare = 7,
}

#[derive(Clone, Copy)]
pub enum Shift {
    RotateLeft = 0,
    RotateRight = 1,
    Left = 4,
    Right = 5,
    Arithmetic = 7,
}

#[derive(Default)]
pub struct Assembler {
    bytes: Vec<u8>,
    labels: Vec<u32>,
    /// Where each 32-bit displacement ends, and what it leads to.
    jumps: Vec<(u32, Label)>,
    pooled: Vec<(u32, u64)>,
}

const UNBOUND: u32 = u32::MAX;

impl Assembler {
    pub fn position(&self) -> usize {
        self.bytes.len()
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(UNBOUND);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.bytes.len() as u32;
    }

    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Pads with instructions that do nothing.
    pub fn align(&mut self, boundary: usize) {
        const FILLERS: [&[u8]; 5] =
            [&[0x90], &[0x66, 0x90], &[0x0F, 0x1F, 0], &[0x0F, 0x1F, 0x40, 0], &[0x0F, 0x1F, 0x44, 0, 0]];
        while let missing @ 1.. = self.position().next_multiple_of(boundary) - self.position() {
            self.raw(FILLERS[missing.min(FILLERS.len()) - 1]);
        }
    }

    /// Any instruction with a ModRM byte. `prefix` is zero for none.
    pub fn encode(&mut self, prefix: u8, wide: bool, opcode: &[u8], register: u8, operand: Operand) {
        let (index, base) = match operand {
            Operand::Register(base) => (0, base.0),
            Operand::Memory { base, index, .. } => (index.map_or(0, |(index, _)| index.0), base.0),
            Operand::Pooled(_) => (0, 0),
        };
        let rex = u8::from(wide) << 3 | (register >> 3) << 2 | (index >> 3) << 1 | base >> 3;
        if prefix != 0 {
            self.bytes.push(prefix);
        }
        if rex != 0 {
            self.bytes.push(0x40 | rex);
        }
        self.raw(opcode);
        let middle = (register & 7) << 3;
        match operand {
            Operand::Register(_) => self.bytes.push(0xC0 | middle | base & 7),
            Operand::Pooled(bits) => {
                self.raw(&[middle | 5, 0, 0, 0, 0]);
                self.pooled.push((self.bytes.len() as u32, bits));
            }
            Operand::Memory { index, offset, .. } => {
                let (mode, length) = match i8::try_from(offset) {
                    Ok(0) if base & 7 != 5 => (0, 0),
                    Ok(_) => (0x40, 1),
                    Err(_) => (0x80, 4),
                };
                match index {
                    Some((index, scale)) => {
                        self.raw(&[
                            mode | middle | 4,
                            (scale.ilog2() as u8) << 6 | (index.0 & 7) << 3 | base & 7,
                        ]);
                    }
                    None if base & 7 == 4 => self.raw(&[mode | middle | 4, 0x24]),
                    None => self.bytes.push(mode | middle | base & 7),
                }
                self.raw(&offset.to_le_bytes()[..length]);
            }
        }
    }

    /// An integer instruction. Byte operands must be in memory.
    pub fn sized(&mut self, width: Width, opcode: &[u8], register: u8, operand: impl Into<Operand>) {
        self.encode(if width == WORD { 0x66 } else { 0 }, width == QWORD, opcode, register, operand.into());
    }

    /// An SSE instruction on doubles, from the byte after `0F`.
    pub fn float(&mut self, opcode: u8, register: Register, operand: impl Into<Operand>) {
        self.encode(0xF2, false, &[0x0F, opcode], register.0, operand.into());
    }

    /// Loads, and extends with zeros.
    pub fn load(&mut self, width: Width, target: Register, source: impl Into<Operand>) {
        match (width, source.into()) {
            (QWORD, source) if source == target.into() => {}
            (QWORD, Operand::Pooled(bits)) => self.constant(target, bits),
            (BYTE, source) => self.sized(DWORD, &[0x0F, 0xB6], target.0, source),
            (WORD, source) => self.sized(DWORD, &[0x0F, 0xB7], target.0, source),
            (_, source) => self.sized(width, &[0x8B], target.0, source),
        }
    }

    pub fn copy(&mut self, target: Register, source: impl Into<Operand>) {
        self.load(QWORD, target, source);
    }

    pub fn store(&mut self, width: Width, target: Operand, source: Register) {
        self.sized(width, &[0x89], source.0, target);
    }

    pub fn store_immediate(&mut self, width: Width, target: Operand, value: i32) {
        self.sized(width, &[if width == BYTE { 0xC6 } else { 0xC7 }], 0, target);
        self.raw(&value.to_le_bytes()[..usize::from(width.0.min(4))]);
    }

    /// Leaves the flags alone.
    pub fn constant(&mut self, target: Register, bits: u64) {
        if let Ok(small) = u32::try_from(bits) {
            self.raw(&[0x41][..usize::from(target.0 >> 3)]);
            self.bytes.push(0xB8 | target.0 & 7);
            self.raw(&small.to_le_bytes());
        } else if let Ok(small) = i32::try_from(bits as i64) {
            self.store_immediate(QWORD, target.into(), small);
        } else {
            self.raw(&[0x48 | target.0 >> 3, 0xB8 | target.0 & 7]);
            self.raw(&bits.to_le_bytes());
        }
    }

    pub fn address(&mut self, target: Register, place: Operand) {
        self.sized(QWORD, &[0x8D], target.0, place);
    }

    pub fn alu(&mut self, operation: Alu, width: Width, target: Register, source: impl Into<Operand>) {
        self.sized(width, &[(operation as u8) << 3 | 3], target.0, source);
    }

    pub fn compare(&mut self, width: Width, left: Operand, right: Register) {
        self.sized(width, &[0x39], right.0, left);
    }

    pub fn alu_immediate(&mut self, operation: Alu, width: Width, target: impl Into<Operand>, value: i32) {
        let (opcode, length) = match (width, i8::try_from(value)) {
            (BYTE, _) => (0x80, 1),
            (_, Ok(_)) => (0x83, 1),
            _ => (0x81, width.0.min(4)),
        };
        self.sized(width, &[opcode], operation as u8, target);
        self.raw(&value.to_le_bytes()[..length.into()]);
    }

    pub fn test_bits(&mut self, operand: Operand, bits: u32) {
        if let (Operand::Memory { .. }, Ok(bits)) = (operand, u8::try_from(bits)) {
            self.sized(BYTE, &[0xF6], 0, operand);
            self.bytes.push(bits);
        } else {
            self.sized(DWORD, &[0xF7], 0, operand);
            self.raw(&bits.to_le_bytes());
        }
    }

    pub fn test_self(&mut self, register: Register) {
        self.sized(QWORD, &[0x85], register.0, register);
    }

    pub fn shift(&mut self, shift: Shift, width: Width, target: Register, count: u8) {
        self.sized(width, &[0xC1], shift as u8, target);
        self.bytes.push(count);
    }

    pub fn copy_float(&mut self, target: Register, source: Operand) {
        match source {
            Operand::Register(source) if source == target => {}
            Operand::Register(_) => self.encode(0, false, &[0x0F, 0x28], target.0, source),
            Operand::Pooled(0) => self.clear_float(target),
            _ => self.float(0x10, target, source),
        }
    }

    pub fn store_float(&mut self, target: Operand, source: Register) {
        self.float(0x11, source, target);
    }

    pub fn clear_float(&mut self, target: Register) {
        self.encode(0, false, &[0x0F, 0x57], target.0, target.into());
    }

    pub fn bits_to_float(&mut self, target: Register, source: Operand) {
        match source {
            Operand::Register(_) => self.encode(0x66, true, &[0x0F, 0x6E], target.0, source),
            _ => self.copy_float(target, source),
        }
    }

    pub fn float_to_bits(&mut self, target: Register, source: Operand) {
        match source {
            Operand::Register(source) => self.encode(0x66, true, &[0x0F, 0x7E], source.0, target.into()),
            _ => self.copy(target, source),
        }
    }

    fn jump_with(&mut self, short: u8, long: &[u8], label: Label) {
        let target = self.labels[label.0 as usize];
        match i8::try_from(i64::from(target) - self.position() as i64 - 2) {
            Ok(distance) => self.raw(&[short, distance as u8]),
            Err(_) => {
                self.raw(long);
                self.raw(&[0; 4]);
                self.jumps.push((self.bytes.len() as u32, label));
            }
        }
    }

    pub fn jump(&mut self, label: Label) {
        self.jump_with(0xEB, &[0xE9], label);
    }

    /// Jumps if `flag` has this `outcome`.
    pub fn jump_if(&mut self, flag: Flag, outcome: bool, label: Label) {
        let code = flag as u8 ^ u8::from(!outcome);
        self.jump_with(0x70 | code, &[0x0F, 0x80 | code], label);
    }

    pub fn jump_through(&mut self, target: impl Into<Operand>) {
        self.sized(DWORD, &[0xFF], 4, target);
    }

    pub fn call_through(&mut self, target: Operand) {
        self.sized(DWORD, &[0xFF], 2, target);
    }

    /// The code, which can be placed at any address that is a multiple of 16.
    pub fn finish(mut self) -> Vec<u8> {
        self.align(8);
        let (pool, mut constants) =
            (self.position(), self.pooled.iter().map(|&(_, bits)| bits).collect::<Vec<_>>());
        constants.sort_unstable();
        constants.dedup();
        let labelled = self.jumps.iter().map(|&(end, label)| (end, self.labels[label.0 as usize] as usize));
        let pooled = self
            .pooled
            .iter()
            .map(|&(end, bits)| (end, pool + 8 * constants.partition_point(|&it| it < bits)));
        for (end, target) in labelled.chain(pooled) {
            assert!(target != UNBOUND as usize);
            let distance = (target as u32).wrapping_sub(end);
            self.bytes[end as usize - 4..end as usize].copy_from_slice(&distance.to_le_bytes());
        }
        self.bytes.extend(constants.into_iter().flat_map(u64::to_le_bytes));
        self.bytes
    }
}
