//! The kernels' launches and inputs, and the sequential code that checks their outputs.

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, pod_read_unaligned};
use clap::ValueEnum;
use cuda_sim_tests::driver::Geometry;
use half::f16;
use half::slice::HalfFloatSliceExt;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Kernel {
    Saxpy,
    Sgemm,
    Reduce,
    Mandelbrot,
    Nbody,
    Histogram,
    Stencil,
    Spmv,
    PotentialF64,
    WarpScan,
    #[value(name = "stencil_8x32")]
    Stencil8x32,
    MmaGemm,
}

pub enum Argument {
    Scalar([u8; 4]),
    Buffer(Vec<u8>),
}

type Check = Box<dyn Fn(&[u8]) -> Result<()>>;

pub struct Workload {
    pub entry: String,
    pub geometry: Geometry,
    /// The kernel's arguments, of which the last is the output.
    pub arguments: Vec<Argument>,
    /// Judges the output of the first launch. Some kernels accumulate, so later ones differ.
    pub check: Check,
}

impl Kernel {
    pub fn name(self) -> String {
        self.to_possible_value().map_or_else(String::new, |value| value.get_name().into())
    }

    /// Whether it is one of the eight whose geometric mean is the headline figure.
    pub fn is_core(self) -> bool {
        !matches!(self, Self::PotentialF64 | Self::WarpScan | Self::Stencil8x32 | Self::MmaGemm)
    }

    /// OpenCL has no tensor cores.
    pub fn has_peers(self) -> bool {
        self != Self::MmaGemm
    }

    pub fn workload(self) -> Workload {
        let (geometry, (arguments, check)) = match self {
            Self::Saxpy => (Geometry::linear(1 << 18, 256), saxpy(1 << 26)),
            Self::Sgemm => (square(512, [16, 16]), sgemm(512)),
            Self::Reduce => (Geometry::linear(1 << 16, 256), reduce(1 << 24)),
            Self::Mandelbrot => (square(1024, [16, 16]), mandelbrot(1024, 256)),
            Self::Nbody => (Geometry::linear(32, 256), nbody(8192)),
            Self::Histogram => (Geometry::linear(1024, 256), histogram(1 << 24)),
            Self::Stencil => (square(8192, [32, 8]), stencil(8192)),
            Self::Spmv => (Geometry::linear(4096, 256), spmv(1 << 20)),
            Self::PotentialF64 => (Geometry::linear(16, 256), potential(4096)),
            Self::WarpScan => (Geometry::linear(1 << 15, 256), warp_scan(1 << 23)),
            Self::Stencil8x32 => (square(8192, [8, 32]), stencil(8192)),
            Self::MmaGemm => (Geometry { block: [128, 1, 1], ..square(512, [64, 64]) }, mma_gemm(512)),
        };
        let entry = if self == Self::Stencil8x32 { Self::Stencil } else { self }.name();
        Workload { entry, geometry, arguments, check }
    }
}

fn square(side: u32, [x, y]: [u32; 2]) -> Geometry {
    Geometry { grid: [side / x, side / y, 1], block: [x, y, 1], shared_bytes: 0 }
}

/// MurmurHash3's finaliser, applied to a counter.
pub fn hash(i: usize, seed: u32) -> u32 {
    let mut x = (i as u32).wrapping_add(seed.wrapping_mul(0x9e37_79b9));
    x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
    x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
    x ^ x >> 16
}

/// Floats in [0, 1).
fn uniform(n: usize, seed: u32) -> Vec<f32> {
    (0..n).map(|i| (hash(i, seed) >> 8) as f32 / (1 << 24) as f32).collect()
}

fn int(value: usize) -> Argument {
    Argument::Scalar((value as i32).to_le_bytes())
}

fn buffer<T: Pod>(values: &[T]) -> Argument {
    Argument::Buffer(cast_slice(values).into())
}

fn zeros(bytes: usize) -> Argument {
    Argument::Buffer(vec![0; bytes])
}

