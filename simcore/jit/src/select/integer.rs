//! The vector forms of the operations on integers and bits. Those of 16 bits are extended first where their high bits would matter.

use ir::{Direction, Limit, Pure, Relation, Shuffle, Type};

use crate::graph::{Graph, Lanes, Source, Value};
use crate::vector::Op;
use crate::vector::Op::*;

impl Graph {
    pub(super) fn integer(&self, name: Pure, ty: Type, sources: &[Lanes]) -> Lanes {
        match (name, ty.bits()) {
            (Pure::And { .. }, _) => Lanes::zip(sources, |[a, b, ..]| self.and(a, b)),
            (Pure::Or { .. }, _) => Lanes::zip(sources, |[a, b, ..]| self.or(a, b)),
            (Pure::Xor { .. }, _) => Lanes::zip(sources, |[a, b, ..]| self.xor(a, b)),
            (Pure::Not { .. }, _) => sources[0].map(|a| self.not(a)),
            (Pure::Join { .. }, 32) => self.doubles_of(sources[0].word(), sources[1].word()),
            (Pure::UpperHalf { .. }, 64) => Lanes::Narrow(self.words_of(sources[0], true)),
            (Pure::MulWide { .. }, 32) => {
                self.multiply_wide(ty.is_signed(), sources[0].word(), sources[1].word())
            }
            (Pure::Shl { .. } | Pure::Shr { .. }, 64) => {
                let count = self.widen(ZeroExtend, sources[1].word());
                Lanes::zip(&[sources[0], count], |[a, b, ..]| self.on_doubles(name, ty, a, b))
            }
            (Pure::Popc { .. }, 64) => {
                let [low, high] = [false, true].map(|high| self.count_ones(self.words_of(sources[0], high)));
                Lanes::Narrow(self.binary(Add32, low, high))
            }
            (Pure::AddWithCarry { .. } | Pure::CarryOut { .. }, bits) => {
                let add = if bits == 64 { Add64 } else { Add32 };
                let carry = if bits == 64 { self.widen(ZeroExtend, sources[2].word()) } else { sources[2] };
                let operands = [sources[0], sources[1], carry];
                let sum = |[a, b, carry, _]: [Value; 4]| self.binary(add, self.binary(add, a, b), carry);
                if let Pure::AddWithCarry { .. } = name {
                    return Lanes::zip(&operands, sum);
                }
                // The top bit has carried if both terms have it, or if one has and the sum has not.
                let carries = |operands @ [a, b, ..]: [Value; 4]| {
                    self.or(self.and(a, b), self.binary(AndNot, sum(operands), self.or(a, b)))
                };
                Lanes::Narrow(self.binary(Shr32, self.words_of(Lanes::zip(&operands, carries), true), 31u32))
            }
            (_, 64) => Lanes::zip(sources, |[a, b, ..]| self.on_doubles(name, ty, a, b)),
            _ => Lanes::zip(sources, |words| self.on_words(name, ty, words)),
        }
    }

