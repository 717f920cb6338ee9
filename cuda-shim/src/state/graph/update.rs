//! Which changes an executable graph can take, and how its nodes are paired with those of another graph.

use std::sync::Arc;

use super::Node;
use super::operation::Operation;
use super::plan::{Plan, Step};
use crate::handle::Handle;

/// The `CUgraphInstantiate_flags` bit that makes a node's priority matter.
const USE_NODE_PRIORITY: u64 = 8;

/// `CUgraphExecUpdateResultInfo`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct UpdateResult {
    pub result: u32,
    pub node: Handle<Node>,
    dependency: Handle<Node>,
}

impl UpdateResult {
    pub const SUCCESS: u32 = 0;
    pub const ERROR: u32 = 1;
    const TOPOLOGY_CHANGED: u32 = 2;
    const NODE_TYPE_CHANGED: u32 = 3;
    const PARAMETERS_CHANGED: u32 = 5;
    const UNSUPPORTED_FUNCTION_CHANGE: u32 = 7;
    const ATTRIBUTES_CHANGED: u32 = 8;

    pub fn at(result: u32, node: Handle<Node>) -> Self {
        Self { result, node, dependency: Handle::NULL }
    }
}

/// Why an operation cannot take a step's place in a graph that was instantiated with `flags`, if it cannot.
pub fn update_error(step: &Step, new: &Operation, flags: u64) -> Option<u32> {
    use Operation::{Allocate, Conditional, Copy, Fill, Free, Kernel, Memory};
    let allowed = match (&step.operation, new) {
        (old, new) if old.kind() != new.kind() => return Some(UpdateResult::NODE_TYPE_CHANGED),
        (Kernel(old), Kernel(new)) => {
            let (old, new) = (&old.call, &new.call);
            if !Arc::ptr_eq(&old.function.module.context, &new.function.module.context) {
                return Some(UpdateResult::UNSUPPORTED_FUNCTION_CHANGE);
            }
            let differs = old.is_cooperative() != new.is_cooperative()
                || flags & USE_NODE_PRIORITY != 0 && old.priority() != new.priority();
            return differs.then_some(UpdateResult::ATTRIBUTES_CHANGED);
        }
        (Copy(old), Copy(new)) => old.can_become(new),
        (Fill(old), Fill(new)) => old.can_become(new),
        (Memory(old), Memory(new)) => old.can_become(new),
        (Conditional(old), Conditional(new)) => old.can_become(new),
        (Allocate(old), Allocate(new)) | (Free(old), Free(new)) => old.size() == new.size(),
        _ => true,
    };
    let stays = step.ownerships.iter().zip(new.ownerships()).all(|(old, new)| old.agrees_with(new));
    (!(allowed && stays)).then_some(UpdateResult::PARAMETERS_CHANGED)
}

/// Finds the counterpart in `new` of each step of `old`. Exit nodes pair in the order of their creation, and the
/// dependencies of a pair in the order of their edges.
fn pair(old: &Plan, new: &Plan) -> Result<Vec<usize>, UpdateResult> {
    let changed = |node| UpdateResult::at(UpdateResult::TOPOLOGY_CHANGED, node);
    if old.steps.len() != new.steps.len() {
        return Err(changed(Handle::NULL));
    }
    let (old_exits, new_exits) = (old.exits(), new.exits());
    if let Some(&extra) = new_exits.get(old_exits.len()) {
        return Err(changed(new.steps[extra].node));
    }
    let (mut of_old, mut of_new) = (vec![None; old.steps.len()], vec![None; new.steps.len()]);
    let mut pending: Vec<(usize, usize)> = old_exits.into_iter().zip(new_exits).rev().collect();
    for &(left, right) in &pending {
        (of_old[left], of_new[right]) = (Some(right), Some(left));
    }
    while let Some((left, right)) = pending.pop() {
        let (before, step) = (&old.steps[left].after, &new.steps[right]);
        if before.len() != step.after.len() {
            return Err(changed(step.node));
        }
        for (&left, &right) in before.iter().zip(&step.after) {
            if (of_old[left], of_new[right]) == (None, None) {
                (of_old[left], of_new[right]) = (Some(right), Some(left));
                pending.push((left, right));
            } else if of_old[left] != Some(right) {
                return Err(UpdateResult { dependency: new.steps[right].node, ..changed(step.node) });
            }
        }
    }
    of_old.into_iter().collect::<Option<_>>().ok_or(changed(Handle::NULL))
}

/// Gives a plan the parameters of another of the same shape. It keeps its nodes' names, and which are enabled.
pub fn updated(old: &Plan, new: &Plan, flags: u64) -> Result<Plan, UpdateResult> {
    let mut merged = old.clone();
    (merged.conditions, merged.references) = (new.conditions.clone(), new.references.clone());
    for (step, index) in merged.steps.iter_mut().zip(pair(old, new)?) {
        let given = &new.steps[index];
        if let Some(result) = update_error(step, &given.operation, flags) {
            return Err(UpdateResult::at(result, given.node));
        }
        for (inner, given) in step.inner.iter_mut().zip(&given.inner) {
            *inner = Arc::new(updated(inner, given, flags)?);
        }
        step.operation = given.operation.clone();
    }
    Ok(merged)
}
