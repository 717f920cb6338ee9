//! Pools that processes share. The pool's descriptor only says which pool it is; each allocation that is exported
//! travels as ordinary shared memory.

use std::os::fd::IntoRawFd;
use std::sync::Arc;

use simcore::memory::{IpcHandle, Owner, Purpose};

use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::location::{self, FILE_DESCRIPTOR, Location, PINNED};
use crate::state::memory::Allocation;
use crate::state::pool::{Class, Pool, Sharing};
use crate::state::shared_memory::{self, Metadata};

pub fn export(descriptor: Out<i32>, pool: Handle<Pool>, handle_type: i32, flags: u64) -> Result {
    let pool = pool.get()?;
    require(flags == 0 && handle_type == FILE_DESCRIPTOR)?;
    descriptor.set_with(|| Ok(pool.identity()?.export().map_err(shared_memory::cannot_share)?.into_raw_fd()))
}

pub fn import(pool: Out<Handle<Pool>>, descriptor: usize, handle_type: i32, flags: u64) -> Result {
    driver()?;
    require(flags == 0 && location::check_handle_type(handle_type).is_ok())?;
    let identity = shared_memory::import(descriptor, handle_type, Purpose::Pool)?;
    let [location, max_size, ..] = identity.metadata();
    let class = Class { allocation_type: PINNED, location: Location::decode(location)? };
    pool.set_with(|| Ok(Pool::register(class, max_size, Sharing::Imported(identity.id()))))
}

pub fn export_pointer(ipc_handle: Out<IpcHandle>, address: u64) -> Result {
    driver()?;
    let Some(Allocation { region, pool: Some(pool), .. }) = Allocation::starting_at(address) else {
        return Err(Error::INVALID_VALUE);
    };
    ipc_handle.set_with(|| shared_memory::share(&region, pool.identity()?.id()))
}

pub fn import_pointer(address: Out<u64>, pool: Handle<Pool>, ipc_handle: In<IpcHandle>) -> Result {
    let (memory, pool) = (&driver()?.memory, pool.get()?);
    let pages = shared_memory::open(&ipc_handle.get()?, Purpose::Allocation).or(Err(Error::INVALID_VALUE))?;
    let Metadata { size, pool: id, .. } = Metadata::of(&pages);
    require(matches!(pool.sharing, Sharing::Imported(imported) if imported == id))?;
    address.set_with(|| {
        let owner = Owner { device: pool.class.location.device().unwrap_or(0), context: 0 };
        let region = memory.import(pages, size, owner, Some(Arc::clone(&pool.rights)))?;
        Ok(Allocation { region, flags: 0, pool: Some(pool) }.publish())
    })
}
