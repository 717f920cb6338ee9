//! Implements arithmetic on f32 and f64 (manual, 9.7.3).
//!
//! An f32 NaN result is the canonical NaN. An f64 one is the first NaN operand, made quiet, or else the default
//! NaN. Both are spelled out, because what the host gives depends on how the compiler orders operands.

use ir::{Extremum, FloatMode, FloatTest, Rounding, Type};

use crate::directed::{self, Single, flush_tiny};
use crate::rounding::Mode;
use crate::{Binder, half};

/// The operations that IEEE 754 rounds correctly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basic {
    Add,
    Sub,
    Mul,
    Fma,
    Div,
    Rcp,
    Sqrt,
}

#[inline(always)]
pub fn canonical(x: f32) -> f32 {
    if x.is_nan() { f32::from_bits(0x7fff_ffff) } else { x }
}

/// Makes a subnormal number a zero of its sign, if `FTZ`.
#[inline(always)]
pub fn flush<const FTZ: bool>(x: f32) -> f32 {
    if FTZ && x.to_bits() & 0x7f80_0000 == 0 { 0f32.copysign(x) } else { x }
}

#[inline(always)]
pub fn propagate<const N: usize>(result: f64, operands: [f64; N]) -> f64 {
    let mut nan = 0xfff8 << 48;
    for operand in operands.into_iter().rev() {
        nan = if operand.is_nan() { operand.to_bits() } else { nan };
    }
    if result.is_nan() { f64::from_bits(nan | 1 << 51) } else { result }
}

pub fn flush_subnormal<B: Binder>() -> B::Output {
    B::vectorised(flush::<true>)
}

pub fn clamp_to_unit<B: Binder>(ty: Type) -> B::Output {
    with_float!(ty, B::vectorised(|x: T| if x > 0.0 { x.min(1.0) } else { 0.0 }))
}

/// Binds an expression that the host rounds to nearest, for f64 and for f32 with and without flushing.
/// After the word `pairs`, it does so for `.f32x2` too.
/// Where a subnormal result can be inexact, a second expression gives twice the result, for [`flush_tiny`].
macro_rules! nearest {
    (@paired pairs $ftz:ident, $single:ident($($x:ident),*)) => {
        if $ftz { paired!(|$($x),*| $single::<true>($($x),*)) } else { paired!(|$($x),*| $single::<false>($($x),*)) }
    };
    (@paired $ftz:ident, $($call:tt)*) => {
        unreachable!("the table does not allow pairs, with `ftz` {}", $ftz)
    };
    ($mode:expr, $($pairs:ident)? |$($x:ident),*| $body:expr $(, $twice:expr)?) => {{
        #[inline(always)]
        fn single<const FTZ: bool>($($x: f32),*) -> f32 {
            $(let $x = flush::<FTZ>($x);)*
            let result = $body;
            $(if FTZ {
                return canonical(flush_tiny(result, $twice));
            })?
            canonical(flush::<FTZ>(result))
        }
        #[inline(always)]
        fn double($($x: f64),*) -> f64 {
            propagate($body, [$($x),*])
        }
        match $mode {
            FloatMode { ty: Type::F64, .. } => B::vectorised(double),
            FloatMode { ty: Type::F32x2, ftz, .. } => nearest!(@paired $($pairs)? ftz, single($($x),*)),
            FloatMode { ftz: true, .. } => B::vectorised(single::<true>),
            _ => B::vectorised(single::<false>),
        }
    }};
}

pub fn add<B: Binder>(mode: FloatMode) -> B::Output {
    rounded::<B>(Basic::Add, mode)
}

pub fn sub<B: Binder>(mode: FloatMode) -> B::Output {
    rounded::<B>(Basic::Sub, mode)
}

pub fn mul<B: Binder>(mode: FloatMode) -> B::Output {
    rounded::<B>(Basic::Mul, mode)
}

pub fn div<B: Binder>(mode: FloatMode) -> B::Output {
    rounded::<B>(Basic::Div, mode)
}

pub fn rcp<B: Binder>(mode: FloatMode) -> B::Output {
    rounded::<B>(Basic::Rcp, mode)
}

pub fn sqrt<B: Binder>(mode: FloatMode) -> B::Output {
    rounded::<B>(Basic::Sqrt, mode)
}

/// Binds `a * b + c` with one rounding, and with the product or `c` negated on request.
pub fn fma<B: Binder>(mode: FloatMode, negate_product: bool, negate_addend: bool) -> B::Output {
    match (negate_product, negate_addend) {
        _ if mode.ty.is_half() => half::fma::<B>(mode, negate_product, negate_addend),
        (false, false) => rounded::<B>(Basic::Fma, mode),
        (true, _) => nearest!(mode, pairs | a, b, c | (-a).mul_add(b, c), (-a - a).mul_add(b, c + c)),
        (_, true) => nearest!(mode, pairs | a, b, c | a.mul_add(b, -c), (a + a).mul_add(b, -c - c)),
    }
}

