//! Primary context management.

use std::sync::atomic::Ordering::Relaxed;

use crate::error::Result;
use crate::ffi::Out;
use crate::handle::Handle;
use crate::state::context::{self, Context};
use crate::state::{primary, teardown};

pub fn retain(handle: Out<Handle<Context>>, device: i32) -> Result {
    handle.set(context::primary(device)?.handle)?;
    primary::retain(device)
}

pub fn release(device: i32) -> Result {
    primary::release(device)
}

pub fn reset(device: i32) -> Result {
    let context = context::primary(device)?;
    teardown::reset(context);
    context.set_flags(0)
}

pub fn set_flags(device: i32, flags: u32) -> Result {
    context::primary(device)?.set_flags(flags)
}

pub fn state(device: i32, flags: Out<u32>, active: Out<i32>) -> Result {
    let context = context::primary(device)?;
    flags.set(context.flags.load(Relaxed))?;
    active.set(context.if_active().is_some().into())
}
