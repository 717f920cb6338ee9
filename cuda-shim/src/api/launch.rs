//! Execution control: launching kernels.

use std::ffi::c_void;
use std::sync::Arc;

use options::status::News;
use simcore::device::{self as sim, Gpu, Refusal};
use simcore::launch::{Dim3, Launch};
use simcore::module::KernelInfo;

use super::event::{self, Event};
use super::function::{self, Function, Settings};
use super::graph::capture;
use super::graph::operation::Operation;
use super::stream::{self, Stream};
use crate::error::{Error, Result, require};
use crate::ffi::In;
use crate::handle::Handle;
use crate::image::machine_code;
use crate::{check, exit, report};

/// An array with a pointer to each argument.
pub type Arguments = In<In<u8>>;
/// A list of keys, each followed by a pointer.
pub type Extra = In<In<c_void>>;

/// Where a launch's arguments are.
#[derive(Clone, Copy)]
pub enum Given<'a> {
    /// As `cuLaunchKernel` takes them.
    Pointers(Arguments, Extra),
    Buffer(&'a [u8]),
}

/// `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle<Stream>,
    attributes: In<LaunchAttribute>,
    attribute_count: u32,
}

impl Config {
    /// The launch without its arguments, and the settings in force for it.
    pub fn describe(self, function: &Function) -> Result<(Launch, Settings)> {
        let requests = Requests::read(self.attributes.slice(self.attribute_count as usize)?)?;
        let launch = Launch { cluster: requests.cluster, ..shaped(self.grid, self.block, self.shared_bytes) };
        Ok((launch, requests.settings(function)?))
    }
}

/// `CUlaunchAttributeValue`.
pub type AttributeValue = [u32; 16];

/// `CUlaunchAttribute`.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct LaunchAttribute {
    id: u32,
    _padding: u32,
    value: AttributeValue,
}

impl LaunchAttribute {
    fn new(id: u32, first_word: u32) -> Self {
        Self { id, _padding: 0, value: std::array::from_fn(|index| if index == 0 { first_word } else { 0 }) }
    }
}

// `CUlaunchAttributeID`.
const COOPERATIVE: u32 = 2;
const CLUSTER_DIMENSION: u32 = 4;
const PROGRAMMATIC_EVENT: u32 = 7;
const PRIORITY: u32 = 8;
const COMPLETION_EVENT: u32 = 12;
const DEVICE_UPDATABLE: u32 = 13;
const PORTABLE_CLUSTER_MODE: u32 = 17;
const SHARED_MEMORY_MODE: u32 = 18;

/// What a launch's attributes ask for, beyond hints.
#[derive(Default)]
struct Requests {
    cooperative: bool,
    shared_memory_mode: Option<u32>,
    cluster: Option<Dim3>,
    large_clusters: Option<bool>,
    /// They may fire early, and must fire by the kernel's end, which is when they do.
    events: Vec<Handle<Event>>,
}

impl Requests {
    fn read(attributes: &[LaunchAttribute]) -> Result<Self> {
        let mut requests = Self::default();
        for &LaunchAttribute { id, ref value, .. } in attributes {
            match id {
                COOPERATIVE => requests.cooperative = value[0] != 0,
                CLUSTER_DIMENSION => {
                    requests.cluster = Some(Dim3::new(value[0], value[1], value[2]))
                        .filter(|&shape| shape != Dim3::default());
                }
                PORTABLE_CLUSTER_MODE => {
                    require(value[0] <= 2)?;
                    requests.large_clusters = (value[0] != 0).then_some(value[0] == 2);
                }
                DEVICE_UPDATABLE if value[0] != 0 => {
                    return Err(not_simulated("nodes that a kernel can update are"));
                }
                PROGRAMMATIC_EVENT | COMPLETION_EVENT => {
                    let event = Handle::from_bits(u64::from(value[1]) << 32 | u64::from(value[0]));
                    requests.events.push(event.get().map(|_| event)?);
                }
                SHARED_MEMORY_MODE => requests.shared_memory_mode = Some(value[0]).filter(|&mode| mode != 0),
                _ => require(id < SHARED_MEMORY_MODE)?,
            }
        }
        Ok(requests)
    }

    fn settings(&self, function: &Function) -> Result<Settings> {
        let mut settings = function.settings();
        self.shared_memory_mode.map_or(Ok(()), |mode| settings.set_shared_memory_mode(mode))?;
        settings.large_clusters = self.large_clusters.or(settings.large_clusters);
        Ok(settings)
    }
}

fn not_simulated(feature: &str) -> Error {
    let error = report::unsupported(feature);
    exit::note(News::NotSimulated);
    error
}

