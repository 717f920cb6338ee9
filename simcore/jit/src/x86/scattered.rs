//! Emits the scalar half of a scattered site's guard, and moves the pieces that are not one vector in memory.

use std::mem::offset_of;
use std::ops::Range;

use exec::Window;
use iced_x86::Register::{self, DL, EAX, ECX, EDX, K1, RAX, RCX, RDX};
use iced_x86::{Code, MemoryOperand};

use super::access::{record, window};
use super::assembler::{Mask, Operand, Vector, asm, at, indexed};
use super::{CHUNK, Emitter, SCRATCH, work};
use crate::forecast::Memory;
use crate::site::{LOCAL_SPREAD, Piece, SCATTERED_REACH, Site};
use crate::vector::Op;
use crate::workspace::{Record, Workspace};

/// Intel's are, from Sapphire Rapids on. Before that a microcode update slows them, and AMD's are all microcoded.
fn gathers_are_fast() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512fp16");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn offset_of_lane(site: &Site, lane: u8) -> MemoryOperand {
    record(site, offset_of!(Record, offsets) + 4 * usize::from(lane))
}

/// The bytes of each move for a quarter of a piece, and the cell at which each starts. A narrow block's rows go whole.
fn moves(site: &Site, piece: &Piece, quarter: usize) -> (usize, Range<usize>) {
    let (cells, first) = (16 / piece.stride(), quarter * 16 / piece.stride());
    let is_row = piece.bytes >= 4 && site.has_stride(&piece.lanes[first..][..cells], piece.bytes);
    if is_row { (16, first..first + 1) } else { (piece.bytes, first..first + cells) }
}

impl Emitter {
    /// Gives [`crate::graph::Kind::Shift`], and records the site's pointer and limit.
    pub(super) fn bound(&mut self, site: &Site, to: Vector) {
        self.shift(site, 0);
        let (a, reach, power) = (&mut self.assembler, site.reach(), site.power().unwrap_or(0));
        // RDX becomes the offset in the window of step 0, and RCX the most steps that an index can take from there.
        if site.power().is_some() {
            asm!(a, Mov_r64_rm64, RAX, RDX);
            asm!(a, Sar_rm64_imm8, RAX, power);
            asm!(a, Xor_r32_rm32, ECX, ECX);
            asm!(a, Neg_rm64, RAX);
            asm!(a, Cmovs_r64_rm64, RAX, RCX);
            asm!(a, Imul_r64_rm64_imm32, RCX, RAX, 1 << power);
            asm!(a, Add_r64_rm64, RDX, RCX);
            asm!(a, Mov_r32_imm32, ECX, site.bias);
            asm!(a, Sub_r32_rm32, ECX, EAX);
            asm!(a, VEX_Vmovd_xmm_rm32, SCRATCH[0].quarter(), ECX);
            a.broadcast(to, SCRATCH[0], 4);
            asm!(a, Mov_r32_imm32, ECX, u32::MAX);
            asm!(a, Sub_r64_rm64, RCX, RAX);
            asm!(a, Mov_r32_imm32, EAX, i32::MAX >> power);
            asm!(a, Cmp_r64_rm64, RAX, RCX);
            asm!(a, Cmovl_r64_rm64, RCX, RAX);
        } else {
            asm!(a, VEX_Vmovq_xmm_rm64, SCRATCH[0].quarter(), RDX);
            a.broadcast(to, SCRATCH[0], 8);
            asm!(a, Xor_r32_rm32, EDX, EDX);
            // The rows of local memory are small enough for any offset to fit.
            asm!(a, Mov_r32_imm32, ECX, i32::MAX);
        }
        let (limit, done) = (record(site, offset_of!(Record, limit)), a.label());
        asm!(a, Mov_rm32_imm32, limit, -1);
        asm!(a, Mov_r64_rm64, RAX, window(site, offset_of!(Window, len)));
        asm!(a, Sub_r64_rm64, RAX, RDX);
        a.jump(Code::Jb_rel32_64, done);
        asm!(a, Sub_rm64_imm32, RAX, (reach.end - reach.start) as i32);
        a.jump(Code::Jb_rel32_64, done);
        if site.power().is_some() {
            asm!(a, Test_rm8_imm8, DL, site.align - 1);
            a.jump(Code::Jne_rel32_64, done);
            asm!(a, Shr_rm64_imm8, RAX, power);
        }
        asm!(a, Cmp_r64_rm64, RAX, RCX);
        asm!(a, Cmovg_r64_rm64, RAX, RCX);
        asm!(a, And_rm64_imm8, RAX, -(site.step_align() as i32));
        a.jump(Code::Js_rel32_64, done);
        asm!(a, Mov_rm32_r32, limit, EAX);
        asm!(a, Add_r64_rm64, RDX, window(site, offset_of!(Window, host)));
        let lowest = match site.key.memory {
            Memory::Local => indexed(RDX, CHUNK, 4, -reach.start * LOCAL_SPREAD),
            _ => at(RDX, -reach.start),
        };
        asm!(a, Lea_r64_m, RDX, lowest);
        asm!(a, Mov_rm64_r64, record(site, offset_of!(Record, pointer)), RDX);
        a.bind(done);
    }

