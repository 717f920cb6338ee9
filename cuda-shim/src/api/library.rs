//! Library management.

use std::ffi::{c_char, c_void};

use super::{function, module};
use crate::driver::{driver, driver_with};
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out, Text};
use crate::handle::Handle;
use crate::image::code::Code;
use crate::image::jit::{JitOptions, Values};
use crate::image::source::{ImagePointer, Source};
use crate::state::context;
use crate::state::function::Function;
use crate::state::library::{Kernel, Library};
use crate::state::module::Module;

fn publish(library: Out<Handle<Library>>, source: Source<'_>, jit: JitOptions, options: &[u32]) -> Result {
    // `CUlibraryOption`s are hints, and their values are never read: cuBLAS passes none.
    require(options.iter().all(|&option| option <= 1))?;
    let driver = driver()?;
    library.set_with(|| {
        let code = jit.load(|limits| Code::load(source, driver, limits))?;
        Ok(Library::register(code))
    })
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub unsafe fn load_data(
    library: Out<Handle<Library>>,
    image: In<c_void>,
    options: In<u32>,
    values: Values,
    count: u32,
    library_options: In<u32>,
    _library_values: In<c_void>,
    library_count: u32,
) -> Result {
    let (jit, library_options) =
        // SAFETY: the manual requires arrays as long as their counts, and a value for each JIT option.
        unsafe { (JitOptions::new(count, options, values), library_options.slice(library_count as usize)?) };
    // SAFETY: the manual requires a whole image there.
    publish(library, Source::Memory(unsafe { ImagePointer::new(image) }?), jit, library_options)
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub unsafe fn load_file(
    library: Out<Handle<Library>>,
    path: Text,
    options: In<u32>,
    values: Values,
    count: u32,
    library_options: In<u32>,
    _library_values: In<c_void>,
    library_count: u32,
) -> Result {
    let (jit, library_options) =
        // SAFETY: the manual requires arrays as long as their counts, and a value for each JIT option.
        unsafe { (JitOptions::new(count, options, values), library_options.slice(library_count as usize)?) };
    publish(library, Source::File(path.c_str()?), jit, library_options)
}

pub fn unload(library: Handle<Library>) -> Result {
    library.remove().map(|library| library.unload())
}

pub fn kernel(kernel: Out<Handle<Kernel>>, library: Handle<Library>, name: Text) -> Result {
    kernel.set(library.get()?.kernel(name.name()?)?.handle)
}

pub fn kernel_count(count: Out<u32>, library: Handle<Library>) -> Result {
    count.set(library.get()?.code.kernel_names()?.count() as u32)
}

pub unsafe fn kernels(kernels: Out<Handle<Kernel>>, capacity: u32, library: Handle<Library>) -> Result {
    let library = library.get()?;
    let handles = library.code.kernel_names()?.map(|name| Ok(library.kernel(name)?.handle));
    // SAFETY: the manual requires room for `capacity` handles.
    unsafe { kernels.fill(capacity as usize, handles.collect::<Result<Vec<_>>>()?) }
}

pub fn get_module(module: Out<Handle<Module>>, library: Handle<Library>) -> Result {
    module.set(library.get()?.module_in(&context::current()?).handle)
}

pub fn global(address: Out<u64>, size: Out<u64>, library: Handle<Library>, name: Text) -> Result {
    module::give_variable(
        address,
        size,
        library.get()?.module_in(&context::current()?).instance.variable(name.name()?)?,
    )
}

pub fn managed(address: Out<u64>, size: Out<u64>, library: Handle<Library>, name: Text) -> Result {
    let library = library.get()?;
    let variable = library.any_instance()?.variable(name.name()?)?;
    if variable.managed { module::give_variable(address, size, variable) } else { Err(Error::NOT_FOUND) }
}

/// No device has unified function pointers, and then the manual allows this answer for every name.
pub fn unified_function(address: Out<u64>, library: Handle<Library>, name: Text) -> Result {
    library.get()?;
    require(!address.is_null() && !name.is_null())?;
    Err(Error::NOT_FOUND)
}

pub fn kernel_function(function: Out<Handle<Function>>, kernel: Handle<Kernel>) -> Result {
    let found = kernel.get()?.function_in(&context::current()?)?;
    found.kernel()?;
    function.set(found.handle)
}

pub fn kernel_library(library: Out<Handle<Library>>, kernel: Handle<Kernel>) -> Result {
    library.set(kernel.get()?.library.handle)
}

pub fn kernel_name(name: Out<*const c_char>, kernel: Handle<Kernel>) -> Result {
    name.set(kernel.get()?.c_name.as_ptr())
}

pub fn kernel_parameter(kernel: Handle<Kernel>, index: usize, offset: Out<u64>, size: Out<u64>) -> Result {
    function::give_parameter(kernel.get()?.info()?, index, offset, size)
}

pub fn kernel_parameter_count(kernel: Handle<Kernel>, count: Out<usize>) -> Result {
    count.set(kernel.get()?.info()?.params.len())
}

pub fn get_kernel_attribute(value: Out<i32>, attribute: u32, kernel: Handle<Kernel>, device: i32) -> Result {
    let (profile, kernel) = (&driver_with(device)?.profile, kernel.get()?);
    value.set(kernel.settings(device).attribute(attribute, &*kernel.lowered()?, profile)?)
}

pub fn set_kernel_attribute(attribute: u32, value: i32, kernel: Handle<Kernel>, device: i32) -> Result {
    let (profile, kernel) = (&driver_with(device)?.profile, kernel.get()?);
    let info = kernel.info()?;
    kernel.settings.lock().entry(device).or_default().set_attribute(attribute, value, info, profile)
}

pub fn set_kernel_cache_config(kernel: Handle<Kernel>, config: u32, device: i32) -> Result {
    driver_with(device)?;
    kernel.get()?.settings.lock().entry(device).or_default().set_cache_config(config)
}
