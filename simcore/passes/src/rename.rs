//! Gives a register of its own to each value that dies in its block, where the PTX uses one for several.

use ir::{Block, Kernel, Reg, Registers, Scope};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::liveness::{live_out, overwrites};

pub fn run(Kernel { registers, functions, .. }: &mut Kernel) -> Result {
    functions.iter_mut().try_for_each(|function| rename(registers, &mut function.blocks))
}

fn rename(registers: &mut Registers, blocks: &mut [Block]) -> Result {
    let mut writes: FxHashMap<Reg, u32> = FxHashMap::default();
    blocks.iter().flat_map(Block::writes).for_each(|reg| *writes.entry(reg).or_default() += 1);
    writes.retain(|&reg, &mut count| count > 1 && registers.scope(reg) == Scope::Function);
    let live_out = live_out(registers, blocks)?;
    let (mut last, mut names) = (FxHashMap::default(), FxHashMap::default());
    for (block, live_out) in blocks.iter_mut().zip(live_out) {
        last.clear();
        names.clear();
        for (index, inst) in block.insts.iter().enumerate() {
            let whole =
                inst.dst.iter().filter(|&&dst| writes.contains_key(&dst) && overwrites(registers, inst, dst));
            last.extend(whole.map(|&dst| (dst, index)));
        }
        let update =
            |reg: &mut Reg, names: &FxHashMap<Reg, Reg>| *reg = names.get(reg).copied().unwrap_or(*reg);
        for (index, inst) in block.insts.iter_mut().enumerate() {
            inst.reads_mut().for_each(|reg| update(reg, &names));
            for dst in &mut inst.dst {
                if inst.guard.is_none()
                    && let Some(&last) = last.get(dst)
                {
                    let survives = last == index && live_out.binary_search(dst).is_ok();
                    names.insert(
                        *dst,
                        if survives {
                            *dst
                        } else {
                            registers.create(registers.class(*dst), Scope::Function)
                        },
                    );
                }
                update(dst, &names);
            }
        }
        block.terminator.read_mut().into_iter().for_each(|reg| update(reg, &names));
    }
    Ok(())
}
