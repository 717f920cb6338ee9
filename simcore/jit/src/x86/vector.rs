//! Emits the operations on vectors, and the moves between vectors, masks and general registers.

use iced_x86::Register::{EAX, K1, RAX};
use iced_x86::{Code, RoundingControl};

use super::allocate::{Allocator, Location};
use super::assembler::{Assembler, Mask, Vector, asm};
use super::op::Format;
use super::{Emitter, SCRATCH, mask, scalar};
use crate::graph::{Kind, Nodes, Value};
use crate::vector::Op;

impl Emitter<'_> {
    pub(super) fn vector_node(&mut self, allocator: &mut Allocator, nodes: &Nodes, value: Value) {
        let (a, node) = (&mut self.a, &nodes.all[value.0 as usize]);
        let sources = &node.sources[..];
        match node.kind {
            Kind::Apply(..) if a.is_avx512() && mask::apply(a, allocator, nodes, value) => {}
            Kind::Apply(op, immediate) => apply(a, allocator, op, immediate, value, sources),
            Kind::CompareHalves(op, condition) => {
                let pairs = [0, 2].map(|first| {
                    (allocator.vector(a, sources[first]), allocator.operand(a, sources[first + 1]))
                });
                let to = allocator.define_mask(a, value);
                allocator.consume(sources);
                pairs
                    .into_iter()
                    .zip([to, K1])
                    .for_each(|((x, y), mask)| a.binary_into(op, mask, x, y, condition));
                asm!(a, VEX_Kunpckbw_kr_kr_kr, to, K1, to);
            }
            Kind::SelectHalf(half) => {
                let (mut mask, clear, set) = (
                    allocator.mask(a, sources[0]),
                    allocator.vector(a, sources[2]),
                    allocator.vector(a, sources[1]),
                );
                let Location::Vector(to) = allocator.define_after(a, value, sources) else {
                    unreachable!("it is a vector")
                };
                if let (Mask::Bits(both), 1) = (mask, half) {
                    asm!(a, VEX_Kshiftrw_kr_kr_imm8, K1, both, 8u32);
                    mask = Mask::Bits(K1);
                }
                a.under(mask);
                asm!(
                    a,
                    EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64,
                    a.whole(Vector(to)),
                    a.whole(clear),
                    a.whole(set)
                );
            }
            Kind::Broadcast(bytes) => {
                let to = allocator.define(a, value);
                match allocator.place(sources[0]) {
                    Location::Memory(from, held) if held >= bytes => a.broadcast(to, from, bytes.into()),
                    from => {
                        let from = scalar::in_register(a, from, RAX);
                        match (a.is_avx512(), bytes) {
                            (true, 4) => {
                                asm!(a, EVEX_Vpbroadcastd_zmm_k1z_r32, a.whole(to), from.full_register32())
                            }
                            (true, _) => asm!(a, EVEX_Vpbroadcastq_zmm_k1z_r64, a.whole(to), from),
                            _ => {
                                asm!(a, VEX_Vmovq_xmm_rm64, to.quarter(), from);
                                a.broadcast(to, to, bytes.into());
                            }
                        }
                    }
                }
                allocator.consume(sources);
            }
            Kind::FirstLane(bytes) => {
                let to = allocator.define_scalar(a, value);
                match (allocator.location(a, sources[0]), bytes) {
                    (Location::Memory(from, _), _) => scalar::load(a, to, Location::Memory(from, bytes)),
                    (Location::Vector(from), 4) => asm!(
                        a,
                        (a.pick(Code::VEX_Vmovd_rm32_xmm, Code::EVEX_Vmovd_rm32_xmm)),
                        to.full_register32(),
                        Vector(from).quarter()
                    ),
                    (Location::Vector(from), _) => asm!(
                        a,
                        (a.pick(Code::VEX_Vmovq_rm64_xmm, Code::EVEX_Vmovq_rm64_xmm)),
                        to,
                        Vector(from).quarter()
                    ),
                    _ => unreachable!("it is a vector"),
                }
                allocator.consume(sources);
            }
            Kind::Spread(part) => {
                let to = allocator.define_mask(a, value);
                let from = scalar::in_register(a, allocator.place(sources[0]), RAX);
                asm!(a, VEX_Kmovd_kr_r32, to, from.full_register32());
                if part != 0 {
                    asm!(a, VEX_Kshiftrd_kr_kr_imm8, to, to, 16u32);
                }
                allocator.consume(sources);
            }
            Kind::Pack => {
                let to = allocator.define_scalar(a, value).full_register32();
                if let [Mask::Bits(low), Mask::Bits(high)] =
                    [0, 1].map(|part| allocator.mask_location(sources[part]))
                {
                    asm!(a, VEX_Kunpckwd_kr_kr_kr, K1, high, low);
                    asm!(a, VEX_Kmovd_r32_kr, to, K1);
                } else {
                    a.lane_bits(to, allocator.mask_location(sources[0]));
                    for (part, &source) in sources.iter().enumerate().skip(1) {
                        a.lane_bits(EAX, allocator.mask_location(source));
                        asm!(a, Shl_rm32_imm8, EAX, (part * a.lanes) as u32);
                        asm!(a, Or_r32_rm32, to, EAX);
                    }
                }
                allocator.consume(sources);
            }
            _ => {
                let (number, lanes) = (allocator.vector(a, sources[1]), allocator.mask(a, sources[2]));
                let to = define_as(a, allocator, value, sources[0]);
                allocator.consume(sources);
                a.test_any(lanes);
                let back = a.label();
                let fix = self.defer(move |a| {
                    let one = a.constant([1f32.to_bits(); _]);
                    a.unary(Op::SqrtF32, SCRATCH[0], number, 0);
                    a.load(SCRATCH[1], one);
                    a.binary(Op::DivF32, SCRATCH[1], SCRATCH[1], SCRATCH[0], 0);
                    a.select(to, lanes, SCRATCH[1], to);
                    a.jump(Code::Jmp_rel32_64, back);
                });
                self.a.jump(Code::Jne_rel32_64, fix);
                self.a.bind(back);
            }
        }
    }
}

