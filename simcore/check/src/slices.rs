//! Lets one task at a time run, so that an access and its record in the shadow are one step for all others.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

#[derive(Default)]
pub struct SliceLock {
    lock: RwLock<()>,
    /// The first serial number of the launch whose workers share the lock.
    sharer: Mutex<Weak<u64>>,
}

pub enum SliceGuard<'a> {
    Exclusive { _guard: RwLockWriteGuard<'a, ()> },
    Shared { _sharer: Arc<u64>, _guard: RwLockReadGuard<'a, ()> },
}

impl SliceLock {
    pub fn exclusive(&self) -> SliceGuard<'_> {
        SliceGuard::Exclusive { _guard: self.lock.write() }
    }

    /// Keeps out all but the other workers of one launch.
    pub fn shared(&self, launch: u64) -> SliceGuard<'_> {
        let (guard, mut sharer) = (self.lock.read(), self.sharer.lock());
        let current = sharer.upgrade().unwrap_or_else(|| Arc::new(launch));
        if *current != launch {
            drop((current, sharer, guard));
            return self.exclusive();
        }
        *sharer = Arc::downgrade(&current);
        SliceGuard::Shared { _sharer: current, _guard: guard }
    }
}
