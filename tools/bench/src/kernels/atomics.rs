//! The launches, inputs and host checks of the kernels in patterns.cu that use atomics.
//! A check accepts the result of any order of threads.

use std::iter::successors;

use anyhow::ensure;

use super::Row;
use crate::workload::*;

pub const ROWS: &[Row] = &[
    ("hash_insert", || (threads(1 << 20), hash_insert(1 << 20))),
    ("compact", || (threads(1 << 23), compact(1 << 23))),
    ("label_sums", || (threads(1 << 16), label_sums(1 << 23))),
    ("label_ranges", || (threads(1 << 16), label_ranges(1 << 22))),
    ("bitmaps", || (threads(1 << 21), bitmaps(1 << 21))),
    ("cell_lists", || (threads(1 << 21), cell_lists(1 << 21))),
    ("group_by", || (threads(1 << 22), group_by(1 << 22))),
];

fn sorted(values: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    values
}

/// Each key comes twice on average, and the table ends under half full.
fn hash_insert(n: usize) -> Problem {
    let keys: Vec<_> = below(n / 2, n, 1).iter().map(|&key| hash(key as usize, 2).max(1)).collect();
    let arguments = vec![int(n - 1), buffer(&keys), state(&vec![0u32; n])];
    let mut distinct = sorted(keys);
    distinct.dedup();
    let check = move |bytes: &[u8]| {
        let table = elements::<u32>(bytes);
        let is_found = |&key: &u32| {
            let probes =
                (key.wrapping_mul(2_654_435_761) as usize >> 8..).take(n).map(|slot| table[slot % n]);
            probes.take_while(|&held| held != 0).any(|held| held == key)
        };
        ensure!(distinct.iter().all(is_found), "a key cannot be found");
        ensure!(
            table.iter().filter(|&&held| held != 0).count() == distinct.len(),
            "the table has extra keys"
        );
        Ok(())
    };
    (arguments, Box::new(check))
}

fn compact(n: usize) -> Problem {
    const LIMIT: u32 = 1 << 30;
    let input = words(n, 1);
    let kept = sorted(input.iter().copied().filter(|&value| value < LIMIT));
    let arguments = vec![int(LIMIT as usize), buffer(&input), state(&vec![0u32; 1 + kept.len()])];
    let check = move |bytes: &[u8]| {
        let output = elements::<u32>(bytes);
        ensure!(output[0] as usize == kept.len(), "{} values were kept, not {}", output[0], kept.len());
        ensure!(sorted(output.into_iter().skip(1)) == kept, "the wrong values were kept");
        Ok(())
    };
    (arguments, Box::new(check))
}

fn label_sums(n: usize) -> Problem {
    let (labels, values, mut sums) = (bytes(n, 1), uniform(n, 2), [0.0; 256]);
    labels.iter().zip(&values).for_each(|(&label, &value)| sums[usize::from(label)] += f64::from(value));
    let check = close_to(sums.map(|sum| sum as f32).into(), 1e-5, 0);
    (vec![int(n), buffer(&labels), buffer(&values), zeros(4 * 256)], check)
}

fn label_ranges(n: usize) -> Problem {
    let (labels, values, empty) = (bytes(n, 1), words(n, 2), [[i32::MAX, i32::MIN]; 256]);
    let mut ranges = empty;
    for (&label, value) in labels.iter().zip(&values) {
        let [low, high] = &mut ranges[usize::from(label)];
        (*low, *high) = (value.cast_signed().min(*low), value.cast_signed().max(*high));
    }
    (vec![int(n), buffer(&labels), buffer(&values), state(&empty)], exactly(ranges))
}

fn bitmaps(n: usize) -> Problem {
    let (keys, length) = (below(n, n, 1), n / 32);
    let before = [0, u32::MAX, 0].map(|word| vec![word; length]).concat();
    let mut after = before.clone();
    for key in &keys {
        let (word, bit) = (*key as usize / 32, 1 << (key % 32));
        after[word] |= bit;
        after[length + word] &= !bit;
        after[2 * length + word] ^= bit;
    }
    (vec![int(length), buffer(&keys), state(&before)], exactly(after))
}

fn cell_lists(n: usize) -> Problem {
    let cells = n / 16;
    let cell_of = below(cells, n, 1);
    let arguments = vec![int(cells), buffer(&cell_of), state(&vec![-1i32; cells + n])];
    let check = move |bytes: &[u8]| {
        let (links, mut is_listed) = (elements::<i32>(bytes), vec![false; n]);
        let follow = |at: usize| usize::try_from(links[at]).ok().filter(|&particle| particle < n);
        for cell in 0..cells {
            for particle in successors(follow(cell), |particle| follow(cells + particle)) {
                ensure!(cell_of[particle] as usize == cell && !is_listed[particle], "list {cell} is wrong");
                is_listed[particle] = true;
            }
        }
        ensure!(!is_listed.contains(&false), "a particle is in no list");
        Ok(())
    };
    (arguments, Box::new(check))
}

fn group_by(n: usize) -> Problem {
    const GROUPS: usize = 10_000;
    let (groups, values, empty) = (below(GROUPS, n, 1), words(n, 2), vec![[0u64; 2]; GROUPS]);
    let mut results = empty.clone();
    for (row, (&group, &value)) in (0..).zip(groups.iter().zip(&values)) {
        let [total, largest] = &mut results[group as usize];
        (*total, *largest) = (*total + u64::from(value), (u64::from(value) << 32 | row).max(*largest));
    }
    (vec![buffer(&groups), buffer(&values), state(&empty)], exactly(results))
}
