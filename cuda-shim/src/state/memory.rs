//! The allocations that the program has made and may free.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use simcore::device as sim;
use simcore::memory::{Kind, Memory, MemoryError, Owner, Region, Rights};

use super::context::{self, Active, Context};
use super::location::Location;
use super::pool::Pool;
use super::stream::Stream;
use super::{capturing, managed, peer, sync_memops};
use crate::check;
use crate::driver::{Driver, driver};
use crate::error::{Error, Result};
use crate::handle::{Handle, Object};

/// The regions that the program made and may free, by address. Modules' variables are not among them.
static ALLOCATIONS: Mutex<BTreeMap<u64, Allocation>> = Mutex::new(BTreeMap::new());

/// How many frees are waiting in streams.
static PENDING_FREES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone)]
pub struct Allocation {
    pub region: Arc<Region>,
    /// The flags that pinned or registered memory was made with.
    pub flags: u32,
    /// Memory from a pool outlives its context.
    pub pool: Option<Arc<Pool>>,
}

impl Allocation {
    /// Makes the region the program's to free, and gives its address.
    pub fn publish(self) -> u64 {
        let start = self.region.start();
        check::checker().inspect(|checker| checker.allocated(&self.region));
        ALLOCATIONS.lock().insert(start, self);
        start
    }

    /// Registered memory is the program's own.
    fn report_leak(&self) {
        if self.region.kind() != Kind::Registered {
            check::leak(&self.region);
        }
    }

    pub fn is_page_locked(&self) -> bool {
        matches!(self.region.kind(), Kind::Pinned | Kind::Registered)
    }

    pub fn starting_at(address: u64) -> Option<Self> {
        ALLOCATIONS.lock().get(&address).cloned()
    }

    /// Takes the allocation at `address` from the program, if it fits. It stays mapped.
    pub fn remove(address: u64, fits: impl Fn(&Self) -> bool) -> Option<Self> {
        let mut allocations = ALLOCATIONS.lock();
        allocations.get(&address).filter(|allocation| fits(allocation))?;
        let allocation = allocations.remove(&address)?;
        check::checker().inspect(|checker| checker.freeing(&allocation.region));
        allocation.pool.as_ref().inspect(|pool| pool.count_free(allocation.region.size()));
        Some(allocation)
    }

    /// Releases the allocation when the stream reaches this point.
    pub fn release_in(self, stream: &Arc<sim::Stream>, driver: &'static Driver) -> Result {
        PENDING_FREES.fetch_add(1, Relaxed);
        Ok(stream.free(Arc::clone(&self.region), move || {
            self.release(driver);
            PENDING_FREES.fetch_sub(1, Relaxed);
        })?)
    }

    pub fn release(self, driver: &Driver) {
        managed::forget(&self.region);
        sync_memops::forget(self.region.start());
        driver.memory.free(self.region.start());
    }
}

/// Device memory for the library's own use, which no context owns. Dropping it frees it.
pub struct InternalMemory {
    memory: &'static Memory,
    pub region: Arc<Region>,
}

impl InternalMemory {
    pub fn new(device: i32, size: u64, rights: Option<Arc<Rights>>) -> Result<Self> {
        let (memory, owner) = (&*driver()?.memory, Owner { device: device as u32, context: 0 });
        Ok(Self { memory, region: memory.allocate_with(size, Kind::Device, owner, rights)? })
    }

    pub fn address(&self) -> u64 {
        self.region.start()
    }

    pub fn memory(&self) -> &'static Memory {
        self.memory
    }
}

impl Drop for InternalMemory {
    fn drop(&mut self) {
        self.memory.free(self.address());
    }
}

pub fn free_all(context: &Active) {
    let mut removed = Vec::new();
    ALLOCATIONS.lock().retain(|_, allocation| {
        let keep = allocation.pool.is_some() || allocation.region.owner() != context.owner();
        removed.extend((!keep).then(|| allocation.clone()));
        keep
    });
    report_heap_leaks(context);
    for allocation in removed {
        allocation.report_leak();
        check::checker().inspect(|checker| checker.freeing(&allocation.region));
        allocation.release(context.driver);
    }
}

