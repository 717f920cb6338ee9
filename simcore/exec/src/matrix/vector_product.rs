//! Runs a product with [`VectorAdder`], and leaves to the general handler each warp for which that fails.

use std::mem::MaybeUninit;
use std::sync::OnceLock;

use ir::Words;
use ir::matrix::{Major, Product, Source, Unit};
use semantics::matrix::vector::{Avx2, Avx512, Vector};
use semantics::matrix::{Planes, VectorAdder};

use super::descriptor::Descriptor;
use super::tile::transposed;
use super::{read, require_whole, sparse, write};
use crate::context::{Context, Flow, Warp};
use crate::program::{Handler, Instruction};
use crate::simd::{Isa, VectorHandler, Wide};

/// The most rows of tiles that a product has, and the most registers in the D of any instruction.
const MAX_M: usize = 4;
const MAX_RESULTS: usize = 128;

pub fn with_vectors(product: Product, general: Box<dyn Handler>) -> Box<dyn Handler> {
    let [a, b, c, d] = product.registers();
    if d > MAX_RESULTS {
        return general;
    }
    let starts = [0, a, a + b, a + b + c];
    Box::new(Wide(Multiplier { product, starts, results: d, adder: OnceLock::new(), general }))
}

struct Multiplier {
    product: Product,
    /// These are the first operands of A, B, C and the sparsity metadata.
    starts: [usize; 4],
    results: usize,
    /// This is made at the first run, when the GPU's architecture is known, and is kept with that number.
    adder: OnceLock<(u32, Option<VectorAdder>)>,
    general: Box<dyn Handler>,
}

impl Multiplier {
    /// Decodes one row of tiles of A (side 0) or B (side 1).
    ///
    /// # Safety
    /// The CPU has `I` and `V`, the instruction is this product, and the warp is the running block's.
    #[inline(always)]
    unsafe fn decode<I: Isa, V: Vector>(
        &self,
        adder: &VectorAdder,
        (instruction, context, warp): (&Instruction, &Context<'_>, &Warp),
        side: usize,
        tile: usize,
        planes: &mut Planes,
    ) -> Option<()> {
        let (tiling, start) = (self.product.tiling, self.starts[side]);
        let chunks = self.product.chunks()[side];
        for chunk in 0..chunks {
            // SAFETY: a descriptor is a double and fragments are words. The caller guarantees the rest.
            unsafe {
                let words = if let Some(major) = self.product.sources[side].major() {
                    let descriptor = Descriptor(context.registers.get(instruction.operand(start), warp, 0));
                    let first = if side == 0 { warp.index as usize % 4 * 2 } else { 0 };
                    let words = descriptor.load_own::<I>(context.shared, major, first + tile, chunk)?;
                    if major == Major::Mn { transposed::<I>(&words) } else { words }
                } else {
                    let index =
                        if side == 0 { tiling.a_register(tile, chunk) } else { tile * chunks + chunk };
                    read(context.registers, instruction.operand(start + index), warp)
                };
                if side == 0 && self.product.selector.is_some() {
                    let metadata = read(context.registers, instruction.operand(self.starts[3]), warp);
                    for (half, words) in
                        sparse::expand(&self.product, &metadata, tile, chunk, &words).iter().enumerate()
                    {
                        adder.decode::<V>(side, 2 * chunk + half, words, planes)?;
                    }
                } else {
                    adder.decode::<V>(side, chunk, &words, planes)?;
                }
            }
        }
        Some(())
    }

    /// Computes a warp's product. If it fails, it has changed nothing.
    ///
    /// # Safety
    /// The requirements of [`Self::decode`] apply.
    #[inline(always)]
    unsafe fn multiply<I: Isa, V: Vector>(
        &self,
        adder: &VectorAdder,
        instruction: &Instruction,
        context: &Context<'_>,
        warp: &Warp,
    ) -> Option<()> {
        #[repr(align(64))]
        struct Results([MaybeUninit<Words>; MAX_RESULTS]);

        let (Product { tiling, unit, c, d, .. }, registers) = (self.product, context.registers);
        let (mut a, mut b) = ([Planes::UNINIT; MAX_M], Planes::UNINIT);
        let mut results = Results([const { MaybeUninit::uninit() }; MAX_RESULTS]);
        let (a, results) = (&mut a[..tiling.m], results.0.as_mut_ptr().cast::<Words>());
        // SAFETY: the instruction has the operands that `Product` describes. The loops write each of the results.
        unsafe {
            let (sources, d_slots) = instruction.operands.split_at(instruction.operands.len() - self.results);
            let adds = unit != Unit::Wgmma || registers.get(sources[sources.len() - 1], warp, 0);
            for (m, a) in a.iter_mut().enumerate() {
                self.decode::<I, V>(adder, (instruction, context, warp), 0, m, a)?;
            }
            for n in 0..tiling.n {
                self.decode::<I, V>(adder, (instruction, context, warp), 1, n, &mut b)?;
                for (m, a) in a.iter().enumerate() {
                    let part = tiling.accumulator(m, n);
                    let register = |index: usize| {
                        let slot = instruction.operand(self.starts[2] + part * c.registers() + index);
                        if adds { &*registers.at(slot, warp).cast::<Words>() } else { &[0; 32] }
                    };
                    let sums = [register(0), register(c.registers() - 1)];
                    adder.add::<V>(a, &b, sums, results.add(part * d.registers()))?;
                }
            }
            for (index, &slot) in d_slots.iter().enumerate() {
                write(registers, slot, warp, results.add(index).read());
            }
        }
        Some(())
    }
}

impl VectorHandler for Multiplier {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        let architecture = context.environment.machine.architecture;
        let (made_for, adder) =
            self.adder.get_or_init(|| (architecture, VectorAdder::new(architecture, &self.product)));
        // Only the general handler tells an observer of reads from shared memory.
        let is_observed = context.events.is_some() && self.product.sources != [Source::Registers; 2];
        let adder = adder.as_ref().filter(|_| *made_for == architecture && !is_observed);
        // SAFETY: the general handler has this one's contract, and the vectors are those of `I`.
        unsafe {
            let (true, Some(adder)) = (I::HAS_AVX2, adder) else {
                return I::dispatch(&*self.general, instruction, context, warps);
            };
            require_whole(warps)?;
            for warp in warps {
                let done = if I::HAS_AVX512 {
                    self.multiply::<I, Avx512>(adder, instruction, context, warp)
                } else {
                    self.multiply::<I, Avx2>(adder, instruction, context, warp)
                };
                if done.is_none() {
                    I::dispatch(&*self.general, instruction, context, std::slice::from_ref(warp))?;
                }
            }
        }
        Ok(())
    }
}
