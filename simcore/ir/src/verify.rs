//! Checks what the passes and the engines take for granted. The interpreter's unchecked indexing rests on it.

use std::fmt;

use rustc_hash::FxHashSet;

use crate::{Block, Class, Function, Input, Inst, Kernel, Reg, Scope, Signature, Terminator};

/// A fault of whatever made the IR, and never one of the PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyError(String);

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for VerifyError {}

type Result = std::result::Result<(), String>;

fn require(holds: bool, problem: &str) -> Result {
    if holds { Ok(()) } else { Err(problem.into()) }
}

impl Kernel {
    pub fn verify(&self) -> std::result::Result<(), VerifyError> {
        self.verify_parts().map_err(|problem| VerifyError(format!("invalid IR: {problem}")))
    }

    fn verify_parts(&self) -> Result {
        let storage = self.storage;
        let reserved_end = u64::from(storage.reserved_start) + u64::from(storage.reserved_bytes);
        require(
            reserved_end <= storage.shared_bytes.into(),
            "the reserved shared memory is outside the static",
        )?;
        require(!self.functions.is_empty(), "the kernel has no function")?;
        require(
            self.stack.iter().all(|&reg| self.has(reg, Class::Word)),
            "the stack's registers are no words",
        )?;
        for (reg, input) in self.registers.inputs() {
            let class = match input {
                Input::Constant(_) => self.registers.class(reg),
                Input::Shared(_) => Class::Word,
                Input::Param { bytes, .. } => Class::of_bits(8 * u32::from(bytes)),
                Input::Special(special) => special.class(),
            };
            require(self.has(reg, class), "an input has the wrong class")?;
        }
        let mut computed = FxHashSet::default();
        for inst in &self.prologue {
            let verified = self.verify_instruction(inst).and_then(|()| self.verify_hoisted(inst, &computed));
            verified.map_err(|problem| format!("`{}` in the prologue: {problem}", inst.op))?;
            computed.insert(inst.dst[0]);
        }
        let mut sites = FxHashSet::default();
        for (number, function) in self.functions.iter().enumerate() {
            let is_whole = !function.blocks.is_empty() && self.has(function.frame_base, Class::Word);
            require(
                is_whole && function.frame.align.is_power_of_two(),
                "a function lacks its entry or its frame",
            )?;
            require(function.calls().all(|call| sites.insert(call.site)), "two calls have one site")?;
            for (index, block) in function.blocks.iter().enumerate() {
                self.verify_block(function, block, &computed)
                    .map_err(|problem| format!("f{number}, b{index}: {problem}"))?;
            }
        }
        Ok(())
    }

    fn has(&self, reg: Reg, class: Class) -> bool {
        reg.index() < self.registers.count() && self.registers.class(reg) == class
    }

    fn verify_instruction(&self, inst: &Inst) -> Result {
        require(inst.op.is_valid(), "its fields do not go together")?;
        let Signature { sources, results } = inst.op.signature();
        for (regs, classes, role) in [(&inst.src, sources, "sources"), (&inst.dst, results, "results")] {
            if regs.len() != classes.len()
                || !regs.iter().zip(&classes).all(|(&reg, &class)| self.has(reg, class))
            {
                return Err(format!("its {role} must be {classes:?}"));
            }
        }
        require(
            inst.guard.is_none_or(|guard| self.has(guard.predicate, Class::Predicate)),
            "its guard is no predicate",
        )?;
        require(inst.dst.iter().all(|&reg| self.registers.input_of(reg).is_none()), "it writes an input")?;
        let is_uniform = |_| self.registers.scope(inst.src[1]).is_uniform();
        require(inst.op.access().is_none_or(is_uniform), "its base is not uniform")
    }

    /// Whether the register has its value, if it is one that the code cannot write.
    fn is_set(&self, reg: Reg, computed: &FxHashSet<Reg>) -> bool {
        self.registers.scope(reg) > Scope::Thread
            || self.registers.input_of(reg).is_some()
            || computed.contains(&reg)
    }

    fn verify_hoisted(&self, inst: &Inst, computed: &FxHashSet<Reg>) -> Result {
        require(inst.op.is_pure() && inst.guard.is_none(), "it is not pure, or has a guard")?;
        let scope = self.registers.scope(inst.dst[0]);
        require(
            scope.is_uniform() && !computed.contains(&inst.dst[0]),
            "its result is not uniform, or is set twice",
        )?;
        let is_ready = |&source: &Reg| self.registers.scope(source) <= scope && self.is_set(source, computed);
        require(inst.src.iter().all(is_ready), "a source is not set before it")
    }

    fn verify_block(&self, function: &Function, block: &Block, computed: &FxHashSet<Reg>) -> Result {
        let syncs = matches!(block.terminator, Terminator::Sync(_));
        for (index, inst) in block.insts.iter().enumerate() {
            let verify = || {
                self.verify_instruction(inst)?;
                let is_varying = |&reg: &Reg| self.registers.scope(reg) > Scope::Thread;
                require(inst.dst.iter().all(is_varying), "it writes a uniform register")?;
                require(
                    inst.reads().all(|reg| self.is_set(reg, computed)),
                    "it reads a uniform register that is not set",
                )?;
                let may_wait = syncs && index + 1 == block.insts.len() && inst.guard.is_none();
                require(inst.op.waits() == may_wait, "what waits must come just before `sync`, with no guard")
            };
            verify().map_err(|problem| format!("`{}`: {problem}", inst.op))?;
        }
        require(
            !syncs || block.insts.last().is_some_and(|inst| inst.op.waits()),
            "`sync` follows nothing that waits",
        )?;
        let class = if matches!(block.terminator, Terminator::Branch { .. }) {
            Class::Predicate
        } else {
            Class::Word
        };
        let fits = |reg| self.has(reg, class) && self.is_set(reg, computed);
        require(block.terminator.read().is_none_or(fits), "the terminator's register has the wrong class")?;
        let targets = block.terminator.successors();
        require(
            targets.iter().all(|target| target.index() < function.blocks.len()),
            "a target does not exist",
        )?;
        let Terminator::Call(call) = &block.terminator else { return Ok(()) };
        require(call.selector.is_some() || call.callees.len() == 1, "a direct call has one callee")?;
        require(
            call.callees.iter().all(|callee| (1..self.functions.len()).contains(callee)),
            "a callee does not exist",
        )
    }
}
