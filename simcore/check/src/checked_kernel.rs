//! Holds a kernel that is lowered for checking, and interns its call stacks, as the sanitizers' stack depot does.

use std::sync::Arc;

use exec::{BasicBlock, Exit, Kernel, WaitKind};
use ir::{BlockId, Location, Origin, VariableLayout};
use launch::{Dim3, Launch};
use memory::Memory;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Site;
use crate::explain;
use crate::volatile::{self, Role};

/// Identifies an instruction with its callers. For an instruction in the kernel's own body, it is the origin's number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StackId(u32);

const CALLED: u32 = 1 << 31;

#[derive(Default)]
struct StackDepot {
    /// The innermost instruction of each stack, and the stack of its caller.
    all: Vec<(Origin, StackId)>,
    known: FxHashMap<(Origin, StackId), StackId>,
}

impl StackDepot {
    fn chain(&self, stack: StackId) -> impl Iterator<Item = (StackId, Origin)> {
        let called = |StackId(number)| (number & CALLED != 0).then(|| self.all[(number ^ CALLED) as usize]);
        let depot = std::iter::successors(Some(stack), move |&stack| Some(called(stack)?.1));
        depot.map(move |stack| (stack, called(stack).map_or(Origin(stack.0), |(origin, _)| origin)))
    }
}

/// Says what follows if a basic block is the last in which a thread did something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Convergence {
    /// The block does nothing.
    Neutral,
    /// Threads may leave a loop at different iterations.
    InLoop,
    /// Threads that end after the block have reconverged.
    Reconverged,
}

pub struct CheckedKernel {
    pub kernel: Arc<Kernel>,
    pub(crate) variables: VariableLayout,
    pub(crate) memory: Arc<Memory>,
    /// The origins of the barriers at which all threads must be at the same instruction.
    aligned_barriers: FxHashSet<Origin>,
    volatile_roles: FxHashMap<Origin, Role>,
    /// This has an entry for each basic block.
    convergence_by_block: Vec<Convergence>,
    /// Whether the kernel has a barrier or a collective.
    pub waits: bool,
    depot: Mutex<StackDepot>,
}

impl CheckedKernel {
    pub fn new(kernel: Arc<Kernel>, variables: VariableLayout, memory: Arc<Memory>) -> Self {
        let blocks = &kernel.program.blocks;
        let mut convergence_by_block = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            let works = block.instructions.iter().any(|instruction| {
                let op = &instruction.definition.op;
                !(op.is_copy() || op.is_counter() || op.is_marker() || instruction.operands.is_empty())
            });
            let decides = matches!(block.exit, Exit::Branch { .. } | Exit::Wait(_));
            convergence_by_block.push(if works || decides {
                Convergence::Reconverged
            } else {
                Convergence::Neutral
            });
            if let Exit::Loop { header, .. } = block.exit {
                let inside = convergence_by_block[header.index()..=index].iter_mut();
                inside
                    .filter(|convergence| **convergence != Convergence::Neutral)
                    .for_each(|convergence| *convergence = Convergence::InLoop);
            }
        }
        let waits = blocks.iter().any(|block| matches!(block.exit, Exit::Wait(_)));
        let aligned = |block: &BasicBlock| match &block.exit {
            Exit::Wait(wait) if matches!(wait.kind, WaitKind::Barrier(barrier) if barrier.aligned) => {
                Some(wait.origin)
            }
            _ => None,
        };
        let aligned_barriers = blocks.iter().filter_map(aligned).collect();
        Self {
            volatile_roles: volatile::roles(&kernel.program.ir),
            kernel,
            variables,
            memory,
            aligned_barriers,
            convergence_by_block,
            waits,
            depot: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn convergence(&self, block: BlockId) -> Convergence {
        self.convergence_by_block[block.index()]
    }

    pub(super) fn last_origin(&self, block: BlockId) -> Origin {
        let block = &self.kernel.program.blocks[block.index()];
        let last = block.instructions.last().filter(|_| !matches!(block.exit, Exit::Branch { .. }));
        last.map_or(block.origin, |instruction| instruction.origin)
    }

    pub(super) fn is_aligned_barrier(&self, origin: Origin) -> bool {
        self.aligned_barriers.contains(&origin)
    }

    #[inline]
    pub(super) fn role_of(&self, origin: Origin) -> Option<Role> {
        self.volatile_roles.get(&origin).copied()
    }

    /// Gives the innermost instruction of a stack.
    pub(super) fn origin_of(&self, stack: StackId) -> Origin {
        self.depot.lock().chain(stack).next().expect("a chain starts with its own stack").1
    }

    /// Interns the stack of an instruction. A recursion is cut to its outermost call, so that the number of stacks is
    /// bounded.
    #[inline]
    pub(super) fn stack(&self, origin: Origin, caller: Option<StackId>) -> StackId {
        let Some(caller) = caller else { return StackId(origin.0) };
        let depot = &mut *self.depot.lock();
        if let Some(&known) = depot.known.get(&(origin, caller)) {
            return known;
        }
        let outer = depot.chain(caller).find(|&(_, other)| other == origin).map(|(outer, _)| outer);
        let stack = outer.unwrap_or_else(|| {
            depot.all.push((origin, caller));
            StackId(CALLED | (depot.all.len() as u32 - 1))
        });
        depot.known.insert((origin, caller), stack);
        stack
    }

    pub(super) fn locate(&self, stack: StackId) -> Location {
        let depot = self.depot.lock();
        let mut locations = depot.chain(stack).map(|(_, origin)| self.kernel.module.locate(origin));
        let mut innermost = locations.next().expect("a chain starts with its spot");
        innermost.source.extend(locations.flat_map(|caller| caller.source));
        innermost
    }
}

/// The kernel and the dimensions of a launch, which are enough to name its threads.
#[derive(Clone)]
pub struct CheckedGrid {
    pub checked: Arc<CheckedKernel>,
    pub block: Dim3,
    /// The size of a cluster, in blocks.
    pub cluster: Dim3,
    /// The size of the grid, in clusters.
    pub clusters: Dim3,
}

impl CheckedGrid {
    pub fn new(checked: Arc<CheckedKernel>, launch: &Launch) -> Self {
        let cluster = launch.cluster_shape();
        Self {
            checked,
            block: launch.block,
            cluster,
            clusters: launch.grid.zip(cluster, |all, each| all / each),
        }
    }

    pub fn blocks(&self) -> u64 {
        self.clusters.volume().saturating_mul(self.cluster.volume())
    }

    /// Returns a block's position in the grid. Blocks are numbered by cluster, and then by rank.
    pub fn position(&self, block: u64) -> Dim3 {
        let (cluster, rank) = (block / self.cluster.volume(), block % self.cluster.volume());
        let first = self.clusters.position(cluster).zip(self.cluster, |position, size| position * size);
        first.zip(self.cluster.position(rank), |first, within| first + within)
    }

    pub fn site(&self, stack: StackId, block: u64, thread: u32) -> Site {
        let (name, location) = (&self.checked.kernel.info.name, self.checked.locate(stack));
        explain::site_in_kernel(name, location, self.position(block), self.block.position(thread.into()))
    }
}
