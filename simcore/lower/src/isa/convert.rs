//! Lowers `cvt` between single numbers (manual, 9.7.9.21). The common pairs of types are one operation each, and the
//! rest go by way of f64.

use ir::{Clamp, Class, Pure, Reg, Rounding, Type};

use super::float::{flushed, saturated};
use super::narrow;
use crate::{Decoder, Result};

/// Extends the low 8 or 16 bits of a word over the rest of it.
pub fn extend(bits: u32, signed: bool) -> Pure {
    match (bits, signed) {
        (8, false) => Pure::Convert { to: Type::U32, from: Type::U8 },
        (8, true) => Pure::Convert { to: Type::S32, from: Type::S8 },
        (_, false) => Pure::Convert { to: Type::U32, from: Type::U16 },
        (_, true) => Pure::Convert { to: Type::S32, from: Type::S16 },
    }
}

/// Extends a word to a double, or cuts a double to a word.
pub fn resize(to: Class, signed: bool) -> Pure {
    match (to, signed) {
        (Class::Double, false) => Pure::Convert { to: Type::U64, from: Type::U32 },
        (Class::Double, true) => Pure::Convert { to: Type::S64, from: Type::S32 },
        _ => Pure::Convert { to: Type::U32, from: Type::U64 },
    }
}

/// Returns whether PTX has a conversion with these modifiers. Those that no conversion of its kind takes are left over
/// later.
fn exists(d: &Decoder, to: Type, from: Type) -> bool {
    let is_number =
        |ty: Type| ty.is_integer() || matches!(ty, Type::F16 | Type::Bf16 | Type::F32 | Type::F64);
    let (has_any, involves) =
        (|names: &[&str]| names.iter().any(|name| d.has(name)), |ty| to == ty || from == ty);
    let (rounds, rounds_whole) = (has_any(&["rn", "rz", "rm", "rp"]), has_any(&["rni", "rzi", "rmi", "rpi"]));
    let fits_kind = match (to.is_integer(), from.is_integer()) {
        (true, true) => !d.has("sat") || from.range().0 < to.range().0 || from.range().1 > to.range().1,
        (true, false) => rounds_whole,
        (false, true) => rounds,
        _ if to == from => !rounds,
        _ if to.bits() < from.bits() => rounds && !rounds_whole,
        _ => !rounds_whole && (!rounds || involves(Type::Bf16)),
    };
    is_number(to)
        && is_number(from)
        && fits_kind
        && (!d.has("ftz") || involves(Type::F32))
        && !(d.has("sat") && involves(Type::Bf16))
        && (!has_any(&["relu", "satfinite"]) || from == Type::F32 && !has_any(&["rm", "rp", "ftz", "sat"]))
}

pub fn cvt(d: &mut Decoder) -> Result {
    if let Some(result) = narrow::cvt(d) {
        return result;
    }
    let (to, from) = (d.ty()?, d.ty()?);
    if !exists(d, to, from) {
        return Err(d.unsupported());
    }
    d.arity(2)?;
    let (source, target) = (d.operand(1)?, d.operand(0)?);
    let mut value = d.read(source, from.bits())?;
    if from.is_integer() && from.bits() < 32 && (to.bits() > from.bits() || !to.is_integer() || d.has("sat"))
    {
        value = d.apply(extend(from.bits(), from.is_signed()), &[value]);
    }
    let ftz = d.flag("ftz");
    // Hardware does not flush on the way to f16, which shows when rounding away from zero.
    value = flushed(d, ftz && from == Type::F32 && to != Type::F16, value);
    value = match (to.is_integer(), from.is_integer()) {
        (true, true) => between_integers(d, to, from, value),
        (true, false) => to_integer(d, to, from, value)?,
        (false, _) => to_float(d, to, from, value),
    };
    value = flushed(d, ftz && to == Type::F32, value);
    if to.bits() < 32 && d.is_wider(target, to.bits())? {
        value = d.apply(extend(to.bits(), to.is_signed()), &[value]);
    }
    d.write_vector(target, 1, to.bits(), to.is_signed(), &[value])
}

fn between_integers(d: &mut Decoder, to: Type, from: Type, mut value: Reg) -> Reg {
    if d.flag("sat") {
        let wide = d.resized(value, Class::Double, from.is_signed());
        value = d.apply(
            Pure::ClampInteger { to, from: if from.is_signed() { Type::S64 } else { Type::U64 } },
            &[wide],
        );
    }
    d.resized(value, to.class(), from.is_signed())
}

/// Makes a float an f32, unless it is an f64. That is exact.
pub fn at_least_f32(d: &mut Decoder, from: Type, value: Reg) -> (Type, Reg) {
    match from {
        Type::F16 | Type::Bf16 => (Type::F32, d.apply(Pure::Convert { to: Type::F32, from }, &[value])),
        _ => (from, value),
    }
}

fn take_integer_rounding(d: &mut Decoder) -> Option<Rounding> {
    d.take(|name| Rounding::parse(name.strip_suffix('i')?))
}

fn to_integer(d: &mut Decoder, to: Type, from: Type, value: Reg) -> Result<Reg> {
    let rounding = take_integer_rounding(d).ok_or_else(|| d.unsupported())?;
    d.flag("sat");
    let (from, mut value) = at_least_f32(d, from, value);
    if rounding != Rounding::Zero {
        value = d.apply(Pure::RoundToInteger { rounding, ty: from }, &[value]);
    }
    Ok(d.apply(Pure::Convert { to, from }, &[value]))
}

fn to_float(d: &mut Decoder, to: Type, from: Type, value: Reg) -> Reg {
    let (from, mut value) = at_least_f32(d, from, value);
    if !from.is_integer()
        && let Some(rounding) = take_integer_rounding(d)
    {
        value = d.apply(Pure::RoundToInteger { rounding, ty: from }, &[value]);
    }
    let rounding = d.take(Rounding::parse);
    let (clamp, satfinite) =
        if to.is_half() { (d.take(Clamp::parse), d.flag("satfinite")) } else { (None, false) };
    let is_plain = rounding == Some(Rounding::Nearest) && clamp.is_none() && !satfinite;
    value = match (to, from) {
        (Type::F32, Type::S32 | Type::U32 | Type::F64) | (Type::F16 | Type::Bf16, Type::F32) if is_plain => {
            d.apply(Pure::Convert { to, from }, &[value])
        }
        // A conversion from bf16 may name a rounding mode, which changes nothing.
        (Type::F32, Type::F32) => value,
        (Type::F64, _) => to_f64(d, from, rounding, value),
        _ => {
            let (exact, rounding) = (to_f64(d, from, None, value), rounding.unwrap_or(Rounding::Nearest));
            d.apply(Pure::Narrow { rounding, clamp, satfinite, to }, &[exact])
        }
    };
    saturated(d, to, value)
}

/// Converts to f64. Only a 64-bit integer can need rounding, and with no mode given it is rounded to odd.
fn to_f64(d: &mut Decoder, from: Type, rounding: Option<Rounding>, value: Reg) -> Reg {
    let conversion = match from {
        Type::F64 => return value,
        Type::S64 | Type::U64 => Pure::LongToF64 { rounding, from },
        Type::F32 | Type::U32 => Pure::Convert { to: Type::F64, from },
        _ => Pure::Convert { to: Type::F64, from: Type::S32 },
    };
    d.apply(conversion, &[value])
}
