//! The machine code for calls, returns and jumps to the interpreter.

use std::mem::offset_of;

use super::assembler::*;
use super::control::Emitter;
use super::stubs;
use crate::bytecode::{Instruction, Opcode};
use crate::heap::{Closure, Header, Prototype, Tag};
use crate::jit::ir::{Call, Fallback, Flag, NodeId, Target, slot_offset};
use crate::vm::compiled::{DIRECT_RETURN_WORD, dispatch_table, native_handlers};

fn slot(index: usize) -> Operand {
    Operand::Memory { base: RBX, index: None, offset: slot_offset(index) }
}

impl Emitter<'_> {
    /// Sets the arguments that every handler takes.
    fn pass_state(&mut self, pc: usize, frame: usize) {
        self.code.constant(RDI, pc as u64);
        self.code.address(RSI, slot(frame));
        self.code.copy(RDX, R15);
        self.code.constant(RCX, dispatch_table() as u64);
    }

    pub fn interpret(&mut self, Fallback { handler, pc, frame }: Fallback) {
        self.pass_state(pc.address(), frame);
        self.code.jump_through(Operand::Pooled(handler as u64));
    }

    /// Turns the value in `register` into its address, or jumps if it has another tag.
    pub fn untag(&mut self, register: Register, tag: Tag, otherwise: Label) {
        self.code.shift(Shift::RotateLeft, QWORD, register, 16);
        self.code.alu_immediate(Alu::Compare, WORD, register, (tag as i16).into());
        self.code.jump_if(Flag::Equal, false, otherwise);
        self.code.shift(Shift::Right, QWORD, register, 16);
    }

    pub fn call(&mut self, call: &Call) {
        let general = self.code.label();
        match call.target {
            Target::Closure(given) => {
                self.code.copy(RAX, self.operand(call.function));
                self.untag(RAX, Tag::Closure, general);
                self.code.copy(RAX, at(RAX, offset_of!(Closure, prototype)));
                let needed = at(RAX, offset_of!(Prototype, direct_arguments));
                self.code.alu_immediate(Alu::Compare, WORD, needed, given as i32);
                self.code.jump_if(Flag::Above, true, general);
                self.call_prototype(call, given, general);
            }
            Target::Prototype(given, prototype) => {
                self.code.constant(RAX, prototype as u64);
                self.call_prototype(call, given, general);
            }
            Target::Native => {
                self.code.copy(RAX, self.operand(call.function));
                self.untag(RAX, Tag::Native, general);
                self.code.load(BYTE, RAX, at(RAX, offset_of!(Header, byte)));
                self.code.constant(RCX, native_handlers().as_ptr() as u64);
                self.code.copy(RAX, indexed(RCX, RAX, 8, 0));
                self.call_native(call, RAX.into());
            }
            Target::Handler(handler) => return self.call_native(call, Operand::Pooled(handler as u64)),
        }
        self.fallbacks.push((general, call.fallback));
    }

    /// The prototype is in `rax`.
    fn call_prototype(&mut self, call: &Call, given: usize, general: Label) {
        self.code.copy(RAX, at(RAX, offset_of!(Prototype, entry)));
        self.code.test_self(RAX);
        self.code.jump_if(Flag::Equal, true, general);
        self.code.constant(RCX, call.link.address() as u64);
        self.code.store(QWORD, slot(call.origin - 1), RCX);
        (call.count..given).for_each(|index| self.code.store_immediate(QWORD, slot(call.origin + index), -1));
        self.code.alu_immediate(Alu::Add, QWORD, RBX, slot_offset(call.origin));
        self.code.jump_through(RAX);
    }

    fn call_native(&mut self, call: &Call, handler: Operand) {
        self.pass_state(call.link.address(), call.origin);
        self.code.constant(R8, call.count as u64);
        self.code.jump_through(handler);
    }

    /// Goes straight into a compiled caller that wants no more results than there are.
    pub fn return_to(&mut self, link: NodeId, count: usize) {
        let general = self.code.label();
        self.code.copy(RAX, self.operand(link));
        self.code.alu(Alu::And, QWORD, RAX, Operand::Pooled((1 << 48) - 1));
        let wanted =
            Operand::Memory { base: RAX, index: None, offset: offset_of!(Instruction, c) as i32 - 8 };
        self.code.alu_immediate(Alu::Compare, WORD, wanted, count as i32);
        self.code.jump_if(Flag::Above, true, general);
        self.code.alu_immediate(
            Alu::Compare,
            BYTE,
            at(RAX, offset_of!(Instruction, opcode)),
            Opcode::Resume as i32,
        );
        self.code.jump_if(Flag::Equal, false, general);
        self.code.jump_through(at(RAX, 8 * DIRECT_RETURN_WORD));
        self.code.bind(general);
        self.code.constant(R8, count as u64);
        self.code.jump_through(Operand::Pooled(stubs::return_generally as *const () as u64));
    }
}
