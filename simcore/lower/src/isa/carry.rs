//! Lowers extended-precision arithmetic (manual, 9.7.2).
//!
//! The flag is held as an adder's carry, so a subtraction adds the complement and "no borrow" is a set flag.
//! Chains of one kind are as the manual says; mixed ones, which it does not cover, see that one flag.

use ir::{Class, Cost, Pure};

use crate::{Decoder, Result};

pub fn lower(d: &mut Decoder) -> Result<Cost> {
    let (opcode, ty, carry_out) = (d.opcode(), d.ty()?, d.flag("cc"));
    if !ty.is_integer() {
        return Err(d.unsupported());
    }
    let (bits, subtracts) = (ty.bits(), opcode.starts_with("sub"));
    let (a, b) = match opcode {
        "mad" | "madc" => {
            d.arity(4)?;
            let product = super::integer::take_product(d, ty)?;
            (d.compute(product, 1)?, d.source(3, bits)?)
        }
        "add" | "addc" | "sub" | "subc" => {
            d.arity(3)?;
            (d.source(1, bits)?, d.source(2, bits)?)
        }
        _ => return Err(d.unsupported()),
    };
    let (not, sum, carry) = (Pure::Not { ty }, Pure::AddWithCarry { ty }, Pure::CarryOut { ty });
    let b = if subtracts { d.apply(not, &[b]) } else { b };
    let flag = d.carry_flag();
    let carry_in = if opcode.ends_with('c') { flag } else { d.constant(Class::Word, subtracts.into()) };
    if carry_out {
        let carry = d.apply(carry, &[a, b, carry_in]);
        d.assign(flag, carry);
    }
    let value = d.apply(sum, &[a, b, carry_in]);
    d.result(0, bits, value).map(|()| sum.cost())
}
