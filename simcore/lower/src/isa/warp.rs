//! Lowers the instructions in which threads synchronise: shuffles, votes, matches, reductions and barriers (manual,
//! 9.7.9.5 and 6, and 9.7.13).
//!
//! A collective only moves words between lanes. What each lane can work out alone is done before and after it.

use ir::{
    Barrier, BarrierKind, Class, Cost, Input, Op, Pure, Reg, Relation, Special, Type, WARP, WarpReduction,
};

use super::compare::{SELECT_WORD, nonzero, of_words, truth};
use super::memory::order;
use super::movement::unpack;
use crate::{Decoder, Result, Values};

fn active_lanes(d: &mut Decoder) -> Reg {
    let lanes = d.effect(Op::ActiveMask, &[])[0];
    d.resized(lanes, Class::Word, false)
}

/// Reads the member mask, which is operand `index` with `.sync`, and otherwise the active lanes.
fn members(d: &mut Decoder, index: usize) -> Result<Reg> {
    let sync = d.flag("sync");
    d.arity(index + usize::from(sync))?;
    if sync { d.source(index, 32) } else { Ok(active_lanes(d)) }
}

/// Returns a predicate operand as 0 or 1.
fn vote_of(d: &mut Decoder, index: usize) -> Result<Reg> {
    d.source(index, 1).map(|predicate| truth(d, predicate))
}

fn lane_id(d: &mut Decoder) -> Reg {
    d.input(Class::Word, Input::Special(Special::LaneId))
}

fn equal(d: &mut Decoder, words: &[Reg]) -> Reg {
    d.apply(of_words(Relation::Equal), words)
}

pub fn activemask(d: &mut Decoder) -> Result {
    d.arity(1)?;
    d.required_flag("b32")?;
    let lanes = active_lanes(d);
    d.result(0, 32, lanes)
}

pub fn shfl(d: &mut Decoder) -> Result {
    d.required_flag("b32")?;
    let mode = d.keyword()?;
    let (members, value) = (members(d, 4)?, d.source(1, 32)?);
    let sources = [lane_id(d), d.source(2, 32)?, d.source(3, 32)?];
    let source = d.apply(Pure::ShuffleSource { mode }, &sources);
    let shuffled = d.collective(|meeting| Op::Permute { meeting }, &[members, value, source])[0];
    let in_range = d.apply_with(of_words(Relation::Less), source, WARP as u64);
    let (word, predicate) = d.pair(0)?;
    d.write(word, 32, shuffled)?;
    d.write(predicate, 1, in_range)
}

pub fn vote(d: &mut Decoder) -> Result {
    let sources = [members(d, 2)?, vote_of(d, 1)?];
    let ballots = d.collective(|meeting| Op::Ballot { meeting }, &sources);
    let verdict = match (d.required(&["ballot", "any", "all", "uni"].map(|name| (name, name)))?, d.ty()?) {
        ("ballot", Type::B32) => return d.result(0, 32, ballots[0]),
        ("any", Type::Pred) => nonzero(d, ballots[0]),
        ("all", Type::Pred) => equal(d, &ballots),
        ("uni", Type::Pred) => {
            let sides = [d.apply_with(of_words(Relation::Equal), ballots[0], 0), equal(d, &ballots)];
            d.apply(Pure::Or { ty: Type::Pred }, &sides)
        }
        _ => return Err(d.unsupported()),
    };
    d.result(0, 1, verdict)
}

pub fn match_sync(d: &mut Decoder) -> Result {
    let (all, width) =
        (d.required(&[("any", false), ("all", true)])?, d.required(&[("b32", 32), ("b64", 64)])?);
    let (members, value) = (members(d, 2)?, d.source(1, width)?);
    let sources: Values = [members].into_iter().chain(unpack(d, &[value], width, 32)).collect();
    let masks = d.collective(|meeting| Op::Match { meeting, words: sources.len() - 1 }, &sources);
    if !all {
        return d.result(0, 32, masks[0]);
    }
    let (agree, zero) = (equal(d, &masks), d.constant(Class::Word, 0));
    let mask = d.apply(SELECT_WORD, &[masks[1], zero, agree]);
    let (word, predicate) = d.pair(0)?;
    d.write(word, 32, mask)?;
    d.write(predicate, 1, agree)
}

