//! The launch calls from before CUDA 4, which build up a function's block shape and arguments step by step.

use super::arguments::Given;
use super::launch::submit;
use crate::error::{Result, require};
use crate::ffi::In;
use crate::handle::Handle;
use crate::state::function::Function;
use crate::state::launch;
use crate::state::staged::{MOST_PARAMETER_BYTES, Stage, with_stage};
use crate::state::stream::Stream;

fn positive(extent: i32) -> Result<u32> {
    require(extent > 0).map(|()| extent as u32)
}

pub fn set_block_shape(function: Handle<Function>, x: i32, y: i32, z: i32) -> Result {
    with_stage(function, |stage| {
        stage.block = [positive(x)?, positive(y)?, positive(z)?];
        Ok(())
    })
}

pub fn set_shared_size(function: Handle<Function>, bytes: u32) -> Result {
    with_stage(function, |stage| {
        stage.shared_bytes = bytes;
        Ok(())
    })
}

pub fn set_size(function: Handle<Function>, bytes: u32) -> Result {
    with_stage(function, |stage| {
        require(bytes as usize <= MOST_PARAMETER_BYTES).map(|()| stage.size = bytes as usize)
    })
}

pub fn set_integer(function: Handle<Function>, offset: i32, value: u32) -> Result {
    with_stage(function, |stage| stage.put(offset, &value.to_le_bytes()))
}

pub fn set_float(function: Handle<Function>, offset: i32, value: f32) -> Result {
    set_integer(function, offset, value.to_bits())
}

pub unsafe fn set_bytes(function: Handle<Function>, offset: i32, bytes: In<u8>, count: u32) -> Result {
    with_stage(function, |stage| {
        require(count as usize <= MOST_PARAMETER_BYTES)?;
        // SAFETY: the manual requires an array of `count` elements.
        stage.put(offset, unsafe { bytes.slice(count as usize) }?)
    })
}

pub fn launch_one(function: Handle<Function>) -> Result {
    launch_grid(function, 1, 1)
}

pub fn launch_grid(function: Handle<Function>, width: i32, height: i32) -> Result {
    launch_grid_in(function, width, height, Handle::NULL)
}

pub fn launch_grid_in(function: Handle<Function>, width: i32, height: i32, stream: Handle<Stream>) -> Result {
    let Stage { block, shared_bytes, mut parameters, size } =
        with_stage(function, |stage| Ok(stage.clone()))?;
    parameters.resize(size, 0);
    let launch = launch::shaped([positive(width)?, positive(height)?, 1], block, shared_bytes);
    // SAFETY: the arguments are in a slice, and not behind pointers.
    unsafe { submit(function, stream, launch, &[], Given::Buffer(&parameters)) }
}
