//! The 8 by 8 by 4 product of f64s, of which the larger shapes are made (manual, 9.7.14.5.2).

use ir::{Rounding, WARP};
use semantics::matrix::{nearest_fma, rounded_fma};

use super::require_whole;
use crate::context::{Context, Flow, Warp};
use crate::program::{Handler, Instruction};
use crate::simd::{Isa, VectorHandler, Wide};

/// It is a chain of `fma`, in the order of K.
pub fn double_product(rounding: Rounding) -> Box<dyn Handler> {
    match rounding {
        Rounding::Nearest => Box::new(Wide(Chain(nearest_fma))),
        _ => Box::new(Wide(Chain(move |a, b, c| rounded_fma(rounding, a, b, c)))),
    }
}

struct Chain<F>(F);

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
            // SAFETY: all the operands are doubles.
            let [a, b, even, odd] = std::array::from_fn(|index| unsafe { register(index).read() });
            let mut sums = [even, odd];
            for k in 0..4 {
                for (parity, sums) in sums.iter_mut().enumerate() {
                    for (lane, sum) in sums.iter_mut().enumerate() {
                        *sum = self.0(a[lane / 4 * 4 + k], b[(lane % 4 * 2 + parity) * 4 + k], *sum);
                    }
                }
            }
            // SAFETY: as above.
            unsafe { (0..2).for_each(|parity| register(4 + parity).write(sums[parity])) };
        }
        Ok(())
    }
}
