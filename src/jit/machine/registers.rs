//! Register allocation by linear scan. A value has one place for its whole life, which is short,
//! since none outlives a call. When registers run out, the least densely used lives in memory.

use super::assembler::Register;
use super::usage::Usage;
use crate::jit::ir::{End, Form, Graph, Node, NodeId, Op};

/// The VM's area for compiled code: a word for each general and SSE register, then the spills.
pub const SAVED_WORDS: usize = 160;
const FIRST_SPILL: u8 = 32;

/// Those that a helper keeps come first.
const GENERAL: [u8; 10] = [5, 12, 13, 14, 6, 7, 8, 9, 10, 11];
const FLOATS: [u8; 14] = [18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31];

/// A register or a spill slot, as the index of its word in the saved area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location(pub u8);

impl Location {
    pub const NOWHERE: Self = Self(u8::MAX);

    pub fn register(self) -> Option<Register> {
        (self.0 < FIRST_SPILL).then_some(Register(self.0 % 16))
    }

    pub fn is_float_register(self) -> bool {
        (16..FIRST_SPILL).contains(&self.0)
    }

    fn survives_helpers(self) -> bool {
        self.0 >= FIRST_SPILL || GENERAL[..4].contains(&self.0)
    }
}

/// Times count two for each node: inputs are read at the first, and the result appears at the second.
#[derive(Clone, Copy, Default)]
struct Life {
    start: u32,
    end: u32,
    weight: u32,
}

pub struct Allocation {
    pub locations: Vec<Location>,
    /// Loads that their only user does as a memory operand.
    pub folded: Vec<bool>,
    /// For each node that may call a helper: the registers to save, as bits by location.
    pub saved: Vec<u32>,
}

/// Whether `user`, which directly follows `load`, can read memory in its place.
fn can_fold(graph: &Graph, load: NodeId, user: Option<NodeId>, end: &End) -> bool {
    let Op::Load(place) = graph[load].op else { return false };
    let (op, inputs) = match (user, end) {
        (Some(user), _) => (graph[user].op, graph[user].inputs),
        (None, End::Branch(test, ..)) => {
            (Op::Guard(test.condition, true), [test.left, test.right, NodeId::NONE])
        }
        _ => return false,
    };
    use crate::jit::ir::Condition::*;
    let small = |node| graph.constant(node).is_some_and(|bits| bits < 128);
    match op {
        Op::Guard(Equal | Below, _) => inputs[0] == load && (place.width == 8 || small(inputs[1])),
        Op::Guard(HasBits(bits), _) => inputs[0] == load && (place.width >= 4 || bits < 256),
        Op::CallIf(..) => inputs[0] == load,
        Op::BitsToFloat => inputs[0] == load,
        _ => false,
    }
}

struct Lives {
    lives: Vec<Life>,
    /// Nodes with a result, in order of their start.
    order: Vec<NodeId>,
    /// A node whose register this one would like.
    hints: Vec<NodeId>,
    calls: Vec<(u32, NodeId)>,
}

