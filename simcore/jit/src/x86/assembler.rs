//! Encodes instructions, with labels and constants, and hides how AVX2 and AVX-512 differ.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register, RoundingControl};
use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;

use super::SCRATCH;
use super::op::Format;
use crate::graph::MOST_LANES;
use crate::vector::Op;

/// Where code is taken to start. Its constants come just before it, the first highest.
const ORIGIN: u64 = 1 << 30;
const CONSTANT_BYTES: usize = 4 * MOST_LANES;

/// A vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector(pub u32);

impl Vector {
    /// Its low 128 bits.
    pub fn quarter(self) -> Register {
        Register::XMM0 + self.0
    }
}

#[derive(Clone, Copy)]
pub enum Operand {
    Vector(Vector),
    Memory(MemoryOperand),
}

impl From<Vector> for Operand {
    fn from(vector: Vector) -> Self {
        Self::Vector(vector)
    }
}

impl From<MemoryOperand> for Operand {
    fn from(memory: MemoryOperand) -> Self {
        Self::Memory(memory)
    }
}

/// Where a mask is.
#[derive(Clone, Copy)]
pub enum Mask {
    /// The lanes are bits in a mask register of AVX-512.
    Bits(Register),
    /// The lanes are words of zeros or ones. If they are in memory, reading them takes the first scratch vector.
    Words(Operand),
}

#[derive(Clone, Copy)]
pub struct Label(usize);

pub fn at(base: Register, offset: impl Into<i64>) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, offset.into())
}

pub fn indexed(base: Register, index: Register, scale: u32, offset: impl Into<i64>) -> MemoryOperand {
    MemoryOperand::with_base_index_scale_displ_size(base, index, scale, offset.into(), 1)
}

/// Encodes one instruction.
macro_rules! asm {
    ($assembler:expr, $code:ident $(, $operand:expr)*) => {
        asm!($assembler, (iced_x86::Code::$code) $(, $operand)*)
    };
    ($assembler:expr, ($code:expr)) => { $assembler.push(Ok(iced_x86::Instruction::with($code))) };
    ($assembler:expr, ($code:expr), $a:expr) => { asm!(@with1 $assembler, $code, $a) };
    ($assembler:expr, ($code:expr), $a:expr, $b:expr) => { asm!(@with2 $assembler, $code, $a, $b) };
    ($assembler:expr, ($code:expr), $a:expr, $b:expr, $c:expr) => { asm!(@with3 $assembler, $code, $a, $b, $c) };
    ($assembler:expr, ($code:expr), $($operand:expr),*) => { asm!(@with4 $assembler, $code, $($operand),*) };
    (@$with:ident $assembler:expr, $($argument:expr),*) => {{
        let instruction = iced_x86::Instruction::$with($($argument),*);
        $assembler.push(instruction)
    }};
}
pub(super) use asm;

/// Evaluates an expression with `$name` standing for an operand's register, as `$register` sizes it, or its memory.
macro_rules! either {
    ($operand:expr, $register:expr, |$name:ident| $body:expr) => {
        match $operand {
            Operand::Vector(vector) => {
                let $name = $register(vector);
                $body
            }
            Operand::Memory($name) => $body,
        }
    };
}

pub struct Assembler {
    /// A part has 8 lanes with AVX2, and 16 with AVX-512.
    pub lanes: usize,
    encoder: Encoder,
    len: usize,
    labels: Vec<usize>,
    /// The end of each jump, and its target.
    jumps: Vec<(usize, Label)>,
    constants: FxHashMap<[u32; MOST_LANES], usize>,
    /// It has the next instruction's mask, and whether the other lanes become zero.
    masking: Option<(Register, bool)>,
    /// The rounding mode of the next instruction.
    pub rounding: RoundingControl,
}

