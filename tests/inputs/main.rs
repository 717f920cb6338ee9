//! What the library makes of files at the edge: those past a limit, and those that editors have saved.

mod invalid;
mod limits;
mod saved;

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs, ptr};

use cuda_sim_tests::Library;
use cuda_sim_tests::driver::{CudaError, Driver, Geometry, Module};

const FILE: &str = "CUDA_SIM_TEST_MODULE";
const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// What became of a module's kernel `k`.
#[derive(Debug)]
struct Ending {
    /// The word that it stored, or the first `CUresult` that was not success.
    result: Result<u32, c_int>,
    stderr: String,
}

impl Ending {
    #[track_caller]
    fn assert_refused(&self, code: c_int, cause: &str) {
        assert!(
            self.result == Err(code) && self.stderr.contains(cause),
            "expected {code}, {cause}: {self:?}"
        );
    }
}

fn run(module: impl AsRef<[u8]>) -> Ending {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("größe 模块.ptx");
    fs::write(&path, module).unwrap();
    run_file(&path, &[])
}

/// Runs a file in a process of its own, with 1 GB of address space and 20 s of CPU time.
fn run_file(path: &Path, variables: &[(&str, &Path)]) -> Ending {
    let mut child = Command::new("sh");
    child
        .args(["-c", "ulimit -v 1000000; ulimit -t 20; exec \"$0\" --exact --nocapture a_plain_module_runs"]);
    let output = child
        .arg(env::current_exe().unwrap())
        .env(FILE, path)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let after = |word| stdout.split(word).nth(1)?.lines().next()?.parse::<u32>().ok();
    let result = after("stored ").map(Ok).or(after("refused ").map(|code| Err(code as c_int)));
    Ending { result: result.unwrap_or_else(|| panic!("{}\n{stdout}{stderr}", output.status)), stderr }
}

/// This test also serves as the process that [`run_file`] starts.
#[test]
fn a_plain_module_runs() {
    let Some(path) = env::var_os(FILE) else {
        return assert_eq!(run(kernel("", "mov.u32 %x, 7;")).result, Ok(7));
    };
    match load_and_launch(CString::new(path.into_vec()).unwrap()) {
        Ok(word) => println!("stored {word}"),
        Err(code) => println!("refused {code}"),
    }
}

fn load_and_launch(path: CString) -> Result<u32, c_int> {
    let code = |error: anyhow::Error| error.downcast::<CudaError>().unwrap().code;
    let library = Library::from_env().unwrap().path;
    let driver = Driver::open(&library).map_err(code)?;
    let mut handle = ptr::null_mut();
    // SAFETY: the signature is that of cuda.h, a `Module` is only its handle, and `k` takes one address.
    unsafe {
        let api = libloading::Library::new(library).unwrap();
        match api
            .get::<unsafe extern "C" fn(&mut *mut c_void, *const c_char) -> c_int>("cuModuleLoad")
            .unwrap()(&mut handle, path.as_ptr())
        {
            0 => {}
            code => return Err(code),
        }
        let function =
            driver.function(std::mem::transmute::<*mut c_void, Module>(handle), "k").map_err(code)?;
        let out = driver.upload(&[0; 4]).map_err(code)?;
        driver.launch(function, Geometry::linear(1, 1), &[out.argument()]).map_err(code)?;
        Ok(u32::from_le_bytes(out.download().map_err(code)?.try_into().unwrap()))
    }
}

/// A module whose kernel stores `%x`, which starts as 0, after `body`. `%p` is false.
fn kernel(items: &str, body: &str) -> String {
    format!(
        "{HEADER}{items}\n.entry k(.param .u64 out) {{\n.reg .b32 %x, %r<1000000>; .reg .b64 %a; .reg .pred %p;
mov.u32 %x, %tid.x; setp.ne.u32 %p, %x, 0;\n{body}\nld.param.u64 %a, [out]; st.global.u32 [%a], %x;\n}}\n"
    )
}
