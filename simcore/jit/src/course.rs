//! The instructions that are compiled together: those of as much of a route as is worth it.

use exec::{BasicBlock, Leap, Program};

use super::route::Route;
use crate::instruction::{Form, Instruction};

pub struct Course<'a> {
    pub instructions: Vec<&'a Instruction>,
    /// The position of each fork, and where the warps are that depart there.
    pub forks: Vec<(usize, Leap)>,
    pub last: &'a BasicBlock,
    pub leap: Leap,
    pub may_repeat: bool,
}

impl<'a> Course<'a> {
    /// Only compiled code leaves out the warps that have departed, so all that follows a fork or an aside must be `is_fused`,
    /// which takes a position too.
    pub fn new(
        program: &'a Program,
        route: &'a Route,
        is_fused: impl Fn(usize, &Instruction) -> bool,
    ) -> Self {
        // A fork that leads to no instruction is left to the scheduler.
        let (mut position, mut has_fork, mut is_idle, mut legs) = (0, false, false, 1);
        'legs: for leg in 0..route.legs.len() {
            for instruction in &route.legs[leg].instructions {
                is_idle = matches!(instruction.form, Form::Fork(_) | Form::Aside { .. });
                has_fork |= is_idle;
                if has_fork && !is_fused(position, instruction) {
                    break 'legs;
                }
                position += 1;
            }
            legs = if is_idle { legs } else { leg + 1 };
        }
        Self::of_legs(program, route, legs)
    }

    pub fn of_legs(program: &'a Program, route: &'a Route, legs: usize) -> Self {
        let (mut instructions, mut forks) = (Vec::new(), Vec::new());
        for (number, leg) in route.legs[..legs].iter().enumerate() {
            if let Some(Instruction { form: Form::Fork(_), .. }) = leg.instructions.first() {
                forks.push((instructions.len(), route.legs[number - 1].leap));
            }
            instructions.extend(&leg.instructions);
        }
        let (leap, may_repeat) =
            (route.legs[legs - 1].leap, route.legs[..legs].iter().any(|leg| leg.may_repeat));
        Self { instructions, forks, last: &program.blocks[leap.last.index()], leap, may_repeat }
    }
}
