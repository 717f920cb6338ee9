//! Says in words where an address lies, for messages about bad accesses.

use std::fmt;
use std::sync::Arc;

use super::{Access, Accessor, Extent, Kind, Memory, Region, is_device_address};
use crate::Provenance;

/// An address below this is taken for a null pointer plus an index.
const NULL_RANGE_END: u64 = 1 << 20;
/// How far outside an allocation an address is still blamed on it. In the host's own ranges anything may lie
/// nearby, so there it is less.
const NEAR_ON_DEVICE: u64 = 1 << 36;
const NEAR_ON_HOST: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Inside,
    InsideFreed,
    Near,
    Unrelated,
}

/// The position of an address relative to the allocation that it most likely belongs to.
pub struct AddressInfo {
    pub relation: Relation,
    /// The text that [`Memory::describe`] returns.
    pub text: String,
    pub provenance: Option<Arc<Provenance>>,
}

impl Memory {
    /// Completes a sentence whose subject is an access at `address`, such as "is 512 bytes past the end of a
    /// 4,004-byte allocation".
    pub fn describe(&self, address: u64) -> String {
        self.address_info(address).text
    }

    pub fn address_info(&self, address: u64) -> AddressInfo {
        let unrelated =
            |text: &str| AddressInfo { relation: Relation::Unrelated, text: text.into(), provenance: None };
        if address == 0 {
            return unrelated("is a null pointer");
        }
        if address < NULL_RANGE_END {
            return unrelated(&format!("is {} past a null pointer", bytes(address)));
        }
        let table = self.table.read();
        let below = table.at_or_below(address);
        if let Some(region) = below.filter(|region| region.extent.holds(address)) {
            let text = format!("is at offset {} of {}", grouped(address - region.start()), region.noun());
            return AddressInfo {
                relation: Relation::Inside,
                text,
                provenance: region.annotations.provenance(),
            };
        }
        if let Some(range) = table.reservation(address) {
            let (offset, size) = (grouped(address - range.start), grouped(range.end - range.start));
            return unrelated(&format!(
                "is at offset {offset} of a {size}-byte reserved range, where nothing is mapped"
            ));
        }
        if let Some((extent, provenance)) = table.freed.iter().rev().find(|(extent, _)| extent.holds(address))
        {
            let text = format!("is inside a freed {extent}, at offset {}", grouped(address - extent.start));
            return AddressInfo { relation: Relation::InsideFreed, text, provenance: provenance.clone() };
        }
        let above = table.live.range(address..).next().map(|(_, region)| region);
        let past = below.map(|region| (address - region.start() - region.size(), "past the end", region));
        let before = above.map(|region| (region.start() - address, "before the start", region));
        let near = if is_device_address(address) { NEAR_ON_DEVICE } else { NEAR_ON_HOST };
        match past.into_iter().chain(before).min_by_key(|(distance, ..)| *distance) {
            Some((distance, side, region)) if distance <= near => {
                let text = format!("is {} {side} of {}", bytes(distance), region.noun());
                AddressInfo { relation: Relation::Near, text, provenance: region.annotations.provenance() }
            }
            _ if is_device_address(address) => unrelated("is not inside any allocation"),
            _ if address >> 47 != 0 => {
                unrelated("is not a valid address: an uninitialised or corrupt pointer?")
            }
            _ => unrelated("is not device memory: a host pointer?"),
        }
    }

    /// Completes a sentence about an access that a device has no right to make. It returns `None` if the device has the
    /// right.
    pub fn describe_refusal(&self, address: u64, device: u32, wanted: Access) -> Option<String> {
        let region =
            self.find(address).filter(|region| region.kind() != Kind::Constant || wanted == Access::Read)?;
        let access =
            Some(self.access(&region, Accessor::Device(device))).filter(|&access| access < wanted)?;
        let verb = if access == Access::Read { "may only read" } else { "has no access to" };
        let remedy = match region.kind() {
            Kind::Mapped => "grant access with cuMemSetAccess".into(),
            Kind::Registered => "register it without the read-only flag".into(),
            _ if region.rights.is_some() => {
                "if it is from a pool, grant access with cudaMemPoolSetAccess".into()
            }
            _ => format!("enable peer access to device {}", region.owner().device),
        };
        let offset = grouped(address - region.start());
        Some(format!("is at offset {offset} of {} that device {device} {verb}; {remedy}", region.noun()))
    }
}

impl Region {
    /// Names the region, such as "a 4,004-byte allocation".
    pub fn noun(&self) -> String {
        let noun = self.extent.to_string();
        let is_vowel =
            noun.starts_with('8') || ["11-", "11,", "18-", "18,"].iter().any(|start| noun.starts_with(start));
        format!("{} {noun}", if is_vowel { "an" } else { "a" })
    }
}

impl Extent {
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.kind {
            Kind::Device => "allocation",
            Kind::Constant => "constant variable",
            Kind::Managed => "managed allocation",
            Kind::Pinned => "pinned allocation",
            Kind::Registered => "registered host range",
            Kind::Mapped => "mapping",
        };
        write!(f, "{}-byte {noun}", grouped(self.size))
    }
}

pub fn bytes(count: u64) -> String {
    format!("{} {}", grouped(count), if count == 1 { "byte" } else { "bytes" })
}

pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
