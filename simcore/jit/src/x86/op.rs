//! The instruction of each vector operation, for AVX2 and for AVX-512.

use iced_x86::Code;

use crate::vector::Op;

/// How an instruction takes its operands. A half is half a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Unary,
    UnaryWithImmediate,
    /// Its source cannot be in memory.
    ShiftByImmediate,
    FromHalf,
    /// It goes to a half, from a register.
    Narrow,
    ToHalf,
    /// To a half, from a register, with this immediate.
    Extract(u8),
    Binary,
    /// A third source is overwritten.
    BinaryWithImmediate,
    /// It joins two halves.
    Join,
    /// Into lanes of zeros or ones, of this many bits.
    Compare {
        bits: u32,
        has_immediate: bool,
    },
    Select,
    /// The third source is overwritten.
    Fma,
}

macro_rules! ops {
    ($($name:ident $format:expr, $avx2:ident $avx512:ident;)*) => {
        impl Op {
            pub fn format(self) -> Format {
                use Format::*;
                match self {
                    $(Self::$name => $format,)*
                }
            }

            pub fn codes(self) -> [Code; 2] {
                match self {
                    $(Self::$name => [Code::$avx2, Code::$avx512],)*
                }
            }
        }
    };
}

ops! {
    Add32 Binary, VEX_Vpaddd_ymm_ymm_ymmm256 EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32;
    Add64 Binary, VEX_Vpaddq_ymm_ymm_ymmm256 EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64;
    Sub32 Binary, VEX_Vpsubd_ymm_ymm_ymmm256 EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32;
    Sub64 Binary, VEX_Vpsubq_ymm_ymm_ymmm256 EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64;
    Mul32 Binary, VEX_Vpmulld_ymm_ymm_ymmm256 EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32;
    MulSigned Binary, VEX_Vpmuldq_ymm_ymm_ymmm256 EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64;
    MulUnsigned Binary, VEX_Vpmuludq_ymm_ymm_ymmm256 EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64;
    MulAddHalves Binary, VEX_Vpmaddwd_ymm_ymm_ymmm256 EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512;
    MinSigned Binary, VEX_Vpminsd_ymm_ymm_ymmm256 EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32;
    MinUnsigned Binary, VEX_Vpminud_ymm_ymm_ymmm256 EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32;
    MaxSigned Binary, VEX_Vpmaxsd_ymm_ymm_ymmm256 EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32;
    MaxUnsigned Binary, VEX_Vpmaxud_ymm_ymm_ymmm256 EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32;
    Abs32 Unary, VEX_Vpabsd_ymm_ymmm256 EVEX_Vpabsd_zmm_k1z_zmmm512b32;
    And Binary, VEX_Vpand_ymm_ymm_ymmm256 EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32;
    AndNot Binary, VEX_Vpandn_ymm_ymm_ymmm256 EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32;
    Or Binary, VEX_Vpor_ymm_ymm_ymmm256 EVEX_Vpord_zmm_k1z_zmm_zmmm512b32;
    Xor Binary, VEX_Vpxor_ymm_ymm_ymmm256 EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32;
    Shl32 Binary, VEX_Vpsllvd_ymm_ymm_ymmm256 EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32;
    Shl32By ShiftByImmediate, VEX_Vpslld_ymm_ymm_imm8 EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8;
    Shr32 Binary, VEX_Vpsrlvd_ymm_ymm_ymmm256 EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32;
    Shr32By ShiftByImmediate, VEX_Vpsrld_ymm_ymm_imm8 EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8;
    Sar32 Binary, VEX_Vpsravd_ymm_ymm_ymmm256 EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32;
    Sar32By ShiftByImmediate, VEX_Vpsrad_ymm_ymm_imm8 EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8;
    Shl64 Binary, VEX_Vpsllvq_ymm_ymm_ymmm256 EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64;
    Shl64By ShiftByImmediate, VEX_Vpsllq_ymm_ymm_imm8 EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8;
    Shr64 Binary, VEX_Vpsrlvq_ymm_ymm_ymmm256 EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64;
    Shr64By ShiftByImmediate, VEX_Vpsrlq_ymm_ymm_imm8 EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8;
    Equal32 Compare { bits: 32, has_immediate: false }, VEX_Vpcmpeqd_ymm_ymm_ymmm256 EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32;
    Equal64 Compare { bits: 64, has_immediate: false }, VEX_Vpcmpeqq_ymm_ymm_ymmm256 EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64;
    Greater32 Compare { bits: 32, has_immediate: false }, VEX_Vpcmpgtd_ymm_ymm_ymmm256 EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32;
    Greater64 Compare { bits: 64, has_immediate: false }, VEX_Vpcmpgtq_ymm_ymm_ymmm256 EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64;
    Select Select, VEX_Vblendvps_ymm_ymm_ymmm256_ymm EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32;
    AddF32 Binary, VEX_Vaddps_ymm_ymm_ymmm256 EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er;
    SubF32 Binary, VEX_Vsubps_ymm_ymm_ymmm256 EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er;
    MulF32 Binary, VEX_Vmulps_ymm_ymm_ymmm256 EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er;
    DivF32 Binary, VEX_Vdivps_ymm_ymm_ymmm256 EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er;
    MinF32 Binary, VEX_Vminps_ymm_ymm_ymmm256 EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae;
    MaxF32 Binary, VEX_Vmaxps_ymm_ymm_ymmm256 EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae;
    FmaF32 Fma, VEX_Vfmadd231ps_ymm_ymm_ymmm256 EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er;
    FnmaF32 Fma, VEX_Vfnmadd231ps_ymm_ymm_ymmm256 EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er;
    FmsF32 Fma, VEX_Vfmsub231ps_ymm_ymm_ymmm256 EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er;
    FixUpF32 BinaryWithImmediate, INVALID EVEX_Vfixupimmps_zmm_k1z_zmm_zmmm512b32_imm8_sae;
    SqrtF32 Unary, VEX_Vsqrtps_ymm_ymmm256 EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er;
    RoundF32 UnaryWithImmediate, VEX_Vroundps_ymm_ymmm256_imm8 EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae;
    CompareF32 Compare { bits: 32, has_immediate: true }, VEX_Vcmpps_ymm_ymm_ymmm256_imm8 EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae;
    AddF64 Binary, VEX_Vaddpd_ymm_ymm_ymmm256 EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er;
    SubF64 Binary, VEX_Vsubpd_ymm_ymm_ymmm256 EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er;
    MulF64 Binary, VEX_Vmulpd_ymm_ymm_ymmm256 EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er;
    DivF64 Binary, VEX_Vdivpd_ymm_ymm_ymmm256 EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er;
    MinF64 Binary, VEX_Vminpd_ymm_ymm_ymmm256 EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae;
    MaxF64 Binary, VEX_Vmaxpd_ymm_ymm_ymmm256 EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae;
    FmaF64 Fma, VEX_Vfmadd231pd_ymm_ymm_ymmm256 EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er;
    FnmaF64 Fma, VEX_Vfnmadd231pd_ymm_ymm_ymmm256 EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er;
    FmsF64 Fma, VEX_Vfmsub231pd_ymm_ymm_ymmm256 EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er;
    SqrtF64 Unary, VEX_Vsqrtpd_ymm_ymmm256 EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er;
    RoundF64 UnaryWithImmediate, VEX_Vroundpd_ymm_ymmm256_imm8 EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae;
    CompareF64 Compare { bits: 64, has_immediate: true }, VEX_Vcmppd_ymm_ymm_ymmm256_imm8 EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae;
    WordsToF32 Unary, VEX_Vcvtdq2ps_ymm_ymmm256 EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er;
    F32ToWords Unary, VEX_Vcvttps2dq_ymm_ymmm256 EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae;
    WordsToF64 FromHalf, VEX_Vcvtdq2pd_ymm_xmmm128 EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er;
    F32ToF64 FromHalf, VEX_Vcvtps2pd_ymm_xmmm128 EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae;
    F64ToF32 ToHalf, VEX_Vcvtpd2ps_xmm_ymmm256 EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er;
    F16ToF32 FromHalf, VEX_Vcvtph2ps_ymm_xmmm128 EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae;
    F32ToF16 Extract(0), VEX_Vcvtps2ph_xmmm128_ymm_imm8 EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae;
    SignExtend FromHalf, VEX_Vpmovsxdq_ymm_xmmm128 EVEX_Vpmovsxdq_zmm_k1z_ymmm256;
    ZeroExtend FromHalf, VEX_Vpmovzxdq_ymm_xmmm128 EVEX_Vpmovzxdq_zmm_k1z_ymmm256;
    ZeroExtend16 FromHalf, VEX_Vpmovzxwd_ymm_xmmm128 EVEX_Vpmovzxwd_zmm_k1z_ymmm256;
    CompareSigned32 Compare { bits: 32, has_immediate: true }, INVALID EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8;
    CompareUnsigned32 Compare { bits: 32, has_immediate: true }, INVALID EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8;
    CompareSigned64 Compare { bits: 64, has_immediate: true }, INVALID EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8;
    CompareUnsigned64 Compare { bits: 64, has_immediate: true }, INVALID EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8;
    ScaleF32 Binary, INVALID EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er;
    RangeF32 BinaryWithImmediate, INVALID EVEX_Vrangeps_zmm_k1z_zmm_zmmm512b32_imm8_sae;
    Mul64 Binary, INVALID EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64;
    Sar64 Binary, INVALID EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64;
    Truncate16 Narrow, INVALID EVEX_Vpmovdw_ymmm256_k1z_zmm;
    PermuteTwo Fma, INVALID EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32;
    UpperHalf Extract(1), VEX_Vextracti128_xmmm128_ymm_imm8 EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8;
    JoinHalves Join, VEX_Vinserti128_ymm_ymm_xmmm128_imm8 EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8;
    PickWords BinaryWithImmediate, VEX_Vshufps_ymm_ymm_ymmm256_imm8 EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8;
    Permute Binary, VEX_Vpermd_ymm_ymm_ymmm256 EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32;
    LookUpBytes Binary, VEX_Vpshufb_ymm_ymm_ymmm256 EVEX_Vpshufb_zmm_k1z_zmm_zmmm512;
    PackWords Binary, VEX_Vpackusdw_ymm_ymm_ymmm256 EVEX_Vpackusdw_zmm_k1z_zmm_zmmm512b32;
    ZipLow32 Binary, VEX_Vpunpckldq_ymm_ymm_ymmm256 EVEX_Vpunpckldq_zmm_k1z_zmm_zmmm512b32;
    ZipHigh32 Binary, VEX_Vpunpckhdq_ymm_ymm_ymmm256 EVEX_Vpunpckhdq_zmm_k1z_zmm_zmmm512b32;
    ZipLow64 Binary, VEX_Vpunpcklqdq_ymm_ymm_ymmm256 EVEX_Vpunpcklqdq_zmm_k1z_zmm_zmmm512b64;
    ZipHigh64 Binary, VEX_Vpunpckhqdq_ymm_ymm_ymmm256 EVEX_Vpunpckhqdq_zmm_k1z_zmm_zmmm512b64;
}
