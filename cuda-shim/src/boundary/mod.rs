//! The C boundary: what every exported function does around its body, or in place of one.

mod log;
pub mod parameter;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use options::status::RunEvent;
use parameter::Parameter;

use crate::check::{self, faults};
use crate::error::{self, Error, Result};
use crate::error_log::{self, Level};
use crate::state::context;
use crate::thread::{CALL, Call};
use crate::{exit, report};

/// Runs the body of an exported function. A panic stops here.
pub fn call(name: &'static str, per_thread: bool, body: impl FnOnce() -> Result) -> u32 {
    let outer = CALL.replace(Call { name, per_thread });
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(panicked(name)));
    CALL.set(outer);
    error::code(result)
}

/// The whole of an exported function. There are hundreds, and this is compiled once.
#[inline(never)]
pub fn exported(
    name: &'static str,
    per_thread: bool,
    arguments: &[&dyn Parameter],
    body: &dyn Fn() -> Result,
) -> u32 {
    let start = log::is_on().then(Instant::now);
    finish(name, start, Some(arguments), call(name, per_thread, body))
}

/// Gives the program its result, and the logs their lines. A call that is logged has a `start`.
#[inline]
fn finish(
    name: &'static str,
    start: Option<Instant>,
    arguments: Option<&[&dyn Parameter]>,
    code: u32,
) -> u32 {
    if let Some(start) = start {
        log::returned(name, start, arguments, code);
    }
    if code != 0 { fail(name, code) } else { code }
}

#[cold]
fn fail(name: &'static str, code: u32) -> u32 {
    if check::is_torchs_free(name) && !context::faulted().is_empty() {
        return 0;
    }
    if [Error::ASSERT, Error::LAUNCH_FAILED].map(|error| error::code(Err(error))).contains(&code) {
        faults::error_returned(name, context::faulted);
    }
    let is_probe =
        ["cuGetExportTable", "cuGetProcAddress", "cuLogs"].iter().any(|start| name.starts_with(start));
    if !is_probe && code != error::code(Err(Error::NOT_READY)) {
        let error = error::name(code);
        error_log::record(Level::Error, &format!("{name} returned {error}"));
        check::failed_call(name, &error);
    }
    code
}

/// Ends a call whose arguments were never read.
fn refuse(name: &'static str, error: Error) -> u32 {
    finish(name, log::is_on().then(Instant::now), None, error::code(Err(error)))
}

/// What a call checks first.
pub enum Needs {
    Driver,
    Context,
}

/// The whole of a function for something that a GPU without a display or a fabric lacks too.
#[inline(never)]
pub fn headless(name: &'static str, lacking: &str, needs: Needs, error: Error) -> u32 {
    let ready = match needs {
        Needs::Driver => crate::driver::driver().map(drop),
        Needs::Context => context::current().map(drop),
    };
    if ready.is_ok() {
        report::error_once(format!("{name}: the simulated GPU has no {lacking}"));
    }
    refuse(name, ready.err().unwrap_or(error))
}

#[cold]
fn panicked(name: &str) -> Error {
    report::error(format_args!("{name} failed, because of a bug in cuda-sim; please report it"));
    exit::note(RunEvent::NotSimulated);
    Error::UNKNOWN
}

/// The whole of a function that the simulator lacks.
#[inline(never)]
pub fn unfinished(name: &'static str) -> u32 {
    if crate::driver::is_forked() {
        return refuse(name, Error::NOT_INITIALIZED);
    }
    report::error_once(format!("{name} is not supported by this version of cuda-sim"));
    // A program that ignores this error has skipped a kernel, and must not pass.
    if name.starts_with("cuLaunch") {
        exit::note(RunEvent::NotSimulated);
    }
    refuse(name, Error::NOT_SUPPORTED)
}
