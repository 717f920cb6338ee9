//! Contexts, and each thread's stack of them.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use options::status::RunEvent;
use parking_lot::{Mutex, ReentrantMutex};
use simcore::device::{self as sim, StreamKind};
use simcore::exec::Resources;
use simcore::memory::Owner;
use simcore::texture::Bindings;

use super::capturing;
use super::storage::Storage;
use super::stream::Stream;
use crate::driver::{Driver, driver, driver_with};
use crate::error::{Error, Result, require};
use crate::handle::{Handle, Object, object};
use crate::thread::{self, Specific};
use crate::{exit, report};

/// The primary contexts, indexed by the ordinals of their devices.
static PRIMARIES: OnceLock<Vec<Arc<Context>>> = OnceLock::new();

thread_local! {
    /// The top of the thread's context stack.
    pub static CURRENT: Cell<Handle<Context>> = const { Cell::new(Handle::NULL) };
}
/// The thread's context stack below its top.
static PUSHED: Specific<Vec<Handle<Context>>> = Specific::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Primary,
    /// The context was made by `cuCtxCreate`.
    Created,
    /// The context was converted from a green context, and is another name for its device's primary context.
    Green,
}

/// What a `CUcontext` stands for. A primary context keeps its handle through resets.
pub struct Context {
    pub handle: Handle<Context>,
    pub device: i32,
    pub kind: Kind,
    pub flags: Arc<AtomicU32>,
    pub storage: Storage,
    pub lifecycle: Mutex<Lifecycle>,
    /// A lock that is held through a retain, release or reset, so that no thread retains a context that another is
    /// clearing.
    pub transition: ReentrantMutex<()>,
}
object!(Context, Error::INVALID_CONTEXT);

#[derive(Default)]
pub struct Lifecycle {
    /// The reference count. While it is above 0, the context becomes active when it is used.
    pub references: u32,
    pub active: Option<Arc<Active>>,
}

/// A context from its activation to its reset. Streams, events and modules belong to one of these.
pub struct Active {
    pub driver: &'static Driver,
    pub handle: Handle<Context>,
    pub device: i32,
    pub id: u64,
    pub sim: Arc<sim::Context>,
    pub textures: Arc<Bindings>,
    pub legacy_stream: Handle<Stream>,
    pub cache_config: AtomicU32,
    /// The flags of its [`Context`].
    pub flags: Arc<AtomicU32>,
    /// The event that `cuCtxWaitEvent` last made all later work wait for.
    pub awaited: Mutex<Option<sim::Event>>,
}

impl Context {
    pub fn register(device: i32, kind: Kind, flags: u32) -> Arc<Self> {
        let lifecycle = Mutex::new(Lifecycle { references: u32::from(kind != Kind::Primary), active: None });
        let (flags, storage, transition) =
            (Arc::new(AtomicU32::new(flags)), Storage::default(), ReentrantMutex::new(()));
        Handle::create(|handle| Self { handle, device, kind, flags, storage, lifecycle, transition }).1
    }

    /// The active context, which this creates if need be, even if a kernel has faulted in it.
    pub fn activate(&self) -> Result<Arc<Active>> {
        if self.kind == Kind::Green {
            return primary(self.device)?.activate();
        }
        let mut lifecycle = self.lifecycle.lock();
        if lifecycle.references == 0 {
            return Err(Error::CONTEXT_IS_DESTROYED);
        }
        let driver = driver()?;
        Ok(Arc::clone(lifecycle.active.get_or_insert_with(|| Active::new(driver, self))))
    }

    /// The active context, if it can take work.
    pub fn usable(&self) -> Result<Arc<Active>> {
        let active = self.activate()?;
        active.check().map(|()| active)
    }

    pub fn if_active(&self) -> Option<Arc<Active>> {
        self.lifecycle.lock().active.clone()
    }

    /// Waits until `deadline` for work that nobody else will wait for, and then stops it.
    pub fn finish_by(&self, deadline: Option<Instant>) {
        let Some(active) = self.if_active() else { return };
        if deadline.is_none() && !active.sim.is_done_by(Instant::now() + exit::GRACE_PERIOD) {
            report::note("waiting for work that the program left running; --kernel-timeout sets a limit");
        }
        if !active.sim.finish_by(deadline) {
            report::error("a context ended with work still running, which was stopped; synchronize first");
            exit::note(RunEvent::Stopped);
        }
        report::flush_kernel_output();
    }

