//! The launches, inputs and host checks of precision.cu.

use bytemuck::Pod;
use half::{bf16, f16};

use super::Row;
use crate::workload::*;

const THREADS: u32 = 1 << 16;
const STEPS: usize = 512;

pub const ROWS: &[Row] = &[
    ("filter_f32", || (threads(THREADS), filter(1, |x| x))),
    ("filter_f16", || (threads(THREADS), filter(1, f16::from_f32))),
    ("filter_f16x2", || (threads(THREADS), filter(2, f16::from_f32))),
    ("filter_bf16", || (threads(THREADS), filter(1, bf16::from_f32))),
    ("filter_bf16x2", || (threads(THREADS), filter(2, bf16::from_f32))),
];

/// The host rounds after each operation, as the kernel does. Inputs repeat, to keep that cheap.
fn filter<T: Pod + Into<f32> + Into<f64>>(values_per_thread: usize, narrow: fn(f32) -> T) -> Problem {
    const PERIOD: usize = 251;
    let n = THREADS as usize * values_per_thread;
    let round = |x: f32| -> f32 { narrow(x).into() };
    let [decays, inputs] =
        [1, 2].map(|seed| uniform(PERIOD, seed).iter().map(|x| round(0.5 + 0.25 * x)).collect::<Vec<_>>());
    let outputs = decays.iter().zip(&inputs).map(|(&decay, &input)| {
        let step = |(x, y): (f32, f32), _| {
            let x = round(x.mul_add(decay, input));
            (x, round(round(y + x).mul_add(decay, round(x * input))))
        };
        (0..STEPS).fold((input, input), step).1
    });
    let repeated = |values: &[f32]| values.iter().map(|&x| narrow(x)).cycle().take(n).collect::<Vec<_>>();
    let check = close_to(repeated(&outputs.collect::<Vec<_>>()), 1e-4, 0);
    (
        vec![int(STEPS), buffer(&repeated(&decays)), buffer(&repeated(&inputs)), zeros(n * size_of::<T>())],
        check,
    )
}
