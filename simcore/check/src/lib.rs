//! Finds the bugs that a GPU hides. docs/checking.md says what is found, and docs/architecture.md how.
//!
//! `timeline` orders launches, copies and fills, and `kernel` checks the threads of one launch. Both keep their state
//! for each byte of memory in its `shadow`.

#![forbid(unsafe_code)]

mod annotations;
mod checked_kernel;
mod clock;
pub mod explain;
mod history;
mod kernel;
mod race;
mod shadow;
mod timeline;
mod transfer;
mod volatile;

use std::sync::Arc;

pub use checked_kernel::CheckedKernel;
use exec::Monitor;
use launch::{KernelInfo, Launch, StreamInfo};
use memory::{Physical, Region};
use parking_lot::{Mutex, MutexGuard};
pub use reports::{Check, Checks, Finding, Frame, Kind, Site};
use timeline::Work;
pub use timeline::{StreamClock, Task, Timeline};
pub use transfer::CheckedTransfer;

/// Computes the site of a call on demand, since that is slow and is seldom needed.
pub type LazySite = Arc<dyn Fn() -> Site + Send + Sync>;

pub struct CheckConfig {
    pub checks: Checks,
    /// Chooses the order of warps and blocks. With 0 it is ascending, and with 1 descending.
    pub seed: u64,
    /// Whether to check the launch of this kernel that has this number.
    pub selects: fn(&KernelInfo, u64) -> bool,
    /// Captures the call that the program's thread is in.
    pub call_site: fn() -> LazySite,
    /// Receives each finding. A finding that repeats comes again, with the count of its repeats.
    pub report: fn(Finding),
}

pub struct Checker {
    config: CheckConfig,
    timeline: Mutex<Timeline>,
    /// This is held for each time slice and transfer, so that an access and its record in the shadow are one step.
    slice_lock: Mutex<()>,
}

impl Checker {
    pub fn new(config: CheckConfig) -> Arc<Self> {
        Arc::new(Self { config, timeline: Mutex::default(), slice_lock: Mutex::default() })
    }

    pub fn is_on(&self, check: Check) -> bool {
        self.config.checks.has(check)
    }

    /// Passes on a finding, if its check is on.
    pub fn report(&self, finding: Finding) {
        if self.is_on(finding.kind.check()) {
            (self.config.report)(finding);
        }
    }

    /// Notes that the program's current call has allocated a region.
    pub fn allocated(&self, region: &Region) {
        self.track(region, (self.config.call_site)());
    }

    fn track(&self, region: &Region, call_site: LazySite) {
        annotations::note_allocation(&region.annotations, call_site);
        if self.is_on(Check::Init) && region.is_private() {
            annotations::shadow(&region.annotations).lock().reset(Some(region.size()));
        }
    }

    /// Marks new physical memory as undefined. Only this process's devices may be able to write it.
    pub fn created(&self, physical: &Physical) {
        if self.is_on(Check::Init) {
            annotations::shadow(&physical.annotations).lock().reset(Some(physical.pages.length()));
        }
    }

    /// Notes that the program's current call frees a region, now or in a stream.
    pub fn freeing(&self, region: &Region) {
        region
            .annotations
            .provenance()
            .inspect(|provenance| annotations::note_free(provenance, (self.config.call_site)()));
    }

    pub fn timeline(&self) -> MutexGuard<'_, Timeline> {
        self.timeline.lock()
    }

    /// Returns whether to check the launch of this kernel that has this number.
    pub fn selects(&self, kernel: &KernelInfo, number: u64) -> bool {
        let enabled = [Check::Mem, Check::Race, Check::Init, Check::Sync].map(|check| self.is_on(check));
        (self.config.selects)(kernel, number) && enabled.contains(&true)
    }

    /// Adds a launch to the timeline. Its threads are checked if `checked` is given, whose kernel must then be the one
    /// to run.
    pub fn plan_launch(
        self: &Arc<Self>,
        stream: StreamInfo,
        parent: Option<&Task>,
        checked: Option<&Arc<CheckedKernel>>,
        launch: &Launch,
    ) -> (Monitor, Arc<Task>) {
        let Some(checked) = checked else {
            // An unchecked launch may write any byte of the regions that it uses.
            let monitor = Monitor::Regions(|region| region.annotations.count_as_written());
            return (monitor, self.timeline().add(stream, parent, Work::Unchecked));
        };
        let task = self.timeline().add(
            stream,
            parent,
            Work::Launch(checked_kernel::CheckedGrid::new(Arc::clone(checked), launch)),
        );
        let observer = kernel::LaunchChecker::new(Arc::clone(self), Arc::clone(&task), launch);
        (Monitor::Observer(Mutex::new(Box::new(observer))), task)
    }
}
