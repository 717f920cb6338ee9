//! What a launch is given and how its output is judged, with the helpers that build both.

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, pod_read_unaligned};
use cuda_sim_tests::driver::Geometry;

pub enum Argument {
    Scalar([u8; 4]),
    Buffer(Vec<u8>),
    /// A buffer that is restored before each launch, since the kernel's work depends on what it writes there.
    State(Vec<u8>),
    /// A square image of f32 texels, which is sampled bilinearly with clamped edges.
    Image {
        side: usize,
        texels: Vec<f32>,
    },
}

pub type Check = Box<dyn Fn(&[u8]) -> Result<()>>;

pub type Problem = (Vec<Argument>, Check);

pub struct Workload {
    pub geometry: Geometry,
    /// The kernel's arguments, of which the last is the output.
    pub arguments: Vec<Argument>,
    /// Judges the output of the first launch. Some kernels accumulate, so later ones differ.
    pub check: Check,
}

/// `n` threads, in blocks of 256.
pub fn threads(n: u32) -> Geometry {
    Geometry::linear(n / 256, 256)
}

pub fn square(side: u32, [x, y]: [u32; 2]) -> Geometry {
    Geometry { grid: [side / x, side / y, 1], block: [x, y, 1], shared_bytes: 0 }
}

/// MurmurHash3's finaliser, applied to a counter.
pub fn hash(i: usize, seed: u32) -> u32 {
    let mut x = (i as u32).wrapping_add(seed.wrapping_mul(0x9e37_79b9));
    x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
    x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
    x ^ x >> 16
}

pub fn words(n: usize, seed: u32) -> Vec<u32> {
    (0..n).map(|i| hash(i, seed)).collect()
}

/// Integers in [0, `limit`).
pub fn below(limit: usize, n: usize, seed: u32) -> Vec<u32> {
    (0..n).map(|i| hash(i, seed) % limit as u32).collect()
}

pub fn bytes(n: usize, seed: u32) -> Vec<u8> {
    (0..n).map(|i| hash(i, seed) as u8).collect()
}

/// Floats in [0, 1).
pub fn uniform(n: usize, seed: u32) -> Vec<f32> {
    (0..n).map(|i| (hash(i, seed) >> 8) as f32 / (1 << 24) as f32).collect()
}

pub fn int(value: usize) -> Argument {
    Argument::Scalar((value as i32).to_le_bytes())
}

pub fn float(value: f32) -> Argument {
    Argument::Scalar(value.to_le_bytes())
}

pub fn state<T: Pod>(values: &[T]) -> Argument {
    Argument::State(cast_slice(values).into())
}

pub fn buffer<T: Pod>(values: &[T]) -> Argument {
    Argument::Buffer(cast_slice(values).into())
}

pub fn zeros(bytes: usize) -> Argument {
    Argument::Buffer(vec![0; bytes])
}

/// All but `outliers` elements must be within `tolerance` of the largest expected magnitude.
pub fn close_to<T: Pod + Into<f64>>(expected: Vec<T>, tolerance: f64, outliers: usize) -> Check {
    Box::new(move |bytes| {
        ensure!(bytes.len() == size_of_val(&expected[..]), "the output has the wrong size");
        let limit = tolerance * expected.iter().map(|&value| value.into().abs()).fold(0.0, f64::max);
        let got = bytes.chunks_exact(size_of::<T>()).map(pod_read_unaligned::<T>);
        let right = got.zip(&expected).filter(|&(got, &wanted)| (got.into() - wanted.into()).abs() <= limit);
        let wrong = expected.len() - right.count();
        ensure!(wrong <= outliers, "{wrong} of {} results are wrong", expected.len());
        Ok(())
    })
}

/// Compilers fuse multiplies and adds differently, so floats are not compared exactly.
pub fn floats(expected: impl Iterator<Item = f32>) -> Check {
    close_to(expected.collect(), 1e-4, 0)
}

/// The output must be these values, bit for bit.
pub fn exactly<T: Pod + PartialEq>(expected: impl IntoIterator<Item = T>) -> Check {
    let expected: Vec<_> = expected.into_iter().collect();
    Box::new(move |bytes| {
        ensure!(bytes.len() == size_of_val(&expected[..]), "the output has the wrong size");
        let wrong = elements::<T>(bytes).iter().zip(&expected).filter(|(got, wanted)| got != wanted).count();
        ensure!(wrong == 0, "{wrong} of {} results are wrong", expected.len());
        Ok(())
    })
}

pub fn elements<T: Pod>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(pod_read_unaligned).collect()
}
