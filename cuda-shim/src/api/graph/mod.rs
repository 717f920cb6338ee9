//! Graph management: creating, cloning and destroying graphs.

pub mod allocation;
pub mod capture;
pub mod conditional;
pub mod dot;
pub mod exec;
pub mod node;
pub mod parameters;
pub mod topology;
pub mod user_object;

use std::collections::BTreeSet;

use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::capturing::{Dependency, EdgeData};
use crate::state::graph::{Graph, Node};

pub type Nodes<'a> = In<'a, Handle<Node>>;

/// Reads a list of `count` distinct nodes of `graph`, with the data of their edges.
///
/// # Safety
/// `nodes` and `data` must each be null or have `count` elements.
unsafe fn dependencies(
    graph: &Graph,
    nodes: Nodes,
    data: In<EdgeData>,
    count: usize,
) -> Result<Vec<Dependency>> {
    let mut seen = BTreeSet::new();
    let dependency = |(index, &node)| {
        // SAFETY: the caller promises that the array is long enough.
        let dependency = (graph.number_of(node)?, unsafe { edge_data(data, index) }?);
        require(seen.insert(dependency)).map(|()| dependency)
    };
    // SAFETY: the caller promises that the array is long enough.
    unsafe { nodes.slice(count) }?.iter().enumerate().map(dependency).collect()
}

/// # Safety
/// `data` must be null, or have more than `index` elements.
unsafe fn edge_data(data: In<EdgeData>, index: usize) -> Result<EdgeData> {
    // SAFETY: the caller promises that the array is long enough.
    let data = if data.is_null() { EdgeData::default() } else { unsafe { data.at(index) }? };
    require(matches!(data, [0..=2, 0, 0 | 1, 0, 0, 0, 0, 0])).map(|()| data)
}

pub fn create(graph: Out<Handle<Graph>>, flags: u32) -> Result {
    driver()?;
    require(flags == 0)?;
    graph.set_with(|| Ok(Graph::register(Handle::NULL).handle))
}

pub fn destroy(graph: Handle<Graph>) -> Result {
    let graph = graph.get()?;
    let (parent, is_capturing) = {
        let state = graph.state.lock();
        (state.parent, state.is_capturing)
    };
    require(parent.is_null())?;
    if is_capturing {
        return Err(Error::ILLEGAL_STATE);
    }
    graph.dispose();
    Ok(())
}

pub fn clone(clone: Out<Handle<Graph>>, graph: Handle<Graph>) -> Result {
    clone.set_with(|| Ok(graph.get()?.duplicate(Handle::NULL)?.handle))
}

pub fn find_in_clone(found: Out<Handle<Node>>, original: Handle<Node>, clone: Handle<Graph>) -> Result {
    let (number, clone) = (original.get()?.number, clone.get()?);
    let entry = clone.state.lock().nodes.get(&number).map(|entry| (entry.original, entry.handle));
    found.set(entry.filter(|entry| entry.0 == original).ok_or(Error::INVALID_VALUE)?.1)
}

pub fn id(graph: Handle<Graph>, id: Out<u32>) -> Result {
    id.set(graph.get()?.id)
}

pub fn containing(node: Handle<Node>, graph: Out<Handle<Graph>>) -> Result {
    graph.set(node.get()?.graph)
}

pub fn local_id(node: Handle<Node>, id: Out<u32>) -> Result {
    id.set(node.get()?.number)
}

pub fn tools_id(node: Handle<Node>, id: Out<u64>) -> Result {
    id.set(u64::from(node.graph()?.id) << 32 | u64::from(node.get()?.number))
}
