//! The vector forms of the operations on floats.
//!
//! An f32 NaN is made canonical only where its bits can be seen. For f64, the host's rule is ours, so long as
//! operands keep their order.

use ir::{Extremum, FloatMode, Pure, Relation, Rounding, Tf32Rounding, Type};
use semantics::{EXP2_TERMS, RSQRT_SEED, VANISHING_DIVISOR};

use crate::graph::{Graph, Kind, Lanes, Source, Value};
use crate::vector::Op;
use crate::vector::Op::*;

pub const CANONICAL_NAN: u32 = 0x7fff_ffff;
pub(super) const SIGN: u32 = 1 << 31;
const WIDE_SIGN: u64 = 1 << 63;

/// The host's conditions for comparing floats.
#[derive(Clone, Copy)]
pub enum Condition {
    Equal = 0x00,
    Unordered = 0x03,
    UnequalOrUnordered = 0x04,
    Ordered = 0x07,
    EqualOrUnordered = 0x08,
    Unequal = 0x0c,
    Less = 0x11,
    LessOrEqual = 0x12,
    LessOrUnordered = 0x19,
    LessOrEqualOrUnordered = 0x1a,
}

impl Graph {
    pub(super) fn float(&self, name: Pure, ty: Type, ftz: bool, sources: &[Lanes]) -> Lanes {
        Lanes::zip(sources, |[a, b, c, _]| match ty {
            Type::F64 => self.on_f64(name, [a, b, c]),
            _ => self.on_f32(name, ftz, [a, b, c]),
        })
    }

    pub(super) fn test(&self, op: Op, condition: Condition, a: impl Source, b: impl Source) -> Value {
        self.with_immediate(op, &[a.value(self), b.value(self)], condition as u8)
    }

    pub(super) fn is_nan(&self, op: Op, a: Value) -> Value {
        self.test(op, Condition::Unordered, a, a)
    }

    pub(super) fn compare_floats(
        &self,
        relation: Relation,
        unordered: bool,
        ty: Type,
        a: Value,
        b: Value,
    ) -> Value {
        let [ordered, or_unordered] = match relation {
            Relation::Equal => [Condition::Equal, Condition::EqualOrUnordered],
            Relation::Unequal => [Condition::Unequal, Condition::UnequalOrUnordered],
            Relation::Less => [Condition::Less, Condition::LessOrUnordered],
            Relation::LessOrEqual => [Condition::LessOrEqual, Condition::LessOrEqualOrUnordered],
            Relation::Ordered => [Condition::Ordered, Condition::Unordered],
        };
        let condition = if unordered { or_unordered } else { ordered };
        match ty {
            Type::F64 => self.test(CompareF64, condition, a, b),
            _ => self.test(CompareF32, condition, self.unsettled(a), self.unsettled(b)),
        }
    }

    pub fn canonical(&self, number: Value) -> Value {
        // A digit for each class of number: the two of NaNs take the last source, and the others stay.
        const FIXES: u32 = 0x1111_1100;
        let settled = match self.has_masks() {
            true => self.with_immediate(FixUpF32, &[number, FIXES.value(self), CANONICAL_NAN.value(self)], 0),
            false => self.select(self.is_nan(CompareF32, number), CANONICAL_NAN, number),
        };
        self.set_unsettled(settled, number);
        self.nodes().canonical_of.insert(settled, number);
        settled
    }

    /// Applies a function that keeps a NaN a NaN, without making it canonical.
    fn keeping_nan(&self, a: Value, function: impl Fn(Value) -> Value) -> Value {
        let result = function(a);
        if self.unsettled(a) != a {
            self.set_unsettled(result, function(self.unsettled(a)));
        }
        result
    }

    fn zero_where(&self, mask: Value, number: Value) -> Value {
        match self.has_masks() {
            true => self.select(mask, self.and(number, SIGN), number),
            false => self.binary(AndNot, self.binary(Shr32, mask, 1u32), number),
        }
    }

