//! Translates one instruction: to scalar code, to vector code, or to a call of the interpreter's handler.

use std::mem::offset_of;

use exec::Slot;
use ir::{AtomicOperation, Class, Inst, Op, Pure, Relation, Space, Type, Update, Use, WARP};
use smallvec::SmallVec;

use super::Translator;
use super::operand::Operand;
use crate::analysis::is_inlined;
use crate::cfg::Node;
use crate::function::Call;
use crate::graph::{Kind, Lanes, Value, Width};
use crate::rules::{extension, has_scalar_form};
use crate::runtime::Workspace;
use crate::scalar::{ALL_LANES, Number, Scalar, Test};
use crate::shape::{Offsets, Shape};
use crate::vector::Op::{AndNot, Equal32};

pub type Operands = SmallVec<[Operand; 4]>;

impl Translator<'_, '_> {
    /// Runs the instruction at `position` in a node for the `active` lanes.
    pub(super) fn instruction(&mut self, node: &Node<'_>, position: usize, active: Value) {
        let inst = &node.insts[position];
        let sources: Operands = inst.src.iter().map(|&source| self.read(source)).collect();
        let shapes: SmallVec<[Shape; 4]> = sources.iter().map(|source| source.shape).collect();
        let results =
            inst.dst.iter().map(|&dst| self.analysis.result(inst, dst, &shapes, node.is_in_loop, self.rules));
        let results: SmallVec<[Shape; 4]> = results.collect();
        let guard = inst.guard.map(|guard| self.predicate(guard));
        let lanes = guard.as_ref().map_or(active, |guard| self.g.logic(Scalar::And, guard.values[0], active));
        let values = match inst.op {
            Op::Pure(operation) => {
                self.pure(operation, results[0], &sources).map(|value| [value].into_iter().collect())
            }
            Op::Load { .. } if let Some(value) = self.loaded_early.remove(&position) => {
                Some([value].into_iter().collect())
            }
            Op::Load { access } if is_inlined(&access, node.is_in_loop) => {
                Some(self.access((node, position), Use::Read, &sources, &results, lanes))
            }
            Op::Store { access } if is_inlined(&access, false) => {
                Some(self.access((node, position), Use::Write, &sources, &[], lanes))
            }
            // No other host thread can reach shared memory.
            Op::Atomic {
                access,
                update: Update { operation: AtomicOperation::Add, ty: Type::U32 | Type::S32 },
                returns: false,
            } if access.space == Space::Shared => {
                Some(self.access((node, position), Use::Atomic, &sources, &[], lanes))
            }
            Op::Meet { .. } => Some(Operands::new()),
            Op::Permute { .. } => Some([self.permute(results[0], &sources, lanes)].into_iter().collect()),
            Op::Ballot { .. } => Some(self.ballot(results[0], &sources, lanes)),
            Op::ActiveMask => Some([Operand::new(Class::Double, results[0], [lanes])].into_iter().collect()),
            op if op.is_counter() && (guard.is_none() || op.access().is_some()) => {
                self.probe(op, &sources, lanes).map(|()| Operands::new())
            }
            _ => None,
        };
        let values = values.unwrap_or_else(|| self.call_out(inst, &sources, &results, lanes));
        for (&dst, mut value) in inst.dst.iter().zip(values) {
            if let Some(guard) = guard.as_ref().filter(|_| self.analysis.keeps_old_value(dst)) {
                let old = self.read(dst);
                let shape = self.rules.select(guard.shape, value.shape, old.shape);
                value = self.choose(shape, guard, &value, &old);
            }
            self.written.insert(dst, value);
        }
    }

    /// The lanes that pass a guard.
    pub(super) fn predicate(&self, guard: ir::Guard) -> Operand {
        let predicate = self.read(guard.predicate);
        let lanes = if guard.negated { self.g.invert(predicate.values[0]) } else { predicate.values[0] };
        Operand::new(
            Class::Predicate,
            Shape::Predicate { is_uniform: predicate.shape.is_uniform(), known: None },
            [lanes],
        )
    }

    /// Applies an operation that has a vector form.
    pub(super) fn apply(&mut self, operation: Pure, sources: &[Operand]) -> Operand {
        let shape = self
            .rules
            .result(operation, &sources.iter().map(|source| source.shape).collect::<SmallVec<[_; 4]>>());
        self.pure(operation, shape, sources).expect("it has a vector form")
    }

