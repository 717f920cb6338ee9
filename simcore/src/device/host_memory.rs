//! Checks whether the host has the address space for a launch's registers and local memory.
//!
//! Workers allocate registers and local memory from the heap, where a failure would end the process.

use ir::WARP;
use launch::Launch;
use memory::can_map;

use super::scheduler::STACK_BYTES;
use crate::module::Kernel;

/// Blocks below this size are taken to fit, so that an ordinary launch makes no system call.
const LEAST_CHECKED_BYTES: u64 = 4 << 20;
/// A worker's stack, and the arena that glibc reserves for its heap.
const WORKER_BYTES: u64 = STACK_BYTES as u64 + (64 << 20);

/// Returns the bytes that the launch needs, if the host cannot map them.
pub(super) fn shortage(kernel: &Kernel, launch: &Launch, host_threads: usize) -> Option<u64> {
    let program = &kernel.program;
    let warp_bytes = WARP as u64 * u64::from(program.local_bytes) + u64::from(program.layout.frame_bytes);
    let (block_bytes, cluster) =
        (launch.block.volume().div_ceil(WARP as u64) * warp_bytes, launch.cluster_shape().volume());
    let workers = (launch.grid.volume() / cluster).min(host_threads as u64);
    let blocks = if launch.cooperative { launch.grid.volume() } else { workers * cluster };
    let bytes = blocks.saturating_mul(block_bytes).saturating_add(workers * WORKER_BYTES);
    (block_bytes >= LEAST_CHECKED_BYTES && !can_map(bytes)).then_some(bytes)
}
