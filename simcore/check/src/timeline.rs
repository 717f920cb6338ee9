//! Orders launches and transfers by streams, events and the host's waits, with vector clocks over streams (manual,
//! 8.9.4).
//!
//! The order is decided when the work is queued, and not by when it happens to run. The host counts as one thread,
//! since its own synchronisation cannot be seen.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use launch::{StreamInfo, StreamKind};
use rustc_hash::FxHashMap;

use super::checked_kernel::CheckedGrid;
use super::history::{Epoch, Watermarks};
use super::{LazySite, Site};

/// Past this many tasks that the host has not waited for, the older half count as ordered before all others.
const MOST_TASKS: usize = 1 << 14;
/// The blocks of a larger launch would share serial numbers, if it ever got that far.
const MOST_SERIALS: u64 = 1 << 32;

/// A vector clock over streams. Each entry, sorted by stream, is the position up to which that stream's tasks are
/// covered.
#[derive(Clone, Default)]
pub struct StreamClock(Vec<(u64, u64)>);

impl StreamClock {
    fn covers(&self, task: &Task) -> bool {
        let found = self.0.binary_search_by_key(&task.stream.id, |&(stream, _)| stream);
        found.is_ok_and(|index| self.0[index].1 >= task.position)
    }

    fn include(&mut self, (stream, position): (u64, u64)) {
        match self.0.binary_search_by_key(&stream, |&(stream, _)| stream) {
            Ok(index) => self.0[index].1 = position.max(self.0[index].1),
            Err(index) => self.0.insert(index, (stream, position)),
        }
    }

    fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|&entry| self.include(entry));
    }
}

pub enum Work {
    Launch(CheckedGrid),
    /// A copy, a fill or a free, with the call that asked for it. What a kernel has asked for has none.
    Transfer(Option<LazySite>),
    /// The task is not checked, and so leaves no epochs.
    Unchecked,
}

pub struct Task {
    /// A launch has a serial number for each block, and any other task has one.
    pub serials: Range<u64>,
    pub stream: StreamInfo,
    /// The task's first serial number, or that of the kernel that launched it.
    position: u64,
    order: StreamClock,
    pub work: Work,
    has_started: AtomicBool,
    /// The tasks from this position on were queued after the host had waited for this one.
    seen_at: AtomicU64,
}

impl Task {
    pub fn start(&self) {
        self.has_started.store(true, Relaxed);
    }

    fn follows(&self, other: &Self) -> bool {
        other.stream.id == self.stream.id
            || other.seen_at.load(Relaxed) <= self.position
            || self.order.covers(other)
    }

    pub fn site(&self, epoch: Epoch) -> Site {
        match &self.work {
            Work::Launch(grid) => grid.site(epoch.stack, epoch.serial() - self.serials.start, epoch.thread()),
            Work::Transfer(Some(call_site)) => call_site(),
            _ => Site { call: Some("a kernel's call of the device runtime".into()), ..Site::default() },
        }
    }
}

#[derive(Default)]
struct ContextOrders {
    legacy: StreamClock,
    /// The join of the clocks of all blocking streams.
    blocking: StreamClock,
    all: StreamClock,
}

#[derive(Default)]
pub struct Timeline {
    /// The last serial number that is taken. 0 is that of no access.
    last: u64,
    /// The tasks are sorted by serial number. One that is not here happens before everything.
    tasks: Vec<Arc<Task>>,
    /// What the next task of each stream follows.
    tails: FxHashMap<u64, StreamClock>,
    contexts: FxHashMap<usize, ContextOrders>,
}

impl Timeline {
    /// Orders a stream after `other` and after what its kind implies, and returns its new clock.
    pub fn follow(&mut self, stream: StreamInfo, other: Option<&StreamClock>) -> StreamClock {
        let (context, tail) =
            (self.contexts.entry(stream.context).or_default(), self.tails.entry(stream.id).or_default());
        other.inspect(|other| tail.join(other));
        match stream.kind {
            StreamKind::Legacy => {
                tail.join(&std::mem::take(&mut context.blocking));
                context.legacy.clone_from(tail);
            }
            StreamKind::Blocking => {
                tail.join(&context.legacy);
                context.blocking.join(tail);
            }
            StreamKind::NonBlocking | StreamKind::Internal => {}
        }
        context.all.join(tail);
        tail.clone()
    }

    pub fn all_in(&self, context: usize) -> StreamClock {
        self.contexts.get(&context).map(|context| context.all.clone()).unwrap_or_default()
    }

    /// Adds a task. One that a kernel launches takes that kernel's place in the stream.
    pub(super) fn add(&mut self, stream: StreamInfo, parent: Option<&Task>, work: Work) -> Arc<Task> {
        if self.tasks.len() >= MOST_TASKS {
            self.tasks.drain(..MOST_TASKS / 2);
            self.prune();
        }
        let count = if let Work::Launch(grid) = &work { grid.blocks().min(MOST_SERIALS) } else { 1 };
        let serials = self.last + 1..self.last + 1 + count;
        self.last += count;
        let (position, order) = match parent {
            Some(parent) => (parent.position, parent.order.clone()),
            None => {
                (serials.start, self.follow(stream, Some(&StreamClock(vec![(stream.id, serials.start)]))))
            }
        };
        let (has_started, seen_at) = (AtomicBool::new(false), AtomicU64::new(u64::MAX));
        let task = Arc::new(Task { serials, stream, position, order, work, has_started, seen_at });
        self.tasks.push(Arc::clone(&task));
        task
    }