fn measure(graph: &Graph, usage: &Usage, folded: &mut [bool]) -> Lives {
    let (mut lives, mut hints) =
        (vec![Life::default(); graph.nodes.len()], vec![NodeId::NONE; graph.nodes.len()]);
    let (mut order, mut calls, mut spans, mut time) = (Vec::new(), Vec::new(), vec![(0, 0)], 2);
    for block in &graph.blocks[1..] {
        let (first, weight) = (time, if block.is_cold { 1 } else { 4u32 << (3 * block.depth.min(6)) });
        let touch = |lives: &mut [Life], folded: &[bool], node: NodeId, time: u32, weight: u32| {
            let parts =
                if folded[node.index()] { graph[node].inputs } else { [node, NodeId::NONE, NodeId::NONE] };
            for life in parts.map(NodeId::index) {
                lives[life].end = lives[life].end.max(time);
                lives[life].weight = lives[life].weight.saturating_add(weight);
            }
        };
        let mut nodes = block.nodes.iter().copied().filter(|&node| usage.is_used(node)).peekable();
        while let Some(node) = nodes.next() {
            if usage.is_used_once(node) && can_fold(graph, node, nodes.peek().copied(), &block.end) {
                folded[node.index()] = true;
                continue;
            }
            let Node { op, form, exit, inputs, .. } = graph[node];
            let calls_helper =
                matches!(op, Op::Call(_) | Op::Compute(_) | Op::CallIf(..) | Op::NewTable { .. });
            // A table's inputs are read after it has been allocated.
            let read = time + u32::from(matches!(op, Op::NewTable { .. }));
            graph.inputs(node).for_each(|input| touch(&mut lives, folded, input, read, weight));
            exit.into_iter().for_each(|id| {
                usage.for_each_saved(graph, id, |it| touch(&mut lives, folded, it, time + 1, 0))
            });
            if calls_helper {
                calls.push((time, node));
            }
            if form != Form::Nothing {
                // All phis of a block appear together.
                let start = if op == Op::Phi { first } else { time + 1 };
                let life = &mut lives[node.index()];
                *life = Life { start, end: time + 1, weight: life.weight.saturating_add(weight) };
                order.push(node);
                if hints[node.index()] == NodeId::NONE {
                    hints[node.index()] = inputs[0];
                }
            }
            time += 2;
        }
        block.end.for_each_input(|input| touch(&mut lives, folded, input, time, weight));
        match &block.end {
            End::Exit(id) => {
                usage.for_each_saved(graph, *id, |node| touch(&mut lives, folded, node, time, 0))
            }
            End::Jump(_, moves) => {
                for &(phi, value) in moves.iter().filter(|&&(phi, _)| usage.is_used(phi)) {
                    touch(&mut lives, folded, value, time, weight);
                    lives[phi.index()].weight = lives[phi.index()].weight.saturating_add(weight);
                    let (later, earlier) =
                        if lives[phi.index()].start == 0 { (phi, value) } else { (value, phi) };
                    if !block.is_cold && graph.constant(value).is_none() {
                        hints[later.index()] = earlier;
                    }
                }
            }
            _ => {}
        }
        spans.push((first, time));
        time += 2;
    }
    for &(first, last) in &graph.loops {
        let (start, end) = (spans[first.index()].0, spans[last.index()].1);
        for node in &order[..order.partition_point(|node| lives[node.index()].start < start)] {
            let life = &mut lives[node.index()];
            if life.end >= start {
                life.end = life.end.max(end + 1);
            }
        }
    }
    Lives { lives, order, hints, calls }
}

/// `None` if the values do not fit the spill area.
pub fn allocate(graph: &Graph, usage: &Usage) -> Option<Allocation> {
    let mut folded = vec![false; graph.nodes.len()];
    let Lives { lives, order, hints, calls } = measure(graph, usage, &mut folded);
    let mut locations = vec![Location::NOWHERE; graph.nodes.len()];
    (locations[NodeId::FRAME.index()], locations[NodeId::VM.index()]) = (Location(3), Location(15));
    let (mut holders, mut spilled) = ([NodeId::NONE; 32], Vec::new());
    for &node in &order {
        let life = lives[node.index()];
        let class: &[u8] = if graph[node].form == Form::Float { &FLOATS } else { &GENERAL };
        let holder = |register: u8| lives[holders[usize::from(register)].index()];
        let is_free = |register: &u8| {
            holders[usize::from(*register)] == NodeId::NONE || holder(*register).end < life.start
        };
        let next_call = calls.get(calls.partition_point(|&(time, _)| time < life.start));
        let hinted =
            Some(locations[hints[node.index()].index()].0).filter(|it| class.contains(it) && is_free(it));
        let free = match next_call {
            Some(&(time, _)) if time < life.end => class.iter().copied().find(is_free),
            _ => class.iter().copied().rev().find(is_free),
        };
        let cheapest = || {
            // A short life frees its register soon, so it is worth more for each use.
            let cost = |life: Life| (u64::from(life.weight) << 10) / u64::from(life.end - life.start + 24);
            class
                .iter()
                .copied()
                .min_by_key(|&it| cost(holder(it)))
                .filter(|&it| cost(holder(it)) < cost(life))
        };
        let Some(register) = hinted.or(free).or_else(cheapest) else {
            spilled.push(node);
            continue;
        };
        if !is_free(&register) {
            spilled.push(holders[usize::from(register)]);
        }
        (holders[usize::from(register)], locations[node.index()]) = (node, Location(register));
    }
    spilled.sort_unstable_by_key(|node| lives[node.index()].start);
    let mut busy_until = [0; SAVED_WORDS - FIRST_SPILL as usize];
    for node in spilled {
        let slot = busy_until.iter().position(|&end| end < lives[node.index()].start)?;
        (busy_until[slot], locations[node.index()]) =
            (lives[node.index()].end, Location(FIRST_SPILL + slot as u8));
    }
    let mut saved = vec![0; graph.nodes.len()];
    for node in order.iter().filter(|node| !locations[node.index()].survives_helpers()) {
        let life = lives[node.index()];
        let later = &calls[calls.partition_point(|&(time, _)| time < life.start)..];
        for (_, call) in later.iter().take_while(|&&(time, _)| time < life.end) {
            saved[call.index()] |= 1 << locations[node.index()].0;
        }
    }
    Some(Allocation { locations, folded, saved })
}
