//! Removes pure instructions whose results nothing reads, and such results of atomics.

use ir::{Inst, Kernel, Op};

use crate::{Result, blocks_of, count};

pub fn run(Kernel { registers, prologue, functions, .. }: &mut Kernel) -> Result {
    let mut blocks = blocks_of(functions);
    let all = blocks.iter().flat_map(|block| block.reads()).chain(prologue.iter().flat_map(Inst::reads));
    let mut reads = count(registers, all);
    // Backwards, so that whole chains go in one pass.
    for insts in blocks.iter_mut().rev().map(|block| &mut block.insts).chain([prologue]) {
        insts.reverse();
        insts.retain_mut(|inst| {
            let unread = inst.dst.iter().all(|dst| reads[dst.index()] == 0);
            if unread && inst.op.is_pure() {
                inst.reads().for_each(|reg| reads[reg.index()] -= 1);
                return false;
            } else if let (true, Op::Atomic { returns, .. }) = (unread, &mut inst.op) {
                *returns = false;
                inst.dst.clear();
            }
            true
        });
        insts.reverse();
    }
    Ok(())
}
