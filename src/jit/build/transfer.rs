//! Leaves compiled code for a call or for the interpreter, and comes back.
//!
//! The way back is a *record*: a copy of the instruction followed by a `Resume`. A frame's link, or
//! the interpreter's next instruction, leads there. Discarding the code redirects the record.

use std::cell::Cell;
use std::mem::offset_of;

use super::Builder;
use super::facts::Effects;
use super::inline::Ending;
use super::state::{Slot, Top};
use crate::bytecode::operands::operands;
use crate::bytecode::{FRAME_HEADER, Instruction, MULTIPLE, Opcode};
use crate::heap::{Gc, Header, Prototype, Tag, Value};
use crate::jit::feedback::Site;
use crate::jit::ir::{Condition, End, Form, NodeId, Op, Reentry, Test};
use crate::jit::machine::stubs;
use crate::jit::types::Types;
use crate::vm::compiled::{self, DIRECT_RETURN_WORD, Link, Pc};

const RESUME_WORDS: usize = 1 + Opcode::Resume.extra_words();

pub struct Record {
    words: Box<[Cell<Value>]>,
    /// Words in the copy.
    width: usize,
}

impl Record {
    fn new(prototype: Gc<Prototype>, position: usize) -> Self {
        let (mut words, original) = (Vec::new(), Instruction::from(prototype.code()[position]));
        let width = original.width();
        let copy = if original.opcode.jumps() {
            Instruction::jump(original.opcode, original.a, (width + RESUME_WORDS) as i32)
        } else {
            original
        };
        words.push(Value::from(Instruction { handler: copy.opcode as u8, ..copy }));
        words.extend_from_slice(&prototype.code()[position + 1..position + width]);
        for next in [Some(position + width), original.target(position)].into_iter().flatten() {
            words.extend([
                Instruction::jump(Opcode::Resume, 0, position as i32).into(),
                Value::NIL,
                Value::word(next),
                Value::NIL,
            ]);
        }
        let record = Self { words: words.into_iter().map(Cell::new).collect(), width };
        record.redirect();
        record
    }

    fn copy(&self) -> Pc {
        // SAFETY: the words are an instruction and what follows it, and the box keeps them in place.
        unsafe { Pc::from_address(self.words.as_ptr() as usize) }
    }

    /// Makes every `Resume` go on in the interpreter.
    pub fn redirect(&self) {
        for resume in self.words[self.width..].chunks(RESUME_WORDS) {
            resume[1].set(Value::word(compiled::RESUME_ORIGINAL as usize));
            resume[DIRECT_RETURN_WORD].set(Value::word(stubs::return_to_discarded as *const () as usize));
        }
    }

    pub fn addresses(&self) -> std::ops::Range<usize> {
        self.copy().address()..self.copy().address() + size_of_val(&*self.words)
    }
}

impl Builder<'_, '_> {
    /// The copy of the current instruction of the frame with this index.
    fn record(&mut self, frame: usize) -> Pc {
        self.records.push(Record::new(self.frames[frame].profile.prototype, self.frames[frame].position));
        self.records[self.records.len() - 1].copy()
    }

    fn interpret(&mut self, handler: usize, pc: Pc) {
        let handler = self.word(handler as u64);
        self.end(End::Interpret { handler, pc, frame: self.frame().base, count: None });
    }

    fn reenter(&mut self, reentry: Reentry, is_cold: bool) {
        let block = self.new_block(is_cold);
        self.graph[block].reentry = Some(reentry);
        self.continue_in(block);
    }

    /// Has the interpreter run the current instruction, and goes on after it.
    pub fn run_in_interpreter(&mut self) {
        if !self.is_alive() {
            return;
        }
        let (position, frame, is_cold, pc) =
            (self.frame().position, self.frame().base, self.is_cold(), self.pc());
        self.store_all();
        let copy = self.record(self.frames.len() - 1);
        self.interpret(compiled::handler_for_copy(pc.opcode), copy);
        self.forget_all();
        let (prototype, resume) = (self.frame().profile.prototype, copy.following());
        let changed = operands(prototype.code(), position);
        for register in (0..prototype.frame_size).filter(|&register| changed.may_change(register)) {
            self.set_slot(self.slot_of(register), Slot::UNKNOWN);
        }
        self.state.slots.truncate(self.frame_end());
        if matches!(pc.opcode, Opcode::Vararg | Opcode::VarargSelect) && pc.c == MULTIPLE {
            self.state.top = Top::Dynamic;
        }
        if pc.opcode.jumps() {
            let after = self.state.clone();
            self.reenter(
                Reentry { record: resume.offset(RESUME_WORDS as isize), frame, callee: None },
                is_cold,
            );
            if matches!(pc.opcode, Opcode::ForPrepare | Opcode::IteratePrepare) {
                // These always jump, to the header of the loop that follows.
                return;
            }
            self.go_to(self.target());
            self.state = after;
        }
        self.reenter(Reentry { record: resume, frame, callee: None }, is_cold);
    }

