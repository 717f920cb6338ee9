//! Stores the checks' data for a region: where it came from, and its shadow memory. This crate does not interpret them.

use std::any::Any;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

/// Where a region came from. It is remembered for a while after the region is freed.
pub enum Provenance {
    /// The region is the variable that has this mangled name.
    Variable(String),
    /// The region was allocated by a call, and may have been freed by another. The checks choose the type that says
    /// where.
    Allocation { allocated: Box<dyn Any + Send + Sync>, freed: OnceLock<Box<dyn Any + Send + Sync>> },
}

/// The operations on shadow memory that are needed for writes that no kernel or transfer made.
pub trait Shadow: Any + Send + Sync {
    fn define(&self, offset: u64, bytes: u64);

    fn define_all(&self);
}

#[derive(Default)]
pub struct Annotations {
    provenance: OnceLock<Arc<Provenance>>,
    /// The shadow belongs to the backing, so the mappings of one physical memory share the outer cell.
    shadow: OnceLock<Arc<OnceLock<Box<dyn Shadow>>>>,
    /// The length of the physical memory that a mapping shows all or the start of.
    physical_bytes: OnceLock<u64>,
    is_freed: AtomicBool,
}

impl Annotations {
    pub fn set_provenance(&self, provenance: Provenance) {
        _ = self.provenance.set(Arc::new(provenance));
    }

    pub fn provenance(&self) -> Option<Arc<Provenance>> {
        self.provenance.get().cloned()
    }

    /// Notes that the region has been freed.
    pub(crate) fn retire(&self) -> Option<Arc<Provenance>> {
        self.is_freed.store(true, Relaxed);
        self.provenance()
    }

    pub fn is_freed(&self) -> bool {
        self.is_freed.load(Relaxed)
    }

    /// Returns the shadow memory. The first call has `make` make it for `bytes`, or for all of a mapping's physical memory. All calls
    /// must name one type.
    pub fn shadow<S: Shadow>(&self, bytes: u64, make: impl FnOnce(u64) -> S) -> &S {
        let make = || Box::new(make(self.physical_bytes.get().copied().unwrap_or(bytes))) as _;
        let shadow: &dyn Any = &**self.shadow.get_or_init(Arc::default).get_or_init(make);
        shadow.downcast_ref().expect("a process has one kind of shadow memory")
    }

    pub(crate) fn share_with(&self, physical: &Self, bytes: u64) {
        _ = self.shadow.set(Arc::clone(physical.shadow.get_or_init(Arc::default)));
        _ = self.physical_bytes.set(bytes);
    }

    fn existing_shadow(&self) -> Option<&dyn Shadow> {
        Some(&**self.shadow.get()?.get()?)
    }

    /// Marks the whole region as defined, because something that is not checked may have written it.
    pub fn count_as_written(&self) {
        self.existing_shadow().inspect(|shadow| shadow.define_all());
    }

    pub(crate) fn note_write(&self, offset: u64, bytes: u64) {
        self.existing_shadow().inspect(|shadow| shadow.define(offset, bytes));
    }
}

impl fmt::Debug for Annotations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Annotations").finish_non_exhaustive()
    }
}
