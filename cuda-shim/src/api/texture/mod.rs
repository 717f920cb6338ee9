//! CUDA arrays, and the textures and surfaces through which kernels reach them.

pub mod array;
pub mod array_copy;
pub mod object;
pub mod reference;
