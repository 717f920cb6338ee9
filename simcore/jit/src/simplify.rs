//! Cleans a function up for a back end: removes dead writes and dead nodes, threads jumps, and finds the live variables.

use fixedbitset::FixedBitSet;

use crate::function::{Block, Exit, Function};
use crate::graph::{Kind, Value};

/// What a back end needs to know of a block.
pub struct Usage {
    /// The nodes to emit, in order.
    pub order: Vec<Value>,
    pub live_in: FixedBitSet,
}

/// Each round may find more that is dead.
const ROUNDS: usize = 2;

/// Gives an entry for each block. Those that nothing leads to are taken out of the function's order.
pub fn simplify(function: &mut Function, parts: usize) -> Vec<Usage> {
    let mut usages = find_usage(function, parts);
    for _ in 1..ROUNDS {
        for &number in &function.order {
            let live = live_out(function, &usages, number, parts);
            function.blocks[number].writes.retain(|(variable, _)| live.contains(variable.0 as usize));
        }
        usages = find_usage(function, parts);
    }
    let destination = |blocks: &[Block], mut number: usize| {
        // Every loop tests its fuel, so this ends.
        while let (Exit::Jump(next), true) =
            (blocks[number].exit, usages[number].order.is_empty() && blocks[number].writes.is_empty())
        {
            number = next;
        }
        number
    };
    for &number in &function.order {
        let to = |next| destination(&function.blocks, next);
        function.blocks[number].exit = match function.blocks[number].exit {
            Exit::Jump(next) => Exit::Jump(to(next)),
            Exit::Branch(condition, taken, otherwise) => Exit::Branch(condition, to(taken), to(otherwise)),
            Exit::Stop(point, next) => Exit::Stop(point, next.map(to)),
        };
    }
    function.entries.iter_mut().for_each(|entry| entry.block = destination(&function.blocks, entry.block));
    let mut is_reached = vec![false; function.blocks.len()];
    let mut pending: Vec<usize> = function.entries.iter().map(|entry| entry.block).collect();
    while let Some(number) = pending.pop() {
        if !std::mem::replace(&mut is_reached[number], true) {
            pending.extend(function.blocks[number].successors());
        }
    }
    function.order.retain(|&number| is_reached[number]);
    usages
}

pub fn live_out(function: &Function, usages: &[Usage], number: usize, parts: usize) -> FixedBitSet {
    let mut live = FixedBitSet::with_capacity(function.homes.len());
    function.blocks[number].successors().into_iter().for_each(|next| live.union_with(&usages[next].live_in));
    if let Exit::Stop(point, _) = function.blocks[number].exit {
        live.extend(function.variables_at(point, parts).map(|variable| variable.0 as usize));
    }
    live
}

fn find_usage(function: &Function, parts: usize) -> Vec<Usage> {
    let usage = |block: &Block| {
        let (order, mut live_in) = (needed_nodes(block), FixedBitSet::with_capacity(function.homes.len()));
        for value in &order {
            if let Kind::Variable(variable, _) = block.nodes.all[value.0 as usize].kind {
                live_in.insert(variable.0 as usize);
            }
        }
        Usage { order, live_in }
    };
    let mut usages: Vec<Usage> = function.blocks.iter().map(usage).collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &number in function.order.iter().rev() {
            let mut live = live_out(function, &usages, number, parts);
            function.blocks[number].writes.iter().for_each(|(variable, _)| live.remove(variable.0 as usize));
            has_changed |= !live.is_subset(&usages[number].live_in);
            usages[number].live_in.union_with(&live);
        }
    }
    usages
}

fn needed_nodes(block: &Block) -> Vec<Value> {
    let all = &block.nodes.all;
    let mut is_needed: Vec<bool> = all.iter().map(|node| node.kind.is_effect()).collect();
    block.writes.iter().for_each(|(_, value)| is_needed[value.0 as usize] = true);
    if let Exit::Branch(condition, ..) = block.exit {
        [condition.a, condition.b].into_iter().for_each(|value| is_needed[value.0 as usize] = true);
    }
    for index in (0..all.len()).rev() {
        if is_needed[index] {
            all[index].sources.iter().for_each(|source| is_needed[source.0 as usize] = true);
        }
    }
    (0..all.len() as u32).filter(|&index| is_needed[index as usize]).map(Value).collect()
}
