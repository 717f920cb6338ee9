//! The C structures that describe each kind of node, and their conversion to and from operations.

use std::ffi::c_void;
use std::sync::Arc;

use super::allocation::AllocationParameters;
use crate::api::arguments::{Given, kernel_call};
use crate::api::memory_operation::BatchParameters;
use crate::error::{Error, Result, require};
use crate::ffi::In;
use crate::handle::Handle;
use crate::report;
use crate::state::context::{self, Context};
use crate::state::copy::{Copy3D, CopyNode};
use crate::state::event::Event;
use crate::state::fill::Fill;
use crate::state::function::{self, Function};
use crate::state::graph::operation::{Kind, Operation};
use crate::state::graph::{Graph, allocation};
use crate::state::host_function::{HostCall, HostParameters};
use crate::state::launch::{self, KernelCall};
use crate::state::library::Kernel;

/// A C structure that describes one kind of node.
pub trait Parameters: Copy {
    /// The operation that it describes. `old` is the one that this is to replace.
    ///
    /// # Safety
    /// Its pointers, host addresses and functions must be as the manual requires for such a node.
    unsafe fn operation(self, old: Option<&Operation>) -> Result<Operation>;

    /// Describes an operation, or returns `None` if it is of another kind. Pointers in the result last as long as the
    /// operation.
    fn of(operation: &Operation) -> Option<Self>;
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelV1 {
    function: Handle<Function>,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    arguments: *const *const u8,
    extra: *const *const c_void,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2` and `_v3`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelV2 {
    v1: KernelV1,
    kernel: Handle<Kernel>,
    context: Handle<Context>,
}

impl Parameters for KernelV2 {
    unsafe fn operation(self, old: Option<&Operation>) -> Result<Operation> {
        let KernelV1 { function, grid, block, shared_bytes, arguments, extra } = self.v1;
        let handle = if function.is_null() { Handle::from_bits(self.kernel.bits()) } else { function };
        require(!handle.is_null())?;
        let function = function::resolve_in(handle, || context::given_or_current(self.context)?.usable())?;
        let attributes =
            if let Some(Operation::Kernel(old)) = old { old.call.attributes.clone() } else { Vec::new() };
        let launch = launch::shaped(grid, block, shared_bytes);
        // SAFETY: the caller promises that the arguments are as a launch of this kernel requires.
        let call = unsafe {
            kernel_call(function, launch, attributes, Given::Pointers(In::new(arguments), In::new(extra)))
        }?;
        call.clone().admit_as_node()?;
        Operation::kernel(call)
    }

    fn of(operation: &Operation) -> Option<Self> {
        let Operation::Kernel(node) = operation else { return None };
        let KernelCall { function, launch, .. } = &node.call;
        let [grid, block] = [launch.grid, launch.block].map(|size| [size.x, size.y, size.z]);
        let (shared_bytes, arguments) = (launch.dynamic_shared_bytes, node.arguments.as_ptr().cast());
        let v1 = KernelV1 {
            function: function.handle,
            grid,
            block,
            shared_bytes,
            arguments,
            extra: std::ptr::null(),
        };
        Some(Self { v1, kernel: function.library_kernel(), context: function.module.context.handle })
    }
}

impl Parameters for KernelV1 {
    unsafe fn operation(self, old: Option<&Operation>) -> Result<Operation> {
        // SAFETY: the caller promises the same of these parameters.
        unsafe { KernelV2 { v1: self, kernel: Handle::NULL, context: Handle::NULL }.operation(old) }
    }

    fn of(operation: &Operation) -> Option<Self> {
        KernelV2::of(operation).map(|params| params.v1)
    }
}

/// Implements [`Parameters`] for a structure that maps directly to one variant of [`Operation`].
macro_rules! direct_parameters {
    ($type:ty, $variant:ident, |$given:ident| $make:expr, |$held:ident| $read:expr) => {
        impl Parameters for $type {
            unsafe fn operation(self, _: Option<&Operation>) -> Result<Operation> {
                let $given = self;
                $make.map(Operation::$variant)
            }

            fn of(operation: &Operation) -> Option<Self> {
                if let Operation::$variant($held) = operation { Some($read) } else { None }
            }
        }
    };
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Recorded(pub Handle<Event>);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Awaited(pub Handle<Event>);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Freed(pub u64);

direct_parameters!(
    Copy3D,
    Copy,
    |copy| {
        // SAFETY: the caller of `operation` promises that the host memory is valid whenever the node runs.
        unsafe { CopyNode::new(copy) }.checked()
    },
    |copy| **copy
);
direct_parameters!(Fill, Fill, |fill| fill.check().map(|()| fill), |fill| *fill);
direct_parameters!(
    HostParameters,
    Host,
    |params| {
        // SAFETY: the caller of `operation` promises that the function takes the data.
        unsafe { HostCall::new(params) }
    },
    |call| call.parameters()
);
direct_parameters!(Recorded, Record, |event| event.0.get().map(|_| event.0), |event| Self(*event));
direct_parameters!(Awaited, Wait, |event| event.0.get().map(|_| event.0), |event| Self(*event));
direct_parameters!(
    BatchParameters,
    Memory,
    |params| {
        // SAFETY: the caller of `operation` promises the array of requests.
        unsafe { params.batch() }
    },
    |batch| BatchParameters::of(batch)
);
direct_parameters!(Freed, Free, |address| allocation::find(address.0), |allocation| Self(
    allocation.address()
));
direct_parameters!(
    AllocationParameters,
    Allocate,
    |params| {
        // SAFETY: the caller of `operation` promises the array of access descriptors.
        unsafe { params.allocation() }
    },
    |held| AllocationParameters::of(held)
);

/// `CUDA_MEMCPY_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyInContext {
    pub flags: [i32; 2],
    pub context: Handle<Context>,
    pub copy: Copy3D,
}

/// `CUDA_MEMSET_NODE_PARAMS_v2`.
#[repr(C)]
pub struct FillInContext {
    pub fill: Fill,
    pub context: Handle<Context>,
}

/// `CUDA_CHILD_GRAPH_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Child {
    pub graph: Handle<Graph>,
    pub ownership: i32,
}

impl Child {
    pub fn embed_in(self, parent: &Arc<Graph>) -> Result<Operation> {
        const CLONE: i32 = 0;
        const MOVE: i32 = 1;
        let graph = self.graph.get()?;
        match self.ownership {
            CLONE => return graph.duplicate(parent.handle).map(Operation::Child),
            MOVE => require(parent.ancestors().all(|outer| outer.handle != self.graph))?,
            _ => return Err(Error::INVALID_VALUE),
        }
        let owner = &mut graph.state.lock().parent;
        require(owner.is_null())?;
        *owner = parent.handle;
        Ok(Operation::Child(Arc::clone(&graph)))
    }
}

/// `CUgraphNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AnyParameters {
    pub kind: u32,
    pub _reserved: [u32; 3],
    pub union: [u64; 30],
}

