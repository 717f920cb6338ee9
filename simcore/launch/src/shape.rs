//! Defines the shape of a launch, and what the device tells a running kernel about itself.

use std::fmt;

/// The size of a grid or block, or a position in one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Dim3 {
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    #[inline]
    pub fn volume(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(u64::from(self.z))
    }

    pub fn zip(self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        Self::new(combine(self.x, other.x), combine(self.y, other.y), combine(self.z, other.z))
    }

    /// Returns the position of the `index`th element, with `x` varying fastest.
    pub fn position(self, index: u64) -> Self {
        let (width, height) = (u64::from(self.x), u64::from(self.y));
        let row = index / width;
        Self::new((index % width) as u32, (row % height) as u32, (row / height) as u32)
    }

    /// Returns the inverse of [`Self::position`].
    #[inline]
    pub fn index_of(self, at: Self) -> u64 {
        (u64::from(at.z) * u64::from(self.y) + u64::from(at.y)) * u64::from(self.x) + u64::from(at.x)
    }

    /// Returns the position after `at`, without dividing.
    #[inline]
    pub fn successor(self, at: Self) -> Self {
        if at.x + 1 < self.x {
            Self { x: at.x + 1, ..at }
        } else if at.y + 1 < self.y {
            Self::new(0, at.y + 1, at.z)
        } else {
            Self::new(0, 0, at.z + 1)
        }
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{},{})", self.x, self.y, self.z)
    }
}

/// One launch of a kernel. The device validates it against its limits before it runs.
#[derive(Clone, Debug)]
pub struct Launch {
    pub grid: Dim3,
    pub block: Dim3,
    /// The size of a cluster in blocks, if the launch or the kernel asks for clusters.
    pub cluster: Option<Dim3>,
    /// Whether all its blocks run at once, and can synchronize.
    pub cooperative: bool,
    /// Whether a GPU may start it before the kernel that precedes it in its stream has ended (programmatic dependent launch).
    pub starts_early: bool,
    pub dynamic_shared_bytes: u32,
    /// The arguments, laid out as the kernel's signature says.
    pub params: Vec<u8>,
}

impl Launch {
    #[inline]
    pub fn cluster_shape(&self) -> Dim3 {
        self.cluster.unwrap_or(Dim3::new(1, 1, 1))
    }
}

/// The facts about a device and context that decide how a launch behaves.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The compute capability: 90 for 9.0.
    pub architecture: u32,
    pub multiprocessors: u32,
    /// How many blocks of this launch the GPU holds at once. Blocks can wait only for those.
    pub resident_blocks: u32,
    /// Bytes of stack for each thread's recursion (`CU_LIMIT_STACK_SIZE`).
    pub stack_bytes: u32,
    /// Bytes of `printf` output kept for the launch (`CU_LIMIT_PRINTF_FIFO_SIZE`).
    pub printf_bytes: usize,
    /// Bytes that device `malloc` may hand out in the context (`CU_LIMIT_MALLOC_HEAP_SIZE`).
    pub heap_bytes: u64,
    pub clock_khz: u32,
    /// The launch's number in its context (`%gridid`).
    pub grid_id: u64,
    /// The seed shifts the order of warps (`--seed`).
    pub seed: u64,
    /// How many host threads may work on the launch.
    pub host_threads: usize,
}
