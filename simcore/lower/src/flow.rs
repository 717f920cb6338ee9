//! Lowers the instructions other than calls that end a basic block: branches, and places where lanes wait.

use ir::{Barrier, BarrierKind, BlockId, Class, Inst, Op, Reg, Terminator};
use ptx::ast::{Name, Operand};

use crate::builder::EPILOGUE;
use crate::scope::Binding;
use crate::{Decoder, LoadErrorKind, Result, Values};

/// The most targets of all a kernel's indirect branches and calls, each counting all that it may reach.
const MAX_TARGETS: usize = 1 << 24;

impl<'k> Decoder<'_, '_, 'k> {
    /// Makes the lanes whose guard is false branch around the rest of the instruction.
    pub fn branch_on_guard(&mut self) {
        if let Some(guard) = self.guard.take() {
            let (taken, otherwise) = (self.builder.new_block(), self.builder.new_block());
            self.builder.end_block(Terminator::Branch { guard, taken, otherwise }, taken);
            self.join = Some(otherwise);
        }
    }

    /// Ends the block. What follows is reached only by a label.
    fn terminate(&mut self, terminator: Terminator) {
        self.branch_on_guard();
        let unreached = self.builder.new_block();
        self.builder.end_block(terminator, unreached);
    }

    fn jump(&mut self, taken: BlockId) {
        let otherwise = self.builder.new_block();
        let branch = |guard| Terminator::Branch { guard, taken, otherwise };
        self.builder.end_block(self.guard.take().map_or(Terminator::Jump(taken), branch), otherwise);
    }

    fn label(&self, name: &str) -> Result<BlockId> {
        self.builder
            .scopes
            .label(name)
            .ok_or_else(|| self.unexpected(format!("`{name}` is no label in scope")))
    }

    pub fn plain_name(&self, operand: &Operand<'k>, what: &str) -> Result<&'k str> {
        match *operand {
            Operand::Name(Name { name, selector: None }) => Ok(name),
            _ => Err(self.unexpected(format!("expected {what}"))),
        }
    }

    pub fn branch(&mut self, target: &Operand<'k>) -> Result {
        let target = self.label(self.plain_name(target, "a label")?)?;
        self.jump(target);
        Ok(())
    }

    pub fn add_targets(&mut self, count: usize) -> Result {
        self.builder.kernel.indirect_targets += count;
        if self.builder.kernel.indirect_targets > MAX_TARGETS {
            let message = format!("its indirect branches and calls have over {MAX_TARGETS} targets in all");
            return Err(self.builder.error(LoadErrorKind::Unsupported, message));
        }
        Ok(())
    }

    pub fn switch(&mut self, selector: Reg, table: &Operand<'k>) -> Result {
        let Binding::Table(table) = self.binding(self.plain_name(table, "a label")?)? else {
            return Err(self.unexpected("expected the label of a `.branchtargets` list"));
        };
        let counts =
            self.builder.scopes.tables[table].iter().map(|target| target.count.unwrap_or(1) as usize);
        self.add_targets(counts.sum())?;
        let mut targets = Vec::new();
        for target in &self.builder.scopes.tables[table] {
            match target.count {
                None => targets.push(self.label(target.name)?),
                Some(count) => {
                    for number in 0..count {
                        targets.push(self.label(&format!("{}{number}", target.name))?);
                    }
                }
            }
        }
        self.probe_target(selector);
        self.terminate(Terminator::Switch { selector, targets });
        Ok(())
    }

    /// Lowers `ret`, or `exit` if the thread ends.
    pub fn leave(&mut self, exit: bool) {
        if exit || self.builder.is_entry { self.terminate(Terminator::Exit) } else { self.jump(EPILOGUE) }
    }

    /// Emits an operation at which lanes may park.
    pub fn wait(&mut self, op: Op, sources: &[Reg]) -> Values {
        self.branch_on_guard();
        let results = self.effect(op, sources);
        let next = self.builder.new_block();
        self.builder.parked_block = Some(self.builder.current);
        self.builder.end_block(Terminator::Sync(next), next);
        results
    }

    /// Emits a collective. Lanes synchronise at instructions with the same opcode and modifiers, and `op` gets the
    /// number of that spelling.
    pub fn collective(&mut self, op: impl FnOnce(u32) -> Op, sources: &[Reg]) -> Values {
        let mut spelling = [&[self.opcode()], &self.instruction.modifiers[..]].concat();
        spelling.sort_unstable();
        let collective_spellings = &mut self.builder.kernel.collective_spellings;
        let meeting = collective_spellings.iter().position(|known| *known == spelling).unwrap_or_else(|| {
            collective_spellings.push(spelling);
            collective_spellings.len() - 1
        });
        self.wait(op(meeting as u32), sources)
    }

    /// Returns whether this basic block, in which lanes stay together, follows a synchronising instruction that
    /// satisfies `fits`.
    fn follows(&self, fits: impl Fn(&Inst) -> bool) -> bool {
        self.builder.parked_block.map(|block| &self.builder.blocks[block.index()]).is_some_and(|block| {
            matches!(block.terminator, Terminator::Sync(next) if next == self.builder.current)
                && block.insts.last().is_some_and(&fits)
        })
    }

    /// Waits for the whole warp, unless it has just met.
    pub fn converge(&mut self, orders_warp: bool) {
        let everyone = self.constant(Class::Word, u32::MAX.into());
        if !self
            .follows(|inst| is_warpgroup_barrier(inst) || inst.op.is_collective() && inst.src[0] == everyone)
        {
            self.collective(|meeting| Op::Meet { meeting, orders_warp }, &[everyone]);
        }
    }

    /// Waits for the four warps of the warpgroup, unless they have just met. They then run the next instruction
    /// together, so that one thread's end of a `wgmma` is everyone's, as programs assume.
    pub fn converge_warpgroup(&mut self) {
        if !self.follows(is_warpgroup_barrier) {
            self.meet_warpgroup();
        }
    }

    /// Waits for the four warps of the warpgroup, which orders all that they have done so far.
    pub fn meet_warpgroup(&mut self) {
        let (barrier, unused) = (
            Barrier { kind: BarrierKind::Warpgroup, plain: false, aligned: true },
            self.constant(Class::Word, 0),
        );
        self.wait(Op::Barrier { barrier }, &[unused; 2]);
    }
}

fn is_warpgroup_barrier(inst: &Inst) -> bool {
    matches!(inst.op, Op::Barrier { barrier: Barrier { kind: BarrierKind::Warpgroup, .. } })
}
