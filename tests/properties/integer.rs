//! Integer and bit instructions, against 128-bit arithmetic and the manual's loops over bits.

use crate::{Oracle, clamp, integer, join, optional};

const TYPES: [(&str, u32, bool); 6] = [
    ("u16", 16, false),
    ("s16", 16, true),
    ("u32", 32, false),
    ("s32", 32, true),
    ("u64", 64, false),
    ("s64", 64, true),
];

type Operation = fn(i128, i128) -> i128;

fn bit(word: u64, position: u64) -> u64 {
    if position < 64 { word >> position & 1 } else { 0 }
}

pub fn arithmetic(oracle: &mut Oracle) {
    for (ty, bits, signed) in TYPES {
        let n = |word| integer(word, bits, signed);
        let operations: [(&str, Operation); 7] = [
            ("add", |a, b| a + b),
            ("sub", |a, b| a - b),
            ("mul.lo", i128::wrapping_mul),
            ("min", i128::min),
            ("max", i128::max),
            // Division by zero is as docs/instructions.md has it.
            ("div", |a, b| a.checked_div(b).unwrap_or(-1)),
            ("rem", |a, b| a.checked_rem(b).unwrap_or(a)),
        ];
        for (name, operation) in operations {
            oracle.check(&format!("{name}.{ty} out, in, in"), |[a, b]| operation(n(a), n(b)) as u64);
        }
        let (product, wide) = (|a, b| n(a).wrapping_mul(n(b)), 2 * bits);
        oracle.check(&format!("mul.hi.{ty} out, in, in"), |[a, b]| (product(a, b) >> bits) as u64);
        oracle.check(&format!("mad.lo.{ty} out, in, in, in"), |[a, b, c]| {
            product(a, b).wrapping_add(n(c)) as u64
        });
        oracle.check(&format!("mad.hi.{ty} out, in, in, in"), |[a, b, c]| {
            ((product(a, b) >> bits) + n(c)) as u64
        });
        oracle.check(&format!("sad.{ty} out, in, in, in"), |[a, b, c]| ((n(a) - n(b)).abs() + n(c)) as u64);
        oracle.check(&format!("shr.{ty} out, in, in:u32"), |[a, b]| (n(a) >> b.min(64)) as u64);
        if bits < 64 {
            oracle.check(&format!("mul.wide.{ty} out:b{wide}, in, in"), |[a, b]| product(a, b) as u64);
            let spelling = format!("mad.wide.{ty} out:b{wide}, in, in, in:b{wide}");
            oracle.check(&spelling, |[a, b, c]| (product(a, b) + i128::from(c)) as u64);
        }
        if signed {
            oracle.check(&format!("abs.{ty} out, in"), |[a]| n(a).unsigned_abs() as u64);
            oracle.check(&format!("neg.{ty} out, in"), |[a]| -n(a) as u64);
        }
    }
    let (n, sat) = (|word| integer(word, 32, true), |value| clamp(value, 32, true) as u64);
    oracle.check("add.sat.s32 out, in, in", |[a, b]| sat(n(a) + n(b)));
    oracle.check("sub.sat.s32 out, in, in", |[a, b]| sat(n(a) - n(b)));
    oracle.check("add.sat.u32 out, in, in", |[a, b]| (a + b).min(0xffff_ffff));
    oracle.check("mad.hi.sat.s32 out, in, in, in", |[a, b, c]| sat(((n(a) * n(b)) >> 32) + n(c)));
    oracle.check("min.relu.s32 out, in, in", |[a, b]| n(a).min(n(b)).max(0) as u64);
    oracle.check("max.relu.s32 out, in, in", |[a, b]| n(a).max(n(b)).max(0) as u64);
    let product24 = |a, b, signed| integer(a, 24, signed) * integer(b, 24, signed);
    oracle.check("mad24.hi.sat.s32 out, in, in, in", |[a, b, c]| sat((product24(a, b, true) >> 16) + n(c)));
    for (ty, _, signed) in &TYPES[2..4] {
        for (part, shift) in [("lo", 0), ("hi", 16)] {
            let product = |a, b| product24(a, b, *signed) >> shift;
            oracle.check(&format!("mul24.{part}.{ty} out, in, in"), |[a, b]| product(a, b) as u64);
            oracle.check(&format!("mad24.{part}.{ty} out, in, in, in"), |[a, b, c]| {
                (product(a, b) + n(c)) as u64
            });
        }
        for (b_ty, _, b_signed) in &TYPES[2..4] {
            for (name, bits, first) in [("dp4a", 8, 0), ("dp2a.lo", 16, 0), ("dp2a.hi", 16, 2)] {
                oracle.check(&format!("{name}.{ty}.{b_ty} out, in, in, in"), |[a, b, c]| {
                    let term = |i| {
                        integer(a >> (i * bits), bits, *signed)
                            * integer(b >> (8 * (first + i)), 8, *b_signed)
                    };
                    ((0..32 / bits).map(term).sum::<i128>() + n(c)) as u64
                });
            }
        }
    }
    for (part, first) in [("lo", 0), ("hi", 64)] {
        oracle.check(&format!("clmad.{part}.u64 out, in, in, in"), |[a, b, c]| {
            let coefficient = |power: u64| (0..=power).map(|i| bit(a, i) * bit(b, power - i)).sum();
            join(64, 1, |index| coefficient(first + u64::from(index))) ^ c
        });
    }
}

