//! All that the library prints: its own messages on stderr, and kernels' `printf` on C's `stdout`.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;

use parking_lot::Mutex;
use simcore::device::StreamError;
use simcore::module::demangle;

use crate::error::Error;
use crate::error_log::{self, Level};
use crate::thread;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
}

/// The output of finished kernels, until the next synchronisation.
static KERNEL_OUTPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static LAST_ERROR: Mutex<String> = Mutex::new(String::new());

/// Writes to stderr in one call, so that messages from several threads and processes do not mix.
pub fn write_stderr(bytes: &[u8]) {
    _ = std::io::stderr().write_all(bytes);
}

fn print(message: &str) {
    write_stderr(format!("cuda-sim: {}\n", message.trim_end()).as_bytes());
}

/// Errors and warnings also go to the log that the program can read.
fn record(message: &str) {
    match message.split_once(": ") {
        Some(("error", rest)) => {
            error_log::record(Level::Error, rest);
            *LAST_ERROR.lock() = rest.into();
        }
        Some(("warning", rest)) => error_log::record(Level::Warning, rest),
        _ => {}
    }
}

pub fn last_error() -> String {
    LAST_ERROR.lock().clone()
}

pub fn note(message: impl Display) {
    let message = message.to_string();
    print(&message);
    record(&message);
}

pub fn error(message: impl Display) {
    note(format_args!("error: {message}"));
}

/// Prints a message only the first time, since a program may provoke it in a loop.
pub fn note_once(message: String) {
    if PRINTED.lock().insert(message.clone()) {
        print(&message);
    }
    record(&message);
}

pub fn error_once(message: String) {
    note_once(format!("error: {message}"));
}

/// Says that the call in progress asks for something that the simulator lacks, and gives the error for that.
pub fn unsupported(feature: &str) -> Error {
    error_once(format!("{}: {feature} not supported by this version of cuda-sim", thread::CALL.get().name));
    Error::NOT_SUPPORTED
}

/// A kernel's name for a message.
pub fn kernel_name(mangled: &str) -> String {
    demangle(mangled).escape_debug().to_string()
}

/// Keeps what a kernel has printed until the next synchronisation.
pub fn queue_kernel_output(output: Vec<u8>) {
    if !output.is_empty() {
        KERNEL_OUTPUT.lock().extend(output);
    }
}

/// Prints what kernels have printed. It goes through C's `stdout` to keep its place among the host's lines.
pub fn flush_kernel_output() {
    let mut pending = KERNEL_OUTPUT.lock();
    if !pending.is_empty() {
        let output = std::mem::take(&mut *pending);
        // SAFETY: `output` is valid for its length, and `stdout` is the C library's stream.
        unsafe {
            libc::fwrite(output.as_ptr().cast(), 1, output.len(), stdout);
            libc::fflush(stdout);
        }
    }
}

/// Passes on the result of a wait, after which kernels' output is due.
pub fn synchronized<T>(result: Result<T, impl Into<Error>>) -> Result<T, Error> {
    flush_kernel_output();
    result.map_err(Into::into)
}

/// This conversion is here because some of the errors come with a message.
impl From<StreamError> for Error {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Fault(kind) => kind.into(),
            StreamError::NoRoom(bytes) => {
                self::error(format_args!(
                    "the host has no room for the {} MiB of registers and local memory that a launch needs; raise \
                     `ulimit -v`, or lower --host-threads",
                    bytes >> 20
                ));
                Self::OUT_OF_MEMORY
            }
            StreamError::NoStacks(_) => Self::OUT_OF_MEMORY,
            StreamError::NoThread => {
                self::error("the host refused to start a thread; raise `ulimit -u` or `ulimit -v`");
                Self::OPERATING_SYSTEM
            }
        }
    }
}
