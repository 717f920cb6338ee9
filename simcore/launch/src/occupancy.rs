//! Computes how many blocks of a kernel a multiprocessor holds at once, agreeing with the toolkit's `cuda_occupancy.h`.

use profile::{Attribute, Profile};

use crate::{Dim3, Gpu, KernelInfo};

const WARP_SIZE: u32 = 32;
/// A warp's registers are allocated in multiples of this, from one of the multiprocessor's partitions.
const REGISTER_GRANULE: u32 = 256;
const PARTITIONS: u32 = 4;

/// What a kernel takes from a multiprocessor, apart from what each launch chooses.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub registers: u32,
    pub static_shared_bytes: u32,
    /// The most dynamic shared memory that a launch may ask for.
    pub max_dynamic_shared_bytes: u32,
    /// The percentage of the multiprocessor's shared memory to prefer over cache.
    pub carveout: Option<u32>,
    pub max_threads: u32,
    /// The one shape of cluster that a launch may have.
    pub cluster: Option<Dim3>,
    /// Whether a cluster may have more blocks than every GPU allows.
    pub large_clusters: bool,
}

impl Footprint {
    /// Returns the footprint of a kernel whose attributes the program has not set.
    pub fn new(kernel: &KernelInfo, profile: &Profile) -> Self {
        let per_block = profile.limit(Attribute::MaxSharedMemoryPerBlock);
        let warps =
            profile.limit(Attribute::MaxRegistersPerBlock) / registers_per_warp(kernel.registers.get());
        let by_registers = (warps - warps % PARTITIONS) * WARP_SIZE;
        let max_threads = profile.limit(Attribute::MaxThreadsPerBlock).min(by_registers);
        let declared =
            kernel.required_block.map(|block| block.volume()).or(kernel.max_threads.map(u64::from));
        Self {
            registers: kernel.registers.get(),
            static_shared_bytes: kernel.static_shared_bytes,
            max_dynamic_shared_bytes: per_block.saturating_sub(kernel.static_shared_bytes),
            carveout: None,
            cluster: kernel.cluster.required,
            large_clusters: false,
            max_threads: declared.unwrap_or(u64::MAX).min(max_threads.into()) as u32,
        }
    }
}

fn registers_per_warp(registers: u32) -> u32 {
    (registers.max(1) * WARP_SIZE).next_multiple_of(REGISTER_GRANULE)
}

impl Gpu<'_> {
    /// Returns the blocks of `threads` threads that fit on one multiprocessor; 0 if such a block cannot run.
    pub fn occupancy(&self, kernel: &Footprint, threads: u32, dynamic_shared_bytes: u64) -> u32 {
        let warps = threads.div_ceil(WARP_SIZE);
        if threads == 0
            || threads > self.limit(Attribute::MaxThreadsPerBlock)
            || dynamic_shared_bytes > kernel.max_dynamic_shared_bytes.into()
        {
            return 0;
        }
        let by_warps = self.limit(Attribute::MaxThreadsPerMultiprocessor) / WARP_SIZE / warps;
        self.limit(Attribute::MaxBlocksPerMultiprocessor)
            .min(by_warps)
            .min(self.blocks_by_registers(kernel.registers, warps))
            .min(self.blocks_by_shared_memory(kernel, dynamic_shared_bytes))
    }

    /// Returns the block size up to `most_threads` that keeps most threads resident, the largest of equals, and the
    /// number of such blocks that fills the device.
    pub fn best_block_size(
        &self,
        kernel: &Footprint,
        most_threads: u32,
        mut dynamic_shared_bytes: impl FnMut(u32) -> u64,
    ) -> (u32, u32) {
        let most_threads = most_threads.min(kernel.max_threads);
        let (mut best_threads, mut best_blocks) = (0, 0);
        for warps in (1..=most_threads.div_ceil(WARP_SIZE)).rev() {
            let threads = (warps * WARP_SIZE).min(most_threads);
            let blocks = self.occupancy(kernel, threads, dynamic_shared_bytes(threads));
            if threads * blocks > best_threads * best_blocks {
                (best_threads, best_blocks) = (threads, blocks);
            }
        }
        (best_threads, best_blocks * self.limit(Attribute::MultiprocessorCount))
    }

    /// Returns the dynamic shared memory that each of `blocks` blocks can have, if that many fit on a multiprocessor.
    pub fn available_dynamic_shared(&self, kernel: &Footprint, threads: u32, blocks: u32) -> Option<u64> {
        if blocks == 0 || self.occupancy(kernel, threads, 0) < blocks {
            return None;
        }
        let pool = match blocks {
            1 => self.limit(Attribute::MaxSharedMemoryPerMultiprocessor).into(),
            _ => self.carveout_holding(self.preferred_shared(kernel).max(1)),
        };
        let each = pool / u64::from(blocks) / self.shared_granule() * self.shared_granule();
        Some(each.saturating_sub(self.fixed_shared(kernel)).min(kernel.max_dynamic_shared_bytes.into()))
    }

    fn blocks_by_registers(&self, registers: u32, warps: u32) -> u32 {
        let per_warp = registers_per_warp(registers);
        if per_warp * warps.next_multiple_of(PARTITIONS) > self.limit(Attribute::MaxRegistersPerBlock) {
            return 0;
        }
        self.limit(Attribute::MaxRegistersPerMultiprocessor) / PARTITIONS / per_warp * PARTITIONS / warps
    }

    fn blocks_by_shared_memory(&self, kernel: &Footprint, dynamic_bytes: u64) -> u32 {
        let per_block = (self.fixed_shared(kernel) + dynamic_bytes).next_multiple_of(self.shared_granule());
        let pool = self.carveout_holding(self.preferred_shared(kernel).max(per_block));
        pool.checked_div(per_block).map_or(u32::MAX, |blocks| blocks as u32)
    }

    fn fixed_shared(&self, kernel: &Footprint) -> u64 {
        u64::from(kernel.static_shared_bytes) + u64::from(self.limit(Attribute::ReservedSharedMemoryPerBlock))
    }

    fn preferred_shared(&self, kernel: &Footprint) -> u64 {
        let all = u64::from(self.limit(Attribute::MaxSharedMemoryPerMultiprocessor));
        all * u64::from(kernel.carveout.unwrap_or(100)) / 100
    }

    /// Returns the smallest shared memory configuration of at least `bytes`, or else the largest.
    fn carveout_holding(&self, bytes: u64) -> u64 {
        let all = u64::from(self.limit(Attribute::MaxSharedMemoryPerMultiprocessor));
        self.carveouts().iter().map(|&size| u64::from(size)).filter(|&size| size >= bytes).fold(all, u64::min)
    }

    fn shared_granule(&self) -> u64 {
        if self.architecture() >= 80 { 128 } else { 256 }
    }
}
