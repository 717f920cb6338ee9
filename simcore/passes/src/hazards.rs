//! Finds where the warps of a block could talk through memory with no barrier between: through shared memory in any
//! way, by a store to global memory and a later load, or by atomics whose order shows.
//!
//! It is a may-analysis over the control-flow graph without its barriers' edges. Only how soon a bug shows depends on
//! it, so pointers are told apart by a guess: the variables and parameters that they were computed from.

use std::ops::BitOr;

use ir::{
    AtomicOperation, Barrier, BarrierKind, Block, BlockId, Input, Inst, Kernel, Op, Reg, Space, Special,
    Stagger, Terminator, Use,
};

use crate::Result;

/// A set of the objects that a pointer may point into, with a bit for each. Many share a bit.
type Objects = u64;

const LOCAL: Objects = 1;
const SHARED: Objects = 0xffff_fffe;
const GLOBAL: Objects = 0x7fff_ffff << 32;
/// Every access to global memory has this, since two parameters may be one pointer. It is dropped at a loop's back
/// edge, or every loop from an input to an output would count.
const ALIASED: Objects = 1 << 63;

/// Further passes over the instructions would only follow pointers around deeper loops.
const PASSES: usize = 3;

/// The objects that some code reads, writes, and updates atomically.
#[derive(Clone, Copy, Default, PartialEq)]
struct Accesses([Objects; 3]);

impl BitOr for Accesses {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }
}

impl Accesses {
    fn of(usage: Use, objects: Objects) -> Self {
        Self([Use::Read, Use::Write, Use::Atomic].map(|kind| if kind == usage { objects } else { 0 }))
    }

    /// The objects through which these could tell `later` something.
    fn inform(self, later: Self) -> Objects {
        let ([_, writes, updates], [later_reads, _, later_updates]) = (self.0, later.0);
        writes & (later_reads | later_updates) | updates & later_reads
    }

    /// Whether another warp could do these and `other` in either order, with a result that depends on it.
    fn share_with(self, other: Self) -> bool {
        (self.inform(other) | other.inform(self)) & SHARED != 0
    }

    /// Whether it matters that these come before `later`.
    fn precede(self, later: Self) -> bool {
        self.share_with(later) || (self.inform(later) | self.0[1] & later.0[1] & SHARED) != 0
    }
}

/// What one basic block does to memory.
#[derive(Clone, Copy, Default)]
struct Summary {
    accesses: Accesses,
    /// Whether two of its own accesses make a hazard.
    has_hazard: bool,
}

/// Whether it is an atomic whose result, or what it leaves in memory, depends on which warp comes first.
fn shows_order(inst: &Inst) -> bool {
    let Op::Atomic { update, returns, .. } = inst.op else { return false };
    let is_bitwise =
        matches!(update.operation, AtomicOperation::And | AtomicOperation::Or | AtomicOperation::Xor);
    let is_arithmetic =
        matches!(update.operation, AtomicOperation::Add | AtomicOperation::Min | AtomicOperation::Max);
    returns || !(is_bitwise || is_arithmetic && update.ty.is_integer())
}

/// Summarises the blocks of all functions.
fn summarise(kernel: &Kernel) -> Vec<Summary> {
    let Kernel { registers, functions, .. } = kernel;
    let mut objects: Vec<Objects> = vec![0; registers.count()];
    let (mut variables, mut parameters) = (0, 0);
    for (reg, input) in registers.inputs() {
        objects[reg.index()] = match input {
            Input::Shared(_) | Input::Special(Special::DynamicSharedStart) => {
                variables += 1;
                2 << (variables % 31)
            }
            Input::Param { bytes: 8, .. } => {
                parameters += 1;
                1 << (32 + parameters % 31)
            }
            _ => 0,
        };
    }
    functions.iter().for_each(|function| objects[function.frame_base.index()] = LOCAL);
    let of =
        |objects: &[Objects], sources: &[Reg]| sources.iter().fold(0, |all, reg| all | objects[reg.index()]);
    for _ in 0..PASSES {
        let insts = functions.iter().flat_map(|function| &function.blocks).flat_map(|block| &block.insts);
        for inst in insts.filter(|inst| inst.op.is_pure()) {
            objects[inst.dst[0].index()] |= of(&objects, &inst.src);
        }
    }
    let accesses = |inst: &Inst| {
        let effect = inst.op.effect();
        let (usage, space, sources) = match inst.op.access() {
            Some(access) if access.read_only => return None,
            Some(access) => (effect.use_of(access.space)?, access.space, &inst.src[..2]),
            None => (effect.use_of(Space::Shared)?, Space::Shared, &inst.src[..]),
        };
        let known = of(&objects, sources);
        let within = |all: Objects| if known & all == 0 { all } else { known & all };
        let objects = match space {
            Space::Shared => within(SHARED),
            Space::Generic if known & SHARED != 0 => known & SHARED,
            Space::Generic if known & LOCAL != 0 => 0,
            Space::Generic if known == 0 && variables > 0 => SHARED | GLOBAL | ALIASED,
            Space::Generic | Space::Global => within(GLOBAL) | ALIASED,
            Space::Local | Space::Const | Space::Param => 0,
        };
        Some(Accesses::of(usage, objects))
    };
    let add = |earlier: Summary, next: Accesses| Summary {
        accesses: earlier.accesses | next,
        has_hazard: earlier.has_hazard || earlier.accesses.precede(next),
    };
    let summary = |insts: &[Inst]| {
        let first = Summary { has_hazard: insts.iter().any(shows_order), ..Summary::default() };
        insts.iter().filter_map(accesses).fold(first, add)
    };
    kernel.blocks().map(|block| summary(&block.insts)).collect()
}

