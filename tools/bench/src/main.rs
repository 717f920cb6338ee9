//! The benchmark's command line, and its report.

mod big_module;
mod cuda;
mod opencl;
mod programs;
mod timing;
mod worker;
mod workload;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};
use cuda_sim_tests::Library;
use cuda_sim_tests::toolkit::{Toolkit, output_of};
use regex_lite::Regex;
use timing::Timing;
use wait4::Wait4;
use worker::{Job, Overhead, PEERS, Peer};
use workload::Kernel;

/// More busy threads than this means that a runtime did not keep to one.
const ONE_THREAD: f64 = 1.15;

/// The variable that turns tracing on. It is given a fresh folder for each run.
const TRACE: &str = "CUDA_SIM_TRACE";
const DETAIL: (&str, &str) = ("CUDA_SIM_TRACE_DETAIL", "instructions");

/// The simulator's slower ways to run, and what chooses each.
const TIERS: [(&str, (&str, &str)); 2] =
    [("AVX2", ("CUDA_SIM_SIMD", "avx2")), ("no JIT", ("CUDA_SIM_ENGINE", "interpreter"))];

/// Times the simulator beside PoCL and Intel's OpenCL CPU runtime, and checks every result.
#[derive(Parser)]
#[command(name = "scripts/bench", disable_help_subcommand = true)]
struct Options {
    /// Time only these kernels, and not the overheads; or with --workloads, only these programs
    #[arg(long, short, value_delimiter = ',', value_name = "NAMES")]
    #[arg(value_parser = names())]
    kernels: Vec<String>,
    /// Time only whole programs, on the interpreter and with the JIT
    #[arg(long, conflicts_with_all = ["overheads", "check", "trace", "against"])]
    workloads: bool,
    /// Print each workload's shell command, for a profiler, and time nothing
    #[arg(long, requires = "workloads")]
    commands: bool,
    /// Time only the overheads: a launch, start-up, and loading a large module
    #[arg(long, conflicts_with = "kernels")]
    overheads: bool,
    /// Leave out PoCL and Intel's runtime
    #[arg(long)]
    no_peers: bool,
    /// Leave out AVX2, the interpreter, the two-thread speed-up and the instruction rate
    #[arg(long)]
    quick: bool,
    /// Report the kernels' CPU time, which is steadier than the clock on a busy machine
    #[arg(long)]
    cpu_time: bool,
    /// Another build of the simulator
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// Time only the cost of --check
    #[arg(long, conflicts_with = "overheads")]
    check: bool,
    /// Time only the cost of --trace, without and with --trace-detail instructions
    #[arg(long, conflicts_with_all = ["overheads", "check", "against"])]
    trace: bool,
    /// Time only this build beside another, by turns
    #[arg(long, value_name = "FILE", conflicts_with_all = ["overheads", "check"])]
    against: Option<PathBuf>,
    /// Timed runs, of which the fastest counts; with --workloads the default is 3
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(default_value_if("workloads", "true", "3"))]
    runs: u32,
    /// Times that the runtimes take turns at each kernel; more steady the figures of a shared machine
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(conflicts_with_all = ["workloads", "overheads", "check", "trace", "against"])]
    rounds: u32,
    #[command(subcommand)]
    job: Option<Job>,
}

impl Options {
    fn wants(&self, name: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|wanted| wanted == name)
    }
}

/// What `--kernels` accepts.
fn names() -> PossibleValuesParser {
    let kernels = Kernel::value_variants().iter().filter_map(Kernel::to_possible_value);
    PossibleValuesParser::new(kernels.chain(programs::names().map(Into::into)))
}

fn main() -> Result<()> {
    let mut options = Options::parse();
    let library = options.library.as_deref().map_or_else(Library::from_env, Library::at)?;
    if let Some(job) = options.job.take() {
        println!("{}", job.run(&library.path, options.runs)?);
        return Ok(());
    }
    for name in &options.kernels {
        let is_program = programs::names().any(|program| program == name);
        let advice = if is_program { "add" } else { "leave out" };
        ensure!(is_program == options.workloads, "to time {name}, {advice} --workloads");
    }
    let bench = Bench { options, library };
    if bench.options.workloads {
        return bench.programs();
    } else if bench.options.check {
        return bench.compare(["checked", "plain"], &bench.library, &[("CUDA_SIM_CHECK", "1")]);
    } else if let Some(other) = &bench.options.against {
        return bench.compare(["this", "other"], &Library::at(other)?, &[]);
    } else if bench.options.trace {
        bench.compare(["counters", "plain"], &bench.library, &[(TRACE, "")])?;
        return bench.compare(["rows", "plain"], &bench.library, &[(TRACE, ""), DETAIL]);
    }
    if !bench.options.overheads {
        bench.kernels()?;
    }
    if bench.options.kernels.is_empty() {
        bench.overheads()?;
    }
    Ok(())
}

