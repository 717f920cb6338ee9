//! Lowers the instructions for barriers in shared memory (manual, 9.7.13.15).

use ir::{Class, Op, Pure, Reg};

use super::memory::{order, take_ordering, take_space};
use crate::{Decoder, Result};

pub fn lower(d: &mut Decoder) -> Result {
    d.required_flag("b64")?;
    d.required::<fn(&mut Decoder) -> Result>(&[
        ("init", init),
        ("inval", inval),
        ("arrive", |d| arrive(d, false)),
        ("arrive_drop", |d| arrive(d, true)),
        ("expect_tx", |d| transact(d, false)),
        ("complete_tx", |d| transact(d, true)),
        ("test_wait", |d| wait(d, 3)),
        ("try_wait", |d| wait(d, d.operand_count().clamp(3, 4))),
        ("pending_count", |d| d.lanewise(Pure::PendingCount).map(drop)),
    ])?(d)
}

/// Returns the barrier's address, as a field and a source.
fn object(d: &mut Decoder, index: usize) -> Result<(ir::Pointer, Reg)> {
    take_ordering(d);
    let space = take_space(d);
    d.pointer(index, space).map(|pointer| (d.field(pointer), pointer.base))
}

fn init(d: &mut Decoder) -> Result {
    d.flag("layout::v0");
    d.arity(2)?;
    let ((barrier, base), count) = (object(d, 0)?, d.source(1, 32)?);
    d.effect(Op::MbarrierInit { barrier }, &[base, count]);
    Ok(())
}

fn inval(d: &mut Decoder) -> Result {
    d.arity(1)?;
    let (barrier, base) = object(d, 0)?;
    d.effect(Op::MbarrierInvalidate { barrier }, &[base]);
    Ok(())
}

fn arrive(d: &mut Decoder, drops: bool) -> Result {
    let expects = d.flag("expect_tx");
    let counted = d.flag("noComplete") | expects | (d.operand_count() > 2);
    d.arity(2 + usize::from(counted))?;
    let count = if counted { d.source(2, 32)? } else { d.constant(Class::Word, 1) };
    let (barrier, base) = object(d, 1)?;
    let state = d.effect(Op::MbarrierArrive { barrier, order: order(d), expects, drops }, &[base, count]);
    d.result(0, 64, state[0])
}

/// Lowers `cp.async.mbarrier.arrive`.
pub fn arrive_after_copies(d: &mut Decoder) -> Result {
    d.arity(1)?;
    d.required_flag("arrive")?;
    d.required_flag("b64")?;
    let (noinc, (barrier, base)) = (d.flag("noinc"), object(d, 0)?);
    d.effect(Op::ArriveAfterCopies { barrier, noinc }, &[base]);
    Ok(())
}

fn transact(d: &mut Decoder, completes: bool) -> Result {
    d.arity(2)?;
    let ((barrier, base), bytes) = (object(d, 0)?, d.source(1, 32)?);
    d.effect(Op::MbarrierTransact { barrier, completes }, &[base, bytes]);
    Ok(())
}

/// Lowers `test_wait` and `try_wait`. `try_wait` may give up at any time, and here does so at once.
fn wait(d: &mut Decoder, operands: usize) -> Result {
    d.arity(operands)?;
    let parity = d.flag("parity");
    let ((barrier, base), phase) = (object(d, 1)?, d.source(2, if parity { 32 } else { 64 })?);
    let done = d.effect(Op::MbarrierTest { barrier, order: order(d), parity }, &[base, phase]);
    d.result(0, 1, done[0])
}
