//! Tracks how many of a GPU's registers each thread of a kernel takes. Only ptxas knows, so there is an estimate too.

use std::sync::{Arc, OnceLock};

/// A thread can have at most this many registers.
const MOST_REGISTERS: u32 = 255;
/// Every current GPU has this many registers for one block.
const REGISTERS_PER_BLOCK: u32 = 65536;
/// Even a block of 1,024 threads can have this many registers for each.
const ALWAYS_FITTING: u32 = 64;
/// ptxas needs about this many beside the values that a kernel keeps.
const OVERHEAD: u32 = 8;

/// The registers of each thread. Clones share the exact count, once that is known.
#[derive(Clone, Debug, Default)]
pub struct RegisterCount {
    estimate: u32,
    /// ptxas is very unlikely to use more registers than this.
    bound: u32,
    known: Arc<OnceLock<u32>>,
}

impl RegisterCount {
    pub fn exactly(count: u32) -> Self {
        Self { known: Arc::new(count.into()), ..Self::default() }
    }

    /// Estimates the count. `words` are live at once in the interpreter, and `lasting` of those from one basic block to
    /// the next. ptxas keeps to `limit` (`.maxnreg`), and to what lets a block of `threads` (`.maxntid` or `.reqntid`)
    /// run.
    pub fn estimated(words: u32, lasting: u32, limit: Option<u32>, threads: Option<u64>) -> Self {
        let fitting = threads
            .map(|threads| REGISTERS_PER_BLOCK / threads.clamp(1, 1024).next_multiple_of(128) as u32 / 8 * 8);
        let most = [limit, fitting].into_iter().flatten().fold(MOST_REGISTERS, u32::min);
        // ptxas reorders a basic block to need fewer, so only values that last longer can forbid a launch.
        let estimate = words.clamp(OVERHEAD, ALWAYS_FITTING).max(lasting + OVERHEAD);
        Self {
            estimate: estimate.min(most),
            bound: (2 * words + 2 * OVERHEAD).min(most),
            known: Arc::default(),
        }
    }

    pub fn get(&self) -> u32 {
        self.known.get().copied().unwrap_or(self.estimate)
    }

    /// Returns whether the count is unknown, and could be over `budget`.
    pub fn may_exceed(&self, budget: u32) -> bool {
        self.known.get().is_none() && self.bound > budget
    }

    /// Asks `count` unless the count is known. If that cannot tell, the estimate stands for good.
    pub fn settle(&self, count: impl FnOnce() -> Option<u32>) {
        self.known.get_or_init(|| count().unwrap_or(self.estimate));
    }
}
