//! Implements the scalar and SIMD video instructions (manual, 9.7.18).

use std::array::from_fn;

use ir::{Secondary, Selector, Type, Video, VideoFunction, VideoMad, VideoSimd};

use crate::Binder;
use crate::integer::Field;

/// This type is wide enough that no intermediate result is cut short.
type Wide = i128;

#[inline]
fn apply(function: VideoFunction, a: Wide, b: Wide) -> Wide {
    use VideoFunction::*;
    match function {
        Add => a + b,
        Sub => a - b,
        AbsDiff => (a - b).abs(),
        Average => (a + b + Wide::from(a + b >= 0)) >> 1,
        Min => a.min(b),
        Max => a.max(b),
        ShlClamp => a << b.clamp(0, 32),
        ShlWrap => a << (b & 31),
        ShrClamp => a >> b.clamp(0, 32),
        ShrWrap => a >> (b & 31),
        Equal => (a == b).into(),
        Unequal => (a != b).into(),
        Less => (a < b).into(),
        LessOrEqual => (a <= b).into(),
        Greater => (a > b).into(),
        GreaterOrEqual => (a >= b).into(),
    }
}

/// The byte, half or whole of a word that a scalar instruction names.
#[derive(Clone, Copy)]
struct Part {
    field: Field,
    index: u32,
}

impl Part {
    fn new(selector: Selector, ty: Type) -> Self {
        let (bits, index) = match selector {
            Selector::Word => (32, 0),
            Selector::H0 => (16, 0),
            Selector::H1 => (16, 1),
            Selector::B0 => (8, 0),
            Selector::B1 => (8, 1),
            Selector::B2 => (8, 2),
            Selector::B3 => (8, 3),
        };
        Self { field: Field { bits, signed: ty.is_signed() }, index }
    }

    #[inline]
    fn of(self, word: u32) -> Wide {
        self.field.get(word.into(), self.index).into()
    }
}

pub fn scalar<B: Binder>(Video { function, types, selectors, sat, secondary }: Video) -> B::Output {
    let [target, a_part, b_part] = from_fn(|index| Part::new(selectors[index], types[index]));
    B::per_lane(move |a: u32, b: u32, c: u32| {
        let value = apply(function, a_part.of(a), b_part.of(b));
        let value = if sat { target.field.saturate(value) } else { value };
        let value = match secondary {
            None => value,
            Some(Secondary::Add) => value + target.of(c),
            Some(Secondary::Min) => value.min(target.of(c)),
            Some(Secondary::Max) => value.max(target.of(c)),
        };
        target.field.put(c, target.index, value as u32)
    })
}

pub fn mad<B: Binder>(video: VideoMad) -> B::Output {
    let VideoMad { types, selectors, negate_product, negate_addend, plus_one, shift, sat } = video;
    let [a_part, b_part] = from_fn(|index| Part::new(selectors[index], types[index]));
    let is_signed = types.contains(&Type::S32) || negate_product || negate_addend;
    let result = Part::new(Selector::Word, if is_signed { Type::S32 } else { Type::U32 });
    B::per_lane(move |a: u32, b: u32, c: u32| {
        let (product, addend) = (a_part.of(a) * b_part.of(b), result.of(c));
        let sum =
            if negate_product { -product } else { product } + if negate_addend { -addend } else { addend };
        let scaled = (sum + Wide::from(plus_one)) >> shift;
        (if sat { result.field.saturate(scaled) } else { scaled }) as u32
    })
}

/// A SIMD instruction as masks and bounds, so that its function has no branches. A mask is zero or all ones.
#[derive(Clone, Copy)]
pub struct Parts {
    /// For each source and each place: the mask of whether the part is in `b`, and the shift that takes it to the top.
    selectors: [[(u32, u32); 4]; 2],
    /// The bits that each source's parts keep once they have been extended with a sign.
    kept: [i32; 2],
    /// The value is a sum of the larger part, the smaller part and their difference, each under its mask here.
    terms: [i32; 3],
    negates_smaller: i32,
    averages: i32,
    /// What a comparison gives if the first part is less, equal and greater.
    truths: [i32; 3],
    range: (i32, i32),
    /// The mask of whether each place is computed.
    places: [u32; 4],
    accumulates: bool,
}