    fn flush(&self, number: Value) -> Value {
        self.zero_where(self.binary(Equal32, self.and(number, 0x7f80_0000u32), 0u32), number)
    }

    /// A function that is linear in its first and last operands, flushed as `flush_tiny` in `semantics` does.
    fn flushing(&self, ftz: bool, [a, b, c]: [Value; 3], function: impl Fn([Value; 3]) -> Value) -> Value {
        if !ftz {
            return function([a, b, c]);
        }
        let [a, b, c] = [a, b, c].map(|operand| self.flush(operand));
        let twice = function([self.binary(AddF32, a, a), b, self.binary(AddF32, c, c)]);
        let is_tiny = self.test(CompareF32, Condition::Less, self.and(twice, !SIGN), 2.0 * f32::MIN_POSITIVE);
        self.zero_where(is_tiny, function([a, b, c]))
    }

    pub(super) fn on_f32(&self, name: Pure, ftz: bool, exact: [Value; 3]) -> Value {
        let operands = exact.map(|operand| self.unsettled(operand));
        let flushed = |number| if ftz { self.flush(number) } else { number };
        let [a, b, _] = operands.map(flushed);
        self.canonical(match name {
            Pure::FloatAbs { .. } => return self.keeping_nan(exact[0], |a| self.and(a, !SIGN)),
            Pure::FloatNeg { .. } => return self.keeping_nan(exact[0], |a| self.xor(a, SIGN)),
            Pure::Flush => return self.keeping_nan(exact[0], |a| self.flush(a)),
            Pure::CopySign { .. } => return self.or(self.and(exact[0], SIGN), self.and(exact[1], !SIGN)),
            Pure::ToTf32 { rounding, satfinite, .. } => return self.round_to_tf32(a, rounding, satfinite),
            // The host gives the second operand for a NaN, and for two zeros.
            Pure::Saturate { .. } => return self.binary(MinF32, self.binary(MaxF32, a, 0f32), 1f32),
            Pure::FloatAdd { .. } => flushed(self.binary(AddF32, a, b)),
            Pure::FloatSub { .. } => flushed(self.binary(SubF32, a, b)),
            Pure::Rcp { .. } => flushed(self.binary(DivF32, 1f32, a)),
            Pure::Sqrt { .. } => self.unary(SqrtF32, a),
            Pure::Rsqrt { .. } => self.rsqrt(a),
            Pure::FloatMul { .. } => self.flushing(ftz, operands, |[a, b, _]| self.binary(MulF32, a, b)),
            Pure::FloatDiv { .. } => self.flushing(ftz, operands, |[a, b, _]| self.binary(DivF32, a, b)),
            Pure::Fma { negate_product, negate_addend, .. } => {
                let op = [FmaF32, FnmaF32, FmsF32][fma_variant(negate_product, negate_addend)];
                self.flushing(ftz, operands, |operands| self.with_immediate(op, &operands, 0))
            }
            Pure::DivApprox => {
                let vanishes = self.test(CompareF32, Condition::Less, VANISHING_DIVISOR, self.and(b, !SIGN));
                self.binary(DivF32, a, self.select(vanishes, self.or(self.and(b, SIGN), f32::INFINITY), b))
            }
            Pure::Ex2 { .. } => self.exp2(a),
            Pure::FloatExtremum { extremum: Extremum { max, .. }, .. } if self.has_masks() => {
                const SIGN_OF_CHOICE: u8 = 4;
                let quiet = |(number, exact): (Value, Value)| match self.constant(number) {
                    Some(bits) if !f32::from_bits(bits as u32).is_nan() => number,
                    _ if self.nodes().canonical_of.contains_key(&exact) => number,
                    _ => self.binary(AddF32, number, -0f32),
                };
                self.with_immediate(
                    RangeF32,
                    &[(a, exact[0]), (b, exact[1])].map(quiet),
                    SIGN_OF_CHOICE | u8::from(max),
                )
            }
            Pure::FloatExtremum { extremum: Extremum { max: false, .. }, .. } => {
                self.extremum([CompareF32, MinF32, Or], a, b)
            }
            Pure::FloatExtremum { .. } => self.extremum([CompareF32, MaxF32, And], a, b),
            Pure::RoundToInteger { rounding, .. } => self.whole(RoundF32, rounding, a),
            _ => unreachable!("{name:?} has no vector form for f32"),
        })
    }

