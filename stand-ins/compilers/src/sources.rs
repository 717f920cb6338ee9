//! Keeps the sources that NVRTC is given, most of which are in no file, so that findings, traces and coverage can show their lines.

use std::ffi::{CString, OsStr};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Returns whether a file has this source, and is likely to outlast the compilation. CuPy's is in a folder from `mkdtemp`.
fn is_lasting(file: &Path, source: &[u8]) -> bool {
    let is_temporary =
        file.strip_prefix(env::temp_dir()).is_ok_and(|rest| rest.as_os_str().as_bytes().starts_with(b"tmp"));
    !is_temporary && file.is_file() && fs::read(file).is_ok_and(|text| text == source)
}

/// Saves a source in the folder that `cuda-sim run` has named, and returns it with a `#line` directive that names the copy.
pub fn keep(source: &[u8], name: &[u8]) -> Option<CString> {
    let (root, name) =
        (PathBuf::from(env::var_os("CUDA_SIM_NVRTC_SOURCES")?), Path::new(OsStr::from_bytes(name)));
    let folder = root.join(format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(source)));
    let copy = folder.join(name.file_name().unwrap_or("default_program".as_ref()));
    let path = copy.as_os_str().as_bytes();
    if is_lasting(name, source) || path.iter().any(|byte| byte.is_ascii_control() || b"\"\\".contains(byte)) {
        return None;
    }
    fs::create_dir_all(folder).and_then(|()| fs::write(&copy, source)).ok()?;
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    CString::new([b"#line 1 \"", path, b"\"\n", source].concat()).ok()
}
