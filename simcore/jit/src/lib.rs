//! The second tier: compiles a hot kernel to code that runs one warp, from barrier to barrier, in the host's vectors.
//!
//! `cfg` inlines its calls, and `analysis` finds which values are uniform or affine, by the `rules` over each one's `shape`.
//! `translate` makes a `function` of that, with a `graph` for each block, in which `select` gives each common operation its vector form. `x86` emits it.
//! The `runtime` calls the interpreter's handlers for the other operations, and makes its checks where a guard fails.

mod analysis;
mod cfg;
mod count;
mod function;
mod graph;
mod observe;
mod profile;
mod rules;
mod runtime;
mod scalar;
mod schedule;
mod select;
mod shape;
mod simplify;
mod state;
mod translate;
mod vector;
mod version;
mod x86;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use exec::{
    Context, Interval, Kernel, Observer, Position, Program, Sequence, SideExit, Simd, Stop, Tier, Warp,
};
use ir::{BlockId, WARP};
use record::TraceBuffer;

use self::function::Reason;
use self::profile::{Profile, Variant};
pub use self::profile::{Summary, summary};
use self::runtime::{Environment, Frame, Line, MappedWorkspace};
use self::state::State;
use self::translate::{ACTIVE, Target};
use self::version::Version;

/// A worker adds its interpreted work to the shared profile in lots of this size.
const WORK_BETWEEN_REPORTS: u64 = 1024;
/// An entry is given up once it has lost this much, in the interpreter's warp instructions. It can save up as much.
const GREATEST_LOSS: i32 = 1 << 16;
/// What moving a warp to compiled code and back costs beside its registers, and for each of them.
const ENTRY_COST: i64 = 8;
const REGISTER_COST: i64 = 2;
/// Failed guards may cost an eighth of the compiled work, and this much at once, before their kernel is compiled again.
const MOST_CREDIT: i64 = 1 << 17;
/// What it costs to leave at a branch that was taken to be uniform, and to come back.
const DIVERGENCE_COST: u32 = 256;

/// What runs kernels. Results are the same with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// The interpreter runs them until they are hot.
    #[default]
    Auto,
    Interpreter,
    /// All are compiled at once, where the CPU allows that.
    Jit,
}

/// The kernel that a worker is running.
struct Running {
    profile: Arc<Profile>,
    variant: Arc<Variant>,
    version: Option<Arc<Version>>,
    generation: u32,
}

/// A host thread's use of the JIT.
pub struct Jit {
    simd: Simd,
    is_eager: bool,
    running: Option<Running>,
    workspace: MappedWorkspace,
    /// The sites whose records are not empty, and the shared memory and the parameters that those may be for.
    filled: Vec<u32>,
    windows: [*mut u8; 2],
    cached: count::Cached,
    buffer: Vec<u8>,
    frames: Vec<Line>,
    /// Whether each frame has its warp's thread indexes.
    has_indexes: bool,
    /// The interpreted work that the profile has not heard of.
    unreported: u64,
    /// The entry at which a warp was last imported, and the warp instructions that have run since.
    last_entry: Option<usize>,
    executed: i64,
    fault: Option<Stop>,
}

impl Jit {
    /// Gives none if only the interpreter is to run.
    pub fn tier(engine: Engine, simd: Simd) -> Option<Box<dyn Tier>> {
        let simd = simd.min(Simd::best());
        (engine != Engine::Interpreter && simd != Simd::Portable).then(MappedWorkspace::new)?.map(
            |workspace| {
                Box::new(Self {
                    simd,
                    is_eager: engine == Engine::Jit,
                    running: None,
                    workspace,
                    filled: Vec::new(),
                    cached: Default::default(),
                    windows: [ptr::null_mut(); 2],
                    buffer: Vec::new(),
                    frames: Vec::new(),
                    has_indexes: false,
                    unreported: 0,
                    last_entry: None,
                    executed: 0,
                    fault: None,
                }) as _
            },
        )
    }

