//! Context management.

use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

use simcore::device::Limit;

use crate::driver::{driver, driver_with};
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::report;
use crate::state::context::{self, CURRENT, Context, Kind, check_flags, current, given_or_current};
use crate::state::stream::STREAM_PRIORITIES;
use crate::state::{function_attributes, pool_usage, primary, teardown};

const API_VERSION: u32 = 3020;

/// `CUctxCreateParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CreateParams {
    _affinities: *const c_void,
    affinity_count: i32,
    graphics: *const c_void,
}

pub fn create(context: Out<Handle<Context>>, flags: u32, device: i32) -> Result {
    driver_with(device)?;
    check_flags(flags)?;
    context.set_with(|| {
        let handle = Context::register(device, Kind::Created, flags).handle;
        push(handle).map(|()| handle)
    })
}

pub fn create_v3(
    context: Out<Handle<Context>>,
    _: In<c_void>,
    affinities: i32,
    flags: u32,
    device: i32,
) -> Result {
    if affinities > 0 { Err(Error::UNSUPPORTED_EXEC_AFFINITY) } else { create(context, flags, device) }
}

pub fn create_v4(context: Out<Handle<Context>>, params: In<CreateParams>, flags: u32, device: i32) -> Result {
    match params.get() {
        Ok(params) if !params.graphics.is_null() => Err(report::unsupported("sharing with graphics is")),
        Ok(params) => create_v3(context, In::NULL, params.affinity_count, flags, device),
        Err(_) => create(context, flags, device),
    }
}

pub fn destroy(handle: Handle<Context>) -> Result {
    driver()?;
    require(!handle.is_null())?;
    let context = handle.get()?;
    if context.kind != Kind::Created {
        return Err(Error::INVALID_CONTEXT);
    }
    teardown::reset(&context);
    context.lifecycle.lock().references = 0;
    handle.remove()?;
    if CURRENT.get() == handle {
        context::pop();
    }
    Ok(())
}

pub fn attach(handle: Out<Handle<Context>>, flags: u32) -> Result {
    let context = given_or_current(Handle::NULL)?;
    context.activate()?;
    require(flags == 0)?;
    handle.set(context.handle)?;
    context.lifecycle.lock().references += 1;
    Ok(())
}

pub fn detach(handle: Handle<Context>) -> Result {
    let context = handle.get()?;
    if CURRENT.get() != handle {
        return Err(Error::INVALID_CONTEXT);
    } else if context.kind == Kind::Primary {
        return primary::release(context.device);
    }
    let mut lifecycle = context.lifecycle.lock();
    if lifecycle.references > 1 {
        lifecycle.references -= 1;
        return Ok(());
    }
    drop(lifecycle);
    destroy(handle)
}

pub fn push(handle: Handle<Context>) -> Result {
    driver()?;
    require(!handle.is_null())?;
    handle.get()?;
    context::push(handle);
    Ok(())
}

pub fn pop(popped: Out<Handle<Context>>) -> Result {
    driver()?;
    let top = context::pop();
    popped.set_optional(top);
    if top.is_null() { Err(Error::INVALID_CONTEXT) } else { Ok(()) }
}

pub fn set_current(handle: Handle<Context>) -> Result {
    driver()?;
    if handle.is_null() {
        context::pop();
    } else {
        CURRENT.set(handle.get()?.handle);
    }
    Ok(())
}

pub fn get_current(context: Out<Handle<Context>>) -> Result {
    driver()?;
    context.set(CURRENT.get())
}

pub fn current_device(device: Out<i32>) -> Result {
    device_of(device, Handle::NULL)
}

pub fn device_of(device: Out<i32>, context: Handle<Context>) -> Result {
    device.set(given_or_current(context)?.device)
}

pub fn get_flags(flags: Out<u32>) -> Result {
    flags.set(given_or_current(Handle::NULL)?.flags.load(Relaxed))
}

pub fn set_flags(flags: u32) -> Result {
    given_or_current(Handle::NULL)?.set_flags(flags)
}

pub fn id(context: Handle<Context>, id: Out<u64>) -> Result {
    id.set(given_or_current(context)?.activate()?.id)
}

pub fn api_version(context: Handle<Context>, version: Out<u32>) -> Result {
    // This is how the runtime learns that a primary context is not active.
    if given_or_current(context)?.lifecycle.lock().references == 0 {
        return Err(Error::INVALID_CONTEXT);
    }
    version.set(API_VERSION)
}

pub fn synchronize_current() -> Result {
    synchronize(Handle::NULL)
}

pub fn synchronize(context: Handle<Context>) -> Result {
    given_or_current(context)?.activate()?.synchronize().map(|()| pool_usage::synchronized())
}

fn known_limit(number: u32) -> Result<Limit> {
    const GRAPHICS_AND_LATER: RangeInclusive<u32> = 7..=10;
    let unknown =
        if GRAPHICS_AND_LATER.contains(&number) { Error::UNSUPPORTED_LIMIT } else { Error::INVALID_VALUE };
    Limit::from_repr(number).ok_or(unknown)
}

pub fn get_limit(value: Out<u64>, limit: u32) -> Result {
    const SHARES_WITH_GRAPHICS: u32 = 8;
    let context = current()?;
    value.set(if limit == SHARES_WITH_GRAPHICS { 0 } else { context.sim.limit(known_limit(limit)?)? })
}

pub fn set_limit(limit: u32, value: u64) -> Result {
    Ok(current()?.sim.set_limit(known_limit(limit)?, value)?)
}

pub fn get_cache_config(config: Out<u32>) -> Result {
    config.set(current()?.cache_config.load(Relaxed))
}

pub fn set_cache_config(config: u32) -> Result {
    let context = current()?;
    function_attributes::check_cache_config(config)?;
    context.cache_config.store(config, Relaxed);
    Ok(())
}

/// Shared memory banks are four bytes wide on every GPU since Maxwell, whatever is asked for.
pub fn get_bank_size(config: Out<u32>) -> Result {
    const FOUR_BYTES: u32 = 1;
    current()?;
    config.set(FOUR_BYTES)
}

pub fn set_bank_size(config: u32) -> Result {
    current()?;
    require(config <= 2)
}

pub fn stream_priority_range(least: Out<i32>, greatest: Out<i32>) -> Result {
    current()?;
    least.set_optional(*STREAM_PRIORITIES.end());
    greatest.set_optional(*STREAM_PRIORITIES.start());
    Ok(())
}

/// Only a client of MPS has an affinity.
pub fn execution_affinity(_: Out<c_void>, _kind: u32) -> Result {
    current().and(Err(Error::UNSUPPORTED_EXEC_AFFINITY))
}

/// No cache is simulated, so none holds anything.
pub fn reset_persisting_cache() -> Result {
    current().map(drop)
}
