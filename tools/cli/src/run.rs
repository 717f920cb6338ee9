//! Implements `cuda-sim run`, which starts the program, and gives the exit status for its whole process tree.

use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use options::Options;
use options::status::{self, News};

use crate::environment::Variables;
use crate::{results, signals};

// A shell gives these statuses for a program that it cannot start.
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// How a process tree ended. Its findings have been printed, and its reports written if `is_collected`.
pub struct Ending {
    /// This is an error if the program could not be started.
    pub status: io::Result<ExitStatus>,
    pub news: Vec<News>,
    pub is_collected: bool,
}

pub fn supervise(program: &[OsString], variables: Variables, options: &Options) -> Result<Ending> {
    let folder = tempfile::Builder::new()
        .prefix("cuda-sim-run-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let mut command = Command::new(&program[0]);
    command.args(&program[1..]).envs(variables).env(status::FOLDER_VARIABLE, folder.path());
    results::redirect(&mut command, folder.path(), options);
    let held = signals::hold(&mut command);
    let ending = match command.spawn() {
        Ok(child) => signals::wait(child, &held)?,
        Err(error) => {
            eprintln!("cuda-sim: error: cannot run {:?}: {error}", program[0]);
            return Ok(Ending { status: Err(error), news: Vec::new(), is_collected: false });
        }
    };
    let mut news: Vec<News> = News::ALL.into_iter().filter(|news| news.was_posted(folder.path())).collect();
    let outer_run = env::var_os(status::FOLDER_VARIABLE).map(PathBuf::from);
    outer_run.iter().for_each(|outer| news.iter().for_each(|news| news.post(outer)));
    let problem = status::problem(&news, &options.requirements()).map(|(_, problem)| problem.to_owned());
    // A process with findings exits with 66 itself, and a runner that passes that on has no other trouble.
    let has_failed = ending.code().is_none_or(|code| code != 0 && code != i32::from(status::FINDINGS));
    let trouble = problem.or(has_failed.then(|| format!("the program failed ({ending})")));
    let collected = results::collect(folder.path(), outer_run.as_deref(), options, trouble);
    // A process that calls `_exit` has saved the faults that it never saw, but has had no chance to post an event for them.
    news.extend(
        collected.as_ref().is_ok_and(|ledger| ledger.open().next().is_some()).then_some(News::Finding),
    );
    collected.as_ref().err().inspect(|error| eprintln!("cuda-sim: error: {error:#}"));
    Ok(Ending { status: Ok(ending), news, is_collected: collected.is_ok() })
}

pub fn run(program: &[OsString], variables: Variables, options: &Options) -> Result<ExitCode> {
    let Ending { status, news, is_collected } = supervise(program, variables, options)?;
    Ok(match status.map(|status| (status.code(), status.signal())) {
        Err(error) if error.kind() == ErrorKind::NotFound => NOT_FOUND,
        Err(_) => CANNOT_EXECUTE,
        Ok((Some(0), _)) => {
            if let Some((_, problem)) = status::problem(&news, &options.requirements()) {
                eprintln!("cuda-sim: error: the program succeeded, but {problem}");
            } else if !news.contains(&News::Launched) {
                eprintln!("cuda-sim: warning: no kernel was launched (--require-launch makes this an error)");
            }
            match status::verdict(&news, &options.requirements()) {
                0 if !is_collected => status::USAGE,
                verdict => verdict,
            }
        }
        Ok((Some(code), _)) => code as u8,
        Ok((None, signal)) => signals::die_of(signal.unwrap_or(libc::SIGKILL)),
    }
    .into())
}
