//! The value of an IR register as nodes of the graph, and the conversions between its shapes.

use ir::{Class, WARP};
use smallvec::SmallVec;

use super::Translator;
use crate::graph::{Lanes, Source, Value};
use crate::scalar::{Number, Scalar};
use crate::shape::{Offsets, Shape};
use crate::vector::Op;

/// Its values are as [`crate::function::Storage::counts`] has them, but that a constant has its scalar too.
#[derive(Clone)]
pub struct Operand {
    pub class: Class,
    pub shape: Shape,
    pub values: SmallVec<[Value; 8]>,
}

impl Operand {
    pub fn new(class: Class, shape: Shape, values: impl IntoIterator<Item = Value>) -> Self {
        Self { class, shape, values: values.into_iter().collect() }
    }

    pub fn bytes(&self) -> u8 {
        if self.class == Class::Double { 8 } else { 4 }
    }
}

impl Translator<'_, '_> {
    pub(super) fn known(&self, class: Class, shape: Shape) -> Operand {
        Operand::new(class, shape, shape.known().map(|first| first.number(&self.g)))
    }

    pub(super) fn constant(&self, class: Class, value: u64) -> Operand {
        self.known(class, Shape::constant(value))
    }

    /// The first lane of a value that is affine or uniform, or has an affine index. Of a predicate, it is the mask.
    pub(super) fn scalar(&self, operand: &Operand) -> Value {
        let (g, first) = (&self.g, operand.values[0]);
        match operand.shape {
            Shape::Affine(..) | Shape::Predicate { .. } => first,
            Shape::Splat => g.first_lane(first, operand.bytes()),
            Shape::Indexed { offsets: Some(_), signed, scale } => g.wide(
                Scalar::Add,
                g.wide(Scalar::Mul, g.extend_number(signed, operand.values[1]), scale),
                first,
            ),
            shape => unreachable!("{shape:?} has no scalar"),
        }
    }

    /// A part of the words `first + offsets`.
    fn affine_words(&self, first: Value, offsets: Offsets, part: usize) -> Value {
        let (g, offsets) = (&self.g, &self.rules.tables[offsets][part * self.g.lanes..]);
        match g.number_of(first) {
            Some(first) => g.table(|lane| first.wrapping_add_signed(offsets[lane]) as u32),
            None => g.binary(Op::Add32, g.broadcast(first, 4), g.table(|lane| offsets[lane] as u32)),
        }
    }

    /// A part of the index of an indexed value.
    pub(super) fn index(&self, operand: &Operand, part: usize) -> Value {
        match operand.shape {
            Shape::Indexed { offsets: Some(offsets), .. } => {
                self.affine_words(operand.values[1], offsets, part)
            }
            _ => operand.values[1 + part],
        }
    }

    /// A part of any value, as vectors.
    pub(super) fn lanes(&self, operand: &Operand, part: usize) -> Lanes {
        let (g, values, is_double) = (&self.g, &operand.values, operand.class == Class::Double);
        match operand.shape {
            Shape::Predicate { .. } => Lanes::Narrow(g.spread(values[0], part)),
            Shape::Affine(offsets, _) if is_double => Lanes::Wide([0, 1].map(|half| {
                let offsets = &self.rules.tables[offsets][part * g.lanes + half * g.lanes / 2..];
                g.binary(
                    Op::Add64,
                    g.broadcast(values[0], 8),
                    g.table(|word| (offsets[word / 2] >> (32 * (word % 2))) as u32),
                )
            })),
            Shape::Affine(offsets, _) => Lanes::Narrow(self.affine_words(values[0], offsets, part)),
            Shape::Indexed { signed, scale, .. } => {
                let scaled = g.multiply_wide(signed, self.index(operand, part), (scale as u32).value(g));
                scaled.map(|half| g.binary(Op::Add64, half, g.broadcast(values[0], 8)))
            }
            Shape::Splat if is_double => Lanes::Wide([values[0]; 2]),
            Shape::Splat => Lanes::Narrow(values[0]),
            Shape::Varying { .. } if is_double => Lanes::Wide([values[2 * part], values[2 * part + 1]]),
            Shape::Varying { any_nan: true } => Lanes::Narrow(g.canonical(values[part])),
            Shape::Varying { any_nan: false } => Lanes::Narrow(values[part]),
        }
    }

    /// Makes an operand of the vectors of each part. The shape is one that is kept in vectors, or a predicate.
    pub(super) fn of_parts(&self, class: Class, shape: Shape, part: impl Fn(usize) -> Lanes) -> Operand {
        let (g, mut operand) = (&self.g, Operand::new(class, shape, []));
        match shape {
            Shape::Predicate { .. } => operand.values.push(g.pack(|number| part(number).word())),
            Shape::Splat => operand.values.push(part(0).word()),
            Shape::Varying { any_nan: true } => operand.values.extend((0..g.parts()).map(|number| {
                let number = part(number).word();
                g.nodes().canonical_of.get(&number).copied().unwrap_or(number)
            })),
            _ => (0..g.parts()).for_each(|number| operand.values.extend_from_slice(part(number).values())),
        }
        operand
    }

    /// Gives a value a shape that is the join of its own with another.
    pub(super) fn convert(&mut self, operand: &Operand, shape: Shape) -> Operand {
        let (class, first) = (operand.class, operand.values[0]);
        match (operand.shape, shape) {
            (Shape::Affine(..) | Shape::Predicate { .. }, Shape::Affine(..) | Shape::Predicate { .. }) => {
                Operand::new(class, shape, [first])
            }
            _ if operand.shape == shape => operand.clone(),
            (Shape::Affine(bytes, _), Shape::Indexed { signed, scale, .. }) => {
                let offsets = self.rules.tables.as_index(bytes, signed, scale);
                let indexed = Operand::new(
                    class,
                    Shape::Indexed { offsets, signed, scale },
                    [first, 0.number(&self.g)],
                );
                self.convert(&indexed, shape)
            }
            (_, Shape::Indexed { .. }) => Operand::new(
                class,
                shape,
                [first].into_iter().chain((0..WARP / self.g.lanes).map(|part| self.index(operand, part))),
            ),
            _ => self.of_parts(class, shape, |part| self.lanes(operand, part)),
        }
    }

    /// Gives each lane the value of `set` if its predicate is set, and else that of `clear`.
    pub(super) fn choose(
        &mut self,
        shape: Shape,
        predicate: &Operand,
        set: &Operand,
        clear: &Operand,
    ) -> Operand {
        let ([set, clear], mask) =
            ([set, clear].map(|operand| self.convert(operand, shape)), predicate.values[0]);
        let (g, per_part) = (&self.g, set.values.len() / self.g.parts());
        let choose = |(index, (&set, &clear)): (usize, (&Value, &Value))| {
            if let Shape::Predicate { .. } = shape {
                g.logic(
                    Scalar::Or,
                    g.logic(Scalar::And, mask, set),
                    g.logic(Scalar::And, g.invert(mask), clear),
                )
            } else if g.kind(set).is_scalar() {
                g.choose_number(mask, set, clear)
            } else if predicate.shape.is_uniform() {
                g.select(g.spread(mask, 0), set, clear)
            } else if per_part == 2 {
                g.select_half(g.spread(mask, index / 2), index % 2, set, clear)
            } else {
                g.select(g.spread(mask, index), set, clear)
            }
        };
        Operand::new(set.class, shape, set.values.iter().zip(&clear.values).enumerate().map(choose))
    }
}
