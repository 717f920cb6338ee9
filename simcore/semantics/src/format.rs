//! Converts between f32 and the floats of 4 to 16 bits (manual, 5.2.3). A format is data and nothing branches on it, so
//! one loop over lanes serves them all.

use ir::{NarrowType, Type};

use crate::rounding::{Mode, NEAREST};

const SIGN: u32 = 1 << 31;

/// A binary format whose values are all values of an f32.
#[derive(Clone, Copy)]
pub struct Format {
    /// The number of bits by which the fraction is shorter than an f32's.
    dropped_bits: u32,
    sign_position: u32,
    /// The least normal number, as the bits of an f32.
    least_normal: u32,
    /// The code of the greatest finite value. Above it come an infinity and NaNs, as far as there is room.
    greatest: u32,
    has_infinity: bool,
}

impl Format {
    pub const F16: Self = Self::new(5, 10, 0x7bff);
    pub const BF16: Self = Self::new(8, 7, 0x7f7f);

    const fn new(exponent_bits: u32, fraction_bits: u32, greatest: u32) -> Self {
        Self {
            dropped_bits: 23 - fraction_bits,
            sign_position: exponent_bits + fraction_bits,
            least_normal: (129 - (1 << (exponent_bits - 1))) << 23,
            greatest,
            has_infinity: exponent_bits >= 5,
        }
    }

    /// Returns the format of a 16-bit float, or of each of a pair.
    pub fn of(ty: Type) -> Self {
        if matches!(ty, Type::F16 | Type::F16x2) { Self::F16 } else { Self::BF16 }
    }

    /// Returns the format of a packed type's elements, if they are floats with a sign and a fraction.
    pub fn of_element(ty: NarrowType) -> Option<Self> {
        Some(match ty {
            NarrowType::F16 => Self::F16,
            NarrowType::Bf16 => Self::BF16,
            NarrowType::E5m2 => Self::new(5, 2, 0x7b),
            NarrowType::E4m3 => Self::new(4, 3, 0x7e),
            NarrowType::E3m2 => Self::new(3, 2, 0x1f),
            NarrowType::E2m3 => Self::new(2, 3, 0x1f),
            NarrowType::E2m1 => Self::new(2, 1, 0x7),
            NarrowType::Ue8m0 | NarrowType::S2f6 => return None,
        })
    }

    /// Returns the code of the infinity, which is also the mask of the exponent.
    #[inline(always)]
    pub fn infinity(self) -> u32 {
        self.greatest + 1
    }

    /// Returns the canonical NaN, which is also the mask of all but the sign.
    #[inline(always)]
    fn nan(self) -> u32 {
        (1 << self.sign_position) - 1
    }

    /// Decodes a value, and ignores the bits above the format's.
    #[inline(always)]
    pub fn decode(self, code: u32) -> f32 {
        let magnitude = code & self.nan();
        let aligned = magnitude << self.dropped_bits;
        // A subnormal number is given a leading one, whose value is then taken away.
        let raised = aligned + self.least_normal;
        let subnormal = f32::from_bits(raised) - f32::from_bits(self.least_normal);
        let finite = if aligned < 1 << 23 { subnormal.to_bits() } else { raised - (1 << 23) };
        let special =
            if (magnitude == self.infinity()) & self.has_infinity { f32::INFINITY } else { f32::NAN };
        let bits = if magnitude <= self.greatest { finite } else { special.to_bits() };
        f32::from_bits(bits | code << (31 - self.sign_position) & SIGN)
    }

    /// Returns the code of a magnitude, with no upper limit, as a number with a binary point. The second result is the
    /// count of bits after the point.
    #[inline(always)]
    fn unrounded(self, x: f32) -> (u32, u32) {
        let magnitude = x.to_bits() & !SIGN;
        let exponent = (magnitude & 0x7f80_0000).max(1 << 23).min(self.least_normal);
        (magnitude - (exponent - (1 << 23)), self.dropped_bits + ((self.least_normal - exponent) >> 23))
    }

    #[inline(always)]
    fn finish(self, x: f32, magnitude: u32, may_be_infinite: bool) -> u32 {
        let sign = (x.to_bits() & SIGN) >> (31 - self.sign_position);
        if x.is_nan() { self.nan() } else { sign | magnitude.min(self.greatest + u32::from(may_be_infinite)) }
    }

    /// Rounds a value that is exact, or has been rounded to odd. A NaN becomes the canonical one.
    #[inline(always)]
    pub fn encode(self, x: f32, rounding: Mode, satfinite: bool) -> u32 {
        let (code, point) = self.unrounded(x);
        let point = point.min(31);
        let (is_nearest, is_outward) = (rounding == NEAREST, rounding.is_outward(x.is_sign_negative()));
        let fraction = (1 << point) - 1;
        let directed = if is_outward { fraction } else { 0 };
        let increment = if is_nearest { (fraction >> 1) + (code >> point & 1) } else { directed };
        self.finish(x, (code + increment) >> point, !satfinite & (is_nearest | is_outward | x.is_infinite()))
    }

    /// Adds `random`, which counts 2^-16 of the last place and is under 2^16, and truncates.
    #[inline(always)]
    pub fn encode_stochastically(self, x: f32, random: u32, satfinite: bool) -> u32 {
        let (code, point) = self.unrounded(x);
        let fraction = code.unbounded_shr(point.saturating_sub(16)) << 16u32.saturating_sub(point) & 0xffff;
        self.finish(x, code.unbounded_shr(point) + ((fraction + random) >> 16), !satfinite)
    }
}