    fn on_words(&self, name: Pure, ty: Type, [a, b, c, d]: [Value; 4]) -> Value {
        let (bits, signed) = (ty.bits(), ty.is_signed());
        let whole = |word| self.extend(word, bits, signed);
        let by_sign = |if_signed, otherwise| if signed { if_signed } else { otherwise };
        match name {
            Pure::Add { .. } => self.binary(Add32, a, b),
            Pure::Sub { .. } => self.binary(Sub32, a, b),
            Pure::Mul { .. } => self.binary(Mul32, a, b),
            Pure::MulAdd { .. } => self.binary(Add32, self.binary(Mul32, a, b), c),
            Pure::MulWide { .. } => self.binary(Mul32, whole(a), whole(b)),
            Pure::MulHigh { .. } if bits == 16 => {
                self.binary(Shr32, self.binary(Mul32, whole(a), whole(b)), 16u32)
            }
            Pure::MulHigh { .. } => {
                let (product, down) = (by_sign(MulSigned, MulUnsigned), |x| self.binary(Shr64, x, 32u64));
                let odd = self.and(self.binary(product, down(a), down(b)), u64::MAX << 32);
                self.or(down(self.binary(product, a, b)), odd)
            }
            Pure::Div { .. } => self.quotient(signed, whole(a), whole(b)),
            Pure::Rem { .. } => {
                self.binary(Sub32, a, self.binary(Mul32, self.quotient(signed, whole(a), whole(b)), b))
            }
            Pure::Neg { .. } => self.binary(Sub32, 0u32, a),
            Pure::Abs { .. } => self.unary(Abs32, whole(a)),
            Pure::Min { .. } => self.binary(by_sign(MinSigned, MinUnsigned), whole(a), whole(b)),
            Pure::Max { .. } => self.binary(by_sign(MaxSigned, MaxUnsigned), whole(a), whole(b)),
            Pure::Shl { .. } => self.binary(Shl32, a, b),
            Pure::Shr { .. } => self.binary(by_sign(Sar32, Shr32), whole(a), b),
            Pure::Shf { direction, limit, .. } => {
                let (left, wraps) = (direction == Direction::Left, limit == Limit::Wrap);
                let count = if wraps { self.and(c, 31u32) } else { self.binary(MinUnsigned, c, 32u32) };
                let rest = self.binary(Sub32, 32u32, count);
                let (up, down) = if left { (count, rest) } else { (rest, count) };
                self.or(self.binary(Shl32, b, up), self.binary(Shr32, a, down))
            }
            Pure::Lop3 { table } => {
                let pick = |by, clear: Value, set: Value| self.xor(clear, self.and(self.xor(clear, set), by));
                let row = |row: u8| (if table >> row & 1 == 0 { 0 } else { u32::MAX }).value(self);
                let by_c = |first: u8| pick(c, row(first), row(first + 1));
                pick(a, pick(b, by_c(0), by_c(2)), pick(b, by_c(4), by_c(6)))
            }
            Pure::Popc { .. } => self.count_ones(a),
            Pure::Sad { .. } => {
                let [greater, less] = [by_sign(MaxSigned, MaxUnsigned), by_sign(MinSigned, MinUnsigned)]
                    .map(|op| self.binary(op, a, b));
                self.binary(Add32, self.binary(Sub32, greater, less), c)
            }
            Pure::Dp4a { a: first, b: second } => (0..2).fold(c, |sum, odd| {
                // It extends every other byte to 16 bits.
                let halves = |word, ty: Type| {
                    let bytes = self.and(self.binary(Shr32, word, 8 * odd as u32), 0x00ff_00ffu32);
                    let signs = self.and(bytes, if ty.is_signed() { 0x0080_0080u32 } else { 0 });
                    self.or(bytes, self.binary(Sub32, self.binary(Shl32, signs, 9u32), signs))
                };
                self.binary(Add32, sum, self.binary(MulAddHalves, halves(a, first), halves(b, second)))
            }),
            Pure::Brev { .. } => (0..5).fold(a, |word, step| {
                let (distance, low) = (1u32 << step, u32::MAX / ((1 << (1u32 << step)) + 1));
                self.or(
                    self.binary(Shl32, self.and(word, low), distance),
                    self.and(self.binary(Shr32, word, distance), low),
                )
            }),
            Pure::Bfind { shiftamt, .. } => {
                let bits = if signed { self.xor(a, self.binary(Sar32, a, 31u32)) } else { a };
                let zeros = self.on_words(Pure::Clz { ty: Type::B32 }, Type::B32, [bits; 4]);
                self.select(
                    self.binary(Equal32, bits, 0u32),
                    u32::MAX,
                    self.xor(zeros, if shiftamt { 0u32 } else { 31 }),
                )
            }
            Pure::Clz { .. } => {
                // Without the bit after the leading one, the conversion cannot round up to the next exponent.
                let float = self.unary(WordsToF32, self.binary(AndNot, self.binary(Shr32, a, 1u32), a));
                let zeros = self.binary(Sub32, 127u32 + 31, self.binary(Shr32, float, 23u32));
                self.binary(MinSigned, self.binary(MaxSigned, zeros, 0u32), 32u32)
            }
            Pure::Bfe { .. } => {
                let [position, length] = [b, c].map(|operand| self.and(operand, 0xffu32));
                let end = self.binary(Add32, position, length);
                let spare = self.binary(MaxSigned, self.binary(Sub32, 32u32, end), 0u32);
                let top = self.binary(Shl32, a, spare);
                let field = self.binary(by_sign(Sar32, Shr32), top, self.binary(Add32, spare, position));
                self.select(self.binary(Equal32, length, 0u32), 0u32, field)
            }
            Pure::Bfi { .. } => {
                let [position, length] = [c, d].map(|operand| self.and(operand, 0xffu32));
                let field = self.binary(Shl32, self.not(self.binary(Shl32, u32::MAX, length)), position);
                self.xor(b, self.and(self.xor(b, self.binary(Shl32, a, position)), field))
            }
            Pure::Prmt { .. } => (0..4).fold(0u32.value(self), |word, index: u32| {
                let selector = self.binary(Shr32, c, 4 * index);
                let has = |bit: u32| self.binary(Equal32, self.and(selector, bit), bit);
                let shift = self.binary(Shl32, self.and(selector, 3u32), 3u32);
                let byte = self.binary(Shr32, self.select(has(4), b, a), shift);
                let sign = self.binary(Sar32, self.binary(Shl32, byte, 24u32), 31u32);
                self.or(
                    word,
                    self.binary(Shl32, self.and(self.select(has(8), sign, byte), 0xffu32), 8 * index),
                )
            }),
            Pure::Join { .. } => self.or(whole(a), self.binary(Shl32, b, bits)),
            Pure::UpperHalf { .. } => self.binary(Shr32, a, bits / 2),
            _ => unreachable!("{name:?} has no vector form for words"),
        }
    }

