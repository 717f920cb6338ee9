//! Streams, and which one a handle names.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;
use simcore::device::{self as sim, StreamKind};

use super::capturing;
use super::context::{self, Active, Context};
use crate::error::Result;
use crate::handle::{Handle, object};
use crate::report;
use crate::thread::{self, Specific};

/// The range of stream priorities, in which a lower number is a greater priority.
pub const STREAM_PRIORITIES: RangeInclusive<i32> = -5..=0;

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

pub const PRIORITY_ATTRIBUTE: u32 = 8;

/// The start of a `CUlaunchAttributeValue`, which is as much as any attribute of a stream has.
pub type AttributeValue = [u32; 8];

pub struct Stream {
    pub context: Arc<Active>,
    /// The queue of its work. Entry points get it from [`Self::direct`], which knows of captures.
    pub(super) sim: Arc<sim::Stream>,
    /// Hints for the hardware's caches and scheduler. They are kept for queries, and change nothing.
    pub attributes: Mutex<BTreeMap<u32, AttributeValue>>,
}
object!(Stream);

impl Stream {
    pub fn new(context: Arc<Active>, kind: StreamKind, priority: i32) -> Self {
        let stream = Self {
            sim: sim::Stream::new(Arc::clone(&context.sim), kind),
            context,
            attributes: Mutex::default(),
        };
        stream.set_priority(priority);
        stream
    }

    pub fn id(&self) -> u64 {
        self.sim.id()
    }

    pub fn kind(&self) -> StreamKind {
        self.sim.kind()
    }

    /// The queue, for a call that cannot be captured, or has not been.
    pub fn direct(&self) -> Result<&Arc<sim::Stream>> {
        capturing::forbid_in(&self.sim).map(|()| &self.sim)
    }

    pub fn set_priority(&self, priority: i32) {
        let priority = priority.clamp(*STREAM_PRIORITIES.start(), *STREAM_PRIORITIES.end());
        self.attributes.lock().insert(PRIORITY_ATTRIBUTE, [priority as u32, 0, 0, 0, 0, 0, 0, 0]);
    }

    pub fn priority(&self) -> i32 {
        self.attribute(PRIORITY_ATTRIBUTE)[0] as i32
    }

    pub fn attribute(&self, id: u32) -> AttributeValue {
        const SYNC_POLICY_AUTO: (u32, u32) = (3, 1);
        let default = [if id == SYNC_POLICY_AUTO.0 { SYNC_POLICY_AUTO.1 } else { 0 }, 0, 0, 0, 0, 0, 0, 0];
        self.attributes.lock().get(&id).copied().unwrap_or(default)
    }
}

/// The stream that a `CUstream` means in the call in progress, if its context can take work.
pub fn resolve(handle: Handle<Stream>) -> Result<Arc<Stream>> {
    match handle.bits() {
        0 if thread::CALL.get().per_thread => per_thread_stream(context::current()?),
        0 | LEGACY => context::current()?.legacy_stream.get(),
        PER_THREAD => per_thread_stream(context::current()?),
        _ => {
            let stream = handle.get()?;
            stream.context.check().map(|()| stream)
        }
    }
}

/// A thread's per-thread default stream in each context that has one. They are destroyed when the thread ends.
#[derive(Default)]
struct PerThreadStreams(Vec<(Handle<Context>, Handle<Stream>)>);

impl Drop for PerThreadStreams {
    fn drop(&mut self) {
        self.0.iter().for_each(|(_, stream)| _ = stream.remove());
    }
}

fn per_thread_stream(context: Arc<Active>) -> Result<Arc<Stream>> {
    static STREAMS: Specific<PerThreadStreams> = Specific::new();
    STREAMS.with(|PerThreadStreams(streams)| {
        let known = streams.iter().find(|(owner, _)| *owner == context.handle);
        Ok(known.and_then(|(_, stream)| stream.get().ok()).unwrap_or_else(|| {
            streams.retain(|(_, stream)| stream.get().is_ok());
            let (handle, stream) = Handle::create(|_| Stream::new(context, StreamKind::Blocking, 0));
            streams.push((stream.context.handle, handle));
            stream
        }))
    })
}

/// Waits on the library's own account, and so leaves pools as they are.
pub fn drain(stream: Handle<Stream>) -> Result {
    report::synchronized(resolve(stream)?.direct()?.synchronize())
}
