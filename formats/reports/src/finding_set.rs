//! Collects the findings of a process or of a whole run, and deduplicates them.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::text::{counted, headline, plain};
use crate::{Check, Checks, Finding, Part, source};

/// Findings beyond this many are only counted.
const MOST_FINDINGS: usize = 1000;
/// The summary lists at most this many findings.
const MOST_LISTED: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub finding: Finding,
    /// The reason of the suppression that accepts it.
    pub suppressed: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FindingSet {
    pub checks: Checks,
    pub launches: u64,
    pub checked_launches: u64,
    entries: Vec<Entry>,
    /// The index of each entry, by its finding's identity.
    indexes: BTreeMap<String, usize>,
    /// The number of findings for which there was no room, including repeats.
    pub omitted: u64,
    /// Why the run fails, other than by its findings.
    pub problem: Option<String>,
}

pub enum Recorded<'a> {
    New(&'a Entry),
    Repeat {
        entry: &'a Entry,
        /// Whether the count has passed a power of two.
        has_doubled: bool,
    },
    Omitted,
}

impl FindingSet {
    /// Adds a finding. `suppressed` is the reason to accept it, if there is one.
    pub fn record(&mut self, mut finding: Finding, suppressed: Option<String>) -> Recorded<'_> {
        let identity = finding.identity();
        if !self.indexes.contains_key(&identity) && self.omitted == 0 {
            source::quote(&mut finding);
        }
        self.fold(identity, Entry { finding, suppressed })
    }

    fn fold(&mut self, identity: String, entry: Entry) -> Recorded<'_> {
        if let Some(&index) = self.indexes.get(&identity) {
            let known = &mut self.entries[index];
            let before = known.finding.count;
            known.finding.count += entry.finding.count;
            // Another process may have had other suppressions.
            known.suppressed = known.suppressed.take().filter(|_| entry.suppressed.is_some());
            return Recorded::Repeat {
                has_doubled: known.finding.count.leading_zeros() != before.leading_zeros(),
                entry: known,
            };
        } else if self.entries.len() >= MOST_FINDINGS
            && entry.suppressed.is_none()
            && self.unsuppressed().count() >= MOST_FINDINGS
        {
            self.omitted += 1;
            return Recorded::Omitted;
        }
        self.indexes.insert(identity, self.entries.len());
        self.entries.push(entry);
        Recorded::New(&self.entries[self.entries.len() - 1])
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Yields the findings that are not suppressed.
    pub fn unsuppressed(&self) -> impl Iterator<Item = &Finding> {
        self.entries.iter().filter(|entry| entry.suppressed.is_none()).map(|entry| &entry.finding)
    }

    /// Returns the summary that ends a run, or `None` if the run had no findings.
    pub fn summary(&self) -> Option<String> {
        let open = self.unsuppressed().count();
        let suppressed = self.entries.len() - open;
        if self.entries.is_empty() {
            return None;
        }
        let mut summary = format!(
            "summary: {}",
            if open == 0 { "no findings".into() } else { counted(open as u64, "finding") }
        );
        let by_check = Check::iter().filter_map(|check| {
            let count = self.unsuppressed().filter(|finding| finding.kind.check() == check).count();
            (count > 0).then(|| format!("{count} {}", <&str>::from(check)))
        });
        if open > 0 {
            _ = write!(summary, " ({})", by_check.collect::<Vec<_>>().join(", "));
        }
        if suppressed > 0 {
            _ = write!(summary, ", {suppressed} suppressed");
        }
        if self.omitted > 0 {
            _ = write!(summary, ", and {} more for which there was no room", self.omitted);
        }
        for finding in self.unsuppressed().take(MOST_LISTED) {
            let (kind, place) = (<&str>::from(finding.kind), plain(&headline(finding)));
            _ = write!(summary, "\n  {kind} at {place} ({})", counted(finding.count, "time"));
        }
        if open > MOST_LISTED {
            _ = write!(summary, "\n  and {} more; --report lists them all", open - MOST_LISTED);
        }
        Some(summary)
    }
}

impl Part for FindingSet {
    const EXTENSION: &str = ".findings";

    /// Adds the findings of another process, and sorts all by place, so that the order in which processes ran does not
    /// show.
    fn merge(&mut self, other: Self) {
        self.checks = self.checks.union(other.checks);
        self.launches += other.launches;
        self.checked_launches += other.checked_launches;
        self.omitted += other.omitted;
        self.problem = self.problem.take().or(other.problem);
        for entry in other.entries {
            self.fold(entry.finding.identity(), entry);
        }
        let place = |finding: &Finding| {
            source::main_frame(&finding.sites[0]).map(|frame| (frame.file.clone(), frame.line))
        };
        self.entries.sort_by_cached_key(|entry| (place(&entry.finding), entry.finding.identity()));
        self.indexes = self.entries.iter().map(|entry| entry.finding.identity()).zip(0..).collect();
    }
}
