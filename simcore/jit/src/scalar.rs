//! The scalar operations of a graph, and the moves between scalars and vectors. A word's upper 32 bits are zero.

use ir::WARP;
use smallvec::SmallVec;

use crate::graph::{Base, Condition, Graph, Kind, Source, Value};
use crate::vector::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Equal,
    Unequal,
    Less,
    LessOrEqual,
    Below,
    BelowOrEqual,
    /// The operands have no set bit in common.
    Disjoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    /// These two are signed.
    Min,
    Max,
    /// The count of a shift is under the width.
    Shl,
    Shr,
    Sar,
    /// It gives a word of zeros or ones.
    Compare(Test),
    /// It gives its second source if the first, a word, is not zero, and else the third.
    Select,
    /// It extends a word with its sign.
    Extend,
    Truncate,
    /// It keeps only the highest set bit of a word.
    Highest,
    /// It counts the set bits of a word.
    Population,
}

impl Scalar {
    pub fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor)
    }

    fn fold(self, wide: bool, a: u64, b: u64) -> u64 {
        let signed = |value: u64| if wide { value as i64 } else { (value as i32).into() };
        let holds = |test| match test {
            Test::Equal => a == b,
            Test::Unequal => a != b,
            Test::Less => signed(a) < signed(b),
            Test::LessOrEqual => signed(a) <= signed(b),
            Test::Below => a < b,
            Test::BelowOrEqual => a <= b,
            Test::Disjoint => a & b == 0,
        };
        let value = match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Min => signed(a).min(signed(b)) as u64,
            Self::Max => signed(a).max(signed(b)) as u64,
            Self::Shl => a.wrapping_shl(b as u32),
            Self::Shr => a.wrapping_shr(b as u32),
            Self::Sar => signed(a).wrapping_shr(b as u32) as u64,
            Self::Compare(test) => u32::from(holds(test)).wrapping_neg().into(),
            Self::Extend => a as i32 as u64,
            Self::Truncate => a,
            Self::Highest => a.checked_ilog2().map_or(0, |bit| 1 << bit),
            Self::Population => a.count_ones().into(),
            Self::Select => unreachable!("it has three sources"),
        };
        if wide { value } else { (value as u32).into() }
    }
}

/// A scalar value, or a constant.
pub trait Number: Copy {
    fn number(self, graph: &Graph) -> Value;
}

impl Number for Value {
    fn number(self, _: &Graph) -> Value {
        self
    }
}

impl Number for u64 {
    fn number(self, graph: &Graph) -> Value {
        graph.pure(Kind::Number(self), &[])
    }
}

pub const ALL_LANES: u64 = u32::MAX as u64;

impl Graph {
    pub fn number_of(&self, value: Value) -> Option<u64> {
        if let Kind::Number(number) = self.kind(value) { Some(number) } else { None }
    }

    /// Applies an operation to words.
    pub fn narrow(&self, op: Scalar, a: impl Number, b: impl Number) -> Value {
        self.scalar(op, false, a, b)
    }

    /// Applies an operation to doubles.
    pub fn wide(&self, op: Scalar, a: impl Number, b: impl Number) -> Value {
        self.scalar(op, true, a, b)
    }

    /// An operation of one source is given it twice.
    pub fn scalar(&self, op: Scalar, wide: bool, a: impl Number, b: impl Number) -> Value {
        use Scalar::*;
        let (mut a, mut b, ones) = (a.number(self), b.number(self), if wide { u64::MAX } else { ALL_LANES });
        if op.commutes() && self.number_of(a).is_some() {
            (a, b) = (b, a);
        }
        match (op, self.number_of(a), self.number_of(b)) {
            (_, Some(a), Some(b)) => op.fold(wide, a, b).number(self),
            (Add | Sub | Or | Xor | Shl | Shr | Sar, _, Some(0)) | (Mul, _, Some(1)) => a,
            (And | Mul, _, Some(0)) => b,
            (And, _, Some(bits)) if bits == ones => a,
            (Sub, _, Some(bits)) => self.scalar(Add, wide, a, bits.wrapping_neg() & ones),
            (Mul, _, Some(bits)) if bits.is_power_of_two() => {
                self.scalar(Shl, wide, a, u64::from(bits.ilog2()))
            }
            (Add | Xor, _, Some(bits))
                if let Some((inner, earlier)) = self.scalar_with_constant(op, wide, a) =>
            {
                self.scalar(op, wide, inner, op.fold(wide, earlier, bits))
            }
            (Extend | Truncate | Highest | Population, ..) => self.pure(Kind::Scalar(op, wide), &[a]),
            _ => self.pure(Kind::Scalar(op, wide), &[a, b]),
        }
    }

