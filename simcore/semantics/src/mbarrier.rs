//! Models the state of a barrier in shared memory, and how it changes (manual, 9.7.13.15).

use crate::Binder;

const COUNT_BITS: u32 = 20;
pub const MAX_COUNT: i64 = (1 << COUNT_BITS) - 1;

/// An mbarrier object. The state that an arrival returns is the object as it was before.
#[derive(Clone, Copy)]
pub struct Object {
    pub odd_phase: bool,
    pub expected: i64,
    pub pending: i64,
    /// The bytes of asynchronous copies. It is negative while a copy is ahead of its `expect_tx`.
    pub transactions: i64,
}

impl Object {
    #[inline]
    pub fn decode(bits: u64) -> Self {
        let bits = bits as i64;
        Self {
            odd_phase: bits & 1 != 0,
            expected: bits >> 1 & MAX_COUNT,
            pending: bits >> (1 + COUNT_BITS) & MAX_COUNT,
            transactions: bits >> (1 + 2 * COUNT_BITS),
        }
    }

    #[inline]
    pub fn encode(self) -> u64 {
        let counts = (self.transactions << COUNT_BITS | self.pending) << COUNT_BITS | self.expected;
        (counts << 1 | i64::from(self.odd_phase)) as u64
    }

    #[inline]
    pub fn changed(self, change: Change) -> Result<Self, String> {
        let pending = self.pending - change.arrivals;
        let (expected, transactions) =
            (self.expected - change.dropped, self.transactions + change.transactions);
        if pending < 0 || expected < 0 {
            let Self { expected, pending, .. } = self;
            Err(format!("gets more arrivals than it awaits: {pending} of {expected}; was it initialised?"))
        } else if transactions.abs() > MAX_COUNT {
            Err(format!("would await {transactions} bytes, and can count only {MAX_COUNT}"))
        } else if pending == 0 && transactions == 0 {
            Ok(Self { odd_phase: !self.odd_phase, expected, pending: expected, transactions })
        } else {
            Ok(Self { expected, pending, transactions, ..self })
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Change {
    pub arrivals: i64,
    pub dropped: i64,
    pub transactions: i64,
}

pub(crate) fn pending_count<B: Binder>() -> B::Output {
    B::per_lane(|state: u64| Object::decode(state).pending as u32)
}
