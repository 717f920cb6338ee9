//! Moves to the prologue what is the same for a whole launch or block: a register that is written once, with a pure function of
//! such values. That holds wherever the definition is, because a lane that has not passed it has no value to expect.

use ir::{Inst, Kernel, Reg, Scope};

use crate::{Result, blocks_of, count};

pub fn run(Kernel { registers, prologue, functions, .. }: &mut Kernel) -> Result {
    let mut blocks = blocks_of(functions);
    let writes = count(registers, blocks.iter().flat_map(|block| block.writes()));
    let mut aliases: Vec<Option<Reg>> = vec![None; registers.count()];
    let update = |reg: &mut Reg, aliases: &[Option<Reg>]| *reg = aliases[reg.index()].unwrap_or(*reg);
    for block in blocks.iter_mut() {
        for mut inst in std::mem::take(&mut block.insts) {
            inst.reads_mut().for_each(|reg| update(reg, &aliases));
            let movable = inst.op.is_pure()
                && writes[inst.dst[0].index()] == 1
                && !registers.scope(inst.dst[0]).is_permanent();
            match inst.src.iter().map(|&source| registers.scope(source)).max().filter(|_| movable) {
                Some(scope) if scope <= Scope::Thread && inst.op.is_copy() => {
                    aliases[inst.dst[0].index()] = Some(inst.src[0]);
                }
                Some(scope) if scope.is_uniform() => {
                    registers.set_scope(inst.dst[0], scope);
                    prologue.push(Inst { guard: None, ..inst });
                }
                _ => block.insts.push(inst),
            }
        }
    }
    for block in blocks {
        let reads = block.insts.iter_mut().flat_map(Inst::reads_mut).chain(block.terminator.read_mut());
        reads.for_each(|reg| update(reg, &aliases));
    }
    Ok(())
}
