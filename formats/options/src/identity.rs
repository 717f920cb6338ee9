//! Names the simulated driver and its devices, so that the Driver API, NVML and `nvidia-smi` agree.

use profile::{Attribute, Profile};

/// The release of CUDA whose API the library has.
pub const CUDA_VERSION: i32 = 13050;
/// The branch of NVIDIA's driver that goes with that release.
pub const DRIVER_VERSION: &str = "620.00";

/// Returns a device's UUID. The index comes first, so that a short prefix tells devices apart.
pub fn uuid(index: u8) -> [u8; 16] {
    let mut uuid = *b"?cuda-sim device";
    uuid[0] = index;
    uuid
}

pub fn uuid_text(index: u8) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid(index)));
    format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PciAddress {
    pub domain: i32,
    pub bus: i32,
    pub device: i32,
}

impl PciAddress {
    pub fn of(profile: &Profile, index: u8) -> Self {
        Self {
            domain: profile.attribute(Attribute::PciDomainId),
            bus: profile.attribute(Attribute::PciBusId) + i32::from(index),
            device: profile.attribute(Attribute::PciDeviceId),
        }
    }

    /// Takes `[domain:]bus:device[.function]`, in hexadecimal.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, _function) = text.split_once('.').unwrap_or((text, ""));
        let numbers = address.split(':').map(|part| i32::from_str_radix(part, 16).ok());
        match *numbers.collect::<Option<Vec<_>>>()? {
            [bus, device] => Some(Self { domain: 0, bus, device }),
            [domain, bus, device] => Some(Self { domain, bus, device }),
            _ => None,
        }
    }

    /// Formats the address with `digits` digits of domain: the Driver API has 4, and NVML 8.
    pub fn text(self, digits: usize) -> String {
        format!("{:0digits$X}:{:02X}:{:02X}.0", self.domain, self.bus, self.device)
    }
}