    pub fn set_flags(&self, flags: u32) -> Result {
        check_flags(flags)?;
        self.flags.store(flags, Relaxed);
        Ok(())
    }
}

impl Active {
    fn new(driver: &'static Driver, context: &Context) -> Arc<Self> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let (handle, device) = (context.handle, context.device);
        let owner = Owner { device: device as u32, context: handle.bits() };
        let resources = Resources::new(Arc::clone(&driver.memory), owner);
        let textures = Arc::clone(&resources.textures);
        let sim = sim::Context::new(Arc::clone(&driver.scheduler), Arc::clone(&driver.profile), resources);
        let (_, stream) = Handle::create(|legacy_stream| {
            let (id, cache_config) = (IDS.fetch_add(1, Relaxed), AtomicU32::new(0));
            let (flags, awaited) = (Arc::clone(&context.flags), Mutex::default());
            let active = Self {
                driver,
                handle,
                device,
                id,
                sim,
                textures,
                legacy_stream,
                cache_config,
                flags,
                awaited,
            };
            Stream::new(Arc::new(active), StreamKind::Legacy, 0)
        });
        Arc::clone(&stream.context)
    }

    /// Fails after a kernel's fault, and inside a host function, where waiting for work would never end.
    pub fn check(&self) -> Result {
        if thread::IN_HOST_FUNCTION.get() {
            return Err(Error::NOT_PERMITTED);
        }
        self.sim.check().or_else(|fault| report::synchronized(Err(fault)))
    }

    pub fn synchronize(&self) -> Result {
        capturing::forbid_within(&self.sim)?;
        self.drain()
    }

    /// Waits for the work in its streams, whether or not some are capturing.
    pub fn drain(&self) -> Result {
        if thread::IN_HOST_FUNCTION.get() {
            return Err(Error::NOT_PERMITTED);
        }
        report::synchronized(self.sim.synchronize())
    }

    pub fn owner(&self) -> Owner {
        Owner { device: self.device as u32, context: self.handle.bits() }
    }
}

/// The context that `handle` names, where null means the current one.
pub fn given_or_current(handle: Handle<Context>) -> Result<Arc<Context>> {
    let current = CURRENT.get();
    if !handle.is_null() || current.is_null() {
        return handle.get();
    }
    driver()?;
    current.get().map_err(|_| Error::CONTEXT_IS_DESTROYED)
}

/// The current context, if it can take work.
pub fn current() -> Result<Arc<Active>> {
    given_or_current(Handle::NULL)?.usable()
}

pub fn check_flags(flags: u32) -> Result {
    const SCHEDULING: u32 = 0x07;
    require(flags <= 0xff && (flags & SCHEDULING).count_ones() <= 1)
}

pub fn push(handle: Handle<Context>) {
    let covered = CURRENT.replace(handle);
    if !covered.is_null() {
        PUSHED.with(|pushed| pushed.push(covered));
    }
}

/// Returns the context that was current, which is null if the stack was empty.
pub fn pop() -> Handle<Context> {
    CURRENT.replace(PUSHED.with(Vec::pop).unwrap_or(Handle::NULL))
}

/// The contexts whose fault the call in progress may have returned. That is the current one, unless the call was given
/// a stream or an event of another.
pub fn faulted() -> Vec<Weak<sim::Context>> {
    let faulted = |context: Arc<Context>| {
        let active = context.if_active().filter(|active| active.sim.check().is_err())?;
        Some(Arc::downgrade(&active.sim))
    };
    match given_or_current(Handle::NULL).ok().and_then(faulted) {
        Some(current) => vec![current],
        None => Context::registry().all().into_iter().filter_map(faulted).collect(),
    }
}

/// Registers the primary contexts, when the driver starts.
pub fn create_primaries(count: usize) {
    PRIMARIES.get_or_init(|| {
        (0..count as i32).map(|device| Context::register(device, Kind::Primary, 0)).collect()
    });
}

pub fn primary(device: i32) -> Result<&'static Context> {
    driver_with(device)?;
    Ok(&PRIMARIES.get().ok_or(Error::NOT_INITIALIZED)?[device as usize])
}
