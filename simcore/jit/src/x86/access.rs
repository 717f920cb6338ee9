//! Emits the guards of sites, and the moves of pieces that are one vector in memory.
//!
//! A guard leaves a host pointer, or null if it fails. Each piece tests that, and takes a detour through
//! [`crate::workspace::slow_access`] if it is null.

use std::mem::offset_of;

use exec::Window;
use iced_x86::Register::{self, EAX, ECX, EDX, RAX, RCX, RDX};
use iced_x86::{Code, MemoryOperand};
use ir::Use;

use super::assembler::{Assembler, Label, Mask, Operand, Vector, asm, at, indexed};
use super::detour::{Retry, Task};
use super::{CHUNK, Emitter, FILE, LOCAL, SCRATCH, WORK, work};
use crate::forecast::Memory;
use crate::graph::MOST_LANES;
use crate::site::{LOCAL_SPREAD, Piece, Site, Sites};
use crate::vector::Op;
use crate::workspace::{Record, Workspace};

/// In bytes. A later block is likely to stream on from here, and the host's prefetcher stops at each page.
const PREFETCH_AHEAD: i64 = 2048;

pub fn store_all(a: &mut Assembler, offset: usize, vectors: &[Operand]) {
    for (index, &vector) in vectors.iter().enumerate() {
        let vector = a.in_register(vector, SCRATCH[0]);
        a.store(work(offset + index * 4 * a.lanes), vector);
    }
}

/// Leaves in ECX a bit for each lane of a chunk's masks.
pub fn lane_bits(a: &mut Assembler, masks: &[Mask]) {
    for (part, &mask) in masks.iter().enumerate() {
        a.lane_bits(if part == 0 { ECX } else { EDX }, mask);
        if part > 0 {
            asm!(a, Shl_rm32_imm8, EDX, (part * a.lanes) as u32);
            asm!(a, Or_r32_rm32, ECX, EDX);
        }
    }
}

/// Where the value of [`crate::graph::Kind::Leader`] is. With no lane active, it is any value.
pub fn leader(a: &mut Assembler, bytes: usize, values: &[Operand], masks: &[Mask]) -> MemoryOperand {
    store_all(a, offset_of!(Workspace, candidates), values);
    lane_bits(a, masks);
    asm!(a, Tzcnt_r32_rm32, ECX, ECX);
    indexed(WORK, RCX, bytes as u32, offset_of!(Workspace, candidates) as u32)
}

pub fn record(site: &Site, field: usize) -> MemoryOperand {
    work(Workspace::record_offset(site.record) + field)
}

pub fn window(site: &Site, field: usize) -> MemoryOperand {
    match site.key.memory {
        Memory::Local => at(LOCAL, field as u32),
        Memory::Shared => work(offset_of!(Workspace, shared) + field),
        Memory::Params => work(offset_of!(Workspace, params) + field),
        Memory::Device => work(Workspace::window_offset(site.window) + field),
    }
}

/// Where the sources of [`crate::graph::Kind::Guard`] are.
pub struct Evidence {
    /// None if it is known to be zero.
    pub faults: Option<Operand>,
    pub anchor: Option<Operand>,
    pub indexes: Vec<Operand>,
    pub masks: Vec<Mask>,
}

impl Emitter {
    /// The register for a site's pointer, and whether it holds that already.
    fn pointer(&mut self, site: usize) -> (Register, bool) {
        let found = self.pointers.iter().position(|&(_, holder)| holder == Some(site));
        self.pointers[..=found.unwrap_or(super::POINTERS.len() - 1)].rotate_right(1);
        self.pointers[0].1 = Some(site);
        (self.pointers[0].0, found.is_some())
    }

    /// Leaves in RDX what turns a scaled index into the offset in the window of the lowest byte that the site touches,
    /// plus `addend`.
    pub(super) fn shift(&mut self, site: &Site, addend: i64) {
        let a = &mut self.assembler;
        asm!(a, Mov_r64_imm64, RDX, site.offset.wrapping_add_signed(site.reach().start + addend));
        if let Some(slot) = site.key.base {
            asm!(a, Add_r64_rm64, RDX, at(FILE, slot));
        }
        asm!(a, Sub_r64_rm64, RDX, window(site, offset_of!(Window, start)));
    }

