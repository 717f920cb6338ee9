//! The answers, from the options and the GPU's profile.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use options::Options;
use options::identity::{self, PciAddress};
use profile::{Attribute, Profile};

use crate::ffi::{Error, Result};

struct System {
    profile: Profile,
    count: u8,
    memory: u64,
}

static SYSTEM: LazyLock<Option<System>> = LazyLock::new(|| {
    let options = Options::read(|name| std::env::var_os(name));
    let options = options.inspect_err(|error| eprintln!("cuda-sim: error: {error}")).ok()?;
    let profile = options.profile();
    Some(System { count: options.gpu_count as u8, memory: options.memory(&profile), profile })
});
/// The number of initialisations that no shutdown has ended yet.
static USERS: AtomicU32 = AtomicU32::new(0);

pub fn initialize() -> Result {
    SYSTEM.as_ref().map(|_| _ = USERS.fetch_add(1, Relaxed)).ok_or(Error::DriverNotLoaded)
}

pub fn shut_down() -> Result {
    USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1)).map(drop).or(Err(Error::Uninitialized))
}

fn system() -> Result<&'static System> {
    (USERS.load(Relaxed) > 0).then(|| SYSTEM.as_ref()).flatten().ok_or(Error::Uninitialized)
}

pub fn count() -> Result<u32> {
    Ok(system()?.count.into())
}

pub fn driver_version() -> Result<&'static str> {
    system().map(|_| identity::DRIVER_VERSION)
}

pub fn own_version() -> String {
    format!("{}.{}", identity::CUDA_VERSION / 1000, identity::DRIVER_VERSION)
}

/// `nvmlDevice_t`: one more than the index, so that none is null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Device(usize);

impl Device {
    pub fn by_index(index: u32) -> Result<Self> {
        let device = Self(index as usize + 1);
        device.index().map(|_| device)
    }

    pub fn by_uuid(uuid: &str) -> Result<Self> {
        Self::find(|index| identity::uuid_text(index).eq_ignore_ascii_case(uuid))
    }

    pub fn by_pci_address(text: &str) -> Result<Self> {
        let (profile, address) = (&system()?.profile, PciAddress::parse(text).ok_or(Error::InvalidArgument)?);
        Self::find(|index| PciAddress::of(profile, index) == address)
    }

    fn find(is_wanted: impl Fn(u8) -> bool) -> Result<Self> {
        Self::by_index((0..system()?.count).find(|&index| is_wanted(index)).ok_or(Error::NotFound)?.into())
    }

    pub fn index(self) -> Result<u8> {
        let count = system()?.count;
        u8::try_from(self.0.wrapping_sub(1)).ok().filter(|&index| index < count).ok_or(Error::InvalidArgument)
    }

    fn profile(self) -> Result<&'static Profile> {
        self.index().and(system()).map(|system| &system.profile)
    }

    pub fn name(self) -> Result<&'static str> {
        Ok(self.profile()?.name())
    }

    pub fn uuid(self) -> Result<String> {
        self.index().map(identity::uuid_text)
    }

    pub fn attribute(self, attribute: Attribute) -> Result<i32> {
        Ok(self.profile()?.attribute(attribute))
    }

    pub fn memory(self) -> Result<u64> {
        self.index().and(system()).map(|system| system.memory)
    }

    /// `NVML_DEVICE_ARCH_*`, from Maxwell to Blackwell.
    pub fn architecture(self) -> Result<u32> {
        Ok(match self.profile()?.architecture() {
            50..60 => 3,
            60..70 => 4,
            70..75 => 5,
            75 => 6,
            80..89 => 7,
            89 => 8,
            90 => 9,
            100..130 => 10,
            _ => u32::MAX,
        })
    }

    pub fn pci_info(self) -> Result<PciInfo> {
        fn padded<const N: usize>(text: String) -> [u8; N] {
            std::array::from_fn(|at| text.as_bytes().get(at).copied().filter(|_| at + 1 < N).unwrap_or(0))
        }
        let address = PciAddress::of(self.profile()?, self.index()?);
        Ok(PciInfo {
            short_id: padded(address.text(4)),
            address: [address.domain, address.bus, address.device],
            device_id: self.attribute(Attribute::GpuPciDeviceId)?,
            subsystem_id: self.attribute(Attribute::GpuPciSubsystemId)?,
            id: padded(address.text(8)),
        })
    }
}

/// `nvmlPciInfo_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PciInfo {
    short_id: [u8; 16],
    address: [i32; 3],
    device_id: i32,
    subsystem_id: i32,
    id: [u8; 32],
}

/// `nvmlMemory_v2_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryV2 {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

impl MemoryV2 {
    pub fn idle(Self { version, .. }: Self, total: u64) -> Result<Self> {
        let memory = Self { version, total, reserved: 0, free: total, used: 0 };
        (version == size_of::<Self>() as u32 | 2 << 24)
            .then_some(memory)
            .ok_or(Error::ArgumentVersionMismatch)
    }
}
