//! Translates the instructions of a region into a graph.

use std::mem::offset_of;
use std::sync::OnceLock;

use exec::{DATA, Program, RegisterFile, Slot, Warp};
use ir::{Class, Input, Use, WARP};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::access::{Accesses, Address, Admitted};
use super::course::Course;
use super::defer::defer_writes;
use super::graph::{Base, Graph, Kind, Lanes, Nodes, Place, Source, Value};
use super::interleave::interleave;
use super::plan::{Plan, Region, needs_whole_warp, operands};
use super::rows::load_rows;
use super::site::{Member, Sites};
use crate::instruction::{Form, Instruction};
use crate::vector::Op;

/// The values of the uniform registers that are the same in every launch, by their offsets.
#[derive(Default)]
pub struct Constants(OnceLock<FxHashMap<u32, u64>>);

impl Constants {
    /// # Safety
    /// `registers` are those of a running block of the program.
    pub unsafe fn of(&self, program: &Program, registers: RegisterFile) -> &FxHashMap<u32, u64> {
        self.0.get_or_init(|| {
            let entry = |slot: Slot| {
                // SAFETY: the caller's promise.
                (slot.offset, unsafe {
                    registers.get_bits(slot, program.layout.range_of(slot).class, &Warp::default(), 0)
                })
            };
            let is_fixed = |input| {
                matches!(input, Input::Constant(_)) || matches!(input, Input::Shared(_)) && !program.clustered
            };
            let inputs = program.per_launch.inputs.iter().filter(|&&(.., input)| is_fixed(input));
            let mut constants: FxHashMap<u32, u64> = inputs.map(|&(slot, ..)| entry(slot)).collect();
            for instruction in &program.per_launch.instructions {
                if let Some((&result, sources)) = instruction.operands.split_last()
                    && sources.iter().all(|source| constants.contains_key(&source.offset))
                {
                    constants.extend([entry(result)]);
                }
            }
            constants
        })
    }
}

pub struct Translator<'a> {
    pub program: &'a Program,
    pub constants: &'a FxHashMap<u32, u64>,
    pub course: &'a Course<'a>,
    pub plan: &'a Plan,
}

/// One part of a chunk, as far as it has got in the region.
struct Part<'a> {
    translator: &'a Translator<'a>,
    graph: &'a Graph,
    number: usize,
    is_masked: bool,
    /// Its next instruction.
    position: usize,
    written: FxHashMap<u32, Lanes>,
    /// In an aside: the lanes that have entered, and what was written before it.
    aside: Option<(Value, FxHashMap<u32, Lanes>)>,
}

