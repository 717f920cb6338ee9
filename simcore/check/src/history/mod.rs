//! The latest accesses to one page of memory, and which of them a new access conflicts with.
//!
//! A cell keeps the last weak write, two strong writes and two reads. Of the accesses of one sort that are not
//! ordered with each other it keeps the latest, and the one farthest from that among lanes, warps and blocks. Where
//! only barriers and launches give order, whatever races with a forgotten access also races with one of these.

mod stamp;
mod sweep;

use ir::{Use, WARP};
pub use stamp::{Agent, Horizon, Stamp};
pub use sweep::Sweep;

/// What whoever makes an access knows of earlier ones.
pub trait View {
    /// Whether `earlier` precedes `access` in causality order (manual, 8.9.5).
    fn follows(&mut self, access: Stamp, earlier: Stamp) -> bool;

    /// Whether two strong accesses are each in the other's scope (manual, 8.7).
    fn are_morally_strong(&mut self, _access: Stamp, _earlier: Stamp) -> bool {
        false
    }

    /// Whether an earlier access is of the same launch.
    fn is_of_launch(&self, _earlier: Stamp) -> bool {
        false
    }

    /// A strong read has seen a strong write that it does not follow.
    fn observe(&mut self, _write: Stamp) {}

    /// Whether a read follows some store of the same value as `write`.
    fn follows_echo(&mut self, _read: Stamp, _write: Stamp) -> bool {
        false
    }

    /// Whether a store leaves the value as `write` left it.
    fn repeats(&mut self, _store: Stamp, _write: Stamp) -> bool {
        false
    }
}

pub enum Verdict {
    Clear,
    /// It stores the same value as this write, which it need not follow.
    Echo(Stamp),
    Race(Stamp),
}

/// A loop around `atomicCAS` starts from a plain read, as the programming guide writes it. That is only a guess.
#[inline(always)]
fn is_guess(read: Stamp, write: Stamp) -> bool {
    write.compares() && read.usage() == Use::Read && !read.is_strong()
}

const WEAK_WRITE: usize = 0;
/// Each of these is the first of two planes.
const STRONG_WRITES: usize = 1;
const READS: usize = 3;

/// Whose accesses a stamp stands for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Grain {
    /// Only transfers have been here, and they have no threads.
    #[default]
    Transfers,
    /// A whole warp's: each lane has used its 32nd of the cell.
    Warps,
    Threads,
}

#[derive(Clone, Default)]
pub struct History {
    /// A cell has `1 << shift` bytes: as many as the accesses so far allow.
    shift: u32,
    /// Of the cells that are in use. Each plane is empty or has that many.
    cells: usize,
    planes: [Vec<Stamp>; 5],
    grain: Grain,
    /// The highest serial number among its stamps.
    newest: u64,
}

impl History {
    pub const PAGE_BYTES: u64 = 4096;

    pub fn clear(&mut self) {
        self.planes.iter_mut().for_each(Vec::clear);
        (self.cells, self.grain) = (0, Grain::Transfers);
    }

    /// Starts afresh if all its accesses are ordered before every other, and notes one by this block or transfer.
    #[inline(always)]
    pub fn visit(&mut self, serial: u64, horizon: &Horizon) {
        if self.newest < horizon.forgotten {
            *self = Self::default();
        }
        self.newest = self.newest.max(serial);
    }

    /// The cells of some bytes of a page that has `length` of them, for a thread or else for a transfer.
    #[inline(always)]
    pub fn cells(
        &mut self,
        offset: usize,
        bytes: usize,
        length: usize,
        is_for_thread: bool,
    ) -> std::ops::Range<usize> {
        let shift = (offset | bytes).trailing_zeros();
        if shift < self.shift
            || (offset + bytes) >> self.shift > self.cells
            || is_for_thread && self.grain != Grain::Threads
        {
            self.refine(shift, length.max(offset + bytes), is_for_thread.then_some(Grain::Threads));
        }
        offset >> self.shift..(offset + bytes) >> self.shift
    }

    #[inline(always)]
    pub fn offset_of(&self, cell: usize) -> u64 {
        (cell as u64) << self.shift
    }

    #[cold]
    fn refine(&mut self, mut shift: u32, length: usize, grain: Option<Grain>) {
        let splits_warps = self.grain == Grain::Warps;
        let lane_shift = self.shift.saturating_sub(WARP.ilog2());
        if self.cells > 0 {
            shift = shift.min(if splits_warps { lane_shift } else { self.shift });
        }
        let cells = length.div_ceil(1 << shift);
        for plane in self.planes.iter_mut().filter(|plane| !plane.is_empty()) {
            let old = |cell: usize| {
                let lane = if splits_warps { (cell << shift >> lane_shift) % WARP } else { 0 };
                plane
                    .get(cell >> (self.shift - shift))
                    .map_or_else(Stamp::default, |stamp| stamp.by(lane as u32))
            };
            *plane = (0..cells).map(old).collect();
        }
        (self.shift, self.cells) = (shift, cells);
        self.grain = if splits_warps { Grain::Threads } else { grain.unwrap_or(self.grain) };
    }

