//! The machine code for each kind of node.
//!
//! A result may share its register with an input, but never with a value that the node's exit reads.

use std::mem::offset_of;

use super::assembler::*;
use super::control::{Detour, Emitter};
use super::operands::Source;
use crate::heap::{Header, Heap, Kind, Layout, Position, Signals, Table};
use crate::jit::ir::{Binary, Condition, Flag, FloatBinary, Form, NodeId, Op, Test};
use crate::jit::{Jit, helpers};
use crate::vm::Vm;
use crate::vm::compiled::Link;

const PAYLOAD: u64 = (1 << 48) - 1;
const SIGN: u64 = 1 << 63;
const HEAP: usize = offset_of!(Vm, heap);
const TICKS: usize = HEAP + offset_of!(Heap, signals) + offset_of!(Signals, ticks);

impl Emitter<'_> {
    /// Jumps to `label` if the test passes.
    pub fn test(&mut self, test: Test, label: Label) {
        let Test { left, right, expected, .. } = test;
        let flag = match test.condition {
            Condition::Equal => self.compare(left, right, Flag::Equal, Flag::Equal),
            Condition::Less => self.compare(left, right, Flag::Less, Flag::Greater),
            Condition::AtMost => self.compare(left, right, Flag::AtMost, Flag::AtLeast),
            Condition::Below => self.compare(left, right, Flag::Below, Flag::Above),
            Condition::HasBits(bits) => {
                let operand = match self.sized_operand(left).0 {
                    Operand::Pooled(_) => self.general(left, RAX).into(),
                    operand => operand,
                };
                self.code.test_bits(operand, bits);
                Flag::NotEqual
            }
            Condition::HasTag(tag) => {
                self.code.copy(RAX, self.operand(left));
                self.code.shift(Shift::Arithmetic, QWORD, RAX, 48);
                self.code.alu_immediate(Alu::Compare, DWORD, RAX, (tag as i16).into());
                Flag::Equal
            }
            Condition::FloatLess | Condition::FloatAtMost | Condition::FloatEqual => {
                // With the operands swapped, an unordered pair fails both "above" conditions.
                let right = self.float(right, XMM0);
                self.code.encode(0x66, false, &[0x0F, 0x2E], right.0, self.operand(left));
                match test.condition {
                    Condition::FloatLess => Flag::Above,
                    Condition::FloatAtMost => Flag::NotBelow,
                    _ => {
                        let unequal = if expected { self.code.label() } else { label };
                        self.code.jump_if(Flag::Unordered, true, unequal);
                        self.code.jump_if(Flag::Equal, expected, label);
                        if expected {
                            self.code.bind(unequal);
                        }
                        return;
                    }
                }
            }
        };
        self.code.jump_if(flag, expected, label);
    }

    /// Returns `flag`, or `swapped` if it compared the other way round.
    fn compare(&mut self, left: NodeId, right: NodeId, flag: Flag, swapped: Flag) -> Flag {
        if self.graph.constant(left).is_some() && self.graph.constant(right).is_none() {
            return self.compare(right, left, swapped, flag);
        }
        let (operand, width) = match self.sized_operand(left) {
            (Operand::Pooled(_), _) => (self.general(left, RCX).into(), QWORD),
            sized => sized,
        };
        match (self.immediate(right), operand) {
            (Some(value), _) => self.code.alu_immediate(Alu::Compare, width, operand, value),
            (None, Operand::Register(left)) => self.code.alu(Alu::Compare, QWORD, left, self.operand(right)),
            (None, _) => {
                let right = self.general(right, RAX);
                self.code.compare(QWORD, operand, right);
            }
        }
        flag
    }

    pub fn node(&mut self, node: NodeId) {
        let ([first, second, third], target) = (self.graph[node].inputs, self.target(node));
        let result = match self.graph[node].op {
            Op::Constant(_) | Op::Fixed | Op::Phi => return,
            Op::Load(_) if self.allocation.folded[node.index()] => return,
            Op::Load(place) => {
                let memory = self.place(node, place);
                self.code.load(Width(place.width), target, memory);
                target
            }
            Op::Address(place) => {
                let memory = self.place(node, place);
                self.code.address(target, memory);
                target
            }
            Op::Store(place) => {
                let memory = self.place(node, place);
                return self.store(Width(place.width), memory, third, RAX);
            }
            Op::Guard(condition, outcome) => {
                let exit = self.exit_of(node);
                return self.test(Test { condition, expected: !outcome, left: first, right: second }, exit);
            }
            Op::Wide(operation) => self.binary(node, operation, QWORD),
            Op::Narrow(operation) => self.binary(node, operation, DWORD),
            Op::CheckedMultiply => {
                let (result, exit) = (self.binary(node, Binary::Multiply, QWORD), self.exit_of(node));
                self.code.jump_if(Flag::Overflow, true, exit);
                result
            }
            Op::SignExtend => {
                self.code.sized(QWORD, &[0x63], target.0, self.operand(first));
                target
            }
            Op::MultiplyHigh => {
                self.code.copy(RAX, self.operand(second));
                self.code.sized(QWORD, &[0xF7], 4, self.operand(first));
                RDX
            }
            Op::Modulo => self.modulo(first, second),
            Op::Float(operation) => self.float_binary(node, operation),
            Op::Negate | Op::Absolute => {
                let (opcode, mask) =
                    if self.graph[node].op == Op::Negate { (0x57, SIGN) } else { (0x54, !SIGN) };
                self.code.copy_float(XMM1, Operand::Pooled(mask));
                self.code.copy_float(target, self.operand(first));
                self.code.encode(0, false, &[0x0F, opcode], target.0, XMM1.into());
                target
            }
            // These keep the target's upper half, so working in place avoids waiting for it.
            Op::SquareRoot => {
                self.code.copy_float(target, self.operand(first));
                self.code.float(0x51, target, target);
                target
            }
            op @ (Op::Floor | Op::Ceil) => {
                self.code.copy_float(target, self.operand(first));
                self.code.encode(0x66, false, &[0x0F, 0x3A, 0x0B], target.0, target.into());
                self.code.raw(&[if op == Op::Floor { 9 } else { 10 }]);
                target
            }
            Op::IntegerToFloat => {
                self.code.clear_float(target);
                self.code.encode(0xF2, true, &[0x0F, 0x2A], target.0, self.operand(first));
                target
            }
            Op::FloatToInteger => self.float_to_integer(node),
            Op::FloatToBits => {
                self.code.float_to_bits(target, self.operand(first));
                target
            }
            Op::BitsToFloat => {
                let operand = self.sized_operand(first).0;
                self.code.bits_to_float(target, operand);
                target
            }
            Op::Tag(tag) => {
                self.code.copy(target, self.operand(first));
                self.code.alu(Alu::Or, QWORD, target, Operand::Pooled(tag.bits()));
                target
            }
            Op::Untag(tag) => {
                self.code.copy(target, self.operand(first));
                if self.graph[node].exit.is_some() {
                    let exit = self.exit_of(node);
                    self.untag(target, tag, exit);
                } else {
                    self.code.alu(Alu::And, QWORD, target, Operand::Pooled(PAYLOAD));
                }
                target
            }
            Op::FindKey => self.find_key(first, second, third),
            Op::NextEntry => self.next_entry(first, second),
            Op::CountTailCall => {
                self.code.copy(RAX, self.operand(first));
                self.code.alu(
                    Alu::Compare,
                    QWORD,
                    RAX,
                    Operand::Pooled((Link::TAIL_CALLS_LIMIT as u64) << 48),
                );
                let done = self.code.label();
                self.code.jump_if(Flag::Below, false, done);
                self.code.alu(Alu::Add, QWORD, RAX, Operand::Pooled(1 << 48));
                self.code.bind(done);
                RAX
            }
            Op::Call(helper) | Op::Compute(helper) => {
                self.call_helper(node, helper, &self.arguments(&[first, second, third]));
                self.exit_if_zero(node);
                if self.graph[node].form == Form::Nothing {
                    return;
                }
                RAX
            }
            Op::CallIf(_, bits) => {
                let detour = self.detour(node);
                self.test(Test::of(Condition::HasBits(bits.into()), first), detour.start);
                return self.code.bind(detour.back);
            }
            Op::NewTable { value_room, item_room } => self.new_table(node, value_room, item_room),
            Op::Poll => {
                self.code.alu_immediate(Alu::Subtract, DWORD, at(R15, TICKS), 1);
                let exit = self.exit_of(node);
                self.code.jump_if(Flag::Negative, true, exit);
                return self.note_resumption();
            }
            Op::Flake => {
                let exit = self.exit_of(node);
                self.code.alu_immediate(
                    Alu::Subtract,
                    DWORD,
                    at(R15, offset_of!(Vm, jit) + offset_of!(Jit, flake)),
                    1,
                );
                return self.code.jump_if(Flag::Negative, true, exit);
            }
        };
        self.finish(node, result);
    }

    fn exit_if_zero(&mut self, node: NodeId) {
        if self.graph[node].exit.is_some() {
            let exit = self.exit_of(node);
            self.code.test_self(RAX);
            self.code.jump_if(Flag::Equal, true, exit);
        }
    }

    /// The seldom-run part of a node.
    pub fn finish_detour(&mut self, detour: Detour) {
        let (node, inputs) = (detour.node, self.graph[detour.node].inputs);
        self.code.bind(detour.start);
        match self.graph[node].op {
            Op::CallIf(helper, _) => self.call_helper(node, helper, &self.arguments(&inputs[1..])),
            Op::NewTable { value_room, item_room } => {
                let room = Source::Constant((value_room + item_room).into());
                self.call_helper(node, helpers::table_cell(), &[(room, false)]);
            }
            _ => unreachable!("no other node makes a detour"),
        }
        self.exit_if_zero(node);
        self.code.jump(detour.back);
    }

    fn binary(&mut self, node: NodeId, operation: Binary, width: Width) -> Register {
        let [mut left, mut right, _] = self.graph[node].inputs;
        let commutes =
            matches!(operation, Binary::Add | Binary::Multiply | Binary::And | Binary::Or | Binary::Xor);
        let mut target = self.target(node);
        if commutes && (self.operand(right) == target.into() || self.graph.constant(left).is_some()) {
            (left, right) = (right, left);
        }
        let immediate = match width {
            DWORD => self.graph.constant(right).map(|bits| bits as i32),
            _ => self.immediate(right),
        };
        let alu = match operation {
            Binary::Add => Alu::Add,
            Binary::Subtract => Alu::Subtract,
            Binary::And => Alu::And,
            Binary::Or => Alu::Or,
            Binary::Xor => Alu::Xor,
            Binary::Multiply => {
                if let Some(value) = immediate {
                    let left = self.general(left, RAX);
                    self.code.sized(width, &[0x69], target.0, left);
                    self.code.raw(&value.to_le_bytes());
                } else {
                    self.code.copy(target, self.operand(left));
                    self.code.sized(width, &[0x0F, 0xAF], target.0, self.operand(right));
                }
                return target;
            }
            _ => return self.shift(operation, width, target, left, right),
        };
        if let (Alu::Add, QWORD, Some(offset), Operand::Register(base)) =
            (alu, width, immediate, self.operand(left))
        {
            self.code.address(target, Operand::Memory { base, index: None, offset });
            return target;
        }
        if self.operand(right) == target.into() && left != right {
            target = RAX;
        }
        self.code.copy(target, self.operand(left));
        match immediate {
            Some(value) => self.code.alu_immediate(alu, width, target, value),
            None => self.code.alu(alu, width, target, self.operand(right)),
        }
        target
    }

    fn shift(
        &mut self,
        operation: Binary,
        width: Width,
        target: Register,
        left: NodeId,
        count: NodeId,
    ) -> Register {
        let shift = match operation {
            Binary::ShiftLeft => Shift::Left,
            Binary::ShiftRight => Shift::Right,
            Binary::ShiftArithmetic => Shift::Arithmetic,
            Binary::RotateLeft => Shift::RotateLeft,
            _ => Shift::RotateRight,
        };
        if let Some(count) = self.graph.constant(count) {
            self.code.load(width, target, self.operand(left));
            self.code.shift(shift, width, target, count as u8 & (width.0 * 8 - 1));
        } else {
            self.code.copy(RCX, self.operand(count));
            self.code.load(width, target, self.operand(left));
            self.code.sized(width, &[0xD3], shift as u8, target);
        }
        target
    }

    fn modulo(&mut self, dividend: NodeId, divisor: NodeId) -> Register {
        self.code.copy(RAX, self.operand(dividend));
        self.code.raw(&[0x48, 0x99]);
        self.code.sized(QWORD, &[0xF7], 7, self.operand(divisor));
        // A negative remainder gets the divisor added.
        self.code.copy(RAX, RDX);
        self.code.shift(Shift::Arithmetic, QWORD, RAX, 63);
        self.code.alu(Alu::And, QWORD, RAX, self.operand(divisor));
        self.code.alu(Alu::Add, QWORD, RAX, RDX);
        RAX
    }

    /// The operands keep their order even if they commute, since that decides a NaN's sign.
    fn float_binary(&mut self, node: NodeId, operation: FloatBinary) -> Register {
        let [left, right, _] = self.graph[node].inputs;
        let target = Some(self.target(node))
            .filter(|&it| left == right || self.operand(right) != it.into())
            .unwrap_or(XMM0);
        self.code.copy_float(target, self.operand(left));
        self.code.float(operation as u8, target, self.operand(right));
        target
    }

    fn float_to_integer(&mut self, node: NodeId) -> Register {
        let (input, target) = (self.graph[node].inputs[0], self.target(node));
        let (mut number, is_float) = (self.operand(input), self.graph[input].form == Form::Float);
        let bits = number;
        if let (false, Operand::Register(_)) = (is_float, number) {
            self.code.bits_to_float(XMM0, number);
            number = XMM0.into();
        }
        if self.graph[node].exit.is_none() {
            self.code.encode(0xF2, true, &[0x0F, 0x2C], target.0, number);
            return target;
        }
        // The number is an `i32` if the way there and back gives the same bits.
        let exit = self.exit_of(node);
        self.code.encode(0xF2, false, &[0x0F, 0x2C], RAX.0, number);
        self.code.clear_float(XMM1);
        self.code.encode(0xF2, false, &[0x0F, 0x2A], XMM1.0, RAX.into());
        self.code.float_to_bits(RCX, XMM1.into());
        if is_float {
            self.code.float_to_bits(RDX, bits);
        }
        self.code.alu(Alu::Compare, QWORD, RCX, if is_float { RDX.into() } else { bits });
        self.code.jump_if(Flag::Equal, false, exit);
        self.code.sized(QWORD, &[0x63], target.0, RAX);
        target
    }

    fn find_key(&mut self, layout: NodeId, key: NodeId, hash: NodeId) -> Register {
        let done = self.code.label();
        self.code.copy(RDX, self.operand(hash));
        let probe = self.code.here();
        let layout = self.general(layout, RCX);
        self.code.alu(Alu::And, DWORD, RDX, at(layout, offset_of!(Layout, mask)));
        self.code.copy(RAX, at(layout, offset_of!(Layout, index)));
        self.code.load(DWORD, RAX, indexed(RAX, RDX, 4, 0));
        self.code.alu_immediate(Alu::Compare, DWORD, RAX, -1);
        self.code.jump_if(Flag::Equal, true, done);
        self.code.copy(RCX, indexed(layout, RAX, 8, size_of::<Layout>() as i32));
        self.code.alu_immediate(Alu::Add, DWORD, RDX, 1);
        self.code.alu(Alu::Compare, QWORD, RCX, self.operand(key));
        self.code.jump_if(Flag::Equal, false, probe);
        self.code.bind(done);
        RAX
    }

    fn next_entry(&mut self, table: NodeId, position: NodeId) -> Register {
        let [keys, slots, end, done, nil_item, nil_slot] = [(); 6].map(|()| self.code.label());
        let table = self.general(table, RCX);
        self.code.load(DWORD, RAX, self.operand(position));
        let step = |code: &mut Assembler, part: usize, again: Label| {
            code.copy(RDX, at(table, part));
            code.alu_immediate(Alu::Add, DWORD, RAX, 1);
            code.alu_immediate(Alu::Compare, QWORD, indexed(RDX, RAX, 8, -8), -1);
            code.jump_if(Flag::Equal, true, again);
        };
        let items = self.code.here();
        self.code.alu(Alu::Compare, DWORD, RAX, at(table, offset_of!(Table, length)));
        self.code.jump_if(Flag::Below, false, keys);
        step(&mut self.code, offset_of!(Table, array), nil_item);
        self.code.jump(done);
        for (skip, again) in [(nil_item, items), (nil_slot, slots)] {
            self.code.bind(skip);
            self.code.alu_immediate(Alu::Subtract, DWORD, at(R15, TICKS), 1);
            self.code.jump(again);
        }
        self.code.bind(end);
        self.code.constant(RAX, 0);
        self.code.jump(done);
        self.code.bind(keys);
        self.code.alu_immediate(Alu::Subtract, DWORD, RAX, Position::FIRST_SLOT as i32);
        self.code.jump_if(Flag::Below, false, slots);
        self.code.constant(RAX, 0);
        self.code.bind(slots);
        self.code.copy(RDX, at(table, offset_of!(Table, layout)));
        self.code.alu(Alu::Compare, DWORD, RAX, at(RDX, offset_of!(Header, word)));
        self.code.jump_if(Flag::Below, false, end);
        step(&mut self.code, offset_of!(Table, values), nil_slot);
        self.code.alu_immediate(Alu::Or, DWORD, RAX, Position::FIRST_SLOT as i32);
        self.code.bind(done);
        RAX
    }

    fn new_table(&mut self, node: NodeId, value_room: u8, item_room: u8) -> Register {
        let ([layout, metatable, _], detour) = (self.graph[node].inputs, self.detour(node));
        let class = Heap::table_class((value_room + item_room).into()).index();
        let list = at(R15, HEAP + offset_of!(Heap, free_cells) + 8 * class);
        self.code.copy(RAX, list);
        self.code.test_self(RAX);
        self.code.jump_if(Flag::Equal, true, detour.start);
        self.code.copy(RCX, at(RAX, size_of::<Header>()));
        self.code.store(QWORD, list, RCX);
        self.code.bind(detour.back);
        let header = Kind::Table as i32 | i32::from(value_room) << (8 * offset_of!(Header, byte));
        self.code.store_immediate(QWORD, at(RAX, 0), header);
        self.store(QWORD, at(RAX, offset_of!(Table, layout)), layout, RCX);
        self.code.address(RCX, at(RAX, size_of::<Table>()));
        self.code.store(QWORD, at(RAX, offset_of!(Table, values)), RCX);
        self.code.store(QWORD, at(RAX, offset_of!(Table, array)), RCX);
        self.store(QWORD, at(RAX, offset_of!(Table, metatable)), metatable, RCX);
        let values = self.graph.list(node);
        let length = if item_room > 0 { values.len() as u64 } else { 0 };
        const { assert!(offset_of!(Table, capacity) == offset_of!(Table, length) + 4) };
        self.code.constant(RCX, u64::from(item_room) << 32 | length);
        self.code.store(QWORD, at(RAX, offset_of!(Table, length)), RCX);
        for (index, &value) in values.iter().enumerate() {
            self.store(QWORD, at(RAX, size_of::<Table>() + 8 * index), value, RCX);
        }
        RAX
    }
}
