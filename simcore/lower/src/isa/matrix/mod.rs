//! Lowers the matrix instructions of warps and warpgroups (manual, 9.7.14 and 9.7.15), and the modifiers that they
//! share.

mod mma;
mod transfer;
mod wgmma;
mod wmma;

use ir::matrix::{Accumulator, Element, Operation, Tiling};
use ir::{Cost, Op, Reg};

use crate::{Decoder, Result, Values};

pub fn lower(d: &mut Decoder) -> Result<Cost> {
    d.required_flag("sync")?;
    // The first versions of `wmma` leave out `.aligned`, and ptxas lets `wgmma` do so.
    if !d.flag("aligned") && !matches!(d.opcode(), "wmma" | "wgmma") {
        return Err(d.unsupported());
    }
    let moves = matches!(d.opcode(), "ldmatrix" | "stmatrix") || d.has("load") || d.has("store");
    d.converge(moves);
    match d.opcode() {
        "mma" => mma::lower(d),
        "wmma" => wmma::lower(d),
        "wgmma" => wgmma::lower(d),
        "movmatrix" => transfer::movmatrix(d),
        _ => transfer::load_or_store(d),
    }
}

/// Refuses a combination of modifiers that the manual does not list.
fn allow(d: &Decoder, listed: bool) -> Result {
    if listed { Ok(()) } else { Err(d.unsupported()) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Shape {
    pub const M8N8K4: Self = Self { m: 8, n: 8, k: 4 };

    pub fn parse(name: &str) -> Option<Self> {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        let size = |digits: &str| digits.parse().ok().filter(|size| (1..=256).contains(size));
        Some(Self { m: size(m)?, n: size(n)?, k: size(k)? })
    }

    fn take(d: &mut Decoder) -> Result<Self> {
        d.take(Self::parse).ok_or_else(|| d.unsupported())
    }

    /// Returns the shape's tiling for elements of `bits` bits. It has no chunks if they would not be whole.
    fn tiling(self, bits: usize, sparse: bool) -> Tiling {
        let chunk = 128 << usize::from(sparse);
        let chunks = if (self.k * bits).is_multiple_of(chunk) { self.k * bits / chunk } else { 0 };
        Tiling { m: self.m / 8, n: self.n / 8, chunks }
    }
}

/// Returns whether the next layout is row-major.
fn take_layout(d: &mut Decoder) -> Result<bool> {
    d.required(&[("row", true), ("col", false)])
}

const ACCUMULATORS: &[(&str, Accumulator)] =
    &[("f16", Accumulator::F16), ("f32", Accumulator::F32), ("s32", Accumulator::S32)];

const ELEMENTS: &[(&str, Element)] = &[
    ("f16", Element::F16),
    ("bf16", Element::Bf16),
    ("tf32", Element::Tf32),
    ("e4m3", Element::E4m3),
    ("e5m2", Element::E5m2),
    ("e3m2", Element::E3m2),
    ("e2m3", Element::E2m3),
    ("e2m1", Element::PaddedE2m1),
    ("s8", Element::S8),
    ("u8", Element::U8),
    ("s4", Element::S4),
    ("u4", Element::U4),
    ("b1", Element::B1),
];

fn is_fp8(element: Element) -> bool {
    matches!(element, Element::E4m3 | Element::E5m2)
}

/// Checks that the types of A and B, and of C and D, go together, and takes the modifiers of their arithmetic.
fn take_operation(
    d: &mut Decoder,
    [a, b]: [Element; 2],
    accumulators: [Accumulator; 2],
) -> Result<Operation> {
    use Element::{B1, Bf16, Tf32};
    let is_whole = Element::is_integer;
    let fits = |accumulator| match accumulator {
        Accumulator::S32 => is_whole(a),
        Accumulator::F32 => !is_whole(a),
        Accumulator::F16 => !is_whole(a) && !matches!(a, Bf16 | Tf32),
    };
    let alike = a == b || a.bits() == b.bits() && a.bits() <= 8 && is_whole(a) == is_whole(b);
    allow(d, alike && accumulators.into_iter().all(fits))?;
    Ok(match a {
        B1 => {
            d.required_flag("popc")?;
            d.required(&[("and", Operation::And), ("xor", Operation::Xor)])?
        }
        _ if !is_whole(a) => Operation::Float,
        _ if d.flag("satfinite") => Operation::Saturating,
        _ => Operation::Wrapping,
    })
}

/// Returns the sparsity selector, which says which threads of each four have the metadata.
fn selector(d: &Decoder, index: usize, element: Element, tiling: Tiling) -> Result<usize> {
    let choices = if element.bits() < 16 { 2 } else { 4 } / tiling.chunks;
    match d.immediate(index)? {
        selector if selector < choices as u64 => Ok(selector as usize),
        _ => Err(d.unexpected(format!("the sparsity selector of this shape must be under {choices}"))),
    }
}

fn fragment(d: &mut Decoder, index: usize, registers: usize, bits: u32) -> Result<Values> {
    d.read_vector(d.operand(index)?, registers as u32, bits)
}

/// Emits an operation whose results are the words of the first operand.
fn emit(d: &mut Decoder, op: Op, sources: &[Reg]) -> Result<Cost> {
    let values = d.effect(op, sources);
    d.write_vector(d.operand(0)?, values.len() as u32, 32, false, &values).map(|()| op.cost())
}
