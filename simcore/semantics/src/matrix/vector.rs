//! Wraps the x86 vector instructions that [`super::VectorAdder`] is written in.
//!
//! A vector is two host registers, so that each step has two independent chains of work. No operation but
//! [`Vector::group_by_word`] moves data between *quads*, the four lanes that hold one row of a tile.

use std::arch::x86_64::*;
use std::mem::transmute;

use ir::Words;

/// Lanes of 32 bits, each of which is an integer, an f32, or a pair of 16-bit integers.
///
/// # Safety
/// Each method requires that the CPU has the type's instruction set, and F16C.
#[expect(clippy::missing_safety_doc, reason = "all methods have the contract above")]
pub trait Vector: Copy {
    /// The number of lanes, which divides 32.
    const LANES: usize;

    unsafe fn splat(word: u32) -> Self;
    /// Repeats four words in every quad.
    unsafe fn splat_quad(words: &[u32; 4]) -> Self;
    /// Gives all the lanes of each quad the word of its lane `index`.
    unsafe fn quad_lane(self, index: usize) -> Self;
    /// Transposes a tile of B so that quad `2 * word + parity` has that word of the even or the odd columns.
    unsafe fn group_by_word(tile: &Words) -> Words;
    /// Tells whether any lane has a bit of the mask.
    unsafe fn intersects(self, mask: u32) -> bool;

    unsafe fn and(self, other: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn max(self, other: Self) -> Self;
    unsafe fn min_unsigned(self, other: Self) -> Self;
    unsafe fn shl(self, bits: u32) -> Self;
    /// Shifts right, and copies the sign.
    unsafe fn sar(self, bits: u32) -> Self;
    /// Picks bytes within each quad, as `pshufb` does.
    unsafe fn shuffle_bytes(self, indexes: Self) -> Self;

    unsafe fn add_16(self, other: Self) -> Self;
    unsafe fn max_16(self, other: Self) -> Self;
    unsafe fn min_16(self, other: Self) -> Self;
    unsafe fn shl_16(self, bits: u32) -> Self;
    unsafe fn sar_16(self, bits: u32) -> Self;
    /// Returns the dot product of each two pairs of signed integers.
    unsafe fn dot_16(self, other: Self) -> Self;

    unsafe fn add_f32(self, other: Self) -> Self;
    unsafe fn sub_f32(self, other: Self) -> Self;
    unsafe fn mul_f32(self, other: Self) -> Self;
    /// Converts f32s to integers, rounding towards zero.
    unsafe fn to_integer(self) -> Self;
    /// Converts integers to f32s, rounding towards zero.
    unsafe fn to_f32(self) -> Self;
    /// Converts the low and the high f16 of each lane to f32s.
    unsafe fn widen(self) -> [Self; 2];
    /// Converts f32s to the low and the high f16 of each lane.
    unsafe fn narrow(halves: [Self; 2]) -> Self;

    /// Reads the lanes from `first` on.
    #[inline(always)]
    unsafe fn load(words: &Words, first: usize) -> Self {
        // SAFETY: the slice has as many words as a vector.
        unsafe { words[first..][..Self::LANES].as_ptr().cast::<Self>().read_unaligned() }
    }

    /// Writes the lanes from `first` on, which must be inside a writable tile.
    #[inline(always)]
    unsafe fn store(self, words: *mut Words, first: usize) {
        // SAFETY: the caller guarantees that the lanes are writable.
        unsafe { words.cast::<u32>().add(first).cast::<Self>().write_unaligned(self) }
    }
}

/// Defines methods that apply an expression to both registers of a vector, and to those of a second one if it is named.
macro_rules! lanewise {
    ($($name:ident($x:ident $(, $y:ident)? $(; $scalar:ident: $ty:ty)?) => $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name(self $(, $y: Self)? $(, $scalar: $ty)?) -> Self {
            // SAFETY: the caller guarantees that the CPU has the instructions.
            unsafe {
                Self(
                    { let $x = self.0; $(let $y = $y.0;)? $body },
                    { let $x = self.1; $(let $y = $y.1;)? $body },
                )
            }
        }
    )*};
}

/// Half of a tile, in AVX2 registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Avx2(__m256i, __m256i);

impl Vector for Avx2 {
    const LANES: usize = 16;

