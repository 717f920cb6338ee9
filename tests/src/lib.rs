//! What the tests and the benchmark share. It knows a driver only as a shared library.

pub mod case;
pub mod directive;
pub mod fuzz;
pub mod outcome;
pub mod spellings;
pub mod toolkit;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
pub use client as driver;

/// Cargo's output folder for the running profile, such as `target/release`.
pub fn profile_dir() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let dir = program.ancestors().skip(1).find(|dir| !dir.ends_with("deps"));
    Ok(dir.context("the running program is in no folder")?.to_owned())
}

/// Returns a command that runs one of the tests' own programs with these variables. If they choose the portable interpreter, and
/// `CUDA_SIM_TEST_AARCH64` names a folder, it runs the program of that name there under QEMU.
pub fn child(program: &Path, variables: &[(&str, &str)]) -> Command {
    let mut command = Command::new(program);
    if let Some(dir) =
        env::var_os("CUDA_SIM_TEST_AARCH64").filter(|_| variables.contains(&("CUDA_SIM_SIMD", "portable")))
    {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        // Cargo ends the name of a test's program with a hash.
        let name =
            name.rsplit_once('-').filter(|(_, hash)| hash.len() == 16).map_or(&*name, |(name, _)| name);
        command = Command::new("qemu-aarch64");
        command.arg(Path::new(&dir).join(name));
    }
    command.envs(variables.iter().copied());
    command
}

/// The driver library under test.
#[derive(Clone)]
pub struct Library {
    pub path: PathBuf,
    /// Whether the simulator's own messages and exit statuses are expected of it.
    pub is_simulator: bool,
}

impl Library {
    /// The library that `CUDA_SIM_TEST_DRIVER` names, or else the workspace's.
    pub fn from_env() -> Result<Self> {
        match env::var_os("CUDA_SIM_TEST_DRIVER") {
            Some(path) => Self::at(Path::new(&path)),
            None => {
                Self::at(&profile_dir()?.join("libcuda_sim.so")).context("run scripts/test, which builds it")
            }
        }
    }

    pub fn at(path: &Path) -> Result<Self> {
        ensure!(path.is_file(), "there is no driver library at {}", path.display());
        let is_simulator = path.file_name().is_some_and(|name| name.to_string_lossy().contains("cuda_sim"));
        Ok(Self { path: std::path::absolute(path)?, is_simulator })
    }

    /// A command that runs `program`, an absolute path, under a bare `LD_PRELOAD`.
    pub fn preload(&self, program: &Path) -> Command {
        // LD_PRELOAD splits its value at spaces, so the library is named from its own folder.
        let mut command = Command::new(program);
        command.current_dir(self.path.parent().unwrap_or(Path::new("/")));
        command.env("LD_PRELOAD", Path::new(".").join(self.path.file_name().unwrap_or_default()));
        command
    }
}

/// The files of `dir` that have one of `extensions`, in order of name.
pub fn files_in(dir: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))? {
        let path = entry?.path();
        if path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted)) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// A file's text, with its name in any error.
pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// An engine, and the widest vectors that it may use.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub engine: &'static str,
    pub width: &'static str,
}

impl Way {
    pub fn variables(self) -> [(&'static str, &'static str); 2] {
        [("CUDA_SIM_ENGINE", self.engine), ("CUDA_SIM_SIMD", self.width)]
    }
}

impl std::fmt::Display for Way {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}", self.engine, self.width)
    }
}

/// Each tier at each width that this CPU has. The portable interpreter comes first.
pub fn ways() -> impl Iterator<Item = Way> {
    #[cfg(target_arch = "x86_64")]
    let widths =
        [("avx2", is_x86_feature_detected!("avx2")), ("avx512", is_x86_feature_detected!("avx512vl"))];
    #[cfg(not(target_arch = "x86_64"))]
    let widths: [(&str, bool); 0] = [];
    let wide = widths.into_iter().filter(|&(_, is_there)| is_there);
    let wide = wide.flat_map(|(width, _)| ["interpreter", "jit"].map(|engine| Way { engine, width }));
    [Way { engine: "interpreter", width: "portable" }].into_iter().chain(wide)
}
