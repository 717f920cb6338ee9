//! Where memory is, as pools and virtual memory management both say it.

use simcore::memory::Accessor;

use crate::driver::{driver, driver_with};
use crate::error::{Error, Result, require};

// `CUmemAllocationType`.
pub const PINNED: i32 = 1;
pub const MANAGED: i32 = 2;
/// The one `CUmemAllocationHandleType` that a Linux machine without a fabric has.
pub const FILE_DESCRIPTOR: i32 = 1;

/// `CUmemLocation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Location {
    pub kind: i32,
    pub id: i32,
}

impl Location {
    pub const DEVICE: i32 = 1;
    pub const HOST: i32 = 2;
    pub const HOST_NUMA: i32 = 3;
    pub const HOST_NUMA_CURRENT: i32 = 4;
    pub const LOCALITY_DOMAIN: i32 = 6;

    pub const NOWHERE: Self = Self { kind: 0, id: 0 };

    /// A device that another process sees and this one does not.
    const INVISIBLE: Self = Self { kind: 5, id: -2 };

    pub fn is_host(self) -> bool {
        matches!(self.kind, Self::HOST | Self::HOST_NUMA)
    }

    pub fn device(self) -> Option<u32> {
        (self.kind == Self::DEVICE).then_some(self.id as u32)
    }

    pub fn of_device(id: i32) -> Self {
        Self { kind: Self::DEVICE, id }
    }

    /// The usual spelling of a place for memory. The host has one NUMA node, and a device one locality domain.
    pub fn normalized(self) -> Result<Self> {
        match self.kind {
            Self::DEVICE => driver_with(self.id).map(|_| self),
            Self::HOST => Ok(Self { id: 0, ..self }),
            Self::HOST_NUMA if self.id == 0 => Ok(self),
            Self::LOCALITY_DOMAIN if self.id & 0xff00 == 0 => Self::of_device(self.id & 0xff).normalized(),
            _ => Err(Error::INVALID_VALUE),
        }
    }

    pub fn accessor(self) -> Result<Accessor> {
        match self.kind {
            Self::DEVICE => driver_with(self.id).map(|_| Accessor::Device(self.id as u32)),
            _ if self.is_host() => Ok(Accessor::Host),
            _ => Err(Error::INVALID_VALUE),
        }
    }

    /// Checks the handle types that memory here is to be exported as.
    pub fn check_handle_types(self, types: i32) -> Result {
        require(types == 0 || self.kind != Self::HOST)?;
        if types == 0 { Ok(()) } else { check_handle_type(types) }
    }

    /// Encodes the location for another process, in which devices may have other ordinals.
    pub fn encode(self) -> Result<u64> {
        let id = if self.kind == Self::DEVICE { driver()?.device(self.id)?.index } else { 0 };
        Ok((self.kind as u64) << 8 | u64::from(id))
    }

    pub fn decode(encoded: u64) -> Result<Self> {
        match (encoded >> 8) as i32 {
            Self::DEVICE => {
                let ordinal = driver()?.devices.iter().position(|device| device.index == encoded as u8);
                Ok(ordinal.map_or(Self::INVISIBLE, |ordinal| Self::of_device(ordinal as i32)))
            }
            kind => Self { kind, id: 0 }.normalized(),
        }
    }
}

/// Programs try a fabric handle first and fall back, so refusing one needs no message.
pub fn check_handle_type(types: i32) -> Result {
    match types {
        FILE_DESCRIPTOR => Ok(()),
        2..16 => Err(Error::NOT_SUPPORTED),
        _ => Err(Error::INVALID_VALUE),
    }
}