    /// Gives none if the operation needs its handler.
    fn pure(&mut self, operation: Pure, shape: Shape, sources: &[Operand]) -> Option<Operand> {
        let class = operation.types().1.class();
        let of_scalar = |value| Operand::new(class, shape, [value]);
        Some(match (operation, shape) {
            _ if shape.known().is_some() => self.known(class, shape),
            (Pure::Copy { .. }, _) => sources[0].clone(),
            (Pure::Select { .. }, _) => self.choose(shape, &sources[2], &sources[0], &sources[1]),
            (Pure::Not { ty: Type::Pred }, _) => of_scalar(self.g.invert(sources[0].values[0])),
            (Pure::And { ty: Type::Pred }, _) => {
                of_scalar(self.g.logic(Scalar::And, sources[0].values[0], sources[1].values[0]))
            }
            (Pure::Or { ty: Type::Pred }, _) => {
                of_scalar(self.g.logic(Scalar::Or, sources[0].values[0], sources[1].values[0]))
            }
            (Pure::Xor { ty: Type::Pred }, _) => {
                of_scalar(self.g.logic(Scalar::Xor, sources[0].values[0], sources[1].values[0]))
            }
            (_, Shape::Affine(..) | Shape::Predicate { is_uniform: true, .. })
                if has_scalar_form(operation) =>
            {
                of_scalar(self.on_scalars(
                    operation,
                    &sources.iter().map(|source| self.scalar(source)).collect::<SmallVec<[_; 4]>>(),
                ))
            }
            (Pure::Compare { relation, ty, .. }, _)
                if let Some(lanes) = self.count_lanes(relation, ty, sources) =>
            {
                of_scalar(lanes)
            }
            (_, Shape::Indexed { .. }) => self.indexed(operation, shape, sources),
            _ if self.g.can_compute(operation) => self.of_parts(class, shape, |part| {
                self.g.compute(
                    operation,
                    &sources.iter().map(|source| self.lanes(source, part)).collect::<SmallVec<[_; 4]>>(),
                )
            }),
            _ => return None,
        })
    }

    /// Compares a thread index with a uniform bound by counting, if the lanes below the bound are the first of each row.
    fn count_lanes(&self, relation: Relation, ty: Type, sources: &[Operand]) -> Option<Value> {
        let (g, side) = (&self.g, usize::from(sources[0].shape.is_uniform()));
        let (Shape::Affine(offsets, bits), Shape::Affine(Offsets::ZERO, _)) =
            (sources[side].shape, sources[1 - side].shape)
        else {
            return None;
        };
        (matches!(ty, Type::U32 | Type::S32) && matches!(relation, Relation::Less | Relation::LessOrEqual))
            .then_some(())?;
        let offsets = &self.rules.tables[offsets];
        let (run, period) = [1, 2, 4, 8, 16]
            .into_iter()
            .flat_map(|n| [(1, 2 * n), (n, WARP / n)])
            .find(|&(run, period)| (0..WARP).all(|lane| offsets[lane] == (lane / run % period) as i64))?;
        // The index must not wrap around within the warp.
        (bits.zeros() >= period.ilog2() || bits.max + period as u64 <= i32::MAX as u64).then_some(())?;
        let [first, bound] =
            [side, 1 - side].map(|side| g.extend_number(ty.is_signed(), sources[side].values[0]));
        let is_inclusive = (relation == Relation::LessOrEqual) == (side == 0);
        let count = g.wide(Scalar::Sub, g.wide(Scalar::Add, bound, u64::from(is_inclusive)), first);
        let count = g.wide(Scalar::Min, g.wide(Scalar::Max, count, 0), period as u64);
        let row = g.truncate(g.wide(
            Scalar::Sub,
            g.wide(Scalar::Shl, 1, g.wide(Scalar::Mul, count, run as u64)),
            1,
        ));
        let below = g.narrow(Scalar::Mul, row, ALL_LANES / (ALL_LANES >> (WARP - run * period)));
        Some(if side == 0 { below } else { g.invert(below) })
    }

    /// Makes an indexed value of a word, or changes the base of one.
    fn indexed(&self, operation: Pure, shape: Shape, sources: &[Operand]) -> Operand {
        let shapes: SmallVec<[Shape; 2]> = sources.iter().map(|source| source.shape).collect();
        let mut result = Operand::new(Class::Double, shape, [0.number(&self.g)]);
        if extension(operation, &shapes).is_none() {
            let base = |source: &Operand| {
                if source.shape.is_uniform() { self.scalar(source) } else { source.values[0] }
            };
            result.values = sources[usize::from(sources[0].shape.is_uniform())].values.clone();
            result.values[0] = self.on_scalars(operation, &[base(&sources[0]), base(&sources[1])]);
        } else if let Shape::Affine(..) = sources[0].shape {
            result.values.push(sources[0].values[0]);
        } else {
            result.values.extend((0..self.g.parts()).map(|part| self.lanes(&sources[0], part).word()));
        }
        result
    }

