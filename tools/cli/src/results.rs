//! Merges the findings and the coverage of a run's processes, and writes the files for them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use options::Options;
use reports::{FindingSet, LineCoverage, Part, SharedFile};

/// Forgets what the processes of an earlier `env` or bare preload put into the files of these options.
pub fn reset(options: &Options) {
    let paths = options.reports.iter().map(|report| &report.path).chain(&options.coverage);
    paths.for_each(|path| SharedFile::new(path).reset());
}

/// Makes the processes save their results in the folder, and not write the run's files themselves.
pub fn redirect(command: &mut Command, folder: &Path, options: &Options) {
    command.env_remove("CUDA_SIM_REPORT");
    if options.coverage.is_some() {
        command.env("CUDA_SIM_COVERAGE", folder.join("coverage"));
    }
}

pub struct Collected {
    pub findings: FindingSet,
    /// Whether a process has initialised CUDA with a check on.
    pub has_used_cuda: bool,
}

/// Gives the findings of all processes. `outer` is the folder of a run that this one is part of, and `problem` says why
/// the run fails other than by its findings.
pub fn collect(
    folder: &Path,
    outer: Option<&Path>,
    options: &Options,
    problem: Option<String>,
    is_quiet: bool,
) -> Result<Collected> {
    let mut findings = FindingSet::gather(folder).context("cannot read the findings")?;
    findings.problem = problem;
    let has_used_cuda = !findings.checks.is_empty();
    findings.checks = findings.checks.union(options.checks);
    findings.summary().filter(|_| !is_quiet).inspect(|summary| eprintln!("cuda-sim: {summary}"));
    outer.map(|outer| findings.save(&FindingSet::reserve(outer)?)).transpose()?;
    for report in &options.reports {
        report.write(&findings).with_context(|| format!("cannot write {:?}", report.path))?;
    }
    let collected = Collected { findings, has_used_cuda };
    let Some(path) = &options.coverage else { return Ok(collected) };
    let coverage = LineCoverage::gather(folder).context("cannot read the coverage")?;
    match outer.filter(|&outer| path.parent() == Some(outer)) {
        Some(outer) => coverage.save(&LineCoverage::reserve(outer)?),
        None => {
            coverage.warning().inspect(|warning| eprintln!("cuda-sim: {warning}"));
            std::fs::write(path, coverage.lcov())
        }
    }
    .with_context(|| format!("cannot write {path:?}"))?;
    Ok(collected)
}
