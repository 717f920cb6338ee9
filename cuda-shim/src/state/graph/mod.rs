//! Graphs and the nodes in them. What a node does is in `operation`.

pub mod allocation;
pub mod capture;
pub mod condition;
pub mod exec;
pub mod operation;
pub mod plan;
pub mod update;
pub mod user_object;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use condition::Condition;
use operation::Operation;
use parking_lot::Mutex;
use user_object::References;

use super::capturing::{Dependency, EdgeData};
use crate::error::{Error, Result, require};
use crate::handle::{Handle, object};

pub struct Graph {
    pub handle: Handle<Graph>,
    pub id: u32,
    pub state: Mutex<State>,
}
object!(Graph, Error::INVALID_VALUE);

pub struct Node {
    pub graph: Handle<Graph>,
    pub number: u32,
}
object!(Node, Error::INVALID_VALUE);

pub struct State {
    /// The nodes by their numbers, which count in the order of their creation.
    pub nodes: BTreeMap<u32, Entry>,
    next_number: u32,
    /// The graph of the node that owns it.
    pub parent: Handle<Graph>,
    pub conditions: Vec<Arc<Condition>>,
    pub references: References,
    /// Whether it has allocation or free nodes, which forbid cloning and removing.
    pub has_memory_nodes: bool,
    /// The id of its latest executable graph, or 0. A graph with memory nodes may have only one at a time.
    instance: u32,
    pub is_capturing: bool,
}

#[derive(Clone)]
pub struct Entry {
    pub handle: Handle<Node>,
    pub operation: Operation,
    pub dependencies: Vec<Dependency>,
    /// The node that this is a clone of.
    pub original: Handle<Node>,
}

/// Graphs and executable graphs count together.
pub fn next_id() -> u32 {
    static IDS: AtomicU32 = AtomicU32::new(1);
    IDS.fetch_add(1, Relaxed)
}

impl Graph {
    pub fn register(parent: Handle<Graph>) -> Arc<Self> {
        let state = Mutex::new(State {
            nodes: BTreeMap::new(),
            next_number: 0,
            parent,
            conditions: Vec::new(),
            references: References::default(),
            has_memory_nodes: false,
            instance: 0,
            is_capturing: false,
        });
        Handle::create(|handle| Self { handle, id: next_id(), state }).1
    }

    /// Makes its handles stale, and those of the graphs that it owns.
    pub fn dispose(&self) {
        _ = self.handle.remove();
        let nodes = std::mem::take(&mut self.state.lock().nodes);
        nodes.values().for_each(Entry::dispose);
    }

    /// This graph and the graphs that own it, from the innermost.
    pub fn ancestors(self: &Arc<Self>) -> impl Iterator<Item = Arc<Self>> + use<> {
        std::iter::successors(Some(Arc::clone(self)), |graph| graph.state.lock().parent.get().ok())
    }

    pub fn number_of(&self, node: Handle<Node>) -> Result<u32> {
        let node = node.get()?;
        require(node.graph == self.handle).map(|()| node.number)
    }

    pub fn add(
        self: &Arc<Self>,
        operation: Operation,
        dependencies: Vec<Dependency>,
    ) -> Result<(Handle<Node>, u32)> {
        operation.admit_to(self)?;
        let mut state = self.state.lock();
        let number = state.next_number;
        let handle = Handle::new(Node { graph: self.handle, number });
        state.next_number += 1;
        state.has_memory_nodes |= operation.is_about_memory();
        state.nodes.insert(number, Entry { handle, operation, dependencies, original: Handle::NULL });
        Ok((handle, number))
    }

    pub fn entries(&self) -> Vec<(u32, Entry)> {
        self.state.lock().nodes.iter().map(|(&number, entry)| (number, entry.clone())).collect()
    }

    fn can_be_cloned(&self) -> bool {
        self.entries().iter().all(|(_, entry)| match &entry.operation {
            Operation::Child(child) => child.can_be_cloned(),
            other => !other.is_about_memory() && other.graphs().is_empty(),
        })
    }

    pub fn duplicate(&self, parent: Handle<Graph>) -> Result<Arc<Self>> {
        if !self.can_be_cloned() {
            return Err(Error::NOT_SUPPORTED);
        }
        let (clone, mut nodes) = (Self::register(parent), BTreeMap::new());
        for (number, mut entry) in self.entries() {
            if let Operation::Child(child) = &mut entry.operation {
                *child = child.duplicate(clone.handle)?;
            }
            let handle = Handle::new(Node { graph: clone.handle, number });
            nodes.insert(number, Entry { handle, original: entry.handle, ..entry });
        }
        let (from, mut to) = (self.state.lock(), clone.state.lock());
        (to.nodes, to.next_number, to.references) = (nodes, from.next_number, from.references.clone());
        drop(to);
        Ok(clone)
    }

    /// The graph's edges, each as the node before, the node after, and its data.
    pub fn edges(&self) -> Vec<(Handle<Node>, Handle<Node>, EdgeData)> {
        let nodes = &self.state.lock().nodes;
        let into = |entry: &Entry| -> Vec<_> {
            let edge = |&(number, data): &Dependency| Some((nodes.get(&number)?.handle, entry.handle, data));
            entry.dependencies.iter().filter_map(edge).collect()
        };
        nodes.values().flat_map(into).collect()
    }
}

impl Entry {
    pub fn dispose(&self) {
        _ = self.handle.remove();
        self.operation.graphs().iter().for_each(|graph| graph.dispose());
    }
}

impl Handle<Node> {
    pub fn graph(self) -> Result<Arc<Graph>> {
        self.get()?.graph.get()
    }

    pub fn with_entry<T>(self, action: impl FnOnce(&mut Entry) -> Result<T>) -> Result<T> {
        let (number, graph) = (self.get()?.number, self.graph()?);
        action(graph.state.lock().nodes.get_mut(&number).ok_or(Error::INVALID_VALUE)?)
    }

    pub fn operation(self) -> Result<Operation> {
        self.with_entry(|entry| Ok(entry.operation.clone()))
    }
}

impl State {
    pub fn named(&self, dependencies: &[Dependency]) -> Vec<(Handle<Node>, EdgeData)> {
        dependencies
            .iter()
            .filter_map(|(number, data)| Some((self.nodes.get(number)?.handle, *data)))
            .collect()
    }
}
