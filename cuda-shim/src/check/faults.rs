//! Turns kernels' faults into findings, with or without `--check`.
//!
//! An `assert` or a `trap` is how a kernel tells its program of an error, and tests provoke those on purpose. So such a
//! fault is a finding only if no call ever returns its error.

use std::sync::{Arc, Weak};

use options::status::News;
use parking_lot::Mutex;
use simcore::check::{Finding, Kind, explain};
use simcore::device as sim;
use simcore::fault::{Fault, FaultKind};

use super::{checker, findings};
use crate::api::context::{self, Context};
use crate::handle::{Handle, Object};
use crate::{exit, report};

struct Aborts {
    /// Each `assert` or `trap` that has ended a context.
    raised: Vec<(Weak<sim::Context>, Finding)>,
    /// The contexts whose error a call has returned. A call can do so before the fault is reported here.
    seen: Vec<Weak<sim::Context>>,
}

static ABORTS: Mutex<Aborts> = Mutex::new(Aborts { raised: Vec::new(), seen: Vec::new() });

/// `is_reported` says that a check has already made a finding of it.
pub fn report(fault: &Fault, context: &Arc<sim::Context>, is_reported: bool) {
    let reason = if fault.kind == FaultKind::Cancelled { "--kernel-timeout was reached: " } else { "" };
    let is_on = |kind: Kind| checker().is_some_and(|checker| checker.is_on(kind.check()));
    match explain::fault(fault).filter(|finding| finding.kind != Kind::Timeout || is_on(finding.kind)) {
        _ if is_reported => {}
        None => report::error(format_args!("{reason}{fault}")),
        Some(finding) if finding.kind == Kind::UnseenError => {
            report::error(fault);
            let message = format!("{}, and no call returned that error to the program", finding.message);
            let finding =
                Finding { message, ..finding }.noting("synchronize before the end, and check the result");
            ABORTS.lock().raised.push((Arc::downgrade(context), finding));
            findings::refresh();
        }
        Some(finding) => {
            findings::add_fault(Finding { message: format!("{reason}{}", finding.message), ..finding })
        }
    }
    if matches!(fault.kind, FaultKind::Unsupported | FaultKind::Cancelled) {
        exit::note(News::NotSimulated);
    }
}

/// Notes that a call has returned the error of an `assert` or a `trap`.
pub fn error_returned(call: &str) {
    // The runtime unloads modules for itself at exit, and keeps the results to itself.
    if call.ends_with("Unload") {
        return;
    }
    let faulted = |context: Arc<Context>| {
        context
            .if_active()
            .filter(|active| active.sim.check().is_err())
            .map(|active| Arc::downgrade(&active.sim))
    };
    // The error is the current context's, unless the call was given a stream or an event of another.
    let contexts = match context::given_or_current(Handle::NULL).ok().and_then(faulted) {
        Some(current) => vec![current],
        None => Context::registry().all().into_iter().filter_map(faulted).collect(),
    };
    let mut aborts = ABORTS.lock();
    let fresh: Vec<_> = contexts.into_iter().filter(|context| !aborts.is_seen(context)).collect();
    if !fresh.is_empty() {
        aborts.seen.extend(fresh);
        drop(aborts);
        findings::refresh();
    }
}

impl Aborts {
    fn is_seen(&self, context: &Weak<sim::Context>) -> bool {
        self.seen.iter().any(|seen| seen.ptr_eq(context))
    }
}

/// The findings that there would be if the process ended now.
pub fn unseen() -> Vec<Finding> {
    let aborts = ABORTS.lock();
    aborts
        .raised
        .iter()
        .filter(|(context, _)| !aborts.is_seen(context))
        .map(|(_, finding)| finding.clone())
        .collect()
}

pub fn take_unseen() -> Vec<Finding> {
    let findings = unseen();
    ABORTS.lock().raised.clear();
    findings
}