impl Assembler {
    pub fn new(lanes: usize) -> Self {
        Self {
            lanes,
            encoder: Encoder::new(64),
            len: 0,
            labels: Vec::new(),
            jumps: Vec::new(),
            constants: FxHashMap::default(),
            masking: None,
            rounding: RoundingControl::None,
        }
    }

    pub fn is_avx512(&self) -> bool {
        self.lanes == MOST_LANES
    }

    pub fn vectors(&self) -> u32 {
        2 * self.lanes as u32
    }

    pub fn pick(&self, avx2: Code, avx512: Code) -> Code {
        if self.is_avx512() { avx512 } else { avx2 }
    }

    pub fn whole(&self, vector: Vector) -> Register {
        (if self.is_avx512() { Register::ZMM0 } else { Register::YMM0 }) + vector.0
    }

    pub fn half(&self, vector: Vector) -> Register {
        (if self.is_avx512() { Register::YMM0 } else { Register::XMM0 }) + vector.0
    }

    pub fn push(&mut self, instruction: Result<Instruction, IcedError>) {
        let encoded = instruction.and_then(|mut instruction| {
            if let Some((mask, zeroes)) = self.masking.take() {
                instruction.set_op_mask(mask);
                instruction.set_zeroing_masking(zeroes);
            }
            instruction.set_rounding_control(std::mem::take(&mut self.rounding));
            self.encoder.encode(&instruction, ORIGIN + self.len as u64)
        });
        self.len += encoded.expect("the emitter gives each instruction operands that it can have");
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.len;
    }

    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    /// `code` has a 32-bit distance.
    pub fn jump(&mut self, code: Code, target: Label) {
        self.push(Instruction::with_branch(code, ORIGIN));
        self.jumps.push((self.len, target));
    }

    pub fn address_of(&mut self, to: Register, target: Label) {
        asm!(self, Lea_r64_m, to, at(Register::RIP, ORIGIN as i64));
        self.jumps.push((self.len, target));
    }

    pub fn offset_of(&self, label: Label) -> usize {
        self.labels[label.0]
    }

    pub fn constant(&mut self, words: [u32; MOST_LANES]) -> MemoryOperand {
        let next = self.constants.len();
        let index = *self.constants.entry(words).or_insert(next);
        at(Register::RIP, ORIGIN as i64 - ((index + 1) * CONSTANT_BYTES) as i64)
    }

    pub fn splat(&mut self, bits: u64) -> MemoryOperand {
        self.constant(std::array::from_fn(|word| (bits >> (32 * (word % 2))) as u32))
    }

    /// The code and where it starts, in pages that were never writable and executable at once.
    pub fn finish(mut self) -> std::io::Result<(Mmap, usize)> {
        let start = self.constants.len() * CONSTANT_BYTES;
        let mut pages = MmapMut::map_anon(start + self.len)?;
        let (constants, code) = pages.split_at_mut(start);
        for (words, index) in &self.constants {
            constants[start - (index + 1) * CONSTANT_BYTES..][..CONSTANT_BYTES]
                .copy_from_slice(bytemuck::bytes_of(words));
        }
        code.copy_from_slice(&self.encoder.take_buffer());
        for (end, target) in self.jumps {
            code[end - 4..end].copy_from_slice(&(self.labels[target.0] as i32 - end as i32).to_le_bytes());
        }
        Ok((pages.make_exec()?, start))
    }

    pub fn load(&mut self, to: Vector, from: impl Into<Operand>) {
        let code = self.pick(Code::VEX_Vmovups_ymm_ymmm256, Code::EVEX_Vmovups_zmm_k1z_zmmm512);
        either!(from.into(), |from| self.whole(from), |from| asm!(self, (code), self.whole(to), from));
    }

    pub fn store(&mut self, to: MemoryOperand, from: Vector) {
        let code = self.pick(Code::VEX_Vmovups_ymmm256_ymm, Code::EVEX_Vmovups_zmmm512_k1z_zmm);
        asm!(self, (code), to, self.whole(from));
    }