    /// Goes on in the interpreter from every path that has left a loop's unit.
    pub fn leave_unit(&mut self) {
        while let Some(&(position, _)) = self.frame().pending.first() {
            self.arrive(position);
            self.store_all();
            self.interpret(compiled::DISPATCH as usize, self.pc_at(position));
        }
    }

    /// Has the interpreter run the current return or tail call.
    pub fn leave_frame(&mut self) {
        let (pc, origin, is_cold) = (self.pc(), self.frame().origin, self.is_cold());
        let (caller, wanted, link) = match (self.frame().ending, self.inlined_link()) {
            _ if !self.is_alive() => return,
            (Ending::Call { caller, wanted }, Some(link)) => (caller, wanted, link),
            (ending, _) => {
                if !matches!(ending, Ending::Outermost) {
                    // A metamethod's results can only come back inline.
                    let first = self.frames.iter().rev().take_while(|frame| frame.origin == origin).last();
                    self.hints.refused.extend(first.map(|frame| frame.path));
                    self.must_rebuild = true;
                }
                self.store_all();
                return self.interpret(compiled::handler_for_copy(pc.opcode), pc);
            }
        };
        let resume = self.record(caller).following();
        let link = self.link_constant(link.redirected(resume));
        self.set_slot(origin - 1, Slot::unstored(link));
        self.store_all();
        self.interpret(compiled::handler_for_copy(pc.opcode), pc);
        self.come_back(
            Reentry { record: resume, frame: self.frames[caller].base, callee: Some(origin) },
            origin,
            wanted,
            is_cold,
        );
        let state = self.suspend();
        self.frame_mut().returns.push(state);
    }

    /// Goes on after a call whose base was the slot `origin`.
    fn come_back(&mut self, reentry: Reentry, origin: usize, wanted: u16, is_cold: bool) {
        self.forget_all();
        self.state.slots.truncate(origin - FRAME_HEADER);
        self.state.top = if wanted == MULTIPLE { Top::Dynamic } else { Top::Unused };
        self.reenter(reentry, is_cold);
    }

    /// Makes a real call. `prototype` is that of the only closures seen, if there is one.
    pub fn call_generally(
        &mut self,
        pc: Pc,
        count: Option<usize>,
        prototype: Option<Gc<Prototype>>,
        site: &Site,
    ) {
        if !self.is_alive() {
            return;
        }
        let (function, is_tail) = (self.register(pc.a), pc.opcode == Opcode::TailCall);
        let (function, seen) = (self.tagged(function), self.expected(function, site.types[0]));
        if is_tail && !matches!(self.frame().ending, Ending::Outermost) {
            if seen != Types::NATIVE || site.caution > 1 {
                return self.leave_frame();
            }
            self.guard_is(function, Types::NATIVE, true);
        }
        let lua_count = count.filter(|_| {
            seen.may_be(Types::CLOSURE) && !(is_tail && self.frame().profile.prototype.is_vararg)
        });
        let (origin, is_cold) = (self.slot_of(pc.a) + FRAME_HEADER, self.is_cold());
        let (copy, mut general) = (self.record(self.frames.len() - 1), Vec::new());
        if !is_tail || lua_count.is_none() {
            self.store_arguments(count.is_some());
        }
        let before = self.state.clone();
        if let Some(count) = lua_count {
            let (entry, count) = self.compiled_entry(function, count, prototype, &mut general);
            if is_tail {
                self.replace_frame(entry, function, origin, count)
            } else {
                self.enter(entry, origin, count, copy)
            }
        } else if let Some(count) = count.filter(|_| seen == Types::NATIVE) {
            self.call_native(function, origin, count, copy, &mut general);
        } else {
            general.push(self.suspend());
        }
        self.merge(general);
        self.store_all();
        let opcode = if pc.opcode == Opcode::IterateCall { Opcode::Call } else { pc.opcode };
        self.interpret(compiled::handler_for_copy(opcode), copy);
        self.state = super::State { block: crate::jit::ir::BlockId::DEAD, ..before };
        let callee = Some(origin).filter(|_| seen.may_be(Types::CLOSURE) && !is_tail);
        self.come_back(
            Reentry { record: copy.following(), frame: self.frame().base, callee },
            origin,
            pc.c,
            is_cold,
        );
    }

