//! Feeds a reader seeded mutations of good inputs, and fails on a panic, a hang or a runaway allocation.
//!
//! An input that gets an answer not seen before is kept and mutated further. The limits hold for the whole process,
//! so a test program has one fuzzer.

mod mutate;

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, ensure};
pub use mutate::Mutator;

/// An allocation past it aborts the process. No input has over [`MOST_INPUT_BYTES`].
const ADDRESS_SPACE_BYTES: u64 = 768 << 20;
const MOST_INPUT_BYTES: usize = 1 << 20;
/// An input that takes this much CPU time ends the process with `SIGXCPU`.
const HANG_SECONDS: u64 = 5;
const MOST_KEPT_BYTES: usize = 64 << 20;

static LAST_PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

pub struct Fuzzer<'a> {
    /// What the file that holds the input is called.
    pub file_name: &'a str,
    /// The inputs that mutation starts from. One that is repeated is drawn more often.
    pub seeds: Vec<Vec<u8>>,
    /// How many inputs the short suite tries.
    pub quick_count: u64,
    /// Changes an input, and may take parts of another.
    pub mutate: fn(&mut Mutator, &mut Vec<u8>, &[u8]),
    /// Is given the input and its file. It must accept nearly all the seeds.
    pub read: fn(&[u8], &Path) -> Result<(), String>,
}

impl Fuzzer<'_> {
    pub fn run(self) -> Result<()> {
        let (seed, seconds) = (number("CUDA_SIM_TEST_SEED")?.unwrap_or(0), number("CUDA_SIM_TEST_SECONDS")?);
        let folder = crate::profile_dir()?.join(format!("fuzz/{}-{seed}", self.file_name));
        fs::create_dir_all(&folder)?;
        let path = folder.join(self.file_name);
        if let Some(input) = env::var_os("CUDA_SIM_TEST_INPUT") {
            fs::copy(input, &path)?;
            return Ok(writeln!(io::stderr(), "{:?}", (self.read)(&fs::read(&path)?, &path))?);
        }
        // Past the test harness, which loses what it holds if the process dies.
        writeln!(io::stderr(), "if this process dies, its last input is {}", path.display())?;
        let file = File::create(&path)?;
        limit(libc::RLIMIT_AS, ADDRESS_SPACE_BYTES)?;
        let attempt = |input: &[u8]| -> Result<_> {
            file.write_all_at(input, 0)?;
            file.set_len(input.len() as u64)?;
            limit(libc::RLIMIT_CPU, cpu_time().as_secs() + 1 + HANG_SECONDS)?;
            Ok(panic::catch_unwind(AssertUnwindSafe(|| (self.read)(input, &path))).ok())
        };
        let mut good = HashSet::new();
        for input in self.seeds.iter().collect::<BTreeSet<_>>() {
            good.extend(attempt(input)?.context("a seed panics")?.is_ok().then_some(input));
        }
        let seeds: Vec<_> = self.seeds.iter().filter(|input| good.contains(input)).cloned().collect();
        ensure!(seeds.len() > self.seeds.len() * 9 / 10, "only {} seeds are accepted", seeds.len());

        panic::set_hook(Box::new(|info| {
            let place = info.location().map(ToString::to_string).unwrap_or_default();
            *LAST_PANIC.lock().unwrap() = (place, info.to_string().replace('\n', " "));
        }));
        let (mut mutator, mut kept, mut kept_bytes) = (Mutator::new(seed), Vec::<Vec<u8>>::new(), 0);
        let (mut answers, mut panics) = (HashSet::new(), BTreeSet::new());
        let (mut tried, mut accepted, mut slowest) = (0, 0, Duration::ZERO);
        let began = Instant::now();
        while seconds.map_or(tried < self.quick_count, |seconds| began.elapsed().as_secs() < seconds) {
            let from = if kept.is_empty() || mutator.chance(2) { &seeds } else { &kept };
            let mut input = mutator.pick(from).clone();
            for _ in 0..*mutator.pick(&[1, 1, 1, 2, 2, 3, 6]) {
                let other = mutator.pick(&seeds);
                (self.mutate)(&mut mutator, &mut input, other);
                input.truncate(MOST_INPUT_BYTES);
            }
            let start = cpu_time();
            let answer = attempt(&input)?;
            (tried, slowest) = (tried + 1, slowest.max(cpu_time() - start));
            let Some(answer) = answer else {
                let (place, message) = LAST_PANIC.lock().unwrap().clone();
                if panics.insert(place.clone()) {
                    let saved = folder.join(format!("panic-{}", panics.len()));
                    fs::write(&saved, input)?;
                    writeln!(io::stderr(), "{}: {message:.400}", saved.display())?;
                }
                continue;
            };
            accepted += u64::from(answer.is_ok());
            let is_new = answers.insert(answer.as_ref().err().map(|message| kind_of(message)));
            // Accepted inputs pile up changes, which no one mutation could make.
            if is_new || answer.is_ok() && mutator.chance(8) {
                kept_bytes += input.len();
                kept.push(input);
            }
            while kept_bytes > MOST_KEPT_BYTES {
                kept_bytes -= kept.swap_remove(mutator.below(kept.len())).len();
            }
        }
        drop(panic::take_hook());
        writeln!(
            io::stderr(),
            "seed {seed}: {tried} inputs in {:.0?} ({:.0?} of CPU time), {accepted} accepted, {} kinds of answer, {slowest:.0?} \
             for the slowest, {} places that panic",
            began.elapsed(),
            cpu_time(),
            answers.len(),
            panics.len()
        )?;
        ensure!(panics.is_empty(), "it panics at {panics:?}");
        ensure!(0 < accepted && accepted < tried, "{accepted} of {tried} inputs were accepted");
        Ok(())
    }
}

fn number(variable: &str) -> Result<Option<u64>> {
    env::var(variable).ok().map(|value| value.parse().context(variable.to_owned())).transpose()
}

/// Sets the soft limit. Only root could raise the hard one.
fn limit(resource: libc::__rlimit_resource_t, value: u64) -> Result<()> {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limits` is writable.
    unsafe { libc::getrlimit(resource, &mut limits) };
    limits.rlim_cur = value.min(limits.rlim_max);
    // SAFETY: `limits` is readable.
    let status = unsafe { libc::setrlimit(resource, &limits) };
    ensure!(status == 0, "cannot set a limit: {}", io::Error::last_os_error());
    Ok(())
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A message's first line, without its numbers and what it quotes.
fn kind_of(message: &str) -> String {
    let unquoted = message.lines().next().unwrap_or_default().split(['`', '"']).step_by(2);
    unquoted.flat_map(str::chars).filter(|letter| letter.is_ascii_alphabetic()).collect()
}
