//! Finds PTX in fatbins, cubins and host ELF files. It works on byte slices and does not parse the PTX.
//!
//! A [`Module`] is what one load call of the Driver API gets: a fatbin, a cubin, or the fatbins of a program built
//! with `-rdc=true`. [`Module::select`] gives the PTX that a GPU would run, or says why there is none.
//! [`modules`] finds the modules in a file. A caller that has only a pointer starts with [`image_length`].

#![forbid(unsafe_code)]

mod arch;
mod container;
mod cubin;
mod error;
mod host;
mod image;
mod lines;
mod select;
mod tile;
mod write;

pub use arch::{Arch, Variant};
pub use container::{Compression, Entry, EntryKind, Fatbin};
pub use cubin::{Compiled, compiled_kernels};
pub use error::{Error, Missing};
pub use image::{ImageKind, Wrapper, identify, image_length, modules};
pub use select::{Module, NewerPtx, Origin, Ptx};
pub use write::cubin_of;

/// The most that one entry may hold once decompressed: 1 GiB.
pub const MAX_ENTRY_BYTES: usize = 1 << 30;

/// The `N` bytes at `offset`, for `from_le_bytes`.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// The `length` bytes at `offset`, both of which come from the input.
fn part(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes.get(offset.try_into().ok()?..)?.get(..length.try_into().ok()?)
}

/// Turns bytes into text, in the same buffer if they are UTF-8. Only comments and paths can be outside ASCII, so
/// nothing that runs is lost.
fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
