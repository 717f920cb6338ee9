//! Turns what a load call is given into linked PTX.

pub mod code;
pub mod failure;
pub mod jit;
pub mod limits;
pub mod machine_code;
pub mod overrides;
pub mod select;
pub mod source;
mod tile;
