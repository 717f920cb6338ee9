//! Tells padding from missing output, by the pattern of the undefined bytes in a copy to the host.

use std::ops::Range;

/// A pattern with a shorter period is an array with gaps, and no array of structures or of rows.
const LEAST_PERIOD: u64 = 16;
/// The most runs of padding that are looked for in one structure.
const MOST_RUNS_IN_PERIOD: usize = 64;

/// Returns whether the runs repeat at least twice through all of the copy, and never start a period.
fn is_periodic(runs: &[Range<u64>], bytes: u64) -> bool {
    let period_of = |count: usize| runs[count].start - runs[0].start;
    let repeats_after = |&count: &usize| {
        let (period, mut pairs) = (period_of(count), runs.iter().zip(&runs[count..]));
        runs[0].start > 0
            && runs[count - 1].end <= period
            && runs[runs.len() - count].start + period >= bytes
            && pairs.all(|(run, next)| (run.start + period..(run.end + period).min(bytes)) == *next)
    };
    (1..=(runs.len() / 2).min(MOST_RUNS_IN_PERIOD))
        .find(repeats_after)
        .is_some_and(|count| period_of(count) >= LEAST_PERIOD)
}

/// Returns the index of the first run that is no padding. `widest` is the size of the widest value that was stored, and so no
/// field's alignment leaves a gap that long.
pub fn first_missing(runs: &[Range<u64>], bytes: u64, widest: u64) -> Option<usize> {
    runs.iter().position(|run| run.end - run.start >= widest).filter(|_| !is_periodic(runs, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every(period: u64, within: &[Range<u64>], count: u64) -> Vec<Range<u64>> {
        (0..count)
            .flat_map(|index| {
                within.iter().map(move |run| index * period + run.start..index * period + run.end)
            })
            .collect()
    }

    #[test]
    fn padding_is_silent() {
        assert_eq!(first_missing(&[1..4, 12..16], 16, 8), None);
        assert_eq!(first_missing(&every(32, &[4..16, 28..32], 9), 9 * 32, 4), None);
        // The copy of a pitched array may end with its last row, or inside that row's padding.
        let rows = every(512, std::slice::from_ref(&(400..512)), 3);
        assert_eq!(first_missing(&rows, 3 * 512 + 400, 4), None);
        assert_eq!(first_missing(&[&rows[..], std::slice::from_ref(&(1936..1940))].concat(), 1940, 4), None);
    }

    #[test]
    fn missing_elements_are_found() {
        for (runs, bytes) in [(0..4, 256), (252..256, 256), (0..256, 256)] {
            assert_eq!(first_missing(&[runs], bytes, 4), Some(0));
        }
        assert_eq!(first_missing(&[1..4, 16..24, 25..28], 32, 4), Some(1));
        assert_eq!(first_missing(&every(8, std::slice::from_ref(&(4..8)), 32), 256, 4), Some(0));
        assert_eq!(first_missing(&every(64, std::slice::from_ref(&(0..4)), 4), 256, 4), Some(0));
        assert_eq!(first_missing(&every(64, std::slice::from_ref(&(60..64)), 2), 256, 4), Some(0));
    }
}
