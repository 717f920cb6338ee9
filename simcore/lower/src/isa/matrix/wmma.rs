//! Lowers `wmma` (manual, 9.7.14.4). Its fragments are those of `mma`, side by side, and move by ordinary loads and
//! stores.

use ir::matrix::{Accumulator, Element, FragmentLayout, Product, Source, Unit};
use ir::{Class, Cost, Input, Op, Pure, Reg, Space, Special};

use super::mma::{doubles, fragments};
use super::{ACCUMULATORS, ELEMENTS, Shape, allow, emit, fragment, take_layout, take_operation};
use crate::isa::movement::{pack, unpack};
use crate::isa::{Pointer, load, store};
use crate::{Decoder, Result, Values};

/// A or B of f16 always takes this many registers, and repeats itself to fill them.
const F16_REGISTERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    A,
    B,
    Accumulator,
}

pub fn lower(d: &mut Decoder) -> Result<Cost> {
    let shape = Shape::take(d)?;
    if d.flag("mma") {
        return product(d, shape);
    }
    let is_store = d.required(&[("load", false), ("store", true)])?;
    let roles = [("a", Role::A), ("b", Role::B), ("c", Role::Accumulator), ("d", Role::Accumulator)];
    let role = d.required(if is_store { &roles[3..] } else { &roles[..3] })?;
    let fragment = Fragment::take(d, shape, role)?;
    transfer(d, &fragment, is_store)
}

fn has_element(Shape { m, n, k }: Shape, element: Element) -> bool {
    use Element::{B1, Bf16, F16, S4, S8, Tf32, U4, U8};
    matches!(
        ((m, n), k, element),
        ((16, 16) | (8, 32) | (32, 8), 16, F16 | Bf16 | S8 | U8)
            | ((16, 16), 8, Tf32)
            | ((8, 8), 32, S4 | U4)
            | ((8, 8), 128, B1)
    )
}

fn product(d: &mut Decoder, shape: Shape) -> Result<Cost> {
    // Loads put either layout into the same form.
    let k_major = [take_layout(d)?, !take_layout(d)?];
    if d.has("f64") {
        allow(d, shape == Shape::M8N8K4)?;
        return doubles(d, shape);
    }
    d.arity(4)?;
    let result = d.required(ACCUMULATORS)?;
    let is_named = ELEMENTS.iter().any(|&(name, element)| element != Element::F16 && d.has(name));
    let elements = if is_named { [d.required(ELEMENTS)?, d.required(ELEMENTS)?] } else { [Element::F16; 2] };
    let addend = d.required(ACCUMULATORS)?;
    let (element, bits) = (elements[0], elements[0].bits());
    allow(d, has_element(shape, element) && elements[1] == element && (bits >= 8 || k_major == [true; 2]))?;
    let product = Product {
        unit: Unit::Wmma,
        operation: take_operation(d, elements, [addend, result])?,
        tiling: shape.tiling(bits, false),
        elements,
        sources: [Source::Registers; 2],
        c: addend,
        d: result,
        selector: None,
        scaling: None,
    };
    let used = product.registers();
    let named = if element == Element::F16 { [F16_REGISTERS, F16_REGISTERS, used[2], used[3]] } else { used };
    let [a, b, c] = fragments(d, named, 32)?;
    emit(d, Op::Product { product }, &[&a[..used[0]], &b[..used[1]], &c].concat())
}

/// Where a warp's elements are in a matrix. Each four lanes have one *line* of a tile: a row, or a column of B.
struct Fragment {
    bits: usize,
    /// How many consecutive elements of a line a lane has in each tile.
    run: usize,
    /// The first line of each tile, and its first element along the lines, in the order of the registers.
    tiles: Vec<(usize, usize)>,
    /// Whether a line is contiguous in memory.
    along_lines: bool,
    default_stride: usize,
    /// The number of registers that the instruction names.
    registers: usize,
}

