//! `cvt` between single numbers, against `rustc_apfloat` by way of 128-bit floats.

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::float::{FORMATS, Format, ROUNDINGS};
use crate::{Oracle, clamp, integer, optional};

fn exact(value: f64) -> Quad {
    Double::from_bits(value.to_bits().into()).convert(&mut false).value
}

fn rounded(value: Quad, format: Format, round: Round) -> u64 {
    fn to<F: Float>(value: Quad, round: Round) -> u64
    where
        Quad: FloatConvert<F>,
    {
        value.convert_r(round, &mut false).value.to_bits() as u64
    }
    [to::<Half>, to::<BFloat>, to::<Single>, to::<Double>][format as usize](value, round)
}

/// The sets of `.ftz` and `.sat` that a conversion between these may have. `None` is an integer.
fn flags(formats: [Option<Format>; 2]) -> impl Iterator<Item = (&'static str, bool, &'static str)> {
    let all = optional(".ftz").into_iter().flat_map(|(flush, ftz)| [(flush, ftz, ""), (flush, ftz, ".sat")]);
    let has = move |format| formats.contains(&Some(format));
    all.filter(move |&(_, ftz, sat)| (!ftz || has(Format::F32)) && (sat.is_empty() || !has(Format::Bf16)))
}

pub fn numbers(oracle: &mut Oracle) {
    let integers = || {
        [8, 16, 32, 64]
            .into_iter()
            .flat_map(|bits| [(format!("u{bits}"), bits, false), (format!("s{bits}"), bits, true)])
    };
    for (ty, bits, signed) in integers() {
        for (from, from_bits, from_signed) in integers() {
            // A wider register shows the extension too.
            let n = |a| integer(a, from_bits, from_signed);
            oracle.check(&format!("cvt.{ty}.{from} out:b64, in"), |[a]| {
                integer(n(a) as u64, bits, signed) as u64
            });
            if [i128::MIN, i128::MAX]
                .map(|end| clamp(end, from_bits, from_signed))
                .iter()
                .any(|&end| clamp(end, bits, signed) != end)
            {
                oracle.check(&format!("cvt.sat.{ty}.{from} out:b64, in"), |[a]| {
                    clamp(n(a), bits, signed) as u64
                });
            }
        }
        for ((float, format), (rounding, round)) in
            FORMATS.into_iter().flat_map(|format| ROUNDINGS.map(|mode| (format, mode)))
        {
            // `.ftz` and `.sat` mean little here, so they are tried in one mode.
            let forms = flags([Some(format), None]).take(if rounding == "rp" { 4 } else { 1 });
            for (flush, ftz, sat) in forms.filter(|_| bits > 8 || format != Format::Bf16) {
                oracle.check(&format!("cvt.{rounding}{flush}{sat}.{float}.{ty} out:{float}, in"), |[a]| {
                    format
                        .finish(rounded(Quad::from_i128(integer(a, bits, signed)).value, format, round), sat)
                });
                oracle.check(&format!("cvt.{rounding}i{flush}{sat}.{ty}.{float} out:{ty}, in"), |[a]| {
                    match format.value(format.flush(a, ftz)) {
                        nan if nan.is_nan() => u64::from(format == Format::F64 || bits == 64) << (bits - 1),
                        value => {
                            clamp(exact(value).to_i128_r(100, round, &mut false).value, bits, signed) as u64
                        }
                    }
                });
            }
        }
    }
    for ((to_name, to), (from_name, from)) in
        FORMATS.into_iter().flat_map(|to| FORMATS.map(|from| (to, from)))
    {
        let count = if to.bits() > from.bits() { 1 } else { 4 };
        for (&(rounding, round), (flush, ftz, sat)) in ROUNDINGS[..count]
            .iter()
            .flat_map(|mode| flags([Some(to), Some(from)]).map(move |flags| (mode, flags)))
        {
            let rounding = if count == 1 {
                String::new()
            } else {
                format!(".{rounding}{}", if to == from { "i" } else { "" })
            };
            oracle.check(
                &format!("cvt{rounding}{flush}{sat}.{to_name}.{from_name} out:{to_name}, in"),
                |[a]| {
                    let value =
                        exact(from.value(from.flush(a, ftz && from == Format::F32 && to != Format::F16)));
                    let value = if to == from { value.round_to_integral(round).value } else { value };
                    // This one only moves bits, so it keeps a NaN's.
                    if (to, from) == (Format::F32, Format::Bf16) && value.is_nan() {
                        return a << 16;
                    }
                    to.finish(to.flush(rounded(value, to, round), ftz && to == Format::F32), sat)
                },
            );
        }
    }
}
