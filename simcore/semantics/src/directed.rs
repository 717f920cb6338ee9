//! Implements f32 and f64 arithmetic in the rounding modes that the host does not run in.
//!
//! An f64 result is rounded to nearest, and then corrected by the sign of an error term. That of `fma` is from Boldo and
//! Muller, "Exact and Approximated Error of the FMA". Where such a term could underflow or overflow, `rustc_apfloat`
//! takes over.

use rustc_apfloat::Float;

use crate::Binder;
use crate::float::{Basic, canonical, flush, propagate};
use crate::rounding::{Mode, power_of_two, two_sum};

/// How an f32 instruction rounds in a directed mode. All but sums work in f64, where a product is exact and a quotient
/// or root is never rounded onto an f32 value.
#[derive(Clone, Copy)]
pub struct Single {
    pub rounding: Mode,
    pub ftz: bool,
}

impl Single {
    #[inline(always)]
    fn flush(self, x: f32) -> f32 {
        if self.ftz { flush::<true>(x) } else { x }
    }

    #[inline(always)]
    fn widen(self, x: f32) -> f64 {
        self.flush(x).into()
    }

    /// Rounds a result, and flushes it as [`flush_tiny`] does.
    #[inline(always)]
    fn narrow(self, x: f64) -> f32 {
        const NORMAL: f64 = f32::MIN_POSITIVE as f64;
        const JUST_UNDER: f64 = NORMAL * (1.0 - 0.5 * f32::EPSILON as f64);
        let result = self.rounding.to_f32(x);
        let reaches_normal = (x.abs() >= NORMAL) | (x.abs() > JUST_UNDER) & self.rounding.is_outward(x < 0.0);
        let flushed = if self.ftz & !reaches_normal { 0f32.copysign(result) } else { result };
        if x.is_nan() { canonical(f32::NAN) } else { flushed }
    }

    #[inline(always)]
    fn add(self, a: f32, b: f32) -> f32 {
        canonical(self.flush(self.rounding.sum(self.flush(a), self.flush(b))))
    }

    #[inline(always)]
    fn mul(self, a: f32, b: f32) -> f32 {
        self.narrow(self.widen(a) * self.widen(b))
    }

    #[inline(always)]
    fn fma(self, a: f32, b: f32, c: f32) -> f32 {
        self.narrow(self.rounding.odd_sum(self.widen(a) * self.widen(b), self.widen(c)))
    }

    pub fn scalar<B: Binder>(self, operation: Basic) -> B::Output {
        let negates = operation == Basic::Sub;
        match operation {
            Basic::Add | Basic::Sub => {
                vectorised!(|a: f32, b: f32| self.add(a, if negates { -b } else { b }))
            }
            Basic::Mul => vectorised!(|a: f32, b: f32| self.mul(a, b)),
            Basic::Fma => vectorised!(|a: f32, b: f32, c: f32| self.fma(a, b, c)),
            Basic::Div => vectorised!(|a: f32, b: f32| self.narrow(self.widen(a) / self.widen(b))),
            Basic::Rcp => vectorised!(|a: f32| self.narrow(1.0 / self.widen(a))),
            Basic::Sqrt => vectorised!(|a: f32| self.narrow(self.widen(a).sqrt())),
        }
    }

    /// Binds an operation on `.f32x2`.
    pub fn paired<B: Binder>(self, operation: Basic) -> B::Output {
        let negates = operation == Basic::Sub;
        match operation {
            Basic::Add | Basic::Sub => paired!(|a, b| self.add(a, if negates { -b } else { b })),
            Basic::Mul => paired!(|a, b| self.mul(a, b)),
            Basic::Fma => paired!(|a, b, c| self.fma(a, b, c)),
            _ => unreachable!("pairs have no {operation:?}"),
        }
    }
}

/// Flushes a result that is under the least normal number when rounded to 24 bits, which `twice` the result shows.
/// So a value that reaches that number only by a subnormal's coarser rounding is flushed too.
#[inline(always)]
pub fn flush_tiny(result: f32, twice: f32) -> f32 {
    if twice.abs() < 2.0 * f32::MIN_POSITIVE { 0f32.copysign(result) } else { result }
}

/// Returns whether the error terms that come of a value of this size might underflow.
#[inline(always)]
fn is_tiny(x: f64) -> bool {
    x.abs() < power_of_two(-800)
}

/// Returns NaN if the product is tiny.
#[inline(always)]
fn product(rounding: Mode, a: f64, b: f64) -> f64 {
    let nearest = a * b;
    let result = rounding.redirect(nearest, a.mul_add(b, -nearest));
    if is_tiny(nearest) & (a != 0.0) & (b != 0.0) { f64::NAN } else { result }
}

/// Returns NaN if the dividend is tiny.
#[inline(always)]
fn quotient(rounding: Mode, a: f64, b: f64) -> f64 {
    let nearest = a / b;
    let remainder = (-nearest).mul_add(b, a);
    let result = rounding.redirect(nearest, if b < 0.0 { -remainder } else { remainder });
    if is_tiny(a) & (a != 0.0) { f64::NAN } else { result }
}

/// Returns NaN if a term is tiny or huge.
#[inline(always)]
fn fma(rounding: Mode, a: f64, b: f64, c: f64) -> f64 {
    let (nearest, product) = (a.mul_add(b, c), a * b);
    let (low_sum, low_error) = two_sum(c, a.mul_add(b, -product));
    let (high_sum, high_error) = two_sum(product, low_sum);
    let error = ((high_sum - nearest) + high_error) + low_error;
    let result = rounding.sign_zero(rounding.redirect(nearest, error), product, c);
    let underflows = is_tiny(product) & (a != 0.0) & (b != 0.0) | is_tiny(c) & (c != 0.0);
    if underflows | (product.abs() + c.abs() > power_of_two(1020)) { f64::NAN } else { result }
}

#[inline(always)]
fn root(rounding: Mode, x: f64) -> f64 {
    // Scaling is exact, and keeps the residual from underflowing.
    let (scale, inverse) = if x < 1.0 { (power_of_two(512), power_of_two(-256)) } else { (1.0, 1.0) };
    let nearest = (x * scale).sqrt();
    rounding.redirect(nearest, (-nearest).mul_add(nearest, x * scale)) * inverse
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
    macro_rules! with_fallback {
        (|$($x:ident),*| $body:expr, $fallback:expr) => {
            B::with_fallback(#[inline(always)] move |$($x: f64),*| $body, $fallback)
        };
    }
    let (divide, negates) = (soft!(div_r, a, b), operation == Basic::Sub);
    match operation {
        Basic::Add | Basic::Sub => {
            vectorised!(|a: f64, b: f64| propagate(rounding.sum(a, if negates { -b } else { b }), [a, b]))
        }
        Basic::Sqrt => vectorised!(|a: f64| propagate(root(rounding, a), [a])),
        Basic::Mul => with_fallback!(|a, b| product(rounding, a, b), soft!(mul_r, a, b)),
        Basic::Fma => with_fallback!(|a, b, c| fma(rounding, a, b, c), soft!(mul_add_r, a, b, c)),
        Basic::Div => with_fallback!(|a, b| quotient(rounding, a, b), divide),
        Basic::Rcp => vectorised!(|a: f64| propagate(quotient(rounding, 1.0, a), [a])),
    }
}
