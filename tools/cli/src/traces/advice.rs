//! Finds the lines of a kernel that waste most, and says why in plain words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indicatif::HumanCount;
use trace::Counter;
use trace::event::{Class, Probe, Sample, Space, Tally, Usage};

use super::profile::{KernelLaunches, Place};
use crate::words::{counted, percent};

/// A line is named only if it needs this many times the fewest sectors or passes.
const LEAST_EXCESS: f64 = 1.5;
/// A line is named only if it wastes this share of all the kernel's sectors or passes.
const LEAST_SHARE: f64 = 0.02;
/// A branch is named only if the kernel's warps have fewer active lanes than this on average.
const MOST_ACTIVE_LANES: f64 = 24.0;
/// A branch is named only if it has this share of the kernel's divergence.
const LEAST_SHARE_OF_SPLITS: f64 = 0.25;

pub struct Advice {
    pub place: Place,
    /// Sectors, passes or splits that it could do without.
    pub waste: u64,
    pub title: String,
    pub problem: String,
    pub remedy: &'static str,
}

/// The accesses of one line that are of one kind.
pub struct LineAccess {
    pub place: Place,
    pub usage: Usage,
    pub is_shared: bool,
    /// The requests, the sectors or passes, and the fewest sectors or passes that would do.
    pub costs: [u64; 3],
    /// The most wasteful access, with its bytes for each lane.
    pub sample: Option<(Sample, u8)>,
}

impl LineAccess {
    /// Groups a kernel's accesses by line and kind, the costliest first.
    pub fn all(runs: &KernelLaunches<'_>, tallies: &[Tally]) -> Vec<Self> {
        let (kernel, mut all) = (runs.kernel, BTreeMap::new());
        for tally in tallies {
            let site = kernel.sites[tally.site as usize];
            let Probe::Access(access) = site.probe else { continue };
            let (place, usage) =
                (Place::of(kernel, &kernel.instructions[site.instruction as usize]), access.usage);
            for (is_shared, costs) in
                [(false, tally.global), (true, tally.shared)].into_iter().filter(|kind| kind.1[0] > 0)
            {
                let fresh = Self { place, usage, is_shared, costs: [0; 3], sample: None };
                let line = all.entry((place, usage as u8, is_shared)).or_insert(fresh);
                line.costs = std::array::from_fn(|part| line.costs[part].saturating_add(costs[part]));
                let space = if is_shared { Space::Shared } else { Space::Global };
                if let Some(sample) = tally.sample.as_ref().filter(|sample| sample.space == space)
                    && line.sample.as_ref().is_none_or(|(worst, _)| worst.cost[0] < sample.cost[0])
                {
                    line.sample = Some((sample.clone(), access.bytes));
                }
            }
        }
        let mut all: Vec<_> = all.into_values().collect();
        all.sort_by_key(|line| Reverse((line.waste(), line.costs[1])));
        all
    }

    fn waste(&self) -> u64 {
        self.costs[1].saturating_sub(self.costs[2])
    }

    pub fn is_wasteful(&self, runs: &KernelLaunches<'_>) -> bool {
        let whole =
            if self.is_shared { runs.total[Counter::SharedWavefronts] } else { runs.total.global()[1] };
        self.costs[1] as f64 >= LEAST_EXCESS * self.costs[2] as f64
            && self.waste() as f64 >= LEAST_SHARE * whole as f64
    }

    /// Names the kind of access, such as "global store".
    pub fn kind(&self) -> String {
        let usage = ["load", "store", "atomic"][self.usage as usize];
        format!("{} {usage}", if self.is_shared { "shared" } else { "global" })
    }

    /// Returns what the mean request takes, and the fewest.
    pub fn means(&self) -> [f64; 2] {
        [1, 2].map(|part| (10.0 * self.costs[part] as f64 / self.costs[0] as f64).round() / 10.0)
    }