impl AnyParameters {
    pub fn kind(&self) -> Result<Kind> {
        match self.kind {
            8 | 9 | 14 | 17 | 18 => Err(report::unsupported("nodes of this type are")),
            other => Kind::from_repr(other).ok_or(Error::INVALID_VALUE),
        }
    }

    /// Reads the union as a `P`.
    ///
    /// # Safety
    /// `P` must be the type of one of the union's members.
    pub unsafe fn read<P: Copy>(&self) -> P {
        const { assert!(size_of::<P>() <= size_of::<[u64; 30]>()) };
        // SAFETY: it fits, and the members hold only numbers, raw pointers and optional functions.
        unsafe { self.union.as_ptr().cast::<P>().read() }
    }

    /// The graph of a child graph node.
    pub fn child(&self) -> Child {
        // SAFETY: this is a member of the union.
        unsafe { self.read() }
    }

    /// The operation that it describes, if it is of a kind whose parameters can be set.
    ///
    /// # Safety
    /// The member for its kind must be as [`Parameters::operation`] requires.
    pub unsafe fn operation(&self, old: Option<&Operation>) -> Result<Operation> {
        // SAFETY: each arm reads the member for its kind, which the caller promises is valid.
        unsafe {
            match self.kind()? {
                Kind::Kernel => self.read::<KernelV2>().operation(old),
                Kind::Memcpy => self.read::<CopyInContext>().copy.operation(old),
                Kind::Memset => self.read::<Fill>().operation(old),
                Kind::Host => self.read::<HostParameters>().operation(old),
                Kind::Empty => Ok(Operation::Empty),
                Kind::WaitEvent => self.read::<Awaited>().operation(old),
                Kind::EventRecord => self.read::<Recorded>().operation(old),
                Kind::BatchMemOp => self.read::<BatchParameters>().operation(old),
                Kind::Graph | Kind::MemAlloc | Kind::MemFree | Kind::Conditional => Err(Error::NOT_SUPPORTED),
            }
        }
    }
}