impl Translator<'_> {
    /// The parts run by turns, and meet at each access, fork and exchange.
    pub fn region(&self, &Region { ref range, chunking, .. }: &Region, sites: &mut Sites) -> Nodes {
        let graph = Graph::new(chunking.part_lanes);
        let part = |number| Part {
            translator: self,
            graph: &graph,
            number,
            is_masked: chunking.is_masked,
            position: range.start,
            written: FxHashMap::default(),
            aside: None,
        };
        let mut parts: Vec<Part<'_>> = (0..chunking.lanes / chunking.part_lanes).map(part).collect();
        let mut accesses = Accesses { graph: &graph, chunking, first: sites.all.len(), sites };
        let meet = |parts: &mut [Part<'_>], position: usize| {
            let strands: Vec<_> = parts.iter_mut().map(|part| part.run_to(position)).collect();
            graph.weave(&strands);
        };
        for position in range.clone() {
            let instruction = self.course.instructions[position];
            if needs_whole_warp(instruction) {
                meet(&mut parts, position);
                match instruction.form {
                    Form::Fork(value) => self.fork(&graph, position, value, &mut parts),
                    Form::Aside { skip, weight, .. } => {
                        let any = parts
                            .iter_mut()
                            .fold(0u32.value(&graph), |any, part| graph.or(any, part.step_aside(skip)));
                        graph.effect(Kind::Aside(weight), &[any]);
                    }
                    _ => exchange(&graph, instruction, &mut parts),
                }
                graph.weave(&[]);
            }
            let Some(expected) = &self.plan.expectations[position] else { continue };
            let (access, member) = (&instruction.access, self.member(position));
            meet(&mut parts, position);
            let addresses: SmallVec<[Address; 4]> = parts.iter().map(Part::address).collect();
            let joined = accesses.join(access, member, addresses[0], expected);
            let admitted = joined.unwrap_or_else(|| accesses.open(access, member, &addresses, expected));
            graph.weave(&[]);
            // In the order of their lanes.
            parts.iter_mut().for_each(|part| part.access(&mut accesses, &admitted));
            graph.weave(&[graph.new_fetches()]);
        }
        meet(&mut parts, range.end);
        load_rows(&graph, sites);
        defer_writes(&mut graph.nodes());
        let mut nodes = graph.finish();
        interleave(&mut nodes, 2 * chunking.part_lanes);
        nodes
    }

    fn fork(&self, g: &Graph, position: usize, value: u32, parts: &mut [Part<'_>]) {
        let register = self.course.instructions[position].operands[0];
        let words = parts.iter().map(|part| part.read(register).word());
        let differences = match value {
            u32::MAX => g.not(words.fold(value.value(g), |all, word| g.and(all, word))),
            _ => words.fold(0u32.value(g), |any, word| g.or(any, g.xor(word, value))),
        };
        if g.constant(differences) != Some(0) {
            let number = self.course.forks.partition_point(|&(earlier, _)| earlier < position);
            g.effect(Kind::Fork(number), &[differences]);
        }
        parts.iter_mut().for_each(|part| part.finish(&[]));
    }

    fn member(&self, position: usize) -> Member {
        let &Instruction { access, origin, form, ref operands, .. } = self.course.instructions[position];
        Member {
            bias: access.indexing.map_or(0, |indexing| indexing.bias),
            offset: access.offset.wrapping_add(self.constants.get(&operands[1].offset).copied().unwrap_or(0)),
            size: access.size(),
            usage: match form {
                Form::Load => Use::Read,
                Form::Store => Use::Write,
                _ => Use::Atomic,
            },
            origin,
            instruction: position,
        }
    }
}

