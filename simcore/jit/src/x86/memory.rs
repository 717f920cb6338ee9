//! Emits loads and stores, and the guards before them.

use std::mem::offset_of;

use iced_x86::Register::{self, AL, AX, EAX, ECX, EDX, K0, K1, RAX, RCX, RDX};
use iced_x86::{Code, MemoryOperand};
use ir::WARP;

use super::allocate::{Allocator, Location};
use super::assembler::{Assembler, Mask, Operand, Vector, asm, at, indexed};
use super::edge::copy;
use super::{Emitter, SCRATCH, WORKSPACE, in_workspace, scalar};
use crate::graph::{Gather, Guard, Kind, Nodes, Scatter, Value, Width};
use crate::runtime::{COMMIT, Workspace};
use crate::vector::Op;

/// Intel's are, from Sapphire Rapids on. Before that a microcode update slows them, and AMD's are all microcoded.
fn gathers_are_fast() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512fp16");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn recorded_offset(lane: usize) -> MemoryOperand {
    in_workspace(offset_of!(Workspace, offsets) + 4 * lane)
}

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
                gather(a, &nodes.gathers[number], pointer, to);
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
                scalar::load(a, RCX, allocator.place(sources[1]));
                scatter(a, lanes, pointer);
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

fn load(a: &mut Assembler, width: Width, to: Vector, from: MemoryOperand) {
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

/// Leaves in the first scratch vector the recorded offsets of a part less its first, which is left in EAX.
fn differences(a: &mut Assembler, first_lane: usize) {
    asm!(a, Mov_r32_rm32, EAX, recorded_offset(first_lane));
    a.broadcast(SCRATCH[1], recorded_offset(first_lane), 4);
    a.load(SCRATCH[0], recorded_offset(first_lane));
    a.binary(Op::Sub32, SCRATCH[0], SCRATCH[0], SCRATCH[1], 0);
}

/// Sets the zero flag if those differences are the multiples of `stride`.
fn test_stride(a: &mut Assembler, stride: usize) {
    let multiples = a.constant(std::array::from_fn(|lane| (lane * stride) as u32));
    a.binary(Op::Xor, SCRATCH[1], SCRATCH[0], multiples, 0);
    a.test(SCRATCH[1], SCRATCH[1]);
}

fn gather(a: &mut Assembler, gather: &Gather, pointer: Register, to: Vector) {
    let (&Gather { bytes, ref cells, offset, .. }, done) = (gather, a.label());
    if gather.tries_patterns {
        differences(a, cells[0] as usize);
        for (stride, width) in [(bytes, Width::Narrow(bytes as u8)), (0, Width::Repeated(bytes as u8))] {
            let other = a.label();
            test_stride(a, stride);
            a.jump(Code::Jne_rel32_64, other);
            load(a, width, to, indexed(pointer, RAX, 1, offset));
            a.jump(Code::Jmp_rel32_64, done);
            a.bind(other);
        }
    }
    if gather.is_recorded && bytes == 4 && a.is_avx512() && gathers_are_fast() {
        a.load(SCRATCH[0], recorded_offset(cells[0] as usize));
        // Without this, it would wait for the register's last value.
        a.binary(Op::Xor, to, SCRATCH[0], SCRATCH[0], 0);
        asm!(a, VEX_Kxnorw_kr_kr_kr, K1, K0, K0);
        a.under(Mask::Bits(K1));
        asm!(a, EVEX_Vpgatherdd_zmm_k1_vm32z, a.whole(to), indexed(pointer, a.whole(SCRATCH[0]), 1, offset));
        return a.bind(done);
    }
    // The vector is built 128 bits at a time.
    let quarters = a.lanes / 4;
    for (quarter, cells) in cells.chunks(cells.len() / quarters).enumerate() {
        let building = SCRATCH[quarter.min(1)];
        let (mut built, xmm) = (building.into(), building.quarter());
        for (index, &cell) in (0u32..).zip(cells) {
            let from = if gather.is_recorded {
                asm!(a, Mov_r32_rm32, EAX, recorded_offset(cell as usize));
                indexed(pointer, RAX, 1, offset)
            } else {
                at(pointer, cell + offset)
            };
            match (bytes, index) {
                (16, _) if quarter > 0 => built = Operand::Memory(from),
                (16, _) => asm!(a, VEX_Vmovups_xmm_xmmm128, xmm, from),
                (8, 0) => asm!(a, VEX_Vmovq_xmm_xmmm64, xmm, from),
                (8, _) => asm!(a, VEX_Vmovhps_xmm_xmm_m64, xmm, xmm, from),
                (4, 0) => asm!(a, VEX_Vmovd_xmm_rm32, xmm, from),
                (4, _) => asm!(a, VEX_Vinsertps_xmm_xmm_xmmm32_imm8, xmm, xmm, from, index << 4),
                (2, 0) => asm!(a, VEX_Vpbroadcastw_xmm_xmmm16, xmm, from),
                (2, _) => asm!(a, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, xmm, xmm, from, 2 * index),
                (_, 0) => asm!(a, VEX_Vpbroadcastb_xmm_xmmm8, xmm, from),
                _ => asm!(a, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, xmm, xmm, from, 4 * index),
            }
        }
        if quarter > 0 {
            a.insert_quarter(
                if quarter + 1 == quarters { to } else { SCRATCH[0] },
                SCRATCH[0],
                built,
                quarter,
            );
        }
    }
    a.bind(done);
}

/// ECX has the lanes.
fn scatter(a: &mut Assembler, Scatter { element, count, word_stride, adds }: Scatter, pointer: Register) {
    let (data, next, done) = (offset_of!(Workspace, data), a.label(), a.label());
    if (element, count, adds) == (4, 1, false) {
        // A whole part whose words are adjacent is one store.
        for first in (0..WARP).step_by(a.lanes) {
            let (other, own) = (a.label(), (u32::MAX >> (WARP - a.lanes)) << first);
            asm!(a, Mov_r32_imm32, EDX, own);
            asm!(a, VEX_Andn_r32_r32_rm32, EAX, ECX, EDX);
            a.jump(Code::Jne_rel32_64, other);
            differences(a, first);
            test_stride(a, 4);
            a.jump(Code::Jne_rel32_64, other);
            // The lanes before these must have been stored first.
            asm!(a, Test_rm32_imm32, ECX, (1u32 << first) - 1);
            a.jump(Code::Jne_rel32_64, other);
            a.load(SCRATCH[0], in_workspace(data + 4 * first));
            a.store(indexed(pointer, RAX, 1, 0), SCRATCH[0]);
            asm!(a, Xor_r32_rm32, ECX, EDX);
            a.bind(other);
        }
    }
    asm!(a, Test_rm32_r32, ECX, ECX);
    a.jump(Code::Je_rel32_64, done);
    a.bind(next);
    asm!(a, Tzcnt_r32_rm32, EAX, ECX);
    asm!(a, Mov_r32_rm32, EDX, indexed(WORKSPACE, RAX, 4, offset_of!(Workspace, offsets) as u32));
    let (held, xmm) = (u32::from(element.max(4)), SCRATCH[0].quarter());
    for index in 0..u32::from(count) {
        let from = indexed(WORKSPACE, RAX, held, data as u32 + index * held * WARP as u32);
        let to = indexed(pointer, RDX, 1, index * held / 4 * u32::from(word_stride));
        match (element, count) {
            (8, _) => [asm!(a, VEX_Vmovq_xmm_xmmm64, xmm, from), asm!(a, VEX_Vmovq_xmmm64_xmm, to, xmm)],
            (_, 2..) => [asm!(a, VEX_Vmovd_xmm_rm32, xmm, from), asm!(a, VEX_Vmovd_rm32_xmm, to, xmm)],
            _ => {
                let (opcode, register) = match element {
                    1 => (Code::Mov_rm8_r8, AL),
                    2 => (Code::Mov_rm16_r16, AX),
                    _ => (if adds { Code::Add_rm32_r32 } else { Code::Mov_rm32_r32 }, EAX),
                };
                [asm!(a, Mov_r32_rm32, EAX, from), asm!(a, (opcode), to, register)]
            }
        };
    }
    asm!(a, VEX_Blsr_r32_rm32, ECX, ECX);
    a.jump(Code::Jne_rel32_64, next);
    a.bind(done);
}
