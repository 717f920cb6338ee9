//! Feeds the rows of a trace to an export.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use trace::event::{Detail, Kernel, Launch};
use trace::{Part, Row};

use super::output::progress;

/// What takes the rows of a trace.
pub trait RowSink {
    fn start_launch(&mut self, process: u32, launch: &Launch, kernel: &Kernel);

    fn row(&mut self, row: &Row) -> Result<()>;
}

pub fn require(parts: &[Part]) -> Result<()> {
    let has_rows =
        |part: &Part| part.process.detail != Detail::Counters || !part.is_whole && part.tasks.is_empty();
    ensure!(
        parts.iter().any(has_rows),
        "the trace has only counters; record it with --trace-detail memory or instructions to have rows"
    );
    Ok(())
}

pub fn give(parts: &[Part], sink: &mut impl RowSink) -> Result<()> {
    /// The progress bar is updated after this many rows.
    const ROWS: u64 = 1 << 16;
    let mut total = 0_u64;
    for part in parts.iter().filter(|_| io::stderr().is_terminal()) {
        for (queued, launch) in part.launches() {
            total = total.saturating_add(part.expected_rows(launch, &part.tallies(queued)?));
        }
    }
    let (bar, mut given) = (progress(total, "rows"), 0_u64);
    for part in parts {
        for (_, launch) in part.launches() {
            sink.start_launch(part.number, launch, part.kernel(launch));
            part.rows(launch, |row| {
                given += 1;
                if given.is_multiple_of(ROWS) {
                    bar.set_position(given);
                }
                sink.row(row)
            })?;
        }
    }
    Ok(())
}
