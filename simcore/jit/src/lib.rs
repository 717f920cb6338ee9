//! The second tier: compiles hot basic blocks to AVX2 or AVX-512 code that works on the interpreter's state.
//!
//! `scout` finds the `route` from a block, and makes a `forecast` of where each access goes. The `course` is the part
//! that is compiled, and `plan` cuts it into regions. `translate`, with `recipe`, `access` and `guard`, makes a `graph`
//! of each. `rows`, `defer` and `interleave` improve that, and `x86` emits it. Scheduling, rare instructions and all
//! errors stay the interpreter's.

mod access;
mod course;
mod defer;
mod forecast;
mod graph;
mod guard;
mod instruction;
mod interleave;
mod plan;
mod recipe;
mod route;
mod rows;
mod scout;
mod site;
mod translate;
mod vector;
mod version;
mod workspace;
mod x86;

use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::{ptr, slice};

use exec::{
    BlockRun, Context, Departure, Executor, Interpreter, Isa, Leap, Program, RunResult, Simd, Stop, Tier,
    Visit, execute,
};
use ir::WARP;
use parking_lot::Mutex;

use self::forecast::Forecast;
use self::scout::Survey;
use self::translate::Constants;
use self::version::{Step, Version};
use self::workspace::Workspace;

/// A block is compiled once it has run for this many warps, and for [`HOT_INSTRUCTIONS`] more warp instructions. By
/// then the interpreter has taken several times as long as compiling will.
const HOT_WARPS: usize = 1024;
const HOT_INSTRUCTIONS: usize = 16_384;
/// A block whose forecasts have failed this often leaves its accesses to the interpreter.
const MOST_VERSIONS: usize = 8;

/// How often a doubtful route is dropped for that of the next visit.
const MOST_DOUBTS: u32 = 2;

/// What runs basic blocks. Results are the same with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// The interpreter, and compiled code for those that are hot.
    #[default]
    Auto,
    Interpreter,
    /// Compiled code for all, where the CPU allows any.
    Jit,
}

/// What has been compiled of a program. All host threads share it.
struct Code {
    /// Each basic block has a variant for whole warps, and one for any.
    blocks: Box<[[Variant; 2]]>,
    constants: Constants,
}

impl Code {
    fn of(program: &Program) -> &Self {
        let new = || Self {
            blocks: program.blocks.iter().map(|_| Default::default()).collect(),
            constants: Constants::default(),
        };
        program
            .compiled
            .get_or_init(|| Box::new(new()))
            .downcast_ref()
            .expect("a program has one second tier")
    }
}

#[derive(Default)]
struct Variant {
    /// One of the history's versions, or null.
    current: AtomicPtr<Version>,
    /// How many warps have been interpreted since there was one.
    heat: AtomicU32,
    history: Mutex<Option<Box<History>>>,
}

#[derive(Default)]
struct History {
    survey: Option<Survey>,
    doubts: u32,
    /// Other threads may be running old ones, so all stay until the program goes.
    versions: Vec<Arc<Version>>,
}

/// A host thread's use of the JIT.
pub struct Jit {
    part_lanes: usize,
    /// Whether it compiles every block at once.
    is_eager: bool,
    workspace: Box<Workspace>,
    /// For the scheduler to take after each visit.
    departures: Vec<Departure>,
}

impl Jit {
    /// Gives none if only the interpreter is to run.
    pub fn tier(engine: Engine, simd: Simd) -> Option<Box<dyn Tier>> {
        let part_lanes = match (engine, simd.min(Simd::best())) {
            (Engine::Interpreter, _) | (_, Simd::Portable) => return None,
            (_, Simd::Avx2) => 8,
            (_, Simd::Avx512) => 16,
        };
        Some(Box::new(Self {
            part_lanes,
            is_eager: engine == Engine::Jit,
            workspace: Workspace::new(),
            departures: Vec::new(),
        }))
    }
}

// SAFETY: the workspace forgets its windows.
unsafe impl Tier for Jit {
    fn start_slice(&mut self) {
        self.workspace.forget();
        self.departures.clear();
    }

    fn run(&mut self, block: BlockRun<'_, '_>) -> RunResult {
        let code = Code::of(block.program());
        block.with(&mut Running { jit: self, code })
    }

    fn take_uncounted(&mut self) -> u64 {
        std::mem::take(&mut self.workspace.executed_aside)
    }
}

/// A host thread's JIT, while it runs one program.
struct Running<'a> {
    jit: &'a mut Jit,
    code: &'a Code,
}

// SAFETY: compiled code makes the interpreter's checks, and the tests of the tiers compare their results.
unsafe impl Executor for Running<'_> {
    const NEEDS_AVX2: bool = true;

    #[inline(always)]
    fn enter(&mut self, context: &Context<'_>) {
        (self.jit.workspace.shared, self.jit.workspace.params) = (context.shared, context.params);
    }

    /// It runs the block in whichever tier is due.
    #[inline(always)]
    unsafe fn execute<I: Isa>(&mut self, visit: Visit<'_>, context: &mut Context<'_>) -> Result<Leap, Stop> {
        let variant = &self.code.blocks[visit.at.index()][usize::from(visit.is_masked)];
        // SAFETY: the caller's promise, and a version lives as long as its program.
        unsafe {
            match variant.current.load(Ordering::Acquire).as_ref() {
                Some(version) if visit.has_fuel || !version.may_repeat => {
                    self.jit.run_version::<I>(version, variant, visit, context)
                }
                None if (self.jit.is_eager || variant.becomes_hot(visit)) && visit.has_fuel => {
                    // A copy, so that only this path needs it in memory.
                    self.jit.promote::<I>(variant, &self.code.constants, Visit { ..visit }, context)
                }
                _ => Interpreter.execute::<I>(visit, context),
            }
        }
    }

    #[inline(always)]
    fn departures(&mut self) -> Option<&mut Vec<Departure>> {
        Some(&mut self.jit.departures)
    }
}

