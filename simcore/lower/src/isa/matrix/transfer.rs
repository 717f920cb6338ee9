//! Lowers `ldmatrix`, `stmatrix` and `movmatrix` (manual, 9.7.14.5.15 to 17).

use ir::matrix::{Arrangement, Rows};
use ir::{Class, Cost, Op, Space};
use trace::event::Usage;

use super::{allow, emit, fragment};
use crate::isa::Pointer;
use crate::probes::Participants;
use crate::{Decoder, Result};

pub fn load_or_store(d: &mut Decoder) -> Result<Cost> {
    d.arity(2)?;
    let (store, transposed) = (d.opcode() == "stmatrix", d.flag("trans"));
    let shape =
        d.required(&[("m8n8", (8, 8)), ("m16n16", (16, 16)), ("m8n16", (8, 16)), ("m16n8", (16, 8))])?;
    let mut registers = d.required(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
    let packing = if !store && d.flag("b8x16") {
        Some(d.required(&[("b6x16_p32", 6), ("b4x16_p64", 4)])?)
    } else {
        None
    };
    let bits = if packing.is_some() { 8 } else { d.required(&[("b16", 16), ("b8", 8)])? };
    let arrangement = match (shape, bits, transposed) {
        ((8, 8), 16, false) => Arrangement::Plain,
        ((8, 8), 16, true) => Arrangement::Transposed,
        ((8, 16), 8, false) if packing.is_some() => Arrangement::Plain,
        ((16, 8), 8, true) if store => Arrangement::TransposedBytes,
        ((16, 16), 8, true) if !store => {
            registers *= 2;
            Arrangement::TransposedBytes
        }
        _ => return Err(d.unsupported()),
    };
    allow(d, registers <= 4)?;

    let space = d.choice(&[("shared", Space::Shared), ("shared::cta", Space::Shared)]);
    let pointer = d.pointer(usize::from(!store), space.unwrap_or(Space::Generic))?;
    if !matches!(pointer.space, Space::Shared | Space::Generic) {
        return Err(d.unexpected("the variable is not in shared memory"));
    }
    let addressing_lanes = Participants::Lanes(u32::MAX >> (32 - 8 * registers));
    d.probe_access(pointer, 16, if store { Usage::Store } else { Usage::Load }, addressing_lanes)?;
    let base = d.resized(
        pointer.base,
        if pointer.space == Space::Generic { Class::Double } else { Class::Word },
        false,
    );
    let address = d.field(Pointer { base, ..pointer });
    let rows = Rows { address, registers, arrangement, packed_bits: packing.unwrap_or(0) };
    if !store {
        return emit(d, Op::LoadMatrix { rows }, &[base]);
    }
    let (op, data) = (Op::StoreMatrix { rows }, fragment(d, 1, registers, 32)?);
    d.effect(op, &[&[base], &data[..]].concat());
    Ok(op.cost())
}

pub fn movmatrix(d: &mut Decoder) -> Result<Cost> {
    d.arity(2)?;
    ["m8n8", "trans", "b16"].into_iter().try_for_each(|name| d.required_flag(name))?;
    let source = d.source(1, 32)?;
    emit(d, Op::TransposeMatrix, &[source])
}
