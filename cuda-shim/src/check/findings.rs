//! This process's findings: prints each once, and keeps the reports up to date.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::LazyLock;

use options::Options;
use options::status::RunEvent;
use parking_lot::Mutex;
use reports::{FindingSet, Part, Recorded, SharedFile};
use simcore::check::Finding;

use super::{aborts, prebuilt};
use crate::driver::driver;
use crate::{exit, journal, report};

/// The most findings that are printed. Further ones are only in the summary and the reports.
const MOST_PRINTED: usize = 100;

#[derive(Default)]
struct Findings {
    set: FindingSet,
    /// The file of each `--report`.
    files: Vec<SharedFile>,
}

static FINDINGS: LazyLock<Mutex<Findings>> = LazyLock::new(Mutex::default);
/// The file that this process's findings go to under `cuda-sim run`, which merges those of all processes.
static PART: LazyLock<Option<PathBuf>> = LazyLock::new(|| FindingSet::reserve(exit::status_folder()?).ok());

pub fn start(options: &Options) {
    let mut findings = FINDINGS.lock();
    findings.set.checks = options.checks;
    findings.files = options.reports.iter().map(|report| SharedFile::new(&report.path)).collect();
    findings.save(options, false);
}

pub fn count_launch(options: &Options, is_checked: bool) {
    let mut findings = FINDINGS.lock();
    let set = &mut findings.set;
    set.launches += 1;
    set.checked_launches += u64::from(is_checked);
    if set.launches.is_power_of_two() || is_checked && set.checked_launches == 1 {
        findings.save(options, false);
    }
}

fn reason_to_accept(options: &Options, finding: &mut Finding) -> Option<String> {
    prebuilt::name_libraries(finding);
    let built_in = || options.has_default_suppressions.then(|| prebuilt::reason_for(finding)).flatten();
    options.suppressions.reason_for(finding).or_else(built_in)
}

fn print(finding: &Finding) {
    if std::env::var_os(options::status::QUIET_VARIABLE).is_none() {
        report::error(reports::render(finding));
    }
}

/// A fault ends its context, so it is printed even if it is a repeat.
pub fn add_fault(mut finding: Finding) {
    if driver().is_ok_and(|driver| reason_to_accept(&driver.options, &mut finding).is_none()) {
        reports::quote(&mut finding);
        print(&finding);
    }
    record(finding, false);
}

pub fn add(finding: Finding) {
    record(finding, true);
}

fn record(mut finding: Finding, prints_if_new: bool) {
    let Ok(driver) = driver() else { return };
    let mut findings = FINDINGS.lock();
    let open = findings.set.unsuppressed().count();
    let suppressed = reason_to_accept(&driver.options, &mut finding);
    let recorded = findings.set.record(finding, suppressed);
    match recorded {
        Recorded::New(entry) | Recorded::Repeat { entry, .. } if entry.suppressed.is_some() => {}
        Recorded::New(entry) | Recorded::Repeat { entry, .. } => {
            journal::add(|| reports::render(&entry.finding))
        }
        Recorded::Omitted => journal::add(|| "a finding, for which there was no room".into()),
    }
    match recorded {
        Recorded::New(entry) if entry.suppressed.is_none() => {
            exit::note(RunEvent::Finding);
            if prints_if_new && open < MOST_PRINTED {
                print(&entry.finding);
            }
        }
        Recorded::New(_) | Recorded::Repeat { has_doubled: true, .. } => {}
        Recorded::Repeat { has_doubled: false, .. } | Recorded::Omitted => return,
    }
    findings.save(&driver.options, false);
}

/// Saves the findings again, after a change in the faults that the program has not seen.
pub fn refresh() {
    _ = driver().inspect(|driver| FINDINGS.lock().save(&driver.options, false));
}

/// Adds the errors that the program never saw, and writes the final reports and summary, when the process ends.
pub fn finish(options: &Options) {
    super::checker().inspect(|checker| checker.report_host_reads());
    aborts::take_unseen().into_iter().for_each(add);
    let mut findings = FINDINGS.lock();
    if !findings.set.checks.is_empty() {
        findings.save(options, true);
    }
    if let Some(summary) = findings.set.summary().filter(|_| exit::status_folder().is_none()) {
        report::note(summary);
    }
}

impl Findings {
    /// Saves what would hold if the process ended now, since it may crash.
    fn save(&mut self, options: &Options, is_over: bool) {
        let problem = if is_over { exit::problem() } else { Some("a process did not reach its exit") };
        self.set.problem = problem.map(Into::into);
        // The program may yet see these errors, so they go into a copy.
        let mut set = Cow::Borrowed(&self.set);
        for mut finding in aborts::unseen() {
            let suppressed = reason_to_accept(options, &mut finding);
            set.to_mut().record(finding, suppressed);
        }
        PART.as_ref().inspect(|part| _ = set.save(part));
        for (report, file) in options.reports.iter().zip(&mut self.files) {
            let path = &report.path;
            let written = file.update(&*set, is_over, |all| {
                if is_over && all.unsuppressed().count() > set.unsuppressed().count() {
                    report::note(format_args!(
                        "warning: {path:?} also holds findings of other processes; delete it to start afresh"
                    ));
                }
                report.write(all)
            });
            if let Err(error) = written {
                report::error_once(format!("cannot write {path:?}: {error}"));
                exit::note(RunEvent::BadOption);
            }
        }
        self.set.problem = None;
    }
}
