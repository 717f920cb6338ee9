//! Copies a kernel's arguments out of the program's memory.

use std::ffi::c_void;
use std::sync::Arc;

use simcore::launch::Launch;
use simcore::module::KernelInfo;

use crate::error::{Error, Result, require};
use crate::ffi::In;
use crate::state::function::Function;
use crate::state::launch::{KernelCall, Reason, refuse};
use crate::state::launch_attributes::LaunchAttribute;

/// An array with a pointer to each argument.
pub type Arguments<'a> = In<'a, *const u8>;
/// A list of keys, each followed by a pointer.
pub type Extra<'a> = In<'a, *const c_void>;

/// Where a launch's arguments are.
#[derive(Clone, Copy)]
pub enum Given<'a> {
    /// The arguments are behind pointers, as `cuLaunchKernel` takes them.
    Pointers(Arguments<'a>, Extra<'a>),
    Buffer(&'a [u8]),
}

/// The arguments, laid out as the kernel's signature says.
///
/// # Safety
/// Pointers in `given` must be as `cuLaunchKernel` requires for this kernel.
unsafe fn pack(kernel: &KernelInfo, given: Given<'_>) -> Result<Vec<u8>> {
    // A C struct of the arguments may be longer by its padding, but a shorter one leaves some undefined.
    let needed = kernel.params.last().map_or(0, |last| (last.offset + last.size) as usize);
    let mut packed = vec![0; kernel.param_bytes as usize];
    match given {
        Given::Buffer(buffer) => {
            packed[..needed].copy_from_slice(buffer.get(..needed).ok_or(Error::INVALID_VALUE)?)
        }
        Given::Pointers(arguments, extra) => {
            // SAFETY: the caller promises that the list is valid.
            if let Some((buffer, size)) = unsafe { argument_buffer(extra) }? {
                require(arguments.is_null() && size >= needed)?;
                let align = kernel.params.iter().map(|param| param.align as usize).max().unwrap_or(1);
                if size > needed.next_multiple_of(align).max(1) {
                    return Err(Error::LAUNCH_OUT_OF_RESOURCES);
                }
                // SAFETY: the buffer has `size` bytes, which is enough.
                return unsafe { pack(kernel, Given::Buffer(buffer.slice(needed)?)) };
            }
            for (index, param) in kernel.params.iter().enumerate() {
                let size = param.size as usize;
                // SAFETY: there is a pointer for each parameter, to a value of its size.
                let argument = unsafe { In::new(arguments.at(index)?).slice(size) }?;
                packed[param.offset as usize..][..size].copy_from_slice(argument);
            }
        }
    }
    Ok(packed)
}

/// The buffer that `extra` names, and its size.
///
/// # Safety
/// `extra` must be null, or a list as `cuLaunchKernel` requires.
unsafe fn argument_buffer(extra: Extra) -> Result<Option<(In<u8>, usize)>> {
    const END: usize = 0;
    const BUFFER_POINTER: usize = 1;
    const BUFFER_SIZE: usize = 2;
    if extra.is_null() {
        return Ok(None);
    }
    let (mut buffer, mut size) = (None, 0);
    for index in (0..).step_by(2) {
        // SAFETY: the list goes on until its `END`, and each other key is followed by a pointer to what it names.
        unsafe {
            match extra.at(index)?.addr() {
                END => break,
                BUFFER_POINTER => buffer = Some(In::new(extra.at(index + 1)?.cast())),
                BUFFER_SIZE => size = In::new(extra.at(index + 1)?.cast()).get()?,
                _ => return Err(Error::INVALID_VALUE),
            }
        }
    }
    Ok(buffer.map(|buffer| (buffer, size)))
}

/// Completes a launch with its arguments.
///
/// # Safety
/// Pointers in `given` must be as `cuLaunchKernel` requires for this kernel.
pub unsafe fn kernel_call(
    function: Arc<Function>,
    launch: Launch,
    attributes: Vec<LaunchAttribute>,
    given: Given<'_>,
) -> Result<KernelCall> {
    let info = &function.kernel()?.info;
    // SAFETY: the caller promises that the pointers are valid.
    let params = unsafe { pack(info, given) }.map_err(|error| refuse(info, Reason::Arguments(error)))?;
    let shared_limit = function.settings().max_dynamic_shared;
    Ok(KernelCall { function, launch: Launch { params, ..launch }, attributes, shared_limit })
}
