//! A basic block as operations on the host's vectors and scalars, in single-assignment form.
//!
//! A *part* of a warp is the lanes whose words fill a host vector. A vector holds a part's words, half of its doubles, or its
//! predicate as words of zeros or ones. Equal nodes are shared and constants are folded as the graph is built (local value
//! numbering), so the code that builds it need not look at its operands.

use std::cell::{Ref, RefCell, RefMut};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::function::Variable;
use crate::scalar::{Scalar, Test};
use crate::vector::Op;

/// The lanes of the widest part.
pub const MOST_LANES: usize = 16;

/// A later block is likely to stream on from this many bytes ahead, and the host's prefetcher stops at each page.
pub const PREFETCH_AHEAD: i32 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

/// The memory that compiled code always has at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The interpreter's uniform registers.
    Uniforms,
    /// The running warp's [`crate::runtime::Frame`].
    Frame,
    Workspace,
}

/// What a load or a store moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Vector,
    /// A scalar of so many bytes.
    Scalar(u8),
    /// So many bytes, which a load repeats throughout a vector.
    Repeated(u8),
    /// One or two bytes for each word of a vector. Only a host with masks stores them.
    Narrow(u8),
}

/// A comparison of two scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub test: Test,
    pub wide: bool,
    pub a: Value,
    pub b: Value,
}

/// A vector that is loaded cell by cell. A cell of under four bytes takes a word, whose other bytes mean nothing.
#[derive(Clone, Debug)]
pub struct Gather {
    pub bytes: usize,
    /// It has each cell's distance from the pointer, or the lane whose recorded offset is that distance.
    pub cells: SmallVec<[i32; MOST_LANES]>,
    pub is_recorded: bool,
    /// It is added to each distance.
    pub offset: i32,
    /// Whether to see first if the cells are all the same, or adjacent.
    pub tries_patterns: bool,
}

/// Stores the elements of some lanes from the workspace to their recorded offsets, lowest lane first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    pub element: u8,
    pub count: u8,
    /// The distance between the words of a lane.
    pub word_stride: u8,
    /// Whether it adds its words to those in memory.
    pub adds: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A vector with the same 64 bits throughout.
    Splat(u64),
    Table(usize),
    Number(u64),
    /// The address of that memory.
    Base(Base),
    /// A variable's value at the start of the block, and whether it is a scalar.
    Variable(Variable, bool),
    /// A scalar of so many bytes, or with none a vector, from memory that does not change while the block runs.
    Stable(Base, u32, u8),
    /// A vector operation, with its immediate operand.
    Apply(Op, u8),
    /// A host with masks has this and the next. It applies a comparison of doubles to two pairs of vectors, and gives a part's mask.
    CompareHalves(Op, u8),
    /// It is [`Op::Select`] for the doubles of one half of a part, under the part's mask.
    SelectHalf(u8),
    /// It gives its first source, but one over the square root of the second in the lanes of the third, which seldom has any.
    FixRsqrt,
    /// A scalar operation, and whether it is on doubles.
    Scalar(Scalar, bool),
    Broadcast(u8),
    FirstLane(u8),
    Spread(u8),
    Pack,
    /// It loads from its source, a pointer, plus the offset.
    Load(Width, i32),
    /// It asks the host to fetch the line at its source plus the offset, which may be anywhere.
    Prefetch(i32),
    /// The number is that of a [`Gather`], and the source is a pointer. A second source has the only lanes whose cells matter.
    Gather(usize),
    /// It prefetches for a scattered access, whose pointer and lanes are its sources, with the site's frontier at that offset in the
    /// workspace. While the last lane's address rises by small steps, it asks for all the lines that those will soon reach.
    Stream(u32),
    /// It stores its second source, under the third if there is one.
    Store(Width, i32),
    /// It adds its second source to the 64-bit counter at its first plus the offset.
    Accumulate(i32),
    /// Its sources are a pointer and a mask of lanes.
    Scatter(Scatter),
    /// It gives its first source, a pointer, if the conditions in [`Nodes::guards`] hold for the site of this number. Otherwise
    /// it gives what [`crate::runtime::slow_access`] does. The second source has the lanes.
    Guard(usize),
    /// It finishes the store of that site, if its guard has failed.
    Commit(usize),
    /// It takes so many warp instructions off the fuel.
    Spend(u32),
    /// It runs the instruction of that number in [`crate::function::Function::calls`], for the lanes in its source.
    Call(usize),
}

