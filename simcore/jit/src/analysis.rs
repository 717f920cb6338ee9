//! Finds the shape of each register, and where other lanes of the warp may be waiting while a node runs.
//!
//! Compiled code runs a warp's nodes in their order, each for the lanes that have come to it, as the interpreter does. The nodes
//! with lanes waiting are the *deferred* ones of partial control-flow linearisation (Moll and Hack, 2018). A register that is live at
//! one of them must be written under the mask, and so varies. Each of the two facts depends on the other, so both grow together.

use exec::Program;
use fixedbitset::FixedBitSet;
use ir::{Axis, Class, Input, Inst, Op, Pure, Reg, Scope, Special, WARP};
use launch::Dim3;
use smallvec::SmallVec;

use crate::cfg::{Cfg, Exit, Tier};
use crate::rules::Rules;
use crate::shape::{Bits, Shape};

/// After so many passes, a value that still grows is taken to have no bound.
const PASSES_BEFORE_WIDENING: usize = 2;

/// A sorted set of nodes.
pub type Nodes = SmallVec<[usize; 4]>;

/// What may hold of the rest of the warp when a node is reached.
#[derive(Clone, Default, PartialEq)]
pub struct Divergence {
    pub deferred: Nodes,
    /// Whether some lanes may have exited, or may not exist.
    pub is_partial: bool,
    /// Whether the node may have no lanes, and then be skipped.
    pub may_be_empty: bool,
}

impl Divergence {
    /// Whether all 32 lanes run the node.
    pub fn is_full(&self) -> bool {
        self.deferred.is_empty() && !self.is_partial
    }
}

pub struct Analysis<'a> {
    program: &'a Program,
    pub cfg: &'a Cfg<'a>,
    /// It has an entry for each node that is reached.
    pub divergence: Vec<Option<Divergence>>,
    /// The shape of each register between nodes, if something gives it a value.
    pub shapes: Vec<Option<Shape>>,
    /// The registers that are the same in a whole launch, and that would keep a product affine if they were constants.
    pub factors: Vec<Reg>,
    /// Whether local memory can grow while the kernel runs.
    pub has_dynamic_stack: bool,
    has_changed: bool,
}

impl<'a> Analysis<'a> {
    /// `block` is the shape of the thread blocks that the code is for, and `constants` has the values of some uniform registers.
    pub fn new(
        program: &'a Program,
        cfg: &'a Cfg<'a>,
        block: Dim3,
        constants: &[(Reg, u64)],
        rules: &mut Rules<'_>,
    ) -> Self {
        let registers = &program.ir.registers;
        let mut shapes = vec![None; registers.count()];
        // A register that may be read before it is written holds anything.
        cfg.live_in[0]
            .ones()
            .map(|global| cfg.globals[global])
            .for_each(|reg| shapes[reg.index()] = Some(Shape::unknown(registers.class(reg))));
        for (reg, input) in registers.inputs() {
            shapes[reg.index()] = Some(input_shape(program, block, registers.class(reg), input, rules));
        }
        constants.iter().for_each(|&(reg, value)| shapes[reg.index()] = Some(Shape::constant(value)));
        let mut this = Self {
            factors: Vec::new(),
            program,
            cfg,
            divergence: vec![None; cfg.nodes.len()],
            shapes,
            has_dynamic_stack: program.ir.ops().any(|op| matches!(op, Op::Push { .. })),
            has_changed: true,
        };
        for inst in program
            .ir
            .prologue
            .iter()
            .filter(|inst| constants.iter().all(|constant| constant.0 != inst.dst[0]))
        {
            let sources: SmallVec<[Shape; 4]> = inst.src.iter().map(|&source| this.shape(source)).collect();
            let Op::Pure(operation) = inst.op else { unreachable!("a prologue is pure") };
            this.shapes[inst.dst[0].index()] = Some(match rules.result(operation, &sources) {
                Shape::Splat => Shape::uniform(registers.class(inst.dst[0])),
                shape => shape,
            });
        }
        this.divergence[0] = Some(Divergence {
            is_partial: !block.volume().is_multiple_of(WARP as u64),
            ..Divergence::default()
        });
        let mut current = vec![(usize::MAX, Shape::VARYING); registers.count()];
        for pass in 0.. {
            if !std::mem::take(&mut this.has_changed) {
                break;
            }
            for node in 0..cfg.nodes.len() {
                this.visit(node, pass, &mut current, rules);
            }
        }
        this
    }

    pub fn shape(&self, reg: Reg) -> Shape {
        self.shapes[reg.index()].unwrap_or(Shape::unknown(self.program.ir.registers.class(reg)))
    }

