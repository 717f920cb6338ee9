//! The allocations of other processes that this one has opened.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use simcore::memory::{Accessor, IpcHandle, Kind, Owner, Purpose, Region, Rights, Shared};

use super::context::Active;
use super::memory::Allocation;
use super::shared_memory::{Metadata, open};
use super::{peer, sync_memops};
use crate::error::{Error, Result};

static OPENED: Mutex<Opened> = Mutex::new(Opened { addresses: BTreeMap::new(), uses: BTreeMap::new() });

/// A context, and the id of an IPC handle that it has opened.
type Key = (u64, u64);

struct Opened {
    addresses: BTreeMap<Key, u64>,
    /// The key of the allocation at each address, and how many times it is open.
    uses: BTreeMap<u64, (Key, u64)>,
}

/// Whether it came from `cuMemAlloc` or `cuMemAllocPitch` in this process.
pub fn is_exportable(region: &Region) -> bool {
    region.kind() == Kind::Device
        && Allocation::starting_at(region.start()).is_some_and(|allocation| allocation.pool.is_none())
}

pub fn map(context: &Active, pages: Shared, enables_peer_access: bool) -> Result<u64> {
    let Metadata { size, device, pool: 0 } = Metadata::of(&pages) else { return Err(Error::INVALID_HANDLE) };
    let device = device.map_or(context.device, |device| device as i32);
    if device != context.device && !enables_peer_access && !peer::reaches_device(context, device) {
        return Err(Error::PEER_ACCESS_NOT_ENABLED);
    }
    let accessors = [device, context.device].map(|device| Accessor::Device(device as u32));
    let rights = (device != context.device).then(|| Rights::full_for(accessors));
    let owner = Owner { device: device as u32, ..context.owner() };
    Ok(context.driver.memory.import(pages, size, owner, rights)?.start())
}

impl Opened {
    fn unmap(&mut self, context: &Active, start: u64) {
        if let Some((key, _)) = self.uses.remove(&start) {
            self.addresses.remove(&key);
            context.driver.memory.free(start);
            sync_memops::forget(start);
        }
    }
}

pub fn close_all(context: &Active) {
    let (mut opened, owner) = (OPENED.lock(), context.handle.bits());
    let starts: Vec<u64> =
        opened.addresses.range((owner, 0)..=(owner, u64::MAX)).map(|(_, &start)| start).collect();
    starts.into_iter().for_each(|start| opened.unmap(context, start));
}

/// Maps the allocation that an IPC handle names, unless the context has it open already, and returns its address.
pub fn open_in(context: &Active, ipc_handle: &IpcHandle, enables_peer_access: bool) -> Result<u64> {
    let (key, mut opened) = ((context.handle.bits(), ipc_handle.id()), OPENED.lock());
    let start = match opened.addresses.get(&key) {
        Some(&start) => start,
        None => map(context, open(ipc_handle, Purpose::Allocation)?, enables_peer_access)?,
    };
    opened.addresses.insert(key, start);
    opened.uses.entry(start).or_insert((key, 0)).1 += 1;
    Ok(start)
}

/// Undoes one opening. The last one unmaps the allocation, after the context's work.
pub fn close(context: &Active, address: u64) -> Result {
    let count = OPENED.lock().uses.get(&address).ok_or(Error::INVALID_VALUE)?.1;
    if count == 1 {
        context.drain()?;
    }
    let mut opened = OPENED.lock();
    match opened.uses.get_mut(&address).ok_or(Error::INVALID_VALUE)? {
        (_, 1) => opened.unmap(context, address),
        (_, count) => *count -= 1,
    }
    Ok(())
}
