//! Module management.

use std::ffi::c_void;

use simcore::module as sim;

use crate::driver::{Driver, driver};
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out, Text};
use crate::handle::Handle;
use crate::image::code::Code;
use crate::image::failure::Failure;
use crate::image::jit::{JitOptions, Values};
use crate::image::limits::Limits;
use crate::image::source::{ImagePointer, Source};
use crate::state::context;
use crate::state::function::Function;
use crate::state::module::Module;

fn publish(module: Out<Handle<Module>>, load: impl FnOnce(&Driver) -> Result<Code>) -> Result {
    let context = context::current()?;
    module.set_with(|| load(context.driver).map(|code| Module::register(context, &code, None).handle))
}

pub fn load_file(module: Out<Handle<Module>>, path: Text) -> Result {
    let source = Source::File(path.c_str()?);
    publish(module, |driver| {
        Code::load(source, driver, Limits::default()).and_then(Code::runnable).map_err(Failure::report)
    })
}

pub unsafe fn load_data(module: Out<Handle<Module>>, image: In<c_void>) -> Result {
    // SAFETY: the manual requires a whole image there.
    let source = Source::Memory(unsafe { ImagePointer::new(image) }?);
    publish(module, |driver| {
        Code::load(source, driver, Limits::default()).and_then(Code::runnable).map_err(Failure::report)
    })
}

pub unsafe fn load_data_with_options(
    module: Out<Handle<Module>>,
    image: In<c_void>,
    count: u32,
    options: In<u32>,
    values: Values,
) -> Result {
    // SAFETY: the manual requires a whole image there.
    let source = Source::Memory(unsafe { ImagePointer::new(image) }?);
    // SAFETY: the manual requires `count` options, each with its value.
    let options = unsafe { JitOptions::new(count, options, values) };
    publish(module, |driver| options.load(|limits| Code::load(source, driver, limits)?.runnable()))
}

/// Loads for the runtime, for which code without PTX fails only when one of its kernels is wanted.
pub unsafe fn load_for_runtime(module: Out<Handle<Module>>, image: In<c_void>) -> Result {
    // SAFETY: the manual requires a whole image there.
    let source = Source::Memory(unsafe { ImagePointer::new(image) }?);
    publish(module, |driver| Code::load(source, driver, Limits::default()).map_err(Failure::report))
}

pub fn unload(module: Handle<Module>) -> Result {
    let module = module.get()?;
    if module.library.is_some() {
        return Err(Error::NOT_PERMITTED);
    }
    module.unregister();
    Ok(())
}

/// Reports lazy loading whatever `CUDA_MODULE_LOADING` says, so that a kernel that cannot run costs only itself. For
/// coverage the runtime must load the modules whose kernels are never launched too.
pub fn loading_mode(mode: Out<u32>) -> Result {
    const EAGER: u32 = 1;
    const LAZY: u32 = 2;
    mode.set(if driver()?.options.coverage.is_some() { EAGER } else { LAZY })
}

pub fn function(function: Out<Handle<Function>>, module: Handle<Module>, name: Text) -> Result {
    let module = module.get()?;
    function.set_with(|| {
        let function = module.function(name.name()?)?;
        function.kernel().map(|_| function.handle)
    })
}

pub fn function_count(count: Out<u32>, module: Handle<Module>) -> Result {
    count.set(module.get()?.instance.code.kernel_names()?.count() as u32)
}

pub unsafe fn functions(functions: Out<Handle<Function>>, capacity: u32, module: Handle<Module>) -> Result {
    let module = module.get()?;
    let handles = module.instance.code.kernel_names()?.map(|name| Ok(module.function(name)?.handle));
    // SAFETY: the manual requires room for `capacity` handles.
    unsafe { functions.fill(capacity as usize, handles.collect::<Result<Vec<_>>>()?) }
}

/// Gives a variable's address and size, of which the caller may decline one.
pub fn give_variable(address: Out<u64>, size: Out<u64>, variable: sim::Variable) -> Result {
    require(!address.is_null() || !size.is_null())?;
    if variable.opaque.is_some() {
        return Err(Error::NOT_FOUND);
    }
    address.set_optional(variable.address);
    size.set_optional(variable.size);
    Ok(())
}

pub fn global(address: Out<u64>, size: Out<u64>, module: Handle<Module>, name: Text) -> Result {
    give_variable(address, size, module.get()?.instance.variable(name.name()?)?)
}
