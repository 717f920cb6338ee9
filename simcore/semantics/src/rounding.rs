//! Rounds in every mode and to every format, without touching the host's rounding mode. It uses Boldo and Melquiond's
//! rounding to odd.
//!
//! Results narrower than f64 are computed in f64, rounded to odd if they are inexact, and then rounded once more.
//! An odd last bit is never mistaken for an exact value or a tie, so the second rounding is right in any mode.

use ir::{Rounding, Type};
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

/// Rounds in one of the modes of IEEE 754.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mode(pub Rounding);

pub const NEAREST: Mode = Mode(Rounding::Nearest);

impl Mode {
    #[inline(always)]
    pub fn to_integer(self, x: f64) -> f64 {
        match self.0 {
            Rounding::Nearest => x.round_ties_even(),
            Rounding::Zero => x.trunc(),
            Rounding::Down => x.floor(),
            Rounding::Up => x.ceil(),
        }
    }

    /// Returns whether a directed mode makes an inexact value of this sign larger in magnitude.
    #[inline(always)]
    fn is_outward(self, negative: bool) -> bool {
        (self.0 == Rounding::Down) & negative | (self.0 == Rounding::Up) & !negative
    }

    /// Corrects the bits of a value that was rounded to nearest, given how its magnitude compares with the exact one.
    #[inline(always)]
    pub fn redirect(self, bits: u64, negative: bool, too_small: bool, too_large: bool) -> u64 {
        let (directed, outward) = (self.0 != Rounding::Nearest, self.is_outward(negative));
        bits.wrapping_add(u64::from(outward & too_small))
            .wrapping_sub(u64::from(directed & !outward & too_large))
    }

    /// Rounds a value that is exact, or has been rounded to odd.
    #[inline(always)]
    pub fn to_f32(self, x: f64) -> f32 {
        let nearest = x as f32;
        let (got, wanted) = (f64::from(nearest).abs(), x.abs());
        f32::from_bits(self.redirect(nearest.to_bits().into(), x < 0.0, got < wanted, got > wanted) as u32)
    }

    /// Computes `a + b`, rounded to odd. The mode decides only the sign of an exact zero.
    #[inline(always)]
    pub fn odd_sum(self, a: f64, b: f64) -> f64 {
        // Knuth's two-sum: `error` is exact, or NaN if the sum is not finite.
        let sum = a + b;
        let b_part = sum - a;
        let error = (a - (sum - b_part)) + (b - b_part);
        let inexact = error.abs() > 0.0;
        let too_large = inexact & ((error < 0.0) != (sum < 0.0));
        let zero_sign =
            if (sum == 0.0) & (self.0 == Rounding::Down) { (a.to_bits() | b.to_bits()) & 1 << 63 } else { 0 };
        f64::from_bits(sum.to_bits().wrapping_sub(too_large.into()) | u64::from(inexact) | zero_sign)
    }

    /// Does an f64 operation in software.
    pub fn soft<const N: usize>(
        self,
        operands: [f64; N],
        operation: impl Fn([Double; N], Round) -> rustc_apfloat::StatusAnd<Double>,
    ) -> f64 {
        let round = match self.0 {
            Rounding::Nearest => Round::NearestTiesToEven,
            Rounding::Zero => Round::TowardZero,
            Rounding::Down => Round::TowardNegative,
            Rounding::Up => Round::TowardPositive,
        };
        let operands = operands.map(|operand| Double::from_bits(operand.to_bits().into()));
        f64::from_bits(operation(operands, round).value.to_bits() as u64)
    }

    pub fn sqrt(self, x: f64) -> f64 {
        // Scaling is exact, and keeps the residual from underflowing.
        let scale = if x < 1.0 { power_of_two(256) } else { 1.0 };
        let scaled = x * scale * scale;
        let root = scaled.sqrt();
        let excess = root.mul_add(root, -scaled);
        f64::from_bits(self.redirect(root.to_bits(), false, excess < 0.0, excess > 0.0)) / scale
    }

