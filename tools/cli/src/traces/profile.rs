//! Holds what all views of a trace share: counters summed by kernel and by line, and the names of lines and tasks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use trace::event::{Instruction, Kernel, Launch, Tally, Task, Work};
use trace::{Counter, Counters, Part, Queued};

use crate::words::shortened;

/// The line that an instruction counts for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Source {
        file: u32,
        line: u32,
    },
    /// A line of PTX stands in where the kernel was built without `-lineinfo`.
    Ptx {
        unit: u32,
        line: u32,
    },
}

impl Place {
    /// Returns the innermost line that is the program's own, or else the innermost of all.
    pub fn of(kernel: &Kernel, instruction: &Instruction) -> Self {
        let own = instruction.source.iter().find(|(file, _)| !kernel.files[*file as usize].is_library);
        match own.or(instruction.source.first()) {
            Some(&(file, line)) => Self::Source { file, line },
            None => Self::Ptx { unit: instruction.unit, line: instruction.line },
        }
    }

    pub fn name(self, kernel: &Kernel) -> String {
        match self {
            Self::Source { file, line } => {
                format!("{}:{line}", kernel.files[file as usize].path.rsplit('/').next().unwrap_or_default())
            }
            Self::Ptx { unit: 0, line } => format!("PTX line {line}"),
            Self::Ptx { unit, line } => format!("PTX line {line} of unit {unit}"),
        }
    }

    /// Returns the line's text, which is empty if the file could not be read when it was traced.
    pub fn text(self, part: &Part, kernel: &Kernel) -> Result<String> {
        let (data, line) = match self {
            Self::Source { file, line } => (kernel.files[file as usize].text.as_ref(), line),
            Self::Ptx { unit, line } => (kernel.units.get(unit as usize), line),
        };
        let text = data.map(|data| part.text(data)).transpose()?.unwrap_or_default();
        Ok(shortened(text.lines().nth(line.wrapping_sub(1) as usize).unwrap_or_default().trim()))
    }
}

/// The launches of one kernel that have ended.
pub struct KernelLaunches<'a> {
    pub part: &'a Part,
    pub kernel: &'a Kernel,
    /// There is at least one launch.
    pub launches: Vec<(&'a Queued, &'a Launch)>,
    pub total: Counters,
}

/// Groups the launches by kernel, the busiest kernel first.
pub fn by_kernel(parts: &[Part]) -> Result<Vec<KernelLaunches<'_>>> {
    let mut all = BTreeMap::new();
    for part in parts {
        for (queued, launch) in part.launches().filter(|(queued, _)| queued.done().is_some()) {
            let kernel = part.kernel(launch);
            let fresh = || KernelLaunches { part, kernel, launches: Vec::new(), total: Counters::default() };
            let runs = all.entry((part.number, kernel.id)).or_insert_with(fresh);
            runs.launches.push((queued, launch));
            runs.total += &Counters::total(kernel, &part.tallies(queued)?);
        }
    }
    let mut all: Vec<_> = all.into_values().collect();
    all.sort_by_key(|runs| Reverse(runs.total[Counter::WarpInstructions]));
    Ok(all)
}

impl KernelLaunches<'_> {
    /// Sums the launches' counts for each site that was reached, and keeps the most wasteful sample.
    pub fn tallies(&self) -> Result<Vec<Tally>> {
        let mut sums = BTreeMap::<u32, Tally>::new();
        for (queued, _) in &self.launches {
            for tally in self.part.tallies(queued)? {
                let sum = sums.entry(tally.site).or_insert(Tally { site: tally.site, ..Tally::default() });
                sum.add(&tally);
                let waste = |tally: &Tally| {
                    tally.sample.as_ref().map(|sample| sample.cost[0].saturating_sub(sample.cost[1]))
                };
                if waste(&tally) > waste(sum) {
                    sum.sample = tally.sample;
                }
            }
        }
        Ok(sums.into_values().collect())
    }

    /// Returns the lowest occupancy of any launch.
    pub fn occupancy(&self) -> f64 {
        self.launches.iter().map(|(_, launch)| occupancy(launch)).fold(1.0, f64::min)
    }
}

/// Returns the counters of what ran, summed by some key of each instruction.
pub fn sum_by<K: Ord>(
    kernel: &Kernel,
    tallies: &[Tally],
    key: impl Fn(&Instruction) -> K,
) -> BTreeMap<K, Counters> {
    let mut sums = BTreeMap::<K, Counters>::new();
    Counters::share_out(kernel, tallies, |number, share| {
        *sums.entry(key(&kernel.instructions[number])).or_default() += share;
    });
    sums
}

pub fn by_line(kernel: &Kernel, tallies: &[Tally]) -> BTreeMap<Place, Counters> {
    sum_by(kernel, tallies, |instruction| Place::of(kernel, instruction))
}

pub fn occupancy(launch: &Launch) -> f64 {
    f64::from(launch.resident_warps[0]) / f64::from(launch.resident_warps[1].max(1))
}

pub fn title(part: &Part, task: &Task) -> String {
    match &task.work {
        Work::Launch(launch) => part.kernel(launch).demangled.clone(),
        Work::Copy { to, from, .. } => format!("copy from {} to {}", from.memory, to.memory),
        Work::Fill { .. } => "fill".into(),
        Work::HostFunction => "host function".into(),
    }
}
