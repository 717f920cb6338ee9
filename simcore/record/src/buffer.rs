//! Accumulates what one worker's probes count and log during a launch.

use std::cmp::Reverse;

use ir::{Access, WARP, WINDOW_BYTES, bits};
use trace::event::{Detail, Sample, Space, Tally};
use trace::{Batch, Pattern, WarpLog};

use super::cost::{Cost, SECTOR_BYTES, packed, space_of};

const PHASES: usize = SECTOR_BYTES as usize;

#[derive(Clone, Copy, Default)]
struct Count {
    warps: u64,
    threads: u64,
    splits: u64,
}

/// The access of the greatest rank is the sample: that with most waste, then most lanes, then the earliest block, warp
/// and time slice.
type Rank = (u8, u32, Reverse<(u64, u32, u64)>);

/// A site's accesses. Most have the same shape as the last, which is then all that has to be checked.
#[derive(Default)]
struct Accesses {
    lanes: u32,
    space: Space,
    /// Each lane's distance from the first lane's address.
    offsets: [u64; WARP],
    /// This mask is all ones in the active lanes, and zero in the others.
    active: [u64; WARP],
    pattern: Pattern,
    /// A bit for each offset in a sector at which the shape has started. `costs` has the cost and the uses of each of
    /// those.
    phases: u32,
    costs: [(Cost, u64); PHASES],
    /// The sums for the earlier shapes.
    tally: Tally,
    rank: Rank,
}

impl Accesses {
    #[inline(always)]
    fn has_shape(&self, addresses: &[u64; WARP], lanes: u32, first: u64) -> bool {
        let mut mismatches = 0;
        for ((address, offset), active) in addresses.iter().zip(&self.offsets).zip(&self.active) {
            mismatches |= (address.wrapping_sub(first) ^ offset) & active;
        }
        mismatches == 0 && lanes == self.lanes && space_of(first) == self.space
    }

    #[inline(always)]
    fn reshape(&mut self, addresses: &[u64; WARP], lanes: u32, first: u64, is_logged: bool) {
        self.flush_shape();
        if std::mem::replace(&mut self.lanes, lanes) != lanes {
            self.active = std::array::from_fn(|lane| 0_u64.wrapping_sub((lanes >> lane & 1).into()));
        }
        self.space = space_of(first);
        for (offset, address) in self.offsets.iter_mut().zip(addresses) {
            *offset = address.wrapping_sub(first);
        }
        if is_logged {
            self.pattern.set(packed(addresses, lanes, &mut [0; WARP]));
        }
    }

    /// Adds the uses of the shape to the tally.
    #[inline]
    fn flush_shape(&mut self) {
        for phase in bits(std::mem::take(&mut self.phases)) {
            let ((cost, uses), tally) = (self.costs[phase], &mut self.tally);
            for (sums, [needed, fewest]) in
                [(&mut tally.global, cost.global), (&mut tally.shared, cost.shared)]
            {
                let each = [needed.min(1), needed, fewest];
                sums.iter_mut().zip(each).for_each(|(sum, each)| *sum += uses * u64::from(each));
            }
            tally.local += uses * u64::from(cost.is_local);
            tally.warps += uses;
            tally.threads += uses * u64::from(self.lanes.count_ones());
        }
    }

    #[cold]
    fn take_sample(&mut self, rank: Rank, first: u64, cost: Cost) {
        let (Reverse((block, warp, _)), mut steps) = (rank.2, Vec::new());
        Pattern::steps(packed(&self.offsets, self.lanes, &mut [0; WARP]), |step, count| {
            steps.push((step, count))
        });
        let (first, cost) = match self.space {
            Space::Global => (first, cost.global),
            _ => (first % WINDOW_BYTES, cost.shared),
        };
        self.rank = rank;
        self.tally.sample =
            Some(Sample { block, warp, mask: self.lanes, space: self.space, cost, first, steps });
    }
}