    fn on_doubles(&self, name: Pure, ty: Type, a: Value, b: Value) -> Value {
        let sign = || self.binary(Greater64, 0u64, a);
        match name {
            Pure::Add { .. } => self.binary(Add64, a, b),
            Pure::Sub { .. } => self.binary(Sub64, a, b),
            Pure::Mul { .. } => self.multiply_doubles(a, b),
            Pure::MulHigh { .. } => {
                let (high, add) = (|x| self.binary(Shr64, x, 32u64), |x, y| self.binary(Add64, x, y));
                let product = |x, y| self.binary(MulUnsigned, x, y);
                let first = add(product(high(a), b), high(product(a, b)));
                let second = add(product(a, high(b)), self.and(first, u64::from(u32::MAX)));
                let unsigned = add(add(product(high(a), high(b)), high(first)), high(second));
                let if_negative = |x, y| self.and(self.binary(Greater64, 0u64, x), y);
                if ty.is_signed() {
                    self.binary(Sub64, unsigned, add(if_negative(a, b), if_negative(b, a)))
                } else {
                    unsigned
                }
            }
            Pure::Neg { .. } => self.binary(Sub64, 0u64, a),
            Pure::Abs { .. } => self.binary(Sub64, self.xor(a, sign()), sign()),
            Pure::Min { .. } => self.select(self.compare_integers(Relation::Less, ty, a, b), a, b),
            Pure::Max { .. } => self.select(self.compare_integers(Relation::Less, ty, a, b), b, a),
            Pure::Shl { .. } => self.binary(Shl64, a, b),
            Pure::Shr { .. } if ty.is_signed() && self.has_masks() => self.binary(Sar64, a, b),
            Pure::Shr { .. } if ty.is_signed() => {
                self.xor(self.binary(Shr64, self.xor(a, sign()), b), sign())
            }
            Pure::Shr { .. } => self.binary(Shr64, a, b),
            _ => unreachable!("{name:?} has no vector form for 64 bits"),
        }
    }

