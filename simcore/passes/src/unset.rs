//! Marks, for an observer, the registers that a function may read before it sets them.

use ir::{Class, Inst, Kernel, Op, Scope, Type};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::liveness::{live_out, overwrites};

/// Starts each function with an [`Op::Unset`] for each register that is live there. Its origin is that of the register's first
/// definition, or else of its first use.
pub fn mark_unset(kernel: &mut Kernel) -> Result {
    let Kernel { registers, functions, .. } = kernel;
    for function in functions {
        let (entry, mut live) = (&function.blocks[0], live_out(registers, &function.blocks)?.swap_remove(0));
        live.extend(entry.terminator.read());
        let mut live: FxHashMap<_, _> = live.into_iter().map(|reg| (reg, (false, None))).collect();
        for inst in entry.insts.iter().rev() {
            inst.dst
                .iter()
                .filter(|&&dst| overwrites(registers, inst, dst))
                .for_each(|dst| _ = live.remove(dst));
            live.extend(inst.reads().map(|reg| (reg, (false, None))));
        }
        live.retain(|&reg, _| registers.scope(reg) == Scope::Function && reg != function.frame_base);
        for inst in function
            .blocks
            .iter()
            .flat_map(|block| &block.insts)
            .filter(|_| !live.is_empty())
            .collect::<Vec<_>>()
        {
            for (reg, is_set) in
                inst.reads().map(|reg| (reg, false)).chain(inst.dst.iter().map(|&dst| (dst, true)))
            {
                live.entry(reg).and_modify(|first| {
                    if first.1.is_none() || is_set && !first.0 {
                        *first = (is_set, Some(inst.origin));
                    }
                });
            }
        }
        let mut live: Vec<_> = live.into_iter().collect();
        live.sort_unstable_by_key(|&(reg, _)| reg);
        let fallback = function.blocks[0].origin;
        let marker = |(reg, (partly, origin)): (_, (_, Option<_>))| {
            let ty = match registers.class(reg) {
                Class::Predicate => Type::Pred,
                Class::Word => Type::B32,
                Class::Double => Type::B64,
            };
            Inst::new(Op::Unset { ty, partly }, &[reg], &[], origin.unwrap_or(fallback))
        };
        function.blocks[0].insts.splice(0..0, live.into_iter().map(marker));
    }
    Ok(())
}
