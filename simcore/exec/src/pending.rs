//! The asynchronous work of a cluster that has been issued and not waited for.
//!
//! It is done as late as the manual allows, at its wait, so that a missing wait gives a wrong result. An observer is
//! told of a copy when it is issued, and reports a missing wait itself.

use std::collections::VecDeque;

use ir::{Groups, Origin, RANK_SHIFT, Space, Use};

use super::context::{Context, Flow};
use super::thread::{Address, Thread};

const MOST_THREADS: usize = 1024;

pub trait Work: FnOnce(&mut Thread<'_, '_>) -> Flow + Send + 'static {}

impl<F: FnOnce(&mut Thread<'_, '_>) -> Flow + Send + 'static> Work for F {}

enum Action {
    /// `cp.async` is too frequent for an allocation each time.
    Copy {
        to: u64,
        from: u64,
        read: u8,
        size: u8,
    },
    Other(Box<dyn Work>),
}

struct Operation {
    action: Action,
    origin: Origin,
}

#[derive(Default)]
struct Queue {
    /// Each has the number of its group.
    operations: VecDeque<(u64, Operation)>,
    /// How many operations have left the queue.
    done: u64,
    committed: u64,
}

/// An operation whose end an mbarrier tracks.
struct Tracked {
    /// The barrier's shared address, with the rank of its block.
    barrier: u32,
    rank: u32,
    thread: u32,
    operation: Operation,
}

#[derive(Default)]
pub struct Pending {
    /// By the rank of a block, and then by thread and by [`Groups`].
    queues: Vec<Vec<[Queue; 3]>>,
    tracked: Vec<Tracked>,
}

impl Pending {
    #[inline(always)]
    pub fn was_never_used(&self) -> bool {
        self.queues.is_empty() && self.tracked.is_empty()
    }
}

impl Operation {
    fn run(self, context: &mut Context<'_>, thread: u32) -> Flow {
        let thread = &mut Thread { context, index: thread, origin: self.origin };
        let result = match self.action {
            Action::Other(work) => work(thread),
            Action::Copy { to, from, read, size } => {
                let (to, from) = (
                    Address { space: Space::Shared, generic: to },
                    Address { space: Space::Global, generic: from },
                );
                thread.copy_now(to, from, read.into(), size.into())
            }
        };
        result.map_err(|mut trap| {
            trap.origin.get_or_insert(self.origin);
            trap
        })
    }
}

impl Thread<'_, '_> {
    /// Whether copies are done at their waits, and not at once.
    pub fn defers_copies(&self) -> bool {
        self.context.events.is_none()
    }

    fn groups(&mut self, groups: Groups) -> &mut Queue {
        let (rank, thread) = (self.context.rank as usize, self.index as usize % MOST_THREADS);
        let blocks = &mut self.context.pending.queues;
        blocks.resize_with(blocks.len().max(rank + 1), Vec::new);
        let threads = &mut blocks[rank];
        threads.resize_with(threads.len().max(thread + 1), Default::default);
        &mut threads[thread][groups as usize]
    }

    fn enqueue(&mut self, groups: Groups, action: Action) {
        let origin = self.origin;
        let queue = self.groups(groups);
        queue.operations.push_back((queue.committed, Operation { action, origin }));
    }

    fn copy_now(&mut self, to: Address, from: Address, read: usize, size: usize) -> Flow {
        let source = self.span(from, read, size, Use::Read)?;
        let target = self.span(to, size, size, Use::Write)?;
        self.copy(target, source);
        Ok(())
    }

    /// `cp.async`: copies `read` bytes, and clears the rest of `size`, which is at most 16.
    pub fn copy_later(&mut self, to: Address, from: Address, read: usize, size: usize) -> Flow {
        if !self.defers_copies() {
            return self.copy_now(to, from, read, size);
        }
        self.span(from, read, size, Use::Read)?;
        self.span(to, size, size, Use::Write)?.spoil(0..size);
        self.enqueue(
            Groups::Copies,
            Action::Copy { to: to.generic, from: from.generic, read: read as u8, size: size as u8 },
        );
        Ok(())
    }

