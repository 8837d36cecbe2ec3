//! The compiler's SSA form: blocks of nodes that are close to machine instructions.
//!
//! No node's value lives across anything that can run Lua code. Around such a place every value is
//! in its stack slot, so the code after it starts afresh, and needs no native frame.

use std::ops::{Index, IndexMut, Range};

use super::types::Types;
use crate::bytecode::FRAME_HEADER;
use crate::heap::Tag;
use crate::vm::compiled::Pc;

macro_rules! indices {
    ($($name:ident: $field:ident of $item:ty,)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$name> for Graph {
            type Output = $item;

            fn index(&self, id: $name) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$name> for Graph {
            fn index_mut(&mut self, id: $name) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }
    )*};
}

indices! {
    NodeId: nodes of Node,
    BlockId: blocks of Block,
    SnapshotId: snapshots of Snapshot,
}

impl NodeId {
    /// An input that is not there.
    pub const NONE: Self = Self(0);
    /// The base of the outermost frame, and the VM. Both are always in a register.
    pub const FRAME: Self = Self(1);
    pub const VM: Self = Self(2);
}

impl BlockId {
    /// Takes what is built on a path that cannot be reached.
    pub const DEAD: Self = Self(0);
}

/// How a node's result is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Nothing,
    /// A Lua value.
    Tagged,
    /// A Lua number as an `i64`, within the node's range.
    Integer,
    /// A Lua number in a floating-point register.
    Float,
    /// An address, or bits that are no Lua value.
    Word,
}

/// A condition code, numbered as the processor does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Flag {
    Overflow = 0,
    Below = 2,
    NotBelow,
    Equal,
    NotEqual,
    Above = 7,
    Negative,
    Unordered = 10,
    Less = 12,
    AtLeast,
    AtMost,
    Greater,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// These four compare all 64 bits, the last as unsigned.
    Equal,
    Less,
    AtMost,
    Below,
    FloatEqual,
    FloatLess,
    FloatAtMost,
    HasTag(Tag),
    /// Some of these bits are set.
    HasBits(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test {
    pub condition: Condition,
    /// The outcome that makes the test pass.
    pub expected: bool,
    pub left: NodeId,
    pub right: NodeId,
}

impl Test {
    pub fn new(condition: Condition, left: NodeId, right: NodeId) -> Self {
        Self { condition, expected: true, left, right }
    }

    pub fn of(condition: Condition, operand: NodeId) -> Self {
        Self::new(condition, operand, NodeId::NONE)
    }

    /// This test if `outcome` is true, and else its opposite.
    pub fn is(self, outcome: bool) -> Self {
        Self { expected: self.expected == outcome, ..self }
    }

    pub fn not(self) -> Self {
        self.is(false)
    }
}

/// `input[0] + input[1] * scale + offset`, where the second input may be absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub offset: i32,
    pub scale: u8,
    /// In bytes. Narrow loads extend with zeros.
    pub width: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftArithmetic,
    RotateLeft,
    RotateRight,
}

/// Numbered as the processor's opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum FloatBinary {
    Add = 0x58,
    Multiply = 0x59,
    Subtract = 0x5C,
    /// The first input if it is less, and else the second.
    Min = 0x5D,
    Divide = 0x5E,
    Max = 0x5F,
}

/// A Rust function of the VM and up to three words or two floats. It runs no Lua and never collects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Helper(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// In no block: each use makes it anew.
    Constant(u64),
    Fixed,
    Phi,
    Load(Place),
    /// Of the third input.
    Store(Place),
    Address(Place),
    /// On 64 bits.
    Wide(Binary),
    /// On the low 32 bits; the rest of the result is zero.
    Narrow(Binary),
    SignExtend,
    /// Exits on overflow.
    CheckedMultiply,
    /// The high half of the unsigned product.
    MultiplyHigh,
    /// Lua's `%`, for a positive divisor.
    Modulo,
    Float(FloatBinary),
    /// Flips or clears the sign.
    Negate,
    Absolute,
    SquareRoot,
    Floor,
    Ceil,
    IntegerToFloat,
    /// With an exit, it leaves unless the number is an `i32` and not -0. Takes a tagged value too.
    FloatToInteger,
    FloatToBits,
    BitsToFloat,
    Tag(Tag),
    /// With an exit, it leaves unless the value has the tag.
    Untag(Tag),
    /// Exits unless the condition of the first two inputs has this outcome.
    Guard(Condition, bool),
    /// The slot of a key in a layout, or `VACANT`, from the layout, the key and its hash.
    FindKey,
    /// The position after a table's next entry from a position on, or zero.
    NextEntry,
    /// A link with one more tail call.
    CountTailCall,
    /// With an exit, it leaves if the result is zero.
    Call(Helper),
    /// A call that changes nothing, so it can be dropped.
    Compute(Helper),
    /// Calls with the last two inputs if the first has any of these bits.
    CallIf(Helper, u8),
    /// From a layout, a metatable or zero, and the node's list: its values, or else its items.
    NewTable {
        value_room: u8,
        item_room: u8,
    },
    Poll,
    /// Exits now and then for no reason, in the test mode that asks for it.
    Flake,
}

