//! Executable graphs: instantiating and launching them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use simcore::device as sim;

use super::allocation::{self, GraphAllocation, take_live};
use super::operation::{Kind, Operation};
use super::plan::{InstantiateError, Plan, Step};
use super::{Graph, next_id};
use crate::error::{Error, Result, require};
use crate::handle::{Handle, Object, object};

// `CUgraphInstantiate_flags`.
pub const AUTO_FREE_ON_LAUNCH: u64 = 1;
pub const UPLOAD: u64 = 2;
pub const DEVICE_LAUNCH: u64 = 4;
pub const ALL_FLAGS: u64 = 15;

pub struct Exec {
    pub id: u32,
    pub flags: u64,
    pub state: Mutex<State>,
}
object!(Exec, Error::INVALID_VALUE);

pub struct State {
    pub plan: Plan,
    /// The end of its latest launch, which the next one waits for.
    latest: Option<sim::Event>,
}

pub fn plan_for(graph: &Graph, flags: u64) -> Result<Plan, InstantiateError> {
    let plan = Plan::new(graph)?;
    let is_used = |condition| {
        let uses = |step: &Step| matches!(&step.operation, Operation::Conditional(node) if Arc::ptr_eq(&node.condition, condition));
        plan.find(&uses).is_some()
    };
    if !plan.conditions.iter().all(is_used) {
        return Err(InstantiateError(InstantiateError::CONDITION_UNUSED, Handle::NULL));
    } else if flags & DEVICE_LAUNCH != 0 {
        check_for_device(&plan)?;
    }
    Ok(plan)
}

/// Checks what the manual asks of a graph that a kernel is to launch.
fn check_for_device(plan: &Plan) -> Result<(), InstantiateError> {
    let needs_host = |step: &Step| match &step.operation {
        Operation::Copy(copy) => !copy.is_for_device(),
        other => !matches!(other.kind(), Kind::Kernel | Kind::Memset | Kind::Graph),
    };
    let first = plan.find(&|step| step.context().is_some()).and_then(Step::context);
    let is_elsewhere =
        |step: &Step| step.context().zip(first).is_some_and(|(own, first)| !Arc::ptr_eq(own, first));
    if let Some(step) = plan.find(&needs_host) {
        Err(InstantiateError(InstantiateError::NODE_NOT_SUPPORTED, step.node))
    } else if let Some(step) = plan.find(&is_elsewhere) {
        Err(InstantiateError(InstantiateError::SEVERAL_CONTEXTS, step.node))
    } else {
        plan.find(&|step| step.operation.kind() != Kind::Graph)
            .map(drop)
            .ok_or(InstantiateError(InstantiateError::ERROR, Handle::NULL))
    }
}

/// The allocations that a plan makes or frees, and whether it makes each.
fn used_by(plan: &Plan) -> Vec<(Arc<GraphAllocation>, bool)> {
    let mut found = Vec::new();
    for step in &plan.steps {
        match &step.operation {
            Operation::Allocate(allocation) => found.push((Arc::clone(allocation), true)),
            Operation::Free(allocation) => found.push((Arc::clone(allocation), false)),
            _ => found.extend(step.inner.iter().flat_map(|inner| used_by(inner))),
        }
    }
    found
}

/// Checks that what a plan allocates is free, and that what it only frees is not.
fn prepare_launch(plan: &Plan, frees_first: bool) -> Result {
    let mut makes: BTreeMap<u64, bool> = BTreeMap::new();
    for (allocation, made) in used_by(plan) {
        *makes.entry(allocation.address()).or_default() |= made;
    }
    for (address, made) in makes {
        if made && frees_first {
            take_live(address);
        }
        require(allocation::is_live(address) != made)?;
    }
    Ok(())
}

impl Exec {
    /// Makes an executable graph from the plan of `graph`.
    pub fn register(graph: &Graph, plan: Plan, flags: u64) -> Result<Handle<Self>> {
        let mut state = graph.state.lock();
        let has_instance = || Self::registry().all().iter().any(|exec| exec.id == state.instance);
        if state.is_capturing {
            return Err(Error::ILLEGAL_STATE);
        } else if state.has_memory_nodes && (has_instance() || !state.parent.is_null()) {
            return Err(Error::NOT_SUPPORTED);
        }
        state.instance = next_id();
        let own = Mutex::new(State { plan, latest: None });
        Ok(Handle::new(Self { id: state.instance, flags: flags & !UPLOAD, state: own }))
    }

    /// Queues the graph's work, after that of its previous launch.
    pub fn launch(&self, queue: &Arc<sim::Stream>) -> Result {
        let State { plan, latest } = &mut *self.state.lock();
        prepare_launch(plan, self.flags & AUTO_FREE_ON_LAUNCH != 0)?;
        latest.iter().try_for_each(|previous| queue.wait_for(previous))?;
        plan.conditions.iter().try_for_each(|condition| condition.reset(queue))?;
        plan.run(queue)?;
        // What the launch uses must outlast the graph's destruction.
        let held = (plan.references.clone(), plan.conditions.clone(), used_by(plan));
        if !(held.0.is_empty() && held.1.is_empty() && held.2.is_empty()) {
            queue.run_on_device(move |_| drop(held))?;
        }
        *latest = Some(queue.record()?);
        Ok(())
    }
}
