//! Leaves compiled code for a call or for the interpreter, and comes back.
//!
//! The way back is a *record*: a copy of the instruction followed by a `Resume`. A frame's link, or
//! the interpreter's next instruction, leads there. Discarding the code redirects the record.

use std::cell::Cell;
use std::mem::offset_of;

use super::Builder;
use super::calls::prototype_of;
use super::inline::Ending;
use super::state::{Slot, Top};
use crate::bytecode::operands::operands;
use crate::bytecode::{FRAME_HEADER, Instruction, MULTIPLE, Opcode};
use crate::heap::{Gc, Prototype, Tag, Value};
use crate::jit::feedback::Site;
use crate::jit::ir::{Call, Condition, End, Fallback, Form, NodeId, Op, Reentry, Target, Test};
use crate::jit::machine::stubs;
use crate::jit::types::Types;
use crate::vm::compiled::{self, Continuation, DIRECT_RETURN_WORD, MARKER, Pc};

const RESUME_WORDS: usize = 1 + Opcode::Resume.extra_words();

pub struct Record {
    words: Box<[Cell<Value>]>,
    /// Words in the copy.
    width: usize,
}

impl Record {
    fn new(prototype: Gc<Prototype>, position: usize, original: Instruction) -> Self {
        let width = original.width();
        let mut words = Vec::with_capacity(width + RESUME_WORDS * (1 + usize::from(original.opcode.jumps())));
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
            resume[DIRECT_RETURN_WORD].set(Value::word(stubs::return_to_interpreter as *const () as usize));
        }
    }

    pub fn addresses(&self) -> std::ops::Range<usize> {
        self.copy().address()..self.copy().address() + size_of_val(&*self.words)
    }
}

impl Builder<'_, '_> {
    /// The copy of the current instruction of the frame with this index. A call gets the `count` of
    /// arguments, if there is one, so that it need not be told by the top.
    fn record(&mut self, frame: usize, count: Option<usize>) -> Pc {
        let (prototype, position) = (self.frames[frame].profile.prototype, self.frames[frame].position);
        let mut instruction = Instruction::from(prototype.code()[position]);
        if let Some(count) = count {
            instruction.b = count as u16;
            if instruction.opcode == Opcode::CallMultiple {
                instruction.opcode = Opcode::Call;
            }
        }
        self.records.push(Record::new(prototype, position, instruction));
        self.records[self.records.len() - 1].copy()
    }

    fn fallback(&self, pc: Pc) -> Fallback {
        let opcode = if pc.opcode == Opcode::IterateCall { Opcode::Call } else { pc.opcode };
        Fallback { handler: compiled::handler_for_copy(opcode), pc, frame: self.frame().base }
    }

    fn reenter(&mut self, reentry: Reentry, is_cold: bool) {
        let block = self.new_block(is_cold);
        self.graph[block].reentry = Some(reentry);
        self.continue_in(block);
    }

    /// Has the interpreter run the current instruction, and goes on after it.
    pub fn run_in_interpreter(&mut self) {
        self.run_outside(|builder, copy| End::Interpret(builder.fallback(copy)));
    }

    /// The same, but if `handler` is a compiled closure, it is called directly as the metamethod.
    pub fn call_handler(&mut self, handler: NodeId, arguments: &[NodeId], continuation: Continuation) {
        let (handler, marker) = (self.tagged(handler), self.frame_end());
        self.run_outside(|builder, copy| {
            let [distance, position] = [marker - builder.frame().base, copy.offset(1).address()]
                .map(|word| builder.constant(Value::word(word)));
            let origin = marker + MARKER + FRAME_HEADER;
            for (slot, &value) in
                (marker..).zip(&[distance, position, handler]).chain((origin..).zip(arguments))
            {
                builder.set_slot(slot, Slot::unstored(value));
                builder.store_slot(slot);
            }
            builder.call_to(handler, origin, arguments.len(), None, continuation.link(), copy)
        });
    }