/// The arguments, laid out as the kernel's signature says.
fn pack(kernel: &KernelInfo, given: Given<'_>) -> Result<Vec<u8>> {
    // A C struct of the arguments may be longer by its padding, but a shorter one leaves some undefined.
    let needed = kernel.params.last().map_or(0, |last| (last.offset + last.size) as usize);
    let mut packed = vec![0; kernel.param_bytes as usize];
    match given {
        Given::Buffer(buffer) => {
            packed[..needed].copy_from_slice(buffer.get(..needed).ok_or(Error::INVALID_VALUE)?)
        }
        Given::Pointers(arguments, extra) => {
            if let Some((buffer, size)) = argument_buffer(extra)? {
                require(arguments.is_null() && size >= needed)?;
                let align = kernel.params.iter().map(|param| param.align as usize).max().unwrap_or(1);
                if size > needed.next_multiple_of(align).max(1) {
                    return Err(Error::LAUNCH_OUT_OF_RESOURCES);
                }
                return pack(kernel, Given::Buffer(buffer.slice(needed)?));
            }
            for (index, param) in kernel.params.iter().enumerate() {
                let size = param.size as usize;
                packed[param.offset as usize..][..size].copy_from_slice(arguments.at(index)?.slice(size)?);
            }
        }
    }
    Ok(packed)
}

/// The buffer that `extra` names, and its size.
fn argument_buffer(extra: Extra) -> Result<Option<(In<u8>, usize)>> {
    const END: usize = 0;
    const BUFFER_POINTER: usize = 1;
    const BUFFER_SIZE: usize = 2;
    if extra.is_null() {
        return Ok(None);
    }
    let (mut buffer, mut size) = (None, 0);
    for index in (0..).step_by(2) {
        match extra.at(index)?.as_ptr().addr() {
            END => break,
            BUFFER_POINTER => buffer = Some(extra.at(index + 1)?.typed()),
            BUFFER_SIZE => size = extra.at(index + 1)?.typed().get()?,
            _ => return Err(Error::INVALID_VALUE),
        }
    }
    Ok(buffer.map(|buffer| (buffer, size)))
}

/// A launch as the program asked for it.
#[derive(Clone)]
pub struct KernelCall {
    pub function: Arc<Function>,
    pub launch: Launch,
    pub attributes: Vec<LaunchAttribute>,
    /// The function's limit on dynamic shared memory at the time. A node keeps it if the limit is lowered.
    pub shared_limit: Option<u32>,
}

impl KernelCall {
    pub fn new(
        function: Arc<Function>,
        launch: Launch,
        attributes: Vec<LaunchAttribute>,
        given: Given<'_>,
    ) -> Result<Self> {
        let info = &function.kernel()?.info;
        let params = pack(info, given).inspect_err(|_| {
            let reason =
                format!("its arguments do not fit its parameters, which take {} bytes", info.param_bytes);
            check::refused_launch(&info.name, reason)
        })?;
        let shared_limit = function.settings().max_dynamic_shared;
        Ok(Self { function, launch: Launch { params, ..launch }, attributes, shared_limit })
    }

    pub fn is_cooperative(&self) -> bool {
        self.attribute(COOPERATIVE).is_ok_and(|value| value[0] != 0)
    }

    pub fn priority(&self) -> i32 {
        self.attribute(PRIORITY).map_or(0, |value| value[0] as i32)
    }

    /// As a node of a graph, which takes the stream's priority unless the launch has its own.
    fn captured_from(mut self, stream: &Stream) -> Result<Operation> {
        self.clone().admit()?;
        self.attributes.insert(0, LaunchAttribute::new(PRIORITY, stream.priority() as u32));
        Operation::kernel(self)
    }

    pub fn attribute(&self, id: u32) -> Result<AttributeValue> {
        require((1..=SHARED_MEMORY_MODE).contains(&id))?;
        Ok(self
            .attributes
            .iter()
            .rfind(|attribute| attribute.id == id)
            .map_or([0; 16], |attribute| attribute.value))
    }

    pub fn with_attribute(mut self, id: u32, value: AttributeValue) -> Result<Self> {
        require(!matches!(id, 0 | PROGRAMMATIC_EVENT | COMPLETION_EVENT))?;
        self.attributes.retain(|attribute| attribute.id != id);
        self.attributes.push(LaunchAttribute { id, _padding: 0, value });
        Requests::read(&self.attributes).map(|_| self)
    }

    /// The launch to run, and how many of its blocks the device holds at once.
    pub fn admit(self) -> Result<(Launch, u32)> {
        self.admit_despite(|_| false)
    }

