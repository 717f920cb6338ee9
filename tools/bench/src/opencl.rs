//! Times a workload on the OpenCL CPU runtime that the environment selects, on one CPU.

use std::ptr::null_mut;

use anyhow::{Context as _, Result, anyhow, ensure};
use memmap2::{Advice, MmapMut};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, get_all_devices};
use opencl3::memory::{
    Buffer, CL_FLOAT, CL_MEM_COPY_HOST_PTR, CL_MEM_OBJECT_IMAGE2D, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE,
    CL_MEM_USE_HOST_PTR, CL_R, ClMem, Image,
};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_image_desc, cl_image_format};

use crate::kernels::Kernel;
use crate::timing::Timing;
use crate::workload::Argument;

const HUGE_PAGE: usize = 2 << 20;

/// Checks a first launch, and times `runs` more.
pub fn time_kernel(kernel: Kernel, runs: u32) -> Result<Timing> {
    let workload = kernel.workload();
    // Intel's runtime works on two threads whatever its settings say, unless it finds only one CPU.
    let cpu = core_affinity::get_core_ids().and_then(|mut cpus| cpus.pop());
    ensure!(cpu.is_some_and(core_affinity::set_for_current), "cannot keep to one CPU");

    // Declared first, so that it outlives the buffers that point into it.
    let mut memory = Vec::new();
    let device = *get_all_devices(CL_DEVICE_TYPE_CPU)?.first().context("OpenCL has no CPU device")?;
    let context = Context::from_device(&device.into())?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let program = Program::create_and_build_from_source(&context, kernel.set.opencl, "");
    let program = program.map_err(|log| anyhow!("the OpenCL source does not build: {log}"))?;
    let kernel = opencl3::kernel::Kernel::create(&program, kernel.entry())?;

    let (mut buffers, mut images) = (Vec::new(), Vec::new());
    for (index, argument) in (0..).zip(&workload.arguments) {
        match argument {
            // SAFETY: a workload's arguments are those of its kernel.
            Argument::Scalar(bytes) => unsafe { kernel.set_arg(index, bytes) }?,
            Argument::Image { side, texels } => {
                let image = image(&context, *side, texels)?;
                // SAFETY: the argument is an image.
                unsafe { kernel.set_arg(index, &image.get()) }?;
                images.push(image);
            }
            Argument::Buffer(bytes) | Argument::State(bytes) => {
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
                    buffers.push((buffer, argument));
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
    let (output, _) = buffers.last().context("no output")?;
    let mut bytes = vec![0; output.size()?];
    // SAFETY: the read is blocking, and of the buffer's own size.
    unsafe { queue.enqueue_read_buffer(output, CL_BLOCKING, 0, &mut bytes, &[]) }?;
    (workload.check)(&bytes)?;
    let restore_state = || {
        for (buffer, argument) in &mut buffers {
            if let Argument::State(bytes) = argument {
                // SAFETY: the write is blocking, and of the buffer's own size.
                unsafe { queue.enqueue_write_buffer(buffer, CL_BLOCKING, 0, bytes, &[]) }?;
            }
        }
        Ok(())
    };
    Timing::after(runs, restore_state, launch)
}

fn image(context: &Context, side: usize, texels: &[f32]) -> Result<Image> {
    ensure!(texels.len() == side * side, "the image is not square");
    let format = cl_image_format { image_channel_order: CL_R, image_channel_data_type: CL_FLOAT };
    // SAFETY: zero is every field's default, and the texels, which fill the image, are only copied.
    unsafe {
        let shape = cl_image_desc {
            image_type: CL_MEM_OBJECT_IMAGE2D,
            image_width: side,
            image_height: side,
            ..std::mem::zeroed()
        };
        let flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
        Ok(Image::create(context, flags, &format, &shape, texels.as_ptr().cast_mut().cast())?)
    }
}
