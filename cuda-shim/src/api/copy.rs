//! Memory management: copies.

use std::sync::Arc;

use simcore::device::{Completion, Place, Shape};
use simcore::memory::Owner;

use crate::driver::Driver;
use crate::error::Result;
use crate::ffi::In;
use crate::handle::Handle;
use crate::report;
use crate::state::context::{Active, Context};
use crate::state::copy::{Copy2D, Copy3D, CopyNode, End, buffers};
use crate::state::graph::capture;
use crate::state::graph::operation::Operation;
use crate::state::pointer::{DEVICE, HOST, UNIFIED};
use crate::state::stream::{self, Stream};
use crate::state::sync_memops;

/// The stream that a copy goes to, and whether its call waits for it.
#[derive(Clone, Copy)]
pub(super) struct Order(Handle<Stream>, Completion);

pub(super) const NOW: Order = Order(Handle::NULL, Completion::Synchronous);

pub(super) fn queued(stream: Handle<Stream>) -> Order {
    Order(stream, Completion::Asynchronous)
}

/// # Safety
/// An end that is in no allocation must be host memory that is valid for the copy, until it is
/// done, or else whenever the graph that captures it runs.
pub(super) unsafe fn copy(
    target: End,
    source: End,
    shape: Option<Shape>,
    Order(stream, completion): Order,
) -> Result {
    let stream = stream::resolve(stream)?;
    let Some(shape) = shape else { return Ok(()) };
    let memory = &stream.context.driver.memory;
    // SAFETY: the caller promises that the host memory is valid.
    let buffers = unsafe { buffers(memory, target, source, shape) }?;
    // SAFETY: the caller promises that the host memory is valid.
    let node = || Ok(Operation::Copy(unsafe { CopyNode::new(Copy3D::between(target, source, shape)) }));
    if completion == Completion::Asynchronous && capture::capture(&stream, node)? {
        return Ok(());
    }
    let queue = stream.direct()?;
    if completion != Completion::Synchronous {
        return Ok(queue.copy(buffers.0, buffers.1, completion)?);
    }
    // One between two devices comes after the earlier work of both, and before their later work.
    let owners = owners_apart(stream.context.driver, [target, source]);
    owners.iter().try_for_each(|owner| owner.drain())?;
    report::synchronized(queue.copy(buffers.0, buffers.1, completion))?;
    let addresses = [target.1.address, source.1.address];
    let waits = !owners.is_empty() || sync_memops::always_synchronizes(&stream.context, &addresses);
    if waits { report::synchronized(queue.synchronize()) } else { Ok(()) }
}

/// The contexts of a copy's ends, if those are in the memory of two devices.
fn owners_apart(driver: &Driver, ends: [End; 2]) -> Vec<Arc<Active>> {
    let owner = |End(_, place)| {
        Some(driver.memory.find(place.address).filter(|region| !region.is_host_visible())?.owner())
    };
    match (driver.devices.len() > 1).then(|| ends.map(owner)) {
        Some([Some(to), Some(from)]) if to.device != from.device => {
            let active = |owner: Owner| Handle::<Context>::from_bits(owner.context).get().ok()?.if_active();
            [to, from].into_iter().filter_map(active).collect()
        }
        _ => Vec::new(),
    }
}

/// # Safety
/// An end that is in no allocation must be host memory that is valid for the copy, until it is
/// done, or else whenever the graph that captures it runs.
unsafe fn linear(types: (u32, u32), target: u64, source: u64, bytes: u64, order: Order) -> Result {
    let (target, source) = (End(types.0, Place::linear(target)), End(types.1, Place::linear(source)));
    // SAFETY: the caller promises that the host memory is valid.
    unsafe { copy(target, source, Shape::new(bytes, 1, 1), order) }
}

pub unsafe fn unified(target: u64, source: u64, bytes: u64) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { linear((UNIFIED, UNIFIED), target, source, bytes, NOW) }
}

pub unsafe fn unified_async(target: u64, source: u64, bytes: u64, stream: Handle<Stream>) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { linear((UNIFIED, UNIFIED), target, source, bytes, queued(stream)) }
}

pub unsafe fn to_device(target: u64, source: u64, bytes: u64) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { linear((DEVICE, HOST), target, source, bytes, NOW) }
}

pub unsafe fn to_device_async(target: u64, source: u64, bytes: u64, stream: Handle<Stream>) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { linear((DEVICE, HOST), target, source, bytes, queued(stream)) }
}

pub unsafe fn to_host(target: u64, source: u64, bytes: u64) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { linear((HOST, DEVICE), target, source, bytes, NOW) }
}

pub unsafe fn to_host_async(target: u64, source: u64, bytes: u64, stream: Handle<Stream>) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { linear((HOST, DEVICE), target, source, bytes, queued(stream)) }
}

pub fn on_device(target: u64, source: u64, bytes: u64) -> Result {
    // SAFETY: both ends are in device memory, which is checked.
    unsafe { linear((DEVICE, DEVICE), target, source, bytes, NOW) }
}

pub fn on_device_async(target: u64, source: u64, bytes: u64, stream: Handle<Stream>) -> Result {
    // SAFETY: both ends are in device memory, which is checked.
    unsafe { linear((DEVICE, DEVICE), target, source, bytes, queued(stream)) }
}

/// A synchronous copy between contexts is ordered with the work of both.
fn between_contexts(contexts: [Handle<Context>; 2], copy: impl FnOnce() -> Result) -> Result {
    contexts.iter().try_for_each(|context| context.get()?.usable()?.synchronize())?;
    copy()?;
    stream::drain(Handle::NULL)
}

pub fn peer(target: u64, to: Handle<Context>, source: u64, from: Handle<Context>, bytes: u64) -> Result {
    between_contexts([to, from], || on_device(target, source, bytes))
}

pub fn peer_async(
    target: u64,
    to: Handle<Context>,
    source: u64,
    from: Handle<Context>,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    to.get().and(from.get())?;
    on_device_async(target, source, bytes, stream)
}

/// # Safety
/// An end that is in no allocation must be host memory that is valid for the copy, until it is
/// done, or else whenever the graph that captures it runs.
unsafe fn boxed(request: Copy3D, order: Order) -> Result {
    let (target, source, shape) = request.ends()?;
    // SAFETY: the caller promises that the host memory is valid.
    unsafe { copy(target, source, shape, order) }
}

pub unsafe fn plane(request: In<Copy2D>) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { boxed(request.get()?.into(), NOW) }
}

pub unsafe fn plane_async(request: In<Copy2D>, stream: Handle<Stream>) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { boxed(request.get()?.into(), queued(stream)) }
}

pub unsafe fn volume(request: In<Copy3D>) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { boxed(request.get()?, NOW) }
}

pub unsafe fn volume_async(request: In<Copy3D>, stream: Handle<Stream>) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { boxed(request.get()?, queued(stream)) }
}

pub unsafe fn volume_peer(request: In<Copy3D>) -> Result {
    let request = request.get()?;
    // SAFETY: the manual requires host memory to be valid for the copy.
    between_contexts([request.target.context, request.source.context], || unsafe { boxed(request, NOW) })
}