pub fn redux(d: &mut Decoder) -> Result {
    let reduction =
        WarpReduction { operation: d.keyword()?, ty: d.ty()?, abs: d.flag("abs"), nan_wins: d.flag("NaN") };
    let sources = [members(d, 2)?, d.source(1, 32)?];
    let reduced = d.collective(|meeting| Op::Reduce { meeting, reduction }, &sources)[0];
    d.result(0, 32, reduced)
}

/// Elects the lowest member.
pub fn elect(d: &mut Decoder) -> Result {
    let members = members(d, 1)?;
    let present = d.collective(|meeting| Op::Ballot { meeting }, &[members, members])[1];
    let reversed = d.apply(Pure::Brev { ty: Type::B32 }, &[present]);
    let sources = [d.apply(Pure::Clz { ty: Type::B32 }, &[reversed]), lane_id(d)];
    let elected = equal(d, &sources);
    let (word, predicate) = d.pair(0)?;
    d.write(word, 32, sources[0])?;
    d.write(predicate, 1, elected)
}

pub fn barrier(d: &mut Decoder) -> Result<Cost> {
    if d.flag("warp") {
        let members = members(d, 0)?;
        d.collective(|meeting| Op::Meet { meeting, orders_warp: true }, &[members]);
        return Ok(Cost::WARP);
    }
    block_or_cluster_barrier(d).map(|()| Cost::BARRIER)
}

fn block_or_cluster_barrier(d: &mut Decoder) -> Result {
    let aligned = d.flag("aligned") || d.opcode() == "bar";
    if d.flag("cluster") {
        d.arity(0)?;
        d.uses_cluster();
        d.ignore(|name| matches!(name, "release" | "relaxed" | "acquire"));
        let kind =
            d.required(&[("arrive", BarrierKind::ClusterArrive), ("wait", BarrierKind::ClusterWait)])?;
        let unused = d.constant(Class::Word, 0);
        d.wait(Op::Barrier { barrier: Barrier { kind, plain: false, aligned } }, &[unused; 2]);
        let marker = if kind == BarrierKind::ClusterWait {
            Op::WaitedInCluster
        } else {
            Op::ArrivedInCluster { order: order(d) }
        };
        d.builder.mark(marker);
        return Ok(());
    }
    d.flag("cta");
    let kind = d.required(&[
        ("sync", BarrierKind::Sync),
        ("arrive", BarrierKind::Arrive),
        ("red", BarrierKind::Count),
    ])?;
    // A reduction has its result before the barrier's number, and its predicate last.
    let first = usize::from(kind == BarrierKind::Count);
    let counted = d.operand_count() > 1 + 2 * first;
    d.arity(1 + 2 * first + usize::from(counted))?;
    let threads = if counted { d.source(first + 1, 32)? } else { d.constant(Class::Word, 0) };
    let mut sources: Values = [d.source(first, 32)?, threads][..].into();
    let plain = kind == BarrierKind::Sync && !counted && d.immediate(0).is_ok_and(|number| number < 16);
    let op = Op::Barrier { barrier: Barrier { kind, plain, aligned } };
    if kind != BarrierKind::Count {
        d.wait(op, &sources);
        return Ok(());
    }
    sources.push(vote_of(d, d.operand_count() - 1)?);
    let counts = d.wait(op, &sources);
    let verdict = match (d.required(&["popc", "and", "or"].map(|name| (name, name)))?, d.ty()?) {
        ("popc", Type::U32) => return d.result(0, 32, counts[0]),
        ("and", Type::Pred) => equal(d, &counts),
        ("or", Type::Pred) => nonzero(d, counts[0]),
        _ => return Err(d.unsupported()),
    };
    d.result(0, 1, verdict)
}
