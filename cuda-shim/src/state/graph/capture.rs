//! Stream capture: turns the work of capturing streams into the nodes of a graph.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use simcore::device as sim;

use super::operation::Operation;
use super::{Graph, Node};
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::state::capturing::{self, Capture, Dependency, EdgeData};
use crate::state::stream::Stream;

/// The graph that each capture builds, by the capture's id.
static TARGETS: Mutex<BTreeMap<u64, Target>> = Mutex::new(BTreeMap::new());

struct Target {
    graph: Arc<Graph>,
    /// Whether the graph was made for the capture.
    owns_graph: bool,
    /// The arrays of dependencies that the program was last given for each member of the capture.
    published: BTreeMap<usize, (Vec<Handle<Node>>, Vec<EdgeData>)>,
}

/// What `cuStreamGetCaptureInfo` reports. The arrays stay valid until the stream's dependencies change.
pub struct Info {
    pub id: u64,
    pub is_invalid: bool,
    pub graph: Handle<Graph>,
    pub nodes: *const Handle<Node>,
    pub edge_data: *const EdgeData,
    pub count: usize,
    /// Whether any edge has data other than the default.
    pub has_edge_data: bool,
}

fn with_target<T>(capture: &Capture, action: impl FnOnce(&mut Target) -> T) -> T {
    action(TARGETS.lock().get_mut(&capture.id).expect("a capture has its target until it is closed"))
}

fn graph_of(capture: &Capture) -> Arc<Graph> {
    with_target(capture, |target| Arc::clone(&target.graph))
}

/// Begins a capture into the given graph, after the given nodes, or else into a new graph.
pub fn begin(stream: &Stream, mode: u32, given: Option<(Arc<Graph>, Vec<Dependency>)>) -> Result {
    capturing::begin(&stream.sim, mode, |id| {
        let owns_graph = given.is_none();
        let (graph, dependencies) = given.unwrap_or_else(|| (Graph::register(Handle::NULL), Vec::new()));
        if std::mem::replace(&mut graph.state.lock().is_capturing, true) {
            return Err(Error::ILLEGAL_STATE);
        }
        TARGETS.lock().insert(id, Target { graph, owns_graph, published: BTreeMap::new() });
        Ok(dependencies)
    })
}

/// Makes a node of a stream's work if the stream is capturing, and returns whether it is.
pub fn capture(stream: &Stream, make: impl FnOnce() -> Result<Operation>) -> Result<bool> {
    let added = capturing::with_member(&stream.sim, |capture, index| {
        let (_, number) = graph_of(capture).add(make()?, capture.members[index].dependencies.clone())?;
        capture.members[index].dependencies = vec![(number, EdgeData::default())];
        Ok(())
    });
    added.map(|added| added.is_some())
}

/// Adds to what the stream's next node depends on, or replaces it. `find` is given the capture's graph.
pub fn update_dependencies(
    stream: &Stream,
    replaces: bool,
    find: impl FnOnce(&Graph) -> Result<Vec<Dependency>>,
) -> Result {
    let updated = capturing::with_member(&stream.sim, |capture, index| {
        let dependencies = find(&graph_of(capture))?;
        if replaces {
            capture.members[index].dependencies.clear();
        }
        capture.members[index].depend_on(&dependencies);
        Ok(())
    });
    updated?.ok_or(Error::ILLEGAL_STATE)
}

/// Describes the stream's capture, if it is capturing.
pub fn info(stream: &Stream) -> Result<Option<Info>> {
    capturing::inspect(&stream.sim, |capture, index| {
        let graph = graph_of(capture);
        let latest = graph.state.lock().named(&capture.members[index].dependencies).into_iter().unzip();
        with_target(capture, |target| {
            let published = target.published.entry(index).or_default();
            if *published != latest {
                *published = latest;
            }
            let (nodes, data) = published;
            Info {
                id: capture.id,
                is_invalid: capture.is_invalid,
                graph: graph.handle,
                nodes: nodes.as_ptr(),
                edge_data: data.as_ptr(),
                count: nodes.len(),
                has_edge_data: data.iter().any(|data| *data != EdgeData::default()),
            }
        })
    })
}

/// Ends a capture and returns its graph. A graph that was made for it is destroyed unless it `is_wanted`.
pub fn end(stream: &Stream, is_wanted: bool) -> Result<Handle<Graph>> {
    let capture = capturing::end(&stream.sim)?;
    let graph = graph_of(&capture);
    let ended = capture.check().and_then(|()| {
        is_joined(&capture, &graph).then_some(graph.handle).ok_or(Error::STREAM_CAPTURE_UNJOINED)
    });
    close(&capture, ended.is_ok() && is_wanted);
    ended
}

/// Ends the captures that began in streams that are going away.
pub fn abandon(is_going: impl Fn(&sim::Stream) -> bool) {
    capturing::end_where(is_going).iter().for_each(|capture| close(capture, false));
}

fn close(capture: &Capture, keeps_graph: bool) {
    let Some(Target { graph, owns_graph, .. }) = TARGETS.lock().remove(&capture.id) else { return };
    graph.state.lock().is_capturing = false;
    if !keeps_graph && owns_graph {
        graph.dispose();
    }
}

/// Whether the first stream's work comes after that of all the others.
fn is_joined(capture: &Capture, graph: &Graph) -> bool {
    let (state, mut reached) = (graph.state.lock(), BTreeSet::new());
    let mut pending = capture.members[0].dependencies.clone();
    while let Some((number, _)) = pending.pop() {
        if let Some(entry) = state.nodes.get(&number).filter(|_| reached.insert(number)) {
            pending.extend(&entry.dependencies);
        }
    }
    capture.members.iter().flat_map(|member| &member.dependencies).all(|(number, _)| reached.contains(number))
}