    fn forget_windows(&mut self) {
        self.filled.drain(..).for_each(|site| self.workspace.get().records[site as usize].limit = 0);
    }

    /// Takes up the latest code of the running kernel. No warp may be imported.
    fn update(&mut self, context: &mut Context<'_>) {
        let Some(running) = &mut self.running else { return };
        running.generation = running.variant.generation.load(Relaxed);
        if let Some(old) = std::mem::replace(&mut running.version, running.variant.version(context)) {
            let (kernel, buffer) = (&context.environment.kernel, context.trace_buffer.as_deref_mut());
            self.workspace.get().flush_counts(&old, &mut self.cached, kernel, buffer);
        }
        let lines = running.version.as_ref().map_or(0, |version| {
            context.locals.len() * version.function.frame_bytes as usize / size_of::<Line>()
        });
        self.frames.resize(self.frames.len().max(lines), Line([0; _]));
        (self.has_indexes, self.last_entry) = (false, None);
        self.forget_windows();
    }
}

fn frame(frames: &mut [Line], version: &Version, warp: usize) -> *mut Frame {
    frames.as_mut_ptr().wrapping_byte_add(warp * version.function.frame_bytes as usize).cast()
}

fn state<'a>(frames: &mut [Line], version: &'a Version, warp: usize, context: &Context<'a>) -> State<'a> {
    let program: &Program = &context.environment.kernel.program;
    let frame = frame(frames, version, warp);
    State {
        program,
        version,
        registers: context.registers,
        warp: Warp::new(&program.layout, warp, u32::MAX),
        frame,
    }
}

// SAFETY: compiled code makes the interpreter's checks, and the tests of the tiers compare their results.
unsafe impl Tier for Jit {
    fn end_slice(&mut self, kernel: &Kernel, buffer: Option<&mut TraceBuffer>) {
        if let Some(Running { version: Some(version), .. }) = self.running.take() {
            self.workspace.get().flush_counts(&version, &mut self.cached, kernel, buffer);
        }
    }

    fn enter(&mut self, context: &mut Context<'_>) {
        let program = &context.environment.kernel.program;
        if self.running.is_none() {
            let part_lanes = if self.simd == Simd::Avx512 { 16 } else { 8 };
            let target = Target {
                block: context.environment.launch.block,
                shared_bytes: context.shared.len,
                part_lanes,
                logs_accesses: context.trace_buffer.as_ref().is_some_and(|buffer| buffer.has_logs()),
                logs_passes: context.trace_buffer.as_ref().is_some_and(|buffer| buffer.logs_passes()),
            };
            let profile = Arc::clone(Profile::of(program));
            self.running =
                Some(Running { variant: profile.variant(target), profile, version: None, generation: 0 });
            self.update(context);
        } else if context.environment.launch.cluster.is_some() {
            // Uniform registers may depend on the block's rank.
            self.update(context);
        }
        let windows = [context.shared.host, context.params.host];
        if std::mem::replace(&mut self.windows, windows) != windows || program.clustered {
            self.forget_windows();
        }
        self.workspace.get().shared = context.shared.host;
    }

    fn profile(&mut self, program: &Program, block: BlockId, work: u32) {
        self.running.as_ref().inspect(|running| running.profile.note_run(program, block));
        self.unreported += u64::from(work);
    }

    fn profile_divergence(&mut self, block: BlockId) {
        self.running.as_ref().inspect(|running| running.profile.note_divergence(block));
    }

    unsafe fn has_entry(&mut self, block: BlockId, context: &mut Context<'_>) -> bool {
        let Some(running) = &self.running else { return false };
        if self.unreported >= WORK_BETWEEN_REPORTS || self.is_eager && running.version.is_none() {
            running.variant.warm(
                std::mem::take(&mut self.unreported),
                self.is_eager,
                &running.profile,
                context,
            );
        }
        if running.variant.generation.load(Relaxed) != running.generation {
            self.update(context);
        }
        let Some(version) = self.running.as_ref().and_then(|running| running.version.as_ref()) else {
            return false;
        };
        version.entries.get(&block).is_some_and(|entries| {
            entries.iter().any(|&entry| version.gains[entry].load(Relaxed) > -GREATEST_LOSS)
        })
    }

