//! Translates the address of a load or a store, and its guard.
//!
//! An affine address is checked once for the warp, in scalar code, and not at all if its range shows that it is in bounds. Any other
//! is checked in vectors. Where a guard fails, the slow path makes the interpreter's checks and passes the data through a buffer.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use exec::DATA;
use ir::{
    Access, Class, Indexing, Inst, LOCAL_WINDOW, Op, Pure, SHARED_WINDOW, Space, Type, Use, WARP,
    WINDOW_BYTES,
};
use smallvec::SmallVec;

use super::Translator;
use super::instruction::Operands;
use super::operand::Operand;
use super::transfer::Cells;
use crate::cfg::Node;
use crate::function::{Layout, Site};
use crate::graph::{Base, Condition, Guard, Kind, PREFETCH_AHEAD, Value, Width};
use crate::runtime::{Frame, LONGEST_WINDOW, Record, WIDEST_LAYOUT, Workspace};
use crate::scalar::{Number, Scalar, Test};
use crate::shape::{Offsets, Shape};
use crate::vector::Op::*;

/// The distance between two words of a lane's local memory.
const LOCAL_STRIDE: usize = 4 * WARP;

const MOST_PREFETCHED_LINES: usize = 8;

/// An affine access whose guard has failed more often than this has each lane checked.
const MOST_FAILED_GUARDS: u32 = 128;

/// How an access finds its window.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    /// It is the block's own shared memory.
    Shared,
    Local,
    /// It is the one that the site last went to, which its [`Record`] has.
    Recorded,
}

/// A range of addresses, as scalars. `limit` is the number of offsets at which an access can start.
struct Window {
    start: Value,
    limit: Value,
    host: Value,
}

/// An access whose guard is being built. Its address counts from the start of the window, if that is a constant.
struct Checked {
    memory: Memory,
    may_be_local: bool,
    size: usize,
    align: usize,
    address: Operand,
    guard: Guard,
}

/// The positions of the loads that take two or four adjacent words, starting with the one at `first`, if nothing between them changes
/// memory or their address. Otherwise it gives only `first`.
fn adjacent_loads(insts: &[Inst], first: usize) -> SmallVec<[usize; 4]> {
    const FURTHEST: usize = 64;
    let (head, mut members) = (&insts[first], SmallVec::from_slice(&[first]));
    let Op::Load { access: access @ Access { element: 4, count: 1, .. } } = head.op else { return members };
    for (position, inst) in insts.iter().enumerate().skip(first).take(FURTHEST) {
        let next = Access { offset: access.offset.wrapping_add(4 * members.len() as u64), ..access };
        if members.len() < 4
            && inst.op == (Op::Load { access: next })
            && inst.src == head.src
            && inst.guard.or(head.guard).is_none()
        {
            members.push(position);
        }
        let only_reads = inst.op.is_pure() || matches!(inst.op, Op::Load { access } if !access.is_strong());
        if !only_reads || inst.dst.iter().any(|dst| head.src.contains(dst)) {
            break;
        }
    }
    members.truncate(1 << members.len().ilog2());
    members
}

