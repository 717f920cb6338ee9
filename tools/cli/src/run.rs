//! Implements `cuda-sim run`, which starts the program, and gives the exit status for its whole process tree.

use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use options::Options;
use options::status::{self, RunEvent};

use crate::environment::Variables;
use crate::{results, signals};

// A shell gives these statuses for a program that it cannot start.
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// How a process tree ended. Its reports have been written if they could be `collected`.
pub struct RunResult {
    /// This is an error if the program could not be started.
    pub status: io::Result<ExitStatus>,
    pub events: Vec<RunEvent>,
    pub collected: Option<results::Collected>,
}

pub fn supervise(program: &[OsString], variables: Variables, options: &Options) -> Result<RunResult> {
    let folder = tempfile::Builder::new()
        .prefix("cuda-sim-run-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let (mut command, is_quiet) = (Command::new(&program[0]), variables.contains_key(status::QUIET_VARIABLE));
    command.args(&program[1..]).envs(variables).env(status::FOLDER_VARIABLE, folder.path());
    results::redirect(&mut command, folder.path(), options);
    let held = signals::hold(&mut command);
    let result = match command.spawn() {
        Ok(child) => signals::wait(child, &held)?,
        Err(error) => {
            eprintln!("cuda-sim: error: cannot run {:?}: {error}", program[0]);
            return Ok(RunResult { status: Err(error), events: Vec::new(), collected: None });
        }
    };
    let mut events: Vec<RunEvent> =
        RunEvent::ALL.into_iter().filter(|event| event.was_posted(folder.path())).collect();
    let outer_run = env::var_os(status::FOLDER_VARIABLE).map(PathBuf::from);
    outer_run.iter().for_each(|outer| events.iter().for_each(|event| event.post(outer)));
    let problem = status::problem(&events, &options.requirements()).map(|(_, problem)| problem.to_owned());
    // A process with findings exits with 66 itself, and a runner that passes that on has no other trouble.
    let has_failed = result.code().is_none_or(|code| code != 0 && code != i32::from(status::FINDINGS));
    let trouble = problem.or(has_failed.then(|| format!("the program failed ({result})")));
    let collected = results::collect(folder.path(), outer_run.as_deref(), options, trouble, is_quiet);
    // A process that calls `_exit` has saved the faults that it never saw, but has had no chance to post an event for
    // them.
    events.extend(
        collected
            .as_ref()
            .is_ok_and(|collected| collected.findings.unsuppressed().next().is_some())
            .then_some(RunEvent::Finding),
    );
    collected.as_ref().err().inspect(|error| eprintln!("cuda-sim: error: {error:#}"));
    Ok(RunResult { status: Ok(result), events, collected: collected.ok() })
}

pub fn run(program: &[OsString], variables: Variables, options: &Options) -> Result<ExitCode> {
    Ok(exit_status(supervise(program, variables, options)?, options).into())
}

/// Says why a program that has succeeded fails all the same, and gives the status. If a signal ended the program, it ends this one.
pub fn exit_status(RunResult { status, events, collected }: RunResult, options: &Options) -> u8 {
    match status.map(|status| (status.code(), status.signal())) {
        Err(error) if error.kind() == ErrorKind::NotFound => NOT_FOUND,
        Err(_) => CANNOT_EXECUTE,
        Ok((Some(0), _)) => {
            if let Some((_, problem)) = status::problem(&events, &options.requirements()) {
                eprintln!("cuda-sim: error: the program succeeded, but {problem}");
            } else if !events.contains(&RunEvent::Launched) {
                eprintln!("cuda-sim: warning: no kernel was launched (--require-launch makes this an error)");
            }
            match status::verdict(&events, &options.requirements()) {
                0 if collected.is_none() => status::USAGE,
                verdict => verdict,
            }
        }
        Ok((Some(code), _)) => code as u8,
        Ok((None, signal)) => signals::die_of(signal.unwrap_or(libc::SIGKILL)),
    }
}
