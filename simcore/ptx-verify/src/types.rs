//! The types of instructions and variables, and which may stand for which (manual, 5.2 and 9.4).

use ptx::ast::Constant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
    /// `.f16x2`.
    Halves,
    /// Packed integers such as `.u16x2`, which only instructions have.
    Packed,
    /// An alternate format such as `.bf16`, which only instructions have.
    Alternate,
    /// `.texref`, `.samplerref` and `.surfref`.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub name: &'static str,
    pub class: Class,
    pub bits: u32,
}

macro_rules! types {
    ($($class:ident: $($bits:literal $($name:literal)+),+;)+) => {
        pub(crate) fn parse(name: &str) -> Option<Self> {
            match name {
                $($($($name => Some(Self { name: $name, class: Class::$class, bits: $bits }),)+)+)+
                _ => None,
            }
        }
    };
}

impl Type {
    types! {
        Predicate: 1 "pred";
        Bits: 8 "b8", 16 "b16", 32 "b32", 64 "b64", 128 "b128";
        Unsigned: 8 "u8", 16 "u16", 32 "u32", 64 "u64";
        Signed: 8 "s8", 16 "s16", 32 "s32", 64 "s64";
        Float: 16 "f16", 32 "f32", 64 "f64";
        Halves: 32 "f16x2";
        Packed: 32 "u16x2" "s16x2" "u8x4" "s8x4";
        Alternate:
            1 "b1", 2 "u2" "s2", 4 "u4" "s4",
            8 "e4m3" "e5m2" "e3m2" "e2m3" "e2m1" "ue8m0" "ue4m3" "e2m1x2",
            16 "bf16" "e4m3x2" "e5m2x2" "e3m2x2" "e2m3x2" "ue8m0x2" "s2f6x2" "e2m1x4",
            32 "bf16x2" "tf32" "e4m3x4" "e5m2x4" "e3m2x4" "e2m3x4",
            64 "f32x2";
        Opaque: 64 "texref" "samplerref" "surfref";
    }

    /// The untyped bits of a width that a variable can have.
    pub(crate) const fn untyped(bits: u32) -> Self {
        Self { name: "b", class: Class::Bits, bits }
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self.class, Class::Unsigned | Class::Signed)
    }

    pub(crate) fn is_integer_or_bits(self) -> bool {
        self.is_integer() || self.class == Class::Bits
    }

    /// Whether a register of type `found` can be an operand of this type.
    pub(crate) fn accepts(self, found: Self) -> bool {
        self.bits == found.bits && self.accepts_class(found)
    }

    /// Whether an operand of `ld`, `st` or `cvt` may have type `found`. Their registers may be wider than the
    /// instruction's type (manual, 9.4.1).
    pub(crate) fn accepts_wider(self, found: Self) -> bool {
        let are_floats = matches!(self.class, Class::Float | Class::Halves) && found.class != Class::Bits;
        (self.bits == found.bits || self.bits < found.bits && !are_floats) && self.accepts_class(found)
    }

    fn accepts_class(self, found: Self) -> bool {
        match (self.class, found.class) {
            (wanted, found) if wanted == found => true,
            (Class::Predicate | Class::Opaque, _) | (_, Class::Predicate | Class::Opaque) => false,
            (Class::Bits, _) | (_, Class::Bits) => true,
            _ => self.is_integer() && found.is_integer(),
        }
    }

    pub(crate) fn accepts_constant(self, constant: Constant) -> bool {
        match (constant, self.class) {
            (Constant::Signed(_) | Constant::Unsigned(_), Class::Predicate) => true,
            (Constant::Signed(_) | Constant::Unsigned(_), _) => self.is_integer_or_bits(),
            (_, Class::Float) => self.bits > 16,
            (Constant::F32(_), Class::Bits) => self.bits == 32,
            (Constant::F64(_), Class::Bits) => self.bits == 64,
            _ => false,
        }
    }
}