/// An edge along which no barrier of the whole block lies.
struct Edge {
    from: usize,
    to: usize,
    is_back_edge: bool,
}

/// The edges between the blocks of all functions, numbered in one sequence, and the blocks from which all warps set out
/// between two barriers.
fn edges(kernel: &Kernel) -> (Vec<Edge>, Vec<usize>) {
    let lengths = kernel.functions.iter().map(|function| function.blocks.len());
    let firsts: Vec<usize> =
        lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length))).collect();
    let mut returns = vec![Vec::new(); firsts.len()];
    for (function, first) in kernel.functions.iter().zip(&firsts) {
        for call in function.calls() {
            call.callees.iter().for_each(|&callee| returns[callee].push(first + call.next.index()));
        }
    }
    let (mut edges, mut starts) = (Vec::new(), vec![0]);
    for ((function, &first), returns) in kernel.functions.iter().zip(&firsts).zip(returns) {
        for (from, block) in (first..).zip(&function.blocks) {
            let is_back_edge = matches!(block.terminator, Terminator::Loop(_));
            let mut add = |to| edges.push(Edge { from, to, is_back_edge });
            match &block.terminator {
                Terminator::Sync(next) if barrier_of(block).is_some_and(is_for_all) => {
                    starts.push(first + next.index())
                }
                Terminator::Call(call) => call.callees.iter().for_each(|&callee| add(firsts[callee])),
                Terminator::Return(_) => returns.iter().copied().for_each(add),
                other => other.successors().into_iter().for_each(|BlockId(next)| add(first + next as usize)),
            }
        }
    }
    (edges, starts)
}

/// Sets each [`Block::stagger`].
pub fn run(kernel: &mut Kernel) -> Result {
    let (summaries, (edges, starts)) = (summarise(kernel), edges(kernel));
    let mut blocks = crate::blocks_of(&mut kernel.functions);
    let own: Vec<Accesses> = summaries.iter().map(|summary| summary.accesses).collect();
    let carry = |accesses: Accesses, edge: &Edge| {
        Accesses(accesses.0.map(|objects| if edge.is_back_edge { objects & !ALIASED } else { objects }))
    };
    let (forwards, backwards) =
        (Graph::new(blocks.len(), &edges, false), Graph::new(blocks.len(), &edges, true));
    let (before, after) = (forwards.gather(&own, carry), backwards.gather(&own, carry));
    // Warps that take different sides of a branch make accesses that no path joins.
    let mut intervals = vec![Accesses::default(); blocks.len()];
    starts.into_iter().for_each(|start| intervals[start] = own[start] | after[start]);
    let beside = forwards.gather(&intervals, carry);
    let has_hazard: Vec<bool> = (0..blocks.len())
        .map(|at| {
            summaries[at].has_hazard
                || before[at].precede(own[at])
                || own[at].precede(after[at])
                || own[at].share_with(beside[at])
        })
        .collect();
    let [follows, leads] = [forwards, backwards].map(|graph| graph.gather(&has_hazard, |has, _| has));
    for (at, block) in blocks.iter_mut().enumerate() {
        block.stagger = match (has_hazard[at] || follows[at] && leads[at], leads[at]) {
            (true, _) => Stagger::Within,
            (_, true) => Stagger::Before,
            _ => Stagger::Clear,
        };
    }
    // A warpgroup meets in order to run its next instruction as one.
    for ir::Function { blocks, .. } in &mut kernel.functions {
        for at in 0..blocks.len() {
            if let Terminator::Sync(next) = blocks[at].terminator
                && barrier_of(&blocks[at]).is_some_and(|barrier| barrier.kind == BarrierKind::Warpgroup)
            {
                blocks[next.index()].stagger = Stagger::Clear;
            }
        }
    }
    Ok(())
}

/// The barrier that ends a block.
fn barrier_of(block: &Block) -> Option<Barrier> {
    if let Op::Barrier { barrier } = block.insts.last()?.op { Some(barrier) } else { None }
}

fn is_for_all(barrier: Barrier) -> bool {
    barrier.plain || barrier.kind == BarrierKind::ClusterWait
}

/// The edges that leave each block, in one direction, each with the block at its other end.
struct Graph<'a>(Vec<Vec<(usize, &'a Edge)>>);

impl<'a> Graph<'a> {
    fn new(blocks: usize, edges: &'a [Edge], is_reversed: bool) -> Self {
        let mut graph = vec![Vec::new(); blocks];
        for edge in edges {
            let (from, to) = if is_reversed { (edge.to, edge.from) } else { (edge.from, edge.to) };
            graph[from].push((to, edge));
        }
        Self(graph)
    }

    /// Gives each block the union of the values of all those that have a path to it. It is the worklist algorithm.
    fn gather<T>(&self, values: &[T], carry: impl Fn(T, &Edge) -> T) -> Vec<T>
    where
        T: Copy + Default + PartialEq + BitOr<Output = T>,
    {
        let mut gathered = vec![T::default(); values.len()];
        let mut pending: Vec<usize> = (0..values.len()).filter(|&at| values[at] != T::default()).collect();
        while let Some(from) = pending.pop() {
            for &(to, edge) in &self.0[from] {
                let more = gathered[to] | carry(gathered[from] | values[from], edge);
                if std::mem::replace(&mut gathered[to], more) != more {
                    pending.push(to);
                }
            }
        }
        gathered
    }
}
