//! Which element of a matrix is a thread's `i`th (manual, 9.7.14.5.2 to 13), and the metadata of a sparse A.

use crate::kernel::{Fragment, Kernel};
use crate::number::{Data, Matrix, Random};

/// The manual's `groupID` plus 16 rows for each warp before, and its `threadID_in_group`.
fn group_and_member(thread: usize) -> (usize, usize) {
    (thread / 32 * 16 + thread % 32 / 4, thread % 4)
}

pub fn a_fragment(kernel: &Kernel, bits: usize, rows: &Matrix) -> Fragment {
    let run = (32 / bits).max(1);
    kernel.pack(rows.len() * rows[0].len() / kernel.threads, bits, |thread, i| {
        let (group, member) = group_and_member(thread);
        rows[group + i / run % 2 * 8][member * run + i % run + i / (2 * run) * 4 * run]
    })
}

pub fn b_fragment(kernel: &Kernel, bits: usize, columns: &Matrix) -> Fragment {
    let run = (32 / bits).max(1);
    kernel.pack(columns[0].len() / 4, bits, |lane, i| {
        columns[lane / 4][lane % 4 * run + i % run + i / run * 4 * run]
    })
}

pub fn accumulator_fragment(kernel: &Kernel, bits: usize, rows: &Matrix) -> Fragment {
    kernel.pack(rows.len() * rows[0].len() / kernel.threads, bits, |thread, i| {
        let (group, member) = group_and_member(thread);
        rows[group + (i & 2) * 4][i / 4 * 8 + member * 2 + (i & 1)]
    })
}

/// Where the stored elements of A are.
pub struct Sparsity {
    /// The columns that are stored, for each row.
    pub columns: Vec<Vec<usize>>,
    pub metadata: Fragment,
}

impl Sparsity {
    pub fn dense(rows: usize, k: usize) -> Self {
        Self { columns: vec![(0..k).collect(); rows], metadata: Vec::new() }
    }

    /// How many values the selector may have.
    pub fn selectors(bits: usize, k: usize) -> usize {
        (if bits >= 16 { 1024 } else { 512 }) / (bits * k)
    }

    /// The manual has this layout only in figures. It is as in CuTe's traits.
    pub fn new(
        kernel: &Kernel,
        random: &mut Random,
        bits: usize,
        k: usize,
        selector: usize,
        ordered: bool,
    ) -> Self {
        let mut metadata: Vec<_> = (0..kernel.threads).map(|_| random.bits(32)).collect();
        let first_member = selector * 4 / Self::selectors(bits, k);
        // Four bits describe this many columns.
        let width = match bits {
            32 => 2,
            4 => 8,
            _ => 4,
        };
        let mut columns = vec![Vec::new(); kernel.threads / 2];
        for (row, columns) in columns.iter_mut().enumerate() {
            for index in 0..k / width {
                let choices: &[usize] = if bits == 32 {
                    &[0b0100, 0b1110]
                } else {
                    &[0b0100, 0b1000, 0b1001, 0b1100, 0b1101, 0b1110]
                };
                let mut code = choices[random.bits(16) as usize % choices.len()];
                if !ordered && bits != 32 && random.data == Data::Wide {
                    code = code >> 2 | code << 2 & 0xf;
                }
                let (low, high) = (code & 3, code >> 2);
                let kept = match bits {
                    32 => vec![usize::from(code == 0b1110)],
                    4 => vec![2 * low, 2 * low + 1, 2 * high, 2 * high + 1],
                    _ => vec![low, high],
                };
                columns.extend(kept.into_iter().map(|column| index * width + column));
                let lower = row % 16 / 8;
                let (member, bit) = if bits >= 16 {
                    (index / 4, 16 * lower + index % 4 * 4)
                } else {
                    (index / 8 * 2 + lower, index % 8 * 4)
                };
                let word = &mut metadata[row / 16 * 32 + row % 8 * 4 + first_member + member];
                *word = *word & !(0xf << bit) | (code as u64) << bit;
            }
        }
        Self { columns, metadata: vec![metadata] }
    }
}

pub fn matrix(rows: usize, columns: usize, element: impl Fn(usize, usize) -> u64) -> Matrix {
    (0..rows).map(|row| (0..columns).map(|column| element(row, column)).collect()).collect()
}
