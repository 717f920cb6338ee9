//! Implements logic, shifts and bit fields (manual, 9.7.1.14 to 22, 9.7.8 and 9.7.9.7).

use ir::{Direction, Limit, Permutation, Type};

use crate::Binder;

pub fn copy<B: Binder>(ty: Type) -> B::Output {
    if ty == Type::Pred { B::on_masks(|[a]| a) } else { with_words!(ty, B::vectorised(|a: T| a)) }
}

pub fn and<B: Binder>(ty: Type) -> B::Output {
    if ty == Type::Pred {
        B::on_masks(|[a, b]| a & b)
    } else {
        with_width!(ty, B::vectorised(|a: T, b: T| a & b))
    }
}

pub fn or<B: Binder>(ty: Type) -> B::Output {
    if ty == Type::Pred {
        B::on_masks(|[a, b]| a | b)
    } else {
        with_width!(ty, B::vectorised(|a: T, b: T| a | b))
    }
}

pub fn xor<B: Binder>(ty: Type) -> B::Output {
    if ty == Type::Pred {
        B::on_masks(|[a, b]| a ^ b)
    } else {
        with_width!(ty, B::vectorised(|a: T, b: T| a ^ b))
    }
}

pub fn not<B: Binder>(ty: Type) -> B::Output {
    if ty == Type::Pred { B::on_masks(|[a]| !a) } else { with_width!(ty, B::vectorised(|a: T| !a)) }
}

pub fn cnot<B: Binder>(ty: Type) -> B::Output {
    with_width!(ty, B::vectorised(|a: T| T::from(a == 0)))
}

pub fn lop3<B: Binder>(table: u8) -> B::Output {
    let rows: [u32; 8] = std::array::from_fn(|row| if table >> row & 1 == 0 { 0 } else { u32::MAX });
    B::vectorised(
        #[inline(always)]
        move |a: u32, b: u32, c: u32| {
            let pick = |by: u32, clear: u32, set: u32| clear ^ (clear ^ set) & by;
            let by_c = |row: usize| pick(c, rows[row], rows[row + 1]);
            pick(a, pick(b, by_c(0), by_c(2)), pick(b, by_c(4), by_c(6)))
        },
    )
}

pub fn join<B: Binder>(ty: Type) -> B::Output {
    match ty {
        Type::B8 => B::vectorised(|low: u8, high: u32| u32::from(low) | high << 8),
        Type::B16 => B::vectorised(|low: u16, high: u32| u32::from(low) | high << 16),
        _ => B::vectorised(|low: u32, high: u32| u64::from(low) | u64::from(high) << 32),
    }
}

pub fn upper_half<B: Binder>(ty: Type) -> B::Output {
    match ty {
        Type::B16 => B::vectorised(|a: u32| a >> 8),
        Type::B32 => B::vectorised(|a: u32| a >> 16),
        _ => B::vectorised(|a: u64| (a >> 32) as u32),
    }
}

pub fn shl<B: Binder>(ty: Type) -> B::Output {
    with_width!(ty, B::vectorised(T::unbounded_shl))
}

pub fn shr<B: Binder>(ty: Type) -> B::Output {
    if ty.is_signed() {
        with_type!(ty.bits(), { 16 => i16, 32 => i32, 64 => i64 }, B::vectorised(|a: T, b: u32| a >> b.min(T::BITS - 1)))
    } else {
        with_width!(ty, B::vectorised(T::unbounded_shr))
    }
}

/// Gives what `.clamp` or `.wrap` makes of a count of bits.
fn limited(limit: Limit) -> impl Fn(u32) -> u32 + Copy {
    let mask = if limit == Limit::Wrap { 31 } else { u32::MAX };
    #[inline(always)]
    move |count: u32| (count & mask).min(32)
}

pub fn shf<B: Binder>(direction: Direction, limit: Limit) -> B::Output {
    let limit = limited(limit);
    let funnel = |low: u32, high: u32, right: u32| high.unbounded_shl(32 - right) | low.unbounded_shr(right);
    match direction {
        Direction::Left => B::vectorised(move |a: u32, b: u32, c: u32| funnel(a, b, 32 - limit(c))),
        Direction::Right => B::vectorised(move |a: u32, b: u32, c: u32| funnel(a, b, limit(c))),
    }
}

pub fn popc<B: Binder>(ty: Type) -> B::Output {
    with_words!(ty, B::vectorised(T::count_ones))
}

pub fn clz<B: Binder>(ty: Type) -> B::Output {
    with_words!(ty, B::vectorised(T::leading_zeros))
}

