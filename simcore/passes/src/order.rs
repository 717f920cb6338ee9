//! Numbers a function's blocks so that always running the lowest one makes diverged lanes meet again.
//!
//! That takes a topological order in which each loop is contiguous and has one back edge, in its last block: lanes
//! that finish an iteration early wait there for the rest. Loops are the nested strongly connected components
//! (Bourdoncle's weak topological order), which works for irreducible control flow too.

use ir::{Block, BlockId, Terminator};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::{Error, Result};

/// Each level is another pass over the blocks inside it.
const MAX_LOOP_DEPTH: usize = 256;

/// The strongly connected components of a graph, each after all those that lead to it.
pub fn components(nodes: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(nodes, 2 * nodes);
    for _ in 0..nodes {
        graph.add_node(());
    }
    graph.extend_with_edges(edges.map(|(from, to)| (from as u32, to as u32)));
    let components = petgraph::algo::kosaraju_scc(&graph).into_iter().rev();
    components.map(|nodes| nodes.into_iter().map(NodeIndex::index).collect()).collect()
}

pub fn run(kernel: &mut ir::Kernel) -> Result {
    kernel.functions.iter_mut().try_for_each(|function| arrange(&mut function.blocks))
}

/// It also drops the blocks that nothing reaches, and joins those that always follow each other.
fn arrange(blocks: &mut Vec<Block>) -> Result {
    join_chains(blocks);
    enum Task {
        /// Blocks, and the number of loops around them.
        Split(Vec<BlockId>, usize),
        Place(BlockId),
    }
    let mut order = Vec::new();
    let mut tasks = vec![Task::Split(reachable(blocks), 0)];
    while let Some(task) = tasks.pop() {
        let (members, depth) = match task {
            Task::Place(block) => {
                order.push(block);
                continue;
            }
            Task::Split(_, depth) if depth > MAX_LOOP_DEPTH => {
                let message = format!("its loops are nested more than {MAX_LOOP_DEPTH} deep");
                return Err(Error::TooLarge(message));
            }
            Task::Split(members, depth) => (members, depth),
        };
        for mut component in split(blocks, &members).into_iter().rev() {
            // Members stay in the order of discovery, so the first is where the loop is entered.
            let header = component[0];
            if component.len() == 1 && !blocks[header.index()].terminator.successors().contains(&header) {
                tasks.push(Task::Place(header));
                continue;
            }
            let latch = BlockId(blocks.len() as u32);
            let mut origin = blocks[header.index()].origin;
            for block in &component {
                let block = &mut blocks[block.index()];
                if block.terminator.successors().contains(&header) {
                    origin = block.origin;
                    block.terminator.retarget(|target| if target == header { latch } else { target });
                }
            }
            blocks.push(Block::new(Terminator::Loop(header), origin));
            component.remove(0);
            tasks.extend([Task::Place(latch), Task::Split(component, depth + 1), Task::Place(header)]);
        }
    }

    let mut numbers = vec![BlockId(0); blocks.len()];
    for (number, block) in (0..).zip(&order) {
        numbers[block.index()] = BlockId(number);
    }
    *blocks = order.iter().map(|&block| take(blocks, block)).collect();
    for block in blocks {
        block.terminator.retarget(|target| numbers[target.index()]);
    }
    Ok(())
}

fn take(blocks: &mut [Block], block: BlockId) -> Block {
    let block = &mut blocks[block.index()];
    std::mem::replace(block, Block::new(Terminator::Exit, block.origin))
}

/// The components among some blocks, in topological order. Each keeps the order of `members`.
fn split(blocks: &[Block], members: &[BlockId]) -> Vec<Vec<BlockId>> {
    let positions: FxHashMap<u32, usize> =
        members.iter().enumerate().map(|(position, block)| (block.0, position)).collect();
    let edges = members.iter().enumerate().flat_map(|(from, block)| {
        let successors = blocks[block.index()].terminator.successors().into_iter();
        successors.filter_map(|target| positions.get(&target.0)).map(move |&to| (from, to))
    });
    let mut components = components(members.len(), edges);
    components.iter_mut().for_each(|component| component.sort_unstable());
    components
        .into_iter()
        .map(|component| component.into_iter().map(|position| members[position]).collect())
        .collect()
}

/// The blocks that the entry reaches, each after one that leads to it.
fn reachable(blocks: &[Block]) -> Vec<BlockId> {
    let mut seen = vec![false; blocks.len()];
    let (mut found, mut pending) = (Vec::new(), vec![BlockId(0)]);
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut seen[block.index()], true) {
            found.push(block);
            pending.extend(blocks[block.index()].terminator.successors());
        }
    }
    found
}

/// Debug builds have a label on nearly every line.
fn join_chains(blocks: &mut [Block]) {
    let reachable = reachable(blocks);
    let mut entries = vec![0; blocks.len()];
    for target in reachable.iter().flat_map(|block| blocks[block.index()].terminator.successors()) {
        entries[target.index()] += 1;
    }
    for block in reachable {
        while let Terminator::Jump(next) = blocks[block.index()].terminator
            && entries[next.index()] == 1
            && next != block
        {
            let mut next = take(blocks, next);
            let block = &mut blocks[block.index()];
            block.insts.append(&mut next.insts);
            (block.terminator, block.origin, block.weight) =
                (next.terminator, next.origin, block.weight + next.weight);
        }
    }
}
