//! `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`: the memory on which synchronous copies and fills always block the host.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::context;

/// The starts of the regions on which the program has set the attribute.
static MARKED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
/// Whether `MARKED` has any member. Few programs set the attribute, so most copies need not take the lock.
static HAS_MARKED: AtomicBool = AtomicBool::new(false);

pub fn set(start: u64, is_on: bool) {
    let mut marked = MARKED.lock();
    if is_on {
        marked.insert(start);
    } else {
        marked.remove(&start);
    }
    HAS_MARKED.store(!marked.is_empty(), Relaxed);
}

pub fn is_set(start: u64) -> bool {
    HAS_MARKED.load(Relaxed) && MARKED.lock().contains(&start)
}

pub fn forget(start: u64) {
    if is_set(start) {
        set(start, false);
    }
}

/// Whether a synchronous copy or fill at these addresses must have finished when its call returns.
pub fn always_synchronizes(context: &context::Active, addresses: &[u64]) -> bool {
    const CONTEXT_FLAG: u32 = 0x80;

    let is_marked =
        |&address| context.driver.memory.find(address).is_some_and(|region| is_set(region.start()));
    HAS_MARKED.load(Relaxed) && addresses.iter().any(is_marked)
        || context.flags.load(Relaxed) & CONTEXT_FLAG != 0
}
