//! Green contexts. Each is its device's primary context under another handle, with a list of its own streams. Its
//! share of the multiprocessors is reported, and does not confine its kernels.

use std::sync::Arc;

use parking_lot::Mutex;
use simcore::device::{self as sim, StreamKind};

use super::context::{self, Context};
use super::resource::Resource;
use super::stream::{self, Stream};
use crate::error::{Error, Result};
use crate::handle::{Handle, Object, object};

pub struct Green {
    pub handle: Handle<Green>,
    /// The context that `cuCtxFromGreenCtx` converts it to.
    pub context: Arc<Context>,
    pub resource: Resource,
    /// The streams that were created in it. A destroyed stream stays here until its work is done.
    streams: Mutex<Vec<(Handle<Stream>, Arc<Stream>)>>,
    /// The event that `cuGreenCtxWaitEvent` last made all later work wait for.
    pub awaited: Mutex<Option<sim::Event>>,
}
object!(Green, Error::INVALID_CONTEXT);

impl Green {
    pub fn register(device: i32, resource: Resource) -> Handle<Self> {
        let make = |handle| {
            let context = Context::register(device, context::Kind::Green, 0);
            Self { handle, context, resource, streams: Mutex::default(), awaited: Mutex::default() }
        };
        Handle::create(make).0
    }

    pub fn of(context: &Context) -> Option<Arc<Self>> {
        if context.kind != context::Kind::Green {
            return None;
        }
        Self::registry().all().into_iter().find(|green| green.context.handle == context.handle)
    }

    pub fn current() -> Option<Arc<Self>> {
        Self::of(&*context::CURRENT.get().get().ok()?)
    }

    pub fn of_stream(handle: Handle<Stream>) -> Result<Option<Arc<Self>>> {
        stream::resolve(handle)?;
        if handle.get().is_err() {
            // It is one of the default streams.
            return Ok(Self::current());
        }
        let has_it = |green: &Arc<Self>| green.streams.lock().iter().any(|(own, _)| *own == handle);
        Ok(Self::registry().all().into_iter().find(has_it))
    }

    pub fn adopt(&self, handle: Handle<Stream>) -> Result {
        let mut streams = self.streams.lock();
        streams.retain(|(handle, stream)| {
            handle.get().is_ok() || stream.direct().is_ok_and(|queue| queue.is_idle() == Ok(false))
        });
        streams.push((handle, handle.get()?));
        Ok(())
    }

    pub fn streams(&self) -> Vec<Arc<Stream>> {
        self.streams.lock().iter().map(|(_, stream)| Arc::clone(stream)).collect()
    }
}

/// A new stream waits for what its whole context does. A blocking one does so by following the legacy stream.
pub fn join_current(handle: Handle<Stream>) -> Result {
    let (stream, green) = (handle.get()?, Green::current());
    green.iter().try_for_each(|green| green.adopt(handle))?;
    let awaited =
        [stream.context.awaited.lock().clone(), green.and_then(|green| green.awaited.lock().clone())];
    for event in awaited.into_iter().flatten() {
        if event.time() == Ok(None) && stream.kind() == StreamKind::NonBlocking {
            stream.direct()?.wait_for(&event)?;
        }
    }
    Ok(())
}
