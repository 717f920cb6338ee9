//! Implements comparison and selection (manual, 9.7.6 and 9.7.7).

use ir::{Relation, Type};

use crate::Binder;

pub fn compare<B: Binder>(relation: Relation, unordered: bool, ty: Type) -> B::Output {
    match relation {
        _ if matches!(ty, Type::F32 | Type::F64) => floats::<B>(relation, unordered, ty),
        Relation::Equal => with_width!(ty, B::vectorised(|a: T, b: T| a == b)),
        Relation::Unequal => with_width!(ty, B::vectorised(|a: T, b: T| a != b)),
        Relation::Less => with_integer!(ty, B::vectorised(|a: T, b: T| a < b)),
        Relation::LessOrEqual => with_integer!(ty, B::vectorised(|a: T, b: T| a <= b)),
        Relation::Ordered => unreachable!("only floats can be unordered"),
    }
}

#[expect(clippy::neg_cmp_op_on_partial_ord, clippy::double_comparisons, reason = "they are about NaN")]
fn floats<B: Binder>(relation: Relation, unordered: bool, ty: Type) -> B::Output {
    with_float!(
        ty,
        match (relation, unordered) {
            (Relation::Equal, false) => B::vectorised(|a: T, b: T| a == b),
            (Relation::Equal, true) => B::vectorised(|a: T, b: T| !(a < b || a > b)),
            (Relation::Unequal, false) => B::vectorised(|a: T, b: T| a < b || a > b),
            (Relation::Unequal, true) => B::vectorised(|a: T, b: T| a != b),
            (Relation::Less, false) => B::vectorised(|a: T, b: T| a < b),
            (Relation::Less, true) => B::vectorised(|a: T, b: T| !(a >= b)),
            (Relation::LessOrEqual, false) => B::vectorised(|a: T, b: T| a <= b),
            (Relation::LessOrEqual, true) => B::vectorised(|a: T, b: T| !(a > b)),
            (Relation::Ordered, false) => B::vectorised(|a: T, b: T| !a.is_nan() & !b.is_nan()),
            (Relation::Ordered, true) => B::vectorised(|a: T, b: T| a.is_nan() | b.is_nan()),
        }
    )
}

pub fn select<B: Binder>(ty: Type) -> B::Output {
    match ty.bits() {
        64 => B::vectorised(|a: u64, b: u64, c: bool| if c { a } else { b }),
        _ => B::vectorised(|a: u32, b: u32, c: bool| if c { a } else { b }),
    }
}
