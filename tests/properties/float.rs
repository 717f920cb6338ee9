//! Floating-point arithmetic and comparison: f32 and f64 against the host's FPU in each of its modes, and the 16-bit
//! types against `rustc_apfloat`.

use std::arch::asm;
use std::cmp::Ordering::{self, Equal, Greater, Less};

use half::{bf16, f16};
use rustc_apfloat::ieee::{BFloat, Half};
use rustc_apfloat::{Float, Round};

use crate::{Oracle, integer, join, optional};

/// The rounding modifiers and their modes, in the order of the FPU's rounding field.
pub const ROUNDINGS: [(&str, Round); 4] = [
    ("rn", Round::NearestTiesToEven),
    ("rm", Round::TowardNegative),
    ("rp", Round::TowardPositive),
    ("rz", Round::TowardZero),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

pub const FORMATS: [(&str, Format); 4] =
    [("f16", Format::F16), ("bf16", Format::Bf16), ("f32", Format::F32), ("f64", Format::F64)];

impl Format {
    pub fn bits(self) -> u32 {
        [16, 16, 32, 64][self as usize]
    }

    fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    fn one(self) -> u64 {
        [0x3c00, 0x3f80, 1f32.to_bits().into(), 1f64.to_bits()][self as usize]
    }

    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    pub fn flush(self, bits: u64, ftz: bool) -> u64 {
        let least_normal = if self == Self::F16 { 1.0 / 16384.0 } else { f32::MIN_POSITIVE.into() };
        if ftz && self.value(bits).abs() < least_normal { bits & self.sign() } else { bits }
    }

    /// Applies `.sat` or `.relu`, and makes a NaN the canonical one.
    pub fn finish(self, bits: u64, clamp: &str) -> u64 {
        match (self.value(bits), clamp) {
            (value, ".sat") if value.is_nan() => 0,
            (value, _) if value.is_nan() => self.nan(),
            (..=0.0, ".sat" | ".relu") => 0,
            (1.0.., ".sat") => self.one(),
            _ => bits,
        }
    }

    /// Whether its instructions can flush, if that is asked for.
    fn takes(self, ftz: bool) -> bool {
        !ftz || matches!(self, Self::F16 | Self::F32)
    }
}

/// Runs one instruction of the host's FPU. Its flushing, like a GPU's, judges a result after rounding it.
fn host(name: &str, format: Format, rounding: usize, ftz: bool, [a, b, c]: [u64; 3]) -> u64 {
    const USUAL: u32 = 0x1f80;
    let modes = [USUAL | (rounding as u32) << 13 | if ftz { 0x8040 } else { 0 }, USUAL];
    let (mut a, b) = if name == "rcp" { (format.one(), a) } else { (a, b) };
    macro_rules! run {
        ($single:literal, $double:literal) => {
            if format == Format::F32 { run!($single) } else { run!($double) }
        };
        ($instruction:literal) => {
            // SAFETY: it reads only `modes`, and leaves the FPU in its usual mode.
            unsafe {
                asm!(
                    "ldmxcsr [{}]", $instruction, "ldmxcsr [{}]", in(reg) &modes[0], in(reg) &modes[1],
                    inout("xmm0") a, in("xmm1") b, in("xmm2") c,
                )
            }
        };
    }
    match name {
        "add" => run!("addss xmm0, xmm1", "addsd xmm0, xmm1"),
        "sub" => run!("subss xmm0, xmm1", "subsd xmm0, xmm1"),
        "mul" => run!("mulss xmm0, xmm1", "mulsd xmm0, xmm1"),
        "div" | "rcp" => run!("divss xmm0, xmm1", "divsd xmm0, xmm1"),
        "sqrt" => run!("sqrtss xmm0, xmm0", "sqrtsd xmm0, xmm0"),
        _ => run!("vfmadd213ss xmm0, xmm1, xmm2", "vfmadd213sd xmm0, xmm1, xmm2"),
    }
    a
}

/// Checks an instruction of `name`'s number of operands, all of the opcode's last type.
fn check(oracle: &mut Oracle, name: &str, modifiers: &str, reference: &dyn Fn([u64; 3]) -> u64) {
    match name {
        "sqrt" | "rcp" | "abs" | "neg" => {
            oracle.check(&format!("{name}{modifiers} out, in"), |[a]| reference([a, 0, 0]))
        }
        "fma" | "mad" => oracle.check(&format!("{name}{modifiers} out, in, in, in"), reference),
        _ => oracle.check(&format!("{name}{modifiers} out, in, in"), |[a, b]| reference([a, b, 0])),
    }
}

/// Applies a reference to each of `count` parts of its operands.
fn each<const N: usize>(
    count: u32,
    bits: u32,
    operands: [u64; N],
    reference: impl Fn([u64; N]) -> u64,
) -> u64 {
    join(count, bits, |index| {
        reference(operands.map(|operand| operand >> (index * bits) & u64::MAX >> (64 - bits)))
    })
}

pub fn arithmetic(oracle: &mut Oracle) {
    use Format::{F32, F64};
    for (mode, (rounding, _)) in ROUNDINGS.into_iter().enumerate() {
        for name in ["add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt"] {
            check(oracle, name, &format!(".{rounding}.f64"), &|operands| {
                host(name, F64, mode, false, operands)
            });
            let single = |operands, ftz, sat| F32.finish(host(name, F32, mode, ftz, operands), sat);
            let clamps: &[&str] = if matches!(name, "div" | "rcp" | "sqrt") { &[""] } else { &["", ".sat"] };
            for (flush, ftz) in optional(".ftz") {
                for sat in clamps {
                    check(oracle, name, &format!(".{rounding}{flush}{sat}.f32"), &|operands| {
                        single(operands, ftz, sat)
                    });
                }
                if matches!(name, "add" | "sub" | "mul" | "fma") {
                    let pair = |operands| each(2, 32, operands, |operands| single(operands, ftz, ""));
                    check(oracle, name, &format!(".{rounding}{flush}.f32x2"), &pair);
                }
            }
            for (&(ty, format), sat) in
                FORMATS[..2].iter().flat_map(|format| [(format, ""), (format, ".sat")])
            {
                let (opcode, wide) = (format!("{name}.{rounding}{sat}.f32.{ty}"), |a| {
                    (format.value(a) as f32).to_bits().into()
                });
                if name == "fma" {
                    oracle.check(&format!("{opcode} out:f32, in, in, in:f32"), |[a, b, c]| {
                        single([wide(a), wide(b), c], false, sat)
                    });
                } else if matches!(name, "add" | "sub") {
                    oracle.check(&format!("{opcode} out:f32, in, in:f32"), |[a, c]| {
                        single([wide(a), c, 0], false, sat)
                    });
                }
            }
        }
    }
    for &(ty, format) in &FORMATS[2..] {
        oracle.check(&format!("copysign.{ty} out, in, in"), |[a, b]| a & format.sign() | b & !format.sign());
    }
}

fn soft<F: Float>(name: &str, round: Round, operands: [u64; 3]) -> u64 {
    let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
    let result = match name {
        "add" => a.add_r(b, round).value,
        "sub" => a.sub_r(b, round).value,
        "mul" => a.mul_r(b, round).value,
        "abs" => a.abs(),
        "neg" => -a,
        _ => a.mul_add_r(b, c, round).value,
    };
    result.to_bits() as u64
}

pub fn halves(oracle: &mut Oracle) {
    for (&(ty, format), (pair, paired)) in
        FORMATS[..2].iter().flat_map(|format| optional("x2").map(|pair| (format, pair)))
    {
        let is_f16 = format == Format::F16;
        let soft = if is_f16 { soft::<Half> } else { soft::<BFloat> };
        let mut run = |name: &str, (rounding, round): (&str, Round), ftz: bool, oob: bool, clamp: &str| {
            let rounding = if matches!(name, "abs" | "neg") { String::new() } else { format!(".{rounding}") };
            let flags = [if ftz { ".ftz" } else { "" }, if oob { ".oob" } else { "" }, clamp].concat();
            let one = |operands: [u64; 3]| {
                let result = soft(name, round, operands.map(|operand| format.flush(operand, ftz)));
                if oob && operands[..2].contains(&0x7ff7) {
                    0
                } else {
                    format.finish(format.flush(result, ftz), clamp)
                }
            };
            check(oracle, name, &format!("{rounding}{flags}.{ty}{pair}"), &|operands| {
                each(1 + u32::from(paired), 16, operands, one)
            });
        };
        for ftz in [false, true].into_iter().filter(|&ftz| format.takes(ftz)) {
            for name in ["add", "sub", "mul", "fma", "abs", "neg"] {
                run(name, ROUNDINGS[0], ftz, false, "");
                if is_f16 && !matches!(name, "abs" | "neg") {
                    run(name, ROUNDINGS[0], ftz, false, ".sat");
                }
            }
            run("fma", ROUNDINGS[0], ftz, false, ".relu");
        }
        run("fma", ROUNDINGS[0], false, true, "");
        run("fma", ROUNDINGS[0], false, true, ".relu");
        ROUNDINGS[1..]
            .iter()
            .filter(|_| !is_f16)
            .for_each(|&rounding| run("fma", rounding, false, false, ""));
    }
}

pub fn extrema(oracle: &mut Oracle) {
    for (name, order) in [("min", Less), ("max", Greater)] {
        for ((ty, format), form) in
            FORMATS.into_iter().flat_map(|format| (0..8).map(move |form| (format, form)))
        {
            let [(flush, ftz), (nan, nan_wins), (xorsign, absolute)] =
                [(".ftz", 1), (".NaN", 2), (".xorsign.abs", 4)]
                    .map(|(name, bit)| optional(name)[usize::from(form & bit != 0)]);
            if !format.takes(ftz) || format == Format::F64 && form != 0 {
                continue;
            }
            let best = |operands: &[u64]| {
                let all = operands
                    .iter()
                    .map(|&bits| format.flush(if absolute { bits & !format.sign() } else { bits }, ftz));
                let numbers: Vec<u64> = all.filter(|&bits| !format.value(bits).is_nan()).collect();
                let better =
                    |a: u64, b: u64| if format.value(a).total_cmp(&format.value(b)) == order { a } else { b };
                numbers
                    .iter()
                    .copied()
                    .reduce(better)
                    .filter(|_| !nan_wins || numbers.len() == operands.len())
            };
            let two = |[a, b]: [u64; 2]| {
                best(&[a, b])
                    .map_or(format.nan(), |best| if absolute { best | (a ^ b) & format.sign() } else { best })
            };
            oracle.check(&format!("{name}{flush}{nan}{xorsign}.{ty} out, in, in"), two);
            if format.bits() == 16 {
                oracle.check(&format!("{name}{flush}{nan}{xorsign}.{ty}x2 out, in, in"), |pairs| {
                    each(2, 16, pairs, two)
                });
            } else if format == Format::F32 {
                let spelling =
                    format!("{name}{flush}{nan}{}.f32 out, in, in, in", xorsign.replace(".xorsign", ""));
                oracle.check(&spelling, |operands: [u64; 3]| best(&operands).unwrap_or(format.nan()));
            }
        }
    }
}

pub fn comparisons(oracle: &mut Oracle) {
    let relations: [(&str, &[Ordering]); 8] = [
        ("eq", &[Equal]),
        ("ne", &[Less, Greater]),
        ("lt", &[Less]),
        ("le", &[Less, Equal]),
        ("gt", &[Greater]),
        ("ge", &[Greater, Equal]),
        ("num", &[Less, Equal, Greater]),
        ("nan", &[]),
    ];
    let mut check = |relation: &str, ty: &str, holds: &dyn Fn(u64, u64) -> bool| {
        let holds = |a, b| u64::from(holds(a, b));
        let (flush, ty) = ty.split_at(ty.rfind('.').unwrap_or(0));
        if ty.ends_with("f16") {
            oracle.check(&format!("set.{relation}{flush}{ty}{ty} out, in, in"), |[a, b]| {
                holds(a, b) * if ty == ".f16" { 0x3c00 } else { 0x3f80 }
            });
            let spelling = format!("set.{relation}{flush}.u32{ty}x2 out:u32, in, in");
            oracle.check(&spelling, |pairs| each(2, 16, pairs, |[a, b]| holds(a, b) * 0xffff));
            let spelling = format!("setp.{relation}.xor{flush}{ty}x2 out:pred|out:pred, in, in, in:pred");
            oracle.check_all(&spelling, |[a, b, c]| {
                [holds(a & 0xffff, b & 0xffff) ^ c, holds(a >> 16, b >> 16) ^ c]
            });
        } else {
            oracle
                .check(&format!("set.{relation}.or{flush}.f32{ty} out:f32, in, in, in:pred"), |[a, b, c]| {
                    (holds(a, b) | c) * 0x3f80_0000
                });
            let spelling = format!("setp.{relation}.and{flush}{ty} out:pred|out:pred, in, in, !in:pred");
            oracle.check_all(&spelling, |[a, b, c]| [holds(a, b) & !c, (1 - holds(a, b)) & !c]);
        }
    };
    for (index, (relation, orders)) in relations.into_iter().enumerate() {
        for ((ty, format), (flush, ftz)) in
            FORMATS.into_iter().flat_map(|format| optional(".ftz").map(|ftz| (format, ftz)))
        {
            let order =
                |a, b| format.value(format.flush(a, ftz)).partial_cmp(&format.value(format.flush(b, ftz)));
            for (suffix, unordered) in
                optional("u").into_iter().filter(|u| format.takes(ftz) && (index < 6 || !u.1))
            {
                let holds = |a, b| {
                    order(a, b).map_or(unordered || relation == "nan", |order| orders.contains(&order))
                };
                check(&format!("{relation}{suffix}"), &format!("{flush}.{ty}"), &holds);
            }
        }
        for (bits, signed) in
            [16, 32, 64].into_iter().flat_map(|bits| [(bits, false), (bits, true)]).filter(|_| index < 6)
        {
            let holds = |a, b| orders.contains(&integer(a, bits, signed).cmp(&integer(b, bits, signed)));
            check(relation, &format!(".{}{bits}", if signed { 's' } else { 'u' }), &holds);
            if !signed && index >= 2 {
                check(["lo", "ls", "hi", "hs"][index - 2], &format!(".u{bits}"), &holds);
            }
        }
    }
    for bits in [16, 32, 64] {
        let operands = format!("out:b{bits}, in:b{bits}, in:b{bits}, in");
        oracle.check(&format!("selp.b{bits} {operands}:pred"), |[a, b, c]| if c == 1 { a } else { b });
        oracle.check(&format!("slct.b{bits}.s32 {operands}"), |[a, b, c]| if c as i32 >= 0 { a } else { b });
        for (flush, ftz) in optional(".ftz") {
            let value = |c| Format::F32.value(Format::F32.flush(c, ftz));
            oracle.check(
                &format!("slct{flush}.b{bits}.f32 {operands}"),
                |[a, b, c]| if value(c) >= 0.0 { a } else { b },
            );
        }
    }
}