    /// The memory of one cell of a piece. It may be in terms of RAX.
    pub(super) fn cell(
        &mut self,
        site: &Site,
        piece: &Piece,
        pointer: Register,
        cell: usize,
    ) -> MemoryOperand {
        let (lane, offset) = (piece.lanes[cell], site.host_offset(piece));
        match site.key.pattern {
            Some(pattern) => at(pointer, offset + i64::from(pattern[usize::from(lane)])),
            None => {
                asm!(self.assembler, Mov_r32_rm32, EAX, offset_of_lane(site, lane));
                indexed(pointer, RAX, 1, offset)
            }
        }
    }

    /// All the cells as one operand, if the host is good at moving them so.
    fn cells(&mut self, site: &Site, piece: &Piece, pointer: Register) -> Option<MemoryOperand> {
        let a = &mut self.assembler;
        let is_in_order = piece.lanes.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        let is_fit = site.key.pattern.is_none() && matches!(piece.bytes, 4 | 8) && is_in_order;
        (is_fit && a.is_avx512() && gathers_are_fast()).then(|| {
            let (from, half) = (offset_of_lane(site, piece.lanes[0]), a.half(SCRATCH[0]));
            let offsets = if piece.bytes == 4 { a.whole(SCRATCH[0]) } else { half };
            match piece.bytes {
                4 => a.load(SCRATCH[0], from),
                _ => asm!(a, VEX_Vmovups_ymm_ymmm256, half, from),
            }
            indexed(pointer, offsets, 1, site.host_offset(piece))
        })
    }

    /// Unless the host gathers, it builds the vector 128 bits at a time.
    pub(super) fn gather(&mut self, site: &Site, piece: &Piece, pointer: Register, to: Vector) {
        if let Some(cells) = self.cells(site, piece, pointer) {
            let a = &mut self.assembler;
            let code = match piece.bytes {
                4 => Code::EVEX_Vpgatherdd_zmm_k1_vm32z,
                _ => Code::EVEX_Vpgatherdq_zmm_k1_vm32y,
            };
            // Without this, it would wait for the register's last value.
            a.binary(Op::Xor, to, SCRATCH[0], SCRATCH[0], 0);
            asm!(a, VEX_Kxnorw_kr_kr_kr, K1, Register::K0, Register::K0);
            a.under(Mask::Bits(K1));
            return asm!(a, (code), a.whole(to), cells);
        }
        let quarters = self.assembler.lanes / 4;
        for quarter in 0..quarters {
            let building = SCRATCH[quarter.min(1)];
            let (mut built, xmm) = (building.into(), building.quarter());
            let (bytes, starts) = moves(site, piece, quarter);
            for (cell, start) in (0u32..).zip(starts) {
                let from = self.cell(site, piece, pointer, start);
                let a = &mut self.assembler;
                match (bytes, cell) {
                    (16, _) if quarter > 0 => built = Operand::Memory(from),
                    (16, _) => asm!(a, VEX_Vmovups_xmm_xmmm128, xmm, from),
                    (8, 0) => asm!(a, VEX_Vmovq_xmm_xmmm64, xmm, from),
                    (8, _) => asm!(a, VEX_Vmovhps_xmm_xmm_m64, xmm, xmm, from),
                    (4, 0) => asm!(a, VEX_Vmovd_xmm_rm32, xmm, from),
                    (4, _) => asm!(a, VEX_Vinsertps_xmm_xmm_xmmm32_imm8, xmm, xmm, from, cell << 4),
                    (2, 0) => asm!(a, VEX_Vpbroadcastw_xmm_xmmm16, xmm, from),
                    (2, _) => asm!(a, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, xmm, xmm, from, 2 * cell),
                    (_, 0) => asm!(a, VEX_Vpbroadcastb_xmm_xmmm8, xmm, from),
                    _ => asm!(a, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, xmm, xmm, from, 4 * cell),
                }
            }
            if quarter > 0 {
                let sum = if quarter + 1 == quarters { to } else { SCRATCH[0] };
                self.assembler.insert_quarter(sum, SCRATCH[0], built, quarter);
            }
        }
    }