pub fn brev<B: Binder>(ty: Type) -> B::Output {
    with_words!(ty, B::vectorised(T::reverse_bits))
}

pub fn bfind<B: Binder>(shiftamt: bool, ty: Type) -> B::Output {
    let is_signed = ty.is_signed();
    with_words!(
        ty,
        vectorised!(|a: T| {
            let a = if is_signed & (a > T::MAX >> 1) { !a } else { a };
            if a == 0 { u32::MAX } else { a.leading_zeros() ^ if shiftamt { 0 } else { T::BITS - 1 } }
        })
    )
}

pub fn fns<B: Binder>() -> B::Output {
    B::per_lane(|mask: u32, base: u32, offset: i32| {
        let is_set = |position: &u32| mask.unbounded_shr(*position) & 1 != 0;
        let skip = offset.unsigned_abs().saturating_sub(1) as usize;
        let found = match offset {
            _ if base > 31 => None,
            0 => Some(base).filter(is_set),
            1.. => (base..32).filter(is_set).nth(skip),
            _ => (0..=base).rev().filter(is_set).nth(skip),
        };
        found.unwrap_or(u32::MAX)
    })
}

/// Returns a field's position or length, which the manual restricts to 8 bits. Hardware ignores the others only in the
/// 32-bit instructions.
#[inline(always)]
fn field_operand(value: u32, bits: u32) -> u32 {
    if bits == 32 { value & 0xff } else { value.min(0xff) }
}

pub fn bfe<B: Binder>(ty: Type) -> B::Output {
    with_type!(ty, { Type::U32 => u32, Type::S32 => i32, Type::U64 => u64, Type::S64 => i64 }, {
        B::vectorised(#[inline(always)] |a: T, position: u32, length: u32| {
            // The field's end moves to the top, where the shift back extends it as the type says.
            let (position, length) = (field_operand(position, T::BITS), field_operand(length, T::BITS));
            let spare = T::BITS.saturating_sub(position + length);
            if length == 0 { 0 } else { a.unbounded_shl(spare).unbounded_shr(spare + position) }
        })
    })
}

pub fn bfi<B: Binder>(ty: Type) -> B::Output {
    with_words!(ty, {
        B::vectorised(
            #[inline(always)]
            |a: T, b: T, position: u32, length: u32| {
                let (position, length) = (field_operand(position, T::BITS), field_operand(length, T::BITS));
                let field = (!T::MAX.unbounded_shl(length)).unbounded_shl(position);
                b & !field | a.unbounded_shl(position) & field
            },
        )
    })
}

pub fn szext<B: Binder>(limit: Limit, ty: Type) -> B::Output {
    let limit = limited(limit);
    with_type!(ty, { Type::U32 => u32, Type::S32 => i32 }, vectorised!(|a: T, b: u32| {
        a.unbounded_shl(32 - limit(b)).unbounded_shr(32 - limit(b))
    }))
}

pub fn bmsk<B: Binder>(limit: Limit) -> B::Output {
    let limit = limited(limit);
    vectorised!(|a: u32, b: u32| (!u32::MAX.unbounded_shl(limit(b))).unbounded_shl(limit(a)))
}

#[inline(always)]
fn permute(a: u32, b: u32, selectors: u32) -> u32 {
    let byte = |index: u32| {
        let selector = selectors >> (4 * index);
        let byte = (if selector & 4 == 0 { a } else { b }) >> (8 * (selector & 3)) & 0xff;
        (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * index)
    };
    byte(0) | byte(1) | byte(2) | byte(3)
}

pub fn prmt<B: Binder>(mode: Option<Permutation>) -> B::Output {
    let selectors = match mode {
        None => return B::vectorised(permute),
        Some(Permutation::Forward) => [0x3210, 0x4321, 0x5432, 0x6543],
        Some(Permutation::Backward) => [0x5670, 0x6701, 0x7012, 0x0123],
        Some(Permutation::Bytes) => [0x0000, 0x1111, 0x2222, 0x3333],
        Some(Permutation::EdgeLeft) => [0x3210, 0x3211, 0x3222, 0x3333],
        Some(Permutation::EdgeRight) => [0x0000, 0x1110, 0x2210, 0x3210],
        Some(Permutation::Halves) => [0x1010, 0x3232, 0x1010, 0x3232],
    };
    let (first, last): (u32, u32) = (selectors[1] << 16 | selectors[0], selectors[3] << 16 | selectors[2]);
    vectorised!(|a: u32, b: u32, c: u32| permute(
        a,
        b,
        (if c & 2 == 0 { first } else { last }) >> (16 * (c & 1))
    ))
}
