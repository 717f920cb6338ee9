//! Registrations for a device's asynchronous notifications.

use crate::handle::object;

/// The only notice that there is tells of a Windows memory budget, so no callback is ever called.
pub struct Subscription {
    pub device: i32,
}
object!(Subscription);
