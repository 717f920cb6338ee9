//! Records a trace: the work in streams, and what each launch's probes count and log. docs/tracing.md says what is
//! kept, and docs/architecture.md how.

mod capture;
mod cost;
mod kernel;
mod launch;
mod order;
mod sheet;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Instant;

use ::launch::StreamInfo;
use order::Order;
use parking_lot::{Mutex, MutexGuard};
use trace::Writer;
use trace::event::{Allocation, Detail, Done, Event, MemoryKind, Task, Work};

use crate::memory::{Kind, Region};
use crate::module::Kernel;

pub(crate) use launch::Recording;
pub(crate) use order::Frontier;
pub(crate) use sheet::Sheet;

/// A file that a kernel was compiled from.
pub struct Source {
    pub text: Option<Vec<u8>>,
    pub is_library: bool,
}

pub struct RecorderConfig {
    pub writer: Writer,
    pub detail: Detail,
    pub captures: bool,
    /// The named ranges that the calling thread is in, or `None` if what it queues now is not to be kept.
    pub ranges: fn() -> Option<Vec<String>>,
    /// Whether to keep the launch of this kernel that has this number.
    pub selects: fn(&Kernel, u64) -> bool,
    pub source: fn(&str) -> Source,
}

pub struct Recorder {
    config: RecorderConfig,
    order: Mutex<Order>,
    kernels: AtomicU32,
}

/// Work that is in the trace, and has not ended.
pub(crate) struct Ticket {
    recorder: Arc<Recorder>,
    id: u64,
    ranges: Vec<String>,
}

impl Recorder {
    pub fn new(config: RecorderConfig) -> Arc<Self> {
        Arc::new(Self { config, order: Mutex::default(), kernels: AtomicU32::new(0) })
    }

    pub fn writer(&self) -> &Writer {
        &self.config.writer
    }

    pub(crate) fn order(&self) -> MutexGuard<'_, Order> {
        self.order.lock()
    }

    pub(crate) fn allocation(&self, event: fn(Allocation) -> Event, region: &Region) {
        let (address, bytes, device) = (region.start(), region.size(), region.owner().device);
        let (memory, time) = (region.kind().into(), self.writer().now());
        self.writer().event(&event(Allocation { address, bytes, memory, device, time }));
    }

    /// The ranges of new work, if it is to be kept. A kernel's child is in those of its parent.
    pub(crate) fn admit(&self, parent: Option<&Ticket>) -> Option<Vec<String>> {
        let ranges = || parent.map_or_else(self.config.ranges, |parent| Some(parent.ranges.clone()));
        self.writer().is_open().then(ranges)?
    }

    pub(crate) fn selects(&self, kernel: &Kernel, number: u64) -> bool {
        (self.config.selects)(kernel, number)
    }

    /// For work that has been admitted with these ranges.
    pub(crate) fn queue(
        self: &Arc<Self>,
        line: StreamInfo,
        parent: Option<&Ticket>,
        ranges: Vec<String>,
        work: Work,
    ) -> Ticket {
        let (id, after) = self.order().add(line, parent.map(|parent| parent.id));
        let (StreamInfo { device, stream, .. }, queued) = (line, self.writer().now());
        self.writer().event(&Event::Task(Task {
            id,
            device,
            stream,
            queued,
            after,
            ranges: ranges.clone(),
            work,
        }));
        Ticket { recorder: Arc::clone(self), id, ranges }
    }
}

impl Ticket {
    fn done(&self, start: Instant) -> Done {
        let writer = self.recorder.writer();
        Done { task: self.id, start: writer.time(start), end: writer.now(), ..Done::default() }
    }

    /// Does work, and records when if it has a ticket.
    pub fn time(ticket: Option<Self>, work: impl FnOnce()) {
        let started = ticket.map(|ticket| (ticket, Instant::now()));
        work();
        if let Some((ticket, start)) = started {
            ticket.recorder.writer().event(&Event::Done(ticket.done(start)));
        }
    }
}

impl From<Kind> for MemoryKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Device => Self::Device,
            Kind::Constant => Self::Constant,
            Kind::Managed => Self::Managed,
            Kind::Pinned => Self::Pinned,
            Kind::Registered => Self::Registered,
            Kind::Mapped => Self::Mapped,
        }
    }
}
