//! `cvt` of tf32 and the packed types, against a search in the list of each format's values.

use crate::float::{FORMATS, Format};
use crate::{Oracle, integer, join, optional};

/// A narrow format, by its non-negative values in the order of their bits.
struct Narrow {
    name: &'static str,
    values: Vec<f64>,
    sign: u64,
    /// The width of a value, with its padding.
    bits: u32,
    has_infinity: bool,
}

impl Narrow {
    fn new(name: &'static str, exponent_bits: u32, fraction_bits: u32, greatest: f64) -> Self {
        let (bias, steps) = ((1 << (exponent_bits - 1)) - 1, 1 << fraction_bits);
        let value = |code: i32| match (code / steps, f64::from(code % steps) / f64::from(steps)) {
            (0, fraction) => fraction * 2f64.powi(1 - bias),
            (exponent, fraction) => (1.0 + fraction) * 2f64.powi(exponent - bias),
        };
        let count =
            (0..).position(|code| value(code) == greatest).expect("the greatest is a value") as i32 + 1;
        let width = 1 + exponent_bits + fraction_bits;
        // The value after the greatest stands for an overflow.
        let values = (0..=count).map(value).collect();
        Self {
            name,
            values,
            sign: 1 << (width - 1),
            bits: width.next_power_of_two(),
            has_infinity: exponent_bits >= 5,
        }
    }

    fn decode(&self, bits: u64) -> f64 {
        let (code, overflow) = ((bits % self.sign) as usize, self.values.len() - 1);
        let special = if code == overflow && self.has_infinity { f64::INFINITY } else { f64::NAN };
        let magnitude = if code < overflow { self.values[code] } else { special };
        if bits & self.sign == 0 { magnitude } else { -magnitude }
    }

    /// `random` is what `.rs` adds, as a fraction of the gap between the two neighbours.
    fn encode(&self, x: f64, modifiers: &str, random: f64) -> u64 {
        if x.is_nan() {
            return self.sign - 1;
        }
        let x = if modifiers.contains(".relu") && x.is_sign_negative() { 0.0 } else { x };
        let overflow = self.values.len() - 1;
        let below = self.values[..overflow].partition_point(|&value| value <= x.abs()) - 1;
        let part = (x.abs() - self.values[below]) / (self.values[below + 1] - self.values[below]);
        let up = match modifiers.split('.').nth(1) {
            Some("rz") => x.is_infinite(),
            Some("rna") => part >= 0.5,
            Some("rs") => part >= 1.0 - random,
            _ => part > 0.5 || part == 0.5 && below % 2 == 1,
        };
        let code = (below + usize::from(up)).min(overflow - usize::from(modifiers.contains(".satfinite")));
        code as u64 | if x.is_sign_negative() { self.sign } else { 0 }
    }
}

fn scale(bits: u64) -> f64 {
    if bits % 256 == 255 { f64::NAN } else { 2f64.powi((bits % 256) as i32 - 127) }
}

/// Checks a conversion of two values, the upper one first, from f32 and from each of `formats`.
fn check_pairs(
    oracle: &mut Oracle,
    opcode: &str,
    bits: u32,
    formats: &[(&str, Format)],
    encode: &dyn Fn(f64) -> u64,
) {
    let pair = |format: Format, a, b| encode(format.value(a)) << bits | encode(format.value(b));
    // Two 4-bit values need a register of 8 bits.
    let spell = |from: &str, sources: &str| match bits {
        4 => format!(".reg .b8 t; {opcode}.{from} t, {sources}; cvt.u32.u8 out:u32, t"),
        _ => format!("{opcode}.{from} out:b{}, {sources}", 2 * bits),
    };
    oracle.check(&spell("f32", "in, in"), |[a, b]| pair(Format::F32, a, b));
    for &(ty, format) in formats {
        oracle.check(&spell(&format!("{ty}x2"), "in"), |[a]| pair(format, a >> 16, a));
    }
}

const CLAMPS: [(&str, &str); 4] = [("", ""), (".relu", ""), ("", ".satfinite"), (".relu", ".satfinite")];

fn single(bits: u64) -> f64 {
    Format::F32.value(bits)
}

/// f16, bf16 and tf32, and then the smaller ones.
fn formats() -> ([Narrow; 3], [Narrow; 5]) {
    let greatest = |fraction_bits: i32| (2.0 - 0.5f64.powi(fraction_bits)) * 2f64.powi(127);
    let new = |(name, exponent_bits, fraction_bits, greatest)| {
        Narrow::new(name, exponent_bits, fraction_bits, greatest)
    };
    let large = [("f16", 5, 10, 65504.0), ("bf16", 8, 7, greatest(7)), ("tf32", 8, 10, greatest(10))];
    let small = [
        ("e5m2", 5, 2, 57344.0),
        ("e4m3", 4, 3, 448.0),
        ("e3m2", 3, 2, 28.0),
        ("e2m3", 2, 3, 7.5),
        ("e2m1", 2, 1, 6.0),
    ];
    (large.map(new), small.map(new))
}