/// Chains of three words. The last shows the carry out of the other two.
pub fn carry(oracle: &mut Oracle) {
    for &(ty, bits, signed) in &TYPES[2..] {
        let pair = |low: u64, high: u64| u128::from(high) << bits | u128::from(low);
        let words = |value: u128, last: u64| [value as u64, (value >> bits) as u64, last];
        let sum = |a: u128, b: u128| {
            let (sum, overflowed) = a.overflowing_add(b);
            words(sum, u64::from(overflowed || bits == 32 && sum >> 64 != 0))
        };
        let spelling = format!("add.cc.{ty} out, in, in; addc.cc.{ty} out, in, in; addc.{ty} out, 0, 0");
        oracle.check_all(&spelling, |[a0, b0, a1, b1]| sum(pair(a0, a1), pair(b0, b1)));
        oracle.check_all(&spelling.replace("add", "sub"), |[a0, b0, a1, b1]| {
            let (difference, borrowed) = pair(a0, a1).overflowing_sub(pair(b0, b1));
            words(difference, if borrowed { u64::MAX } else { 0 })
        });
        let spelling = format!(
            "mad.lo.cc.{ty} out, in, in, in; madc.hi.cc.{ty} out, %in0, %in1, in; addc.{ty} out, 0, 0"
        );
        oracle.check_all(&spelling, |[a, b, c0, c1]| {
            let product = integer(a, bits, signed).wrapping_mul(integer(b, bits, signed)) as u128;
            sum(product & u128::MAX >> (128 - 2 * bits), pair(c0, c1))
        });
    }
}