    unsafe fn import(&mut self, warp: usize, lanes: &[(BlockId, u32)], context: &mut Context<'_>) -> bool {
        let Some(version) = self.running.as_ref().and_then(|running| running.version.as_deref()) else {
            return false;
        };
        let (state, entries) =
            (state(&mut self.frames, version, warp, context), version.entries.get(&lanes[0].0));
        // SAFETY: the caller's promise, and `update` has made room for the frames.
        unsafe {
            let Some(&entry) = entries
                .into_iter()
                .flatten()
                .find(|&&entry| state.import(&version.function.entries[entry], lanes))
            else {
                entries
                    .into_iter()
                    .flatten()
                    .for_each(|&entry| _ = version.gains[entry].fetch_sub(ENTRY_COST as i32, Relaxed));
                return false;
            };
            let frame = &mut *state.frame;
            (frame.resume, frame.point) =
                (version.code.entry(entry), version.function.entries[entry].point as u32);
            (frame.warp, frame.bit) = (warp as u32, 1 << warp);
            frame.find_local_memory(context);
            (self.last_entry, self.executed) = (Some(entry), 0);
        }
        true
    }

    unsafe fn restart(&mut self, context: &mut Context<'_>) -> bool {
        let Some(Running { version: Some(version), variant, .. }) = &self.running else { return false };
        let (program, threads) =
            (&context.environment.kernel.program, version.target.block.volume() as usize);
        let lanes = |warp: usize| u32::MAX.unbounded_shr(((warp + 1) * WARP).saturating_sub(threads) as u32);
        let mut warps = 0..threads.div_ceil(WARP);
        if self.workspace.get().waste as u64 >= WORK_BETWEEN_REPORTS {
            variant.note_waste(std::mem::take(&mut self.workspace.get().waste).into());
            self.unreported += WORK_BETWEEN_REPORTS;
            return false;
        } else if !version.is_restartable {
            return false;
        } else if !self.has_indexes {
            // SAFETY: the caller's promise.
            self.has_indexes =
                warps.all(|warp| unsafe { self.import(warp, &[(program.entry, lanes(warp))], context) });
            return self.has_indexes;
        }
        self.last_entry = None;
        let (resume, point, active) = (
            version.code.entry(0),
            version.function.entries[0].point,
            version.function.homes[ACTIVE.0 as usize].offset,
        );
        for warp in warps {
            let frame = frame(&mut self.frames, version, warp);
            // SAFETY: `import` has set the frame up.
            unsafe {
                ((*frame).resume, (*frame).point) = (resume, point as u32);
                frame.byte_add(active as usize).cast::<u64>().write(lanes(warp).into());
                if program.local_bytes != 0 || version.has_dynamic_stack {
                    (*frame).find_local_memory(context);
                }
            }
        }
        true
    }

