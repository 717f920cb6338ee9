//! Defines the exit statuses, and how the processes under `cuda-sim run` tell it what happened to them.
//!
//! `run` names a folder in a variable. A process creates an empty file there as soon as an event happens, so that the
//! event survives a crash, an `_exit`, or a parent that ignores the status.

use std::path::Path;

/// An option or the command line was wrong.
pub const USAGE: u8 = 2;
/// A kernel faulted or `--check` has a finding, and that is not suppressed.
pub const FINDINGS: u8 = 66;
/// Some work was not simulated, or the options asked for work that never came.
const NOT_SIMULATED: u8 = 69;

pub const FOLDER_VARIABLE: &str = "CUDA_SIM_STATUS_DIR";
/// If this is set, processes print no findings, since their supervisor will.
pub const QUIET_VARIABLE: &str = "CUDA_SIM_STATUS_QUIET";

/// Something that has happened in a run, and bears on its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunEvent {
    Launched,
    /// A launch was selected for checking.
    Checked,
    /// Something was selected for tracing.
    Traced,
    NotSimulated,
    /// Work was still running when its context or process ended.
    Stopped,
    BadOption,
    Finding,
}

/// Returns why a run fails although its program has not, apart from findings, and the status for that.
/// `required` is from [`crate::Options::requirements`].
pub fn problem(events: &[RunEvent], required: &[RunEvent]) -> Option<(u8, &'static str)> {
    let is_missing = |wanted| required.contains(&wanted) && !events.contains(&wanted);
    let problem = if events.contains(&RunEvent::BadOption) {
        return Some((
            USAGE,
            "a process had a bad CUDA_SIM_ variable, or could not write a file that one names",
        ));
    } else if events.contains(&RunEvent::NotSimulated) {
        "a kernel could not be simulated or timed out"
    } else if events.contains(&RunEvent::Stopped) {
        "work that nothing waited for was stopped before it ended"
    } else if is_missing(RunEvent::Launched) {
        "no kernel was launched, and --require-launch (CUDA_SIM_REQUIRE_LAUNCH) is set"
    } else if is_missing(RunEvent::Checked) {
        "no launch was checked: --kernel or --launches selected none"
    } else if is_missing(RunEvent::Traced) {
        "no launch was traced: --kernel, --launches or --trace-range selected none"
    } else {
        return None;
    };
    Some((NOT_SIMULATED, problem))
}

/// Returns the status of a run whose program has succeeded.
pub fn verdict(events: &[RunEvent], required: &[RunEvent]) -> u8 {
    let findings = if events.contains(&RunEvent::Finding) { FINDINGS } else { 0 };
    problem(events, required).map_or(findings, |(status, _)| status)
}

impl RunEvent {
    pub const ALL: [Self; 7] = [
        Self::Launched,
        Self::Checked,
        Self::Traced,
        Self::NotSimulated,
        Self::Stopped,
        Self::BadOption,
        Self::Finding,
    ];

    /// Records the event in the run's folder. A failure is ignored: the folder is gone once `run` has ended, and under
    /// `env` there is none.
    pub fn post(self, folder: &Path) {
        _ = std::fs::File::create(folder.join(self.file_name()));
    }

    pub fn was_posted(self, folder: &Path) -> bool {
        folder.join(self.file_name()).exists()
    }

    fn file_name(self) -> String {
        format!("{self:?}")
    }
}