impl Jit {
    #[inline(always)]
    unsafe fn run_version<I: Isa>(
        &mut self,
        version: &Version,
        variant: &Variant,
        visit: Visit<'_>,
        context: &mut Context<'_>,
    ) -> Result<Leap, Stop> {
        let workspace = &mut *self.workspace;
        workspace.departed = 0;
        for step in &version.steps {
            // SAFETY: as for `execute`, and the version is the one for this visit.
            unsafe {
                match step {
                    Step::Interpreted(bookmark) => {
                        let instruction = bookmark.find(visit.program).expect("it is in the course");
                        execute::<I>(slice::from_ref(instruction), context, visit.warps)?;
                    }
                    Step::Compiled(function, sites) => {
                        workspace.run(function, sites, version.part_lanes, context, visit.warps)?
                    }
                }
            }
        }
        if workspace.departed != 0 {
            for (&leap, warps) in version.forks.iter().zip(&mut workspace.departures) {
                self.departures
                    .extend((*warps != 0).then(|| Departure { leap, warps: std::mem::take(warps) }));
            }
        }
        workspace.credit += (version.instructions * visit.warps.len()) as i64;
        if workspace.culprit.is_some() {
            variant.retire(version, workspace.culprit.take());
        }
        Ok(version.leap)
    }

    /// Scouts the block's route, and compiles it.
    #[inline(never)]
    unsafe fn promote<I: Isa>(
        &mut self,
        variant: &Variant,
        constants: &Constants,
        visit: Visit<'_>,
        context: &mut Context<'_>,
    ) -> Result<Leap, Stop> {
        let history =
            variant.history.try_lock().filter(|_| variant.current.load(Ordering::Relaxed).is_null());
        let Some(mut history) = history else {
            // SAFETY: as for `execute`.
            return unsafe { Interpreter.execute::<I>(visit, context) };
        };
        // SAFETY: as for `execute`.
        let constants = unsafe { constants.of(visit.program, context.registers) };
        let is_first = history.is_none();
        let History { survey, doubts, versions } = &mut **history.get_or_insert_default();
        if self.is_eager && is_first {
            // So that even a block that runs once is compiled.
            let version = Version::compile(&Survey::guess(visit, self.part_lanes), visit, constants);
            drop(history);
            // SAFETY: as for `execute`.
            return unsafe { self.run_version::<I>(&version, variant, visit, context) };
        }
        let known = survey.get_or_insert_with(|| Survey::new(visit, self.part_lanes));
        if versions.len() >= MOST_VERSIONS {
            known.forecasts.fill([Forecast::Erratic, Forecast::Erratic]);
        }
        // SAFETY: as for `execute`.
        let leap = unsafe { known.scout::<I>(visit, context, self) };
        if leap.is_err() || known.route.is_doubtful && versions.is_empty() && *doubts < MOST_DOUBTS {
            (*survey, *doubts) = (None, *doubts + 1);
        } else {
            let version = Arc::new(Version::compile(known, visit, constants));
            variant.current.store(Arc::as_ptr(&version).cast_mut(), Ordering::Release);
            versions.push(version);
        }
        leap
    }
}

impl Variant {
    /// Counts a visit. Threads may lose each other's counts, which only delays the compiling.
    #[inline(always)]
    fn becomes_hot(&self, visit: Visit<'_>) -> bool {
        let heat = self.heat.load(Ordering::Relaxed) as usize + visit.warps.len();
        self.heat.store(heat as u32, Ordering::Relaxed);
        // The first block of a course must get there before the others, which then no longer run by themselves.
        let (length, warps) =
            match (visit.is_masked, visit.block.follows_collective, visit.block.collective()) {
                (false, true, _) => (visit.block.instructions.len(), 3 * HOT_WARPS),
                (false, _, Some(_)) => (HOT_INSTRUCTIONS / HOT_WARPS, HOT_WARPS),
                _ => (visit.block.instructions.len(), HOT_WARPS),
            };
        heat.saturating_sub(warps) * (length + 1) > HOT_INSTRUCTIONS
    }

    /// Goes back to the interpreter until the block is hot again, since the guard of that access keeps failing.
    #[cold]
    fn retire(&self, version: &Version, culprit: Option<(usize, usize)>) {
        if let Some(history) = &mut *self.history.lock()
            && let (Some(survey), Some((position, lanes))) = (&mut history.survey, culprit)
            && ptr::eq(self.current.load(Ordering::Relaxed), version)
        {
            survey.forecasts[position][usize::from(lanes == WARP)].retreat();
            self.heat.store(0, Ordering::Relaxed);
            self.current.store(ptr::null_mut(), Ordering::Relaxed);
        }
    }
}
