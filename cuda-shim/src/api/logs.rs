//! Error log management: the library's errors and warnings, and a line for each call that fails.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::error::{Result, require};
use crate::error_log::{self, Callback};
use crate::ffi::{Out, Text};

pub unsafe fn register(function: Callback, data: usize, handle: Out<u64>) -> Result {
    // SAFETY: the manual requires a function that takes this data.
    unsafe { error_log::register(function, data) }.map(|made| handle.set_optional(made))
}

pub fn unregister(handle: u64) -> Result {
    error_log::unregister(handle)
}

pub fn current(iterator: Out<u32>, flags: u32) -> Result {
    require(flags == 0)?;
    iterator.set(error_log::end()?)
}

/// Gives `write` the newest lines from `iterator` on that fit in `room` bytes, and advances the iterator.
fn dump(iterator: Out<u32>, flags: u32, room: usize, write: impl FnOnce(&str) -> Result) -> Result {
    require(flags == 0)?;
    let (text, end) = error_log::text_from(iterator.get().unwrap_or(0), room)?;
    write(&text).map(|()| iterator.set_optional(end))
}

pub fn dump_to_file(iterator: Out<u32>, path: Text, flags: u32) -> Result {
    let path = OsStr::from_bytes(path.c_str()?.to_bytes());
    dump(iterator, flags, usize::MAX, |text| require(std::fs::write(path, text).is_ok()))
}

pub unsafe fn dump_to_memory(iterator: Out<u32>, buffer: Out<u8>, size: Out<usize>, flags: u32) -> Result {
    let capacity = size.get()?;
    size.set(0)?;
    dump(iterator, flags, capacity.saturating_sub(1), |text| {
        // SAFETY: the manual requires a buffer of as many bytes as `size` held.
        size.set(unsafe { buffer.set_text(capacity, text) }?)
    })
}
