//! Stream management, and host functions.

use std::ffi::c_void;
use std::sync::Arc;

use simcore::device::{self as sim, StreamKind};

use crate::error::{self, Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::report;
use crate::state::graph::capture;
use crate::state::graph::operation::Operation;
use crate::state::host_function::{HostCall, HostFunction, HostParameters, run_on_host};
use crate::state::stream::{AttributeValue, PRIORITY_ATTRIBUTE, Stream, resolve};
use crate::state::{capturing, context, green, pool_usage};

pub const NON_BLOCKING: u32 = 1;

pub fn create(stream: Out<Handle<Stream>>, flags: u32) -> Result {
    create_with_priority(stream, flags, 0)
}

pub fn create_with_priority(stream: Out<Handle<Stream>>, flags: u32, priority: i32) -> Result {
    let context = context::current()?;
    require(flags <= NON_BLOCKING)?;
    let kind = if flags == NON_BLOCKING { StreamKind::NonBlocking } else { StreamKind::Blocking };
    stream.set_with(|| {
        let handle = Handle::new(Stream::new(context, kind, priority));
        green::join_current(handle).map(|()| handle)
    })
}

pub fn destroy(stream: Handle<Stream>) -> Result {
    let stream = stream.remove()?;
    capture::abandon(|other| other.id() == stream.id());
    stream.context.check()
}

/// The queue of a stream that the program waits for or asks after.
fn awaited(stream: Handle<Stream>) -> Result<Arc<sim::Stream>> {
    let queue = Arc::clone(resolve(stream)?.direct()?);
    capturing::forbid_unsafe_call().map(|()| queue)
}

pub fn query(stream: Handle<Stream>) -> Result {
    if awaited(stream)?.is_idle()? { report::synchronized(Ok::<_, Error>(())) } else { Err(not_ready()) }
}

/// Programs poll in tight loops, and the work that they wait for needs the CPU more than they do.
pub fn not_ready() -> Error {
    std::thread::yield_now();
    Error::NOT_READY
}

pub fn synchronize(stream: Handle<Stream>) -> Result {
    report::synchronized(awaited(stream)?.synchronize()).map(|()| pool_usage::synchronized())
}

pub fn priority(stream: Handle<Stream>, priority: Out<i32>) -> Result {
    priority.set(resolve(stream)?.priority())
}

pub fn flags(stream: Handle<Stream>, flags: Out<u32>) -> Result {
    flags.set(if resolve(stream)?.kind() == StreamKind::NonBlocking { NON_BLOCKING } else { 0 })
}

pub fn id(stream: Handle<Stream>, id: Out<u64>) -> Result {
    id.set(resolve(stream)?.id())
}

pub fn device(stream: Handle<Stream>, device: Out<i32>) -> Result {
    device.set(resolve(stream)?.context.device)
}

/// How many 32-bit words an attribute that streams can have is made of.
fn attribute_words(id: u32) -> Result<usize> {
    match id {
        1 => Ok(8),
        3 | PRIORITY_ATTRIBUTE | 9 | 10 => Ok(1),
        _ => Err(Error::INVALID_VALUE),
    }
}

pub unsafe fn get_attribute(stream: Handle<Stream>, id: u32, value: Out<u32>) -> Result {
    let stored = resolve(stream)?.attribute(id);
    // SAFETY: the manual requires a whole `CUstreamAttrValue`, which is longer than any attribute.
    unsafe { value.fill(attribute_words(id)?, stored) }
}

pub unsafe fn set_attribute(stream: Handle<Stream>, id: u32, value: In<u32>) -> Result {
    let (stream, words) = (resolve(stream)?, attribute_words(id)?);
    let mut stored = AttributeValue::default();
    // SAFETY: the manual requires a whole `CUstreamAttrValue`, which is longer than any attribute.
    stored[..words].copy_from_slice(unsafe { value.slice(words) }?);
    match id {
        PRIORITY_ATTRIBUTE => stream.set_priority(stored[0] as i32),
        _ => _ = stream.attributes.lock().insert(id, stored),
    }
    Ok(())
}

pub fn copy_attributes(target: Handle<Stream>, source: Handle<Stream>) -> Result {
    let attributes = resolve(source)?.attributes.lock().clone();
    *resolve(target)?.attributes.lock() = attributes;
    Ok(())
}
pub type Callback = Option<unsafe extern "C" fn(Handle<Stream>, u32, *mut c_void)>;

pub unsafe fn launch_host_function(stream: Handle<Stream>, function: HostFunction, data: usize) -> Result {
    let stream = resolve(stream)?;
    // SAFETY: the manual requires a function that takes this data.
    let call = unsafe { HostCall::new(HostParameters { function, data }) }?;
    if capture::capture(&stream, || Ok(Operation::Host(call)))? {
        Ok(())
    } else {
        call.enqueue(stream.direct()?)
    }
}

pub unsafe fn launch_host_function_v2(
    stream: Handle<Stream>,
    function: HostFunction,
    data: usize,
    mode: u32,
) -> Result {
    require(mode <= 1)?;
    // SAFETY: the manual requires a function that takes this data.
    unsafe { launch_host_function(stream, function, data) }
}

pub unsafe fn add_callback(stream: Handle<Stream>, callback: Callback, data: usize, flags: u32) -> Result {
    let callback = callback.filter(|_| flags == 0).ok_or(Error::INVALID_VALUE)?;
    // SAFETY: the program gave this function to be called with this pointer.
    let task = move |status| unsafe { callback(stream, error::code(status), data as _) };
    run_on_host(resolve(stream)?.direct()?, task)
}