    fn on_f64(&self, name: Pure, [a, b, c]: [Value; 3]) -> Value {
        let quiet = |number| self.or(number, self.and(self.is_nan(CompareF64, number), 1u64 << 51));
        match name {
            Pure::FloatAdd { .. } => self.binary(AddF64, a, b),
            Pure::FloatSub { .. } => self.binary(SubF64, a, b),
            Pure::FloatMul { .. } => self.binary(MulF64, a, b),
            Pure::FloatDiv { .. } => self.binary(DivF64, a, b),
            Pure::Rcp { .. } => self.binary(DivF64, 1f64, a),
            Pure::Sqrt { .. } => self.unary(SqrtF64, a),
            Pure::Rsqrt { .. } => self.binary(DivF64, 1f64, self.unary(SqrtF64, a)),
            Pure::CoarseRcp => self.coarse(a, |a| self.binary(DivF64, 1f64, a)),
            Pure::CoarseRsqrt => self.coarse(a, |a| self.binary(DivF64, 1f64, self.unary(SqrtF64, a))),
            Pure::Fma { negate_product, negate_addend, .. } => {
                let op = [FmaF64, FnmaF64, FmsF64][fma_variant(negate_product, negate_addend)];
                self.with_immediate(op, &[a, b, c], 0)
            }
            Pure::FloatExtremum { extremum: Extremum { max: false, .. }, .. } => {
                quiet(self.extremum([CompareF64, MinF64, Or], a, b))
            }
            Pure::FloatExtremum { .. } => quiet(self.extremum([CompareF64, MaxF64, And], a, b)),
            Pure::FloatAbs { .. } => self.select(self.is_nan(CompareF64, a), a, self.and(a, !WIDE_SIGN)),
            Pure::FloatNeg { .. } => self.xor(a, WIDE_SIGN),
            Pure::CopySign { .. } => self.or(self.and(a, WIDE_SIGN), self.and(b, !WIDE_SIGN)),
            Pure::RoundToInteger { rounding, .. } => self.whole(RoundF64, rounding, a),
            _ => unreachable!("{name:?} has no vector form for f64"),
        }
    }

    fn round_to_tf32(&self, a: Value, rounding: Tf32Rounding, satfinite: bool) -> Value {
        let (increment, if_odd) = match rounding {
            Tf32Rounding::Away => (0x1000u32, 0u32),
            Tf32Rounding::Nearest => (0xfff, 1),
            Tf32Rounding::Zero => (0, 0),
        };
        let magnitude = self.and(a, !SIGN);
        let sum = self.binary(
            Add32,
            self.binary(Add32, magnitude, increment),
            self.and(self.binary(Shr32, a, 13u32), if_odd),
        );
        let rounded = self.binary(MinUnsigned, sum, f32::INFINITY.to_bits() - u32::from(satfinite));
        self.and(
            self.select(self.is_nan(CompareF32, a), CANONICAL_NAN, self.or(rounded, self.and(a, SIGN))),
            !0x1fffu32,
        )
    }

    /// Applies a function to the upper word of an f64, and keeps that of the result. Both are flushed.
    fn coarse(&self, a: Value, function: impl Fn(Value) -> Value) -> Value {
        let upper = |number| {
            let is_tiny = self.binary(Equal64, self.and(number, 0x7ffu64 << 52), 0u64);
            self.and(number, self.select(is_tiny, WIDE_SIGN, u64::MAX << 32))
        };
        let result = function(upper(a));
        self.select(self.is_nan(CompareF64, result), u64::from(CANONICAL_NAN) << 32, upper(result))
    }

