//! Lowers moves and packing (manual, 9.7.9.3 and 4).

use ir::{Class, Pure, Reg, Type};

use super::memory::take_vector;
use crate::{Decoder, Result, Values};

pub fn mov(d: &mut Decoder) -> Result {
    d.arity(2)?;
    let (count, bits) = (take_vector(d), d.ty()?.bits());
    let (target, source) = (d.operand(0)?, d.operand(1)?);
    if count > 1 {
        let values = d.read_vector(source, count, bits)?;
        return d.write_vector(target, count, bits, false, &values);
    }
    let (from, to) = (d.vector_length(source), d.vector_length(target));
    if !matches!((from, to), (1, 1) | (2 | 4, 1) | (1, 2 | 4)) || from != to && bits / from.max(to) < 8 {
        return Err(d.unexpected("a vector of 2 or 4 elements is packed into a scalar, or unpacked from one"));
    }
    let values = d.read_vector(source, from, bits / from)?;
    let values = if from > 1 { pack(d, &values, bits / from) } else { unpack(d, &values, bits, bits / to) };
    d.write_vector(target, to, bits / to, false, &values)
}

/// Joins values of `bits` bits each, the first lowest, into a word or into doubles.
pub fn pack(d: &mut Decoder, values: &[Reg], bits: u32) -> Values {
    if values.len() == 1 || bits >= 64 {
        return values.into();
    }
    let join = Pure::Join { ty: of_bits(bits) };
    let joined: Values = values.chunks(2).map(|pair| d.apply(join, pair)).collect();
    pack(d, &joined, 2 * bits)
}

/// Splits a word or doubles, `total` bits in all, into parts. Bits above a part's own mean nothing.
pub fn unpack(d: &mut Decoder, values: &[Reg], total: u32, part_bits: u32) -> Values {
    let bits = total / values.len() as u32;
    if bits <= part_bits {
        return values.into();
    }
    let mut parts = Values::new();
    for &value in values {
        let high = Pure::UpperHalf { ty: of_bits(bits) };
        parts.extend([d.resized(value, Class::Word, false), d.apply(high, &[value])]);
    }
    unpack(d, &parts, total, part_bits)
}

fn of_bits(bits: u32) -> Type {
    match bits {
        8 => Type::B8,
        16 => Type::B16,
        32 => Type::B32,
        _ => Type::B64,
    }
}
