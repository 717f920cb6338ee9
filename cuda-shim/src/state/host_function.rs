//! The program's functions that run on the host, in a stream's order.

use std::ffi::c_void;
use std::sync::Arc;

use simcore::device as sim;

use crate::error::{Error, Result};
use crate::{report, thread};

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
pub struct HostParameters {
    pub function: HostFunction,
    pub data: usize,
}

/// A host function with the data that it may be called with.
#[derive(Clone, Copy)]
pub struct HostCall {
    function: unsafe extern "C" fn(*mut c_void),
    data: usize,
}

impl HostCall {
    /// # Safety
    /// The function must take the data, on any thread, whenever this or a copy of it is called.
    pub unsafe fn new(HostParameters { function, data }: HostParameters) -> Result<Self> {
        Ok(Self { function: function.ok_or(Error::INVALID_VALUE)?, data })
    }

    pub fn parameters(self) -> HostParameters {
        HostParameters { function: Some(self.function), data: self.data }
    }

    pub fn call(self) {
        // SAFETY: `new` was promised that the function takes this data.
        unsafe { (self.function)(self.data as _) }
    }

    pub fn enqueue(self, stream: &Arc<sim::Stream>) -> Result {
        run_on_host(stream, move |status| {
            if status.is_ok() {
                self.call()
            }
        })
    }
}
