//! Lowers integer arithmetic (manual, 9.7.1).

use ir::{Class, Cost, PackedFunction, Pure, Type};

use crate::{Decoder, Result};

pub fn arithmetic(d: &mut Decoder) -> Result<Cost> {
    match (d.opcode(), d.peek_type()) {
        (_, Some(Type::U16x2 | Type::S16x2 | Type::U8x4 | Type::S8x4)) => packed(d),
        ("add", _) if d.flag("sat") => d.ty().and_then(|ty| d.lanewise(Pure::AddSaturating { ty })),
        ("sub", _) if d.flag("sat") => d.ty().and_then(|ty| d.lanewise(Pure::SubSaturating { ty })),
        ("mul", _) => d.ty().and_then(|ty| take_product(d, ty)).and_then(|product| d.lanewise(product)),
        ("mad", _) => match d.ty().and_then(|ty| take_product(d, ty))? {
            Pure::Mul { ty } if ty.bits() == 32 => d.lanewise(Pure::MulAdd { ty }),
            product => accumulate(d, product),
        },
        ("min" | "max", Some(ty @ Type::S32)) if d.flag("relu") => {
            let extremum = d.operation()?;
            with_relu(d, extremum, Pure::Max { ty })
        }
        _ => d.operation().and_then(|operation| d.lanewise(operation)),
    }
}

/// Lowers an operation whose result is then clamped at zero by `max`.
fn with_relu(d: &mut Decoder, operation: Pure, max: Pure) -> Result<Cost> {
    d.arity(3)?;
    let value = d.compute(operation, 1)?;
    let value = d.apply_with(max, value, 0);
    d.result(0, 32, value).map(|()| operation.cost())
}

fn packed(d: &mut Decoder) -> Result<Cost> {
    let (ty, sat) = (d.ty()?, d.flag("sat"));
    let each = |function| Pure::Packed { function, sat, ty };
    if d.opcode() == "neg" {
        d.arity(2)?;
        let (negation, sources) = (each(PackedFunction::Sub), [d.constant(Class::Word, 0), d.source(1, 32)?]);
        let value = d.apply(negation, &sources);
        return d.result(0, 32, value).map(|()| negation.cost());
    }
    let operation = each(PackedFunction::parse(d.opcode()).ok_or_else(|| d.unsupported())?);
    if d.flag("relu") { with_relu(d, operation, each(PackedFunction::Max)) } else { d.lanewise(operation) }
}

/// Takes the modifier that says which part of a product is wanted.
pub fn take_product(d: &mut Decoder, ty: Type) -> Result<Pure> {
    d.required(&[("lo", Pure::Mul { ty }), ("hi", Pure::MulHigh { ty }), ("wide", Pure::MulWide { ty })])
}

/// Adds the last operand to the product of the two before it.
fn accumulate(d: &mut Decoder, product: Pure) -> Result<Cost> {
    d.arity(4)?;
    let bits = product.types().1.bits();
    let add = match bits {
        _ if d.flag("sat") => Pure::AddSaturating { ty: product.types().1 },
        16 => Pure::Add { ty: Type::U16 },
        32 => Pure::Add { ty: Type::U32 },
        _ => Pure::Add { ty: Type::U64 },
    };
    let sources = [d.compute(product, 1)?, d.source(3, bits)?];
    let sum = d.apply(add, &sources);
    d.result(0, bits, sum).map(|()| product.cost())
}

pub fn mad24(d: &mut Decoder) -> Result<Cost> {
    let product = Pure::Mul24 { half: d.keyword()?, ty: d.ty()? };
    accumulate(d, product)
}
