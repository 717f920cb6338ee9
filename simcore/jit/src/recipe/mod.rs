//! Each common pure operation as vector operations that give the bits of its function in `semantics`.

mod convert;
mod float;
mod integer;

use ir::{FloatMode, Pure, Relation, Rounding, Type};

pub use self::float::{CANONICAL_NAN, Condition};
use super::graph::{Graph, Lanes, Source, Value};
use crate::vector::Op;

/// The group of recipes that an operation belongs to.
#[derive(Clone, Copy)]
enum Recipe {
    Integer(Type),
    /// It rounds to nearest, and may flush.
    Float(Type, bool),
    /// It is an f32 `add` or `fma` in another mode.
    Directed(FloatMode),
    Compare(Relation, bool, Type),
    Select,
    Convert(Type, Type),
    Shuffle(ir::Shuffle),
}

impl Recipe {
    /// Gives none for an operation that is left to the interpreter's handler.
    fn of(operation: Pure) -> Option<Self> {
        use Pure::*;
        let is_float = |ty| matches!(ty, Type::F32 | Type::F64);
        Some(match operation {
            And { ty } | Or { ty } | Xor { ty } | Not { ty } | Shl { ty } | Shr { ty } | Shf { ty, .. } => {
                Self::Integer(ty)
            }
            Add { ty }
            | Sub { ty }
            | Mul { ty }
            | MulWide { ty }
            | MulAdd { ty }
            | Neg { ty }
            | Abs { ty } => Self::Integer(ty),
            Min { ty } | Max { ty } | Join { ty } | UpperHalf { ty } | Prmt { ty, mode: None } => {
                Self::Integer(ty)
            }
            Div { ty } | Rem { ty } | MulHigh { ty } | Popc { ty } | Clz { ty } | Bfe { ty } | Bfi { ty }
                if ty.bits() < 64 =>
            {
                Self::Integer(ty)
            }
            Lop3 { .. } => Self::Integer(Type::B32),
            FloatAdd { mode } | Fma { mode, .. }
                if mode.rounds() != Rounding::Nearest && mode.ty == Type::F32 =>
            {
                Self::Directed(mode)
            }
            FloatAdd { mode }
            | FloatSub { mode }
            | FloatMul { mode }
            | Fma { mode, .. }
            | FloatDiv { mode }
            | Rcp { mode }
            | Sqrt { mode } => {
                let has_type = is_float(mode.ty) || matches!(mode.ty, Type::F16 | Type::F16x2) && !mode.ftz;
                let is_plain = mode.rounds() == Rounding::Nearest && mode.clamp.is_none();
                (has_type && is_plain).then_some(Self::Float(mode.ty, mode.ftz))?
            }
            FloatAbs { ty, .. }
            | FloatNeg { ty, .. }
            | CopySign { ty }
            | Rsqrt { ty }
            | RoundToInteger { ty, .. }
                if is_float(ty) =>
            {
                Self::Float(ty, false)
            }
            FloatExtremum { extremum, ty, .. } if is_float(ty) && extremum.is_plain() => {
                Self::Float(ty, false)
            }
            Flush | DivApprox | Saturate { ty: Type::F32 } | Ex2 { ty: Type::F32, .. } => {
                Self::Float(Type::F32, false)
            }
            Compare { relation, unordered, ty } => Self::Compare(relation, unordered, ty),
            Select { .. } => Self::Select,
            Convert { to, from } if from.is_integer() || !matches!(to, Type::S64 | Type::U64) => {
                Self::Convert(to, from)
            }
            ShuffleSource { mode } => Self::Shuffle(mode),
            _ => return None,
        })
    }
}

/// Whether there is a recipe.
pub fn exists(operation: Pure) -> bool {
    Recipe::of(operation).is_some()
}

