//! The three builds of the vector handlers, and the few operations that need intrinsics.
//!
//! Handlers are plain loops over 32 lanes, which the compiler vectorises once for each instruction set.

use ir::{WARP, Words};

use super::context::{Context, Flow, Warp};
use super::program::{Handler, Instruction};

/// Which vector instructions the handlers use. Results are the same with each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Simd {
    Portable,
    Avx2,
    Avx512,
}

impl Simd {
    /// The widest that this CPU has.
    pub fn best() -> Simd {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2")
                && has!("fma")
                && has!("f16c")
                && has!("bmi1")
                && has!("bmi2")
                && has!("lzcnt")
                && has!("popcnt")
            {
                let avx512 = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
                return if avx512 { Simd::Avx512 } else { Simd::Avx2 };
            }
        }
        Simd::Portable
    }
}

/// Defines a function twice, for the features that [`Simd::best`] tests. `I` names the instruction set.
macro_rules! x86_builds {
    ($avx2:ident, $avx512:ident, $parameters:tt -> $result:ty $body:block) => {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        unsafe fn $avx2 $parameters -> $result {
            type I = $crate::simd::x86::Avx2;
            $body
        }

        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512dq,avx512vl")]
        unsafe fn $avx512 $parameters -> $result {
            type I = $crate::simd::x86::Avx512;
            $body
        }
    };
}
pub(super) use x86_builds;

/// A vector instruction set of the host.
///
/// # Safety
/// Each method requires that the CPU has the set, and that a pointer is to a register of this thread's block.
pub trait Isa {
    const HAS_AVX2: bool;
    const HAS_AVX512: bool = false;

    /// Has [`Handler`]'s contract.
    unsafe fn dispatch(
        handler: &dyn Handler,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow;

    /// A hint, for any address at all.
    #[inline(always)]
    fn prefetch(_address: *const u8) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has the instruction, which never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast())
        }
    }

    /// A bit for each lane, from lanes that are zero or all ones.
    unsafe fn pack(lanes: &Words) -> u32;

    /// Each lane takes the value that the low five bits of its selector name.
    #[inline(always)]
    unsafe fn permute(values: &Words, selectors: &Words, result: &mut Words) {
        for (result, &selector) in result.iter_mut().zip(selectors) {
            *result = values[selector as usize % WARP];
        }
    }

    unsafe fn blend_words(register: *mut u32, values: &Words, lanes: u32);

    unsafe fn blend_doubles(register: *mut u64, values: &[u64; WARP], lanes: u32);
}

/// A handler that is worth building for each instruction set. `run` must be `#[inline(always)]`.
pub trait VectorHandler: Send + Sync {
    /// # Safety
    /// It has the contract of [`Handler`].
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow;
}

pub struct Wide<H>(pub H);

impl<H: VectorHandler> Handler for Wide<H> {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        // SAFETY: the same contract.
        unsafe { self.0.run::<Portable>(instruction, context, warps) }
    }

    x86_builds!(avx2, avx512, (&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        // SAFETY: the same contract.
        unsafe { self.0.run::<I>(instruction, context, warps) }
    });
}

macro_rules! dispatch_to {
    ($method:ident) => {
        #[inline(always)]
        unsafe fn dispatch(
            handler: &dyn Handler,
            instruction: &Instruction,
            context: &mut Context<'_>,
            warps: &[Warp],
        ) -> Flow {
            // SAFETY: the same contract.
            unsafe { handler.$method(instruction, context, warps) }
        }
    };
}

pub struct Portable;

impl Portable {
    #[inline(always)]
    unsafe fn blend<T: Copy>(register: *mut T, values: &[T; WARP], lanes: u32) {
        for lane in ir::bits(lanes) {
            // SAFETY: a register has 32 lanes.
            unsafe { register.add(lane).write(values[lane]) };
        }
    }
}

impl Isa for Portable {
    const HAS_AVX2: bool = false;

    dispatch_to!(portable);

    #[inline(always)]
    unsafe fn pack(lanes: &Words) -> u32 {
        (0..WARP).fold(0, |mask, lane| mask | (lanes[lane] & (1 << lane)))
    }

    #[inline(always)]
    unsafe fn blend_words(register: *mut u32, values: &Words, lanes: u32) {
        // SAFETY: the same contract.
        unsafe { Self::blend(register, values, lanes) }
    }

    #[inline(always)]
    unsafe fn blend_doubles(register: *mut u64, values: &[u64; WARP], lanes: u32) {
        // SAFETY: the same contract.
        unsafe { Self::blend(register, values, lanes) }
    }
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use super::{Context, Flow, Handler, Instruction, Isa, WARP, Warp, Words};

    pub struct Avx2;

    impl Isa for Avx2 {
        const HAS_AVX2: bool = true;

        dispatch_to!(avx2);

        #[inline(always)]
        unsafe fn pack(lanes: &Words) -> u32 {
            let mut mask = 0;
            for first in [0, 8, 16, 24] {
                // SAFETY: eight of the 32 lanes.
                let bits = unsafe { _mm256_movemask_ps(_mm256_loadu_ps(lanes.as_ptr().add(first).cast())) };
                mask |= (bits as u32) << first;
            }
            mask
        }

