//! Checks that all the threads that must reach a barrier or a warp operation do.
//!
//! Threads that have exited are not waited for, so an early `return` is no fault. Skipping a barrier and going on is, and the
//! two differ only in what comes after: a thread has skipped it if it ends in the same code as those that waited.

use exec::Warp;
use exec::observe::Party;
use ir::{BlockId, Origin, WARP, Words, bits};

use super::tally::Key;
use super::{Finding, Kind, Watcher, by_value, lanes_where};
use crate::subject::{Landmark, Spot};

const BARRIERS: usize = 16;

/// Some lanes of a warp, and the instruction that they are at.
#[derive(Clone, Copy)]
struct Presence {
    warp: Warp,
    origin: Origin,
    spot: Spot,
}

/// Lanes that have exited, and the last basic block in which they did something.
#[derive(Clone, Copy)]
struct Departure {
    lanes: Presence,
    block: BlockId,
}

/// Lanes that had exited when others reached a barrier or a warp operation.
#[derive(Clone, Copy)]
struct Absence {
    kind: Kind,
    meeting: Presence,
    absent: Departure,
}

#[derive(Default)]
pub struct Divergence {
    /// The last basic block in which each lane of each warp did something, unless that block is in a loop.
    last_blocks: Vec<[Option<BlockId>; WARP]>,
    departures: Vec<Departure>,
    /// How many entries of `exited` have already been recorded as missing from a barrier.
    missed: usize,
    absences: Vec<Absence>,
    /// The first arrival at each barrier that is open and is for all threads.
    arrivals: [Option<Presence>; BARRIERS],
}

impl Divergence {
    pub fn reset(&mut self, warps: usize) {
        self.last_blocks.clear();
        self.last_blocks.resize(warps, [None; WARP]);
        self.departures.clear();
        self.absences.clear();
        (self.missed, self.arrivals) = (0, [None; BARRIERS]);
    }

    #[inline]
    pub fn pass(&mut self, warp: &Warp, block: BlockId, landmark: Landmark) {
        if landmark != Landmark::None {
            let (lanes, block) =
                (&mut self.last_blocks[warp.index as usize], (landmark == Landmark::Shared).then_some(block));
            if warp.lanes == u32::MAX {
                lanes.fill(block)
            } else {
                bits(warp.lanes).for_each(|lane| lanes[lane] = block)
            }
        }
    }

    /// Completes a barrier, and returns whether it was for all threads.
    pub fn complete(&mut self, barrier: usize) -> bool {
        let Some(meeting) = self.arrivals[barrier].take() else { return false };
        let departures = &self.departures[std::mem::replace(&mut self.missed, self.departures.len())..];
        self.absences.extend(departures.iter().map(|&absent| Absence {
            kind: Kind::DivergentBarrier,
            meeting,
            absent,
        }));
        true
    }
}

impl Watcher {
    fn presence(&self, warp: &Warp, origin: Origin) -> Presence {
        Presence { warp: *warp, origin, spot: self.spot(warp, origin) }
    }

    fn divergence(&mut self) -> &mut Divergence {
        &mut self.cluster.blocks[self.rank].divergence
    }

    fn report_pair(&mut self, kind: Kind, message: &str, [own, other]: [Presence; 2], action: &str) {
        self.note(Key::new(kind, own.spot).with(other.spot), &own.warp, |watcher, site| {
            let thread = other.warp.thread(other.warp.first_lane());
            Finding::new(
                kind,
                message,
                [site, watcher.site_in(watcher.rank, other.spot, thread).doing(action)],
            )
        });
    }

