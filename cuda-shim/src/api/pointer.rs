//! Unified addressing: what a pointer points to.

use std::ffi::c_void;
use std::sync::Arc;

use simcore::memory::{Access, Accessor, Kind, Region};

use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::report;
use crate::state::memory::Allocation;
use crate::state::pointer::{memory_type, region_of};
use crate::state::virtual_memory::Physical;
use crate::state::{context, ipc, pool, sync_memops};

// `CUpointer_attribute`.
const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const P2P_TOKENS: u32 = 5;
const SYNC_MEMOPS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const IS_IPC_CAPABLE: u32 = 10;
const RANGE_START: u32 = 11;
const RANGE_SIZE: u32 = 12;
const MAPPED: u32 = 13;
const ALLOWED_HANDLE_TYPES: u32 = 14;
const IS_RDMA_CAPABLE: u32 = 15;
const ACCESS_FLAGS: u32 = 16;
const POOL: u32 = 17;
const MAPPING_SIZE: u32 = 18;
const MAPPING_BASE: u32 = 19;
const BLOCK_ID: u32 = 20;
const IS_DECOMPRESS_CAPABLE: u32 = 21;
const LOCALITY_DOMAIN: u32 = 22;

fn pool_of(region: &Region) -> Option<Arc<pool::Pool>> {
    Allocation::starting_at(region.start())?.pool
}

/// The access that the current context's device has to a region. With no current context, the region's own device is
/// asked about.
fn access_to(region: &Region) -> Access {
    let device =
        context::given_or_current(Handle::NULL).map_or(region.owner().device, |user| user.device as u32);
    driver().map_or(Access::None, |driver| driver.memory.access(region, Accessor::Device(device)))
}

fn handle_types(region: &Region) -> i32 {
    match Physical::behind(region) {
        Some(physical) => physical.properties.handle_types,
        None => pool_of(region).map_or(0, |pool| pool.handle_types()),
    }
}

/// Outside any region, every attribute has its null value, but for those of a reserved range.
///
/// # Safety
/// `data` must be null, or a place of the attribute's type.
unsafe fn answer(data: Out<c_void>, attribute: u32, address: u64, region: Option<&Region>) -> Result {
    // SAFETY: the caller promises a place of the attribute's type, and each arm below uses only that one.
    let (long, word, signed, byte) =
        unsafe { (data.cast::<u64>(), data.cast::<u32>(), data.cast::<i32>(), data.cast::<bool>()) };
    let wide = |value: &dyn Fn(&Region) -> u64| long.set(region.map_or(0, value));
    let narrow = |value: &dyn Fn(&Region) -> u32| word.set(region.map_or(0, value));
    // The manual calls these booleans without giving their size. Callers pass a `bool` or a zeroed `int`.
    let flag = |value: &dyn Fn(&Region) -> bool| byte.set(region.is_some_and(value));
    match attribute {
        CONTEXT => wide(&|region| region.owner().context),
        MEMORY_TYPE => narrow(&memory_type),
        DEVICE_POINTER => wide(&|region| if access_to(region) == Access::None { 0 } else { address }),
        HOST_POINTER => wide(&|region| if region.is_host_visible() { address } else { 0 }),
        P2P_TOKENS => Err(report::unsupported("GPUDirect tokens are")),
        SYNC_MEMOPS => flag(&|region| sync_memops::is_set(region.start())),
        BUFFER_ID => wide(&Region::id),
        BLOCK_ID => {
            wide(&|region| Physical::behind(region).map_or(region.id(), |physical| physical.handle.bits()))
        }
        IS_MANAGED => narrow(&|region| (region.kind() == Kind::Managed).into()),
        DEVICE_ORDINAL => signed.set(region.map_or(-2, |region| region.owner().device as i32)),
        IS_IPC_CAPABLE => flag(&ipc::is_exportable),
        IS_RDMA_CAPABLE | IS_DECOMPRESS_CAPABLE => flag(&|_| false),
        RANGE_START | RANGE_SIZE => {
            let own = region.map_or(0..0, |region| region.start()..region.start() + region.size());
            let range = driver()?.memory.reservation(address).unwrap_or(own);
            long.set(if attribute == RANGE_START { range.start } else { range.end - range.start })
        }
        MAPPING_BASE => wide(&Region::start),
        MAPPING_SIZE => wide(&Region::padded_size),
        MAPPED => flag(&|_| true),
        ALLOWED_HANDLE_TYPES => narrow(&|region| handle_types(region) as u32),
        ACCESS_FLAGS => narrow(&|region| access_to(region) as u32),
        POOL => wide(&|region| pool_of(region).map_or(0, |pool| pool.handle.bits())),
        LOCALITY_DOMAIN => signed.set(-1),
        _ => Err(Error::INVALID_VALUE),
    }
}

pub unsafe fn get_attribute(data: Out<c_void>, attribute: u32, address: u64) -> Result {
    let region = region_of(address)?;
    require(match (&region, attribute) {
        (Some(region), HOST_POINTER) => region.is_host_visible(),
        (Some(region), DEVICE_POINTER) => access_to(region) != Access::None,
        (Some(_), _) => true,
        (None, RANGE_START | RANGE_SIZE | MAPPED) => driver()?.memory.reservation(address).is_some(),
        (None, _) => false,
    })?;
    // SAFETY: the manual requires a place of the attribute's type.
    unsafe { answer(data, attribute, address, region.as_deref()) }
}

pub unsafe fn get_attributes(count: u32, attributes: In<u32>, data: In<Out<c_void>>, address: u64) -> Result {
    let region = region_of(address)?;
    (0..count as usize)
        // SAFETY: the manual requires `count` attributes, each with a place of its type.
        .try_for_each(|i| unsafe { answer(data.at(i)?, attributes.at(i)?, address, region.as_deref()) })
}

pub fn set_attribute(value: In<u8>, attribute: u32, address: u64) -> Result {
    let region = region_of(address)?.filter(|_| attribute == SYNC_MEMOPS).ok_or(Error::INVALID_VALUE)?;
    sync_memops::set(region.start(), value.get()? != 0);
    Ok(())
}
