//! Loops, `break` and `goto`.

use super::code::{Jumps, Position, Register};
use super::expression::Operand;
use super::function::{Compiled, Compiler};
use crate::bytecode::Opcode;
use crate::heap::Value;
use crate::syntax::{Block, Expression, ForLoop, Id, LOOP_CONTROL_LOCALS, Label};

/// The names that 5.1 gives the hidden locals of the numeric and of the generic `for`.
const CONTROL_NAMES: [[&[u8]; LOOP_CONTROL_LOCALS]; 2] =
    [[b"(for index)", b"(for limit)", b"(for step)"], [b"(for generator)", b"(for state)", b"(for control)"]];

/// The registers that the call of a generator needs: itself, the link and two arguments.
const GENERATOR_CALL_REGISTERS: usize = 4;

#[derive(Clone, Copy)]
pub enum LabelState {
    Ahead(Jumps),
    Behind(Position),
}

/// The `break` state of the enclosing loop.
struct OuterLoop(Jumps, u8);

impl Compiler<'_> {
    fn begin_loop(&mut self) -> OuterLoop {
        let outer = OuterLoop(self.frame.breaks, self.frame.locals_outside_loop);
        (self.frame.breaks, self.frame.locals_outside_loop) = (Jumps::NONE, self.local_count());
        outer
    }

    fn end_loop(&mut self, OuterLoop(breaks, locals): OuterLoop) -> Compiled {
        self.leave_scope(self.frame.locals_outside_loop)?;
        self.code.bind(self.frame.breaks);
        (self.frame.breaks, self.frame.locals_outside_loop) = (breaks, locals);
        Ok(())
    }

    #[inline(never)]
    pub fn break_loop(&mut self) -> Compiled {
        self.code.begin_jump_statement();
        self.close_above(self.frame.locals_outside_loop)?;
        self.frame.breaks = self.code.jump(self.frame.breaks)?;
        Ok(())
    }

    #[inline(never)]
    pub fn while_loop(&mut self, condition: Id<Expression>, body: Block) -> Compiled {
        let (outer, start) = (self.begin_loop(), self.code.anchor());
        self.frame.breaks = self.jump_if(condition, false)?;
        self.block(body)?;
        self.code.jump_back(start)?;
        self.end_loop(outer)
    }

    #[inline(never)]
    pub fn repeat_loop(&mut self, body: Block, condition: Id<Expression>, line: u32) -> Compiled {
        let (outer, start) = (self.begin_loop(), self.code.anchor());
        self.statements(body)?;
        let finished = self.jump_if(condition, true)?;
        self.code.line = line;
        self.close_above(self.frame.locals_outside_loop)?;
        self.code.jump_back(start)?;
        self.code.line = line;
        self.code.bind(finished);
        self.end_loop(outer)
    }

    #[inline(never)]
    pub fn numeric_for(&mut self, parts: &ForLoop, line: u32) -> Compiled {
        let (tree, base) = (self.tree, self.frame.free);
        let mut values = tree.list(Some(parts.values));
        for bound in values.by_ref().take(2) {
            self.push(bound)?;
        }
        let step = match values.next() {
            Some(step) => self.evaluate(step, base + 2)?,
            None => Operand::Constant(Value::number(1.0)),
        };
        self.load(step, base + 2)?;
        self.reserve(1)?;
        let outer = self.declare_controls(base, false)?;
        let start = self.for_body(parts, Opcode::ForPrepare, base)?;
        self.code.line = line;
        let is_upward = step.number().is_some_and(|step| step > 0.0);
        self.code.branch_back(if is_upward { Opcode::ForLoopUp } else { Opcode::ForLoop }, base, start)?;
        self.end_loop(outer)
    }

    #[inline(never)]
    pub fn generic_for(&mut self, parts: &ForLoop, line: u32) -> Compiled {
        let base = self.push_exactly(Some(parts.values), LOOP_CONTROL_LOCALS as u16)?;
        let outer = self.declare_controls(base, true)?;
        // One more register holds the VM's position.
        let first = self.reserve(1 + GENERATOR_CALL_REGISTERS)? + 1;
        self.frame.free = first;
        let start = self.for_body(parts, Opcode::IteratePrepare, first)?;
        self.code.line = line;
        self.code.emit(Opcode::IterateCall, first, 2, parts.variables.count.into())?;
        self.code.branch_back(Opcode::IterateLoop, first, start)?;
        self.end_loop(outer)
    }

    /// Begins a `for` loop whose control values are in the registers from `base`.
    #[inline(never)]
    fn declare_controls(&mut self, base: Register, is_generic: bool) -> Compiled<OuterLoop> {
        let kind = usize::from(is_generic);
        let names = match self.control_names[kind] {
            Some(names) => names,
            None => {
                let [first, second, third] = CONTROL_NAMES[kind].map(|name| self.heap.intern(name));
                *self.control_names[kind].insert([first?, second?, third?])
            }
        };
        let outer = self.begin_loop();
        for (name, register) in names.into_iter().zip(base..) {
            self.declare_named(name, register, false)?;
        }
        Ok(outer)
    }

    /// Emits `prepare`, which jumps over the body, and the body. Returns where that starts.
    #[inline(always)]
    fn for_body(&mut self, parts: &ForLoop, prepare: Opcode, register: Register) -> Compiled<Position> {
        self.code.line = parts.do_line;
        let enter = self.code.branch(prepare, register)?;
        let (start, locals) = (self.code.anchor(), self.local_count());
        let first = self.reserve(parts.variables.count.into())?;
        self.declare_all(parts.variables, first)?;
        self.statements(parts.body)?;
        self.leave_scope(locals)?;
        self.code.bind(enter);
        Ok(start)
    }

    #[inline(never)]
    pub fn go_to(&mut self, label: Id<Label>) -> Compiled {
        self.code.begin_jump_statement();
        self.close_above(self.tree[label].locals)?;
        match &mut self.labels[label.index()] {
            LabelState::Ahead(jumps) => *jumps = self.code.jump(*jumps)?,
            LabelState::Behind(target) => self.code.jump_back(*target)?,
        }
        Ok(())
    }

    #[inline(never)]
    pub fn place_label(&mut self, label: Id<Label>) {
        if let LabelState::Ahead(jumps) = self.labels[label.index()] {
            self.code.bind(jumps);
        }
        self.labels[label.index()] = LabelState::Behind(self.code.anchor());
    }
}
