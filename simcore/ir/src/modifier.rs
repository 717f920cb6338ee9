//! The fields of an operation as dotted modifiers, in the style of PTX: `shf.l.wrap.b32`.
//!
//! A keyword is its name, a flag is its field's name if it is set, and a number is `field=12` unless it is zero.

use std::fmt::Write;

use smallvec::SmallVec;

/// The modifiers of an instruction that nothing has taken yet.
pub struct Modifiers<'a>(SmallVec<[&'a str; 8]>);

impl<'a> Modifiers<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().collect())
    }

    pub fn left(&self) -> &[&'a str] {
        &self.0
    }

    /// Takes the first modifier that is recognised.
    pub fn take<T>(&mut self, recognise: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, found) =
            self.0.iter().enumerate().find_map(|(index, name)| Some((index, recognise(name)?)))?;
        self.0.remove(index);
        Some(found)
    }

    pub fn flag(&mut self, flag: &str) -> bool {
        self.take(|name| (name == flag).then_some(())).is_some()
    }

    /// Takes all the modifiers that fit, and returns whether there was one.
    pub fn ignore(&mut self, fits: impl Fn(&str) -> bool) -> bool {
        let before = self.0.len();
        self.0.retain(|name| !fits(name));
        self.0.len() < before
    }

    /// Takes the value of `field=value`.
    pub(crate) fn value<T>(&mut self, field: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.take(|name| parse(name.strip_prefix(field)?.strip_prefix('=')?))
    }
}

/// The type of an operation's field.
///
/// Fields are taken in the order in which they are printed. One that may print nothing must not share a name or a
/// keyword with a later field.
pub trait Modifier: Sized {
    /// Whether each value prints as one name, so that `None` can print as nothing.
    const IS_KEYWORD: bool = false;

    fn print(&self, field: &str, text: &mut String);

    fn take(field: &str, modifiers: &mut Modifiers<'_>) -> Option<Self>;
}

impl Modifier for bool {
    fn print(&self, field: &str, text: &mut String) {
        if *self {
            text.extend([".", field]);
        }
    }

    fn take(field: &str, modifiers: &mut Modifiers<'_>) -> Option<Self> {
        Some(modifiers.flag(field))
    }
}

/// Writes a small number in decimal, and a mask or an address in hexadecimal.
pub(crate) fn number_text(number: u64) -> String {
    if number >> 16 == 0 { number.to_string() } else { format!("{number:#x}") }
}

pub(crate) fn parse_number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let number =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    number.ok()?.try_into().ok()
}

macro_rules! numbers {
    ($($ty:ty),*) => {$(
        impl Modifier for $ty {
            fn print(&self, field: &str, text: &mut String) {
                if *self != 0 {
                    _ = write!(text, ".{field}={}", number_text(*self as u64));
                }
            }

            fn take(field: &str, modifiers: &mut Modifiers<'_>) -> Option<Self> {
                Some(modifiers.value(field, parse_number).unwrap_or(0))
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, usize);

impl<T: Modifier> Modifier for Option<T> {
    fn print(&self, field: &str, text: &mut String) {
        if let Some(value) = self {
            (!T::IS_KEYWORD).print(field, text);
            value.print(field, text);
        }
    }

    fn take(field: &str, modifiers: &mut Modifiers<'_>) -> Option<Self> {
        match T::IS_KEYWORD {
            true => Some(T::take(field, modifiers)),
            false if modifiers.flag(field) => T::take(field, modifiers).map(Some),
            false => Some(None),
        }
    }
}

impl<T: Modifier, const N: usize> Modifier for [T; N] {
    fn print(&self, field: &str, text: &mut String) {
        const { assert!(T::IS_KEYWORD, "an element that prints nothing would lose its place") };
        self.iter().for_each(|element| element.print(field, text));
    }

    fn take(field: &str, modifiers: &mut Modifiers<'_>) -> Option<Self> {
        (0..N).map(|_| T::take(field, modifiers)).collect::<Option<Vec<T>>>()?.try_into().ok()
    }
}

/// Defines enums whose variants each have a name.
macro_rules! keywords {
    ($($(#[$meta:meta])* enum $name:ident { $($(#[$inner:meta])* $variant:ident $text:literal),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$inner])* $variant,)*
        }

        impl $name {
            /// Finds the variant by its name, without the dot.
            pub fn parse(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl $crate::Modifier for $name {
            const IS_KEYWORD: bool = true;

            fn print(&self, _: &str, text: &mut String) {
                text.extend([".", self.name()]);
            }

            fn take(_: &str, modifiers: &mut $crate::Modifiers<'_>) -> Option<Self> {
                modifiers.take(Self::parse)
            }
        }
    )*};
}

/// Defines structs that print as the modifiers of their fields.
macro_rules! records {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$inner:meta])* $field:ident: $ty:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $(#[$meta])*
        pub struct $name {
            $($(#[$inner])* pub $field: $ty,)*
        }

        impl $crate::Modifier for $name {
            fn print(&self, _: &str, text: &mut String) {
                $($crate::Modifier::print(&self.$field, stringify!($field), text);)*
            }

            fn take(_: &str, modifiers: &mut $crate::Modifiers<'_>) -> Option<Self> {
                Some(Self { $($field: $crate::Modifier::take(stringify!($field), modifiers)?,)* })
            }
        }
    )*};
}