impl Parts {
    pub fn new(video: VideoSimd) -> Self {
        use VideoFunction::*;
        let (function, bits) = (video.function, if video.bytes { 8 } else { 16 });
        let mask = |is_set: bool| -i32::from(is_set);
        let selector = |digits: u16, place: usize| {
            let start = u32::from(digits >> (4 * place) & 0xf) * bits;
            (mask(start >= 32) as u32, 32 - bits - start % 32)
        };
        let (least, greatest) = Field { bits, signed: video.types[0].is_signed() }.range();
        Self {
            selectors: [video.a, video.b].map(|digits| from_fn(|place| selector(digits, place))),
            kept: from_fn(|source| mask(video.types[source + 1].is_signed()) | ((1 << bits) - 1)),
            terms: [
                matches!(function, Add | Average | AbsDiff | Max),
                matches!(function, Add | Average | AbsDiff | Min),
                function == Sub,
            ]
            .map(mask),
            negates_smaller: mask(function == AbsDiff),
            averages: (function == Average).into(),
            truths: [
                matches!(function, Unequal | Less | LessOrEqual),
                matches!(function, Equal | LessOrEqual | GreaterOrEqual),
                matches!(function, Unequal | Greater | GreaterOrEqual),
            ]
            .map(i32::from),
            range: if video.sat { (least as i32, greatest as i32) } else { (i32::MIN, i32::MAX) },
            places: from_fn(|place| mask(video.mask >> place & 1 != 0) as u32),
            accumulates: video.accumulates,
        }
    }

    #[inline(always)]
    fn part<const BITS: u32>(&self, source: usize, place: usize, a: u32, b: u32) -> i32 {
        let (is_in_b, shift) = self.selectors[source][place];
        ((a ^ (a ^ b) & is_in_b) << shift) as i32 >> (32 - BITS) & self.kept[source]
    }

    /// Computes one place, and adds it to `word` or merges it in.
    #[inline(always)]
    fn place<const BITS: u32>(&self, place: usize, a: u32, b: u32, word: u32) -> u32 {
        let (x, y) = (self.part::<BITS>(0, place, a, b), self.part::<BITS>(1, place, a, b));
        let ([larger, smaller, difference], [less, equal, greater]) = (self.terms, self.truths);
        let smaller = ((x.min(y) & smaller) ^ self.negates_smaller) - self.negates_smaller;
        let truth = less & i32::from(x < y) | equal & i32::from(x == y) | greater & i32::from(x > y);
        let sum = (x.max(y) & larger) + smaller + ((x - y) & difference) + truth;
        let value = (sum + (self.averages & i32::from(sum >= 0))) >> self.averages;
        let value = value.max(self.range.0).min(self.range.1) as u32;
        let shift = BITS * place as u32;
        let field = ((1 << BITS) - 1) << shift & self.places[place];
        if self.accumulates {
            word.wrapping_add(value & self.places[place])
        } else {
            word & !field | value << shift & field
        }
    }

    #[inline(always)]
    pub fn of_halves(&self, a: u32, b: u32, c: u32) -> u32 {
        self.place::<16>(1, a, b, self.place::<16>(0, a, b, c))
    }

    #[inline(always)]
    pub fn of_bytes(&self, a: u32, b: u32, c: u32) -> u32 {
        let low = self.place::<8>(1, a, b, self.place::<8>(0, a, b, c));
        self.place::<8>(3, a, b, self.place::<8>(2, a, b, low))
    }
}

pub fn simd<B: Binder>(video: VideoSimd) -> B::Output {
    let parts = Parts::new(video);
    match video.bytes {
        true => vectorised!(|a: u32, b: u32, c: u32| parts.of_bytes(a, b, c)),
        false => vectorised!(|a: u32, b: u32, c: u32| parts.of_halves(a, b, c)),
    }
}
