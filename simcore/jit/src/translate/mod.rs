//! Translates the analysed control-flow graph of a kernel into a [`Function`].

mod access;
mod control;
mod instruction;
mod observe;
mod operand;
mod probe;
mod transfer;

use std::mem::offset_of;

use exec::Program;
use ir::{Class, Reg};
use rustc_hash::FxHashMap;

use self::operand::Operand;
use crate::analysis::Analysis;
use crate::function::{Block, Exit, Function, Home, Storage, Variable};
use crate::graph::{Base, Graph, Kind, Value};
use crate::rules::Rules;
use crate::runtime::{Frame, Workspace};
use crate::shape::Shape;

/// What the code is specialised for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target {
    pub block: launch::Dim3,
    pub shared_bytes: u64,
    /// The lanes whose words fill a host vector.
    pub part_lanes: usize,
    /// Whether a trace logs each access, and each pass of a site.
    pub logs_accesses: bool,
    pub logs_passes: bool,
}

pub struct Translator<'a, 'r> {
    program: &'a Program,
    analysis: &'a Analysis<'a>,
    rules: &'a mut Rules<'r>,
    target: Target,
    function: Function,
    /// This and the next three belong to the block that is being built.
    g: Graph,
    writes: Vec<(Variable, Value)>,
    written: FxHashMap<Reg, Operand>,
    /// The results of loads that were made together with an earlier one, by their positions in the node.
    loaded_early: FxHashMap<usize, Operand>,
    control: control::Control,
}

pub fn translate<'a>(
    program: &'a Program,
    analysis: &'a Analysis<'a>,
    rules: &'a mut Rules<'_>,
    target: Target,
) -> Function {
    let mut translator = Translator {
        program,
        analysis,
        rules,
        target,
        function: Function { frame_bytes: size_of::<Frame>() as u32, ..Function::default() },
        g: Graph::new(target.part_lanes),
        writes: Vec::new(),
        written: FxHashMap::default(),
        loaded_early: FxHashMap::default(),
        control: control::Control::default(),
    };
    translator.variable(true);
    for &reg in &analysis.cfg.globals {
        let (class, shape) = (program.ir.registers.class(reg), analysis.shape(reg));
        let first = Variable(translator.function.homes.len() as u32);
        let (scalars, vectors) = Storage::counts(shape, class, translator.g.parts());
        (0..scalars + vectors).for_each(|index| _ = translator.variable(index < scalars));
        translator.function.storage.push(Storage { reg, class, shape, first });
    }
    translator.nodes();
    let mut function = translator.function;
    // The scalars come first, so that they share cache lines.
    for (is_scalar, bytes) in [(true, 8), (false, 4 * target.part_lanes as u32)] {
        for home in function.homes.iter_mut().filter(|home| home.is_scalar == is_scalar) {
            (home.offset, function.frame_bytes) = (function.frame_bytes, function.frame_bytes + bytes);
        }
        function.frame_bytes = function.frame_bytes.next_multiple_of(64);
    }
    // An odd number of lines spreads the frames over the cache's sets.
    function.frame_bytes |= 64;
    function
}

/// The variable with the lanes that are running.
pub const ACTIVE: Variable = Variable(0);

impl Translator<'_, '_> {
    fn variable(&mut self, is_scalar: bool) -> Variable {
        self.function.homes.push(Home { offset: 0, is_scalar });
        Variable(self.function.homes.len() as u32 - 1)
    }

    /// A variable's value at the start of the block.
    fn get(&self, variable: Variable) -> Value {
        self.g.pure(Kind::Variable(variable, self.function.homes[variable.0 as usize].is_scalar), &[])
    }

    fn set(&mut self, variable: Variable, value: Value) {
        if !matches!(self.g.kind(value), Kind::Variable(same, _) if same == variable) {
            self.writes.push((variable, value));
        }
    }

    /// Reserves the number of a block.
    fn block(&mut self) -> usize {
        self.function.blocks.push(Block {
            nodes: Default::default(),
            writes: Vec::new(),
            exit: Exit::Jump(usize::MAX),
        });
        self.function.blocks.len() - 1
    }

    /// Makes what has been built that block, and lays it out next.
    fn finish(&mut self, block: usize, mut exit: Exit) {
        if let Exit::Branch(condition, taken, otherwise) = exit
            && self.g.number_of(condition.a).and(self.g.number_of(condition.b)).is_some()
        {
            exit = Exit::Jump(if self.g.is_sure(condition) { taken } else { otherwise });
        }
        self.function.blocks[block] =
            Block { nodes: self.g.take(), writes: std::mem::take(&mut self.writes), exit };
        self.function.order.push(block);
        self.written.clear();
    }

    fn read(&self, reg: Reg) -> Operand {
        self.written.get(&reg).cloned().unwrap_or_else(|| self.read_at_start(reg))
    }

    fn read_at_start(&self, reg: Reg) -> Operand {
        let registers = &self.program.ir.registers;
        let (class, shape) = (registers.class(reg), self.analysis.shape(reg));
        if shape.known().is_some() {
            return self.known(class, shape);
        } else if registers.scope(reg).is_uniform() {
            let (offset, bytes) =
                (self.program.slots.slot(registers, reg).offset, if class == Class::Double { 8 } else { 4 });
            return Operand::new(
                class,
                shape,
                [self.g.pure(Kind::Stable(Base::Uniforms, offset, bytes), &[])],
            );
        }
        let first = self.function.storage[self.analysis.cfg.numbers[&reg]].first.0;
        let (scalars, vectors) = Storage::counts(shape, class, self.g.parts());
        Operand::new(
            class,
            shape,
            (first..first + (scalars + vectors) as u32).map(|variable| self.get(Variable(variable))),
        )
    }

    /// Gives the variables of a register its new value. Lanes outside `active` keep the old one.
    fn write_back(&mut self, reg: Reg, active: Option<Value>) {
        let Storage { shape, first, .. } = self.function.storage[self.analysis.cfg.numbers[&reg]];
        let new = self.written[&reg].clone();
        let value = match active {
            Some(lanes) => {
                let (predicate, old) = (
                    Operand::new(Class::Predicate, Shape::unknown(Class::Predicate), [lanes]),
                    self.read_at_start(reg),
                );
                self.choose(shape, &predicate, &new, &old)
            }
            None => self.convert(&new, shape),
        };
        if shape.known().is_none() {
            (first.0..).zip(value.values).for_each(|(variable, value)| self.set(Variable(variable), value));
        }
    }

    /// Reads a field of the workspace that may change while the block runs.
    fn load_from_workspace(&self, offset: usize) -> Value {
        self.g.load(crate::graph::Width::Scalar(8), self.g.workspace(), offset as i32)
    }

    fn fuel(&self) -> Value {
        self.load_from_workspace(offset_of!(Workspace, fuel))
    }
}
