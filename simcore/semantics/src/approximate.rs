//! Implements the instructions whose results the manual only bounds. They use no estimate instruction of the host and
//! not its C library, so that they give the same bits everywhere.

use ir::Type;

use crate::float::{canonical, propagate};
use crate::{Binder, half};

pub fn div<B: Binder>() -> B::Output {
    B::vectorised(divide)
}

pub fn rsqrt<B: Binder>(ty: Type) -> B::Output {
    match ty {
        Type::F32 => B::vectorised(rsqrt_f32),
        _ => B::vectorised(|x: f64| propagate(x.sqrt().recip(), [x])),
    }
}

pub fn coarse_rcp<B: Binder>() -> B::Output {
    coarse::<B>(f64::recip)
}

pub fn coarse_rsqrt<B: Binder>() -> B::Output {
    coarse::<B>(|x| x.sqrt().recip())
}

pub fn ex2<B: Binder>(ty: Type, ftz: bool) -> B::Output {
    if ty.is_half() { half::unary::<B>(ty, ftz, libm::exp2) } else { B::vectorised(exp2) }
}

pub fn tanh<B: Binder>(ty: Type, ftz: bool) -> B::Output {
    if ty.is_half() {
        half::unary::<B>(ty, ftz, libm::tanh)
    } else {
        B::per_lane(|x: f32| canonical(libm::tanhf(x)))
    }
}

pub fn lg2<B: Binder>() -> B::Output {
    B::per_lane(|x: f32| canonical(libm::log2f(x)))
}

pub fn sin<B: Binder>() -> B::Output {
    B::per_lane(|x: f32| canonical(libm::sinf(x)))
}

pub fn cos<B: Binder>() -> B::Output {
    B::per_lane(|x: f32| canonical(libm::cosf(x)))
}

/// The sine or the cosine of an angle in cycles. Taking off whole cycles is exact.
pub fn sine_of_cycles<B: Binder>(cosine: bool) -> B::Output {
    let function = if cosine { libm::cos } else { libm::sin };
    B::per_lane(move |x: f32| canonical(function(f64::from(x % 1.0) * std::f64::consts::TAU) as f32))
}

/// The Taylor series of 2^f, which is good to 2^-27 for |f| <= 1/2.
pub const EXP2_TERMS: [f32; 8] = {
    let (mut terms, mut term, mut index) = ([1.0; 8], 1.0, 1);
    while index < 8 {
        term *= std::f64::consts::LN_2 / index as f64;
        terms[index] = term as f32;
        index += 1;
    }
    terms
};

/// Computes 2^x within 1 ulp. It has no branches, since every `expf` and softmax uses it.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    const SHIFTER: f32 = 12_582_912.0;
    let x = x.clamp(-200.0, 200.0);
    let shifted = x + SHIFTER;
    let (whole, fraction) =
        (shifted.to_bits().wrapping_sub(SHIFTER.to_bits()) as i32, x - (shifted - SHIFTER));
    let [t0, t1, t2, t3, t4, t5, t6, mut power] = EXP2_TERMS;
    for term in [t6, t5, t4, t3, t2, t1, t0] {
        power = power.mul_add(fraction, term);
    }
    // The scaling takes two steps, since 2^whole may be out of range.
    let scale = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) as u32) << 23);
    canonical(power * scale(whole >> 1) * scale(whole.wrapping_sub(whole >> 1)))
}

/// In `div.approx`, the reciprocal of a divisor above this is zero.
pub const VANISHING_DIVISOR: f32 = f32::from_bits((127 + 126) << 23);

#[inline(always)]
fn divide(a: f32, b: f32) -> f32 {
    let vanishes = b.abs() > VANISHING_DIVISOR;
    canonical(a / if vanishes { f32::INFINITY.copysign(b) } else { b })
}

/// Binds one of the `.approx.ftz.f64` forms, which see and give only the upper word of a double.
fn coarse<B: Binder>(function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> B::Output {
    let upper = |x: f64| f64::from_bits(x.to_bits() & !0xffff_ffff);
    let flush = |x: f64| if x.abs() < f64::MIN_POSITIVE { 0f64.copysign(x) } else { x };
    B::vectorised(
        #[inline(always)]
        move |x: f64| {
            let result = function(flush(upper(x)));
            if result.is_nan() { f64::from_bits(0x7fff_ffff << 32) } else { flush(upper(result)) }
        },
    )
}

/// This constant less half a float's bits is within 3.5% of the float's reciprocal square root (the "fast inverse
/// square root").
pub const RSQRT_SEED: u32 = 0x5f37_59df;

/// Refines the estimate from [`RSQRT_SEED`] by a step of the third order and one of Newton's, since the host's divider
/// is slower.
#[inline(always)]
fn rsqrt_f32(x: f32) -> f32 {
    let shortfall = |y: f32| (-(x * y)).mul_add(y, 1.0);
    let y = f32::from_bits(RSQRT_SEED.wrapping_sub(x.to_bits() >> 1));
    let error = shortfall(y);
    let y = (y * error).mul_add(error.mul_add(0.375, 0.5), y);
    let y = (y * 0.5).mul_add(shortfall(y), y);
    if (f32::MIN_POSITIVE..=f32::MAX).contains(&x) { y } else { canonical(x.sqrt().recip()) }
}

#[cfg(test)]
mod tests {
    /// Tests [1, 4), since every other normal number is one of those times a power of four.
    #[test]
    fn rsqrt_is_within_the_manuals_bound() {
        for x in (1f32.to_bits()..4f32.to_bits()).map(f32::from_bits) {
            let error = f64::from(super::rsqrt_f32(x)) * f64::from(x).sqrt() - 1.0;
            assert!(error.abs() < (-22.9f64).exp2(), "{x}");
        }
        assert_eq!(super::rsqrt_f32(4.0), 0.5);
    }
}
