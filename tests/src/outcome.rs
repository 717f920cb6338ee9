//! Runs a test's process under a time limit, and judges its exit status and output.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;
use tempfile::NamedTempFile;
use wait_timeout::ChildExt;

use crate::directive::{Directive, tagged_line};

/// The time after which a program counts as hung. No working one comes near it.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// How a message must refer to a line of the test file.
pub enum LineStyle {
    /// A line is named by its number, since the file is the PTX.
    Number,
    /// A line is named as `FILE:NUMBER`, since the PTX has line information.
    Source(String),
    /// A line is named by its place in the PTX, which only the compiler knows.
    Unknown,
}

/// A process's environment and expected ending. With no `stderr` directive, stderr must be empty.
#[derive(Clone, Default)]
pub struct Outcome {
    env: Vec<(String, String)>,
    statuses: Vec<i32>,
    stdout: Vec<String>,
    stderr: Vec<String>,
    lines: Vec<usize>,
}

impl Outcome {
    /// Takes in a directive of the file `text`; an unknown one is an error.
    pub fn add(&mut self, directive: &Directive, text: &str) -> Result<()> {
        let value = &directive.value;
        match directive.key.as_str() {
            "env" => {
                let (name, value) = value.split_once('=').context("expected NAME=VALUE")?;
                self.env.push((name.into(), value.into()));
            }
            "status" => {
                self.statuses = value.split('|').map(|n| n.trim().parse()).collect::<Result<_, _>>()?
            }
            "stdout" => self.stdout.push(value.clone()),
            "stderr" => self.stderr.push(value.clone()),
            "stderr-line" => self.lines.push(tagged_line(text, value)?),
            key => bail!("unknown directive `{key}`"),
        }
        Ok(())
    }

    /// Runs `command`, which must print `passed`. Only the simulator is held to a status and messages.
    pub fn check(&self, command: &mut Command, is_simulator: bool, style: &LineStyle) -> Result<()> {
        // Files rather than pipes: nothing has to drain them, and a forked child cannot hold them open.
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        command.envs(self.env.clone()).stdin(Stdio::null()).stdout(stdout.reopen()?).stderr(stderr.reopen()?);
        let mut child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        let status = child.wait_timeout(TIME_LIMIT)?;
        if status.is_none() {
            child.kill()?;
            child.wait()?;
        }
        let stdout = String::from_utf8_lossy(&fs::read(stdout)?).into_owned();
        let stderr = String::from_utf8_lossy(&fs::read(stderr)?).into_owned();

        let judge = || {
            let status = status.with_context(|| format!("still running after {TIME_LIMIT:?}"))?;
            let allowed = if is_simulator && !self.statuses.is_empty() { &self.statuses[..] } else { &[0] };
            ensure!(status.code().is_some_and(|code| allowed.contains(&code)), "{status}, not {allowed:?}");
            ensure!(stdout.lines().any(|line| line == "passed"), "it never printed `passed`");
            for fragment in &self.stdout {
                ensure!(stdout.contains(fragment), "stdout lacks `{fragment}`");
            }
            if is_simulator { self.check_messages(&stderr, style) } else { Ok(()) }
        };
        judge().map_err(|why| anyhow::anyhow!("{why}\n{command:?}\n-- stdout\n{stdout}-- stderr\n{stderr}"))
    }

    fn check_messages(&self, stderr: &str, style: &LineStyle) -> Result<()> {
        ensure!(!self.stderr.is_empty() || stderr.is_empty(), "stderr is not empty");
        ensure!(!stderr.contains("panicked"), "something panicked");
        for fragment in &self.stderr {
            ensure!(stderr.contains(fragment), "stderr lacks `{fragment}`");
        }
        for line in &self.lines {
            let pattern = match style {
                LineStyle::Number => format!(r"(line |:){line}\b"),
                LineStyle::Source(file) => format!(r"{}:{line}\b", regex_lite::escape(file)),
                LineStyle::Unknown => r"(line |:)\d+".into(),
            };
            ensure!(Regex::new(&pattern)?.is_match(stderr), "stderr names no line like `{pattern}`");
        }
        Ok(())
    }
}