    pub(super) fn guard(&mut self, number: usize, sites: &Sites, evidence: Evidence) {
        let (pointer, Evidence { faults, anchor, indexes, masks }) = (self.pointer(number).0, evidence);
        let site = &sites.all[number];
        // The evidence of scattered lanes is about the old window.
        let retry = (site.key.memory == Memory::Device && anchor.is_some()).then(|| Retry {
            guard: self.assembler.here(),
            window_start: window(site, offset_of!(Window, start)),
            piece: site.first_piece,
        });
        let record_offset = Workspace::record_offset(site.record);
        let (fail, back) = self.detour(Task::Fail { pointer, record: record_offset, indexes, masks, retry });
        let (a, recorded) = (&mut self.assembler, record(site, offset_of!(Record, pointer)));
        if let Some(faults) = faults {
            let faults = a.in_register(faults, SCRATCH[0]);
            // A scattered lane's step is negative, over the limit or misaligned.
            let counted = match anchor {
                Some(_) => Operand::from(faults),
                None => a.constant([1 << 31 | (site.step_align() - 1); MOST_LANES]).into(),
            };
            a.test(faults, counted);
            a.jump(Code::Jne_rel32_64, fail);
        }
        if let Some(anchor) = anchor {
            a.first_double(RAX, anchor);
            self.check_bounds(site, pointer, fail);
        } else {
            asm!(a, Mov_r64_rm64, pointer, recorded);
        }
        self.assembler.bind(back);
        asm!(self.assembler, Mov_rm64_r64, recorded, pointer);
    }

    /// Makes the index in RAX a pointer to the lowest byte that the site touches.
    fn check_bounds(&mut self, site: &Site, pointer: Register, fail: Label) {
        let (a, reach) = (&mut self.assembler, site.reach());
        let (mut scale, steps) = (site.key.scale.unwrap_or(1), site.steps_that_may_wrap().unwrap_or(0..=0));
        let skipped = steps.start() * i64::from(scale);
        if site.key.scale.is_some() {
            match site.bias.wrapping_add(*steps.start() as u32) {
                0 => asm!(a, Mov_r32_rm32, EAX, EAX),
                bias => asm!(a, Add_rm32_imm32, EAX, bias),
            }
            if steps.end() > steps.start() {
                asm!(a, Cmp_rm32_imm32, EAX, u32::MAX - (steps.end() - steps.start()) as u32);
                a.jump(Code::Ja_rel32_64, fail);
            }
            if !matches!(scale, 1 | 2 | 4 | 8) {
                asm!(a, Imul_r64_rm64_imm32, RAX, RAX, std::mem::replace(&mut scale, 1) as i32);
            }
        }
        self.shift(site, -skipped);
        let a = &mut self.assembler;
        asm!(a, Lea_r64_m, RAX, indexed(RDX, RAX, scale, 0));
        asm!(a, Mov_r64_rm64, RDX, window(site, offset_of!(Window, len)));
        asm!(a, Sub_r64_rm64, RDX, RAX);
        a.jump(Code::Jb_rel32_64, fail);
        asm!(a, Cmp_rm64_imm32, RDX, (reach.end - reach.start) as i32);
        a.jump(Code::Jb_rel32_64, fail);
        if site.align > 1 {
            asm!(a, Test_rm8_imm8, Register::AL, site.align - 1);
            a.jump(Code::Jne_rel32_64, fail);
        }
        if site.key.memory == Memory::Local {
            asm!(a, Shl_rm64_imm8, RAX, LOCAL_SPREAD.ilog2());
            asm!(a, Lea_r64_m, RAX, indexed(RAX, CHUNK, 4, 0));
        }
        asm!(a, Mov_r64_rm64, pointer, window(site, offset_of!(Window, host)));
        asm!(a, Add_r64_rm64, pointer, RAX);
        for line in site.streamed_lines() {
            asm!(a, Prefetcht0_m8, at(pointer, PREFETCH_AHEAD + line - reach.start));
        }
    }

    /// Starts the move of some of a site's pieces. Returns the site's pointer, and the label to bind after the move.
    fn enter(
        &mut self,
        mut pieces: Vec<(usize, Vector)>,
        sites: &Sites,
        is_store: bool,
    ) -> (Register, Label) {
        let site_number = sites.pieces[pieces[0].0].site;
        let (site, (pointer, is_loaded)) = (&sites.all[site_number], self.pointer(site_number));
        let lanes = site.key.mask.map(|_| record(site, offset_of!(Record, lanes)));
        pieces.retain(|&(piece, _)| !sites.pieces[piece].is_early);
        let (slow, back) = self.detour(Task::Move { pieces, is_store, lanes });
        if !is_loaded {
            asm!(self.assembler, Mov_r64_rm64, pointer, record(site, offset_of!(Record, pointer)));
        }
        asm!(self.assembler, Test_rm64_r64, pointer, pointer);
        self.assembler.jump(Code::Je_rel32_64, slow);
        (pointer, back)
    }

