//! Emits loads and stores, and the guards before them.

use std::mem::offset_of;

use iced_x86::Register::{EAX, RAX};
use iced_x86::{Code, MemoryOperand};

use super::allocate::{Allocator, Location};
use super::assembler::{Assembler, Mask, Vector, asm, at};
use super::edge::copy;
use super::scattered::{gather, scatter, stream};
use super::{Emitter, in_workspace, scalar};
use crate::graph::{Guard, Kind, Nodes, Value, Width};
use crate::runtime::{COMMIT, Workspace};
use crate::vector::Op;

impl Emitter<'_> {
    pub(super) fn memory_node(&mut self, allocator: &mut Allocator, nodes: &Nodes, value: Value) {
        let (a, node) = (&mut self.a, &nodes.all[value.0 as usize]);
        let sources = &node.sources[..];
        if let Kind::Guard(site) = node.kind {
            return self.guard(allocator, site, &nodes.guards[&site], value, sources);
        } else if let Kind::Commit(site) = node.kind {
            let (back, slow_access) = (a.label(), self.slow_access);
            let commit = self.defer(move |a| {
                asm!(a, Mov_r32_imm32, EAX, site as u32 | COMMIT);
                a.jump(Code::Call_rel32_64, slow_access);
                a.jump(Code::Jmp_rel32_64, back);
            });
            asm!(self.a, Cmp_rm32_imm8, in_workspace(offset_of!(Workspace, is_buffered)), 0);
            self.a.jump(Code::Jne_rel32_64, commit);
            return self.a.bind(back);
        }
        let pointer = allocator.scalar(a, sources[0]);
        match node.kind {
            Kind::Load(Width::Scalar(bytes), offset) => {
                let to = allocator.define_scalar(a, value);
                scalar::load(a, to, Location::Memory(at(pointer, offset), bytes));
            }
            Kind::Load(width, offset) => {
                let to = allocator.define(a, value);
                load(a, width, to, at(pointer, offset));
            }
            Kind::Prefetch(offset) => asm!(a, Prefetcht0_m8, at(pointer, offset)),
            Kind::Gather(number) => {
                let to = allocator.define(a, value);
                gather(
                    a,
                    &nodes.gathers[number],
                    pointer,
                    sources.get(1).map(|&lanes| allocator.place(lanes)),
                    to,
                );
            }
            Kind::Stream(frontier) => {
                stream(a, in_workspace(frontier as usize), pointer, allocator.place(sources[1]))
            }
            Kind::Store(Width::Scalar(bytes), offset) => {
                copy(a, Location::Memory(at(pointer, offset), bytes), allocator.place(sources[1]))
            }
            Kind::Store(width, offset) => {
                let (from, mask) =
                    (allocator.vector(a, sources[1]), sources.get(2).map(|&mask| allocator.mask(a, mask)));
                store(a, width, at(pointer, offset), from, mask);
            }
            Kind::Accumulate(offset) => match allocator.place(sources[1]) {
                Location::Number(count) => asm!(a, Add_rm64_imm32, at(pointer, offset), count as i32),
                count => {
                    let count = scalar::in_register(a, count, RAX);
                    asm!(a, Add_rm64_r64, at(pointer, offset), count);
                }
            },
            Kind::Scatter(lanes) => {
                scatter(a, lanes, pointer, allocator.place(sources[1]));
            }
            kind => unreachable!("{kind:?} touches no memory"),
        }
        allocator.consume(sources);
    }

    fn guard(
        &mut self,
        allocator: &mut Allocator,
        site: usize,
        guard: &Guard,
        value: Value,
        sources: &[Value],
    ) {
        let a = &mut self.a;
        let Location::Scalar(pointer) = allocator.define_as(a, value, sources[0]) else {
            unreachable!("it is a scalar")
        };
        let (mut scalars, mut vectors) =
            (offset_of!(Workspace, addresses), offset_of!(Workspace, addresses) + 64);
        let mut evidence = vec![(
            Location::Memory(in_workspace(offset_of!(Workspace, lanes)), 4),
            allocator.place(sources[1]),
        )];
        for &address in &guard.addresses {
            let from = allocator.location(a, address);
            let (offset, bytes, step) =
                if from.is_scalar() { (&mut scalars, 8, 8) } else { (&mut vectors, 0, 4 * a.lanes) };
            evidence.push((Location::Memory(in_workspace(*offset), bytes), from));
            *offset += step;
        }
        let (back, slow_access) = (a.label(), self.slow_access);
        let slow = self.defer(move |a| {
            evidence.into_iter().for_each(|(to, from)| copy(a, to, from));
            asm!(a, Mov_r32_imm32, EAX, site as u32);
            a.jump(Code::Call_rel32_64, slow_access);
            asm!(a, Mov_r64_rm64, pointer, RAX);
            a.jump(Code::Jmp_rel32_64, back);
        });
        let a = &mut self.a;
        for condition in &guard.conditions {
            let flags = scalar::compare(
                a,
                condition.test,
                condition.wide,
                allocator.place(condition.a),
                allocator.place(condition.b),
            );
            a.jump(flags.jumps[1], slow);
        }
        if let Some(faults) = guard.faults {
            a.test_any(allocator.mask_location(faults));
            a.jump(Code::Jne_rel32_64, slow);
        }
        a.bind(back);
        allocator.consume(sources);
    }
}

pub fn load(a: &mut Assembler, width: Width, to: Vector, from: MemoryOperand) {
    match width {
        Width::Repeated(bytes) => a.broadcast(to, from, bytes.into()),
        Width::Narrow(1) => asm!(
            a,
            (a.pick(Code::VEX_Vpmovzxbd_ymm_xmmm64, Code::EVEX_Vpmovzxbd_zmm_k1z_xmmm128)),
            a.whole(to),
            from
        ),
        Width::Narrow(2) => a.unary(Op::ZeroExtend16, to, from, 0),
        _ => a.load(to, from),
    }
}

fn store(a: &mut Assembler, width: Width, to: MemoryOperand, from: Vector, mask: Option<Mask>) {
    match (width, mask) {
        (Width::Narrow(bytes), _) => {
            mask.inspect(|&mask| a.under(mask));
            let opcode = if bytes == 1 {
                Code::EVEX_Vpmovdb_xmmm128_k1z_zmm
            } else {
                Code::EVEX_Vpmovdw_ymmm256_k1z_zmm
            };
            asm!(a, (opcode), to, a.whole(from));
        }
        (_, None) => a.store(to, from),
        (_, Some(mask)) if a.is_avx512() => a.store_masked(to, from, mask),
        (_, Some(mask)) => {
            // A masked store is slow on AMD's CPUs before Zen 4.
            let (partial, done) = (a.label(), a.label());
            a.lane_bits(EAX, mask);
            asm!(a, Cmp_rm32_imm32, EAX, (1u32 << a.lanes) - 1);
            a.jump(Code::Jne_rel32_64, partial);
            a.store(to, from);
            a.jump(Code::Jmp_rel32_64, done);
            a.bind(partial);
            a.store_masked(to, from, mask);
            a.bind(done);
        }
    }
}
