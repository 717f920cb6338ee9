//! What the scheduler asks of a second tier, which runs whole warps in compiled code.
//!
//! A warp is *imported* with its live registers, runs until it waits, exits or takes a side exit, and is *exported* again. While
//! all the warps of a block are imported, they pass plain barriers without being exported.

use ir::BlockId;
use record::TraceBuffer;

use crate::{Context, Kernel, Observer, Program, Stop};

/// Where some lanes of a warp are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// They are about to run this block.
    Before(BlockId),
    /// They have run this block but for its last instruction, at which they wait.
    Waiting(BlockId),
    /// They are about to run this instruction of the block, which an observer has not let pass.
    Within(BlockId, u32),
}

impl Position {
    pub fn block(self) -> BlockId {
        let (Self::Before(block) | Self::Waiting(block) | Self::Within(block, _)) = self;
        block
    }
}

/// Why a warp has gone back to the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideExit {
    /// What comes next was not compiled.
    Uncompiled,
    OutOfFuel,
    /// Its loop keeps polling the same values.
    Spinning,
}

/// Some warps of a block, in the order in which they run. It is in a form that compiled code can walk.
pub struct Sequence {
    pub(crate) warps: [u8; 33],
    len: usize,
}

impl Sequence {
    /// It follows the last warp.
    pub const END: u8 = u8::MAX;

    pub(crate) fn of(warp: usize) -> Self {
        let mut warps = [Self::END; _];
        warps[0] = warp as u8;
        Self { warps, len: 1 }
    }

    #[inline]
    pub(crate) fn end_at(&mut self, len: usize) {
        (self.warps[len], self.len) = (Self::END, len);
    }

    /// There is at least one, and [`Self::END`] is in the byte after them.
    #[inline]
    pub fn warps(&self) -> &[u8] {
        &self.warps[..self.len]
    }

    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.warps.as_ptr()
    }
}

/// How a run of some warps has ended.
#[derive(Clone, Copy)]
pub enum Interval {
    /// The warps with a bit in `arrived` are at a plain barrier, and the others have exited.
    Ended {
        arrived: u32,
        is_one_barrier: bool,
    },
    /// The warp at this position in the order has taken a side exit, and those after it have not run.
    Left(u8, SideExit),
    Faulted,
}

/// A host thread's use of a second tier.
///
/// # Safety
/// It must leave registers and memory as the interpreter would, and name only blocks of the running program. After
/// `end_slice`, it must use no memory that it found in an earlier time slice.
///
/// Each unsafe method requires the context that `enter` was last given, and warps of that block.
#[expect(clippy::missing_safety_doc, reason = "all methods have the contract above")]
pub unsafe trait Tier {
    /// Ends a time slice, and hands over what it has counted for coverage and for the trace.
    fn end_slice(&mut self, kernel: &Kernel, buffer: Option<&mut TraceBuffer>);

    /// Is called each time that a thread block starts or resumes on this worker.
    fn enter(&mut self, context: &mut Context<'_>);

    /// Notes that the interpreter runs a basic block, for that many warp instructions.
    fn profile(&mut self, program: &Program, block: BlockId, work: u32);

    /// Notes that the lanes of a warp have gone different ways at the end of a block.
    fn profile_divergence(&mut self, block: BlockId);

    /// Tells whether compiled code can start at a block, and first compiles if the kernel has become hot. No warp may be imported.
    unsafe fn has_entry(&mut self, block: BlockId, context: &mut Context<'_>) -> bool;

    /// Takes over a warp, whose live lanes are before these blocks, the lowest first. It may decline.
    unsafe fn import(&mut self, warp: usize, lanes: &[(BlockId, u32)], context: &mut Context<'_>) -> bool;

    /// Takes over all the warps of a thread block, which are at the kernel's entry. It declines if a loop leads there.
    unsafe fn restart(&mut self, context: &mut Context<'_>) -> bool;

    /// Runs imported warps one after another, and takes the warp instructions off `fuel`. A warp at a barrier passes it.
    unsafe fn run(
        &mut self,
        order: &Sequence,
        fuel: &mut i64,
        context: &mut Context<'_>,
        observer: Option<&mut dyn Observer>,
    ) -> Interval;

    /// Gives the block at whose barrier an imported warp has just arrived, and its live lanes.
    unsafe fn arrival(&mut self, warp: usize) -> (BlockId, u32);

    /// Gives the fault with which a run has just ended.
    fn take_fault(&mut self) -> Stop;

    /// Gives an imported warp back, and tells `place` where its live lanes are. If it is at a barrier, it `has_passed` that or waits.
    unsafe fn export(
        &mut self,
        warp: usize,
        has_passed: bool,
        context: &mut Context<'_>,
        place: &mut dyn FnMut(Position, u32),
    );
}
