//! Draws a kernel's source and its PTX side by side, with the heat of each line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use indicatif::HumanCount;
use maud::{Markup, html};
use trace::event::{Data, Tally};
use trace::{Counter, Counters};

use super::anchor;
use crate::traces::advice::Advice;
use crate::traces::profile::{self, KernelLaunches, Place};
use crate::words::shortened;

/// A kernel with more PTX lines than this shows only those that ran most.
const MOST_PTX_LINES: usize = 3000;
/// Source lines are shown this far around those that have code.
const CONTEXT: u32 = 4;

struct Listing<'a> {
    position: usize,
    runs: &'a KernelLaunches<'a>,
    advice: &'a [Advice],
}

pub fn draw(
    position: usize,
    runs: &KernelLaunches<'_>,
    tallies: &[Tally],
    advice: &[Advice],
) -> Result<Markup> {
    let listing = Listing { position, runs, advice };
    Ok(html! {
        .listings {
            .listing {
                @if runs.kernel.files.is_empty() {
                    p.note { "Compile with -lineinfo to see the source here." }
                } @else {
                    (listing.source(tallies)?)
                }
            }
            .listing { (listing.ptx(tallies)?) }
        }
        p.note { "The darker a count, the more often its line ran. Red lines are at fault. Click a source line to see its PTX, or the reverse." }
    })
}

fn table(rows: Vec<Markup>) -> Markup {
    html! {
        table {
            thead { tr { th { "warp instr." } th { "lanes" } th { "sectors" } th { "conflicts" } th {} th {} } }
            tbody { @for row in rows { (row) } }
        }
    }
}

fn title_row(title: &str) -> Markup {
    html! { tr.title { td colspan="6" { (title) } } }
}

fn hottest<K>(sums: &BTreeMap<K, Counters>) -> u64 {
    sums.values().map(|counters| counters[Counter::WarpInstructions]).max().unwrap_or(0).max(1)
}

/// A line to show.
struct Line<'a> {
    own: Place,
    /// The line whose counters include this one's.
    counted: Place,
    counters: Option<&'a Counters>,
    hottest: u64,
}

impl Listing<'_> {
    fn text(&self, data: Option<&Data>) -> Result<String> {
        Ok(data.map(|data| self.runs.part.text(data)).transpose()?.unwrap_or_default())
    }

    fn row(&self, Line { own, counted, counters, hottest }: Line<'_>, text: &[&str]) -> Markup {
        let (Place::Source { line, .. } | Place::Ptx { line, .. }) = own;
        let counts = counters.copied().unwrap_or_default();
        let cell = |count: u64| if count == 0 { String::new() } else { HumanCount(count).to_string() };
        let heat = counts[Counter::WarpInstructions] as f64 / hottest as f64;
        let [_, sectors, ideal] = counts.global();
        let wastes =
            sectors > ideal || counts[Counter::SharedBankConflicts] + counts[Counter::DivergentBranches] > 0;
        let faults = self.advice.iter().filter(|advice| advice.place == counted && wastes);
        let faults: Vec<_> = faults.map(|advice| advice.title.as_str()).collect();
        html! {
            tr.fault[!faults.is_empty()] id=(anchor(self.position, own)) data-line=(anchor(self.position, counted)) {
                td.heat style={ "--heat:" (format!("{heat:.2}")) } { (cell(counts[Counter::WarpInstructions])) }
                td { @if counters.is_some() { (format!("{:.0}", counts.active_lanes())) } }
                td { (cell(sectors)) }
                td { (cell(counts[Counter::SharedBankConflicts])) }
                td.number { (line) }
                td.code {
                    (shortened(text.get(line.wrapping_sub(1) as usize).unwrap_or(&"")))
                    @if own == counted { @for fault in faults { span.flag { (fault) } } }
                }
            }
        }
    }

    fn source(&self, tallies: &[Tally]) -> Result<Markup> {
        let kernel = self.runs.kernel;
        let sums = profile::by_line(kernel, tallies);
        let (hottest, mut shown) = (hottest(&sums), BTreeMap::<_, BTreeSet<u32>>::new());
        for &place in sums.keys() {
            if let Place::Source { file, line } = place {
                let lines = shown.entry((kernel.files[file as usize].is_library, file)).or_default();
                lines.extend(line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT));
            }
        }
        let mut rows = Vec::new();
        for ((_, file), lines) in shown {
            let about = &kernel.files[file as usize];
            let (text, mut last) = (self.text(about.text.as_ref())?, None);
            let text: Vec<_> = text.lines().collect();
            rows.push(title_row(&format!(
                "{}{}",
                about.path,
                if text.is_empty() { " (not found)" } else { "" }
            )));
            for line in lines {
                let own = Place::Source { file, line };
                if line as usize <= text.len() || sums.contains_key(&own) {
                    rows.extend(
                        last.replace(line).is_some_and(|last| last + 1 < line).then(|| title_row("...")),
                    );
                    rows.push(self.row(Line { own, counted: own, counters: sums.get(&own), hottest }, &text));
                }
            }
        }
        Ok(table(rows))
    }

    fn ptx(&self, tallies: &[Tally]) -> Result<Markup> {
        let kernel = self.runs.kernel;
        let sums = profile::sum_by(kernel, tallies, |instruction| (instruction.unit, instruction.line));
        let places = kernel.instructions.iter().map(|each| ((each.unit, each.line), Place::of(kernel, each)));
        let mut lines: Vec<_> = places.collect::<BTreeMap<_, _>>().into_iter().collect();
        let (hottest, mut rows) = (hottest(&sums), Vec::new());
        let is_cut = lines.len() > MOST_PTX_LINES;
        if is_cut {
            rows.push(title_row(&format!("The {MOST_PTX_LINES} lines of {} that ran most", lines.len())));
            lines.sort_by_key(|(key, _)| {
                Reverse(sums.get(key).map(|counters| counters[Counter::WarpInstructions]))
            });
            lines.truncate(MOST_PTX_LINES);
            lines.sort_by_key(|&(key, _)| key);
        }
        for lines in lines.chunk_by(|a, b| a.0.0 == b.0.0) {
            let (unit, mut last) = lines[0].0;
            let text = self.text(kernel.units.get(unit as usize))?;
            let text: Vec<_> = text.lines().collect();
            rows.push(title_row(&if kernel.units.len() > 1 {
                format!("PTX, unit {unit}")
            } else {
                "PTX".into()
            }));
            for &((_, line), counted) in lines {
                // The labels and the start of a function that lead up to this line are shown too.
                let between = (std::mem::replace(&mut last, line).max(line.saturating_sub(32))..line).skip(1);
                for line in between.filter(|_| !is_cut) {
                    let words = text.get(line as usize - 1).map_or("", |words| words.trim());
                    if words.ends_with(':') && !words.starts_with("$L__tmp") || words.contains(".func") {
                        let own = Place::Ptx { unit, line };
                        rows.push(self.row(Line { own, counted: own, counters: None, hottest }, &text));
                    }
                }
                let own = Place::Ptx { unit, line };
                rows.push(self.row(Line { own, counted, counters: sums.get(&(unit, line)), hottest }, &text));
            }
        }
        Ok(table(rows))
    }
}
