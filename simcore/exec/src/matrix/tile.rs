//! Loads and transposes one tile with the host's vector instructions.

use ir::Words;

use super::Row;
use crate::simd::Isa;

/// Makes a tile of the rows at these offsets from `base`.
///
/// # Safety
/// The CPU has `I`, and the rows are readable.
#[inline(always)]
pub unsafe fn gather<I: Isa>(base: *const u8, offsets: &[u32; 8]) -> Words {
    // SAFETY: the caller guarantees the instructions and the rows.
    unsafe {
        let mut rows = [[0; size_of::<Row>()]; 8];
        for (row, &offset) in rows.iter_mut().zip(offsets) {
            *row = base.add(offset as usize).cast::<Row>().read();
        }
        #[cfg(target_arch = "x86_64")]
        if I::HAS_AVX2 {
            return x86::join::<I>(rows);
        }
        bytemuck::cast(rows)
    }
}

/// Transposes a tile of 16-bit elements.
///
/// # Safety
/// The CPU has `I`.
#[inline(always)]
pub unsafe fn transposed<I: Isa>(tile: &Words) -> Words {
    #[cfg(target_arch = "x86_64")]
    if I::HAS_AVX2 {
        // SAFETY: the caller guarantees the instructions.
        return unsafe {
            if I::HAS_AVX512 { x86::transposed_avx512(tile) } else { x86::transposed_avx2(tile) }
        };
    }
    let mut result = [0; 32];
    for pair in 0..4 {
        for word in 0..4 {
            let (upper, lower) = (tile[8 * pair + word], tile[8 * pair + 4 + word]);
            result[8 * word + pair] = upper & 0xffff | lower << 16;
            result[8 * word + 4 + pair] = upper >> 16 | lower & 0xffff_0000;
        }
    }
    result
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Isa, Row, Words};

    /// Joins the rows in vector registers. A wide load would stall if they were stored one by one.
    #[inline(always)]
    pub unsafe fn join<I: Isa>(rows: [Row; 8]) -> Words {
        // SAFETY: the caller guarantees AVX2 and `I`, and any bits are valid in these types.
        unsafe {
            let rows = transmute::<[Row; 8], [__m128i; 8]>(rows);
            let mut pairs = [_mm256_setzero_si256(); 4];
            for (index, pair) in pairs.iter_mut().enumerate() {
                *pair = _mm256_set_m128i(rows[2 * index + 1], rows[2 * index]);
            }
            if !I::HAS_AVX512 {
                return transmute::<[__m256i; 4], Words>(pairs);
            }
            transmute([
                _mm512_inserti64x4::<1>(_mm512_castsi256_si512(pairs[0]), pairs[1]),
                _mm512_inserti64x4::<1>(_mm512_castsi256_si512(pairs[2]), pairs[3]),
            ])
        }
    }

    #[inline(always)]
    pub unsafe fn transposed_avx2(tile: &Words) -> Words {
        // SAFETY: the caller guarantees AVX2, and any bits are valid in these types.
        unsafe {
            let [a, b, c, d] = transmute::<Words, [__m256i; 4]>(*tile);
            let low = [_mm256_unpacklo_epi16(a, b), _mm256_unpacklo_epi16(c, d)];
            let high = [_mm256_unpackhi_epi16(a, b), _mm256_unpackhi_epi16(c, d)];
            // Each of these has two columns: their even rows in the low half, and their odd rows in the high half.
            let mut columns = [
                _mm256_unpacklo_epi32(low[0], low[1]),
                _mm256_unpackhi_epi32(low[0], low[1]),
                _mm256_unpacklo_epi32(high[0], high[1]),
                _mm256_unpackhi_epi32(high[0], high[1]),
            ];
            let interleave = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
            for pair in &mut columns {
                *pair = _mm256_permute4x64_epi64::<0xd8>(*pair);
                *pair = _mm256_shuffle_epi8(*pair, _mm256_broadcastsi128_si256(interleave));
            }
            transmute(columns)
        }
    }

    #[inline(always)]
    pub unsafe fn transposed_avx512(tile: &Words) -> Words {
        const SOURCES: [u16; 64] = {
            let (mut sources, mut at) = ([0; 64], 0);
            while at < 64 {
                sources[at] = (at % 8 * 8 + at / 8) as u16;
                at += 1;
            }
            sources
        };
        // SAFETY: the caller guarantees AVX-512, and any bits are valid in these types.
        unsafe {
            let [early, late] = transmute::<Words, [__m512i; 2]>(*tile);
            let [first, second] = transmute::<[u16; 64], [__m512i; 2]>(SOURCES);
            transmute([
                _mm512_permutex2var_epi16(early, first, late),
                _mm512_permutex2var_epi16(early, second, late),
            ])
        }
    }
}
