//! How a second tier takes over the running of basic blocks.
//!
//! The scheduler is generic over its [`Executor`], so that a visit of a basic block costs no virtual call. A [`Tier`] is asked
//! once for each run of a thread block, and starts the scheduler with its own executor.

use std::ops::Range;

use ir::BlockId;

use crate::block::{Block, Tools};
use crate::schedule::Pause;
use crate::{BasicBlock, Context, Isa, Program, Stop, Warp, execute};

/// A block, and who is about to run it.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub program: &'a Program,
    pub at: BlockId,
    pub block: &'a BasicBlock,
    pub warps: &'a [Warp],
    /// False only if all the warps are whole.
    pub is_masked: bool,
    pub has_fuel: bool,
    /// The lowest block at which other lanes of the group can run.
    pub horizon: Option<BlockId>,
}

/// Whole warps that have left a route.
pub struct Departure {
    pub leap: Leap,
    /// A bit for each, by its index in the block.
    pub warps: u32,
}

/// Where some warps are after some basic blocks.
#[derive(Clone, Copy)]
pub struct Leap {
    /// The block whose exit is still to be taken.
    pub last: BlockId,
    /// The weight of the blocks up to that one, without those that only some lanes entered.
    pub weight: u32,
}

/// Runs basic blocks for the scheduler.
///
/// # Safety
/// It must leave registers and memory as the interpreter would, and name only blocks and warps of the visit's own.
pub unsafe trait Executor {
    /// Whether it is for hosts with AVX2 alone.
    const NEEDS_AVX2: bool;

    /// Is called before the first visit of each run of a thread block.
    fn enter(&mut self, context: &Context<'_>);

    /// Runs a block's instructions, and perhaps those of later blocks. Says how far the warps got that have not departed.
    ///
    /// # Safety
    /// As for [`execute`], and the block is that of the program which the executor was made for.
    unsafe fn execute<I: Isa>(&mut self, visit: Visit<'_>, context: &mut Context<'_>) -> Result<Leap, Stop>;

    /// The warps that left on the way, which the scheduler takes after each visit.
    fn departures(&mut self) -> Option<&mut Vec<Departure>>;
}

pub struct Interpreter;

// SAFETY: it is the interpreter.
unsafe impl Executor for Interpreter {
    const NEEDS_AVX2: bool = false;

    #[inline(always)]
    fn enter(&mut self, _: &Context<'_>) {}

    #[inline(always)]
    unsafe fn execute<I: Isa>(&mut self, visit: Visit<'_>, context: &mut Context<'_>) -> Result<Leap, Stop> {
        // SAFETY: the caller's promise.
        unsafe { execute::<I>(&visit.block.instructions, context, visit.warps) }?;
        Ok(Leap { last: visit.at, weight: visit.block.weight })
    }

    #[inline(always)]
    fn departures(&mut self) -> Option<&mut Vec<Departure>> {
        None
    }
}

/// A host thread's use of a second tier.
///
/// # Safety
/// After `start_slice`, it must use no memory that it found in an earlier time slice.
pub unsafe trait Tier {
    fn start_slice(&mut self);

    fn run(&mut self, block: BlockRun<'_, '_>) -> RunResult;

    /// The warp instructions since the last call that no [`Leap`] has counted.
    fn take_uncounted(&mut self) -> u64;
}

/// A thread block that is about to run, until it ends, waits, or has used up its time slice.
pub struct BlockRun<'r, 'a> {
    pub(crate) block: &'r mut Block,
    pub(crate) tools: &'r mut Tools<'a>,
    pub(crate) followers: &'r mut Range<u64>,
}

/// How a [`BlockRun`] has ended.
pub struct RunResult(pub(crate) Result<(Pause, bool), Stop>);

impl<'a> BlockRun<'_, 'a> {
    #[inline]
    pub fn program(&self) -> &'a Program {
        &self.tools.environment.kernel.program
    }

    #[inline]
    pub fn with<E: Executor>(self, executor: &mut E) -> RunResult {
        // SAFETY: only `Block::run` makes one, of a block that it has set up.
        RunResult(unsafe { self.block.run_on(self.tools, self.followers, executor) })
    }
}
