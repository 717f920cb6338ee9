//! The code that seldom runs, and is left for after the function's end.

use std::mem::offset_of;

use exec::Warp;
use iced_x86::Register::{self, AL, EAX, ECX, ESI, R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI};
use iced_x86::{Code, MemoryOperand};

use super::access::{lane_bits, store_all};
use super::assembler::{Assembler, Label, Mask, Operand, Vector, asm, at};
use super::{CHUNK, Emitter, FIRST_ALLOCATED, MASKS, SCRATCH, THIS_WARP, WORK, work};
use crate::graph::MOST_LANES;
use crate::recipe::{CANONICAL_NAN, Condition};
use crate::vector::Op;
use crate::workspace::{self, Record, Workspace};

pub struct Detour {
    start: Label,
    back: Label,
    task: Task,
}

pub enum Task {
    /// Of a guard. It records the chunk's indexes and masks.
    Fail { pointer: Register, record: usize, indexes: Vec<Operand>, masks: Vec<Mask>, retry: Option<Retry> },
    Move {
        /// Of one site.
        pieces: Vec<(usize, Vector)>,
        is_store: bool,
        lanes: Option<MemoryOperand>,
    },
    /// The warp leaves the course at the fork of that number.
    Depart { fork: usize, writes: Vec<Write> },
    /// See [`crate::graph::Kind::MendRsqrt`].
    Mend { to: Vector, number: Vector, lanes: Mask },
}

/// See [`crate::graph::Nodes::deferred`].
pub struct Write {
    pub to: MemoryOperand,
    pub from: Operand,
    pub is_f32: bool,
}

impl Write {
    fn emit(&self, a: &mut Assembler) {
        let from = a.in_register(self.from, SCRATCH[0]);
        if !self.is_f32 {
            return a.store(self.to, from);
        }
        let (register, is_nan) = match a.is_avx512() {
            true => (Register::K1, Mask::Bits(Register::K1)),
            false => (a.whole(SCRATCH[1]), Mask::Words(SCRATCH[1].into())),
        };
        a.binary_into(Op::CompareF32, register, from, from, Condition::Unordered as u8);
        let nan = a.constant([CANONICAL_NAN; MOST_LANES]);
        a.select(SCRATCH[1], is_nan, nan, from);
        a.store(self.to, SCRATCH[1]);
    }
}

/// Each time slice starts with empty windows. A guard that meets one has it filled, and starts again.
pub struct Retry {
    pub guard: Label,
    pub window_start: MemoryOperand,
    /// The site's first.
    pub piece: usize,
}

impl Retry {
    fn emit(&self, a: &mut Assembler, slow_access: Label) {
        let done = a.label();
        asm!(a, Cmp_rm64_imm8, self.window_start, 0);
        a.jump(Code::Jne_rel32_64, done);
        asm!(a, Mov_r32_imm32, EAX, self.piece as u32 | workspace::ONLY_WINDOW);
        a.jump(Code::Call_rel32_64, slow_access);
        asm!(a, Cmp_rm64_imm8, self.window_start, 0);
        a.jump(Code::Jne_rel32_64, self.guard);
        a.bind(done);
    }
}

impl Emitter {
    /// Gives its start, and the label to bind where it comes back.
    pub(super) fn detour(&mut self, task: Task) -> (Label, Label) {
        let back = self.assembler.label();
        (self.detour_to(back, task), back)
    }

    pub(super) fn detour_to(&mut self, back: Label, task: Task) -> Label {
        let start = self.assembler.label();
        self.detours.push(Detour { start, back, task });
        start
    }
}

