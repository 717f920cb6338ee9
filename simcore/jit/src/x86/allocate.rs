//! Keeps a block's values in host registers, and gives up the one whose next use is furthest (Belady's rule).

use std::mem::offset_of;

use fixedbitset::FixedBitSet;
use iced_x86::{MemoryOperand, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assembler::{Assembler, Mask, Operand, Vector};
use super::edge::{Placed, copy};
use super::{MASKS, SCALARS, SCRATCH, in_frame, in_workspace};
use crate::function::{Block, Exit, Function, Variable};
use crate::graph::{Kind, Value};
use crate::runtime::{SPILLS, Workspace};

/// Where a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Scalar(Register),
    Vector(u32),
    /// It has a scalar of so many bytes, or with none a vector.
    Memory(MemoryOperand, u8),
    Number(u64),
}

impl Location {
    pub fn home_of(function: &Function, variable: Variable) -> Self {
        let home = function.homes[variable.0 as usize];
        Self::Memory(in_frame(home.offset as usize), if home.is_scalar { 8 } else { 0 })
    }

    pub fn is_scalar(self) -> bool {
        !matches!(self, Self::Vector(_) | Self::Memory(_, 0))
    }

    pub fn operand(self) -> Operand {
        match self {
            Self::Vector(vector) => Vector(vector).into(),
            Self::Memory(memory, _) => memory.into(),
            _ => unreachable!("{self:?} is no vector"),
        }
    }
}

/// Registers are numbered with the vectors first.
const FIRST_SCALAR: usize = 32;
const REGISTERS: usize = FIRST_SCALAR + SCALARS.len();

fn location_of(register: usize) -> Location {
    register
        .checked_sub(FIRST_SCALAR)
        .map_or(Location::Vector(register as u32), |scalar| Location::Scalar(SCALARS[scalar]))
}

fn number_of(location: Location) -> usize {
    match location {
        Location::Vector(vector) => vector as usize,
        _ => {
            FIRST_SCALAR
                + SCALARS
                    .iter()
                    .position(|&scalar| Location::Scalar(scalar) == location)
                    .expect("it is a register")
        }
    }
}

#[derive(Clone, Default)]
struct State {
    is_scalar: bool,
    register: Option<usize>,
    /// An index into [`MASKS`].
    mask: Option<usize>,
    /// Where it is apart from that.
    home: Option<Location>,
    spill: Option<usize>,
    /// The home of the variable that it comes from or goes to, and the value that starts out there if it is another.
    own_home: Option<(Location, Option<Value>)>,
    /// The register that its variable has at the start of the block.
    hint: Option<usize>,
    /// When it is still to be read, the next time last.
    uses: SmallVec<[u32; 4]>,
}

pub struct Allocator {
    states: Vec<State>,
    holders: [Option<Value>; REGISTERS],
    mask_holders: [Option<Value>; MASKS.len()],
    vectors: usize,
    /// It has a bit for each register that the current node reads.
    pinned: u64,
    /// The sources that it has consumed and not yet read.
    reading: Vec<Value>,
    free_spills: Vec<usize>,
    /// The current node may still read these.
    dying_spills: Vec<usize>,
    spills: usize,
    /// The variables that may not be at their homes when the block ends, with their values and those homes.
    results: Vec<(Variable, Value, Location)>,
}

