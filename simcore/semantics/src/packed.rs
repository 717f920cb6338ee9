//! Implements conversions to and from tf32 and the packed types of 4 to 16 bits, and `cvt.pack` (manual, 9.7.9.21 and
//! 22).

use ir::{Encoder, Half, NarrowType, Rounding, Tf32Rounding, Type};

use crate::Binder;
use crate::half::relu;
use crate::integer::Field;
use crate::rounding::{Format, Mode, NEAREST, power_of_two};

/// Returns the format of a float, and the bits of its greatest finite value. Above those come an infinity and NaNs, as
/// far as there is room.
#[inline]
fn format(ty: NarrowType) -> Option<(Format, u32)> {
    Some(match ty {
        NarrowType::F16 => (Format::F16, 0x7bff),
        NarrowType::Bf16 => (Format::BF16, 0x7f7f),
        NarrowType::E5m2 => (Format::new(5, 2), 0x7b),
        NarrowType::E4m3 => (Format::new(4, 3), 0x7e),
        NarrowType::E3m2 => (Format::new(3, 2), 0x1f),
        NarrowType::E2m3 => (Format::new(2, 3), 0x1f),
        NarrowType::E2m1 => (Format::new(2, 1), 0x7),
        NarrowType::Ue8m0 | NarrowType::S2f6 => return None,
    })
}

/// Decodes an element, and ignores the bits above it.
#[inline]
fn decode(ty: NarrowType, bits: u32) -> f64 {
    match format(ty) {
        Some((format, greatest)) => {
            let magnitude = match bits & (format.sign_bit() - 1) {
                finite if finite <= greatest => format.magnitude(finite),
                special if special == greatest + 1 && ty != NarrowType::E4m3 => f64::INFINITY,
                _ => f64::NAN,
            };
            if bits & format.sign_bit() == 0 { magnitude } else { -magnitude }
        }
        None if ty == NarrowType::S2f6 => f64::from(bits as i8) / 64.0,
        None if bits as u8 == 0xff => f64::NAN,
        None => power_of_two(i32::from(bits as u8) - 127),
    }
}

/// Encodes an element. Stochastic rounding adds `random`, a fraction of the last place, and truncates.
#[inline]
fn encode(encoder: Encoder, x: f64, random: f64) -> u32 {
    let Encoder { to, rounding, satfinite, .. } = encoder;
    let x = if encoder.relu { relu(x) } else { x };
    match (format(to), to) {
        (Some((format, _)), _) if x.is_nan() => format.sign_bit() - 1,
        (Some((format, greatest)), _) => {
            let round = |x: f64| rounding.map_or((x.abs() + random).trunc(), |mode| Mode(mode).to_integer(x));
            let stays_finite = satfinite || rounding == Some(Rounding::Zero) && x.is_finite();
            let sign = if x.is_sign_negative() { format.sign_bit() } else { 0 };
            sign | format.quantise(x, round).min(greatest + u32::from(!stays_finite))
        }
        (_, NarrowType::Ue8m0) if x.is_nan() => 0xff,
        (_, NarrowType::Ue8m0) => {
            let carry = if rounding == Some(Rounding::Up) { (1 << 52) - 1 } else { 0 };
            let exponent = ((x.abs().to_bits() + carry) >> 52) as u32;
            exponent.saturating_sub(1023 - 127).min(0xff - u32::from(satfinite))
        }
        _ if x.is_nan() => 0x7f,
        _ => u32::from((x * 64.0).round_ties_even() as i8 as u8),
    }
}

#[inline]
fn pair(encoder: Encoder, [high, low]: [f64; 2], [high_random, low_random]: [f64; 2]) -> u32 {
    encode(encoder, high, high_random) << encoder.to.bits() | encode(encoder, low, low_random)
}

#[inline]
fn scaled_pair(encoder: Encoder, [high, low]: [f64; 2], scales: u32) -> u32 {
    let scale = |x: f64, by: u32| {
        let factor = decode(NarrowType::Ue8m0, by);
        if encoder.to == NarrowType::S2f6 { x / factor } else { x * factor }
    };
    pair(encoder, [scale(high, scales >> 8), scale(low, scales)], [0.0; 2])
}

pub fn halves<B: Binder>(to: Type) -> B::Output {
    let format = Format::of(to);
    B::vectorised(
        #[inline(always)]
        move |a: f32, b: f32| format.encode(a.into(), NEAREST) << 16 | format.encode(b.into(), NEAREST),
    )
}

pub fn encode_pair<B: Binder>(encoder: Encoder) -> B::Output {
    B::per_lane(move |a: f32, b: f32, scales: u32| scaled_pair(encoder, [a.into(), b.into()], scales))
}

pub fn convert_pair<B: Binder>(encoder: Encoder, from: NarrowType) -> B::Output {
    B::per_lane(move |a: u32, scales: u32| {
        scaled_pair(encoder, [decode(from, a >> from.bits()), decode(from, a)], scales)
    })
}

/// Returns the low `bits` bits of a word, as a fraction.
#[inline]
fn fraction(word: u32, bits: u32) -> f64 {
    f64::from(word << (32 - bits)) * power_of_two(-32)
}

pub fn stochastic_pair<B: Binder>(encoder: Encoder) -> B::Output {
    let bits = if encoder.to == NarrowType::F16 { 13 } else { 16 };
    B::per_lane(move |a: f32, b: f32, random: u32| {
        pair(encoder, [a.into(), b.into()], [fraction(random >> 16, bits), fraction(random, bits)])
    })
}

/// Binds half of a stochastic conversion of four elements. Each two share 16 random bits, which the upper one reads
/// backwards.
pub fn stochastic_half<B: Binder>(encoder: Encoder, half: Half) -> B::Output {
    let which = u32::from(half == Half::High);
    B::per_lane(move |a: f32, b: f32, random: u32| {
        let bytes = random >> (8 * which) & 0x00ff_00ff;
        let shared = if encoder.to == NarrowType::E2m1 { bytes >> 8 | bytes } else { random >> (16 * which) };
        let randoms = [fraction(shared.reverse_bits() >> 16, 16), fraction(shared, 16)];
        pair(encoder, [a.into(), b.into()], randoms) << (2 * encoder.to.bits() * which)
    })
}

/// Binds a conversion to tf32, which is an f32 whose low 13 bits are zero.
pub fn to_tf32<B: Binder>(rounding: Tf32Rounding, relu: bool, satfinite: bool) -> B::Output {
    const DROPPED: u32 = 0x1fff;
    let (increment, if_odd): (u32, u32) = match rounding {
        Tf32Rounding::Away => (0x1000, 0),
        Tf32Rounding::Nearest => (0xfff, 1),
        Tf32Rounding::Zero => (0, 0),
    };
    let limit = f32::INFINITY.to_bits() - u32::from(satfinite);
    B::vectorised(
        #[inline(always)]
        move |x: f32| {
            let (sign, magnitude) = (x.to_bits() & 1 << 31, x.abs().to_bits());
            let rounded = sign | (magnitude + increment + (magnitude >> 13 & if_odd)).min(limit);
            let clamped = if relu & (sign != 0) { 0 } else { rounded };
            (if x.is_nan() { 0x7fff_ffff } else { clamped }) & !DROPPED
        },
    )
}

pub fn integers<B: Binder>(bits: u32, signed: bool) -> B::Output {
    let field = Field { bits, signed };
    B::per_lane(move |a: i32, b: i32, c: u32| {
        let put =
            |word: u32, index: u32, value: i32| field.put(word, index, field.saturate(value.into()) as u32);
        put(put(c.unbounded_shl(2 * bits), 1, a), 0, b)
    })
}
