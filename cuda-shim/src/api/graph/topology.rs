//! Listing a graph's nodes and edges, and changing its edges.

use std::collections::BTreeSet;

use super::{Nodes, edge_data};
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::capturing::EdgeData;
use crate::state::graph::{Entry, Graph, Node};

/// Fills arrays whose capacity is `count`, with zeros past the items, and sets that to the number given. With no
/// array, it is the number that there are.
fn give_list<T: Copy>(
    items: &[T],
    wanted: bool,
    count: Out<usize>,
    mut give: impl FnMut(usize, Option<T>) -> Result,
) -> Result {
    if !wanted {
        return count.set(items.len());
    }
    let capacity = count.get()?;
    (0..capacity).try_for_each(|index| give(index, items.get(index).copied()))?;
    count.set(capacity.min(items.len()))
}

/// # Safety
/// `out` must be null, or have more than `index` elements.
unsafe fn give_edge_data(out: Out<EdgeData>, index: usize, data: EdgeData) -> Result {
    match out.is_null() {
        // SAFETY: the caller promises that the array is long enough.
        false => unsafe { out.offset(index) }?.set(data),
        true if data == EdgeData::default() => Ok(()),
        true => Err(Error::LOSSY_QUERY),
    }
}

/// # Safety
/// Each array must be null, or have room for as many elements as `count` holds.
unsafe fn give_nodes(
    items: &[(Handle<Node>, EdgeData)],
    nodes: Out<Handle<Node>>,
    data: Out<EdgeData>,
    count: Out<usize>,
) -> Result {
    require(data.is_null() || !nodes.is_null())?;
    give_list(items, !nodes.is_null(), count, |index, item| {
        let (node, edge) = item.unwrap_or((Handle::NULL, EdgeData::default()));
        // SAFETY: `give_list` stays below the capacity.
        unsafe { nodes.offset(index)?.set(node).and(give_edge_data(data, index, edge)) }
    })
}

/// # Safety
/// Each array must be null, or have room for as many elements as `count` holds.
unsafe fn list_nodes(
    graph: Handle<Graph>,
    out: Out<Handle<Node>>,
    count: Out<usize>,
    wanted: fn(&Entry) -> bool,
) -> Result {
    let graph = graph.get()?;
    let nodes: Vec<_> = graph
        .state
        .lock()
        .nodes
        .values()
        .filter(|entry| wanted(entry))
        .map(|entry| (entry.handle, [0; 8]))
        .collect();
    // SAFETY: the caller promises that the array is long enough.
    unsafe { give_nodes(&nodes, out, Out::DECLINED, count) }
}

pub unsafe fn nodes(graph: Handle<Graph>, nodes: Out<Handle<Node>>, count: Out<usize>) -> Result {
    // SAFETY: the manual requires each array to have room for as many elements as `count` holds.
    unsafe { list_nodes(graph, nodes, count, |_| true) }
}

pub unsafe fn roots(graph: Handle<Graph>, nodes: Out<Handle<Node>>, count: Out<usize>) -> Result {
    // SAFETY: the manual requires each array to have room for as many elements as `count` holds.
    unsafe { list_nodes(graph, nodes, count, |entry| entry.dependencies.is_empty()) }
}

pub unsafe fn edges_v2(
    graph: Handle<Graph>,
    from: Out<Handle<Node>>,
    to: Out<Handle<Node>>,
    data: Out<EdgeData>,
    count: Out<usize>,
) -> Result {
    require(from.is_null() == to.is_null() && (data.is_null() || !to.is_null()))?;
    give_list(&graph.get()?.edges(), !to.is_null(), count, |index, edge| {
        let edge = edge.unwrap_or((Handle::NULL, Handle::NULL, EdgeData::default()));
        // SAFETY: `give_list` stays below the capacity, which the manual requires of each array.
        unsafe {
            from.offset(index)?
                .set(edge.0)
                .and(to.offset(index)?.set(edge.1))
                .and(give_edge_data(data, index, edge.2))
        }
    })
}

pub unsafe fn edges(
    graph: Handle<Graph>,
    from: Out<Handle<Node>>,
    to: Out<Handle<Node>>,
    count: Out<usize>,
) -> Result {
    // SAFETY: the manual requires each array to have room for as many elements as `count` holds.
    unsafe { edges_v2(graph, from, to, Out::DECLINED, count) }
}

