//! `--override-ptx`: reads the files, and applies each to every module that has one of its kernels.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use simcore::module::Image;

use super::failure::Failure;
use super::source::text_of;
use crate::driver::Driver;
use crate::error::Error;
use crate::report;

struct Override {
    path: PathBuf,
    text: String,
    kernels: Vec<String>,
    is_used: AtomicBool,
}

static OVERRIDES: OnceLock<Result<Vec<Override>, String>> = OnceLock::new();

fn read(paths: &[PathBuf]) -> Result<Vec<Override>, String> {
    let mut overrides: Vec<Override> = Vec::new();
    for path in paths {
        let within = |problem: String| format!("{}: {problem}", path.display());
        let text = text_of(&std::fs::read(path).map_err(|error| within(error.to_string()))?);
        let text = text.map_err(|failure| within(failure.message))?;
        let image = Image::link(vec![text.clone()]).map_err(|error| within(error.to_string()))?;
        let kernels: Vec<String> = image.kernel_names().map(String::from).collect();
        for other in &overrides {
            if let Some(name) = kernels.iter().find(|name| other.kernels.contains(name)) {
                return Err(within(format!(
                    "{} defines {} too",
                    other.path.display(),
                    report::kernel_name(name)
                )));
            }
        }
        overrides.push(Override { path: path.clone(), text, kernels, is_used: AtomicBool::new(false) });
    }
    Ok(overrides)
}

pub fn apply(mut image: Image, driver: &Driver) -> Result<Image, Failure> {
    let failure = |problem: &str| Failure {
        error: Error::INVALID_PTX,
        message: format!("cannot use the override {problem}"),
        not_simulated: true,
    };
    let overrides = OVERRIDES.get_or_init(|| read(&driver.options.override_files));
    for Override { path, text, kernels, is_used } in overrides.as_ref().map_err(|problem| failure(problem))? {
        if kernels.iter().any(|name| image.has_kernel(name)) {
            is_used.store(true, Relaxed);
            let replaced = image.with_override(text.clone());
            image = replaced.map_err(|error| failure(&format!("{}: {error}", path.display())))?;
        }
    }
    Ok(image)
}

/// Warns, when the process ends, of each override that replaced nothing. A misspelt name would otherwise pass for a
/// test of the new kernel.
pub fn warn_of_unused() {
    for unused in OVERRIDES.get().into_iter().flatten().flatten().filter(|file| !file.is_used.load(Relaxed)) {
        report::note(format_args!(
            "warning: the override {} replaced nothing; `cuda-sim inspect --json` gives the kernels' mangled names",
            unused.path.display()
        ));
    }
}
