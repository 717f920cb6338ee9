//! The macros that turn the rows of `table` into exported functions, and into the list of them.

/// Exports one function. The rules that start with `@` give each of a row's parameter types a name.
macro_rules! export {
    ($symbol:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $symbol() -> u32 {
            $crate::boundary::unfinished(stringify!($symbol))
        }
    };
    (@ $head:tt [$($named:tt)*] $type:ty, $($rest:tt)*) => {
        export!(@ $head [$($named)* argument: $type,] $($rest)*);
    };
    (@ ($symbol:ident $per_thread:literal $function:path) [$($name:ident: $type:ty,)*]) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($name: $type),*) -> u32 {
            #[allow(unused_unsafe, reason = "most entry points need no more than their parameters' types say")]
            // SAFETY: the program passes what the manual requires, which is all that an entry point needs.
            let body = || unsafe { $function($($name),*) };
            $crate::boundary::exported(stringify!($symbol), $per_thread, &[$(&$name),*], &body)
        }
    };
    ($symbol:ident $($per_thread:ident)? = $function:path, $types:tt) => {
        export!(# ($symbol false $function) $types);
        export!(? $($per_thread)? = $function, $types);
    };
    (? = $($rest:tt)*) => {};
    (? $symbol:ident = $function:path, $types:tt) => { export!(# ($symbol true $function) $types); };
    (# $head:tt ($($type:ty),*)) => { export!(@ $head [] $($type,)*); };
}

/// One element of `ENTRY_POINTS`.
macro_rules! entry_point {
    ($symbol:ident $since:literal $($row:tt)*) => {
        EntryPoint {
            symbol: stringify!($symbol),
            since: $since,
            address: Address($symbol as _),
            #[cfg(test)]
            row: $crate::entry::tests::row!($($row)*),
        }
    };
}

/// Turns the table into exported functions and `ENTRY_POINTS`.
macro_rules! entry_points {
    (
        implemented { $($symbol:ident $since:literal $(| $twin:ident $twin_since:literal)? = $section:ident::$function:ident $types:tt;)* }
        $(headless { $($lacking:literal, $needs:ident, $error:ident { $($absent:ident $absent_since:literal,)* })* })?
        unfinished { $($missing:ident $missing_since:literal,)* }
    ) => {
        $(export!($symbol $($twin)? = $section::$function, $types);)*
        $($($(
            #[unsafe(no_mangle)]
            extern "C" fn $absent() -> u32 {
                use $crate::boundary::{Needs, headless};
                headless(stringify!($absent), $lacking, Needs::$needs, $crate::error::Error::$error)
            }
        )*)*)?
        $(export!($missing);)*

        pub(super) static ENTRY_POINTS: &[EntryPoint] = &[
            $(
                $crate::entry::entry_point!($symbol $since $types),
                $($crate::entry::entry_point!($twin $twin_since $types),)?
            )*
            $($($($crate::entry::entry_point!($absent $absent_since $lacking $error),)*)*)?
            $($crate::entry::entry_point!($missing $missing_since),)*
        ];
    };
}
pub(super) use entry_point;
pub(super) use entry_points;
pub(super) use export;
