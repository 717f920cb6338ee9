//! Defines tensor maps, and the geometry of the copies that they describe.

mod map;
mod rows;

pub use map::{Element, Mode, OUT_OF_BOUNDS_NAN, TensorMap, Unit};
pub use rows::{Position, row_count, rows};
