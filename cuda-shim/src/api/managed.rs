//! Advice about managed memory, and prefetching it. Host and device share the same bytes, so nothing moves;
//! what the program said is kept only to answer its queries.

use std::collections::BTreeMap;
use std::ffi::c_void;

use simcore::memory::Kind;

use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::location::Location;
use crate::state::managed::{CPU, PAGE, checked, common_hints, location_of, pages, prefetched_to, update};
use crate::state::stream::{self, Stream};

pub const ATTACH_GLOBAL: u32 = 1;
pub const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
const NO_DEVICE: i32 = -2;

fn device_number(location: Option<Location>) -> i32 {
    location.map_or(NO_DEVICE, |location| if location.kind == Location::DEVICE { location.id } else { CPU })
}

pub fn prefetch(address: u64, length: u64, device: i32, stream: Handle<Stream>) -> Result {
    prefetch_v2(address, length, location_of(device), 0, stream)
}

pub fn prefetch_v2(
    address: u64,
    length: u64,
    location: Location,
    flags: u32,
    stream: Handle<Stream>,
) -> Result {
    stream::resolve(stream)?.direct()?;
    require(flags == 0)?;
    let location = checked(location)?;
    update(pages(address, length)?, |hints| hints.prefetched = Some(location));
    Ok(())
}

pub fn advise(address: u64, length: u64, advice: u32, device: i32) -> Result {
    advise_v2(address, length, advice, location_of(device))
}

/// `CUmem_advise` comes in pairs that set and unset: read-mostly, preferred location, accessed-by.
pub fn advise_v2(address: u64, length: u64, advice: u32, location: Location) -> Result {
    let pages = pages(address, length)?;
    match advice {
        1 | 2 => update(pages, |hints| hints.read_mostly = advice == 1),
        3 | 4 => {
            let preferred = (advice == 3).then(|| checked(location)).transpose()?;
            update(pages, |hints| hints.preferred = preferred);
        }
        5 | 6 => {
            let bit = 1 << (device_number(Some(checked(location)?)) + 1);
            update(pages, |hints| {
                hints.accessed_by = hints.accessed_by & !bit | if advice == 5 { bit } else { 0 }
            });
        }
        _ => return Err(Error::INVALID_VALUE),
    }
    Ok(())
}

pub unsafe fn range_attribute(
    data: Out<c_void>,
    size: usize,
    attribute: u32,
    address: u64,
    length: u64,
) -> Result {
    const ACCESSED_BY: u32 = 3;
    let hints = common_hints(pages(address, length)?);
    if attribute == ACCESSED_BY {
        require(size > 0 && size.is_multiple_of(4))?;
        let devices = (0..128).filter(|bit| hints.accessed_by >> bit & 1 == 1).map(|bit: i32| bit - 1);
        // SAFETY: the manual requires `size` bytes of 32-bit integers.
        return unsafe { data.cast().fill(size / 4, devices.chain(std::iter::repeat(NO_DEVICE))) };
    }
    require(size == 4)?;
    let kind = |location: Option<Location>| location.map_or(0, |location| location.kind);
    let id = |location: Option<Location>| location.map_or(NO_DEVICE, |location| location.id);
    // SAFETY: the manual requires `size` bytes of 32-bit integers.
    unsafe { data.cast::<i32>() }.set(match attribute {
        1 => hints.read_mostly.into(),
        2 => device_number(hints.preferred),
        4 => device_number(hints.prefetched),
        5 => kind(hints.preferred),
        6 => id(hints.preferred),
        7 => kind(hints.prefetched),
        8 => id(hints.prefetched),
        _ => return Err(Error::INVALID_VALUE),
    })
}

pub unsafe fn range_attributes(
    data: In<Out<c_void>>,
    sizes: In<usize>,
    attributes: In<u32>,
    count: usize,
    address: u64,
    length: u64,
) -> Result {
    driver()?;
    // SAFETY: the manual requires arrays of `count` elements, and results of the sizes that they give.
    (0..count).try_for_each(|i| unsafe {
        range_attribute(data.at(i)?, sizes.at(i)?, attributes.at(i)?, address, length)
    })
}

/// Memory is said to be where it was last prefetched to, and at first on the host.
pub unsafe fn locations(
    address: u64,
    length: u64,
    summary: u64,
    sampling: u64,
    results: Out<Location>,
) -> Result {
    pages(address, length)?;
    require((1..=length).contains(&summary) && sampling <= summary)?;
    let step = if sampling == 0 { PAGE } else { sampling };
    let commonest = |start: u64| {
        let mut votes = BTreeMap::<Location, u64>::new();
        for sample in (start..(start + summary).min(address + length)).step_by(step as usize) {
            *votes.entry(prefetched_to(sample).unwrap_or(location_of(CPU))).or_default() += 1;
        }
        votes.into_iter().max_by_key(|&(_, count)| count).map_or(Location::NOWHERE, |(location, _)| location)
    };
    // SAFETY: the manual requires room for a result for each part of the range.
    unsafe { results.fill(usize::MAX, (address..address + length).step_by(summary as usize).map(commonest)) }
}

/// Every stream and the host can always use managed memory, so attaching only checks its arguments.
pub fn attach(stream: Handle<Stream>, address: u64, length: u64, flags: u32) -> Result {
    let stream = stream::resolve(stream)?;
    let is_legacy = stream.direct()?.kind() == simcore::device::StreamKind::Legacy;
    require(matches!(flags, ATTACH_GLOBAL | ATTACH_HOST) || flags == ATTACH_SINGLE && !is_legacy)?;
    let region = driver()?.memory.find(address).filter(|region| region.kind() == Kind::Managed);
    require(
        region.is_some_and(|region| region.start() == address && (length == 0 || length == region.size())),
    )
}
