//! Merges the results of processes: each keeps one file of each kind up to date in a common folder, so that a crash
//! loses nothing. The folder is that of `cuda-sim run`, or else lies beside the user's file.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Part: Default + Serialize + DeserializeOwned {
    const EXTENSION: &str;

    fn merge(&mut self, other: Self);

    /// Takes a name that no other process has, whatever its id.
    fn reserve(folder: &Path) -> io::Result<PathBuf> {
        let file = tempfile::Builder::new().suffix(Self::EXTENSION).tempfile_in(folder)?;
        serde_json::to_writer(&file, &Self::default())?;
        Ok(file.keep()?.1)
    }

    /// Replaces the file in one step.
    fn save(&self, path: &Path) -> io::Result<()> {
        let fresh = path.with_extension("new");
        fs::write(&fresh, serde_json::to_vec(self)?)?;
        fs::rename(fresh, path)
    }

    fn gather(folder: &Path) -> io::Result<Self> {
        let mut all = Self::default();
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if path.as_os_str().as_encoded_bytes().ends_with(Self::EXTENSION.as_bytes()) {
                all.merge(read(&path)?);
            }
        }
        Ok(all)
    }
}

/// One process's share in a file that several write with no `cuda-sim run` around them.
///
/// Nothing marks the start of such a run, so the file keeps what all processes have added since it was last missing or
/// empty.
pub struct SharedFile {
    path: PathBuf,
    own_part: Option<PathBuf>,
}

impl SharedFile {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), own_part: None }
    }

    fn folder(&self) -> PathBuf {
        let name = [".".as_ref(), self.path.file_name().unwrap_or_default(), ".parts".as_ref()];
        self.path.with_file_name(OsString::from_iter(name))
    }

    /// Forgets what earlier processes added.
    pub fn reset(&self) {
        _ = fs::remove_dir_all(self.folder());
    }

    /// Saves this process's part, and lets `write` make the file from all the parts.
    pub fn update<T: Part>(
        &mut self,
        part: &T,
        is_last: bool,
        write: impl FnOnce(&T) -> io::Result<()>,
    ) -> io::Result<()> {
        let folder = self.folder();
        fs::create_dir_all(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        if !self.path.metadata().is_ok_and(|file| file.len() > 0) {
            folder.read_dir()?.try_for_each(|entry| fs::remove_file(entry?.path()))?;
        }
        let own_part = self.own_part.take().map_or_else(|| T::reserve(&folder), Ok)?;
        part.save(&own_part)?;
        write(&T::gather(&folder)?)?;
        if !is_last {
            self.own_part = Some(own_part);
            return Ok(());
        }
        // Processes that have ended share one part, so that an update costs the same after thousands of them.
        let ended = folder.join(format!("ended{}", T::EXTENSION));
        let mut all: T = read(&ended).unwrap_or_default();
        all.merge(read(&own_part)?);
        all.save(&ended)?;
        fs::remove_file(own_part)
    }
}

/// Reads a part. One that is cut short has only just been reserved, and counts as empty.
fn read<T: Part>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?).unwrap_or_default())
}
