//! Runs warps one at a time where they could talk through memory with no barrier between.
//!
//! A group's warps otherwise keep step, which gives a program that lacks a barrier the right result. The pass `hazards`
//! marks the basic blocks where that matters. There one warp, the leader, runs until it waits or has passed them all.

use ir::{BlockId, Stagger};

use super::group::{GROUP, Mask};
use super::schedule::Scheduler;
use crate::Sequence;

/// An order of a block's warps: a rotation of the ascending or of the descending one.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub first: usize,
    descends: bool,
}

impl Order {
    /// If `avoids_ends`, the first and the last warp, which most often write for the others, run neither first nor last
    /// where there are enough warps for that.
    #[inline]
    fn new(draw: u64, warps: usize, avoids_ends: bool) -> Self {
        let (descends, choice) = (draw.is_multiple_of(2), (draw / 2) as u32 as usize);
        let first = match warps {
            2 => usize::from(descends),
            3 if avoids_ends => 1,
            4.. if avoids_ends => 2 - usize::from(descends) + choice % (warps - 3),
            _ => choice % warps,
        };
        Self { first, descends }
    }

    /// The earliest of a group's warps that have a bit in `candidates`, which is not empty.
    #[inline]
    fn earliest(self, candidates: u32) -> usize {
        let (candidates, first) = (candidates as u8, (self.first % GROUP) as u32);
        let position = match self.descends {
            true => first + u8::BITS - candidates.rotate_right(first + 1).leading_zeros(),
            false => first + candidates.rotate_right(first).trailing_zeros(),
        };
        position as usize % GROUP
    }
}

impl Scheduler<'_> {
    /// It varies with the launch, the block and the barriers that the block has passed, and `--seed` shifts it.
    #[inline]
    pub(super) fn order(&self) -> Order {
        let environment = self.context.environment;
        let block = self.identity.index;
        let mix = |hash: u64, value: u64| (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let hash = [environment.machine.grid_id - 1, block, self.barriers.passed].into_iter().fold(0, mix);
        Order::new(
            hash.wrapping_add(environment.machine.seed),
            self.context.locals.len(),
            block.is_multiple_of(4),
        )
    }

    /// The group that runs first after the block starts or passes a barrier.
    #[inline]
    pub(super) fn first_group(&self) -> usize {
        if self.program.staggers && self.groups.len() > 1 { self.order().first / GROUP } else { 0 }
    }

    /// Lists the warps that have a bit in `live`, in the order in which they would lead between two barriers.
    #[inline(always)]
    pub(super) fn sequence(&self, live: u32, sequence: &mut Sequence) {
        const EACH: u64 = 0x0101_0101_0101_0101;
        let order = if self.program.staggers { self.order() } else { Order { first: 0, descends: false } };
        // Each byte has the position in its group of one warp.
        let steps: u64 = if order.descends { 0x0102_0304_0506_0700 } else { 0x0706_0504_0302_0100 };
        let positions = (steps + order.first as u64 * EACH) & (7 * EACH);
        let (mut group, mut len) = (order.first / GROUP, 0);
        for _ in 0..self.groups.len() {
            let warps = (positions + (group * GROUP) as u64 * EACH).to_le_bytes();
            if (live >> (group * GROUP)) as u8 == u8::MAX {
                sequence.warps[len..][..GROUP].copy_from_slice(&warps);
                len += GROUP;
            } else {
                for warp in warps {
                    sequence.warps[len] = warp;
                    len += (live >> warp & 1) as usize;
                }
            }
            group = if group + 1 == self.groups.len() { 0 } else { group + 1 };
        }
        sequence.end_at(len);
    }

    /// The earliest of a group's warps that may still reach a hazard, or that have a bit in `also`.
    #[inline]
    pub(super) fn next_leader(&self, group: usize, also: u32) -> usize {
        let places = self.groups[group].runnable.iter();
        let places = places.filter(|&(at, _)| self.program.blocks[at.index()].stagger != Stagger::Clear);
        match places.fold(also, |warps, (_, lanes)| warps | lanes.warps()) {
            one if one.is_power_of_two() => one.trailing_zeros() as usize,
            candidates => self.order().earliest(candidates),
        }
    }

    /// Takes the lanes to run next, of a group that has some.
    #[inline(always)]
    pub(super) fn next_staggered(&mut self, number: usize) -> (BlockId, Mask) {
        let stagger = |block: BlockId| self.program.blocks[block.index()].stagger;
        let group = &self.groups[number];
        let goes_on =
            |leader: &Mask| group.runnable.lowest_of(*leader).is_some_and(|at| stagger(at) != Stagger::Clear);
        if group.leader.filter(goes_on).is_none() {
            let leader = group
                .runnable
                .lowest()
                .filter(|&at| stagger(at) == Stagger::Within)
                .map(|_| Mask::of_warp(self.next_leader(number, 0), u32::MAX));
            (self.groups[number].leader, self.groups[number].leader_slices) = (leader, 0);
        }
        let group = &mut self.groups[number];
        match group.leader {
            Some(leader) => group.runnable.pop_lowest_of(leader).expect("the leader can run"),
            None => group.runnable.pop_lowest(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sequence(order: Order, warps: usize) -> Vec<usize> {
        let mut left = (1 << warps) - 1;
        let mut next = || Some(order.earliest(left)).inspect(|warp| left &= !(1 << warp));
        (0..warps).filter_map(|_| next()).collect()
    }

    #[test]
    fn an_order_is_a_rotation() {
        assert_eq!(sequence(Order { first: 2, descends: true }, 5), [2, 1, 0, 4, 3]);
        assert_eq!(sequence(Order { first: 7, descends: true }, 8), [7, 6, 5, 4, 3, 2, 1, 0]);
        assert_eq!(sequence(Order { first: 6, descends: false }, 8), [6, 7, 0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn the_end_warps_can_be_kept_from_the_ends_of_the_order() {
        for (draw, warps) in (0..20).flat_map(|draw| (4..=8).map(move |warps| (draw, warps))) {
            let all = sequence(Order::new(draw, warps, true), warps);
            assert!([all[0], all[warps - 1]].iter().all(|warp| (1..warps - 1).contains(warp)), "{all:?}");
        }
    }
}
