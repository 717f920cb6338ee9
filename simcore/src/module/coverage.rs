//! Holds the counters at an image's points of coverage.

use std::sync::atomic::Ordering::Relaxed;

use exec::CoverageCounters;
use lower::{CoveragePoints, Image, Point};

pub struct Coverage {
    pub(super) points: CoveragePoints,
    pub(super) counters: CoverageCounters,
}

impl Coverage {
    pub(super) fn of(image: &Image) -> Self {
        let points = CoveragePoints::of(image);
        Self { counters: (0..points.counter_count()).map(|_| Default::default()).collect(), points }
    }

    /// Returns each function's mangled name, and the counts at its points so far.
    pub fn counts(&self) -> impl Iterator<Item = (&str, Vec<reports::Point<'_>>)> {
        let functions = self.points.functions.iter();
        functions
            .map(|function| (&*function.name, function.points.iter().map(|point| self.at(point)).collect()))
    }

    fn at<'a>(&self, point: &'a Point) -> reports::Point<'a> {
        let [threads, set] = self.counters[point.counter].each_ref().map(|count| count.load(Relaxed));
        let clear = threads.saturating_sub(set);
        let outcomes = point.negated.map(|negated| if negated { [clear, set] } else { [set, clear] });
        reports::Point { source: &point.source, threads, outcomes }
    }
}
