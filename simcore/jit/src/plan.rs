//! Cuts a course into regions, each of which runs whole for one chunk before the next chunk starts.
//!
//! The interpreter runs one instruction for a whole warp before the next, as a GPU does. A region whose chunks are
//! warps keeps that order. Any other never has a store together with an access that may reach the same memory from
//! another lane.

use std::ops::Range;

use exec::{DATA, Exit, Layout, Slot};
use ir::{Space, WARP};
use rustc_hash::FxHashSet;

use super::course::Course;
use super::forecast::{Chunking, Expectation, Memory};
use super::recipe;
use super::workspace::RECORDS;
use crate::instruction::{Form, Instruction};

/// In instructions. The loop of a longer region would not stay in the host's instruction caches.
const LONGEST_REGION: usize = 400;
const SHORT_REGION: usize = 100;
/// A long region that writes no more slots than this is mostly chains, in which each result is waited for.
const FEW_RESULTS: usize = 32;

pub struct Region {
    pub range: Range<usize>,
    pub chunking: Chunking,
    /// Whether it ends with an aside, which a warp skips by leaving the region.
    has_aside: bool,
}

pub enum Stretch {
    Interpreted(Range<usize>),
    /// Consecutive regions.
    Fused(Vec<Region>),
}

/// Its lists have an entry for each instruction.
pub struct Plan {
    pub stretches: Vec<Stretch>,
    pub expectations: Vec<Option<Expectation>>,
    /// A bit for each result that must be in its slot when its region ends.
    pub kept_results: Vec<u8>,
}

/// The sources and the results. An opaque instruction is taken to read all its operands.
pub fn operands(instruction: &Instruction) -> (&[Slot], &[Slot]) {
    let all = &instruction.operands;
    all.split_at(match instruction.form {
        Form::Copy | Form::Pure(_) | Form::Permute => all.len() - 1,
        Form::Ballot => all.len() - 2,
        Form::Load => DATA,
        Form::Store | Form::Tally | Form::Fork(_) | Form::Aside { .. } | Form::Opaque => all.len(),
    })
}

pub fn is_access(instruction: &Instruction) -> bool {
    matches!(instruction.form, Form::Load | Form::Store | Form::Tally)
}

pub fn needs_whole_warp(instruction: &Instruction) -> bool {
    matches!(instruction.form, Form::Permute | Form::Ballot | Form::Fork(_) | Form::Aside { .. })
}

/// Whether it can be compiled. An access must be `is_expected`.
pub fn is_fused(instruction: &Instruction, is_expected: bool) -> bool {
    match instruction.form {
        Form::Copy | Form::Permute | Form::Ballot | Form::Fork(_) | Form::Aside { .. } => true,
        Form::Pure(operation) => recipe::exists(operation),
        Form::Load | Form::Store | Form::Tally => is_expected,
        Form::Opaque => false,
    }
}

/// The accesses of a region, with a bit for each memory that lanes have in common.
#[derive(Clone, Copy, Default)]
struct Traffic {
    accesses: usize,
    touched: u8,
    written: u8,
}

impl Traffic {
    /// None if the access needs a new region.
    fn with(self, instruction: &Instruction, memory: Memory) -> Option<Self> {
        let touched = match (memory, instruction.access.space) {
            (Memory::Local | Memory::Params, _) | (_, Space::Const) => 0,
            (_, Space::Generic) => 0b11,
            (Memory::Device, _) => 0b01,
            (Memory::Shared, _) => 0b10,
        };
        let written = if instruction.form == Form::Load { 0 } else { touched };
        (touched & self.written == 0 && written & self.touched == 0 && self.accesses < RECORDS).then_some(
            Self {
                accesses: self.accesses + 1,
                touched: self.touched | touched,
                written: self.written | written,
            },
        )
    }
}

impl Plan {
    /// Each access has an expectation for each of the two ways to make chunks. Warps are taken whole only if
    /// `is_dense`, since that gives up skipping their empty parts.
    pub fn new(
        course: &Course<'_>,
        layout: &Layout,
        [mut expectations, mut for_warps]: [Vec<Option<Expectation>>; 2],
        chunkings: [Chunking; 2],
        is_dense: bool,
    ) -> Self {
        let mut stretches = cut(&course.instructions, &expectations, chunkings[0]);
        for stretch in stretches.iter_mut().filter(|_| is_dense) {
            let Stretch::Fused(regions) = stretch else { continue };
            for Region { range, chunking, has_aside } in regions.iter_mut() {
                let loses_nothing = |position: usize| match (&expectations[position], &for_warps[position]) {
                    (Some(part), Some(warp)) => part.patterns.is_empty() || !warp.patterns.is_empty(),
                    (part, _) => part.is_none(),
                };
                if *has_aside
                    || is_worth_unrolling(&course.instructions[range.clone()])
                        && range.clone().all(loses_nothing)
                {
                    *chunking = chunkings[1];
                    expectations[range.clone()].swap_with_slice(&mut for_warps[range.clone()]);
                }
            }
            regions.dedup_by(|next, region| {
                let both = region.range.start..next.range.end;
                let joins = [&region, &next].iter().all(|region| region.chunking.lanes == WARP)
                    && !region.has_aside
                    && both.len() <= SHORT_REGION
                    && expectations[both].iter().flatten().count() <= RECORDS;
                if joins {
                    (region.range.end, region.has_aside) = (next.range.end, next.has_aside);
                }
                joins
            });
        }
        Self { kept_results: kept_results(course, layout, &stretches), stretches, expectations }
    }
}

