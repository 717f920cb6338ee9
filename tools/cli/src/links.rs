//! Makes the folder of links by which programs find our files under the names of NVIDIA's.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::{sanitizer, smi};

/// Clients open the driver by either name.
pub const DRIVER_NAMES: [&str; 2] = ["libcuda.so.1", "libcuda.so"];
const NVML: &str = "libcuda_sim_nvml.so";
const NVML_NAMES: [&str; 2] = ["libnvidia-ml.so.1", "libnvidia-ml.so"];

/// Returns whether a path can be in the loader's lists. The loader splits them at spaces, colons and semicolons,
/// expands `$`, and has no way to quote.
pub fn loader_can_read(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte))
}

/// Makes the folder of links. It is never removed, since `env` and daemons outlive us.
pub fn driver_folder(library: &Path, program: &Path) -> Result<PathBuf> {
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    let cache = options::cache_folder().filter(|cache| loader_can_read(cache));
    cache.and_then(|cache| link_in(&cache, library, program, user).ok()).map(Ok).unwrap_or_else(|| {
        let fallback = PathBuf::from(format!("/tmp/cuda-sim-{user}"));
        link_in(&fallback, library, program, user)
            .with_context(|| format!("cannot link to the library in {fallback:?}"))
    })
}

fn link_in(root: &Path, library: &Path, program: &Path, user: u32) -> Result<PathBuf> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(root)?;
    // Whoever can write here chooses the code that the program loads.
    let metadata = root.symlink_metadata()?;
    ensure!(metadata.uid() == user && metadata.mode() & 0o022 == 0, "another user can write to it");
    let mut hasher = DefaultHasher::new();
    (library, program).hash(&mut hasher);
    let folder = root.join(format!("driver-{:016x}", hasher.finish()));
    fs::create_dir_all(&folder)?;
    for name in DRIVER_NAMES {
        link(library, &folder, name)?;
    }
    for name in NVML_NAMES {
        link(&library.with_file_name(NVML), &folder, name)?;
    }
    for name in [smi::NAME, sanitizer::NAME] {
        link(program, &folder, name)?;
    }
    Ok(folder)
}

pub fn link(library: &Path, folder: &Path, name: &str) -> Result<PathBuf> {
    let link = folder.join(name);
    match symlink(library, &link) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            ensure!(link.read_link()? == library, "{link:?} is another library");
        }
        made => made?,
    }
    Ok(link)
}
