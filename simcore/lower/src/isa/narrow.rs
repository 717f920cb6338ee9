//! Lowers `cvt` to and from tf32 and the packed types of 4 to 16 bits, and `cvt.pack` (manual, 9.7.9.21 and 22).

use ir::NarrowType::{self, Bf16, E2m1, E2m3, E3m2, E4m3, E5m2, F16, S2f6, Ue8m0};
use ir::{Class, Encoder, Half, Pure, Reg, Rounding, Type};

use crate::{Decoder, Result};

/// Each type's element, and how many it has.
#[rustfmt::skip]
const PACKED: [(&str, (NarrowType, u32)); 14] = [
    ("f16x2", (F16, 2)), ("bf16x2", (Bf16, 2)), ("ue8m0x2", (Ue8m0, 2)), ("s2f6x2", (S2f6, 2)),
    ("e5m2x2", (E5m2, 2)), ("e4m3x2", (E4m3, 2)), ("e3m2x2", (E3m2, 2)), ("e2m3x2", (E2m3, 2)), ("e2m1x2", (E2m1, 2)),
    ("e5m2x4", (E5m2, 4)), ("e4m3x4", (E4m3, 4)), ("e3m2x4", (E3m2, 4)), ("e2m3x4", (E2m3, 4)), ("e2m1x4", (E2m1, 4)),
];

/// Returns whether PTX has this conversion from a packed type, or else from f32.
fn exists(encoder: Encoder, count: u32, from: Option<NarrowType>, scaled: bool) -> bool {
    use Rounding::{Nearest, Up, Zero};
    let Encoder { to, rounding, relu, satfinite } = encoder;
    match (to, from, rounding) {
        (_, None, None) if count == 4 => satfinite && !scaled,
        _ if count == 4 => false,
        (F16 | Bf16, None, None | Some(Nearest | Zero)) => !scaled,
        (F16 | Bf16, Some(F16 | Bf16), _) | (F16, Some(Ue8m0 | S2f6), _) => false,
        (Bf16, Some(Ue8m0), Some(Nearest)) => !relu && !satfinite && !scaled,
        (Bf16, Some(_), Some(Nearest)) => true,
        (F16, Some(_), Some(Nearest)) => !satfinite && !scaled,
        (Ue8m0, None | Some(Bf16), Some(Zero | Up)) => !relu && !scaled,
        (S2f6, None | Some(Bf16), Some(Nearest)) => satfinite,
        (E5m2 | E4m3 | E3m2 | E2m3 | E2m1, None | Some(F16 | Bf16), Some(Nearest)) => satfinite && !scaled,
        _ => false,
    }
}

/// Lowers a `cvt`, if it is one of this file's.
pub fn cvt(d: &mut Decoder) -> Option<Result> {
    if d.flag("pack") {
        Some(pack(d))
    } else if d.flag("tf32") {
        Some(to_tf32(d))
    } else {
        d.choice(&PACKED).map(|(to, count)| to_packed(d, to, count))
    }
}

/// Takes `.f32` if it is the second type, and not the first.
fn take_f32_source(d: &mut Decoder) -> bool {
    let is_type = |name: &str| matches!(name, "f32" | "tf32") || PACKED.iter().any(|packed| packed.0 == name);
    let mut types = d.spelling().iter().filter(|name| is_type(name));
    types.next() != Some(&"f32") && d.flag("f32")
}

fn to_packed(d: &mut Decoder, to: NarrowType, count: u32) -> Result {
    let from = match d.choice(&PACKED) {
        Some((from, 2)) => Some(from),
        None if take_f32_source(d) => None,
        _ => return Err(d.unsupported()),
    };
    let rounding = if d.flag("rs") { None } else { Some(d.keyword()?) };
    let encoder = Encoder { to, rounding, relu: d.flag("relu"), satfinite: d.flag("satfinite") };
    let scaled = d.flag("scaled::n2::ue8m0");
    if !exists(encoder, count, from, scaled) {
        return Err(d.unsupported());
    }
    let value = match (encoder, from) {
        (Encoder { rounding: None, .. }, _) if count == 4 => stochastic_quad(d, encoder)?,
        (Encoder { rounding: None, .. }, _) => {
            d.arity(4)?;
            d.compute(Pure::StochasticPair { encoder }, 1)?
        }
        (
            Encoder { to: F16 | Bf16, rounding: Some(Rounding::Nearest), relu: false, satfinite: false },
            None,
        ) => {
            d.arity(3)?;
            d.compute(Pure::PackHalves { to: if to == F16 { Type::F16x2 } else { Type::Bf16x2 } }, 1)?
        }
        _ => pair(d, encoder, from, scaled)?,
    };
    d.result(0, count * to.bits(), value)
}

fn pair(d: &mut Decoder, encoder: Encoder, from: Option<NarrowType>, scaled: bool) -> Result<Reg> {
    let last = if from.is_some() { 2 } else { 3 };
    d.arity(last + usize::from(scaled))?;
    let scales = if scaled { d.source(last, 16)? } else { d.constant(Class::Word, 0x7f7f) };
    Ok(if let Some(from) = from {
        let source = d.source(1, 2 * from.bits())?;
        d.apply(Pure::ConvertPair { encoder, from }, &[source, scales])
    } else {
        let sources = [d.source(1, 32)?, d.source(2, 32)?, scales];
        d.apply(Pure::EncodePair { encoder }, &sources)
    })
}

fn stochastic_quad(d: &mut Decoder, encoder: Encoder) -> Result<Reg> {
    d.arity(3)?;
    let (values, random) = (d.read_vector(d.operand(1)?, 4, 32)?, d.source(2, 32)?);
    let half = |half| Pure::StochasticHalf { encoder, half };
    let halves = [
        d.apply(half(Half::High), &[values[0], values[1], random]),
        d.apply(half(Half::Low), &[values[2], values[3], random]),
    ];
    Ok(d.apply(Pure::Add { ty: Type::U32 }, &halves))
}

fn to_tf32(d: &mut Decoder) -> Result {
    if !take_f32_source(d) {
        return Err(d.unsupported());
    }
    let relu = !d.has("rna") && d.flag("relu");
    let conversion = Pure::ToTf32 { rounding: d.keyword()?, relu, satfinite: d.flag("satfinite") };
    d.lanewise(conversion).map(drop)
}

fn pack(d: &mut Decoder) -> Result {
    #[rustfmt::skip]
    let (bits, signed) = d.required(&[
        ("u2", (2, false)), ("u4", (4, false)), ("u8", (8, false)), ("u16", (16, false)),
        ("s2", (2, true)), ("s4", (4, true)), ("s8", (8, true)), ("s16", (16, true)),
    ])?;
    if !(d.flag("sat") && d.flag("s32") && (bits == 16 || d.flag("b32"))) {
        return Err(d.unsupported());
    }
    d.arity(if bits == 16 { 3 } else { 4 })?;
    let rest = if bits == 16 { d.constant(Class::Word, 0) } else { d.source(3, 32)? };
    let sources = [d.source(1, 32)?, d.source(2, 32)?, rest];
    let packed = d.apply(Pure::PackIntegers { bits, signed }, &sources);
    d.result(0, 32, packed)
}
