//! Deduplicates and suppresses findings, merges them and coverage over a process tree, and formats both for people and
//! for CI. It knows nothing of how kernels run.

#![forbid(unsafe_code)]

mod coverage;
mod finding;
mod finding_set;
mod json;
mod junit;
mod parts;
mod sarif;
mod source;
mod suppress;
mod text;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use coverage::{LineCoverage, Point};
pub use finding::{Check, Checks, Finding, Frame, Kind, Site};
pub use finding_set::{Entry, FindingSet, Recorded};
pub use parts::{Part, SharedFile};
pub use source::{is_library, main_frame, quote, source_text};
pub use suppress::Suppressions;
pub use text::{counted, plain, render};

#[derive(Clone, Copy, Debug)]
enum Format {
    Json,
    Sarif,
    Junit,
}

/// A file for `--report`.
#[derive(Clone, Debug)]
pub struct Report {
    pub path: PathBuf,
    format: Format,
}

impl Report {
    pub fn new(path: PathBuf) -> Result<Self, String> {
        let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json") => Format::Json,
            Some("sarif") => Format::Sarif,
            Some("xml") => Format::Junit,
            _ => return Err(format!("{path:?} must end in .json, .sarif, or .xml for JUnit")),
        };
        Ok(Self { path, format })
    }

    pub fn write(&self, findings: &FindingSet) -> io::Result<()> {
        let pretty = |value| format!("{value:#}\n");
        let text = match self.format {
            Format::Json => pretty(json::report(findings)),
            Format::Sarif => pretty(sarif::report(findings)),
            Format::Junit => junit::report(findings),
        };
        fs::write(&self.path, text)
    }
}

/// Fails now if a file could not be written when the run is over.
pub fn require_writable(path: &Path) -> Result<(), String> {
    let attempt = match path.exists() {
        true => fs::File::options().write(true).open(path).map(drop),
        false => tempfile::tempfile_in(path.parent().unwrap_or(path)).map(drop),
    };
    attempt.map_err(|error| format!("cannot write {path:?}: {error}"))
}
