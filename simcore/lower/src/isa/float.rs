//! Lowers arithmetic on f32 and f64, and on 16-bit floats into f32 (manual, 9.7.3 and 9.7.5).

use ir::{Cost, Extremum, FloatMode, Pure, Reg, Rounding, Type};

use super::convert;
use crate::{Decoder, Result, Values};

/// Flushes an f32 register if `ftz`. The common operations do that themselves, and the rest have it done around them.
pub fn flushed(d: &mut Decoder, ftz: bool, value: Reg) -> Reg {
    if ftz { d.apply(Pure::Flush, &[value]) } else { value }
}

/// Takes `.sat`, and clamps the value if it is there.
pub fn saturated(d: &mut Decoder, ty: Type, value: Reg) -> Reg {
    if d.flag("sat") { d.apply(Pure::Saturate { ty }, &[value]) } else { value }
}

/// Lowers an instruction that is one operation, between flushes if `ftz`.
pub fn lanewise_flushed(d: &mut Decoder, ftz: bool, operation: Pure) -> Result<Cost> {
    let mut sources = d.sources(operation, 1)?;
    d.arity(1 + sources.len())?;
    sources.iter_mut().for_each(|source| *source = flushed(d, ftz, *source));
    let value = d.apply(operation, &sources);
    let value = flushed(d, ftz, value);
    d.result(0, operation.types().1.bits(), value).map(|()| operation.cost())
}

/// Returns the correctly rounded operation of the opcode.
pub fn rounded(d: &Decoder, mode: FloatMode) -> Result<Pure> {
    Ok(match d.opcode() {
        "add" => Pure::FloatAdd { mode },
        "sub" => Pure::FloatSub { mode },
        "mul" => Pure::FloatMul { mode },
        "fma" | "mad" => Pure::Fma { mode, negate_product: false, negate_addend: false },
        "div" => Pure::FloatDiv { mode },
        "rcp" => Pure::Rcp { mode },
        "sqrt" => Pure::Sqrt { mode },
        _ => return Err(d.unsupported()),
    })
}

pub fn arithmetic(d: &mut Decoder) -> Result<Cost> {
    let (opcode, ty) =
        (d.opcode(), d.required(&[("f32", Type::F32), ("f32x2", Type::F32x2), ("f64", Type::F64)])?);
    let has_mixed_form = ty == Type::F32 && matches!(opcode, "add" | "sub" | "fma");
    let mixed = has_mixed_form.then(|| d.choice(&[("f16", Type::F16), ("bf16", Type::Bf16)])).flatten();
    let ftz = ty != Type::F64 && mixed.is_none() && d.flag("ftz");
    let rounding = match (opcode, ty) {
        ("min" | "max", _) => return extremum(d, ty, ftz),
        ("abs", _) => return lanewise_flushed(d, ftz, Pure::FloatAbs { ty, ftz: false }),
        ("neg", _) => return lanewise_flushed(d, ftz, Pure::FloatNeg { ty, ftz: false }),
        ("rcp", Type::F64) if d.has("ftz") && d.flag("approx") && d.flag("ftz") => {
            return d.lanewise(Pure::CoarseRcp);
        }
        ("div", Type::F32) if d.flag("approx") => return lanewise_flushed(d, ftz, Pure::DivApprox),
        // The nearest result is inside the error bounds of `.full` and `.approx`.
        ("div", Type::F32) if d.flag("full") => Some(Rounding::Nearest),
        ("rcp" | "sqrt", Type::F32) if d.flag("approx") => Some(Rounding::Nearest),
        _ => d.take(Rounding::parse),
    };
    if rounding.is_none() && matches!(opcode, "fma" | "div" | "rcp" | "sqrt") {
        return Err(d.unsupported());
    }
    // A sum of mixed types is never fused.
    let rounding = rounding.or(mixed.map(|_| Rounding::Nearest));
    let operation = rounded(d, FloatMode { ty, rounding, ftz, clamp: None })?;
    let last = operation.types().0.len();
    d.arity(1 + last)?;
    let mut sources = Values::new();
    for index in 1..=last {
        let from = mixed.filter(|_| index < last).unwrap_or(ty);
        let source = d.source(index, from.bits())?;
        sources.push(convert::at_least_f32(d, from, source).1);
    }
    let mut value = d.apply(operation, &sources);
    if ty == Type::F32 && !matches!(opcode, "div" | "rcp" | "sqrt") {
        value = saturated(d, ty, value);
    }
    d.result(0, ty.bits(), value).map(|()| operation.cost())
}

pub fn take_extremum(d: &mut Decoder) -> Extremum {
    // With two inputs, `.xorsign` and `.abs` go together. With three there is only `.abs`.
    let has_three = d.operand_count() == 4;
    let xorsign = !has_three && d.has("abs") && d.flag("xorsign");
    Extremum {
        max: d.opcode() == "max",
        nan_wins: d.flag("NaN"),
        abs: (has_three || xorsign) && d.flag("abs"),
        xorsign,
    }
}

fn extremum(d: &mut Decoder, ty: Type, ftz: bool) -> Result<Cost> {
    let operation = Pure::FloatExtremum { extremum: take_extremum(d), ty, ftz: false };
    if d.operand_count() != 4 || ty != Type::F32 {
        return lanewise_flushed(d, ftz, operation);
    }
    let [a, b, c] =
        [d.source(1, 32)?, d.source(2, 32)?, d.source(3, 32)?].map(|source| flushed(d, ftz, source));
    let first = d.apply(operation, &[a, b]);
    let value = d.apply(operation, &[first, c]);
    d.result(0, 32, value).map(|()| operation.cost())
}

/// Lowers the instructions whose results the manual only bounds.
pub fn approximate(d: &mut Decoder) -> Result<Cost> {
    d.required_flag("approx")?;
    let (ty, ftz) = (d.ty()?, d.flag("ftz"));
    let operation = match (d.opcode(), ty) {
        ("rsqrt", Type::F64) if ftz => Pure::CoarseRsqrt,
        ("rsqrt", _) => Pure::Rsqrt { ty },
        ("ex2", _) => Pure::Ex2 { ty, ftz: ftz && ty.is_half() },
        ("tanh", _) => Pure::Tanh { ty, ftz: ftz && ty.is_half() },
        ("lg2", Type::F32) => Pure::Lg2,
        (opcode @ ("sin" | "cos"), _) if d.flag("2pi") => Pure::SineOfCycles { cosine: opcode == "cos" },
        ("sin", Type::F32) => Pure::Sin,
        ("cos", Type::F32) => Pure::Cos,
        _ => return Err(d.unsupported()),
    };
    lanewise_flushed(d, ftz && ty == Type::F32, operation)
}