        #[inline(always)]
        unsafe fn permute(values: &Words, selectors: &Words, result: &mut Words) {
            for first in [0, 8, 16, 24] {
                // SAFETY: eight of the 32 lanes.
                unsafe {
                    let selectors = _mm256_loadu_si256(selectors.as_ptr().add(first).cast());
                    let mut rows = [_mm256_setzero_ps(); 4];
                    for (index, row) in rows.iter_mut().enumerate() {
                        *row = _mm256_permutevar8x32_ps(
                            _mm256_loadu_ps(values.as_ptr().add(8 * index).cast()),
                            selectors,
                        );
                    }
                    let is_odd_row = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(selectors));
                    let is_late_row = _mm256_castsi256_ps(_mm256_slli_epi32::<27>(selectors));
                    let early = _mm256_blendv_ps(rows[0], rows[1], is_odd_row);
                    let late = _mm256_blendv_ps(rows[2], rows[3], is_odd_row);
                    _mm256_storeu_ps(
                        result.as_mut_ptr().add(first).cast(),
                        _mm256_blendv_ps(early, late, is_late_row),
                    );
                }
            }
        }

        // These read, blend and write, since masked stores are slow on AMD's CPUs before Zen 4. The read is volatile
        // so that the compiler does not make a masked store of it. Registers start on cache lines.
        #[inline(always)]
        unsafe fn blend_words(register: *mut u32, values: &Words, lanes: u32) {
            for first in [0, 8, 16, 24] {
                // SAFETY: eight of the 32 lanes.
                unsafe {
                    let to_sign = _mm256_sub_epi32(
                        _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24),
                        _mm256_set1_epi32(first as i32),
                    );
                    let chosen =
                        _mm256_castsi256_ps(_mm256_sllv_epi32(_mm256_set1_epi32(lanes as i32), to_sign));
                    let place = register.add(first);
                    let new = _mm256_loadu_ps(values.as_ptr().add(first).cast());
                    _mm256_storeu_ps(
                        place.cast(),
                        _mm256_blendv_ps(place.cast::<__m256>().read_volatile(), new, chosen),
                    );
                }
            }
        }

        #[inline(always)]
        unsafe fn blend_doubles(register: *mut u64, values: &[u64; WARP], lanes: u32) {
            for first in [0, 4, 8, 12, 16, 20, 24, 28] {
                // SAFETY: four of the 32 lanes.
                unsafe {
                    let to_sign = _mm256_sub_epi64(
                        _mm256_setr_epi64x(63, 62, 61, 60),
                        _mm256_set1_epi64x(first as i64),
                    );
                    let chosen =
                        _mm256_castsi256_pd(_mm256_sllv_epi64(_mm256_set1_epi64x(lanes.into()), to_sign));
                    let place = register.add(first);
                    let new = _mm256_loadu_pd(values.as_ptr().add(first).cast());
                    _mm256_storeu_pd(
                        place.cast(),
                        _mm256_blendv_pd(place.cast::<__m256d>().read_volatile(), new, chosen),
                    );
                }
            }
        }
    }

    pub struct Avx512;

    impl Isa for Avx512 {
        const HAS_AVX2: bool = true;
        const HAS_AVX512: bool = true;

        dispatch_to!(avx512);

        #[inline(always)]
        unsafe fn permute(values: &Words, selectors: &Words, result: &mut Words) {
            for first in [0, 16] {
                // SAFETY: sixteen of the 32 lanes.
                unsafe {
                    let (early, late) = (
                        _mm512_loadu_epi32(values.as_ptr().cast()),
                        _mm512_loadu_epi32(values.as_ptr().add(16).cast()),
                    );
                    let selectors = _mm512_loadu_epi32(selectors.as_ptr().add(first).cast());
                    _mm512_storeu_epi32(
                        result.as_mut_ptr().add(first).cast(),
                        _mm512_permutex2var_epi32(early, selectors, late),
                    );
                }
            }
        }

        #[inline(always)]
        unsafe fn pack(lanes: &Words) -> u32 {
            let mut mask = 0;
            for first in [0, 16] {
                // SAFETY: sixteen of the 32 lanes.
                let bits =
                    unsafe { _mm512_movepi32_mask(_mm512_loadu_epi32(lanes.as_ptr().add(first).cast())) };
                mask |= u32::from(bits) << first;
            }
            mask
        }

        #[inline(always)]
        unsafe fn blend_words(register: *mut u32, values: &Words, lanes: u32) {
            for first in [0, 16] {
                // SAFETY: sixteen of the 32 lanes.
                unsafe {
                    let new = _mm512_loadu_epi32(values.as_ptr().add(first).cast());
                    _mm512_mask_storeu_epi32(register.add(first).cast(), (lanes >> first) as u16, new);
                }
            }
        }

        #[inline(always)]
        unsafe fn blend_doubles(register: *mut u64, values: &[u64; WARP], lanes: u32) {
            for first in [0, 8, 16, 24] {
                // SAFETY: eight of the 32 lanes.
                unsafe {
                    let new = _mm512_loadu_epi64(values.as_ptr().add(first).cast());
                    _mm512_mask_storeu_epi64(register.add(first).cast(), (lanes >> first) as u8, new);
                }
            }
        }
    }
}
