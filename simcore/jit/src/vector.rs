//! The operations on vectors that a graph is made of. Each back end has an instruction for each.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Add32,
    Add64,
    Sub32,
    Sub64,
    Mul32,
    MulSigned,
    MulUnsigned,
    /// It adds the products of the signed halves of two words.
    MulAddHalves,
    MinSigned,
    MinUnsigned,
    MaxSigned,
    MaxUnsigned,
    Abs32,
    And,
    AndNot,
    Or,
    Xor,
    Shl32,
    Shl32By,
    Shr32,
    Shr32By,
    Sar32,
    Sar32By,
    Shl64,
    Shl64By,
    Shr64,
    Shr64By,
    Equal32,
    Equal64,
    Greater32,
    Greater64,
    Select,
    AddF32,
    SubF32,
    MulF32,
    DivF32,
    MinF32,
    MaxF32,
    FmaF32,
    FnmaF32,
    FmsF32,
    FixUpF32,
    SqrtF32,
    RoundF32,
    CompareF32,
    AddF64,
    SubF64,
    MulF64,
    DivF64,
    MinF64,
    MaxF64,
    FmaF64,
    FnmaF64,
    FmsF64,
    SqrtF64,
    RoundF64,
    CompareF64,
    WordsToF32,
    F32ToWords,
    WordsToF64,
    F32ToF64,
    F64ToF32,
    F16ToF32,
    F32ToF16,
    SignExtend,
    ZeroExtend,
    ZeroExtend16,
    /// It keeps the low 16 bits of each word, in half a vector. It needs a host with masks, as does the next.
    Truncate16,
    /// Its third source picks words from the first two.
    PermuteTwo,
    /// These four compare with a condition as their immediate, and need a host with masks, as do the next three.
    CompareSigned32,
    CompareUnsigned32,
    CompareSigned64,
    CompareUnsigned64,
    Mul64,
    /// It multiplies by two to the power of a whole f32.
    ScaleF32,
    Sar64,
    /// It is the minimum or the maximum, as its immediate says, where -0 is below +0 and a quiet NaN gives way. It needs a host with masks.
    RangeF32,
    UpperHalf,
    JoinHalves,
    PickWords,
    Permute,
    LookUpBytes,
    PackWords,
    ZipLow32,
    ZipHigh32,
    ZipLow64,
    ZipHigh64,
}

impl Op {
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(
            self,
            Add32
                | Add64
                | Mul32
                | MulSigned
                | MulUnsigned
                | MinSigned
                | MinUnsigned
                | MaxSigned
                | MaxUnsigned
                | And
                | Or
                | Xor
                | AddF32
                | MulF32
                | FmaF32
                | FnmaF32
                | FmsF32
                | Equal32
                | Equal64
        )
    }

    /// For a shift, the form that has a constant count, and whether its lanes have 64 bits.
    pub fn by_immediate(self) -> Option<(Self, bool)> {
        Some(match self {
            Self::Shl32 => (Self::Shl32By, false),
            Self::Shr32 => (Self::Shr32By, false),
            Self::Sar32 => (Self::Sar32By, false),
            Self::Shl64 => (Self::Shl64By, true),
            Self::Shr64 => (Self::Shr64By, true),
            _ => return None,
        })
    }

    /// The result for 64 bits of each operand, for the operations in which vector forms meet two constants.
    pub fn fold(self, a: u64, b: u64) -> Option<u64> {
        let words = |function: fn(u32, u32) -> u32| {
            u64::from(function((a >> 32) as u32, (b >> 32) as u32)) << 32
                | u64::from(function(a as u32, b as u32))
        };
        Some(match self {
            Self::And => a & b,
            Self::AndNot => !a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Add64 => a.wrapping_add(b),
            Self::Shr64 => a.unbounded_shr(b.min(64) as u32),
            Self::Add32 => words(u32::wrapping_add),
            Self::Sub32 => words(u32::wrapping_sub),
            Self::Shl32 => words(u32::unbounded_shl),
            Self::Shr32 => words(u32::unbounded_shr),
            Self::Sar32 => words(|a, b| (a as i32).unbounded_shr(b) as u32),
            Self::MinUnsigned => words(u32::min),
            Self::MaxSigned => words(|a, b| (a as i32).max(b as i32) as u32),
            Self::Equal32 => words(|a, b| u32::from(a == b).wrapping_neg()),
            _ => return None,
        })
    }
}