    fn multiply_doubles(&self, a: Value, b: Value) -> Value {
        if let Some(factor) = self.constant(b).filter(|factor| factor.is_power_of_two()) {
            return self.binary(Shl64, a, u64::from(factor.ilog2()));
        }
        if self.has_masks() {
            return self.binary(Mul64, a, b);
        }
        let cross = |a, b| self.binary(MulUnsigned, self.binary(Shr64, a, 32u64), b);
        let high = self.binary(Shl64, self.binary(Add64, cross(a, b), cross(b, a)), 32u64);
        self.binary(Add64, self.binary(MulUnsigned, a, b), high)
    }

    pub fn multiply_wide(&self, signed: bool, a: Value, b: Value) -> Lanes {
        let (extend, product) = if signed { (SignExtend, MulSigned) } else { (ZeroExtend, MulUnsigned) };
        Lanes::zip(&[a, b].map(|factor| self.widen(extend, factor)), |[a, b, ..]| match self.constant(b) {
            Some(factor) if factor.is_power_of_two() => self.multiply_doubles(a, b),
            _ => self.binary(product, a, b),
        })
    }

    fn quotient(&self, signed: bool, a: Value, b: Value) -> Value {
        let exact = [a, b].map(|word| self.word_to_f64(signed, word));
        let quotient = self.truncate_to_word(Lanes::zip(&exact, |[a, b, ..]| self.binary(DivF64, a, b)));
        self.or(quotient, self.binary(Equal32, b, 0u32))
    }

    fn count_ones(&self, word: Value) -> Value {
        let of_nibbles = self.table(|lane| {
            u32::from_le_bytes(std::array::from_fn(|byte| ((4 * lane + byte) % 16).count_ones() as u8))
        });
        let count = |bits| self.binary(LookUpBytes, of_nibbles, self.and(bits, 0x0f0f_0f0fu32));
        let of_bytes = self.binary(Add32, count(word), count(self.binary(Shr32, word, 4u32)));
        self.binary(Shr32, self.binary(Mul32, of_bytes, 0x0101_0101u32), 24u32)
    }

    pub(super) fn compare_integers(&self, relation: Relation, ty: Type, a: Value, b: Value) -> Value {
        let (equal, greater, sign): (Op, Op, u64) = match ty.bits() {
            64 => (Equal64, Greater64, 1 << 63),
            _ => (Equal32, Greater32, 1 << 63 | 1 << 31),
        };
        let [a, b] = [a, b].map(|value| self.extend(value, ty.bits().min(32), ty.is_signed()));
        if self.has_masks() {
            let op = [[CompareUnsigned32, CompareSigned32], [CompareUnsigned64, CompareSigned64]]
                [usize::from(ty.bits() == 64)][usize::from(ty.is_signed())];
            let condition = match relation {
                Relation::Equal => 0,
                Relation::Less => 1,
                Relation::LessOrEqual => 2,
                _ => 4,
            };
            return self.with_immediate(op, &[a, b], condition);
        }
        let signed = |value| if ty.is_signed() || ty.bits() == 16 { value } else { self.xor(value, sign) };
        match relation {
            Relation::Equal => self.binary(equal, a, b),
            Relation::Unequal => self.not(self.binary(equal, a, b)),
            Relation::Less => self.binary(greater, signed(b), signed(a)),
            Relation::LessOrEqual => self.not(self.binary(greater, signed(a), signed(b))),
            Relation::Ordered => unreachable!("only floats can be unordered"),
        }
    }

    pub(super) fn shuffle(&self, mode: Shuffle, lane: Value, b: Value, c: Value) -> Value {
        let (b, segment) = (self.and(b, 31u32), self.and(self.binary(Shr32, c, 8u32), 31u32));
        let in_segment = |within| self.or(self.and(lane, segment), self.binary(AndNot, segment, within));
        let bound = in_segment(self.and(c, 31u32));
        let source = match mode {
            Shuffle::Up => self.binary(Sub32, lane, b),
            Shuffle::Down => self.binary(Add32, lane, b),
            Shuffle::Butterfly => self.xor(lane, b),
            Shuffle::Index => in_segment(b),
        };
        let (greater, less) = if mode == Shuffle::Up { (bound, source) } else { (source, bound) };
        self.select(self.binary(Greater32, greater, less), self.or(lane, 32u32), source)
    }
}