    lanewise! {
        quad_lane(x; index: usize) =>
            _mm256_castps_si256(_mm256_permutevar_ps(_mm256_castsi256_ps(x), _mm256_set1_epi32(index as i32)));
        and(x, y) => _mm256_and_si256(x, y);
        or(x, y) => _mm256_or_si256(x, y);
        xor(x, y) => _mm256_xor_si256(x, y);
        add(x, y) => _mm256_add_epi32(x, y);
        sub(x, y) => _mm256_sub_epi32(x, y);
        max(x, y) => _mm256_max_epi32(x, y);
        min_unsigned(x, y) => _mm256_min_epu32(x, y);
        shl(x; bits: u32) => _mm256_sll_epi32(x, _mm_cvtsi32_si128(bits as i32));
        sar(x; bits: u32) => _mm256_sra_epi32(x, _mm_cvtsi32_si128(bits as i32));
        shuffle_bytes(x, y) => _mm256_shuffle_epi8(x, y);
        add_16(x, y) => _mm256_add_epi16(x, y);
        max_16(x, y) => _mm256_max_epi16(x, y);
        min_16(x, y) => _mm256_min_epi16(x, y);
        shl_16(x; bits: u32) => _mm256_sll_epi16(x, _mm_cvtsi32_si128(bits as i32));
        sar_16(x; bits: u32) => _mm256_sra_epi16(x, _mm_cvtsi32_si128(bits as i32));
        dot_16(x, y) => _mm256_madd_epi16(x, y);
        add_f32(x, y) => _mm256_castps_si256(_mm256_add_ps(_mm256_castsi256_ps(x), _mm256_castsi256_ps(y)));
        sub_f32(x, y) => _mm256_castps_si256(_mm256_sub_ps(_mm256_castsi256_ps(x), _mm256_castsi256_ps(y)));
        mul_f32(x, y) => _mm256_castps_si256(_mm256_mul_ps(_mm256_castsi256_ps(x), _mm256_castsi256_ps(y)));
        to_integer(x) => _mm256_cvttps_epi32(_mm256_castsi256_ps(x));
        // With the bit cleared that lies 24 places below the leading one, rounding to nearest goes towards zero.
        to_f32(x) => {
            let magnitude = _mm256_abs_epi32(x);
            let cleared = _mm256_andnot_si256(_mm256_srli_epi32::<24>(magnitude), magnitude);
            _mm256_castps_si256(_mm256_cvtepi32_ps(_mm256_sign_epi32(cleared, x)))
        };
    }

    #[inline(always)]
    unsafe fn splat(word: u32) -> Self {
        // SAFETY: the caller guarantees AVX2.
        let all = unsafe { _mm256_set1_epi32(word as i32) };
        Self(all, all)
    }

    #[inline(always)]
    unsafe fn splat_quad(words: &[u32; 4]) -> Self {
        // SAFETY: the caller guarantees AVX2, and the load is of the four words.
        let all = unsafe { _mm256_broadcastsi128_si256(_mm_loadu_si128(words.as_ptr().cast())) };
        Self(all, all)
    }

    #[inline(always)]
    unsafe fn group_by_word(tile: &Words) -> Words {
        // SAFETY: the caller guarantees AVX2, and any bits are valid in both types.
        unsafe {
            let [a, b, c, d] = transmute::<Words, [__m256i; 4]>(*tile);
            let low = [_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)];
            let high = [_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)];
            transmute([
                _mm256_unpacklo_epi64(low[0], low[1]),
                _mm256_unpackhi_epi64(low[0], low[1]),
                _mm256_unpacklo_epi64(high[0], high[1]),
                _mm256_unpackhi_epi64(high[0], high[1]),
            ])
        }
    }

    #[inline(always)]
    unsafe fn intersects(self, mask: u32) -> bool {
        // SAFETY: the caller guarantees AVX2.
        unsafe { _mm256_testz_si256(_mm256_or_si256(self.0, self.1), _mm256_set1_epi32(mask as i32)) == 0 }
    }

    #[inline(always)]
    unsafe fn widen(self) -> [Self; 2] {
        // SAFETY: the caller guarantees AVX2 and F16C.
        unsafe {
            let apart =
                self.shuffle_bytes(Self::splat_quad(&[0x0504_0100, 0x0d0c_0908, 0x0706_0302, 0x0f0e_0b0a]));
            let (x, y) =
                (_mm256_permute4x64_epi64::<0xd8>(apart.0), _mm256_permute4x64_epi64::<0xd8>(apart.1));
            transmute([
                _mm256_cvtph_ps(_mm256_castsi256_si128(x)),
                _mm256_cvtph_ps(_mm256_castsi256_si128(y)),
                _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(x)),
                _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(y)),
            ])
        }
    }

    #[inline(always)]
    unsafe fn narrow(halves: [Self; 2]) -> Self {
        // SAFETY: the caller guarantees AVX2 and F16C, and any bits are valid in both types.
        unsafe {
            let mut parts = transmute::<[Self; 2], [__m256i; 4]>(halves);
            for part in &mut parts {
                let narrow = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_castsi256_ps(*part));
                *part = _mm256_cvtepu16_epi32(narrow);
            }
            Self(parts[0], parts[1]).or(Self(parts[2], parts[3]).shl(16))
        }
    }
}

/// A whole tile, in AVX-512 registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Avx512(__m512i, __m512i);

impl Vector for Avx512 {
    const LANES: usize = 32;