    #[inline(always)]
    fn get(&self, plane: usize, cell: usize) -> Option<Stamp> {
        self.planes[plane].get(cell).copied()
    }

    #[inline(always)]
    fn slot(&mut self, plane: usize, cell: usize) -> &mut Stamp {
        if self.planes[plane].is_empty() {
            self.fill(plane);
        }
        &mut self.planes[plane][cell]
    }

    #[cold]
    fn fill(&mut self, plane: usize) {
        self.planes[plane].reserve_exact(self.cells);
        self.planes[plane].resize(self.cells, Stamp::default());
    }

    pub fn stamps(&self) -> impl Iterator<Item = (u64, Stamp)> {
        let cells = self.planes.iter().flat_map(|plane| (0..).zip(plane));
        cells.map(|(cell, &stamp)| (cell << self.shift, stamp))
    }

    #[inline(always)]
    fn keep(&mut self, planes: usize, cell: usize, access: Stamp, view: &mut impl View) {
        let previous = std::mem::replace(self.slot(planes, cell), access);
        // A marked stamp says more than one that is not.
        let is_precious = |stamp: Stamp| stamp.is_marked() && !access.is_marked();
        if is_precious(previous) || !view.follows(access, previous) {
            let other = self.slot(planes + 1, cell);
            let is_farther = access.distance(previous) >= access.distance(*other);
            if is_precious(previous) || !is_precious(*other) && (is_farther || view.follows(access, *other)) {
                *other = previous;
            }
        }
    }

    /// The strong write, if any, that races with an access.
    #[inline(always)]
    fn strong_conflict(
        &self,
        cell: usize,
        access: Stamp,
        reads: bool,
        view: &mut impl View,
    ) -> Option<Stamp> {
        let mut conflict = None;
        for plane in STRONG_WRITES..READS {
            let Some(write) = self.get(plane, cell) else { break };
            if view.follows(access, write) || is_guess(access, write) && view.is_of_launch(write) {
                continue;
            } else if access.is_strong() && view.are_morally_strong(access, write) {
                if reads {
                    view.observe(write);
                }
            } else if !self.follows_observer(cell, access, view) {
                conflict = conflict.or(Some(write));
            }
        }
        conflict
    }

    /// A write precedes all that follows a strong read of it (manual, 8.9.5).
    #[cold]
    fn follows_observer(&self, cell: usize, access: Stamp, view: &mut impl View) -> bool {
        let mut reads = (READS..READS + 2).filter_map(|plane| self.get(plane, cell));
        reads.any(|read| read.is_marked() && view.follows(access, read))
    }

    /// The weak write, if an access does not follow it.
    #[inline(always)]
    pub fn weak_conflict(&self, cell: usize, access: Stamp, view: &mut impl View) -> Option<Stamp> {
        let write = self.get(WEAK_WRITE, cell)?;
        let is_ordered = view.follows(access, write)
            || write.is_marked() && access.usage() != Use::Write && view.follows_echo(access, write);
        if is_ordered { None } else { Some(write) }
    }

    #[inline(always)]
    pub fn read(&mut self, cell: usize, read: Stamp, view: &mut impl View) -> Verdict {
        let conflict = self.weak_conflict(cell, read, view).or(self.strong_conflict(cell, read, true, view));
        self.keep(READS, cell, read.marked(read.is_strong() && conflict.is_none()), view);
        conflict.map_or(Verdict::Clear, Verdict::Race)
    }

    /// An atomic `reads` if the thread gets the old value.
    #[inline(always)]
    pub fn write(&mut self, cell: usize, write: Stamp, reads: bool, view: &mut impl View) -> Verdict {
        let mut conflict =
            self.weak_conflict(cell, write, view).or(self.strong_conflict(cell, write, reads, view));
        let weak = self.get(WEAK_WRITE, cell).unwrap_or_default();
        if let Some(earlier) = conflict.or(weak.is_marked().then_some(weak))
            && write.usage() == Use::Write
            && view.repeats(write, earlier)
        {
            if earlier == weak {
                *self.slot(WEAK_WRITE, cell) = weak.marked(true);
            }
            // Like a read, it conflicts only with a write that changes the value.
            self.keep(READS, cell, write.marked(false), view);
            return Verdict::Echo(earlier.marked(true));
        }
        for plane in &mut self.planes[READS..] {
            let Some(read) = plane.get_mut(cell) else { break };
            let are_strong = write.is_strong() && read.is_strong() && view.are_morally_strong(write, *read);
            if !(are_strong
                || view.follows(write, *read)
                || is_guess(*read, write) && view.is_of_launch(*read))
            {
                conflict = conflict.or(Some(*read));
            }
            *read = read.marked(false);
        }
        if !write.is_strong() {
            *self.slot(WEAK_WRITE, cell) = write.marked(false);
        } else if reads && conflict.is_none() {
            // It has observed the earlier ones, so what follows it follows them.
            *self.slot(STRONG_WRITES, cell) = write;
            self.planes[STRONG_WRITES + 1].get_mut(cell).map(std::mem::take);
        } else {
            self.keep(STRONG_WRITES, cell, write, view);
        }
        conflict.map_or(Verdict::Clear, Verdict::Race)
    }
}
