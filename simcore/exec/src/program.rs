//! A kernel in the form that the interpreter runs: basic blocks of pre-decoded instructions on register slots.
//!
//! Handlers trust their operands. A program is assembled from verified IR, so that each slot lies inside [`Layout`] and has
//! the class that its handler reads or writes.

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ir::{Access, Barrier, BarrierKind, BlockId, Class, Classes, Effect, Input, Op, Origin, Spread, Stagger};
use passes::{Layout, Slot, Slots};

use super::context::{Context, Flow, Warp};
use super::exchange::Exchange;

/// Runs one instruction for some warps. Each method does the same thing with the vector instructions it names.
///
/// # Safety
/// For all methods: `instruction` holds this handler and belongs to the program that `context` was laid out
/// for, `warps` are that block's, each with some lane set, and the CPU has the instructions.
pub trait Handler: Send + Sync {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow;

    unsafe fn avx2(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        // SAFETY: the same contract.
        unsafe { self.portable(instruction, context, warps) }
    }

    unsafe fn avx512(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        // SAFETY: the same contract.
        unsafe { self.portable(instruction, context, warps) }
    }
}

pub struct Instruction {
    pub handler: Box<dyn Handler>,
    /// The sources, then the destinations.
    pub operands: Box<[Slot]>,
    /// Lanes that may be overwritten although they are inactive: all of them if the results die in this block.
    pub spare_lanes: u32,
    pub origin: Origin,
    /// A predicate, and all ones if it is negated.
    pub guard: Option<(Slot, u32)>,
    pub access: Access,
    pub definition: Box<Definition>,
}

/// An instruction's operation, with its facts from the table. The common handlers do not look at it.
pub struct Definition {
    pub op: Op,
    pub effect: Effect,
    pub spread: Spread,
    /// How many of the operands are sources.
    pub sources: usize,
    /// The class of each operand.
    pub classes: Classes,
    pub history: AccessHistory,
}

/// What has been seen of an access while it ran. The second tier chooses its code by this.
#[derive(Default)]
pub struct AccessHistory {
    /// Whether a generic address has been in local memory.
    pub was_local: Flag,
    /// Whether the lanes of a whole warp have had adjacent or equal addresses, at least in rows.
    pub was_regular: Flag,
    /// Whether a warp's last lane has had a lower address than its first.
    pub has_descended: Flag,
    /// How often one check for all its lanes has failed.
    pub failed_guards: AtomicU32,
}

/// A flag that all host threads share.
#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// It writes only once, so that the threads can all keep the cache line.
    #[inline(always)]
    pub fn set(&self) {
        if !self.is_set() {
            self.0.store(true, Relaxed);
        }
    }
}

impl Instruction {
    /// Runs it for one warp, without its guard.
    ///
    /// # Safety
    /// The context's registers have its operands, the warp is the block's and has some lane set, and the CPU has `simd`.
    #[inline]
    pub unsafe fn run(&self, simd: crate::Simd, context: &mut Context<'_>, warp: &Warp) -> Flow {
        let warps = std::slice::from_ref(warp);
        // SAFETY: the caller's promise.
        unsafe {
            match simd {
                crate::Simd::Avx512 => self.handler.avx512(self, context, warps),
                crate::Simd::Avx2 => self.handler.avx2(self, context, warps),
                crate::Simd::Portable => self.handler.portable(self, context, warps),
            }
        }
    }

    /// # Safety
    /// The instruction has that many operands.
    #[inline(always)]
    pub unsafe fn operand(&self, index: usize) -> Slot {
        debug_assert!(index < self.operands.len());
        // SAFETY: the caller's promise.
        unsafe { *self.operands.get_unchecked(index) }
    }
}

/// An instruction through which the lanes of a warp exchange words. Its first source is the member mask.
#[derive(Clone, Copy)]
pub struct Collective {
    /// Lanes at different instructions meet if this is the same.
    pub meeting: u32,
    pub exchange: Exchange,
}

impl Collective {
    pub(crate) fn new(meeting: u32, exchange: Exchange) -> Self {
        Self { meeting, exchange }
    }
}

#[derive(Clone, Copy)]
pub enum WaitKind {
    Collective(Collective),
    Barrier(Barrier),
}

/// An instruction at which lanes may have to park. All its operands are words.
pub struct Wait {
    pub kind: WaitKind,
    pub op: Op,
    pub sources: Box<[Slot]>,
    pub results: Box<[Slot]>,
    /// What a collective with results does, if nobody has to be waited for.
    pub instruction: Option<Instruction>,
    pub next: BlockId,
    pub origin: Origin,
}

impl Wait {
    /// Whether its lanes wait for the others, and do not only arrive.
    pub fn holds_back(&self) -> bool {
        !matches!(self.kind, WaitKind::Barrier(Barrier { kind: BarrierKind::Arrive, .. }))
    }
}

pub enum Exit {
    Jump(BlockId),
    Branch {
        predicate: Slot,
        if_set: BlockId,
        if_clear: BlockId,
    },
    /// An indexed branch, an indirect call or a return. The cases are sorted.
    Switch {
        selector: Slot,
        cases: Box<[(u32, BlockId)]>,
        complaint: &'static str,
    },
    Wait(Box<Wait>),
    Loop {
        header: BlockId,
        number: u32,
    },
    End,
}

pub struct BasicBlock {
    pub instructions: Box<[Instruction]>,
    pub exit: Exit,
    pub origin: Origin,
    /// How many PTX instructions it stands for.
    pub weight: u32,
    pub stagger: Stagger,
}

/// Registers to set before the code runs: the inputs first, then what is computed from them.
#[derive(Default)]
pub struct Prologue {
    pub inputs: Vec<(Slot, Class, Input)>,
    pub instructions: Vec<Instruction>,
}

/// Blocks are numbered so that running the lowest one first makes lanes reconverge: callees come before their
/// callers, a function's blocks are in topological order, and each loop is contiguous with its back edge last.
pub struct Program {
    pub blocks: Vec<BasicBlock>,
    pub entry: BlockId,
    pub loops: u32,
    pub layout: Layout,
    pub per_launch: Prologue,
    pub per_block: Prologue,
    /// Inputs that differ between the threads of a block.
    pub per_thread: Prologue,
    /// Where dynamic shared memory starts.
    pub shared_bytes: u32,
    /// The shared memory that is kept for NVIDIA's own device code, which expects zeros there.
    pub reserved_shared: Range<u32>,
    /// Whether some block is [`Stagger::Within`].
    pub staggers: bool,
    /// The local memory of each thread that is laid out beforehand.
    pub local_bytes: u32,
    /// The stack that recursive functions need for being entered once each.
    pub stack_allowance: u32,
    /// Whether it has a loop, and an instruction with which one block could wait for another.
    pub polls: bool,
    /// Whether it could reach the shared memory of other blocks. Only then do its shared addresses hold a rank.
    pub clustered: bool,
    /// Whether it calls the device runtime.
    pub calls_runtime: bool,
    /// How many 32-bit registers a thread needs at most, and the most of those that are live at the end of a basic block.
    pub words_in_use: u32,
    pub lasting_words: u32,
    /// The IR that it was assembled from, the slots of its registers, and the first block of each of its functions.
    pub ir: ir::Kernel,
    pub slots: Slots,
    pub first_blocks: Vec<BlockId>,
    /// It is set if an observer watches the program, and says of each block whether that must hear of it from compiled code.
    pub observed: OnceLock<Box<[bool]>>,
    /// What the second tier keeps with the program.
    pub compiled: OnceLock<Box<dyn Any + Send + Sync>>,
}
