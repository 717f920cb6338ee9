//! A simulated CUDA GPU, as a safe library. It knows nothing of the C ABI, the environment or stderr.

pub mod check;
pub mod device;
pub mod exec;
pub mod fault;
mod ir;
mod isa;
mod jit;
mod lower;
pub mod memory;
pub mod module;
pub mod record;
pub mod tensor_map;
pub mod texture;

pub use launch;