    pub fn host_synchronized(&mut self, order: &StreamClock) {
        let mut oldest_unseen = u64::MAX;
        for task in self.tasks.iter().filter(|task| task.seen_at.load(Relaxed) == u64::MAX) {
            if order.covers(task) {
                task.seen_at.store(self.last + 1, Relaxed);
            } else {
                oldest_unseen = oldest_unseen.min(task.position);
            }
        }
        self.forget(|task| task.seen_at.load(Relaxed) <= oldest_unseen.min(u64::MAX - 1));
    }

    /// Assumes that all started tasks happen before everything, for synchronisation that is not tracked.
    pub fn assume_started_ordered(&mut self) {
        self.forget(|task| task.has_started.load(Relaxed));
    }

    /// Assumes that what precedes `signaller` happens before everything, since another task has seen it write a flag.
    /// If that write was a release, the same holds for `signaller` itself.
    pub(super) fn assume_ordered_before(&mut self, signaller: &Task, released: bool) {
        let is_itself = |task: &Task| task.serials == signaller.serials;
        self.forget(|task| {
            if is_itself(task) { released } else { task.has_started.load(Relaxed) && signaller.follows(task) }
        });
    }

    fn forget(&mut self, fits: impl Fn(&Task) -> bool) {
        let before = self.tasks.len();
        self.tasks.retain(|task| !fits(task));
        if self.tasks.len() < before {
            self.prune();
        }
    }

    /// Drops the clocks' entries for forgotten tasks, so that streams that come and go leave nothing behind.
    fn prune(&mut self) {
        let oldest = self.tasks.iter().map(|task| task.position).min().unwrap_or(u64::MAX);
        let prune = |order: &mut StreamClock| {
            order.0.retain(|&(_, position)| position >= oldest);
            !order.0.is_empty()
        };
        self.tails.retain(|_, order| prune(order));
        self.contexts.retain(|_, orders| {
            [&mut orders.legacy, &mut orders.blocking, &mut orders.all].map(prune).contains(&true)
        });
    }

    pub(super) fn watermarks(&self, task: &Task) -> Watermarks {
        let own = task.serials.start;
        let earlier = || self.tasks.iter().take_while(|other| other.serials.start < own);
        let unordered =
            if self.tails.len() > 1 { earlier().find(|other| !task.follows(other)) } else { None };
        let [forgotten, preceding] =
            [earlier().next(), unordered].map(|first| first.map_or(own, |first| first.serials.start));
        Watermarks { forgotten, preceding, ..Watermarks::default() }
    }

    /// Gives the serial numbers of the task before this one in its stream, if that is a launch that the host has not waited for.
    pub(super) fn launch_before(&self, task: &Task) -> Option<Range<u64>> {
        let is_before = |other: &&Arc<Task>| {
            other.stream.id == task.stream.id && other.serials.start < task.serials.start
        };
        let other = self.tasks.iter().rev().find(is_before)?;
        (matches!(other.work, Work::Launch(_)) && other.seen_at.load(Relaxed) > task.position)
            .then(|| other.serials.clone())
    }

    pub(super) fn task_of(&self, serial: u64) -> Option<&Arc<Task>> {
        let index = self.tasks.partition_point(|task| task.serials.end <= serial);
        self.tasks.get(index).filter(|task| task.serials.contains(&serial))
    }

    /// Returns whether the task with this serial number precedes `task`, and a range of numbers with the same answer.
    pub(super) fn verdict(&self, serial: u64, task: &Task) -> (Range<u64>, bool) {
        let index = self.tasks.partition_point(|task| task.serials.end <= serial);
        match self.tasks.get(index) {
            Some(other) if other.serials.contains(&serial) => (other.serials.clone(), task.follows(other)),
            next => {
                let start = index.checked_sub(1).map_or(0, |previous| self.tasks[previous].serials.end);
                (start..next.map_or(self.last + 1, |next| next.serials.start), true)
            }
        }
    }
}

/// Caches the timeline's answers about which tasks precede the current one, for the length of a time slice.
#[derive(Default)]
pub struct OrderCache {
    recent: [(Range<u64>, bool); 4],
    next: usize,
}

impl OrderCache {
    #[inline(always)]
    pub fn precedes(&mut self, serial: u64, ask: impl FnOnce() -> (Range<u64>, bool)) -> bool {
        match self.recent.iter().find(|(serials, _)| serials.contains(&serial)) {
            Some(&(_, precedes)) => precedes,
            None => self.remember(ask()),
        }
    }

    #[cold]
    fn remember(&mut self, verdict: (Range<u64>, bool)) -> bool {
        self.next = (self.next + 1) % self.recent.len();
        self.recent[self.next] = verdict;
        self.recent[self.next].1
    }
}
