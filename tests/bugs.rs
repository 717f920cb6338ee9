//! One test for each planted bug in `bugs/` and one for its corrected twin, in an optimised build and with `-G`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Output};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use cuda_sim_tests::directive::directives;
use cuda_sim_tests::toolkit::Toolkit;
use cuda_sim_tests::{Library, files_in, read_text};
use libtest_mimic::{Arguments, Trial};
use regex_lite::Regex;
use serde_json::Value;

/// Each build's name and flags. Only the first has its messages compared with the snapshots.
const BUILDS: [(&str, &str); 2] = [("lineinfo", "-lineinfo"), ("debug", "-G")];
/// The seeds and the engines that twins run with. Bugs run with the first two, which must give the same words.
const RUNS: [[&str; 2]; 4] = [["0", "auto"], ["0", "jit"], ["1", "auto"], ["2", "jit"]];

struct Bug {
    source: PathBuf,
    flags: Vec<OsString>,
    name: String,
    kind: String,
    variables: Vec<(String, String)>,
    /// The source lines that are tagged with the bug's name.
    lines: BTreeSet<u64>,
}

fn main() -> Result<ExitCode> {
    let mut trials = Vec::new();
    for source in files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("bugs"), &["cu"])? {
        let file = source.file_name().unwrap_or_default().to_string_lossy();
        for (index, bug) in Bug::all_in(&source)?.into_iter().map(Arc::new).enumerate() {
            for (build, flag) in BUILDS {
                let tests =
                    [("bug", Bug::is_found as fn(&Bug, &str) -> Result<()>), ("fixed", Bug::twin_is_silent)];
                for (twin, test) in tests {
                    let (name, bug) = (format!("{file}::{}::{build}::{twin}", bug.name), Arc::clone(&bug));
                    let trial = Trial::test(name, move || {
                        test(&bug, flag).map_err(|error| format!("{error:#}").into())
                    });
                    trials.push((index > 0 || twin == "fixed", trial));
                }
            }
        }
    }
    // Those that compile go first.
    trials.sort_by_key(|&(is_compiled, _)| is_compiled);
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.into_iter().map(|(_, trial)| trial).collect())
        .exit_code())
}

impl Bug {
    fn all_in(source: &Path) -> Result<Vec<Self>> {
        let text = read_text(source)?;
        let (mut flags, mut bugs) = (vec![OsString::from("-g")], Vec::new());
        for directive in directives(&text)? {
            let words: Vec<&str> = directive.value.split_whitespace().collect();
            match (directive.key.as_str(), &words[..]) {
                ("flags", _) => flags.extend(words.iter().map(OsString::from)),
                ("bug", &[name, kind, ref variables @ ..]) => {
                    let is_tagged = |line: &str| {
                        line.split_once("// <- ")
                            .is_some_and(|(_, tags)| tags.split(' ').any(|tag| tag == name))
                    };
                    let variables = variables.iter().filter_map(|variable| variable.split_once('='));
                    bugs.push(Self {
                        source: source.into(),
                        flags: flags.clone(),
                        name: name.into(),
                        kind: kind.into(),
                        variables: variables.map(|(name, value)| (name.into(), value.into())).collect(),
                        lines: (1..)
                            .zip(text.lines())
                            .filter(|(_, line)| is_tagged(line))
                            .map(|(number, _)| number)
                            .collect(),
                    });
                }
                _ => bail!(
                    "{}:{}: expected `flags: FLAGS` or `bug: NAME KIND`",
                    source.display(),
                    directive.line
                ),
            }
        }
        Ok(bugs)
    }

    /// Gives the output and the report.
    fn run(&self, flag: &str, twin: &str, [seed, engine]: [&str; 2]) -> Result<(Output, Value)> {
        let flags = [&self.flags[..], &[flag.into()]].concat();
        let executable = Toolkit::from_env()?.compile(std::slice::from_ref(&self.source), &flags)?;
        let report = tempfile::Builder::new().suffix(".json").tempfile()?;
        let checks = match self.kind.as_str() {
            "leak" => "1,leak",
            "failed-call" => "1,api",
            _ => "1",
        };
        let mut command = Library::from_env()?.preload(&executable);
        command.env("CUDA_SIM_ENGINE", engine);
        command.args([&self.name, twin]).envs(self.variables.clone()).env("CUDA_SIM_REPORT", report.path());
        let output = command.envs([("CUDA_SIM_CHECK", checks), ("CUDA_SIM_SEED", seed)]).output()?;
        Ok((output, serde_json::from_slice(&fs::read(report)?)?))
    }

    fn is_found(&self, flag: &str) -> Result<()> {
        RUNS[..2]
            .iter()
            .try_for_each(|&run| self.is_found_by(flag, run).with_context(|| format!("with {run:?}")))
    }

    fn is_found_by(&self, flag: &str, run: [&str; 2]) -> Result<()> {
        let (output, report) = self.run(flag, "bug", run)?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let status = if self.kind == "timeout" { 69 } else { 66 };
        ensure!(output.status.code() == Some(status), "{}, not {status}\n{stderr}", output.status);
        let lines = |finding: &Value| -> Option<BTreeSet<u64>> {
            finding["sites"].as_array()?.iter().map(|site| site["line"].as_u64()).collect()
        };
        let mut findings = report["findings"].as_array().context("the report has no findings")?.iter();
        let is_planted =
            |finding: &Value| finding["kind"] == *self.kind && lines(finding).as_ref() == Some(&self.lines);
        ensure!(findings.any(is_planted), "no {} at lines {:?}\n{stderr}", self.kind, self.lines);
        if flag == BUILDS[0].1 { self.compare_with_snapshot(&stderr, run == RUNS[0]) } else { Ok(()) }
    }

    fn compare_with_snapshot(&self, stderr: &str, is_first: bool) -> Result<()> {
        let folder = self.source.parent().context("a source has no folder")?;
        let text = stderr.replace(&format!("{}/", folder.display()), "");
        let text = Regex::new(r"through /.*/(.+):\d+")?.replace_all(&text, "through $1");
        let text = Regex::new(r" // <- .*")?.replace_all(&text, "");
        let text = Regex::new(r"0x[0-9a-f]{9,}")?.replace_all(&text, "ADDRESS");
        // A race between streams is counted in the one that happens to run second.
        let count = if self.kind == "stream-race" { r" \(\d+ times?\)" } else { "$^" };
        let text = Regex::new(count)?.replace_all(&text, "");
        let path = folder.join("messages").join(&self.name).with_extension("txt");
        if is_first && env::var_os("CUDA_SIM_TEST_UPDATE").is_some() {
            fs::write(&path, &*text)?;
        }
        ensure!(read_text(&path)? == text, "it differs from {}:\n{text}", path.display());
        Ok(())
    }

    fn twin_is_silent(&self, flag: &str) -> Result<()> {
        for run in RUNS {
            let (output, report) = self.run(flag, "fixed", run)?;
            let stderr = String::from_utf8_lossy(&output.stderr);
            ensure!(
                output.status.success() && stderr.is_empty(),
                "with {run:?}: {}\n{stderr}",
                output.status
            );
            ensure!(
                report["launches"] == report["checked_launches"] && report["problem"].is_null(),
                "{report}"
            );
        }
        Ok(())
    }
}
