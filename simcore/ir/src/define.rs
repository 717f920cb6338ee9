//! Expands the table of operations into their enums, their text, and a `match` for each column.

macro_rules! operations {
    (instructions { $($instructions:tt)* } pure { $($pure:tt)* } effects { $($effects:tt)* }) => {
        pure_operations! { $($instructions)* $($pure)* }
        instruction_names! { $($instructions)* }
        other_operations! { $($effects)* }
    };
}

macro_rules! instruction_names {
    ($(
        $(#[$doc:meta])* $name:ident $text:literal $({ $($fields:tt)* })? $(if $valid:expr)?,
        $sources:tt -> $result:tt, $spread:expr, $cost:expr => $module:ident::$function:ident $arguments:tt;
    )*) => {
        impl Pure {
            /// The opcodes of PTX that are one operation, with the same name, modifiers and operands.
            pub const INSTRUCTIONS: &[&str] = &[$($text),*];
        }
    };
}

macro_rules! pure_operations {
    ($(
        $(#[$doc:meta])* $name:ident $text:literal $({ $($field:ident: $ty:ty),* })? $(if $valid:expr)?,
        $sources:tt -> $result:tt, $spread:expr, $cost:expr => $module:ident::$function:ident $arguments:tt;
    )*) => {
        /// An operation whose one result is a function of each lane's own sources. It has no effect on memory.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Pure {
            $($(#[$doc])* $name $({ $($field: $ty),* })?,)*
        }

        #[allow(unused_variables, unused_parens, reason = "a column needs only some of the fields")]
        impl Pure {
            /// Takes the fields of the operation that has this name, and leaves any other modifiers.
            pub fn take(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Self> {
                Some(match name {
                    $($text => Self::$name $({ $($field: Modifier::take(stringify!($field), modifiers)?),* })?,)*
                    _ => return None,
                })
            }

            pub(crate) fn print(self, text: &mut String) {
                match self {
                    $(Self::$name $({ $($field),* })? => {
                        text.push_str($text);
                        $($($field.print(stringify!($field), text);)*)?
                    })*
                }
            }

            /// Whether the fields go together. The other columns hold only if they do.
            pub fn is_valid(self) -> bool {
                match self {
                    $(Self::$name $({ $($field),* })? => true $(&& $valid)?,)*
                }
            }

            /// The types of the sources and of the result.
            pub fn types(self) -> (SmallVec<[Type; 4]>, Type) {
                match self {
                    $(Self::$name $({ $($field),* })? => (SmallVec::from_slice(&$sources), $result),)*
                }
            }

            pub fn spread(self) -> Spread {
                match self {
                    $(Self::$name $({ $($field),* })? => $spread,)*
                }
            }

            pub fn cost(self) -> Cost {
                match self {
                    $(Self::$name $({ $($field),* })? => $cost,)*
                }
            }
        }

        /// Calls the function in the last column of a pure operation's row, with a type argument. The row's paths are
        /// looked up where this is used, which is in the `semantics` crate.
        #[macro_export]
        macro_rules! function_of {
            ($operation:expr, $binder:ty) => {
                match $operation {
                    $(#[allow(unused_variables, reason = "a function needs only some of the fields")]
                    $crate::Pure::$name $({ $($field),* })? => $module::$function::<$binder> $arguments,)*
                }
            };
        }
    };
}

macro_rules! other_operations {
    ($(
        $(#[$doc:meta])* $name:ident $text:literal $({ $($field:ident: $ty:ty),* })? $(if $valid:expr)?,
        [$($source:expr),*] -> [$($result:expr),*], $effect:expr, $spread:expr, $cost:expr => $handler:expr;
    )*) => {
        /// What an instruction does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            Pure(Pure),
            $($(#[$doc])* $name $({ $($field: $ty),* })?,)*
        }

        #[allow(unused_variables, unused_mut, reason = "a column needs only some of the fields")]
        impl Op {
            /// Takes the fields of the operation that has this name, and leaves any other modifiers.
            pub fn take(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Self> {
                Some(match name {
                    $($text => Self::$name $({ $($field: Modifier::take(stringify!($field), modifiers)?),* })?,)*
                    _ => Self::Pure(Pure::take(name, modifiers)?),
                })
            }

            pub(crate) fn print(self, text: &mut String) {
                match self {
                    Self::Pure(pure) => pure.print(text),
                    $(Self::$name $({ $($field),* })? => {
                        text.push_str($text);
                        $($($field.print(stringify!($field), text);)*)?
                    })*
                }
            }

            /// Whether the fields go together. The other columns hold only if they do.
            pub fn is_valid(self) -> bool {
                match self {
                    Self::Pure(pure) => pure.is_valid(),
                    $(Self::$name $({ $($field),* })? => true $(&& $valid)?,)*
                }
            }

            pub fn signature(self) -> Signature {
                let mut signature = Signature::default();
                match self {
                    Self::Pure(pure) => {
                        let (sources, result) = pure.types();
                        signature.sources.extend(sources.into_iter().map(Type::class));
                        signature.results.push(result.class());
                    }
                    $(Self::$name $({ $($field),* })? => {
                        $($source.add_to(&mut signature.sources);)*
                        $($result.add_to(&mut signature.results);)*
                    })*
                }
                signature
            }

            pub fn effect(self) -> Effect {
                match self {
                    Self::Pure(_) => Effect::NONE,
                    $(Self::$name $({ $($field),* })? => $effect,)*
                }
            }

            pub fn spread(self) -> Spread {
                match self {
                    Self::Pure(pure) => pure.spread(),
                    $(Self::$name $({ $($field),* })? => $spread,)*
                }
            }

            pub fn cost(self) -> Cost {
                match self {
                    Self::Pure(pure) => pure.cost(),
                    $(Self::$name $({ $($field),* })? => $cost,)*
                }
            }
        }

        /// Evaluates the last column of an operation's row and converts it with `into`, or calls `$pure` for a pure one.
        /// The row's paths are looked up where this is used, which is in the `exec` crate.
        #[macro_export]
        macro_rules! handler_of {
            ($operation:expr, $pure:expr) => {
                match $operation {
                    $crate::Op::Pure(pure) => $pure(pure).into(),
                    $(#[allow(unused_variables, reason = "a handler needs only some of the fields")]
                    $crate::Op::$name $({ $($field),* })? => $handler.into(),)*
                }
            };
        }
    };
}
