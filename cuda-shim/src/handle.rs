//! Handles: numbers that stand for objects, and are never reused, so that a stale or foreign one is an error.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

use crate::driver::driver;
use crate::error::{Error, Result};

/// Programs take handles for pointers, so they look like aligned ones, into memory that cannot be read.
static NEXT: AtomicU64 = AtomicU64::new(simcore::memory::UNUSED_RANGE.start);

pub trait Object: Sized + 'static {
    /// The error for a handle that stands for no such object.
    const INVALID: Error = Error::INVALID_HANDLE;

    fn registry() -> &'static Registry<Self>;
}

/// Implements [`Object`] with a registry of its own.
macro_rules! object {
    ($type:ty $(, $invalid:expr)?) => {
        impl $crate::handle::Object for $type {
            $(const INVALID: $crate::error::Error = $invalid;)?

            fn registry() -> &'static $crate::handle::Registry<Self> {
                static REGISTRY: $crate::handle::Registry<$type> = $crate::handle::Registry::new();
                &REGISTRY
            }
        }
    };
}
pub(crate) use object;

#[repr(transparent)]
pub struct Handle<T>(u64, PhantomData<fn() -> T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Handle<T> {
    pub const NULL: Self = Self::from_bits(0);

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits, PhantomData)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl<T: Object> Handle<T> {
    /// Registers the object that `make` builds around its own handle.
    pub fn create(make: impl FnOnce(Self) -> T) -> (Self, Arc<T>) {
        Self::from_bits(NEXT.fetch_add(16, Relaxed)).register(make)
    }

    /// Does as [`Self::create`] for a handle that the API declares as an integer. Programs count on those being small.
    pub fn create_numbered(make: impl FnOnce(Self) -> T) -> (Self, Arc<T>) {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
        Self::from_bits(NEXT_NUMBER.fetch_add(1, Relaxed)).register(make)
    }

    fn register(self, make: impl FnOnce(Self) -> T) -> (Self, Arc<T>) {
        let object = Arc::new(make(self));
        T::registry().0.write().insert(self.0, Arc::clone(&object));
        (self, object)
    }

    pub fn new(object: T) -> Self {
        Self::create(|_| object).0
    }

    pub fn get(self) -> Result<Arc<T>> {
        driver()?;
        T::registry().0.read().get(&self.0).cloned().ok_or(T::INVALID)
    }

    /// Does as [`Self::get`] for a call whose only error for a bad handle is `CUDA_ERROR_INVALID_VALUE`.
    pub fn value(self) -> Result<Arc<T>> {
        self.get().map_err(|error| if error == T::INVALID { Error::INVALID_VALUE } else { error })
    }

    /// Makes the handle stale. The object lives on for as long as it is in use.
    pub fn remove(self) -> Result<Arc<T>> {
        driver()?;
        T::registry().0.write().remove(&self.0).ok_or(T::INVALID)
    }
}

/// The live objects of one type.
pub struct Registry<T>(RwLock<BTreeMap<u64, Arc<T>>>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(RwLock::new(BTreeMap::new()))
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.read().values().cloned().collect()
    }

    /// Makes a handle that was removed stand for its object again.
    pub fn restore(&self, handle: Handle<T>, object: Arc<T>) {
        self.0.write().insert(handle.0, object);
    }

    pub fn remove_where(&self, removed: impl Fn(&T) -> bool) {
        self.0.write().retain(|_, object| !removed(object));
    }
}
