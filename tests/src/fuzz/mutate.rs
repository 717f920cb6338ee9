//! Random changes to binary data and to text.

use std::ops::Range;

pub struct Mutator(fastrand::Rng);

impl Mutator {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Zero if the bound is.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound.max(1))
    }

    pub fn chance(&mut self, one_in: usize) -> bool {
        self.below(one_in) == 0
    }

    pub fn pick<'a, T>(&mut self, all: &'a [T]) -> &'a T {
        &all[self.below(all.len())]
    }

    /// A number that is small, or near a power of two, or near `old`.
    fn number(&mut self, old: u64) -> u64 {
        let near = self.0.i64(-2..=2);
        match self.below(6) {
            0 => self.0.u64(..40),
            1 => old.wrapping_add_signed(near << self.below(4)),
            2 => self.0.u64(..) >> self.below(64),
            3 => (1_u64 << self.below(64)).wrapping_add_signed(near / 2),
            _ => (1_u128 << self.pick(&[0, 7, 8, 15, 16, 30, 31, 32, 63, 64]))
                .wrapping_add_signed((near / 2).into()) as u64,
        }
    }

    fn stretch(&mut self, length: usize) -> Range<usize> {
        let (start, most) = (self.below(length), 1 << self.below(10));
        start..length.min(start + 1 + self.below(most))
    }

    /// Changes a little-endian field that starts in `range`, and keeps every offset.
    pub fn field(&mut self, bytes: &mut [u8], range: Range<usize>) {
        let width = *self.pick(&[1, 1, 2, 4, 4, 8, 8]);
        let at = (range.start + self.below(range.len())) / width * width;
        let Some(field) = bytes.get_mut(at..at + width) else { return };
        let old = field.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        field.copy_from_slice(&self.number(old).to_le_bytes()[..width]);
    }

    pub fn bytes(&mut self, bytes: &mut Vec<u8>, other: &[u8]) {
        let (here, there) = (self.stretch(bytes.len()), self.stretch(other.len()));
        match self.below(12) {
            0 => drop(bytes.drain(here)),
            1 => drop(bytes.splice(here.start..here.start, other[there].iter().copied())),
            2 => bytes[here].iter_mut().zip(&other[there]).for_each(|(to, from)| *to = *from),
            3 => bytes[here].fill(*self.pick(&[0, 0x7f, 0x80, 0xff])),
            4 => bytes[here].iter_mut().take(1).for_each(|byte| *byte ^= 1 << self.below(8)),
            _ => self.field(bytes, here),
        }
    }

    /// Changes a number, a word, or a part between two of the `separators`. It mostly keeps the syntax.
    pub fn text(&mut self, text: &mut Vec<u8>, other: &[u8], separators: &[u8]) {
        let source = if self.chance(2) { other } else { &text[..] };
        let (range, new) = match self.below(12) {
            0..3 => {
                let range = self.word(text, |first| first.is_ascii_digit());
                let old = String::from_utf8_lossy(&text[range.clone()]).parse().unwrap_or(0);
                let sign = if self.chance(16) { "-" } else { "" };
                (range, format!("{sign}{}", self.number(old)).into_bytes())
            }
            3..7 => {
                let range = self.word(text, |_| true);
                let class = |first: u8| if first.is_ascii_alphabetic() { b'a' } else { first };
                let wanted = text.get(range.start).copied().map(class).filter(|_| !self.chance(6));
                (
                    range,
                    source[self.word(source, |first| wanted.is_none_or(|one| one == class(first)))].into(),
                )
            }
            7 => {
                let range = self.word(text, |_| true);
                let repeats = *self.pick(&[0, 0, 0, 2, 2, 300]);
                (range.clone(), text[range].repeat(repeats))
            }
            8 => {
                let range = self.part(text, separators);
                let repeats = *self.pick(&[0, 0, 0, 0, 2, 2, 3, 17, 300]);
                (range.clone(), text[range].repeat(repeats))
            }
            9 | 10 => {
                let range = self.part(text, separators);
                let end = if self.chance(3) { range.end } else { range.start };
                (range.start..end, source[self.part(source, separators)].into())
            }
            _ => return self.bytes(text, other),
        };
        text.splice(range, new);
    }

    /// A random word whose first byte is wanted, if one is soon found.
    fn word(&mut self, text: &[u8], wanted: impl Fn(u8) -> bool) -> Range<usize> {
        let is_inner = |byte: u8| byte.is_ascii_alphanumeric() || b"_$".contains(&byte);
        let starts = |at: usize| match text[at] {
            b'.' | b'%' => true,
            first => {
                is_inner(first) && (at == 0 || !is_inner(text[at - 1]) && !b".%".contains(&text[at - 1]))
            }
        };
        let from = self.below(text.len());
        let Some(start) = (from..text.len()).find(|&at| starts(at) && wanted(text[at])) else { return 0..0 };
        start..start + 1 + text[start + 1..].iter().take_while(|&&byte| is_inner(byte)).count()
    }

    /// A random range of the text, from just after a separator to just after the next.
    fn part(&mut self, text: &[u8], separators: &[u8]) -> Range<usize> {
        let (at, separator) = (self.below(text.len()), *self.pick(separators));
        let start = text[..at].iter().rposition(|&byte| byte == separator).map_or(0, |found| found + 1);
        start
            ..text[at..].iter().position(|&byte| byte == separator).map_or(text.len(), |found| at + found + 1)
    }
}
