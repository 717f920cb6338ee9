//! Gives an observer the footprint of each access that compiled code is about to make.

use exec::observe::{Footprint, Indexes};
use exec::{Instruction, Observer, RegisterFile, Simd, Warp};
use ir::{Access, Words};

use crate::runtime::Workspace;
use crate::shape::Lanes;

/// The addresses of an affine access. Compiled code passes a base and, if they are indexed, the first lane's index.
pub struct Addresses {
    /// The lanes' indexes, less the lowest, and how far that is below the first lane's.
    indexes: Words,
    lowest: i64,
    highest: u32,
    scale: u32,
    is_signed: Option<bool>,
    /// It is that of the whole warp.
    whole: Footprint,
}

impl Addresses {
    /// Gives `None` if the lanes are misaligned or far apart.
    pub fn affine(offsets: &Lanes, is_signed: Option<bool>, scale: u64, access: Access) -> Option<Self> {
        let (lowest, scale) = (*offsets.iter().min()?, scale.try_into().ok()?);
        let highest = offsets.iter().max()?.checked_sub(lowest)?.try_into().ok()?;
        let (indexes, mut whole) = (offsets.map(|offset| (offset - lowest) as u32), Footprint::default());
        // SAFETY: every CPU has the portable instructions.
        unsafe {
            whole.of_indexes(
                Simd::Portable,
                &Indexes { base: 0, indexes: &indexes, bias: 0, scale },
                u32::MAX,
                access.size() as u32,
            )
        }?;
        Some(Self { indexes, lowest, highest, scale, is_signed, whole })
    }
}

pub struct Watched {
    /// It has its first two operands in the workspace, unless its addresses are affine.
    pub instruction: Instruction,
    pub addresses: Option<Addresses>,
}

impl Watched {
    /// Returns whether the observer lets the access pass.
    ///
    /// # Safety
    /// Compiled code has put the addresses in the workspace, and the CPU has `simd`.
    #[inline(always)]
    pub unsafe fn passes(
        &self,
        workspace: &mut Workspace,
        warp: &Warp,
        simd: Simd,
        observer: &mut dyn Observer,
    ) -> bool {
        let (Self { instruction, addresses }, footprint) = (self, &mut workspace.footprint);
        let (bytes, lanes) = (instruction.access.size() as u32, warp.lanes);
        let Some(addresses @ &Addresses { ref whole, scale, .. }) = addresses.as_ref() else {
            let registers = RegisterFile(workspace.operands.as_mut_ptr().cast());
            // SAFETY: the caller's promise.
            let start = unsafe { footprint.of_access(simd, instruction, registers, warp) };
            return start.is_some_and(|start| observer.passes(instruction, warp, start, footprint));
        };
        // SAFETY: the line has room for two scalars.
        let [base, first] = unsafe { workspace.addresses.as_ptr().cast::<[u64; 2]>().read() };
        // A signed index is moved up, so that it wraps around where an unsigned one does.
        let bias = if addresses.is_signed == Some(true) { 1 << 31 } else { 0 };
        let lowest = addresses.is_signed.map_or(0, |_| i64::from(first as u32 ^ bias)) + addresses.lowest;
        let at = |index: i64| base.wrapping_add_signed((index - i64::from(bias)).wrapping_mul(scale.into()));
        let wraps =
            addresses.is_signed.is_some() && !(0..=i64::from(u32::MAX - addresses.highest)).contains(&lowest);
        let (start, (skipped, count)) = (at(lowest), (lanes.trailing_zeros(), lanes.count_ones()));
        let start = if wraps {
            let indexes = Indexes { base: at(0), indexes: &addresses.indexes, bias: lowest as u32, scale };
            // SAFETY: the caller's promise.
            unsafe { footprint.of_indexes(simd, &indexes, lanes, bytes) }
        } else if start & u64::from(bytes - 1) != 0 {
            None
        } else if lanes == u32::MAX || whole.span == bytes {
            return observer.passes(instruction, warp, start, whole);
        } else if whole.is_adjacent && (lanes >> skipped).trailing_ones() == count {
            (footprint.span, footprint.is_adjacent, footprint.is_dense) = (count * bytes, true, true);
            Some(start.wrapping_add((skipped * bytes).into()))
        } else {
            // SAFETY: the caller's promise.
            unsafe {
                footprint.of_indexes(
                    simd,
                    &Indexes { base: start, indexes: &addresses.indexes, bias: 0, scale },
                    lanes,
                    bytes,
                )
            }
        };
        start.is_some_and(|start| observer.passes(instruction, warp, start, footprint))
    }
}
