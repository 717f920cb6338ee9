//! Passes words between the lanes of a warp. The first source is always the member mask.

use ir::{WARP, WarpReduction, Words, bits};
use passes::Slot;

use super::context::{Context, Flow, Warp};
use super::program::{Handler, Instruction};
use super::simd::{Isa, Portable, VectorHandler, Wide};
use crate::lanes::Lane;

const MOST_SOURCES: usize = 3;
const MOST_RESULTS: usize = 2;

#[derive(Clone, Copy)]
pub enum Exchange {
    /// The lanes only wait for each other.
    Nothing,
    /// Gives each lane the second source of the lane that its third names. What a lane that takes no part supplies is
    /// undefined; here it is zero.
    Permute,
    /// Gives each lane those of its members whose second source is not zero, and all its members that are here.
    Ballot,
    Match,
    Reduce(WarpReduction),
}

impl Exchange {
    /// Returns the handler of an instruction with that many sources, for warps where all the members are active.
    pub(crate) fn handler(self, sources: usize) -> Box<dyn Handler> {
        // Each kind has a loop of its own, in which the compiler knows the kind.
        match self {
            Self::Nothing => Box::new(Wide(Meeting(|| Self::Nothing, sources))),
            Self::Permute => Box::new(Wide(Meeting(|| Self::Permute, sources))),
            Self::Ballot => Box::new(Wide(Meeting(|| Self::Ballot, sources))),
            Self::Match => Box::new(Wide(Meeting(|| Self::Match, sources))),
            Self::Reduce(reduction) => Box::new(Wide(Meeting(move || Self::Reduce(reduction), sources))),
        }
    }

    /// Does as [`Self::apply`] does, on any CPU.
    pub fn results(self, sources: &[Words], lanes: u32) -> [Words; MOST_RESULTS] {
        let mut results = [[0; WARP]; MOST_RESULTS];
        // SAFETY: every CPU has it.
        unsafe { self.apply::<Portable>(&sources.iter().collect::<Vec<_>>(), lanes, &mut results) };
        results
    }

    /// Fills the results from the sources of the lanes in the mask.
    ///
    /// # Safety
    /// The CPU has `I`.
    #[inline(always)]
    unsafe fn apply<I: Isa>(self, sources: &[&Words], lanes: u32, results: &mut [Words; MOST_RESULTS]) {
        match self {
            Self::Nothing => {}
            Self::Permute => {
                let mut values = *sources[1];
                bits(!lanes).for_each(|lane| values[lane] = 0);
                // SAFETY: the caller's promise.
                unsafe { I::permute(&values, sources[2], &mut results[0]) };
            }
            Self::Ballot => {
                let mut votes = [0; WARP];
                for (vote, &value) in votes.iter_mut().zip(sources[1]) {
                    *vote = (value != 0).raw();
                }
                // SAFETY: the caller's promise.
                let set = unsafe { I::pack(&votes) };
                for (lane, members) in sources[0].iter().enumerate() {
                    (results[0][lane], results[1][lane]) = (members & lanes & set, members & lanes);
                }
            }
            Self::Match => semantics::warp::matches(sources, lanes, results),
            Self::Reduce(reduction) => semantics::warp::reduce(reduction, sources, lanes, results),
        }
    }
}

/// Holds a function that gives the exchange, and the number of sources.
struct Meeting<F>(F, usize);

impl<F: Fn() -> Exchange + Send + Sync> VectorHandler for Meeting<F> {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        let ((sources, targets), registers) = (instruction.operands.split_at(self.1), context.registers);
        let slots: [Slot; MOST_SOURCES] = std::array::from_fn(|index| sources[index.min(sources.len() - 1)]);
        let mut results = [[0; WARP]; MOST_RESULTS];
        for warp in warps {
            // SAFETY: all operands are words, and the references are gone before any is written.
            unsafe {
                let words = |index: usize| &*registers.at(slots[index], warp).cast::<Words>();
                self.0().apply::<I>(
                    &[words(0), words(1), words(2)][..sources.len()],
                    warp.lanes,
                    &mut results,
                );
                for (&slot, values) in targets.iter().zip(&results) {
                    u32::copy::<I>(registers.at(slot, warp), values, warp.lanes);
                }
            }
        }
        Ok(())
    }
}
