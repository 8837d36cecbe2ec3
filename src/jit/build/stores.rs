//! Assignments to tables, and the entries with string keys in particular.

use std::mem::offset_of;

use super::Builder;
use super::facts::{Effects, Subject};
use crate::bytecode::Opcode;
use crate::heap::table::ATTENTION;
use crate::heap::{BLACK, Gc, Header, KeySource, Layout, Metamethod, Table, Tag, Thread, Value};
use crate::jit::feedback::{ABSENT, FOUND, HANDLER, INHERITED, Site, UNUSUAL};
use crate::jit::helpers;
use crate::jit::ir::{Condition, Form, NodeId, Op, Test};
use crate::jit::types::Types;
use crate::vm::compiled::{Continuation, Pc};

impl Builder<'_, '_> {
    /// Guards that a store into the table calls no `__newindex`.
    pub fn guard_plain_store(&mut self, table: NodeId, site: &Site) {
        if site.samples[1].get() == Some(Value::NIL) && site.caution == 0 {
            self.guard_no_metatable(table);
        } else {
            self.guard_lacks(table, Metamethod::NewIndex);
        }
    }

    /// Does what the table's flags ask for before `value` is stored, and leaves if it is frozen.
    pub fn prepare_store(&mut self, table: NodeId, value: NodeId) {
        if self.recall(Subject::Writable, table, NodeId::NONE).is_some() {
            return;
        }
        let is_object = self.types(value).may_be(Types::OBJECT);
        let plain = self.word(u64::from(!self.types(value).is(Types::NIL)));
        if !is_object && self.recall(Subject::Writable, table, plain).is_some() {
            return;
        }
        // The helper only asks whether the value is nil or an object.
        let stored = if is_object {
            value
        } else {
            self.constant(if self.types(value).is(Types::NIL) { Value::NIL } else { Value::TRUE })
        };
        let flags = self.load_now(table, offset_of!(Header, flags), 1);
        let bits = if is_object { ATTENTION } else { ATTENTION & !BLACK };
        let call =
            self.emit(Op::CallIf(helpers::prepare_store(), bits), &[flags, table, stored], Form::Nothing);
        self.may_exit(call);
        if !is_object {
            self.remember(Subject::Writable, [table, plain], NodeId::FRAME, Effects::NONE);
        }
    }

    /// The same before a change of layout or metatable, with any store that goes with it.
    pub fn prepare_change(&mut self, table: NodeId) {
        if self.recall(Subject::Writable, table, NodeId::NONE).is_none() {
            let flags = self.load_now(table, offset_of!(Header, flags), 1);
            let call =
                self.emit(Op::CallIf(helpers::prepare_change(), ATTENTION), &[flags, table], Form::Nothing);
            self.may_exit(call);
        }
    }

    pub fn set(&mut self, pc: Pc, site: &Site) -> Option<()> {
        if pc.opcode == Opcode::SetGlobal {
            let request = (!site.has(UNUSUAL)).then(|| self.thread_field(offset_of!(Thread, request)))?;
            let test = self.equals_word(request, Value::NIL.bits());
            self.guard(test);
        }
        let ((object, key), value) = (self.operands(pc), self.register(pc.a));
        if self.expected(object, site.types[0]) != Types::TABLE || site.has(INHERITED) {
            return None;
        }
        let table = self.pointer(object, Tag::Table);
        if site.has(HANDLER) {
            return self.set_by_metamethod([object, key, value], table, site);
        }
        if self.expected(key, site.types[1]) == Types::STRING
            && (site.caution < 2 || self.types(key).is(Types::STRING))
        {
            self.pointer(key, Tag::String);
            self.set_field(table, key, value, site);
        } else {
            self.set_item(table, key, value, site);
        }
        Some(())
    }