/// Taking a whole warp at once saves guards and loop steps and overlaps chains, for up to four times the code.
fn is_worth_unrolling(instructions: &[&Instruction]) -> bool {
    let results = instructions.iter().flat_map(|instruction| operands(instruction).1);
    instructions.len() <= SHORT_REGION
        || results.map(|slot| slot.offset).collect::<FxHashSet<_>>().len() <= FEW_RESULTS
}

/// Makes regions that could run one part at a time.
fn cut(
    instructions: &[&Instruction],
    expectations: &[Option<Expectation>],
    chunking: Chunking,
) -> Vec<Stretch> {
    let (mut stretches, mut traffic, mut aside) = (Vec::new(), Traffic::default(), 0..0);
    for (position, (instruction, expected)) in instructions.iter().zip(expectations).enumerate() {
        let after = |traffic: Traffic| {
            expected.as_ref().map_or(Some(traffic), |expected| traffic.with(instruction, expected.memory))
        };
        if let Form::Aside { length, .. } = instruction.form {
            aside = position..position + 1 + length as usize;
        }
        let alone = Region { range: position..position + 1, chunking, has_aside: aside.contains(&position) };
        // What needs the whole warp must not depend on what its neighbours can do.
        let is_apart =
            instructions[position.saturating_sub(1)..=position].iter().any(|other| needs_whole_warp(other));
        let longer = match position > aside.start && position < aside.end {
            true => Some(traffic),
            false => after(traffic).filter(|_| !is_apart && position != aside.end),
        };
        traffic = after(Traffic::default()).unwrap_or_default();
        match (stretches.last_mut(), is_fused(instruction, expected.is_some())) {
            (Some(Stretch::Interpreted(range)), false) => range.end += 1,
            (_, false) => stretches.push(Stretch::Interpreted(alone.range)),
            (Some(Stretch::Fused(regions)), true) => match (regions.last_mut(), longer) {
                (Some(Region { range, .. }), Some(longer)) if range.len() < LONGEST_REGION => {
                    (range.end, traffic) = (position + 1, longer);
                }
                _ => regions.push(alone),
            },
            (_, true) => stretches.push(Stretch::Fused(vec![alone])),
        }
    }
    stretches
}

fn kept_results(course: &Course<'_>, layout: &Layout, stretches: &[Stretch]) -> Vec<u8> {
    let mut kept = vec![0; course.instructions.len()];
    let mut live = FxHashSet::default();
    if let Exit::Branch { predicate: slot, .. } | Exit::Switch { selector: slot, .. } = course.last.exit {
        live.insert(slot.offset);
    }
    let ranges = stretches.iter().flat_map(|stretch| match stretch {
        Stretch::Interpreted(range) => vec![range],
        Stretch::Fused(regions) => regions.iter().map(|region| &region.range).collect(),
    });
    let mut overwritten = FxHashSet::default();
    for range in ranges.rev() {
        let mut live_after = live.clone();
        overwritten.clear();
        for position in range.clone().rev() {
            let instruction = course.instructions[position];
            let (sources, results) = operands(instruction);
            if let Form::Fork(_) | Form::Aside { .. } = instruction.form {
                // A warp that leaves needs its registers as they are here.
                live_after.insert(sources[0].offset);
                overwritten.clear();
            }
            for (index, &slot) in results.iter().enumerate().rev() {
                let is_needed = live_after.contains(&slot.offset) || !layout.range_of(slot).is_temporary;
                kept[position] |= u8::from(overwritten.insert(slot.offset) && is_needed) << index;
                if instruction.guard.is_none() {
                    live.remove(&slot.offset);
                }
            }
            let reads = sources.iter().copied().chain(instruction.guard.map(|(predicate, _)| predicate));
            live.extend(reads.filter(|&slot| layout.range_of(slot).is_temporary).map(|slot| slot.offset));
        }
    }
    kept
}
