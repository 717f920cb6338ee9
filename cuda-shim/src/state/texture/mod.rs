//! CUDA arrays, and the textures and surfaces through which kernels reach them.

pub mod array;
pub mod describe;
pub mod format;
pub mod limits;
pub mod object;
pub mod reference;