    /// Loads pieces of one site.
    pub(super) fn fetch(&mut self, pieces: Vec<(usize, Vector)>, sites: &Sites) {
        let (pointer, back) = self.enter(pieces.clone(), sites, false);
        pieces.into_iter().for_each(|(piece, to)| self.load(&sites.pieces[piece], sites, pointer, to));
        self.assembler.bind(back);
    }

    /// See [`crate::graph::Kind::Confirm`].
    pub(super) fn confirm(&mut self, piece: usize, sites: &Sites, to: Vector) {
        let (_, back) = self.enter(vec![(piece, to)], sites, false);
        self.assembler.bind(back);
    }

    fn load(&mut self, piece: &Piece, sites: &Sites, pointer: Register, to: Vector) {
        let site = &sites.all[piece.site];
        if site.is_one_row() {
            self.assembler.load(to, at(pointer, site.host_offset(piece)));
            if piece.byte_in_word() != 0 {
                self.assembler.unary(Op::Shr32By, to, to, 8 * piece.byte_in_word());
            }
        } else if site.has_stride(&piece.lanes, 0) {
            let from = self.cell(site, piece, pointer, 0);
            self.assembler.broadcast(to, from, piece.bytes);
        } else if site.has_stride(&piece.lanes, piece.bytes) {
            let from = self.cell(site, piece, pointer, 0);
            let a = &mut self.assembler;
            match piece.bytes {
                1 => {
                    let code = a.pick(Code::VEX_Vpmovzxbd_ymm_xmmm64, Code::EVEX_Vpmovzxbd_zmm_k1z_xmmm128);
                    asm!(a, (code), a.whole(to), from);
                }
                2 => a.unary(Op::ZeroExtend16, to, from, 0),
                _ => a.load(to, from),
            }
        } else {
            self.gather(site, piece, pointer, to);
        }
    }

    /// `is_uniform` if all the lanes of `from` are equal.
    pub(super) fn put(
        &mut self,
        number: usize,
        sites: &Sites,
        from: Vector,
        is_uniform: bool,
        mask: Option<Mask>,
    ) {
        let (pointer, back) = self.enter(vec![(number, from)], sites, true);
        let piece = &sites.pieces[number];
        let site = &sites.all[piece.site];
        if piece.member.usage == Use::Atomic {
            self.tally(site, piece, pointer, from, is_uniform);
        } else if site.is_one_row() {
            self.put_in_row(piece, at(pointer, site.host_offset(piece)), from, mask);
        } else if piece.bytes >= 4 && site.has_stride(&piece.lanes, piece.bytes) {
            let to = self.cell(site, piece, pointer, 0);
            match mask {
                None => self.assembler.store(to, from),
                Some(mask) if site.key.memory == Memory::Shared => self.blend(to, from, mask),
                Some(mask) if self.assembler.is_avx512() => self.assembler.store_masked(to, from, mask),
                Some(mask) => {
                    // A masked store is slow on AMD's CPUs before Zen 4.
                    let a = &mut self.assembler;
                    let partial = a.label();
                    a.lane_bits(EAX, mask);
                    asm!(a, Cmp_rm32_imm32, EAX, (1u32 << a.lanes) - 1);
                    a.jump(Code::Jne_rel32_64, partial);
                    a.store(to, from);
                    a.jump(Code::Jmp_rel32_64, back);
                    a.bind(partial);
                    a.store_masked(to, from, mask);
                }
            }
        } else {
            self.scatter(site, piece, pointer, from, mask);
        }
        self.assembler.bind(back);
    }

    /// A masked store, for memory that no other host thread can reach.
    fn blend(&mut self, to: MemoryOperand, from: Vector, mask: Mask) {
        let a = &mut self.assembler;
        a.load(SCRATCH[0], to);
        a.select(SCRATCH[0], mask, from, SCRATCH[0]);
        a.store(to, SCRATCH[0]);
    }

    fn put_in_row(&mut self, piece: &Piece, row: MemoryOperand, mut from: Vector, mask: Option<Mask>) {
        if piece.bytes < 4 {
            let (a, merged, shift) = (&mut self.assembler, SCRATCH[1], 8 * piece.byte_in_word());
            let field = a.constant([u32::MAX >> (32 - 8 * piece.bytes) << shift; MOST_LANES]);
            a.unary(Op::Shl32By, merged, from, shift);
            a.binary(Op::Xor, merged, merged, row, 0);
            a.binary(Op::And, merged, merged, field, 0);
            a.binary(Op::Xor, merged, merged, row, 0);
            from = merged;
        }
        match mask {
            Some(mask) => self.blend(row, from, mask),
            None => self.assembler.store(row, from),
        }
    }
}
