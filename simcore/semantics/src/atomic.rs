//! Computes the new value that an atomic update or a reduction leaves in memory (manual, 9.7.13.5 to 7).

use ir::AtomicOperation::{Add, And, Cas, Dec, Exch, Inc, Max, Min, Or, Xor};
use ir::{Extremum, Type, Update};

use crate::float::{canonical, flush, propagate};
use crate::half::{Common, Halves};

/// Builds an engine's form of an atomic update from its function.
pub trait UpdateBinder {
    type Output;

    /// Takes a function that gets the old value of `BYTES` bytes, the two operands, whose high bits mean nothing, and
    /// whether the memory is shared.
    fn update<const BYTES: usize>(
        function: impl Fn(u128, u128, u128, bool) -> u128 + Send + Sync + 'static,
    ) -> Self::Output;
}

/// Gives the binder the function of a valid update.
pub fn bind<B: UpdateBinder>(Update { operation, ty }: Update) -> B::Output {
    use Type::{B16, B32, B64, B128, F32, F64, S32, S64, U32, U64};
    macro_rules! bind {
        ({ $($pattern:pat => $ty:ty),* }, |$old:ident, $b:ident, $c:ident, $shared:ident| $body:expr) => {
            match ty {
                $($pattern => B::update::<{ size_of::<$ty>() }>(move |old, b, c, $shared| {
                    let ($old, $b, $c) = (old as $ty, b as $ty, c as $ty);
                    ($body) as u128
                }),)*
                other => unreachable!("the table does not allow {other:?}"),
            }
        };
        ($types:tt, |$old:ident, $b:ident| $body:expr) => {
            bind!($types, |$old, $b, _c, _shared| $body)
        };
    }
    if ty.is_half() {
        let (halves, extremum) = (Halves::new(ty, false, None), Extremum::plain(operation == Max));
        return match (operation, ty) {
            (Add, Type::F16 | Type::F16x2) => each_half::<B>(ty, Common::<false>::sum),
            (Add, _) => each_half::<B>(ty, Common::<true>::sum),
            _ => each_half::<B>(ty, move |old, b| halves.choose(extremum, old, b)),
        };
    }
    #[allow(clippy::unnecessary_cast, reason = "one of the types is u128")]
    match (operation, ty) {
        // Only the unit that does atomics on global memory flushes subnormal numbers.
        (Add, F32) => B::update::<4>(|old, b, _, shared| {
            let (a, b) = (f32::from_bits(old as u32), f32::from_bits(b as u32));
            canonical(if shared { a + b } else { flush::<true>(flush::<true>(a) + flush::<true>(b)) })
                .to_bits()
                .into()
        }),
        (Add, F64) => B::update::<8>(|old, b, _, _| {
            let (a, b) = (f64::from_bits(old as u64), f64::from_bits(b as u64));
            propagate(a + b, [a, b]).to_bits().into()
        }),
        (Add, _) => bind!({ U32 | S32 => u32, U64 | S64 => u64 }, |old, b| old.wrapping_add(b)),
        (And, _) => bind!({ B32 => u32, B64 => u64 }, |old, b| old & b),
        (Or, _) => bind!({ B32 => u32, B64 => u64 }, |old, b| old | b),
        (Xor, _) => bind!({ B32 => u32, B64 => u64 }, |old, b| old ^ b),
        (Min, _) => bind!({ U32 => u32, S32 => i32, U64 => u64, S64 => i64 }, |old, b| old.min(b)),
        (Max, _) => bind!({ U32 => u32, S32 => i32, U64 => u64, S64 => i64 }, |old, b| old.max(b)),
        (Inc, _) => bind!({ U32 => u32 }, |old, b| if old >= b { 0 } else { old + 1 }),
        (Dec, _) => bind!({ U32 => u32 }, |old, b| if old == 0 || old > b { b } else { old - 1 }),
        (Exch, _) => bind!({ B32 => u32, B64 => u64, B128 => u128 }, |_old, b| b),
        (Cas, _) => bind!({ B16 => u16, B32 => u32, B64 => u64, B128 => u128 }, |old, b, c, _shared| {
            if old == b { c } else { old }
        }),
    }
}

/// Binds a function of the low halves of two words, and applies it to the high halves too if the type is a pair.
fn each_half<B: UpdateBinder>(
    ty: Type,
    function: impl Fn(u32, u32) -> u32 + Send + Sync + 'static,
) -> B::Output {
    if ty.bits() == 16 {
        return B::update::<2>(move |old, b, _, _| function(old as u32, b as u32).into());
    }
    B::update::<4>(move |old, b, _, _| {
        let (old, b) = (old as u32, b as u32);
        (function(old >> 16, b >> 16) << 16 | function(old, b)).into()
    })
}
