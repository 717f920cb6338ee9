//! Implements arithmetic on f16 and bf16, single or in pairs (manual, 9.7.4).

use ir::{Clamp, FloatMode, Half, Rounding, Type};

use crate::Binder;
use crate::float::{Basic, saturate};
use crate::rounding::{Format, Mode, NEAREST};
use crate::tensor::OUT_OF_BOUNDS_NAN;

/// How an instruction reads and writes its 16-bit floats.
#[derive(Clone, Copy)]
pub struct Halves {
    format: Format,
    paired: bool,
    ftz: bool,
    rounding: Mode,
}

impl Halves {
    pub fn new(ty: Type, ftz: bool) -> Self {
        Self { format: Format::of(ty), paired: ty.bits() == 32, ftz, rounding: NEAREST }
    }

    fn of(mode: FloatMode) -> Self {
        Self { rounding: Mode(mode.rounds()), ..Self::new(mode.ty, mode.ftz) }
    }

    #[inline]
    fn flush(self, bits: u32) -> u32 {
        if self.ftz { self.format.flush(bits) } else { bits }
    }

    /// Returns the value of the low half of a word.
    #[inline]
    pub fn decode(self, bits: u32) -> f64 {
        self.format.decode(self.flush(bits))
    }

    /// Applies a function, whose result is exact or rounded to odd, to each half of the operands.
    pub fn map<const N: usize>(self, operands: [u32; N], function: impl Fn([f64; N]) -> f64) -> u32 {
        let half = |shift: u32| {
            let result = function(operands.map(|operand| self.decode(operand >> shift)));
            self.flush(self.format.encode(result, self.rounding)) << shift
        };
        if self.paired { half(0) | half(16) } else { half(0) }
    }

    /// Binds a function of `N` operands, from one to three.
    pub fn bind<B: Binder, const N: usize>(
        self,
        function: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
    ) -> B::Output {
        let map = move |words: &[u32]| self.map(std::array::from_fn(|index| words[index]), &function);
        match N {
            1 => B::per_lane(move |a: u32| map(&[a])),
            2 => B::per_lane(move |a: u32, b: u32| map(&[a, b])),
            _ => B::per_lane(move |a: u32, b: u32, c: u32| map(&[a, b, c])),
        }
    }
}

/// Does as [`Halves::bind`] does, but on vectors, for the common instructions, which round to nearest and do not flush.
macro_rules! common {
    ($halves:expr, |$($x:ident),*| $body:expr) => {{
        let Halves { format, paired, .. } = $halves;
        if paired {
            B::vectorised(#[inline(always)] move |$($x: u32),*| {
                let low = { $(let $x = format.decode($x);)* $body };
                let high = { $(let $x = format.decode($x >> 16);)* $body };
                format.encode(high, NEAREST) << 16 | format.encode(low, NEAREST)
            })
        } else {
            B::vectorised(#[inline(always)] move |$($x: u32),*| {
                $(let $x = format.decode($x);)*
                format.encode($body, NEAREST)
            })
        }
    }};
}

#[inline(always)]
pub fn sum(a: f64, b: f64) -> f64 {
    NEAREST.odd_sum(a, b)
}

/// Clamps a negative value to zero, and keeps a NaN.
#[inline]
pub fn relu(x: f64) -> f64 {
    if x <= 0.0 { 0.0 } else { x }
}

#[inline]
pub fn clamped(clamp: Option<Clamp>, x: f64) -> f64 {
    match clamp {
        None => x,
        Some(Clamp::Saturate) => saturate(x),
        Some(Clamp::Relu) => relu(x),
    }
}

fn is_common(mode: FloatMode) -> bool {
    !mode.ftz && mode.clamp.is_none() && mode.rounds() == Rounding::Nearest
}

pub fn unary<B: Binder>(ty: Type, ftz: bool, function: fn(f64) -> f64) -> B::Output {
    Halves::new(ty, ftz).bind::<B, 1>(move |[a]| function(a))
}

pub fn widen<B: Binder>(half: Half, ty: Type, ftz: bool) -> B::Output {
    let (halves, shift) = (Halves::new(ty, ftz), if half == Half::High { 16 } else { 0 });
    B::per_lane(move |bits: u32| halves.decode(bits >> shift))
}

pub fn sum_or_product<B: Binder>(operation: Basic, mode: FloatMode) -> B::Output {
    let (halves, sign) = (Halves::of(mode), if operation == Basic::Sub { -1.0 } else { 1.0 });
    match (operation == Basic::Mul, is_common(mode)) {
        (false, true) => common!(halves, |a, b| sum(a, sign * b)),
        (true, true) => common!(halves, |a, b| a * b),
        (false, false) => {
            halves.bind::<B, 2>(move |[a, b]| clamped(mode.clamp, halves.rounding.odd_sum(a, sign * b)))
        }
        (true, false) => halves.bind::<B, 2>(move |[a, b]| clamped(mode.clamp, a * b)),
    }
}

pub fn fma<B: Binder>(mode: FloatMode, negate_product: bool, negate_addend: bool) -> B::Output {
    let halves = Halves::of(mode);
    let [product_sign, addend_sign] =
        [negate_product, negate_addend].map(|negate| if negate { -1.0 } else { 1.0 });
    if is_common(mode) {
        return common!(halves, |a, b, c| sum(product_sign * a * b, addend_sign * c));
    }
    halves.bind::<B, 3>(move |[a, b, c]| {
        clamped(mode.clamp, halves.rounding.odd_sum(product_sign * a * b, addend_sign * c))
    })
}

pub fn fma_out_of_bounds<B: Binder>(mode: FloatMode) -> B::Output {
    let halves = Halves::of(mode);
    B::per_lane(move |a: u32, b: u32, c: u32| {
        let is_marked =
            |shift: u32| [a, b].iter().any(|factor| (factor >> shift) as u16 == OUT_OF_BOUNDS_NAN);
        let kept = |shift: u32| if is_marked(shift) { 0 } else { 0xffff << shift };
        halves.map([a, b, c], |[a, b, c]| clamped(mode.clamp, halves.rounding.odd_sum(a * b, c)))
            & (kept(0) | kept(16))
    })
}
