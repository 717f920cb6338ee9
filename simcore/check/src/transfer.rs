//! Checks the copies, fills and frees that streams do.

use std::sync::Arc;

use ir::{ThreadScope, Use};
use launch::StreamInfo;
use memory::{self, Buffer, Memory, Region, grouped};

use super::checked_kernel::StackId;
use super::history::{Agent, Epoch, HappensBefore, History, Verdict};
use super::race::{Race, verb};
use super::shadow::pieces;
use super::timeline::{OrderCache, Work};
use super::{Check, Checker, Finding, Kind, Task};
use crate::annotations;
use crate::explain::WithProvenance;

/// A transfer that has its place in the timeline.
pub struct CheckedTransfer {
    checker: Arc<Checker>,
    task: Arc<Task>,
}

struct TaskOrder<'a> {
    transfer: &'a CheckedTransfer,
    order_cache: OrderCache,
}

impl HappensBefore for TaskOrder<'_> {
    #[inline(always)]
    fn follows(&mut self, _: Epoch, earlier: Epoch) -> bool {
        let CheckedTransfer { checker, task } = self.transfer;
        self.order_cache.precedes(earlier.serial(), || checker.timeline().verdict(earlier.serial(), task))
    }
}

/// Describes a place in a region, such as "at offset 4 of a 64-byte allocation".
pub fn place_in(region: &Region, offset: u64) -> String {
    format!("at offset {} of {}", grouped(offset), region.noun())
}

pub fn space_of(region: &Region) -> &'static str {
    if region.kind() == memory::Kind::Constant { "constant" } else { "global" }
}

/// Splits a row, which may run on into adjoining mappings, and yields each part's region, offset there, and length.
fn parts(
    memory: &Memory,
    first: &Arc<Region>,
    mut address: u64,
    bytes: u64,
) -> impl Iterator<Item = (Arc<Region>, u64, u64)> {
    let end = address + bytes;
    std::iter::from_fn(move || {
        let region = if first.holds(address, 1) {
            Arc::clone(first)
        } else {
            memory.find(address).filter(|_| address < end)?
        };
        let (offset, length) =
            (address - region.start(), (region.start() + region.size()).min(end).checked_sub(address)?);
        address += length;
        (length > 0).then_some((region, offset, length))
    })
}

impl Checker {
    pub fn plan_transfer(self: &Arc<Self>, stream: StreamInfo, parent: Option<&Task>) -> CheckedTransfer {
        let call_site = parent.is_none().then(self.config.call_site);
        CheckedTransfer {
            checker: Arc::clone(self),
            task: self.timeline().add(stream, parent, Work::Transfer(call_site)),
        }
    }

    /// Adds a free to the timeline. The caller must call the result when the stream frees the region.
    pub fn plan_free(self: &Arc<Self>, stream: StreamInfo, region: Arc<Region>) -> impl FnOnce() + use<> {
        let transfer = self.plan_transfer(stream, None);
        move || transfer.free(&region)
    }
}

impl CheckedTransfer {
    fn epoch(&self, usage: Use) -> Epoch {
        Epoch::new(self.task.serials.start, Agent::THREAD, usage, ThreadScope::Weak, 1, StackId::default())
    }

