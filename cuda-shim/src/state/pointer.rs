//! What kind of memory an address is in, and whose it is.

use std::sync::Arc;

use simcore::memory::{Kind, Region, is_device_address};

use super::memory::Allocation;
use super::virtual_memory::Physical;
use crate::driver::driver;
use crate::error::Result;

// `CUmemorytype`.
pub const HOST: u32 = 1;
pub const DEVICE: u32 = 2;
pub const ARRAY: u32 = 3;
pub const UNIFIED: u32 = 4;

/// Whose memory an address is in. An executable graph's copies and fills must stay with the same owner.
#[derive(Clone, Copy)]
pub struct Ownership {
    is_on_device: bool,
    /// The device, if the address is in device memory that is allocated now.
    device: Option<u32>,
    /// Memory of a pool, or that is mapped, belongs to no context.
    context: Option<u64>,
}

impl Ownership {
    pub fn of(address: u64) -> Self {
        let Ok(Some(region)) = region_of(address) else {
            return Self { is_on_device: is_device_address(address), device: None, context: None };
        };
        let is_on_device = memory_type(&region) == DEVICE;
        let has_context = region.kind() == Kind::Device
            && Allocation::starting_at(region.start()).is_some_and(|allocation| allocation.pool.is_none());
        let owner = region.owner();
        Self {
            is_on_device,
            device: is_on_device.then_some(owner.device),
            context: has_context.then_some(owner.context),
        }
    }

    pub fn agrees_with(self, other: Self) -> bool {
        self.is_on_device == other.is_on_device
            && self.device.zip(other.device).is_none_or(|(own, other)| own == other)
            && self.context.zip(other.context).is_none_or(|(own, other)| own == other)
    }
}

pub fn region_of(address: u64) -> Result<Option<Arc<Region>>> {
    Ok(driver()?.memory.find(address).filter(|region| region.holds(address, 1)))
}

pub fn memory_type(region: &Region) -> u32 {
    let is_on_host = matches!(region.kind(), Kind::Pinned | Kind::Registered)
        || Physical::behind(region).is_some_and(|physical| physical.is_on_host());
    if is_on_host { HOST } else { DEVICE }
}
