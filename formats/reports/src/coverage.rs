//! Sums the coverage of device code by source line, and writes it in lcov's format. Counts are of threads.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Part;
use crate::source::is_library;
use crate::text::plain;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct LineCoverage(BTreeMap<String, FileCoverage>);

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct FileCoverage {
    /// Each function's first line and count, by its mangled name.
    functions: BTreeMap<String, (u32, u64)>,
    lines: BTreeMap<u32, Line>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Line {
    threads: u64,
    /// How often each of the line's branches was taken, and how often not.
    branches: Vec<[u64; 2]>,
}

/// The counts at one point of a function.
pub struct Point<'a> {
    /// Files and lines, from the innermost inlined function outwards. There is at least one.
    pub source: &'a [(Arc<str>, u32)],
    pub threads: u64,
    /// How many threads took the branch there, if there is one, and how many did not.
    pub outcomes: Option<[u64; 2]>,
}

impl LineCoverage {
    /// Sums the points of functions, which are given by their mangled names and have at least one point each. It leaves out
    /// the toolkit's and the system's headers.
    pub fn of<'a>(functions: impl IntoIterator<Item = (&'a str, Vec<Point<'a>>)>) -> Self {
        let mut all = Self::default();
        for (name, points) in functions {
            let mut own = Self::default();
            for point in &points {
                // An inlined line counts for the lines that call it too, and a line has the count of its busiest part.
                for (depth, (file, number)) in point.source.iter().enumerate() {
                    let line = own.0.entry(file.to_string()).or_default().lines.entry(*number).or_default();
                    line.threads = line.threads.max(point.threads);
                    line.branches.extend(point.outcomes.filter(|_| depth == 0));
                }
            }
            let first = &points[0];
            let (file, line) = &first.source[first.source.len() - 1];
            own.0.entry(file.to_string()).or_default().functions.insert(name.into(), (*line, first.threads));
            all.merge(own);
        }
        all.0.retain(|file, _| !is_library(file));
        all
    }

    pub fn warning(&self) -> Option<&'static str> {
        self.0.is_empty().then_some("warning: --coverage found no source lines; compile with -G or -lineinfo")
    }

    pub fn lcov(&self) -> String {
        let mut text = String::new();
        for (file, FileCoverage { functions, lines }) in &self.0 {
            let totals = |text: &mut String, kind: &str, counts: &mut dyn Iterator<Item = u64>| {
                let (found, hit) =
                    counts.fold((0, 0), |(found, hit), count| (found + 1, hit + u64::from(count > 0)));
                _ = write!(text, "{kind}F:{found}\n{kind}H:{hit}\n");
            };
            _ = write!(text, "TN:\nSF:{}\n", plain(file));
            functions.iter().for_each(|(name, (line, _))| _ = writeln!(text, "FN:{line},{name}"));
            functions.iter().for_each(|(name, (_, count))| _ = writeln!(text, "FNDA:{count},{name}"));
            totals(&mut text, "FN", &mut functions.values().map(|&(_, count)| count));
            for (number, line) in lines {
                for (index, count) in line.branches.iter().flatten().enumerate() {
                    let count = if line.threads == 0 { "-".into() } else { count.to_string() };
                    _ = writeln!(text, "BRDA:{number},0,{index},{count}");
                }
            }
            totals(
                &mut text,
                "BR",
                &mut lines.values().flat_map(|line| line.branches.iter().flatten().copied()),
            );
            lines.iter().for_each(|(number, line)| _ = writeln!(text, "DA:{number},{}", line.threads));
            totals(&mut text, "L", &mut lines.values().map(|line| line.threads));
            text.push_str("end_of_record\n");
        }
        text
    }
}

impl Part for LineCoverage {
    const EXTENSION: &str = ".coverage";

    /// Adds the counts of another process. A line's branches are matched by their order in it.
    fn merge(&mut self, other: Self) {
        for (file, FileCoverage { functions, lines }) in other.0 {
            let own = self.0.entry(file).or_default();
            functions
                .into_iter()
                .for_each(|(name, (line, count))| own.functions.entry(name).or_insert((line, 0)).1 += count);
            for (number, Line { threads, branches }) in lines {
                let line = own.lines.entry(number).or_default();
                line.threads += threads;
                line.branches.resize(line.branches.len().max(branches.len()), [0; 2]);
                line.branches
                    .iter_mut()
                    .flatten()
                    .zip(branches.into_iter().flatten())
                    .for_each(|(own, count)| *own += count);
            }
        }
    }
}
