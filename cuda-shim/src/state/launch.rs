//! A kernel launch: checking it against the device's limits, and queueing it.

use std::sync::Arc;

use options::status::RunEvent;
use simcore::device::{self as sim, Gpu, Refusal};
use simcore::launch::{Dim3, Launch};
use simcore::module::KernelInfo;

use super::function::Function;
use super::launch_attributes::{
    AttributeValue, COMPLETION_EVENT, COOPERATIVE, LaunchAttribute, PROGRAMMATIC_EVENT, Requests,
    SHARED_MEMORY_MODE,
};
use super::stream::PRIORITY_ATTRIBUTE;
use crate::error::{Error, Result, require};
use crate::image::machine_code;
use crate::{check, exit};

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
    pub fn is_cooperative(&self) -> bool {
        self.attribute(COOPERATIVE).is_ok_and(|value| value[0] != 0)
    }

    pub fn priority(&self) -> i32 {
        self.attribute(PRIORITY_ATTRIBUTE).map_or(0, |value| value[0] as i32)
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
        launch.starts_early = requests.starts_early;
        if let Some(block) = info.required_block.filter(|_| info.is_tiled && launch.block.volume() == 1) {
            launch.block = block;
        }
        if let Some(shape) = launch.cluster.filter(|_| info.cluster.counts_grid) {
            launch.grid = launch.grid.zip(shape, u32::saturating_mul);
        }
        match Gpu(profile).admit(info, &footprint, &launch) {
            Ok(resident_blocks) => Ok((launch, resident_blocks)),
            Err(refusal) if is_excused(&refusal) => Ok((launch, 0)),
            Err(refusal) => Err(refuse(info, Reason::Limits(refusal, &launch))),
        }
    }

    pub fn enqueue(self, stream: &Arc<sim::Stream>) -> Result {
        let kernel = Arc::clone(self.function.kernel()?);
        let (launch, resident_blocks) = self.admit()?;
        stream.launch(Arc::clone(&kernel), launch, resident_blocks).map_err(|error| match error {
            sim::StreamError::NoStacks(bytes) => refuse(&kernel.info, Reason::Stack(bytes)),
            other => other.into(),
        })?;
        exit::note(RunEvent::Launched);
        Ok(())
    }
}

pub fn shaped(grid: [u32; 3], block: [u32; 3], dynamic_shared_bytes: u32) -> Launch {
    let [grid, block] = [grid, block].map(|[x, y, z]| Dim3::new(x, y, z));
    Launch {
        grid,
        block,
        cluster: None,
        cooperative: false,
        starts_early: false,
        dynamic_shared_bytes,
        params: Vec::new(),
    }
}

/// Why a launch is refused.
pub enum Reason<'a> {
    /// The arguments could not be read, with this error.
    Arguments(Error),
    /// The stream is not of the function's context.
    ForeignStream,
    /// The launch is beyond a limit of the device or the function.
    Limits(Refusal, &'a Launch),
    /// The GPU's memory has no room for a stack of this many bytes for every thread.
    Stack(u32),
}

/// Reports a launch that is refused, and returns the error for its call.
pub fn refuse(kernel: &KernelInfo, reason: Reason<'_>) -> Error {
    let (error, message) = match reason {
        Reason::Arguments(error) => (
            error,
            format!("its arguments do not fit its parameters, which take {} bytes", kernel.param_bytes),
        ),
        Reason::ForeignStream => {
            (Error::INVALID_HANDLE, "its stream belongs to another context or device".into())
        }
        Reason::Limits(refusal, Launch { grid, block, .. }) => {
            (refusal.into(), format!("{refusal}; it has grid {grid} and block {block}"))
        }
        Reason::Stack(bytes) => (
            Error::OUT_OF_MEMORY,
            format!("the GPU's memory cannot hold its stack of {bytes} bytes for every thread"),
        ),
    };
    check::refused_launch(&kernel.name, message);
    error
}
