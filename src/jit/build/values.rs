//! Makes nodes: constants, loads and stores, and conversions between forms.

use std::mem::offset_of;

use super::Builder;
use super::facts::{Effects, Subject};
use crate::heap::{Gc, Heap, Roots, Tag, Value};
use crate::jit::ir::{Binary, Condition, Form, Helper, Node, NodeId, Op, Place, Reason, Test};
use crate::jit::types::{INTEGER_BOUND, Types};
use crate::vm::Vm;

/// Up to here every integer operation, `%` included, gives what the floating-point one does.
pub const EXACT_BOUND: i64 = 1 << 52;
pub const INT32: (i64, i64) = (i32::MIN as i64, i32::MAX as i64);
pub const ROOTS: usize = offset_of!(Vm, heap) + offset_of!(Heap, roots);

fn whole(number: f64) -> Option<i64> {
    Some(number as i64)
        .filter(|&it| (it as f64).to_bits() == number.to_bits() && it.unsigned_abs() <= EXACT_BOUND as u64)
}

fn types_within((low, high): (i64, i64)) -> Types {
    if low >= -INTEGER_BOUND && high <= INTEGER_BOUND { Types::INTEGER } else { Types::NUMBER }
}

fn types_of_number(number: f64) -> Types {
    whole(number).map_or(Types::FLOAT, |integer| types_within((integer, integer)))
}

impl Builder<'_, '_> {
    pub fn unplaced(&mut self, op: Op, form: Form, types: Types) -> NodeId {
        let bounds = (i64::MIN, i64::MAX);
        self.graph.nodes.push(Node {
            op,
            inputs: [NodeId::NONE; 3],
            form,
            types,
            exit: None,
            list: 0..0,
            bounds,
            has_facts: false,
            is_narrowed: false,
        });
        NodeId(self.graph.nodes.len() as u32 - 1)
    }

    pub fn emit(&mut self, op: Op, inputs: &[NodeId], form: Form) -> NodeId {
        let node = self.unplaced(
            op,
            form,
            if matches!(form, Form::Integer | Form::Float) { Types::NUMBER } else { Types::ANY },
        );
        self.graph[node].inputs[..inputs.len()].copy_from_slice(inputs);
        self.graph[self.state.block].nodes.push(node);
        if !self.unescaped.is_empty() && !matches!(op, Op::Tag(_)) {
            inputs.iter().for_each(|&input| self.escape(input));
        }
        node
    }

    pub fn escape(&mut self, node: NodeId) {
        let table = self.graph.untagged(node);
        self.unescaped.retain(|&it| it != table);
    }

    /// A node that depends only on its inputs, and on memory of the kinds in `depends`.
    pub fn reuse(&mut self, op: Op, nodes: [NodeId; 2], form: Form, depends: Effects) -> NodeId {
        self.recall(Subject::Result(op), nodes[0], nodes[1]).unwrap_or_else(|| {
            let node = self.emit(op, &nodes, form);
            self.remember(Subject::Result(op), nodes, node, depends)
        })
    }

    pub fn unary(&mut self, op: Op, input: NodeId, form: Form) -> NodeId {
        self.reuse(op, [input, NodeId::NONE], form, Effects::NONE)
    }

    pub fn binary(&mut self, op: Op, left: NodeId, right: NodeId, form: Form) -> NodeId {
        self.reuse(op, [left, right], form, Effects::NONE)
    }

    /// A 64-bit operation with a constant.
    pub fn with_word(&mut self, operation: Binary, left: NodeId, right: i64) -> NodeId {
        let right = self.word(right as u64);
        self.binary(Op::Wide(operation), left, right, Form::Word)
    }

    /// Says what holds for `node` on this path. A constant needs no telling.
    pub fn typed(&mut self, node: NodeId, types: Types) -> NodeId {
        if self.graph.constant(node).is_none() {
            self.narrow(node, types);
        }
        node
    }

    /// The bounds must hold on every path that uses `node`. For a node that may be reused, they must
    /// therefore follow from its inputs' bounds alone.
    pub fn bounded(&mut self, node: NodeId, bounds: (i64, i64)) -> NodeId {
        if self.graph.constant(node).is_none() {
            (self.graph[node].bounds, self.graph[node].types) = (bounds, types_within(bounds));
        }
        node
    }

