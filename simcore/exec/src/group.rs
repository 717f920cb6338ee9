//! Where the lanes of up to eight warps are: waiting to run at a basic block, parked, or asleep.

use std::ops::{BitAnd, BitOr, Not};

use ir::{BlockId, bits};
use wide::i32x8;

use super::context::Warp;

/// The warps that share each dispatch. More would push registers out of the first-level cache.
pub const GROUP: usize = 8;

/// A set of a group's lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(align(32))]
pub struct Mask(pub [u32; GROUP]);

impl Mask {
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.warps() == 0
    }

    /// A bit for each warp that has lanes.
    #[inline(always)]
    pub fn warps(self) -> u32 {
        self.vector().simd_eq(i32x8::ZERO).to_bitmask() ^ ((1 << GROUP) - 1)
    }

    /// All the lanes of the warps that have one in this set.
    #[inline(always)]
    pub fn whole_warps(self) -> Self {
        Self(bytemuck::cast(!self.vector().simd_eq(i32x8::ZERO)))
    }

    #[inline]
    pub fn of_warp(warp: usize, lanes: u32) -> Self {
        let mut mask = Self::default();
        mask.0[warp % GROUP] = lanes;
        mask
    }

    /// Left to itself, the compiler moves the array in uneven pieces, which stalls the next read.
    #[inline(always)]
    fn vector(self) -> i32x8 {
        bytemuck::cast(self.0)
    }
}

impl BitAnd for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(bytemuck::cast(self.vector() & other.vector()))
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(bytemuck::cast(self.vector() | other.vector()))
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(bytemuck::cast(!self.vector()))
    }
}

/// The warps that have lanes in a mask, as handlers take them.
#[derive(Clone, Default)]
pub struct Active {
    warps: [Warp; GROUP],
    count: usize,
}

impl Active {
    #[inline(always)]
    pub fn set(&mut self, lanes: &Mask, warp: impl Fn(usize, u32) -> Warp) {
        self.count = 0;
        for index in bits(lanes.warps()) {
            self.push(warp(index, lanes.0[index % GROUP]));
        }
    }

    #[inline(always)]
    pub fn push(&mut self, warp: Warp) {
        self.warps[self.count % GROUP] = warp;
        self.count += usize::from(warp.lanes != 0);
    }

    #[inline(always)]
    pub fn warps(&self) -> &[Warp] {
        &self.warps[..self.count.min(GROUP)]
    }
}

/// Lanes by the basic block that they are at, from the highest block to the lowest. No mask is empty.
#[derive(Default)]
pub struct Positions {
    blocks: Vec<BlockId>,
    /// They are apart, since copying a padded pair stalls the next read of its mask.
    masks: Vec<Mask>,
}

impl Positions {
    #[inline(always)]
    pub fn add(&mut self, block: BlockId, lanes: Mask) {
        if lanes.is_empty() {
            return;
        }
        let above = self.blocks.iter().rposition(|&other| other >= block);
        if let Some(index) = above.filter(|&index| self.blocks[index] == block) {
            self.masks[index] = self.masks[index] | lanes;
            return;
        }
        self.blocks.push(block);
        self.masks.push(lanes);
        // Few are lower, and `insert` would call `memmove`.
        for index in (above.map_or(0, |index| index + 1)..self.blocks.len() - 1).rev() {
            self.blocks.swap(index, index + 1);
            (self.masks[index + 1], self.masks[index]) = (self.masks[index], lanes);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.blocks.clear();
        self.masks.clear();
    }

    #[inline(always)]
    pub fn lowest(&self) -> Option<BlockId> {
        self.blocks.last().copied()
    }

    /// It must not be empty. An `Option` of the pair would be copied in uneven pieces.
    #[inline(always)]
    pub fn pop_lowest(&mut self) -> (BlockId, Mask) {
        (self.blocks.pop().expect("it is not empty"), self.masks.pop().expect("each block has one"))
    }

    /// The lowest block that has some of these lanes.
    #[inline(always)]
    pub fn lowest_of(&self, lanes: Mask) -> Option<BlockId> {
        self.iter().rev().find(|&(_, here)| !(here & lanes).is_empty()).map(|(block, _)| block)
    }

    /// Takes these lanes from the lowest block that has some of them.
    #[inline(always)]
    pub fn pop_lowest_of(&mut self, lanes: Mask) -> Option<(BlockId, Mask)> {
        let index = self.masks.iter().rposition(|&here| !(here & lanes).is_empty())?;
        let (block, here) = (self.blocks[index], self.masks[index]);
        self.masks[index] = here & !lanes;
        if self.masks[index].is_empty() && index + 1 == self.masks.len() {
            self.pop_lowest();
        } else if self.masks[index].is_empty() {
            self.blocks.remove(index);
            self.masks.remove(index);
        }
        Some((block, here & lanes))
    }

    /// Removes these lanes, and tells `removed` where they were.
    pub fn remove(&mut self, lanes: Mask, mut removed: impl FnMut(BlockId, Mask)) {
        let mut kept = 0;
        for index in 0..self.blocks.len() {
            let (block, here) = (self.blocks[index], self.masks[index]);
            if !(here & lanes).is_empty() {
                removed(block, here & lanes);
            }
            (self.blocks[kept], self.masks[kept]) = (block, here & !lanes);
            kept += usize::from(!(here & !lanes).is_empty());
        }
        self.blocks.truncate(kept);
        self.masks.truncate(kept);
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (BlockId, Mask)> + Clone {
        self.blocks.iter().copied().zip(self.masks.iter().copied())
    }

    #[inline]
    pub fn lanes(&self) -> Mask {
        self.iter().fold(Mask::default(), |all, (_, lanes)| all | lanes)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }
}

/// What a loop polled, as seen from its back edge.
#[derive(Clone, Copy, Default)]
pub struct PollHistory {
    /// The block's running sum of polls at the last pass.
    pub sum: u64,
    /// What the last iteration added to it.
    pub added: u64,
    /// How many iterations in a row have added the same.
    pub repeats: u32,
    /// The block's count of preemptions at the last pass.
    pub preemptions: u32,
}

#[derive(Default)]
pub struct Group {
    /// The lanes that exist, and their warps.
    pub threads: Mask,
    pub everyone: Active,
    /// Those that have not exited.
    pub live: Mask,
    pub runnable: Positions,
    /// At the blocks whose last instruction they wait at.
    pub parked: Positions,
    /// Runnable, but set aside until the others have had their turn.
    pub asleep: Positions,
    /// One for each loop, if the program polls. Where warps run one at a time, each has its own.
    pub histories: Vec<PollHistory>,
    /// The lanes that were running when the last time slices ended, and for how many slices in a row.
    pub preempted: (Mask, u32),
    /// The lanes of the warp that is running ahead of the others, if one is.
    pub leader: Option<Mask>,
    /// How many time slices have ended since it started to.
    pub leader_slices: u32,
    /// For each warp that has left compiled code inside a basic block, how many of that block's instructions it has run.
    pub left_at: [Option<u32>; GROUP],
}

impl Group {
    #[inline]
    pub fn wake(&mut self) {
        while !self.asleep.is_empty() {
            let (block, lanes) = self.asleep.pop_lowest();
            self.runnable.add(block, lanes);
        }
    }

    pub fn put_to_sleep(&mut self, lanes: Mask) {
        self.runnable.remove(lanes, |block, lanes| self.asleep.add(block, lanes));
    }
}