impl Graph {
    pub fn compute(&self, operation: Pure, sources: &[Lanes]) -> Lanes {
        match Recipe::of(operation).expect("only what has a recipe is compiled") {
            Recipe::Integer(ty) => self.integer(operation, ty, sources),
            Recipe::Float(ty, ftz) => self.float(operation, ty, ftz, sources),
            Recipe::Directed(mode) => Lanes::Narrow(self.directed(mode.rounds(), mode.ftz, sources)),
            Recipe::Compare(relation, unordered, ty) => {
                Lanes::Narrow(self.compare(relation, unordered, ty, sources))
            }
            Recipe::Select => self.choose(sources[2].word(), sources[0], sources[1]),
            Recipe::Convert(to, from) => self.convert(to, from, sources[0]),
            Recipe::Shuffle(mode) => Lanes::zip(sources, |[lane, b, c, _]| self.shuffle(mode, lane, b, c)),
        }
    }

    fn compare(&self, relation: Relation, unordered: bool, ty: Type, sources: &[Lanes]) -> Value {
        let holds = Lanes::zip(sources, |[a, b, ..]| match ty {
            Type::F32 | Type::F64 => self.compare_floats(relation, unordered, ty, a, b),
            _ => self.compare_integers(relation, ty, a, b),
        });
        self.low_words(holds)
    }

    /// [`Self::select`] for a register of any class.
    pub fn choose(&self, predicate: Value, set: Lanes, clear: Lanes) -> Lanes {
        let mask = match set {
            Lanes::Narrow(_) => Lanes::Narrow(predicate),
            Lanes::Wide(_) => self.widen(Op::SignExtend, predicate),
        };
        Lanes::zip(&[mask, set, clear], |[mask, set, clear, _]| self.select(mask, set, clear))
    }

    /// Makes doubles of words by `op`.
    pub fn widen(&self, op: Op, words: Value) -> Lanes {
        Lanes::Wide([words, self.unary(Op::UpperHalf, words)].map(|half| self.unary(op, half)))
    }

    pub fn low_words(&self, lanes: Lanes) -> Value {
        self.words_of(lanes, false)
    }

    /// The low or the high word of each double.
    pub fn words_of(&self, lanes: Lanes, high: bool) -> Value {
        let Lanes::Wide(halves) = lanes else { return lanes.word() };
        if let (Some(bits), true) = (self.constant(halves[0]), halves[0] == halves[1]) {
            return ((if high { bits >> 32 } else { bits }) as u32).value(self);
        }
        // Each 128 bits now have two lanes of the first half, and two of the second.
        let mixed = self.with_immediate(Op::PickWords, &halves, if high { 0xdd } else { 0x88 });
        let order = self.table(|lane| self.mixed_position(lane) as u32);
        self.binary(Op::Permute, order, mixed)
    }

    /// The inverse of [`Self::words_of`].
    pub fn doubles_of(&self, low: Value, high: Value) -> Lanes {
        let lane_at = |position| (0..self.lanes).position(|lane| self.mixed_position(lane) == position);
        let order = self.table(|position| lane_at(position).unwrap_or(0) as u32);
        let [low, high] = [low, high].map(|words| self.binary(Op::Permute, order, words));
        Lanes::Wide([Op::ZipLow32, Op::ZipHigh32].map(|op| self.binary(op, low, high)))
    }

    fn mixed_position(&self, lane: usize) -> usize {
        let (half, within) = (lane / (self.lanes / 2), lane % (self.lanes / 2));
        within / 2 * 4 + half * 2 + within % 2
    }

    /// Gives each lane the value that its selector names, from those of a whole warp.
    pub fn permute(&self, parts: &[Value], selectors: Value) -> Value {
        let [part] = *parts else {
            let (early, late) = parts.split_at(parts.len() / 2);
            let bit = (early.len() * self.lanes) as u32;
            let is_late = self.binary(Op::Equal32, self.and(selectors, bit), bit);
            return self.select(is_late, self.permute(late, selectors), self.permute(early, selectors));
        };
        self.binary(Op::Permute, selectors, part)
    }

    /// Extends the low bits of a word over the rest.
    pub fn extend(&self, word: Value, bits: u32, signed: bool) -> Value {
        match signed {
            true => self.binary(Op::Sar32, self.binary(Op::Shl32, word, 32 - bits), 32 - bits),
            false => self.and(word, u32::MAX >> (32 - bits)),
        }
    }
}
