//! The exported symbols: the table of them, and looking them up by name.

mod lookup;
pub mod macros;
mod table;
#[cfg(test)]
mod tests;

use macros::{entry_point, entry_points, export};

use crate::ffi::Address;

/// One exported symbol.
struct EntryPoint {
    symbol: &'static str,
    /// The release of CUDA that introduced it.
    since: i32,
    address: Address,
    #[cfg(test)]
    row: tests::Row,
}

impl EntryPoint {
    /// The name without `_v2`, `_ptsz` and the like.
    fn name(&self) -> &'static str {
        self.symbol.split_once('_').map_or(self.symbol, |(name, _)| name)
    }

    fn is_per_thread(&self) -> bool {
        self.symbol.ends_with("_ptsz") || self.symbol.ends_with("_ptds")
    }
}
