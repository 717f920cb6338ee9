//! Has NVIDIA's `tileiras` turn Tile IR into a cubin with PTX in it. New releases of cuBLAS bring their products so.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, io};

use super::failure::Failure;
use crate::error::Error;
use crate::libraries;

const COMPILER: &str = "tileiras";
/// The newest target whose kernels need nothing from the driver. Later ones want a workspace for tensor maps.
pub const TARGET: u32 = 89;

pub fn compile(bytecode: &[u8]) -> Result<Vec<u8>, Failure> {
    run_compiler(bytecode).map_err(|error| {
        let owner = libraries::caller().map_or("the program", |library| library.name);
        let advice = match error.kind() {
            io::ErrorKind::NotFound => {
                "\n  = install it beside the library or on the path: `pip install nvidia-cuda-tileiras`, or \
                 conda-forge's cuda-tileiras"
            }
            _ => "",
        };
        let message = format!("{owner} loads Tile IR, which needs NVIDIA's {COMPILER}: {error}{advice}");
        Failure { error: Error::JIT_COMPILER_NOT_FOUND, message, not_simulated: true }
    })
}

/// A toolkit has `bin` beside `lib`, whether or not it is on the path.
fn compiler() -> PathBuf {
    let beside =
        libraries::calling_file().and_then(|file| Some(file.parent()?.join("../bin").join(COMPILER)));
    beside.filter(|path| path.is_file()).unwrap_or_else(|| COMPILER.into())
}

fn run_compiler(bytecode: &[u8]) -> io::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let (input, output) = (folder.path().join("module.tileir"), folder.path().join("module.cubin"));
    fs::write(&input, bytecode)?;
    let mut command = Command::new(compiler());
    command.args([format!("--gpu-name=sm_{TARGET}"), "--lineinfo".into()]).arg(input).arg("-o").arg(&output);
    let ending = command.stdin(Stdio::null()).output()?;
    match ending.status.success() {
        true => fs::read(output),
        false => Err(io::Error::other(String::from_utf8_lossy(&ending.stderr).trim().to_owned())),
    }
}
