//! Implements integer arithmetic (manual, 9.7.1 and 9.7.2).

use ir::{Half, PackedFunction, Type, VideoFunction, VideoSimd};

use crate::Binder;
use crate::rounding::low_bits;
use crate::video::Parts;

/// One of the equal parts of a word.
#[derive(Clone, Copy)]
pub struct Field {
    pub bits: u32,
    pub signed: bool,
}

impl Field {
    #[inline]
    pub fn get(self, words: u64, index: u32) -> i64 {
        let top = words << (64 - (index + 1) * self.bits);
        if self.signed { top as i64 >> (64 - self.bits) } else { (top >> (64 - self.bits)) as i64 }
    }

    #[inline]
    pub fn put(self, word: u32, index: u32, value: u32) -> u32 {
        let mask = u32::MAX >> (32 - self.bits) << (index * self.bits);
        word & !mask | value << (index * self.bits) & mask
    }

    /// Returns the least and the greatest value.
    #[inline]
    pub fn range(self) -> (i64, i64) {
        let end = 1i64 << (self.bits - u32::from(self.signed));
        (if self.signed { -end } else { 0 }, end - 1)
    }

    #[inline]
    pub fn saturate(self, value: i128) -> i128 {
        let (least, greatest) = self.range();
        value.clamp(least.into(), greatest.into())
    }
}

pub fn add<B: Binder>(ty: Type) -> B::Output {
    with_width!(ty, B::vectorised(T::wrapping_add))
}

pub fn sub<B: Binder>(ty: Type) -> B::Output {
    with_width!(ty, B::vectorised(T::wrapping_sub))
}

pub fn mul<B: Binder>(ty: Type) -> B::Output {
    with_width!(ty, B::vectorised(T::wrapping_mul))
}

pub fn neg<B: Binder>(ty: Type) -> B::Output {
    with_width!(ty, B::vectorised(T::wrapping_neg))
}

pub fn add_saturating<B: Binder>(ty: Type) -> B::Output {
    if ty.is_signed() { B::vectorised(i32::saturating_add) } else { B::vectorised(u32::saturating_add) }
}

pub fn sub_saturating<B: Binder>() -> B::Output {
    B::vectorised(i32::saturating_sub)
}

pub fn abs<B: Binder>(ty: Type) -> B::Output {
    with_type!(ty.bits(), { 16 => i16, 32 => i32, 64 => i64 }, B::vectorised(T::wrapping_abs))
}

pub fn min<B: Binder>(ty: Type) -> B::Output {
    with_integer!(ty, B::vectorised(T::min))
}

pub fn max<B: Binder>(ty: Type) -> B::Output {
    with_integer!(ty, B::vectorised(T::max))
}

pub fn add_with_carry<B: Binder>(ty: Type) -> B::Output {
    with_words!(ty, B::vectorised(|a: T, b: T, carry: u32| a.wrapping_add(b).wrapping_add(T::from(carry))))
}

pub fn carry_out<B: Binder>(ty: Type) -> B::Output {
    with_words!(
        ty,
        B::vectorised(|a: T, b: T, carry: u32| {
            let (sum, overflowed) = a.overflowing_add(b);
            u32::from(overflowed) | u32::from(sum == T::MAX) & carry
        })
    )
}

pub fn packed<B: Binder>(function: PackedFunction, sat: bool, ty: Type) -> B::Output {
    let function = match function {
        PackedFunction::Add => VideoFunction::Add,
        PackedFunction::Sub => VideoFunction::Sub,
        PackedFunction::Min => VideoFunction::Min,
        PackedFunction::Max => VideoFunction::Max,
    };
    let bytes = matches!(ty, Type::U8x4 | Type::S8x4);
    let types = [if matches!(ty, Type::S8x4 | Type::S16x2) { Type::S32 } else { Type::U32 }; 3];
    let (a, b) = if bytes { (0x3210, 0x7654) } else { (0x10, 0x32) };
    let parts = Parts::new(VideoSimd { function, types, bytes, a, b, mask: 0xf, sat, accumulates: false });
    match bytes {
        true => vectorised!(|a: u32, b: u32| parts.of_bytes(a, b, 0)),
        false => vectorised!(|a: u32, b: u32| parts.of_halves(a, b, 0)),
    }
}

/// Multiplies and adds without carries, as polynomials over two elements.
pub fn clmad<B: Binder>(half: Half) -> B::Output {
    let shift: u32 = if half == Half::High { 64 } else { 0 };
    B::per_lane(move |a: u64, b: u64, c: u64| {
        let product = (0..64).filter(|bit| a >> bit & 1 != 0).fold(0, |sum, bit| sum ^ u128::from(b) << bit);
        (product >> shift) as u64 ^ c
    })
}

