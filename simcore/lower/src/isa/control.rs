//! Lowers control flow, the stack, and the miscellaneous instructions (manual, 9.7.12, 9.7.17 and 9.7.19).

use ir::{Class, Op, Pure, Type};

use crate::{Decoder, Result};

pub fn bra(d: &mut Decoder) -> Result {
    d.flag("uni");
    d.arity(1)?;
    d.branch(d.operand(0)?)
}

pub fn brx(d: &mut Decoder) -> Result {
    d.required_flag("idx")?;
    d.flag("uni");
    d.arity(2)?;
    let selector = d.source(0, 32)?;
    d.switch(selector, d.operand(1)?)
}

pub fn call(d: &mut Decoder) -> Result {
    d.flag("uni");
    d.call()
}

pub fn leave(d: &mut Decoder) -> Result {
    d.flag("uni");
    d.arity(0)?;
    d.leave(d.opcode() == "exit");
    Ok(())
}

pub fn trap(d: &mut Decoder) -> Result {
    d.arity(0)?;
    d.effect(Op::Trap { breakpoint: d.opcode() == "brkpt" }, &[]);
    Ok(())
}

pub fn nanosleep(d: &mut Decoder) -> Result {
    d.required_flag("u32")?;
    d.arity(1)?;
    let nanoseconds = d.source(0, 32)?;
    let nanoseconds = d.resized(nanoseconds, Class::Double, false);
    d.effect(Op::Sleep, &[nanoseconds]);
    Ok(())
}

/// Lowers hints to caches, performance counters, register budgets, and launches that overlap, which here run one after
/// the other. `discard` may leave the data as it is.
pub fn no_effect(d: &mut Decoder) -> Result {
    d.ignore(|_| true);
    Ok(())
}

pub fn grid_dependency(d: &mut Decoder) -> Result {
    if d.has("wait") && d.builder.kernel.observed.is_some() {
        d.effect(Op::WaitForGrid, &[]);
    }
    no_effect(d)
}

fn take_pointer_bits(d: &mut Decoder) -> Result<u32> {
    d.required(&[("u32", Type::U32), ("u64", Type::U64)]).map(Type::bits)
}

pub fn alloca(d: &mut Decoder) -> Result {
    let bits = take_pointer_bits(d)?;
    let aligned = d.operand_count() > 2;
    d.arity(2 + usize::from(aligned))?;
    let align = if aligned { d.immediate(2)? } else { 8 };
    if !align.is_power_of_two() || align > 1 << 23 {
        return Err(d.unexpected("the alignment must be a power of two, up to 2^23"));
    }
    let size = d.source(1, bits)?;
    let size = d.resized(size, Class::Double, false);
    let size = d.apply_with(Pure::Min { ty: Type::U64 }, size, u32::MAX.into());
    let size = d.resized(size, Class::Word, false);
    let address = d.allocate(size, align.max(8) as u32);
    let address = d.resized(address, Class::of_bits(bits), false);
    d.result(0, bits, address)
}

pub fn stacksave(d: &mut Decoder) -> Result {
    d.arity(1)?;
    let (bits, pointer) = (take_pointer_bits(d)?, d.stack_pointer());
    let pointer = d.resized(pointer, Class::of_bits(bits), false);
    d.result(0, bits, pointer)
}

pub fn stackrestore(d: &mut Decoder) -> Result {
    d.arity(1)?;
    let bits = take_pointer_bits(d)?;
    let pointer = d.source(0, bits)?;
    let pointer = d.resized(pointer, Class::Word, false);
    d.restore_stack(pointer);
    Ok(())
}
