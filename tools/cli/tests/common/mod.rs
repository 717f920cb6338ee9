//! Builds programs and runs commands for the tests.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_cuda-sim");
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

pub fn toolkit() -> PathBuf {
    env::var_os("CUDA_SIM_TEST_TOOLKIT").expect("scripts/test sets the toolkit").into()
}

pub fn compile(source: &str, name: &str, flags: &[&str]) -> String {
    let output = format!("{SCRATCH}/{name}");
    let mut nvcc = Command::new(toolkit().join("bin/nvcc"));
    nvcc.arg(format!("{}/tests/{source}.cu", env!("CARGO_MANIFEST_DIR"))).args(flags).args(["-o", &output]);
    let compiled = nvcc.output().unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    output
}

pub fn library() -> PathBuf {
    Path::new(PROGRAM).with_file_name("libcuda_sim.so")
}

pub fn isolated(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", "/usr/bin:/bin").env("XDG_CACHE_HOME", SCRATCH);
    command
}

pub fn cuda_sim(arguments: &[&str]) -> Command {
    let mut command = isolated(PROGRAM);
    command.args(arguments);
    command
}

/// Checks the exit status and a fragment of stderr, and gives stdout.
#[track_caller]
pub fn expect(command: &mut Command, status: i32, message: &str) -> String {
    let Output { status: ending, stdout, stderr } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert_eq!(ending.code(), Some(status), "{stderr}");
    assert!(stderr.contains(message) && stderr.is_empty() == message.is_empty(), "{stderr}");
    String::from_utf8(stdout).unwrap()
}

pub fn scratch_file(name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = format!("{SCRATCH}/{name}");
    fs::write(&path, contents).unwrap();
    path
}
