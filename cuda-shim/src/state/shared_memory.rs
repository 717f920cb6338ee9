//! Exports and imports the pages that processes share, and turns the host's failures into `CUresult`s.

use std::io::{self, ErrorKind};

use simcore::memory::{IpcHandle, Purpose, Region, Shared};

use super::location::{self, Location};
use crate::driver::driver;
use crate::error::{Error, Result};
use crate::{report, thread};

/// The error for memory that the host would not make shareable.
pub fn cannot_share(error: io::Error) -> Error {
    if error.kind() != ErrorKind::OutOfMemory {
        let name = thread::CALL.get().name;
        report::error_once(format!(
            "{name}: {error}; each thing that is shared takes a file descriptor (`ulimit -n`)"
        ));
    }
    Error::OUT_OF_MEMORY
}

/// Maps what an IPC handle from another process names.
pub fn open(ipc_handle: &IpcHandle, purpose: Purpose) -> Result<Shared> {
    Shared::open(ipc_handle, purpose).map_err(|error| match error.kind() {
        ErrorKind::InvalidData | ErrorKind::NotFound => Error::INVALID_HANDLE,
        _ => {
            let name = thread::CALL.get().name;
            report::error_once(format!("{name}: cannot reach the exporting process through /proc: {error}"));
            Error::MAP_FAILED
        }
    })
}

/// Maps what an exported descriptor holds. The API passes one in place of a pointer.
pub fn import(descriptor: usize, handle_type: i32, purpose: Purpose) -> Result<Shared> {
    driver()?;
    location::check_handle_type(handle_type)?;
    Shared::import(descriptor as i32, purpose).map_err(|error| match error.raw_os_error() {
        Some(libc::ENOMEM | libc::EMFILE) => cannot_share(error),
        _ => Error::INVALID_VALUE,
    })
}

/// What an exporter records of an allocation for the processes that import it.
pub struct Metadata {
    pub size: u64,
    /// The device that the allocation is on, unless this process does not see that device.
    pub device: Option<u32>,
    /// The id of the pool that it is from, or 0.
    pub pool: u64,
}

impl Metadata {
    pub fn of(pages: &Shared) -> Self {
        let [size, location, pool, _] = pages.metadata();
        Self { size, device: Location::decode(location).ok().and_then(Location::device), pool }
    }
}

pub fn share(region: &Region, pool: u64) -> Result<IpcHandle> {
    let location = Location::of_device(region.owner().device as i32).encode()?;
    region.share([region.size(), location, pool, 0]).and_then(Shared::ipc_handle).map_err(cannot_share)
}
