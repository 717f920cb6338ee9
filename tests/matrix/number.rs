//! Element types, generated values, and dot products in integer arithmetic, as docs/tensor-cores.md describes them.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The bits of the exponent and of the fraction, and the unused ones below them.
    Float(usize, usize, usize),
    Signed,
    Unsigned,
    /// Whole numbers, so that integers can judge each rounding.
    Double,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub name: &'static str,
    pub bits: usize,
    pub kind: Kind,
}

const fn ty(name: &'static str, bits: usize, kind: Kind) -> Type {
    Type { name, bits, kind }
}

pub const F16: Type = ty("f16", 16, Kind::Float(5, 10, 0));
pub const BF16: Type = ty("bf16", 16, Kind::Float(8, 7, 0));
pub const TF32: Type = ty("tf32", 32, Kind::Float(8, 10, 13));
pub const F32: Type = ty("f32", 32, Kind::Float(8, 23, 0));
pub const F64: Type = ty("f64", 64, Kind::Double);
pub const E4M3: Type = ty("e4m3", 8, Kind::Float(4, 3, 0));
pub const E5M2: Type = ty("e5m2", 8, Kind::Float(5, 2, 0));
pub const FP8: [Type; 2] = [E4M3, E5M2];
pub const F8F6F4: [Type; 5] = [
    E4M3,
    E5M2,
    ty("e3m2", 8, Kind::Float(3, 2, 0)),
    ty("e2m3", 8, Kind::Float(2, 3, 0)),
    ty("e2m1", 8, Kind::Float(2, 1, 2)),
];
pub const FP4: Type = ty("e2m1", 4, Kind::Float(2, 1, 0));
pub const INT8: [Type; 2] = [ty("s8", 8, Kind::Signed), ty("u8", 8, Kind::Unsigned)];
pub const INT4: [Type; 2] = [ty("s4", 4, Kind::Signed), ty("u4", 4, Kind::Unsigned)];
pub const S32: Type = ty("s32", 32, Kind::Signed);
pub const B1: Type = ty("b1", 1, Kind::Unsigned);

/// Each type of A with each type of B.
pub fn pairs(types: &[Type]) -> Vec<[Type; 2]> {
    types.iter().flat_map(|&a| types.iter().map(move |&b| [a, b])).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// Near 1, so that all terms count and some bits of them are cut off.
    Ordinary,
    /// Any finite values.
    Wide,
    /// Sums and products that are subnormal.
    Tiny,
    /// Many zeros, and some extremes, infinities and NaNs.
    Edges,
    /// Many zeros and subnormal numbers, and exponents as far apart as the vector code takes.
    Scattered,
    /// Terms on either side of the least exponent that the vector code takes.
    Low,
    /// Terms on either side of the largest exponent that the vector code takes.
    High,
    /// Positive terms with one exponent and nearly the largest significand, whose aligned sums may not fit an i32.
    Full,
}

/// The SplitMix64 generator.
pub struct Random {
    state: u64,
    pub data: Data,
    /// This is 0 or 1 for a whole matrix, and moves its values across a limit.
    level: u64,
}

impl Random {
    pub fn new(data: Data) -> Self {
        Self { state: data as u64, data, level: 0 }
    }