    fn scalar_with_constant(&self, op: Scalar, wide: bool, value: Value) -> Option<(Value, u64)> {
        let node = self.node(value);
        (node.kind == Kind::Scalar(op, wide))
            .then(|| Some((node.sources[0], self.number_of(node.sources[1])?)))?
    }

    pub fn extend_number(&self, signed: bool, word: Value) -> Value {
        if signed { self.wide(Scalar::Extend, word, word) } else { word }
    }

    pub fn truncate(&self, double: Value) -> Value {
        self.narrow(Scalar::Truncate, double, double)
    }

    pub fn choose_number(&self, condition: Value, set: impl Number, clear: impl Number) -> Value {
        let (set, clear) = (set.number(self), clear.number(self));
        match self.number_of(condition) {
            Some(0) => clear,
            None if set != clear => self.pure(Kind::Scalar(Scalar::Select, true), &[condition, set, clear]),
            _ => set,
        }
    }

    /// Whether a condition is between constants, and holds.
    pub fn is_sure(&self, Condition { test, wide, a, b }: Condition) -> bool {
        let holds = |(a, b)| Scalar::Compare(test).fold(wide, a, b) != 0;
        self.number_of(a).zip(self.number_of(b)).is_some_and(holds)
    }

    /// The condition that a word is not zero.
    pub fn is_set(&self, word: Value) -> Condition {
        match self.node(word) {
            crate::graph::Node { kind: Kind::Scalar(Scalar::Compare(test), wide), sources } => {
                Condition { test, wide, a: sources[0], b: sources[1] }
            }
            _ => Condition { test: Test::Unequal, wide: false, a: word, b: 0.number(self) },
        }
    }

    /// Repeats a scalar of 4 or 8 bytes throughout a vector.
    pub fn broadcast(&self, scalar: Value, bytes: u8) -> Value {
        let node = self.node(scalar);
        match node.kind {
            Kind::Number(bits) if bytes == 4 => (bits as u32).value(self),
            Kind::Number(bits) => bits.value(self),
            // The interpreter keeps a uniform register in every lane.
            Kind::Stable(Base::Uniforms, offset, same) if same == bytes => {
                self.pure(Kind::Stable(Base::Uniforms, offset, 0), &[])
            }
            _ => self.pure(Kind::Broadcast(bytes), &[scalar]),
        }
    }

    /// The first 4 or 8 bytes of a vector.
    pub fn first_lane(&self, vector: Value, bytes: u8) -> Value {
        let node = self.node(vector);
        match node.kind {
            Kind::Splat(bits) => (if bytes == 4 { bits & ALL_LANES } else { bits }).number(self),
            Kind::Broadcast(same) if same == bytes => node.sources[0],
            _ => self.pure(Kind::FirstLane(bytes), &[vector]),
        }
    }

    /// A part's bits of a mask of lanes, as words of zeros or ones.
    pub fn spread(&self, lanes: Value, part: usize) -> Value {
        let (node, first) = (self.node(lanes), part * self.lanes);
        match node.kind {
            Kind::Pack => node.sources[part],
            Kind::Number(bits) => self.table(|lane| ((bits >> (first + lane)) as u32 & 1).wrapping_neg()),
            _ if self.has_masks() => self.pure(Kind::Spread(part as u8), &[lanes]),
            _ => {
                let own = self.table(|lane| 1 << (first + lane));
                self.binary(Op::Equal32, self.and(self.pure(Kind::Broadcast(4), &[lanes]), own), own)
            }
        }
    }

    /// The inverse of [`Self::spread`], for all the parts.
    pub fn pack(&self, part: impl Fn(usize) -> Value) -> Value {
        let parts: SmallVec<[Value; 4]> = (0..WARP / self.lanes).map(part).collect();
        match self.constant(parts[0]) {
            Some(bits) if parts.iter().all(|&other| other == parts[0]) => (bits & ALL_LANES).number(self),
            _ => self.pure(Kind::Pack, &parts),
        }
    }

    /// `And`, `Or` or `Xor` of masks of lanes. It stays in vectors where the operands come from there.
    pub fn logic(&self, op: Scalar, a: Value, b: impl Number) -> Value {
        let b = b.number(self);
        if !matches!((self.kind(a), self.kind(b)), (Kind::Pack, Kind::Pack | Kind::Number(ALL_LANES))) {
            return self.narrow(op, a, b);
        }
        let op = match op {
            Scalar::And => Op::And,
            Scalar::Or => Op::Or,
            _ => Op::Xor,
        };
        self.pack(|part| self.binary(op, self.spread(a, part), self.spread(b, part)))
    }

    pub fn invert(&self, lanes: Value) -> Value {
        self.logic(Scalar::Xor, lanes, ALL_LANES)
    }
}
