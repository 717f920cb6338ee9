//! Error handling, initialization, version management and profiler control.

use std::ffi::{CStr, c_char};

use crate::error::{Error, Result, describe, require};
use crate::ffi::Out;
use crate::state::context;
use crate::{startup, trace};

pub fn error_name(code: u32, name: Out<*const c_char>) -> Result {
    give_text(describe(code).map(|(name, _)| name), name)
}

pub fn error_string(code: u32, description: Out<*const c_char>) -> Result {
    give_text(describe(code).map(|(_, description)| description), description)
}

fn give_text(text: Option<&'static CStr>, out: Out<*const c_char>) -> Result {
    out.set(text.map_or(std::ptr::null(), CStr::as_ptr))?;
    text.map(drop).ok_or(Error::INVALID_VALUE)
}

pub fn init(flags: u32) -> Result {
    require(flags == 0)?;
    startup::initialize()
}

pub fn driver_version(version: Out<i32>) -> Result {
    version.set(options::identity::CUDA_VERSION)
}

pub fn start_profiler() -> Result {
    context::current().map(|_| trace::switch(true))
}

pub fn stop_profiler() -> Result {
    context::current().map(|_| trace::switch(false))
}
