//! Sums up the addresses of a warp's access in vectors, so that an observer can check all its lanes at once.

use ir::{WARP, Words, bits};

use super::address::AnyAddressing;
use super::context::{RegisterFile, Warp};
use super::program::Instruction;
use super::simd::{Isa, Portable, Simd, x86_builds};

/// The lanes of a footprint are less than this far apart.
const REACH: u64 = 1 << 30;

/// Where the lanes of an aligned access go, counted from the lowest address.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Footprint {
    /// An inactive lane has the offset of an active one. They are all unspecified if the footprint is dense.
    pub offsets: Words,
    /// The bytes up to the end of the highest access.
    pub span: u32,
    /// Whether the active lanes are consecutive, and each access starts where the one before ends.
    pub is_adjacent: bool,
    /// Whether they are adjacent or all have one address.
    pub is_dense: bool,
}

/// The indexes of an access whose addresses are `base + (index + bias) * scale`, with that sum in 32 bits.
pub struct Indexes<'a> {
    pub base: u64,
    pub indexes: &'a Words,
    pub bias: u32,
    pub scale: u32,
}

impl Footprint {
    /// Yields each active lane with its offset. An access has `bytes`.
    #[inline(always)]
    pub fn lanes(&self, lanes: u32, bytes: u32) -> impl Iterator<Item = (usize, u32)> {
        let (first, step) = (lanes.trailing_zeros(), if self.is_adjacent { bytes } else { 0 });
        bits(lanes).map(move |lane| {
            (lane, if self.is_dense { (lane as u32 - first) * step } else { self.offsets[lane] })
        })
    }

    /// Becomes the footprint of some lanes, and returns their lowest address, unless they are misaligned or far apart.
    ///
    /// # Safety
    /// The CPU has `simd`.
    #[inline]
    pub unsafe fn of_indexes(
        &mut self,
        simd: Simd,
        indexes: &Indexes<'_>,
        lanes: u32,
        bytes: u32,
    ) -> Option<u64> {
        // SAFETY: the caller's promise.
        unsafe {
            match simd {
                #[cfg(target_arch = "x86_64")]
                Simd::Avx512 => self.with_avx512(indexes, lanes, bytes),
                #[cfg(target_arch = "x86_64")]
                Simd::Avx2 => self.with_avx2(indexes, lanes, bytes),
                _ => self.with::<Portable>(indexes, lanes, bytes),
            }
        }
    }

    /// Does the same for an instruction's own addresses.
    ///
    /// # Safety
    /// The instruction is an access whose operands are in these registers, and the CPU has `simd`.
    #[inline]
    pub unsafe fn of_access(
        &mut self,
        simd: Simd,
        instruction: &Instruction,
        registers: RegisterFile,
        warp: &Warp,
    ) -> Option<u64> {
        let bytes = instruction.access.size() as u32;
        // SAFETY: the caller's promise. An access with indexing has a word as its first source, and a uniform double as its second.
        unsafe {
            let addressing = AnyAddressing::new(instruction, registers);
            let first = addressing.address(registers, warp, warp.first_lane());
            if addressing.is_uniform() {
                (self.span, self.is_adjacent, self.is_dense) = (bytes, false, true);
                return (first & u64::from(bytes - 1) == 0).then_some(first);
            } else if let Some(ir::Indexing { bias, scale }) = instruction.access.indexing {
                let base = registers
                    .get::<u64>(instruction.operand(1), warp, 0)
                    .wrapping_add(instruction.access.offset);
                let indexes = &*registers.at(instruction.operand(0), warp).cast();
                return self.of_indexes(simd, &Indexes { base, indexes, bias, scale }, warp.lanes, bytes);
            }
            let (base, addresses) = (first.wrapping_sub(REACH), addressing.addresses(registers, warp));
            let (mut offsets, mut all) = ([0; WARP], 0);
            for (offset, address) in offsets.iter_mut().zip(&addresses) {
                (*offset, all) = (address.wrapping_sub(base) as u32, all | address.wrapping_sub(base));
            }
            let is_near =
                all >> 32 == 0 || bits(warp.lanes).all(|lane| addresses[lane].wrapping_sub(base) >> 32 == 0);
            let indexes = Indexes { base, indexes: &offsets, bias: 0, scale: 1 };
            if is_near { self.of_indexes(simd, &indexes, warp.lanes, bytes) } else { None }
        }
    }

    x86_builds!(with_avx2, with_avx512, (&mut self, indexes: &Indexes<'_>, lanes: u32, bytes: u32) -> Option<u64> {
        // SAFETY: as in `of_indexes`.
        unsafe { self.with::<I>(indexes, lanes, bytes) }
    });

    #[inline(always)]
    unsafe fn with<I: Isa>(
        &mut self,
        &Indexes { base, indexes, bias, scale }: &Indexes<'_>,
        lanes: u32,
        bytes: u32,
    ) -> Option<u64> {
        let first_lane = lanes.trailing_zeros();
        // The compiler vectorises these loops only if it cannot tell the lanes apart.
        let (first, numbers) = std::hint::black_box((indexes[first_lane as usize % WARP], &NUMBERS));
        let (mut own, lanes) = ([0; WARP], std::hint::black_box(lanes));
        for ((own, index), number) in own.iter_mut().zip(indexes).zip(numbers) {
            *own = if lanes >> (number % 32) & 1 != 0 { *index } else { first }.wrapping_add(bias);
        }
        let low = own.iter().fold(u32::MAX, |low, &index| low.min(index));
        let high = own.iter().fold(0, |high, &index| high.max(index));
        let (start, last) =
            (base.wrapping_add(u64::from(low) * u64::from(scale)), u64::from(high - low) * u64::from(scale));
        let offsets = &mut self.offsets;
        offsets.iter_mut().zip(own).for_each(|(offset, index)| *offset = (index - low).wrapping_mul(scale));
        let is_misaligned = || offsets.iter().fold(0, |all, offset| all | offset) & (bytes - 1) != 0;
        if last >= REACH || start & u64::from(bytes - 1) != 0 || scale & (bytes - 1) != 0 && is_misaligned() {
            return None;
        }
        self.span = last as u32 + bytes;
        self.is_adjacent = self.span == lanes.count_ones() * bytes && {
            let (mut in_place, shift) = ([0; WARP], bytes.trailing_zeros() % 32);
            for ((in_place, offset), number) in in_place.iter_mut().zip(&self.offsets).zip(numbers) {
                *in_place = u32::from((offset >> shift) + first_lane == *number).wrapping_neg();
            }
            // SAFETY: the CPU has `I`.
            let in_place = unsafe { I::pack(&in_place) };
            in_place & lanes == lanes
        };
        self.is_dense = self.is_adjacent || last == 0;
        Some(start)
    }
}

static NUMBERS: Words = {
    let (mut lanes, mut lane) = ([0; WARP], 0);
    while lane < WARP {
        lanes[lane] = lane as u32;
        lane += 1;
    }
    lanes
};
