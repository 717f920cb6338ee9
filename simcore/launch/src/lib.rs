//! Describes what the host asks of a GPU: a launch, its kernel's interface and its stream. [`Gpu`] says whether it
//! fits.

#![forbid(unsafe_code)]

mod kernel;
mod occupancy;
mod registers;
mod shape;
mod stream;
mod validate;

use std::ops::Deref;

pub use kernel::{ClusterInfo, KernelInfo, Param};
pub use occupancy::Footprint;
use profile::Profile;
pub use registers::RegisterCount;
pub use shape::{Dim3, Launch, Machine};
pub use stream::{StreamInfo, StreamKind};
pub use validate::Refusal;

/// Applies a profile's limits to kernels and launches.
#[derive(Clone, Copy)]
pub struct Gpu<'a>(pub &'a Profile);

impl Deref for Gpu<'_> {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        self.0
    }
}