impl Allocator {
    /// `placement` has the variables that are in registers at the block's start, and `live` those that are live at its end.
    pub fn new(
        function: &Function,
        block: &Block,
        order: &[Value],
        placement: &[Placed],
        live: &FixedBitSet,
        vectors: u32,
    ) -> Self {
        let nodes = &block.nodes.all;
        let mut states: Vec<State> =
            nodes.iter().map(|node| State { is_scalar: node.kind.is_scalar(), ..State::default() }).collect();
        let (mut initial, mut holders) = (FxHashMap::default(), [None; REGISTERS]);
        for &value in order {
            if let Kind::Variable(variable, _) = nodes[value.0 as usize].kind {
                let (state, home) = (&mut states[value.0 as usize], Location::home_of(function, variable));
                (state.home, state.own_home) = (Some(home), Some((home, None)));
                initial.insert(variable, value);
            }
        }
        let is_live = |variable: Variable| live.contains(variable.0 as usize);
        let mut results: FxHashMap<Variable, Value> =
            block.writes.iter().copied().filter(|write| is_live(write.0)).collect();
        for (&variable, &value) in &results {
            states[value.0 as usize]
                .own_home
                .get_or_insert((Location::home_of(function, variable), initial.get(&variable).copied()));
        }
        for &Placed { variable, location, is_at_home } in placement {
            let home = Location::home_of(function, variable);
            let value = initial.get(&variable).copied().unwrap_or_else(|| {
                states.push(State {
                    is_scalar: location.is_scalar(),
                    own_home: Some((home, None)),
                    ..State::default()
                });
                Value(states.len() as u32 - 1)
            });
            let (state, register) = (&mut states[value.0 as usize], number_of(location));
            (state.register, state.home, holders[register]) =
                (Some(register), is_at_home.then_some(home), Some(value));
            if is_live(variable) {
                states[results.entry(variable).or_insert(value).0 as usize].hint = Some(register);
            }
        }
        let mut results: Vec<_> = results
            .into_iter()
            .map(|(variable, value)| (variable, value, Location::home_of(function, variable)))
            .collect();
        results.sort_unstable_by_key(|result| result.0.0);
        let tested = if let Exit::Branch(condition, ..) = block.exit {
            vec![condition.a, condition.b]
        } else {
            Vec::new()
        };
        let end = order.len() as u32;
        results.iter().for_each(|result| states[result.1.0 as usize].uses.push(end + 1));
        tested.iter().for_each(|value| states[value.0 as usize].uses.push(end));
        for (time, value) in order.iter().enumerate().rev() {
            nodes[value.0 as usize]
                .sources
                .iter()
                .for_each(|source| states[source.0 as usize].uses.push(time as u32));
        }
        let (reading, free_spills, dying_spills) = Default::default();
        let mut allocator = Self {
            states,
            holders,
            mask_holders: [None; _],
            vectors: vectors as usize,
            pinned: 0,
            reading,
            free_spills,
            dying_spills,
            spills: 0,
            results,
        };
        holders.into_iter().flatten().for_each(|value| allocator.release_if_dead(value));
        allocator
    }

    fn state(&mut self, value: Value) -> &mut State {
        &mut self.states[value.0 as usize]
    }

    pub fn uses(&self, value: Value) -> usize {
        self.states[value.0 as usize].uses.len()
    }

    pub fn is_in_register(&self, value: Value) -> bool {
        self.states[value.0 as usize].register.is_some()
    }

    pub fn set_home(&mut self, value: Value, home: Location) {
        self.state(value).home = Some(home);
    }

    /// Where it is now. A mask must have been made a vector by [`Self::location`].
    pub fn place(&self, value: Value) -> Location {
        let State { register, home, .. } = self.states[value.0 as usize];
        register.map(location_of).or(home).expect("a value is in a register or has a home")
    }

    /// Where it is now, other than in a mask register. It moves no other value.
    pub fn location(&mut self, a: &mut Assembler, value: Value) -> Location {
        if let State { register: None, home: None, mask: Some(mask), .. } = *self.state(value) {
            a.bits_to_words(SCRATCH[0], MASKS[mask]);
            self.spill(a, value, Location::Vector(SCRATCH[0].0));
        }
        self.place(value)
    }

    /// Puts a value in a register, where it stays until the node ends.
    fn load(&mut self, a: &mut Assembler, value: Value) -> Location {
        let State { register, home, mask, .. } = *self.state(value);
        let register = register.unwrap_or_else(|| {
            let register = self.take_register(a, value);
            match (mask, home) {
                (Some(mask), _) => a.bits_to_words(Vector(register as u32), MASKS[mask]),
                (_, home) => {
                    copy(a, location_of(register), home.expect("a value is in a register or has a home"))
                }
            }
            register
        });
        self.pinned |= 1 << register;
        location_of(register)
    }

