//! Counts the threads that pass a point of the code, for coverage.

use std::sync::atomic::Ordering::Relaxed;

use super::context::{Context, Flow, Warp};
use super::program::{Handler, Instruction};

/// Its one source, if it has one, is the predicate of a branch.
pub fn cover(counter: usize) -> Box<dyn Handler> {
    Box::new(Count(counter))
}

struct Count(usize);

impl Handler for Count {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let sum =
            |lanes: &dyn Fn(&Warp) -> u32| warps.iter().map(|warp| u64::from(lanes(warp).count_ones())).sum();
        let [reached, taken] = &context.environment.kernel.counters[self.0];
        reached.fetch_add(sum(&|warp| warp.lanes), Relaxed);
        if let [predicate] = *instruction.operands {
            let set = |warp: &Warp| {
                // SAFETY: the source is a predicate.
                warp.lanes & unsafe { context.registers.predicate(predicate, warp) }
            };
            taken.fetch_add(sum(&set), Relaxed);
        }
        Ok(())
    }
}
