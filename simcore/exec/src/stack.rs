//! Manages the stack of functions whose frames cannot be laid out beforehand: recursive ones, and users of `alloca`.

use ir::bits;

use super::context::{Context, Flow, Trap, Warp};
use super::observe::Event;
use super::program::{Handler, Instruction};
use crate::fault::FaultKind;

/// This bounds one thread's local memory, parameters included. A GPU gives a thread 512 KiB at most.
const MOST_FRAME_BYTES: u64 = 4 << 20;

/// The stack limit is held against the charge, which is the least that a GPU would need: our frames also hold
/// parameters that it keeps in registers.
pub fn push(align: u32) -> Box<dyn Handler> {
    Box::new(Push { align })
}

struct Push {
    align: u32,
}

impl Handler for Push {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let (registers, environment) = (context.registers, context.environment);
        let limit = environment.machine.stack_bytes;
        let allowed = u64::from(limit) + u64::from(environment.kernel.program.stack_allowance);
        let (sources, results) = instruction.operands.split_at(4);
        for warp in warps {
            for lane in bits(warp.lanes) {
                // SAFETY: all operands are words.
                let source =
                    |index: usize| u64::from(unsafe { registers.get::<u32>(sources[index], warp, lane) });
                let start = source(2).next_multiple_of(self.align.into());
                let (end, charged) = (start + source(0), source(3) + source(1));
                if charged > allowed || end > MOST_FRAME_BYTES {
                    let message = format!(
                        "stack overflow: the thread needs more than its {limit} bytes; if its recursion does end, \
                         raise cudaLimitStackSize"
                    );
                    return Err(Trap::new(FaultKind::StackOverflow, warp.thread(lane), message));
                }
                context
                    .log(warp.thread(lane), Event::Push { start: start as u32, bytes: (end - start) as u32 });
                let local = &mut context.locals[warp.index as usize];
                if end as usize > local.bytes() {
                    local.resize(end as usize);
                }
                for (&slot, value) in results.iter().zip([start, end, charged]) {
                    // SAFETY: all operands are words.
                    unsafe { registers.set(slot, warp, lane, value as u32) };
                }
            }
        }
        Ok(())
    }
}

pub fn spill() -> Box<dyn Handler> {
    Box::new(Spill { restore: false })
}

pub fn reload() -> Box<dyn Handler> {
    Box::new(Spill { restore: true })
}

/// Saves its sources before a call that may come back into the same function, or restores them as its results.
struct Spill {
    restore: bool,
}

impl Handler for Spill {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let (registers, classes) = (context.registers, &instruction.definition.classes[..]);
        let operands = || instruction.operands.iter().zip(classes);
        for warp in warps {
            for lane in bits(warp.lanes) {
                let saved = &mut context.locals[warp.index as usize].saved[lane];
                // SAFETY: `classes` are those of the operands.
                unsafe {
                    if self.restore {
                        let top = saved.drain(saved.len().saturating_sub(classes.len())..);
                        for ((&slot, &class), bits) in operands().zip(top) {
                            registers.set_bits(slot, class, warp, lane, bits);
                        }
                    } else {
                        saved.extend(
                            operands().map(|(&slot, &class)| registers.get_bits(slot, class, warp, lane)),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}
