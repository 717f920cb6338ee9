//! The table by which the runtime keeps values with each context.

use crate::boundary;
use crate::error::Error;
use crate::ffi::{Address, Out};
use crate::handle::Handle;
use crate::state::context::{self, Context};
use crate::state::storage::Destructor;

/// Unlike the other tables, this one does not start with its size.
pub(super) static TABLE: [Address; 4] =
    [Address(store as _), Address(remove as _), Address(fetch as _), Address(unknown as _)];

const NAME: &str = "the runtime's context storage";

/// # Safety
/// `destructor` must take the context's handle, `key` and `value`.
unsafe extern "C" fn store(
    context: Handle<Context>,
    key: usize,
    value: usize,
    destructor: Destructor,
) -> u32 {
    boundary::call(NAME, false, || {
        // SAFETY: the caller promises that the destructor takes these arguments.
        unsafe { context::given_or_current(context)?.storage.insert(key, value, destructor) };
        Ok(())
    })
}

extern "C" fn remove(context: Handle<Context>, key: usize) -> u32 {
    boundary::call(NAME, false, || {
        context::given_or_current(context)?.storage.remove(key);
        Ok(())
    })
}

extern "C" fn fetch(value: Out<usize>, context: Handle<Context>, key: usize) -> u32 {
    boundary::call(NAME, false, || {
        let stored = context::given_or_current(context)?.storage.get(key);
        value.set(stored.ok_or(Error::INVALID_HANDLE)?)
    })
}

extern "C" fn unknown() -> u32 {
    boundary::unfinished("slot 3 of the private driver table STORAGE")
}