    pub(super) fn check_arrival(
        &mut self,
        warp: &Warp,
        barrier: usize,
        is_for_all: bool,
        parties: &[Party<'_>],
    ) {
        let mut first = self.divergence().arrivals[barrier].filter(|_| is_for_all);
        for &(wait, lanes) in parties {
            let own = self.presence(&Warp { lanes, ..*warp }, wait.origin);
            let other = *first.get_or_insert(own);
            let is_aligned = |origin| self.run.subject.is_aligned_barrier(origin);
            if own.origin != other.origin && is_aligned(own.origin) && is_aligned(other.origin) {
                let message =
                    "threads of one block wait at different barriers, and each must be reached by all";
                self.report_pair(Kind::DivergentBarrier, message, [own, other], "others wait");
            }
        }
        self.divergence().arrivals[barrier] = first.filter(|_| is_for_all);
    }

    /// Checks the member masks of a warp operation. `masks` has one for each lane.
    pub(super) fn check_members(&mut self, warp: &Warp, live: u32, parties: &[Party<'_>], masks: &Words) {
        let strangers = bits(warp.lanes).fold(0, |lanes, lane| lanes | !masks[lane] & 1 << lane);
        for &(wait, lanes) in parties {
            for (mask, lanes) in by_value(lanes, *masks) {
                let alike = lanes_where(|lane| masks[lane] == mask);
                let dissenters = mask & warp.lanes & !alike & !strangers;
                let problem = match (lanes & strangers, bits(dissenters).next()) {
                    (0, None) => None,
                    (0, Some(other)) => {
                        Some((lanes, format!("names lane {other}, whose own mask is {:#010x}", masks[other])))
                    }
                    (outside, _) => Some((outside, "leaves out the lane that uses it".into())),
                };
                if let Some((lanes, problem)) = problem {
                    let own = self.presence(&Warp { lanes, ..*warp }, wait.origin);
                    self.note(Key::new(Kind::MemberMask, own.spot), &own.warp, |_, site| {
                        Finding::new(
                            Kind::MemberMask,
                            format!("the member mask {mask:#010x} {problem}"),
                            [site],
                        )
                    });
                } else if mask & !live != 0 {
                    let meeting = self.presence(&Warp { lanes, ..*warp }, wait.origin);
                    self.miss_members(meeting, mask & !live);
                }
            }
        }
    }

    fn miss_members(&mut self, meeting: Presence, members: u32) {
        let Divergence { departures, absences, .. } = self.divergence();
        for &(mut absent) in
            departures.iter().filter(|departure| departure.lanes.warp.index == meeting.warp.index)
        {
            absent.lanes.warp.lanes &= members;
            let is_known = |known: &Absence| {
                (known.kind, known.meeting.warp.index, known.absent.block)
                    == (Kind::MemberMask, meeting.warp.index, absent.block)
            };
            if absent.lanes.warp.lanes != 0 && !absences.iter().any(is_known) {
                absences.push(Absence { kind: Kind::MemberMask, meeting, absent });
            }
        }
    }

    pub(super) fn check_exit(&mut self, warp: &Warp) {
        let last_blocks = self.divergence().last_blocks[warp.index as usize];
        for (block, lanes) in
            by_value(warp.lanes, last_blocks).filter_map(|(block, lanes)| Some((block?, lanes)))
        {
            let warp = Warp { lanes, ..*warp };
            let was_there = |Absence { kind, meeting, .. }: &Absence| {
                *kind == Kind::DivergentBarrier
                    || meeting.warp.index == warp.index && meeting.warp.lanes & lanes != 0
            };
            let mut absences = self.divergence().absences.iter();
            if let Some(&Absence { kind, meeting, absent }) =
                absences.find(|absence| absence.absent.block == block && was_there(absence))
            {
                let message = match kind {
                    Kind::DivergentBarrier => "some threads of the block skip a barrier and go on",
                    _ => "a member mask names lanes that skip the operation and go on",
                };
                self.report_pair(kind, message, [Presence { warp, ..meeting }, absent.lanes], "others go on");
            }
            let origin = self.run.subject.last_origin(block);
            let lanes = self.presence(&warp, origin);
            self.divergence().departures.push(Departure { lanes, block });
        }
    }
}