/// Does a collective's part for a whole warp.
fn exchange(g: &Graph, instruction: &Instruction, parts: &mut [Part<'_>]) {
    let source = |index: usize| {
        parts.iter().map(|part| part.read(instruction.operands[index]).word()).collect::<Vec<_>>()
    };
    let results: Vec<[Value; 2]> = if instruction.form == Form::Ballot {
        let zeros: Vec<_> = source(1).into_iter().map(|vote| g.binary(Op::Equal32, vote, 0u32)).collect();
        let against = g.pure(Kind::Pack, &zeros);
        source(0).into_iter().map(|members| [g.binary(Op::AndNot, against, members), members]).collect()
    } else {
        let values = source(1);
        source(2).into_iter().map(|selectors| [g.permute(&values, selectors); 2]).collect()
    };
    parts.iter_mut().zip(results).for_each(|(part, results)| part.finish(&results.map(Lanes::Narrow)));
}

impl<'a> Part<'a> {
    fn instruction(&self) -> &'a Instruction {
        self.translator.course.instructions[self.position]
    }

    fn sources(&self) -> SmallVec<[Lanes; 6]> {
        operands(self.instruction()).0.iter().map(|&slot| self.read(slot)).collect()
    }

    /// Gives the nodes that it has added.
    fn run_to(&mut self, end: usize) -> Vec<usize> {
        let first = self.graph.len();
        while self.position < end {
            match self.instruction().form {
                Form::Copy => self.finish(&self.sources()),
                Form::Pure(operation) => self.finish(&[self.graph.compute(operation, &self.sources())]),
                form => unreachable!("the parts meet for {form:?}"),
            }
        }
        (first..self.graph.len()).collect()
    }

    fn access(&mut self, accesses: &mut Accesses<'_>, admitted: &Admitted) {
        let Instruction { form, access, .. } = self.instruction();
        if *form == Form::Load {
            return self.finish(&accesses.load(access, admitted, self.number));
        }
        let data = &self.sources()[DATA..][..access.count.into()];
        accesses.store(access, admitted, self.number, self.address().mask, data);
        self.finish(&[]);
    }

    /// Gives the lanes that enter.
    fn step_aside(&mut self, skip: u32) -> Value {
        let lanes = self.graph.xor(self.sources()[0].word(), skip);
        self.finish(&[]);
        self.aside = Some((lanes, self.written.clone()));
        lanes
    }

    /// Gives its instruction these results, and goes on to the next.
    fn finish(&mut self, results: &[Lanes]) {
        let guard = self.guard();
        for (index, (&slot, &value)) in operands(self.instruction()).1.iter().zip(results).enumerate() {
            let value = guard.map_or(value, |guard| self.graph.choose(guard, value, self.read(slot)));
            self.written.insert(slot.offset, value);
            if self.translator.plan.kept_results[self.position] >> index & 1 != 0 {
                self.write_back(slot, value);
            }
        }
        self.position += 1;
    }

    /// Of its next instruction, as is [`Self::address`].
    fn guard(&self) -> Option<Value> {
        let (predicate, negation) = self.instruction().guard?;
        Some(self.graph.xor(self.read(predicate).word(), negation))
    }

    fn address(&self) -> Address {
        let operands = &self.instruction().operands;
        Address {
            index: self.read(operands[0]),
            base: Some(operands[1].offset).filter(|base| !self.translator.constants.contains_key(base)),
            mask: self.active().into_iter().chain(self.guard()).reduce(|a, b| self.graph.and(a, b)),
        }
    }

    /// Its share of a mask or a register of that class.
    fn place(&self, base: Base, offset: u32, class: Class) -> Place {
        Place(base, offset + class.warp_bytes() * (self.number * self.graph.lanes) as u32 / WARP as u32)
    }

    fn spread(&self, bits: Place) -> Value {
        let g = self.graph;
        if g.is_avx512() {
            return g.pure(Kind::Mask(bits), &[]);
        }
        let own_bits = g.table(|lane| 1 << lane);
        g.binary(Op::Equal32, g.and(g.pure(Kind::Bits(bits), &[]), own_bits), own_bits)
    }

    fn active(&self) -> Option<Value> {
        let place = self.place(Base::Warp, offset_of!(Warp, lanes) as u32, Class::Predicate);
        self.aside.as_ref().map(|&(lanes, _)| lanes).or_else(|| self.is_masked.then(|| self.spread(place)))
    }

    fn read(&self, slot: Slot) -> Lanes {
        self.written.get(&slot.offset).copied().unwrap_or_else(|| self.stored(slot))
    }

    /// Where the vectors of a register are. Only a double has two.
    fn places(&self, slot: Slot, class: Class) -> [Place; 2] {
        match (slot.varying, class) {
            (0, _) => [Place(Base::File, slot.offset); 2],
            (_, Class::Predicate) => [self.place(Base::Predicates, slot.offset, class); 2],
            (_, Class::Word) => [self.place(Base::Words, slot.offset, class); 2],
            (_, Class::Double) => [0, 4 * self.graph.lanes as u32]
                .map(|half| self.place(Base::Doubles, slot.offset + half, class)),
        }
    }

    /// What the slot holds when the chunk starts.
    fn stored(&self, slot: Slot) -> Lanes {
        let (g, class) = (self.graph, self.translator.program.layout.range_of(slot).class);
        let (places, read) = (self.places(slot, class), |place| g.pure(Kind::Read(place), &[]));
        match (class, self.translator.constants.get(&slot.offset)) {
            (Class::Predicate, Some(bit)) => Lanes::Narrow(bit.wrapping_neg().value(g)),
            (Class::Word, Some(&bits)) => Lanes::Narrow((bits as u32).value(g)),
            (Class::Double, Some(bits)) => Lanes::Wide([bits.value(g); 2]),
            (Class::Predicate, None) if slot.varying == 0 && !g.is_avx512() => {
                Lanes::Narrow(g.pure(Kind::Bits(places[0]), &[]))
            }
            (Class::Predicate, None) => Lanes::Narrow(self.spread(places[0])),
            (Class::Word, None) => Lanes::Narrow(read(places[0])),
            (Class::Double, None) => Lanes::Wide(places.map(read)),
        }
    }

    fn write_back(&self, slot: Slot, value: Lanes) {
        let (g, range) = (self.graph, self.translator.program.layout.range_of(slot));
        let active = if range.is_temporary { None } else { self.active() };
        let earlier = self.aside.as_ref().and_then(|(_, written)| written.get(&slot.offset).copied());
        let value = active
            .map_or(value, |active| g.choose(active, value, earlier.unwrap_or_else(|| self.stored(slot))));
        let write = if range.class == Class::Predicate { Kind::WriteBits } else { Kind::Write };
        for (place, &vector) in self.places(slot, range.class).into_iter().zip(value.values()) {
            g.effect(write(place), &[vector]);
        }
    }
}
