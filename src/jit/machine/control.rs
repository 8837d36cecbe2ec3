//! Lays out a unit's blocks, and makes the ways into and out of it.

use super::assembler::*;
use super::operands::Source;
use super::registers::{Allocation, Location, allocate};
use super::stubs;
use super::usage::Usage;
use crate::heap::Table;
use crate::jit::exits::{Exit, Exits, Recipe, Saved};
use crate::jit::ir::{BlockId, End, Fallback, Form, Graph, NodeId, Op, Reentry, SnapshotId, slot_offset};
use crate::vm::compiled::{DIRECT_RETURN_WORD, Pc};

/// The code starts as an interpreter handler. Compiled callers skip this many bytes.
pub const ENTRY_PROLOGUE: usize = 6;

pub struct Generated {
    pub bytes: Vec<u8>,
    pub exits: Exits,
    /// Words of `Resume` records, and the offsets in the code that they must point to.
    pub patches: Vec<(Pc, usize, usize)>,
    /// Bytes of the tables that the code does not make.
    pub avoided: usize,
}

/// A node's jump to its seldom-run part, and back.
#[derive(Clone, Copy)]
pub struct Detour {
    pub node: NodeId,
    pub start: Label,
    pub back: Label,
}

pub struct Emitter<'a> {
    pub graph: &'a Graph,
    pub allocation: Allocation,
    pub code: Assembler,
    usage: Usage,
    blocks: Vec<Label>,
    exits: Exits,
    /// The label of each snapshot's exit, once something jumps there.
    exit_labels: Vec<Option<Label>>,
    exit_order: Vec<Label>,
    detours: Vec<Detour>,
    patches: Vec<(Pc, usize, usize)>,
    reentries: Vec<(Reentry, Label)>,
    pub fallbacks: Vec<(Label, Fallback)>,
}

/// `unit` is the address that exits report.
pub fn generate(graph: &Graph, unit: usize) -> Option<Generated> {
    let (usage, mut code) = (Usage::of(graph), Assembler::default());
    let mut emitter = Emitter {
        graph,
        allocation: allocate(graph, &usage)?,
        blocks: graph.blocks.iter().map(|_| code.label()).collect(),
        code,
        usage,
        exits: Exits::default(),
        exit_labels: vec![None; graph.snapshots.len()],
        exit_order: Vec::new(),
        detours: Vec::new(),
        patches: Vec::new(),
        reentries: Vec::new(),
        fallbacks: Vec::new(),
    };
    emitter.code.copy(RBX, RSI);
    emitter.code.copy(R15, RDX);
    assert_eq!(emitter.code.position(), ENTRY_PROLOGUE);
    emitter.blocks();
    emitter.side_paths(unit);
    let tables =
        (0..graph.nodes.len() as u32).map(NodeId).filter(|&it| matches!(graph[it].op, Op::NewTable { .. }));
    let avoided = tables.filter(|&table| !emitter.usage.is_used(table)).count().min(1) * size_of::<Table>();
    Some(Generated { bytes: emitter.code.finish(), exits: emitter.exits, patches: emitter.patches, avoided })
}

