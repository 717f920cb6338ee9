//! Implements the loops over K, in which nearly all of a product's time goes.
//!
//! They are written out for AVX2, since the compiler makes vectors of the plain loops along the wrong dimension.
//! Nothing in them rounds, so both forms give the same.

use super::element::Strip;
use super::sum::Square;

/// Raises each exponent to the largest among its products in these lines.
///
/// # Safety
/// The CPU has AVX2 if `avx2`.
#[inline(always)]
pub unsafe fn raise_exponents(
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused))] avx2: bool,
    a: Strip,
    b: Strip,
    lines: &[u8],
    max_exponents: &mut Square<i32>,
) {
    #[cfg(target_arch = "x86_64")]
    if avx2 {
        // SAFETY: the caller guarantees AVX2.
        return unsafe { avx2::raise_exponents(a, b, lines, max_exponents) };
    }
    for (row, max_exponents) in max_exponents.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        for k in lines.iter().map(|&k| usize::from(k)) {
            for (max_exponent, b) in max_exponents.iter_mut().zip(b.exponents[k]) {
                *max_exponent = (*max_exponent).max(a.exponents[k][row] + b);
            }
        }
    }
}

/// Adds the whole part of each scaled product in these lines.
///
/// # Safety
/// The CPU has AVX2 if `avx2`, and those parts fit an i32.
#[inline(always)]
pub unsafe fn accumulate(
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused))] avx2: bool,
    a: Strip,
    b: Strip,
    lines: &[u8],
    scales: &Square<f64>,
    totals: &mut Square<f64>,
) {
    #[cfg(target_arch = "x86_64")]
    if avx2 {
        // SAFETY: the caller guarantees AVX2.
        return unsafe { avx2::accumulate(a, b, lines, scales, totals) };
    }
    for (row, (totals, scales)) in
        totals.as_chunks_mut::<8>().0.iter_mut().zip(scales.as_chunks::<8>().0).enumerate()
    {
        for k in lines.iter().map(|&k| usize::from(k)) {
            for ((total, scale), b) in totals.iter_mut().zip(scales).zip(b.values[k]) {
                // SAFETY: the caller guarantees that the whole part fits an i32.
                *total += f64::from(unsafe { (a.values[k][row] * b * scale).to_int_unchecked::<i32>() });
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{Square, Strip};

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn raise_exponents(a: Strip, b: Strip, lines: &[u8], max_exponents: &mut Square<i32>) {
        let max_exponents = max_exponents.as_mut_ptr().cast::<[__m256i; 8]>();
        // SAFETY: the vectors cover the square, and a line.
        unsafe {
            let mut rows = max_exponents.read_unaligned();
            for k in lines.iter().map(|&k| usize::from(k)) {
                let b = _mm256_loadu_si256(b.exponents[k].as_ptr().cast());
                for (row, &a) in rows.iter_mut().zip(&a.exponents[k]) {
                    *row = _mm256_max_epi32(*row, _mm256_add_epi32(_mm256_set1_epi32(a), b));
                }
            }
            max_exponents.write_unaligned(rows);
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn accumulate(a: Strip, b: Strip, lines: &[u8], scales: &Square<f64>, totals: &mut Square<f64>) {
        // Four rows at a time fill the host's registers.
        for first in [0, 4] {
            // SAFETY: the vectors cover half of each square, and a line.
            unsafe {
                let scales = scales[8 * first..].as_ptr().cast::<__m256d>();
                let totals = totals[8 * first..].as_mut_ptr().cast::<[__m256d; 8]>();
                let mut sums = totals.read_unaligned();
                for k in lines.iter().map(|&k| usize::from(k)) {
                    let (a, b) = (&a.values[k], b.values[k].as_ptr().cast::<[__m256d; 2]>().read_unaligned());
                    for (at, sum) in sums.iter_mut().enumerate() {
                        let product = _mm256_mul_pd(_mm256_set1_pd(a[first + at / 2]), b[at % 2]);
                        let scaled = _mm256_mul_pd(product, scales.add(at).read_unaligned());
                        *sum = _mm256_add_pd(
                            *sum,
                            _mm256_round_pd::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(scaled),
                        );
                    }
                }
                totals.write_unaligned(sums);
            }
        }
    }
}
