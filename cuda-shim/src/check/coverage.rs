//! `--coverage` in this process: has each module counted, and keeps the file up to date.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use options::Options;
use options::status::RunEvent;
use parking_lot::Mutex;
use reports::{LineCoverage, Part, SharedFile};
use simcore::module::{Coverage, Image};

use crate::{exit, report};

#[derive(Default)]
struct Counted {
    /// The counts of every image that was loaded, which outlive their modules.
    images: Vec<Arc<Coverage>>,
    /// How many points and outcomes there were, and how many had been reached, when the file was last written.
    saved: [usize; 2],
    file: Option<SharedFile>,
}

static COUNTED: LazyLock<Mutex<Counted>> = LazyLock::new(Mutex::default);
static PART: LazyLock<Option<PathBuf>> = LazyLock::new(|| LineCoverage::reserve(exit::status_folder()?).ok());

pub fn add(image: &Image, options: &Options) {
    if options.coverage.is_some() {
        COUNTED.lock().images.push(image.cover());
    }
}

/// Saves the counts if the process is over, or else if something new has been reached: it may crash or call `_exit`.
pub fn save(options: &Options, is_over: bool) {
    let Some(path) = &options.coverage else { return };
    let mut counted = COUNTED.lock();
    let points = counted.images.iter().flat_map(|image| image.counts()).flat_map(|(_, points)| points);
    let counts = points.flat_map(|point| point.outcomes.unwrap_or([point.threads; 2]));
    let reached = counts.fold([0; 2], |[all, reached], count| [all + 1, reached + usize::from(count > 0)]);
    if std::mem::replace(&mut counted.saved, reached) == reached && !is_over {
        return;
    }
    let coverage = LineCoverage::of(counted.images.iter().flat_map(|image| image.counts()));
    let written = match PART.as_ref().filter(|_| exit::status_folder() == path.parent()) {
        Some(part) => coverage.save(part),
        None => {
            coverage.warning().filter(|_| is_over).inspect(|warning| report::note(warning));
            let file = counted.file.get_or_insert_with(|| SharedFile::new(path));
            file.update(&coverage, is_over, |all| std::fs::write(path, all.lcov()))
        }
    };
    if let Err(error) = written {
        report::error_once(format!("cannot write {path:?}: {error}"));
        exit::note(RunEvent::BadOption);
    }
}
