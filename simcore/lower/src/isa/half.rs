//! Lowers arithmetic on f16 and bf16, single or in pairs (manual, 9.7.4).

use ir::{Clamp, Cost, FloatMode, Pure, Rounding, Type};

use super::float::{rounded, take_extremum};
use crate::{Decoder, Result};

pub fn arithmetic(d: &mut Decoder) -> Result<Cost> {
    let ty = d.ty()?;
    let ftz = matches!(ty, Type::F16 | Type::F16x2) && d.flag("ftz");
    let operation = match d.opcode() {
        "abs" => Pure::FloatAbs { ty, ftz },
        "neg" => Pure::FloatNeg { ty, ftz },
        "min" | "max" => Pure::FloatExtremum { extremum: take_extremum(d), ty, ftz },
        opcode => {
            let mode = FloatMode { ty, rounding: d.take(Rounding::parse), ftz, clamp: d.take(Clamp::parse) };
            if opcode == "fma" && d.flag("oob") { Pure::FmaOutOfBounds { mode } } else { rounded(d, mode)? }
        }
    };
    d.lanewise(operation)
}