    /// The operation is one that [`has_scalar_form`].
    fn on_scalars(&self, operation: Pure, sources: &[Value]) -> Value {
        let (g, ty) = (&self.g, operation.types().0[0]);
        let (wide, signed, [a, b]) =
            (ty.bits() == 64, ty.is_signed(), [sources[0], sources[sources.len().min(2) - 1]]);
        let apply = |op, a: Value, b: Value| g.scalar(op, wide, a, b);
        let compare =
            |if_signed, otherwise| apply(Scalar::Compare(if signed { if_signed } else { otherwise }), a, b);
        let product = || g.wide(Scalar::Mul, g.extend_number(signed, a), g.extend_number(signed, b));
        let last_bit = u64::from(ty.bits() - 1);
        let is_short = || g.narrow(Scalar::Compare(Test::BelowOrEqual), b, last_bit);
        match operation {
            Pure::Add { .. } => apply(Scalar::Add, a, b),
            Pure::Sub { .. } => apply(Scalar::Sub, a, b),
            Pure::Mul { .. } => apply(Scalar::Mul, a, b),
            Pure::MulAdd { .. } => apply(Scalar::Add, apply(Scalar::Mul, a, b), sources[2]),
            Pure::Neg { .. } => apply(Scalar::Sub, 0.number(g), a),
            Pure::And { .. } => apply(Scalar::And, a, b),
            Pure::Or { .. } => apply(Scalar::Or, a, b),
            Pure::Xor { .. } => apply(Scalar::Xor, a, b),
            Pure::Not { .. } => g.scalar(Scalar::Xor, wide, a, u64::MAX >> (64 - ty.bits())),
            Pure::Min { .. } if signed => apply(Scalar::Min, a, b),
            Pure::Max { .. } if signed => apply(Scalar::Max, a, b),
            Pure::Min { .. } => g.choose_number(compare(Test::Less, Test::Below), a, b),
            Pure::Max { .. } => g.choose_number(compare(Test::Less, Test::Below), b, a),
            Pure::Shl { .. } => g.choose_number(is_short(), apply(Scalar::Shl, a, b), 0),
            Pure::Shr { .. } if signed => apply(Scalar::Sar, a, g.choose_number(is_short(), b, last_bit)),
            Pure::Shr { .. } => g.choose_number(is_short(), apply(Scalar::Shr, a, b), 0),
            Pure::MulWide { .. } => product(),
            Pure::MulHigh { .. } => g.wide(Scalar::Shr, product(), 32),
            Pure::Join { .. } => g.wide(Scalar::Or, a, g.wide(Scalar::Shl, b, 32)),
            Pure::UpperHalf { .. } => g.wide(Scalar::Shr, a, 32),
            Pure::Compare { relation: Relation::Equal, .. } => compare(Test::Equal, Test::Equal),
            Pure::Compare { relation: Relation::Unequal, .. } => compare(Test::Unequal, Test::Unequal),
            Pure::Compare { relation: Relation::Less, .. } => compare(Test::Less, Test::Below),
            Pure::Compare { .. } => compare(Test::LessOrEqual, Test::BelowOrEqual),
            Pure::Convert { .. } if wide => g.truncate(a),
            Pure::Convert { .. } if ty.bits() == 32 => g.extend_number(signed, a),
            Pure::Convert { .. } => {
                let unused = u64::from(32 - ty.bits());
                g.narrow(
                    if signed { Scalar::Sar } else { Scalar::Shr },
                    g.narrow(Scalar::Shl, a, unused),
                    unused,
                )
            }
            _ => unreachable!("{operation:?} has no scalar form"),
        }
    }

    /// A lane that takes no part supplies zero.
    fn permute(&self, shape: Shape, sources: &[Operand], lanes: Value) -> Operand {
        let g = &self.g;
        let values =
            (0..g.parts()).map(|part| g.and(g.spread(lanes, part), self.lanes(&sources[1], part).word()));
        let (values, known): (SmallVec<[Value; 4]>, _) =
            (values.collect(), self.rules.tables.values_of(Class::Word, sources[2].shape));
        self.of_parts(Class::Word, shape, |part| {
            Lanes::Narrow(match known {
                Some(selectors) => {
                    g.rearrange(&values, |lane| Some(selectors[part * g.lanes + lane] as usize % WARP))
                }
                None => g.permute(&values, self.lanes(&sources[2], part).word()),
            })
        })
    }

