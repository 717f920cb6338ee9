//! Interprets one visit of a hot block, to find its route and to watch where its accesses go.

use std::slice;

use exec::{Context, Departure, Exit, Isa, Leap, Program, RegisterFile, Slot, Stop, Visit, Warp, execute};
use ir::{Class, Words};

use super::Jit;
use super::forecast::{Chunking, Expectation, Forecast};
use super::plan::is_access;
use super::route::Route;
use crate::instruction::Form;

pub struct Survey {
    pub route: Route,
    /// For each instruction of the route, and each of [`Chunking::choices`].
    pub forecasts: Vec<[Forecast; 2]>,
    /// Whether its route is still to be found.
    is_open: bool,
    part_lanes: usize,
    is_masked: bool,
}

/// A predicate's mask, or the word that a selector has in all the lanes of a whole warp.
///
/// # Safety
/// It is one of those, in a running block of the program.
unsafe fn value_of(program: &Program, registers: RegisterFile, slot: Slot, warp: &Warp) -> Option<u32> {
    // SAFETY: the caller's promise.
    unsafe {
        if program.layout.range_of(slot).class == Class::Predicate {
            return Some(registers.predicate(slot, warp));
        }
        let words = registers.at(slot, warp).cast::<Words>().read();
        words.iter().all(|&word| word == words[0]).then_some(words[0])
    }
}

impl Survey {
    pub fn new(visit: Visit<'_>, part_lanes: usize) -> Self {
        Self {
            route: Route::new(visit.program, visit.at),
            forecasts: Vec::new(),
            is_open: !visit.is_masked,
            part_lanes,
            is_masked: visit.is_masked,
        }
    }

    /// One that has seen nothing, and takes the lower side of each branch.
    pub fn guess(visit: Visit<'_>, part_lanes: usize) -> Self {
        let (mut survey, mut leg) = (Self::new(visit, part_lanes), 0);
        while let Some(last) = survey.route.legs.get(leg).map(|leg| leg.leap.last) {
            let count = survey.route.legs[leg].instructions.len();
            survey.forecasts.resize_with(survey.forecasts.len() + count, Default::default);
            if survey.is_open && !matches!(visit.program.blocks[last.index()].exit, Exit::Switch { .. }) {
                survey.route.extend(visit.program, visit.horizon, |_| vec![0, u32::MAX]);
            }
            leg += 1;
        }
        survey
    }

    pub fn chunkings(&self, leg: usize) -> [Chunking; 2] {
        Chunking::choices(self.part_lanes, self.is_masked || self.route.legs[leg].is_aside())
    }

    /// For each of [`Chunking::choices`] and each instruction. They are None unless it is an access to compile.
    pub fn expectations(&self) -> [Vec<Option<Expectation>>; 2] {
        [0, 1].map(|way| {
            let instructions = (0..self.route.legs.len()).flat_map(|leg| {
                self.route.legs[leg].instructions.iter().map(move |instruction| (leg, instruction))
            });
            let expect = |((leg, instruction), forecasts): (_, &[Forecast; 2])| {
                is_access(instruction)
                    .then(|| forecasts[way].expectation(instruction, self.chunkings(leg)[way]))?
            };
            instructions.zip(&self.forecasts).map(expect).collect()
        })
    }

    /// Runs the route, as compiled code would.
    ///
    /// # Safety
    /// As for [`super::Jit::execute`], and the survey is of the visit's block and variant.
    pub unsafe fn scout<I: Isa>(
        &mut self,
        visit: Visit<'_>,
        context: &mut Context<'_>,
        jit: &mut Jit,
    ) -> Result<Leap, Stop> {
        let (Visit { program, mut horizon, .. }, registers) = (visit, context.registers);
        let is_open = std::mem::take(&mut self.is_open);
        let (mut warps, mut position, mut leg) = (visit.warps.to_vec(), 0, 0);
        // SAFETY: forks are on words and predicates.
        let value_in = |slot, warp: &Warp| unsafe { value_of(program, registers, slot, warp) };
        while leg < self.route.legs.len() {
            let (chunkings, mut entering) = (self.chunkings(leg), None);
            for instruction in &self.route.legs[leg].instructions {
                self.forecasts.resize_with(self.forecasts.len().max(position + 1), Default::default);
                if let Form::Aside { skip, weight, .. } = instruction.form {
                    let enter = |warp: &Warp| {
                        Some(Warp { lanes: value_in(instruction.operands[0], warp)? ^ skip, ..*warp })
                    };
                    let some: Vec<Warp> =
                        warps.iter().filter_map(enter).filter(|warp| warp.lanes != 0).collect();
                    jit.workspace.executed_aside += u64::from(weight) * some.len() as u64;
                    entering = Some(some);
                } else if let Form::Fork(value) = instruction.form {
                    let leap = self.route.legs[leg - 1].leap;
                    let leaves = |warp: &mut Warp| value_in(instruction.operands[0], warp) != Some(value);
                    let gone = warps.extract_if(.., leaves).fold(0, |gone, warp| gone | 1 << warp.index);
                    if gone != 0 {
                        jit.departures.push(Departure { leap, warps: gone });
                        if let Exit::Branch { if_set, if_clear, .. } = program.blocks[leap.last.index()].exit
                        {
                            horizon = horizon.into_iter().chain([if_set.max(if_clear)]).min();
                        }
                    }
                }
                let warps = entering.as_ref().unwrap_or(&warps);
                // SAFETY: the caller's promise.
                unsafe {
                    for (forecast, chunking) in self.forecasts[position].iter_mut().zip(chunkings) {
                        if is_access(instruction) {
                            forecast.learn(instruction, program, context, warps, chunking);
                        }
                    }
                    if let Some(original) = instruction.bookmark.find(program).filter(|_| !warps.is_empty()) {
                        execute::<I>(slice::from_ref(original), context, warps)?;
                    }
                }
                position += 1;
            }
            if is_open && warps.is_empty() && self.route.has_access() {
                self.route.is_doubtful = true;
            } else if is_open {
                let values = |slot| warps.iter().filter_map(|warp| value_in(slot, warp)).collect();
                self.route.extend(program, horizon, values);
            }
            leg += 1;
        }
        Ok(self.route.legs[leg - 1].leap)
    }
}
