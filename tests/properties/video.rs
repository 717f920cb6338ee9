//! The video instructions, against the manual's pseudocode, with selectors drawn at random.

use fastrand::Rng;

use crate::{Oracle, clamp, integer, join};

type Operation = fn(i128, i128) -> i128;

/// How many forms of each operation are drawn.
const DRAWS: usize = 12;

/// The operations, each with its opcode and the modifier that follows the types.
const OPERATIONS: [(&str, &str, Operation); 11] = [
    ("vadd", "", |a, b| a + b),
    ("vsub", "", |a, b| a - b),
    ("vabsdiff", "", |a, b| a.max(b) - a.min(b)),
    ("vmin", "", i128::min),
    ("vmax", "", i128::max),
    ("vset", ".eq", |a, b| a.eq(&b).into()),
    ("vset", ".ne", |a, b| a.ne(&b).into()),
    ("vset", ".lt", |a, b| a.lt(&b).into()),
    ("vset", ".le", |a, b| a.le(&b).into()),
    ("vset", ".gt", |a, b| a.gt(&b).into()),
    ("vset", ".ge", |a, b| a.ge(&b).into()),
];

const SHIFTS: [(&str, &str, Operation); 4] = [
    ("vshl", ".clamp", |a, b| a * 2i128.pow(b.min(32) as u32)),
    ("vshl", ".wrap", |a, b| a * 2i128.pow(b as u32 % 32)),
    ("vshr", ".clamp", |a, b| a.div_euclid(2i128.pow(b.min(32) as u32))),
    ("vshr", ".wrap", |a, b| a.div_euclid(2i128.pow(b as u32 % 32))),
];

/// A selector with its first bit and its width. The whole word comes first.
const PARTS: [(&str, u32, u32); 7] = [
    ("", 0, 32),
    (".b0", 0, 8),
    (".b1", 8, 8),
    (".b2", 16, 8),
    (".b3", 24, 8),
    (".h0", 0, 16),
    (".h1", 16, 16),
];

fn part(rng: &mut Rng) -> (&'static str, u32, u32) {
    if rng.bool() { PARTS[0] } else { PARTS[rng.usize(1..7)] }
}

fn text(present: bool, text: &str) -> &str {
    if present { text } else { "" }
}

/// The signedness of `d`, `a` and `b`, and its spelling.
fn types(rng: &mut Rng, name: &str) -> ([bool; 3], String) {
    let signs = [name != "vset" && rng.bool(), rng.bool(), !name.starts_with("vsh") && rng.bool()];
    (
        signs,
        signs[usize::from(name == "vset")..]
            .iter()
            .map(|&signed| if signed { ".s32" } else { ".u32" })
            .collect(),
    )
}

