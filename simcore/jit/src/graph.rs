//! A region as vector operations on one chunk of lanes, in single-assignment form.
//!
//! A chunk is one *part* or a whole warp, a part being the lanes whose words fill a host vector. A value is one such
//! vector: a part's words, half of its doubles, or its predicate as words of zeros or ones.
//! Equal nodes are shared and constants are folded as the graph is built, so recipes need not look at their operands.

use std::cell::{RefCell, RefMut};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::vector::Op;

/// The lanes of the widest part.
pub const MOST_LANES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

/// What the offset of a [`Place`] counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The register file, for uniform registers.
    File,
    /// The chunk's share of a register in the warp's frame.
    Predicates,
    Words,
    Doubles,
    /// The chunk's share of a mask in the [`exec::Warp`].
    Warp,
    /// The workspace.
    Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place(pub Base, pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The same 64 bits throughout.
    Splat(u64),
    Table(usize),
    /// What is there when the chunk starts.
    Read(Place),
    /// A part's bits of a mask, in each lane.
    Bits(Place),
    /// The same as a mask, for AVX-512.
    Mask(Place),
    /// With an immediate operand.
    Apply(Op, u8),
    /// The first source, but one over the square root of the second in the lanes of the third, which seldom has any.
    MendRsqrt,
    /// What turns a scattered site's index into *steps* from its pointer: of its scale if it has a
    /// [`super::site::Site::power`], or else, in 64 bits, of a byte.
    Shift(usize),
    /// The most steps that stay in the window, or -1. Its source is the shift.
    Limit(usize),
    /// Repeats the first active lane's value, of this many bytes. The sources are a chunk's values, then its masks.
    Leader(usize),
    /// Repeats a word that has a bit for each lane of its sources, a warp's masks.
    Pack,
    Write(Place),
    WriteBits(Place),
    /// The warp leaves the course, at the fork of that number, if the first source has a bit set. The others are for
    /// [`Nodes::deferred`].
    Fork(usize),
    /// The warp leaves the region unless the source has a bit set. If it has, that many instructions are counted.
    Aside(u32),
    /// Decides whether a site's accesses go straight to memory. The sources are a value that has bits set if they
    /// cannot, the first lane's index if there is a pattern, the chunk's indexes, and its masks if it has any.
    Guard(usize),
    /// Loads a piece.
    Fetch(usize),
    /// A piece that was read early: its source if the guard has passed, or else a load.
    Confirm(usize),
    /// Stores its first source as a piece, under the second if there is one.
    Put(usize),
}

impl Kind {
    /// Whether all lanes are known to be equal.
    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Splat(_) | Self::Read(Place(Base::File, _)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    pub sources: SmallVec<[Value; 4]>,
}

impl Node {
    pub fn is_effect(&self) -> bool {
        use Kind::{Aside, Confirm, Fetch, Fork, Guard, Put, Write, WriteBits};
        matches!(
            self.kind,
            Write(_) | WriteBits(_) | Fork(_) | Aside(_) | Guard(_) | Fetch(_) | Confirm(_) | Put(_)
        )
    }
}

/// The value of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    Narrow(Value),
    Wide([Value; 2]),
}

impl Lanes {
    pub fn values(&self) -> &[Value] {
        match self {
            Self::Narrow(value) => std::slice::from_ref(value),
            Self::Wide(halves) => halves,
        }
    }

    /// The one vector of a word or a predicate.
    pub fn word(self) -> Value {
        self.values()[0]
    }

    /// Applies a function to each vector of up to four sources of one width. The last stands for any that are missing.
    pub fn zip(sources: &[Self], function: impl Fn([Value; 4]) -> Value) -> Self {
        let of = |half: usize| {
            function(std::array::from_fn(|index| sources[index.min(sources.len() - 1)].values()[half]))
        };
        match sources[0] {
            Self::Narrow(_) => Self::Narrow(of(0)),
            Self::Wide(_) => Self::Wide([of(0), of(1)]),
        }
    }

    pub fn map(self, function: impl Fn(Value) -> Value) -> Self {
        Self::zip(&[self], |[value, ..]| function(value))
    }
}

/// A value, or a constant for each lane.
pub trait Source: Copy {
    fn value(self, graph: &Graph) -> Value;
}

macro_rules! sources {
    ($($ty:ty: |$this:ident, $graph:pat_param| $value:expr;)*) => {$(
        impl Source for $ty {
            fn value(self, $graph: &Graph) -> Value {
                let $this = self;
                $value
            }
        }
    )*};
}

sources! {
    Value: |value, _| value;
    u64: |bits, graph| graph.pure(Kind::Splat(bits), &[]);
    u32: |bits, graph| (u64::from(bits) << 32 | u64::from(bits)).value(graph);
    f32: |number, graph| number.to_bits().value(graph);
    f64: |number, graph| number.to_bits().value(graph);
}