    /// Touches only the words that are set in `mask`.
    pub fn store_masked(&mut self, to: MemoryOperand, from: Vector, mask: Mask) {
        if self.is_avx512() {
            self.under(mask);
            self.store(to, from);
        } else {
            let mask = self.in_place(mask);
            asm!(self, VEX_Vmaskmovps_m256_ymm_ymm, to, mask, self.whole(from));
        }
    }

    /// A register from which this CPU takes a mask.
    fn in_place(&mut self, mask: Mask) -> Register {
        let words = match mask {
            Mask::Bits(register) => return register,
            Mask::Words(words) => self.in_register(words, SCRATCH[0]),
        };
        if !self.is_avx512() {
            return self.whole(words);
        }
        self.words_to_bits(Register::K1, words);
        Register::K1
    }

    pub fn words_to_bits(&mut self, to: Register, words: Vector) {
        asm!(self, EVEX_Vpmovd2m_kr_zmm, to, self.whole(words));
    }

    pub fn bits_to_words(&mut self, to: Vector, bits: Register) {
        asm!(self, EVEX_Vpmovm2d_zmm_kr, self.whole(to), bits);
    }

    /// Masks the next instruction of AVX-512.
    pub fn under(&mut self, mask: Mask) {
        self.masking = Some((self.in_place(mask), false));
    }

    /// Loads the lanes of a mask, and clears the others. It needs AVX-512.
    pub fn load_or_zero(&mut self, to: Vector, from: Operand, mask: Mask) {
        self.zeroing_under(mask);
        self.load(to, from);
    }

    /// Masks the next instruction of AVX-512, which clears the other lanes.
    pub fn zeroing_under(&mut self, mask: Mask) {
        self.masking = Some((self.in_place(mask), true));
    }

    /// Repeats 1, 2, 4, 8 or 16 bytes.
    pub fn broadcast(&mut self, to: Vector, from: impl Into<Operand>, bytes: usize) {
        let code = match bytes {
            1 => self.pick(Code::VEX_Vpbroadcastb_ymm_xmmm8, Code::EVEX_Vpbroadcastb_zmm_k1z_xmmm8),
            2 => self.pick(Code::VEX_Vpbroadcastw_ymm_xmmm16, Code::EVEX_Vpbroadcastw_zmm_k1z_xmmm16),
            4 => self.pick(Code::VEX_Vpbroadcastd_ymm_xmmm32, Code::EVEX_Vpbroadcastd_zmm_k1z_xmmm32),
            8 => self.pick(Code::VEX_Vpbroadcastq_ymm_xmmm64, Code::EVEX_Vpbroadcastq_zmm_k1z_xmmm64),
            _ => self.pick(Code::VEX_Vbroadcasti128_ymm_m128, Code::EVEX_Vbroadcasti32x4_zmm_k1z_m128),
        };
        either!(from.into(), Vector::quarter, |from| asm!(self, (code), self.whole(to), from));
    }

    pub fn insert_quarter(&mut self, to: Vector, rest: Vector, from: impl Into<Operand>, quarter: usize) {
        let code = self.pick(
            Code::VEX_Vinserti128_ymm_ymm_xmmm128_imm8,
            Code::EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8,
        );
        let (to, rest) = (self.whole(to), self.whole(rest));
        either!(from.into(), Vector::quarter, |from| asm!(self, (code), to, rest, from, quarter as u32));
    }

    /// The operand's register, or `scratch` with its value.
    pub fn in_register(&mut self, operand: Operand, scratch: Vector) -> Vector {
        match operand {
            Operand::Vector(vector) => vector,
            Operand::Memory(memory) => {
                self.load(scratch, memory);
                scratch
            }
        }
    }

    /// A bit for each lane of a mask.
    pub fn lane_bits(&mut self, to: Register, mask: Mask) {
        let (code, mask) =
            (self.pick(Code::VEX_Vmovmskps_r32_ymm, Code::VEX_Kmovw_r32_kr), self.in_place(mask));
        asm!(self, (code), to, mask);
    }