pub fn mul_high<B: Binder>(ty: Type) -> B::Output {
    macro_rules! high {
        ($narrow:ty, $wide:ty) => {
            B::vectorised(|a: $narrow, b: $narrow| {
                ((<$wide>::from(a) * <$wide>::from(b)) >> <$narrow>::BITS) as $narrow
            })
        };
    }
    match ty {
        Type::U16 => high!(u16, u32),
        Type::S16 => high!(i16, i32),
        Type::U32 => high!(u32, u64),
        Type::S32 => high!(i32, i64),
        _ => {
            // Reading a negative factor as unsigned adds the other factor to the upper half.
            let signs = -i64::from(ty.is_signed());
            let excess = move |factor: u64, other: u64| (factor as i64 >> 63 & signs) as u64 & other;
            vectorised!(|a: u64, b: u64| upper_product(a, b)
                .wrapping_sub(excess(a, b))
                .wrapping_sub(excess(b, a)))
        }
    }
}

/// Returns the upper half of a product, from the four products of words that vector instructions have.
#[inline(always)]
fn upper_product(a: u64, b: u64) -> u64 {
    const LOW: u64 = 0xffff_ffff;
    let (first, second) = ((a >> 32) * (b & LOW), (a & LOW) * (b >> 32));
    let middle = (((a & LOW) * (b & LOW)) >> 32) + (first & LOW) + second;
    (a >> 32) * (b >> 32) + (first >> 32) + (middle >> 32)
}

pub fn mul_wide<B: Binder>(ty: Type) -> B::Output {
    macro_rules! wide {
        ($narrow:ty, $wide:ty) => {
            B::vectorised(|a: $narrow, b: $narrow| <$wide>::from(a) * <$wide>::from(b))
        };
    }
    match ty {
        Type::U16 => wide!(u16, u32),
        Type::S16 => wide!(i16, i32),
        Type::U32 => wide!(u32, u64),
        _ => wide!(i32, i64),
    }
}

pub fn mul_add<B: Binder>() -> B::Output {
    B::vectorised(|a: u32, b: u32, c: u32| a.wrapping_mul(b).wrapping_add(c))
}

pub fn mul24<B: Binder>(half: Half, ty: Type) -> B::Output {
    let shift = if half == Half::High { 16 } else { 0 };
    let kept = if ty.is_signed() { -1 } else { 0xff_ffff };
    let low24 = move |x: i32| i64::from(x << 8 >> 8 & kept);
    vectorised!(|a: i32, b: i32| ((low24(a) * low24(b)) >> shift) as u32)
}

pub fn quotient<B: Binder>(ty: Type) -> B::Output {
    divide::<B, false>(ty)
}

pub fn remainder<B: Binder>(ty: Type) -> B::Output {
    divide::<B, true>(ty)
}

/// Binds a division. The manual leaves division by zero unspecified: it gives all ones here, and the dividend as
/// remainder.
fn divide<B: Binder, const REMAINDER: bool>(ty: Type) -> B::Output {
    use Type::{S16, S32, S64, U16, U32, U64};
    if ty.bits() <= 32 {
        // An f64 quotient of 32-bit integers never rounds across a whole number, and it vectorises.
        with_type!(ty, { U16 => u16, S16 => i16, U32 => u32, S32 => i32 }, B::vectorised(#[inline(always)] |a: T, b: T| {
            let quotient = if b == 0 { !0 } else { low_bits((f64::from(a) / f64::from(b)).trunc()) as T };
            if REMAINDER { a.wrapping_sub(quotient.wrapping_mul(b)) } else { quotient }
        }))
    } else {
        with_type!(ty, { U64 => u64, S64 => i64 }, B::per_lane(|a: T, b: T| {
            let quotient = if b == 0 { !0 } else { a.wrapping_div(b) };
            if REMAINDER { a.wrapping_sub(quotient.wrapping_mul(b)) } else { quotient }
        }))
    }
}

pub fn sad<B: Binder>(ty: Type) -> B::Output {
    with_integer!(ty, B::vectorised(|a: T, b: T, c: T| c.wrapping_add(a.max(b).wrapping_sub(a.min(b)))))
}

/// Returns field `index` of a word, extended. `sign` is the field's top bit if it is signed, else zero.
#[inline(always)]
fn field(word: u32, index: u32, bits: u32, sign: u32) -> u32 {
    ((word >> (index * bits) & ((1 << bits) - 1)) ^ sign).wrapping_sub(sign)
}

pub fn dp4a<B: Binder>(a: Type, b: Type) -> B::Output {
    let [a_signed, b_signed] = [a, b].map(|ty| u32::from(ty.is_signed()));
    B::vectorised(
        #[inline(always)]
        move |a: u32, b: u32, c: u32| {
            let term =
                |index| field(a, index, 8, a_signed << 7).wrapping_mul(field(b, index, 8, b_signed << 7));
            c.wrapping_add(term(0)).wrapping_add(term(1)).wrapping_add(term(2)).wrapping_add(term(3))
        },
    )
}

pub fn dp2a<B: Binder>(half: Half, a: Type, b: Type) -> B::Output {
    let [a_signed, b_signed] = [a, b].map(|ty| u32::from(ty.is_signed()));
    let first = if half == Half::High { 2 } else { 0 };
    vectorised!(|a: u32, b: u32, c: u32| {
        let term = |index| {
            field(a, index, 16, a_signed << 15).wrapping_mul(field(b, first + index, 8, b_signed << 7))
        };
        c.wrapping_add(term(0)).wrapping_add(term(1))
    })
}
