//! The types of the exported functions' parameters, as the logs see them.

use simcore::memory::IpcHandle;

use crate::api::graph::parameters::{Awaited, Freed, Recorded};
use crate::ffi::{In, Out, Text};
use crate::handle::Handle;
use crate::state::location::Location;

/// What a parameter of an exported function is, going by the name of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    /// A size, an address or flags.
    Wide,
    Float,
    /// A handle, with the name of its object's type.
    Handle(&'static str),
    Text,
    In,
    /// A place for a result, with the name of the result's type.
    Out(&'static str),
    /// A callback, or a structure passed by value.
    Other,
}

impl Kind {
    pub fn of(type_name: &'static str) -> Self {
        let (path, inner) = type_name.split_once('<').unwrap_or((type_name, ""));
        let inner = inner.strip_suffix('>').unwrap_or(inner).trim_start_matches("'_, ");
        match path.rsplit("::").next().unwrap_or_default() {
            _ if path.starts_with('*') => Self::Other,
            "i32" => Self::Signed,
            "u8" | "u16" | "u32" => Self::Unsigned,
            "u64" | "usize" => Self::Wide,
            "f32" => Self::Float,
            "Handle" => Self::Handle(inner),
            "Text" => Self::Text,
            "In" => Self::In,
            "Out" => Self::Out(inner),
            _ => Self::Other,
        }
    }
}

pub struct Argument {
    pub kind: Kind,
    /// The argument's value, or `None` for a structure that no register holds.
    pub bits: Option<u64>,
}

/// Any parameter of an exported function.
pub trait Parameter {
    fn argument(&self) -> Argument;
}

/// Implements [`Parameter`] for each `[generics] type: |value| bits`.
macro_rules! parameters {
    ($([$($generic:ident),*] $type:ty: |$value:pat_param| $bits:expr;)*) => {$(
        impl<$($generic),*> Parameter for $type {
            fn argument(&self) -> Argument {
                let $value = *self;
                Argument { kind: Kind::of(std::any::type_name::<Self>()), bits: $bits.into() }
            }
        }
    )*};
}

parameters! {
    [] u8: |number| u64::from(number);
    [] u16: |number| u64::from(number);
    [] u32: |number| u64::from(number);
    [] u64: |number| number;
    [] usize: |number| number as u64;
    [] i32: |number| u64::from(number as u32);
    [] f32: |number| u64::from(number.to_bits());
    [] *mut u8: |pointer| pointer.addr() as u64;
    [] Text<'_>: |text| text.as_ptr().addr() as u64;
    [T] In<'_, T>: |pointer| pointer.as_ptr().addr() as u64;
    [T] Out<'_, T>: |place| place.address() as u64;
    [T] Handle<T>: |handle| handle.bits();
    [] Awaited: |Awaited(event)| event.bits();
    [] Recorded: |Recorded(event)| event.bits();
    [] Freed: |Freed(address)| address;
    [] Location: |Location { kind, id }| u64::from(id as u32) << 32 | u64::from(kind as u32);
    [] IpcHandle: |_| None::<u64>;
    [A, R] Option<unsafe extern "C" fn(A) -> R>: |function| function.map_or(0, |it| it as usize as u64);
    [A, B, C] Option<unsafe extern "C" fn(A, B, C)>: |function| function.map_or(0, |it| it as usize as u64);
    [A, B, C, D] Option<unsafe extern "C" fn(A, B, C, D)>: |function| function.map_or(0, |it| it as usize as u64);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_is_known_by_what_it_points_to() {
        assert_eq!(Out::<u32>::DECLINED.argument().kind, Kind::Out("u32"));
        assert_eq!(In::<u32>::NULL.argument().kind, Kind::In);
        assert_eq!(Kind::of(std::any::type_name::<Text>()), Kind::Text);
        assert_eq!(Kind::of(std::any::type_name::<*const Handle<u32>>()), Kind::Other);
    }
}
