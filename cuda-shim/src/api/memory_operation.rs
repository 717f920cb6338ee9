//! Stream memory operations: a stream waits for a word of memory, or writes one.

use crate::error::{Result, require};
use crate::ffi::In;
use crate::handle::Handle;
use crate::state::context::Context;
use crate::state::graph::capture;
use crate::state::graph::operation::Operation;
use crate::state::memory_operation::{Batch, Request, WAIT_32, WAIT_64, WRITE_32, WRITE_64};
use crate::state::stream::{self, Stream};

const MOST_IN_BATCH: u32 = 255;

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct BatchParameters {
    context: Handle<Context>,
    count: u32,
    requests: *const Request,
    flags: u32,
}

impl BatchParameters {
    pub fn of(batch: &Batch) -> Self {
        let requests = batch.requests.as_ptr();
        Self { context: batch.context, count: batch.requests.len() as u32, requests, flags: 0 }
    }

    /// # Safety
    /// The parameters must point to as many requests as they count.
    pub unsafe fn batch(self) -> Result<Batch> {
        require(self.count <= MOST_IN_BATCH && self.flags == 0)?;
        // SAFETY: the caller promises that many requests.
        Batch::new(self.context, unsafe { In::new(self.requests).slice(self.count as usize) }?)
    }
}

fn submit(stream: Handle<Stream>, requests: &[Request]) -> Result {
    let stream = stream::resolve(stream)?;
    let batch = Batch::new(stream.context.handle, requests)?;
    if capture::capture(&stream, || Ok(Operation::Memory(batch.clone())))? {
        Ok(())
    } else {
        batch.enqueue(stream.direct()?)
    }
}

pub fn wait<T: Into<u64>>(stream: Handle<Stream>, address: u64, value: T, flags: u32) -> Result {
    let kind = if size_of::<T>() == 8 { WAIT_64 } else { WAIT_32 };
    submit(stream, &[[kind.into(), address, value.into(), flags.into(), 0, 0]])
}

pub fn write<T: Into<u64>>(stream: Handle<Stream>, address: u64, value: T, flags: u32) -> Result {
    let kind = if size_of::<T>() == 8 { WRITE_64 } else { WRITE_32 };
    submit(stream, &[[kind.into(), address, value.into(), flags.into(), 0, 0]])
}

pub unsafe fn batch(stream: Handle<Stream>, count: u32, requests: In<Request>, flags: u32) -> Result {
    require(count <= MOST_IN_BATCH && flags == 0)?;
    // SAFETY: the manual requires an array of `count` elements.
    submit(stream, unsafe { requests.slice(count as usize) }?)
}
