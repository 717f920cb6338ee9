//! Implements the scalar and SIMD video instructions (manual, 9.7.18).

use ir::{Secondary, Selector, Type, Video, VideoFunction, VideoMad, VideoSimd, bits};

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
    let [target, a_part, b_part] = std::array::from_fn(|index| Part::new(selectors[index], types[index]));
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
    let [a_part, b_part] = std::array::from_fn(|index| Part::new(selectors[index], types[index]));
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

pub fn simd<B: Binder>(video: VideoSimd) -> B::Output {
    let (width, places) = if video.bytes { (8, 0xf) } else { (16, 0x3) };
    let [target, a_field, b_field] = video.types.map(|ty| Field { bits: width, signed: ty.is_signed() });
    B::per_lane(move |a: u32, b: u32, c: u32| {
        let both = u64::from(b) << 32 | u64::from(a);
        bits(u32::from(video.mask) & places).fold(c, |word, place| {
            let part =
                |field: Field, digits: u16| field.get(both, (digits >> (4 * place) & 0xf).into()).into();
            let value = apply(video.function, part(a_field, video.a), part(b_field, video.b));
            let value = (if video.sat { target.saturate(value) } else { value }) as u32;
            if video.accumulates { word.wrapping_add(value) } else { target.put(word, place as u32, value) }
        })
    })
}
