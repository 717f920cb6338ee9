//! What each of the program's threads has of its own: the call in progress, and storage that outlasts `exit`.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::OnceLock;

/// The exported function that a thread is in.
#[derive(Clone, Copy)]
pub struct Call {
    pub name: &'static str,
    /// Whether it is a `_ptds` or `_ptsz` variant, for which the null stream is the per-thread one.
    pub per_thread: bool,
}

// No thread-local of this library has a destructor: `exit` runs those before the exit handlers, which still call CUDA.
thread_local! {
    pub static CALL: Cell<Call> = const { Cell::new(Call { name: "", per_thread: false }) };
    pub static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

/// A thread-local value under a pthread key, whose destructor runs when a thread ends but not at `exit`.
pub struct Specific<T>(OnceLock<libc::pthread_key_t>, PhantomData<fn(T) -> T>);

impl<T: Default> Specific<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new(), PhantomData)
    }

    /// # Safety
    /// `value` must be a box that [`Self::with`] has stored, and that the key no longer holds.
    unsafe extern "C" fn release(value: *mut c_void) {
        // SAFETY: the caller promises that this is the only pointer to the box.
        drop(unsafe { Box::from_raw(value.cast::<RefCell<T>>()) });
    }

    pub fn with<R>(&'static self, action: impl FnOnce(&mut T) -> R) -> R {
        let key = *self.0.get_or_init(|| {
            let mut key = 0;
            // SAFETY: `key` is writable, and the C library clears a value before it passes it to `release`.
            let failure = unsafe { libc::pthread_key_create(&mut key, Some(Self::release)) };
            assert_eq!(failure, 0, "the process has no thread-specific key left");
            key
        });
        // SAFETY: the key holds null or this thread's box, which lives until the thread ends.
        let value = unsafe {
            let mut value = libc::pthread_getspecific(key).cast::<RefCell<T>>();
            if value.is_null() {
                value = Box::into_raw(Box::default());
                libc::pthread_setspecific(key, value.cast());
            }
            &*value
        };
        action(&mut value.borrow_mut())
    }
}
