//! The stream-ordered memory allocator: pools, and allocating from them.

pub mod attributes;
pub mod sharing;

use std::sync::Arc;

use simcore::memory::{self as sim, Accessor, Kind};

use super::access::{self, Access};
use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::graph::allocation::{self, GraphAllocation};
use crate::state::graph::capture;
use crate::state::graph::operation::Operation;
use crate::state::location::{Location, MANAGED};
use crate::state::memory::{self, Allocation};
use crate::state::pool::{self, Class, Pool, Properties, Sharing};
use crate::state::stream::{self, Stream};
use crate::{check, report};

pub fn allocate(address: Out<u64>, size: u64, stream: Handle<Stream>) -> Result {
    let pool = Class::of_device(stream::resolve(stream)?.context.device)?.selection().current;
    allocate_from(address, size, pool, stream)
}

pub fn allocate_from(address: Out<u64>, size: u64, pool: Handle<Pool>, stream: Handle<Stream>) -> Result {
    let (stream, pool) = (stream::resolve(stream)?, pool.get()?);
    require(!pool.is_imported())?;
    address.set_with(|| {
        if size == 0 {
            return Ok(0);
        }
        let mut captured = 0;
        let mut node = || {
            GraphAllocation::new(Properties::of(pool.class), size, Arc::clone(&pool.rights))
                .inspect(|made| captured = made.address())
        };
        if capture::capture(&stream, || node().map(Operation::Allocate))? {
            return Ok(captured);
        }
        memory::allocate_from(pool, &stream, size)
    })
}

pub fn free(address: u64, stream: Handle<Stream>) -> Result {
    let (driver, stream) = (driver()?, stream::resolve(stream)?);
    if address == 0 || capture::capture(&stream, || allocation::find(address).map(Operation::Free))? {
        return Ok(());
    }
    let queue = stream.direct()?;
    if let Some(allocation) = allocation::take_live(address) {
        return Ok(queue.free(allocation.region(), move || drop(allocation))?);
    }
    let fits =
        |allocation: &Allocation| allocation.pool.is_some() || allocation.region.kind() == Kind::Device;
    let allocation = Allocation::remove(address, fits)
        .ok_or(Error::INVALID_VALUE)
        .inspect_err(|_| check::bad_free(address))?;
    allocation.release_in(queue, driver)
}

pub fn create(pool: Out<Handle<Pool>>, properties: In<Properties>) -> Result {
    driver()?;
    let Properties { allocation_type, handle_types, location, security_attributes, max_size, usage, .. } =
        properties.get()?;
    let class = Class::new(location, allocation_type)?;
    require(
        security_attributes == 0
            && (allocation_type != MANAGED || (handle_types, max_size, usage) == (0, 0, 0)),
    )?;
    class.location.check_handle_types(handle_types)?;
    if usage != 0 {
        return Err(report::unsupported("memory for hardware decompression is"));
    } else if handle_types != 0 && class.kind() != Kind::Device {
        return Err(report::unsupported("sharing a pool of host memory is"));
    }
    pool.set_with(|| {
        let sharing = if handle_types == 0 { Sharing::None } else { Sharing::new(class.location, max_size)? };
        Ok(Pool::register(class, max_size, sharing))
    })
}

pub fn destroy(pool: Handle<Pool>) -> Result {
    pool::destroy(pool)
}

pub fn default_of_device(pool: Out<Handle<Pool>>, device: i32) -> Result {
    pool.set(Class::of_device(device)?.selection().default)
}

pub fn current_of_device(pool: Out<Handle<Pool>>, device: i32) -> Result {
    pool.set(Class::of_device(device)?.selection().current)
}

pub fn set_current_of_device(device: i32, pool: Handle<Pool>) -> Result {
    Class::of_device(device)?.choose(pool)
}

pub fn default_at(pool: Out<Handle<Pool>>, location: In<Location>, allocation_type: i32) -> Result {
    pool.set(Class::new(location.get()?, allocation_type)?.selection().default)
}

pub fn current_at(pool: Out<Handle<Pool>>, location: In<Location>, allocation_type: i32) -> Result {
    pool.set(Class::new(location.get()?, allocation_type)?.selection().current)
}

pub fn set_current_at(location: In<Location>, allocation_type: i32, pool: Handle<Pool>) -> Result {
    Class::new(location.get()?, allocation_type)?.choose(pool)
}

pub fn get_access(flags: Out<u32>, pool: Handle<Pool>, location: In<Location>) -> Result {
    let (pool, accessor) = (pool.get()?, location.get()?.accessor()?);
    let is_managed = pool.class.kind() == Kind::Managed;
    flags.set(if is_managed { sim::Access::ReadWrite } else { pool.rights.of(accessor) } as u32)
}

/// A pool's own device or host always has access, the host never has it to a device's, and all have it to managed
/// memory.
pub unsafe fn set_access(pool: Handle<Pool>, list: In<Access>, count: usize) -> Result {
    // SAFETY: the manual requires `count` elements in each array.
    let (pool, grants) = (pool.get()?, unsafe { access::grants(list, count) }?);
    let (kind, owner) = (pool.class.kind(), pool.class.location.accessor());
    for &(accessor, access) in &grants {
        require(accessor != Accessor::Host || kind != Kind::Device || access == sim::Access::None)?;
        if (kind == Kind::Managed || Ok(accessor) == owner) && access != sim::Access::ReadWrite {
            return Err(Error::INVALID_DEVICE);
        }
    }
    grants.into_iter().for_each(|(accessor, access)| pool.rights.set(accessor, access));
    Ok(())
}