impl Translator<'_, '_> {
    /// `at` is the instruction, as a node and a position in it. `results` has the shapes of a load's.
    pub(super) fn access(
        &mut self,
        at: (&Node<'_>, usize),
        usage: Use,
        sources: &[Operand],
        results: &[Shape],
        lanes: Value,
    ) -> Operands {
        let (inst, block, index) = (&at.0.insts[at.1], at.0.position.block(), at.0.offset() + at.1);
        let access = inst.op.access().expect("it is an access");
        let definition = &self.program.blocks[block.index()].instructions[index].definition;
        let (was_local, often_fails) = (
            definition.history.was_local.is_set(),
            definition.history.failed_guards.load(Relaxed) > MOST_FAILED_GUARDS,
        );
        let is_local = |this: &mut Self| {
            this.address(&access, sources, LOCAL_WINDOW)
                .shape
                .known()
                .is_some_and(|offset| offset < WINDOW_BYTES)
        };
        let (memory, start) = match access.space {
            Space::Local => (Memory::Local, LOCAL_WINDOW),
            Space::Generic if was_local || is_local(self) => (Memory::Local, LOCAL_WINDOW),
            Space::Shared if !self.program.clustered => (Memory::Shared, SHARED_WINDOW),
            _ => (Memory::Recorded, 0),
        };
        let may_be_local = access.space == Space::Generic
            && (self.program.local_bytes != 0 || self.analysis.has_dynamic_stack);
        let mut checked = Checked {
            memory,
            may_be_local,
            size: access.size(),
            align: access.size(),
            address: self.address(&access, sources, start),
            guard: Guard::default(),
        };
        // A uniform load takes its value from the first lane, which may be inactive.
        let affine =
            self.affine_offsets(&checked).filter(|_| !often_fails || results.first() == Some(&Shape::Splat));
        let mut members = SmallVec::<[usize; 4]>::from_slice(&[at.1]);
        if affine.is_none() && memory != Memory::Local && !may_be_local {
            members = adjacent_loads(at.0.insts, at.1);
            checked.size *= members.len();
        }
        let (mut cells, span) = match affine {
            Some(bytes) => self.check_affine(&mut checked, &bytes, usage, lanes),
            None => (self.check_each_lane(&mut checked, lanes), checked.size as u64),
        };
        cells.may_be_regular &= memory == Memory::Local
            || may_be_local
            || !at.0.is_profiled
            || definition.history.was_regular.is_set();
        let (g, number, Checked { address, mut guard, .. }) = (&self.g, self.function.sites.len(), checked);
        guard.conditions.retain(|&mut condition| !g.is_sure(condition));
        let is_guarded = !guard.conditions.is_empty() || guard.faults.is_some();
        if is_guarded {
            guard.addresses = address.values;
            cells.pointer = g.guard(number, guard, cells.pointer, lanes);
            self.function.sites.push(Site {
                access,
                usage,
                origins: members.iter().map(|&member| at.0.insts[member].origin).collect(),
                address: (address.shape, start),
                layout: cells.layout.clone(),
                word_stride: cells.word_stride,
                span: (memory == Memory::Recorded).then_some(span),
                is_affine: affine.is_some() && results.first() != Some(&Shape::Splat),
                instruction: (block.index(), index),
            });
        }
        if memory == Memory::Recorded && affine.is_none() && !definition.history.has_descended.is_set() {
            let frontier = offset_of!(Workspace, frontiers) + size_of::<u64>() * number;
            g.effect(Kind::Stream(frontier as u32), &[cells.pointer, lanes]);
        }
        if members.len() > 1 {
            let mut words = self.load(
                &Access { count: members.len() as u8, ..access },
                &cells,
                &[Shape::VARYING; 4][..members.len()],
            );
            self.loaded_early.extend(members[1..].iter().copied().zip(words.drain(1..)));
            return words;
        } else if usage == Use::Read {
            return self.load(&access, &cells, results);
        }
        self.store(&access, &cells, &sources[DATA..][..access.count.into()], lanes, usage == Use::Atomic);
        if is_guarded {
            g.effect(Kind::Commit(number), &[]);
        }
        if access.is_strong() && memory != Memory::Local || matches!(inst.op, Op::Atomic { .. }) {
            g.store(
                Width::Scalar(4),
                g.workspace(),
                offset_of!(Workspace, has_advanced) as i32,
                1.number(g),
                None,
            );
        }
        Operands::new()
    }

    /// The generic address of an access, less `start`.
    pub(super) fn address(&mut self, access: &Access, sources: &[Operand], start: u64) -> Operand {
        let (mut index, mut offset) = (sources[0].clone(), access.offset.wrapping_sub(start));
        if let Some(Indexing { bias, scale }) = access.indexing {
            // This bias is how the IR says that an index is signed.
            let ty = if bias == 1 << 31 { Type::S32 } else { Type::U32 };
            if ty == Type::S32 {
                offset = offset.wrapping_add(u64::from(scale) << 31);
            } else if bias != 0 {
                index = self.apply(Pure::Add { ty }, &[index, self.constant(Class::Word, bias.into())]);
            }
            index = self.apply(Pure::MulWide { ty }, &[index, self.constant(Class::Word, scale.into())]);
        }
        let base = self
            .apply(Pure::Add { ty: Type::U64 }, &[sources[1].clone(), self.constant(Class::Double, offset)]);
        self.apply(Pure::Add { ty: Type::U64 }, &[index, base])
    }

    /// The distance of each lane's address from the first's, if one check can cover them all.
    fn affine_offsets(&self, checked: &Checked) -> Option<[i64; WARP]> {
        let (offsets, scale) = match checked.address.shape {
            Shape::Affine(offsets, _) => (offsets, 1),
            Shape::Indexed { offsets, scale, .. } => (offsets?, scale as i64),
            _ => return None,
        };
        let bytes = self.rules.tables[offsets].map(|offset| offset.saturating_mul(scale));
        let fits =
            |&bytes: &i64| bytes.unsigned_abs() < LONGEST_WINDOW / 4 && bytes % checked.size as i64 == 0;
        (bytes.iter().all(fits) && (checked.memory != Memory::Local || offsets == Offsets::ZERO))
            .then_some(bytes)
    }

    /// The size that the window is sure to have.
    fn least_length(&self, memory: Memory) -> u64 {
        match memory {
            Memory::Shared => self.target.shared_bytes,
            Memory::Local => self.program.local_bytes.into(),
            Memory::Recorded => 0,
        }
    }

    /// The window of the next site, for an access that reaches over `span` bytes.
    fn window(&self, memory: Memory, span: u64) -> Window {
        let (g, zero) = (&self.g, 0.number(&self.g));
        let limit = (self.least_length(memory) + 1).saturating_sub(span).number(g);
        let in_frame =
            |offset: usize| g.load(Width::Scalar(8), g.pure(Kind::Base(Base::Frame), &[]), offset as i32);
        match memory {
            Memory::Shared => Window {
                start: zero,
                limit,
                host: g.pure(Kind::Stable(Base::Workspace, offset_of!(Workspace, shared) as u32, 8), &[]),
            },
            Memory::Local if self.analysis.has_dynamic_stack => {
                let length = in_frame(offset_of!(Frame, local_bytes));
                let limit = g.choose_number(
                    g.wide(Scalar::Compare(Test::Below), length, span),
                    0,
                    g.wide(Scalar::Sub, length, span - 1),
                );
                Window { start: zero, limit, host: in_frame(offset_of!(Frame, local)) }
            }
            Memory::Local => Window {
                start: zero,
                limit,
                host: g.pure(Kind::Stable(Base::Frame, offset_of!(Frame, local) as u32, 8), &[]),
            },
            Memory::Recorded => {
                let record = offset_of!(Workspace, records) + self.function.sites.len() * size_of::<Record>();
                // Only the site's own guard changes its record, and the block reads it once.
                let field =
                    |offset: usize| g.pure(Kind::Stable(Base::Workspace, (record + offset) as u32, 8), &[]);
                Window {
                    start: field(offset_of!(Record, start)),
                    limit: field(offset_of!(Record, limit)),
                    host: field(offset_of!(Record, host)),
                }
            }
        }
    }

    /// Gives the cells of an affine access, and the bytes that it reaches over.
    fn check_affine(
        &self,
        checked: &mut Checked,
        bytes: &[i64; WARP],
        usage: Use,
        lanes: Value,
    ) -> (Cells, u64) {
        let (g, &mut Checked { memory, may_be_local, size, ref address, ref mut guard, .. }) =
            (&self.g, checked);
        let (least, greatest) =
            bytes.iter().fold((0, 0), |(least, greatest), &bytes| (bytes.min(least), bytes.max(greatest)));
        // Lanes that are close together are loaded as a whole vector.
        let least_span = if usage == Use::Read && least != greatest { 4 * g.lanes } else { 0 };
        let span = ((greatest - least) as u64 + size as u64).max(least_span as u64);
        let window = self.window(memory, span);
        let offset =
            g.wide(Scalar::Sub, g.wide(Scalar::Add, self.scalar(address), least as u64), window.start);
        let mut require = |test, wide, a, b: Value| guard.conditions.push(Condition { test, wide, a, b });
        let (is_inside, is_aligned) = match address.shape {
            Shape::Affine(_, bits) => {
                let starts_inside = least == 0 || bits.is_known && bits.max >= least.unsigned_abs();
                let ends_inside =
                    bits.max.saturating_add_signed(least).saturating_add(span) <= self.least_length(memory);
                (starts_inside && ends_inside, bits.zeros() >= size.ilog2())
            }
            _ => (false, size == 1),
        };
        if !is_inside {
            require(Test::Below, true, offset, window.limit);
        }
        if !is_aligned {
            require(Test::Disjoint, false, offset, (size as u64 - 1).number(g));
        }
        if let Shape::Indexed { offsets: Some(offsets), signed, .. } = address.shape {
            // An unsigned index that is about to wrap around is far past a small window.
            let is_past = memory != Memory::Recorded
                && !signed
                && self.rules.tables.range(offsets).0 == 0
                && g.number_of(address.values[0]).is_some_and(|base| base >> 32 == 0);
            guard.conditions.extend(self.does_not_wrap(address).filter(|_| !is_past));
        }
        let cells = |pointer, layout, word_stride| Cells {
            pointer,
            layout,
            word_stride,
            span,
            is_private: memory != Memory::Recorded,
            may_be_regular: false,
            lanes,
            shift: 0,
        };
        if memory == Memory::Local {
            let (row, byte) = if size < 4 {
                (g.wide(Scalar::And, offset, !3), g.wide(Scalar::And, offset, 3))
            } else {
                (offset, 0.number(g))
            };
            // Whole words can be forwarded from a store to a load. The slow path knows nothing of the shift.
            let known_byte =
                g.number_of(byte).filter(|_| guard.conditions.iter().all(|&condition| g.is_sure(condition)));
            let (byte, shift) = known_byte.map_or((byte, 0), |byte| (0.number(g), 8 * byte as u32));
            let pointer = g.wide(
                Scalar::Add,
                g.wide(Scalar::Add, g.wide(Scalar::Mul, row, WARP as u64), byte),
                window.host,
            );
            let layout = Layout::Fixed(Box::new(std::array::from_fn(|lane| 4 * lane as i32)));
            return (Cells { shift, ..cells(pointer, layout, LOCAL_STRIDE) }, span);
        }
        let (pointer, distances) =
            (g.wide(Scalar::Add, offset, window.host), bytes.map(|bytes| (bytes - least) as i32));
        let mut lines: SmallVec<[i32; WARP]> = distances.iter().map(|distance| distance & -64).collect();
        lines.sort_unstable();
        lines.dedup();
        if memory == Memory::Recorded && least != greatest && lines.len() <= MOST_PREFETCHED_LINES {
            lines.into_iter().for_each(|line| _ = g.pure(Kind::Prefetch(PREFETCH_AHEAD + line), &[pointer]));
        }
        // Lanes with one address need cells of their own in the slow path's buffer, if that address turns out to be local.
        let is_ambiguous = may_be_local && (1..WARP).any(|lane| distances[..lane].contains(&distances[lane]));
        if span <= WIDEST_LAYOUT && !is_ambiguous {
            return (cells(pointer, Layout::Fixed(Box::new(distances)), 4), span);
        }
        self.record_offsets(|part| g.table(|lane| distances[part * g.lanes + lane] as u32));
        (Cells { may_be_regular: is_ambiguous, ..cells(pointer, Layout::Recorded, 4) }, span)
    }

    /// The condition that an affine index does not wrap around between lanes, if the address has one.
    pub(super) fn does_not_wrap(&self, address: &Operand) -> Option<Condition> {
        let Shape::Indexed { offsets: Some(offsets), signed, .. } = address.shape else { return None };
        let (g, (lowest, highest)) = (&self.g, self.rules.tables.range(offsets));
        let first = g.narrow(
            Scalar::Add,
            address.values[1],
            u64::from((lowest as u32).wrapping_add(u32::from(signed) << 31)),
        );
        let last = (u64::from(u32::MAX) - (highest - lowest) as u64).number(g);
        Some(Condition { test: Test::BelowOrEqual, wide: false, a: first, b: last })
    }

    pub(super) fn record_offsets(&self, offsets: impl Fn(usize) -> Value) {
        for part in 0..self.g.parts() {
            let start = offset_of!(Workspace, offsets) + 4 * part * self.g.lanes;
            self.g.store(Width::Vector, self.g.workspace(), start as i32, offsets(part), None);
        }
    }

    /// Checks the 32-bit number of *steps* that each lane is from the window's start. An inactive lane takes none.
    fn check_each_lane(&mut self, checked: &mut Checked, lanes: Value) -> Cells {
        let indexed = Shape::Indexed { offsets: None, signed: true, scale: 1 };
        if matches!(checked.address.shape, Shape::Affine(..))
            && self.rules.tables.join(checked.address.shape, indexed) == indexed
        {
            checked.address = self.convert(&checked.address, indexed);
        }
        let (g, &mut Checked { memory, size, align, ref address, ref mut guard, .. }) = (&self.g, checked);
        let (window, parts) = (self.window(memory, size as u64), 0..g.parts());
        let mut require = |test, a, b: Value| guard.conditions.push(Condition { test, wide: true, a, b });
        let (steps, power, rest): (SmallVec<[Value; 4]>, u32, Value) = match address.shape {
            Shape::Indexed { signed, scale, .. }
                if scale == 1 || scale.is_power_of_two() && memory != Memory::Local =>
            {
                let base = g.wide(Scalar::Sub, address.values[0], window.start);
                let (first, rest) = (
                    g.wide(Scalar::Sar, base, u64::from(scale.ilog2())),
                    g.wide(Scalar::And, base, scale - 1),
                );
                // Within these bounds, a sum that wraps around is past any window.
                require(
                    Test::Below,
                    g.wide(Scalar::Add, first, LONGEST_WINDOW),
                    (2 * LONGEST_WINDOW).number(g),
                );
                let may_wrap = !signed && g.number_of(first).is_none_or(|first| first as i64 > 0);
                let steps = |part| {
                    let index = self.index(address, part);
                    g.or(
                        g.binary(Add32, index, g.broadcast(g.truncate(first), 4)),
                        g.and(index, u32::from(may_wrap) << 31),
                    )
                };
                (parts.clone().map(steps).collect(), scale.ilog2(), rest)
            }
            _ => {
                let steps = |part| {
                    let offsets = self
                        .lanes(address, part)
                        .map(|half| g.binary(Sub64, half, g.broadcast(window.start, 8)));
                    g.or(
                        g.words_of(offsets, false),
                        g.not(g.binary(Equal32, g.words_of(offsets, true), 0u32)),
                    )
                };
                (parts.clone().map(steps).collect(), 0, 0.number(g))
            }
        };
        let steps: SmallVec<[Value; 4]> =
            parts.map(|part| g.and(g.spread(lanes, part), steps[part])).collect();
        require(Test::Below, rest, window.limit);
        require(Test::Disjoint, rest, (align as u64 - 1).number(g));
        let room = g.wide(Scalar::Sub, g.wide(Scalar::Sub, window.limit, 1), rest);
        let last = g.broadcast(g.truncate(g.wide(Scalar::Shr, room, u64::from(power))), 4);
        let fold = |op| steps.iter().copied().reduce(|a, b| g.binary(op, a, b)).expect("a warp has parts");
        let is_past = g.xor(g.binary(MaxUnsigned, fold(MaxUnsigned), last), last);
        let misaligned = g.and(fold(Or), (align as u32 >> power).max(1) - 1);
        guard.faults = Some(g.or(is_past, misaligned));
        self.record_offsets(|part| match memory {
            Memory::Local => {
                let row = g.binary(Shl32, g.and(steps[part], !3u32), WARP.ilog2());
                g.or(
                    g.or(row, g.table(|lane| 4 * (part * g.lanes + lane) as u32)),
                    g.and(steps[part], if size < 4 { 3u32 } else { 0 }),
                )
            }
            _ => g.binary(Shl32, steps[part], power),
        });
        Cells {
            pointer: g.wide(Scalar::Add, window.host, rest),
            layout: Layout::Recorded,
            word_stride: if memory == Memory::Local { LOCAL_STRIDE } else { 4 },
            span: 0,
            is_private: memory != Memory::Recorded,
            may_be_regular: true,
            lanes,
            shift: 0,
        }
    }
}
