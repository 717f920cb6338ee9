//! The transfer functions of the divergence analysis: the shape of a pure operation's result, from those of its sources.
//!
//! Wherever a result is affine, its first lane is the operation applied to the first lanes of the sources.

use ir::{Class, FloatMode, Pure, Relation, Type, WARP};
use smallvec::SmallVec;

use crate::shape::{Bits, Offsets, Shape, Tables, mask_of};

/// Applies an operation to constants.
pub type Evaluate<'a> = dyn FnMut(Pure, &[[u64; WARP]]) -> [u64; WARP] + 'a;

pub struct Rules<'a> {
    pub tables: Tables,
    pub evaluate: &'a mut Evaluate<'a>,
}

/// Whether [`crate::translate`] can compute it in scalar registers.
pub fn has_scalar_form(operation: Pure) -> bool {
    use Pure::*;
    let is_whole = |ty: Type| matches!(ty, Type::B32 | Type::B64) || ty.is_integer() && ty.bits() >= 32;
    match operation {
        Add { ty } | Sub { ty } | Mul { ty } | MulAdd { ty } | Neg { ty } | Min { ty } | Max { ty } => {
            is_whole(ty)
        }
        And { ty } | Or { ty } | Xor { ty } | Not { ty } | Shl { ty } | Shr { ty } | Compare { ty, .. } => {
            is_whole(ty)
        }
        MulWide { ty } | MulHigh { ty } | Join { ty } => ty.bits() == 32,
        UpperHalf { ty } => ty.bits() == 64,
        Convert { to, from } => to.is_integer() && from.is_integer(),
        _ => false,
    }
}

/// Whether every NaN that it gives is the canonical f32.
fn gives_canonical_nan(operation: Pure) -> bool {
    use Pure::*;
    match operation {
        FloatAdd { mode } | FloatSub { mode } | FloatMul { mode } | Fma { mode, .. } | FloatDiv { mode } => {
            matches!(mode, FloatMode { ty: Type::F32, .. })
        }
        FloatExtremum { ty, .. } => ty == Type::F32,
        _ => false,
    }
}

/// The word that an operation extends to 64 bits, as its sign and its constant factor.
pub fn extension(operation: Pure, sources: &[Shape]) -> Option<(bool, u64)> {
    match operation {
        Pure::Convert { to: Type::U64 | Type::S64, from } if from.is_integer() => Some((from.is_signed(), 1)),
        Pure::MulWide { ty } if ty.bits() == 32 => {
            Some((ty.is_signed(), sources[1].as_constant().filter(|factor| (1..1 << 31).contains(factor))?))
        }
        _ => None,
    }
}

