//! Holds what the launches of one context share: the heap behind device `malloc`, textures, and the cycle counter.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memory::{Kind, Memory, Owner};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use texture::Bindings;

/// Make one for each context, and anew after a reset. Dropping it frees what kernels allocated.
pub struct Resources {
    pub memory: Arc<Memory>,
    pub textures: Arc<Bindings>,
    owner: Owner,
    heap: Mutex<Heap>,
    cycles: AtomicU64,
}

#[derive(Default)]
struct Heap {
    /// This maps each allocation's address to the bytes that it counts against the limit.
    charges: FxHashMap<u64, u64>,
    charged: u64,
}

const HEAP_ALIGN: u64 = 16;

impl Resources {
    pub fn new(memory: Arc<Memory>, owner: Owner) -> Self {
        Self { memory, textures: Arc::default(), owner, heap: Mutex::default(), cycles: AtomicU64::new(0) }
    }

    /// Returns the addresses that kernels have allocated and not freed, in rising order.
    pub fn heap_blocks(&self) -> Vec<u64> {
        let mut addresses: Vec<u64> = self.heap.lock().charges.keys().copied().collect();
        addresses.sort_unstable();
        addresses
    }

    pub fn device(&self) -> u32 {
        self.owner.device
    }

    /// Moves the cycle counter on, and returns it. It counts reads and sleeps, not time, so that runs repeat.
    pub(super) fn tick(&self, cycles: u64) -> u64 {
        self.cycles.fetch_add(cycles, Ordering::Relaxed).wrapping_add(cycles)
    }

    /// Each allocation is a region of its own, and so is bounds-checked like any other.
    pub(super) fn malloc(&self, size: u64, limit: u64) -> Option<u64> {
        let charge = size.max(1).checked_next_multiple_of(HEAP_ALIGN)?;
        let mut heap = self.heap.lock();
        if charge > limit.saturating_sub(heap.charged) {
            return None;
        }
        let address = self.memory.allocate(size.max(1), HEAP_ALIGN, Kind::Device, self.owner).ok()?.start();
        heap.charged += charge;
        heap.charges.insert(address, charge);
        Some(address)
    }

    /// Frees `address`, and returns whether it was an allocation of the heap.
    pub(super) fn free(&self, address: u64) -> bool {
        let mut heap = self.heap.lock();
        let Some(charge) = heap.charges.remove(&address) else { return false };
        heap.charged -= charge;
        self.memory.free(address);
        true
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        for &address in self.heap.get_mut().charges.keys() {
            self.memory.free(address);
        }
    }
}
