//! The block shape and arguments that the launch calls from before CUDA 4 set on a function.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::function::{self, Function};
use crate::error::{Error, Result, require};
use crate::handle::Handle;

/// The size of the largest parameter list that a kernel can have.
pub const MOST_PARAMETER_BYTES: usize = 32764;

#[derive(Clone, Default)]
pub struct Stage {
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub parameters: Vec<u8>,
    pub size: usize,
}

/// What has been set so far for each function, by the function's handle.
static STAGES: Mutex<BTreeMap<u64, Stage>> = Mutex::new(BTreeMap::new());

pub fn with_stage<T>(function: Handle<Function>, action: impl FnOnce(&mut Stage) -> Result<T>) -> Result<T> {
    let key = function::resolve(function)?.handle.bits();
    let mut stages = STAGES.lock();
    if !stages.contains_key(&key) {
        stages.retain(|&other, _| Handle::<Function>::from_bits(other).get().is_ok());
    }
    action(stages.entry(key).or_default())
}

impl Stage {
    pub fn put(&mut self, offset: i32, bytes: &[u8]) -> Result {
        let start = usize::try_from(offset).map_err(|_| Error::INVALID_VALUE)?;
        let end = start + bytes.len();
        require(end <= MOST_PARAMETER_BYTES)?;
        self.parameters.resize(self.parameters.len().max(end), 0);
        self.parameters[start..end].copy_from_slice(bytes);
        Ok(())
    }
}
