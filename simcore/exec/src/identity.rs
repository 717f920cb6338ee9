//! Which block of its launch a thread block is, and the uniform registers that follow from that.

use ir::{Axis, Class, Input, RANK_SHIFT, Special, WARP};
use launch::Dim3;
use passes::Slot;

use super::context::{Context, Environment, RegisterFile, Warp};
use super::program::Prologue;
use super::schedule::execute;
use super::simd::Isa;

#[derive(Clone, Copy, Default)]
pub struct Identity {
    /// It is the block's number in its cluster.
    pub rank: u32,
    within: Dim3,
    /// Where its shared addresses start.
    pub shared_base: u32,
    /// It is the block's number in the grid.
    pub index: u64,
    cluster: Dim3,
    pub position: Dim3,
}

impl Identity {
    pub fn new(rank: u32, environment: &Environment) -> Self {
        let within = environment.launch.cluster_shape().position(rank.into());
        let shared_base = if environment.kernel.program.clustered { rank << RANK_SHIFT } else { 0 };
        Self { rank, within, shared_base, ..Self::default() }
    }

    /// Moves to the cluster of that index and position.
    pub fn join(&mut self, index: u64, cluster: Dim3, environment: &Environment) {
        (self.index, self.cluster, self.position) = (index, cluster, cluster);
        if let Some(shape) = environment.launch.cluster {
            self.index = index.wrapping_mul(shape.volume()).wrapping_add(self.rank.into());
            self.position = cluster.zip(shape, |a, b| a * b).zip(self.within, |a, b| a + b);
        }
    }

    /// Becomes the next block of a launch without clusters.
    #[inline(always)]
    pub fn advance(&mut self, environment: &Environment) {
        let position = environment.clusters.successor(self.position);
        (self.index, self.cluster, self.position) = (self.index + 1, position, position);
    }

    /// # Safety
    /// The CPU has `I`, and the context is laid out for the prologue's program.
    #[inline(always)]
    pub unsafe fn run_prologue<I: Isa>(&self, prologue: &Prologue, context: &mut Context<'_>) {
        for &(slot, class, input) in &prologue.inputs {
            // SAFETY: the slot has that class.
            unsafe { fill(context.registers, slot, class, self.uniform_input(input, context.environment)) };
        }
        let warp = [Warp { lanes: u32::MAX, ..Warp::default() }];
        // SAFETY: the caller's promise.
        let done = unsafe { execute::<I>(&prologue.instructions, context, &warp) };
        debug_assert!(done.is_ok(), "a prologue is pure");
    }

    #[inline(always)]
    fn uniform_input(&self, input: Input, environment: &Environment) -> u64 {
        let Environment { kernel, launch, machine, .. } = environment;
        let special = match input {
            Input::Constant(bits) => return bits,
            Input::Shared(offset) => return (self.shared_base + offset).into(),
            Input::Param { offset, bytes, signed } => {
                let bytes = &launch.params[offset as usize..][..bytes.into()];
                let sign = if signed && bytes[bytes.len() - 1] >= 0x80 { u64::MAX } else { 0 };
                return bytes.iter().rev().fold(sign, |value, &byte| value << 8 | u64::from(byte));
            }
            Input::Special(special) => special,
        };
        match special {
            Special::Ntid(axis) => along(launch.block, axis).into(),
            Special::Ctaid(axis) => along(self.position, axis).into(),
            Special::Nctaid(axis) => along(launch.grid, axis).into(),
            Special::SmId => self.index % u64::from(machine.multiprocessors.max(1)),
            Special::NsmId => machine.multiprocessors.into(),
            Special::GridId => machine.grid_id,
            Special::Workspace => environment.workspace,
            Special::ClusterId(axis) => along(self.cluster, axis).into(),
            Special::NclusterId(axis) => along(environment.clusters, axis).into(),
            Special::ClusterCtaid(axis) => along(self.within, axis).into(),
            Special::ClusterNctaid(axis) => along(launch.cluster_shape(), axis).into(),
            Special::ClusterRank => self.rank.into(),
            Special::ClusterBlocks => launch.cluster_shape().volume(),
            Special::IsExplicitCluster => launch.cluster.is_some().into(),
            Special::DynamicSharedStart => (self.shared_base + kernel.program.shared_bytes).into(),
            Special::DynamicSharedBytes => launch.dynamic_shared_bytes.into(),
            Special::TotalSharedBytes => {
                let bytes =
                    u64::from(kernel.info.static_shared_bytes) + u64::from(launch.dynamic_shared_bytes);
                bytes.next_multiple_of(if machine.architecture < 80 { 256 } else { 128 })
            }
            Special::Tid(_) | Special::LaneId | Special::WarpId => unreachable!("{special:?} is not uniform"),
        }
    }
}

#[inline]
pub fn along(dim: Dim3, axis: Axis) -> u32 {
    [dim.x, dim.y, dim.z][axis as usize]
}

/// Sets every lane of a uniform register of that class.
#[inline(always)]
unsafe fn fill(registers: RegisterFile, slot: Slot, class: Class, bits: u64) {
    let register = registers.at(slot, &Warp::default());
    // SAFETY: the caller's promise.
    unsafe {
        match class {
            Class::Predicate => register.cast::<u32>().write(if bits == 0 { 0 } else { u32::MAX }),
            Class::Word => register.cast::<[u32; WARP]>().write([bits as u32; WARP]),
            Class::Double => register.cast::<[u64; WARP]>().write([bits; WARP]),
        }
    }
}