    pub fn integer_to_f64(self, value: i128) -> f64 {
        let nearest = value as f64;
        let (got, wanted) = ((nearest as i128).abs(), value.abs());
        f64::from_bits(self.redirect(nearest.to_bits(), value < 0, got < wanted, got > wanted))
    }
}

pub fn integer_to_odd(value: i128) -> f64 {
    let truncated = Mode(Rounding::Zero).integer_to_f64(value);
    f64::from_bits(truncated.to_bits() | u64::from(truncated as i128 != value))
}

#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits((exponent.wrapping_add(1023) as u64) << 52)
}

/// Returns the low 32 bits of a whole number under 2^51 in magnitude. Unlike a cast, it vectorises.
#[inline(always)]
pub fn low_bits(whole: f64) -> u32 {
    (whole + 1.5 * power_of_two(52)).to_bits() as u32
}

/// A narrow binary format. [`Format::decode`] and [`Format::encode`] take it to have infinities and NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

impl Format {
    pub const F16: Self = Self::new(5, 10);
    pub const BF16: Self = Self::new(8, 7);

    /// Returns the format of a 16-bit float, or of each of a pair.
    pub fn of(ty: Type) -> Self {
        if matches!(ty, Type::F16 | Type::F16x2) { Self::F16 } else { Self::BF16 }
    }

    pub const fn new(exponent_bits: u32, fraction_bits: u32) -> Self {
        Self { exponent_bits, fraction_bits }
    }

    #[inline(always)]
    pub fn sign_bit(self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    #[inline(always)]
    fn infinity(self) -> u32 {
        self.sign_bit() - (1 << self.fraction_bits)
    }

    /// Returns the exponent of the least normal number.
    #[inline(always)]
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    pub fn greatest(self) -> f64 {
        self.decode(self.infinity() - 1)
    }

    /// Makes a subnormal number a zero of its sign.
    #[inline(always)]
    pub fn flush(self, bits: u32) -> u32 {
        if bits & self.infinity() == 0 { bits & self.sign_bit() } else { bits }
    }

    /// Returns the value of bits without a sign, read as a finite number.
    #[inline(always)]
    pub fn magnitude(self, bits: u32) -> f64 {
        let steps = (bits >> self.fraction_bits).max(1) - 1;
        let significand = f64::from((bits - (steps << self.fraction_bits)) as i32);
        significand * power_of_two(steps as i32 + self.least_exponent() - self.fraction_bits as i32)
    }

    /// Returns the inverse of [`Format::magnitude`], with no upper limit. `round` makes a signed significand whole.
    #[inline(always)]
    pub fn quantise(self, x: f64, round: impl Fn(f64) -> f64) -> u32 {
        let exponent = (x.to_bits() >> 52 & 0x7ff) as i32 - 1023;
        let exponent = exponent.max(self.least_exponent()).min(256);
        let significand = round(x * power_of_two(self.fraction_bits as i32 - exponent)).abs();
        // The leading bit of the significand, and any carry out of it, add to the exponent's field.
        let steps = (exponent - self.least_exponent()) as u32;
        (steps << self.fraction_bits).wrapping_add(low_bits(significand) & 0x00ff_ffff)
    }

    /// Decodes a value, and ignores the bits above the format's.
    #[inline(always)]
    pub fn decode(self, bits: u32) -> f64 {
        let magnitude = bits & (self.sign_bit() - 1);
        let finite = self.magnitude(magnitude);
        let special = if magnitude == self.infinity() { f64::INFINITY } else { f64::NAN };
        let value = if magnitude < self.infinity() { finite } else { special };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    /// Rounds a value that is exact, or has been rounded to odd. A NaN becomes the canonical one.
    #[inline(always)]
    pub fn encode(self, x: f64, rounding: Mode) -> u32 {
        let magnitude = self.quantise(
            x,
            #[inline(always)]
            |significand| rounding.to_integer(significand),
        );
        let overflows = rounding == NEAREST || rounding.is_outward(x < 0.0) || x.is_infinite();
        let magnitude = magnitude.min(self.infinity() - u32::from(!overflows));
        let sign = if x.is_sign_negative() { self.sign_bit() } else { 0 };
        if x.is_nan() { self.sign_bit() - 1 } else { sign | magnitude }
    }
}
