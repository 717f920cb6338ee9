//! Lowers atomic updates and reductions (manual, 9.7.13.5 to 7).

use ir::{AtomicOperation, Op, Update};
use ptx::ast::Operand;
use trace::event::Usage;

use super::copy;
use super::memory::{access, arity, take_ordering, take_space, take_vector};
use crate::probes::Participants;
use crate::{Decoder, Result, Values};

pub fn lower(d: &mut Decoder) -> Result {
    let (operation, space, count, ty) = (d.keyword()?, take_space(d), take_vector(d), d.ty()?);
    if ty.is_half() && !d.flag("noftz") {
        return Err(d.unsupported());
    }
    let (first, bits) = (usize::from(d.opcode() == "atom"), ty.bits());
    let signals = first == 0 && copy::take_signal(d);
    arity(d, first + 2 + usize::from(operation == AtomicOperation::Cas || signals))?;
    take_ordering(d);
    let pointer = d.pointer(first, space)?;
    let b = d.read_vector(d.operand(first + 1)?, count, bits)?;
    let c = if operation == AtomicOperation::Cas {
        d.read_vector(d.operand(first + 2)?, count, bits)?
    } else {
        b.clone()
    };
    d.probe_access(pointer, count * bits / 8, Usage::Atomic, Participants::ALL)?;
    let (width, mut olds) = (bits.div_ceil(64) as usize, Values::new());
    // The elements of a vector are atomic one by one.
    for (index, (b, c)) in (0..).zip(b.chunks(width).zip(c.chunks(width))) {
        let (access, mut sources) = access(d, pointer.element(index, bits), 1, bits)?;
        sources.extend(b.iter().chain(c).copied());
        olds.extend(
            d.effect(Op::Atomic { access, update: Update { operation, ty }, returns: true }, &sources),
        );
    }
    if signals {
        return copy::signal(d, space, count * bits / 8);
    }
    let target = if first == 1 { d.operand(0)? } else { &Operand::Sink };
    if *target == Operand::Sink { Ok(()) } else { d.write_vector(target, count, bits, false, &olds) }
}
