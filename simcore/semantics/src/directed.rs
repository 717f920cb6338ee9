//! Implements f32 and f64 arithmetic in the rounding modes that the host does not run in, and on pairs of f32.

use rustc_apfloat::Float;

use crate::Binder;
use crate::float::{Basic, canonical, flush, propagate};
use crate::rounding::Mode;

/// How an f32 instruction rounds. It works in f64, where a product is exact and a quotient or root is never
/// rounded onto an f32 value.
#[derive(Clone, Copy)]
pub struct Single {
    pub rounding: Mode,
    pub ftz: bool,
}

impl Single {
    #[inline(always)]
    fn widen(self, x: f32) -> f64 {
        (if self.ftz { flush::<true>(x) } else { x }).into()
    }

    #[inline(always)]
    fn narrow(self, x: f64) -> f32 {
        let result = self.rounding.to_f32(x);
        canonical(if self.ftz { flush_tiny(result, self.rounding.to_f32(x + x)) } else { result })
    }

    #[inline(always)]
    fn add(self, a: f32, b: f32) -> f32 {
        self.narrow(self.rounding.odd_sum(self.widen(a), self.widen(b)))
    }

    fn mul(self, a: f32, b: f32) -> f32 {
        self.narrow(self.widen(a) * self.widen(b))
    }

    fn div(self, a: f32, b: f32) -> f32 {
        self.narrow(self.widen(a) / self.widen(b))
    }

    #[inline(always)]
    fn fma(self, a: f32, b: f32, c: f32) -> f32 {
        self.narrow(self.rounding.odd_sum(self.widen(a) * self.widen(b), self.widen(c)))
    }

    pub fn scalar<B: Binder>(self, operation: Basic) -> B::Output {
        match operation {
            Basic::Sqrt => B::per_lane(move |a: f32| self.narrow(self.widen(a).sqrt())),
            Basic::Rcp => B::per_lane(move |a: f32| self.div(1.0, a)),
            Basic::Mul => B::per_lane(move |a: f32, b: f32| self.mul(a, b)),
            Basic::Div => B::per_lane(move |a: f32, b: f32| self.div(a, b)),
            Basic::Sub => B::per_lane(move |a: f32, b: f32| self.add(a, -b)),
            // These two are vectorised because the math library uses them in `roundf` and `expf`.
            Basic::Add => B::vectorised(
                #[inline(always)]
                move |a: f32, b: f32| self.add(a, b),
            ),
            Basic::Fma => B::vectorised(
                #[inline(always)]
                move |a: f32, b: f32, c: f32| self.fma(a, b, c),
            ),
        }
    }

    /// Binds an operation on `.f32x2`.
    pub fn paired<B: Binder>(self, operation: Basic) -> B::Output {
        match operation {
            Basic::Add => B::per_lane(move |a: u64, b: u64| each([a, b], |[a, b]| self.add(a, b))),
            Basic::Sub => B::per_lane(move |a: u64, b: u64| each([a, b], |[a, b]| self.add(a, -b))),
            Basic::Mul => B::per_lane(move |a: u64, b: u64| each([a, b], |[a, b]| self.mul(a, b))),
            Basic::Fma => self.paired_fma::<B>(false, false),
            _ => unreachable!("pairs have no {operation:?}"),
        }
    }

    pub fn paired_fma<B: Binder>(self, negate_product: bool, negate_addend: bool) -> B::Output {
        let [a_signs, c_signs] =
            [negate_product, negate_addend].map(|negate| u64::from(negate) * (1 << 63 | 1 << 31));
        B::per_lane(move |a: u64, b: u64, c: u64| {
            each([a ^ a_signs, b, c ^ c_signs], |[a, b, c]| self.fma(a, b, c))
        })
    }
}

fn each<const N: usize>(pairs: [u64; N], function: impl Fn([f32; N]) -> f32) -> u64 {
    let half = |shift: u32| function(pairs.map(|pair| f32::from_bits((pair >> shift) as u32))).to_bits();
    u64::from(half(32)) << 32 | u64::from(half(0))
}

/// Flushes a result that is under the least normal number when rounded to 24 bits, which `twice` the result shows.
/// So a value that reaches that number only by a subnormal's coarser rounding is flushed too.
#[inline(always)]
pub fn flush_tiny(result: f32, twice: f32) -> f32 {
    if twice.abs() < 2.0 * f32::MIN_POSITIVE { 0f32.copysign(result) } else { result }
}

pub fn double<B: Binder>(operation: Basic, rounding: Mode) -> B::Output {
    macro_rules! soft {
        ($method:ident, $a:ident, $($x:ident),*) => {
            move |$a: f64, $($x: f64),*| {
                let result = rounding.soft([$a, $($x),*], |[$a, $($x),*], round| $a.$method($($x,)* round));
                propagate(result, [$a, $($x),*])
            }
        };
    }
    let divide = soft!(div_r, a, b);
    match operation {
        Basic::Sqrt => B::per_lane(move |a: f64| propagate(rounding.sqrt(a), [a])),
        Basic::Rcp => B::per_lane(move |a: f64| divide(1.0, a)),
        Basic::Add => B::per_lane(soft!(add_r, a, b)),
        Basic::Sub => B::per_lane(soft!(sub_r, a, b)),
        Basic::Mul => B::per_lane(soft!(mul_r, a, b)),
        Basic::Div => B::per_lane(divide),
        Basic::Fma => B::per_lane(soft!(mul_add_r, a, b, c)),
    }
}
