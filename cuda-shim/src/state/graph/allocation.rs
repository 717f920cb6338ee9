//! The memory of allocation nodes. It keeps its address, and its backing, for as long as a graph has the node or
//! the program has the allocation; between a free and the next launch it only does not count as in use.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use simcore::device as sim;
use simcore::memory::{Region, Rights};

use crate::driver::driver_with;
use crate::error::{Error, Result, require};
use crate::state::memory::InternalMemory;
use crate::state::pool::Properties;

static ALLOCATIONS: Mutex<Allocations> =
    Mutex::new(Allocations { known: BTreeMap::new(), live: BTreeMap::new(), usage: BTreeMap::new() });

pub struct Allocations {
    /// Every allocation that a node or the program still has, by its address.
    known: BTreeMap<u64, Weak<GraphAllocation>>,
    live: BTreeMap<u64, Arc<GraphAllocation>>,
    /// The bytes in use and in reserve, by device and then by `CUgraphMem_attribute`.
    usage: BTreeMap<i32, [u64; 4]>,
}

pub const USED: usize = 0;
pub const USED_HIGH: usize = 1;
pub const RESERVED: usize = 2;
pub const RESERVED_HIGH: usize = 3;

pub struct GraphAllocation {
    memory: InternalMemory,
    pub size: u64,
    pub properties: Properties,
    device: i32,
    /// The id of the graph that makes it, and the ids of those that free it.
    graphs: Mutex<(u32, Vec<u32>)>,
}

impl GraphAllocation {
    pub fn new(properties: Properties, size: u64, rights: Arc<Rights>) -> Result<Arc<Self>> {
        let device = properties.plain_device()?;
        require(size > 0)?;
        let memory = InternalMemory::new(device, size, Some(rights))?;
        crate::check::checker().inspect(|checker| checker.reserved(&memory.region));
        let graphs = Mutex::new((0, Vec::new()));
        let allocation = Arc::new(Self { memory, size, properties, device, graphs });
        ALLOCATIONS.lock().known.insert(allocation.address(), Arc::downgrade(&allocation));
        Ok(allocation)
    }

    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    pub fn region(&self) -> Arc<Region> {
        Arc::clone(&self.memory.region)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn made_in(&self, graph: u32) {
        self.graphs.lock().0 = graph;
    }

    /// Notes that a graph has a node that frees it. An allocation is freed once in its own graph, or else only in
    /// others.
    pub fn freed_in(&self, graph: u32) -> Result {
        let (owner, freeing) = &mut *self.graphs.lock();
        require(
            !freeing.contains(owner) && !freeing.contains(&graph) && (*owner != graph || freeing.is_empty()),
        )?;
        freeing.push(graph);
        crate::check::checker().inspect(|checker| checker.freeing(&self.memory.region));
        Ok(())
    }

    pub fn begin(self: &Arc<Self>, stream: &Arc<sim::Stream>) -> Result {
        let mut allocations = ALLOCATIONS.lock();
        require(allocations.live.insert(self.address(), Arc::clone(self)).is_none())?;
        let usage = allocations.usage.entry(self.device).or_default();
        usage[USED] += self.size;
        for peak in [USED_HIGH, RESERVED, RESERVED_HIGH] {
            usage[peak] = usage[peak].max(usage[USED]);
        }
        drop(allocations);
        Ok(stream.reallocate(self.region())?)
    }

    pub fn end(&self, stream: &Arc<sim::Stream>) -> Result {
        take_live(self.address()).ok_or(Error::INVALID_VALUE)?;
        crate::check::checker().map_or(Ok(()), |_| Ok(stream.free(self.region(), || {})?))
    }
}

impl Drop for GraphAllocation {
    fn drop(&mut self) {
        ALLOCATIONS.lock().known.remove(&self.address());
    }
}

pub fn find(address: u64) -> Result<Arc<GraphAllocation>> {
    ALLOCATIONS.lock().known.get(&address).and_then(Weak::upgrade).ok_or(Error::INVALID_VALUE)
}

/// Ends the allocation at `address`, if a launch has made one there. The result keeps its backing.
pub fn take_live(address: u64) -> Option<Arc<GraphAllocation>> {
    let mut allocations = ALLOCATIONS.lock();
    let allocation = allocations.live.remove(&address)?;
    allocations.usage.entry(allocation.device).or_default()[USED] -= allocation.size;
    Some(allocation)
}

pub fn with_usage<T>(device: i32, action: impl FnOnce(&mut [u64; 4]) -> Result<T>) -> Result<T> {
    driver_with(device)?;
    action(ALLOCATIONS.lock().usage.entry(device).or_default())
}

pub fn is_live(address: u64) -> bool {
    ALLOCATIONS.lock().live.contains_key(&address)
}