impl Detour {
    pub fn emit(&self, a: &mut Assembler, slow_access: Label) {
        a.bind(self.start);
        match self.task {
            Task::Fail { pointer, record, ref indexes, ref masks, ref retry } => {
                store_all(a, record + offset_of!(Record, indexes), indexes);
                asm!(a, Xor_r64_rm64, pointer, pointer);
                if !masks.is_empty() {
                    lane_bits(a, masks);
                    asm!(a, Mov_rm32_r32, work(record + offset_of!(Record, lanes)), ECX);
                    asm!(a, Test_rm32_r32, ECX, ECX);
                    a.jump(Code::Je_rel32_64, self.back);
                }
                retry.iter().for_each(|retry| retry.emit(a, slow_access));
            }
            Task::Move { ref pieces, is_store, lanes } => {
                if let Some(lanes) = lanes {
                    asm!(a, Cmp_rm32_imm8, lanes, 0);
                    a.jump(Code::Je_rel32_64, self.back);
                }
                let buffer = work(offset_of!(Workspace, buffer));
                for &(piece, vector) in pieces {
                    if is_store {
                        a.store(buffer, vector);
                    }
                    asm!(a, Mov_r32_imm32, EAX, piece as u32);
                    a.jump(Code::Call_rel32_64, slow_access);
                    if !is_store {
                        a.load(vector, buffer);
                    }
                }
            }
            Task::Depart { fork, ref writes } => {
                writes.iter().for_each(|write| write.emit(a));
                asm!(a, Mov_r32_rm32, EAX, at(THIS_WARP, offset_of!(Warp, index) as u32));
                asm!(a, Xor_r32_rm32, ECX, ECX);
                asm!(a, Bts_rm32_r32, ECX, EAX);
                asm!(a, Or_rm32_r32, work(offset_of!(Workspace, departed)), ECX);
                asm!(a, Or_rm32_r32, work(offset_of!(Workspace, departures) + 4 * fork), ECX);
            }
            Task::Mend { to, number, lanes } => {
                let one = a.constant([1f32.to_bits(); MOST_LANES]);
                a.load(SCRATCH[1], one);
                a.unary(Op::SqrtF32, SCRATCH[0], number, 0);
                a.binary(Op::DivF32, SCRATCH[1], SCRATCH[1], SCRATCH[0], 0);
                a.select(to, lanes, SCRATCH[1], to);
            }
        }
        a.jump(Code::Jmp_rel32_64, self.back);
    }
}

/// A subroutine that has [`workspace::slow_access`] move the piece whose number is in EAX, and keeps all registers.
pub fn call_slow_access(a: &mut Assembler, exit: Label) {
    // An even number, so that the stack is aligned for the call.
    const KEPT: [Register; 6] = [RSI, RDI, R8, R9, R10, R11];
    let vectors =
        (FIRST_ALLOCATED..a.vectors()).map(|vector| (Vector(vector), work(Workspace::saved_offset(vector))));
    vectors.clone().for_each(|(vector, place)| a.store(place, vector));
    let masks = (0..).zip(MASKS).filter(|_| a.is_avx512());
    let masks: Vec<_> =
        masks.map(|(index, mask)| (mask, work(offset_of!(Workspace, saved_masks) + 2 * index))).collect();
    masks.iter().for_each(|&(mask, place)| asm!(a, VEX_Kmovw_m16_kr, place, mask));
    KEPT.into_iter().for_each(|register| asm!(a, Push_r64, register));
    asm!(a, VEX_Vzeroupper);
    asm!(a, Mov_r64_rm64, RDI, WORK);
    asm!(a, Mov_r32_rm32, ESI, EAX);
    asm!(a, Mov_r64_rm64, RDX, THIS_WARP);
    asm!(a, Mov_r64_rm64, RCX, CHUNK);
    asm!(a, Mov_r64_imm64, RAX, workspace::slow_access as *const () as u64);
    asm!(a, Call_rm64, RAX);
    KEPT.into_iter().rev().for_each(|register| asm!(a, Pop_r64, register));
    vectors.for_each(|(vector, place)| a.load(vector, place));
    masks.iter().for_each(|&(mask, place)| asm!(a, VEX_Kmovw_kr_km16, mask, place));
    let fault = a.label();
    asm!(a, Test_rm8_r8, AL, AL);
    a.jump(Code::Je_rel32_64, fault);
    asm!(a, Retnq);
    a.bind(fault);
    asm!(a, Pop_r64, RAX);
    a.jump(Code::Jmp_rel32_64, exit);
}
