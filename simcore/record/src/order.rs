//! Works out which tasks each task waits for, from streams and events alone, whatever happens to have ended already.

use std::collections::BTreeMap;

use launch::{StreamInfo, StreamKind};
use rustc_hash::FxHashMap;

/// The last task of each stream that something waits for, leaving out those that these wait for themselves.
#[derive(Clone, Default)]
pub struct Frontier(BTreeMap<u64, u64>);

impl Frontier {
    pub fn merge(&mut self, other: &Self) {
        for (&stream, &task) in &other.0 {
            self.0.entry(stream).and_modify(|last| *last = task.max(*last)).or_insert(task);
        }
    }
}

#[derive(Default)]
struct Streams {
    legacy: Frontier,
    /// The blocking streams that have been used since the legacy stream last was.
    blocking: FxHashMap<u64, Frontier>,
    others: FxHashMap<u64, Frontier>,
}

#[derive(Default)]
pub struct Order {
    by_context: FxHashMap<usize, Streams>,
    tasks: u64,
}

impl Order {
    /// Returns what new work in a stream waits for.
    pub fn frontier(&mut self, stream: StreamInfo) -> &mut Frontier {
        let Streams { legacy, blocking, others } = self.by_context.entry(stream.context).or_default();
        match stream.kind {
            StreamKind::Legacy => {
                blocking.drain().for_each(|(_, frontier)| legacy.merge(&frontier));
                legacy
            }
            StreamKind::Blocking => blocking.entry(stream.id).or_insert_with(|| legacy.clone()),
            StreamKind::NonBlocking | StreamKind::Internal => others.entry(stream.id).or_default(),
        }
    }

    pub fn follow_context(&mut self, stream: StreamInfo) {
        let Streams { legacy, blocking, others } = self.by_context.entry(stream.context).or_default();
        let mut all = legacy.clone();
        blocking.values().chain(others.values()).for_each(|frontier| all.merge(frontier));
        self.frontier(stream).merge(&all);
    }

    /// Gives a new task's id, and the tasks that it waits for. A kernel's child has no place of its own in the stream.
    pub fn add(&mut self, stream: StreamInfo, parent: Option<u64>) -> (u64, Vec<u64>) {
        let id = self.tasks;
        self.tasks += 1;
        if let Some(parent) = parent {
            return (id, vec![parent]);
        }
        let before = std::mem::replace(self.frontier(stream), Frontier([(stream.id, id)].into()));
        (id, before.0.into_values().collect())
    }
}