impl Rules<'_> {
    pub fn result(&mut self, operation: Pure, sources: &[Shape]) -> Shape {
        let (types, result) = operation.types();
        let class = result.class();
        match (operation, sources) {
            (Pure::Copy { .. }, _) => return sources[0],
            (Pure::Select { .. }, &[set, clear, predicate]) => return self.select(predicate, set, clear),
            _ => {}
        }
        if sources.iter().all(|source| source.known().is_some()) {
            let by_rule = (has_scalar_form(operation) && class != Class::Predicate)
                .then(|| self.affine(operation, class, sources));
            if let Some(shape) = by_rule.flatten().filter(|shape| shape.known().is_some()) {
                return shape;
            }
            let values = sources
                .iter()
                .zip(&types)
                .filter_map(|(&source, ty)| self.tables.values_of(ty.class(), source));
            let values = (self.evaluate)(operation, &values.collect::<SmallVec<[_; 4]>>());
            return self.tables.shape_of(class, values);
        }
        let is_uniform = sources.iter().all(|source| source.is_uniform());
        if class == Class::Predicate {
            return Shape::Predicate {
                is_uniform: is_uniform || self.is_uniform_test(operation, sources),
                known: None,
            };
        } else if !has_scalar_form(operation) {
            return if is_uniform {
                Shape::Splat
            } else {
                Shape::Varying { any_nan: gives_canonical_nan(operation) }
            };
        }
        let as_scalar = |(&source, ty): (&Shape, &Type)| {
            if source == Shape::Splat { Shape::uniform(ty.class()) } else { source }
        };
        let sources: SmallVec<[Shape; 4]> = sources.iter().zip(&types).map(as_scalar).collect();
        let shape = self.affine(operation, class, &sources).or_else(|| self.indexed(operation, &sources));
        shape.unwrap_or(if is_uniform { Shape::uniform(class) } else { Shape::VARYING })
    }

    /// The shape of a choice between two values, as by `selp` or by a guard.
    pub fn select(&mut self, predicate: Shape, set: Shape, clear: Shape) -> Shape {
        if predicate.is_uniform() { self.tables.join(set, clear) } else { set.blend(clear) }
    }

    /// Whether all lanes agree although their operands differ: these move together, or stay within one aligned range.
    fn is_uniform_test(&self, operation: Pure, sources: &[Shape]) -> bool {
        let (Pure::Compare { relation, .. }, &[Shape::Affine(a, x), Shape::Affine(b, y)]) =
            (operation, sources)
        else {
            return false;
        };
        let stays = |offsets, own: Bits, zeros: u32| {
            let width = 64 - self.tables.ones(offsets).leading_zeros();
            width < 31 && own.zeros().min(zeros) >= width
        };
        let above = |bits: Bits| if bits.is_known { bits.max.trailing_ones() } else { 0 };
        has_scalar_form(operation)
            && match (relation, a == Offsets::ZERO, b == Offsets::ZERO) {
                (Relation::Equal | Relation::Unequal, ..) => a == b,
                (Relation::Less, _, true) => stays(a, x, y.zeros()),
                (Relation::LessOrEqual, true, _) => stays(b, y, x.zeros()),
                (Relation::Less, true, _) => stays(b, y, above(x)),
                (Relation::LessOrEqual, _, true) => stays(a, x, above(y)),
                _ => false,
            }
    }

    fn add(&mut self, class: Class, (a, x): (Offsets, Bits), (b, y): (Offsets, Bits)) -> Shape {
        let bits = match (x.is_known && y.is_known, x.ones & y.ones) {
            (true, _) => Bits::exactly(x.max.wrapping_add(y.max) & mask_of(class)),
            (_, 0) => Bits::within(x.ones | y.ones, x.max + y.max),
            _ => Bits::multiples(x.zeros().min(y.zeros()), x.max.checked_add(y.max), class),
        };
        Shape::Affine(self.tables.zip(class, [a, b], i64::wrapping_add), bits)
    }

    fn multiply(
        &mut self,
        class: Class,
        (a, x): (Offsets, Bits),
        (b, y): (Offsets, Bits),
    ) -> Option<(Offsets, Bits)> {
        let mut bits = Bits::multiples(x.zeros() + y.zeros(), x.max.checked_mul(y.max), class);
        let offsets = match (a, b) {
            (_, Offsets::ZERO) if y.is_known => {
                if x.is_known {
                    bits = Bits::exactly(x.max.wrapping_mul(y.max) & mask_of(class));
                } else if y.max.is_power_of_two() {
                    bits = Bits::within(x.ones.wrapping_mul(y.max), bits.max);
                }
                self.tables.zip(class, [a, b], |a, _| a.wrapping_mul(y.max as i64))
            }
            (Offsets::ZERO, _) if x.is_known => return self.multiply(class, (b, y), (a, x)),
            (Offsets::ZERO, Offsets::ZERO) => a,
            _ => return None,
        };
        Some((offsets, bits))
    }

    fn affine(&mut self, operation: Pure, class: Class, sources: &[Shape]) -> Option<Shape> {
        let source = |index: usize| {
            if let Shape::Affine(offsets, bits) = sources[index] { Some((offsets, bits)) } else { None }
        };
        let (first @ (a, x), width) = (source(0)?, mask_of(class).count_ones());
        let count = || sources[1].as_constant().filter(|&count| count < width.into());
        let affine = |(offsets, bits)| Shape::Affine(offsets, bits);
        Some(match operation {
            Pure::Add { .. } => self.add(class, first, source(1)?),
            Pure::Sub { .. } => {
                let (b, y) = source(1)?;
                let bits = Bits::multiples(x.zeros().min(y.zeros()), None, class);
                Shape::Affine(self.tables.zip(class, [a, b], i64::wrapping_sub), bits)
            }
            Pure::Neg { .. } | Pure::Not { .. } => {
                Shape::Affine(self.tables.zip(class, [a, a], |a, _| a.wrapping_neg()), Bits::any(class))
            }
            Pure::Mul { .. } => affine(self.multiply(class, first, source(1)?)?),
            Pure::MulAdd { .. } => {
                let product = self.multiply(class, first, source(1)?)?;
                self.add(class, product, source(2)?)
            }
            Pure::Shl { .. } => {
                affine(self.multiply(class, first, (Offsets::ZERO, Bits::exactly(1 << count()?)))?)
            }
            Pure::Shr { ty } => {
                let (count, ones, sign) = (count()?, self.tables.ones(a), 1 << (width - 1));
                (ones & x.ones == 0 && ones < sign).then_some(())?;
                let may_be_negative = ty.is_signed() && x.ones & sign != 0;
                let bits = if may_be_negative {
                    Bits::any(class)
                } else {
                    Bits::within(x.ones >> count, x.max >> count)
                };
                Shape::Affine(self.tables.zip(class, [a, a], |a, _| a >> count), bits)
            }
            Pure::And { .. } => self.bitwise(class, [first, source(1)?], true, |a, b| a & b)?,
            Pure::Or { .. } => self.bitwise(class, [first, source(1)?], false, |a, b| a | b)?,
            Pure::Xor { .. } => self.bitwise(class, [first, source(1)?], false, |a, b| a ^ b)?,
            Pure::Convert { from, .. } if from.bits() == 64 => {
                let max = if x.max >> 32 == 0 { x.max } else { u32::MAX.into() };
                Shape::Affine(self.tables.zip(class, [a, a], |a, _| a), Bits::within(x.ones, max))
            }
            _ => {
                let (signed, factor) = extension(operation, sources)?;
                let (limit, (least, greatest), ones) =
                    (u64::from(u32::MAX >> u32::from(signed)), self.tables.range(a), self.tables.ones(a));
                let cannot_wrap =
                    least == 0 && (x.max + greatest as u64 <= limit || ones & x.ones == 0 && ones <= limit);
                cannot_wrap.then_some(())?;
                let bits = if x.max <= limit { x } else { Bits::multiples(x.zeros(), None, class) };
                affine(self.multiply(class, (a, bits), (Offsets::ZERO, Bits::exactly(factor)))?)
            }
        })
    }

    /// A bitwise result is affine if the bits that vary between lanes are constants in each lane of both sources.
    fn bitwise(
        &mut self,
        class: Class,
        sources: [(Offsets, Bits); 2],
        is_and: bool,
        function: fn(u64, u64) -> u64,
    ) -> Option<Shape> {
        let [(_, x), (_, y)] = sources;
        // These are the sources without what is unknown of their first lanes.
        let known = |bits: Bits| if bits.is_known { bits.max } else { 0 };
        let [a, b] = sources.map(|(offsets, bits)| {
            self.tables[offsets].map(|offset| known(bits).wrapping_add_signed(offset) & mask_of(class))
        });
        let varying = (0..WARP).fold(0, |ones, lane| ones | (a[lane] ^ a[0]) | (b[lane] ^ b[0]));
        let unknown = [x, y].iter().fold(0, |ones, bits| ones | if bits.is_known { 0 } else { bits.ones });
        (varying & unknown == 0).then_some(())?;
        let first = function(a[0], b[0]);
        let offsets = self.tables.intern(class, |lane| function(a[lane], b[lane]).wrapping_sub(first) as i64);
        let bits = if is_and {
            Bits::within(x.ones & y.ones, x.max.min(y.max))
        } else {
            Bits::within(x.ones | y.ones, mask_of(class))
        };
        Some(Shape::Affine(offsets, bits))
    }

    fn indexed(&mut self, operation: Pure, sources: &[Shape]) -> Option<Shape> {
        if let Some((signed, scale)) = extension(operation, sources) {
            let offsets = if let Shape::Affine(offsets, _) = sources[0] { Some(offsets) } else { None };
            return Some(Shape::Indexed { offsets, signed, scale });
        }
        let &Shape::Indexed { offsets, signed, scale } =
            sources.iter().find(|source| !source.is_uniform())?
        else {
            return None;
        };
        let (is_first, is_last) = (sources.last()?.is_uniform(), sources[0].is_uniform());
        let factor = match operation {
            Pure::Add { .. } if is_first || is_last => 1,
            Pure::Sub { .. } if is_first => 1,
            Pure::Mul { .. } => sources[1].as_constant()?,
            Pure::Shl { .. } => 1 << sources[1].as_constant().filter(|&count| count < 31)?,
            Pure::Convert { to: Type::U32, .. } => {
                let offsets =
                    self.tables.zip(Class::Word, [offsets?; 2], |index, _| index.wrapping_mul(scale as i64));
                return Some(Shape::Affine(offsets, Bits::any(Class::Word)));
            }
            _ => return None,
        };
        let scale = scale.checked_mul(factor).filter(|scale| (1..1 << 31).contains(scale))?;
        Some(Shape::Indexed { offsets, signed, scale })
    }
}
