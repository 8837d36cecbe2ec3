//! Concatenation, and the string functions that compiled code runs itself.

use std::mem::offset_of;

use super::Builder;
use super::facts::Effects;
use super::values::ROOTS;
use crate::bytecode::MULTIPLE;
use crate::heap::{LuaString, Roots, Tag, Value};
use crate::jit::feedback::{ABSENT, MANY_SLOTS, Site, UNUSUAL};
use crate::jit::helpers;
use crate::jit::ir::{Binary, Condition, Form, NodeId, Op, Place, Test};
use crate::jit::types::Types;
use crate::vm::compiled::Pc;

impl Builder<'_, '_> {
    pub fn concat(&mut self, pc: Pc, site: &Site) -> Option<()> {
        if !site.types[0].is(Types::STRING | Types::NUMBER) || site.caution > 0 {
            return None;
        }
        (pc.b..pc.b + pc.c).for_each(|register| self.store_slot(self.slot_of(register)));
        let arguments = [self.slot_address(self.slot_of(pc.b)), self.word(pc.c.into())];
        let string = self.try_call(helpers::concat(), &arguments);
        let string = self.tag(string, Tag::String);
        self.set_register(pc.a, string)
    }

    pub fn string_length(&mut self, value: NodeId) -> NodeId {
        match self.constant_value(value).and_then(Value::as_string) {
            Some(string) => self.integer_constant(string.length as i64),
            None => {
                let string = self.pointer(value, Tag::String);
                self.load_count(string, offset_of!(LuaString, length), Effects::NONE)
            }
        }
    }

    fn byte_at(&mut self, string: NodeId, index: NodeId) -> NodeId {
        let place = Place { offset: size_of::<LuaString>() as i32, scale: 1, width: 1 };
        let byte = self.binary(Op::Load(place), string, index, Form::Integer);
        self.bounded(byte, (0, 255))
    }

    /// The index of a position, which is guarded to count from the start, and a test for being beyond the end.
    fn string_index(&mut self, value: NodeId, position: NodeId, site: &Site) -> (NodeId, Test) {
        let (length, one) = (self.string_length(value), self.integer_constant(1));
        let index = self.add_integers(Binary::Subtract, position, one);
        let is_beyond = Test::new(Condition::Below, index, length).not();
        self.guard(if site.has(ABSENT) {
            Test::new(Condition::AtMost, one, position)
        } else {
            is_beyond.not()
        });
        (index, is_beyond)
    }

    /// `string.byte`, for `wanted` results.
    pub fn string_byte(&mut self, arguments: &[NodeId], wanted: u16, site: &Site) -> Option<Vec<NodeId>> {
        let is_single = !site.has(MANY_SLOTS);
        let is_usual = !site.has(UNUSUAL)
            && if wanted == MULTIPLE { is_single && !site.has(ABSENT) } else { is_single || wanted <= 8 };
        let (&value, positions) =
            arguments.split_first().filter(|(_, positions)| is_usual && positions.len() <= 2)?;
        let first = match positions.first() {
            Some(&first) => self.integer(first),
            None => self.integer_constant(1),
        };
        let last = positions.get(1).map_or(first, |&last| self.integer(last));
        let (string, zero) = (self.pointer(value, Tag::String), self.integer_constant(0));
        self.guard(if is_single {
            Test::new(Condition::Equal, first, last)
        } else {
            Test::new(Condition::AtMost, zero, last)
        });
        let (index, is_beyond) = self.string_index(value, first, site);
        let nil = |builder: &mut Self| builder.constant(Value::NIL);
        if is_single {
            return Some(vec![self.choose(is_beyond, true, nil, |builder| builder.byte_at(string, index))]);
        }
        let length = self.string_length(value);
        let end = self.choose(Test::new(Condition::Less, length, last), true, |_| length, |_| last);
        let byte = |offset: u16| {
            let offset = self.integer_constant(offset.into());
            let index = self.add_integers(Binary::Add, index, offset);
            self.choose(Test::new(Condition::Less, index, end).not(), true, nil, |builder| {
                builder.byte_at(string, index)
            })
        };
        Some((0..wanted).map(byte).collect())
    }

    /// The string of one byte, which is known to be in range.
    fn byte_string(&mut self, byte: NodeId) -> NodeId {
        let place = Place { offset: (ROOTS + offset_of!(Roots, single_bytes)) as i32, scale: 8, width: 8 };
        let cached = self.emit(Op::Load(place), &[NodeId::VM, byte], Form::Word);
        let test = self.equals_word(cached, 0);
        let string =
            self.choose(test, true, |builder| builder.try_call(helpers::single_byte(), &[byte]), |_| cached);
        self.tag(string, Tag::String)
    }

    pub fn string_char(&mut self, code: NodeId) -> NodeId {
        let (byte, limit) = (self.integer(code), self.integer_constant(256));
        self.guard(Test::new(Condition::Below, byte, limit));
        self.byte_string(byte)
    }

    pub fn string_sub(&mut self, value: NodeId, first: NodeId, last: Option<NodeId>, site: &Site) -> NodeId {
        let (string, first) = (self.pointer(value, Tag::String), self.integer(first));
        let is_single = last.is_some() && !site.has(MANY_SLOTS | UNUSUAL);
        let last = match last {
            Some(last) => self.integer(last),
            None => self.integer_constant(-1),
        };
        let general = |builder: &mut Self| {
            let part = builder.try_call(helpers::substring(), &[string, first, last]);
            builder.tag(part, Tag::String)
        };
        if !is_single {
            return general(self);
        }
        self.guard(Test::new(Condition::Equal, first, last));
        let (index, is_beyond) = self.string_index(value, first, site);
        self.choose(is_beyond, true, general, |builder| {
            let byte = builder.byte_at(string, index);
            builder.byte_string(byte)
        })
    }
}