    /// The nearest sum and its exact error, which is NaN if the sum is not finite.
    pub(super) fn two_sum(&self, [add, sub]: [Op; 2], a: Value, b: Value) -> (Value, Value) {
        let sum = self.binary(add, a, b);
        let b_part = self.binary(sub, sum, a);
        let a_error = self.binary(sub, a, self.binary(sub, sum, b_part));
        (sum, self.binary(add, a_error, self.binary(sub, b, b_part)))
    }

    /// `merge` settles the sign of two zeros.
    fn extremum(&self, [compare, pick, merge]: [Op; 3], a: Value, b: Value) -> Value {
        let chosen = self.select(self.is_nan(compare, b), a, self.binary(pick, a, b));
        self.select(self.test(compare, Condition::Equal, a, b), self.binary(merge, a, b), chosen)
    }

    pub(super) fn whole(&self, op: Op, rounding: Rounding, a: Value) -> Value {
        const NO_INEXACT_FLAG: u8 = 8;
        let mode = match rounding {
            Rounding::Nearest => 0,
            Rounding::Down => 1,
            Rounding::Up => 2,
            Rounding::Zero => 3,
        };
        self.with_immediate(op, &[a], mode | NO_INEXACT_FLAG)
    }

    fn rsqrt(&self, x: Value) -> Value {
        let fma = |op, a: Value, b: Value, c: Value| self.with_immediate(op, &[a, b, c], 0);
        let shortfall = |y| fma(FnmaF32, self.binary(MulF32, x, y), y, 1f32.value(self));
        let y = self.binary(Sub32, RSQRT_SEED, self.binary(Shr32, x, 1u32));
        let error = shortfall(y);
        let series = fma(FmaF32, error, 0.375f32.value(self), 0.5f32.value(self));
        let y = fma(FmaF32, self.binary(MulF32, y, error), series, y);
        let y = fma(FmaF32, self.binary(MulF32, y, 0.5f32), shortfall(y), y);
        // The sum puts the positive normal numbers lowest, as signed words.
        let is_odd = self.binary(Greater32, self.binary(Add32, x, 0x7f80_0000u32), 0xfeff_ffffu32);
        self.pure(Kind::FixRsqrt, &[y, x, is_odd])
    }

    fn exp2(&self, x: Value) -> Value {
        const SHIFTER: f32 = 12_582_912.0;
        let x = self.binary(MinF32, 200f32, self.binary(MaxF32, -200f32, x));
        let shifted = self.binary(AddF32, x, SHIFTER);
        let whole = self.binary(Sub32, shifted, SHIFTER);
        let fraction = self.binary(SubF32, x, self.binary(SubF32, shifted, SHIFTER));
        let terms = EXP2_TERMS.into_iter().rev().map(|term| term.value(self));
        let power = terms.reduce(|power, term| self.with_immediate(FmaF32, &[power, fraction, term], 0));
        if self.has_masks() {
            return self.binary(ScaleF32, power.unwrap_or(x), self.binary(SubF32, shifted, SHIFTER));
        }
        let half = self.binary(Sar32, whole, 1u32);
        [half, self.binary(Sub32, whole, half)].into_iter().fold(power.unwrap_or(x), |power, exponent| {
            self.binary(MulF32, power, self.binary(Shl32, self.binary(Add32, exponent, 127u32), 23u32))
        })
    }

    /// Applies an operation in a rounding mode of its own, on a host that has those.
    pub(super) fn in_mode(&self, name: Pure, mode: FloatMode, operands: [Value; 3]) -> Value {
        let (ops, count) = match name {
            Pure::FloatAdd { .. } => ([AddF32, AddF64], 2),
            Pure::FloatSub { .. } => ([SubF32, SubF64], 2),
            Pure::FloatMul { .. } => ([MulF32, MulF64], 2),
            Pure::FloatDiv { .. } => ([DivF32, DivF64], 2),
            _ => ([FmaF32, FmaF64], 3),
        };
        let apply =
            |op, operands: [Value; 3]| self.with_immediate(op, &operands[..count], mode.rounds() as u8);
        match mode.ty {
            Type::F64 => apply(ops[1], operands),
            _ => self.canonical(apply(ops[0], operands.map(|operand| self.unsettled(operand)))),
        }
    }

