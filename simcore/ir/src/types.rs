//! The types that instructions and declarations name (manual, 5.2).

use crate::Class;

keywords! {
    enum Type {
        Pred "pred",
        B8 "b8", B16 "b16", B32 "b32", B64 "b64", B128 "b128",
        U8 "u8", U16 "u16", U32 "u32", U64 "u64", U16x2 "u16x2", U8x4 "u8x4",
        S8 "s8", S16 "s16", S32 "s32", S64 "s64", S16x2 "s16x2", S8x4 "s8x4",
        F16 "f16", F16x2 "f16x2", Bf16 "bf16", Bf16x2 "bf16x2",
        F32 "f32", F32x2 "f32x2", F64 "f64",
    }
}

impl Type {
    #[inline]
    pub fn bits(self) -> u32 {
        use Type::*;
        match self {
            Pred => 1,
            B8 | U8 | S8 => 8,
            B16 | U16 | S16 | F16 | Bf16 => 16,
            B32 | U32 | S32 | F32 | U16x2 | U8x4 | S16x2 | S8x4 | F16x2 | Bf16x2 => 32,
            B64 | U64 | S64 | F64 | F32x2 => 64,
            B128 => 128,
        }
    }

    pub fn class(self) -> Class {
        Class::of_bits(self.bits())
    }

    /// The type of plain bits that fills a register of the class.
    pub fn of_class(class: Class) -> Self {
        match class {
            Class::Predicate => Self::Pred,
            Class::Word => Self::B32,
            Class::Double => Self::B64,
        }
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether it is a 16-bit float, or a pair of them.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::F16x2 | Self::Bf16 | Self::Bf16x2)
    }

    /// The least and greatest values of an integer type.
    pub fn range(self) -> (i128, i128) {
        let magnitude = 1 << (self.bits().min(64) - u32::from(self.is_signed()));
        (if self.is_signed() { -magnitude } else { 0 }, magnitude - 1)
    }
}