fn rounded<B: Binder>(operation: Basic, mode: FloatMode) -> B::Output {
    let (rounding, is_directed) = (Mode(mode.rounds()), mode.rounds() != Rounding::Nearest);
    let single = Single { rounding, ftz: mode.ftz };
    match operation {
        _ if mode.ty.is_half() => half::sum_or_product::<B>(operation, mode),
        _ if is_directed && mode.ty == Type::F32x2 => single.paired::<B>(operation),
        _ if is_directed && mode.ty == Type::F32 => single.scalar::<B>(operation),
        _ if is_directed => directed::double::<B>(operation, rounding),
        Basic::Add => nearest!(mode, pairs | a, b | a + b),
        Basic::Sub => nearest!(mode, pairs | a, b | a - b),
        Basic::Mul => nearest!(mode, pairs | a, b | a * b, (a + a) * b),
        Basic::Fma => nearest!(mode, pairs | a, b, c | a.mul_add(b, c), (a + a).mul_add(b, c + c)),
        Basic::Div => nearest!(mode, |a, b| a / b, (a + a) / b),
        Basic::Rcp => nearest!(mode, |a| 1.0 / a),
        // `copysign` changes no number. Without it, LLVM takes the host's NaN for the canonical one.
        Basic::Sqrt => nearest!(mode, |a| a.sqrt().copysign(a)),
    }
}

pub fn abs<B: Binder>(ty: Type, ftz: bool) -> B::Output {
    match ty {
        Type::F32 => B::vectorised(f32::abs),
        Type::F64 => B::vectorised(|a: f64| if a.is_nan() { a } else { a.abs() }),
        _ => half::change_sign::<B>(ty, ftz, true),
    }
}

pub fn neg<B: Binder>(ty: Type, ftz: bool) -> B::Output {
    match ty {
        Type::F32 => B::vectorised(|a: f32| -a),
        Type::F64 => B::vectorised(|a: f64| -a),
        _ => half::change_sign::<B>(ty, ftz, false),
    }
}

/// Turns the bits of a float into a signed integer that is ordered as the floats are, with -0 under +0, and back again.
#[inline(always)]
pub fn ordered(bits: u32) -> u32 {
    bits ^ (bits as i32 >> 31) as u32 >> 1
}

/// Computes `min` or `max` of floats that fill a word from the top, in the format that has this infinity.
#[inline(always)]
pub fn choose(extremum: Extremum, infinity: u32, a: u32, b: u32) -> u32 {
    const MAGNITUDE: u32 = 0x7fff_ffff;
    let kept = if extremum.abs { MAGNITUDE } else { u32::MAX };
    let (x, y) = (a & kept, b & kept);
    let (x_is_nan, y_is_nan) = (a & MAGNITUDE > infinity, b & MAGNITUDE > infinity);
    let x_wins = (ordered(x) as i32 > ordered(y) as i32) == extremum.max;
    let chosen = if x_wins & !x_is_nan | y_is_nan { x } else { y };
    let is_nan = x_is_nan & y_is_nan | extremum.nan_wins & (x_is_nan | y_is_nan);
    if is_nan { MAGNITUDE } else { chosen ^ (a ^ b) & u32::from(extremum.xorsign) << 31 }
}

pub fn extremum<B: Binder>(extremum: Extremum, ty: Type, ftz: bool) -> B::Output {
    /// Equal operands differ at most in the sign of zero, which `$merge` settles.
    macro_rules! plain {
        ($ty:ty, $beats:tt, $merge:tt, |$result:ident, $a:ident, $b:ident| $finish:expr) => {
            B::vectorised(#[inline(always)] |$a: $ty, $b: $ty| {
                let chosen = if ($a $beats $b) | $b.is_nan() { $a } else { $b };
                let $result = if $a == $b { <$ty>::from_bits($a.to_bits() $merge $b.to_bits()) } else { chosen };
                $finish
            })
        };
    }
    match (ty, extremum.max) {
        _ if ty.is_half() => half::extremum::<B>(extremum, ty, ftz),
        (Type::F64, true) => plain!(f64, >, &, |result, a, b| propagate(result, [a, b])),
        (Type::F64, false) => plain!(f64, <, |, |result, a, b| propagate(result, [a, b])),
        _ if !extremum.is_plain() => {
            vectorised!(|a: u32, b: u32| choose(extremum, f32::INFINITY.to_bits(), a, b))
        }
        (_, true) => plain!(f32, >, &, |result, a, b| canonical(result)),
        (_, false) => plain!(f32, <, |, |result, a, b| canonical(result)),
    }
}

pub fn copysign<B: Binder>(ty: Type) -> B::Output {
    with_float!(ty, B::vectorised(|a: T, b: T| b.copysign(a)))
}

pub fn testp<B: Binder>(test: FloatTest, ty: Type) -> B::Output {
    let (normal, infinity) = match ty {
        Type::F32 => (f32::MIN_POSITIVE.to_bits().into(), f32::INFINITY.to_bits().into()),
        _ => (f64::MIN_POSITIVE.to_bits(), f64::INFINITY.to_bits()),
    };
    // Each test accepts a range of magnitudes, and perhaps zero.
    let (least, greatest, accepts_zero) = match test {
        FloatTest::Finite => (0, infinity - 1, true),
        FloatTest::Infinite => (infinity, infinity, false),
        FloatTest::Number => (0, infinity, true),
        FloatTest::NotANumber => (infinity + 1, u64::MAX, false),
        FloatTest::Normal => (normal, infinity - 1, true),
        FloatTest::Subnormal => (1, normal - 1, false),
    };
    with_words!(ty, {
        let (least, greatest) = (least as T, greatest as T);
        vectorised!(|a: T| {
            let magnitude = a & T::MAX >> 1;
            (least <= magnitude) & (magnitude <= greatest) | accepts_zero & (magnitude == 0)
        })
    })
}
