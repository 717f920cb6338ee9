//! Execution control: launching kernels.

use std::sync::Arc;

use simcore::launch::Launch;

use super::arguments::{Arguments, Extra, Given, kernel_call};
use super::event;
use crate::error::Result;
use crate::ffi::In;
use crate::handle::Handle;
use crate::state::function::{self, Function};
use crate::state::function_attributes::Settings;
use crate::state::graph::capture;
use crate::state::graph::operation::Operation;
use crate::state::launch::{KernelCall, Reason, refuse, shaped};
use crate::state::launch_attributes::{
    COMPLETION_EVENT, COOPERATIVE, LaunchAttribute, PROGRAMMATIC_EVENT, Requests,
};
use crate::state::stream::{self, PRIORITY_ATTRIBUTE, Stream};

/// `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle<Stream>,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

impl Config {
    /// # Safety
    /// The configuration must point to as many attributes as it counts.
    unsafe fn attributes(&self) -> Result<&[LaunchAttribute]> {
        // SAFETY: the caller promises that many.
        unsafe { In::new(self.attributes).slice(self.attribute_count as usize) }
    }

    /// The launch without its arguments, and the settings in force for it.
    ///
    /// # Safety
    /// The configuration must point to as many attributes as it counts.
    pub unsafe fn describe(self, function: &Function) -> Result<(Launch, Settings)> {
        // SAFETY: the caller promises the array of attributes.
        let requests = Requests::read(unsafe { self.attributes() }?)?;
        let launch = Launch { cluster: requests.cluster, ..shaped(self.grid, self.block, self.shared_bytes) };
        Ok((launch, requests.settings(function)?))
    }
}

/// Turns a launch into a graph's operation, which takes the stream's priority unless the launch has its own.
fn captured_from(mut call: KernelCall, stream: &Stream) -> Result<Operation> {
    call.clone().admit()?;
    call.attributes.insert(0, LaunchAttribute::new(PRIORITY_ATTRIBUTE, stream.priority() as u32));
    Operation::kernel(call)
}

/// # Safety
/// Pointers in `given` must be as `cuLaunchKernel` requires for this kernel.
pub unsafe fn submit(
    function: Handle<Function>,
    stream: Handle<Stream>,
    launch: Launch,
    attributes: &[LaunchAttribute],
    given: Given<'_>,
) -> Result {
    let (queue, events) = (stream::resolve(stream)?, Requests::read(attributes)?.events);
    let function = function::resolve_in(function, || Ok(Arc::clone(&queue.context)))?;
    if !Arc::ptr_eq(&function.module.context, &queue.context) {
        return Err(refuse(&function.kernel()?.info, Reason::ForeignStream));
    }
    let kept =
        attributes.iter().filter(|attribute| !matches!(attribute.id, PROGRAMMATIC_EVENT | COMPLETION_EVENT));
    // SAFETY: the caller promises that the pointers are valid.
    let call = unsafe { kernel_call(function, launch, kept.copied().collect(), given) }?;
    let is_captured = capture::capture(&queue, || captured_from(call.clone(), &queue))?;
    if !is_captured {
        call.enqueue(queue.direct()?)?;
    }
    events.into_iter().try_for_each(|event| event::record(event, stream))?;
    if queue.context.driver.launches_block && !is_captured { stream::drain(stream) } else { Ok(()) }
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub unsafe fn cooperative(
    function: Handle<Function>,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle<Stream>,
    arguments: Arguments,
) -> Result {
    let launch = shaped([grid_x, grid_y, grid_z], [block_x, block_y, block_z], shared_bytes);
    // SAFETY: the manual requires a value for each parameter of the kernel.
    unsafe {
        submit(
            function,
            stream,
            launch,
            &[LaunchAttribute::new(COOPERATIVE, 1)],
            Given::Pointers(arguments, In::NULL),
        )
    }
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub unsafe fn kernel(
    function: Handle<Function>,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle<Stream>,
    arguments: Arguments,
    extra: Extra,
) -> Result {
    let launch = shaped([grid_x, grid_y, grid_z], [block_x, block_y, block_z], shared_bytes);
    // SAFETY: the manual requires a value for each parameter of the kernel.
    unsafe { submit(function, stream, launch, &[], Given::Pointers(arguments, extra)) }
}

pub unsafe fn kernel_with_config(
    config: In<Config>,
    function: Handle<Function>,
    arguments: Arguments,
    extra: Extra,
) -> Result {
    let config = config.get()?;
    // SAFETY: the manual requires the array of attributes, and a value for each parameter of the kernel.
    let attributes = unsafe { config.attributes() }?;
    // SAFETY: the manual requires the array of attributes, and a value for each parameter of the kernel.
    unsafe {
        submit(
            function,
            config.stream,
            shaped(config.grid, config.block, config.shared_bytes),
            attributes,
            Given::Pointers(arguments, extra),
        )
    }
}
