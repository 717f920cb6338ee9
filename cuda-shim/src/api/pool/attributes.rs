//! The attributes of a memory pool, and trimming it.

use std::ffi::c_void;

use crate::error::{Error, Result};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::pool::Pool;

pub fn trim(pool: Handle<Pool>, bytes_to_keep: u64) -> Result {
    pool.get()?.usage().release_down_to(bytes_to_keep);
    Ok(())
}

// `CUmemPool_attribute`. Those from 1 to 3 are the reuse policies.
const RELEASE_THRESHOLD: usize = 4;
const RESERVED_NOW: usize = 5;
const RESERVED_HIGH: usize = 6;
const USED_NOW: usize = 7;
const USED_HIGH: usize = 8;
const ALLOCATION_TYPE: usize = 9;
const EXPORT_HANDLE_TYPES: usize = 10;
const LOCATION_ID: usize = 11;
const LOCATION_TYPE: usize = 12;
const MAX_SIZE: usize = 13;
const DECOMPRESSION: usize = 14;
const LOCALITY_DOMAIN: usize = 15;

pub unsafe fn get_attribute(pool: Handle<Pool>, attribute: u32, value: Out<c_void>) -> Result {
    let pool = pool.get()?;
    let usage = pool.usage();
    // SAFETY: the manual requires `value` to have the type of the attribute, which each arm uses.
    unsafe {
        match attribute as usize {
            policy @ 1..=3 => value.cast().set(usage.reuse_policies[policy - 1]),
            RELEASE_THRESHOLD => value.cast().set(usage.release_threshold),
            RESERVED_NOW => value.cast().set(usage.reserved),
            RESERVED_HIGH => value.cast().set(usage.reserved_high),
            USED_NOW => value.cast().set(usage.used),
            USED_HIGH => value.cast().set(usage.used_high),
            ALLOCATION_TYPE => value.cast().set(pool.class.allocation_type),
            EXPORT_HANDLE_TYPES => value.cast().set(pool.handle_types()),
            LOCATION_ID => value.cast().set(pool.class.location.id),
            LOCATION_TYPE => value.cast().set(pool.class.location.kind),
            MAX_SIZE => value.cast().set(pool.max_size),
            DECOMPRESSION => value.cast().set(0i32),
            LOCALITY_DOMAIN => value.cast().set(-1i32),
            _ => Err(Error::INVALID_VALUE),
        }
    }
}

pub unsafe fn set_attribute(pool: Handle<Pool>, attribute: u32, value: In<c_void>) -> Result {
    let pool = pool.get()?;
    let mut usage = pool.usage();
    // SAFETY: the manual requires `value` to have the type of the attribute, which each arm uses.
    unsafe {
        match attribute as usize {
            policy @ 1..=3 => usage.reuse_policies[policy - 1] = value.cast().get()?,
            RELEASE_THRESHOLD => usage.release_threshold = value.cast().get()?,
            RESERVED_HIGH if value.cast::<u64>().get()? == 0 => usage.reserved_high = usage.reserved,
            USED_HIGH if value.cast::<u64>().get()? == 0 => usage.used_high = usage.used,
            _ => return Err(Error::INVALID_VALUE),
        }
    }
    Ok(())
}
