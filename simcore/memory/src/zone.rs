//! Chooses the addresses of new regions, with a next-fit allocator.

use std::ops::Range;

/// Hands out addresses in rising order and wraps at the end, so that a stale pointer stays invalid for long.
pub(super) struct Zone {
    range: Range<u64>,
    /// Addresses left unused before each region, so that an overrun faults and does not hit a neighbour.
    gap: u64,
    next: u64,
    /// The next allocation alone tries this address first.
    hint: Option<u64>,
}

impl Zone {
    pub(super) fn new(range: Range<u64>, gap: u64) -> Self {
        Self { next: range.start, range, gap, hint: None }
    }

    pub(super) fn hint_at(&mut self, address: u64) {
        self.hint = address.checked_sub(self.gap).filter(|cursor| self.range.contains(cursor));
    }

    /// Leaves the addresses before this one to allocations that ask for them with a hint.
    pub(super) fn skip_to(&mut self, address: u64) {
        if self.range.contains(&address) {
            self.next = self.next.max(address);
        }
    }

    /// Finds room for a region. `last_end_before` gives the end of the last range in use that starts before an address.
    pub(super) fn take(
        &mut self,
        length: u64,
        align: u64,
        last_end_before: impl Fn(u64) -> Option<u64>,
    ) -> Option<u64> {
        let hint = self.hint.take();
        // A signed index of 32 bits that overflows in a large region lands at most the region's length before it. With
        // more room than that, the region is also the nearest to such an address.
        let lead = if length > i32::MAX as u64 { length.saturating_mul(8) } else { 0 };
        let spaced = self.next.saturating_add(lead).min(self.range.end);
        for mut cursor in hint.into_iter().chain([spaced, self.next, self.range.start]) {
            loop {
                let start = (cursor + self.gap).checked_next_multiple_of(align)?;
                let end = start.checked_add(length)?;
                if end > self.range.end - self.gap {
                    break;
                }
                match last_end_before(end + self.gap) {
                    Some(obstacle) if obstacle > cursor => cursor = obstacle,
                    _ => {
                        self.next = if hint.is_some() { self.next.max(end) } else { end };
                        return Some(start);
                    }
                }
            }
        }
        None
    }
}
