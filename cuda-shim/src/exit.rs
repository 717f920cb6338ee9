//! The exit status: a run that was not wholly simulated, or that has findings, fails.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use options::status::{self, RunEvent};

use crate::driver::Driver;
use crate::{journal, report};

/// How long work that nobody waits for may hold up the exit.
pub const GRACE_PERIOD: Duration = Duration::from_secs(5);

static HAPPENED: [AtomicBool; RunEvent::ALL.len()] = [const { AtomicBool::new(false) }; RunEvent::ALL.len()];
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static REQUIRED: OnceLock<Vec<RunEvent>> = OnceLock::new();
/// The folder in which processes post their status, when they are under `cuda-sim run`.
static STATUS_FOLDER: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os(status::FOLDER_VARIABLE).map(PathBuf::from));

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Records something that bears on the exit status, after its message.
pub fn note(event: RunEvent) {
    if matches!(event, RunEvent::NotSimulated | RunEvent::Stopped) {
        journal::add(report::last_error);
    }
    if !happened(event)
        && !HAPPENED[event as usize].swap(true, Relaxed)
        && let Some(folder) = &*STATUS_FOLDER
    {
        event.post(folder);
    }
}

pub fn status_folder() -> Option<&'static Path> {
    STATUS_FOLDER.as_deref()
}

fn happened(event: RunEvent) -> bool {
    HAPPENED[event as usize].load(Relaxed)
}

/// Sets what must happen for the run to pass. Under `cuda-sim run` any process of the tree may be the one that
/// launches, so there `run` decides.
pub fn require(events: Vec<RunEvent>) {
    if STATUS_FOLDER.is_none() {
        _ = REQUIRED.set(events);
    }
}

fn required() -> &'static [RunEvent] {
    REQUIRED.get().map_or(&[], Vec::as_slice)
}

/// Learns the program's status before the library's destructor runs.
pub fn watch_status() {
    extern "C" fn remember(status: c_int, _: *mut c_void) {
        HAS_FAILED.store(status & 0xff != 0, Relaxed);
    }
    // SAFETY: the handler ignores its argument, and the library is never unloaded.
    unsafe { on_exit(remember, std::ptr::null_mut()) };
}

/// The time at which to stop work that nobody waits for. Checks and traces are slow, and would lose what they are run
/// for, so they have no deadline unless the program has failed anyway.
pub fn deadline(driver: &Driver) -> Option<Instant> {
    let is_watched = driver.checker.is_some() || driver.recorder.is_some();
    (!is_watched || HAS_FAILED.load(Relaxed)).then(|| Instant::now() + GRACE_PERIOD)
}

fn events() -> Vec<RunEvent> {
    RunEvent::ALL.into_iter().filter(|&event| happened(event)).collect()
}

pub fn problem() -> Option<&'static str> {
    status::problem(&events(), required()).map(|(_, problem)| problem)
}

/// What a status of 0 becomes.
fn verdict() -> u8 {
    status::verdict(&events(), required())
}

/// Arranges for a status of 0 to be replaced, if the run has failed.
pub fn enforce_verdict() {
    if verdict() != 0 {
        // A handler added now runs after every library's destructors, and is told the program's status.
        // SAFETY: the handler ignores its argument, and the library is never unloaded.
        unsafe { on_exit(replace_success, std::ptr::null_mut()) };
    }
}

extern "C" fn replace_success(status: c_int, _: *mut c_void) {
    if status & 0xff != 0 {
        return;
    }
    // The others have had their messages.
    if let Some(problem) =
        problem().filter(|_| !happened(RunEvent::BadOption) && !happened(RunEvent::NotSimulated))
    {
        report::error(problem);
    }
    // SAFETY: glibc lets an exit handler call `exit`: the handlers that are left run, and streams are flushed.
    unsafe { libc::exit(verdict().into()) }
}
