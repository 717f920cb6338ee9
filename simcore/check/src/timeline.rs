//! Orders launches and transfers by streams, events and the host's waits, with vector clocks over streams (manual,
//! 8.9.4).
//!
//! The order is decided when the work is queued, and not by when it happens to run. The host has one clock, since its threads'
//! own synchronisation cannot be seen.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use launch::{StreamInfo, StreamKind};
use rustc_hash::FxHashMap;

use super::checked_kernel::CheckedGrid;
use super::clock::Clock;
use super::history::{Epoch, Watermarks};
use super::{LazySite, Site};

/// Past this many tasks that the host has not waited for, the oldest counts as ordered before all others.
const MOST_TASKS: usize = 1 << 14;
/// The blocks of a larger launch would share serial numbers, if it ever got that far.
const MOST_SERIALS: u64 = 1 << 32;

/// A task's place in its stream. A stream is cut into segments, each named by its first task's serial number, so that the entries
/// that a clock no longer needs are its lowest.
#[derive(Clone, Copy, Default)]
struct Place {
    segment: u64,
    time: u32,
}

/// A vector clock over the segments of streams. Clocks share what they have in common, so a long chain of streams costs each a
/// logarithm.
#[derive(Clone, Default)]
pub struct StreamClock {
    segments: Clock,
    /// It covers all the tasks whose serial numbers are below this.
    covers_below: u64,
}

impl StreamClock {
    fn covers(&self, task: &Task) -> bool {
        task.serials.start < self.covers_below
            || self
                .segments
                .block_clock(task.place.segment)
                .is_some_and(|segment| segment.all >= task.place.time)
    }

    fn join(&mut self, other: &Self) {
        self.segments.join(&other.segments);
        self.covers_below = self.covers_below.max(other.covers_below);
    }
}

pub enum Work {
    Launch(CheckedGrid),
    /// A copy, a fill or a free, with the call that asked for it. What a kernel has asked for has none.
    Transfer(Option<LazySite>),
    /// A synchronous copy from pageable memory to a device, which may go on after its call.
    Staged(LazySite),
    /// The task is not checked, and so leaves no epochs.
    Unchecked,
}

pub struct Task {
    /// A launch has a serial number for each block, and any other task has one.
    pub serials: Range<u64>,
    pub stream: StreamInfo,
    /// The task's first serial number, or that of the kernel that launched it.
    position: u64,
    place: Place,
    /// What precedes the task.
    pub(crate) order: StreamClock,
    pub work: Work,
    has_started: AtomicBool,
    /// Whether a thread has done something by which it could wait for the host or for another task.
    pub(crate) has_polled: AtomicBool,
    /// Whether the host has seen a flag that the task wrote.
    pub(crate) has_signalled: AtomicBool,
    /// The tasks from this position on were queued after the host had waited for this one and all before it.
    seen_at: AtomicU64,
}

impl Task {
    pub fn start(&self) {
        self.has_started.store(true, Relaxed);
    }

    /// Returns whether a kernel that polls may now be waiting for something outside its launch.
    pub fn may_wait(&self) -> bool {
        !matches!(self.work, Work::Launch(_)) || self.has_polled.load(Relaxed)
    }

    /// Returns a clock that covers the task and what precedes it.
    pub(crate) fn end(&self) -> StreamClock {
        let mut end = self.order.clone();
        end.segments.join(&Clock::of_block(self.place.segment, self.place.time));
        end
    }

    fn follows(&self, other: &Self) -> bool {
        other.stream.id == self.stream.id || self.order.covers(other)
    }

    pub(crate) fn is_staged(&self) -> bool {
        matches!(self.work, Work::Staged(_))
    }

    pub fn site(&self, epoch: Epoch) -> Site {
        match &self.work {
            Work::Launch(grid) if !epoch.has_thread() => grid.checked.site(epoch.stack),
            Work::Launch(grid) => grid.site(epoch.stack, epoch.serial() - self.serials.start, epoch.thread()),
            Work::Transfer(Some(call_site)) | Work::Staged(call_site) => call_site(),
            _ => Site { call: Some("a kernel's call of the device runtime".into()), ..Site::default() },
        }
    }

