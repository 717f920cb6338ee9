//! Graph management: the calls that instantiate, change and launch executable graphs.

use std::sync::Arc;

use super::parameters::{self, Parameters};
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::report;
use crate::state::graph::exec::{ALL_FLAGS, AUTO_FREE_ON_LAUNCH, DEVICE_LAUNCH, Exec, UPLOAD, plan_for};
use crate::state::graph::operation::{Kind, Operation};
use crate::state::graph::plan::{InstantiateError, Plan, Step};
use crate::state::graph::update::{UpdateResult, update_error, updated};
use crate::state::graph::{Graph, Node};
use crate::state::stream::{self, Stream};

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instantiation {
    flags: u64,
    upload_stream: Handle<Stream>,
    error_node: Handle<Node>,
    result: u32,
}

fn instantiate_with_error(
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    flags: u64,
    error: &mut InstantiateError,
) -> Result {
    let graph = graph.get()?;
    require(flags <= ALL_FLAGS && !flags & (DEVICE_LAUNCH | AUTO_FREE_ON_LAUNCH) != 0)?;
    exec.set_with(|| {
        let plan = plan_for(&graph, flags).map_err(|found| *error = found).or(Err(Error::INVALID_VALUE))?;
        Exec::register(&graph, plan, flags)
    })
}

pub fn instantiate(exec: Out<Handle<Exec>>, graph: Handle<Graph>, flags: u64) -> Result {
    require(flags & UPLOAD == 0)?;
    instantiate_with_error(exec, graph, flags, &mut InstantiateError(0, Handle::NULL))
}

pub unsafe fn instantiate_with_log(
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    error_node: Out<Handle<Node>>,
    log: Out<u8>,
    log_bytes: usize,
) -> Result {
    let mut error = InstantiateError(0, Handle::NULL);
    let result = instantiate_with_error(exec, graph, 0, &mut error);
    error_node.set_optional(error.1);
    // SAFETY: the manual requires a buffer of `log_bytes` bytes.
    _ = unsafe { log.set_text(log_bytes, "") };
    result
}

pub fn instantiate_with_params(
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    params: Out<Instantiation>,
) -> Result {
    let (given, mut error) = (params.get()?, InstantiateError(InstantiateError::ERROR, Handle::NULL));
    if given.flags & UPLOAD != 0 {
        stream::resolve(given.upload_stream)?;
    }
    let done = instantiate_with_error(exec, graph, given.flags, &mut error);
    params.set(Instantiation {
        error_node: error.1,
        result: if done.is_ok() { 0 } else { error.0 },
        ..given
    })?;
    done
}

pub fn destroy(exec: Handle<Exec>) -> Result {
    exec.remove().map(drop)
}

pub fn flags(exec: Handle<Exec>, flags: Out<u64>) -> Result {
    flags.set(exec.get()?.flags)
}

pub fn id(exec: Handle<Exec>, id: Out<u32>) -> Result {
    id.set(exec.get()?.id)
}

/// Only checks its arguments, since there is nowhere to upload a graph to.
pub fn upload(exec: Handle<Exec>, stream: Handle<Stream>) -> Result {
    exec.get()?;
    stream::resolve(stream)?.direct().map(drop)
}

pub fn launch(exec: Handle<Exec>, stream: Handle<Stream>) -> Result {
    let (exec, stream) = (exec.get()?, stream::resolve(stream)?);
    let queue = stream.direct()?;
    exec.launch(queue)?;
    if stream.context.driver.launches_block { report::synchronized(queue.synchronize()) } else { Ok(()) }
}

