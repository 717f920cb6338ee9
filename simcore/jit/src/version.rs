//! A compiled course: functions, and the instructions between them that stay the interpreter's.

use exec::{Leap, Visit, Warp};
use ir::WARP;
use rustc_hash::FxHashMap;

use super::course::Course;
use super::plan::{Plan, Stretch, is_fused};
use super::scout::Survey;
use super::site::Sites;
use super::translate::Translator;
use super::x86::{Emitter, Function};
use crate::instruction::Bookmark;

pub struct Version {
    pub steps: Vec<Step>,
    pub leap: Leap,
    /// For those who depart at each.
    pub forks: Vec<Leap>,
    pub may_repeat: bool,
    pub instructions: usize,
    pub part_lanes: usize,
}

pub enum Step {
    Interpreted(Bookmark),
    Compiled(Function, Sites),
}

impl Version {
    /// Where the host refuses executable memory, it only interprets the first block.
    pub fn compile(survey: &Survey, visit: Visit<'_>, constants: &FxHashMap<u32, u64>) -> Self {
        let (route, program, chunkings) = (&survey.route, visit.program, survey.chunkings(0));
        let (expectations, part_lanes) = (survey.expectations(), chunkings[0].part_lanes);
        let mut course = Course::new(program, route, |position, instruction| {
            is_fused(instruction, expectations.iter().all(|way| way[position].is_some()))
        });
        let plan =
            Plan::new(&course, &program.layout, expectations, chunkings, is_dense(visit.warps, part_lanes));
        let translator = Translator { program, constants, course: &course, plan: &plan };
        let steps = emit(&translator, part_lanes, visit.is_masked).unwrap_or_else(|| {
            course = Course::of_legs(program, route, 1);
            course.instructions.iter().map(|instruction| Step::Interpreted(instruction.bookmark)).collect()
        });
        Self {
            steps,
            leap: course.leap,
            forks: course.forks.iter().map(|&(_, leap)| leap).collect(),
            may_repeat: course.may_repeat,
            instructions: course.instructions.len(),
            part_lanes,
        }
    }
}

/// Whether most parts of the warps have some active lane.
fn is_dense(warps: &[Warp], lanes: usize) -> bool {
    let parts = |warp: &Warp| {
        (0..WARP).step_by(lanes).filter(|first| warp.lanes >> first & ((1 << lanes) - 1) != 0).count()
    };
    4 * warps.iter().map(parts).sum::<usize>() >= 3 * warps.len() * WARP / lanes
}

fn emit(translator: &Translator<'_>, part_lanes: usize, is_masked: bool) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for stretch in &translator.plan.stretches {
        match stretch {
            Stretch::Interpreted(range) => {
                steps.extend(
                    translator.course.instructions[range.clone()]
                        .iter()
                        .map(|instruction| Step::Interpreted(instruction.bookmark)),
                );
            }
            Stretch::Fused(regions) => {
                let (mut emitter, mut sites) = (Emitter::new(part_lanes, is_masked), Sites::default());
                for region in regions {
                    emitter.region(&translator.region(region, &mut sites), &sites, region.chunking.lanes);
                }
                steps.push(Step::Compiled(emitter.finish()?, sites));
            }
        }
    }
    Some(steps)
}
