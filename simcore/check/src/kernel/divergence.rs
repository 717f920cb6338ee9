//! Checks that all the threads that must reach a barrier or a warp operation do.
//!
//! Threads that have exited are not waited for, so an early `return` is no fault. Skipping a barrier and going on is, and the
//! two differ only in what comes after: a thread has skipped it if it ends in the same code as those that waited.

use exec::Warp;
use exec::observe::Arrival;
use ir::{BlockId, Origin, Words, bits};
use smallvec::SmallVec;

use super::findings::Key;
use super::{Finding, Kind, LaunchChecker, by_value, lanes_where};
use crate::checked_kernel::{Convergence, StackId};

const BARRIERS: usize = 16;

/// Some lanes of a warp, and the instruction that they are at.
#[derive(Clone, Copy)]
struct LanesAt {
    warp: Warp,
    origin: Origin,
    stack: StackId,
}

/// Lanes that have exited, and the last basic block in which they did something.
#[derive(Clone, Copy)]
struct ExitedLanes {
    lanes: LanesAt,
    block: BlockId,
}

/// Lanes that had exited when others reached a barrier or a warp operation.
#[derive(Clone, Copy)]
struct MissedSync {
    kind: Kind,
    sync_point: LanesAt,
    absent: ExitedLanes,
}

#[derive(Default)]
pub struct Divergence {
    /// For each warp, the last basic blocks in which its lanes did something, unless those are in a loop.
    last_blocks: Vec<SmallVec<[(BlockId, u32); 4]>>,
    exited: Vec<ExitedLanes>,
    /// How many entries of `exited` have already been recorded as missing from a barrier.
    missed: usize,
    missed_syncs: Vec<MissedSync>,
    /// The first arrival at each barrier that is open and is for all threads.
    arrivals: [Option<LanesAt>; BARRIERS],
    /// The first lanes that wait at an aligned instruction of each barrier that is open, whatever its count.
    waiting: [Option<LanesAt>; BARRIERS],
    /// It has a bit for each barrier that has been used.
    open: u32,
}

impl Divergence {
    pub fn reset(&mut self, warps: usize) {
        self.last_blocks.resize_with(warps, SmallVec::new);
        self.last_blocks.iter_mut().for_each(SmallVec::clear);
        self.exited.clear();
        self.missed_syncs.clear();
        self.missed = 0;
        bits(std::mem::take(&mut self.open))
            .for_each(|barrier| (self.arrivals[barrier], self.waiting[barrier]) = (None, None));
    }

    #[inline]
    pub fn pass(&mut self, warp: &Warp, block: BlockId, convergence: Convergence) {
        let last_blocks = &mut self.last_blocks[warp.index as usize];
        last_blocks.iter_mut().for_each(|(_, lanes)| *lanes &= !warp.lanes);
        if convergence == Convergence::Reconverged {
            match last_blocks.iter_mut().find(|(known, _)| *known == block) {
                Some((_, lanes)) => *lanes |= warp.lanes,
                None => last_blocks.push((block, warp.lanes)),
            }
        }
    }

    /// Completes a barrier, and returns whether it was for all threads.
    pub fn complete(&mut self, barrier: usize) -> bool {
        self.waiting[barrier] = None;
        let Some(sync_point) = self.arrivals[barrier].take() else { return false };
        let exited = &self.exited[std::mem::replace(&mut self.missed, self.exited.len())..];
        self.missed_syncs.extend(exited.iter().map(|&absent| MissedSync {
            kind: Kind::DivergentBarrier,
            sync_point,
            absent,
        }));
        true
    }
}

impl LaunchChecker {
    fn lanes_at(&self, warp: &Warp, origin: Origin) -> LanesAt {
        LanesAt { warp: *warp, origin, stack: self.stack(warp, origin) }
    }

    fn divergence(&mut self) -> &mut Divergence {
        &mut self.cluster.blocks[self.rank].divergence
    }

    fn report_pair(&mut self, kind: Kind, message: &str, [own, other]: [LanesAt; 2], action: &str) {
        self.note(Key::new(kind, own.stack).with(other.stack), &own.warp, |observer, site| {
            let thread = other.warp.thread(other.warp.first_lane());
            Finding::new(
                kind,
                message,
                [site, observer.site_in(observer.rank, other.stack, thread).with_action(action)],
            )
        });
    }

