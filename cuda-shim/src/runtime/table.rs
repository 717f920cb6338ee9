//! The macro that builds a private table of functions.

/// A table whose slot 0 is its size in bytes. A slot that is not listed reports itself when it is called.
macro_rules! table {
    ($name:ident, $($slot:literal $(= $function:expr)?),*) => {
        pub static $name: [Address; 1 + [$($slot),*].len()] = [
            Address((size_of::<usize>() * (1 + [$($slot),*].len())) as _),
            $(table!(@slot $name $slot $($function)?)),*
        ];
    };
    (@slot $name:ident $slot:literal $function:expr) => { Address($function as _) };
    (@slot $name:ident $slot:literal) => {{
        extern "C" fn unknown() -> u32 {
            $crate::boundary::unfinished(concat!("slot ", $slot, " of the private driver table ", stringify!($name)))
        }
        Address(unknown as _)
    }};
}
pub(super) use table;