impl Kind {
    /// Whether all lanes are known to be equal.
    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Splat(_) | Self::Stable(Base::Uniforms, ..))
    }

    pub fn is_scalar(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Number(_)
                | Base(_)
                | Variable(_, true)
                | Stable(_, _, 1..)
                | Scalar(..)
                | FirstLane(_)
                | Pack
                | Load(Width::Scalar(_), _)
                | Guard(_)
        )
    }

    /// Whether it must run although nothing reads its value.
    pub fn is_effect(self) -> bool {
        matches!(
            self,
            Self::Prefetch(_)
                | Self::Stream(_)
                | Self::Store(..)
                | Self::Accumulate(_)
                | Self::Scatter(_)
                | Self::Guard(_)
                | Self::Commit(_)
                | Self::Spend(_)
                | Self::Call(_)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    pub sources: SmallVec<[Value; 4]>,
}

/// What a guard tests. All of it is among the node's sources too.
#[derive(Clone, Default)]
pub struct Guard {
    pub conditions: SmallVec<[Condition; 4]>,
    /// It has no bit set if the guard passes.
    pub faults: Option<Value>,
    /// These hold the addresses, for the slow path.
    pub addresses: SmallVec<[Value; 8]>,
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

/// The nodes of a block, each after its sources. Those that touch memory are in the order in which they must run.
#[derive(Default)]
pub struct Nodes {
    pub all: Vec<Node>,
    pub tables: Vec<[u32; MOST_LANES]>,
    pub gathers: Vec<Gather>,
    pub guards: FxHashMap<usize, Guard>,
    known: FxHashMap<Node, Value>,
    /// It has a cheaper value for an f32, which differs only in which NaN it is.
    unsettled: FxHashMap<Value, Value>,
    /// It has what an f32 was before its NaN was made canonical.
    pub canonical_of: FxHashMap<Value, Value>,
    /// It has the f32 that a half of a word was rounded to, by the word, whether it is the upper half, and whether it is a bf16.
    pub rounded_halves: FxHashMap<(Value, bool, bool), Value>,
}

pub struct Graph {
    /// The lanes of a part.
    pub lanes: usize,
    nodes: RefCell<Nodes>,
}

impl Graph {
    pub fn new(lanes: usize) -> Self {
        Self { lanes, nodes: RefCell::default() }
    }

    /// Whether the host has mask registers, and what comes with them: permutes of two vectors, and a rounding mode for each operation.
    pub fn has_masks(&self) -> bool {
        self.lanes == MOST_LANES
    }

    pub fn parts(&self) -> usize {
        ir::WARP / self.lanes
    }

    pub fn nodes(&self) -> RefMut<'_, Nodes> {
        self.nodes.borrow_mut()
    }

    pub fn node(&self, value: Value) -> Node {
        Ref::map(self.nodes.borrow(), |nodes| &nodes.all[value.0 as usize]).clone()
    }

    /// Gives the nodes so far, and starts afresh.
    pub fn take(&self) -> Nodes {
        self.nodes.take()
    }

    pub fn load(&self, width: Width, pointer: Value, offset: i32) -> Value {
        self.effect(Kind::Load(width, offset), &[pointer])
    }

    pub fn gather(&self, pointer: Value, lanes: Option<Value>, gather: Gather) -> Value {
        self.nodes().gathers.push(gather);
        let number = self.nodes().gathers.len() - 1;
        self.effect(
            Kind::Gather(number),
            &[pointer].into_iter().chain(lanes).collect::<SmallVec<[Value; 2]>>(),
        )
    }

    pub fn store(&self, width: Width, pointer: Value, offset: i32, value: Value, mask: Option<Value>) {
        let sources =
            [pointer, value].into_iter().chain(mask.filter(|&mask| self.constant(mask) != Some(u64::MAX)));
        if mask.is_none_or(|mask| self.constant(mask) != Some(0)) {
            self.effect(Kind::Store(width, offset), &sources.collect::<SmallVec<[Value; 3]>>());
        }
    }

    /// Adds a [`Kind::Guard`].
    pub fn guard(&self, request: usize, guard: Guard, pointer: Value, lanes: Value) -> Value {
        let tested =
            guard.conditions.iter().flat_map(|condition| [condition.a, condition.b]).chain(guard.faults);
        let sources: SmallVec<[Value; 16]> =
            [pointer, lanes].into_iter().chain(tested).chain(guard.addresses.iter().copied()).collect();
        self.nodes().guards.insert(request, guard);
        self.effect(Kind::Guard(request), &sources)
    }

    pub fn workspace(&self) -> Value {
        self.pure(Kind::Base(Base::Workspace), &[])
    }

    /// Adds a node that is not shared with an equal one.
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
        if table[..self.lanes].iter().all(|&word| word == table[0]) {
            return table[0].value(self);
        }
        let mut nodes = self.nodes.borrow_mut();
        let index = nodes.tables.iter().position(|known| *known == table).unwrap_or_else(|| {
            nodes.tables.push(table);
            nodes.tables.len() - 1
        });
        drop(nodes);
        self.pure(Kind::Table(index), &[])
    }

    pub fn kind(&self, value: Value) -> Kind {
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
            (Op::UpperHalf, _) if self.is_uniform(a) || matches!(self.kind(a), Kind::Broadcast(_)) => a,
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
        // Flipping this bit of a comparison's condition negates it.
        if let (Xor, u64::MAX, Node { kind, sources }) = (op, bits, self.node(a)) {
            match kind {
                Kind::Apply(
                    test @ (Op::CompareSigned32 | Op::CompareUnsigned32 | Op::CompareF32),
                    condition,
                ) => {
                    return Some(self.pure(Kind::Apply(test, condition ^ 4), &sources));
                }
                Kind::CompareHalves(test, condition) => {
                    return Some(self.pure(Kind::CompareHalves(test, condition ^ 4), &sources));
                }
                _ => {}
            }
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
            _ if set == clear => set,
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
