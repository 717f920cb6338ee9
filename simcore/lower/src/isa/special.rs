//! Lowers reads of the special registers (manual, chapter 10).

use ir::{Class, Input, Op, Pure, Reg, Special, Type};
use ptx::ast::Name;

use crate::Decoder;

pub const RESERVED_SHARED_BYTES: u32 = 1024;

/// Returns the value of a special register, if `name` is one.
pub fn special_register(d: &mut Decoder, name: Name<'_>) -> Option<Reg> {
    let mut word = |input| Some(d.input(Class::Word, input));
    let special = Input::Special;
    if let Some(known) = Special::parse(name.name, name.selector) {
        return Some(d.input(known.class(), special(known)));
    } else if let Some(selector) = name.selector {
        return Special::parse(name.name, Some("x"))
            .filter(|_| selector == "w")
            .and(word(Input::Constant(0)));
    }
    // Each mask is a constant that is shifted by the lane's number, or the complement of that.
    let (shifted, is_complement): (u32, _) = match name.name {
        "%nwarpid" => return word(Input::Constant(64)),
        "%aggr_smem_size" => {
            let sources = [
                word(special(Special::TotalSharedBytes))?,
                word(Input::Constant(RESERVED_SHARED_BYTES.into()))?,
            ];
            return Some(d.apply(Pure::Add { ty: Type::U32 }, &sources));
        }
        "%current_graph_exec" => return Some(d.constant(Class::Double, 0)),
        "%reserved_smem_offset_cap" => return word(Input::Constant(RESERVED_SHARED_BYTES.into())),
        reserved if reserved.starts_with("%reserved_smem_offset_") => {
            let offset = match &reserved["%reserved_smem_offset_".len()..] {
                "begin" | "0" => 0,
                "1" => RESERVED_SHARED_BYTES / 2,
                "end" => RESERVED_SHARED_BYTES,
                _ => return None,
            };
            let address = d.reserved_shared() + offset;
            return Some(d.input(Class::Word, Input::Shared(address)));
        }
        "%clock" | "%clock64" => return Some(d.effect(Op::Clock, &[])[0]),
        "%globaltimer" | "%globaltimer_lo" => return Some(d.effect(Op::GlobalTimer, &[])[0]),
        "%clock_hi" | "%globaltimer_hi" => {
            let time = d.effect(if name.name == "%clock_hi" { Op::Clock } else { Op::GlobalTimer }, &[]);
            return Some(d.apply(Pure::UpperHalf { ty: Type::B64 }, &time));
        }
        "%lanemask_eq" => (1, false),
        "%lanemask_ge" => (u32::MAX, false),
        "%lanemask_gt" => (!1, false),
        "%lanemask_lt" => (u32::MAX, true),
        "%lanemask_le" => (!1, true),
        // Cooperative groups find the grid's barrier here.
        "%envreg1" | "%envreg2" => {
            let address = d.input(Class::Double, special(Special::Workspace));
            return Some(match name.name {
                "%envreg1" => d.apply(Pure::UpperHalf { ty: Type::B64 }, &[address]),
                _ => d.resized(address, Class::Word, false),
            });
        }
        // The driver sets no other environment, and no performance counter runs.
        other => {
            let number = other.strip_prefix("%envreg").or(other.strip_prefix("%pm"))?.trim_end_matches("_64");
            return number.parse::<u8>().is_ok_and(|number| number < 32).then(|| d.constant(Class::Word, 0));
        }
    };
    let sources = [word(Input::Constant(shifted.into()))?, word(special(Special::LaneId))?];
    let mask = d.apply(Pure::Shl { ty: Type::B32 }, &sources);
    Some(if is_complement { d.apply(Pure::Not { ty: Type::B32 }, &[mask]) } else { mask })
}
