//! NVIDIA's compilers, with their outputs cached under the target folder by content.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;

use crate::{profile_dir, read_text};

pub struct Toolkit {
    root: PathBuf,
    banner: String,
    /// The toolkit's major and minor version.
    pub version: (u32, u32),
}

impl Toolkit {
    /// The toolkit whose root is `CUDA_SIM_TEST_TOOLKIT`.
    pub fn from_env() -> Result<Self> {
        let root = env::var_os("CUDA_SIM_TEST_TOOLKIT");
        let root = PathBuf::from(root.context("CUDA_SIM_TEST_TOOLKIT is not set; scripts/test sets it")?);
        let banner = output_of(Command::new(root.join("bin/nvcc")).arg("--version"))?;
        let release =
            Regex::new(r"release (\d+)\.(\d+)")?.captures(&banner).context("nvcc gave no version")?;
        let version = (release[1].parse()?, release[2].parse()?);
        Ok(Self { root, banner, version })
    }

    pub fn tool(&self, name: &str) -> Command {
        Command::new(self.root.join("bin").join(name))
    }

    /// The folder of the shared runtime.
    pub fn library_dir(&self) -> PathBuf {
        let wheel = self.root.join("lib64");
        if wheel.is_dir() { wheel } else { self.root.join("lib") }
    }

    /// Compiles `sources` with nvcc. The headers beside the first one count as inputs.
    pub fn compile(&self, sources: &[PathBuf], flags: &[OsString]) -> Result<PathBuf> {
        let first = sources.first().context("nothing to compile")?;
        let headers = crate::files_in(first.parent().context("a source has no folder")?, &["h"])?;
        let texts = sources.iter().chain(&headers).map(|path| read_text(path)).collect::<Result<Vec<_>>>()?;
        let name = first.file_stem().unwrap_or_default().to_string_lossy();
        self.cached(&name, (sources, texts, flags), |output| {
            output_of(self.tool("nvcc").args(sources).args(flags).arg("-o").arg(output)).map(drop)
        })
    }

    /// The file that `make` writes, made once for this toolkit and these `inputs`.
    pub fn cached(
        &self,
        name: &str,
        inputs: impl Hash,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        (&self.banner, inputs).hash(&mut hasher);
        let dir = profile_dir()?.join("toolkit-cache").join(format!("{name}-{:016x}", hasher.finish()));
        fs::create_dir_all(&dir)?;
        let lock = File::create(dir.join("lock"))?;
        lock.lock()?;
        let (partial, output) = (dir.join("partial"), dir.join(name));
        if !output.exists() {
            make(&partial)?;
            fs::rename(partial, &output)?;
        }
        Ok(output)
    }
}

/// Runs a command that must succeed, and returns its stdout followed by its stderr.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{command:?}: {}\n{text}", output.status);
    Ok(text)
}