fn report_heap_leaks(context: &Active) {
    let blocks = context.sim.resources().heap_blocks().into_iter();
    blocks.filter_map(|address| context.driver.memory.find(address)).for_each(|region| check::leak(&region));
}

pub fn report_leaks_at_exit() {
    if check::checker().is_some() {
        Context::registry()
            .all()
            .iter()
            .filter_map(|context| context.if_active())
            .for_each(|context| report_heap_leaks(&context));
        ALLOCATIONS.lock().values().for_each(Allocation::report_leak);
    }
}

/// Allocates a region that `context` owns.
pub fn new_region(context: &Active, size: u64, kind: Kind) -> Result<Arc<Region>> {
    allocate_or_wait(context, size, || context.driver.memory.allocate(size, 1, kind, context.owner()))
}

/// Allocates `size` bytes, counting memory that waits in a stream to be freed as available.
fn allocate_or_wait<T>(
    context: &Active,
    size: u64,
    allocate: impl Fn() -> Result<T, MemoryError>,
) -> Result<T> {
    allocate().or_else(|error| {
        if size > context.driver.memory.capacity() {
            return Err(error.into());
        } else if PENDING_FREES.load(Relaxed) > 0 {
            context.drain()?;
        }
        Ok(allocate()?)
    })
}

/// Waits for the work that may use a context's memory: its own, its peers', and the current context's.
pub fn await_users(owner: &Active) -> Result {
    owner.drain()?;
    for user in peer::users_of(owner).into_iter().filter_map(|user| user.get().ok()?.if_active()) {
        // A fault there is that context's own to report.
        _ = user.drain();
    }
    context::current().ok().filter(|user| user.handle != owner.handle).map_or(Ok(()), |user| user.drain())
}

/// Frees after the work that may use the memory, as a GPU's driver does.
pub fn free_if(address: u64, fits: impl Fn(&Allocation) -> bool, missing: Error) -> Result {
    let driver = driver()?;
    capturing::forbid_unsafe_call()?;
    let allocation = Allocation::starting_at(address).filter(&fits).ok_or(missing);
    let allocation = allocation.inspect_err(|&error| {
        // Programs unregister to find out whether memory is registered.
        if error != Error::HOST_MEMORY_NOT_REGISTERED {
            check::bad_free(address);
        }
    })?;
    if allocation.pool.is_none() {
        await_users(&*Handle::<Context>::from_bits(allocation.region.owner().context).get()?.activate()?)?;
    }
    let allocation = Allocation::remove(address, fits).ok_or(missing)?;
    check::checker()
        .filter(|_| allocation.pool.is_some())
        .inspect(|checker| checker.freed_at_once(&allocation.region));
    allocation.release(driver);
    Ok(())
}

/// Allocates from a pool, and returns the address.
pub fn allocate_from(pool: Arc<Pool>, stream: &Stream, size: u64) -> Result<u64> {
    let context = &stream.context;
    let (kind, location) = (pool.class.kind(), pool.class.location);
    let owner = Owner { device: location.device().unwrap_or(context.device as u32), context: 0 };
    let rights = (kind != Kind::Managed).then(|| Arc::clone(&pool.rights));
    let memory = &context.driver.memory;
    let region = allocate_or_wait(context, size, || memory.allocate_with(size, kind, owner, rights.clone()))?;
    pool.count_allocation(size).inspect_err(|_| _ = memory.free(region.start()))?;
    if kind == Kind::Managed && location != Location::NOWHERE {
        managed::prefer(&region, location)?;
    }
    stream.sim.allocated(&region);
    Ok(Allocation { region, flags: 0, pool: Some(pool) }.publish())
}
