//! Graph management: allocation nodes, and the attributes of a device's graph memory.

use std::sync::Arc;

use simcore::memory::{Accessor, Rights};

use crate::api::access::{self, Access};
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::state::graph::allocation::{
    GraphAllocation, RESERVED, RESERVED_HIGH, USED, USED_HIGH, with_usage,
};
use crate::state::graph::operation::Operation;
use crate::state::pool::Properties;

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AllocationParameters {
    properties: Properties,
    accesses: *const Access,
    access_count: usize,
    size: u64,
    address: u64,
}

impl AllocationParameters {
    pub fn of(allocation: &GraphAllocation) -> Self {
        let GraphAllocation { properties, size, .. } = *allocation;
        Self { properties, accesses: std::ptr::null(), access_count: 0, size, address: allocation.address() }
    }

    /// # Safety
    /// The parameters must point to as many access descriptors as they count.
    pub unsafe fn allocation(self) -> Result<Arc<GraphAllocation>> {
        let rights = Rights::full_for([Accessor::Device(self.properties.plain_device()? as u32)]);
        // SAFETY: the caller promises that many descriptors.
        let grants = unsafe { access::grants(In::new(self.accesses), self.access_count) }?;
        grants.into_iter().for_each(|(accessor, access)| rights.set(accessor, access));
        GraphAllocation::new(self.properties, self.size, rights)
    }

    /// Makes the allocation, and tells the program its address.
    ///
    /// # Safety
    /// The parameters must point to as many access descriptors as they count.
    pub unsafe fn allocate(params: Out<Self>) -> Result<Operation> {
        let given = params.get()?;
        // SAFETY: the caller promises the array of access descriptors.
        let allocation = unsafe { given.allocation() }?;
        params.set(Self { address: allocation.address(), ..given })?;
        Ok(Operation::Allocate(allocation))
    }
}

pub fn get_attribute(device: i32, attribute: u32, value: Out<u64>) -> Result {
    value.set(with_usage(device, |usage| usage.get(attribute as usize).copied().ok_or(Error::INVALID_VALUE))?)
}

pub fn set_attribute(device: i32, attribute: u32, value: In<u64>) -> Result {
    let peak = attribute as usize;
    with_usage(device, |usage| {
        require(matches!(peak, USED_HIGH | RESERVED_HIGH) && value.get()? == 0)
            .map(|()| usage[peak] = usage[peak - 1])
    })
}

pub fn trim(device: i32) -> Result {
    with_usage(device, |usage| {
        usage[RESERVED] = usage[USED];
        Ok(())
    })
}
