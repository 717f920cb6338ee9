//! Events and their latest recordings.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use simcore::device as sim;

use super::capturing;
use super::context::Active;
use super::shared_event::SharedEvent;
use super::stream::Stream;
use crate::error::Result;
use crate::handle::{Handle, object};

pub struct Event {
    pub context: Arc<Active>,
    pub flags: u32,
    /// An event with no recording counts as having happened.
    latest: Mutex<Option<Recording>>,
    /// The recordings of every process, once the event is exported or imported.
    pub shared: OnceLock<SharedEvent>,
}
object!(Event);

#[derive(Clone)]
pub enum Recording {
    Real(sim::Event),
    Captured(capturing::Point),
}

impl Event {
    pub fn register(context: Arc<Active>, flags: u32, shared: Option<SharedEvent>) -> Handle<Self> {
        let shared = shared.map_or_else(OnceLock::new, OnceLock::from);
        Handle::new(Self { context, flags, latest: Mutex::default(), shared })
    }

    /// Records the event in a stream, or in its capture if it is capturing.
    pub fn record(&self, stream: &Stream) -> Result {
        let Some(point) = capturing::point_in(&stream.sim)? else { return self.record_in(stream.direct()?) };
        *self.latest.lock() = Some(Recording::Captured(point));
        Ok(())
    }

    /// Makes a stream wait for the event. A stream joins the capture that the event was recorded in, if any.
    pub fn wait(&self, stream: &Stream) -> Result {
        let latest = self.latest.lock().clone();
        match latest {
            Some(Recording::Captured(point)) => point.wait_in(&stream.sim),
            None if self.shared.get().is_none() => Ok(()),
            _ => {
                capturing::forbid_outside_wait(&stream.sim)?;
                self.wait_in(stream.direct()?)
            }
        }
    }

    /// The latest recording, for the host to wait for or ask after.
    pub fn recording(&self) -> Result<Option<sim::Event>> {
        let latest = self.latest.lock().clone();
        match latest {
            Some(Recording::Real(recording)) => Ok(Some(recording)),
            Some(Recording::Captured(point)) => Err(point.refuse()),
            None => Ok(None),
        }
    }

    pub fn record_in(&self, stream: &Arc<sim::Stream>) -> Result {
        let recording = stream.record()?;
        let mut latest = self.latest.lock();
        *latest = Some(Recording::Real(recording));
        let shared = self.shared.get();
        drop(latest);
        shared.map_or(Ok(()), |shared| shared.record_in(stream))
    }

    pub fn wait_in(&self, stream: &Arc<sim::Stream>) -> Result {
        match (self.recording()?, self.shared.get()) {
            (_, Some(shared)) => shared.wait_in(stream),
            (Some(recording), None) => Ok(stream.wait_for(&recording)?),
            (None, None) => Ok(()),
        }
    }

    /// The event's shared state, which starts from its latest recording.
    pub fn share(&self) -> Result<&SharedEvent> {
        let latest = self.latest.lock();
        if let Some(shared) = self.shared.get() {
            return Ok(shared);
        }
        let shared = SharedEvent::new()?;
        if let Some(Recording::Real(recording)) = &*latest {
            let follower = sim::Stream::new(Arc::clone(&self.context.sim), sim::StreamKind::Internal);
            follower.wait_for(recording)?;
            shared.record_in(&follower)?;
        }
        Ok(self.shared.get_or_init(|| shared))
    }
}
