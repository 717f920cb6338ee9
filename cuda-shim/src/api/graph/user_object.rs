//! Graph management: user objects.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::driver::driver;
use crate::error::{Result, require};
use crate::ffi::Out;
use crate::handle::Handle;
use crate::state::graph::Graph;
use crate::state::graph::user_object::UserObject;
use crate::state::host_function::{HostCall, HostFunction, HostParameters};

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

fn checked(count: u32) -> Result<u64> {
    require((1..=i32::MAX as u32).contains(&count)).map(|()| count.into())
}

pub unsafe fn create(
    object: Out<Handle<UserObject>>,
    data: usize,
    function: HostFunction,
    count: u32,
    flags: u32,
) -> Result {
    driver()?;
    // SAFETY: the manual requires a function that takes this data.
    let destructor = unsafe { HostCall::new(HostParameters { function, data }) }?;
    let count = AtomicU64::new(checked(count)?);
    require(flags == NO_DESTRUCTOR_SYNC)?;
    object.set_with(|| Ok(Handle::create(|handle| UserObject { handle, destructor, count }).0))
}

pub fn retain(object: Handle<UserObject>, count: u32) -> Result {
    object.get()?.count.fetch_add(checked(count)?, Ordering::Relaxed);
    Ok(())
}

pub fn release(object: Handle<UserObject>, count: u32) -> Result {
    object.get()?.release(checked(count)?)
}

pub fn retain_in(graph: Handle<Graph>, object: Handle<UserObject>, count: u32, flags: u32) -> Result {
    let (graph, shared, held) = (graph.get()?, object.get()?, checked(count)?);
    match flags {
        0 => retain(object, count)?,
        _ => require(flags == MOVE)?,
    }
    graph.state.lock().references.adopt(shared, held);
    Ok(())
}

pub fn release_from(graph: Handle<Graph>, object: Handle<UserObject>, count: u32) -> Result {
    let (graph, count) = (graph.get()?, checked(count)?);
    graph.state.lock().references.release(object, count)
}