pub unsafe fn dependencies_v2(
    node: Handle<Node>,
    nodes: Out<Handle<Node>>,
    data: Out<EdgeData>,
    count: Out<usize>,
) -> Result {
    let (graph, numbers) = (node.graph()?, node.with_entry(|entry| Ok(entry.dependencies.clone()))?);
    // SAFETY: the manual requires each array to have room for as many elements as `count` holds.
    unsafe { give_nodes(&graph.state.lock().named(&numbers), nodes, data, count) }
}

pub unsafe fn dependencies(node: Handle<Node>, nodes: Out<Handle<Node>>, count: Out<usize>) -> Result {
    // SAFETY: the manual requires each array to have room for as many elements as `count` holds.
    unsafe { dependencies_v2(node, nodes, Out::DECLINED, count) }
}

pub unsafe fn dependents_v2(
    node: Handle<Node>,
    nodes: Out<Handle<Node>>,
    data: Out<EdgeData>,
    count: Out<usize>,
) -> Result {
    let edges = node.graph()?.edges().into_iter().filter(|edge| edge.0 == node);
    // SAFETY: the manual requires each array to have room for as many elements as `count` holds.
    unsafe { give_nodes(&edges.map(|(_, to, data)| (to, data)).collect::<Vec<_>>(), nodes, data, count) }
}

pub unsafe fn dependents(node: Handle<Node>, nodes: Out<Handle<Node>>, count: Out<usize>) -> Result {
    // SAFETY: the manual requires each array to have room for as many elements as `count` holds.
    unsafe { dependents_v2(node, nodes, Out::DECLINED, count) }
}

/// Adds or removes all the edges, or none.
///
/// # Safety
/// Each array must be null, or have `count` elements.
unsafe fn change_edges(
    graph: Handle<Graph>,
    [from, to]: [Nodes; 2],
    data: In<EdgeData>,
    count: usize,
    add: bool,
) -> Result {
    let (graph, mut edges) = (graph.get()?, Vec::new());
    for index in 0..count {
        // SAFETY: the caller promises `count` elements in each array.
        let (from, to, data) = unsafe { (from.at(index), to.at(index), edge_data(data, index)) };
        edges.push((graph.number_of(to?)?, (graph.number_of(from?)?, data?)));
    }
    let (mut state, mut seen) = (graph.state.lock(), BTreeSet::new());
    require(add || count == 0 || !state.has_memory_nodes)?;
    for edge @ (to, from) in &edges {
        let exists = state.nodes.get(to).ok_or(Error::INVALID_VALUE)?.dependencies.contains(from);
        require(exists != add && *to != from.0 && seen.insert(edge))?;
    }
    for (to, from) in &edges {
        state.nodes.entry(*to).and_modify(|entry| match add {
            true => entry.dependencies.push(*from),
            false => entry.dependencies.retain(|other| other != from),
        });
    }
    Ok(())
}

pub unsafe fn add_edges_v2(
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    data: In<EdgeData>,
    count: usize,
) -> Result {
    // SAFETY: the manual requires arrays of `count` elements.
    unsafe { change_edges(graph, [from, to], data, count, true) }
}

pub unsafe fn add_edges(graph: Handle<Graph>, from: Nodes, to: Nodes, count: usize) -> Result {
    // SAFETY: the manual requires arrays of `count` elements.
    unsafe { add_edges_v2(graph, from, to, In::NULL, count) }
}

pub unsafe fn remove_edges_v2(
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    data: In<EdgeData>,
    count: usize,
) -> Result {
    // SAFETY: the manual requires arrays of `count` elements.
    unsafe { change_edges(graph, [from, to], data, count, false) }
}

pub unsafe fn remove_edges(graph: Handle<Graph>, from: Nodes, to: Nodes, count: usize) -> Result {
    // SAFETY: the manual requires arrays of `count` elements.
    unsafe { remove_edges_v2(graph, from, to, In::NULL, count) }
}

pub fn destroy_node(node: Handle<Node>) -> Result {
    let (number, graph) = (node.get()?.number, node.graph()?);
    let mut state = graph.state.lock();
    require(!state.has_memory_nodes)?;
    let entry = state.nodes.remove(&number).ok_or(Error::INVALID_VALUE)?;
    state.nodes.values_mut().for_each(|other| other.dependencies.retain(|&(from, _)| from != number));
    drop(state);
    entry.dispose();
    Ok(())
}
