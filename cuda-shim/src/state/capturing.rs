//! Which streams are capturing, and the calls that this forbids meanwhile. `graph::capture` builds the graphs.
//!
//! One lock guards all captures. While there is none, a call costs one load.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use simcore::device::{self as sim, Stream, StreamKind};

use crate::error::{Error, Result, require};

/// `CUgraphEdgeData`. A programmatic edge lets its node start early, and here is an ordinary one.
pub type EdgeData = [u8; 8];

/// A node to come after, by its number in the graph.
pub type Dependency = (u32, EdgeData);

// `CUstreamCaptureMode`.
pub const GLOBAL: u32 = 0;
pub const RELAXED: u32 = 2;

static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The thread's `CUstreamCaptureMode`, which decides whose captures forbid its unsafe calls.
    pub static MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

pub struct Capture {
    pub id: u64,
    mode: u32,
    thread: libc::pthread_t,

    pub is_invalid: bool,
    /// The stream that began it comes first.
    pub members: Vec<Member>,
}

pub struct Member {
    stream: Arc<Stream>,
    /// What the stream's next node depends on.
    pub dependencies: Vec<Dependency>,
}

/// What an event recorded in a capturing stream stands for.
#[derive(Clone)]
pub struct Point {
    capture: u64,
    dependencies: Vec<Dependency>,
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

impl Member {
    fn new(stream: &Arc<Stream>, dependencies: Vec<Dependency>) -> Self {
        Self { stream: Arc::clone(stream), dependencies }
    }

    pub fn depend_on(&mut self, more: &[Dependency]) {
        let known: BTreeSet<Dependency> = self.dependencies.iter().copied().collect();
        self.dependencies.extend(more.iter().filter(|dependency| !known.contains(dependency)));
    }
}

impl Capture {
    fn position(&self, stream: &Stream) -> Option<usize> {
        self.members.iter().position(|member| std::ptr::eq(&*member.stream, stream))
    }

    /// Whether work in `stream` would have to wait for this capture's, as the legacy stream's does.
    fn blocks(&self, stream: &Stream) -> bool {
        let blocking = |member: &Member| {
            member.stream.kind() == StreamKind::Blocking
                && Arc::ptr_eq(member.stream.context(), stream.context())
        };
        stream.kind() == StreamKind::Legacy && self.members.iter().any(blocking)
    }

    fn invalidate(&mut self, error: Error) -> Error {
        self.is_invalid = true;
        error
    }

    pub fn check(&self) -> Result {
        if self.is_invalid { Err(Error::STREAM_CAPTURE_INVALIDATED) } else { Ok(()) }
    }
}

/// Fails with `error` if any captures fit, and invalidates those.
fn forbid(error: Error, fits: impl Fn(&Capture) -> bool) -> Result {
    if COUNT.load(Relaxed) == 0 {
        return Ok(());
    }
    CAPTURES
        .lock()
        .iter_mut()
        .filter(|capture| fits(capture))
        .map(|capture| capture.invalidate(error))
        .last()
        .map_or(Ok(()), Err)
}

/// Calls `action` with the stream's capture and its place there, or gives `None` if the stream can run work.
pub fn with_member<T>(
    stream: &Stream,
    action: impl FnOnce(&mut Capture, usize) -> Result<T>,
) -> Result<Option<T>> {
    if COUNT.load(Relaxed) == 0 {
        return Ok(None);
    }
    forbid(Error::STREAM_CAPTURE_IMPLICIT, |capture| capture.blocks(stream))?;
    let mut captures = CAPTURES.lock();
    let found = captures.iter_mut().find_map(|capture| Some((capture.position(stream)?, capture)));
    found.map(|(index, capture)| capture.check().and_then(|()| action(capture, index))).transpose()
}

/// Fails, and invalidates the capture, if the stream is capturing. The call in progress cannot be captured.
pub fn forbid_in(stream: &Stream) -> Result {
    with_member(stream, |capture, _| Err::<(), _>(capture.invalidate(Error::STREAM_CAPTURE_UNSUPPORTED)))
        .map(drop)
}

/// Fails, and invalidates the captures, if any stream of the context is capturing. The call in progress waits for all
/// of them.
pub fn forbid_within(context: &sim::Context) -> Result {
    let is_inside = |member: &Member| std::ptr::eq(&**member.stream.context(), context);
    forbid(Error::STREAM_CAPTURE_UNSUPPORTED, |capture| capture.members.iter().any(is_inside))
}

/// Fails if a capture's mode forbids this thread a call whose effect a graph would not repeat, such as `cuMemAlloc`.
pub fn forbid_unsafe_call() -> Result {
    let mode = MODE.get();
    forbid(Error::STREAM_CAPTURE_UNSUPPORTED, |capture| match capture.thread == this_thread() {
        true => mode != RELAXED && capture.mode != RELAXED,
        false => mode == GLOBAL && capture.mode == GLOBAL,
    })
}

/// Where a stream is in its capture, if it is capturing.
pub fn point_in(stream: &Stream) -> Result<Option<Point>> {
    with_member(stream, |capture, index| {
        Ok(Point { capture: capture.id, dependencies: capture.members[index].dependencies.clone() })
    })
}

/// Fails, and invalidates the capture, if a stream that is to wait for uncaptured work is capturing.
pub fn forbid_outside_wait(stream: &Stream) -> Result {
    with_member(stream, |capture, _| Err::<(), _>(capture.invalidate(Error::STREAM_CAPTURE_ISOLATION)))
        .map(drop)
}

impl Point {
    /// The error for asking after the event from the host.
    pub fn refuse(&self) -> Error {
        forbid(Error::CAPTURED_EVENT, |capture| capture.id == self.capture)
            .err()
            .unwrap_or(Error::INVALID_VALUE)
    }

