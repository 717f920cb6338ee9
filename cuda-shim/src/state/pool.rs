//! Memory pools. Each allocation is a region of its own, so that a stale pointer faults; what a pool would keep in
//! reserve is only counted.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use simcore::memory::{Kind, Purpose, Rights, Shared};

use super::location::{FILE_DESCRIPTOR, Location, MANAGED, PINNED};
use super::pool_usage::Usage;
use super::shared_memory;
use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::handle::{Handle, Object, object};
use crate::report;

static SELECTIONS: Mutex<BTreeMap<Class, Selection>> = Mutex::new(BTreeMap::new());

pub struct Pool {
    pub handle: Handle<Pool>,
    pub class: Class,
    /// The most bytes that the pool may have in use, or 0 for no limit.
    pub max_size: u64,
    /// The access rights that all of the pool's allocations share.
    pub rights: Arc<Rights>,
    pub sharing: Sharing,
    usage: Mutex<Usage>,
}
object!(Pool, Error::INVALID_VALUE);

/// A type of allocation, and where it is or is preferred to be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub allocation_type: i32,
    pub location: Location,
}

/// The pools of a class that are used when the program names none.
#[derive(Clone, Copy)]
pub struct Selection {
    pub default: Handle<Pool>,
    pub current: Handle<Pool>,
}

impl Class {
    pub fn new(location: Location, allocation_type: i32) -> Result<Self> {
        driver()?;
        let location = match allocation_type {
            MANAGED if location.kind == Location::NOWHERE.kind => Location::NOWHERE,
            PINNED | MANAGED => location.normalized()?,
            _ => return Err(Error::INVALID_VALUE),
        };
        Ok(Self { allocation_type, location })
    }

    pub fn of_device(device: i32) -> Result<Self> {
        Self::new(Location::of_device(device), PINNED)
    }

    pub fn kind(self) -> Kind {
        match self.allocation_type {
            MANAGED => Kind::Managed,
            _ if self.location.is_host() => Kind::Pinned,
            _ => Kind::Device,
        }
    }

    pub fn selection(self) -> Selection {
        *SELECTIONS.lock().entry(self).or_insert_with(|| {
            let default = Pool::register(self, 0, Sharing::None);
            Selection { default, current: default }
        })
    }

    pub fn choose(self, handle: Handle<Pool>) -> Result {
        let pool = handle.get()?;
        require(pool.class == self && !pool.is_imported())?;
        let selection = Selection { current: handle, ..self.selection() };
        SELECTIONS.lock().insert(self, selection);
        Ok(())
    }
}

/// `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    pub allocation_type: i32,
    pub handle_types: i32,
    pub location: Location,
    pub security_attributes: usize,
    pub max_size: u64,
    pub usage: u16,
    _rest: [u8; 54],
}

impl Properties {
    pub fn of(Class { allocation_type, location }: Class) -> Self {
        Self {
            allocation_type,
            handle_types: 0,
            location,
            security_attributes: 0,
            max_size: 0,
            usage: 0,
            _rest: [0; 54],
        }
    }

    /// The device, if they ask for nothing but its ordinary memory.
    pub fn plain_device(&self) -> Result<i32> {
        let class = Class::new(self.location, self.allocation_type)?;
        require(self.handle_types == 0)?;
        if class.kind() != Kind::Device {
            return Err(report::unsupported("host and managed memory in a graph's allocation is"));
        }
        Ok(class.location.id)
    }
}

impl Pool {
    pub fn register(class: Class, max_size: u64, sharing: Sharing) -> Handle<Self> {
        let (rights, usage) = (Rights::full_for(class.location.accessor().ok()), Mutex::new(Usage::new()));
        Handle::create(|handle| Self { handle, class, max_size, rights, sharing, usage }).0
    }
}

/// The bytes of a device's memory that its pools hold in reserve and not in use.
pub fn unused_reserve_of(device: i32) -> u64 {
    let class = Class::of_device(device);
    Pool::registry()
        .all()
        .iter()
        .filter(|pool| Ok(pool.class) == class)
        .map(|pool| pool.unused_reserve())
        .sum()
}

impl Pool {
    pub fn usage(&self) -> MutexGuard<'_, Usage> {
        let mut usage = self.usage.lock();
        usage.release_if_waited();
        usage
    }

    pub fn count_allocation(&self, size: u64) -> Result {
        self.usage().add(size, if self.max_size == 0 { u64::MAX } else { self.max_size })
    }

    pub fn count_free(&self, size: u64) {
        if !self.is_imported() {
            self.usage().used -= size;
        }
    }

    fn unused_reserve(&self) -> u64 {
        let usage = self.usage();
        usage.reserved - usage.used
    }
}

pub enum Sharing {
    None,
    Exportable(Shared),
    /// The pool is another process's, where it has this id.
    Imported(u64),
}

impl Sharing {
    pub fn new(location: Location, max_size: u64) -> Result<Self> {
        let identity = Shared::create(1, Purpose::Pool, [location.encode()?, max_size, 0, 0]);
        identity.map(Self::Exportable).map_err(shared_memory::cannot_share)
    }
}

impl Pool {
    pub fn is_imported(&self) -> bool {
        matches!(self.sharing, Sharing::Imported(_))
    }

    /// What it can be exported as.
    pub fn handle_types(&self) -> i32 {
        self.identity().map_or(0, |_| FILE_DESCRIPTOR)
    }

    pub fn identity(&self) -> Result<&Shared> {
        if let Sharing::Exportable(identity) = &self.sharing {
            Ok(identity)
        } else {
            Err(Error::INVALID_VALUE)
        }
    }
}

/// Destroys a pool other than a default one. If it was current, the default one takes its place.
pub fn destroy(pool: Handle<Pool>) -> Result {
    let class = pool.get()?.class;
    if let Some(selection) = SELECTIONS.lock().get_mut(&class) {
        require(pool != selection.default)?;
        if selection.current == pool {
            selection.current = selection.default;
        }
    }
    pool.remove().map(drop)
}
