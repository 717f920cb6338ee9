//! A device's multiprocessors as a resource (`CUdevResource`).

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use simcore::device::Attribute;

use crate::driver::driver_with;
use crate::error::{Error, Result, require};
use crate::handle::object;

// `CUdevResourceType`.
const NOTHING: u32 = 0;
pub const MULTIPROCESSORS: u32 = 1;

/// The finest grain of a group.
pub const PAIR: u32 = 2;

/// The part of a resource that is the driver's own.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Origin {
    device: i32,
    /// The number of the split that made it, or 0.
    pub split: u32,
    _unused: [u32; 21],
}

/// `CUdevResource`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Resource {
    pub kind: u32,
    pub origin: Origin,
    pub count: u32,
    pub smallest_group: u32,
    pub alignment: u32,
    pub flags: u32,
    pub _rest: [u32; 8],
}

/// What a `CUdevResourceDesc` stands for.
pub struct Description(pub Resource);
object!(Description, Error::INVALID_VALUE);

impl Resource {
    pub fn of_device(device: i32) -> Result<Self> {
        let profile = &driver_with(device)?.profile;
        let (count, grain) = (
            profile.limit(Attribute::MultiprocessorCount),
            if profile.architecture() >= 90 { 8 } else { PAIR },
        );
        Ok(Self {
            kind: MULTIPROCESSORS,
            origin: Origin { device, split: 0, _unused: [0; 21] },
            count,
            smallest_group: grain,
            alignment: grain,
            flags: 0,
            _rest: [0; 8],
        })
    }

    pub fn device(&self) -> i32 {
        self.origin.device
    }

    pub fn of_split(self, split: u32) -> Self {
        Self { origin: Origin { split, ..self.origin }, ..self }
    }

    pub fn checked(self) -> Result<Self> {
        if self.kind != MULTIPROCESSORS {
            return Err(Error::INVALID_RESOURCE_TYPE);
        }
        require(self.count <= Self::of_device(self.device())?.count).map(|()| self)
    }

    /// The resource with the number of a new split. What a split gave cannot be split until it is a context's.
    pub fn for_splitting(self) -> Result<Self> {
        static SPLITS: AtomicU32 = AtomicU32::new(1);
        let input = self.checked()?;
        configured(input.origin.split == 0).map(|()| input.of_split(SPLITS.fetch_add(1, Relaxed)))
    }

    pub fn remainder(self, count: u32) -> Self {
        Self { kind: if count == 0 { NOTHING } else { MULTIPROCESSORS }, count, ..self }
    }
}

pub fn configured(is_possible: bool) -> Result {
    if is_possible { Ok(()) } else { Err(Error::INVALID_RESOURCE_CONFIGURATION) }
}