    lanewise! {
        quad_lane(x; index: usize) =>
            _mm512_castps_si512(_mm512_permutevar_ps(_mm512_castsi512_ps(x), _mm512_set1_epi32(index as i32)));
        and(x, y) => _mm512_and_si512(x, y);
        or(x, y) => _mm512_or_si512(x, y);
        xor(x, y) => _mm512_xor_si512(x, y);
        add(x, y) => _mm512_add_epi32(x, y);
        sub(x, y) => _mm512_sub_epi32(x, y);
        max(x, y) => _mm512_max_epi32(x, y);
        min_unsigned(x, y) => _mm512_min_epu32(x, y);
        shl(x; bits: u32) => _mm512_sll_epi32(x, _mm_cvtsi32_si128(bits as i32));
        sar(x; bits: u32) => _mm512_sra_epi32(x, _mm_cvtsi32_si128(bits as i32));
        shuffle_bytes(x, y) => _mm512_shuffle_epi8(x, y);
        add_16(x, y) => _mm512_add_epi16(x, y);
        max_16(x, y) => _mm512_max_epi16(x, y);
        min_16(x, y) => _mm512_min_epi16(x, y);
        shl_16(x; bits: u32) => _mm512_sll_epi16(x, _mm_cvtsi32_si128(bits as i32));
        sar_16(x; bits: u32) => _mm512_sra_epi16(x, _mm_cvtsi32_si128(bits as i32));
        dot_16(x, y) => _mm512_madd_epi16(x, y);
        add_f32(x, y) => _mm512_castps_si512(_mm512_add_ps(_mm512_castsi512_ps(x), _mm512_castsi512_ps(y)));
        sub_f32(x, y) => _mm512_castps_si512(_mm512_sub_ps(_mm512_castsi512_ps(x), _mm512_castsi512_ps(y)));
        mul_f32(x, y) => _mm512_castps_si512(_mm512_mul_ps(_mm512_castsi512_ps(x), _mm512_castsi512_ps(y)));
        to_integer(x) => _mm512_cvttps_epi32(_mm512_castsi512_ps(x));
        to_f32(x) => _mm512_castps_si512(_mm512_cvt_roundepi32_ps::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(x));
    }

    #[inline(always)]
    unsafe fn splat(word: u32) -> Self {
        // SAFETY: the caller guarantees AVX-512.
        let all = unsafe { _mm512_set1_epi32(word as i32) };
        Self(all, all)
    }

    #[inline(always)]
    unsafe fn splat_quad(words: &[u32; 4]) -> Self {
        // SAFETY: the caller guarantees AVX-512, and the load is of the four words.
        let all = unsafe { _mm512_broadcast_i32x4(_mm_loadu_si128(words.as_ptr().cast())) };
        Self(all, all)
    }

    #[inline(always)]
    unsafe fn group_by_word(tile: &Words) -> Words {
        // SAFETY: the caller guarantees AVX-512, and any bits are valid in both types.
        unsafe {
            let Self(early, late) = Self::load(tile, 0);
            let first = _mm512_setr_epi32(0, 8, 16, 24, 4, 12, 20, 28, 1, 9, 17, 25, 5, 13, 21, 29);
            let second = _mm512_add_epi32(first, _mm512_set1_epi32(2));
            transmute([
                _mm512_permutex2var_epi32(early, first, late),
                _mm512_permutex2var_epi32(early, second, late),
            ])
        }
    }

    #[inline(always)]
    unsafe fn intersects(self, mask: u32) -> bool {
        // SAFETY: the caller guarantees AVX-512.
        unsafe {
            _mm512_test_epi32_mask(_mm512_or_si512(self.0, self.1), _mm512_set1_epi32(mask as i32)) != 0
        }
    }

    #[inline(always)]
    unsafe fn widen(self) -> [Self; 2] {
        // SAFETY: the caller guarantees AVX-512, and any bits are valid in both types.
        unsafe {
            let high = self.sar(16);
            transmute([
                _mm512_cvtph_ps(_mm512_cvtepi32_epi16(self.0)),
                _mm512_cvtph_ps(_mm512_cvtepi32_epi16(self.1)),
                _mm512_cvtph_ps(_mm512_cvtepi32_epi16(high.0)),
                _mm512_cvtph_ps(_mm512_cvtepi32_epi16(high.1)),
            ])
        }
    }

    #[inline(always)]
    unsafe fn narrow(halves: [Self; 2]) -> Self {
        // SAFETY: the caller guarantees AVX-512, and any bits are valid in both types.
        unsafe {
            let mut parts = transmute::<[Self; 2], [__m512i; 4]>(halves);
            for part in &mut parts {
                let narrow = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm512_castsi512_ps(*part));
                *part = _mm512_cvtepu16_epi32(narrow);
            }
            Self(parts[0], parts[1]).or(Self(parts[2], parts[3]).shl(16))
        }
    }
}
