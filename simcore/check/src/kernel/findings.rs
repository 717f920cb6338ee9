//! Deduplicates the findings of one launch, and counts the threads of each.

use std::ops::Range;

use exec::Warp;
use rustc_hash::FxHashMap;

use crate::checked_kernel::StackId;
use crate::{Checker, Finding, Kind};

/// A finding waits for the end of its launch, so as to say how many threads it has, but for no more time slices than
/// this: the launch may never end.
const MOST_SLICES_TO_WAIT: u32 = 64;

/// Identifies a finding without building it. Several keys may stand for one finding.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: Kind,
    pub stack: StackId,
    /// The stack of a second access, and the first serial number of its task if that is another task.
    pub other: (StackId, u64),
    /// How far apart the threads of a race are. The furthest pair describes the finding, since what orders it orders the rest.
    pub reach: u8,
}

impl Key {
    pub fn new(kind: Kind, stack: StackId) -> Self {
        Self { kind, stack, other: Default::default(), reach: 0 }
    }

    pub fn with(self, other: StackId) -> Self {
        Self { other: (other, 0), ..self }
    }
}

struct Entry {
    /// Its count is that of its threads that have not been reported yet.
    finding: Finding,
    /// The reach of the key that describes it, and the rank of that key's thread.
    reach: u8,
    rank: u64,
}

#[derive(Default)]
pub struct LaunchFindings {
    findings: Vec<Entry>,
    /// It has each key's index among the findings, and the lowest rank that it has had.
    by_key: FxHashMap<Key, (usize, u64)>,
    by_identity: FxHashMap<String, usize>,
    /// The lanes that have been counted, by finding, block and warp.
    counted: FxHashMap<(usize, u64, u32), u32>,
    /// How many findings have been reported once.
    reported: usize,
    slices_waited: u32,
}

impl LaunchFindings {
    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// Returns whether a description of this key is needed, from a thread of this rank.
    pub fn wants(&self, key: Key, rank: u64) -> bool {
        self.by_key.get(&key).is_none_or(|&(_, known)| rank < known)
    }

    pub fn insert(&mut self, key: Key, rank: u64, finding: Finding) {
        let next = self.findings.len();
        let index = *self.by_identity.entry(finding.identity()).or_insert(next);
        let entry = |count| Entry { finding: Finding { count, ..finding }, reach: key.reach, rank };
        match self.findings.get_mut(index) {
            None => self.findings.push(entry(0)),
            Some(known) if (key.reach, !rank) > (known.reach, !known.rank) => {
                *known = entry(known.finding.count)
            }
            Some(_) => {}
        }
        self.by_key.insert(key, (index, rank));
    }

    pub fn count(&mut self, key: Key, block: u64, warp: &Warp) {
        let index = self.by_key[&key].0;
        let counted = self.counted.entry((index, block, warp.index)).or_default();
        self.findings[index].finding.count += u64::from((warp.lanes & !*counted).count_ones());
        *counted |= warp.lanes;
    }

    pub fn forget_threads(&mut self, blocks: Range<u64>) {
        if !self.counted.is_empty() {
            self.counted.retain(|(_, block, _), _| !blocks.contains(block));
        }
    }

    /// Counts a time slice, and returns whether a finding has waited too long to be reported.
    pub fn is_overdue(&mut self) -> bool {
        self.slices_waited += u32::from(self.reported < self.findings.len());
        self.slices_waited > MOST_SLICES_TO_WAIT
    }

    pub fn flush(&mut self, checker: &Checker) {
        (self.reported, self.slices_waited) = (self.findings.len(), 0);
        let mut due: Vec<_> = self.findings.iter_mut().filter(|entry| entry.finding.count > 0).collect();
        due.sort_by_key(|entry| entry.rank);
        for Entry { finding, .. } in due {
            finding.sites[0].threads = finding.sites[0].threads.and(Some(finding.count));
            checker.report(finding.clone());
            finding.count = 0;
        }
    }
}
