//! The log of errors and warnings that the program reads with the `cuLogs` functions.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;

use crate::driver::is_forked;
use crate::error::{Error, Result, require};

/// The manual's 25,600 bytes, as lines of 256 with their newlines.
const MOST_LINES: usize = 100;
const MOST_LINE_BYTES: usize = 255;
const LOST: &str = "(earlier messages were dropped)\n";

/// `CUlogLevel`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Level {
    Error = 0,
    Warning = 1,
}

pub type Callback = Option<unsafe extern "C" fn(usize, Level, *mut u8, usize)>;

struct Log {
    lines: VecDeque<String>,
    /// The number of the next line, which is what an iterator holds.
    end: u32,
    callbacks: BTreeMap<u64, (Callback, usize)>,
    last_handle: u64,
}

static LOG: Mutex<Log> =
    Mutex::new(Log { lines: VecDeque::new(), end: 0, callbacks: BTreeMap::new(), last_handle: 0 });

fn log() -> Result<parking_lot::MutexGuard<'static, Log>> {
    if is_forked() { Err(Error::NOT_INITIALIZED) } else { Ok(LOG.lock()) }
}

pub fn record(level: Level, message: &str) {
    let Ok(mut log) = log() else { return };
    let line = message.lines().next().unwrap_or_default();
    if log.lines.len() == MOST_LINES {
        log.lines.pop_front();
    }
    log.lines.push_back(
        String::from_utf8_lossy(&line.as_bytes()[..line.len().min(MOST_LINE_BYTES)]).into_owned() + "\n",
    );
    log.end = log.end.wrapping_add(1);
    let callbacks: Vec<_> =
        log.callbacks.values().filter_map(|&(function, data)| Some((function?, data))).collect();
    drop(log);
    for (function, data) in callbacks {
        let mut text = [message.as_bytes(), b"\0"].concat();
        // SAFETY: `register` was promised that the function takes this data and any message.
        unsafe { function(data, level, text.as_mut_ptr(), message.len()) };
    }
}

/// Returns the handle of the registration.
///
/// # Safety
/// `function` must take `data` and any message, on any thread, until it is unregistered.
pub unsafe fn register(function: Callback, data: usize) -> Result<u64> {
    let log = &mut *log()?;
    require(function.is_some())?;
    log.last_handle += 1;
    log.callbacks.insert(log.last_handle, (function, data));
    Ok(log.last_handle)
}

pub fn unregister(handle: u64) -> Result {
    require(log()?.callbacks.remove(&handle).is_some())
}

/// The number of the next line to be recorded.
pub fn end() -> Result<u32> {
    Ok(log()?.end)
}

/// The newest lines from number `first` on that fit in `room` bytes, and the number of the line after them.
pub fn text_from(first: u32, room: usize) -> Result<(String, u32)> {
    let log = log()?;
    let wanted = log.end.wrapping_sub(first) as usize;
    let text = |count: usize| {
        let lines = log.lines.range(log.lines.len() - count..).map(String::as_str);
        (count < wanted).then_some(LOST).into_iter().chain(lines).collect::<String>()
    };
    let mut choices = (wanted.min(1)..=wanted.min(log.lines.len())).rev().map(text);
    Ok((choices.find(|text| text.len() <= room).ok_or(Error::INVALID_VALUE)?, log.end))
}