    /// Makes a stream's next node depend on this point. A stream that was not capturing joins in.
    pub fn wait_in(&self, stream: &Arc<Stream>) -> Result {
        let mut captures = CAPTURES.lock();
        let own =
            captures.iter().position(|capture| capture.id == self.capture).ok_or(Error::INVALID_VALUE)?;
        if let Some(other) = captures
            .iter()
            .position(|capture| capture.id != self.capture && capture.position(stream).is_some())
        {
            captures[other].is_invalid = true;
            return Err(captures[own].invalidate(Error::STREAM_CAPTURE_MERGE));
        }
        let capture = &mut captures[own];
        capture.check()?;
        match capture.position(stream) {
            _ if stream.kind() == StreamKind::Legacy => {
                return Err(capture.invalidate(Error::STREAM_CAPTURE_IMPLICIT));
            }
            Some(index) => capture.members[index].depend_on(&self.dependencies),
            None => capture.members.push(Member::new(stream, self.dependencies.clone())),
        }
        Ok(())
    }
}

/// Begins a capture. `start` is given its id, and returns what the stream's first node depends on.
pub fn begin(stream: &Arc<Stream>, mode: u32, start: impl FnOnce(u64) -> Result<Vec<Dependency>>) -> Result {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    require(mode <= RELAXED)?;
    let mut captures = CAPTURES.lock();
    if stream.kind() == StreamKind::Legacy {
        return Err(Error::STREAM_CAPTURE_UNSUPPORTED);
    } else if captures.iter().any(|capture| capture.position(stream).is_some()) {
        return Err(Error::ILLEGAL_STATE);
    }
    let id = LAST_ID.load(Relaxed) + 1;
    let members = vec![Member::new(stream, start(id)?)];
    captures.push(Capture { id, mode, thread: this_thread(), is_invalid: false, members });
    LAST_ID.store(id, Relaxed);
    COUNT.fetch_add(1, Relaxed);
    Ok(())
}

/// Ends the capture that began in `stream`, and returns it.
pub fn end(stream: &Stream) -> Result<Capture> {
    let mut captures = CAPTURES.lock();
    let index =
        captures.iter().position(|capture| capture.position(stream).is_some()).ok_or(Error::ILLEGAL_STATE)?;
    let capture = &mut captures[index];
    if capture.position(stream) != Some(0) {
        return Err(capture.invalidate(Error::STREAM_CAPTURE_UNMATCHED));
    } else if capture.mode != RELAXED && capture.thread != this_thread() {
        return Err(capture.invalidate(Error::STREAM_CAPTURE_WRONG_THREAD));
    }
    COUNT.fetch_sub(1, Relaxed);
    Ok(captures.remove(index))
}

/// Ends the captures that began in streams that fit, and returns them.
pub fn end_where(fits: impl Fn(&Stream) -> bool) -> Vec<Capture> {
    if COUNT.load(Relaxed) == 0 {
        return Vec::new();
    }
    let ended: Vec<_> = CAPTURES.lock().extract_if(.., |capture| fits(&capture.members[0].stream)).collect();
    COUNT.fetch_sub(ended.len(), Relaxed);
    ended
}

/// Does as [`with_member`] for a query, which invalidates no capture and answers for one that is invalid.
pub fn inspect<T>(stream: &Stream, action: impl FnOnce(&Capture, usize) -> T) -> Result<Option<T>> {
    if COUNT.load(Relaxed) == 0 {
        return Ok(None);
    }
    let captures = CAPTURES.lock();
    if captures.iter().any(|capture| capture.blocks(stream)) {
        return Err(Error::STREAM_CAPTURE_IMPLICIT);
    }
    let found = captures.iter().find_map(|capture| Some((capture, capture.position(stream)?)));
    Ok(found.map(|(capture, index)| action(capture, index)))
}