    /// Adds each lane's word to shared memory, which no other host thread can reach.
    pub(super) fn tally(
        &mut self,
        site: &Site,
        piece: &Piece,
        pointer: Register,
        from: Vector,
        is_uniform: bool,
    ) {
        self.assembler.store(work(offset_of!(Workspace, buffer)), from);
        for cell in 0..piece.lanes.len() {
            let to = self.cell(site, piece, pointer, cell);
            if cell == 0 || !is_uniform {
                asm!(self.assembler, Mov_r32_rm32, ECX, work(offset_of!(Workspace, buffer) + 4 * cell));
            }
            asm!(self.assembler, Add_rm32_r32, to, ECX);
        }
    }

    /// Only scattered lanes have a mask. The inactive ones store to a sink.
    pub(super) fn scatter(
        &mut self,
        site: &Site,
        piece: &Piece,
        pointer: Register,
        from: Vector,
        mask: Option<Mask>,
    ) {
        if let Some(mask) = mask {
            let a = &mut self.assembler;
            a.lane_bits(ECX, mask);
            asm!(a, Lea_r64_m, RDX, work(offset_of!(Workspace, sink) + SCATTERED_REACH as usize));
            asm!(a, Sub_r64_rm64, RDX, pointer);
        }
        if piece.bytes == 4
            && let Some(all) = self.cells(site, piece, pointer)
        {
            let a = &mut self.assembler;
            match mask {
                Some(_) => asm!(a, VEX_Kmovw_kr_r32, K1, ECX),
                None => asm!(a, VEX_Kxnorw_kr_kr_kr, K1, Register::K0, Register::K0),
            }
            a.under(Mask::Bits(K1));
            return asm!(a, EVEX_Vpscatterdd_vm32z_k1_zmm, all, a.whole(from));
        }
        let xmm = SCRATCH[0].quarter();
        for quarter in 0..self.assembler.lanes / 4 {
            self.assembler.extract_quarter(SCRATCH[0], from, quarter);
            let (bytes, starts) = moves(site, piece, quarter);
            for (cell, start) in (0u32..).zip(starts) {
                let to = self.cell(site, piece, pointer, start);
                let (a, lane) = (&mut self.assembler, piece.lanes[start]);
                if mask.is_some() {
                    asm!(a, Test_rm32_imm32, ECX, 1u32 << (usize::from(lane) % a.lanes));
                    asm!(a, Cmove_r64_rm64, RAX, RDX);
                }
                match (bytes, cell) {
                    (16, _) => asm!(a, VEX_Vmovups_xmmm128_xmm, to, xmm),
                    (8, 0) => asm!(a, VEX_Vmovq_xmmm64_xmm, to, xmm),
                    (8, _) => asm!(a, VEX_Vmovhps_m64_xmm, to, xmm),
                    (4, 0) => asm!(a, VEX_Vmovd_rm32_xmm, to, xmm),
                    (4, _) => asm!(a, VEX_Vpextrd_rm32_xmm_imm8, to, xmm, cell),
                    (2, _) => asm!(a, VEX_Vpextrw_r32m16_xmm_imm8, to, xmm, 2 * cell),
                    _ => asm!(a, VEX_Vpextrb_r32m8_xmm_imm8, to, xmm, 4 * cell),
                }
            }
        }
    }
}
