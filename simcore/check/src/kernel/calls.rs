//! Keeps a shadow call stack for each lane of a warp. With `-G` even an atomic is a call, so its own line says little.

use ir::{WARP, bits};

use super::by_value;
use crate::checked_kernel::StackId;

#[derive(Default)]
pub struct Calls {
    stacks: [Vec<StackId>; WARP],
    /// The lanes whose stacks are not empty.
    inside: u32,
}

impl Calls {
    pub fn reset(&mut self) {
        bits(std::mem::take(&mut self.inside)).for_each(|lane| self.stacks[lane].clear());
    }

    pub fn caller(&self, lane: usize) -> Option<StackId> {
        self.stacks[lane].last().copied()
    }

    /// Returns the caller of some lanes, if they all have the same.
    #[inline(always)]
    pub fn common_caller(&self, lanes: u32) -> Option<Option<StackId>> {
        if lanes & self.inside == 0 {
            return Some(None);
        }
        (self.alike(lanes) == lanes).then(|| self.caller(lanes.trailing_zeros() as usize))
    }

    /// Returns the lanes that are in the same calls as the first of them.
    #[inline]
    pub fn alike(&self, lanes: u32) -> u32 {
        if lanes & self.inside == 0 {
            return lanes;
        }
        let first = self.caller(lanes.trailing_zeros() as usize);
        bits(lanes).filter(|&lane| self.caller(lane) == first).fold(0, |mask, lane| mask | 1 << lane)
    }

    /// Enters a call. `call` maps the stack of each caller to the stack of the call.
    pub fn push(&mut self, lanes: u32, call: impl Fn(Option<StackId>) -> StackId) {
        for (caller, lanes) in by_value(lanes, std::array::from_fn(|lane| self.caller(lane))) {
            let stack = call(caller);
            bits(lanes).for_each(|lane| self.stacks[lane].push(stack));
        }
        self.inside |= lanes;
    }

    pub fn pop(&mut self, lanes: u32) {
        for lane in bits(lanes) {
            self.stacks[lane].pop();
            self.inside &= !(u32::from(self.stacks[lane].is_empty()) << lane);
        }
    }
}
