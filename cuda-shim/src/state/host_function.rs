//! The program's functions that run on the host, in a stream's order.

use crate::error::{Result, require};
use crate::{report, thread};
use simcore::device as sim;
use std::ffi::c_void;
use std::sync::Arc;

pub type HostFunction = Option<unsafe extern "C" fn(*mut c_void)>;

pub fn run_on_host(stream: &Arc<sim::Stream>, task: impl FnOnce(Result) + Send + 'static) -> Result {
    Ok(stream.run_on_host(move |fault| {
        report::flush_kernel_output();
        thread::IN_HOST_FUNCTION.set(true);
        task(fault.map_or(Ok(()), |fault| Err(fault.into())));
    })?)
}

/// `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HostCall {
    pub function: HostFunction,
    pub data: usize,
}

impl HostCall {
    pub fn check(&self) -> Result {
        require(self.function.is_some())
    }

    pub fn call(self) {
        // SAFETY: the program gave this function to be called with this pointer.
        self.function.inspect(|function| unsafe { function(self.data as _) });
    }

    pub fn enqueue(self, stream: &Arc<sim::Stream>) -> Result {
        run_on_host(stream, move |status| {
            if status.is_ok() {
                self.call()
            }
        })
    }
}
