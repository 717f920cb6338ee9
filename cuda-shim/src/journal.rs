//! Tells the pytest plugin what has failed the run, so that it can fail the test that was running.
//!
//! The plugin names a file, and empties it after each test. A process adds each problem that is not there already,
//! so one that an earlier test had too fails this one as well. Records end in a NUL.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

/// The length past which nothing is added to the file, since the test has failed thoroughly enough.
const MOST_BYTES: u64 = 1 << 16;

static PATH: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("CUDA_SIM_JOURNAL").map(Into::into));

/// Reads the variable on the program's own thread, since pytest changes others while kernels run.
pub fn start() {
    LazyLock::force(&PATH);
}

pub fn add(describe: impl FnOnce() -> String) {
    let open = |path| File::options().read(true).append(true).open(path).ok();
    let Some(mut file) = PATH.as_ref().and_then(open) else { return };
    let (mut known, problem) = (Vec::new(), describe());
    _ = (&file).take(MOST_BYTES).read_to_end(&mut known);
    let is_new = !known.split(|&byte| byte == 0).any(|record| record == problem.as_bytes());
    if is_new && (known.len() as u64) < MOST_BYTES {
        _ = file.write_all(&[problem.as_bytes(), b"\0"].concat());
    }
}
