//! User objects: the program's own resources, which live for as long as a graph or a launch may use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result};
use crate::handle::{Handle, object};
use crate::state::host_function::HostCall;

pub struct UserObject {
    pub handle: Handle<UserObject>,
    pub destructor: HostCall,
    pub count: AtomicU64,
}
object!(UserObject, Error::INVALID_VALUE);

impl UserObject {
    pub fn release(&self, count: u64) -> Result {
        let before =
            self.count.fetch_update(Ordering::AcqRel, Ordering::Acquire, |held| held.checked_sub(count));
        if before.or(Err(Error::INVALID_VALUE))? == count && self.handle.remove().is_ok() {
            // On a thread of its own, since the caller may hold a lock that the destructor takes.
            let destructor = self.destructor;
            std::thread::Builder::new().spawn(move || destructor.call()).or(Err(Error::OPERATING_SYSTEM))?;
        }
        Ok(())
    }
}

/// Some references to one object. A clone has as many of its own.
pub struct Held(Arc<UserObject>, u64);

impl Clone for Held {
    fn clone(&self) -> Self {
        self.0.count.fetch_add(self.1, Ordering::Relaxed);
        Self(Arc::clone(&self.0), self.1)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        _ = self.0.release(self.1);
    }
}

/// What a graph or a launch owns.
#[derive(Clone, Default)]
pub struct References(Vec<Held>);

impl References {
    /// Takes over `count` references that the object already counts.
    pub fn adopt(&mut self, object: Arc<UserObject>, count: u64) {
        match self.0.iter_mut().find(|known| known.0.handle == object.handle) {
            Some(known) => known.1 += count,
            None => self.0.push(Held(object, count)),
        }
    }

    pub fn release(&mut self, object: Handle<UserObject>, count: u64) -> Result {
        let held = self.0.iter_mut().find(|held| held.0.handle == object && held.1 >= count);
        let held = held.ok_or(Error::INVALID_VALUE)?;
        held.1 -= count;
        held.0.release(count)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}
