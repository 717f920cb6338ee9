//! The attributes of a launch (`CUlaunchAttribute`), and what they ask for.

use options::status::RunEvent;
use simcore::launch::Dim3;

use super::event::Event;
use super::function::Function;
use super::function_attributes::Settings;
use crate::error::{Error, Result, require};
use crate::handle::Handle;
use crate::{exit, report};

/// `CUlaunchAttributeValue`.
pub type AttributeValue = [u32; 16];

/// `CUlaunchAttribute`.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct LaunchAttribute {
    pub id: u32,
    pub _padding: u32,
    pub value: AttributeValue,
}

impl LaunchAttribute {
    pub fn new(id: u32, first_word: u32) -> Self {
        Self { id, _padding: 0, value: std::array::from_fn(|index| if index == 0 { first_word } else { 0 }) }
    }
}

// `CUlaunchAttributeID`.
pub const COOPERATIVE: u32 = 2;
const CLUSTER_DIMENSION: u32 = 4;
const PROGRAMMATIC_SERIALIZATION: u32 = 6;
pub const PROGRAMMATIC_EVENT: u32 = 7;
pub const COMPLETION_EVENT: u32 = 12;
const DEVICE_UPDATABLE: u32 = 13;
const PORTABLE_CLUSTER_MODE: u32 = 17;
pub const SHARED_MEMORY_MODE: u32 = 18;

/// What a launch's attributes ask for, beyond hints.
#[derive(Default)]
pub struct Requests {
    pub cooperative: bool,
    pub starts_early: bool,
    shared_memory_mode: Option<u32>,
    pub cluster: Option<Dim3>,
    large_clusters: Option<bool>,
    /// The events that the launch records. They may fire early and must fire by the kernel's end, which is when they do
    /// here.
    pub events: Vec<Handle<Event>>,
}

impl Requests {
    pub fn read(attributes: &[LaunchAttribute]) -> Result<Self> {
        let mut requests = Self::default();
        for &LaunchAttribute { id, ref value, .. } in attributes {
            match id {
                COOPERATIVE => requests.cooperative = value[0] != 0,
                PROGRAMMATIC_SERIALIZATION => requests.starts_early = value[0] != 0,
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

    pub fn settings(&self, function: &Function) -> Result<Settings> {
        let mut settings = function.settings();
        self.shared_memory_mode.map_or(Ok(()), |mode| settings.set_shared_memory_mode(mode))?;
        settings.large_clusters = self.large_clusters.or(settings.large_clusters);
        Ok(settings)
    }
}

fn not_simulated(feature: &str) -> Error {
    let error = report::unsupported(feature);
    exit::note(RunEvent::NotSimulated);
    error
}
