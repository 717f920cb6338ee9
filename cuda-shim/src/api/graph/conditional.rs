//! Graph management: conditional handles and conditional nodes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result, require};
use crate::ffi::Out;
use crate::handle::Handle;
use crate::state::context::{self, Context};
use crate::state::graph::Graph;
use crate::state::graph::condition::Condition;
use crate::state::graph::operation::{Conditional, IF, Operation, SWITCH, WHILE};

const ASSIGN_DEFAULT: u32 = 1;
const MOST_BODIES: u32 = 1 << 16;

/// `CUDA_CONDITIONAL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ConditionalParameters {
    handle: u64,
    kind: u32,
    size: u32,
    bodies: *const Handle<Graph>,
    context: Handle<Context>,
}

pub fn create_handle(
    handle: Out<u64>,
    graph: Handle<Graph>,
    context: Handle<Context>,
    default: u32,
    flags: u32,
) -> Result {
    let (graph, context) = (graph.get()?, context::given_or_current(context)?.usable()?);
    require(flags <= ASSIGN_DEFAULT)?;
    handle.set_with(|| {
        let condition = Condition::new(&context, (flags == ASSIGN_DEFAULT).then_some(default))?;
        let address = condition.handle();
        graph.state.lock().conditions.push(Arc::new(condition));
        Ok(address)
    })
}

impl ConditionalParameters {
    pub fn of(conditional: &Conditional) -> Self {
        Self {
            handle: conditional.condition.handle(),
            kind: conditional.kind,
            size: conditional.handles.len() as u32,
            bodies: conditional.handles.as_ptr(),
            context: conditional.condition.context,
        }
    }

    /// Makes the node's bodies, and tells the program of them.
    pub fn create(params: Out<Self>, graph: &Arc<Graph>) -> Result<Operation> {
        let Self { handle, kind, size, .. } = params.get()?;
        require(matches!((kind, size), (IF, 1 | 2) | (WHILE, 1) | (SWITCH, 1..=MOST_BODIES)))?;
        let mut conditions = graph.ancestors().flat_map(|graph| graph.state.lock().conditions.clone());
        let condition =
            conditions.find(|condition| condition.handle() == handle).ok_or(Error::INVALID_VALUE)?;
        require(!condition.has_node.swap(true, Relaxed))?;
        let bodies: Vec<_> = (0..size).map(|_| Graph::register(graph.handle)).collect();
        let handles = bodies.iter().map(|body| body.handle).collect();
        let conditional = Conditional { condition, kind, bodies, handles };
        params.set(Self::of(&conditional))?;
        Ok(Operation::Conditional(Arc::new(conditional)))
    }
}
