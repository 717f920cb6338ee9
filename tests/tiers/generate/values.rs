//! The classes of registers, and values for them that mix the ordinary with the special.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Class {
    #[default]
    Pred,
    B16,
    B32,
    B64,
    F32,
    F64,
}

impl Class {
    pub const ALL: [Self; 6] = [Self::Pred, Self::B16, Self::B32, Self::B64, Self::F32, Self::F64];

    /// Starts its registers' names, and stands for it in a template.
    pub fn letter(self) -> char {
        ['p', 'h', 'r', 'd', 'f', 'g'][self as usize]
    }

    pub fn untyped(self) -> &'static str {
        ["pred", "b16", "b32", "b64", "b32", "b64"][self as usize]
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn bits(self) -> u32 {
        [1, 16, 32, 64, 32, 64][self as usize]
    }

    /// A value's bits. `special` is the share of edge cases, in percent.
    pub fn value(self, rng: &mut Rng, special: u32) -> u64 {
        let is_special = rng.u32(..100) < special;
        let ordinary = |rng: &mut Rng| match rng.u8(..4) {
            0 => f64::from(rng.i32(-40..40)) / 4.0,
            1 => (rng.f64() - 0.5) * (1u64 << rng.u32(..40)) as f64 / 256.0,
            _ => rng.f64() * 5.0 - 2.0,
        };
        let bits = match (self, is_special) {
            (Self::F32, false) => (ordinary(rng) as f32).to_bits().into(),
            (Self::F64, false) => ordinary(rng).to_bits(),
            (Self::F32, true) => special_float(rng, 8, 23),
            (Self::F64, true) => special_float(rng, 11, 52),
            (Self::B16, true) if rng.bool() => {
                let exponent = if rng.bool() { 5 } else { 8 };
                special_float(rng, exponent, 15 - exponent)
            }
            (_, true) => {
                let top = self.bits() - 1;
                let power = 1u64 << pick(rng, &[0, top, top, top.min(31), top / 2 + 1]);
                power.wrapping_add_signed(rng.i64(-2..=1))
            }
            (_, false) if rng.bool() => rng.u64(..),
            (_, false) => (rng.i64(..) >> rng.u32(64 - self.bits()..63)) as u64,
        };
        bits & u64::MAX >> (64 - self.bits())
    }

    pub fn literal(self, bits: u64) -> String {
        match self {
            Self::F32 => format!("0f{bits:08x}"),
            Self::F64 => format!("0d{bits:016x}"),
            _ => format!("{bits:#x}"),
        }
    }

    /// An array of `bytes` bytes of random values of this class.
    pub fn array(self, rng: &mut Rng, special: u32, bytes: u32) -> Vec<u8> {
        let size = self.bits() as usize / 8;
        let mut array = vec![0; bytes as usize];
        for element in array.chunks_mut(size) {
            let mut bits = self.value(rng, special);
            // Integers are also loaded in parts, which have their own special values.
            if self == Self::B64 && rng.bool() {
                let halves = Self::B16.value(rng, special) << 16 | Self::B16.value(rng, special);
                bits = (halves << 32 | Self::B32.value(rng, special)).rotate_left(32 * rng.u32(..2));
            }
            element.copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        array
    }
}

/// Zeros, subnormals, infinities, NaNs, ties, and the limits of the narrower floats and of the integers.
fn special_float(rng: &mut Rng, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let (top, ones) = ((1i64 << exponent_bits) - 1, (1u64 << fraction_bits) - 1);
    let limit =
        pick(rng, &[-149, -127, -126, -25, -24, -14, -1, 0, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127]);
    let limit = (top / 2 + limit).clamp(0, top);
    let exponent = pick(rng, &[0, 0, 0, 1, top - 1, top, top, limit, limit, limit]);
    let (any, cut) = (rng.u64(..), rng.u32(..fraction_bits));
    let fraction = pick(rng, &[0, 0, 0, 1, ones, 1 << cut, ones << cut, (any | 1) << cut, any]) & ones;
    (rng.u64(..2) << exponent_bits | exponent as u64) << fraction_bits | fraction
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