    /// Checks a node as it is added, when the shape of its clusters cannot have been set yet.
    pub fn admit_as_node(self) -> Result {
        self.admit_despite(|refusal| matches!(refusal, Refusal::Cluster)).map(drop)
    }

    fn admit_despite(self, is_excused: impl Fn(&Refusal) -> bool) -> Result<(Launch, u32)> {
        let Self { function, mut launch, attributes, shared_limit } = self;
        let (info, profile, requests) =
            (&function.kernel()?.info, function.profile(), Requests::read(&attributes)?);
        match requests.cooperative {
            true => machine_code::count_for_occupancy(function.kernel()?, profile),
            false => machine_code::count_for_block(function.kernel()?, profile, launch.block.volume()),
        }
        let mut settings = requests.settings(&function)?;
        settings.max_dynamic_shared = settings.max_dynamic_shared.max(shared_limit);
        let footprint = settings.footprint(info, profile);
        (launch.cluster, launch.cooperative) = (requests.cluster.or(footprint.cluster), requests.cooperative);
        if let Some(block) = info.required_block.filter(|_| info.is_tiled && launch.block.volume() == 1) {
            launch.block = block;
        }
        if let Some(shape) = launch.cluster.filter(|_| info.cluster.counts_grid) {
            launch.grid = launch.grid.zip(shape, u32::saturating_mul);
        }
        let admitted = Gpu(&profile)
            .admit(info, &footprint, &launch)
            .or_else(|refusal| if is_excused(&refusal) { Ok(0) } else { Err(refusal) });
        if let Err(refusal) = admitted {
            let Launch { grid, block, .. } = launch;
            check::refused_launch(
                &info.name,
                format_args!("{refusal}; it has grid {grid} and block {block}"),
            );
        }
        Ok((launch, admitted?))
    }

    pub fn enqueue(self, stream: &Arc<sim::Stream>) -> Result {
        let kernel = Arc::clone(self.function.kernel()?);
        let (launch, resident_blocks) = self.admit()?;
        stream.launch(Arc::clone(&kernel), launch, resident_blocks).inspect_err(|error| {
            if let sim::StreamError::NoStacks(bytes) = error {
                let reason =
                    format!("the GPU's memory cannot hold its stack of {bytes} bytes for every thread");
                check::refused_launch(&kernel.info.name, reason);
            }
        })?;
        exit::note(News::Launched);
        Ok(())
    }
}

pub fn submit(
    function: Handle<Function>,
    stream: Handle<Stream>,
    launch: Launch,
    attributes: &[LaunchAttribute],
    given: Given<'_>,
) -> Result {
    let (queue, events) = (stream::resolve(stream)?, Requests::read(attributes)?.events);
    let function = function::resolve_in(function, || Ok(Arc::clone(&queue.context)))?;
    if !Arc::ptr_eq(&function.module.context, &queue.context) {
        check::refused_launch(
            &function.kernel()?.info.name,
            "its stream belongs to another context or device",
        );
        return Err(Error::INVALID_HANDLE);
    }
    let kept =
        attributes.iter().filter(|attribute| !matches!(attribute.id, PROGRAMMATIC_EVENT | COMPLETION_EVENT));
    let call = KernelCall::new(function, launch, kept.copied().collect(), given)?;
    let is_captured = capture::capture(&queue, || call.clone().captured_from(&queue))?;
    if !is_captured {
        call.enqueue(queue.direct()?)?;
    }
    events.into_iter().try_for_each(|event| event::record(event, stream))?;
    if queue.context.driver.launches_block && !is_captured { stream::drain(stream) } else { Ok(()) }
}

pub fn shaped(grid: [u32; 3], block: [u32; 3], dynamic_shared_bytes: u32) -> Launch {
    let [grid, block] = [grid, block].map(|[x, y, z]| Dim3::new(x, y, z));
    Launch { grid, block, cluster: None, cooperative: false, dynamic_shared_bytes, params: Vec::new() }
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub fn cooperative(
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
    submit(
        function,
        stream,
        launch,
        &[LaunchAttribute::new(COOPERATIVE, 1)],
        Given::Pointers(arguments, In::NULL),
    )
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub fn kernel(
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
    submit(function, stream, launch, &[], Given::Pointers(arguments, extra))
}

pub fn kernel_with_config(
    config: In<Config>,
    function: Handle<Function>,
    arguments: Arguments,
    extra: Extra,
) -> Result {
    let config = config.get()?;
    let attributes = config.attributes.slice(config.attribute_count as usize)?;
    submit(
        function,
        config.stream,
        shaped(config.grid, config.block, config.shared_bytes),
        attributes,
        Given::Pointers(arguments, extra),
    )
}
