//! Gets values from where the allocator put them, and moves them between places.

use std::mem::offset_of;

use super::assembler::*;
use super::control::Emitter;
use super::registers::Location;
use crate::jit::Jit;
use crate::jit::ir::{Form, Helper, NodeId, Op, Place};
use crate::vm::Vm;

pub const SAVED_AREA: usize = offset_of!(Vm, jit) + offset_of!(Jit, saved);

fn saved_word(location: Location) -> Operand {
    at(R15, SAVED_AREA + 8 * usize::from(location.0))
}

/// Where a move reads from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    At(Location),
    Constant(u64),
}

impl Emitter<'_> {
    pub fn location(&self, node: NodeId) -> Location {
        self.allocation.locations[node.index()]
    }

    pub fn source(&self, node: NodeId) -> Source {
        self.graph.constant(node).map_or(Source::At(self.location(node)), Source::Constant)
    }

    pub fn operand(&self, node: NodeId) -> Operand {
        match self.source(node) {
            Source::Constant(bits) => Operand::Pooled(bits),
            Source::At(location) => {
                assert!(location != Location::NOWHERE);
                location.register().map_or(saved_word(location), Operand::Register)
            }
        }
    }

    /// The same, and a folded load gives its memory. That may use `rcx` and `rdx`.
    pub fn sized_operand(&mut self, node: NodeId) -> (Operand, Width) {
        match self.graph[node].op {
            Op::Load(place) if self.allocation.folded[node.index()] => {
                (self.place(node, place), Width(place.width))
            }
            _ => (self.operand(node), QWORD),
        }
    }

    pub fn immediate(&self, node: NodeId) -> Option<i32> {
        self.graph.constant(node).and_then(|bits| i32::try_from(bits as i64).ok())
    }

    /// The node's register, or `scratch` after loading it.
    pub fn general(&mut self, node: NodeId, scratch: Register) -> Register {
        match self.operand(node) {
            Operand::Register(register) => register,
            operand => {
                self.code.copy(scratch, operand);
                scratch
            }
        }
    }

    pub fn float(&mut self, node: NodeId, scratch: Register) -> Register {
        match self.operand(node) {
            Operand::Register(register) => register,
            operand => {
                self.code.copy_float(scratch, operand);
                scratch
            }
        }
    }

    /// The memory that a node addresses. May use `rcx` and `rdx`.
    pub fn place(&mut self, node: NodeId, place: Place) -> Operand {
        let [base, index, _] = self.graph[node].inputs;
        let base = self.general(base, RCX);
        let index = (index != NodeId::NONE).then(|| (self.general(index, RDX), place.scale));
        Operand::Memory { base, index, offset: place.offset }
    }

    /// The register to compute a node's result in: its own, or the first scratch register.
    pub fn target(&self, node: NodeId) -> Register {
        self.location(node).register().unwrap_or(RAX)
    }

    /// Puts a result where it belongs.
    pub fn finish(&mut self, node: NodeId, result: Register) {
        match (self.operand(node), self.graph[node].form) {
            (Operand::Register(own), Form::Float) => self.code.copy_float(own, result.into()),
            (Operand::Register(own), _) => self.code.copy(own, result),
            (memory, Form::Float) => self.code.store_float(memory, result),
            (memory, _) => self.code.store(QWORD, memory, result),
        }
    }

    /// Writes a node's value to memory. May use `scratch`.
    pub fn store(&mut self, width: Width, target: Operand, node: NodeId, scratch: Register) {
        match (self.immediate(node), self.operand(node)) {
            (Some(value), _) => self.code.store_immediate(width, target, value),
            (_, Operand::Register(own)) if self.graph[node].form == Form::Float => {
                self.code.store_float(target, own)
            }
            _ => {
                let register = self.general(node, scratch);
                self.code.store(width, target, register);
            }
        }
    }

    /// May use `rdx`, unless one side is a register.
    fn move_one(&mut self, target: Location, source: Source) {
        let operand = match source {
            Source::Constant(bits) => Operand::Pooled(bits),
            Source::At(location) => location.register().map_or(saved_word(location), Operand::Register),
        };
        let from_float = matches!(source, Source::At(location) if location.is_float_register());
        match (target.register(), operand) {
            (Some(register), _) if target.is_float_register() && from_float => {
                self.code.copy_float(register, operand)
            }
            (Some(register), _) if target.is_float_register() => self.code.bits_to_float(register, operand),
            (Some(register), _) if from_float => self.code.float_to_bits(register, operand),
            (Some(register), _) => self.code.copy(register, operand),
            (None, Operand::Register(own)) if from_float => self.code.store_float(saved_word(target), own),
            (None, Operand::Register(own)) => self.code.store(QWORD, saved_word(target), own),
            (None, _) => {
                self.code.copy(RDX, operand);
                self.code.store(QWORD, saved_word(target), RDX);
            }
        }
    }

    /// Makes all the moves as if at once. Leaves the flags alone, unless a float becomes zero.
    pub fn move_all(&mut self, mut moves: Vec<(Location, Source)>) {
        moves.retain(|&(target, source)| source != Source::At(target));
        while let Some(&(first, _)) = moves.first() {
            let is_read = |target: Location| moves.iter().any(|&(_, source)| source == Source::At(target));
            match moves.iter().position(|&(target, _)| !is_read(target)) {
                Some(index) => {
                    let (target, source) = moves.swap_remove(index);
                    self.move_one(target, source);
                }
                None => {
                    // Only cycles are left, and this one is undone before another needs `rax`.
                    self.move_one(Location(RAX.0), Source::At(first));
                    let readers = moves.iter_mut().filter(|(_, source)| *source == Source::At(first));
                    readers.for_each(|(_, source)| *source = Source::At(Location(RAX.0)));
                }
            }
        }
    }

    /// Calls a helper for `node`, and keeps the live registers. The result is in `rax` or `xmm0`.
    pub fn call_helper(&mut self, node: NodeId, helper: Helper, arguments: &[(Source, bool)]) {
        let saved = self.allocation.saved[node.index()];
        let live = || (0..32).filter(move |bit| saved >> bit & 1 != 0).map(Location);
        for location in live() {
            let register = Register(location.0 % 16);
            if location.is_float_register() {
                self.code.store_float(saved_word(location), register);
            } else {
                self.code.store(QWORD, saved_word(location), register);
            }
        }
        let (mut general, mut floats) =
            ([RSI, RDX, RCX].into_iter().map(|it| Location(it.0)), (16..).map(Location));
        let targets = arguments.iter().filter_map(|&(source, is_float)| {
            Some((if is_float { floats.next() } else { general.next() }?, source))
        });
        self.move_all(targets.chain([(Location(RDI.0), Source::At(Location(R15.0)))]).collect());
        // Compiled code runs with the stack as at a function's entry, 8 bytes short of aligned.
        self.code.raw(&[0x50]);
        self.code.call_through(Operand::Pooled(helper.0 as u64));
        self.code.raw(&[0x59]);
        for location in live() {
            let register = Register(location.0 % 16);
            if location.is_float_register() {
                self.code.copy_float(register, saved_word(location));
            } else {
                self.code.copy(register, saved_word(location));
            }
        }
    }

    pub fn arguments(&self, nodes: &[NodeId]) -> Vec<(Source, bool)> {
        let present = nodes.iter().filter(|&&node| node != NodeId::NONE);
        present.map(|&node| (self.source(node), self.graph[node].form == Form::Float)).collect()
    }
}
