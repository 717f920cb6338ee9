//! The fields of pure operations.

use crate::Type;

keywords! {
    enum Rounding { Nearest "rn", Zero "rz", Down "rm", Up "rp" }

    /// What is done to a float before it is rounded. `Saturate` clamps it to [0, 1], and `Relu` at zero.
    enum Clamp { Saturate "sat", Relu "relu" }

    /// One half of a product, or of a word.
    enum Half { Low "lo", High "hi" }

    enum Direction { Left "l", Right "r" }

    /// What a count of bits becomes if it is 32 or more.
    enum Limit { Clamp "clamp", Wrap "wrap" }

    /// The modes of `prmt` (manual, 9.7.9.7).
    enum Permutation { Forward "f4e", Backward "b4e", Bytes "rc8", EdgeLeft "ecl", EdgeRight "ecr", Halves "rc16" }

    /// The other relations swap their operands.
    enum Relation { Equal "eq", Unequal "ne", Less "lt", LessOrEqual "le", Ordered "num" }

    enum FloatTest {
        Finite "finite", Infinite "infinite", Number "number", NotANumber "notanumber", Normal "normal",
        Subnormal "subnormal",
    }

    /// What is done to each part of a packed integer.
    enum PackedFunction { Add "add", Sub "sub", Min "min", Max "max" }

    /// The elements of the packed types of `cvt` (manual, 5.2.3 and 5.2.4).
    enum NarrowType {
        F16 "f16", Bf16 "bf16", E5m2 "e5m2", E4m3 "e4m3", E3m2 "e3m2", E2m3 "e2m3", E2m1 "e2m1", Ue8m0 "ue8m0",
        S2f6 "s2f6",
    }

    /// How an f32 is rounded to a tf32. `Away` rounds to nearest, with ties away from zero.
    enum Tf32Rounding { Away "rna", Nearest "rn", Zero "rz" }

    /// The first operation of a video instruction (manual, 9.7.18). A comparison gives 1 or 0.
    enum VideoFunction {
        Add "vadd", Sub "vsub", AbsDiff "vabsdiff", Average "vavrg", Min "vmin", Max "vmax",
        ShlClamp "vshl_clamp", ShlWrap "vshl_wrap", ShrClamp "vshr_clamp", ShrWrap "vshr_wrap",
        Equal "eq", Unequal "ne", Less "lt", LessOrEqual "le", Greater "gt", GreaterOrEqual "ge",
    }

    /// The operation that joins a video instruction's first result to its last source.
    enum Secondary { Add "add", Min "min", Max "max" }

    /// The part of a word that a scalar video instruction reads or writes.
    enum Selector { Word "w", H0 "h0", H1 "h1", B0 "b0", B1 "b1", B2 "b2", B3 "b3" }
}

records! {
    /// The type of a float operation, and how it rounds.
    struct FloatMode {
        ty: Type,
        /// With none, it rounds to nearest, and a product may be fused into a sum.
        rounding: Option<Rounding>,
        ftz: bool,
        /// Only 16-bit floats have one. An f32 is clamped by an operation of its own.
        clamp: Option<Clamp>,
    }

    /// `min` or `max` of floats, with their modifiers.
    struct Extremum {
        max: bool,
        nan_wins: bool,
        abs: bool,
        xorsign: bool,
    }

    /// The element type that a packed conversion makes, and how it rounds.
    struct Encoder {
        to: NarrowType,
        /// With none, it rounds stochastically.
        rounding: Option<Rounding>,
        relu: bool,
        satfinite: bool,
    }

    /// The scalar video instructions other than `vmad`. Each array is for `d`, `a` and `b`.
    struct Video {
        function: VideoFunction,
        types: [Type; 3],
        selectors: [Selector; 3],
        sat: bool,
        secondary: Option<Secondary>,
    }

    /// `vmad`. Each array is for `a` and `b`.
    struct VideoMad {
        types: [Type; 2],
        selectors: [Selector; 2],
        negate_product: bool,
        negate_addend: bool,
        plus_one: bool,
        shift: u8,
        sat: bool,
    }

    /// The SIMD video instructions, on four bytes or on two halves.
    struct VideoSimd {
        function: VideoFunction,
        types: [Type; 3],
        bytes: bool,
        /// Each hexadecimal digit of these two names a part of `b:a`.
        a: u16,
        b: u16,
        /// A bit for each part that is computed.
        mask: u8,
        sat: bool,
        accumulates: bool,
    }
}

impl FloatMode {
    /// A mode that rounds to nearest, and is never fused.
    pub fn nearest(ty: Type, ftz: bool) -> Self {
        Self { ty, rounding: Some(Rounding::Nearest), ftz, clamp: None }
    }

    pub fn rounds(self) -> Rounding {
        self.rounding.unwrap_or(Rounding::Nearest)
    }

    pub fn may_fuse(self) -> bool {
        self.rounding.is_none() && self.clamp.is_none()
    }

    /// Whether it is of one f32 or f64.
    pub(crate) fn is_scalar(self) -> bool {
        matches!(self.ty, Type::F32 | Type::F64) && self.is_valid()
    }

    pub(crate) fn is_valid(self) -> bool {
        self.ty.is_half() || matches!(self.ty, Type::F32 | Type::F32x2 | Type::F64) && self.clamp.is_none()
    }
}

impl Extremum {
    pub fn plain(max: bool) -> Self {
        Self { max, nan_wins: false, abs: false, xorsign: false }
    }

    pub fn is_plain(self) -> bool {
        self == Self::plain(self.max)
    }
}

impl NarrowType {
    /// The bits that an element takes, with its padding.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::F16 | Self::Bf16 => 16,
            Self::E2m1 => 4,
            _ => 8,
        }
    }
}
