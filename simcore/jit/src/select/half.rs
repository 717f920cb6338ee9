//! The vector forms of the operations on f16 and bf16, which are computed in f32.
//!
//! There a sum or a product of two has bits enough to be rounded twice. A fused sum is first rounded to odd.

use ir::{Clamp, Pure, Rounding, Type};
use smallvec::SmallVec;

use super::float::{Condition, SIGN, fma_variant};
use crate::graph::{Graph, Value};
use crate::vector::Op::*;

/// What a NaN becomes in either format.
const HALF_NAN: u32 = 0x7fff;

impl Graph {
    pub(super) fn on_halves(&self, name: Pure, ty: Type, operands: [Value; 3]) -> Value {
        let is_bf16 = matches!(ty, Type::Bf16 | Type::Bf16x2);
        let half = |is_upper: bool| match name {
            Pure::PackHalves { .. } => self.unsettled(operands[usize::from(!is_upper)]),
            _ => self.in_f32(name, operands.map(|operand| self.widen_half(operand, is_upper, is_bf16))),
        };
        let halves: SmallVec<[Value; 2]> = (0..ty.bits() / 16).map(|index| half(index == 1)).collect();
        self.narrow_halves(&halves, is_bf16)
    }

    fn in_f32(&self, name: Pure, [a, b, c]: [Value; 3]) -> Value {
        let number = match name {
            Pure::Fma { negate_product, negate_addend, .. } if self.has_masks() => {
                let op = [FmaF32, FnmaF32, FmsF32][fma_variant(negate_product, negate_addend)];
                let [below, above] = [Rounding::Down, Rounding::Up]
                    .map(|mode| self.with_immediate(op, &[a, b, c], mode as u8));
                self.select(self.binary(Equal32, self.and(below, 1u32), 0u32), above, below)
            }
            Pure::Fma { negate_product, negate_addend, .. } => {
                let signed = |number, negate| self.xor(number, if negate { SIGN } else { 0 });
                let (product, c) =
                    (signed(self.binary(MulF32, a, b), negate_product), signed(c, negate_addend));
                let (sum, error) = self.two_sum([AddF32, SubF32], product, c);
                let inexact = self.test(CompareF32, Condition::Unequal, error, 0f32);
                let too_large = self.and(inexact, self.binary(Sar32, self.xor(sum, error), 31u32));
                self.or(self.binary(Add32, sum, too_large), self.and(inexact, 1u32))
            }
            _ => self.unsettled(self.on_f32(name, false, [a, b, c])),
        };
        let (Pure::FloatAdd { mode }
        | Pure::FloatSub { mode }
        | Pure::FloatMul { mode }
        | Pure::Fma { mode, .. }) = name
        else {
            return number;
        };
        match mode.clamp {
            None => number,
            Some(Clamp::Saturate) => self.on_f32(Pure::Saturate { ty: Type::F32 }, false, [number; 3]),
            Some(Clamp::Relu) => {
                self.select(self.test(CompareF32, Condition::LessOrEqual, number, 0f32), 0u32, number)
            }
        }
    }

    /// The value of one half of a word. A NaN may be any NaN.
    pub(super) fn widen_half(&self, word: Value, is_upper: bool, is_bf16: bool) -> Value {
        if let Some(number) = self.nodes().rounded_halves.get(&(word, is_upper, is_bf16)) {
            return *number;
        } else if is_bf16 {
            return if is_upper { self.and(word, 0xffff_0000u32) } else { self.binary(Shl32, word, 16u32) };
        }
        let half = if is_upper { self.binary(Shr32, word, 16u32) } else { word };
        if self.has_masks() {
            return self.unary(F16ToF32, self.unary(Truncate16, half));
        }
        let (half, order) = (self.and(half, 0xffffu32), self.table(|pair| (pair / 2 * 4 + pair % 2) as u32));
        self.unary(F16ToF32, self.binary(Permute, order, self.binary(PackWords, half, half)))
    }

    /// Rounds one or two f32s to nearest, and packs them with the first lowest.
    pub(super) fn narrow_halves(&self, numbers: &[Value], is_bf16: bool) -> Value {
        let round = |&number: &Value| {
            let is_nan = self.is_nan(CompareF32, number);
            if is_bf16 {
                let to_even = self.and(self.binary(Shr32, number, 16u32), 1u32);
                let sum = self.binary(Add32, self.binary(Add32, number, 0x7fffu32), to_even);
                let rounded = self.select(is_nan, HALF_NAN << 16, self.and(sum, 0xffff_0000u32));
                return (self.binary(Shr32, rounded, 16u32), rounded);
            }
            let packed = self.unary(F32ToF16, number);
            (self.select(is_nan, HALF_NAN, self.unary(ZeroExtend16, packed)), self.unary(F16ToF32, packed))
        };
        let halves: SmallVec<[(Value, Value); 2]> = numbers.iter().map(round).collect();
        let word = halves
            .get(1)
            .map_or(halves[0].0, |upper| self.or(halves[0].0, self.binary(Shl32, upper.0, 16u32)));
        for (index, (_, rounded)) in halves.into_iter().enumerate() {
            self.nodes().rounded_halves.insert((word, index == 1, is_bf16), rounded);
        }
        word
    }
}
