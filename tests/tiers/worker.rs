//! A child process that runs the kernel of each seed that it is sent. The engine, the vector width and the GPU are
//! fixed for a process.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{self, Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{array, env, iter, thread};

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::Library;
use cuda_sim_tests::driver::{CudaError, Driver};
use tempfile::NamedTempFile;

use crate::generate::{BUFFERS, Kernel, Target, WRITTEN};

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

/// Runs kernels with one set of settings, in a process for each target.
pub struct Worker {
    processes: Vec<Process>,
    /// The index of the process that was sent the last seed.
    current: usize,
}

impl Worker {
    pub fn start(settings: &[(&str, &str)]) -> Result<Self> {
        let processes = (0..Target::COUNT as u64).map(|seed| Process::start(settings, Target::of(seed)));
        Ok(Self { processes: processes.collect::<Result<_>>()?, current: 0 })
    }

    /// Asks the worker to run a seed's kernel. If the worker has died, [`Self::ending`] says how.
    pub fn send(&mut self, seed: u64) {
        self.current = Target::of(seed) as usize;
        let pipe = self.processes[self.current].child.stdin.as_mut();
        let _ = pipe.map(|pipe| pipe.write_all(&seed.to_le_bytes()));
    }

    pub fn ending(&mut self) -> Result<Ending> {
        self.processes[self.current].ending()
    }

    /// Lets the processes exit, and so write their traces and their coverage.
    pub fn finish(mut self) -> Result<()> {
        self.processes.iter_mut().try_for_each(|process| Ok(process.child.wait().map(drop)?))
    }
}

struct Process {
    child: Child,
    stderr: File,
}

impl Process {
    fn start(settings: &[(&str, &str)], target: Target) -> Result<Self> {
        let stderr = NamedTempFile::new()?;
        let mut command = cuda_sim_tests::child(&env::current_exe()?, settings);
        command.envs([(VARIABLE, "1"), ("CUDA_SIM_HOST_THREADS", "1"), ("CUDA_SIM_GPU", target.gpu())]);

        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen()?).spawn()?;
        Ok(Self { child, stderr: stderr.into_file() })
    }

    fn ending(&mut self) -> Result<Ending> {
        let reply = read_reply(self.child.stdout.as_mut().context("no pipe")?);
        let status = if reply.is_err() { Some(self.child.wait()?) } else { None };
        let stderr = io::read_to_string(&self.stderr)?;
        let (code, buffers) =
            reply.ok().with_context(|| format!("{}\n{stderr}", status.unwrap_or_default()))?;
        Ok(Ending { code, stderr, buffers })
    }
}

impl Drop for Process {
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
        let (code, buffers) = match run(&Driver::open(&path)?, &library, &Kernel::new(seed)) {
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

/// Creates a texture object of 32 by 64 floats with bilinear filtering and clamped coordinates, and returns its handle.
fn create_texture(library: &libloading::Library, address: &[u8]) -> Result<u64> {
    type Create = unsafe extern "C" fn(&mut u64, &[u64; 18], &[u32; 26], Option<&u8>) -> c_int;
    const PITCH_2D: u64 = 3;
    const ONE_FLOAT: u64 = 1 << 32 | 0x20;
    // These are a `CUDA_RESOURCE_DESC` and a `CUDA_TEXTURE_DESC`.
    let (mut resource, mut sampler, mut handle) = ([0; 18], [0; 26], 0);
    resource[..6].copy_from_slice(&[
        PITCH_2D,
        u64::from_le_bytes(address.try_into()?),
        ONE_FLOAT,
        32,
        64,
        128,
    ]);
    sampler[..4].fill(1);
    // SAFETY: the signature and the sizes of the structures are those of cuda.h.
    let code = unsafe { library.get::<Create>("cuTexObjectCreate")?(&mut handle, &resource, &sampler, None) };
    ensure!(code == 0, "cuTexObjectCreate gave {code}");
    Ok(handle)
}

/// Makes each indented line of PTX a source line too, which coverage needs.
fn with_lines(ptx: &str) -> String {
    let mut text = String::new();
    for (number, line) in ptx.lines().enumerate() {
        if line.starts_with(' ') && line.ends_with(';') {
            text += &format!(".loc 1 {number} 1\n");
        }
        text.extend([line, "\n"]);
    }
    text + ".file 1 \"generated.cu\"\n"
}

fn run(driver: &Driver, library: &libloading::Library, kernel: &Kernel) -> Result<Vec<Vec<u8>>> {
    let ptx =
        if env::var_os("CUDA_SIM_COVERAGE").is_some() { with_lines(&kernel.ptx) } else { kernel.ptx.clone() };
    let module = driver.load(&[ptx.as_bytes(), &[0]].concat())?;
    let function = driver.function(module, "generated")?;
    let buffers = kernel.buffers.iter().map(|bytes| driver.upload(bytes)).collect::<Result<Vec<_>>>()?;
    let mut arguments: Vec<_> =
        buffers.iter().map(|buffer| buffer.argument()).chain([kernel.table.clone()]).collect();
    if kernel.has_texture {
        let singles = BUFFERS.iter().position(|&name| name == "singles").context("no such buffer")?;
        arguments.push(create_texture(library, &arguments[singles])?.to_le_bytes().into());
    }
    // SAFETY: these are the parameters that the generator declares.
    unsafe { driver.launch(function, kernel.geometry, &arguments) }?;
    driver.synchronize()?;
    buffers[..WRITTEN].iter().map(|buffer| buffer.download()).collect()
}