    pub fn bits(&mut self, count: usize) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (x ^ x >> 31) >> (64 - count)
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        (0..count.div_ceil(8)).flat_map(|_| self.bits(64).to_le_bytes()).take(count).collect()
    }

    fn element(&mut self, ty: Type, is_accumulator: bool) -> u64 {
        let (exponent_bits, fraction_bits, padding) = match ty.kind {
            Kind::Float(exponent, fraction, padding) => (exponent, fraction, padding),
            Kind::Double => return ((self.bits(40) as i64 - (1 << 39)) as f64).to_bits(),
            // On either side of where sums wrap or saturate.
            _ if is_accumulator && self.data == Data::Edges => return (1 << 31) - 128 + self.bits(8),
            _ => return self.bits(ty.bits),
        };
        let (top, all) = ((1 << exponent_bits) - 1, (1 << fraction_bits) - 1);
        let fraction = self.bits(fraction_bits);
        let (field, fraction) = match (self.data, self.bits(8)) {
            (Data::Wide, _) => (self.bits(exponent_bits).min(top - u64::from(exponent_bits > 3)), fraction),
            (Data::Tiny, ..100) if is_accumulator => (0, 0),
            (Data::Tiny, _) if is_accumulator => (self.bits(1), fraction >> self.bits(4)),
            (Data::Tiny, _) => (
                if exponent_bits == 8 { 51 } else { 0 } + self.bits(if exponent_bits > 2 { 3 } else { 1 }),
                fraction,
            ),
            (Data::Edges, 0) => (top, 0),
            (Data::Edges, 1) => (top, all),
            (Data::Edges, 2..8) => (top - 1, all),
            (Data::Edges, 8..24) => (0, 1),
            (Data::Edges, 24..160) => (0, 0),
            (Data::Scattered, ..100) => (0, 0),
            (Data::Scattered, ..130) if exponent_bits < 8 || !is_accumulator => (0, fraction >> self.bits(2)),
            (Data::Scattered, _) if exponent_bits == 8 => (100 + self.bits(5), fraction),
            (Data::Scattered, _) => (self.bits(exponent_bits).min(top / 2 + 3).min(top), fraction),
            (Data::Low | Data::High, _) if exponent_bits == 8 && is_accumulator => {
                (if self.data == Data::Low { 20 } else { 239 } + self.bits(3), fraction)
            }
            (Data::Low, _) if exponent_bits == 8 => (self.level + 78 - self.bits(2) * self.bits(3), fraction),
            (Data::High, _) if exponent_bits == 8 => (self.level + 186 - self.bits(3), fraction),
            (Data::Full, _) => {
                let fraction = all - (fraction >> (fraction_bits / 2 + 1)) * self.level;
                return ((top / 2) << fraction_bits | fraction) << padding;
            }
            _ => ((top / 2 + 2).saturating_sub(self.bits(3)).min(top), fraction),
        };
        let code = (self.bits(1) << exponent_bits | field) << fraction_bits | fraction;
        code << padding | if ty == TF32 { self.bits(padding) } else { 0 }
    }

    /// Rows of A, or columns of B.
    pub fn factors(&mut self, ty: Type, lines: usize, length: usize) -> Matrix {
        self.level = self.bits(1);
        (0..lines).map(|_| (0..length).map(|_| self.element(ty, false)).collect()).collect()
    }

    pub fn accumulators(&mut self, ty: Type, rows: usize, columns: usize) -> Matrix {
        (0..rows).map(|_| (0..columns).map(|_| self.element(ty, true)).collect()).collect()
    }
}

pub type Matrix = Vec<Vec<u64>>;

/// `significand * 2^lowest`, aligned by `exponent`. If `special` is not zero, it is the value.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub significand: i128,
    pub lowest: i32,
    pub exponent: i32,
    pub special: f64,
}

impl Term {
    pub fn of(ty: Type, code: u64) -> Self {
        let (exponent_bits, fraction_bits, padding) = match ty.kind {
            Kind::Float(exponent, fraction, padding) => (exponent, fraction, padding),
            Kind::Signed => return Self::whole(((code << (64 - ty.bits)) as i64 >> (64 - ty.bits)).into()),
            Kind::Unsigned => return Self::whole(code.into()),
            Kind::Double => return Self::whole(f64::from_bits(code) as i128),
        };
        let (code, top) = (code >> padding, (1 << exponent_bits) - 1);
        let (field, fraction) = (code >> fraction_bits & top, code & ((1 << fraction_bits) - 1));
        let sign = 1 - 2 * (code >> (exponent_bits + fraction_bits) & 1) as i32;
        let special = match (exponent_bits, fraction) {
            (5.., 0) if field == top => f64::from(sign) * f64::INFINITY,
            (5.., _) | (4, 7) if field == top => f64::NAN,
            _ => 0.0,
        };
        let exponent = field.max(1) as i32 - (top / 2) as i32;
        let significand = i128::from(sign) * i128::from(fraction + (field.min(1) << fraction_bits));
        Self { significand, lowest: exponent - fraction_bits as i32, exponent, special }
    }

    pub fn whole(significand: i128) -> Self {
        Self { significand, ..Self::default() }
    }

    pub fn times(self, other: Self) -> Self {
        let stand_in = |term: Self| if term.special == 0.0 { term.significand as f64 } else { term.special };
        let finite = self.special == 0.0 && other.special == 0.0;
        Self {
            significand: self.significand * other.significand,
            lowest: self.lowest + other.lowest,
            exponent: self.exponent + other.exponent,
            special: if finite { 0.0 } else { stand_in(self) * stand_in(other) },
        }
    }

    /// The term's value in units of 2^lowest, rounded towards zero.
    pub fn in_units(self, lowest: i32) -> i128 {
        let (magnitude, shift) = (self.significand.abs(), (self.lowest - lowest).clamp(-127, 127));
        self.significand.signum() * if shift < 0 { magnitude >> -shift } else { magnitude << shift }
    }

