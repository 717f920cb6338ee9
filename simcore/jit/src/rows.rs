//! Turns scattered loads of four adjacent words, as an unrolled loop has them, into one load of each lane's row.
//!
//! The rows are read early, and only if the site's guard has passed. If it has not, each load still goes to the
//! interpreter's checks in its own turn.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::access::transpose;
use super::forecast::Memory;
use super::graph::{Graph, Kind, Value};
use super::site::{Piece, Sites};

/// A load of words, with its place in the order.
#[derive(Clone, Copy)]
struct Load {
    turn: usize,
    value: Value,
    piece: usize,
}

pub fn load_rows(g: &Graph, sites: &mut Sites) {
    let mut early: FxHashMap<usize, Vec<Value>> = FxHashMap::default();
    for loads in adjacent(g, sites) {
        let Piece { site, member, distance, start, ref lanes, .. } = sites.pieces[loads[0].piece];
        let lanes = lanes.clone();
        let row = |row: usize| {
            let lanes = lanes.iter().copied().skip(row).step_by(4).collect();
            sites.pieces.push(Piece { site, member, distance, start, bytes: 16, lanes, is_early: true });
            g.effect(Kind::Fetch(sites.pieces.len() - 1), &[])
        };
        let first_new = g.len();
        let words = transpose(g, &(0..4).map(row).collect::<SmallVec<[Value; 4]>>());
        let turn = loads.iter().fold(usize::MAX, |first, load| first.min(load.turn));
        early.entry(turn).or_default().extend((first_new..g.len()).map(|index| Value(index as u32)));
        for (load, word) in loads.into_iter().zip(words) {
            let node = &mut g.nodes().all[load.value.0 as usize];
            (node.kind, node.sources) = (Kind::Confirm(load.piece), [word][..].into());
        }
    }
    if !early.is_empty() {
        let order = &mut g.nodes().order;
        let with_early = |(turn, &value)| early.remove(&turn).into_iter().flatten().chain([value]);
        *order = order.iter().enumerate().flat_map(with_early).collect();
    }
}

/// The loads of each row, by their addresses. No store comes between them.
fn adjacent(g: &Graph, sites: &Sites) -> Vec<[Load; 4]> {
    let nodes = g.nodes();
    // By the stores before them, their site, their part and their offset.
    let (mut loads, mut stores) = (BTreeMap::new(), 0);
    for (turn, &value) in nodes.order.iter().enumerate() {
        match nodes.all[value.0 as usize].kind {
            Kind::Put(_) => stores += 1,
            Kind::Fetch(piece) => {
                let Piece { site, distance, start, bytes, ref lanes, .. } = sites.pieces[piece];
                let key = &sites.all[site].key;
                if bytes == 4 && key.pattern.is_none() && key.memory != Memory::Local {
                    let offset = distance + start as i64;
                    loads.insert(((stores, site, lanes[0]), offset), Load { turn, value, piece });
                }
            }
            _ => {}
        }
    }
    let mut rows = Vec::new();
    while let Some(((group, offset), first)) = loads.pop_first() {
        let rest = [4, 8, 12].map(|step| (group, offset + step));
        if let [Some(&second), Some(&third), Some(&fourth)] = rest.map(|key| loads.get(&key)) {
            rest.iter().for_each(|key| _ = loads.remove(key));
            rows.push([first, second, third, fourth]);
        }
    }
    rows
}