    pub fn vector(&mut self, a: &mut Assembler, value: Value) -> Vector {
        Vector(number_of(self.load(a, value)) as u32)
    }

    pub fn scalar(&mut self, a: &mut Assembler, value: Value) -> Register {
        let fixed = self.state(value).home.filter(|home| matches!(home, Location::Scalar(_)));
        let Location::Scalar(register) = fixed.unwrap_or_else(|| self.load(a, value)) else {
            unreachable!("it is a scalar")
        };
        register
    }

    /// Loads it only if it is in memory, is wanted again, and a register is free.
    pub fn source(&mut self, a: &mut Assembler, value: Value) -> Location {
        let is_worth_loading = self.uses(value) > 1 && self.vacancy(value).is_some();
        match *self.state(value) {
            State { register: None, home: Some(home), .. }
                if !is_worth_loading || !matches!(home, Location::Memory(..)) =>
            {
                home
            }
            _ => self.load(a, value),
        }
    }

    pub fn operand(&mut self, a: &mut Assembler, value: Value) -> Operand {
        self.source(a, value).operand()
    }

    pub fn mask_register(&self, value: Value) -> Option<Register> {
        self.states[value.0 as usize].mask.map(|mask| MASKS[mask])
    }

    pub fn mask_location(&self, value: Value) -> Mask {
        self.mask_register(value).map_or_else(|| Mask::Words(self.place(value).operand()), Mask::Bits)
    }

    /// Puts a mask in the kind of register from which this CPU takes one. A node may ask for one only.
    pub fn mask(&mut self, a: &mut Assembler, value: Value) -> Mask {
        if !a.is_avx512() {
            return Mask::Words(self.vector(a, value).into());
        }
        Mask::Bits(self.mask_register(value).unwrap_or_else(|| {
            let (words, bits) = (self.vector(a, value), self.define_mask(a, value));
            a.words_to_bits(bits, words);
            bits
        }))
    }

    /// Gives a value a mask register. It moves no vector.
    pub fn define_mask(&mut self, a: &mut Assembler, value: Value) -> Register {
        let next_use = |&mask: &usize| {
            self.mask_holders[mask]
                .map_or(Some(u32::MAX), |holder| self.states[holder.0 as usize].uses.last().copied())
        };
        let mask = (0..MASKS.len()).max_by_key(next_use).expect("there are some");
        if let Some(evicted) = self.mask_holders[mask].replace(value) {
            self.location(a, evicted);
            self.state(evicted).mask = None;
        }
        self.state(value).mask = Some(mask);
        MASKS[mask]
    }

    /// Counts a node's reads. The registers of values that die are free for its result.
    pub fn consume(&mut self, sources: &[Value]) {
        for &source in sources {
            self.state(source).uses.pop();
            self.release_if_dead(source);
        }
    }

    fn release_if_dead(&mut self, value: Value) {
        let state = &mut self.states[value.0 as usize];
        if state.uses.is_empty() {
            self.dying_spills.extend(state.spill.take());
            state.register.take().inspect(|&register| self.holders[register] = None);
            state.mask.take().inspect(|&mask| self.mask_holders[mask] = None);
        }
    }

    pub fn end_node(&mut self, value: Value) {
        self.release_if_dead(value);
        self.pinned = 0;
        self.reading.clear();
        self.free_spills.append(&mut self.dying_spills);
    }

    fn bank(&self, value: Value) -> std::ops::Range<usize> {
        if self.states[value.0 as usize].is_scalar {
            FIRST_SCALAR..REGISTERS
        } else {
            SCRATCH.len()..self.vectors
        }
    }

    fn vacancy(&self, value: Value) -> Option<usize> {
        let hint = self.states[value.0 as usize].hint;
        hint.into_iter().chain(self.bank(value).rev()).find(|&register| self.holders[register].is_none())
    }

