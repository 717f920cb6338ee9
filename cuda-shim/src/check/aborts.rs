//! The `assert`s and `trap`s that have ended contexts, and whether the program has been given their errors.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use simcore::check::Finding;
use simcore::device as sim;

struct Aborts {
    /// Each `assert` or `trap` that has ended a context.
    raised: Vec<(Weak<sim::Context>, Finding)>,
    /// The contexts whose error a call has returned. A call can do so before the fault is reported here.
    seen: Vec<Weak<sim::Context>>,
}

static ABORTS: Mutex<Aborts> = Mutex::new(Aborts { raised: Vec::new(), seen: Vec::new() });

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

pub fn add(context: &Arc<sim::Context>, finding: Finding) {
    ABORTS.lock().raised.push((Arc::downgrade(context), finding));
}

/// Notes that the program has been given the errors of these contexts, and returns whether any is new to it.
pub fn mark_seen(mut contexts: Vec<Weak<sim::Context>>) -> bool {
    let mut aborts = ABORTS.lock();
    contexts.retain(|context| !aborts.is_seen(context));
    let is_new = !contexts.is_empty();
    aborts.seen.extend(contexts);
    is_new
}
