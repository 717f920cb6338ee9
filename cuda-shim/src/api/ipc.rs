//! Device memory that processes share. Shared events are in `event`, and shared pools in `pool`.

use simcore::memory::IpcHandle;

use crate::error::{Error, Result, require};
use crate::ffi::Out;
use crate::state::context;
use crate::state::ipc::{self, is_exportable};
use crate::state::shared_memory::share;

const LAZY_PEER_ACCESS: u32 = 1;

/// A pointer into an allocation stands for all of it.
pub fn export_memory(ipc_handle: Out<IpcHandle>, address: u64) -> Result {
    let region = context::current()?.driver.memory.find(address).filter(|region| is_exportable(region));
    ipc_handle.set_with(|| share(&*region.ok_or(Error::INVALID_VALUE)?, 0))
}

pub fn open_memory(address: Out<u64>, ipc_handle: IpcHandle, flags: u32) -> Result {
    let context = context::current()?;
    require(flags <= LAZY_PEER_ACCESS)?;
    if ipc_handle.is_of_this_process() {
        return Err(Error::INVALID_CONTEXT);
    }
    address.set_with(|| ipc::open_in(&context, &ipc_handle, flags == LAZY_PEER_ACCESS))
}

pub fn close_memory(address: u64) -> Result {
    ipc::close(&*context::current()?, address)
}
