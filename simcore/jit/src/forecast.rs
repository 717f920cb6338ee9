//! What is expected of an access: which memory it goes to, and how its lanes lie there.
//!
//! A forecast only chooses the code. Guards check it each time, and a wrong one costs only speed.

use exec::{AnyAddressing, Context, Program, Warp};
use ir::{PARAM_WINDOW, SHARED_WINDOW, Space, WARP, bits, is_in, is_local};

use crate::instruction::{Form, Instruction};

/// The furthest that a pattern's lanes lie from its first.
const WIDEST_PATTERN: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Global or constant.
    Device,
    Shared,
    Local,
    Params,
}

impl Memory {
    pub fn of(space: Space, address: u64) -> Self {
        if is_local(space, address) {
            Self::Local
        } else if matches!(space, Space::Shared | Space::Generic) && is_in(SHARED_WINDOW, address) {
            Self::Shared
        } else if is_in(PARAM_WINDOW, address) {
            Self::Params
        } else {
            Self::Device
        }
    }
}

/// The distance in bytes of each lane's address from the chunk's first.
pub type Pattern = [i32; WARP];

pub const EQUAL: Pattern = [0; WARP];

#[derive(Clone, Default)]
pub enum Forecast {
    #[default]
    Unseen,
    Seen(Expectation),
    /// It is left to the interpreter.
    Erratic,
}

#[derive(Clone)]
pub struct Expectation {
    pub memory: Memory,
    /// Those that fit all that was seen, the best first. With none, the lanes are scattered.
    pub patterns: Vec<Pattern>,
    /// For local memory.
    pub byte_in_word: u8,
}

/// How a region is run.
#[derive(Clone, Copy)]
pub struct Chunking {
    /// Of a chunk, and of each of its parts.
    pub lanes: usize,
    pub part_lanes: usize,
    /// Whether warps may lack lanes.
    pub is_masked: bool,
}

impl Chunking {
    /// With chunks of one part, and of a whole warp.
    pub fn choices(part_lanes: usize, is_masked: bool) -> [Self; 2] {
        [part_lanes, WARP].map(|lanes| Self { lanes, part_lanes, is_masked })
    }

    /// Whether neighbours within each part are that many bytes apart.
    pub fn has_stride(self, pattern: &Pattern, stride: usize) -> bool {
        let mut parts = pattern[..self.lanes].chunks(self.part_lanes);
        parts.all(|part| part.windows(2).all(|pair| pair[1] - pair[0] == stride as i32))
    }
}

impl Expectation {
    fn new(instruction: &Instruction, chunking: Chunking, memory: Memory, others: &[Pattern]) -> Self {
        let (access, is_store) = (instruction.access, instruction.form != Form::Load);
        let is_masked = chunking.is_masked || instruction.guard.is_some();
        let adjacent =
            std::array::from_fn(|lane| if lane < chunking.lanes { (lane * access.size()) as i32 } else { 0 });
        let mut patterns =
            if memory == Memory::Local { vec![EQUAL] } else { [&[EQUAL, adjacent], others].concat() };
        if instruction.form == Form::Tally {
            patterns.clear();
        } else if is_store && is_masked && memory != Memory::Local {
            // The host can mask only whole vectors of words.
            patterns.retain(|pattern| {
                access.count == 1 && access.element >= 4 && chunking.has_stride(pattern, access.size())
            });
        }
        let scale = access.indexing.map_or(1, |indexing| indexing.scale as i32);
        patterns.retain(|pattern| {
            pattern.iter().all(|bytes| bytes % scale == 0 && bytes % access.size() as i32 == 0)
        });
        Self { memory, patterns, byte_in_word: 0 }
    }
}

impl Forecast {
    /// None if the access is not to be compiled.
    pub fn expectation(&self, instruction: &Instruction, chunking: Chunking) -> Option<Expectation> {
        let access = instruction.access;
        let is_watched =
            access.is_strong() && access.space != Space::Local && instruction.form != Form::Tally;
        let expectation = match self {
            _ if access.size() > 16 || is_watched => return None,
            Self::Erratic => return None,
            Self::Seen(expectation) => expectation.clone(),
            Self::Unseen => {
                let memory = Memory::of(access.space, access.space.window().unwrap_or(0));
                let mut guess = Expectation::new(instruction, chunking, memory, &[]);
                if instruction.operands[0].varying != 0 {
                    guess.patterns.reverse();
                }
                guess
            }
        };
        (instruction.form == Form::Load || expectation.memory != Memory::Params).then_some(expectation)
    }

    /// Gives up what the code assumed, since its guard fails too often.
    pub fn retreat(&mut self) {
        match self {
            Self::Unseen => {}
            Self::Seen(Expectation { patterns, .. }) if !patterns.is_empty() => _ = patterns.remove(0),
            _ => *self = Self::Erratic,
        }
    }

    /// Looks at an access that is about to run.
    ///
    /// # Safety
    /// As for [`exec::execute`].
    pub unsafe fn learn(
        &mut self,
        instruction: &Instruction,
        program: &Program,
        context: &Context<'_>,
        warps: &[Warp],
        chunking: Chunking,
    ) {
        let (registers, original) =
            (context.registers, instruction.bookmark.find(program).expect("it is an access"));
        for warp in warps {
            // SAFETY: the caller's promise.
            let (addresses, lanes) = unsafe {
                let guard = |(predicate, negation)| registers.predicate(predicate, warp) ^ negation;
                let addresses = AnyAddressing::new(original, registers).addresses(registers, warp);
                (addresses, warp.lanes & instruction.guard.map_or(u32::MAX, guard))
            };
            for first in (0..WARP).step_by(chunking.lanes) {
                let lanes = lanes >> first & u32::MAX >> (WARP - chunking.lanes);
                if lanes != 0 {
                    self.learn_chunk(instruction, chunking, &addresses[first..][..chunking.lanes], lanes);
                }
            }
        }
    }

    fn learn_chunk(&mut self, instruction: &Instruction, chunking: Chunking, addresses: &[u64], lanes: u32) {
        let (space, leader) = (instruction.access.space, lanes.trailing_zeros() as usize);
        let distance = |lane: usize, from: usize| addresses[lane].wrapping_sub(addresses[from]) as i64;
        let (memory, byte_in_word) = (Memory::of(space, addresses[leader]), addresses[leader] as u8 % 4);
        if let Self::Unseen = self {
            // Even inactive lanes tend to have their addresses.
            let is_near = (0..addresses.len()).all(|lane| distance(lane, 0).unsigned_abs() < WIDEST_PATTERN);
            let own = is_near.then(|| {
                std::array::from_fn(|lane| if lane < addresses.len() { distance(lane, 0) as i32 } else { 0 })
            });
            let expectation = Expectation::new(instruction, chunking, memory, own.as_slice());
            *self = Self::Seen(Expectation { byte_in_word, ..expectation });
        }
        let Self::Seen(expectation) = self else { return };
        if bits(lanes).any(|lane| Memory::of(space, addresses[lane]) != expectation.memory) {
            *self = Self::Erratic;
        } else if memory == Memory::Local && byte_in_word != expectation.byte_in_word {
            expectation.patterns.clear();
        } else {
            expectation.patterns.retain(|pattern| {
                bits(lanes).all(|lane| distance(lane, leader) == i64::from(pattern[lane] - pattern[leader]))
            });
        }
    }
}
