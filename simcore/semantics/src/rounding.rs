//! Rounds in every mode and to every format, without touching the host's rounding mode. It uses Boldo and Melquiond's
//! rounding to odd.
//!
//! Results narrower than f64 are computed in f64, rounded to odd if they are inexact, and then rounded once more.
//! An odd last bit is never mistaken for an exact value or a tie, so the second rounding is right in any mode.
//! A result as wide as the host's is rounded to nearest, and then moved by one place as the sign of its error demands.

use std::ops::{Add, Neg, Sub};

use ir::Rounding;
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

/// Rounds in one of the modes of IEEE 754.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mode(pub Rounding);

pub const NEAREST: Mode = Mode(Rounding::Nearest);

impl Mode {
    /// Returns whether a directed mode makes an inexact value of this sign larger in magnitude.
    #[inline(always)]
    pub fn is_outward(self, negative: bool) -> bool {
        (self.0 == Rounding::Down) & negative | (self.0 == Rounding::Up) & !negative
    }

    /// Corrects a value that was rounded to nearest. `error` has the sign of the exact value less that one, and is zero
    /// or NaN if they are equal.
    #[inline(always)]
    pub fn redirect<T: Binary>(self, nearest: T, error: T) -> T {
        let negative = nearest.is_sign_negative();
        let (inexact, too_large) = (error.abs() > T::ZERO, error.is_sign_negative() != negative);
        let (directed, outward) = (self.0 != Rounding::Nearest, self.is_outward(negative));
        nearest.step(inexact & !too_large & outward, inexact & too_large & directed & !outward)
    }

    /// Gives the zero that is the exact sum of two terms its sign, and leaves any other sum as it is.
    #[inline(always)]
    pub fn sign_zero<T: Binary>(self, sum: T, a: T, b: T) -> T {
        let is_negative = (self.0 == Rounding::Down) & (a.is_sign_negative() | b.is_sign_negative());
        if (sum == T::ZERO) & is_negative { -T::ZERO } else { sum }
    }

    #[inline(always)]
    pub fn sum<T: Binary>(self, a: T, b: T) -> T {
        // Dekker's two-sum needs the larger term first. Unlike Knuth's, it has the right sign after an overflow.
        let (large, small) = if a.abs() < b.abs() { (b, a) } else { (a, b) };
        let sum = a + b;
        self.sign_zero(self.redirect(sum, small - (sum - large)), a, b)
    }

    /// Rounds a value that is exact, or has been rounded to odd.
    #[inline(always)]
    pub fn to_f32(self, x: f64) -> f32 {
        let nearest = x as f32;
        let (got, wanted) = (f64::from(nearest).abs(), x.abs());
        let (directed, outward) = (self.0 != Rounding::Nearest, self.is_outward(nearest.is_sign_negative()));
        nearest.step((got < wanted) & outward, (got > wanted) & directed & !outward)
    }

    /// Computes `a + b`, rounded to odd. The mode decides only the sign of an exact zero.
    #[inline(always)]
    pub fn odd_sum(self, a: f64, b: f64) -> f64 {
        self.sign_zero(odd_sum(a, b), a, b)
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
}

/// The host's two types of float.
pub trait Binary: Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Neg<Output = Self> {
    const ZERO: Self;

    fn abs(self) -> Self;

    fn is_sign_negative(self) -> bool;

    /// Moves one place away from zero, or toward it, or not at all.
    fn step(self, outward: bool, inward: bool) -> Self;

    /// Rounds to odd a nearest value whose error is not zero.
    fn to_odd(self, error: Self) -> Self;
}

macro_rules! binary {
    ($($ty:ty),*) => {$(
        impl Binary for $ty {
            const ZERO: Self = 0.0;

            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn is_sign_negative(self) -> bool {
                self.is_sign_negative()
            }

            #[inline(always)]
            fn step(self, outward: bool, inward: bool) -> Self {
                Self::from_bits(self.to_bits().wrapping_add(outward.into()).wrapping_sub(inward.into()))
            }

            #[inline(always)]
            fn to_odd(self, error: Self) -> Self {
                let too_large = (self.to_bits() ^ error.to_bits()) >> (8 * size_of::<Self>() - 1);
                Self::from_bits(self.to_bits().wrapping_sub(too_large) | 1)
            }
        }
    )*};
}

binary!(f32, f64);

/// Returns the nearest sum and its exact error, which is NaN if the sum is not finite (Knuth's two-sum).
#[inline(always)]
pub fn two_sum<T: Binary>(a: T, b: T) -> (T, T) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// Computes `a + b`, rounded to odd.
#[inline(always)]
pub fn odd_sum<T: Binary>(a: T, b: T) -> T {
    let (sum, error) = two_sum(a, b);
    if error.abs() > T::ZERO { sum.to_odd(error) } else { sum }
}

/// Rounds to odd, so that the result can be rounded again to a narrower format.
#[inline(always)]
pub fn to_odd_f32(x: f64) -> f32 {
    let nearest = x as f32;
    let (got, wanted) = (f64::from(nearest).abs(), x.abs());
    f32::from_bits(nearest.step(false, got > wanted).to_bits() | u32::from(got != wanted))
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