pub struct TraceBuffer {
    detail: Detail,
    /// `counts` and `accesses` are indexed by site.
    counts: Vec<Count>,
    accesses: Vec<Option<Box<Accesses>>>,
    /// The running block's index in the grid, and how many time slices it has had.
    place: (u64, u64),
    logs: [WarpLog; WARP],
    pub(super) batch: Batch,
}

impl TraceBuffer {
    pub(super) fn new(sites: usize, detail: Detail) -> Self {
        Self {
            detail,
            counts: vec![Count::default(); sites],
            accesses: std::iter::repeat_with(|| None).take(sites).collect(),
            place: (0, 0),
            logs: Default::default(),
            batch: Batch::default(),
        }
    }

    #[inline]
    pub fn start_slice(&mut self, block: u64, slice: u64) {
        self.place = (block, slice);
    }

    #[inline]
    pub fn end_slice(&mut self) {
        if self.detail != Detail::Counters {
            self.batch.add(self.place.0, self.place.1, &mut self.logs);
        }
    }

    /// Counts warps that pass a site. Each is given by its index in its block, its active lanes, and those of them that
    /// count.
    #[inline(always)]
    pub fn pass(&mut self, site: u32, warps: impl ExactSizeIterator<Item = [u32; 3]>) {
        let count = &mut self.counts[site as usize];
        count.warps += warps.len() as u64;
        for [warp, active, lanes] in warps {
            count.threads += u64::from(lanes.count_ones());
            count.splits += u64::from(lanes != 0 && lanes != active);
            if self.detail == Detail::Instructions {
                self.logs[warp as usize % WARP].pass(site, lanes);
            }
        }
    }

    /// Counts a warp whose lanes go to several targets.
    pub fn split(&mut self, site: u32) {
        let count = &mut self.counts[site as usize];
        (count.warps, count.splits) = (count.warps + 1, count.splits + 1);
    }

    /// Counts and logs an access. At least one lane must be active, and the addresses must be generic.
    #[inline(always)]
    pub fn access(&mut self, site: u32, access: &Access, warp: u32, lanes: u32, addresses: &[u64; WARP]) {
        let known = self.accesses[site as usize].get_or_insert_default();
        let (first, is_logged) =
            (addresses[lanes.trailing_zeros() as usize % WARP], self.detail != Detail::Counters);
        if !known.has_shape(addresses, lanes, first) {
            known.reshape(addresses, lanes, first, is_logged);
        }
        let phase = first as usize % PHASES;
        if known.phases >> phase & 1 == 0 {
            known.phases |= 1 << phase;
            known.costs[phase] = (Cost::of(addresses, lanes, access.size() as u64), 0);
        }
        let (cost, uses) = &mut known.costs[phase];
        *uses += 1;
        let cost = *cost;
        let rank = (cost.waste(), lanes.count_ones(), Reverse((self.place.0, warp, self.place.1)));
        if rank > known.rank {
            known.take_sample(rank, first, cost);
        }
        if is_logged {
            let address = first.wrapping_sub(access.space.window().unwrap_or(0));
            self.logs[warp as usize % WARP].access(site, lanes, address, &known.pattern);
        }
    }

    /// Returns the sums over a launch's buffers, for the sites that were reached.
    pub(super) fn tallies(buffers: &mut [Box<Self>]) -> Vec<Tally> {
        let sites = buffers.first().map_or(0, |buffer| buffer.counts.len());
        let tally = |site: usize| {
            let (mut sum, mut best) = (Tally { site: site as u32, ..Tally::default() }, Rank::default());
            for buffer in buffers.iter_mut() {
                let Count { warps, threads, splits } = buffer.counts[site];
                sum.add(&Tally { warps, threads, splits, ..Tally::default() });
                let Some(mut accesses) = buffer.accesses[site].take() else { continue };
                accesses.flush_shape();
                sum.add(&accesses.tally);
                if accesses.rank > best {
                    (best, sum.sample) = (accesses.rank, accesses.tally.sample);
                }
            }
            sum
        };
        (0..sites).map(tally).filter(|tally| tally.warps != 0).collect()
    }
}