    fn ballot(&self, shape: Shape, sources: &[Operand], lanes: Value) -> Operands {
        let g = &self.g;
        let against = g.pack(|part| g.binary(Equal32, self.lanes(&sources[1], part).word(), 0u32));
        let of_members = |excluded: Value| match shape {
            Shape::Affine(..) => Operand::new(
                Class::Word,
                shape,
                [g.narrow(Scalar::And, self.scalar(&sources[0]), g.narrow(Scalar::Xor, excluded, ALL_LANES))],
            ),
            _ => self.of_parts(Class::Word, shape, |part| {
                self.lanes(&sources[0], part)
                    .map(|members| g.binary(AndNot, g.broadcast(excluded, 4), members))
            }),
        };
        let absent = g.narrow(Scalar::Xor, lanes, ALL_LANES);
        [g.narrow(Scalar::Or, against, absent), absent].map(of_members).into_iter().collect()
    }

    /// Puts the sources of an instruction in the workspace, as the interpreter has its registers, and gives the slots of its operands.
    pub(super) fn pass_operands(&self, inst: &Inst, sources: &[Operand]) -> Box<[Slot]> {
        let (g, registers) = (&self.g, &self.program.ir.registers);
        let (workspace, vector_bytes) = (g.workspace(), 4 * g.lanes as i32);
        let mut end = 0;
        let slot = |&reg| {
            let offset = end;
            end += registers.class(reg).warp_bytes().next_multiple_of(64);
            Slot { offset, varying: u32::MAX }
        };
        let slots: Box<[Slot]> = inst.src.iter().chain(&inst.dst).map(slot).collect();
        let offset = |index: usize| offset_of!(Workspace, operands) as i32 + slots[index].offset as i32;
        for (index, source) in sources.iter().enumerate() {
            if source.class == Class::Predicate || index == 1 && inst.op.access().is_some() {
                g.store(Width::Scalar(source.bytes()), workspace, offset(index), self.scalar(source), None);
                continue;
            }
            let vectors = (0..g.parts())
                .flat_map(|part| SmallVec::<[Value; 2]>::from_slice(self.lanes(source, part).values()));
            (0..).zip(vectors).for_each(|(number, vector)| {
                g.store(Width::Vector, workspace, offset(index) + number * vector_bytes, vector, None)
            });
        }
        slots
    }

    /// Has the instruction's handler run on its operands in the workspace.
    fn call_out(
        &mut self,
        inst: &Inst,
        sources: &[Operand],
        results: &[Shape],
        mut lanes: Value,
    ) -> Operands {
        let (g, registers, slots) = (&self.g, &self.program.ir.registers, self.pass_operands(inst, sources));
        let (workspace, vector_bytes) = (g.workspace(), 4 * g.lanes as i32);
        let offset = |index: usize| offset_of!(Workspace, operands) as i32 + slots[index].offset as i32;
        match results.first() {
            Some(Shape::Splat) => lanes = 1.number(g),
            Some(shape) if shape.is_uniform() => lanes = ALL_LANES.number(g),
            _ => {}
        }
        g.effect(Kind::Call(self.function.calls.len()), &[lanes]);
        let result = |(index, (&dst, &shape)): (usize, (&ir::Reg, &Shape))| {
            let (class, offset) = (registers.class(dst), offset(sources.len() + index));
            let vectors = (0..class.warp_bytes() as i32).step_by(vector_bytes as usize);
            match shape {
                Shape::Predicate { .. } => {
                    Operand::new(class, shape, [g.load(Width::Scalar(4), workspace, offset)])
                }
                Shape::Splat => Operand::new(
                    class,
                    shape,
                    [g.load(Width::Repeated((class.warp_bytes() / 32) as u8), workspace, offset)],
                ),
                _ => Operand::new(
                    class,
                    shape,
                    vectors.map(|start| g.load(Width::Vector, workspace, offset + start)),
                ),
            }
        };
        let values = inst.dst.iter().zip(results).enumerate().map(result).collect();
        self.function.calls.push(Call::Handler(exec::detached(inst.op, slots, inst.origin)));
        values
    }
}
