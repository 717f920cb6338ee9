//! Decides when to compile a kernel: once interpreting it has cost about as much as compiling will (the ski-rental rule).

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use exec::{Context, Phase, Program};
use ir::{BlockId, Origin};
use parking_lot::Mutex;

use crate::cfg::Behaviour;
use crate::translate::Target;
use crate::version::Version;

/// What compiling costs in all, and for each instruction, in the interpreter's warp instructions.
const FIXED_COST: u64 = 80_000;
const INSTRUCTION_COST: u64 = 1_500;
/// A launch is judged by its size once this many of its blocks have started, and taken to be at most this many times as long.
const SAMPLED_BLOCKS: u64 = 2;
const FURTHEST_FORECAST: u64 = 16;
/// After this many versions for the values of a launch, the next is for any.
const MOST_SPECIALISED: usize = 3;
/// A branch that has split no more warps than this, as at the end of an array, is compiled as a uniform one with a side exit.
const RARE_DIVERGENCES: u8 = 2;
/// A kernel keeps code for at most this many targets, and drops the oldest.
const MOST_TARGETS: usize = 32;

/// What is known of a program. All host threads share it.
pub struct Profile {
    has_run: Box<[AtomicBool]>,
    /// How often the lanes of a warp have parted at the end of each block, up to a few times.
    divergences: Box<[AtomicU8]>,
    /// The instructions of the blocks that have run.
    size: AtomicU64,
    variants: Mutex<Vec<Arc<Variant>>>,
}

/// The code of a program for one target.
pub struct Variant {
    pub target: Target,
    /// The warp instructions that have been interpreted since it was last compiled.
    heat: AtomicU64,
    /// How often it has been compiled.
    pub generation: AtomicU32,
    compiled: Mutex<Compiled>,
    /// Whether compiled code has met something that it would now be compiled differently for.
    is_stale: AtomicBool,
}

#[derive(Default)]
struct Compiled {
    /// Each has the size of the profile that it was made from. The latest is first.
    versions: Vec<(Arc<Version>, u64)>,
    has_failed: bool,
}

impl Profile {
    pub fn of(program: &Program) -> &Arc<Self> {
        let new = || Self {
            has_run: program.blocks.iter().map(|_| false.into()).collect(),
            divergences: program.blocks.iter().map(|_| 0.into()).collect(),
            size: 0.into(),
            variants: Mutex::default(),
        };
        program
            .compiled
            .get_or_init(|| Box::new(Arc::new(new())))
            .downcast_ref()
            .expect("a program has one second tier")
    }

    pub fn variant(&self, target: Target) -> Arc<Variant> {
        let mut variants = self.variants.lock();
        variants.iter().find(|variant| variant.target == target).cloned().unwrap_or_else(|| {
            let (heat, generation, compiled, is_stale) = Default::default();
            let variant = Arc::new(Variant { target, heat, generation, compiled, is_stale });
            variants.insert(0, Arc::clone(&variant));
            variants.truncate(MOST_TARGETS);
            variant
        })
    }

    pub fn note_divergence(&self, block: BlockId) {
        let count = &self.divergences[block.index()];
        if count.load(Relaxed) <= RARE_DIVERGENCES {
            count.fetch_add(1, Relaxed);
        }
    }

    fn behaviour(&self, block: BlockId) -> Behaviour {
        match (self.has_run[block.index()].load(Relaxed), self.divergences[block.index()].load(Relaxed)) {
            (false, _) => Behaviour::Unseen,
            (_, ..=RARE_DIVERGENCES) => Behaviour::Convergent,
            _ => Behaviour::Divergent,
        }
    }

    #[inline]
    pub fn note_run(&self, program: &Program, block: BlockId) {
        if !self.has_run[block.index()].load(Relaxed) && !self.has_run[block.index()].swap(true, Relaxed) {
            self.size.fetch_add(program.blocks[block.index()].instructions.len() as u64 + 1, Relaxed);
        }
    }
}

impl Variant {
    /// Gives the code that fits the running launch.
    pub fn version(&self, context: &Context<'_>) -> Option<Arc<Version>> {
        self.compiled
            .lock()
            .versions
            .iter()
            .find(|(version, _)| version.fits(context))
            .map(|(version, _)| Arc::clone(version))
    }

    /// Counts slow paths that compiling again would avoid.
    pub fn note_waste(&self, work: u64) {
        self.heat.fetch_add(work, Relaxed);
        self.is_stale.store(true, Relaxed);
    }

    /// Adds interpreted work, and compiles if that is due. With `is_eager`, it compiles all blocks at once.
    pub fn warm(&self, work: u64, is_eager: bool, profile: &Profile, context: &mut Context<'_>) {
        let (mut heat, size) = (self.heat.fetch_add(work, Relaxed) + work, profile.size.load(Relaxed));
        let (grid, generation) = (context.environment.launch.grid, self.generation.load(Relaxed));
        let started = grid.index_of(context.block);
        if generation == 0 && started >= SAMPLED_BLOCKS {
            heat = heat.saturating_mul((grid.volume() / started).min(FURTHEST_FORECAST));
        }
        let is_due = is_eager || heat >= FIXED_COST + size * INSTRUCTION_COST;
        let Some(mut compiled) = is_due.then(|| self.compiled.try_lock()).flatten() else { return };
        self.heat.store(0, Relaxed);
        let current = compiled.versions.iter().position(|(version, _)| version.fits(context));
        let is_current = |index: usize| {
            is_eager || compiled.versions[index].1 == size && !self.is_stale.swap(false, Relaxed)
        };
        if compiled.has_failed || current.is_some_and(is_current) {
            return;
        }
        current.map(|index| compiled.versions.remove(index));
        let behaviour = |block| if is_eager { Behaviour::Any } else { profile.behaviour(block) };
        context.activity.enter(Phase::Compiling);
        match Version::compile(self.target, &behaviour, compiled.versions.len() < MOST_SPECIALISED, context) {
            Some(version) => compiled.versions.insert(0, (Arc::new(version), size)),
            None => compiled.has_failed = true,
        }
        context.activity.enter(Phase::Scheduling);
        self.generation.fetch_add(1, Relaxed);
    }
}

/// What has become of a program in the JIT.
#[derive(Default)]
pub struct Summary {
    pub compilations: u32,
    /// Whether it was too large, or the host refused executable memory.
    pub has_failed: bool,
    /// The instructions for which compiled code leaves to the interpreter.
    pub interpreted: Vec<Origin>,
}

/// Gives none if the program has never run beside the JIT.
pub fn summary(program: &Program) -> Option<Summary> {
    program.compiled.get()?;
    let mut summary = Summary::default();
    for variant in Profile::of(program).variants.lock().iter() {
        let compiled = variant.compiled.lock();
        summary.compilations += variant.generation.load(Relaxed);
        summary.has_failed |= compiled.has_failed;
        summary.interpreted.extend(compiled.versions.iter().flat_map(|(version, _)| &version.interpreted));
    }
    Some(summary)
}