    fn run_outside(&mut self, leave: impl FnOnce(&mut Self, Pc) -> End) {
        if !self.is_alive() {
            return;
        }
        let (position, frame, is_cold, pc) =
            (self.frame().position, self.frame().base, self.is_cold(), self.pc());
        self.store_all();
        let copy = self.record(self.frames.len() - 1, None);
        let end = leave(self, copy);
        self.end(end);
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
            let (handler, pc, frame) = (compiled::DISPATCH as usize, self.pc_at(position), self.frame().base);
            self.end(End::Interpret(Fallback { handler, pc, frame }));
        }
    }

    /// Has the interpreter run a jump back to a loop around the unit, since that must poll and count.
    pub fn leave_by_back_edge(&mut self) -> Option<()> {
        self.store_all();
        let (handler, pc, frame) = (compiled::OBSERVE as usize, self.pc(), self.frame().base);
        self.end(End::Interpret(Fallback { handler, pc, frame }));
        Some(())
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
                return self.end(End::Interpret(self.fallback(pc)));
            }
        };
        let resume = self.record(caller, None).following();
        let link = self.link_constant(link.redirected(resume));
        self.set_slot(origin - 1, Slot::unstored(link));
        self.store_all();
        self.end(End::Interpret(self.fallback(pc)));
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
        let (origin, is_cold) = (self.slot_of(pc.a) + FRAME_HEADER, self.is_cold());
        let copy = self.record(self.frames.len() - 1, count);
        if let Some(count) = count.filter(|_| is_tail && seen.may_be(Types::CLOSURE)) {
            self.try_tail_call(function, origin, count, prototype);
            if seen == Types::CLOSURE {
                // The interpreter finishes the function even if this turns out to be a native one.
                return self.leave_frame();
            }
        }
        if count.is_some() {
            self.state.top = Top::Unused;
        }
        self.store_all();
        let end = match count {
            Some(count) if seen == Types::NATIVE => {
                let known = self.constant_value(function).and_then(Value::as_native);
                let handler =
                    known.map(|native| compiled::native_handlers()[native.intrinsic() as usize] as usize);
                let (target, link, fallback) =
                    (handler.map_or(Target::Native, Target::Handler), copy.following(), self.fallback(copy));
                End::Call(Box::new(Call { function, target, origin, count, link, fallback }))
            }
            Some(count) if seen.may_be(Types::CLOSURE) && !is_tail => {
                self.call_to(function, origin, count, prototype, copy.following(), copy)
            }
            _ => End::Interpret(self.fallback(copy)),
        };
        let was_alive = self.is_alive();
        self.end(end);
        let callee = Some(origin).filter(|_| seen.may_be(Types::CLOSURE) && !is_tail);
        if was_alive {
            self.come_back(
                Reentry { record: copy.following(), frame: self.frame().base, callee },
                origin,
                pc.c,
                is_cold,
            );
        }
    }

    /// A call of what is probably a compiled closure, perhaps of the prototype `seen`.
    fn call_to(
        &mut self,
        function: NodeId,
        origin: usize,
        count: usize,
        seen: Option<Gc<Prototype>>,
        link: Pc,
        copy: Pc,
    ) -> End {
        let known = self.known_target(function).and_then(prototype_of).filter(|known| !known.is_vararg);
        let given =
            known.or(seen).filter(|it| !it.is_vararg).map_or(count, |it| count.max(it.parameters.into()));
        self.extent = self.extent.max(origin + given);
        let (function, target) = match known {
            Some(known) => (self.object(known), Target::Prototype(given, known.address())),
            None => (function, Target::Closure(given)),
        };
        End::Call(Box::new(Call { function, target, origin, count, link, fallback: self.fallback(copy) }))
    }

    /// Replaces the outermost frame if `function` is a compiled closure, and goes on if it is not.
    fn try_tail_call(&mut self, function: NodeId, origin: usize, count: usize, seen: Option<Gc<Prototype>>) {
        if self.frame().profile.prototype.is_vararg {
            return;
        }
        let test = self.is(function, Types::CLOSURE);
        let mut others = vec![self.branch(test.not(), true)];
        let closure = self.pointer(function, Tag::Closure);
        let given = seen.filter(|it| !it.is_vararg).map_or(count, |it| count.max(it.parameters.into()));
        let (prototype, limit) = (self.prototype(closure), self.word(given as u64 + 1));
        let needed = self.load_now(prototype, offset_of!(Prototype, direct_arguments), 2);
        others.push(self.branch(Test::new(Condition::Below, needed, limit).not(), true));
        let entry = self.load_now(prototype, offset_of!(Prototype, entry), 8);
        let test = self.equals_word(entry, 0);
        others.push(self.branch(test, true));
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
        self.end(End::Enter(entry));
        self.merge(others);
    }
}
