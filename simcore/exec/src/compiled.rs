//! Hands warps to the second tier and takes them back, in the order in which the interpreter would run them.

use std::ops::Range;

use ir::{BlockId, Stagger, bits};
use smallvec::SmallVec;

use crate::group::{GROUP, Mask};
use crate::schedule::{Scheduler, Stop};
use crate::simd::Isa;
use crate::sync::{lanes_of, live_warps, wait_at};
use crate::{Interval, Phase, Position, Sequence, SideExit, Tier};

/// A group, and the lanes of it that were running if the fuel ran out.
type Stopped = (usize, Mask);

impl Scheduler<'_> {
    /// Runs the whole block in compiled code if all its live lanes are before one basic block, and then each of the `followers`.
    ///
    /// # Safety
    /// It has the contract of [`Self::run`].
    #[inline(always)]
    pub(super) unsafe fn run_block_compiled<I: Isa, const OBSERVED: bool>(
        &mut self,
        followers: &mut Range<u64>,
    ) -> Result<Option<Stopped>, Stop> {
        let Some(at) = self.common_block() else { return Ok(None) };
        let is_quiet = || bits(live_warps(self.groups)).all(|warp| self.is_quiet(warp));
        if OBSERVED && !is_quiet() {
            return Ok(None);
        }
        let Some(tier) = self.tier.take() else { return Ok(None) };
        // SAFETY: the caller's promise.
        let result = unsafe {
            let (groups, context) = (&*self.groups, &mut self.context);
            let is_imported = tier.has_entry(at, context)
                && (at == self.program.entry && tier.restart(context)
                    || bits(live_warps(groups)).all(|warp| {
                        tier.import(warp, &[(at, groups[warp / GROUP].live.0[warp % GROUP])], context)
                    }));
            if is_imported { self.run_intervals::<I, OBSERVED>(tier, followers).map(Some) } else { Ok(None) }
        };
        self.tier = Some(tier);
        result
    }

    /// Whether an observer, if there is one, lets a warp run in compiled code.
    #[inline]
    fn is_quiet(&self, warp: usize) -> bool {
        let left_at = &self.groups[warp / GROUP].left_at[warp % GROUP];
        self.observation
            .as_ref()
            .is_none_or(|observation| left_at.is_none() && observation.observer.is_quiet(warp))
    }

    /// Lists the warps that have a bit in `live` as an observer would see them run, from a group on.
    fn observed_sequence(&self, live: u32, first: usize, sequence: &mut Sequence) {
        let (order, mut len) = (self.observation.iter().flat_map(|observation| observation.order), 0);
        for group in (first..self.groups.len()).chain(0..first.min(self.groups.len())) {
            for warp in order.clone().map(|warp| warp + (group * GROUP) as u8) {
                sequence.warps[len] = warp;
                len += (live >> warp & 1) as usize;
            }
        }
        sequence.end_at(len);
    }

    /// Notes which lanes of a warp are left, and tells an observer of the others.
    #[inline]
    fn keep_live(&mut self, warp: usize, lanes: u32) {
        let exited = std::mem::replace(&mut self.groups[warp / GROUP].live.0[warp % GROUP], lanes) & !lanes;
        if exited != 0 && self.observation.is_some() {
            let warp = self.warp(warp, exited);
            self.tell(|observer| observer.exit(&warp));
        }
    }

    /// Tells an observer that the warps of a run have `arrived` or exited. Returns false if they wait at different instructions.
    ///
    /// # Safety
    /// The warps are imported.
    #[inline]
    unsafe fn observe_barrier(&mut self, tier: &mut dyn Tier, order: &Sequence, arrived: u32) -> bool {
        let mut first = None;
        for warp in order.warps().iter().map(|&warp| usize::from(warp)) {
            // SAFETY: the caller's promise.
            let arrival = (arrived >> warp & 1 != 0).then(|| unsafe { tier.arrival(warp) });
            self.keep_live(warp, arrival.map_or(0, |(_, lanes)| lanes));
            if arrival.is_some_and(|(at, lanes)| first.get_or_insert((at, warp, lanes)).0 != at) {
                return false;
            }
        }
        let Some((at, warp, lanes)) = first else { return true };
        let (wait, warp) = (wait_at(self.program, at), self.warp(warp, lanes));
        let number = self.words(wait.sources[0], &warp)[0] as usize;
        self.tell(|observer| {
            observer.arrive(&warp, number, true, &[(wait, lanes)]);
            observer.release(Some(number), arrived, arrived);
        });
        true
    }

    #[inline]
    fn common_block(&self) -> Option<BlockId> {
        let at = self.groups.iter().find_map(|group| group.runnable.lowest())?;
        let is_there = |group: &crate::group::Group| {
            group.live.is_empty() || group.runnable.iter().next() == Some((at, group.live))
        };
        (self.barriers.are_idle() && self.groups.iter().all(is_there)).then_some(at)
    }

    #[inline(always)]
    unsafe fn run_intervals<I: Isa, const OBSERVED: bool>(
        &mut self,
        tier: &mut dyn Tier,
        followers: &mut Range<u64>,
    ) -> Result<Stopped, Stop> {
        let mut live = live_warps(self.groups);
        let everyone = u32::MAX >> (32 - self.context.locals.len());
        self.groups.iter_mut().for_each(|group| group.runnable.clear());
        let mut order = Sequence::of(0);
        if OBSERVED {
            self.observed_sequence(live, *self.turn, &mut order)
        } else {
            self.sequence(live, &mut order)
        }
        // SAFETY: the caller's promise, and the warps of `order` are imported.
        unsafe {
            let (ran, reason) = loop {
                let before = live;
                match self.run_in(tier, &order) {
                    Interval::Faulted => return Err(tier.take_fault()),
                    Interval::Left(position, reason) => break (usize::from(position) + 1, Some(reason)),
                    Interval::Ended { arrived, is_one_barrier }
                        if OBSERVED
                            && (is_one_barrier || arrived == 0)
                            && !self.observe_barrier(tier, &order, arrived) =>
                    {
                        break (order.warps().len(), None);
                    }
                    Interval::Ended { arrived: 0, .. } => {
                        if self.budget.fuel <= 0
                            || !self.context.pending.was_never_used()
                            || followers.next().is_none()
                        {
                            self.groups.iter_mut().for_each(|group| group.live = Mask::default());
                            self.context.signals.advanced = true;
                            return Ok((0, Mask::default()));
                        }
                        self.advance::<I>();
                        if !tier.restart(&mut self.context) {
                            self.place_at_entry();
                            return Ok((0, Mask::default()));
                        }
                        live = everyone;
                    }
                    Interval::Ended { is_one_barrier: false, .. } => break (order.warps().len(), None),
                    Interval::Ended { arrived, .. } => {
                        (live, self.barriers.passed) = (arrived, self.barriers.passed + 1);
                    }
                }
                if OBSERVED {
                    if live != before || self.groups.len() > 1 {
                        self.observed_sequence(
                            live,
                            usize::from(order.warps()[order.warps().len() - 1]) / GROUP,
                            &mut order,
                        );
                    }
                } else if self.program.staggers || live != before {
                    self.sequence(live, &mut order);
                }
            };
            for (number, group) in self.groups.iter_mut().enumerate() {
                (group.live, group.leader) = (group.live & lanes_of(live, number), None);
            }
            for (position, &warp) in order.warps().iter().enumerate() {
                self.take_back(tier, warp.into(), position >= ran);
            }
            let last = usize::from(order.warps()[ran - 1]);
            *self.turn = last / GROUP;
            let running = self.after_side_exit(last, reason);
            (0..self.groups.len()).try_for_each(|group| self.settle(group))?;
            Ok((last / GROUP, running))
        }
    }

    /// Runs one of these warps in compiled code, if that can start at their block. `lanes` are no longer among the runnable ones.
    /// Gives the lanes that were running if the fuel ran out, or none if nothing has changed.
    ///
    /// # Safety
    /// It has the contract of [`Self::run`].
    #[inline(never)]
    pub(super) unsafe fn run_warp_compiled(
        &mut self,
        group: usize,
        at: BlockId,
        lanes: Mask,
    ) -> Result<Option<Mask>, Stop> {
        let Some(tier) = self.tier.take() else { return Ok(None) };
        // SAFETY: the caller's promise.
        let result = unsafe { self.run_warp_in(tier, group, at, lanes) };
        self.tier = Some(tier);
        result
    }

    unsafe fn run_warp_in(
        &mut self,
        tier: &mut dyn Tier,
        number: usize,
        at: BlockId,
        lanes: Mask,
    ) -> Result<Option<Mask>, Stop> {
        // SAFETY: the caller's promise.
        if !unsafe { tier.has_entry(at, &mut self.context) } {
            return Ok(None);
        }
        let is_staggered = self.is_staggered(at) && self.groups[number].leader.is_none();
        let index = if is_staggered {
            self.next_leader(number, lanes.warps())
        } else {
            lanes.warps().trailing_zeros() as usize
        };
        let (group, own, warp) =
            (&self.groups[number], Mask::of_warp(index, u32::MAX), number * GROUP + index);
        let others = group.runnable.iter().rev().map(|(block, lanes)| (block, lanes.0[index]));
        let places: SmallVec<[_; 4]> =
            [(at, lanes.0[index])].into_iter().chain(others.filter(|place| place.1 != 0)).collect();
        let is_runnable = places.iter().fold(0, |all, place| all | place.1) == group.live.0[index];
        if lanes.0[index] == 0
            || !is_runnable
            || !self.is_quiet(warp)
            // SAFETY: the caller's promise.
            || !unsafe { tier.import(warp, &places, &mut self.context) }
        {
            return Ok(None);
        }
        let group = &mut self.groups[number];
        group.runnable.remove(own, |_, _| {});
        group.runnable.add(at, lanes & !own);
        let live = group.live.0[index];
        // SAFETY: the caller's promise, and the warp is imported.
        let interval = unsafe { self.run_in(tier, &Sequence::of(warp)) };
        if let Interval::Faulted = interval {
            return Err(tier.take_fault());
        }
        // SAFETY: the same.
        unsafe { self.take_back(tier, warp, false) };
        self.context.signals.advanced |= self.groups[number].live.0[index] != live;
        let running = self.after_side_exit(
            warp,
            if let Interval::Left(_, reason) = interval { Some(reason) } else { None },
        );
        if self.groups.iter().any(|group| !group.parked.is_empty()) {
            self.settle(number)?;
        }
        Ok(Some(running))
    }

    #[inline(always)]
    unsafe fn run_in(&mut self, tier: &mut dyn Tier, order: &Sequence) -> Interval {
        let before = self.budget.fuel;
        self.context.activity.enter(Phase::Compiled);
        // SAFETY: the callers' promise.
        let result = unsafe {
            tier.run(
                order,
                &mut self.budget.fuel,
                &mut self.context,
                self.observation.as_mut().map(|observation| observation.observer as _),
            )
        };
        self.tell(|observer| observer.accessed());
        self.context.activity.enter(Phase::Scheduling);
        self.budget.executed += (before - self.budget.fuel) as u64;
        result
    }

    unsafe fn take_back(&mut self, tier: &mut dyn Tier, warp: usize, has_passed: bool) {
        let (program, is_observed) = (self.program, self.observation.is_some());
        let (group, mut live) = (&mut self.groups[warp / GROUP], 0);
        let mut place = |position, lanes| {
            live |= lanes;
            let lanes = Mask::of_warp(warp, lanes);
            match position {
                Position::Before(block) => group.runnable.add(block, lanes),
                // The lanes that have just come to a collective may do it without parking, as they would have in the interpreter.
                Position::Waiting(block) if is_observed && wait_at(program, block).op.is_collective() => {
                    group.left_at[warp % GROUP] =
                        Some(program.blocks[block.index()].instructions.len() as u32);
                    group.runnable.add(block, lanes);
                }
                Position::Waiting(block) => group.parked.add(block, lanes),
                Position::Within(block, index) => {
                    group.left_at[warp % GROUP] = Some(index);
                    group.runnable.add(block, lanes);
                }
            }
        };
        // SAFETY: the callers' promise.
        unsafe { tier.export(warp, has_passed, &mut self.context, &mut place) };
        self.keep_live(warp, live);
    }

    /// An observer has an order of its own.
    fn is_staggered(&self, at: BlockId) -> bool {
        self.observation.is_none() && self.program.blocks[at.index()].stagger != Stagger::Clear
    }

    /// Leaves a warp as the interpreter would have at that point. Gives its running lanes if the fuel has run out.
    fn after_side_exit(&mut self, warp: usize, reason: Option<SideExit>) -> Mask {
        let own = Mask::of_warp(warp, u32::MAX);
        let Some((at, lanes)) = self.groups[warp / GROUP].runnable.pop_lowest_of(own) else {
            return Mask::default();
        };
        let (is_staggered, group) = (self.is_staggered(at), &mut self.groups[warp / GROUP]);
        if reason == Some(SideExit::Spinning) && lanes == group.live & own {
            group.asleep.add(at, lanes);
            self.waited = true;
            return Mask::default();
        }
        group.runnable.add(at, lanes);
        if is_staggered && group.leader != Some(own) {
            (group.leader, group.leader_slices) = (Some(own), 0);
        }
        if reason == Some(SideExit::OutOfFuel) { lanes } else { Mask::default() }
    }
}
