//! The attributes of a function or kernel, and the resources that they let a launch use.

use simcore::device::{Attribute, Footprint, Profile};
use simcore::launch::Dim3;
use simcore::module::{self as sim, KernelInfo};

use crate::error::{Error, Result, require};
use crate::image::machine_code;

// `CUfunction_attribute`.
const MAX_THREADS_PER_BLOCK: u32 = 0;
const SHARED_BYTES: u32 = 1;
const CONST_BYTES: u32 = 2;
const LOCAL_BYTES: u32 = 3;
const REGISTERS: u32 = 4;
const PTX_VERSION: u32 = 5;
const BINARY_VERSION: u32 = 6;
const CACHE_MODE_CA: u32 = 7;
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const CARVEOUT: u32 = 9;
const CLUSTER_SIZE_MUST_BE_SET: u32 = 10;
const CLUSTER_WIDTH: u32 = 11;
const CLUSTER_DEPTH: u32 = 13;
const NON_PORTABLE_CLUSTER_SIZE: u32 = 14;
const CLUSTER_SCHEDULING_POLICY: u32 = 15;
const DEVICE_NODE_UPDATE: u32 = 16;
const SHARED_MEMORY_MODE: u32 = 17;

/// What the program has set on a function or kernel.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub max_dynamic_shared: Option<u32>,
    /// A percentage, or -1 for no preference.
    pub carveout: Option<i32>,
    pub cache_config: Option<u32>,
    /// A `CUsharedMemoryMode`.
    pub shared_memory_mode: Option<u32>,
    /// The required shape of a cluster, which is all zero if there is none.
    pub cluster: Option<[u32; 3]>,
    pub large_clusters: Option<bool>,
    pub cluster_policy: Option<u32>,
}

impl Settings {
    pub fn or(self, other: Self) -> Self {
        Self {
            max_dynamic_shared: self.max_dynamic_shared.or(other.max_dynamic_shared),
            carveout: self.carveout.or(other.carveout),
            cache_config: self.cache_config.or(other.cache_config),
            shared_memory_mode: self.shared_memory_mode.or(other.shared_memory_mode),
            cluster: self.cluster.or(other.cluster),
            large_clusters: self.large_clusters.or(other.large_clusters),
            cluster_policy: self.cluster_policy.or(other.cluster_policy),
        }
    }

    pub fn footprint(self, info: &KernelInfo, profile: &Profile) -> Footprint {
        let portable = Footprint::new(info, profile);
        let max_dynamic_shared_bytes = match self.shared_memory_mode.unwrap_or(0) {
            0 => self.max_dynamic_shared.unwrap_or(portable.max_dynamic_shared_bytes),
            1 => portable.max_dynamic_shared_bytes,
            _ => opt_in_shared_bytes(info, profile),
        };
        // A `CUfunc_cache` prefers nothing, shared memory, cache, or both alike.
        let by_cache_config = [None, Some(100), Some(0), Some(50)][self.cache_config.unwrap_or(0) as usize];
        let carveout = self.carveout.and_then(|percent| percent.try_into().ok()).or(by_cache_config);
        let chosen = self.cluster.filter(|&shape| shape != [0; 3]).map(|[x, y, z]| Dim3::new(x, y, z));
        let (cluster, large_clusters) = (portable.cluster.or(chosen), self.large_clusters == Some(true));
        Footprint { max_dynamic_shared_bytes, carveout, cluster, large_clusters, ..portable }
    }

    pub fn attribute(self, attribute: u32, kernel: &sim::Kernel, profile: &Profile) -> Result<i32> {
        match attribute {
            MAX_THREADS_PER_BLOCK => machine_code::count_for_block(
                kernel,
                profile,
                kernel.info.max_threads.unwrap_or(u32::MAX).into(),
            ),
            REGISTERS => machine_code::count_for_occupancy(kernel, profile),
            _ => {}
        }
        let info = &kernel.info;
        let footprint = Self { shared_memory_mode: None, ..self }.footprint(info, profile);
        let value = match attribute {
            MAX_THREADS_PER_BLOCK => footprint.max_threads,
            SHARED_BYTES => info.static_shared_bytes,
            CONST_BYTES => info.const_bytes,
            LOCAL_BYTES => info.local_bytes,
            REGISTERS => info.registers.get(),
            // CUB picks its tuning by this, and must pick the one that its kernels were compiled with.
            PTX_VERSION => info.target,
            BINARY_VERSION => profile.architecture(),
            MAX_DYNAMIC_SHARED_BYTES => footprint.max_dynamic_shared_bytes,
            CARVEOUT => return Ok(self.carveout.unwrap_or(-1)),
            CACHE_MODE_CA | DEVICE_NODE_UPDATE => 0,
            CLUSTER_SIZE_MUST_BE_SET => info.cluster.explicit.into(),
            CLUSTER_WIDTH..=CLUSTER_DEPTH => {
                let Dim3 { x, y, z } = footprint.cluster.unwrap_or_default();
                [x, y, z][(attribute - CLUSTER_WIDTH) as usize]
            }
            NON_PORTABLE_CLUSTER_SIZE => footprint.large_clusters.into(),
            CLUSTER_SCHEDULING_POLICY => self.cluster_policy.unwrap_or(0),
            SHARED_MEMORY_MODE => self.shared_memory_mode.unwrap_or(0),
            _ => return Err(Error::INVALID_VALUE),
        };
        Ok(value as i32)
    }

    pub fn set_attribute(
        &mut self,
        attribute: u32,
        value: i32,
        info: &KernelInfo,
        profile: &Profile,
    ) -> Result {
        match attribute {
            MAX_DYNAMIC_SHARED_BYTES if value >= 0 && value as u32 <= opt_in_shared_bytes(info, profile) => {
                self.max_dynamic_shared = Some(value as u32);
            }
            CARVEOUT if (-1..=100).contains(&value) => self.carveout = Some(value),
            SHARED_MEMORY_MODE => self.set_shared_memory_mode(value as u32)?,
            CLUSTER_WIDTH..=CLUSTER_DEPTH if info.cluster.required.is_some() => {
                return Err(Error::NOT_PERMITTED);
            }
            CLUSTER_WIDTH..=CLUSTER_DEPTH if value >= 0 => {
                self.cluster.get_or_insert_default()[(attribute - CLUSTER_WIDTH) as usize] = value as u32;
            }
            NON_PORTABLE_CLUSTER_SIZE => self.large_clusters = Some(value != 0),
            CLUSTER_SCHEDULING_POLICY if (0..=2).contains(&value) => self.cluster_policy = Some(value as u32),
            _ => return Err(Error::INVALID_VALUE),
        }
        Ok(())
    }

    pub fn set_shared_memory_mode(&mut self, mode: u32) -> Result {
        require(mode <= 4).map(|()| self.shared_memory_mode = Some(mode))
    }

    pub fn set_cache_config(&mut self, config: u32) -> Result {
        check_cache_config(config).map(|()| self.cache_config = (config != 0).then_some(config))
    }
}

pub fn check_cache_config(config: u32) -> Result {
    require(config <= 3)
}

fn opt_in_shared_bytes(info: &KernelInfo, profile: &Profile) -> u32 {
    profile.limit(Attribute::MaxSharedMemoryPerBlockOptin).saturating_sub(info.static_shared_bytes)
}
