//! Implements `cuda-sim replay`, which runs a captured launch again, in a process of its own that has the options as
//! variables.

mod launch;
mod memory;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs, iter};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgMatches, Command, value_parser};
use options::Options;
use options::status::{self, RunEvent};
use trace::Part;
use trace::event::{Capture, Done, Kernel, Launch};

use crate::environment::{self, Variables};
use crate::traces;
use crate::words::printable;

/// This variable is set in the process that does the launch. A flag would show in shells' completions, even if hidden.
const INNER: &str = "CUDA_SIM_INTERNAL_REPLAY";

pub fn command() -> Command {
    let launch = Arg::new("launch")
        .long("launch")
        .value_name("N")
        .help("Which launch; they count from 0")
        .value_parser(value_parser!(u64))
        .required(true);
    let driver = Arg::new("driver")
        .long("driver")
        .value_name("LIBRARY")
        .help("Another CUDA driver to run it on, such as libcuda.so.1")
        .value_parser(value_parser!(PathBuf));
    Command::new("replay")
        .about("Run a launch of a trace with --capture again, and compare its results with the recorded ones")
        .args(traces::arguments())
        .args([launch, driver])
}

/// A launch, with all that was recorded of it.
struct Captured<'a> {
    part: &'a Part,
    launch: &'a Launch,
    kernel: &'a Kernel,
    done: &'a Done,
    capture: Capture,
}

impl<'a> Captured<'a> {
    fn find(parts: &'a [Part], number: u64) -> Result<Self> {
        let all =
            parts.iter().flat_map(|part| part.launches().map(move |(queued, launch)| (part, queued, launch)));
        let found: Vec<_> = all.filter(|(.., launch)| launch.number == number).collect();
        let [(part, queued, launch)] = found[..] else {
            ensure!(
                found.is_empty(),
                "{} processes have a launch {number}; choose one with --process",
                found.len()
            );
            bail!(
                "the trace has no launch {number}; `cuda-sim trace summary --json` lists those that it has"
            );
        };
        let done =
            queued.done().with_context(|| format!("the trace does not have the end of launch {number}"))?;
        let capture = part.capture(queued)?;
        let capture = capture.with_context(|| format!("launch {number} was traced without --capture"))?;
        if let Some(obstacle) = &capture.obstacle {
            bail!("launch {number} cannot be replayed: {}", printable(obstacle));
        }
        Ok(Self { part, launch, kernel: part.kernel(launch), done, capture })
    }
}

pub fn replay(matches: &ArgMatches, mut variables: Variables, options: &Options) -> Result<ExitCode> {
    let parts = traces::open(matches)?;
    let captured = Captured::find(&parts, *matches.get_one("launch").expect("the launch is required"))?;
    let driver = matches.get_one::<PathBuf>("driver");
    if env::var_os(INNER).is_some() {
        let is_same = launch::run(&captured, driver.map(PathBuf::as_path), options)?;
        return Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    if let Some(refusal) = crate::refuse_old_trace(options) {
        return Ok(refusal);
    }

    // What the user does not choose is as it was recorded.
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let Captured { part, kernel, .. } = captured;
    if environment::lookup(&variables, "CUDA_SIM_GPU").is_none() {
        let path = folder.path().join("gpu.toml");
        fs::write(&path, &part.process.profile)?;
        variables.insert("CUDA_SIM_GPU".into(), path.into());
    }
    ensure!(
        options.override_files.is_empty() || launch::replacement(kernel, options)?.is_some(),
        "no file of --override-ptx has the kernel {}",
        printable(&kernel.name)
    );
    let overrides = kernel.units[kernel.own_units as usize..].iter();
    for (index, unit) in overrides.enumerate().filter(|_| options.override_files.is_empty()) {
        fs::write(folder.path().join(format!("{index:04}.ptx")), part.text(unit)?)?;
        variables.insert("CUDA_SIM_OVERRIDE_PTX".into(), folder.path().into());
    }

    variables.insert(INNER.into(), "1".into());
    let variables = if driver.is_some() { variables } else { environment::complete(variables, options)? };
    let program: Vec<OsString> =
        iter::once(env::current_exe()?.into()).chain(env::args_os().skip(1)).collect();
    let result = crate::run::supervise(&program, variables, options)?;
    // A finding may be why the result differs, and is then what matters.
    Ok(match result.status {
        _ if result.events.contains(&RunEvent::BadOption) || result.collected.is_none() => status::USAGE,
        _ if result.events.contains(&RunEvent::Finding) && !options.checks.is_empty() => status::FINDINGS,
        Ok(status) if status.success() => 0,
        Ok(status) if status.code().is_none() => bail!("the replay ended with {status}"),
        _ => 1,
    }
    .into())
}
