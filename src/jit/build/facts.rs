//! What a path knows: nodes that it has already computed, and tests that it has passed.

use std::ops::BitOr;

use super::Builder;
use crate::heap::{Gc, LuaString, Metamethod, Tag, Value};
use crate::jit::ir::{Condition, Form, NodeId, Op, Reason, Test};
use crate::jit::types::Types;

/// Keeps searching and copying cheap. The oldest facts make way.
const FACTS_LIMIT: usize = 96;

/// Kinds of memory: those that a store changes, or that a fact depends on.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Effects(u64);

impl Effects {
    pub const NONE: Self = Self(0);
    /// Any table's layout, its keys, and where its values are.
    pub const LAYOUT: Self = Self(1);
    pub const METATABLE: Self = Self(2);
    /// Any array's place and length, and the value of any key that is not a string.
    pub const ARRAY: Self = Self(4);
    pub const ITEM: Self = Self(8);
    /// The collector's marks.
    pub const MARKS: Self = Self(16);
    /// Which upvalues are open.
    pub const OPEN: Self = Self(32);
    /// Lua code has run.
    pub const CALL: Self = Self(64);
    /// Fields and variables have a bit for each name, shared once there are many.
    pub const FIELDS: Self = Self(((1 << 36) - 1) << 8);
    pub const ALL: Self = Self(u64::MAX);

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Effects {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What a fact says about its two nodes.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Result(Op),
    /// The value is `FRAME` for a true outcome.
    Outcome(Condition),
    /// A table's own value for a key.
    Entry,
    /// The value that reading a key gives, through `__index` tables.
    Inherited,
    /// The slot of a key. Once its value is nil, the collector may have removed the key.
    Slot,
    Lacks(Metamethod),
    Border,
    /// A table needs no barrier.
    Writable,
    /// The value of an upvalue, or of a closure's upvalue that never changes.
    Variable,
    Captured(u16),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Fact {
    pub nodes: [NodeId; 2],
    pub subject: Subject,
    pub value: NodeId,
    pub depends: Effects,
}

impl Builder<'_, '_> {
    pub fn recall(&self, subject: Subject, left: NodeId, right: NodeId) -> Option<NodeId> {
        let mut facts = self.graph[left].has_facts.then(|| self.state.facts.iter().rev())?;
        facts.find(|fact| fact.nodes == [left, right] && fact.subject == subject).map(|fact| fact.value)
    }

    pub fn remember(
        &mut self,
        subject: Subject,
        nodes: [NodeId; 2],
        value: NodeId,
        depends: Effects,
    ) -> NodeId {
        if self.state.facts.len() == FACTS_LIMIT {
            self.state.facts.drain(..FACTS_LIMIT / 4);
        }
        self.graph[nodes[0]].has_facts = true;
        self.state.facts.push(Fact { nodes, subject, value, depends });
        value
    }

    /// Notes that memory of these kinds changes.
    pub fn forget(&mut self, effects: Effects) {
        self.state.facts.retain(|fact| !fact.depends.overlaps(effects));
        self.state.effects = self.state.effects | effects;
    }

    fn name_index(&mut self, name: Value) -> usize {
        self.names.iter().position(|&known| known == name).unwrap_or_else(|| {
            self.names.push(name);
            self.names.len() - 1
        })
    }

    /// The memory of the entries with `key`.
    pub fn key_effect(&mut self, key: NodeId) -> Effects {
        match self.constant_value(key).filter(|key| key.as_string().is_some()) {
            Some(name) => Effects(1 << (8 + self.name_index(name) % 36)),
            None if self.types(key).is(Types::STRING) => Effects::FIELDS,
            None if self.types(key).may_be(Types::STRING) => Effects::FIELDS | Effects::ITEM,
            None => Effects::ITEM,
        }
    }

    /// Upvalues with different names are different variables.
    pub fn variable_effect(&mut self, name: Gc<LuaString>) -> Effects {
        // Unless the host has joined them.
        Effects(
            1 << (44 + if self.job.options.trusts_constants { self.name_index(name.into()) % 20 } else { 0 }),
        )
    }

    pub fn types(&self, node: NodeId) -> Types {
        let narrowed = if self.graph[node].is_narrowed { &self.state.narrowed[..] } else { &[] };
        narrowed.iter().rfind(|it| it.0 == node).map_or(self.graph[node].types, |it| it.1)
    }

    pub fn narrow(&mut self, node: NodeId, types: Types) {
        let (old, new) = (self.types(node), self.types(node) & types);
        if new != old {
            if std::mem::replace(&mut self.graph[node].is_narrowed, true) {
                self.state.narrowed.retain(|it| it.0 != node);
            }
            self.state.narrowed.push((node, new));
        }
    }

    /// The types to compile for: those seen that are possible, or all possible ones.
    pub fn expected(&self, node: NodeId, seen: Types) -> Types {
        Some(self.types(node) & seen).filter(|&both| both != Types::NONE).unwrap_or(self.types(node))
    }

    /// A test for numbers, nil or false, one primitive, or one tag.
    pub fn is(&mut self, node: NodeId, types: Types) -> Test {
        let (condition, bits, outcome) = match (types, types.tag()) {
            (_, Some(tag)) => return Test::of(Condition::HasTag(tag), node),
            (Types::NUMBER, _) => (Condition::Below, Tag::LightUserdata.bits(), true),
            (Types::FALSY, _) => (Condition::Below, Value::FALSE.bits(), false),
            (Types::NIL, _) => (Condition::Equal, Value::NIL.bits(), true),
            _ => unreachable!("no single test finds these types"),
        };
        Test::new(condition, node, self.word(bits)).is(outcome)
    }

    /// The types for which the condition of a test on a Lua value holds, if those decide it.
    fn types_passing(&self, test: Test) -> Option<Types> {
        if self.graph[test.left].form == Form::Word {
            return None;
        }
        // An integer's constants are numbers, however they look.
        let against =
            self.graph.constant(test.right).filter(|_| self.graph[test.right].form != Form::Integer);
        match (test.condition, against) {
            (Condition::HasTag(tag), _) => Some(Types::of_tag(tag)),
            (Condition::Below, Some(bits)) if bits == Tag::LightUserdata.bits() => Some(Types::NUMBER),
            (Condition::Below, Some(bits)) if bits == Value::FALSE.bits() => Some(Types::ANY - Types::FALSY),
            (Condition::Equal, Some(bits)) => [Value::NIL, Value::FALSE, Value::TRUE]
                .into_iter()
                .find(|it| it.bits() == bits)
                .map(Types::of),
            _ => None,
        }
    }

    /// Whether the test passes, if that is known.
    pub fn decide(&self, test: Test) -> Option<bool> {
        self.outcome(test).map(|outcome| outcome == test.expected)
    }

    fn outcome(&self, test: Test) -> Option<bool> {
        let (Test { condition, left, right, .. }, graph) = (test, &self.graph);
        if let Some(passing) = self.types_passing(test) {
            let types = self.types(left);
            if !types.may_be(passing) || types.is(passing) {
                return Some(types.may_be(passing));
            }
        }
        let both = |form| graph[left].form == form && graph[right].form == form;
        let ((low, high), (right_low, right_high)) = (graph[left].bounds, graph[right].bounds);
        let float = f64::from_bits;
        match (condition, graph.constant(left), graph.constant(right)) {
            (Condition::Equal, Some(left), Some(right)) => return Some(left == right),
            (Condition::Below, Some(left), Some(right)) => return Some(left < right),
            (Condition::FloatEqual, Some(left), Some(right)) => return Some(float(left) == float(right)),
            (Condition::FloatLess, Some(left), Some(right)) => return Some(float(left) < float(right)),
            (Condition::FloatAtMost, Some(left), Some(right)) => return Some(float(left) <= float(right)),
            (Condition::Equal, ..) if left == right => return Some(true),
            (Condition::Equal, ..) if both(Form::Tagged) && !self.types(left).may_be(self.types(right)) => {
                return Some(false);
            }
            (Condition::Less, ..) if both(Form::Integer) && (high < right_low || low >= right_high) => {
                return Some(high < right_low);
            }
            (Condition::AtMost, ..) if both(Form::Integer) && (high <= right_low || low > right_high) => {
                return Some(high <= right_low);
            }
            _ => {}
        }
        self.recall(Subject::Outcome(condition), left, right).map(|value| value == NodeId::FRAME)
    }

    /// Notes that the test has passed on this path.
    pub fn assume(&mut self, test: Test) {
        let Test { condition, expected, left, right } = test;
        if let Some(passing) = self.types_passing(test) {
            return self.narrow(left, if expected { passing } else { Types::ANY - passing });
        }
        let (form, is_constant) = (self.graph[left].form, self.graph.constant(right).is_some());
        if condition == Condition::Equal && expected && is_constant && form == self.graph[right].form {
            self.narrow(left, self.graph[right].types);
            self.replace(left, right);
        }
        let value = if expected { NodeId::FRAME } else { NodeId::VM };
        self.remember(Subject::Outcome(condition), [left, right], value, Effects::NONE);
    }

    /// From now on this path uses `new` wherever it knew `old`.
    pub fn replace(&mut self, old: NodeId, new: NodeId) {
        let slots = self.state.slots.iter_mut().map(|slot| &mut slot.value);
        let values = slots.chain(self.state.facts.iter_mut().map(|fact| &mut fact.value));
        values.filter(|value| **value == old).for_each(|value| *value = new);
    }

    /// Leaves to the interpreter unless the test passes.
    pub fn guard(&mut self, test: Test) {
        self.guard_for(test, Reason::Guard);
    }

    pub fn guard_for(&mut self, test: Test, reason: Reason) {
        match self.decide(test) {
            Some(true) => {}
            Some(false) => self.exit(reason),
            None => {
                let node = self.emit(
                    Op::Guard(test.condition, test.expected),
                    &[test.left, test.right],
                    Form::Nothing,
                );
                if reason == Reason::Guard {
                    self.may_exit(node);
                } else {
                    self.graph[node].exit = Some(self.new_snapshot(reason));
                }
                self.assume(test);
            }
        }
    }

    pub fn guard_is(&mut self, node: NodeId, types: Types, outcome: bool) {
        let test = self.is(node, types);
        self.guard(test.is(outcome));
    }

    /// Guards that `node` is the object `value`, and returns the constant.
    pub fn expect_constant(&mut self, node: NodeId, value: Value) -> NodeId {
        let (node, constant) = (self.tagged(node), self.constant(value));
        self.guard(Test::new(Condition::Equal, node, constant));
        constant
    }
}
