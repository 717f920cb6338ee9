//! Decides whether a device accepts a launch.

use std::fmt;

use profile::Attribute;

use crate::{Dim3, Footprint, Gpu, KernelInfo, Launch};

/// The reason that a launch is refused. It displays as a clause about the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Grid {
        most: Dim3,
    },
    Block {
        most: Dim3,
    },
    Threads {
        most: u32,
    },
    RequiredBlock(Dim3),
    SharedMemory {
        asked: u32,
        most: u32,
    },
    /// The grid is no whole number of clusters, or the kernel or the GPU does not allow their size.
    Cluster,
    /// A cooperative launch has more blocks than the GPU holds at once.
    Cooperative {
        most: u32,
    },
    /// The block has too many threads for their registers.
    Registers {
        each: u32,
        most_threads: u32,
    },
    /// The block is legal, but one multiprocessor cannot hold it.
    Resources,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Grid { most } => write!(f, "a grid must be from (1,1,1) to {most}"),
            Self::Block { most } => write!(f, "a block must be from (1,1,1) to {most}"),
            Self::Threads { most } => write!(f, "a block of this kernel can have at most {most} threads"),
            Self::RequiredBlock(block) => write!(f, "the kernel requires blocks of {block}"),
            Self::SharedMemory { asked, most } => write!(
                f,
                "it asks for {asked} bytes of dynamic shared memory, and the kernel's limit is {most} \
                 (cudaFuncAttributeMaxDynamicSharedMemorySize)"
            ),
            Self::Cluster => f.write_str(
                "its clusters must divide the grid, and have a size that the kernel and the GPU allow",
            ),
            Self::Cooperative { most } => {
                write!(f, "a cooperative launch of such blocks can have at most {most}")
            }
            Self::Registers { each, most_threads } => write!(
                f,
                "with {each} registers for each thread, a block can have {most_threads} threads; __launch_bounds__ makes \
                 the compiler use fewer"
            ),
            Self::Resources => f.write_str("a block needs more shared memory than a multiprocessor has"),
        }
    }
}

impl Gpu<'_> {
    /// Checks a launch, and gives the number of its blocks that the device holds at once.
    pub fn admit(&self, kernel: &KernelInfo, footprint: &Footprint, launch: &Launch) -> Result<u32, Refusal> {
        use Attribute::*;
        let limits = |x, y, z| Dim3::new(self.limit(x), self.limit(y), self.limit(z));
        let most = limits(MaxGridDimX, MaxGridDimY, MaxGridDimZ);
        if !fits(launch.grid, most) {
            return Err(Refusal::Grid { most });
        }
        let most = limits(MaxBlockDimX, MaxBlockDimY, MaxBlockDimZ);
        if !fits(launch.block, most) {
            return Err(Refusal::Block { most });
        }
        if let Some(required) = kernel.required_block.filter(|&required| required != launch.block) {
            return Err(Refusal::RequiredBlock(required));
        }
        let most = self.limit(MaxThreadsPerBlock).min(kernel.max_threads.unwrap_or(u32::MAX));
        if launch.block.volume() > most.into() {
            return Err(Refusal::Threads { most });
        }
        let (asked, most) = (launch.dynamic_shared_bytes, footprint.max_dynamic_shared_bytes);
        if asked > most {
            return Err(Refusal::SharedMemory { asked, most });
        }
        self.check_cluster(kernel, footprint, launch.cluster)?;
        if launch.grid.zip(launch.cluster_shape(), |blocks, each| blocks % each) != Dim3::default() {
            return Err(Refusal::Cluster);
        }
        match self.occupancy(footprint, launch.block.volume() as u32, asked.into())
            * self.limit(MultiprocessorCount)
        {
            0 if launch.block.volume() > footprint.max_threads.into() => {
                Err(Refusal::Registers { each: footprint.registers, most_threads: footprint.max_threads })
            }
            0 => Err(Refusal::Resources),
            most if launch.cooperative && launch.grid.volume() > most.into() => {
                Err(Refusal::Cooperative { most })
            }
            blocks => Ok(blocks),
        }
    }

    /// Returns the most blocks that a cluster of the kernel can have.
    pub fn most_cluster_blocks(&self, kernel: &KernelInfo, footprint: &Footprint) -> u32 {
        let most = match self.architecture() {
            _ if self.limit(Attribute::ClusterLaunch) == 0 => 1,
            90..120 if footprint.large_clusters => 16,
            _ => 8,
        };
        kernel.cluster.most_blocks.map_or(most, |declared| declared.min(most))
    }

    pub fn check_cluster(
        &self,
        kernel: &KernelInfo,
        footprint: &Footprint,
        cluster: Option<Dim3>,
    ) -> Result<(), Refusal> {
        let most = self.most_cluster_blocks(kernel, footprint).into();
        let allowed = |shape: Dim3| {
            (1..=most).contains(&shape.volume()) && footprint.cluster.is_none_or(|required| required == shape)
        };
        if cluster.map_or(!kernel.cluster.explicit, allowed) { Ok(()) } else { Err(Refusal::Cluster) }
    }
}

fn fits(size: Dim3, most: Dim3) -> bool {
    (1..=most.x).contains(&size.x) && (1..=most.y).contains(&size.y) && (1..=most.z).contains(&size.z)
}
