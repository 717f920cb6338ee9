//! The coredump settings of the process and of each context.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::handle::object;

/// `CUcoredumpSettings`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(u32)]
pub enum Setting {
    EnableOnException = 1,
    TriggerHost = 2,
    Lightweight = 3,
    EnableUserTrigger = 4,
    File = 5,
    Pipe = 6,
    GenerationFlags = 7,
}

/// What a setting applies to: the context with this handle, or the whole process for `None`.
pub type Scope = Option<u64>;

static SETTINGS: Mutex<BTreeMap<(Scope, Setting), Vec<u8>>> = Mutex::new(BTreeMap::new());

impl Setting {
    pub fn parse(number: u32, scope: Scope) -> Result<Self> {
        match Self::from_repr(number) {
            Some(Self::EnableUserTrigger | Self::Pipe) if scope.is_some() => Err(Error::NOT_PERMITTED),
            setting => setting.ok_or(Error::INVALID_VALUE),
        }
    }

    /// The value in `scope`, or else that of the process, or else the default.
    pub fn get(self, scope: Scope) -> Vec<u8> {
        let settings = SETTINGS.lock();
        let set = settings.get(&(scope, self)).or(settings.get(&(None, self)));
        set.cloned().unwrap_or_else(|| self.default())
    }

    pub fn set(self, scope: Scope, bytes: Vec<u8>) {
        SETTINGS.lock().insert((scope, self), bytes);
    }

    pub fn default(self) -> Vec<u8> {
        let path = |stem| {
            let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
            format!("{stem}.cuda.{}.{}\0", host.trim(), std::process::id()).into_bytes()
        };
        match self {
            Self::File => path("core"),
            Self::Pipe => path("corepipe"),
            Self::GenerationFlags => vec![0; 4],
            _ => vec![u8::from(self == Self::TriggerHost)],
        }
    }
}

/// A callback for the start or the end of a dump, neither of which ever comes.
pub struct Callback;
object!(Callback, Error::INVALID_VALUE);
