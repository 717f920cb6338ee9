//! Finds the bugs that a GPU hides. docs/checking.md says what is found, and docs/architecture.md how.
//!
//! `timeline` orders launches, copies and fills, and `kernel` watches the threads of one launch. Both keep what they
//! know of memory in its `shadow`.

mod annex;
mod clock;
pub mod explain;
mod history;
mod kernel;
mod race;
mod shadow;
mod subject;
mod timeline;
mod transfer;

use std::sync::Arc;

use launch::StreamInfo;
use parking_lot::{Mutex, MutexGuard};
use timeline::{Timeline, Work};

use crate::exec::Oversight;
use crate::launch::Launch;
use crate::memory::{Physical, Region};
use crate::module::{Kernel, LoadError};

pub use reports::{Check, Checks, Finding, Frame, Kind, Site};

pub(crate) use annex::{Annex, Story};
pub(crate) use subject::Subject;
pub(crate) use timeline::{Order, Task};
pub(crate) use transfer::Planned;

/// Says where something was done. That is slow to work out, and seldom asked.
pub type Witness = Arc<dyn Fn() -> Site + Send + Sync>;

pub struct CheckConfig {
    pub checks: Checks,
    /// Chooses the order of warps and blocks. With 0 it is ascending, and with 1 descending.
    pub seed: u64,
    /// Whether to check the launch of this kernel that has this number.
    pub selects: fn(&Kernel, u64) -> bool,
    /// Of the call that the program's thread is in.
    pub witness: fn() -> Witness,
    /// One that repeats comes again, with the count of its repeats.
    pub report: fn(Finding),
}

pub struct Checker {
    config: CheckConfig,
    timeline: Mutex<Timeline>,
    /// Held for each time slice and transfer, so that an access and its record in the shadow are one step.
    turn: Mutex<()>,
}

/// How a launch is to run.
pub(crate) struct LaunchPlan {
    pub kernel: Arc<Kernel>,
    pub oversight: Oversight,
    pub task: Option<Arc<Task>>,
    /// Why it cannot be checked, and so must not run.
    pub refusal: Option<LoadError>,
}

impl LaunchPlan {
    pub fn unchecked(kernel: &Arc<Kernel>) -> Self {
        Self { kernel: Arc::clone(kernel), oversight: Oversight::None, task: None, refusal: None }
    }
}

impl Checker {
    pub fn new(config: CheckConfig) -> Arc<Self> {
        Arc::new(Self { config, timeline: Mutex::default(), turn: Mutex::default() })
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

    /// The program's call in progress has allocated a region.
    pub fn allocated(&self, region: &Region) {
        self.born(region, (self.config.witness)());
    }

    fn born(&self, region: &Region, witness: Witness) {
        region.annex.tell_of_birth(witness);
        if self.is_on(Check::Init) && region.is_private() {
            region.annex.count_as_unwritten(region.size());
        }
    }

    /// For physical memory that only this process's devices can write.
    pub fn created(&self, physical: &Physical) {
        if self.is_on(Check::Init) {
            physical.annex.count_as_unwritten(physical.pages.length());
        }
    }

    /// The program's call in progress frees a region, now or in a stream.
    pub fn freeing(&self, region: &Region) {
        region.annex.story().inspect(|story| story.tell_of_end((self.config.witness)()));
    }

    pub(crate) fn timeline(&self) -> MutexGuard<'_, Timeline> {
        self.timeline.lock()
    }

    pub(crate) fn plan_launch(
        self: &Arc<Self>,
        line: StreamInfo,
        parent: Option<&Task>,
        kernel: &Arc<Kernel>,
        launch: &Launch,
        number: u64,
    ) -> LaunchPlan {
        let mut plan = LaunchPlan::unchecked(kernel);
        let watches = [Check::Mem, Check::Race, Check::Init, Check::Sync].map(|check| self.is_on(check));
        let is_checked = (self.config.selects)(kernel, number) && watches.contains(&true);
        match is_checked.then(|| kernel.observed()).transpose() {
            Ok(Some(subject)) => {
                let work = Work::Launch(subject::Run::new(Arc::clone(&subject), launch));
                let task = self.timeline().add(line, parent, work);
                let watcher = kernel::Watcher::new(Arc::clone(self), Arc::clone(&task), launch);
                plan.kernel = Arc::clone(&subject.kernel);
                (plan.oversight, plan.task) =
                    (Oversight::Observer(Mutex::new(Box::new(watcher))), Some(task));
            }
            Ok(None) => {
                // Nothing sees which bytes it writes.
                plan.oversight = Oversight::Regions(|region| region.annex.count_as_written());
                plan.task = Some(self.timeline().add(line, parent, Work::Unseen));
            }
            Err(error) => plan.refusal = Some(error),
        }
        plan
    }
}
