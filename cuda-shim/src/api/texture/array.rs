//! Memory management: CUDA arrays and mipmapped arrays.

use std::ffi::c_void;

use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::texture::array::{Array, Descriptor2D, Descriptor3D, Mipmap, Requirements};
use crate::state::{capturing, context};

fn publish(array: Out<Handle<Array>>, descriptor: Result<Descriptor3D>) -> Result {
    let context = context::current()?;
    capturing::forbid_unsafe_call()?;
    array.set_with(|| Array::new(&context, descriptor?, None).map(Handle::new))
}

pub fn create(array: Out<Handle<Array>>, descriptor: In<Descriptor2D>) -> Result {
    let deepen = |Descriptor2D { width, height, format, channels }| Descriptor3D {
        size: [width, height, 0],
        format,
        channels,
        flags: 0,
    };
    publish(array, descriptor.get().map(deepen))
}

pub fn create_3d(array: Out<Handle<Array>>, descriptor: In<Descriptor3D>) -> Result {
    publish(array, descriptor.get())
}

pub fn destroy(array: Handle<Array>) -> Result {
    array.get()?.prepare_to_destroy()?;
    array.remove().map(drop)
}

pub fn descriptor(descriptor: Out<Descriptor2D>, array: Handle<Array>) -> Result {
    let Descriptor3D { size: [width, height, depth], format, channels, .. } = array.get()?.descriptor;
    require(depth == 0)?;
    descriptor.set(Descriptor2D { width, height, format, channels })
}

pub fn descriptor_3d(descriptor: Out<Descriptor3D>, array: Handle<Array>) -> Result {
    descriptor.set(array.get()?.descriptor)
}

pub fn plane(plane: Out<Handle<Array>>, array: Handle<Array>, index: u32) -> Result {
    plane.set(array.get()?.part(index)?)
}

pub fn requirements(requirements: Out<Requirements>, array: Handle<Array>, device: i32) -> Result {
    requirements.set(array.value()?.requirements(device)?)
}

/// No array is sparse, and the manual has this error for one that is not.
pub fn sparse_properties(_: Out<c_void>, _: u64) -> Result {
    crate::driver::driver().and(Err(Error::INVALID_VALUE))
}

pub fn create_mipmap(mipmap: Out<Handle<Mipmap>>, descriptor: In<Descriptor3D>, levels: u32) -> Result {
    let context = context::current()?;
    capturing::forbid_unsafe_call()?;
    mipmap.set_with(|| Ok(Handle::new(Mipmap(Array::new(&context, descriptor.get()?, Some(levels))?))))
}

pub fn destroy_mipmap(mipmap: Handle<Mipmap>) -> Result {
    mipmap.get()?.0.prepare_to_destroy()?;
    mipmap.remove().map(drop)
}

pub fn mipmap_level(level: Out<Handle<Array>>, mipmap: Handle<Mipmap>, number: u32) -> Result {
    level.set(mipmap.get()?.0.part(number)?)
}

pub fn mipmap_requirements(requirements: Out<Requirements>, mipmap: Handle<Mipmap>, device: i32) -> Result {
    requirements.set(mipmap.value()?.0.requirements(device)?)
}
