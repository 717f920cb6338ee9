//! Implements arithmetic on f16 and bf16, single or in pairs (manual, 9.7.4).

use ir::{Clamp, Extremum, FloatMode, Half, Type};

use crate::Binder;
use crate::float::{Basic, choose};
use crate::format::Format;
use crate::rounding::{Mode, NEAREST, odd_sum, to_odd_f32};
use crate::tensor::OUT_OF_BOUNDS_NAN;

/// How an instruction reads and writes its 16-bit floats.
#[derive(Clone, Copy)]
pub struct Halves {
    format: Format,
    paired: bool,
    ftz: bool,
    saturates: bool,
    relu: bool,
}

impl Halves {
    pub fn new(ty: Type, ftz: bool, clamp: Option<Clamp>) -> Self {
        let (saturates, relu) = (clamp == Some(Clamp::Saturate), clamp == Some(Clamp::Relu));
        Self { format: Format::of(ty), paired: ty.bits() == 32, ftz, saturates, relu }
    }

    fn of(mode: FloatMode) -> Self {
        Self::new(mode.ty, mode.ftz, mode.clamp)
    }

    /// Returns the low half of a word, with a subnormal number made a zero of its sign if the instruction flushes.
    #[inline(always)]
    fn flush(self, bits: u32) -> u32 {
        bits & if self.ftz & (bits & self.format.infinity() == 0) { 0x8000 } else { 0xffff }
    }

    /// Returns the value of the low half of a word.
    #[inline(always)]
    fn decode(self, bits: u32) -> f32 {
        self.format.decode(self.flush(bits))
    }

    /// Clamps and rounds a result.
    #[inline(always)]
    pub fn encode(self, x: f32, rounding: Mode, satfinite: bool) -> u32 {
        let is_zero = (self.saturates | self.relu) & (x <= 0.0) | self.saturates & x.is_nan();
        let x = if self.saturates & (x > 1.0) { 1.0 } else { x };
        self.flush(self.format.encode(if is_zero { 0.0 } else { x }, rounding, satfinite))
    }

    /// Adds the low halves of two words. An f32 has over twice their precision, so rounding twice does no harm.
    #[inline(always)]
    fn sum(self, a: u32, b: u32) -> u32 {
        self.encode(self.decode(a) + self.decode(b), NEAREST, false)
    }

    #[inline(always)]
    fn fma(self, rounding: Mode, a: u32, b: u32, c: u32) -> u32 {
        let product = f64::from(self.decode(a)) * f64::from(self.decode(b));
        self.encode(to_odd_f32(rounding.odd_sum(product, self.decode(c).into())), rounding, false)
    }

    /// Computes `min` or `max` of the low halves of two words.
    #[inline(always)]
    pub fn choose(self, extremum: Extremum, a: u32, b: u32) -> u32 {
        choose(extremum, self.format.infinity() << 16, self.flush(a) << 16, self.flush(b) << 16) >> 16
    }
}

/// Binds an expression of the low halves of some words, and applies it to the high halves too if the type is a pair.
macro_rules! each_half {
    ($halves:expr, |$($x:ident),*| $body:expr) => {
        if $halves.paired {
            vectorised!(|$($x: u32),*| {
                let high = { $(let $x = $x >> 16;)* $body };
                high << 16 | $body
            })
        } else {
            vectorised!(|$($x: u32),*| $body)
        }
    };
}

/// The arithmetic of the instructions that round to nearest and have no other modifier. With the format a constant,
/// it takes a fraction of the work of [`Halves`].
pub struct Common<const BF16: bool>;

impl<const BF16: bool> Common<BF16> {
    #[inline(always)]
    fn decode(bits: u32) -> f32 {
        if BF16 { f32::from_bits(bits << 16) } else { Format::F16.decode(bits) }
    }

    #[inline(always)]
    fn encode(x: f32) -> u32 {
        (if BF16 { Format::BF16 } else { Format::F16 }).encode(x, NEAREST, false)
    }

    #[inline(always)]
    pub fn sum(a: u32, b: u32) -> u32 {
        Self::encode(Self::decode(a) + Self::decode(b))
    }

    #[inline(always)]
    fn fma(a: u32, b: u32, c: u32) -> u32 {
        let (a, b, c) = (Self::decode(a), Self::decode(b), Self::decode(c));
        // Only a product of f16s is always exact in f32.
        let odd =
            if BF16 { to_odd_f32(odd_sum(f64::from(a) * f64::from(b), c.into())) } else { odd_sum(a * b, c) };
        Self::encode(odd)
    }
}

