//! Decides where a block has its variables at its start, and moves them there along each edge.

use iced_x86::Code;
use iced_x86::Register::{RAX, RDX};
use rustc_hash::FxHashMap;

use super::allocate::Location;
use super::assembler::{Assembler, Label, Vector, asm};
use super::{Emitter, SCALARS, SCRATCH, scalar};
use crate::function::{Exit, Variable};
use crate::graph::Kind;

/// Where a variable is. One that is not listed is at its home.
#[derive(Clone, Copy)]
pub struct Placed {
    pub variable: Variable,
    pub location: Location,
    /// Whether its home has its value too.
    pub is_at_home: bool,
}

/// The variables that a block has in registers at its start.
pub type Placement = Vec<Placed>;

/// A destination and its source.
type Move = (Location, Location);

/// Copies a value, and changes no flags. From memory to memory it goes through RAX or the first scratch vector.
pub fn copy(a: &mut Assembler, to: Location, from: Location) {
    match (to, from) {
        _ if to == from => {}
        (Location::Scalar(to), _) => scalar::load(a, to, from),
        (Location::Vector(to), _) => a.load(Vector(to), from.operand()),
        (Location::Memory(to, 0), _) => {
            let from = a.in_register(from.operand(), SCRATCH[0]);
            a.store(to, from);
        }
        (Location::Memory(to, 8), Location::Number(number)) if i32::try_from(number as i64).is_ok() => {
            asm!(a, Mov_rm64_imm32, to, number as i32)
        }
        (Location::Memory(to, bytes), _) => {
            let from = scalar::in_register(a, from, RAX);
            if bytes == 8 {
                asm!(a, Mov_rm64_r64, to, from)
            } else {
                asm!(a, Mov_rm32_r32, to, from.full_register32())
            }
        }
        (Location::Number(_), _) => unreachable!("nothing is copied to a constant"),
    }
}

/// Makes all the moves as if at once.
fn parallel_copy(a: &mut Assembler, mut moves: Vec<Move>) {
    let mut readers = FxHashMap::<Location, usize>::default();
    moves.iter().for_each(|&(_, from)| *readers.entry(from).or_default() += 1);
    while let Some(&(_, in_cycle)) = moves.first() {
        let before = moves.len();
        moves.retain(|&(to, from)| {
            let is_ready = readers.get(&to).is_none_or(|&count| count == 0);
            if is_ready {
                copy(a, to, from);
                readers.entry(from).and_modify(|count| *count -= 1);
            }
            !is_ready
        });
        if moves.len() == before {
            let spare =
                if in_cycle.is_scalar() { Location::Scalar(RDX) } else { Location::Vector(SCRATCH[1].0) };
            copy(a, spare, in_cycle);
            moves.iter_mut().filter(|(_, from)| *from == in_cycle).for_each(|(_, from)| *from = spare);
            readers.remove(&in_cycle);
        }
    }
}