struct Bench {
    options: Options,
    library: Library,
}

impl Bench {
    fn kernels(&self) -> Result<()> {
        let Options { no_peers, quick, runs, rounds, .. } = self.options;
        let (tiers, peers) = (if quick { &[][..] } else { &TIERS }, if no_peers { &[][..] } else { &PEERS });
        print!("{:<16}{:>12}", "one thread", "cuda-sim ms");
        for name in tiers.iter().map(|&(name, _)| name).chain(peers.iter().map(|peer| peer.name)) {
            print!("{:>10}{:>9}", format!("{name} ms"), format!("/ {name}"));
        }
        println!("{}", if quick { "" } else { "  2 threads  M warp instr/s" });

        // Our time, then each other's, for each of the core kernels.
        let mut core = Vec::new();
        for kernel in self.chosen() {
            let ours = |variable: Option<(&str, &str)>| {
                self.seconds("the simulator", timing(self.simulator(kernel, 1, runs)?.envs(variable))?)
            };
            let others = if kernel.has_peers() { peers } else { &[] };
            let (mut times, mut on_two) =
                (vec![f64::INFINITY; 1 + tiers.len() + others.len()], f64::INFINITY);
            for _ in 0..rounds {
                let variables = [None].into_iter().chain(tiers.iter().map(|&(_, variable)| Some(variable)));
                let round = variables.map(ours).chain(others.iter().map(|peer| self.peer(peer, kernel)));
                for (best, time) in times.iter_mut().zip(round) {
                    *best = best.min(time?);
                }
                if !quick {
                    on_two = on_two.min(timing(&mut self.simulator(kernel, 2, runs)?)?.wall);
                }
            }
            print_times(&kernel.name(), &times);
            print!("{:1$}", "", 19 * (peers.len() - others.len()));
            if !quick {
                print!(
                    "{:>10.2}x{:>16.0}",
                    times[0] / on_two,
                    self.warp_instructions(kernel)? / times[0] / 1e6
                );
            }
            println!();
            core.extend(kernel.is_core().then_some(times));
        }
        print_mean(&core);
        Ok(())
    }

    fn chosen(&self) -> impl Iterator<Item = Kernel> {
        Kernel::value_variants().iter().copied().filter(|kernel| self.options.wants(&kernel.name()))
    }

    /// Times this build with some variables, and a plain run of `other`, by turns.
    fn compare(&self, [first, second]: [&str; 2], other: &Library, variables: &[(&str, &str)]) -> Result<()> {
        /// The number of timed launches in each process, after the launch whose result is checked.
        const TIMED: u32 = 2;
        println!(
            "{:<16}{:>12}{:>10}{:>9}",
            "one thread",
            format!("{first} ms"),
            format!("{second} ms"),
            "ratio"
        );
        let mut core = Vec::new();
        for kernel in self.chosen() {
            let (mut times, mut trace_bytes) = (vec![f64::INFINITY; 2], 0);
            // The first run of a process also pays for its memory.
            for _ in 0..self.options.runs.div_ceil(TIMED) {
                for (time, (library, variables)) in
                    times.iter_mut().zip([(&self.library, variables), (other, &[])])
                {
                    let (mut command, folder) =
                        (Job::Cuda { kernel }.command(&library.path, TIMED)?, tempfile::tempdir()?);
                    command.env("CUDA_SIM_HOST_THREADS", "1").envs(variables.iter().copied());
                    command.envs(variables.contains(&(TRACE, "")).then_some((TRACE, folder.path())));
                    *time = time.min(self.seconds("the simulator", timing(&mut command)?)?);
                    for file in folder.path().read_dir()? {
                        trace_bytes = file?.metadata()?.len();
                    }
                }
            }
            print_times(&kernel.name(), &times);
            if variables.contains(&DETAIL) {
                let instructions = self.warp_instructions(kernel)? * f64::from(1 + TIMED);
                print!("{:>10.3} bytes a warp instruction", trace_bytes as f64 / instructions);
            }
            println!();
            core.extend(kernel.is_core().then_some(times));
        }
        print_mean(&core);
        Ok(())
    }

