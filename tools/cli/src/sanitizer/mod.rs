//! Stands in for NVIDIA's `compute-sanitizer`, which cannot attach to the simulator, for the scripts that call it.

mod flags;
mod output;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use flags::Request;
use options::{Options, status};

use crate::{environment, run};

pub const NAME: &str = "compute-sanitizer";
/// NVIDIA's tool gives this status for trouble of its own.
const FAILURE: u8 = 255;

pub fn main() -> Result<ExitCode> {
    let request = match Request::parse(std::env::args_os().skip(1)) {
        Ok(Some(request)) => request,
        Ok(None) => return Ok(ExitCode::SUCCESS),
        Err(problem) => return Ok(refuse(problem)),
    };
    let mut variables = request.variables();
    variables.insert(status::QUIET_VARIABLE.into(), "1".into());
    let options = match Options::read(|variable| environment::lookup(&variables, variable)) {
        Ok(options) => options,
        Err(error) => return Ok(refuse(error)),
    };
    let mut log: Box<dyn Write> = match &request.log_file {
        Some(path) => Box::new(File::create(path).with_context(|| format!("cannot write {path:?}"))?),
        None => Box::new(io::stdout()),
    };
    let mut print = |lines: &[String]| {
        lines.iter().try_for_each(|line| writeln!(log, "{}", format!("{} {line}", request.prefix).trim()))
    };
    if !request.is_quiet {
        print(&["COMPUTE-SANITIZER".into()])?;
    }
    let program: &[OsString] = &request.program;
    let result = run::supervise(program, environment::complete(variables, &options)?, &options)?;
    let Some(collected) = &result.collected else { return Ok(FAILURE.into()) };
    if request.requires_cuda && !collected.has_used_cuda {
        print(&["Error: Target application terminated before first instrumented API call".into()])?;
        return Ok(FAILURE.into());
    }
    let problem = status::problem(&result.events, &options.requirements()).map(|(_, problem)| problem);
    let code = result.status.as_ref().ok().and_then(|status| status.code());
    let has_findings = collected.findings.unsuppressed().next().is_some();
    let has_failed =
        !(code == Some(0) || problem.is_some() || has_findings && code == Some(status::FINDINGS.into()));
    print(&output::report(&request, &collected.findings, problem, has_failed))?;
    let status = match request.error_status {
        Some(chosen) if has_findings && (chosen != 0 || !has_failed && problem.is_none()) => chosen,
        _ if has_failed && !request.checks_status => status::verdict(&result.events, &options.requirements()),
        _ => run::exit_status(result, &options),
    };
    Ok(status.into())
}

fn refuse(problem: impl std::fmt::Display) -> ExitCode {
    eprintln!("cuda-sim: error: {NAME}: {}", reports::plain(&problem.to_string()));
    status::USAGE.into()
}
