//! The basic blocks that whole warps are expected to run one after another, so that they can be compiled as one.
//!
//! Where a route takes a branch or a switch, it has a *fork*. A warp that does not go that way with all its lanes
//! departs there, and the scheduler takes the exit for it. Whole warps have no lanes to reconverge with, so nothing
//! but speed depends on the route. A short block that only some lanes enter is an *aside*, after which they rejoin.

use exec::{BasicBlock, Exit, Leap, Program, Slot};
use ir::{BlockId, WARP};

use super::plan::is_access;
use crate::instruction::{Form, Instruction};

pub const MOST_FORKS: usize = 16;
/// Only collectives lead further, since long blocks would gain nothing.
const MOST_INSTRUCTIONS: usize = 100;
const LONGEST_ASIDE: usize = 32;

pub struct Leg {
    pub leap: Leap,
    /// The fork, the aside or the collective that leads to its block, if there is one, and then the block's own.
    pub instructions: Vec<Instruction>,
    /// Whether the scheduler would have looked at its fuel on the way here.
    pub may_repeat: bool,
}

impl Leg {
    pub fn is_aside(&self) -> bool {
        self.instructions.first().is_some_and(|first| matches!(first.form, Form::Aside { .. }))
    }
}

pub struct Route {
    pub legs: Vec<Leg>,
    /// Whether it passes by the lower side of a branch, as on leaving a loop. Another visit may well go there.
    pub is_doubtful: bool,
    forks: usize,
    instructions: usize,
}

impl Route {
    pub fn new(program: &Program, first: BlockId) -> Self {
        let block = &program.blocks[first.index()];
        Self {
            legs: vec![Leg {
                leap: Leap { last: first, weight: block.weight },
                instructions: Instruction::all_of(program, first).collect(),
                may_repeat: false,
            }],
            is_doubtful: false,
            forks: 0,
            instructions: block.instructions.len(),
        }
    }

    pub fn has_access(&self) -> bool {
        self.legs.iter().flat_map(|leg| &leg.instructions).any(is_access)
    }

    /// Adds the block that the scheduler would run next, unless that is `horizon` or later, where other warps wait.
    /// `values` gives a predicate's mask in each warp, or each word that a selector has throughout some warp.
    pub fn extend(&mut self, program: &Program, horizon: Option<BlockId>, values: impl Fn(Slot) -> Vec<u32>) {
        let Leap { last, weight } = self.legs[self.legs.len() - 1].leap;
        let from = &program.blocks[last.index()];
        // Arithmetic needs no forecasts, so a loop of it is followed even if this visit leaves it.
        let is_latch = |block: BlockId| matches!(program.blocks[block.index()].exit, Exit::Loop { .. });
        let stays =
            matches!(from.exit, Exit::Branch { if_set, if_clear, .. } if is_latch(if_set.min(if_clear)));
        let way = match stays && !self.has_access() {
            true => successor(program, from, |_| vec![0, u32::MAX]),
            false => aside(program, from, &values).or_else(|| successor(program, from, &values)),
        };
        if let Exit::Branch { if_set, if_clear, .. } = from.exit {
            self.is_doubtful |= way.is_none_or(|(next, _)| next > if_set.min(if_clear));
        }
        let Some((next, condition)) = way else { return };
        let to = &program.blocks[next.index()];
        // The scheduler decides there which warps go on together.
        if to.stagger != from.stagger {
            return;
        }
        // Even an empty block counts, so that an empty loop ends the route.
        let (forks, instructions) =
            (self.forks + usize::from(condition.is_some()), self.instructions + to.instructions.len().max(1));
        // Only a loop of arithmetic is unrolled: accesses take too much code.
        let is_repeat =
            || matches!(from.exit, Exit::Loop { .. }) && self.legs.iter().any(|leg| leg.leap.last == next);
        let is_in_reach = forks <= MOST_FORKS
            && instructions <= MOST_INSTRUCTIONS
            && horizon.is_none_or(|horizon| next < horizon)
            && !(is_repeat() && self.has_access());
        if !is_in_reach && from.collective().is_none() {
            return;
        }
        (self.forks, self.instructions) = (forks, instructions);
        let instructions = Instruction::of_exit(program, last, condition)
            .into_iter()
            .chain(Instruction::all_of(program, next))
            .collect();
        let may_repeat = matches!(from.exit, Exit::Loop { .. } | Exit::Switch { .. });
        let mut leg = Leg { leap: Leap { last: next, weight }, instructions, may_repeat };
        leg.leap.weight += if leg.is_aside() { 0 } else { to.weight };
        self.legs.push(leg);
    }
}

/// A block, with the register and the fork or aside that lead to it.
type Way = (BlockId, Option<(Slot, Form)>);

/// If nearly all lanes enter, a fork is better, since its code needs no masks.
fn aside(program: &Program, block: &BasicBlock, values: impl Fn(Slot) -> Vec<u32>) -> Option<Way> {
    let Exit::Branch { predicate, if_set, if_clear } = block.exit else { return None };
    let (side, join, skip) =
        if if_set < if_clear { (if_set, if_clear, 0) } else { (if_clear, if_set, u32::MAX) };
    let (BasicBlock { instructions, exit, weight, .. }, masks) =
        (&program.blocks[side.index()], values(predicate));
    let lanes: usize = masks.iter().map(|mask| (mask ^ skip).count_ones() as usize).sum();
    let is_fit = matches!(*exit, Exit::Jump(next) if next == join) && instructions.len() <= LONGEST_ASIDE;
    let form = Form::Aside { skip, length: instructions.len() as u32, weight: *weight };
    (is_fit && lanes > 0 && 4 * lanes <= 3 * WARP * masks.len()).then_some((side, Some((predicate, form))))
}

/// The lowest block to which a whole warp goes.
fn successor(program: &Program, block: &BasicBlock, values: impl Fn(Slot) -> Vec<u32>) -> Option<Way> {
    let lowest = |register, target: &dyn Fn(u32) -> Option<BlockId>| {
        let (next, value) =
            values(register).into_iter().filter_map(|value| Some((target(value)?, value))).min()?;
        Some((next, Some((register, Form::Fork(value)))))
    };
    match &block.exit {
        &Exit::Jump(next) => Some((next, None)),
        // The scheduler must see each turn of a loop that may be waiting.
        &Exit::Loop { header, .. } => (!program.polls).then_some((header, None)),
        &Exit::Branch { predicate, if_set, if_clear } => lowest(predicate, &|mask| match mask {
            0 => Some(if_clear),
            u32::MAX => Some(if_set),
            _ => None,
        }),
        Exit::Switch { selector, cases, .. } => lowest(*selector, &|value| {
            cases.binary_search_by_key(&value, |&(value, _)| value).ok().map(|case| cases[case].1)
        }),
        Exit::Wait(_) => block.collective().map(|wait| (wait.next, None)),
        Exit::End => None,
    }
}
