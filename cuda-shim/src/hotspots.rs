//! `--hotspots`: prints, as the process ends, where the simulator's time went.

use std::fmt::Write;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use simcore::device::{Compilation, KernelTime, Sampler};
use simcore::exec::Phase;

use crate::report;

const MOST_KERNELS: usize = 20;
const MOST_PARTS: usize = 10;
/// The characters of a kernel's name that are shown. Those of templates reach thousands.
const MOST_NAME_CHARACTERS: usize = 160;

static STARTED: OnceLock<(Arc<Sampler>, Instant)> = OnceLock::new();

pub fn start() -> Arc<Sampler> {
    Arc::clone(&STARTED.get_or_init(|| (Arc::default(), Instant::now())).0)
}

pub fn finish() {
    if let Some((sampler, start)) = STARTED.get() {
        report::note(table(&sampler.kernels(), sampler.transfers(), start.elapsed()));
    }
}

fn table(kernels: &[KernelTime], transfers: Duration, elapsed: Duration) -> String {
    let time_of = |kernel: &KernelTime| kernel.lowering + kernel.running;
    let total = kernels.iter().map(time_of).sum::<Duration>() + transfers;
    let mut text = format!(
        "hotspots of process {}: {:.3} s of work on all threads, in the {:.3} s since cuInit",
        std::process::id(),
        total.as_secs_f64(),
        elapsed.as_secs_f64()
    );
    let row = |text: &mut String, time: Duration, what: &str| {
        let share = time.div_duration_f64(total.max(Duration::from_nanos(1)));
        _ = write!(text, "\n{:6.1}% {:9.1} ms  {what}", 100.0 * share, 1e3 * time.as_secs_f64());
    };
    let (shown, rest) = kernels.split_at(kernels.len().min(MOST_KERNELS));
    for kernel in shown {
        row(
            &mut text,
            time_of(kernel),
            &report::kernel_name(&kernel.name).chars().take(MOST_NAME_CHARACTERS).collect::<String>(),
        );
        let parts =
            kernel.parts.iter().map(|(phase, opcode, time)| (*time, describe(*phase, opcode.as_deref())));
        let mut parts: Vec<_> = parts.chain([(kernel.lowering, "parsing and lowering".to_owned())]).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.0));
        parts.iter().take(MOST_PARTS).for_each(|(time, what)| row(&mut text, *time, &format!("  {what}")));
        not_compiled(&kernel.compilation)
            .iter()
            .for_each(|note| _ = write!(text, "\n{:24}not compiled: {note}", ""));
    }
    if !rest.is_empty() {
        row(&mut text, rest.iter().map(time_of).sum(), &format!("{} more kernels", rest.len()));
    }
    row(&mut text, transfers, "queued copies and fills");
    text
}

fn describe(phase: Phase, opcode: Option<&str>) -> String {
    let phase = match phase {
        Phase::Scheduling => "starting blocks and scheduling warps",
        Phase::Interpreted => "interpreted",
        Phase::Compiling => "compiling",
        Phase::Compiled => "compiled code",
        Phase::CalledOut => "called from compiled code",
        Phase::SlowPath => "slow path of compiled code",
    };
    opcode.map_or(phase.to_owned(), |opcode| format!("{opcode}, {phase}"))
}

fn not_compiled(compilation: &Compilation) -> Vec<String> {
    let reason = match compilation {
        Compilation::Off => "all of it, because of --check, --engine, --simd or the CPU",
        Compilation::NotHot => "all of it, since it did not run for long enough",
        Compilation::Failed => "all of it, since it is too large or the host refuses executable memory",
        Compilation::Done { interpreted } => {
            return interpreted.iter().map(|(opcode, place)| format!("{opcode}, first at {place}")).collect();
        }
    };
    vec![reason.to_owned()]
}