impl Emitter<'_> {
    fn moves(&self, moves: &[(NodeId, NodeId)]) -> Vec<(Location, Source)> {
        let used = moves.iter().filter(|&&(phi, _)| self.usage.is_used(phi));
        let placed = used.map(|&(phi, value)| (self.location(phi), self.source(value)));
        placed.filter(|&(target, source)| source != Source::At(target)).collect()
    }

    /// Where a block leads, if it does nothing but jump forward.
    fn shortcut(&self, id: BlockId) -> Option<BlockId> {
        let block = &self.graph[id];
        let End::Jump(target, moves) = &block.end else { return None };
        let is_empty =
            block.nodes.iter().all(|&node| !self.usage.is_used(node) || self.graph[node].op == Op::Phi);
        (id.0 > 1 && *target > id && is_empty && block.reentry.is_none() && self.moves(moves).is_empty())
            .then_some(*target)
    }

    fn blocks(&mut self) {
        let graph = self.graph;
        let mut destinations: Vec<BlockId> = (0..graph.blocks.len() as u32).map(BlockId).collect();
        for index in (1..destinations.len()).rev() {
            if let Some(target) = self.shortcut(destinations[index]) {
                destinations[index] = destinations[target.index()];
            }
        }
        let mut order: Vec<BlockId> = (1..graph.blocks.len() as u32)
            .map(BlockId)
            .filter(|&id| destinations[id.index()] == id)
            .collect();
        order.sort_by_key(|&id| graph[id].is_aside || graph[id].is_cold);
        for (index, &id) in order.iter().enumerate() {
            if graph[id].depth > 0 && graph.loops.iter().any(|&(first, _)| destinations[first.index()] == id)
            {
                self.code.align(16);
            }
            if let Some(reentry) = graph[id].reentry {
                self.reenter(reentry, self.blocks[id.index()]);
            }
            self.code.bind(self.blocks[id.index()]);
            for &node in &graph[id].nodes {
                if self.usage.is_used(node) {
                    self.node(node);
                }
            }
            self.end(id, order.get(index + 1).copied(), &destinations);
        }
    }

    /// The way in that is expected falls through into the block.
    fn reenter(&mut self, reentry: Reentry, block: Label) {
        match reentry.callee {
            Some(callee) => {
                self.patches.push((reentry.record, DIRECT_RETURN_WORD, self.code.position()));
                self.code.alu_immediate(Alu::Subtract, QWORD, RBX, slot_offset(callee));
                self.reentries.push((reentry, block));
            }
            None => self.reenter_as_handler(reentry),
        }
    }

    fn reenter_as_handler(&mut self, reentry: Reentry) {
        self.patches.push((reentry.record, 1, self.code.position()));
        self.code
            .address(RBX, Operand::Memory { base: RSI, index: None, offset: -slot_offset(reentry.frame) });
        self.code.copy(R15, RDX);
    }

    fn end(&mut self, id: BlockId, next: Option<BlockId>, destinations: &[BlockId]) {
        let jump = |emitter: &mut Self, target: BlockId| {
            if Some(target) != next {
                emitter.code.jump(emitter.blocks[target.index()]);
            }
        };
        match self.graph[id].end {
            End::Open => unreachable!("the builder ends every block"),
            End::Jump(target, ref moves) => {
                self.move_all(self.moves(moves));
                jump(self, destinations[target.index()]);
            }
            End::Branch(test, passed, failed) => {
                let (passed, failed) = (destinations[passed.index()], destinations[failed.index()]);
                let (test, taken, other) =
                    if Some(passed) == next { (test.not(), failed, passed) } else { (test, passed, failed) };
                self.test(test, self.blocks[taken.index()]);
                jump(self, other);
            }
            End::Exit(snapshot) => {
                let exit = self.exit(snapshot);
                self.code.jump(exit);
            }
            End::Interpret(fallback) => self.interpret(fallback),
            End::Call(ref call) => self.call(call),
            End::Enter(entry) => self.code.jump_through(self.operand(entry)),
            End::Return { link, count } => self.return_to(link, count),
        }
    }

    fn side_paths(&mut self, unit: usize) {
        for (reentry, block) in std::mem::take(&mut self.reentries) {
            self.reenter_as_handler(reentry);
            self.code.jump(block);
        }
        for (label, fallback) in std::mem::take(&mut self.fallbacks) {
            self.code.bind(label);
            self.interpret(fallback);
        }
        std::mem::take(&mut self.detours).into_iter().for_each(|detour| self.finish_detour(detour));
        let common = self.code.here();
        self.code.constant(RCX, unit as u64);
        self.code.jump_through(Operand::Pooled(stubs::exit as *const () as u64));
        for (index, label) in std::mem::take(&mut self.exit_order).into_iter().enumerate() {
            self.code.bind(label);
            self.code.constant(RAX, index as u64);
            self.code.jump(common);
        }
    }

    pub fn detour(&mut self, node: NodeId) -> Detour {
        self.detours.push(Detour { node, start: self.code.label(), back: self.code.label() });
        self.detours[self.detours.len() - 1]
    }

    pub fn exit_of(&mut self, node: NodeId) -> Label {
        self.exit(self.graph[node].exit.expect("a guard has a snapshot"))
    }

    /// Says that the exit just made, which is a poll's, goes on here if it can.
    pub fn note_resumption(&mut self) {
        let position = self.code.position() as u32;
        self.exits.exits.last_mut().into_iter().for_each(|exit| exit.resumption = position);
    }

    fn exit(&mut self, id: SnapshotId) -> Label {
        if let Some(label) = self.exit_labels[id.index()] {
            return label;
        }
        let (label, snapshot, first) = (self.code.label(), &self.graph[id], self.exits.slots.len());
        let mut tables: Vec<(NodeId, u32)> = Vec::new();
        for &(slot, node) in &self.graph.unsaved[snapshot.slots.clone()] {
            let table = self.graph.untagged(node);
            let saved = match tables.iter().find(|&&(made, _)| made == table) {
                Some(&(_, other)) => Saved::SameAs(other),
                None if self.usage.is_virtual(table) => {
                    tables.push((table, slot));
                    self.recipe(table)
                }
                None => self.saved(node),
            };
            self.exits.slots.push((slot, saved));
        }
        self.exits.exits.push(Exit::new(snapshot, first..self.exits.slots.len()));
        self.exit_order.push(label);
        *self.exit_labels[id.index()].insert(label)
    }

    fn saved(&self, node: NodeId) -> Saved {
        let (form, source) = (self.graph[node].form, self.source(self.graph.untagged(node)));
        match (self.graph[node].op, source) {
            (Op::Tag(tag), Source::At(location)) => Saved::Address(location, tag),
            (_, Source::At(location)) if form == Form::Integer => Saved::Integer(location),
            (_, Source::At(location)) => Saved::Bits(location),
            (_, Source::Constant(bits)) if form == Form::Integer => {
                Saved::Constant((bits as i64 as f64).to_bits())
            }
            (_, Source::Constant(bits)) => Saved::Constant(bits),
        }
    }

    fn recipe(&mut self, table: NodeId) -> Saved {
        // These are the table's direct inputs, so a tag is already on.
        let direct = |node: NodeId| match self.source(node) {
            Source::At(location) => Saved::Bits(location),
            Source::Constant(bits) => Saved::Constant(bits),
        };
        let [layout, metatable, _] = self.graph[table].inputs;
        let values = self.graph.list(table).iter().map(|&value| direct(value)).collect();
        let is_list = matches!(self.graph[table].op, Op::NewTable { item_room: 1.., .. });
        let recipe = Recipe { layout: direct(layout), metatable: direct(metatable), values, is_list };
        self.exits.recipes.push(recipe);
        Saved::Table(self.exits.recipes.len() as u32 - 1)
    }
}
