//! The values that NVIDIA's runtime keeps with each context.

use std::collections::BTreeMap;

use parking_lot::RwLock;

/// A function of the runtime that takes the context's handle, the key and the value.
pub type Destructor = Option<unsafe extern "C" fn(u64, usize, usize)>;

#[derive(Default)]
pub struct Storage(RwLock<BTreeMap<usize, (usize, Destructor)>>);

impl Storage {
    /// # Safety
    /// `destructor` must take the context's handle, `key` and `value`, until the key is removed.
    pub unsafe fn insert(&self, key: usize, value: usize, destructor: Destructor) {
        self.0.write().insert(key, (value, destructor));
    }

    pub fn remove(&self, key: usize) {
        self.0.write().remove(&key);
    }

    pub fn get(&self, key: usize) -> Option<usize> {
        self.0.read().get(&key).map(|&(value, _)| value)
    }

    /// Tells the runtime that the context's life is over. Its destructors call back into the driver.
    pub fn clear(&self, context: u64) {
        let entries = self.0.read().clone();
        for (key, (value, destructor)) in entries {
            if let Some(destructor) = destructor {
                // SAFETY: `insert` was promised that the function can be called in this way.
                unsafe { destructor(context, key, value) };
            }
            self.0.write().remove(&key);
        }
    }
}
