//! The few calls of the Driver API that a transform needs.

use std::sync::LazyLock;

use libloading::Library;

use crate::{Error, Result};

pub struct Driver(Library);

/// Calls a function, whose parameters must have these types.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        // SAFETY: the types are those of `cuda.h`, and each pointer is to a local variable or is promised to be valid.
        let status = unsafe {
            let function = $driver.0.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name));
            function.map(|function| function($($argument),*))
        };
        status.ok().filter(|&status| status == 0).map(drop).ok_or(Error::ExecFailed)
    }};
}

impl Driver {
    pub fn get() -> Result<&'static Self> {
        // SAFETY: loading a driver runs nothing that has preconditions.
        static DRIVER: LazyLock<Option<Driver>> =
            LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.ok().map(Driver));
        DRIVER.as_ref().ok_or(Error::ExecFailed)
    }

    /// A thread that has not used the runtime yet has no context.
    pub fn enter_context_of(&self, address: u64) -> Result {
        const DEVICE_ORDINAL: u32 = 9;
        let (mut context, mut device) = (0, 0);
        call!(self, cuCtxGetCurrent(&mut context => &mut usize))?;
        if context == 0 {
            call!(self, cuPointerGetAttribute(&mut device => &mut i32, DEVICE_ORDINAL => u32, address => u64))?;
            call!(self, cuDevicePrimaryCtxRetain(&mut context => &mut usize, device => i32))?;
            call!(self, cuCtxSetCurrent(context => usize))?;
        }
        Ok(())
    }

    /// Pinned memory, even while a stream is capturing.
    pub fn allocate(&self, bytes: usize) -> Result<usize> {
        const RELAXED: u32 = 2;
        let (mut address, mut mode) = (0, RELAXED);
        call!(self, cuThreadExchangeStreamCaptureMode(&mut mode => &mut u32))?;
        let allocated = call!(self, cuMemAllocHost_v2(&mut address => &mut usize, bytes => usize));
        call!(self, cuThreadExchangeStreamCaptureMode(&mut mode => &mut u32)).and(allocated).map(|()| address)
    }

    /// # Safety
    /// The memory must be from [`Self::allocate`], and only work that is queued already may still use it.
    pub unsafe fn free(&self, address: usize) -> Result {
        call!(self, cuMemFreeHost(address => usize))
    }

    /// # Safety
    /// An address in host memory must be valid for `bytes` bytes whenever the copy runs.
    pub unsafe fn copy(&self, to: u64, from: u64, bytes: usize, stream: usize) -> Result {
        call!(self, cuMemcpyAsync(to => u64, from => u64, bytes => usize, stream => usize))
    }

    /// # Safety
    /// `function` must take `data` whenever the stream, or a graph that captures it, runs it.
    pub unsafe fn call(&self, stream: usize, function: unsafe extern "C" fn(usize), data: usize) -> Result {
        call!(self, cuLaunchHostFunc(stream => usize, function => unsafe extern "C" fn(usize), data => usize))
    }
}