    /// A sum is `a * 1 + c`.
    pub(super) fn directed(&self, rounding: Rounding, ftz: bool, sources: &[Lanes]) -> Value {
        let source = |index: usize| self.unsettled(sources[index].word());
        let operands = [
            source(0),
            if sources.len() == 3 { source(1) } else { 1f32.value(self) },
            source(sources.len() - 1),
        ];
        self.canonical(self.flushing(ftz, operands, |operands| self.directed_fma(rounding, operands)))
    }

    /// Rounds to nearest, and steps back where the exact result is on the wrong side of that.
    fn directed_fma(&self, rounding: Rounding, [a, b, c]: [Value; 3]) -> Value {
        let nearest = self.with_immediate(FmaF32, &[a, b, c], 0);
        let wanted_sign = |sum: Value, sign: u64| match rounding {
            Rounding::Zero => self.and(sum, sign),
            Rounding::Up => sign.value(self),
            _ => 0u64.value(self),
        };
        let (steps, zero_sign) = if self.stays_near_addend([a, b, c]) {
            let shortfall = self.with_immediate(FmaF32, &[a, b, self.binary(SubF32, c, nearest)], 0);
            let signed = self.xor(shortfall, wanted_sign(c, WIDE_SIGN | u64::from(SIGN)));
            (self.test(CompareF32, Condition::Less, signed, 0f32), 0u32.value(self))
        } else {
            let wide = [a, b, c, nearest].map(|number| self.widen(F32ToF64, number));
            let steps = Lanes::zip(&wide, |[a, b, c, nearest]| {
                let (sum, error) = self.two_sum([AddF64, SubF64], self.binary(MulF64, a, b), c);
                let shortfall = self.binary(AddF64, self.binary(SubF64, sum, nearest), error);
                self.test(CompareF64, Condition::Less, self.xor(shortfall, wanted_sign(sum, WIDE_SIGN)), 0f64)
            });
            (
                self.low_words(steps),
                self.and(self.is_exact_zero([a, b, c]), self.and(self.or(self.xor(a, b), c), SIGN)),
            )
        };
        let upward = self.or(self.binary(Sar32, nearest, 31u32), 1u32);
        match rounding {
            Rounding::Zero => self.binary(Add32, nearest, steps),
            Rounding::Up => self.binary(Add32, nearest, self.and(steps, upward)),
            // Rounding down, terms that cancel give -0.
            _ => self.or(self.binary(Sub32, nearest, self.and(steps, upward)), zero_sign),
        }
    }

    /// Whether `a` is saturated, and the constants `b` and `c` keep the result within a factor of two of `c`. Their
    /// difference is then exact in f32, and an error cannot underflow. The math library's `expf` rounds so.
    fn stays_near_addend(&self, [a, b, c]: [Value; 3]) -> bool {
        let size = |value| self.constant(value).map(|bits| f32::from_bits(bits as u32).abs());
        let under = |op, value, limit: f32| {
            self.with_constant(op, value).filter(|bound| bound.1 as u32 == limit.to_bits())
        };
        under(MinF32, a, 1.0).and_then(|(inner, _)| under(MaxF32, inner, 0.0)).is_some()
            && matches!((size(b), size(c)), (Some(b), Some(c)) if b >= 1.0 && 2.0 * b <= c && c < f32::MAX / 2.0)
    }

    fn is_exact_zero(&self, operands: [Value; 3]) -> Value {
        let wide = operands.map(|number| self.widen(F32ToF64, number));
        self.low_words(Lanes::zip(&wide, |[a, b, c, _]| {
            self.test(CompareF64, Condition::Equal, self.binary(AddF64, self.binary(MulF64, a, b), c), 0f64)
        }))
    }
}

/// A fused operation negates its product, its addend or neither.
pub(super) fn fma_variant(negate_product: bool, negate_addend: bool) -> usize {
    if negate_product { 1 } else { 2 * usize::from(negate_addend) }
}
