//! Event management.

use std::sync::Arc;

use simcore::memory::IpcHandle;

use super::stream::not_ready;
use crate::error::{Error, Result, require};
use crate::ffi::Out;
use crate::handle::Handle;
use crate::report;
use crate::state::event::Event;
use crate::state::graph::capture;
use crate::state::graph::operation::Operation;
use crate::state::shared_event::SharedEvent;
use crate::state::stream::{self, Stream};
use crate::state::{capturing, context, pool_usage};

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;

fn usable(handle: Handle<Event>) -> Result<Arc<Event>> {
    let event = handle.get()?;
    event.context.check().map(|()| event)
}

/// The only flag of recording and waiting makes a node of the call, and so needs a capture. Tells whether it is set.
fn capture_as_node(stream: &Stream, flags: u32, operation: Operation) -> Result<bool> {
    const EXTERNAL: u32 = 1;
    require(flags <= EXTERNAL)?;
    if flags == EXTERNAL && !capture::capture(stream, || Ok(operation))? {
        return Err(Error::ILLEGAL_STATE);
    }
    Ok(flags == EXTERNAL)
}

pub fn create(event: Out<Handle<Event>>, flags: u32) -> Result {
    let context = context::current()?;
    require(flags <= 7 && flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS)?;
    event.set_with(|| Ok(Event::register(context, flags, None)))
}

pub fn export(ipc_handle: Out<IpcHandle>, event: Handle<Event>) -> Result {
    let event = usable(event)?;
    if event.flags & INTERPROCESS == 0 {
        return Err(Error::INVALID_HANDLE);
    }
    ipc_handle.set_with(|| event.share()?.ipc_handle().ok_or(Error::INVALID_HANDLE))
}

pub fn open(event: Out<Handle<Event>>, ipc_handle: IpcHandle) -> Result {
    let context = context::current()?;
    if ipc_handle.is_of_this_process() {
        return Err(Error::INVALID_CONTEXT);
    }
    event.set_with(|| Ok(Event::register(context, DISABLE_TIMING, Some(SharedEvent::open(&ipc_handle)?))))
}

pub fn destroy(event: Handle<Event>) -> Result {
    event.remove()?.context.check()
}

pub fn record(event: Handle<Event>, stream: Handle<Stream>) -> Result {
    record_with_flags(event, stream, 0)
}

pub fn record_with_flags(handle: Handle<Event>, stream: Handle<Stream>, flags: u32) -> Result {
    let (event, stream) = (handle.get()?, stream::resolve(stream)?);
    if !Arc::ptr_eq(&event.context, &stream.context) {
        return Err(Error::INVALID_HANDLE);
    } else if capture_as_node(&stream, flags, Operation::Record(handle))? {
        return Ok(());
    }
    event.record(&stream)
}

pub fn wait_in_stream(stream: Handle<Stream>, handle: Handle<Event>, flags: u32) -> Result {
    let (stream, event) = (stream::resolve(stream)?, handle.get()?);
    if capture_as_node(&stream, flags, Operation::Wait(handle))? {
        return Ok(());
    }
    event.wait(&stream)
}

pub fn query(event: Handle<Event>) -> Result {
    let event = usable(event)?;
    let recording = event.recording()?;
    capturing::forbid_unsafe_call()?;
    let has_happened = match (recording, event.shared.get()) {
        (_, Some(shared)) => shared.has_happened(shared.latest()),
        (Some(recording), None) => recording.time()?.is_some(),
        (None, None) => true,
    };
    if has_happened { Ok(()) } else { Err(not_ready()) }
}

pub fn synchronize(event: Handle<Event>) -> Result {
    let event = usable(event)?;
    let recording = event.recording()?;
    capturing::forbid_unsafe_call()?;
    match (recording, event.shared.get()) {
        (_, Some(shared)) => {
            shared.synchronize();
            report::synchronized(event.context.sim.check())?
        }
        (Some(recording), None) => report::synchronized(recording.synchronize())?,
        (None, None) => {}
    }
    pool_usage::synchronized();
    Ok(())
}

pub fn elapsed_time(milliseconds: Out<f32>, start: Handle<Event>, end: Handle<Event>) -> Result {
    let timed = |event: &Event| {
        event.recording()?.filter(|_| event.flags & DISABLE_TIMING == 0).ok_or(Error::INVALID_HANDLE)
    };
    let (start, end) = (usable(start)?, usable(end)?);
    if !Arc::ptr_eq(&start.context, &end.context) {
        return Err(Error::INVALID_HANDLE);
    }
    let (start, end) = (timed(&start)?, timed(&end)?);
    let (start, end) = start.time()?.zip(end.time()?).ok_or(Error::NOT_READY)?;
    // Each difference stops at zero, so together they give a signed one.
    milliseconds.set(((end - start).as_secs_f64() * 1e3 - (start - end).as_secs_f64() * 1e3) as f32)
}
