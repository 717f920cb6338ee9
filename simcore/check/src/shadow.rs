//! Holds the shadow memory of one allocation, or of a block's shared memory: which bytes are defined, and the history
//! of each page. Both take RAM only where the memory is used.

use std::ops::Range;

use super::history::{Epoch, History};

#[derive(Default)]
pub struct Shadow {
    /// A bit for each byte. Bytes past its end are defined.
    defined: Vec<u64>,
    pages: Vec<Option<Box<History>>>,
}

/// Returns the word and the mask for the bits from `offset` on, which must lie within one word.
#[inline(always)]
fn field(offset: u64, bytes: u64) -> (usize, u64) {
    ((offset / 64) as usize, u64::MAX >> (64 - bytes) << (offset % 64))
}

/// Cuts a range at the multiples of `unit`. Gives each piece's offset and length.
#[inline(always)]
pub fn pieces(mut offset: u64, bytes: u64, unit: u64) -> impl Iterator<Item = (u64, u64)> {
    let end = offset + bytes;
    std::iter::from_fn(move || {
        let length = (unit - offset % unit).min(end - offset);
        offset += length;
        (length > 0).then_some((offset - length, length))
    })
}

impl Shadow {
    /// Forgets all accesses, and makes that many bytes undefined.
    pub fn reset(&mut self, undefined_bytes: Option<u64>) {
        self.defined = vec![0; undefined_bytes.unwrap_or(0).div_ceil(64) as usize];
        self.pages.iter_mut().flatten().for_each(|page| page.clear());
    }

    /// Makes room to mark any of that many bytes as undefined.
    pub fn track(&mut self, bytes: u64) {
        self.defined.resize(self.defined.len().max(bytes.div_ceil(64) as usize), u64::MAX);
    }

    pub fn define_all(&mut self) {
        self.defined = Vec::new();
    }

    pub fn is_all_defined(&self) -> bool {
        self.defined.is_empty()
    }

    /// Returns true if a short range is all defined. False is inconclusive.
    #[inline]
    pub fn seems_defined(&self, range: Range<u64>) -> bool {
        const MOST_WORDS: usize = 16;
        let words = (range.start / 64) as usize..range.end.div_ceil(64) as usize;
        self.is_all_defined()
            || words.len() <= MOST_WORDS
                && self.defined.get(words).is_some_and(|words| words.iter().all(|&word| word == u64::MAX))
    }

    /// Returns a bit for each undefined byte of a range that does not cross a multiple of 64.
    #[inline(always)]
    pub fn undefined(&self, offset: u64, bytes: u64) -> u64 {
        let (word, mask) = field(offset, bytes);
        self.defined.get(word).map_or(0, |defined| (!defined & mask) >> (offset % 64))
    }

    /// Sets the bits that [`Self::undefined`] returns.
    #[inline(always)]
    pub fn set_undefined(&mut self, offset: u64, bytes: u64, undefined: u64) {
        let (word, mask) = field(offset, bytes);
        if let Some(defined) = self.defined.get_mut(word) {
            *defined = *defined & !mask | !(undefined << (offset % 64)) & mask;
        }
    }

    pub fn define(&mut self, offset: u64, bytes: u64) {
        if !self.is_all_defined() {
            pieces(offset, bytes, 64).for_each(|(offset, bytes)| self.set_undefined(offset, bytes, 0));
        }
    }

    /// Returns the runs of undefined bytes in a range, counted from its start.
    pub fn undefined_runs(&self, start: u64, bytes: u64) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (offset, bytes) in pieces(start, bytes, 64).take_while(|_| !self.is_all_defined()) {
            let (mut undefined, mut at) = (self.undefined(offset, bytes), offset - start);
            while undefined != 0 {
                let skipped = undefined.trailing_zeros();
                let length = (undefined >> skipped).trailing_ones();
                let run = at + u64::from(skipped)..at + u64::from(skipped + length);
                (undefined, at) = (undefined.unbounded_shr(skipped + length), run.end);
                match runs.last_mut() {
                    Some(last) if last.end == run.start => last.end = run.end,
                    _ => runs.push(run),
                }
            }
        }
        runs
    }

    /// Makes runs from [`Self::undefined_runs`] undefined, counting from `start`.
    pub fn undefine(&mut self, start: u64, runs: &[Range<u64>]) {
        for run in runs {
            for (offset, bytes) in pieces(start + run.start, run.end - run.start, 64) {
                self.set_undefined(offset, bytes, u64::MAX);
            }
        }
    }

    /// Returns the history of the page that an offset is in, and the page's size, in a memory of `length` bytes.
    #[inline(always)]
    pub fn page(&mut self, offset: u64, length: u64) -> (&mut History, usize) {
        let page = (offset / History::PAGE_BYTES) as usize;
        if page >= self.pages.len() {
            self.grow(length);
        }
        let in_page = (length - page as u64 * History::PAGE_BYTES).min(History::PAGE_BYTES);
        (self.pages[page].get_or_insert_default(), in_page as usize)
    }

    #[cold]
    fn grow(&mut self, length: u64) {
        // A new vector of `None` is zeroed lazily, which a resized one would not be.
        let old =
            std::mem::replace(&mut self.pages, vec![None; length.div_ceil(History::PAGE_BYTES) as usize]);
        old.into_iter()
            .enumerate()
            .filter(|(_, page)| page.is_some())
            .for_each(|(index, page)| self.pages[index] = page);
    }

    /// Yields each recorded access, with its offset.
    pub fn epochs(&self) -> impl Iterator<Item = (u64, Epoch)> {
        let pages = (0..).zip(&self.pages).filter_map(|(index, page)| Some((index, page.as_ref()?)));
        pages.flat_map(|(index, page)| {
            page.epochs().map(move |(at, epoch)| (index * History::PAGE_BYTES + at, epoch))
        })
    }
}