pub fn update_v2(exec: Handle<Exec>, graph: Handle<Graph>, result: Out<UpdateResult>) -> Result {
    result.set(UpdateResult::at(UpdateResult::ERROR, Handle::NULL))?;
    let (exec, graph) = (exec.get()?, graph.get()?);
    let plan = &mut exec.state.lock().plan;
    let new = plan_for(&graph, exec.flags)
        .map_err(|InstantiateError(_, node)| UpdateResult::at(UpdateResult::ERROR, node));
    *plan = new
        .and_then(|new| updated(plan, &new, exec.flags))
        .map_err(|why| result.set_optional(why))
        .or(Err(Error::GRAPH_EXEC_UPDATE_FAILURE))?;
    result.set(UpdateResult::at(UpdateResult::SUCCESS, Handle::NULL))
}

pub fn update(exec: Handle<Exec>, graph: Handle<Graph>, node: Out<Handle<Node>>, result: Out<u32>) -> Result {
    let mut info = UpdateResult::at(UpdateResult::ERROR, Handle::NULL);
    let done = update_v2(exec, graph, Out::from(&mut info));
    node.set_optional(info.node);
    result.set_optional(info.result);
    done
}

fn with_step<T>(
    exec: Handle<Exec>,
    node: Handle<Node>,
    action: impl FnOnce(&mut Step) -> Result<T>,
) -> Result<T> {
    node.get()?;
    action(exec.get()?.state.lock().plan.step_mut(node).ok_or(Error::INVALID_VALUE)?)
}

fn replace(
    exec: Handle<Exec>,
    node: Handle<Node>,
    make: impl FnOnce(&Operation) -> Result<Operation>,
) -> Result {
    let flags = exec.get()?.flags;
    with_step(exec, node, |step| {
        let new = make(&step.operation)?;
        require(update_error(step, &new, flags).is_none())?;
        require(!matches!(&new, Operation::Copy(copy) if !copy.is_linear()))?;
        if let Operation::Kernel(node) = &new {
            node.call.clone().admit()?;
        }
        step.operation = new;
        Ok(())
    })
}

pub unsafe fn set<P: Parameters>(exec: Handle<Exec>, node: Handle<Node>, params: In<P>) -> Result {
    // SAFETY: the manual requires the parameters to be valid for such a node.
    unsafe { set_given(exec, node, params.get()?) }
}

pub unsafe fn set_given<P: Parameters>(exec: Handle<Exec>, node: Handle<Node>, params: P) -> Result {
    // SAFETY: the manual requires the parameters to be valid for such a node.
    replace(exec, node, |old| unsafe { params.operation(Some(old)) })
}

pub fn set_child(exec: Handle<Exec>, node: Handle<Node>, graph: Handle<Graph>) -> Result {
    let new = Plan::new(&*graph.get()?).or(Err(Error::INVALID_VALUE))?;
    let flags = exec.get()?.flags;
    with_step(exec, node, |step| {
        require(step.operation.kind() == Kind::Graph)?;
        step.inner[0] = Arc::new(updated(&step.inner[0], &new, flags).or(Err(Error::INVALID_VALUE))?);
        Ok(())
    })
}

pub unsafe fn set_any(
    exec: Handle<Exec>,
    node: Handle<Node>,
    params: In<parameters::AnyParameters>,
) -> Result {
    let params = params.get()?;
    match params.kind()? {
        Kind::Graph => set_child(exec, node, params.child().graph),
        // SAFETY: the manual requires the parameters to be valid for such a node.
        _ => replace(exec, node, |old| unsafe { params.operation(Some(old)) }),
    }
}

fn with_switch<T>(exec: Handle<Exec>, node: Handle<Node>, action: impl FnOnce(&mut bool) -> T) -> Result<T> {
    with_step(exec, node, |step| {
        require(matches!(step.operation.kind(), Kind::Kernel | Kind::Memcpy | Kind::Memset))?;
        Ok(action(&mut step.enabled))
    })
}

pub fn set_enabled(exec: Handle<Exec>, node: Handle<Node>, enabled: u32) -> Result {
    with_switch(exec, node, |switch| *switch = enabled != 0)
}

pub fn get_enabled(exec: Handle<Exec>, node: Handle<Node>, enabled: Out<u32>) -> Result {
    enabled.set(with_switch(exec, node, |switch| u32::from(*switch))?)
}
