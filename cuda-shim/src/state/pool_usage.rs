//! A pool's count of the bytes that it has in use and in reserve.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};

/// The unit in which a pool reserves and releases memory.
const CHUNK: u64 = 32 << 20;

/// How often the program has waited for a stream, an event or a context.
static WAITS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Usage {
    pub reuse_policies: [i32; 3],
    pub release_threshold: u64,
    pub used: u64,
    pub used_high: u64,
    pub reserved: u64,
    pub reserved_high: u64,
    /// The value of [`WAITS`] when the pool last released memory down to its threshold.
    waits: u64,
}

impl Usage {
    pub fn new() -> Self {
        Self { reuse_policies: [1; 3], ..Self::default() }
    }

    /// Releases what is over the threshold, if the program has synchronized since the last call.
    pub fn release_if_waited(&mut self) {
        let waits = WAITS.load(Relaxed);
        if std::mem::replace(&mut self.waits, waits) != waits {
            self.release_down_to(self.release_threshold / CHUNK * CHUNK);
        }
    }

    /// Counts an allocation, unless that would take the pool over `limit`.
    pub fn add(&mut self, size: u64, limit: u64) -> Result {
        self.used = self.used.checked_add(size).filter(|&used| used <= limit).ok_or(Error::OUT_OF_MEMORY)?;
        self.reserved = self.reserved.max(self.used.next_multiple_of(CHUNK).min(limit));
        self.used_high = self.used_high.max(self.used);
        self.reserved_high = self.reserved_high.max(self.reserved);
        Ok(())
    }

    pub fn release_down_to(&mut self, bytes: u64) {
        self.reserved = bytes.max(self.used).min(self.reserved).next_multiple_of(CHUNK).min(self.reserved);
    }
}

/// Notes a wait, at which pools release what they hold beyond their thresholds.
pub fn synchronized() {
    WAITS.fetch_add(1, Relaxed);
}
