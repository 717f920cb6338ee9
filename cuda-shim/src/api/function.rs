//! Execution control: functions and their attributes. Launching them is in `launch`.

use std::ffi::c_char;

use simcore::module::KernelInfo;

use super::context;
use crate::error::{Error, Result};
use crate::ffi::Out;
use crate::handle::Handle;
use crate::state::function::{Function, resolve};
use crate::state::module::Module;

pub fn get_attribute(value: Out<i32>, attribute: u32, function: Handle<Function>) -> Result {
    let function = resolve(function)?;
    value.set(function.settings().attribute(attribute, function.kernel()?, function.profile())?)
}

pub fn set_attribute(function: Handle<Function>, attribute: u32, value: i32) -> Result {
    let function = resolve(function)?;
    let info = &function.kernel()?.info;
    function.settings.lock().set_attribute(attribute, value, info, function.profile())
}

pub fn set_cache_config(function: Handle<Function>, config: u32) -> Result {
    resolve(function)?.settings.lock().set_cache_config(config)
}

pub fn set_bank_size(function: Handle<Function>, config: u32) -> Result {
    resolve(function)?;
    context::set_bank_size(config)
}

pub fn module(module: Out<Handle<Module>>, function: Handle<Function>) -> Result {
    module.set(resolve(function)?.module.handle)
}

pub fn name(name: Out<*const c_char>, function: Handle<Function>) -> Result {
    name.set(resolve(function)?.name.as_ptr())
}

pub fn give_parameter(info: &KernelInfo, index: usize, offset: Out<u64>, size: Out<u64>) -> Result {
    let parameter = info.params.get(index).ok_or(Error::INVALID_VALUE)?;
    size.set_optional(parameter.size.into());
    offset.set(parameter.offset.into())
}

pub fn parameter(function: Handle<Function>, index: usize, offset: Out<u64>, size: Out<u64>) -> Result {
    give_parameter(&resolve(function)?.kernel()?.info, index, offset, size)
}

pub fn parameter_count(function: Handle<Function>, count: Out<usize>) -> Result {
    count.set(resolve(function)?.kernel()?.info.params.len())
}

pub fn is_loaded(state: Out<u32>, function: Handle<Function>) -> Result {
    state.set(resolve(function)?.lowered.get().is_some().into())
}

pub fn load(function: Handle<Function>) -> Result {
    resolve(function)?.kernel().map(drop)
}
