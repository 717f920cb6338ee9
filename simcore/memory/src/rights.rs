//! Decides who may access a region, from its access rights and from peer access between devices.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Kind, Memory, Region, Table};

/// The values are those of `CUmemAccess_flags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(u32)]
pub enum Access {
    #[default]
    None = 0,
    Read = 1,
    ReadWrite = 3,
}

/// The host or a device, as a holder of memory and of access rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Accessor {
    Host,
    Device(u32),
}

/// What the host and each device may do with a mapping, or with all the allocations of a pool.
#[derive(Debug, Default)]
pub struct Rights(RwLock<BTreeMap<Accessor, Access>>);

impl Rights {
    pub fn full_for(accessors: impl IntoIterator<Item = Accessor>) -> Arc<Self> {
        Arc::new(Self(RwLock::new(
            accessors.into_iter().map(|accessor| (accessor, Access::ReadWrite)).collect(),
        )))
    }

    pub fn of(&self, accessor: Accessor) -> Access {
        self.0.read().get(&accessor).copied().unwrap_or_default()
    }

    pub fn set(&self, accessor: Accessor, access: Access) {
        self.0.write().insert(accessor, access);
    }

    pub(super) fn widest(&self) -> Access {
        self.0.read().values().copied().max().unwrap_or_default()
    }
}

/// Addresses that one device can use alike, and whose backing is contiguous.
pub struct AccessibleRange {
    /// Holding this region keeps the backing of all the addresses alive.
    pub region: Arc<Region>,
    pub addresses: Range<u64>,
    pub is_writable: bool,
}

impl Table {
    fn access(&self, region: &Region, accessor: Accessor) -> Access {
        let owner = region.owner();
        match (&region.rights, accessor) {
            (Some(rights), _) => rights.of(accessor),
            _ if region.kind().is_host_visible() => region.copy_access(),
            (_, Accessor::Host) => Access::None,
            (_, Accessor::Device(device))
                if device != owner.device
                    && owner.context != 0
                    && !self.peers.contains(&(device, owner.context)) =>
            {
                Access::None
            }
            _ if region.kind() == Kind::Constant => Access::Read,
            _ => Access::ReadWrite,
        }
    }
}

impl Memory {
    /// Returns what the host, or a device's kernels, may do with a region.
    pub fn access(&self, region: &Region, accessor: Accessor) -> Access {
        self.table.read().access(region, accessor)
    }

    /// Gives or takes a device's access to the memory of another device's context.
    pub fn set_peer_access(&self, device: u32, context: u64, is_enabled: bool) {
        let peers = &mut self.table.write().peers;
        _ = if is_enabled { peers.insert((device, context)) } else { peers.remove(&(device, context)) };
    }

    /// Returns what a device's kernels can reach around `address`: its region, and the mappings that adjoin it.
    pub fn accessible_range(&self, address: u64, device: u32) -> Option<AccessibleRange> {
        let table = self.table.read();
        let access_to = |region: &Region| table.access(region, Accessor::Device(device));
        let region = table.find(address)?;
        let (access, mut addresses) = (access_to(region), region.start()..region.end());
        if region.kind() == Kind::Mapped {
            let is_alike = |other: &&Arc<Region>| access_to(other) == access;
            addresses.end = table.adjoining(region.start()).take_while(is_alike).last()?.end();
            for below in table.live.range(..region.start()).rev().map(|(_, below)| below).take_while(is_alike)
            {
                if below.kind() != Kind::Mapped || below.end() != addresses.start {
                    break;
                }
                addresses.start = below.start();
            }
        }
        let is_writable = access == Access::ReadWrite;
        (access != Access::None).then(|| AccessibleRange {
            region: Arc::clone(region),
            addresses,
            is_writable,
        })
    }

    /// Returns the region that `length` bytes at `address` start in, and what a copy may do with all of them. They may
    /// run on into the mappings that adjoin it, whose backing then follows its own.
    pub fn span(&self, address: u64, length: u64) -> Option<(Arc<Region>, Access)> {
        let table = self.table.read();
        let (first, end) = (table.find(address)?, address.checked_add(length)?);
        let mut access = first.copy_access();
        if !first.holds(address, length) {
            table.adjoining(first.start()).find(|next| {
                access = access.min(next.copy_access());
                next.end() >= end
            })?;
        }
        (access != Access::None).then(|| (Arc::clone(first), access))
    }
}