    pub(super) fn check_arrival(
        &mut self,
        warp: &Warp,
        barrier: usize,
        is_for_all: bool,
        arrivals: &[Arrival<'_>],
    ) {
        self.divergence().open |= 1 << barrier;
        let mut first = self.divergence().arrivals[barrier].filter(|_| is_for_all);
        for &(wait, lanes) in arrivals {
            let own = self.lanes_at(&Warp { lanes, ..*warp }, wait.origin);
            let other = *first.get_or_insert(own);
            let is_aligned = |origin| self.grid.checked.is_aligned_barrier(origin);
            if own.origin != other.origin && is_aligned(own.origin) && is_aligned(other.origin) {
                let message =
                    "threads of one block wait at different barriers, and each must be reached by all";
                self.report_pair(Kind::DivergentBarrier, message, [own, other], "others wait");
            } else if wait.holds_back() && matches!(wait.op, ir::Op::Barrier { barrier } if barrier.aligned) {
                let other = *self.divergence().waiting[barrier].get_or_insert(own);
                if other.origin != own.origin {
                    let message = "threads wait at one aligned barrier from two instructions, which only `barrier.sync` allows";
                    self.report_pair(Kind::DivergentBarrier, message, [own, other], "others wait");
                }
            }
        }
        self.divergence().arrivals[barrier] = first.filter(|_| is_for_all);
    }

    /// Checks the member masks of a warp operation. `masks` has one for each lane.
    pub(super) fn check_members(&mut self, warp: &Warp, live: u32, arrivals: &[Arrival<'_>], masks: &Words) {
        let non_members = bits(warp.lanes).fold(0, |lanes, lane| lanes | !masks[lane] & 1 << lane);
        for &(wait, lanes) in arrivals {
            for (mask, lanes) in by_value(lanes, *masks) {
                let alike = lanes_where(|lane| masks[lane] == mask);
                let mismatched = mask & warp.lanes & !alike & !non_members;
                let problem = match (lanes & non_members, bits(mismatched).next()) {
                    (0, None) => None,
                    (0, Some(other)) => {
                        Some((lanes, format!("names lane {other}, whose own mask is {:#010x}", masks[other])))
                    }
                    (outside, _) => Some((outside, "leaves out the lane that uses it".into())),
                };
                if let Some((lanes, problem)) = problem {
                    let own = self.lanes_at(&Warp { lanes, ..*warp }, wait.origin);
                    self.note(Key::new(Kind::MemberMask, own.stack), &own.warp, |_, site| {
                        Finding::new(
                            Kind::MemberMask,
                            format!("the member mask {mask:#010x} {problem}"),
                            [site],
                        )
                    });
                } else if mask & !live != 0 {
                    let sync_point = self.lanes_at(&Warp { lanes, ..*warp }, wait.origin);
                    self.miss_members(sync_point, mask & !live);
                }
            }
        }
    }

    fn miss_members(&mut self, sync_point: LanesAt, members: u32) {
        let Divergence { exited, missed_syncs, .. } = self.divergence();
        for &(mut absent) in exited.iter().filter(|exit| exit.lanes.warp.index == sync_point.warp.index) {
            absent.lanes.warp.lanes &= members;
            let is_known = |known: &MissedSync| {
                (known.kind, known.sync_point.warp.index, known.absent.block)
                    == (Kind::MemberMask, sync_point.warp.index, absent.block)
            };
            if absent.lanes.warp.lanes != 0 && !missed_syncs.iter().any(is_known) {
                missed_syncs.push(MissedSync { kind: Kind::MemberMask, sync_point, absent });
            }
        }
    }

    pub(super) fn check_exit(&mut self, warp: &Warp) {
        for index in 0..self.divergence().last_blocks[warp.index as usize].len() {
            let (block, lanes) = self.divergence().last_blocks[warp.index as usize][index];
            let lanes @ 1.. = lanes & warp.lanes else { continue };
            let warp = Warp { lanes, ..*warp };
            let was_there = |MissedSync { kind, sync_point, .. }: &MissedSync| {
                *kind == Kind::DivergentBarrier
                    || sync_point.warp.index == warp.index && sync_point.warp.lanes & lanes != 0
            };
            let mut missed_syncs = self.divergence().missed_syncs.iter();
            if let Some(&MissedSync { kind, sync_point, absent }) =
                missed_syncs.find(|missed| missed.absent.block == block && was_there(missed))
            {
                let message = match kind {
                    Kind::DivergentBarrier => "some threads of the block skip a barrier and go on",
                    _ => "a member mask names lanes that skip the operation and go on",
                };
                self.report_pair(
                    kind,
                    message,
                    [LanesAt { warp, ..sync_point }, absent.lanes],
                    "others go on",
                );
            }
            let origin = self.grid.checked.last_origin(block);
            let lanes = self.lanes_at(&warp, origin);
            self.divergence().exited.push(ExitedLanes { lanes, block });
        }
    }
}