/// All but `outliers` elements must be within `tolerance` of the largest expected magnitude.
fn close_to<T: Pod + Into<f64>>(expected: Vec<T>, tolerance: f64, outliers: usize) -> Check {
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
fn floats(expected: impl Iterator<Item = f32>) -> Check {
    close_to(expected.collect(), 1e-4, 0)
}

type Problem = (Vec<Argument>, Check);

fn saxpy(n: usize) -> Problem {
    let (x, y) = (uniform(n, 1), uniform(n, 2));
    let check = floats(x.iter().zip(&y).map(|(x, y)| 2.0 * x + y));
    (vec![int(n), Argument::Scalar(2f32.to_le_bytes()), buffer(&x), buffer(&y)], check)
}

fn sgemm(n: usize) -> Problem {
    let (a, b) = (uniform(n * n, 1), uniform(n * n, 2));
    let check = floats((0..n * n).map(|i| (0..n).map(|k| a[i / n * n + k] * b[k * n + i % n]).sum()));
    (vec![int(n), buffer(&a), buffer(&b), zeros(4 * n * n)], check)
}

fn mma_gemm(n: usize) -> Problem {
    let [a, b] = [1, 2].map(|seed| uniform(n * n, seed).into_iter().map(f16::from_f32).collect::<Vec<_>>());
    let [x, y] = [&a, &b].map(|halves| halves.to_f32_vec());
    let check = floats((0..n * n).map(|i| (0..n).map(|k| x[i / n * n + k] * y[k * n + i % n]).sum()));
    let [a, b] = [&a, &b].map(|halves| buffer(halves.reinterpret_cast()));
    (vec![int(n), a, b, zeros(4 * n * n)], check)
}

fn reduce(n: usize) -> Problem {
    let input = uniform(n, 1);
    (
        vec![int(n), buffer(&input), zeros(4 * n / 256)],
        floats(input.chunks(256).map(|block| block.iter().sum())),
    )
}

fn mandelbrot(side: usize, limit: usize) -> Problem {
    let escape = |i: usize| {
        let scaled = |pixel: usize| 3.0 * pixel as f32 / side as f32;
        let (cx, cy) = (scaled(i % side) - 2.0, scaled(i / side) - 1.5);
        let orbit =
            std::iter::successors(Some((0.0, 0.0)), |&(x, y)| Some((x * x - y * y + cx, 2.0 * x * y + cy)));
        orbit.take(limit).take_while(|(x, y)| x * x + y * y <= 4.0).count() as i32
    };
    let pixels = side * side;
    (
        vec![int(side), int(side), int(limit), zeros(4 * pixels)],
        close_to((0..pixels).map(escape).collect(), 0.0, pixels / 500),
    )
}

fn nbody(n: usize) -> Problem {
    let bodies = uniform(4 * n, 1);
    let acceleration = |body: &[f32]| {
        bodies.chunks_exact(4).fold([0.0; 4], |[x, y, z, _], other| {
            let [dx, dy, dz] = [0, 1, 2].map(|axis| other[axis] - body[axis]);
            let scale = other[3] / (dx * dx + dy * dy + dz * dz + 0.01).sqrt().powi(3);
            [x + dx * scale, y + dy * scale, z + dz * scale, 0.0]
        })
    };
    (vec![int(n), buffer(&bodies), zeros(16 * n)], floats(bodies.chunks_exact(4).flat_map(acceleration)))
}

fn histogram(n: usize) -> Problem {
    let data: Vec<u8> = (0..n).map(|i| (hash(i, 1) >> 24) as u8).collect();
    let mut bins = vec![0u32; 256];
    data.iter().for_each(|&byte| bins[usize::from(byte)] += 1);
    (vec![int(n), buffer(&data), zeros(4 * 256)], close_to(bins, 0.0, 0))
}

fn stencil(side: usize) -> Problem {
    let input = uniform(side * side, 1);
    let average = |i: usize| match [i % side, i / side].iter().all(|at| (1..side - 1).contains(at)) {
        true => 0.2 * (input[i] + input[i - 1] + input[i + 1] + input[i - side] + input[i + side]),
        false => 0.0,
    };
    (
        vec![int(side), int(side), buffer(&input), zeros(4 * side * side)],
        floats((0..side * side).map(average)),
    )
}

fn spmv(rows: usize) -> Problem {
    const COLUMNS: u32 = 65536;
    let mut starts = vec![0];
    (0..rows).for_each(|row| starts.push(starts[row] + 1 + hash(row, 1) % 31));
    let entries = starts[rows] as usize;
    let columns: Vec<u32> = (0..entries).map(|j| hash(j, 2) % COLUMNS).collect();
    let (values, x) = (uniform(entries, 3), uniform(COLUMNS as usize, 4));
    let dot =
        |row: &[u32]| (row[0] as usize..row[1] as usize).map(|j| values[j] * x[columns[j] as usize]).sum();
    let check = floats(starts.windows(2).map(dot));
    (vec![int(rows), buffer(&starts), buffer(&columns), buffer(&values), buffer(&x), zeros(4 * rows)], check)
}

fn potential(n: usize) -> Problem {
    let bodies: Vec<f64> = uniform(4 * n, 1).into_iter().map(f64::from).collect();
    let at = |body: &[f64]| {
        let square = |other: &[f64]| (0..3).map(|axis| (other[axis] - body[axis]).powi(2)).sum::<f64>();
        bodies.chunks_exact(4).map(|other| other[3] / (square(other) + 0.01).sqrt()).sum::<f64>()
    };
    (
        vec![int(n), buffer(&bodies), zeros(8 * n)],
        close_to(bodies.chunks_exact(4).map(at).collect(), 1e-12, 0),
    )
}

fn warp_scan(n: usize) -> Problem {
    let input = uniform(n, 1);
    (vec![buffer(&input), zeros(4 * n)], floats((0..n).map(|i| input[i / 32 * 32..=i].iter().sum())))
}