    /// Adds work to the thread's open group.
    pub fn later(&mut self, groups: Groups, work: impl Work) -> Flow {
        if groups != Groups::Products && !self.defers_copies() {
            return work(self);
        }
        self.enqueue(groups, Action::Other(Box::new(work)));
        Ok(())
    }

    pub fn commit(&mut self, groups: Groups) {
        self.groups(groups).committed += 1;
    }

    fn finish_while(&mut self, groups: Groups, is_due: impl Fn(&Queue, u64) -> bool) -> Flow {
        loop {
            let queue = self.groups(groups);
            if !queue.operations.front().is_some_and(|&(group, _)| is_due(queue, group)) {
                return Ok(());
            }
            queue.done += 1;
            let (_, operation) = queue.operations.pop_front().expect("it has a front");
            operation.run(self.context, self.index)?;
        }
    }

    /// Does the work of all committed groups but the newest.
    pub fn wait(&mut self, groups: Groups, newest_left: u64) -> Flow {
        self.finish_while(groups, |queue, group| queue.committed - group > newest_left)
    }

    /// Work that does the thread's `cp.async` operations so far, whether or not they are committed.
    pub fn copies_so_far(&mut self) -> impl Work + use<> {
        let queue = self.groups(Groups::Copies);
        let issued = queue.done + queue.operations.len() as u64;
        move |thread: &mut Thread| thread.finish_while(Groups::Copies, |queue, _| queue.done < issued)
    }

    fn barrier_key(&self, barrier: Address) -> u32 {
        let unnamed_rank = if self.context.peers.is_empty() { self.context.rank << RANK_SHIFT } else { 0 };
        barrier.generic as u32 | unnamed_rank
    }

    /// Has work done when something needs the mbarrier's phase to end.
    pub fn before_barrier(&mut self, barrier: Address, work: impl Work) -> Flow {
        if !self.defers_copies() {
            return work(self);
        }
        self.shared_object(barrier, 8, 8)?;
        let (barrier, operation) = (
            self.barrier_key(barrier),
            Operation { action: Action::Other(Box::new(work)), origin: self.origin },
        );
        self.context.pending.tracked.push(Tracked {
            barrier,
            rank: self.context.rank,
            thread: self.index,
            operation,
        });
        self.advance();
        Ok(())
    }

    /// Does the work that the mbarrier tracks, and tells whether there was any.
    pub fn finish_for(&mut self, barrier: Address) -> Flow<bool> {
        let barrier = self.barrier_key(barrier);
        self.context.finish_tracked(|tracked| tracked.barrier == barrier)
    }
}

impl Context<'_> {
    fn finish_tracked(&mut self, is_due: impl Fn(&Tracked) -> bool) -> Flow<bool> {
        let due: Vec<Tracked> = self.pending.tracked.extract_if(.., |tracked| is_due(tracked)).collect();
        let had_work = !due.is_empty();
        due.into_iter().try_for_each(|tracked| tracked.operation.run(self, tracked.thread))?;
        Ok(had_work)
    }

    /// Does what others could still see of the work that needs this block, whose threads have all exited.
    #[inline(never)]
    pub(super) fn finish_pending(&mut self) -> Flow {
        let rank = self.rank;
        self.finish_tracked(|tracked| tracked.rank == rank || tracked.barrier >> RANK_SHIFT == rank)?;
        let threads = self.pending.queues.get(rank as usize).map_or(0, Vec::len);
        for index in 0..threads as u32 {
            let mut thread = Thread { context: self, index, origin: Origin::default() };
            thread.finish_while(Groups::BulkCopies, |_, _| true)?;
            thread.groups(Groups::Copies).operations.clear();
            thread.groups(Groups::Products).operations.clear();
        }
        Ok(())
    }
}