    /// Stores all slots. The top is left to the path that needs it, if the count `is_known`.
    fn store_arguments(&mut self, is_known: bool) {
        let top = self.state.top;
        if is_known {
            self.state.top = Top::Unused;
        }
        self.store_all();
        self.state.top = if is_known { top } else { self.state.top };
    }

    /// The machine code of a closure that takes `count` arguments, and how many it must be given.
    /// Paths on which there is none are added to `general`.
    fn compiled_entry(
        &mut self,
        function: NodeId,
        count: usize,
        seen: Option<Gc<Prototype>>,
        general: &mut Vec<super::State>,
    ) -> (NodeId, (usize, usize)) {
        let test = self.is(function, Types::CLOSURE);
        general.push(self.branch(test.not(), true));
        let closure = self.pointer(function, Tag::Closure);
        let prototype = self.prototype(closure);
        // SAFETY: the node is the address of a prototype.
        let known = unsafe { self.constant_object::<Prototype>(prototype) }.filter(|known| !known.is_vararg);
        let given =
            known.or(seen).filter(|it| !it.is_vararg).map_or(count, |it| count.max(it.parameters.into()));
        if known.is_none() {
            let (needed, limit) = (
                self.load_now(prototype, offset_of!(Prototype, direct_arguments), 2),
                self.word(given as u64 + 1),
            );
            general.push(self.branch(Test::new(Condition::Below, needed, limit).not(), true));
        }
        let entry = self.load_now(prototype, offset_of!(Prototype, entry), 8);
        let test = self.equals_word(entry, 0);
        general.push(self.branch(test, true));
        (entry, (count, given))
    }

    fn enter(&mut self, entry: NodeId, origin: usize, (count, given): (usize, usize), copy: Pc) {
        let (link, nil) = (self.link_constant(Link::to(copy.following())), self.constant(Value::NIL));
        for (slot, value) in
            [(origin - 1, link)].into_iter().chain((origin + count..origin + given).map(|slot| (slot, nil)))
        {
            self.set_slot(slot, Slot::unstored(value));
            self.store_slot(slot);
        }
        self.end(End::Enter { entry, frame: origin });
    }

    /// A tail call from the outermost frame.
    fn replace_frame(
        &mut self,
        entry: NodeId,
        function: NodeId,
        origin: usize,
        (count, given): (usize, usize),
    ) {
        let (link, nil) = (self.slot_value(1), self.constant(Value::NIL));
        let mut values = vec![function, self.emit(Op::CountTailCall, &[link], Form::Tagged)];
        values.extend(
            (0..given).map(|index| if index < count { self.slot_value(origin + index) } else { nil }),
        );
        for (slot, value) in values.into_iter().enumerate() {
            if self.state.slot(slot).value != value {
                self.set_slot(slot, Slot::unstored(value));
            }
            self.store_slot(slot);
        }
        self.end(End::Enter { entry, frame: FRAME_HEADER });
    }

    fn call_native(
        &mut self,
        function: NodeId,
        origin: usize,
        count: usize,
        copy: Pc,
        general: &mut Vec<super::State>,
    ) {
        let test = self.is(function, Types::NATIVE);
        general.push(self.branch(test.not(), true));
        let handler = match self.constant_value(function).and_then(Value::as_native) {
            Some(native) => {
                self.word(compiled::native_handlers()[native.intrinsic() as usize] as usize as u64)
            }
            None => {
                let (native, handlers) = (
                    self.pointer(function, Tag::Native),
                    self.word(compiled::native_handlers().as_ptr() as u64),
                );
                let kind = self.load(native, offset_of!(Header, byte), 1, Effects::NONE);
                self.load_value(handlers, kind, 0)
            }
        };
        self.end(End::Interpret { handler, pc: copy.following(), frame: origin, count: Some(count) });
    }
}
