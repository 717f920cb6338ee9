//! Implements conversions between single numbers (manual, 9.7.9.21). The common pairs of types have a function each,
//! and the rest go by way of f64.

use ir::{Clamp, Rounding, Type};

use crate::Binder;
use crate::float::{canonical, propagate};
use crate::format::Format;
use crate::half::Halves;
use crate::rounding::{Mode, NEAREST, low_bits, odd_sum, power_of_two, to_odd_f32};

pub fn convert<B: Binder>(to: Type, from: Type) -> B::Output {
    use Type::{Bf16, F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64};
    match (to, from) {
        (F32, F16) => vectorised!(|a: u32| canonical(Format::F16.decode(a))),
        (F32, Bf16) => B::vectorised(|a: u32| a << 16),
        (F32, S32) => B::vectorised(|a: i32| a as f32),
        (F32, U32) => B::vectorised(|a: u32| a as f32),
        (F32, F64) => B::vectorised(|a: f64| canonical(a as f32)),
        (F16, F32) => vectorised!(|a: f32| Format::F16.encode(a, NEAREST, false)),
        (Bf16, F32) => vectorised!(|a: f32| Format::BF16.encode(a, NEAREST, false)),
        (F64, F32) => B::vectorised(|a: f32| f64::from(a)),
        (F64, S32) => B::vectorised(|a: i32| f64::from(a)),
        (F64, U32) => B::vectorised(|a: u32| f64::from(a)),
        (_, F32 | F64) => to_integer::<B>(to, from),
        (U32, U8) => B::vectorised(|a: u8| a),
        (S32, S8) => B::vectorised(|a: i8| a),
        (U32, U16) => B::vectorised(|a: u16| a),
        (S32, S16) => B::vectorised(|a: i16| a),
        (U64, U32) => B::vectorised(|a: u32| u64::from(a)),
        (S64, S32) => B::vectorised(|a: i32| i64::from(a)),
        (U32, U64) => B::vectorised(|a: u64| a as u32),
        other => unreachable!("the table does not allow {other:?}"),
    }
}

fn to_integer<B: Binder>(to: Type, from: Type) -> B::Output {
    let (least, greatest) = to.range();
    let for_nan: u64 = if from == Type::F64 || to.bits() == 64 { 1 << (to.bits() - 1) } else { 0 };
    with_float!(
        from,
        match to {
            Type::S64 | Type::U64 => {
                let (least, end, greatest) = (least as f64, (greatest + 1) as f64, greatest as u64);
                vectorised!(|a: T| {
                    let a = Into::<f64>::into(a);
                    let whole = if a >= end { greatest } else { long_bits(a.max(least).trunc()) };
                    if a.is_nan() { for_nan } else { whole }
                })
            }
            _ => {
                let (least, greatest) = (least as f64, greatest as f64);
                B::vectorised(
                    #[inline(always)]
                    move |a: T| {
                        if a.is_nan() {
                            for_nan as u32
                        } else {
                            low_bits(Into::<f64>::into(a).max(least).min(greatest).trunc())
                        }
                    },
                )
            }
        }
    )
}

/// Returns the bits of a whole number that fits in 64 of them, with a sign or without. Unlike a cast, it vectorises.
#[inline(always)]
fn long_bits(whole: f64) -> u64 {
    let high = (whole * power_of_two(-32)).floor();
    u64::from(low_bits(high)) << 32 | u64::from(low_bits(whole - high * power_of_two(32)))
}

pub fn round_to_integer<B: Binder>(rounding: Rounding, ty: Type) -> B::Output {
    macro_rules! by {
        ($method:ident) => {
            match ty {
                Type::F32 => B::vectorised(|a: f32| canonical(a.$method())),
                _ => B::vectorised(|a: f64| propagate(a.$method(), [a])),
            }
        };
    }
    match rounding {
        Rounding::Nearest => by!(round_ties_even),
        Rounding::Zero => by!(trunc),
        Rounding::Down => by!(floor),
        Rounding::Up => by!(ceil),
    }
}

pub fn clamp_integer<B: Binder>(to: Type, from: Type) -> B::Output {
    let ((least, greatest), (floor, ceiling)) = (to.range(), from.range());
    with_type!(from, { Type::U64 => u64, Type::S64 => i64 }, {
        let (least, greatest) = (least.max(floor) as T, greatest.min(ceiling) as T);
        vectorised!(|a: T| a.max(least).min(greatest))
    })
}

pub fn long_to_f64<B: Binder>(rounding: Option<Rounding>, from: Type) -> B::Output {
    // Each word of the integer is exact as an f64, so only their sum is rounded.
    let (sign, offset) = if from.is_signed() { (1 << 63, power_of_two(63)) } else { (0, 0.0) };
    let high = move |a: u64| {
        f64::from_bits(power_of_two(84).to_bits() | (a ^ sign) >> 32) - (power_of_two(84) + offset)
    };
    let low = |a: u64| f64::from_bits(power_of_two(52).to_bits() | a & 0xffff_ffff) - power_of_two(52);
    match rounding {
        Some(Rounding::Nearest) => vectorised!(|a: u64| high(a) + low(a)),
        Some(rounding) => vectorised!(|a: u64| Mode(rounding).sum(high(a), low(a))),
        None => vectorised!(|a: u64| odd_sum(high(a), low(a))),
    }
}

pub fn narrow<B: Binder>(rounding: Rounding, clamp: Option<Clamp>, satfinite: bool, to: Type) -> B::Output {
    let rounding = Mode(rounding);
    if to == Type::F32 {
        return vectorised!(|a: f64| canonical(rounding.to_f32(a)));
    }
    let halves = Halves::new(to, false, clamp);
    vectorised!(|a: f64| halves.encode(to_odd_f32(a), rounding, satfinite))
}
