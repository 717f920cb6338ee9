//! Lowers addresses in the shared memory of other blocks, and control of a cluster's launch (manual, 9.7.9.23 and 24,
//! and 9.7.13.17 and 18).

use ir::{Class, Input, Op, Pure, RANK_SHIFT, Special, Type};

use super::memory::take_space;
use super::movement::unpack;
use crate::{Decoder, Result};

pub fn lower(d: &mut Decoder) -> Result {
    d.uses_cluster();
    if d.opcode() == "clusterlaunchcontrol" {
        return if d.flag("try_cancel") { try_cancel(d) } else { query_cancel(d) };
    }
    // A generic address has the shared one in its low word, so both are treated alike.
    take_space(d);
    let bits = d.required(&[("u32", 32), ("u64", 64)])?;
    let ty = if bits == 32 { Type::B32 } else { Type::B64 };
    let address = d.source(1, bits)?;
    if d.opcode() == "getctarank" {
        d.arity(2)?;
        let low = d.resized(address, Class::Word, false);
        let rank = d.apply_with(Pure::Shr { ty: Type::U32 }, low, RANK_SHIFT.into());
        return d.result(0, 32, rank);
    }
    d.arity(3)?;
    let rank = d.source(2, 32)?;
    let rank = d.apply_with(Pure::Shl { ty: Type::B32 }, rank, RANK_SHIFT.into());
    let sources = [
        d.apply_with(Pure::And { ty }, address, !u64::from(u32::MAX << RANK_SHIFT)),
        d.resized(rank, ty.class(), false),
    ];
    let mapped = d.apply(Pure::Or { ty }, &sources);
    d.result(0, bits, mapped)
}

fn try_cancel(d: &mut Decoder) -> Result {
    d.arity(2)?;
    for name in ["async", "mbarrier::complete_tx::bytes", "b128"] {
        d.required_flag(name)?;
    }
    let (space, multicast) = (take_space(d), d.flag("multicast::cluster::all"));
    let (response, barrier) = (d.pointer(0, space)?, d.pointer(1, space)?);
    let blocks = d.input(Class::Word, Input::Special(Special::ClusterBlocks));
    d.effect(
        Op::TryCancel { response: d.field(response), barrier: d.field(barrier), multicast },
        &[response.base, barrier.base, blocks],
    );
    Ok(())
}

/// Lowers `query_cancel`. A response is a block's three coordinates, and whether it was cancelled.
fn query_cancel(d: &mut Decoder) -> Result {
    d.arity(2)?;
    d.required_flag("query_cancel")?;
    d.ignore(|name| matches!(name, "pred" | "v4" | "b32" | "b128"));
    let response = d.read_vector(d.operand(1)?, 1, 128)?;
    let words = unpack(d, &response, 128, 32);
    if d.flag("is_canceled") {
        let cancelled = super::nonzero(d, words[3]);
        d.result(0, 1, cancelled)
    } else if d.flag("get_first_ctaid") {
        d.write_vector(d.operand(0)?, 4, 32, false, &words)
    } else {
        let axis =
            d.required(&[("get_first_ctaid::x", 0), ("get_first_ctaid::y", 1), ("get_first_ctaid::z", 2)])?;
        d.result(0, 32, words[axis])
    }
}