fn define_as(a: &mut Assembler, allocator: &mut Allocator, value: Value, initial: Value) -> Vector {
    let Location::Vector(vector) = allocator.define_as(a, value, initial) else {
        unreachable!("it is a vector")
    };
    Vector(vector)
}

fn apply(
    a: &mut Assembler,
    allocator: &mut Allocator,
    op: Op,
    immediate: u8,
    value: Value,
    sources: &[Value],
) {
    let format = op.format();
    let define = |a: &mut Assembler, allocator: &mut Allocator| {
        let Location::Vector(vector) = allocator.define_after(a, value, sources) else {
            unreachable!("it is a vector")
        };
        Vector(vector)
    };
    if let [source] = *sources {
        let source = match format {
            Format::ShiftByImmediate | Format::Extract(_) | Format::Narrow => {
                allocator.vector(a, source).into()
            }
            _ => allocator.operand(a, source),
        };
        let to = define(a, allocator);
        return a.unary(op, to, source, immediate);
    }
    if let (Format::Select, &[mask, set, clear]) = (format, sources) {
        let (mask, clear, set) =
            (allocator.mask(a, mask), allocator.vector(a, clear), allocator.operand(a, set));
        let to = define(a, allocator);
        return a.select(to, mask, set, clear);
    }
    // The immediate of arithmetic is an `ir::Rounding`.
    let rounding = match (format, immediate) {
        (Format::Binary | Format::Fma, 1..) => {
            [RoundingControl::RoundTowardZero, RoundingControl::RoundDown, RoundingControl::RoundUp]
                [usize::from(immediate) - 1]
        }
        _ => RoundingControl::None,
    };
    // Only the second source can be in memory.
    let swaps =
        op.commutes() && !allocator.is_in_register(sources[0]) && allocator.is_in_register(sources[1]);
    let (first, second) = (allocator.vector(a, sources[usize::from(swaps)]), sources[usize::from(!swaps)]);
    let second = if rounding == RoundingControl::None {
        allocator.operand(a, second)
    } else {
        allocator.vector(a, second).into()
    };
    let to = if let Some(&overwritten) = sources.get(2) {
        let to = define_as(a, allocator, value, overwritten);
        allocator.consume(sources);
        to
    } else {
        define(a, allocator)
    };
    a.rounding = rounding;
    a.binary(op, to, first, second, immediate);
}