#[derive(Default)]
pub struct Nodes {
    pub all: Vec<Node>,
    /// The order to emit them in, as far as it is settled.
    pub order: Vec<Value>,
    is_ordered: Vec<bool>,
    pub tables: Vec<[u32; MOST_LANES]>,
    known: FxHashMap<Node, Value>,
    /// For an f32, a cheaper value that differs only in which NaN it is.
    unsettled: FxHashMap<Value, Value>,
    /// For an f32 whose NaN has been made canonical, what it was before.
    pub canonical_of: FxHashMap<Value, Value>,
    /// For a fork, where a warp that departs writes each further source, and whether as a canonical f32.
    pub deferred: FxHashMap<Value, Vec<(Place, bool)>>,
}

impl Nodes {
    /// Parts share constants and uniform values, which may have to come early.
    fn put_in_order(&mut self, index: usize) {
        if !std::mem::replace(&mut self.is_ordered[index], true) {
            for source in 0..self.all[index].sources.len() {
                self.put_in_order(self.all[index].sources[source].0 as usize);
            }
            self.order.push(Value(index as u32));
        }
    }
}

pub struct Graph {
    /// Of a part.
    pub lanes: usize,
    nodes: RefCell<Nodes>,
}

impl Graph {
    pub fn new(lanes: usize) -> Self {
        Self { lanes, nodes: RefCell::default() }
    }

    pub fn is_avx512(&self) -> bool {
        self.lanes == MOST_LANES
    }

    pub fn len(&self) -> usize {
        self.nodes.borrow().all.len()
    }

    /// Orders the nodes that are new. Each of `strands` lists some that do not depend on another's effects, and these
    /// take turns, so that the host has other work while it waits for a result.
    pub fn weave(&self, strands: &[Vec<usize>]) {
        let nodes = &mut *self.nodes.borrow_mut();
        let first_new = nodes.is_ordered.len();
        nodes.is_ordered.resize(nodes.all.len(), false);
        let longest = strands.iter().map(Vec::len).max().unwrap_or(0);
        for turn in 0..longest {
            for strand in strands.iter().filter(|strand| !strand.is_empty()) {
                nodes.put_in_order(strand[turn * strand.len() / longest]);
            }
        }
        (first_new..nodes.all.len()).for_each(|index| nodes.put_in_order(index));
    }

    /// The loads that are not ordered yet.
    pub fn new_fetches(&self) -> Vec<usize> {
        let Nodes { all, is_ordered, .. } = &*self.nodes.borrow();
        (is_ordered.len()..all.len()).filter(|&index| matches!(all[index].kind, Kind::Fetch(_))).collect()
    }

