//! Which of a function's registers hold a value at the end of each block.

use ir::{Block, Inst, Reg, Registers, Scope};
use rustc_hash::FxHashSet;

use crate::{Error, Result};

/// The most for the sum of a function's live ranges, in basic blocks.
const MAX_LIVE: usize = 1 << 26;

/// Whether a destination's earlier value is gone in every lane that matters.
pub fn overwrites(registers: &Registers, inst: &Inst, dst: Reg) -> bool {
    inst.guard.is_none() || registers.scope(dst) == Scope::Scratch
}

/// Gives a sorted list for each block. It follows each register back from its uses, so the cost is the sum of the live ranges.
pub fn live_out(registers: &Registers, blocks: &[Block]) -> Result<Vec<Vec<Reg>>> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    // A register, whether the block reads its earlier value (or else overwrites it), and the block.
    let mut events: Vec<(Reg, bool, usize)> = Vec::new();
    let mut overwritten = FxHashSet::default();
    for (number, block) in blocks.iter().enumerate() {
        block.terminator.successors().iter().for_each(|target| predecessors[target.index()].push(number));
        overwritten.clear();
        let is_incoming = |reg: &Reg, overwritten: &FxHashSet<Reg>| {
            !registers.scope(*reg).is_permanent() && !overwritten.contains(reg)
        };
        for inst in &block.insts {
            events.extend(
                inst.reads().filter(|reg| is_incoming(reg, &overwritten)).map(|reg| (reg, true, number)),
            );
            overwritten.extend(inst.dst.iter().filter(|&&dst| overwrites(registers, inst, dst)));
        }
        events.extend(
            block
                .terminator
                .read()
                .filter(|reg| is_incoming(reg, &overwritten))
                .map(|reg| (reg, true, number)),
        );
        events.extend(overwritten.iter().map(|&reg| (reg, false, number)));
    }
    events.sort_unstable();

    let mut live_out: Vec<Vec<Reg>> = vec![Vec::new(); blocks.len()];
    let mut overwriter = vec![None; blocks.len()];
    let (mut live_in, mut total) = (Vec::new(), 0);
    for events in events.chunk_by(|a, b| a.0 == b.0) {
        let reg = events[0].0;
        for &(_, reads, block) in events {
            if reads { live_in.push(block) } else { overwriter[block] = Some(reg) }
        }
        while let Some(block) = live_in.pop() {
            for &earlier in &predecessors[block] {
                if live_out[earlier].last() != Some(&reg) {
                    live_out[earlier].push(reg);
                    total += 1;
                    if overwriter[earlier] != Some(reg) {
                        live_in.push(earlier);
                    }
                }
            }
        }
        if total > MAX_LIVE {
            let message =
                format!("a function's live registers, summed over its basic blocks, are over {MAX_LIVE}");
            return Err(Error::TooLarge(message));
        }
    }
    Ok(live_out)
}