impl Fragment {
    fn take(d: &mut Decoder, shape: Shape, role: Role) -> Result<Self> {
        let along_lines = take_layout(d)? == (role != Role::B);
        let mut repeats = false;
        let bits = if d.flag("f64") {
            allow(d, shape == Shape::M8N8K4)?;
            64
        } else if role == Role::Accumulator {
            let (bits, elements) = match d.required(ACCUMULATORS)? {
                Accumulator::F16 => (16, &[Element::F16][..]),
                Accumulator::F32 => (32, &[Element::F16, Element::Tf32][..]),
                Accumulator::S32 => (32, &[Element::S8, Element::S4, Element::B1][..]),
            };
            allow(d, elements.iter().any(|&element| has_element(shape, element)))?;
            bits
        } else {
            let element = d.required(ELEMENTS)?;
            allow(d, has_element(shape, element) && (element.bits() >= 8 || along_lines))?;
            repeats = element == Element::F16;
            element.bits()
        };
        let (tiling, per_register) = (shape.tiling(bits.min(32), false), (32 / bits).max(1));
        let (lines, length, run) = match role {
            Role::A => (shape.m, shape.k, per_register),
            Role::B => (shape.n, shape.k, per_register),
            Role::Accumulator => (shape.m, shape.n, 2),
        };
        let mut tiles: Vec<_> =
            (0..lines / 8).flat_map(|line| (0..length / (4 * run)).map(move |at| (line, at))).collect();
        match role {
            Role::A => tiles.sort_by_key(|&(m, chunk)| tiling.a_register(m, chunk)),
            Role::B => {}
            Role::Accumulator => tiles.sort_by_key(|&(m, n)| tiling.accumulator(m, n)),
        }
        Ok(Self {
            bits,
            run,
            registers: if repeats { F16_REGISTERS } else { tiles.len() * run / per_register },
            tiles: tiles.into_iter().map(|(line, at)| (8 * line, 4 * run * at)).collect(),
            along_lines,
            default_stride: if along_lines { length } else { lines },
        })
    }

    /// Returns the bits of each access, and where those of lane 0 are: a number of strides, and of elements after that.
    fn accesses(&self) -> (usize, impl Iterator<Item = (usize, usize)>) {
        let step = if self.along_lines { (32 / self.bits).max(1) } else { 1 };
        let places = self.tiles.iter().flat_map(move |&(line, first)| {
            (first..first + self.run)
                .step_by(step)
                .map(move |at| if self.along_lines { (line, at) } else { (at, line) })
        });
        (step * self.bits, places)
    }

    /// Returns each lane's address, for an access that is `strides` into the matrix in lane 0.
    fn address(&self, d: &mut Decoder, base: Reg, stride: Reg, strides: usize) -> Reg {
        let layout = FragmentLayout {
            run: self.run as u32,
            along_lines: self.along_lines,
            element_bits: self.bits as u32,
        };
        let address = Pure::FragmentAddress { layout, strides: strides as u32 };
        let lane = d.input(Class::Word, Input::Special(Special::LaneId));
        d.apply(address, &[base, stride, lane])
    }
}

fn transfer(d: &mut Decoder, matrix: &Fragment, is_store: bool) -> Result<Cost> {
    let has_stride = d.operand_count() > 2;
    d.arity(2 + usize::from(has_stride))?;
    let space =
        d.choice(&[("global", Space::Global), ("shared", Space::Shared), ("shared::cta", Space::Shared)]);
    let pointer = d.pointer(usize::from(!is_store), space.unwrap_or(Space::Generic))?;
    let base = d.resized(pointer.base, Class::Double, false);
    let stride =
        if has_stride { d.source(2, 32)? } else { d.constant(Class::Word, matrix.default_stride as u64) };

    let (bits, places) = matrix.accesses();
    let (bits, register_bits) = (bits as u32, bits.max(32) as u32);
    let mut addresses = std::collections::BTreeMap::new();
    let mut pointers = Vec::new();
    for (strides, elements) in places {
        let base = *addresses.entry(strides).or_insert_with(|| matrix.address(d, base, stride, strides));
        let offset = pointer.offset.wrapping_add((elements * matrix.bits / 8) as i64);
        pointers.push(Pointer { base, offset, ..pointer });
    }
    let by_register = pointers.chunks((register_bits / bits) as usize);
    if is_store {
        for (pointers, register) in by_register.zip(fragment(d, 1, matrix.registers, register_bits)?) {
            for (&pointer, part) in pointers.iter().zip(unpack(d, &[register], register_bits, bits)) {
                store(d, pointer, bits, &[part])?;
            }
        }
        return Ok(Cost::STORE);
    }
    let mut values = Values::new();
    for pointers in by_register {
        let mut parts = Values::new();
        for &pointer in pointers {
            parts.extend(load(d, pointer, 1, bits, false)?);
        }
        values.extend(pack(d, &parts, bits));
    }
    let values: Values = values.iter().copied().cycle().take(matrix.registers).collect();
    d.write_vector(d.operand(0)?, matrix.registers as u32, register_bits, false, &values).map(|()| Cost::LOAD)
}
