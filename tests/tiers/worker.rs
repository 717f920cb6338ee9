//! A child process that runs the kernel of each seed that it is sent. The engine and the vector width are fixed for a
//! process.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{array, env, iter, thread};

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::Library;
use cuda_sim_tests::driver::{CudaError, Driver};
use tempfile::NamedTempFile;

use crate::generate::{Kernel, WRITTEN};

/// Makes this program a worker.
pub const VARIABLE: &str = "CUDA_SIM_TEST_WORKER";

/// The time after which one kernel counts as hung. No working one comes near it.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// How a kernel ended.
#[derive(PartialEq)]
pub struct Ending {
    /// The `CUresult`.
    pub code: i32,
    pub stderr: String,
    /// The buffers that it may write. They are empty after an error, since nothing says how far other threads got.
    pub buffers: [Vec<u8>; WRITTEN],
}

pub struct Worker {
    child: Child,
    stderr: File,
}

impl Worker {
    pub fn start(settings: &[(&str, &str)]) -> Result<Self> {
        let stderr = NamedTempFile::new()?;
        let mut command = Command::new(env::current_exe()?);
        command.envs([(VARIABLE, "1"), ("CUDA_SIM_HOST_THREADS", "1")]);
        command.envs(settings.iter().copied());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen()?).spawn()?;
        Ok(Self { child, stderr: stderr.into_file() })
    }

    /// Asks the worker to run a seed's kernel. If the worker has died, [`Self::ending`] says how.
    pub fn send(&mut self, seed: u64) {
        let _ = self.child.stdin.as_mut().map(|pipe| pipe.write_all(&seed.to_le_bytes()));
    }

    pub fn ending(&mut self) -> Result<Ending> {
        let reply = read_reply(self.child.stdout.as_mut().context("no pipe")?);
        let status = if reply.is_err() { Some(self.child.wait()?) } else { None };
        let stderr = io::read_to_string(&self.stderr)?;
        let (code, buffers) =
            reply.ok().with_context(|| format!("{}\n{stderr}", status.unwrap_or_default()))?;
        Ok(Ending { code, stderr, buffers })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read_word(pipe: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    pipe.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}

fn read_reply(pipe: &mut impl Read) -> io::Result<(i32, [Vec<u8>; WRITTEN])> {
    let (code, mut buffers) = (read_word(pipe)? as i32, array::from_fn(|_| Vec::new()));
    for buffer in &mut buffers {
        buffer.resize(read_word(pipe)? as usize, 0);
        pipe.read_exact(buffer)?;
    }
    Ok((code, buffers))
}

/// The main loop of the worker process, which runs the kernel of each seed that it is sent.
pub fn serve() -> Result<()> {
    let path = Library::from_env()?.path;
    // SAFETY: the path names a CUDA driver, which is trusted.
    let library = unsafe { libloading::Library::new(path.as_os_str()) }?;
    // SAFETY: the signature is that of cuda.h.
    let reset = unsafe { library.get::<extern "C" fn(c_int) -> c_int>("cuDevicePrimaryCtxReset_v2") }?;
    // Unlike `Stdout`, a file does not look for the ends of lines.
    let mut replies = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let watchdog = start_watchdog();
    while let Ok(seed) = read_word(&mut io::stdin()) {
        watchdog.send(())?;
        let (code, buffers) = match run(&Driver::open(&path)?, &Kernel::new(seed)) {
            Ok(buffers) => (0, buffers),
            Err(error) => (error.downcast::<CudaError>()?.code, vec![Vec::new(); WRITTEN]),
        };
        // This clears a sticky error, and unloads the module.
        ensure!(reset(0) == 0, "cannot reset the context");
        let mut reply = Vec::from((code as u64).to_le_bytes());
        for buffer in buffers {
            reply.extend((buffer.len() as u64).to_le_bytes());
            reply.extend(buffer);
        }
        replies.write_all(&reply)?;
    }
    Ok(())
}

/// Ends the process unless it hears something within each time limit.
fn start_watchdog() -> Sender<()> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let silence = iter::repeat_with(|| receiver.recv_timeout(TIME_LIMIT)).find_map(Result::err);
        if silence == Some(RecvTimeoutError::Timeout) {
            eprintln!("still running after {TIME_LIMIT:?}");
            process::abort();
        }
    });
    sender
}

fn run(driver: &Driver, kernel: &Kernel) -> Result<Vec<Vec<u8>>> {
    let module = driver.load(&[kernel.ptx.as_bytes(), &[0]].concat())?;
    let function = driver.function(module, "generated")?;
    let buffers = kernel.buffers.iter().map(|bytes| driver.upload(bytes)).collect::<Result<Vec<_>>>()?;
    let arguments: Vec<_> =
        buffers.iter().map(|buffer| buffer.argument()).chain([kernel.table.clone()]).collect();
    // SAFETY: these are the parameters that the generator declares.
    unsafe { driver.launch(function, kernel.geometry, &arguments) }?;
    driver.synchronize()?;
    buffers[..WRITTEN].iter().map(|buffer| buffer.download()).collect()
}