    fn hb(&self) -> TaskOrder<'_> {
        TaskOrder { transfer: self, order_cache: OrderCache::default() }
    }

    /// Checks a copy, or a fill if there is no source.
    pub fn run(&self, memory: &Memory, target: &Buffer, source: Option<&Buffer>) {
        let _guard = self.checker.slice_lock.lock();
        self.task.start();
        source.inspect(|source| self.access(memory, source, Use::Read));
        self.access(memory, target, Use::Write);

        let Some((first, width, rows)) = target.footprint() else { return };
        let mut from = source.and_then(Buffer::footprint);
        for address in rows {
            let mut runs = Vec::new();
            if let Some((first, _, rows)) = &mut from
                && let Some(start) = rows.next()
            {
                for (region, offset, bytes) in parts(memory, first, start, width) {
                    let skipped = region.start() + offset - start;
                    let found = annotations::shadow(&region.annotations).lock().undefined_runs(offset, bytes);
                    runs.extend(found.into_iter().map(|run| run.start + skipped..run.end + skipped));
                }
            }
            for (region, offset, bytes) in parts(memory, first, address, width) {
                let skipped = region.start() + offset - address;
                let inside = |at: u64| at.saturating_sub(skipped).min(bytes);
                let runs: Vec<_> = runs.iter().map(|run| inside(run.start)..inside(run.end)).collect();
                let mut shadow = annotations::shadow(&region.annotations).lock();
                shadow.define(offset, bytes);
                shadow.undefine(offset, &runs);
            }
        }
    }

    fn access(&self, memory: &Memory, buffer: &Buffer, usage: Use) {
        let Some((first, width, rows)) = buffer.footprint() else { return };
        let (epoch, mut hb, mut race) = (self.epoch(usage), self.hb(), None);
        if first.annotations.is_freed() {
            let message =
                format!("a transfer's {} is inside {} that has been freed", verb(usage), first.noun());
            self.checker.report(
                Finding::new(Kind::UseAfterFree, message, [self.task.site(epoch)]).with_provenance(first),
            );
        }
        let watermarks = self.checker.timeline().watermarks(&self.task);
        let rows = rows.take_while(|_| self.checker.is_on(Check::Race));
        for (region, offset, bytes) in rows.flat_map(|address| parts(memory, first, address, width)) {
            let mut shadow = annotations::shadow(&region.annotations).lock();
            for (offset, bytes) in pieces(offset, bytes, History::PAGE_BYTES) {
                let (history, length) = shadow.page(offset, region.size());
                history.note_access(epoch.serial(), &watermarks);
                let cells =
                    history.cells((offset % History::PAGE_BYTES) as usize, bytes as usize, length, false);
                let cell_bytes = bytes / cells.len() as u64;
                for (offset, cell) in (offset..).step_by(cell_bytes as usize).zip(cells) {
                    let verdict = match usage {
                        Use::Read => history.read(cell, epoch, &mut hb),
                        _ => history.write(cell, epoch, false, &mut hb),
                    };
                    if let (Verdict::Race(earlier), None) = (verdict, &race) {
                        race = Some((Arc::clone(&region), offset, earlier));
                    }
                }
            }
        }
        let Some((region, offset, earlier)) = race else { return };
        let Some(other) = self.checker.timeline().task_of(earlier.serial()).cloned() else { return };
        let accesses = [(epoch, &*self.task), (earlier, &*other)];
        let finding = Race {
            accesses,
            space: space_of(&region),
            lacks_acquire: false,
            staleness: None,
            is_volatile: false,
        }
        .finding();
        self.checker
            .report(Finding { memory: Some(place_in(&region, offset)), ..finding }.with_provenance(&region));
    }

    fn free(&self, region: &Region) {
        let _guard = self.checker.slice_lock.lock();
        self.task.start();
        let (epoch, mut hb) = (self.epoch(Use::Write), self.hb());
        let unordered = annotations::shadow(&region.annotations)
            .lock()
            .epochs()
            .find(|&(_, earlier)| !hb.follows(epoch, earlier));
        let Some((offset, earlier)) = unordered else { return };
        let Some(other) = self.checker.timeline().task_of(earlier.serial()).cloned() else { return };
        let message = format!(
            "a {} is not ordered before the free of its memory in another stream",
            verb(earlier.usage())
        );
        let finding = Finding::new(Kind::UseAfterFree, message, [other.site(earlier)])
            .with_note("make the stream that frees wait for an event after the last use");
        self.checker
            .report(Finding { memory: Some(place_in(region, offset)), ..finding }.with_provenance(region));
    }
}
