//! Computes the 8 by 8 by 4 product of f64s, of which the larger shapes are made (manual, 9.7.14.5.2).

use ir::{Rounding, WARP};
use semantics::matrix::{nearest_fma, rounded_fma};

use super::require_whole;
use crate::context::{Context, Flow, Warp};
use crate::program::{Handler, Instruction};
use crate::simd::{Isa, VectorHandler, Wide};

/// The product is a chain of `fma`, in the order of K.
pub fn double_product(rounding: Rounding) -> Box<dyn Handler> {
    match rounding {
        Rounding::Nearest => Box::new(Wide(Chain { fma: nearest_fma, is_nearest: true })),
        _ => Box::new(Wide(Chain { fma: move |a, b, c| rounded_fma(rounding, a, b, c), is_nearest: false })),
    }
}

struct Chain<F> {
    fma: F,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    is_nearest: bool,
}

/// Computes the product a row at a time, rounding to nearest. It fails and writes nothing if a result is a NaN, since
/// the host's NaNs are not a GPU's.
///
/// # Safety
/// The CPU has AVX2 and FMA, and the pointers are the registers of A, B, C and D.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn nearest_avx2([a, b, c @ .., d_even, d_odd]: [*mut [f64; WARP]; 6]) -> bool {
    use std::arch::x86_64::*;

    // SAFETY: the caller guarantees the instructions, and a register is eight vectors.
    unsafe {
        let (mut results, mut nans) = ([[_mm256_setzero_pd(); 8]; 2], _mm256_setzero_pd());
        for (parity, results) in results.iter_mut().enumerate() {
            // Each of these has one K of the even or the odd columns.
            let mut columns = [_mm256_setzero_pd(); 4];
            for (k, columns) in columns.iter_mut().enumerate() {
                let at = 4 * parity + k;
                *columns = _mm256_setr_pd((*b)[at], (*b)[at + 8], (*b)[at + 16], (*b)[at + 24]);
            }
            for (row, sums) in results.iter_mut().enumerate() {
                *sums = _mm256_loadu_pd(c[parity].cast::<f64>().add(4 * row));
                for (k, &columns) in columns.iter().enumerate() {
                    *sums = _mm256_fmadd_pd(_mm256_set1_pd((*a)[4 * row + k]), columns, *sums);
                }
                nans = _mm256_or_pd(nans, _mm256_cmp_pd::<_CMP_UNORD_Q>(*sums, *sums));
            }
        }
        if _mm256_movemask_pd(nans) != 0 {
            return false;
        }
        d_even.cast::<[__m256d; 8]>().write_unaligned(results[0]);
        d_odd.cast::<[__m256d; 8]>().write_unaligned(results[1]);
    }
    true
}

impl<F: Fn(f64, f64, f64) -> f64 + Send + Sync> VectorHandler for Chain<F> {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        require_whole(warps)?;
        for warp in warps {
            let register =
                |index: usize| context.registers.at(instruction.operands[index], warp).cast::<[f64; WARP]>();
            #[cfg(target_arch = "x86_64")]
            if I::HAS_AVX2 && self.is_nearest {
                // SAFETY: the CPU has AVX2 and FMA, and all the operands are doubles.
                if unsafe { nearest_avx2(std::array::from_fn(register)) } {
                    continue;
                }
            }
            // SAFETY: all the operands are doubles.
            let [a, b, even, odd] = std::array::from_fn(|index| unsafe { register(index).read() });
            let mut sums = [even, odd];
            for k in 0..4 {
                for (parity, sums) in sums.iter_mut().enumerate() {
                    for (lane, sum) in sums.iter_mut().enumerate() {
                        *sum = (self.fma)(a[lane / 4 * 4 + k], b[(lane % 4 * 2 + parity) * 4 + k], *sum);
                    }
                }
            }
            // SAFETY: the results are doubles too.
            unsafe { (0..2).for_each(|parity| register(4 + parity).write(sums[parity])) };
        }
        Ok(())
    }
}