pub fn scalar(oracle: &mut Oracle) {
    let mut rng = oracle.rng.fork();
    for (name, mode, operation) in [&OPERATIONS[..], &SHIFTS].concat().repeat(DRAWS) {
        let (([d_signed, a_signed, b_signed], types), sat) =
            (types(&mut rng, name), name != "vset" && rng.bool());
        let [(d_name, d_first, d_bits), (a_name, a_first, a_bits), (b_name, b_first, b_bits)] =
            [(); 3].map(|()| part(&mut rng));
        let seconds: [(&str, Operation); 4] =
            [("", |t, _| t), (".add", |t, c| t + c), (".min", i128::min), (".max", i128::max)];
        let (second_name, second) = seconds[if d_bits == 32 { rng.usize(..4) } else { 0 }];
        let reference = |[a, b, c]: [u64; 3]| {
            let t =
                operation(integer(a >> a_first, a_bits, a_signed), integer(b >> b_first, b_bits, b_signed));
            let t = second(if sat { clamp(t, d_bits, d_signed) } else { t }, integer(c, 32, d_signed));
            join(32, 1, |i| {
                if (d_first..d_first + d_bits).contains(&i) { t as u64 >> (i - d_first) } else { c >> i }
            })
        };
        let spelling = format!(
            "{name}{types}{}{mode}{second_name} out:u32{d_name}, in:u32{a_name}, in:u32{b_name}",
            text(sat, ".sat")
        );
        if d_bits == 32 && second_name.is_empty() {
            oracle.check(&spelling, |[a, b]| reference([a, b, 0]));
        } else {
            oracle.check(&format!("{spelling}, in:u32"), reference);
        }
    }
    // Whether `a`, `b` and `c` are negated, and `.po`.
    for form in [0b0000, 0b1000, 0b0100, 0b1100, 0b0010, 0b1110, 0b0001].repeat(DRAWS) {
        let [minus_a, minus_b, minus_c, po] = [8, 4, 2, 1].map(|bit| form & bit != 0);
        let (([_, a_signed, b_signed], types), sat) = (types(&mut rng, "vmad"), rng.bool());
        let [(a_name, a_first, a_bits), (b_name, b_first, b_bits)] = [(); 2].map(|()| part(&mut rng));
        let (scale_name, scale) = [("", 0), (".shr7", 7), (".shr15", 15)][rng.usize(..3)];
        let [a, b, c] = [minus_a, minus_b, minus_c].map(|minus| format!("{}in:u32", text(minus, "-")));
        let modifiers = [text(po, ".po"), text(sat, ".sat"), scale_name].concat();
        oracle.check(&format!("vmad{types}{modifiers} out, {a}{a_name}, {b}{b_name}, {c}"), |[a, b, c]| {
            let signed = a_signed || b_signed || minus_a != minus_b || minus_c;
            let t = integer(a >> a_first, a_bits, a_signed) * integer(b >> b_first, b_bits, b_signed);
            let (t, c) = (if minus_a != minus_b { !t } else { t }, if minus_c { !c } else { c });
            let t = (t + integer(c, 32, signed) + i128::from(po || minus_a != minus_b || minus_c)) >> scale;
            (if sat { clamp(t, 32, signed) } else { t }) as u64
        });
    }
}

pub fn simd(oracle: &mut Oracle) {
    let mut rng = oracle.rng.fork();
    let average: (&str, &str, Operation) = ("vavrg", "", |a, b| (a + b) / 2 + (a + b) % 2);
    for (name, mode, operation) in [&OPERATIONS[..], &[average]].concat().repeat(2 * DRAWS) {
        let (letter, count, bits) = if rng.bool() { ('h', 2, 16) } else { ('b', 4, 8) };
        let (([d_signed, a_signed, b_signed], types), add) = (types(&mut rng, name), rng.u8(..3) == 0);
        let sat = !add && name != "vset" && rng.bool();
        let drawn: [Vec<u32>; 3] = {
            let mask = rng.u32(1..1 << count);
            let [a, b] = [(); 2].map(|()| (0..count).map(|_| rng.u32(..2 * count)).collect());
            [(0..count).filter(|place| mask >> place & 1 != 0).collect(), a, b]
        };
        let [(mask, d_name), (a_from, a_name), (b_from, b_name)] =
            [(0, 0), (1, 0), (2, count)].map(|(which, first)| {
                let digits: String = drawn[which].iter().rev().map(u32::to_string).collect();
                if rng.bool() {
                    (drawn[which].clone(), format!(".{letter}{digits}"))
                } else {
                    ((first..first + count).collect(), String::new())
                }
            });
        let modifiers = [mode, text(sat, ".sat"), text(add, ".add")].concat();
        let spelling = format!(
            "{name}{count}{types}{modifiers} out:u32{d_name}, in:u32{a_name}, in:u32{b_name}, in:u32"
        );
        oracle.check(&spelling, |[a, b, c]| {
            let pick = |from: u32, signed| integer((b << 32 | a) >> (from * bits), bits, signed);
            let t = |i: u32| {
                let t = operation(pick(a_from[i as usize], a_signed), pick(b_from[i as usize], b_signed));
                if sat { clamp(t, bits, d_signed) } else { t }
            };
            if add {
                (i128::from(c) + mask.iter().map(|&i| t(i)).sum::<i128>()) as u64
            } else {
                join(count, bits, |i| if mask.contains(&i) { t(i) as u64 } else { c >> (i * bits) })
            }
        });
    }
}
