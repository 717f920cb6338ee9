//! Describes what the host knows of a kernel: its parameters, the resources that it needs, and its tuning directives.

use crate::{Dim3, RegisterCount};

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub offset: u32,
    pub size: u32,
    pub align: u32,
}

#[derive(Clone, Debug, Default)]
pub struct KernelInfo {
    /// The mangled name of the kernel.
    pub name: String,
    pub params: Vec<Param>,
    pub param_bytes: u32,
    pub static_shared_bytes: u32,
    pub local_bytes: u32,
    pub const_bytes: u32,
    pub registers: RegisterCount,
    /// Whether it calls `printf`.
    pub prints: bool,
    /// Whether it calls `malloc` or `free`.
    pub uses_heap: bool,
    /// Whether it does nothing at all.
    pub is_empty: bool,
    /// The product of the dimensions in `.maxntid`.
    pub max_threads: Option<u32>,
    /// The block size that `.reqntid` requires.
    pub required_block: Option<Dim3>,
    /// Whether it was compiled from Tile IR. A launch then asks for blocks of one thread, and gets those required.
    pub is_tiled: bool,
    pub cluster: ClusterInfo,
    /// The unit's `.target`: 80 for `sm_80`.
    pub target: u32,
}

/// A kernel's directives about clusters (manual, 11.7 and 11.8).
#[derive(Clone, Copy, Debug, Default)]
pub struct ClusterInfo {
    pub required: Option<Dim3>,
    /// Whether it must be launched in clusters.
    pub explicit: bool,
    pub most_blocks: Option<u32>,
    /// Whether a launch gives its grid in clusters.
    pub counts_grid: bool,
}
