//! Keeps masks in the mask registers of AVX-512, where an operation can make or take one there.

use iced_x86::Code;
use iced_x86::Register::K1;

use super::allocate::{Allocator, Location};
use super::assembler::{Assembler, Mask, Vector, asm};
use super::op::Format;
use crate::graph::{Kind, Nodes, Value};
use crate::vector::Op;

/// Emits the node `value`, or returns false if it is an operation on vectors.
pub fn apply(a: &mut Assembler, allocator: &mut Allocator, nodes: &Nodes, value: Value) -> bool {
    let node = &nodes.all[value.0 as usize];
    let (Kind::Apply(op, immediate), sources @ &[x, y]) = (node.kind, &node.sources[..]) else {
        return false;
    };
    if let Format::Compare { bits: 32, .. } = op.format() {
        let (x, y) = (allocator.vector(a, x), allocator.operand(a, y));
        let to = allocator.define_mask(a, value);
        allocator.consume(sources);
        a.binary_into(op, to, x, y, immediate);
        return true;
    }
    let code = match op {
        Op::And => Code::VEX_Kandw_kr_kr_kr,
        Op::AndNot => Code::VEX_Kandnw_kr_kr_kr,
        Op::Or => Code::VEX_Korw_kr_kr_kr,
        Op::Xor => Code::VEX_Kxorw_kr_kr_kr,
        _ => return false,
    };
    match (op, allocator.mask_register(x), allocator.mask_register(y)) {
        (_, Some(x), Some(y)) => {
            allocator.consume(sources);
            let to = allocator.define_mask(a, value);
            asm!(a, (code), to, x, y);
        }
        (Op::Xor, Some(x), None) if nodes.all[y.0 as usize].kind == Kind::Splat(u64::MAX) => {
            allocator.consume(sources);
            let to = allocator.define_mask(a, value);
            asm!(a, VEX_Knotw_kr_kr, to, x);
        }
        (Op::And | Op::AndNot, Some(mut mask), None) | (Op::And, None, Some(mut mask)) => {
            let kept = allocator.operand(a, if allocator.mask_register(x).is_some() { y } else { x });
            let Location::Vector(to) = allocator.define_after(a, value, sources) else {
                unreachable!("it is a vector")
            };
            if op == Op::AndNot {
                asm!(a, VEX_Knotw_kr_kr, K1, std::mem::replace(&mut mask, K1));
            }
            a.load_or_zero(Vector(to), kept, Mask::Bits(mask));
        }
        _ => return false,
    }
    true
}