impl Emitter<'_> {
    /// Gives a block's placement. The first edge into it decides that, from where it has the `variables`.
    pub(super) fn placement(&mut self, variables: &[Placed], block: usize) -> &Placement {
        if self.placements[block].is_none() {
            let live = &self.usages[block].live_in;
            let (mut kept, mut homeless) = (Placement::new(), Vec::new());
            for &placed in variables.iter().filter(|placed| live.contains(placed.variable.0 as usize)) {
                let is_register = matches!(placed.location, Location::Vector(_))
                    || SCALARS.iter().any(|&scalar| Location::Scalar(scalar) == placed.location);
                if is_register && kept.iter().all(|other| other.location != placed.location) {
                    kept.push(placed);
                } else if !placed.is_at_home {
                    homeless.push(placed);
                }
            }
            // A constant or a copy takes a free register rather than its home.
            let mut free: Vec<_> = self
                .registers()
                .filter(|&register| kept.iter().all(|placed| placed.location != register))
                .collect();
            for placed in homeless {
                let register =
                    free.iter().position(|register| register.is_scalar() == placed.location.is_scalar());
                kept.extend(register.map(|register| Placed { location: free.remove(register), ..placed }));
            }
            self.placements[block] = Some(match self.loop_ends[block] {
                Some(end) => self.placement_for_loop(&kept, block, end),
                None if matches!(self.function.blocks[block].exit, Exit::Stop(..))
                    && self.usages[block].order.is_empty() =>
                {
                    Placement::new()
                }
                None => kept,
            });
        }
        self.placements[block].as_ref().expect("it has just been decided")
    }

    fn registers(&self) -> impl Iterator<Item = Location> + use<> {
        SCALARS
            .map(Location::Scalar)
            .into_iter()
            .chain((SCRATCH.len() as u32..self.a.vectors()).map(Location::Vector))
    }

    /// Gives registers to the variables that a loop uses most, and first to those that it writes.
    fn placement_for_loop(&self, current: &[Placed], header: usize, end: usize) -> Placement {
        let (function, live) = (self.function, &self.usages[header].live_in);
        let mut counts = FxHashMap::<Variable, (bool, usize)>::default();
        for &number in function.order[..=end].iter().skip_while(|&&number| number != header) {
            let block = &function.blocks[number];
            // A barrier or a call would send them all home on each turn.
            if matches!(block.exit, Exit::Stop(_, Some(_))) {
                return Placement::new();
            }
            block.writes.iter().for_each(|&(variable, _)| counts.entry(variable).or_default().0 = true);
            for value in &self.usages[number].order {
                match block.nodes.all[value.0 as usize].kind {
                    Kind::Variable(variable, _) => counts.entry(variable).or_default().1 += 1,
                    Kind::Call(_) => return Placement::new(),
                    _ => {}
                }
            }
        }
        let mut candidates: Vec<_> =
            counts.into_iter().filter(|(variable, _)| live.contains(variable.0 as usize)).collect();
        candidates.sort_unstable_by_key(|&(variable, count)| (std::cmp::Reverse(count), variable.0));
        let mut placement = Placement::new();
        for is_scalar in [true, false] {
            let mut free: Vec<_> =
                self.registers().filter(|register| register.is_scalar() == is_scalar).collect();
            let chosen = candidates
                .iter()
                .filter(|(variable, _)| function.homes[variable.0 as usize].is_scalar == is_scalar);
            let chosen: Vec<_> = chosen.take(2 * free.len() / 3).collect();
            let register_of = |variable| current.iter().find(|placed| placed.variable == variable);
            free.retain(|&register| {
                chosen
                    .iter()
                    .all(|chosen| register_of(chosen.0).is_none_or(|placed| placed.location != register))
            });
            for &(variable, (is_written, _)) in chosen {
                let location = register_of(variable).map_or_else(|| free.remove(0), |placed| placed.location);
                placement.push(Placed { variable, location, is_at_home: !is_written });
            }
        }
        placement
    }

    fn moves(&mut self, variables: &[Placed], block: usize) -> Vec<Move> {
        let (function, live) = (self.function, &self.usages[block].live_in);
        let (wanted, mut moves) = (self.placement(variables, block), Vec::new());
        for placed in
            variables.iter().filter(|placed| !placed.is_at_home && live.contains(placed.variable.0 as usize))
        {
            if wanted
                .iter()
                .find(|wanted| wanted.variable == placed.variable)
                .is_none_or(|wanted| wanted.is_at_home)
            {
                moves.push((Location::home_of(function, placed.variable), placed.location));
            }
        }
        for wanted in wanted {
            let now = variables.iter().find(|placed| placed.variable == wanted.variable);
            moves.push((
                wanted.location,
                now.map_or(Location::home_of(function, wanted.variable), |placed| placed.location),
            ));
        }
        moves.retain(|(to, from)| to != from);
        moves
    }

    /// Goes to a block. `next` is the one that is laid out after this code.
    pub(super) fn edge(&mut self, variables: &[Placed], block: usize, next: Option<usize>) {
        let moves = self.moves(variables, block);
        parallel_copy(&mut self.a, moves);
        if next != Some(block) {
            self.a.jump(Code::Jmp_rel32_64, self.labels[block]);
        }
    }

    /// Gives the label that a conditional jump takes to go to a block.
    pub(super) fn distant_edge(&mut self, variables: &[Placed], block: usize) -> Label {
        let (moves, label) = (self.moves(variables, block), self.labels[block]);
        if moves.is_empty() {
            return label;
        }
        self.defer(move |a| {
            parallel_copy(a, moves);
            a.jump(Code::Jmp_rel32_64, label);
        })
    }

    pub(super) fn go_home(&mut self, variables: &[Placed]) {
        let away = variables.iter().filter(|placed| !placed.is_at_home);
        parallel_copy(
            &mut self.a,
            away.map(|placed| (Location::home_of(self.function, placed.variable), placed.location)).collect(),
        );
    }
}
