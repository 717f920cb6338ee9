//! Writes an export to its file or to stdout, and shows its progress.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub type Output<'a> = BufWriter<&'a mut (dyn Write + Send)>;

fn fill(sink: &mut (dyn Write + Send), write: impl FnOnce(&mut Output<'_>) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, sink);
    write(&mut out)?;
    Ok(out.flush()?)
}

/// Writes to a path, or to stdout if there is none. A plain file is replaced only once the new one is whole.
pub fn write(path: Option<&Path>, write: impl FnOnce(&mut Output<'_>) -> Result<()>) -> Result<()> {
    let Some(path) = path else { return fill(&mut io::stdout(), write) };
    let failed = || format!("cannot write {path:?}");
    ensure!(path.extension().is_none_or(|extension| extension != "trace"), "{path:?} would pass for a trace");
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return fill(&mut File::create(path).with_context(failed)?, write).with_context(failed);
    }
    let folder = std::path::absolute(path)?.with_file_name("");
    let fresh = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    let mut fresh = fresh.with_context(failed)?;
    fill(fresh.as_file_mut(), write).with_context(failed)?;
    fresh.persist(path).map(drop).with_context(failed)
}

/// Makes a progress bar, which shows only if stderr is a terminal.
pub fn progress(total: u64, unit: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent}% of {human_len} {msg}, {eta} left");
    let bar = ProgressBar::new(total).with_style(style.expect("the template is valid"));
    bar.with_message(unit).with_finish(ProgressFinish::AndClear)
}
