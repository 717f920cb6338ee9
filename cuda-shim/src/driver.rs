//! What `cuInit` sets up, once for the process: options, devices, memory and the scheduler.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use options::Options;
use options::identity::{PciAddress, uuid};
use simcore::check::Checker;
use simcore::device::{Profile, Scheduler};
use simcore::memory::Memory;
use simcore::record::Recorder;

use crate::error::{Error, Result};

static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
static FORKED: AtomicBool = AtomicBool::new(false);

pub struct Driver {
    pub options: Options,
    /// Whether `CUDA_LAUNCH_BLOCKING` makes each launch wait for its kernel.
    pub launches_block: bool,
    /// All devices are of one model.
    pub profile: Arc<Profile>,
    pub memory: Arc<Memory>,
    pub scheduler: Arc<Scheduler>,
    pub checker: Option<Arc<Checker>>,
    pub recorder: Option<Arc<Recorder>>,
    /// The visible devices, by ordinal.
    pub devices: Vec<Device>,
}

pub struct Device {
    /// The device's position among all devices, whichever are visible.
    pub index: u8,
}

/// The driver, if this process has initialised it.
pub fn driver() -> Result<&'static Driver> {
    match DRIVER.get() {
        Some(Ok(driver)) if !is_forked() => Ok(driver),
        _ => Err(Error::NOT_INITIALIZED),
    }
}

/// Runs `build` the first time that it is called, and gives the same result every time.
pub fn initialize_with(build: fn() -> Result<Driver>) -> Result {
    if is_forked() {
        return Err(Error::NOT_INITIALIZED);
    }
    let driver = DRIVER.get_or_init(|| {
        // SAFETY: the handler only stores to an atomic, and the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
        build()
    });
    driver.as_ref().map(drop).map_err(|&error| error)
}

/// Whether this is a child forked after `cuInit`. It has none of the parent's threads, and may have its locks.
pub fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

extern "C" fn note_fork() {
    FORKED.store(true, Relaxed);
}

impl Driver {
    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        usize::try_from(ordinal).ok().and_then(|index| self.devices.get(index)).ok_or(Error::INVALID_DEVICE)
    }

    pub fn pci_address(&self, device: &Device) -> PciAddress {
        PciAddress::of(&self.profile, device.index)
    }
}

impl Device {
    pub fn uuid(&self) -> [u8; 16] {
        uuid(self.index)
    }
}

/// The driver, if `ordinal` is one of its devices.
pub fn driver_with(ordinal: i32) -> Result<&'static Driver> {
    let driver = driver()?;
    driver.device(ordinal).map(|_| driver)
}
