//! The advice that the program has given about ranges of managed memory.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;
use simcore::memory::{Kind, Region};

use super::location::Location;
use crate::driver::{driver, driver_with};
use crate::error::{Error, Result, require};

pub const CPU: i32 = -1;

/// Advice applies to whole pages.
pub const PAGE: u64 = 4096;

/// The hints in force from each address up to the next key.
static HINTS: Mutex<BTreeMap<u64, Hints>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Default)]
pub struct Hints {
    pub read_mostly: bool,
    pub preferred: Option<Location>,
    pub prefetched: Option<Location>,
    /// Bit 0 is the CPU, and bit `n + 1` device `n`.
    pub accessed_by: u128,
}

fn hints_at(hints: &BTreeMap<u64, Hints>, address: u64) -> Hints {
    hints.range(..=address).next_back().map(|(_, &hints)| hints).unwrap_or_default()
}

pub fn update(pages: Range<u64>, change: impl Fn(&mut Hints)) {
    let mut hints = HINTS.lock();
    for edge in [pages.end, pages.start] {
        let in_force = hints_at(&hints, edge);
        hints.insert(edge, in_force);
    }
    hints.range_mut(pages).for_each(|(_, hints)| change(hints));
}

pub fn forget(region: &Region) {
    if region.kind() == Kind::Managed {
        let mut hints = HINTS.lock();
        let end = (region.start() + region.size()).next_multiple_of(PAGE);
        let edges: Vec<u64> = hints.range(region.start()..=end).map(|(&edge, _)| edge).collect();
        edges.iter().for_each(|edge| _ = hints.remove(edge));
    }
}

/// The pages of a range, which must lie in one managed allocation.
pub fn pages(address: u64, length: u64) -> Result<Range<u64>> {
    let region = driver()?.memory.find(address).filter(|region| region.kind() == Kind::Managed);
    require(length > 0 && region.is_some_and(|region| region.holds(address, length)))?;
    Ok(address / PAGE * PAGE..(address + length).next_multiple_of(PAGE))
}

pub fn location_of(device: i32) -> Location {
    Location { kind: if device == CPU { Location::HOST } else { Location::DEVICE }, id: device }
}

pub fn checked(location: Location) -> Result<Location> {
    match location.kind {
        Location::DEVICE => driver_with(location.id).map(|_| location),
        Location::HOST => Ok(location_of(CPU)),
        Location::HOST_NUMA if location.id == 0 => Ok(location),
        Location::HOST_NUMA_CURRENT => Ok(Location { kind: Location::HOST_NUMA, id: 0 }),
        _ => Err(Error::INVALID_VALUE),
    }
}

pub fn prefer(region: &Region, location: Location) -> Result {
    let (pages, preferred) = (pages(region.start(), region.size())?, checked(location)?);
    update(pages, |hints| hints.preferred = Some(preferred));
    Ok(())
}

/// Where the page at `address` was last prefetched to.
pub fn prefetched_to(address: u64) -> Option<Location> {
    hints_at(&HINTS.lock(), address).prefetched
}

/// What holds for every page of a range.
pub fn common_hints(pages: Range<u64>) -> Hints {
    let hints = HINTS.lock();
    hints.range(pages.clone()).fold(hints_at(&hints, pages.start), |all, (_, next)| Hints {
        read_mostly: all.read_mostly && next.read_mostly,
        preferred: all.preferred.filter(|_| all.preferred == next.preferred),
        prefetched: all.prefetched.filter(|_| all.prefetched == next.prefetched),
        accessed_by: all.accessed_by & next.accessed_by,
    })
}