    fn set_by_metamethod(
        &mut self,
        operands @ [object, key, value]: [NodeId; 3],
        table: NodeId,
        site: &Site,
    ) -> Option<()> {
        // Nil and NaN are errors even with a metamethod.
        match self.expected(key, site.types[1]) {
            Types::STRING => self.pointer(key, Tag::String),
            Types::INTEGER => self.integer(key),
            _ => return None,
        };
        let own = self.own_value(table, key, site);
        let test = self.is(own, Types::NIL);
        if !site.has(FOUND) && site.caution == 0 {
            self.guard(test);
        }
        let mut plain = vec![self.branch(test.not(), false)];
        let handler = self.metamethod(object, site.samples[1], Metamethod::NewIndex);
        let test = self.is(handler, Types::NIL);
        plain.push(self.branch(test, false));
        self.call_metamethod(handler, site.samples[2].get(), &operands, Continuation::Discard);
        let called = self.suspend();
        self.merge(plain);
        self.set_by_helper(table, key, value);
        let effect = self.key_effect(key);
        self.forget(effect);
        let stored = self.suspend();
        self.merge(vec![called, stored]);
        Some(())
    }

    fn set_field(&mut self, table: NodeId, key: NodeId, value: NodeId, site: &Site) {
        let source =
            if self.pc().opcode == Opcode::SetIndex { KeySource::Computed } else { KeySource::Written };
        if site.caution == 0 && self.set_in_new_table(table, key, value, source).is_some() {
            return;
        }
        let (effect, place) = (self.key_effect(key), self.locate(table, key, site));
        if let Some(Some(slot)) = place {
            if (site.has(ABSENT) || site.caution > 0) && self.shared_layout(table, None).is_some() {
                self.guard_plain_store(table, site);
            } else {
                let old =
                    self.recall(Subject::Entry, table, key).unwrap_or_else(|| self.slot_in(table, slot));
                self.guard_is(old, Types::NIL, false);
            }
            self.prepare_store(table, value);
            let (values, slot) = (self.values_of(table), self.word(slot as u64));
            self.store_value(values, slot, 0, value);
        } else {
            self.guard_plain_store(table, site);
            if place.is_none() || self.add_field(table, key, value, site, source).is_none() {
                self.store_or_add(table, key, value, source, place.is_none() && site.has(FOUND));
            }
        }
        self.forget(effect);
        self.remember_entry(table, key, value);
    }

    /// The layout that a table of the known `layout` gets from a key.
    pub fn child_layout(&mut self, layout: Gc<Layout>, key: NodeId, source: KeySource) -> Option<Gc<Layout>> {
        self.job.vm.heap.transition(layout, self.constant_value(key)?.as_string()?, source).ok()?
    }

    /// Adds a key to a table of a known layout, if its values have room.
    fn add_field(
        &mut self,
        table: NodeId,
        key: NodeId,
        value: NodeId,
        site: &Site,
        source: KeySource,
    ) -> Option<()> {
        let layout = self
            .shared_layout(table, None)
            .filter(|_| !self.expected(value, site.types[2]).may_be(Types::NIL))?;
        let child = self.child_layout(layout, key, source).filter(|_| site.caution == 0)?;
        self.guard_is(value, Types::NIL, false);
        let (room, slot) =
            (self.load_now(table, offset_of!(Header, byte), 1), self.word(layout.count() as u64 + 1));
        let child = self.object(child);
        let add = |builder: &mut Self| {
            builder.prepare_change(table);
            let values = builder.values_of(table);
            builder.store_value(values, slot, -1, value);
            builder.store(table, offset_of!(Table, layout), 8, child);
        };
        self.either(
            Test::new(Condition::Below, room, slot),
            true,
            |builder| builder.store_or_add(table, key, value, source, false),
            add,
        );
        self.forget(Effects::LAYOUT);
        self.know(table, offset_of!(Table, layout), 8, child, Effects::LAYOUT);
        Some(())
    }

    /// Stores by a search, and leaves adding to a helper.
    fn store_or_add(&mut self, table: NodeId, key: NodeId, value: NodeId, source: KeySource, searches: bool) {
        let add = |builder: &mut Self| {
            let (value, name) = (builder.tagged(value), builder.pointer(key, Tag::String));
            match source {
                KeySource::Written => builder.try_call(helpers::set_field(), &[table, name, value]),
                KeySource::Computed => builder.try_call(helpers::set(), &[table, key, value]),
            };
            builder.forget(Effects::LAYOUT | Effects::ARRAY);
        };
        if !searches {
            return add(self);
        }
        let (slot, is_absent) = self.find_key(table, key);
        self.either(is_absent, false, add, |builder| {
            builder.prepare_store(table, value);
            let values = builder.values_of(table);
            builder.store_value(values, slot, 0, value);
        });
    }
}
