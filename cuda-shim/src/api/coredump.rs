//! Coredump attributes. The simulator writes no dumps, so they can be set up but not turned on.

use crate::driver::driver;
use crate::error::{Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::report;
use crate::state::context;
use crate::state::coredump::{Callback, Scope, Setting};

/// The longest path of a dump or a pipe, with its NUL.
const MOST_PATH_BYTES: usize = 1024;

/// # Safety
/// `value` must be null, or have as many bytes as `size` holds.
unsafe fn get_in(scope: Scope, setting: u32, value: Out<u8>, size: Out<usize>) -> Result {
    let bytes = Setting::parse(setting, scope)?.get(scope);
    if value.is_null() {
        return size.set(bytes.len());
    }
    require(size.get()? >= bytes.len())?;
    // SAFETY: the caller promises as many bytes as `size` holds, and this stays within them.
    unsafe { value.fill(bytes.len(), bytes) }
}

/// # Safety
/// `value` must be null, or have as many bytes as `size` holds.
unsafe fn set_in(scope: Scope, setting: u32, value: In<u8>, size: Out<usize>) -> Result {
    let setting = Setting::parse(setting, scope)?;
    let is_path = matches!(setting, Setting::File | Setting::Pipe);
    let length = if is_path { MOST_PATH_BYTES } else { setting.default().len() };
    if value.is_null() {
        return size.set(length);
    }
    let bytes = if is_path {
        let path = (0..size.get()?.min(length))
            // SAFETY: the caller promises as many bytes as `size` holds, and this stays within them.
            .map_while(|at| unsafe { value.at(at) }.ok().filter(|&byte| byte != 0));
        path.chain([0]).collect()
    } else {
        require(size.get()? >= length)?;
        // SAFETY: the caller promises as many bytes as `size` holds, and this stays within them.
        unsafe { value.slice(length) }?.to_vec()
    };
    require(bytes.len() <= length)?;
    if matches!(setting, Setting::EnableOnException | Setting::EnableUserTrigger) && bytes != [0] {
        return Err(report::unsupported("core dumps are"));
    }
    setting.set(scope, bytes);
    Ok(())
}

pub unsafe fn get(setting: u32, value: Out<u8>, size: Out<usize>) -> Result {
    // SAFETY: the manual requires `value` to have as many bytes as `size` holds.
    unsafe { get_in(Some(context::current()?.handle.bits()), setting, value, size) }
}

pub unsafe fn set(setting: u32, value: In<u8>, size: Out<usize>) -> Result {
    // SAFETY: the manual requires `value` to have as many bytes as `size` holds.
    unsafe { set_in(Some(context::current()?.handle.bits()), setting, value, size) }
}

pub unsafe fn get_global(setting: u32, value: Out<u8>, size: Out<usize>) -> Result {
    // SAFETY: the manual requires `value` to have as many bytes as `size` holds.
    unsafe { get_in(None, setting, value, size) }
}

pub unsafe fn set_global(setting: u32, value: In<u8>, size: Out<usize>) -> Result {
    // SAFETY: the manual requires `value` to have as many bytes as `size` holds.
    unsafe { set_in(None, setting, value, size) }
}

pub fn register(function: usize, _data: usize, handle: Out<Handle<Callback>>) -> Result {
    driver()?;
    require(function != 0)?;
    handle.set_optional(Handle::new(Callback));
    Ok(())
}

pub fn unregister(handle: Handle<Callback>) -> Result {
    handle.remove().map(drop)
}
