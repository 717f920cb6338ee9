//! Implements `mma.m8n8k4` of f16, in which each pair of quads has a product of its own (manual, 9.7.14.5.1).

use std::array::from_fn;

use ir::Words;
use ir::matrix::{Accumulator, Element, Major, Quads, Unit};
use semantics::matrix::{Adder, Lines, narrow, widen};

use super::{read, require_whole, write};
use crate::context::{Context, Flow, Warp};
use crate::program::{Handler, Instruction};

/// Its sources are the words of A, B and C.
pub fn quad_product(quads: Quads) -> Box<dyn Handler> {
    Box::new(Multiplier(quads))
}

struct Multiplier(Quads);

/// Returns the lane of one of a product's eight threads.
fn lane(product: usize, thread: usize) -> usize {
    thread / 4 * 16 + 4 * product + thread % 4
}

/// Returns the thread that has an element of an accumulator, and its index there.
fn owner(accumulator: Accumulator, row: usize, column: usize) -> (usize, usize) {
    match accumulator {
        Accumulator::F16 => (row, column),
        _ => (row & 5 | column & 2, column & 5 | row & 2),
    }
}

fn half(registers: &[Words], lane: usize, index: usize) -> u32 {
    registers[index / 2][lane] >> (index % 2 * 16)
}

impl Multiplier {
    fn multiply(&self, adder: &Adder, product: usize, sources: &[Words], results: &mut [Words]) {
        let [a, b] = [0, 1].map(|side| {
            Lines::of(Element::F16, 4, |k, at| {
                let (thread, index) =
                    if self.0.majors[side] == Major::K { (at, k) } else { (at & 4 | k, at % 4) };
                half(&sources[2 * side..], lane(product, thread), index)
            })
        });
        let place = |accumulator, at: usize| {
            let (thread, index) = owner(accumulator, at / 8, at % 8);
            (lane(product, thread), index)
        };
        let mut sums = from_fn(|at| match place(self.0.c, at) {
            (lane, index) if self.0.c == Accumulator::F16 => widen(half(&sources[4..], lane, index)),
            (lane, index) => sources[4 + index][lane],
        });
        // SAFETY: these are f16s.
        unsafe { adder.add(false, a.strip(0, 4), b.strip(0, 4), &mut sums) };
        for (at, sum) in sums.into_iter().enumerate() {
            let (lane, index) = place(self.0.d, at);
            match self.0.d {
                Accumulator::F16 => results[index / 2][lane] |= narrow(sum) << (index % 2 * 16),
                _ => results[index][lane] = sum,
            }
        }
    }
}

impl Handler for Multiplier {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        require_whole(warps)?;
        let architecture = context.environment.machine.architecture;
        let adder = Adder::new(architecture, Unit::Mma, Element::F16, self.0.c.with(self.0.d), 4, false);
        let (source_slots, result_slots) = instruction.operands.split_at(4 + self.0.registers()[2]);
        for warp in warps {
            // SAFETY: all the operands are words.
            unsafe {
                let sources: Vec<_> =
                    source_slots.iter().map(|&slot| read(context.registers, slot, warp)).collect();
                let mut results = [[0; 32]; 8];
                (0..4).for_each(|product| self.multiply(&adder, product, &sources, &mut results));
                for (&slot, words) in result_slots.iter().zip(results) {
                    write(context.registers, slot, warp, words);
                }
            }
        }
        Ok(())
    }
}
