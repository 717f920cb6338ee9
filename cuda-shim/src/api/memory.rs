//! Memory management: allocating, registering and freeing. Copies and fills are in `copy`.

use simcore::device::Attribute;
use simcore::memory::{Access, Kind};

use super::managed;
use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::Out;
use crate::report;
use crate::state::graph::allocation;
use crate::state::memory::{Allocation, free_if, new_region};
use crate::state::{capturing, context, pool};

/// All pinned memory is mapped into the device's address space, asked for or not.
const DEVICE_MAP: u32 = 2;
const HOST_ALLOC_FLAGS: u32 = 7;
const REGISTER_IO_MEMORY: u32 = 4;
const REGISTER_READ_ONLY: u32 = 8;

fn allocate_kind(address: Out<u64>, size: u64, kind: Kind, flags: u32) -> Result {
    let context = context::current()?;
    capturing::forbid_unsafe_call()?;
    address.set_with(|| {
        Ok(Allocation { region: new_region(&context, size, kind)?, flags, pool: None }.publish())
    })
}

pub fn info(free: Out<u64>, total: Out<u64>) -> Result {
    let context = context::current()?;
    let available = context.driver.memory.available(context.device as u32);
    free.set_optional(available.saturating_sub(pool::unused_reserve_of(context.device)));
    total.set_optional(context.driver.memory.capacity());
    Ok(())
}

pub fn allocate(address: Out<u64>, size: u64) -> Result {
    driver()?;
    require(size > 0)?;
    allocate_kind(address, size, Kind::Device, 0)
}

pub fn allocate_pitched(address: Out<u64>, pitch: Out<u64>, width: u64, height: u64, element: u32) -> Result {
    let alignment = driver()?.profile.limit(Attribute::TextureAlignment).max(1);
    require(matches!(element, 4 | 8 | 16))?;
    let row = width.checked_next_multiple_of(alignment.into()).ok_or(Error::OUT_OF_MEMORY)?;
    pitch.set(row)?;
    allocate(address, row.saturating_mul(height))
}

pub fn allocate_managed(address: Out<u64>, size: u64, flags: u32) -> Result {
    driver()?;
    require(size > 0 && matches!(flags, managed::ATTACH_GLOBAL | managed::ATTACH_HOST))?;
    allocate_kind(address, size, Kind::Managed, 0)
}

pub fn free(address: u64) -> Result {
    match address {
        0 => context::current().map(drop),
        _ if let Some(allocation) = allocation::take_live(address) => {
            crate::check::checker().inspect(|checker| checker.freed_at_once(&allocation.region()));
            Ok(())
        }
        _ => {
            let fits = |found: &Allocation| found.pool.is_some() || !found.is_page_locked();
            free_if(address, fits, Error::INVALID_VALUE)
        }
    }
}

pub fn address_range(base: Out<u64>, size: Out<u64>, address: u64) -> Result {
    let region = context::current()?.driver.memory.find(address);
    let region = region.filter(|region| region.holds(address, 1)).ok_or(Error::NOT_FOUND)?;
    base.set_optional(region.start());
    size.set_optional(region.size());
    Ok(())
}

pub fn allocate_host(address: Out<u64>, size: u64) -> Result {
    allocate_host_with_flags(address, size, 0)
}

pub fn allocate_host_with_flags(address: Out<u64>, size: u64, flags: u32) -> Result {
    context::current()?;
    require(flags <= HOST_ALLOC_FLAGS)?;
    if size == 0 { address.set(0) } else { allocate_kind(address, size, Kind::Pinned, flags) }
}

pub fn free_host(address: u64) -> Result {
    match address {
        0 => driver().map(drop),
        _ => free_if(address, |found| found.region.kind() == Kind::Pinned, Error::INVALID_VALUE),
    }
}

pub unsafe fn register_host(host: *mut u8, size: u64, flags: u32) -> Result {
    let context = context::current()?;
    require(flags < 2 * REGISTER_READ_ONLY && !host.is_null())?;
    capturing::forbid_unsafe_call()?;
    if flags & REGISTER_IO_MEMORY != 0 {
        return Err(report::unsupported("I/O memory is"));
    }
    let access = if flags & REGISTER_READ_ONLY == 0 { Access::ReadWrite } else { Access::Read };
    // SAFETY: the API requires the program to keep the memory until it has unregistered it.
    let region = unsafe { context.driver.memory.register(host, size, context.owner(), access) }?;
    Allocation { region, flags, pool: None }.publish();
    Ok(())
}

pub fn unregister_host(address: u64) -> Result {
    let is_inside_region = driver()?.memory.find(address).is_some();
    let missing = if is_inside_region || address == 0 {
        Error::INVALID_VALUE
    } else {
        Error::HOST_MEMORY_NOT_REGISTERED
    };
    free_if(address, |found| found.region.kind() == Kind::Registered, missing)
}

fn page_locked(address: u64) -> Result<Allocation> {
    let region = context::current()?.driver.memory.find(address);
    let allocation = region.and_then(|region| Allocation::starting_at(region.start()));
    allocation.filter(Allocation::is_page_locked).ok_or(Error::INVALID_VALUE)
}

pub fn host_device_pointer(device: Out<u64>, host: u64, flags: u32) -> Result {
    page_locked(host)?;
    require(flags == 0)?;
    device.set(host)
}

pub fn host_flags(flags: Out<u32>, host: u64) -> Result {
    flags.set(page_locked(host)?.flags | DEVICE_MAP)
}
