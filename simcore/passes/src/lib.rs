//! The passes that take a kernel from its lowering to what the engines run.
//!
//! They improve it for an interpreter, where each instruction saved is a pass over all lanes saved. Only the fusion of
//! multiplies changes a result, and it does so as ptxas does. The files in `tests/cases` show each pass at work.

#![forbid(unsafe_code)]

mod allocate;
mod calls;
mod forward;
mod fuse;
mod hazards;
mod hoist;
mod liveness;
mod order;
mod prune;
mod rename;
mod stack;
mod unset;

pub use allocate::{Layout, Slot, SlotRange, Slots, allocate};
pub use calls::{CallGraph, declared_local_bytes};
use ir::{Kernel, Reg, Registers};
pub use unset::mark_unset;

/// Why a kernel cannot be run.
#[derive(Clone, Debug)]
pub enum Error {
    /// It is over one of the simulator's own limits.
    TooLarge(String),
    /// It and what it calls need more than [`ir::MAX_LOCAL_BYTES`].
    LocalMemory,
}

pub type Result<T = ()> = std::result::Result<T, Error>;
pub type Pass = fn(&mut Kernel) -> Result;

/// The passes, by name and in order. Each takes valid IR to valid IR.
pub const PIPELINE: [(&str, Pass); 9] = [
    ("order", order::run),
    ("hazards", hazards::run),
    ("stack", stack::lay_out),
    ("rename", rename::run),
    ("fuse", fuse::run),
    ("hoist", hoist::run),
    ("forward", forward::run),
    ("prune", prune::run),
    ("spill", stack::spill),
];

pub fn run(kernel: &mut Kernel) -> Result {
    PIPELINE.iter().try_for_each(|(_, pass)| pass(kernel))
}

/// How often each register comes.
fn count(registers: &Registers, all: impl Iterator<Item = Reg>) -> Vec<u32> {
    let mut counts = vec![0; registers.count()];
    all.for_each(|reg| counts[reg.index()] += 1);
    counts
}

/// The blocks of all functions.
fn blocks_of(functions: &mut [ir::Function]) -> Vec<&mut ir::Block> {
    functions.iter_mut().flat_map(|function| &mut function.blocks).collect()
}
