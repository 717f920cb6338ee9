//! Implements the arithmetic of tensor cores. See docs/tensor-cores.md.

mod element;
mod inner;
mod sum;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
#[cfg(target_arch = "x86_64")]
pub mod vector;
#[cfg(target_arch = "x86_64")]
mod vector_sum;

pub use element::{ABSENT, Lines, Strip, narrow, widen};
use ir::Rounding;
use rustc_apfloat::Float;
pub use sum::{Adder, Square, count_bits};
#[cfg(target_arch = "x86_64")]
pub use vector_sum::{Planes, VectorAdder};

use crate::float::propagate;
use crate::rounding::Mode;

/// Computes one step of a product of f64s, which is a chain of `fma`.
#[inline(always)]
pub fn nearest_fma(a: f64, b: f64, c: f64) -> f64 {
    propagate(a.mul_add(b, c), [a, b, c])
}

/// Computes one step of a product of f64s in any rounding mode.
pub fn rounded_fma(rounding: Rounding, a: f64, b: f64, c: f64) -> f64 {
    propagate(Mode(rounding).soft([a, b, c], |[a, b, c], round| a.mul_add_r(b, c, round)), [a, b, c])
}
