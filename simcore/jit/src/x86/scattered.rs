//! Emits the accesses whose lanes go one by one: gathers and scatters, with their short cuts and their prefetches.

use std::mem::offset_of;

use iced_x86::Register::{self, AL, AX, EAX, ECX, EDX, K0, K1, RAX, RCX, RDX};
use iced_x86::{Code, MemoryOperand};
use ir::WARP;

use super::allocate::Location;
use super::assembler::{Assembler, Label, Mask, Operand, Vector, asm, at, indexed};
use super::memory::load;
use super::{SCRATCH, WORKSPACE, in_workspace, scalar};
use crate::graph::{Gather, PREFETCH_AHEAD, Scatter, Width};
use crate::runtime::Workspace;
use crate::scalar::ALL_LANES;
use crate::vector::Op;

/// The condition of a comparison of integers.
const UNEQUAL: u8 = 4;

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

pub fn stream(a: &mut Assembler, frontier: MemoryOperand, pointer: Register, lanes: Location) {
    /// An address that moves further than this, either way, starts a new stream.
    const LONGEST_STEP: i32 = 8192;
    const LINE: i32 = 64;
    let [next, jumped, done] = [(); 3].map(|()| a.label());
    if let Location::Number(lanes) = lanes {
        asm!(a, Mov_r32_rm32, EAX, recorded_offset((lanes | 1).ilog2() as usize));
    } else {
        scalar::load(a, RAX, lanes);
        asm!(a, Or_rm32_imm8, EAX, 1);
        asm!(a, Lzcnt_r32_rm32, EAX, EAX);
        asm!(a, Xor_rm32_imm8, EAX, WARP as i32 - 1);
        asm!(a, Mov_r32_rm32, EAX, indexed(WORKSPACE, RAX, 4, offset_of!(Workspace, offsets) as u32));
    }
    asm!(a, Add_r64_rm64, RAX, pointer);
    asm!(a, Lea_r64_m, RDX, at(RAX, LONGEST_STEP));
    asm!(a, Sub_r64_rm64, RDX, frontier);
    asm!(a, Cmp_rm64_imm32, RDX, LONGEST_STEP + LINE);
    a.jump(Code::Jb_rel32_64, done);
    asm!(a, Mov_rm64_r64, frontier, RAX);
    asm!(a, Cmp_rm64_imm32, RDX, 2 * LONGEST_STEP);
    a.jump(Code::Ja_rel32_64, jumped);
    a.bind(next);
    asm!(a, Prefetcht1_m8, at(RAX, 2 * PREFETCH_AHEAD));
    asm!(a, Sub_rm64_imm8, RAX, LINE);
    asm!(a, Sub_rm64_imm8, RDX, LINE);
    asm!(a, Cmp_rm64_imm32, RDX, LONGEST_STEP);
    a.jump(Code::Ja_rel32_64, next);
    a.bind(jumped);
    asm!(a, Prefetcht1_m8, at(RAX, PREFETCH_AHEAD));
    a.bind(done);
}

/// Loads a part and jumps to `done`, if the cells of its lanes in `lanes` are all the same or adjacent. It needs AVX-512.
fn try_masked_patterns(
    a: &mut Assembler,
    gather: &Gather,
    pointer: Register,
    lanes: Location,
    to: Vector,
    done: Label,
) {
    let (first, bytes) = (gather.cells[0] as usize, gather.bytes);
    scalar::load(a, RCX, lanes);
    if first == 0 {
        asm!(a, Movzx_r32_rm16, ECX, Register::CX);
    } else {
        asm!(a, Shr_rm32_imm8, ECX, first as u32);
    }
    asm!(a, VEX_Kmovw_kr_r32, K1, ECX);
    // A part with no lanes takes its last lane's cell, which is in bounds.
    asm!(a, Bts_rm32_imm8, ECX, a.lanes as u32 - 1);
    asm!(a, Tzcnt_r32_rm32, ECX, ECX);
    asm!(
        a,
        Mov_r32_rm32,
        EAX,
        indexed(WORKSPACE, RCX, 4, (offset_of!(Workspace, offsets) + 4 * first) as u32)
    );
    for (stride, width) in [(0, Width::Repeated(bytes as u8)), (bytes, Width::Narrow(bytes as u8))] {
        let (other, multiples) = (a.label(), a.constant(std::array::from_fn(|lane| (lane * stride) as u32)));
        if stride != 0 {
            asm!(a, Neg_rm64, RCX);
            asm!(a, Lea_r64_m, RAX, indexed(RAX, RCX, stride as u32, 0));
        }
        asm!(a, EVEX_Vpbroadcastd_zmm_k1z_r32, a.whole(SCRATCH[0]), EAX);
        if stride != 0 {
            a.binary(Op::Add32, SCRATCH[0], SCRATCH[0], multiples, 0);
        }
        a.under(Mask::Bits(K1));
        a.binary_into(Op::CompareUnsigned32, K0, SCRATCH[0], recorded_offset(first), UNEQUAL);
        asm!(a, VEX_Kortestw_kr_kr, K0, K0);
        a.jump(Code::Jne_rel32_64, other);
        if stride != 0 {
            a.zeroing_under(Mask::Bits(K1));
        }
        load(a, width, to, indexed(pointer, RAX, 1, gather.offset));
        a.jump(Code::Jmp_rel32_64, done);
        a.bind(other);
    }
}

pub fn gather(a: &mut Assembler, gather: &Gather, pointer: Register, lanes: Option<Location>, to: Vector) {
    let (&Gather { bytes, ref cells, offset, .. }, done) = (gather, a.label());
    if let Some(lanes) = lanes {
        try_masked_patterns(a, gather, pointer, lanes, to, done);
    } else if gather.tries_patterns {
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

pub fn scatter(a: &mut Assembler, scatter: Scatter, pointer: Register, lanes: Location) {
    const UNROLLED: u32 = 4;
    let (Scatter { element, count, adds, .. }, data, next, done) =
        (scatter, offset_of!(Workspace, data), a.label(), a.label());
    if lanes == Location::Number(ALL_LANES) && (element, count, adds) != (4, 1, false) && count == 1 {
        asm!(a, Xor_r32_rm32, ECX, ECX);
        a.bind(next);
        (0..UNROLLED).for_each(|lane| store_lane(a, scatter, pointer, RCX, lane));
        asm!(a, Add_rm32_imm8, ECX, UNROLLED as i32);
        asm!(a, Cmp_rm32_imm8, ECX, WARP as i32);
        return a.jump(Code::Jb_rel32_64, next);
    }
    scalar::load(a, RCX, lanes);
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
    store_lane(a, scatter, pointer, RAX, 0);
    asm!(a, VEX_Blsr_r32_rm32, ECX, ECX);
    a.jump(Code::Jne_rel32_64, next);
    a.bind(done);
}

/// Stores the elements of the lane that is `skipped` after the one in a register. It changes RDX, and last RAX.
fn store_lane(
    a: &mut Assembler,
    Scatter { element, count, word_stride, adds }: Scatter,
    pointer: Register,
    lane: Register,
    skipped: u32,
) {
    asm!(
        a,
        Mov_r32_rm32,
        EDX,
        indexed(WORKSPACE, lane, 4, offset_of!(Workspace, offsets) as u32 + 4 * skipped)
    );
    let (held, xmm) = (u32::from(element.max(4)), SCRATCH[0].quarter());
    for index in 0..u32::from(count) {
        let from = indexed(
            WORKSPACE,
            lane,
            held,
            offset_of!(Workspace, data) as u32 + (index * WARP as u32 + skipped) * held,
        );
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
}
