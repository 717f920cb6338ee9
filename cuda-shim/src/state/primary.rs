//! The reference count of each device's primary context.

use super::{context, teardown};
use crate::driver::driver;
use crate::error::{Error, Result};
use crate::exit;

/// Takes a reference, which [`release`] gives back.
pub fn retain(device: i32) -> Result {
    let context = context::primary(device)?;
    let _transition = context.transition.lock();
    context.lifecycle.lock().references += 1;
    context.activate().map(drop)
}

pub fn release(device: i32) -> Result {
    let context = context::primary(device)?;
    let _transition = context.transition.lock();
    let mut lifecycle = context.lifecycle.lock();
    lifecycle.references = lifecycle.references.checked_sub(1).ok_or(Error::INVALID_CONTEXT)?;
    let was_last = lifecycle.references == 0;
    drop(lifecycle);
    if was_last {
        // The runtime releases the context from an exit handler, which an endless kernel must not hold up.
        context.finish_by(exit::deadline(driver()?));
        teardown::clear(context);
    }
    Ok(())
}