impl Op {
    /// Whether the node matters even if nothing uses its result.
    pub fn has_effect(self) -> bool {
        matches!(self, Self::Store(_) | Self::Call(_) | Self::CallIf(..))
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: [NodeId; 3],
    pub form: Form,
    pub types: Types,
    pub exit: Option<SnapshotId>,
    /// More inputs, in `Graph::lists`.
    pub list: Range<u32>,
    /// The least and the greatest value of an integer.
    pub bounds: (i64, i64),
    /// Some path has had a fact about it, or has narrowed its types. This spares most searches.
    pub has_facts: bool,
    pub is_narrowed: bool,
}

#[derive(Clone, Debug, Default)]
pub enum End {
    #[default]
    Open,
    /// Sets each phi to its value on the way.
    Jump(BlockId, Vec<(NodeId, NodeId)>),
    /// To the first block if the test passes.
    Branch(Test, BlockId, BlockId),
    Exit(SnapshotId),
    Interpret(Fallback),
    Call(Box<Call>),
    /// To the compiled function at this address, which takes over the outermost frame.
    Enter(NodeId),
    /// To `link`, with `count` results already in place.
    Return {
        link: NodeId,
        count: usize,
    },
}

/// The interpreter's `handler` for `pc`, with the frame at a slot.
#[derive(Clone, Copy, Debug)]
pub struct Fallback {
    pub handler: usize,
    pub pc: Pc,
    pub frame: usize,
}

/// What a call expects its function to be.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// A compiled closure that takes at most this many arguments, which are made up with nils.
    Closure(usize),
    /// The same, and it is known to be of the prototype at this address.
    Prototype(usize, usize),
    Native,
    /// A native function that is known to have the handler at this address.
    Handler(usize),
}

/// A call whose function and arguments are in memory. If the function is not the expected kind,
/// the interpreter runs the whole instruction.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub function: NodeId,
    pub target: Target,
    /// The slot of the first argument.
    pub origin: usize,
    pub count: usize,
    pub link: Pc,
    pub fallback: Fallback,
}

impl End {
    pub fn for_each_input(&self, mut visit: impl FnMut(NodeId)) {
        match *self {
            Self::Branch(test, ..) => [test.left, test.right].into_iter().for_each(visit),
            Self::Call(ref call) => visit(call.function),
            Self::Enter(node) | Self::Return { link: node, .. } => visit(node),
            Self::Open | Self::Jump(..) | Self::Exit(_) | Self::Interpret(_) => {}
        }
    }
}

/// How control comes back into a block from outside the unit.
#[derive(Clone, Copy, Debug)]
pub struct Reentry {
    /// The `Resume` instruction that leads here.
    pub record: Pc,
    /// The slot of the base that the interpreter has then.
    pub frame: usize,
    /// The slot of the callee's base, if compiled code can return here.
    pub callee: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub nodes: Vec<NodeId>,
    pub end: End,
    pub reentry: Option<Reentry>,
    /// How many loops enclose it.
    pub depth: u8,
    /// Laid out after the other blocks.
    pub is_aside: bool,
    /// Expected to run seldom.
    pub is_cold: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// A guess about the instruction was wrong.
    Guard,
    /// The path had not run when the code was compiled.
    NewPath,
    Poll,
    Stack,
    /// Forced by the test mode.
    Flake,
}

/// What the interpreter needs to take over before an instruction.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub reason: Reason,
    pub pc: Pc,
    /// The slot of the innermost frame's base.
    pub frame: usize,
    /// The slot of the thread's top, if the instruction reads it and it has not been stored.
    pub top: Option<usize>,
    /// The slots that are not in memory, in `Graph::unsaved`.
    pub slots: Range<usize>,
}

/// Blocks are in an order in which each loop is contiguous, and only back edges go backward.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub blocks: Vec<Block>,
    pub snapshots: Vec<Snapshot>,
    pub lists: Vec<NodeId>,
    pub unsaved: Vec<(u32, NodeId)>,
    /// The first and last block of each loop, inner ones first.
    pub loops: Vec<(BlockId, BlockId)>,
}

impl Graph {
    pub fn list(&self, node: NodeId) -> &[NodeId] {
        &self.lists[self[node].list.start as usize..self[node].list.end as usize]
    }

    pub fn inputs(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self[node].inputs.iter().chain(self.list(node)).copied().filter(|&input| input != NodeId::NONE)
    }

    pub fn constant(&self, node: NodeId) -> Option<u64> {
        if let Op::Constant(bits) = self[node].op { Some(bits) } else { None }
    }

    /// The node that a snapshot reads for `node`: an exit can put on a tag by itself.
    pub fn untagged(&self, node: NodeId) -> NodeId {
        if matches!(self[node].op, Op::Tag(_)) { self[node].inputs[0] } else { node }
    }

    pub fn saved_by(&self, snapshot: SnapshotId) -> impl Iterator<Item = NodeId> {
        self.unsaved[self[snapshot].slots.clone()].iter().map(|&(_, node)| self.untagged(node))
    }
}

/// The byte offset of a slot from the frame register. Slot 0 is the outermost frame's function.
pub fn slot_offset(slot: usize) -> i32 {
    (slot as i32 - FRAME_HEADER as i32) * 8
}