    fn advice(&self) -> Advice {
        let verb = ["read", "write", "update"][self.usage as usize];
        // The stride is the step between most of the lanes, if they have one.
        let stride = self.sample.as_ref().and_then(|(sample, bytes)| {
            let &(step, _) = sample.steps.first()?;
            let count: u32 =
                sample.steps.iter().filter(|run| run.0 == step).map(|run| u32::from(run.1)).sum();
            (2 * count >= sample.mask.count_ones() && step.unsigned_abs() > (*bytes).into())
                .then_some(step.unsigned_abs())
        });
        let cause = match stride {
            Some(stride) => {
                format!("Neighbouring threads {verb} addresses that are {} bytes apart", HumanCount(stride))
            }
            None => format!("The threads of a warp {verb} addresses that do not follow each other"),
        };
        let ([needed, fewest], lost) =
            (self.means(), percent(Some(self.waste() as f64 / self.costs[1] as f64)));
        let (title, problem, remedy) = if self.is_shared {
            (
                format!("Bank conflicts in a {}", self.kind()),
                format!(
                    "{cause}, and so in the same banks. A bank serves one word at a time, so a warp takes {needed} \
                     passes where {fewest} would do."
                ),
                "Pad each row of the array by one element, or let threadIdx.x go along a row.",
            )
        } else {
            (
                format!("Uncoalesced {}", self.kind()),
                format!(
                    "{cause}. Memory moves in sectors of 32 bytes, so a warp touches {needed} sectors where {fewest} \
                     would do, and {lost} of this traffic is wasted."
                ),
                "Let threadIdx.x go through neighbouring elements, or rearrange the data in shared memory first.",
            )
        };
        Advice { place: self.place, waste: self.waste(), title, problem, remedy }
    }
}

fn divergence(runs: &KernelLaunches<'_>, tallies: &[Tally]) -> Vec<Advice> {
    let (kernel, lanes, mut lines) = (runs.kernel, runs.total.active_lanes(), BTreeMap::<Place, u64>::new());
    for tally in tallies.iter().filter(|tally| tally.splits > 0 && lanes < MOST_ACTIVE_LANES) {
        let instruction = &kernel.instructions[kernel.sites[tally.site as usize].instruction as usize];
        if instruction.class == Class::Branch {
            let splits = lines.entry(Place::of(kernel, instruction)).or_default();
            *splits = splits.saturating_add(tally.splits);
        }
    }
    let least = LEAST_SHARE_OF_SPLITS * runs.total[Counter::DivergentBranches] as f64;
    let advice = |(place, waste)| Advice {
        place,
        waste,
        title: "Divergent branch".into(),
        problem: format!(
            "The threads of a warp went different ways here {}. A warp runs each way in turn, and this \
             kernel keeps only {lanes:.1} of 32 threads busy.",
            counted(waste, "time", "times")
        ),
        remedy: "Give neighbouring threads the same path, and the same amount of work.",
    };
    lines.into_iter().filter(|&(_, splits)| splits as f64 >= least).map(advice).collect()
}

/// Returns the advice for a kernel, the most wasteful line first.
pub fn advise(runs: &KernelLaunches<'_>, tallies: &[Tally]) -> Vec<Advice> {
    let accesses = LineAccess::all(runs, tallies);
    let mut all: Vec<_> =
        accesses.iter().filter(|line| line.is_wasteful(runs)).map(LineAccess::advice).collect();
    all.extend(divergence(runs, tallies));
    all.sort_by_key(|advice| Reverse(advice.waste));
    all
}

/// Returns the advice that saves most over all kernels, each with the position of its kernel.
pub fn worst(all: &[KernelLaunches<'_>]) -> anyhow::Result<Vec<(usize, Advice)>> {
    const MOST: usize = 5;
    let mut worst = Vec::new();
    for (position, runs) in all.iter().enumerate() {
        worst.extend(advise(runs, &runs.tallies()?).into_iter().map(|advice| (position, advice)));
        worst.sort_by_key(|(_, advice)| Reverse(advice.waste));
        worst.truncate(MOST);
    }
    Ok(worst)
}
