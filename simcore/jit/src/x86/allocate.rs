//! Keeps a region's values in vector and mask registers, and gives up the one whose next use is furthest.

use iced_x86::{MemoryOperand, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assembler::{Assembler, Mask, Operand, Vector, at};
use super::{FIRST_ALLOCATED, MASKS, SCRATCH, WORK};
use crate::graph::{Nodes, Value};
use crate::workspace::{SPILLS, Workspace};

#[derive(Clone, Default)]
struct State {
    vector: Option<Vector>,
    /// An index into [`MASKS`].
    mask: Option<usize>,
    /// Memory that holds it too.
    home: Option<MemoryOperand>,
    spill: Option<usize>,
    /// When it is still to be read, the next time last.
    uses: SmallVec<[u32; 4]>,
}

pub struct Allocator {
    states: Vec<State>,
    /// For each register.
    holders: Vec<Option<Value>>,
    mask_holders: [Option<Value>; MASKS.len()],
    /// For the homes that can be overwritten.
    occupants: FxHashMap<MemoryOperand, Value>,
    /// A bit for each register that the current node reads.
    pinned: u32,
    free_spills: Vec<usize>,
    /// Those that the current node may still read.
    dying_spills: Vec<usize>,
    spills: usize,
}

impl Allocator {
    pub fn new(nodes: &Nodes, vectors: u32) -> Self {
        let mut states = vec![State::default(); nodes.all.len()];
        for (time, value) in nodes.order.iter().enumerate().rev() {
            let node = &nodes.all[value.0 as usize];
            node.sources.iter().for_each(|source| states[source.0 as usize].uses.push(time as u32));
        }
        Self {
            states,
            holders: vec![None; vectors as usize],
            mask_holders: [None; _],
            occupants: FxHashMap::default(),
            pinned: 0,
            free_spills: Vec::new(),
            dying_spills: Vec::new(),
            spills: 0,
        }
    }

    fn state(&mut self, value: Value) -> &mut State {
        &mut self.states[value.0 as usize]
    }

    pub fn uses(&self, value: Value) -> usize {
        self.states[value.0 as usize].uses.len()
    }

    pub fn is_in_register(&self, value: Value) -> bool {
        self.states[value.0 as usize].vector.is_some()
    }

    /// Whether the workspace had no room for its spills, which makes the code unfit to run.
    pub fn has_overflowed(&self) -> bool {
        self.spills > SPILLS
    }

    pub fn offer_home(&mut self, value: Value, home: MemoryOperand) {
        self.state(value).home.get_or_insert(home);
    }

    /// Offers a home that may be overwritten later.
    pub fn occupy(&mut self, value: Value, home: MemoryOperand) {
        self.offer_home(value, home);
        self.occupants.insert(home, value);
    }

    /// Saves the value whose home is about to be overwritten.
    pub fn evacuate(&mut self, assembler: &mut Assembler, home: MemoryOperand) {
        if let Some(value) = self.occupants.remove(&home)
            && self.uses(value) > 0
            && self.state(value).home == Some(home)
        {
            self.register(assembler, value);
            self.state(value).home = None;
        }
    }

    pub fn register(&mut self, assembler: &mut Assembler, value: Value) -> Vector {
        let vector = self.state(value).vector.unwrap_or_else(|| {
            let (from, vector) = (self.mask_location(value), self.define(assembler, value));
            match from {
                Mask::Bits(bits) => assembler.bits_to_words(vector, bits),
                Mask::Words(home) => assembler.load(vector, home),
            }
            vector
        });
        self.pinned |= 1 << vector.0;
        vector
    }

    /// Loads it only if it is wanted again and a register is free.
    pub fn operand(&mut self, assembler: &mut Assembler, value: Value) -> Operand {
        let is_worth_loading = self.uses(value) > 1 && self.vacancy().is_some();
        match *self.state(value) {
            State { vector: None, home: Some(home), .. } if !is_worth_loading => home.into(),
            _ => self.register(assembler, value).into(),
        }
    }

    /// Where it is now, as a vector. It moves no other value.
    pub fn location(&mut self, assembler: &mut Assembler, value: Value) -> Operand {
        if let State { vector: None, home: None, mask: Some(mask), .. } = *self.state(value) {
            assembler.bits_to_words(SCRATCH[0], MASKS[mask]);
            self.spill(assembler, value, SCRATCH[0]);
        }
        self.words(value)
    }

    pub fn locations(&mut self, assembler: &mut Assembler, values: &[Value]) -> Vec<Operand> {
        values.iter().map(|&value| self.location(assembler, value)).collect()
    }

    fn words(&self, value: Value) -> Operand {
        let State { vector, home, .. } = self.states[value.0 as usize];
        vector.map(Operand::from).or(home.map(Operand::from)).expect("a value is in a register or in memory")
    }

    pub fn mask_register(&self, value: Value) -> Option<Register> {
        self.states[value.0 as usize].mask.map(|mask| MASKS[mask])
    }

    fn mask_location(&self, value: Value) -> Mask {
        self.mask_register(value).map_or_else(|| Mask::Words(self.words(value)), Mask::Bits)
    }

    pub fn mask_locations(&self, values: &[Value]) -> Vec<Mask> {
        values.iter().map(|&value| self.mask_location(value)).collect()
    }

    /// Puts a mask in the kind of register from which this CPU takes one. A node may ask for one only.
    pub fn mask(&mut self, assembler: &mut Assembler, value: Value) -> Mask {
        if !assembler.is_avx512() {
            return Mask::Words(self.register(assembler, value).into());
        }
        Mask::Bits(self.mask_register(value).unwrap_or_else(|| {
            let (words, bits) = (self.register(assembler, value), self.define_mask(assembler, value));
            assembler.words_to_bits(bits, words);
            bits
        }))
    }

    /// A mask register for a value. It moves no vector.
    pub fn define_mask(&mut self, assembler: &mut Assembler, value: Value) -> Register {
        let next_use = |&mask: &usize| match self.mask_holders[mask] {
            Some(holder) => self.states[holder.0 as usize].uses.last().copied(),
            None => Some(u32::MAX),
        };
        let mask = (0..MASKS.len()).max_by_key(next_use).expect("there are some");
        if let Some(evicted) = self.mask_holders[mask].replace(value) {
            self.location(assembler, evicted);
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

    pub fn release_if_dead(&mut self, value: Value) {
        let state = &mut self.states[value.0 as usize];
        if state.uses.is_empty() {
            self.dying_spills.extend(state.spill.take());
            if let Some(vector) = state.vector.take() {
                self.holders[vector.0 as usize] = None;
            }
            if let Some(mask) = state.mask.take() {
                self.mask_holders[mask] = None;
            }
        }
    }

    /// For a node that does not need its sources in registers.
    pub fn unpin(&mut self) {
        self.pinned = 0;
    }

    pub fn end_node(&mut self) {
        self.unpin();
        self.free_spills.append(&mut self.dying_spills);
    }

    fn vacancy(&self) -> Option<u32> {
        (FIRST_ALLOCATED..self.holders.len() as u32).find(|&vector| self.holders[vector as usize].is_none())
    }

    /// A register for a new value.
    pub fn define(&mut self, assembler: &mut Assembler, value: Value) -> Vector {
        let vector = Vector(self.vacancy().unwrap_or_else(|| self.evict(assembler)));
        self.assign(vector, value);
        vector
    }

    /// The same, for a node that has other results too.
    pub fn define_pinned(&mut self, assembler: &mut Assembler, value: Value) -> Vector {
        let vector = self.define(assembler, value);
        self.pinned |= 1 << vector.0;
        vector
    }

    /// A register for a new value, which for now holds `initial`.
    pub fn define_as(&mut self, assembler: &mut Assembler, value: Value, initial: Value) -> Vector {
        let (vector, source) = (self.state(initial).vector, self.location(assembler, initial));
        if let (Some(vector), 1) = (vector, self.uses(initial)) {
            self.state(initial).vector = None;
            self.assign(vector, value);
            return vector;
        }
        self.pinned |= vector.map_or(0, |vector| 1 << vector.0);
        let copy = self.define(assembler, value);
        assembler.load(copy, source);
        copy
    }

    fn assign(&mut self, vector: Vector, value: Value) {
        self.holders[vector.0 as usize] = Some(value);
        self.state(value).vector = Some(vector);
    }

    fn evict(&mut self, assembler: &mut Assembler) -> u32 {
        let candidates = (0..).zip(&self.holders).filter(|(vector, _)| self.pinned >> vector & 1 == 0);
        let (vector, value) = (candidates.filter_map(|(vector, holder)| Some((vector, (*holder)?))))
            .max_by_key(|(_, value)| self.states[value.0 as usize].uses.last())
            .expect("a node has few sources");
        self.state(value).vector = None;
        if self.state(value).home.is_none() {
            self.spill(assembler, value, Vector(vector));
        }
        vector
    }

    fn spill(&mut self, assembler: &mut Assembler, value: Value, from: Vector) {
        let spill = self.free_spills.pop().unwrap_or_else(|| {
            self.spills += 1;
            self.spills - 1
        });
        let home = at(WORK, Workspace::spill_offset(spill, assembler.lanes));
        assembler.store(home, from);
        (self.state(value).home, self.state(value).spill) = (Some(home), Some(spill));
    }
}
