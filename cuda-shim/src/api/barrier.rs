//! Events that stand for, or are awaited by, all the work of a context or of a green context.

use std::sync::Arc;

use simcore::device::{self as sim, StreamKind};

use crate::error::{Error, Result};
use crate::handle::{Handle, Object};
use crate::state::capturing;
use crate::state::context::{Active, Context};
use crate::state::event::Event;
use crate::state::green::Green;
use crate::state::stream::Stream;

/// The work that a `CUcontext` means.
struct Scope {
    context: Arc<Active>,
    green: Option<Arc<Green>>,
}

impl Scope {
    /// Fails if any of it is being captured.
    fn new(handle: Handle<Context>) -> Result<Self> {
        let context = handle.get()?;
        let scope = Self { green: Green::of(&context), context: context.usable()? };
        match scope.green {
            Some(_) => scope.streams().iter().try_for_each(|stream| stream.direct().map(drop)),
            None => capturing::forbid_within(&scope.context.sim),
        }
        .map(|()| scope)
    }

    /// The streams whose work is meant. A green context's default stream is its primary context's.
    fn streams(&self) -> Vec<Arc<Stream>> {
        let Some(green) = &self.green else {
            let is_ours = |stream: &Arc<Stream>| Arc::ptr_eq(&stream.context, &self.context);
            return Stream::registry().all().into_iter().filter(is_ours).collect();
        };
        green.streams().into_iter().chain(self.context.legacy_stream.get()).collect()
    }

    fn internal_stream(&self) -> Arc<sim::Stream> {
        sim::Stream::new(Arc::clone(&self.context.sim), StreamKind::Internal)
    }
}

pub fn record(context: Handle<Context>, event: Handle<Event>) -> Result {
    let (scope, event) = (Scope::new(context)?, event.get()?);
    if !Arc::ptr_eq(&event.context, &scope.context) {
        return Err(Error::INVALID_HANDLE);
    }
    let last = scope.internal_stream();
    if scope.green.is_none() {
        last.wait_for_context()?;
    } else {
        for stream in scope.streams() {
            last.wait_for(&stream.direct()?.record()?)?;
        }
    }
    event.record_in(&last)
}

pub fn wait(context: Handle<Context>, event: Handle<Event>) -> Result {
    let (scope, event) = (Scope::new(context)?, event.get()?);
    let (waiter, awaited) = (
        scope.internal_stream(),
        scope.green.as_ref().map_or(&scope.context.awaited, |green| &green.awaited),
    );
    let captured =
        |error| if error == Error::CAPTURED_EVENT { Error::STREAM_CAPTURE_UNSUPPORTED } else { error };
    event.wait_in(&waiter).map_err(captured)?;
    let reached = {
        let mut awaited = awaited.lock();
        awaited.iter().try_for_each(|earlier| waiter.wait_for(earlier))?;
        awaited.insert(waiter.record()?).clone()
    };
    scope.streams().iter().try_for_each(|stream| Ok(stream.direct()?.wait_for(&reached)?))
}
