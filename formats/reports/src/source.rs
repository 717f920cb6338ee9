//! Reads the program's source files, and finds which frame of a site is the program's own.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::{Finding, Frame, Site};

/// A line is looked for in this much of a file, and is cut to this many characters.
const MOST_FILE_BYTES: u64 = 64 << 20;
const MOST_LINE_CHARACTERS: usize = 200;
const MOST_KEPT_BYTES: u64 = 4 << 20;

/// Returns whether a file is a header of the toolkit's or of the system's.
pub fn is_library(file: &str) -> bool {
    let path = Path::new(file);
    path.starts_with("/usr/include")
        || path.is_absolute() && path.ancestors().any(|folder| folder.join("cuda_runtime.h").is_file())
}

pub(crate) fn is_installed_python(file: &str) -> bool {
    ["/site-packages/", "/dist-packages/", "/lib/python3", "/_cuda_sim/"]
        .iter()
        .any(|folder| file.contains(folder))
}

/// Returns the innermost frame that is the program's own. Where its sources are not to be had, that is likely the
/// outermost.
pub fn main_frame(site: &Site) -> Option<&Frame> {
    let with_file = || site.frames.iter().filter(|frame| frame.file.is_some());
    // A kernel in an installed package is still where its fault is, but the host's call comes through many such packages.
    let is_others = |file: &str| is_library(file) || site.kernel.is_none() && is_installed_python(file);
    let own = with_file().find(|frame| frame.text.is_some() && !frame.file.as_deref().is_some_and(is_others));
    own.or_else(|| if site.kernel.is_some() { with_file().next_back() } else { site.frames.first() })
}

fn open(file: &str) -> Option<File> {
    // Opening a pipe would block.
    Path::new(file).is_file().then(|| File::open(file).ok())?
}

/// Reads as much of a file as a trace keeps.
pub fn source_text(file: &str) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    open(file)?.take(MOST_KEPT_BYTES).read_to_end(&mut text).ok().map(|_| text)
}

fn line_of(file: &str, number: u32) -> Option<String> {
    let mut lines = BufReader::new(open(file)?.take(MOST_FILE_BYTES)).split(b'\n');
    let line = lines.nth(number.checked_sub(1)? as usize)?.ok()?;
    Some(String::from_utf8_lossy(&line).trim().chars().take(MOST_LINE_CHARACTERS).collect())
}

/// Gives each frame the text of its line.
pub fn quote(finding: &mut Finding) {
    for frame in finding.sites.iter_mut().chain(&mut finding.history).flat_map(|site| &mut site.frames) {
        frame.text = frame.file.as_deref().zip(frame.line).and_then(|(file, line)| line_of(file, line));
    }
}
