//! The vector forms of the operations that convert.

use ir::{Rounding, Type};

use super::float::Condition;
use crate::graph::{Graph, Lanes, Source, Value};
use crate::vector::Op::*;

impl Graph {
    pub(super) fn convert(&self, to: Type, from: Type, source: Lanes) -> Lanes {
        let word = source.word();
        Lanes::Narrow(match (to, from) {
            (Type::U64, _) => return self.widen(ZeroExtend, word),
            (Type::S64, _) => return self.widen(SignExtend, word),
            (Type::F64, Type::F32) => return self.widen(F32ToF64, word),
            (Type::F64, _) => return self.word_to_f64(from.is_signed(), word),
            (Type::F32, Type::F64) => {
                let halves = source.map(|half| self.unary(F64ToF32, half));
                self.canonical(self.with_immediate(JoinHalves, halves.values(), 0))
            }
            (Type::F32, Type::F16) => self.canonical(self.widen_half(word, false, false)),
            (Type::F32, Type::Bf16) => self.binary(Shl32, word, 16u32),
            (Type::F32, Type::S32) => self.unary(WordsToF32, word),
            (Type::F32, _) => {
                let parts = [self.binary(Shr32, word, 16u32), self.and(word, 0xffffu32)];
                let [high, low] = parts.map(|part| self.unary(WordsToF32, part));
                self.with_immediate(FmaF32, &[high, 65536f32.value(self), low], 0)
            }
            (Type::F16 | Type::Bf16, _) => self.narrow_halves(&[self.unsettled(word)], to == Type::Bf16),
            (Type::S32, Type::F32) => {
                // The host gives the least integer for whatever does not fit.
                let number = self.unsettled(word);
                let too_large = self.test(CompareF32, Condition::LessOrEqual, 2_147_483_648f32, number);
                self.select(
                    self.is_nan(CompareF32, number),
                    0u32,
                    self.xor(self.unary(F32ToWords, number), too_large),
                )
            }
            (_, Type::F32) => self.saturate_to_word(to, 0, self.widen(F32ToF64, self.unsettled(word))),
            (_, Type::F64) => self.saturate_to_word(to, 1 << (to.bits() - 1), source),
            (_, Type::U64) => self.low_words(source),
            _ => self.extend(word, from.bits(), from.is_signed()),
        })
    }

    pub(super) fn word_to_f64(&self, signed: bool, word: Value) -> Lanes {
        if signed {
            return self.widen(WordsToF64, word);
        }
        self.widen(WordsToF64, self.xor(word, 1u32 << 31))
            .map(|half| self.binary(AddF64, half, 2_147_483_648f64))
    }

    /// The low 32 bits of the whole part of a number under 2^51.
    pub(super) fn truncate_to_word(&self, numbers: Lanes) -> Value {
        const SHIFTER: f64 = (3u64 << 51) as f64;
        self.low_words(
            numbers.map(|half| self.binary(AddF64, self.whole(RoundF64, Rounding::Zero, half), SHIFTER)),
        )
    }

    fn saturate_to_word(&self, to: Type, for_nan: u32, numbers: Lanes) -> Value {
        let (least, greatest) = to.range();
        self.truncate_to_word(numbers.map(|half| {
            let clamped = self.binary(MinF64, self.binary(MaxF64, half, least as f64), greatest as f64);
            self.select(self.is_nan(CompareF64, half), f64::from(for_nan), clamped)
        }))
    }
}