    fn simulator(&self, kernel: Kernel, threads: u32, runs: u32) -> Result<Command> {
        let mut command = Job::Cuda { kernel }.command(&self.library.path, runs)?;
        command.env("CUDA_SIM_HOST_THREADS", threads.to_string());
        Ok(command)
    }

    fn warp_instructions(&self, kernel: Kernel) -> Result<f64> {
        let log = output_of(self.simulator(kernel, 1, 1)?.env("CUDA_SIM_LOG", "launches"))?;
        let count = Regex::new(r"(\d+) warp instructions")?.captures(&log).context("no launch was logged")?;
        Ok(count[1].parse()?)
    }

    /// A peer's time with the settings that suit this kernel best.
    fn peer(&self, peer: &Peer, kernel: Kernel) -> Result<f64> {
        peer.settings.iter().try_fold(f64::INFINITY, |best, settings| {
            let mut command = Job::Opencl { kernel }.command(&self.library.path, self.options.runs)?;
            peer.select(&mut command, settings)?;
            Ok(best.min(self.seconds(peer.name, timing(&mut command)?)?))
        })
    }

    /// The time of a run that was meant to use one thread.
    fn seconds(&self, who: &str, timing: Timing) -> Result<f64> {
        ensure!(timing.threads < ONE_THREAD, "{who} kept {:.2} threads busy, not one", timing.threads);
        Ok(if self.options.cpu_time { timing.cpu } else { timing.wall })
    }

    fn overheads(&self) -> Result<()> {
        let runs = self.options.runs;
        let job = |part, runs| timing(&mut Job::Overhead { part }.command(&self.library.path, runs)?);
        let launch = job(Overhead::EmptyLaunches, runs)?.wall / f64::from(cuda::BATCH);
        println!("\nqueued empty launch: {:.2} us", launch * 1e6);

        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/vector_add.cu");
        let program = Toolkit::from_env()?.compile(&[source], &[])?;
        let mut peak = 0;
        let start_up = Timing::of(runs, || {
            let ended = self.library.preload(&program).stdout(Stdio::null()).spawn()?.wait4()?;
            ensure!(ended.status.success(), "vector_add failed: {}", ended.status);
            peak = peak.max(ended.rusage.maxrss);
            Ok(())
        })?;
        println!(
            "vector_add, exec to exit: {:.1} ms, {:.1} MB at most",
            start_up.wall * 1e3,
            peak as f64 / 1e6
        );

        // Both happen once in a process, on memory that it has not yet touched.
        let fresh =
            |part| (0..runs).try_fold(f64::INFINITY, |best, _| anyhow::Ok(best.min(job(part, 1)?.wall)));
        let (first_launch, decompression) = (fresh(Overhead::FirstLaunch)?, fresh(Overhead::Decompression)?);
        println!(
            "first launch from {} MB of PTX in a {:.1} MB fatbin: {:.1} ms, {:.2}x its decompression ({:.1} ms)",
            big_module::PTX_BYTES / 1_000_000,
            big_module::fatbin()?.len() as f64 / 1e6,
            first_launch * 1e3,
            first_launch / decompression,
            decompression * 1e3,
        );
        Ok(())
    }
}

fn timing(command: &mut Command) -> Result<Timing> {
    output_of(command)?.parse()
}

/// Prints the geometric mean of the core kernels' times.
fn print_mean(core: &[Vec<f64>]) {
    if core.len() > 1 {
        let mean = |i: usize| (core.iter().map(|times| times[i].ln()).sum::<f64>() / core.len() as f64).exp();
        print_times(&format!("geomean of {}", core.len()), &(0..core[0].len()).map(mean).collect::<Vec<_>>());
        println!("\n(The mean leaves out potential_f64, warp_scan, stencil_8x32 and mma_gemm.)");
    }
}

/// Prints our time, then each peer's with the ratio of ours to it.
fn print_times(label: &str, times: &[f64]) {
    print!("{label:<16}{:>12.1}", times[0] * 1e3);
    times[1..].iter().for_each(|time| print!("{:>10.1}{:>9.2}", time * 1e3, times[0] / time));
}
