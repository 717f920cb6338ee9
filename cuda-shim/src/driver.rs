//! What `cuInit` sets up, once for the process: options, devices, memory and the scheduler.

use std::env;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use options::Options;
use options::identity::{PciAddress, uuid};
use options::status::News;
use simcore::check::Checker;
use simcore::device::{Profile, Scheduler, SchedulerConfig};
use simcore::exec::{Engine, Simd};
use simcore::memory::Memory;
use simcore::record::Recorder;

use crate::api::context::Context;
use crate::error::{Error, Result};
use crate::{check, exit, journal, report, trace};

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
    /// Its place among all devices, whichever are visible.
    pub index: u8,
    pub primary: Arc<Context>,
}

/// The driver, if this process has initialised it.
pub fn driver() -> Result<&'static Driver> {
    match DRIVER.get() {
        Some(Ok(driver)) if !is_forked() => Ok(driver),
        _ => Err(Error::NOT_INITIALIZED),
    }
}

pub fn initialize() -> Result {
    if is_forked() {
        return Err(Error::NOT_INITIALIZED);
    }
    DRIVER.get_or_init(Driver::new).as_ref().map(drop).map_err(|&error| error)
}

/// Whether this is a child forked after `cuInit`. It has none of the parent's threads, and may have its locks.
pub fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

extern "C" fn note_fork() {
    FORKED.store(true, Relaxed);
}

impl Driver {
    fn new() -> Result<Self> {
        // SAFETY: the handler only stores to an atomic, and the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
        journal::start();
        let options = Options::read(|name| env::var_os(name)).map_err(|error| {
            report::error(error);
            exit::note(News::BadOption);
            Error::INVALID_VALUE
        })?;
        exit::require(options.requirements());
        exit::watch_status();
        let list = env::var_os("CUDA_VISIBLE_DEVICES");
        let visible = visible_devices(
            list.as_ref().map(|list| list.to_string_lossy()).as_deref(),
            options.gpu_count as u8,
        )?;
        let devices = (0..).zip(visible).map(|(ordinal, index)| Device::new(ordinal, index)).collect();
        let profile = Arc::new(options.profile());
        let (checker, recorder) = (check::start(&options), trace::start(&options));
        let scheduler = Scheduler::new(SchedulerConfig {
            host_threads: options.host_threads(),
            engine: match options.engine {
                options::Engine::Auto => Engine::Auto,
                options::Engine::Interpreter => Engine::Interpreter,
                options::Engine::Jit => Engine::Jit,
            },
            simd: match options.simd {
                options::Simd::Portable => Simd::Portable,
                options::Simd::Avx2 => Simd::Avx2,
                options::Simd::Avx512 => Simd::Avx512,
            },
            kernel_timeout: options.kernel_timeout,
            seed: options.seed,
            on_launch_end: report::launch_ended,
            checker: checker.clone(),
            recorder: recorder.clone(),
        });
        Ok(Self {
            memory: Arc::new(Memory::new(options.memory(&profile)).recorded_by(recorder.clone())),
            options,
            launches_block: env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"),
            profile,
            scheduler,
            checker,
            recorder,
            devices,
        })
    }

    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        usize::try_from(ordinal).ok().and_then(|index| self.devices.get(index)).ok_or(Error::INVALID_DEVICE)
    }

    pub fn pci_address(&self, device: &Device) -> PciAddress {
        PciAddress::of(&self.profile, device.index)
    }
}

impl Device {
    fn new(ordinal: i32, index: u8) -> Self {
        Self { index, primary: Context::primary(ordinal) }
    }

    pub fn uuid(&self) -> [u8; 16] {
        uuid(self.index)
    }
}

/// Reads `CUDA_VISIBLE_DEVICES`: indices or prefixes of `GPU-<uuid>`, up to the first that names no device.
fn visible_devices(list: Option<&str>, count: u8) -> Result<Vec<u8>> {
    let named = |item: &str| {
        let Some(prefix) = item.trim().strip_prefix("GPU-") else {
            return item.trim().parse().ok().filter(|&index| index < count);
        };
        let prefix = prefix.replace('-', "").to_lowercase();
        let hex = |index| format!("{:032x}", u128::from_be_bytes(uuid(index)));
        let mut matches = (0..count).filter(|&index| hex(index).starts_with(&prefix));
        matches.next().filter(|_| matches.next().is_none())
    };
    let visible: Vec<u8> = match list {
        Some(list) => list.split(',').map_while(named).collect(),
        None => (0..count).collect(),
    };
    if visible.is_empty() {
        Err(Error::NO_DEVICE)
    } else if (0..visible.len()).any(|end| visible[..end].contains(&visible[end])) {
        Err(Error::INVALID_DEVICE)
    } else {
        Ok(visible)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visible_devices_follow_the_programming_guide() {
        assert_eq!(visible_devices(None, 3), Ok(vec![0, 1, 2]));
        assert_eq!(visible_devices(Some("2, 1"), 3), Ok(vec![2, 1]));
        assert_eq!(visible_devices(Some("0,2,-1,1"), 3), Ok(vec![0, 2]));
        assert_eq!(visible_devices(Some("GPU-02637564-61,0"), 3), Ok(vec![2, 0]));
        assert_eq!(visible_devices(Some("1,1"), 3), Err(Error::INVALID_DEVICE));
        for none in ["", "-1", "3", "GPU-0"] {
            assert_eq!(visible_devices(Some(none), 3), Err(Error::NO_DEVICE));
        }
    }
}