    /// For a pass that edits them, once they are all in order.
    pub fn nodes(&self) -> RefMut<'_, Nodes> {
        self.nodes.borrow_mut()
    }

    /// Drops from the order what no effect needs.
    pub fn finish(self) -> Nodes {
        let mut nodes = self.nodes.into_inner();
        let mut is_needed: Vec<bool> = nodes.all.iter().map(Node::is_effect).collect();
        for index in nodes.order.iter().rev().map(|value| value.0 as usize) {
            if is_needed[index] {
                nodes.all[index].sources.iter().for_each(|source| is_needed[source.0 as usize] = true);
            }
        }
        nodes.order.retain(|value| is_needed[value.0 as usize]);
        nodes
    }

    pub fn effect(&self, kind: Kind, sources: &[Value]) -> Value {
        let all = &mut self.nodes.borrow_mut().all;
        all.push(Node { kind, sources: sources.into() });
        Value(all.len() as u32 - 1)
    }

    pub fn pure(&self, kind: Kind, sources: &[Value]) -> Value {
        let Nodes { all, known, .. } = &mut *self.nodes.borrow_mut();
        *known.entry(Node { kind, sources: sources.into() }).or_insert_with_key(|node| {
            all.push(node.clone());
            Value(all.len() as u32 - 1)
        })
    }

    /// A constant with a word of its own for each lane.
    pub fn table(&self, word: impl Fn(usize) -> u32) -> Value {
        let table = std::array::from_fn(|lane| if lane < self.lanes { word(lane) } else { 0 });
        let mut nodes = self.nodes.borrow_mut();
        let index = nodes.tables.iter().position(|known| *known == table).unwrap_or_else(|| {
            nodes.tables.push(table);
            nodes.tables.len() - 1
        });
        drop(nodes);
        self.pure(Kind::Table(index), &[])
    }

    fn kind(&self, value: Value) -> Kind {
        self.nodes.borrow().all[value.0 as usize].kind
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Kind::Splat(bits) = self.kind(value) { Some(bits) } else { None }
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.kind(value).is_uniform()
    }

    /// The other operand and the constant, if `value` is `op` of those.
    pub fn with_constant(&self, op: Op, value: Value) -> Option<(Value, u64)> {
        let nodes = self.nodes.borrow();
        let node = &nodes.all[value.0 as usize];
        (node.kind == Kind::Apply(op, 0)).then(|| Some((node.sources[0], self.constant(node.sources[1])?)))?
    }

    /// An f32 for an operation whose result does not tell NaNs apart.
    pub fn unsettled(&self, value: Value) -> Value {
        self.nodes.borrow().unsettled.get(&value).copied().unwrap_or(value)
    }

    pub fn set_unsettled(&self, value: Value, unsettled: Value) {
        self.nodes.borrow_mut().unsettled.insert(value, unsettled);
    }

    pub fn unary(&self, op: Op, a: Value) -> Value {
        match (op, self.constant(a)) {
            (Op::UpperHalf | Op::Repeat32 | Op::Repeat64, _) if self.is_uniform(a) => a,
            (Op::ZeroExtend, Some(bits)) => u64::from(bits as u32).value(self),
            (Op::SignExtend, Some(bits)) => (bits as i32 as u64).value(self),
            _ => self.with_immediate(op, &[a], 0),
        }
    }

    pub fn with_immediate(&self, op: Op, sources: &[Value], immediate: u8) -> Value {
        self.pure(Kind::Apply(op, immediate), sources)
    }

    pub fn binary(&self, op: Op, a: impl Source, b: impl Source) -> Value {
        let (mut a, mut b) = (a.value(self), b.value(self));
        if op.commutes() && self.constant(a).is_some() {
            (a, b) = (b, a);
        }
        self.simplified(op, a, b).unwrap_or_else(|| self.with_immediate(op, &[a, b], 0))
    }

    fn simplified(&self, op: Op, a: Value, b: Value) -> Option<Value> {
        use Op::{Add32, Add64, And, AndNot, Mul32, Or, Sub32, Sub64, Xor};
        let inverse = |value| self.with_constant(Xor, value).filter(|&(_, bits)| bits == u64::MAX);
        let Some(bits) = self.constant(b) else {
            return Some(match (op, inverse(a), inverse(b)) {
                (Xor, ..) if a == b => 0u64.value(self),
                (And | Or, ..) if a == b => a,
                (And, Some((a, _)), _) => self.binary(AndNot, a, b),
                (And, _, Some((b, _))) => self.binary(AndNot, b, a),
                _ => return None,
            });
        };
        if let Some(folded) = self.constant(a).and_then(|first| op.fold(first, bits)) {
            return Some(folded.value(self));
        }
        let word = Some(bits as u32).filter(|&word| word == (bits >> 32) as u32);
        Some(match (op, bits) {
            (Add32 | Add64 | Or | Xor, 0) | (And, u64::MAX) => a,
            (And | Mul32, 0) | (Or, u64::MAX) => b,
            (Sub32, _) => self.binary(Add32, a, word?.wrapping_neg()),
            (Sub64, _) => self.binary(Add64, a, bits.wrapping_neg()),
            (Mul32, _) => self.binary(Op::Shl32, a, word.filter(|word| word.is_power_of_two())?.ilog2()),
            (Add32 | Add64 | Xor | And, _) => {
                let (inner, earlier) = self.with_constant(op, a)?;
                self.binary(op, inner, op.fold(earlier, bits)?)
            }
            _ => {
                let (by_immediate, is_wide) = op.by_immediate()?;
                match if is_wide { bits } else { word?.into() } {
                    0 => a,
                    count => self.with_immediate(by_immediate, &[a], count.min(64) as u8),
                }
            }
        })
    }

    /// Each lane of `mask` is all zeros or all ones.
    pub fn select(&self, mask: Value, set: impl Source, clear: impl Source) -> Value {
        let (set, clear) = (set.value(self), clear.value(self));
        if let Some((inverse, u64::MAX)) = self.with_constant(Op::Xor, mask) {
            return self.select(inverse, clear, set);
        }
        match [mask, set, clear].map(|value| self.constant(value)) {
            [Some(0), ..] => clear,
            [Some(u64::MAX), ..] => set,
            [_, _, Some(0)] => self.and(mask, set),
            [_, Some(0), _] => self.binary(Op::AndNot, mask, clear),
            _ => self.with_immediate(Op::Select, &[mask, set, clear], 0),
        }
    }

    pub fn and(&self, a: impl Source, b: impl Source) -> Value {
        self.binary(Op::And, a, b)
    }

    pub fn or(&self, a: impl Source, b: impl Source) -> Value {
        self.binary(Op::Or, a, b)
    }

    pub fn xor(&self, a: impl Source, b: impl Source) -> Value {
        self.binary(Op::Xor, a, b)
    }

    pub fn not(&self, a: Value) -> Value {
        self.xor(a, u64::MAX)
    }
}
