//! Peer access. Any two devices can have it, whatever their model, with all atomic operations.

use simcore::device::Attribute;

use crate::driver::driver_with;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::context::Context;
use crate::state::peer;

pub fn enable(peer: Handle<Context>, flags: u32) -> Result {
    peer::enable(peer, flags)
}

pub fn disable(peer: Handle<Context>) -> Result {
    peer::disable(peer)
}

pub fn can_access(can: Out<i32>, device: i32, peer: i32) -> Result {
    driver_with(device)?.device(peer)?;
    can.set((device != peer).into())
}

fn check_pair(device: i32, peer: i32) -> Result {
    driver_with(device)?.device(peer)?;
    if device == peer { Err(Error::INVALID_DEVICE) } else { Ok(()) }
}

pub fn attribute(value: Out<i32>, attribute: u32, device: i32, peer: i32) -> Result {
    const PERFORMANCE_RANK: u32 = 1;
    const ACCESS: u32 = 2;
    const ALL_ATOMICS: u32 = 3;
    const ARRAY_ACCESS: u32 = 4;
    const ONLY_SOME_ATOMICS: u32 = 5;
    check_pair(device, peer)?;
    match attribute {
        PERFORMANCE_RANK | ONLY_SOME_ATOMICS => value.set(0),
        ACCESS | ALL_ATOMICS | ARRAY_ACCESS => value.set(1),
        _ => Err(Error::INVALID_VALUE),
    }
}

/// What PTX has of each `CUatomicOperation`, as `CUatomicOperationCapability`.
fn capability(operation: u32, architecture: u32) -> Result<u32> {
    let [signed, unsigned, reduction, bits_32, bits_64, bits_128, vector] =
        std::array::from_fn(|bit| 1 << bit);
    let since_90 = |capability| if architecture >= 90 { capability } else { 0 };
    Ok(match operation {
        0..=2 | 5..=7 => signed | unsigned | reduction | bits_32 | bits_64,
        3 | 4 => unsigned | reduction | bits_32,
        8 | 9 => signed | unsigned | bits_32 | bits_64 | since_90(bits_128),
        10 => signed | reduction | bits_32 | bits_64 | since_90(vector),
        11 | 12 => 0,
        _ => return Err(Error::INVALID_VALUE),
    })
}

/// # Safety
/// Both arrays must be null, or have `count` elements.
unsafe fn capabilities(
    results: Out<u32>,
    operations: In<u32>,
    count: u32,
    device: i32,
    is_native: bool,
) -> Result {
    let architecture = driver_with(device)?.profile.architecture();
    require(count > 0)?;
    // SAFETY: the caller promises arrays of `count` elements.
    let all = (0..count as usize).map(|index| capability(unsafe { operations.at(index) }?, architecture));
    let all = all.collect::<Result<Vec<_>>>()?;
    // SAFETY: the caller promises arrays of `count` elements.
    unsafe {
        results.fill(all.len(), all.into_iter().map(|capability| if is_native { capability } else { 0 }))
    }
}

pub unsafe fn atomic_capabilities(
    results: Out<u32>,
    operations: In<u32>,
    count: u32,
    device: i32,
    peer: i32,
) -> Result {
    check_pair(device, peer)?;
    // SAFETY: the manual requires `count` elements in each array.
    unsafe { capabilities(results, operations, count, device, true) }
}

pub unsafe fn host_atomic_capabilities(
    results: Out<u32>,
    operations: In<u32>,
    count: u32,
    device: i32,
) -> Result {
    let is_native = driver_with(device)?.profile.attribute(Attribute::HostNativeAtomicSupported) != 0;
    // SAFETY: the manual requires `count` elements in each array.
    unsafe { capabilities(results, operations, count, device, is_native) }
}
