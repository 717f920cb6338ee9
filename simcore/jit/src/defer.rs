//! Leaves to a fork the writes of registers that only a warp which departs there would see.

use rustc_hash::FxHashMap;

use super::graph::{Kind, Node, Nodes, Value};

/// A write is moved if exactly one fork lies between it and the next write to its place.
pub fn defer_writes(nodes: &mut Nodes) {
    // For each place: its latest write, and the fork that has followed that.
    let mut latest: FxHashMap<_, (Value, Option<Value>)> = FxHashMap::default();
    for &value in &nodes.order {
        match nodes.all[value.0 as usize].kind {
            Kind::Write(place) => {
                let Some((write, Some(fork))) = latest.insert(place, (value, None)) else { continue };
                let nothing = Node { kind: Kind::Splat(0), sources: Default::default() };
                let written = std::mem::replace(&mut nodes.all[write.0 as usize], nothing).sources[0];
                let raw = nodes.canonical_of.get(&written).copied();
                nodes.all[fork.0 as usize].sources.push(raw.unwrap_or(written));
                nodes.deferred.entry(fork).or_default().push((place, raw.is_some()));
            }
            Kind::Fork(_) => latest.retain(|_, (_, fork)| fork.replace(value).is_none()),
            Kind::Aside(_) => latest.clear(),
            _ => {}
        }
    }
}