    unsafe fn run(
        &mut self,
        order: &Sequence,
        fuel: &mut i64,
        context: &mut Context<'_>,
        observer: Option<&mut dyn Observer>,
    ) -> Interval {
        let version = self
            .running
            .as_ref()
            .and_then(|running| running.version.as_deref())
            .expect("a warp has been imported");
        let (workspace, uniforms) = (self.workspace.get(), context.registers.0);
        workspace.frames = self.frames.as_mut_ptr().cast();
        (workspace.fuel, workspace.polled, workspace.arrived) = (*fuel, context.signals.polled, 0);
        if let Some(buffer) = &context.trace_buffer {
            workspace.priority = count::priority_of(buffer.block());
        }
        let mut environment = Environment {
            context,
            observer: observer.map(|observer| observer as _),
            version,
            simd: self.simd,
            filled: &mut self.filled,
            cached: &mut self.cached,
            buffer: &mut self.buffer,
            fault: &mut self.fault,
        };
        workspace.environment = ptr::from_mut(&mut environment).cast();
        // SAFETY: the caller's promise. The frames are those of imported warps, and the records are of windows that the context holds.
        let left = unsafe { version.code.run(workspace, uniforms, order).as_ref() };
        workspace.log_events(&mut environment);
        self.executed += *fuel - workspace.fuel;
        workspace.credit = (workspace.credit + (*fuel - workspace.fuel) / 8).min(MOST_CREDIT);
        *fuel = workspace.fuel;
        environment.context.signals.advanced |= std::mem::take(&mut workspace.has_advanced) != 0;
        let Some(frame) = left else {
            return Interval::Ended {
                arrived: workspace.arrived as u32,
                is_one_barrier: (workspace.arrived >> 32).is_power_of_two(),
            };
        };
        let why = match version.function.points[frame.point as usize].reason {
            _ if self.fault.is_some() => return Interval::Faulted,
            Reason::Left(why) => why,
            Reason::Diverged(block) => {
                self.running.as_ref().inspect(|running| running.profile.note_divergence(block));
                workspace.waste += DIVERGENCE_COST;
                SideExit::Uncompiled
            }
            _ => unreachable!("only a side exit or a fault ends a run early"),
        };
        Interval::Left(
            order.warps().iter().position(|&warp| u32::from(warp) == frame.warp).expect("the warp has run")
                as u8,
            why,
        )
    }

    unsafe fn arrival(&mut self, warp: usize) -> (BlockId, u32) {
        let version = self
            .running
            .as_ref()
            .and_then(|running| running.version.as_deref())
            .expect("a warp has been imported");
        let frame = frame(&mut self.frames, version, warp);
        // SAFETY: the warp is imported, and a mask is a scalar.
        unsafe {
            let point = &version.function.points[(*frame).point as usize];
            let Reason::Barrier { at, .. } = point.reason else {
                unreachable!("the warp has arrived at a barrier")
            };
            let home = |lanes: function::Variable| version.function.homes[lanes.0 as usize].offset as usize;
            (at, point.lanes[0].1.map_or(u32::MAX, |lanes| frame.byte_add(home(lanes)).cast::<u32>().read()))
        }
    }

    fn take_fault(&mut self) -> Stop {
        self.fault.take().expect("a run has faulted")
    }

    unsafe fn export(
        &mut self,
        warp: usize,
        has_passed: bool,
        context: &mut Context<'_>,
        place: &mut dyn FnMut(Position, u32),
    ) {
        let Some(Running { version: Some(version), variant, .. }) = &self.running else { return };
        let state = state(&mut self.frames, version, warp, context);
        // SAFETY: the warp has been imported.
        let point = unsafe { (*state.frame).point } as usize;
        let waits_at = match version.function.points[point].reason {
            Reason::Barrier { at, .. } if !has_passed => Some(Position::Waiting(at)),
            _ => None,
        };
        // SAFETY: the caller's promise.
        unsafe { state.export(point, |position, lanes| place(waits_at.unwrap_or(position), lanes)) };
        if let Some(entry) = self.last_entry.take().filter(|_| !self.is_eager) {
            let node = version.function.points[version.function.entries[entry].point].lanes[0].0;
            let cost = ENTRY_COST
                + REGISTER_COST
                    * version.function.places[node].as_ref().map_or(0, |place| place.live.len() as i64);
            let gain = i64::from(version.gains[entry].load(Relaxed)) + self.executed - cost;
            version.gains[entry].store(gain.min(GREATEST_LOSS.into()) as i32, Relaxed);
            self.unreported += cost as u64;
        }
        if self.workspace.get().waste != 0 {
            variant.note_waste(std::mem::take(&mut self.workspace.get().waste).into());
            self.unreported += WORK_BETWEEN_REPORTS;
        }
    }
}