    fn constant_in(&mut self, bits: u64, form: Form, types: Types) -> NodeId {
        if let Some(&node) = self.constants.get(&(bits, form as u64)) {
            return node;
        }
        let node = self.unplaced(Op::Constant(bits), form, types);
        self.graph[node].bounds = (bits as i64, bits as i64);
        self.constants.insert((bits, form as u64), node);
        node
    }

    pub fn constant(&mut self, value: impl Into<Value>) -> NodeId {
        let (value, before) = (value.into(), self.graph.nodes.len());
        let node = self.constant_in(
            value.bits(),
            Form::Tagged,
            value.as_number().map_or(Types::of(value), types_of_number),
        );
        if value.is_object() && node.index() == before {
            self.embedded.push(value);
        }
        node
    }

    pub fn word(&mut self, bits: u64) -> NodeId {
        self.constant_in(bits, Form::Word, Types::ANY)
    }

    /// The address of an object.
    pub fn object<T>(&mut self, object: Gc<T>) -> NodeId
    where
        Gc<T>: Into<Value>,
    {
        self.constant(object);
        self.word(object.address() as u64)
    }

    pub fn integer_constant(&mut self, integer: i64) -> NodeId {
        self.constant_in(integer as u64, Form::Integer, types_within((integer, integer)))
    }

    pub fn float_constant(&mut self, number: f64) -> NodeId {
        self.constant_in(number.to_bits(), Form::Float, types_of_number(number))
    }

    pub fn constant_value(&self, node: NodeId) -> Option<Value> {
        match (self.graph.constant(node)?, self.graph[node].form) {
            (bits, Form::Integer) => Some(Value::number(bits as i64 as f64)),
            // SAFETY: such a constant was made from a value, and nothing collects while compiling.
            (bits, Form::Tagged | Form::Float) => Some(unsafe { Value::from_bits(bits) }),
            _ => None,
        }
    }

    /// The object that a constant address refers to.
    ///
    /// # Safety
    /// The node is the address of a `T`, or zero.
    pub unsafe fn constant_object<T>(&self, node: NodeId) -> Option<Gc<T>> {
        // SAFETY: the caller's contract.
        self.graph
            .constant(node)
            .filter(|&bits| bits != 0)
            .map(|bits| unsafe { Gc::from_address(bits as usize) })
    }

    pub fn tagged(&mut self, node: NodeId) -> NodeId {
        match (self.constant_value(node), self.graph[node].form) {
            (Some(value), _) => self.constant(value),
            (_, Form::Integer | Form::Float) => {
                let (float, types) = (self.float(node), self.types(node));
                let bits = self.unary(Op::FloatToBits, float, Form::Tagged);
                self.graph[bits].types = Types::NUMBER;
                self.typed(bits, types)
            }
            _ => node,
        }
    }

    /// A form that can be written to memory as a Lua value.
    pub fn storable(&mut self, node: NodeId) -> NodeId {
        if self.graph[node].form == Form::Integer { self.float(node) } else { node }
    }

    /// Guards that the value is a number.
    pub fn float(&mut self, node: NodeId) -> NodeId {
        if let Some(number) = self.constant_value(node).and_then(Value::as_number) {
            return self.float_constant(number);
        }
        let op = match (self.graph[node].form, self.graph[node].op) {
            (Form::Float, _) => return node,
            (_, Op::FloatToBits) => return self.graph[node].inputs[0],
            (Form::Integer, _) => Op::IntegerToFloat,
            _ => {
                self.guard_is(node, Types::NUMBER, true);
                Op::BitsToFloat
            }
        };
        let (types, float) = (self.types(node), self.unary(op, node, Form::Float));
        self.typed(float, types)
    }

    /// The value as an integer, if that takes no work.
    pub fn ready_integer(&mut self, node: NodeId) -> Option<NodeId> {
        if let Some(value) = self.constant_value(node) {
            return whole(value.as_number()?).map(|integer| self.integer_constant(integer));
        }
        let Node { form, op, inputs, .. } = self.graph[node];
        let converted = self.recall(Subject::Result(Op::FloatToInteger), node, NodeId::NONE);
        match op {
            _ if form == Form::Integer => Some(node),
            Op::FloatToBits | Op::IntegerToFloat | Op::BitsToFloat if converted.is_none() => {
                self.ready_integer(inputs[0])
            }
            _ => converted,
        }
    }