    /// The divergence in a node's body. A barrier or a collective of the whole warp goes on only if no lane is elsewhere.
    pub fn within(&self, node: usize) -> Divergence {
        let mut divergence = self.divergence[node].clone().unwrap_or_default();
        if self.gathers_warp(node) {
            divergence.deferred.clear();
        }
        divergence
    }

    pub fn gathers_warp(&self, node: usize) -> bool {
        let is_everyone = |members| self.program.ir.registers.constant_of(members) == Some(u32::MAX.into());
        self.cfg.nodes[node].wait().is_some_and(|wait| !wait.op.is_collective() || is_everyone(wait.src[0]))
    }

    /// The registers whose values the waiting lanes still need.
    pub fn protected(&self, divergence: &Divergence) -> FixedBitSet {
        let mut protected = FixedBitSet::with_capacity(self.cfg.globals.len());
        divergence.deferred.iter().for_each(|&node| protected.union_with(&self.cfg.live_in[node]));
        protected
    }

    /// Gives the nodes that have lanes once the running ones have gone to `targets`, and whether some lanes may have exited by then.
    pub fn pending(&self, divergence: &Divergence, targets: &[usize]) -> (Nodes, bool) {
        let nodes = &self.cfg.nodes;
        let mut pending = divergence.deferred.clone();
        pending.extend(
            targets
                .iter()
                .copied()
                .filter(|&target| !nodes[target].only_exits() && nodes[target].tier != Tier::Cold),
        );
        pending.sort_unstable();
        pending.dedup();
        (
            pending,
            divergence.is_partial
                || targets.is_empty()
                || targets.iter().any(|&target| nodes[target].only_exits()),
        )
    }

    /// Goes on to the lowest pending node. `sure` is one that is known to have lanes.
    fn flow(&mut self, (pending, is_partial): (Nodes, bool), sure: Option<usize>) {
        let Some((&next, deferred)) = pending.split_first() else { return };
        let before = self.divergence[next].clone();
        let divergence = self.divergence[next].get_or_insert_default();
        divergence.deferred.extend_from_slice(deferred);
        divergence.deferred.sort_unstable();
        divergence.deferred.dedup();
        divergence.is_partial |= is_partial;
        divergence.may_be_empty |= sure != Some(next);
        self.has_changed |= before != self.divergence[next];
    }

    /// `current` has the shapes that registers were given within a node, each with the visit that gave it.
    fn visit(&mut self, number: usize, pass: usize, current: &mut [(usize, Shape)], rules: &mut Rules<'_>) {
        let Some(entering) = self.divergence[number].clone() else { return };
        if entering.may_be_empty {
            self.flow((entering.deferred, entering.is_partial), None);
        }
        let (node, divergence, visit) =
            (&self.cfg.nodes[number], self.within(number), pass * self.cfg.nodes.len() + number);
        let read = |this: &Self, current: &[(usize, Shape)], reg: Reg| match current[reg.index()] {
            (when, shape) if when == visit => shape,
            _ => this.shape(reg),
        };
        for inst in node.insts {
            let sources: SmallVec<[Shape; 4]> =
                inst.src.iter().map(|&source| read(self, current, source)).collect();
            self.note_factor(inst, &sources);
            for &dst in &inst.dst {
                let mut shape = self.result(inst, dst, &sources, node.is_in_loop, rules);
                if let Some(guard) = inst.guard.filter(|_| self.keeps_old_value(dst)) {
                    shape =
                        rules.select(read(self, current, guard.predicate), shape, read(self, current, dst));
                }
                current[dst.index()] = (visit, shape);
            }
        }
        let is_uniform = match node.exit {
            Exit::Branch(ir::Guard { predicate: reg, .. }, ..) => {
                node.is_convergent || read(self, current, reg).is_uniform()
            }
            Exit::Switch(..) => false,
            _ => true,
        };
        let (live, protected) = (self.cfg.live_out(number), self.protected(&divergence));
        for &dst in node.insts.iter().flat_map(|inst| &inst.dst) {
            let Some(&global) = self.cfg.numbers.get(&dst).filter(|&&global| live.contains(global)) else {
                continue;
            };
            let (mut shape, old) = (current[dst.index()].1, self.shapes[dst.index()]);
            shape = old.map_or(shape, |old| rules.tables.join(old, shape));
            if protected.contains(global) {
                shape = shape.blend(shape);
            }
            if let (Shape::Affine(_, bits), Some(Shape::Affine(_, earlier))) = (&mut shape, old)
                && *bits != earlier
                && pass >= PASSES_BEFORE_WIDENING
            {
                *bits = Bits::multiples(bits.zeros(), None, self.program.ir.registers.class(dst));
            }
            self.has_changed |= old != Some(shape);
            self.shapes[dst.index()] = Some(shape);
        }
        let targets = node.successors();
        if is_uniform && !targets.is_empty() {
            for target in targets {
                if !self.is_cold(target) {
                    self.flow(self.pending(&divergence, &[target]), Some(target));
                }
            }
        } else {
            self.flow(self.pending(&divergence, &targets), None);
        }
    }

