//! A large array of bits that several workers may change at once. It takes RAM only where bits have been set.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::shadow::pieces;

pub struct Bitmap(Box<[AtomicU64]>);

/// Returns the mask for `count` bits from `first` on, which must lie within one word.
#[inline(always)]
fn mask(first: u64, count: u64) -> u64 {
    u64::MAX >> (64 - count) << (first % 64)
}

/// Calls `visit` with each word that a range of bits is in and with the mask there, for as long as it returns true.
#[inline(always)]
pub fn all_words(first: u64, count: u64, mut visit: impl FnMut(u64, u64) -> bool) -> bool {
    let (mut word, mut bits, end) = (first / 64, u64::MAX << (first % 64), first + count);
    while (word + 1) * 64 < end {
        if !visit(word, bits) {
            return false;
        }
        (word, bits) = (word + 1, u64::MAX);
    }
    count == 0 || visit(word, bits & u64::MAX >> (end.wrapping_neg() % 64))
}

impl Bitmap {
    pub fn new(bits: u64) -> Self {
        Self(bytemuck::zeroed_slice_box(bits.div_ceil(64) as usize))
    }

    /// Returns bits that lie within one word.
    #[inline(always)]
    pub fn field(&self, first: u64, count: u64) -> u64 {
        (self.0[(first / 64) as usize].load(Relaxed) & mask(first, count)) >> (first % 64)
    }

    /// Sets some bits of a word. It writes only if that changes them, so that workers can share the cache line.
    #[inline(always)]
    pub fn set_in_word(&self, word: u64, bits: u64) {
        let word = &self.0[word as usize];
        if word.load(Relaxed) & bits != bits {
            word.fetch_or(bits, Relaxed);
        }
    }

    pub fn clear_in_word(&self, word: u64, bits: u64) {
        self.0[word as usize].fetch_and(!bits, Relaxed);
    }

    #[inline(always)]
    pub fn set(&self, first: u64, count: u64) {
        all_words(first, count, |word, bits| {
            self.set_in_word(word, bits);
            true
        });
    }

    /// Sets some bits of a word that no other worker writes.
    #[inline(always)]
    pub fn set_own(&self, word: u64, bits: u64) {
        let word = &self.0[word as usize];
        word.store(word.load(Relaxed) | bits, Relaxed);
    }

    /// Adds all the bits of another.
    pub fn join(&self, other: &Self) {
        (0..).zip(&other.0).for_each(|(word, bits)| self.set_in_word(word, bits.load(Relaxed)));
    }

    pub fn clear(&self, first: u64, count: u64) {
        pieces(first, count, 64)
            .for_each(|(first, count)| self.clear_in_word(first / 64, mask(first, count)));
    }

    pub fn fill(&self, is_set: bool) {
        let value = u64::from(is_set).wrapping_neg();
        self.0.iter().filter(|word| word.load(Relaxed) != value).for_each(|word| word.store(value, Relaxed));
    }

    #[inline(always)]
    pub fn has_all(&self, first: u64, count: u64) -> bool {
        all_words(first, count, |word, bits| !self.0[word as usize].load(Relaxed) & bits == 0)
    }

    /// Returns the first bit that is set in a range.
    pub fn first_in(&self, first: u64, count: u64) -> Option<u64> {
        pieces(first, count, 64).find_map(|(first, count)| {
            let field = self.field(first, count);
            (field != 0).then(|| first + u64::from(field.trailing_zeros()))
        })
    }

    pub fn is_subset_of(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own.load(Relaxed) & !other.load(Relaxed) == 0)
    }
}
