//! The lists of access rights that pools, mappings and allocation nodes take.

use simcore::memory::{self as sim, Accessor};

use crate::error::{Error, Result};
use crate::ffi::In;
use crate::state::location::Location;

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    location: Location,
    flags: u32,
}

/// # Safety
/// `list` must be null, or have `count` elements.
pub unsafe fn grants(list: In<Access>, count: usize) -> Result<Vec<(Accessor, sim::Access)>> {
    let grant = |Access { location, flags }| {
        Ok((location.accessor()?, sim::Access::from_repr(flags).ok_or(Error::INVALID_VALUE)?))
    };
    // SAFETY: the caller promises `count` elements.
    (0..count).map(|index| grant(unsafe { list.at(index) }?)).collect()
}
