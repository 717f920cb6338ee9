//! Implements conversions between single numbers (manual, 9.7.9.21). The common pairs of types have a function each,
//! and the rest go by way of f64.

use ir::{Clamp, Rounding, Type};

use crate::Binder;
use crate::float::{canonical, propagate};
use crate::half::clamped;
use crate::rounding::{Format, Mode, NEAREST, integer_to_odd, low_bits};

pub fn convert<B: Binder>(to: Type, from: Type) -> B::Output {
    use Type::{Bf16, F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64};
    match (to, from) {
        (F32, F16) => B::vectorised(
            #[inline(always)]
            |a: u32| canonical(Format::F16.decode(a) as f32),
        ),
        (F32, Bf16) => B::vectorised(|a: u32| a << 16),
        (F32, S32) => B::vectorised(|a: i32| a as f32),
        (F32, U32) => B::vectorised(|a: u32| a as f32),
        (F32, F64) => B::vectorised(|a: f64| canonical(a as f32)),
        (F16, F32) => B::vectorised(
            #[inline(always)]
            |a: f32| Format::F16.encode(a.into(), NEAREST),
        ),
        (Bf16, F32) => B::vectorised(
            #[inline(always)]
            |a: f32| Format::BF16.encode(a.into(), NEAREST),
        ),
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
            Type::S64 => B::per_lane(move |a: T| if a.is_nan() { for_nan } else { a as i64 as u64 }),
            Type::U64 => B::per_lane(move |a: T| if a.is_nan() { for_nan } else { a as u64 }),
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

#[inline]
fn integer(bits: u64, ty: Type) -> i128 {
    if ty.is_signed() { (bits as i64).into() } else { bits.into() }
}

pub fn clamp_integer<B: Binder>(to: Type, from: Type) -> B::Output {
    let (least, greatest) = to.range();
    B::per_lane(move |a: u64| integer(a, from).clamp(least, greatest) as u64)
}

pub fn long_to_f64<B: Binder>(rounding: Option<Rounding>, from: Type) -> B::Output {
    match (rounding, from) {
        (Some(Rounding::Nearest), Type::S64) => B::per_lane(|a: i64| a as f64),
        (Some(Rounding::Nearest), _) => B::per_lane(|a: u64| a as f64),
        (Some(rounding), _) => B::per_lane(move |a: u64| Mode(rounding).integer_to_f64(integer(a, from))),
        (None, _) => B::per_lane(move |a: u64| integer_to_odd(integer(a, from))),
    }
}

pub fn narrow<B: Binder>(rounding: Rounding, clamp: Option<Clamp>, satfinite: bool, to: Type) -> B::Output {
    let rounding = Mode(rounding);
    if to == Type::F32 {
        return B::vectorised(
            #[inline(always)]
            move |a: f64| canonical(rounding.to_f32(a)),
        );
    }
    let format = Format::of(to);
    let limit = if satfinite { format.greatest() } else { f64::INFINITY };
    B::per_lane(move |x: f64| format.encode(clamped(clamp, x).clamp(-limit, limit), rounding))
}