/// Evaluates an expression with `T` standing for the [`Common`] of a type.
macro_rules! with_common {
    ($ty:expr, $body:expr) => {
        with_type!($ty, { Type::F16 | Type::F16x2 => Common<false>, Type::Bf16 | Type::Bf16x2 => Common<true> }, $body)
    };
}

fn is_common(mode: FloatMode) -> bool {
    !mode.ftz && mode.clamp.is_none() && Mode(mode.rounds()) == NEAREST
}

/// Binds an approximation that is computed in f32. Mark it `#[inline(always)]`.
pub fn unary<B: Binder>(
    ty: Type,
    ftz: bool,
    function: impl Fn(f32) -> f32 + Send + Sync + 'static,
) -> B::Output {
    let halves = Halves::new(ty, ftz, None);
    each_half!(halves, |a| halves.encode(function(halves.decode(a)), NEAREST, false))
}

/// Binds `abs`, or else `neg`.
pub fn change_sign<B: Binder>(ty: Type, ftz: bool, is_abs: bool) -> B::Output {
    let halves = Halves::new(ty, ftz, None);
    let (kept, flipped) = if is_abs { (0x7fff, 0) } else { (0xffff, 0x8000) };
    each_half!(halves, |a| {
        if a & 0x7fff > halves.format.infinity() { 0x7fff } else { halves.flush(a) & kept ^ flipped }
    })
}

pub fn extremum<B: Binder>(extremum: Extremum, ty: Type, ftz: bool) -> B::Output {
    let halves = Halves::new(ty, ftz, None);
    each_half!(halves, |a, b| halves.choose(extremum, a, b))
}

pub fn widen<B: Binder>(half: Half, ty: Type, ftz: bool) -> B::Output {
    let (halves, shift) = (Halves::new(ty, ftz, None), if half == Half::High { 16 } else { 0 });
    vectorised!(|bits: u32| f64::from(halves.decode(bits >> shift)))
}

fn sign_if(negates: bool) -> u32 {
    if negates { 0x8000 } else { 0 }
}

pub fn sum_or_product<B: Binder>(operation: Basic, mode: FloatMode) -> B::Output {
    let (halves, rounding, sign) = (Halves::of(mode), Mode(mode.rounds()), sign_if(operation == Basic::Sub));
    match (operation == Basic::Mul, rounding == NEAREST) {
        (false, _) if is_common(mode) => {
            with_common!(mode.ty, each_half!(halves, |a, b| T::sum(a, b ^ sign)))
        }
        (false, true) => each_half!(halves, |a, b| halves.sum(a, b ^ sign)),
        // A product is exact in f32, or else so small or so large that it rounds to zero or to infinity either way.
        (true, _) if is_common(mode) => {
            with_common!(mode.ty, each_half!(halves, |a, b| T::encode(T::decode(a) * T::decode(b))))
        }
        (true, true) => {
            each_half!(halves, |a, b| halves.encode(halves.decode(a) * halves.decode(b), NEAREST, false))
        }
        (is_product, false) => B::per_lane(move |a: u32, b: u32| {
            let half = |shift: u32| {
                let [a, b] = [a >> shift, b >> shift ^ sign].map(|bits| f64::from(halves.decode(bits)));
                let result = if is_product { a * b } else { rounding.odd_sum(a, b) };
                halves.encode(to_odd_f32(result), rounding, false) << shift
            };
            if halves.paired { half(0) | half(16) } else { half(0) }
        }),
    }
}

pub fn fma<B: Binder>(mode: FloatMode, negate_product: bool, negate_addend: bool) -> B::Output {
    let [a_sign, c_sign] = [negate_product, negate_addend].map(sign_if);
    if !is_common(mode) {
        return fused::<B>(mode, [a_sign, c_sign], false);
    }
    with_common!(mode.ty, each_half!(Halves::of(mode), |a, b, c| T::fma(a ^ a_sign, b, c ^ c_sign)))
}

pub fn fma_out_of_bounds<B: Binder>(mode: FloatMode) -> B::Output {
    fused::<B>(mode, [0; 2], true)
}

fn fused<B: Binder>(mode: FloatMode, [a_sign, c_sign]: [u32; 2], tests_bounds: bool) -> B::Output {
    let (halves, rounding) = (Halves::of(mode), Mode(mode.rounds()));
    // No half equals `u32::MAX`.
    let mark = if tests_bounds { OUT_OF_BOUNDS_NAN.into() } else { u32::MAX };
    each_half!(halves, |a, b, c| {
        let result = halves.fma(rounding, a ^ a_sign, b, c ^ c_sign);
        if (a & 0xffff == mark) | (b & 0xffff == mark) { 0 } else { result }
    })
}
