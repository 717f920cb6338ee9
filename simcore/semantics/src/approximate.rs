//! Implements the instructions whose results the manual only bounds. They use no estimate instruction of the host and
//! not its C library, so that they give the same bits everywhere.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use ir::Type;

use crate::float::{canonical, propagate};
use crate::rounding::power_of_two;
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
    if ty.is_half() { half::unary::<B>(ty, ftz, exp2) } else { B::vectorised(exp2) }
}

pub fn tanh<B: Binder>(ty: Type, ftz: bool) -> B::Output {
    if ty.is_half() { half::unary::<B>(ty, ftz, tanh_f32) } else { B::vectorised(tanh_f32) }
}

pub fn lg2<B: Binder>() -> B::Output {
    B::vectorised(log2)
}

pub fn sin<B: Binder>() -> B::Output {
    sine::<B>(0.0, libm::sinf)
}

pub fn cos<B: Binder>() -> B::Output {
    sine::<B>(0.5, libm::cosf)
}

/// Binds the sine of an angle plus `phase` times pi. The library's function takes angles of 2^40 and more.
fn sine<B: Binder>(phase: f64, library: fn(f32) -> f32) -> B::Output {
    B::with_fallback(
        #[inline(always)]
        move |x: f32| sine_of_radians(x, phase),
        move |x: f32| canonical(library(x)),
    )
}

/// Binds the sine or the cosine of an angle in cycles. Taking off half cycles is exact.
pub fn sine_of_cycles<B: Binder>(cosine: bool) -> B::Output {
    let phase = if cosine { 0.5 } else { 0.0 };
    vectorised!(|x: f32| {
        // Every float of 2^23 or more is a whole number of cycles.
        let halves = f64::from(x) * if x.abs() < 8_388_608.0 { 2.0 } else { 0.0 };
        let (whole, bits) = nearest_whole(halves + phase);
        canonical(signed_sine((halves - (whole - phase)) * PI, bits))
    })
}

/// Evaluates a polynomial whose constant term is first, by Horner's rule.
#[inline(always)]
fn polynomial<const N: usize>(terms: [f64; N], x: f64) -> f64 {
    let mut sum = terms[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, terms[index]);
    }
    sum
}

/// Returns the whole number nearest to a value under 2^51 in magnitude, and bits whose lowest are that number's.
#[inline(always)]
fn nearest_whole(x: f64) -> (f64, u64) {
    let shifter = 1.5 * power_of_two(52);
    (x + shifter - shifter, (x + shifter).to_bits())
}

/// Computes the sine of an angle of at most pi/2, and negates it if `half_turns` is odd. The Taylor series is good to
/// 2^-30 there.
#[inline(always)]
fn signed_sine(angle: f64, half_turns: u64) -> f32 {
    const TERMS: [f64; 7] = [
        1.0,
        -1.0 / 6.0,
        1.0 / 120.0,
        -1.0 / 5040.0,
        1.0 / 362_880.0,
        -1.0 / 39_916_800.0,
        1.0 / 6_227_020_800.0,
    ];
    f64::from_bits((angle * polynomial(TERMS, angle * angle)).to_bits() ^ half_turns << 63) as f32
}

/// Takes off a multiple of pi in two parts (Cody and Waite). It gives NaN for an angle that is too large for that.
#[inline(always)]
fn sine_of_radians(x: f32, phase: f64) -> f32 {
    const REST_OF_PI: f64 = 1.224_646_799_147_353_2e-16;
    let (whole, bits) = nearest_whole(f64::from(x).mul_add(FRAC_1_PI, phase));
    let multiple = whole - phase;
    let angle = multiple.mul_add(-REST_OF_PI, multiple.mul_add(-PI, x.into()));
    if x.abs() < (1u64 << 40) as f32 { signed_sine(angle, bits) } else { f32::NAN }
}

/// Splits off a power of two, and takes the logarithm of the rest, which is near 1, from the series of `atanh`.
#[inline(always)]
fn log2(x: f32) -> f32 {
    const TERMS: [f64; 6] = [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0];
    let bits = f64::from(x).to_bits();
    let above = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits());
    let (exponent, rest) =
        ((above >> 32) as i32 >> 20, f64::from_bits(bits.wrapping_sub(above & 0xfff << 52)));
    let ratio = (rest - 1.0) / (rest + 1.0);
    let ordinary = (ratio * (2.0 * LOG2_E)).mul_add(polynomial(TERMS, ratio * ratio), exponent.into()) as f32;
    let positive = if x == f32::INFINITY { x } else { ordinary };
    let other = if x == 0.0 { f32::NEG_INFINITY } else { canonical(f32::NAN) };
    if x > 0.0 { positive } else { other }
}

/// Computes `t / (t + 2)` for `t = e^2x - 1`. The series for `t` has no constant term, so a small `x` loses nothing.
#[inline(always)]
fn tanh_f32(x: f32) -> f32 {
    const TERMS: [f64; 8] =
        [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40_320.0];
    // From 10 on, the result rounds to 1.
    let twice = 2.0 * f64::from(if x.abs() > 10.0 { 10.0 } else { x.abs() });
    let (whole, bits) = nearest_whole(twice * LOG2_E);
    let (rest, power) = (whole.mul_add(-LN_2, twice), f64::from_bits(bits.wrapping_add(1023) << 52));
    let growth = (power * rest).mul_add(polynomial(TERMS, rest), power - 1.0);
    canonical(((growth / (growth + 2.0)) as f32).copysign(x))
}

/// The Taylor series of 2^f, which is good to 2^-27 for |f| <= 1/2.
pub const EXP2_TERMS: [f32; 8] = {
    let (mut terms, mut term, mut index) = ([1.0; 8], 1.0, 1);
    while index < 8 {
        term *= LN_2 / index as f64;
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
    /// Tests one float in 1,021, against the library's functions of f64.
    #[test]
    fn the_series_are_within_one_ulp() {
        for x in (0..u32::MAX).step_by(1021).map(f32::from_bits) {
            let check = |got: f32, wanted: fn(f64) -> f64| {
                let wanted = wanted(x.into());
                let ulp = (wanted as f32).abs().next_up() - (wanted as f32).abs();
                let is_same = got == wanted as f32 || got.is_nan() && wanted.is_nan();
                assert!(is_same || (f64::from(got) - wanted).abs() < 0.6 * f64::from(ulp), "{x}: {got}");
            };
            check(super::log2(x), libm::log2);
            check(super::tanh_f32(x), libm::tanh);
            if x.abs() < 1e12 {
                check(super::sine_of_radians(x, 0.0), libm::sin);
                check(super::sine_of_radians(x, 0.5), libm::cos);
            }
        }
    }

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