    /// Encodes the term with `kept` bits of fraction. What is too large is an infinity, and a zero is positive.
    pub fn encode(self, ty: Type, kept: i32, nearest: bool) -> u64 {
        let (fraction_bits, least, infinity) =
            if ty == F16 { (10, -14, 0x7c00) } else { (23, -126, 0x7f80_0000) };
        let sign = |negative: bool| u64::from(negative) << (ty.bits - 1);
        if self.special != 0.0 {
            return if self.special.is_nan() { sign(true) - 1 } else { sign(self.special < 0.0) | infinity };
        }
        let Some(width) = self.significand.abs().checked_ilog2() else { return 0 };
        let exponent = (self.lowest + width as i32).max(least);
        let halves =
            Self { significand: self.in_units(exponent - kept - 1), lowest: exponent - kept - 1, ..self };
        let (mut units, is_half) = (halves.significand.abs() / 2, halves.significand % 2 != 0);
        units += i128::from(
            nearest && is_half && (units % 2 == 1 || halves.in_units(self.lowest) != self.significand),
        );
        let magnitude =
            (((exponent - least) as u64) << fraction_bits) + ((units as u64) << (fraction_bits - kept));
        if units == 0 { 0 } else { sign(self.significand < 0) | magnitude.min(infinity) }
    }
}

/// Aligns the terms to the largest exponent, or to `floor`, and keeps `kept` bits below it.
pub fn fuse(terms: impl Iterator<Item = Term> + Clone, kept: i32, floor: i32) -> Term {
    let top =
        terms.clone().filter(|term| term.significand != 0).fold(floor, |top, term| top.max(term.exponent));
    let significand = terms.clone().map(|term| term.in_units(top - kept)).sum();
    Term { significand, lowest: top - kept, exponent: top, special: terms.map(|term| term.special).sum() }
}

/// One instruction's arithmetic on one GPU.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub opcode: &'static str,
    pub types: [Type; 2],
    pub c: Type,
    pub d: Type,
    /// `.satfinite`, `.and.popc`, `.xor.popc`, a rounding mode, or nothing.
    pub modifier: &'static str,
}

impl Arithmetic {
    pub fn product(&self, a: u64, b: u64) -> Term {
        match self.modifier {
            ".xor.popc" => Term::whole((a ^ b).into()),
            _ => Term::of(self.types[0], a).times(Term::of(self.types[1], b)),
        }
    }

    pub fn dot(&self, architecture: u32, a: &[u64], b: &[u64], c: u64) -> u64 {
        self.sum(architecture, &a.iter().zip(b).map(|(&a, &b)| self.product(a, b)).collect::<Vec<_>>(), c)
    }

    pub fn sum(&self, architecture: u32, products: &[Term], c: u64) -> u64 {
        let c = Term::of(self.c, c);
        let wholes = products.iter().map(|product| product.significand);
        if self.c == S32 {
            let sum = c.significand + wholes.sum::<i128>();
            let saturates = self.modifier == ".satfinite";
            return (if saturates { sum.clamp(i32::MIN.into(), i32::MAX.into()) } else { sum } as u32).into();
        } else if self.c == F64 {
            return (wholes.fold(c.significand, |sum, product| self.round_double(sum + product)) as f64)
                .to_bits();
        }
        let (block, kept) = match (architecture, self.opcode, self.types[0].bits) {
            (..90, _, 16) => (8, 24),
            (..90, _, 32) => (4, 24),
            (_, _, 16) => (16, 25),
            (_, "wmma", 32) => (4, 25),
            (_, _, 32) => (8, 25),
            (_, "wgmma", _) => (32, 13),
            _ => (32, 25),
        };
        let ty = if self.c == self.d { self.d } else { F32 };
        let to_nearest = |term: Term, ty| term.encode(ty, if ty == F16 { 10 } else { 23 }, true);
        let step = |c: Term, products: &[Term]| {
            let floor = if ty == F16 && kept > 13 { 4 - kept } else { -108 - kept };
            let sum = fuse(products.iter().copied().chain([c]), kept, floor);
            Term::of(ty, if ty == F16 { to_nearest(sum, ty) } else { sum.encode(ty, kept.min(23), false) })
        };
        // An f16 that is added to f32 sums is first made an f32.
        let c = Term::of(ty, to_nearest(c, ty));
        let sum = if (architecture, self.opcode, self.types[0].bits) == (90, "mma", 8) {
            let part = |first: usize| {
                products.chunks(2).skip(first).step_by(2).flatten().copied().collect::<Vec<_>>()
            };
            fuse([step(step(Term::default(), &part(0)), &part(1)), c].into_iter(), 100, -1000)
        } else {
            products.chunks(block).fold(c, step)
        };
        to_nearest(sum, self.d)
    }

    fn round_double(&self, exact: i128) -> i128 {
        let unit = 1 << exact.abs().max(1).ilog2().saturating_sub(52);
        let (below, above) = (exact.div_euclid(unit) * unit, -(-exact).div_euclid(unit) * unit);
        match self.modifier {
            ".rm" => below,
            ".rp" => above,
            ".rz" => exact / unit * unit,
            _ => exact as f64 as i128,
        }
    }
}