pub fn pairs(oracle: &mut Oracle) {
    let (([f16, bf16, tf32], small), scaled) = (formats(), ".scaled::n2::ue8m0");
    for (relu, satfinite) in CLAMPS {
        let [rn, rz, rna] = ["rn", "rz", "rna"].map(|rounding| format!(".{rounding}{relu}{satfinite}"));
        for modifiers in [&rn, &rz, &rna].into_iter().take(if relu.is_empty() { 3 } else { 2 }) {
            oracle.check(&format!("cvt{modifiers}.tf32.f32 out:b32, in"), |[a]| {
                tf32.encode(single(a), modifiers, 0.0) << 13
            });
        }
        for to in [&f16, &bf16] {
            let name = to.name;
            for modifiers in [&rn, &rz] {
                oracle.check(&format!("cvt{modifiers}.{name}.f32 out:b16, in"), |[a]| {
                    to.encode(single(a), modifiers, 0.0)
                });
                check_pairs(oracle, &format!("cvt{modifiers}.{name}x2"), 16, &[], &|x| {
                    to.encode(x, modifiers, 0.0)
                });
            }
        }
        for format in &small {
            let (name, bits) = (format.name, format.bits);
            let widen = |to: &Narrow, a: u64, scales: u64| {
                join(2, 16, |i| {
                    to.encode(format.decode(a >> (i * bits)) * scale(scales >> (8 * i)), &rn, 0.0)
                })
            };
            let spell = |opcode: String, rest: &str| match bits {
                4 => format!(".reg .b8 t; cvt.u8.u16 t, in:b8; {opcode}.{name}x2 out:b32, t{rest}"),
                _ => format!("{opcode}.{name}x2 out:b32, in:b16{rest}"),
            };
            oracle.check(&spell(format!("cvt{rn}.bf16x2"), ""), |[a]| widen(&bf16, a, 0x7f7f));
            oracle.check(&spell(format!("cvt{rn}{scaled}.bf16x2"), ", in:b16"), |[a, scales]| {
                widen(&bf16, a, scales)
            });
            if satfinite.is_empty() {
                oracle.check(&spell(format!("cvt{rn}.f16x2"), ""), |[a]| widen(&f16, a, 0x7f7f));
                continue;
            }
            check_pairs(oracle, &format!("cvt{rn}.{name}x2"), bits, &FORMATS[..2], &|x| {
                format.encode(x, &rn, 0.0)
            });
        }

        oracle.check(&format!("cvt{rn}{scaled}.bf16x2.s2f6x2 out:b32, in:b16, in:b16"), |[a, scales]| {
            join(2, 16, |i| {
                bf16.encode(integer(a >> (8 * i), 8, true) as f64 / 64.0 * scale(scales >> (8 * i)), &rn, 0.0)
            })
        });
        if !satfinite.is_empty() {
            let least = if relu.is_empty() { -128.0 } else { 0.0 };
            let fixed = |x: f64| {
                if x.is_nan() {
                    127
                } else {
                    (x * 64.0).round_ties_even().clamp(least, 127.0) as i64 as u64 % 256
                }
            };
            check_pairs(oracle, &format!("cvt{rn}.s2f6x2"), 8, &FORMATS[1..2], &fixed);
            oracle.check(&format!("cvt{rn}{scaled}.s2f6x2.f32 out:b16, in, in, in:b16"), |[a, b, scales]| {
                fixed(single(a) / scale(scales >> 8)) << 8 | fixed(single(b) / scale(scales))
            });
        }
    }
    for (satfinite, is_finite) in optional(".satfinite") {
        for rounding in ["rz", "rp"] {
            check_pairs(oracle, &format!("cvt.{rounding}{satfinite}.ue8m0x2"), 8, &FORMATS[1..2], &|x| {
                let code = match rounding {
                    _ if x.is_nan() => return 255,
                    "rz" if x.is_finite() => (0..255).rfind(|&code| scale(code) <= x.abs()).unwrap_or(0),
                    _ => (0..255).find(|&code| scale(code) >= x.abs()).unwrap_or(255),
                };
                code.min(255 - u64::from(is_finite))
            });
        }
    }
    oracle.check("cvt.rn.bf16x2.ue8m0x2 out:b32, in:b16", |[a]| {
        join(2, 16, |i| bf16.encode(scale(a >> (8 * i)), ".rn", 0.0))
    });
}

pub fn stochastic(oracle: &mut Oracle) {
    let ([f16, bf16, _], small) = formats();
    let fraction = |random: u64, bits: u32| (random % (1 << bits)) as f64 / f64::from(1 << bits);
    for (relu, satfinite) in CLAMPS {
        let rs = format!(".rs{relu}{satfinite}");
        for (to, random_bits) in [(&f16, 13), (&bf16, 16)] {
            let name = to.name;
            oracle.check(&format!("cvt{rs}.{name}x2.f32 out:b32, in, in, in:b32"), |[a, b, random]| {
                join(2, 16, |i| {
                    to.encode(single([b, a][i as usize]), &rs, fraction(random >> (16 * i), random_bits))
                })
            });
        }
        for format in small.iter().filter(|_| !satfinite.is_empty()) {
            let (name, bits) = (format.name, format.bits);
            let spelling = format!("cvt{rs}.{name}x4.f32 out:b{}, {{in, in, in, in}}, in:b32", 4 * bits);
            oracle.check(&spelling, |[a, b, e, f, random]| {
                let [r0, r1, r2, r3] = (random as u32).to_le_bytes();
                let [low, high] = if bits == 4 { [[r0, r2], [r1, r3]] } else { [[r0, r1], [r2, r3]] }
                    .map(u16::from_le_bytes);
                let parts = [(f, low), (e, low.reverse_bits()), (b, high), (a, high.reverse_bits())];
                join(4, bits, |i| {
                    format.encode(single(parts[i as usize].0), &rs, fraction(parts[i as usize].1.into(), 16))
                })
            });
        }
    }
}
