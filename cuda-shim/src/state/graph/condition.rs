//! Conditional handles. One is the address of its value in device memory, so that `cudaGraphSetConditional` is a
//! store.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use simcore::device as sim;

use crate::error::Result;
use crate::handle::Handle;
use crate::state::context::{Active, Context};
use crate::state::memory::InternalMemory;

pub struct Condition {
    value: InternalMemory,
    /// What each launch starts with.
    default: Option<u32>,
    pub context: Handle<Context>,
    pub has_node: AtomicBool,
}

impl Condition {
    pub fn new(context: &Active, default: Option<u32>) -> Result<Self> {
        let value = InternalMemory::new(context.device, 4, None)?;
        Ok(Self { value, default, context: context.handle, has_node: AtomicBool::new(false) })
    }

    pub fn reset(self: &Arc<Self>, stream: &Arc<sim::Stream>) -> Result {
        let (Some(default), condition) = (self.default, Arc::clone(self)) else { return Ok(()) };
        Ok(stream.run_on_device(move |_| {
            _ = condition.value.memory().write(condition.value.address(), &default.to_ne_bytes())
        })?)
    }

    /// The conditional handle that the program knows it by.
    pub fn handle(&self) -> u64 {
        self.value.address()
    }

    pub fn read(&self) -> u32 {
        let mut bytes = [0; 4];
        _ = self.value.memory().read(self.value.address(), &mut bytes);
        u32::from_ne_bytes(bytes)
    }
}