pub fn bits(oracle: &mut Oracle) {
    for bits in [16, 32, 64] {
        oracle.check(&format!("and.b{bits} out, in, in"), |[a, b]| a & b);
        oracle.check(&format!("or.b{bits} out, in, in"), |[a, b]| a | b);
        oracle.check(&format!("xor.b{bits} out, in, in"), |[a, b]| a ^ b);
        oracle.check(&format!("not.b{bits} out, in"), |[a]| !a);
        oracle.check(&format!("cnot.b{bits} out, in"), |[a]| (a == 0).into());
        oracle.check(&format!("shl.b{bits} out, in, in:u32"), |[a, b]| (u128::from(a) << b.min(64)) as u64);
    }
    for &(ty, bits, signed) in &TYPES[2..] {
        let top = u64::from(bits) - 1;
        let highest = |a: u64| (0..=top).rev().find(|&i| bit(a, i) != if signed { bit(a, top) } else { 0 });
        oracle.check(&format!("bfind.{ty} out:u32, in"), |[a]| highest(a).unwrap_or(u64::MAX));
        oracle.check(&format!("bfind.shiftamt.{ty} out:u32, in"), |[a]| {
            highest(a).map_or(u64::MAX, |i| top - i)
        });
        let field = |value: u64| if bits == 32 { value & 0xff } else { value };
        oracle.check(&format!("bfe.{ty} out, in, in:u32, in:u32"), |[a, b, c]| {
            let (position, length) = (field(b), field(c));
            let sign = if signed && length > 0 { bit(a, top.min(position + length - 1)) } else { 0 };
            let inside = |i: u64| i < length && position + i <= top;
            join(bits, 1, |i| if inside(i.into()) { bit(a, position + u64::from(i)) } else { sign })
        });
        if signed {
            continue;
        }
        oracle.check(&format!("bfi.b{bits} out, in, in, in:u32, in:u32"), |[a, b, c, d]| {
            let from_a = |i: u64| i.checked_sub(field(c)).filter(|&i| i < field(d));
            join(bits, 1, |i| from_a(i.into()).map_or(bit(b, i.into()), |i| bit(a, i)))
        });
        oracle.check(&format!("popc.b{bits} out:u32, in"), |[a]| (0..=top).map(|i| bit(a, i)).sum());
        oracle.check(&format!("clz.b{bits} out:u32, in"), |[a]| highest(a).map_or(top + 1, |i| top - i));
        oracle.check(&format!("brev.b{bits} out, in"), |[a]| join(bits, 1, |i| bit(a, top - u64::from(i))));
    }
    for (mode, wraps) in [("clamp", false), ("wrap", true)] {
        let count = |n: u64| if wraps { n % 32 } else { n.min(32) };
        oracle
            .check(&format!("shf.l.{mode}.b32 out, in, in, in"), |[a, b, c]| (b << 32 | a) << count(c) >> 32);
        oracle.check(&format!("shf.r.{mode}.b32 out, in, in, in"), |[a, b, c]| (b << 32 | a) >> count(c));
        oracle.check(&format!("bmsk.{mode}.b32 out, in, in"), |[a, b]| ((1 << count(b)) - 1) << count(a));
        for &(ty, _, signed) in &TYPES[2..4] {
            oracle.check(&format!("szext.{mode}.{ty} out, in, in"), |[a, b]| {
                if count(b) == 0 { 0 } else { integer(a, count(b) as u32, signed) as u64 }
            });
        }
    }
    let spelling = "and.b32 %scratch, in, 31; fns.b32 out, in, %scratch, in:s32";
    oracle.check(spelling, |[base, mask, offset]| {
        let (base, offset) = (base as i64 % 32, i64::from(offset as i32));
        let steps = (0..32).map(|step| base + step * offset.signum());
        let mut set =
            steps.filter(|&position| (0..32).contains(&position) && bit(mask, position as u64) == 1);
        set.nth((offset.abs() - 1).max(0) as usize).unwrap_or(-1) as u64
    });
    for table in (0..256u64).step_by(7) {
        let lookup = |a: u64, b: u64, c: u64| {
            join(32, 1, |i| table >> (4 * (a >> i & 1) + 2 * (b >> i & 1) + (c >> i & 1)))
        };
        oracle.check(&format!("lop3.b32 out, in, in, in, {table}"), |[a, b, c]: [u64; 3]| lookup(a, b, c));
        let combiner = ["and", "or"][table as usize % 2];
        oracle.check_all(
            &format!("lop3.{combiner}.b32 out|out:pred, in, in, in, {table}, in:pred"),
            |[a, b, c, q]| {
                let any = u64::from(lookup(a, b, c) != 0);
                [lookup(a, b, c), if combiner == "and" { any & q } else { any | q }]
            },
        );
    }
    oracle.check("prmt.b32 out, in, in, in", |[a, b, c]| {
        let byte = |selector: u64| integer((b << 32 | a) >> (8 * (selector & 7)), 8, true) >> (selector & 8);
        join(4, 8, |i| byte(c >> (4 * i)) as u64)
    });
    // Which byte goes to place `i` for selector `s`.
    let modes: [(&str, Operation); 6] = [
        ("f4e", |s, i| s + i),
        ("b4e", |s, i| (s - i).rem_euclid(8)),
        ("rc8", |s, _| s),
        ("ecl", i128::max),
        ("ecr", i128::min),
        ("rc16", |s, i| s % 2 * 2 + i % 2),
    ];
    for (mode, source) in modes {
        oracle.check(&format!("prmt.b32.{mode} out, in, in, in"), |[a, b, c]| {
            join(4, 8, |i| (b << 32 | a) >> (8 * source((c % 4).into(), i.into())))
        });
    }
}

pub fn packed(oracle: &mut Oracle) {
    for (ty, bits, signed) in
        [("u16x2", 16, false), ("s16x2", 16, true), ("u8x4", 8, false), ("s8x4", 8, true)]
    {
        let mut check = |name: String, operation: &dyn Fn(i128, i128) -> i128| {
            let n = |word: u64, index: u32| integer(word >> (index * bits), bits, signed);
            let reference = |[a, b]: [u64; 2]| join(32 / bits, bits, |i| operation(n(a, i), n(b, i)) as u64);
            oracle.check(&format!("{name}.{ty} out:b32, in:b32, in:b32"), reference);
        };
        for (modifier, sat) in optional(".sat") {
            let limit = |value| if sat { clamp(value, bits, signed) } else { value };
            check(format!("add{modifier}"), &|a, b| limit(a + b));
            if bits == 8 {
                check(format!("sub{modifier}"), &|a, b| limit(a - b));
            }
        }
        for (modifier, relu) in optional(".relu").into_iter().filter(|relu| signed || !relu.1) {
            let floor = if relu { 0 } else { i128::MIN };
            check(format!("min{modifier}"), &|a, b| a.min(b).max(floor));
            check(format!("max{modifier}"), &|a, b| a.max(b).max(floor));
        }
    }
    oracle.check("neg.s8x4 out:b32, in:b32", |[a]| join(4, 8, |i| -integer(a >> (8 * i), 8, true) as u64));
    for (letter, signed) in [("u", false), ("s", true)] {
        let both =
            |a, b, bits| join(2, bits, |i| clamp(integer([b, a][i as usize], 32, true), bits, signed) as u64);
        oracle.check(&format!("cvt.pack.sat.{letter}16.s32 out, in, in"), |[a, b]| both(a, b, 16));
        for bits in [2, 4, 8] {
            let spelling = format!("cvt.pack.sat.{letter}{bits}.s32.b32 out, in, in, in");
            oracle.check(&spelling, |[a, b, c]| c << (2 * bits) | both(a, b, bits));
        }
    }
}
