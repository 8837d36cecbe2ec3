//! Entries whose keys are not strings, and lengths.

use std::mem::offset_of;

use super::Builder;
use super::facts::{Effects, Subject};
use crate::heap::{Header, NUMBER_KEYS, Table, Tag, Value};
use crate::jit::feedback::{ABSENT, APPENDED, FOUND, OUTSIDE, Site, UNUSUAL};
use crate::jit::helpers;
use crate::jit::ir::{Binary, Condition, Form, NodeId, Op, Test};
use crate::jit::types::Types;
use crate::vm::compiled::Pc;

const LENGTHS: (i64, i64) = (0, i32::MAX as i64);

impl Builder<'_, '_> {
    /// A 32-bit count in an object, as an integer.
    pub fn load_count(&mut self, pointer: NodeId, offset: usize, depends: Effects) -> NodeId {
        let count = self.reuse(Self::field_op(offset, 4), [pointer, NodeId::NONE], Form::Integer, depends);
        if self.graph[count].bounds.0 == i64::MIN { self.bounded(count, LENGTHS) } else { count }
    }

    pub fn array_length(&mut self, table: NodeId) -> NodeId {
        self.load_count(table, offset_of!(Table, length), Effects::ARRAY)
    }

    fn array(&mut self, table: NodeId) -> NodeId {
        self.load(table, offset_of!(Table, array), 8, Effects::ARRAY)
    }

    pub fn load_item(&mut self, table: NodeId, index: NodeId, shift: i32) -> NodeId {
        let array = self.array(table);
        self.load_value(array, index, shift)
    }

    fn has_number_keys(&mut self, table: NodeId) -> Test {
        let layout = self.layout(table);
        Test::of(
            Condition::HasBits(NUMBER_KEYS.into()),
            self.load(layout, offset_of!(Header, flags), 1, Effects::LAYOUT),
        )
    }

    pub fn guard_no_number_keys(&mut self, table: NodeId) {
        let test = self.has_number_keys(table);
        self.guard(test.not());
    }

    /// The key as an integer, and its index in an array, if it is expected to have one.
    fn array_key(&mut self, key: NodeId, site: &Site) -> Option<(NodeId, NodeId)> {
        let is_likely = site.caution < 2 && self.expected(key, site.types[1]) == Types::INTEGER;
        let key = self.ready_integer(key).or_else(|| is_likely.then(|| self.integer(key)))?;
        let one = self.integer_constant(1);
        Some((key, self.add_integers(Binary::Subtract, key, one)))
    }

    fn get_by_helper(&mut self, table: NodeId, key: NodeId) -> NodeId {
        let key = self.tagged(key);
        self.emit(Op::Compute(helpers::get()), &[table, key], Form::Tagged)
    }

    pub fn own_item(&mut self, table: NodeId, key: NodeId, site: &Site) -> NodeId {
        let Some((key, index)) = self.array_key(key, site) else {
            let value =
                self.recall(Subject::Entry, table, key).unwrap_or_else(|| self.get_by_helper(table, key));
            return self.remember_entry(table, key, value);
        };
        if let Some(value) = self.recall(Subject::Entry, table, key) {
            return value;
        }
        let beyond = Test::new(Condition::Below, index, self.array_length(table)).not();
        if !site.has(OUTSIDE | APPENDED) && site.caution == 0 {
            self.guard(beyond.not());
        }
        let outside = |builder: &mut Self| {
            let test = builder.has_number_keys(table);
            builder.choose(test.not(), false, |it| it.constant(Value::NIL), |it| it.get_by_helper(table, key))
        };
        let value = self.choose(beyond, true, outside, |builder| builder.load_item(table, index, 0));
        self.remember_entry(table, key, value)
    }