    /// Sets the zero flag if no bit is set.
    pub fn test_any(&mut self, mask: Mask) {
        match mask {
            Mask::Bits(bits) => asm!(self, VEX_Kortestw_kr_kr, bits, bits),
            Mask::Words(words) => {
                let words = self.in_register(words, SCRATCH[0]);
                self.test(words, words);
            }
        }
    }

    /// Sets the zero flag if the two have no bit in common.
    pub fn test(&mut self, a: Vector, b: impl Into<Operand>) {
        let a = self.whole(a);
        if self.is_avx512() {
            either!(b.into(), |b| self.whole(b), |b| asm!(
                self,
                EVEX_Vptestmd_kr_k1_zmm_zmmm512b32,
                Register::K1,
                a,
                b
            ));
            asm!(self, VEX_Kortestw_kr_kr, Register::K1, Register::K1);
        } else {
            either!(b.into(), |b| self.whole(b), |b| asm!(self, VEX_Vptest_ymm_ymmm256, a, b));
        }
    }

    fn code(&self, op: Op) -> Code {
        op.codes()[usize::from(self.is_avx512())]
    }

    pub fn unary(&mut self, op: Op, to: Vector, a: impl Into<Operand>, immediate: u8) {
        let (code, format) = (self.code(op), op.format());
        let to = if matches!(format, Format::ToHalf | Format::Narrow | Format::Extract(_)) {
            self.half(to)
        } else {
            self.whole(to)
        };
        let sized = |a| match format {
            Format::FromHalf => self.half(a),
            _ => self.whole(a),
        };
        either!(a.into(), sized, |a| match format {
            Format::Extract(immediate) => asm!(self, (code), to, a, u32::from(immediate)),
            Format::UnaryWithImmediate | Format::ShiftByImmediate =>
                asm!(self, (code), to, a, u32::from(immediate)),
            _ => asm!(self, (code), to, a),
        });
    }

    /// Also for an operation whose third source is in `to`.
    pub fn binary(&mut self, op: Op, to: Vector, a: Vector, b: impl Into<Operand>, immediate: u8) {
        if matches!(op.format(), Format::Compare { bits: 64, .. }) && self.is_avx512() {
            self.binary_into(op, Register::K1, a, b, immediate);
            asm!(self, EVEX_Vpmovm2q_zmm_kr, self.whole(to), Register::K1);
        } else {
            self.binary_into(op, self.whole(to), a, b, immediate);
        }
    }

    /// The result of a comparison on AVX-512 is a mask register.
    pub fn binary_into(&mut self, op: Op, to: Register, a: Vector, b: impl Into<Operand>, immediate: u8) {
        let (code, format, a) = (self.code(op), op.format(), self.whole(a));
        let immediate = match format {
            Format::Compare { has_immediate: true, .. } | Format::BinaryWithImmediate => Some(immediate),
            Format::Join => Some(1),
            _ => None,
        };
        let sized = |b| if format == Format::Join { self.half(b) } else { self.whole(b) };
        either!(b.into(), sized, |b| match immediate {
            Some(immediate) => asm!(self, (code), to, a, b, u32::from(immediate)),
            None => asm!(self, (code), to, a, b),
        });
    }

    pub fn select(&mut self, to: Vector, mask: Mask, set: impl Into<Operand>, clear: Vector) {
        let (code, to, clear) = (self.code(Op::Select), self.whole(to), self.whole(clear));
        if self.is_avx512() {
            self.under(mask);
            either!(set.into(), |set| self.whole(set), |set| asm!(self, (code), to, clear, set));
        } else {
            let mask = self.in_place(mask);
            either!(set.into(), |set| self.whole(set), |set| asm!(self, (code), to, clear, set, mask));
        }
    }
}
