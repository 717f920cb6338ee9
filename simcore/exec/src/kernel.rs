//! A kernel that is ready to be launched, and what it needs of the module that it belongs to.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ir::{Location, Origin};
use launch::KernelInfo;

use crate::Program;

/// Each counter has the threads that reached it, and those of them whose predicate was set.
pub type CoverageCounters = Arc<[[AtomicU64; 2]]>;

/// A program that was assembled from verified IR, and that nothing can change.
pub struct Executable(Program);

impl Executable {
    /// # Panics
    /// If the IR does not pass its verifier.
    pub fn new(kernel: ir::Kernel) -> passes::Result<Self> {
        kernel.verify().unwrap_or_else(|error| panic!("{}: {error}", kernel.name));
        crate::assemble::assemble(kernel).map(Self)
    }
}

impl Deref for Executable {
    type Target = Program;

    #[inline(always)]
    fn deref(&self) -> &Program {
        &self.0
    }
}

pub struct Kernel {
    pub info: KernelInfo,
    pub program: Executable,
    pub module: Box<dyn Module>,
    /// What [`ir::Op::Cover`] counts in.
    pub counters: CoverageCounters,
    /// The reasons that [`ir::Op::Unsupported`] names.
    pub unsupported: Vec<String>,
    /// How long it took to make from its PTX.
    pub lowering: std::time::Duration,
}

/// It also keeps alive the variables whose addresses are constants in the program.
pub trait Module: Send + Sync {
    fn locate(&self, origin: Origin) -> Location;

    /// The opcode of a PTX instruction, with its modifiers.
    fn opcode(&self, origin: Origin) -> &str;

    /// The kernel that has this code address, or why it cannot be run.
    fn kernel_at(&self, address: u64) -> Option<Result<Callee, String>>;
}

/// A kernel that another launches.
pub struct Callee {
    pub info: KernelInfo,
    /// The device gets it back in a [`crate::Child`].
    pub handle: Arc<dyn Any + Send + Sync>,
}