    fn note_factor(&mut self, inst: &Inst, sources: &[Shape]) {
        let Op::Pure(Pure::Mul { .. } | Pure::MulAdd { .. } | Pure::MulWide { .. }) = inst.op else { return };
        for (factor, other) in [(0, 1), (1, 0)] {
            let is_affine =
                matches!(sources[other], Shape::Affine(..) | Shape::Indexed { offsets: Some(_), .. })
                    && !sources[other].is_uniform();
            let is_fixed = self.program.ir.registers.scope(inst.src[factor]) == Scope::Launch;
            if is_affine
                && is_fixed
                && sources[factor].known().is_none()
                && !self.factors.contains(&inst.src[factor])
            {
                self.factors.push(inst.src[factor]);
            }
        }
    }

    /// Whether a warp leaves compiled code as soon as a lane is bound for the node.
    pub fn is_cold(&self, node: usize) -> bool {
        self.cfg.nodes[node].tier == Tier::Cold && !self.cfg.nodes[node].only_exits()
    }

    /// Whether the lanes that a guard leaves out must still have the register's earlier value.
    pub fn keeps_old_value(&self, reg: Reg) -> bool {
        self.program.ir.registers.scope(reg) != Scope::Scratch
    }

    /// The shape of one of an instruction's results, in the lanes that run it.
    pub fn result(
        &self,
        inst: &Inst,
        dst: Reg,
        sources: &[Shape],
        is_in_loop: bool,
        rules: &mut Rules<'_>,
    ) -> Shape {
        let class = self.program.ir.registers.class(dst);
        match inst.op {
            Op::Pure(operation) => rules.result(operation, sources),
            // Each thread has its own local memory.
            Op::Load { access } if is_inlined(&access, is_in_loop) && sources[0].is_uniform() => {
                match access.space {
                    ir::Space::Local | ir::Space::Generic => Shape::VARYING,
                    _ => Shape::Splat,
                }
            }
            Op::Ballot { .. } if sources[0].is_uniform() => Shape::uniform(class),
            Op::Permute { .. } if sources[2].is_uniform() => Shape::Splat,
            Op::ActiveMask => Shape::uniform(class),
            _ => Shape::unknown(class),
        }
    }
}

/// Whether a load or a store becomes code of its own. The scheduler must hear what a strong one sees, if that can repeat.
pub fn is_inlined(access: &ir::Access, is_in_loop: bool) -> bool {
    !access.is_strong()
        || access.space == ir::Space::Local
        || access.space == ir::Space::Shared && !is_in_loop
}

fn input_shape(program: &Program, block: Dim3, class: Class, input: Input, rules: &mut Rules<'_>) -> Shape {
    let along = |dim: Dim3, axis: Axis| u64::from([dim.x, dim.y, dim.z][axis as usize]);
    let of_thread: &dyn Fn(u64) -> u64 = match input {
        Input::Constant(bits) => return rules.tables.shape_of(class, [bits; WARP]),
        Input::Shared(offset) if !program.clustered => return Shape::constant(offset.into()),
        Input::Special(Special::DynamicSharedStart) if !program.clustered => {
            return Shape::constant(program.shared_bytes.into());
        }
        Input::Special(Special::Ntid(axis)) => return Shape::constant(along(block, axis)),
        Input::Special(Special::Tid(axis)) => {
            &move |thread| along(block.position(thread % block.volume()), axis)
        }
        Input::Special(Special::LaneId) => &|thread| thread % WARP as u64,
        Input::Special(Special::WarpId) => &|thread| thread / WARP as u64,
        _ => return Shape::uniform(class),
    };
    let (mut shape, first): (_, [u64; WARP]) = (None, std::array::from_fn(|lane| of_thread(lane as u64)));
    for start in (0..block.volume()).step_by(WARP) {
        // Lanes that do not exist are given the offsets of the first warp's.
        let value = |lane: usize| match start + lane as u64 {
            thread if thread < block.volume() => of_thread(thread),
            _ => of_thread(start).wrapping_add(first[lane]),
        };
        let own = rules.tables.shape_of(class, std::array::from_fn(value));
        shape = Some(shape.map_or(own, |shape| rules.tables.join(shape, own)));
    }
    shape.expect("a block has threads")
}