    /// Guards that the value is an `i32`, unless it is known to be an integer.
    pub fn integer(&mut self, node: NodeId) -> NodeId {
        if let Some(integer) = self.ready_integer(node) {
            return integer;
        }
        let (is_known, integer) =
            (self.types(node).is(Types::INTEGER), self.unary(Op::FloatToInteger, node, Form::Integer));
        if !is_known {
            self.may_exit(integer);
            self.narrow(node, Types::INTEGER);
        }
        self.bounded(integer, if is_known { (-INTEGER_BOUND, INTEGER_BOUND) } else { INT32 })
    }

    /// Guards that the value has the tag, and gives its address.
    pub fn pointer(&mut self, node: NodeId, tag: Tag) -> NodeId {
        let (node, types) = (self.tagged(node), Types::of_tag(tag));
        if !self.types(node).may_be(types) {
            self.exit(Reason::Guard);
            return self.word(0);
        } else if let Some(object) = self.constant_value(node).and_then(Value::as_object) {
            return self.word(object.address() as u64);
        } else if self.graph[node].op == Op::Tag(tag) {
            return self.graph[node].inputs[0];
        }
        let (before, pointer) = (self.graph.nodes.len(), self.unary(Op::Untag(tag), node, Form::Word));
        if pointer.index() == before && !self.types(node).is(types) {
            self.may_exit(pointer);
        }
        self.narrow(node, types);
        pointer
    }

    pub fn tag(&mut self, pointer: NodeId, tag: Tag) -> NodeId {
        if let Some(address) = self.graph.constant(pointer) {
            return self.constant_in(address | tag.bits(), Form::Tagged, Types::of_tag(tag));
        }
        let value = self.unary(Op::Tag(tag), pointer, Form::Tagged);
        self.graph[value].types = Types::of_tag(tag);
        value
    }

    pub fn field_op(offset: usize, width: u8) -> Op {
        Op::Load(Place { offset: offset as i32, scale: 1, width })
    }

    pub fn load(&mut self, pointer: NodeId, offset: usize, width: u8, depends: Effects) -> NodeId {
        self.reuse(Self::field_op(offset, width), [pointer, NodeId::NONE], Form::Word, depends)
    }

    /// Says what [`Builder::load`] would give.
    pub fn know(&mut self, pointer: NodeId, offset: usize, width: u8, value: NodeId, depends: Effects) {
        self.remember(
            Subject::Result(Self::field_op(offset, width)),
            [pointer, NodeId::NONE],
            value,
            depends,
        );
    }

    /// A load that is never reused.
    pub fn load_now(&mut self, pointer: NodeId, offset: usize, width: u8) -> NodeId {
        self.emit(Self::field_op(offset, width), &[pointer], Form::Word)
    }

    /// Where the value `index + shift` of a run is.
    fn element(&self, index: NodeId, shift: i32) -> (Place, NodeId) {
        match self.graph.constant(index).filter(|&index| index < 1 << 24) {
            Some(index) => (Place { offset: (index as i32 + shift) * 8, scale: 8, width: 8 }, NodeId::NONE),
            None => (Place { offset: shift * 8, scale: 8, width: 8 }, index),
        }
    }

    pub fn load_value(&mut self, run: NodeId, index: NodeId, shift: i32) -> NodeId {
        let (place, index) = self.element(index, shift);
        self.emit(Op::Load(place), &[run, index], Form::Tagged)
    }

    pub fn store_value(&mut self, run: NodeId, index: NodeId, shift: i32, value: NodeId) {
        let ((place, index), value) = (self.element(index, shift), self.storable(value));
        self.emit(Op::Store(place), &[run, index, value], Form::Nothing);
    }

    pub fn store(&mut self, pointer: NodeId, offset: usize, width: u8, value: NodeId) {
        self.emit(
            Op::Store(Place { offset: offset as i32, scale: 1, width }),
            &[pointer, NodeId::NONE, value],
            Form::Nothing,
        );
    }

    pub fn running_thread(&mut self) -> NodeId {
        self.load_now(NodeId::VM, ROOTS + offset_of!(Roots, running), 8)
    }

    pub fn thread_field(&mut self, offset: usize) -> NodeId {
        let thread = self.running_thread();
        self.load_now(thread, offset, 8)
    }

    pub fn equals_word(&mut self, node: NodeId, bits: u64) -> Test {
        Test::new(Condition::Equal, node, self.word(bits))
    }

    /// Calls a helper, and leaves if it gives zero.
    pub fn try_call(&mut self, helper: Helper, arguments: &[NodeId]) -> NodeId {
        let node = self.emit(Op::Call(helper), arguments, Form::Word);
        self.may_exit(node)
    }
}