    fn take_register(&mut self, a: &mut Assembler, value: Value) -> usize {
        let register = self.vacancy(value).unwrap_or_else(|| {
            let next_use = |&register: &usize| {
                self.holders[register].and_then(|holder| self.states[holder.0 as usize].uses.last().copied())
            };
            let register = self
                .bank(value)
                .filter(|register| self.pinned >> register & 1 == 0)
                .max_by_key(next_use)
                .expect("a node has few sources");
            self.evict(a, register);
            register
        });
        self.holders[register] = Some(value);
        self.state(value).register = Some(register);
        register
    }

    /// Gives a new vector a register.
    pub fn define(&mut self, a: &mut Assembler, value: Value) -> Vector {
        Vector(self.take_register(a, value) as u32)
    }

    pub fn define_scalar(&mut self, a: &mut Assembler, value: Value) -> Register {
        SCALARS[self.take_register(a, value) - FIRST_SCALAR]
    }

    /// Consumes a node's sources and gives its value a register, which may be one of theirs. The sources stay where they are.
    pub fn define_after(&mut self, a: &mut Assembler, value: Value, sources: &[Value]) -> Location {
        self.consume(sources);
        // A value that is evicted here must not go to the home of a source.
        self.reading.extend_from_slice(sources);
        location_of(self.take_register(a, value))
    }

    /// Gives a new value a register that for now holds `initial`, which has not been consumed.
    pub fn define_as(&mut self, a: &mut Assembler, value: Value, initial: Value) -> Location {
        let (register, source) = (self.state(initial).register, self.location(a, initial));
        if let (Some(register), 1) = (register, self.uses(initial)) {
            (self.state(initial).register, self.state(value).register) = (None, Some(register));
            self.holders[register] = Some(value);
            return source;
        }
        self.pinned |= register.map_or(0, |register| 1 << register);
        let own = location_of(self.take_register(a, value));
        copy(a, own, source);
        own
    }

    fn evict(&mut self, a: &mut Assembler, register: usize) {
        let Some(value) = self.holders[register].take() else { return };
        self.state(value).register = None;
        if self.state(value).home.is_none() {
            self.spill(a, value, location_of(register));
        }
    }

    /// A value goes to its variable's home if that is free, which saves a copy at the block's end.
    fn spill(&mut self, a: &mut Assembler, value: Value, from: Location) {
        let is_free = |occupant: Value| self.uses(occupant) == 0 && !self.reading.contains(&occupant);
        let own = self.states[value.0 as usize].own_home.filter(|(_, occupant)| occupant.is_none_or(is_free));
        let home = own.map(|(home, _)| home).unwrap_or_else(|| {
            let spill = self.free_spills.pop().unwrap_or(self.spills);
            (self.spills, self.state(value).spill) = (self.spills.max(spill + 1), Some(spill));
            Location::Memory(
                in_workspace(offset_of!(Workspace, spills) + 64 * spill),
                if from.is_scalar() { 8 } else { 0 },
            )
        });
        copy(a, home, from);
        self.set_home(value, home);
    }

    /// Empties the registers that a call may change.
    pub fn prepare_call(&mut self, a: &mut Assembler) {
        (0..REGISTERS)
            .filter(|register| !(FIRST_SCALAR..FIRST_SCALAR + 3).contains(register))
            .for_each(|register| self.evict(a, register));
        for value in std::mem::take(&mut self.mask_holders).into_iter().flatten() {
            self.location(a, value);
            self.state(value).mask = None;
        }
    }

    /// Tells where the live variables are, apart from some that are at their homes. Gives none if the spills did not fit.
    pub fn finish(&mut self, a: &mut Assembler) -> Option<Vec<Placed>> {
        let results = std::mem::take(&mut self.results);
        let place = |(variable, value, home): (Variable, Value, Location)| {
            let location = self.location(a, value);
            Placed { variable, location, is_at_home: self.state(value).home == Some(home) }
        };
        let placed = results.into_iter().map(place).collect();
        (self.spills <= SPILLS).then_some(placed)
    }
}
