//! Stream management: the calls that begin, query and end a capture.

use super::{Nodes, dependencies};
use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::capturing::{self, EdgeData, GLOBAL, RELAXED};
use crate::state::graph::{Graph, Node, capture};
use crate::state::stream::{self, Stream};

pub fn begin(stream: Handle<Stream>) -> Result {
    begin_v2(stream, GLOBAL)
}

pub fn begin_v2(stream: Handle<Stream>, mode: u32) -> Result {
    capture::begin(&*stream::resolve(stream)?, mode, None)
}

pub unsafe fn begin_into(
    stream: Handle<Stream>,
    graph: Handle<Graph>,
    after: Nodes,
    data: In<EdgeData>,
    count: usize,
    mode: u32,
) -> Result {
    let graph = graph.get()?;
    // SAFETY: the manual requires arrays of `count` elements.
    let nodes = unsafe { dependencies(&graph, after, data, count) }?;
    capture::begin(&*stream::resolve(stream)?, mode, Some((graph, nodes)))
}

pub fn end(stream: Handle<Stream>, graph: Out<Handle<Graph>>) -> Result {
    let stream = stream::resolve(stream)?;
    graph.set_optional(Handle::NULL);
    capture::end(&stream, !graph.is_null()).map(|made| graph.set_optional(made))
}

pub fn info_v3(
    stream: Handle<Stream>,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle<Graph>>,
    nodes: Out<*const Handle<Node>>,
    data: Out<*const EdgeData>,
    count: Out<usize>,
) -> Result {
    let stream = stream::resolve(stream)?;
    require(data.is_null() || !nodes.is_null())?;
    status.set(0)?;
    let Some(info) = capture::info(&stream)? else { return Ok(()) };
    id.set_optional(info.id);
    graph.set_optional(info.graph);
    if !nodes.is_null() && data.is_null() && info.has_edge_data {
        return Err(Error::LOSSY_QUERY);
    }
    nodes.set_optional(info.nodes);
    data.set_optional(info.edge_data);
    count.set_optional(info.count);
    status.set(1 + u32::from(info.is_invalid))
}

pub fn info_v2(
    stream: Handle<Stream>,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle<Graph>>,
    nodes: Out<*const Handle<Node>>,
    count: Out<usize>,
) -> Result {
    info_v3(stream, status, id, graph, nodes, Out::DECLINED, count)
}

pub fn info(stream: Handle<Stream>, status: Out<u32>, id: Out<u64>) -> Result {
    info_v2(stream, status, id, Out::DECLINED, Out::DECLINED, Out::DECLINED)
}

pub fn status(stream: Handle<Stream>, status: Out<u32>) -> Result {
    info(stream, status, Out::DECLINED)
}

pub unsafe fn update_dependencies_v2(
    stream: Handle<Stream>,
    after: Nodes,
    data: In<EdgeData>,
    count: usize,
    flags: u32,
) -> Result {
    const SET: u32 = 1;
    require(flags <= SET)?;
    let stream = stream::resolve(stream)?;
    // SAFETY: the manual requires arrays of `count` elements.
    capture::update_dependencies(&stream, flags == SET, |graph| unsafe {
        dependencies(graph, after, data, count)
    })
}

pub unsafe fn update_dependencies(stream: Handle<Stream>, after: Nodes, count: usize, flags: u32) -> Result {
    // SAFETY: the manual requires arrays of `count` elements.
    unsafe { update_dependencies_v2(stream, after, In::NULL, count, flags) }
}

pub fn exchange_mode(mode: Out<u32>) -> Result {
    driver()?;
    require(mode.get()? <= RELAXED)?;
    mode.set(capturing::MODE.replace(mode.get()?))
}
