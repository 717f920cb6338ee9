//! Warps, and the fields of the operations at which threads meet.

use crate::{AtomicOperation, Extremum, Type};

/// The threads of a warp.
pub const WARP: usize = 32;

/// One 32-bit register of a warp.
pub type Words = [u32; WARP];

/// The positions of a mask's set bits, lowest first.
#[inline(always)]
pub fn bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        (mask != 0).then(|| {
            let position = mask.trailing_zeros() as usize;
            mask &= mask - 1;
            position
        })
    })
}

keywords! {
    enum Shuffle { Up "up", Down "down", Butterfly "bfly", Index "idx" }

    enum BarrierKind {
        Sync "sync",
        Arrive "arrive",
        /// It also has a last source, 0 or 1, and two results: how many threads gave 1, and how many took part.
        Count "count",
        /// This and the next are the two halves of `barrier.cluster`, whose sources mean nothing.
        ClusterArrive "cluster_arrive",
        ClusterWait "cluster_wait",
        /// The four warps of a warpgroup meet. Its sources mean nothing.
        Warpgroup "warpgroup",
    }
}

records! {
    /// A barrier, whose sources are its number and a count of threads, which is 0 for the whole block.
    struct Barrier {
        kind: BarrierKind,
        /// Whether it is known to be a [`BarrierKind::Sync`] of the whole block, with a valid number.
        plain: bool,
        /// Whether all threads must be at the same instruction.
        aligned: bool,
    }

    /// The function of `redux.sync`.
    struct WarpReduction {
        operation: AtomicOperation,
        ty: Type,
        abs: bool,
        nan_wins: bool,
    }
}

impl WarpReduction {
    pub fn is_valid(self) -> bool {
        use AtomicOperation::{Add, And, Max, Min, Or, Xor};
        let is_plain = !self.abs && !self.nan_wins;
        match (self.operation, self.ty) {
            (Add | Min | Max, Type::U32 | Type::S32) | (And | Or | Xor, Type::B32) => is_plain,
            (operation, ty) => matches!(operation, Min | Max) && ty == Type::F32,
        }
    }

    /// The function for floats.
    pub fn extremum(self) -> Extremum {
        Extremum { nan_wins: self.nan_wins, ..Extremum::plain(self.operation == AtomicOperation::Max) }
    }
}
