//! Times a workload on the OpenCL CPU runtime that the environment selects, on one CPU.

use std::ptr::null_mut;

use anyhow::{Context as _, Result, anyhow, ensure};
use memmap2::{Advice, MmapMut};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, get_all_devices};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use crate::timing::Timing;
use crate::workload::{Argument, Workload};

const HUGE_PAGE: usize = 2 << 20;

/// Checks a first launch, and times `runs` more.
pub fn time_kernel(workload: &Workload, runs: u32) -> Result<Timing> {
    // Intel's runtime works on two threads whatever its settings say, unless it finds only one CPU.
    let cpu = core_affinity::get_core_ids().and_then(|mut cpus| cpus.pop());
    ensure!(cpu.is_some_and(core_affinity::set_for_current), "cannot keep to one CPU");

    // Declared first, so that it outlives the buffers that point into it.
    let mut memory = Vec::new();
    let device = *get_all_devices(CL_DEVICE_TYPE_CPU)?.first().context("OpenCL has no CPU device")?;
    let context = Context::from_device(&device.into())?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let program = Program::create_and_build_from_source(&context, include_str!("../kernels.cl"), "");
    let program = program.map_err(|log| anyhow!("kernels.cl does not build: {log}"))?;
    let kernel = Kernel::create(&program, &workload.entry)?;

    let mut buffers = Vec::new();
    for (index, argument) in (0..).zip(&workload.arguments) {
        match argument {
            // SAFETY: a workload's arguments are those of its kernel.
            Argument::Scalar(bytes) => unsafe { kernel.set_arg(index, bytes) }?,
            Argument::Buffer(bytes) => {
                // Huge pages, as the simulator's device memory has.
                let mut pages = MmapMut::map_anon(bytes.len().next_multiple_of(HUGE_PAGE))?;
                pages.advise(Advice::HugePage)?;
                pages[..bytes.len()].copy_from_slice(bytes);
                let flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
                // SAFETY: the pages are large enough and outlive the buffer, and the argument is a pointer.
                unsafe {
                    let buffer =
                        Buffer::<u8>::create(&context, flags, bytes.len(), pages.as_mut_ptr().cast())?;
                    kernel.set_arg(index, &buffer.get())?;
                    buffers.push(buffer);
                }
                memory.push(pages);
            }
        }
    }

    let local = workload.geometry.block.map(|size| size as usize);
    let global = [0, 1, 2].map(|axis| local[axis] * workload.geometry.grid[axis] as usize);
    let launch = || {
        // SAFETY: every argument is set, and both sizes have three dimensions.
        unsafe {
            queue.enqueue_nd_range_kernel(kernel.get(), 3, null_mut(), global.as_ptr(), local.as_ptr(), &[])
        }?;
        Ok(queue.finish()?)
    };
    launch()?;
    let output = buffers.last().context("no output")?;
    let mut bytes = vec![0; output.size()?];
    // SAFETY: the read is blocking, and of the buffer's own size.
    unsafe { queue.enqueue_read_buffer(output, CL_BLOCKING, 0, &mut bytes, &[]) }?;
    (workload.check)(&bytes)?;
    Timing::of(runs, launch)
}