    /// Returns where the host made the launch.
    pub fn launch_site(&self) -> Option<Site> {
        let Work::Launch(grid) = &self.work else { return None };
        Some(grid.call.as_ref()?().with_action("launched"))
    }

    /// Returns the same only for Python code. A framework's kernel has many callers, and its name says little.
    pub fn python_launch_site(&self) -> Option<Site> {
        self.launch_site().filter(Site::is_python)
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
struct Tail {
    /// What the stream's next task follows.
    order: StreamClock,
    /// The place of its last task.
    last: Place,
}

#[derive(Default)]
pub struct Timeline {
    /// The last serial number that is taken. 0 is that of no access.
    last: u64,
    /// The tasks are sorted by serial number. One that is not here happens before everything.
    tasks: VecDeque<Arc<Task>>,
    /// What the host has waited for.
    host: StreamClock,
    tails: FxHashMap<u64, Tail>,
    contexts: FxHashMap<usize, ContextOrders>,
    /// How many more changes there may be before the clocks are pruned.
    until_pruning: usize,
}

impl Timeline {
    /// Orders a stream after `other` and after what its kind implies, and returns its new clock.
    pub fn follow(&mut self, stream: StreamInfo, other: Option<&StreamClock>) -> StreamClock {
        self.prune_if_due();
        let (context, tail) = (
            self.contexts.entry(stream.context).or_default(),
            &mut self.tails.entry(stream.id).or_default().order,
        );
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

    /// Returns the index of the first task that a clock does not cover, and raises the clock's bound to there.
    fn first_uncovered(&self, order: &mut StreamClock) -> usize {
        let known = self.tasks.partition_point(|task| task.serials.start < order.covers_below);
        let index = known + self.tasks.range(known..).take_while(|task| order.covers(task)).count();
        order.covers_below = self.tasks.get(index).map_or(self.last + 1, |task| task.serials.start);
        index
    }

    /// Adds a task. One that a kernel launches takes that kernel's place in the stream.
    pub(super) fn add(&mut self, stream: StreamInfo, parent: Option<&Task>, work: Work) -> Arc<Task> {
        if self.tasks.len() >= MOST_TASKS {
            self.tasks.pop_front().inspect(|task| task.seen_at.store(0, Relaxed));
        }
        let count = if let Work::Launch(grid) = &work { grid.blocks().min(MOST_SERIALS) } else { 1 };
        let (serials, host) = (self.last + 1..self.last + 1 + count, self.host.clone());
        let mut order = parent.map_or_else(|| self.follow(stream, Some(&host)), Task::end);
        self.first_uncovered(&mut order);
        let oldest = self.tasks.front().map_or(serials.start, |task| task.serials.start);
        let (position, place) = match (parent, self.tails.get(&stream.id).map(|tail| tail.last)) {
            (Some(parent), _) => (parent.position, parent.place),
            (None, Some(last)) if last.segment >= oldest => {
                (serials.start, Place { time: last.time + 1, ..last })
            }
            (None, _) => (serials.start, Place { segment: serials.start, time: 1 }),
        };
        let (has_started, has_polled, has_signalled) = Default::default();
        let seen_at = AtomicU64::new(u64::MAX);
        let task = Arc::new(Task {
            serials,
            stream,
            position,
            place,
            order,
            work,
            has_started,
            has_polled,
            has_signalled,
            seen_at,
        });
        self.last += count;
        self.tasks.push_back(Arc::clone(&task));
        if parent.is_none() {
            self.follow(stream, Some(&task.end()));
            self.tails.entry(stream.id).or_default().last = place;
        }
        task
    }

    /// Returns whether a wait for this clock would tell the host anything.
    pub fn is_news_to_host(&self, order: &StreamClock) -> bool {
        let mut joined = order.segments.clone();
        joined.forget_before(self.tasks.front().map_or(u64::MAX, |task| task.place.segment));
        joined.join(&self.host.segments);
        !joined.is(&self.host.segments)
    }

    pub(super) fn host_synchronized(&mut self, order: &StreamClock) {
        let mut host = std::mem::take(&mut self.host);
        host.join(order);
        let seen = self.first_uncovered(&mut host);
        self.host = host;
        let newly_seen =
            self.tasks.range(..seen).rev().take_while(|task| task.seen_at.load(Relaxed) == u64::MAX);
        newly_seen.for_each(|task| task.seen_at.store(self.last + 1, Relaxed));
        // A task that was queued before the wait may have yet to run.
        let oldest_unseen = self.tasks.get(seen).map_or(u64::MAX - 1, |task| task.position);
        while self.tasks.pop_front_if(|task| task.seen_at.load(Relaxed) <= oldest_unseen).is_some() {}
        if self.tasks.is_empty() {
            (self.host, self.tails, self.contexts) = Default::default();
        }
    }

    pub(super) fn is_seen_by_host(&self, task: &Task) -> bool {
        task.seen_at.load(Relaxed) != u64::MAX || self.host.covers(task)
    }

    /// Assumes that all started tasks happen before everything, for synchronisation that is not tracked. Returns whether there
    /// were any.
    pub(super) fn assume_started_ordered(&mut self) -> bool {
        self.forget(|task| task.has_started.load(Relaxed))
    }

    /// Assumes that what precedes `signaller` happens before everything, since another task has seen it write a flag.
    /// If that write was a release, the same holds for `signaller` itself.
    pub(super) fn assume_ordered_before(&mut self, signaller: &Task, released: bool) {
        let is_itself = |task: &Task| task.serials == signaller.serials;
        self.forget(|task| {
            if is_itself(task) { released } else { task.has_started.load(Relaxed) && signaller.follows(task) }
        });
    }

    fn forget(&mut self, fits: impl Fn(&Task) -> bool) -> bool {
        let before = self.tasks.len();
        self.tasks.retain(|task| {
            let is_forgotten = fits(task);
            if is_forgotten {
                task.seen_at.store(0, Relaxed);
            }
            !is_forgotten
        });
        self.tasks.len() < before
    }

    /// Drops the clocks' entries for forgotten tasks, so that streams that come and go leave nothing behind.
    fn prune_if_due(&mut self) {
        if let Some(left) = self.until_pruning.checked_sub(1) {
            self.until_pruning = left;
            return;
        }
        let oldest = self.tasks.iter().map(|task| task.place.segment).min().unwrap_or(u64::MAX);
        let prune = |order: &mut StreamClock| {
            order.segments.forget_before(oldest);
            !order.segments.is_empty()
        };
        prune(&mut self.host);
        self.tails.retain(|_, tail| prune(&mut tail.order));
        self.contexts.retain(|_, orders| {
            [&mut orders.legacy, &mut orders.blocking, &mut orders.all].map(prune).contains(&true)
        });
        self.until_pruning = 64 + self.tasks.len() + self.tails.len();
    }

    pub(super) fn watermarks(&self, task: &Task) -> Watermarks {
        let own = task.serials.start;
        let forgotten = self.tasks.front().map_or(own, |first| first.serials.start.min(own));
        Watermarks {
            forgotten,
            preceding: task.order.covers_below.clamp(forgotten, own),
            ..Watermarks::default()
        }
    }

    /// Gives the serial numbers of the task before this one in its stream, if that is a launch that the host has not waited for.
    pub(super) fn launch_before(&self, task: &Task) -> Option<Range<u64>> {
        let is_before = |other: &&Arc<Task>| {
            other.stream.id == task.stream.id && other.serials.start < task.serials.start
        };
        let other = self.tasks.iter().rev().find(is_before)?;
        (matches!(other.work, Work::Launch(_)) && !self.is_seen_by_host(other)).then(|| other.serials.clone())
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
