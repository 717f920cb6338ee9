//! What a worker is doing, in a word that a sampling profiler on another thread can read.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ir::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::FromRepr)]
#[repr(u8)]
pub enum Phase {
    /// It starts blocks, and chooses the lanes that run next.
    Scheduling,
    /// The interpreter runs an instruction.
    Interpreted,
    Compiling,
    Compiled,
    /// Compiled code has called the interpreter's handler of an instruction.
    CalledOut,
    /// The guard of a compiled access has failed.
    SlowPath,
}

/// It has a cache line of its own, since its worker writes it all the time.
#[derive(Default)]
#[repr(align(64))]
pub struct Activity(AtomicU64);

impl Activity {
    #[inline(always)]
    pub fn enter(&self, phase: Phase) {
        self.enter_at(phase, Origin(0));
    }

    #[inline(always)]
    pub fn enter_at(&self, phase: Phase, origin: Origin) {
        self.0.store((phase as u64) << 32 | u64::from(origin.0), Relaxed);
    }

    /// Gives the phase, and the instruction if that phase has one.
    pub fn get(&self) -> (Phase, Option<Origin>) {
        let word = self.0.load(Relaxed);
        let phase = Phase::from_repr((word >> 32) as u8).expect("only phases are stored");
        let has_instruction = matches!(phase, Phase::Interpreted | Phase::CalledOut | Phase::SlowPath);
        (phase, has_instruction.then_some(Origin(word as u32)))
    }
}
