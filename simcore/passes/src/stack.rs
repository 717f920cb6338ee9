//! Says where each function's frame goes, and saves registers around recursive calls.
//!
//! A thread is inside a function that is not recursive at most once, so such a function has a fixed frame and fixed
//! registers, above those of its callers. Only recursive functions and `alloca` use the stack pointer.

use ir::{Block, Class, Function, Inst, Kernel, MAX_LOCAL_BYTES, Op, Scope, Terminator};

use crate::liveness::live_out;
use crate::{CallGraph, Error, Result};

/// What a GPU must keep for each recursive call: the return address.
const LEAST_FRAME_BYTES: u32 = 8;

/// Defines each function's frame address, and has those that move the stack pointer put it back.
pub fn lay_out(Kernel { registers, functions, storage, stack, .. }: &mut Kernel) -> Result {
    let (graph, [pointer, charge]) = (CallGraph::new(functions), *stack);
    let aligned = |number: usize, start: u64| start.next_multiple_of(functions[number].frame.align.into());
    let (starts, fixed_bytes) = graph.stack(|number, start| match graph.is_recursive(number) {
        true => start,
        false => aligned(number, start) + u64::from(functions[number].frame.bytes),
    });
    if fixed_bytes > 2 * MAX_LOCAL_BYTES {
        return Err(Error::LocalMemory);
    }
    let starts: Vec<u64> =
        starts.into_iter().enumerate().map(|(number, start)| aligned(number, start)).collect();
    let uses_stack =
        (0..functions.len()).any(|number| graph.is_recursive(number) || functions[number].frame.allocates);
    let mut allowance: u32 = 0;
    for (number, Function { blocks, frame, frame_base, .. }) in functions.iter_mut().enumerate() {
        let origin = blocks[0].insts.first().map_or(blocks[0].origin, |inst| inst.origin);
        let copy = |to, from| Inst::new(Op::copy(Class::Word), &[to], &[from], origin);
        let mut prologue = Vec::new();
        if number == 0 && uses_stack {
            prologue.push(copy(pointer, registers.constant(Class::Word, fixed_bytes)));
            prologue.push(copy(charge, registers.constant(Class::Word, 0)));
        } else if graph.is_recursive(number) || frame.allocates {
            let saved =
                [pointer, charge].map(|linkage| (linkage, registers.create(Class::Word, Scope::Function)));
            prologue.extend(saved.map(|(linkage, saved)| copy(saved, linkage)));
            for block in blocks.iter_mut().filter(|block| matches!(block.terminator, Terminator::Return(_))) {
                block.insts.extend(saved.map(|(linkage, saved)| copy(linkage, saved)));
            }
        }
        prologue.push(if graph.is_recursive(number) {
            let cost = LEAST_FRAME_BYTES + frame.local_bytes;
            allowance = allowance.saturating_add(cost);
            let [size, cost] = [frame.bytes, cost].map(|bytes| registers.constant(Class::Word, bytes.into()));
            let push = Op::Push { align: frame.align };
            // An overflow is best explained at a call that recurses.
            let recurses = |block: &&Block| match &block.terminator {
                Terminator::Call(call) => graph.may_reenter(number, &call.callees),
                _ => false,
            };
            let origin = blocks.iter().find(recurses).map_or(origin, |block| block.origin);
            Inst::new(push, &[*frame_base, pointer, charge], &[size, cost, pointer, charge], origin)
        } else {
            copy(*frame_base, registers.constant(Class::Word, starts[number]))
        });
        blocks[0].insts.splice(..0, prologue);
    }
    (storage.local_bytes, storage.stack_allowance) = (fixed_bytes as u32, allowance);
    Ok(())
}

/// Has each call that may come back into its own function save the live registers.
pub fn spill(Kernel { registers, functions, .. }: &mut Kernel) -> Result {
    let graph = CallGraph::new(functions);
    for (caller, Function { blocks, .. }) in
        functions.iter_mut().enumerate().filter(|&(number, _)| graph.is_recursive(number))
    {
        for (number, mut live) in live_out(registers, blocks)?.into_iter().enumerate() {
            let Terminator::Call(call) = &blocks[number].terminator else { continue };
            if graph.may_reenter(caller, &call.callees) {
                let (next, origin) = (call.next.index(), blocks[number].origin);
                live.sort_by_key(|&reg| registers.class(reg) as usize);
                let [predicates, words, doubles] =
                    Class::ALL.map(|class| live.iter().filter(|&&reg| registers.class(reg) == class).count());
                blocks[number].insts.push(Inst::new(
                    Op::Spill { predicates, words, doubles },
                    &[],
                    &live,
                    origin,
                ));
                blocks[next]
                    .insts
                    .insert(0, Inst::new(Op::Reload { predicates, words, doubles }, &live, &[], origin));
            }
        }
    }
    Ok(())
}
