//! Runs the stages of the compiler, and keeps what they make.

use std::sync::atomic::AtomicI32;

use exec::{Context, Position, Program, RegisterFile, Simd, Slot, Warp};
use ir::{BlockId, Class, Origin, Pure, Reg, WARP};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::Analysis;
use crate::cfg::{Behaviour, Cfg};
use crate::function::Function;
use crate::rules::Rules;
use crate::runtime::{Line, RECORDS};
use crate::schedule::schedule;
use crate::shape::Tables;
use crate::simplify::simplify;
use crate::translate::{Target, translate};
use crate::x86;

/// The code of a kernel for one [`Target`], and for the basic blocks that had run when it was compiled.
pub struct Version {
    pub target: Target,
    /// The uniform registers that it takes for constants, with their values.
    constants: Vec<(Reg, u64)>,
    /// Its blocks have been dropped.
    pub function: Function,
    pub tables: Tables,
    pub code: x86::Code,
    /// The numbers of the entries at each basic block. An inlined one has an entry for each call.
    pub entries: FxHashMap<BlockId, SmallVec<[usize; 1]>>,
    /// Whether its first entry is the kernel's, and needs only the thread indexes.
    pub is_restartable: bool,
    pub has_dynamic_stack: bool,
    /// What each entry has saved so far, beyond the cost of moving the registers.
    pub gains: Box<[AtomicI32]>,
    /// The instructions that it leaves to the interpreter, with the rest of their basic blocks.
    pub interpreted: Vec<Origin>,
}

impl Version {
    /// Gives none if the kernel is too large, or if the host refuses executable memory.
    pub fn compile(
        target: Target,
        behaviour: &dyn Fn(BlockId) -> Behaviour,
        may_specialise: bool,
        context: &mut Context<'_>,
    ) -> Option<Self> {
        let program = &context.environment.kernel.program;
        let (cfg, registers) = (Cfg::new(program, behaviour), context.registers);
        let mut rules = Rules {
            tables: Tables::default(),
            evaluate: &mut |operation, sources| evaluate(operation, sources, context),
        };
        let mut analysis = Analysis::new(program, &cfg, target.block, &[], &mut rules);
        let factors = analysis.factors.iter().filter(|_| may_specialise);
        let constants: Vec<_> = factors.map(|&reg| (reg, value_of(reg, program, registers))).collect();
        if !constants.is_empty() {
            analysis = Analysis::new(program, &cfg, target.block, &constants, &mut rules);
        }
        let mut function = translate(program, &analysis, &mut rules, target);
        (function.sites.len() < RECORDS).then_some(())?;
        let mut usages = simplify(&mut function, WARP / target.part_lanes);
        for (block, usage) in function.blocks.iter().zip(&mut usages) {
            schedule(
                &block.nodes,
                &mut usage.order,
                block.writes.iter().map(|write| write.1),
                2 * target.part_lanes,
            );
        }
        let code = x86::emit(&function, &usages, target.part_lanes)?;
        function.blocks = Vec::new();
        let mut entries = FxHashMap::<_, SmallVec<_>>::default();
        for (number, entry) in function.entries.iter().enumerate() {
            if let Position::Before(block) = cfg.nodes[function.points[entry.point].lanes[0].0].position {
                entries.entry(block).or_default().push(number);
            }
        }
        let is_restartable = entries.contains_key(&program.entry) && !cfg.nodes[0].is_in_loop;
        let has_dynamic_stack = analysis.has_dynamic_stack;
        let gains = function.entries.iter().map(|_| AtomicI32::new(0)).collect();
        Some(Self {
            target,
            constants,
            function,
            tables: rules.tables,
            code,
            entries,
            is_restartable,
            has_dynamic_stack,
            gains,
            interpreted: cfg.interpreted(program).collect(),
        })
    }

    /// Whether the running launch has the values that it was compiled for.
    pub fn fits(&self, context: &Context<'_>) -> bool {
        self.constants.iter().all(|&(reg, value)| {
            value_of(reg, &context.environment.kernel.program, context.registers) == value
        })
    }
}

/// Reads a uniform register of the running block.
fn value_of(reg: Reg, program: &Program, registers: RegisterFile) -> u64 {
    let all = &program.ir.registers;
    // SAFETY: the register is one that the program's code names, and the callers take the registers from its context.
    unsafe { registers.get_bits(program.slots.slot(all, reg), all.class(reg), &Warp::default(), 0) }
}

/// Has the interpreter apply an operation to constants.
fn evaluate(operation: Pure, sources: &[[u64; WARP]], context: &mut Context<'_>) -> [u64; WARP] {
    let (types, result) = operation.types();
    let slot = |index: usize| Slot { offset: index as u32 * Class::Double.warp_bytes(), varying: 0 };
    let instruction =
        exec::detached(operation.into(), (0..=sources.len()).map(slot).collect(), Origin::default());
    let (mut storage, warp) = ([Line([0; _]); 5 * 4], Warp { lanes: u32::MAX, ..Warp::default() });
    let registers = RegisterFile(storage.as_mut_ptr().cast());
    let own = std::mem::replace(&mut context.registers, registers);
    // SAFETY: the storage has room for the four sources and the result of any pure operation, which touches nothing else.
    unsafe {
        for (index, (values, ty)) in sources.iter().zip(types).enumerate() {
            (0..WARP).for_each(|lane| registers.set_bits(slot(index), ty.class(), &warp, lane, values[lane]));
        }
        let done = instruction.run(Simd::Portable, context, &warp);
        debug_assert!(done.is_ok(), "a pure operation cannot fault");
        context.registers = own;
        std::array::from_fn(|lane| registers.get_bits(slot(sources.len()), result.class(), &warp, lane))
    }
}
