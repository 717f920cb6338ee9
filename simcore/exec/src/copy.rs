//! Asynchronous and bulk copies (manual, 9.7.9.13 and 25). `pending` keeps each until its wait.

use std::sync::Arc;

use ir::{Delivery, Groups, Pointer, Update, Use, bits};

use crate::atomic::{Updater, updater};
use crate::program::Handler;
use crate::thread::{Address, Thread, each_thread};
use crate::{Event, FaultKind, Flow, MbarrierUse, mbarrier};

/// What the addresses and the size of a bulk copy are multiples of.
const BULK_ALIGN: usize = 16;

pub fn commit(groups: Groups) -> Box<dyn Handler> {
    each_thread(move |thread, _| {
        thread.commit(groups);
        Ok(0)
    })
}

/// A wait for the reads of bulk copies does their writes too.
pub fn wait(groups: Groups, newest_left: u64) -> Box<dyn Handler> {
    each_thread(move |thread, _| thread.wait(groups, newest_left).map(|()| 0))
}

pub fn small(to: Pointer, from: Pointer, size: usize, may_ignore: bool) -> Box<dyn Handler> {
    each_thread(move |thread, sources| {
        let read =
            if may_ignore { size * usize::from(sources[2] == 0) } else { size.min(sources[2] as usize) };
        thread.copy_later(Address::of(to, sources[0]), Address::of(from, sources[1]), read, size).map(|()| 0)
    })
}

/// Calls `spoil` at once for each destination, and `copy` when the barrier needs the bytes that it returns.
/// `sources` start with the two of the delivery.
pub fn deliver(
    delivery: Delivery,
    thread: &mut Thread,
    sources: &[u64],
    to: Address,
    spoil: impl Fn(&mut Thread, Address) -> Flow,
    copy: impl Fn(&mut Thread, Address) -> Flow<usize> + Clone + Send + 'static,
) -> Flow<u64> {
    let mut send = |to, barrier: Address| {
        thread.log(Event::Mbarrier(barrier.generic, MbarrierUse::Expect));
        if thread.defers_copies() {
            spoil(thread, to)?;
        }
        let copy = copy.clone();
        thread.before_barrier(barrier, move |thread: &mut Thread| {
            let bytes = copy(thread, to)?;
            mbarrier::complete(thread, barrier, bytes).map(drop)
        })
    };
    let barrier = Address::of(delivery.barrier, sources[0]);
    if delivery.multicast {
        let mut ranks = bits((sources[1] as u16).into()).map(|rank| rank as u32);
        let signalled = |rank: u32| if delivery.paired { rank & !1 | barrier.rank() & 1 } else { rank };
        ranks.try_for_each(|rank| send(to.in_block(rank), barrier.in_block(signalled(rank))))?;
    } else {
        send(to, barrier)?;
    }
    Ok(0)
}

fn bulk_size(thread: &Thread, size: u64, unit: usize) -> Flow<usize> {
    if (size as usize).is_multiple_of(unit) && size <= 1 << 24 {
        return Ok(size as usize);
    }
    let message =
        format!("a bulk operation's size must be a multiple of {unit} that fits shared memory, not {size}");
    Err(thread.fault(FaultKind::IllegalInstruction, message))
}

/// The bytes that the mask leaves out of each 16 are not accessed, and so may be outside the allocation or another's.
fn masked_copy(thread: &mut Thread, to: Address, from: Address, size: u64, mask: u16) -> Flow<()> {
    let size = bulk_size(thread, size, BULK_ALIGN)?;
    let is_chosen = |at: &usize| mask >> (at % BULK_ALIGN) & 1 != 0;
    let mut end = 0;
    while let Some(start) = (end..size).find(is_chosen) {
        end = (start..size).find(|at| !is_chosen(at)).unwrap_or(size);
        let mut span = |base: Address, usage| match base.generic.is_multiple_of(BULK_ALIGN as u64) {
            true => thread.span(base.plus(start as u64), end - start, 1, usage),
            false => thread.span(base, size, BULK_ALIGN, usage),
        };
        let (target, source) = (span(to, Use::Write)?, span(from, Use::Read)?);
        thread.copy(target, source);
    }
    Ok(())
}

/// A bulk copy or reduction of one thread.
#[derive(Clone)]
struct Bulk {
    from: Address,
    size: u64,
    /// Up to 15 bytes at each end may be outside the allocation, and are not read.
    ignored: [u64; 2],
    reduction: Option<Arc<dyn Updater>>,
}

impl Bulk {
    /// Returns the number of bytes.
    fn copy(&self, thread: &mut Thread, to: Address) -> Flow<usize> {
        let (from, size) = (self.from, bulk_size(thread, self.size, BULK_ALIGN)?);
        let usage = if self.reduction.is_some() { Use::Atomic } else { Use::Write };
        let target = thread.span(to, size, BULK_ALIGN, usage)?;
        let [left, right] = self.ignored.map(|ignored| size.min(ignored as usize % BULK_ALIGN));
        let align = if from.generic.is_multiple_of(BULK_ALIGN as u64) { 1 } else { BULK_ALIGN };
        let source =
            thread.span(from.plus(left as u64), size.saturating_sub(left + right), align, Use::Read)?;
        match &self.reduction {
            Some(update) => {
                let mut bytes = vec![0; size];
                source.read(0, &mut bytes);
                target.reduce(&bytes, &**update);
            }
            None => thread.copy(target.after(left), source),
        }
        Ok(size)
    }
}

pub fn bulk_load(
    to: Pointer,
    from: Pointer,
    reduction: Option<Update>,
    delivery: Delivery,
) -> Box<dyn Handler> {
    let reduction: Option<Arc<dyn Updater>> = reduction.map(|update| updater(update).into());
    each_thread(move |thread, sources| {
        let bulk = Bulk {
            from: Address::of(from, sources[1]),
            size: sources[2],
            ignored: [sources[3], sources[4]],
            reduction: reduction.clone(),
        };
        let spoil = |thread: &mut Thread, to| {
            let size = if reduction.is_none() { bulk_size(thread, sources[2], BULK_ALIGN)? } else { 0 };
            thread.span(to, size, BULK_ALIGN, Use::Write).map(|target| target.spoil(0..size))
        };
        deliver(delivery, thread, &sources[5..], Address::of(to, sources[0]), spoil, move |thread, to| {
            bulk.copy(thread, to)
        })
    })
}

pub fn bulk_store(to: Pointer, from: Pointer, reduction: Option<Update>) -> Box<dyn Handler> {
    let reduction: Option<Arc<dyn Updater>> = reduction.map(|update| updater(update).into());
    each_thread(move |thread, sources| {
        let (target, mask) = (Address::of(to, sources[0]), sources[3] as u16);
        let bulk = Bulk {
            from: Address::of(from, sources[1]),
            size: sources[2],
            ignored: [0; 2],
            reduction: reduction.clone(),
        };
        let work = move |thread: &mut Thread| match mask {
            u16::MAX => bulk.copy(thread, target).map(drop),
            _ => masked_copy(thread, target, bulk.from, bulk.size, mask),
        };
        thread.later(Groups::BulkCopies, work).map(|()| 0)
    })
}

pub fn clear(to: Pointer) -> Box<dyn Handler> {
    each_thread(move |thread, sources| {
        let size = bulk_size(thread, sources[1], 8)?;
        thread.shared_span(Address::of(to, sources[0]), size, 8)?.clear_from(0);
        Ok(0)
    })
}
