//! Lowers comparison and selection (manual, 9.7.6 and 9.7.7).

use ir::{Class, Cost, Half, Pure, Reg, Relation, Type};

use super::float::flushed;
use crate::{Decoder, Result};

#[derive(Clone, Copy)]
struct Comparison {
    relation: Relation,
    swapped: bool,
    /// Whether it holds when an operand is NaN.
    unordered: bool,
}

impl Comparison {
    fn take(d: &mut Decoder) -> Result<Self> {
        use Relation::{Equal, Less, LessOrEqual, Ordered, Unequal};
        #[rustfmt::skip]
        let (relation, swapped, unordered) = d.required(&[
            ("eq", (Equal, false, false)), ("equ", (Equal, false, true)),
            ("ne", (Unequal, false, false)), ("neu", (Unequal, false, true)),
            ("lt", (Less, false, false)), ("ltu", (Less, false, true)), ("lo", (Less, false, false)),
            ("gt", (Less, true, false)), ("gtu", (Less, true, true)), ("hi", (Less, true, false)),
            ("le", (LessOrEqual, false, false)), ("leu", (LessOrEqual, false, true)), ("ls", (LessOrEqual, false, false)),
            ("ge", (LessOrEqual, true, false)), ("geu", (LessOrEqual, true, true)), ("hs", (LessOrEqual, true, false)),
            ("num", (Ordered, false, false)), ("nan", (Ordered, false, true)),
        ])?;
        Ok(Self { relation, swapped, unordered })
    }

    /// Compares operands 1 and 2. For a pair, the second result is of the upper halves.
    fn lower(self, d: &mut Decoder, ty: Type) -> Result<(Reg, Option<Reg>)> {
        let ftz = matches!(ty, Type::F16 | Type::F16x2 | Type::F32) && d.flag("ftz");
        let mut sources = [d.source(1, ty.bits())?, d.source(2, ty.bits())?];
        if self.swapped {
            sources.reverse();
        }
        let compare = |ty| Pure::Compare { relation: self.relation, unordered: self.unordered, ty };
        if ty.is_half() {
            let mut of = |half| {
                let sources = sources.map(|source| d.apply(Pure::WidenHalf { half, ty, ftz }, &[source]));
                d.apply(compare(Type::F64), &sources)
            };
            return Ok((of(Half::Low), (ty.bits() == 32).then(|| of(Half::High))));
        }
        let sources = sources.map(|source| flushed(d, ftz && ty == Type::F32, source));
        Ok((d.apply(compare(ty), &sources), None))
    }
}

/// Takes the Boolean operator that joins a result to a further predicate.
pub fn take_combiner(d: &mut Decoder) -> Option<Pure> {
    let ty = Type::Pred;
    d.choice(&[("and", Pure::And { ty }), ("or", Pure::Or { ty }), ("xor", Pure::Xor { ty })])
}

/// Returns the two predicates that `setp` gives, of which `set` makes values.
fn predicates(d: &mut Decoder, ty: Type) -> Result<[Reg; 2]> {
    let is_unsigned = ty.is_integer() && !ty.is_signed();
    if !is_unsigned && ["lo", "ls", "hi", "hs"].iter().any(|name| d.has(name)) {
        return Err(d.unsupported());
    }
    let (comparison, combiner) = (Comparison::take(d)?, take_combiner(d));
    d.arity(3 + usize::from(combiner.is_some()))?;
    let (first, second) = comparison.lower(d, ty)?;
    let both = [first, second.unwrap_or_else(|| d.apply(Pure::Not { ty: Type::Pred }, &[first]))];
    let Some(combiner) = combiner else { return Ok(both) };
    let other = d.source(3, 1)?;
    Ok(both.map(|predicate| d.apply(combiner, &[predicate, other])))
}

pub fn setp(d: &mut Decoder) -> Result<Cost> {
    let ty = d.ty()?;
    let ([p, q], (first, second)) = (predicates(d, ty)?, d.pair(0)?);
    d.write(first, 1, p)?;
    d.write(second, 1, q).map(|()| Cost::arithmetic(ty, 0))
}

pub fn set(d: &mut Decoder) -> Result<Cost> {
    let (result, ty) = (d.ty()?, d.ty()?);
    let paired = matches!(ty, Type::F16x2 | Type::Bf16x2);
    let truth: u32 = match result {
        Type::F16x2 | Type::Bf16x2 if result != ty => return Err(d.unsupported()),
        Type::F16 | Type::Bf16 | Type::F32 | Type::U16 | Type::S16 if paired => return Err(d.unsupported()),
        Type::F32 => 1f32.to_bits(),
        Type::F16 | Type::F16x2 => 0x3c00,
        Type::Bf16 | Type::Bf16x2 => 0x3f80,
        Type::U16 | Type::S16 => 0xffff,
        Type::U32 | Type::S32 if paired => 0xffff,
        Type::U32 | Type::S32 => u32::MAX,
        _ => return Err(d.unsupported()),
    };
    let [low, high] = predicates(d, ty)?;
    let [zero, low_truth, high_truth] =
        [0, truth, truth << 16].map(|bits| d.constant(Class::Word, bits.into()));
    let mut value = d.apply(SELECT_WORD, &[low_truth, zero, low]);
    if paired {
        let high = d.apply(SELECT_WORD, &[high_truth, zero, high]);
        value = d.apply(Pure::Add { ty: Type::U32 }, &[value, high]);
    }
    d.result(0, result.bits(), value).map(|()| Cost::arithmetic(ty, 0))
}

pub const SELECT_WORD: Pure = Pure::Select { ty: Type::B32 };

/// Returns the comparison of two words without a sign.
pub fn of_words(relation: Relation) -> Pure {
    Pure::Compare { relation, unordered: false, ty: Type::U32 }
}

pub fn nonzero(d: &mut Decoder, word: Reg) -> Reg {
    d.apply_with(of_words(Relation::Unequal), word, 0)
}

/// Makes a predicate the word 0 or 1.
pub fn truth(d: &mut Decoder, predicate: Reg) -> Reg {
    let sources = [d.constant(Class::Word, 1), d.constant(Class::Word, 0), predicate];
    d.apply(SELECT_WORD, &sources)
}

pub fn slct(d: &mut Decoder) -> Result {
    d.arity(4)?;
    let (ty, by, ftz) = (d.ty()?, d.required(&[("s32", Type::S32), ("f32", Type::F32)])?, d.flag("ftz"));
    let sign = d.source(3, 32)?;
    let compared = [d.constant(Class::Word, 0), flushed(d, ftz && by == Type::F32, sign)];
    let predicate =
        d.apply(Pure::Compare { relation: Relation::LessOrEqual, unordered: false, ty: by }, &compared);
    let sources = [d.source(1, ty.bits())?, d.source(2, ty.bits())?, predicate];
    let value = d.apply(Pure::Select { ty }, &sources);
    d.result(0, ty.bits(), value)
}
