//! Defines functions of one lane's values, and how they are passed to an engine.
//!
//! Each function keeps its own type on the way to the [`Binder`], so that the engine's loop over lanes can inline it.

/// A Rust type that stands for what a register holds in one lane.
pub trait Value: Copy + 'static {
    const BITS: u32;

    /// Reads a register's bits, and ignores those above the type's own.
    fn from_register(bits: u64) -> Self;

    /// Returns a register's bits. A signed integer is extended, and a predicate that is set is all ones.
    fn to_register(self) -> u64;
}

macro_rules! values {
    ($($ty:ty, $bits:expr, $from:expr, $to:expr;)*) => {$(
        impl Value for $ty {
            const BITS: u32 = $bits;

            #[inline(always)]
            fn from_register(bits: u64) -> Self {
                $from(bits)
            }

            #[inline(always)]
            fn to_register(self) -> u64 {
                $to(self)
            }
        }
    )*};
    ($($ty:ty)*) => {
        values! { $($ty, <$ty>::BITS, |bits| bits as $ty, |value| value as u64;)* }
    };
}

values!(u8 i8 u16 i16 u32 i32 u64 i64);

values! {
    bool, 1, |bits| bits != 0, |value| u64::from(value).wrapping_neg();
    f32, 32, |bits| f32::from_bits(bits as u32), |value| u64::from(f32::to_bits(value));
    f64, 64, f64::from_bits, f64::to_bits;
}

/// The sources of an instruction, in one lane.
pub trait Sources {
    fn get<T: Value>(&self, index: usize) -> T;
}

/// A closure or a function of one to four values, whose types are `S`.
pub trait LaneFn<S>: Send + Sync + 'static {
    type Result: Value;
    const SOURCE_BITS: &'static [u32];

    /// Calls the function. It reads each source as a type of [`Self::SOURCE_BITS`] bits, and reads nothing else.
    fn apply(&self, sources: &impl Sources) -> Self::Result;
}

macro_rules! lane_fn {
    ($($source:ident $index:literal),*) => {
        impl<F, R: Value, $($source: Value),*> LaneFn<($($source,)*)> for F
        where
            F: Fn($($source),*) -> R + Send + Sync + 'static,
        {
            type Result = R;
            const SOURCE_BITS: &'static [u32] = &[$($source::BITS),*];

            #[inline(always)]
            fn apply(&self, sources: &impl Sources) -> R {
                self($(sources.get::<$source>($index)),*)
            }
        }
    };
}

lane_fn!(A 0);
lane_fn!(A 0, B 1);
lane_fn!(A 0, B 1, C 2);
lane_fn!(A 0, B 1, C 2, D 3);

/// Builds an engine's form of an operation from its function.
pub trait Binder {
    type Output;

    /// Takes a common function without loops or calls. It may also run on inactive lanes, so it must accept any value.
    /// Mark it `#[inline(always)]` unless it is tiny.
    fn vectorised<S: 'static, F: LaneFn<S>>(function: F) -> Self::Output;

    /// Takes a function as [`Binder::vectorised`] does, which gives a NaN for sources that it cannot handle. Wherever
    /// it gives a NaN, the result is that of `fallback`, which is run for each such lane in turn.
    fn with_fallback<S: 'static, F: LaneFn<S>>(
        function: F,
        fallback: impl LaneFn<S, Result = F::Result>,
    ) -> Self::Output;

    /// Takes any other function, which is run for each active lane in turn.
    fn per_lane<S: 'static, F: LaneFn<S>>(function: F) -> Self::Output;

    /// Takes a bitwise function of predicates, which works on a warp's masks at once.
    fn on_masks<const N: usize>(function: impl Fn([u32; N]) -> u32 + Send + Sync + 'static) -> Self::Output;
}

/// Binds a closure with [`Binder::vectorised`], and makes sure that it is inlined into the loop over lanes.
macro_rules! vectorised {
    (|$($source:ident: $ty:ty),*| $body:expr) => {
        B::vectorised(#[inline(always)] move |$($source: $ty),*| $body)
    };
}

/// Binds an expression of some f32s as an operation on `.f32x2`.
macro_rules! paired {
    (|$($x:ident),*| $body:expr) => {
        vectorised!(|$($x: u64),*| {
            let high = { $(let $x = f32::from_bits(($x >> 32) as u32);)* $body };
            let low = { $(let $x = f32::from_bits($x as u32);)* $body };
            u64::from(high.to_bits()) << 32 | u64::from(low.to_bits())
        })
    };
}

/// Evaluates an expression with `T` standing for the Rust type of a PTX type.
macro_rules! with_type {
    ($ty:expr, { $($pattern:pat => $rust:ty),* $(,)? }, $body:expr) => {
        match $ty {
            $($pattern => {
                type T = $rust;
                $body
            })*
            other => unreachable!("the table does not allow {other:?}"),
        }
    };
}

/// Applies `with_type` for the six integer types of 16 to 64 bits.
macro_rules! with_integer {
    ($ty:expr, $body:expr) => {{
        use ir::Type::{S16, S32, S64, U16, U32, U64};
        with_type!($ty, { U16 => u16, S16 => i16, U32 => u32, S32 => i32, U64 => u64, S64 => i64 }, $body)
    }};
}

/// Applies `with_type` for operations that care only about a type's width.
macro_rules! with_width {
    ($ty:expr, $body:expr) => {
        with_type!($ty.bits(), { 16 => u16, 32 => u32, 64 => u64 }, $body)
    };
}

/// Applies `with_type` for the unsigned types of 32 and 64 bits.
macro_rules! with_words {
    ($ty:expr, $body:expr) => {
        with_type!($ty.bits(), { 32 => u32, 64 => u64 }, $body)
    };
}

macro_rules! with_float {
    ($ty:expr, $body:expr) => {
        with_type!($ty, { ir::Type::F32 => f32, ir::Type::F64 => f64 }, $body)
    };
}