    pub fn set_item(&mut self, table: NodeId, key: NodeId, value: NodeId, site: &Site) {
        let overwrites = site.has(FOUND) && !site.has(ABSENT | OUTSIDE | APPENDED) && site.caution == 0;
        let Some((key, index)) = self.array_key(key, site) else {
            self.guard_plain_store(table, site);
            self.set_by_helper(table, key, value);
            let effect = self.key_effect(key);
            return self.forget(effect);
        };
        if overwrites && site.samples[1].get() != Some(Value::NIL) {
            let old = self.own_item(table, key, site);
            self.guard_is(old, Types::NIL, false);
        } else {
            self.guard_plain_store(table, site);
        }
        let length = self.array_length(table);
        let within = Test::new(Condition::Below, index, length);
        if !site.has(OUTSIDE | APPENDED) && site.caution == 0 {
            self.guard(within);
        }
        let overwrite = |builder: &mut Self| {
            builder.prepare_store(table, value);
            let array = builder.array(table);
            builder.store_value(array, index, 0, value);
        };
        let extend = |builder: &mut Self| match site.has(APPENDED) {
            true => builder.either(
                Test::new(Condition::Equal, index, length).not(),
                true,
                |it| it.set_by_helper(table, key, value),
                |it| it.append(table, length, value),
            ),
            false => builder.set_by_helper(table, key, value),
        };
        if site.has(FOUND) {
            self.either(within.not(), false, extend, overwrite)
        } else {
            self.either(within, true, overwrite, extend)
        }
        self.forget(Effects::ITEM);
        self.remember_entry(table, key, value);
    }

    pub fn set_by_helper(&mut self, table: NodeId, key: NodeId, value: NodeId) {
        let [key, value] = [key, value].map(|node| self.tagged(node));
        self.try_call(helpers::set(), &[table, key, value]);
        self.forget(Effects::LAYOUT | Effects::ARRAY | Effects::ITEM);
    }

    /// Stores after the last item of the array, which has `length` of them.
    pub fn append(&mut self, table: NodeId, length: NodeId, value: NodeId) {
        let one = self.integer_constant(1);
        let (key, is_nil) = (self.add_integers(Binary::Add, length, one), self.is(value, Types::NIL));
        let capacity = self.load_now(table, offset_of!(Table, capacity), 4);
        let general = [
            self.branch(Test::new(Condition::Below, length, capacity).not(), true),
            self.branch(is_nil, true),
        ];
        self.prepare_store(table, value);
        let array = self.array(table);
        self.store_value(array, length, 0, value);
        self.store(table, offset_of!(Table, length), 4, key);
        self.forget(Effects::ARRAY | Effects::ITEM);
        let quick = self.suspend();
        self.merge(general.into());
        self.set_by_helper(table, key, value);
        let general = self.suspend();
        self.merge(vec![quick, general]);
    }

    /// `#`, guarded to be the array's length. An empty array is preceded by a word that is not nil.
    pub fn plain_length(&mut self, table: NodeId) -> NodeId {
        let length = self.array_length(table);
        if self.recall(Subject::Border, table, length).is_none() {
            let last = self.load_item(table, length, -1);
            self.guard_is(last, Types::NIL, false);
            self.guard_no_number_keys(table);
            self.remember(Subject::Border, [table, length], length, Effects::ARRAY | Effects::ITEM);
        }
        length
    }

    pub fn length(&mut self, pc: Pc, site: &Site) -> Option<()> {
        let operand = self.register(pc.b);
        let length = match self.expected(operand, site.types[0]) {
            Types::STRING => self.string_length(operand),
            Types::TABLE => {
                let table = self.pointer(operand, Tag::Table);
                if site.has(UNUSUAL) || site.caution > 0 {
                    let length = self.emit(Op::Call(helpers::length()), &[table], Form::Integer);
                    self.forget(Effects::ARRAY);
                    self.bounded(length, LENGTHS)
                } else {
                    self.plain_length(table)
                }
            }
            _ => return None,
        };
        self.set_register(pc.a, length)
    }
}
