//! Orders the nodes of a block by list scheduling, so that the host has other work while it waits for a result.
//!
//! A warp has few parts, so one instruction after another would make long chains. While many values are live, it prefers the nodes
//! that free registers instead (Goodman and Hsu, 1988).

use smallvec::SmallVec;

use crate::graph::{Kind, Nodes, Value};
use crate::vector::Op::*;

/// No node moves ahead of more than this many others.
const WINDOW: usize = 192;
/// The host is taken to start this many nodes in a cycle.
const ISSUE_WIDTH: u32 = 3;
/// A shorter block fits in the host's own scheduler.
const SHORTEST: usize = 48;

/// Gives a rough number of cycles.
fn latency(kind: Kind) -> u32 {
    match kind {
        Kind::Apply(DivF32 | DivF64 | SqrtF32 | SqrtF64, _) | Kind::Gather(_) => 14,
        Kind::Apply(Add32 | Add64 | Sub32 | Sub64 | And | AndNot | Or | Xor | Select, _) => 2,
        Kind::Apply(..) | Kind::CompareHalves(..) | Kind::Broadcast(_) | Kind::Load(..) => 4,
        _ => 1,
    }
}

/// Whether it emits no code, and takes no register until it is read.
fn is_leaf(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Splat(_)
            | Kind::Table(_)
            | Kind::Number(_)
            | Kind::Base(_)
            | Kind::Variable(..)
            | Kind::Stable(..)
    )
}

/// `results` are read after the block, and the host has `registers` for vectors.
pub fn schedule(
    nodes: &Nodes,
    order: &mut Vec<Value>,
    results: impl Iterator<Item = Value>,
    registers: usize,
) {
    let node = |value: Value| &nodes.all[value.0 as usize];
    let (leaves, work): (Vec<Value>, Vec<Value>) =
        order.iter().partition(|&&value| is_leaf(node(value).kind));
    if work.len() < SHORTEST {
        return;
    }
    // These four are by the number of a node. The nodes that touch memory each wait for the one before.
    let mut users = vec![SmallVec::<[u32; 4]>::new(); nodes.all.len()];
    let (mut awaited, mut reads, mut ready_at) =
        (vec![0; nodes.all.len()], vec![0; nodes.all.len()], vec![0; nodes.all.len()]);
    let mut last_ordered = None;
    for (position, &value) in (0..).zip(&work) {
        let sources = node(value).sources.iter().copied().filter(|&source| !is_leaf(node(source).kind));
        let is_ordered =
            node(value).kind.is_effect() || matches!(node(value).kind, Kind::Load(..) | Kind::Gather(_));
        for earlier in sources.chain(is_ordered.then(|| last_ordered.replace(value)).flatten()) {
            users[earlier.0 as usize].push(position);
            awaited[value.0 as usize] += 1;
        }
        node(value).sources.iter().for_each(|source| reads[source.0 as usize] += 1);
    }
    results.for_each(|result| reads[result.0 as usize] += 1);
    let takes_register = |value: Value| {
        !node(value).kind.is_scalar() && !node(value).kind.is_effect() && !is_leaf(node(value).kind)
    };
    let mut ready: Vec<u32> = (0..)
        .zip(&work)
        .filter(|(_, value)| awaited[value.0 as usize] == 0)
        .map(|(position, _)| position)
        .collect();
    // It is sorted from the last position to the first.
    ready.reverse();
    let (mut live, mut time) = (0, 0);
    *order = leaves;
    while let Some(&first) = ready.last() {
        let growth = |value: Value| {
            let freed = node(value)
                .sources
                .iter()
                .filter(|&&source| takes_register(source) && reads[source.0 as usize] == 1);
            isize::from(takes_register(value)) - freed.count() as isize
        };
        let candidates = ready
            .iter()
            .enumerate()
            .rev()
            .take_while(|&(_, &position)| position < first + WINDOW as u32)
            .take(16);
        // Scalars have few registers, and so stay in order.
        let candidates =
            candidates.filter(|&(_, &position)| position == first || takes_register(work[position as usize]));
        let cost = |&(_, &position): &(usize, &u32)| match work[position as usize] {
            value if live >= 2 * registers as isize / 3 => growth(value).clamp(0, 1) as u32,
            value => u32::max(ready_at[value.0 as usize], time),
        };
        let (index, _) = candidates.min_by_key(cost).expect("the first is a candidate");
        let value = work[ready.remove(index) as usize];
        live += growth(value);
        time = time.max(ready_at[value.0 as usize]) + 1;
        node(value).sources.iter().for_each(|source| reads[source.0 as usize] -= 1);
        for &position in &users[value.0 as usize] {
            let user = work[position as usize];
            let delay =
                if node(user).sources.contains(&value) { ISSUE_WIDTH * latency(node(value).kind) } else { 0 };
            ready_at[user.0 as usize] = u32::max(ready_at[user.0 as usize], time + delay);
            awaited[user.0 as usize] -= 1;
            if awaited[user.0 as usize] == 0 {
                ready.insert(ready.partition_point(|&other| other > position), position);
            }
        }
        order.push(value);
    }
}
