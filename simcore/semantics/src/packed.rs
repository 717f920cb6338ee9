//! Implements conversions to and from tf32 and the packed types of 4 to 16 bits, and `cvt.pack` (manual, 9.7.9.21 and
//! 22).

use ir::{Encoder, Half, NarrowType, Rounding, Tf32Rounding, Type};

use crate::Binder;
use crate::format::Format;
use crate::integer::Field;
use crate::rounding::{Mode, NEAREST};

/// Returns the value of a `ue8m0`, which is the low byte of the word.
#[inline(always)]
fn scale(bits: u32) -> f32 {
    // The least value is a subnormal f32.
    if bits & 0xff == 0xff { f32::NAN } else { f32::from_bits(((bits & 0xff) << 23).max(1 << 22)) }
}

/// Evaluates an expression with `$decode` as the function that decodes an element, and ignores the bits above it.
macro_rules! with_decoder {
    ($ty:expr, |$decode:ident| $body:expr) => {
        match Format::of_element($ty) {
            Some(format) => {
                let $decode = inlined(
                    #[inline(always)]
                    move |bits: u32| format.decode(bits),
                );
                $body
            }
            None => {
                let is_scale = $ty == NarrowType::Ue8m0;
                let $decode = inlined(
                    #[inline(always)]
                    move |bits: u32| {
                        if is_scale { scale(bits) } else { f32::from(bits as i8) / 64.0 }
                    },
                );
                $body
            }
        }
    };
}

/// Returns a closure. Only an argument can be marked `#[inline(always)]`.
fn inlined<F>(closure: F) -> F {
    closure
}

/// Clamps a negative value to zero if the conversion has `.relu`, and keeps a NaN.
#[inline(always)]
fn rectified(encoder: Encoder, x: f32) -> f32 {
    if encoder.relu & (x <= 0.0) { 0.0 } else { x }
}

/// Scales and encodes an element of a float type.
#[derive(Clone, Copy)]
struct FloatEncoder {
    encoder: Encoder,
    format: Format,
    rounding: Mode,
    bits: u32,
}

impl FloatEncoder {
    fn new(encoder: Encoder) -> Option<Self> {
        let rounding = Mode(encoder.rounding.unwrap_or(Rounding::Zero));
        Some(Self { encoder, format: Format::of_element(encoder.to)?, rounding, bits: encoder.to.bits() })
    }

    /// Multiplies two values by their scales and encodes them. Only values of 8 bits or fewer have scales other than
    /// one, so a product is exact unless it overflows.
    #[inline(always)]
    fn pair(self, high: f32, low: f32, scales: u32) -> u32 {
        self.element(high * scale(scales >> 8)) << self.bits | self.element(low * scale(scales))
    }

    #[inline(always)]
    fn element(self, x: f32) -> u32 {
        self.format.encode(rectified(self.encoder, x), self.rounding, self.encoder.satfinite)
    }

    /// Encodes a value with the low 16 bits of `random` as the fraction that is added.
    #[inline(always)]
    fn stochastic(self, x: f32, random: u32) -> u32 {
        self.format.encode_stochastically(rectified(self.encoder, x), random & 0xffff, self.encoder.satfinite)
    }
}

/// Scales and encodes an element of `ue8m0` or `s2f6`.
#[inline(always)]
fn encode_byte(encoder: Encoder, x: f32, scale: f32) -> u32 {
    const SHIFTER: f32 = 12_582_912.0;
    let fixed = rectified(encoder, x / scale) * 64.0;
    let fixed = if fixed.is_nan() { 0x7f } else { (fixed.clamp(-128.0, 127.0) + SHIFTER).to_bits() & 0xff };

    let x = rectified(encoder, x * scale);
    let (magnitude, rounds_up) = (x.abs().to_bits(), encoder.rounding == Some(Rounding::Up));
    // The code 0 stands for 2^-127, so nothing up to that rounds to the next.
    let carry = if rounds_up & (magnitude > 1 << 22) { (1 << 23) - 1 } else { 0 };
    let exponent =
        if x.is_nan() { 0xff } else { ((magnitude + carry) >> 23).min(0xff - u32::from(encoder.satfinite)) };
    if encoder.to == NarrowType::S2f6 { fixed } else { exponent }
}

#[inline(always)]
fn encode_bytes(encoder: Encoder, high: f32, low: f32, scales: u32) -> u32 {
    encode_byte(encoder, high, scale(scales >> 8)) << 8 | encode_byte(encoder, low, scale(scales))
}

pub fn halves<B: Binder>(to: Type) -> B::Output {
    let format = Format::of(to);
    vectorised!(|a: f32, b: f32| format.encode(a, NEAREST, false) << 16 | format.encode(b, NEAREST, false))
}

pub fn encode_pair<B: Binder>(encoder: Encoder) -> B::Output {
    match FloatEncoder::new(encoder) {
        Some(floats) => vectorised!(|a: f32, b: f32, scales: u32| floats.pair(a, b, scales)),
        None => vectorised!(|a: f32, b: f32, scales: u32| encode_bytes(encoder, a, b, scales)),
    }
}

pub fn convert_pair<B: Binder>(encoder: Encoder, from: NarrowType) -> B::Output {
    let bits = from.bits();
    with_decoder!(from, |decode| match FloatEncoder::new(encoder) {
        Some(floats) => vectorised!(|a: u32, scales: u32| floats.pair(decode(a >> bits), decode(a), scales)),
        None =>
            vectorised!(|a: u32, scales: u32| encode_bytes(encoder, decode(a >> bits), decode(a), scales)),
    })
}

fn stochastic_encoder(encoder: Encoder) -> FloatEncoder {
    FloatEncoder::new(encoder).expect("only floats are rounded stochastically")
}

pub fn stochastic_pair<B: Binder>(encoder: Encoder) -> B::Output {
    // An f16 takes only 13 random bits.
    let (floats, unused) = (stochastic_encoder(encoder), if encoder.to == NarrowType::F16 { 3 } else { 0 });
    vectorised!(|a: f32, b: f32, random: u32| {
        floats.stochastic(a, random >> 16 << unused) << floats.bits | floats.stochastic(b, random << unused)
    })
}

/// Binds half of a stochastic conversion of four elements. Each two share 16 random bits, which the upper one reads
/// backwards.
pub fn stochastic_half<B: Binder>(encoder: Encoder, half: Half) -> B::Output {
    let (floats, which) = (stochastic_encoder(encoder), u32::from(half == Half::High));
    vectorised!(|a: f32, b: f32, random: u32| {
        let bytes = random >> (8 * which) & 0x00ff_00ff;
        let shared = if encoder.to == NarrowType::E2m1 { bytes >> 8 | bytes } else { random >> (16 * which) };
        let pair =
            floats.stochastic(a, shared.reverse_bits() >> 16) << floats.bits | floats.stochastic(b, shared);
        pair << (2 * floats.bits * which)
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
    let (field, mask) = (Field { bits, signed }, (1 << bits) - 1);
    let (least, greatest) = field.range();
    let narrow = move |value: i32| value.max(least as i32).min(greatest as i32) as u32 & mask;
    vectorised!(|a: i32, b: i32, c: u32| (c << bits | narrow(a)) << bits | narrow(b))
}
