//! Each common pure operation as vector operations that give the bits of its function in `semantics`.

mod convert;
mod float;
mod half;
mod integer;

use ir::{FloatMode, Pure, Relation, Rounding, Type};
use smallvec::SmallVec;

pub use self::float::CANONICAL_NAN;
use super::graph::{Graph, Lanes, Source, Value};
use crate::graph::{Kind, MOST_LANES, Node};
use crate::vector::Op;

/// The group of vector forms that an operation belongs to.
#[derive(Clone, Copy)]
enum Form {
    Integer(Type),
    /// It rounds to nearest, and may flush.
    Float(Type, bool),
    /// It rounds in another mode.
    Directed(FloatMode),
    /// It is on 16-bit floats.
    Half(Type),
    Compare(Relation, bool, Type),
    Select,
    Convert(Type, Type),
    Shuffle(ir::Shuffle),
}

impl Form {
    /// Gives none for an operation that is left to the interpreter's handler.
    fn of(operation: Pure, has_masks: bool) -> Option<Self> {
        use Pure::*;
        let is_float = |ty| matches!(ty, Type::F32 | Type::F32x2 | Type::F64);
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
            Div { ty } | Rem { ty } | Clz { ty } | Bfe { ty } | Bfi { ty } if ty.bits() < 64 => {
                Self::Integer(ty)
            }
            AddWithCarry { ty } | CarryOut { ty } | MulHigh { ty } | Popc { ty } => Self::Integer(ty),
            Sad { ty } | Brev { ty } | Bfind { ty, .. } if ty.bits() == 32 => Self::Integer(ty),
            Dp4a { .. } | Lop3 { .. } => Self::Integer(Type::B32),
            Fma { mode: FloatMode { ty: Type::Bf16 | Type::Bf16x2, .. }, .. } if !has_masks => return None,
            FloatAdd { mode } | FloatSub { mode } | FloatMul { mode } | Fma { mode, .. }
                if mode.ty.is_half() =>
            {
                (!mode.ftz && mode.rounds() == Rounding::Nearest).then_some(Self::Half(mode.ty))?
            }
            FloatAbs { ty, ftz: false } | FloatNeg { ty, ftz: false } | PackHalves { to: ty }
                if ty.is_half() =>
            {
                Self::Half(ty)
            }
            FloatExtremum { extremum, ty, ftz: false } if ty.is_half() && extremum.is_plain() => {
                Self::Half(ty)
            }
            FloatAdd { mode }
            | FloatSub { mode }
            | FloatMul { mode }
            | Fma { mode, .. }
            | FloatDiv { mode }
                if mode.rounds() != Rounding::Nearest && has_masks && !mode.ftz =>
            {
                Self::Directed(mode)
            }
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
                (mode.rounds() == Rounding::Nearest).then_some(Self::Float(mode.ty, mode.ftz))?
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
            CoarseRcp | CoarseRsqrt => Self::Float(Type::F64, false),
            ToTf32 { relu: false, .. }
            | Flush
            | DivApprox
            | Saturate { ty: Type::F32 }
            | Ex2 { ty: Type::F32, .. } => Self::Float(Type::F32, false),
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

impl Graph {
    pub fn can_compute(&self, operation: Pure) -> bool {
        Form::of(operation, self.has_masks()).is_some()
    }

    pub fn compute(&self, operation: Pure, sources: &[Lanes]) -> Lanes {
        match Form::of(operation, self.has_masks()).expect("only what has a vector form is compiled") {
            Form::Integer(ty) => self.integer(operation, ty, sources),
            Form::Float(ty, ftz) => self.float(operation, ty, ftz, sources),
            Form::Half(ty) => Lanes::zip(sources, |[a, b, c, _]| self.on_halves(operation, ty, [a, b, c])),
            Form::Directed(mode) if self.has_masks() && !mode.ftz => {
                Lanes::zip(sources, |[a, b, c, _]| self.in_mode(operation, mode, [a, b, c]))
            }
            Form::Directed(mode) => Lanes::Narrow(self.directed(mode.rounds(), mode.ftz, sources)),
            Form::Compare(relation, unordered, ty) => {
                Lanes::Narrow(self.compare(relation, unordered, ty, sources))
            }
            Form::Select => self.choose(sources[2].word(), sources[0], sources[1]),
            Form::Convert(to, from) => self.convert(to, from, sources[0]),
            Form::Shuffle(mode) => Lanes::zip(sources, |[lane, b, c, _]| self.shuffle(mode, lane, b, c)),
        }
    }

    fn compare(&self, relation: Relation, unordered: bool, ty: Type, sources: &[Lanes]) -> Value {
        let holds = Lanes::zip(sources, |[a, b, ..]| match ty {
            Type::F32 | Type::F64 => self.compare_floats(relation, unordered, ty, a, b),
            _ => self.compare_integers(relation, ty, a, b),
        });
        if let (Lanes::Wide(halves), true) = (holds, self.has_masks())
            && let [Node { kind: Kind::Apply(test, condition), sources: low }, Node { sources: high, .. }] =
                halves.map(|half| self.node(half))
        {
            return self.pure(Kind::CompareHalves(test, condition), &[low[0], low[1], high[0], high[1]]);
        }
        self.low_words(holds)
    }

    /// [`Self::select`] for a register of any class.
    pub fn choose(&self, predicate: Value, set: Lanes, clear: Lanes) -> Lanes {
        match (set, clear) {
            (Lanes::Wide(set), Lanes::Wide(clear)) => {
                Lanes::Wide([0, 1].map(|half| self.select_half(predicate, half, set[half], clear[half])))
            }
            _ => Lanes::Narrow(self.select(predicate, set.word(), clear.word())),
        }
    }

    /// [`Self::select`] for one half of a part's doubles.
    pub fn select_half(&self, predicate: Value, half: usize, set: Value, clear: Value) -> Value {
        match self.has_masks() && self.constant(predicate).is_none() {
            true => self.pure(Kind::SelectHalf(half as u8), &[predicate, set, clear]),
            false => self.select(self.widen(Op::SignExtend, predicate).values()[half], set, clear),
        }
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
        if self.has_masks() {
            return self.rearrange(&halves, |lane| Some(2 * lane + usize::from(high)));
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
            if self.has_masks() {
                return self.with_immediate(Op::PermuteTwo, &[parts[0], parts[1], selectors], 0);
            }
            let (early, late) = parts.split_at(parts.len() / 2);
            let bit = (early.len() * self.lanes) as u32;
            let is_late = self.binary(Op::Equal32, self.and(selectors, bit), bit);
            return self.select(is_late, self.permute(late, selectors), self.permute(early, selectors));
        };
        self.binary(Op::Permute, selectors, part)
    }

    /// Gives each word of a vector the one that `pick` names among those of `vectors`, or any if it names none.
    pub fn rearrange(&self, vectors: &[Value], pick: impl Fn(usize) -> Option<usize>) -> Value {
        let picks: SmallVec<[_; MOST_LANES]> = (0..self.lanes).map(pick).collect();
        let mut used: SmallVec<[usize; 4]> = picks.iter().flatten().map(|word| word / self.lanes).collect();
        used.sort_unstable();
        used.dedup();
        let from_some = |some: &[usize]| {
            let own = |lane: usize| {
                let word = picks[lane]?;
                Some(
                    some.iter().position(|&vector| vector == word / self.lanes)? * self.lanes
                        + word % self.lanes,
                )
            };
            let sources: SmallVec<[Value; 2]> = some.iter().map(|&vector| vectors[vector]).collect();
            let is_in_place = (0..self.lanes).all(|lane| own(lane).is_none_or(|word| word == lane));
            let moved = if is_in_place {
                sources[0]
            } else {
                self.permute(&sources, self.table(|lane| own(lane).unwrap_or(0) as u32))
            };
            (moved, self.table(|lane| u32::from(own(lane).is_some()).wrapping_neg()))
        };
        let all = used.chunks(1 + usize::from(self.has_masks())).map(from_some);
        all.reduce(|(earlier, _), (moved, mask)| (self.select(mask, moved, earlier), mask))
            .map_or(vectors[0], |all| all.0)
    }

    /// Extends the low bits of a word over the rest.
    pub fn extend(&self, word: Value, bits: u32, signed: bool) -> Value {
        match signed {
            true => self.binary(Op::Sar32, self.binary(Op::Shl32, word, 32 - bits), 32 - bits),
            false => self.and(word, u32::MAX >> (32 - bits)),
        }
    }
}
