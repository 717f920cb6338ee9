//! Reorders a region's arithmetic so that chains which do not depend on each other take turns.
//!
//! The host overlaps only the few dozen operations that wait in its own scheduler.

use std::collections::VecDeque;

use super::graph::{Kind, Node, Nodes, Value};

/// How far ahead a node may be taken from.
const WINDOW: usize = 160;
/// In turns, of which the host has two in a cycle.
const SLOW: u32 = 8;
const FAST: u32 = 2;
/// For constants, and the scratch vectors.
const SPARE_REGISTERS: usize = 5;
/// Loads are always ready, so they must leave more for the arithmetic that they feed.
const SPARE_FOR_LOADS: usize = 5;

/// It has no code of its own.
fn is_free(node: &Node) -> bool {
    matches!(node.kind, Kind::Splat(_) | Kind::Table(_))
}

/// All other nodes touch memory, and keep their order.
fn is_arithmetic(node: &Node) -> bool {
    matches!(node.kind, Kind::Apply(..) | Kind::MendRsqrt | Kind::Pack | Kind::Leader(_))
}

fn takes_register(node: &Node) -> bool {
    is_arithmetic(node) || matches!(node.kind, Kind::Fetch(_) | Kind::Confirm(_))
}

/// Takes the first node whose sources are ready, so long as the `registers` suffice.
pub fn interleave(nodes: &mut Nodes, registers: usize) {
    let Nodes { all, order, .. } = nodes;
    let node = |value: Value| &all[value.0 as usize];
    let (mut uses, mut ready) = (vec![0u32; all.len()], vec![u32::MAX; all.len()]);
    order.iter().flat_map(|&value| &node(value).sources).for_each(|source| uses[source.0 as usize] += 1);
    let mut pending: VecDeque<Value> = order.extract_if(.., |value| !is_free(node(*value))).collect();
    order.iter().for_each(|value| ready[value.0 as usize] = 0);

    let is_fetch = |value: &&Value| matches!(node(**value).kind, Kind::Fetch(_));
    let (mut now, mut live, mut next_fetch) = (0, 0, None);
    while !pending.is_empty() {
        let start = |value: Value| node(value).sources.iter().map(|source| ready[source.0 as usize]).max();
        let frees = |value: Value| {
            node(value)
                .sources
                .iter()
                .any(|&source| uses[source.0 as usize] == 1 && takes_register(node(source)))
        };
        let (mut best, mut has_passed_memory) =
            (next_fetch.map_or((u32::MAX, 0), |index| (now, index)), false);
        for (index, &value) in pending.iter().enumerate().take(WINDOW) {
            if best.0 == now {
                break;
            } else if !is_arithmetic(node(value)) && std::mem::replace(&mut has_passed_memory, true) {
                continue;
            }
            let start = start(value).unwrap_or(0).max(now);
            let taken = || match is_fetch(&&value) {
                true => pending.range(index..).take_while(is_fetch).count() + SPARE_FOR_LOADS,
                false => usize::from(takes_register(node(value)) && !frees(value)),
            };
            if start < best.0 && (index == 0 || taken() == 0 || live + taken() + SPARE_REGISTERS <= registers)
            {
                best = (start, index);
            }
        }
        let value = pending.remove(best.1).expect("the first node can always go");
        // Loads that follow each other stay together, since they can share a test.
        next_fetch = (is_fetch(&&value) && pending.get(best.1).filter(is_fetch).is_some()).then_some(best.1);
        order.push(value);
        now = best.0 + u32::from(is_arithmetic(node(value)));
        ready[value.0 as usize] = match node(value).kind {
            Kind::Apply(op, _) if op.is_slow() => best.0 + SLOW,
            _ => best.0 + FAST,
        };
        live += usize::from(takes_register(node(value)) && uses[value.0 as usize] > 0);
        for &source in &node(value).sources {
            uses[source.0 as usize] -= 1;
            live -= usize::from(uses[source.0 as usize] == 0 && takes_register(node(source)));
        }
    }
}
