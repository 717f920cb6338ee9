//! A sampling profiler for the workers. A thread of its own reads what each is doing, so it needs no signal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use exec::{Activity, Kernel, Phase};
use ir::Origin;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

const INTERVAL: Duration = Duration::from_micros(500);

/// Where the workers' time has gone so far. It keeps each kernel that has run.
#[derive(Default)]
pub struct Sampler(Mutex<State>);

#[derive(Default)]
struct State {
    /// It has the workers that are running a kernel, by their numbers, with the key of that kernel.
    running: FxHashMap<usize, (Arc<Activity>, usize)>,
    /// A kernel's key is its address.
    kernels: FxHashMap<usize, Samples>,
    transfers: Duration,
}

struct Samples {
    kernel: Arc<Kernel>,
    /// The exact time of its slices, which is shared out by the samples.
    time: Duration,
    counts: FxHashMap<(Phase, Option<Origin>), u32>,
}

/// The time that one kernel has taken, on all workers together.
pub struct KernelTime {
    pub name: String,
    pub lowering: Duration,
    pub running: Duration,
    /// They divide the running time by phase and PTX opcode, the longest first. A kernel too short to be sampled has none.
    pub parts: Vec<(Phase, Option<String>, Duration)>,
    pub compilation: Compilation,
}

pub enum Compilation {
    /// The engine, the CPU or the checks leave it to the interpreter.
    Off,
    NotHot,
    Failed,
    /// It has each opcode that stayed with the interpreter, and its first place.
    Done {
        interpreted: Vec<(String, String)>,
    },
}

impl Sampler {
    /// It is the body of the sampler's thread.
    pub(super) fn run(&self) {
        loop {
            std::thread::sleep(INTERVAL);
            let State { running, kernels, .. } = &mut *self.0.lock();
            for (activity, key) in running.values() {
                *kernels
                    .get_mut(key)
                    .expect("it has been entered")
                    .counts
                    .entry(activity.get())
                    .or_default() += 1;
            }
        }
    }

    /// Samples the worker of that number while it runs a time slice of a kernel.
    pub(super) fn sample<T>(
        &self,
        worker: usize,
        activity: Arc<Activity>,
        kernel: &Arc<Kernel>,
        slice: impl FnOnce() -> T,
    ) -> T {
        let (key, mut state) = (Arc::as_ptr(kernel).addr(), self.0.lock());
        let new =
            || Samples { kernel: Arc::clone(kernel), time: Duration::ZERO, counts: FxHashMap::default() };
        state.kernels.entry(key).or_insert_with(new);
        state.running.insert(worker, (activity, key));
        drop(state);
        let (start, result) = (Instant::now(), slice());
        let (time, mut state) = (start.elapsed(), self.0.lock());
        state.running.remove(&worker);
        state.kernels.entry(key).and_modify(|samples| samples.time += time);
        result
    }

    pub(super) fn add_transfer(&self, time: Duration) {
        self.0.lock().transfers += time;
    }

    /// The time of the copies and fills that workers have done.
    pub fn transfers(&self) -> Duration {
        self.0.lock().transfers
    }

    /// Gives the kernels that have run, the longest first.
    pub fn kernels(&self) -> Vec<KernelTime> {
        let mut kernels: Vec<_> = self.0.lock().kernels.values().map(Samples::summarise).collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.lowering + kernel.running));
        kernels
    }
}

impl Samples {
    fn summarise(&self) -> KernelTime {
        let Kernel { info, program, module, lowering, .. } = &*self.kernel;
        let (mut counts, total) = (FxHashMap::<_, u32>::default(), self.counts.values().sum::<u32>());
        for (&(phase, origin), count) in &self.counts {
            *counts.entry((phase, origin.map(|origin| module.opcode(origin)))).or_default() += count;
        }
        let part = |((phase, opcode), count): ((Phase, Option<&str>), u32)| {
            (phase, opcode.map(str::to_owned), self.time * count / total)
        };
        let mut parts: Vec<_> = counts.into_iter().map(part).collect();
        parts.sort_by(|a, b| b.2.cmp(&a.2).then_with(|| a.cmp(b)));
        let compilation = match jit::summary(program) {
            None => Compilation::Off,
            Some(summary) if summary.has_failed => Compilation::Failed,
            Some(summary) if summary.compilations == 0 => Compilation::NotHot,
            Some(jit::Summary { interpreted: mut origins, .. }) => {
                origins.sort_by_key(|&origin| (module.opcode(origin), origin.0));
                origins.dedup_by_key(|origin| module.opcode(*origin));
                let describe = |origin| (module.opcode(origin).to_owned(), module.locate(origin).to_string());
                Compilation::Done { interpreted: origins.into_iter().map(describe).collect() }
            }
        };
        KernelTime { name: info.name.clone(), lowering: *lowering, running: self.time, parts, compilation }
    }
}
