//! Lowers the scalar and SIMD video instructions (manual, 9.7.18).

use ir::{Class, Pure, Reg, Secondary, Selector, Type, Video, VideoFunction, VideoMad, VideoSimd};

use crate::{Decoder, Result};

/// The `.h10` or `.b3` after a register.
#[derive(Clone, Copy)]
struct Digits {
    bits: u32,
    /// One hexadecimal digit for each digit of the text.
    digits: u32,
    count: u32,
}

impl Digits {
    fn parse(text: &str) -> Option<Self> {
        let (bits, digits) = match text.split_at_checked(1)? {
            ("b", digits) => (8, digits),
            ("h", digits) => (16, digits),
            _ => return None,
        };
        let count = u32::try_from(digits.len()).ok().filter(|&count| count <= 4)?;
        Some(Self { bits, digits: u32::from_str_radix(digits, 16).ok()?, count })
    }

    /// Returns a digit, counting from the right.
    fn digit(self, index: u32) -> u32 {
        self.digits >> (4 * index) & 0xf
    }
}

/// Reads an operand: its value, its selector, and whether it has a minus sign.
fn signed_source(d: &mut Decoder, index: usize) -> Result<(Reg, Option<Digits>, bool)> {
    let (operand, selector, negated) = d.undecorated(index, Digits::parse)?;
    Ok((d.read(&operand, 32)?, selector, negated))
}

fn source(d: &mut Decoder, index: usize) -> Result<(Reg, Option<Digits>)> {
    match signed_source(d, index)? {
        (value, selector, false) => Ok((value, selector)),
        _ => Err(d.unexpected("only `vmad` can negate an operand")),
    }
}

fn target_selector(d: &Decoder) -> Result<Option<Digits>> {
    match d.undecorated(0, Digits::parse)? {
        (_, selector, false) => Ok(selector),
        _ => Err(d.unexpected("a destination cannot be negated")),
    }
}

fn write_target(d: &mut Decoder, value: Reg) -> Result {
    let (target, ..) = d.undecorated(0, Digits::parse)?;
    d.write(&target, 32, value)
}

fn take_type(d: &mut Decoder) -> Result<Type> {
    d.required(&[("u32", Type::U32), ("s32", Type::S32)])
}

/// Takes the types of `d`, `a` and `b`.
fn take_types(d: &mut Decoder) -> Result<[Type; 3]> {
    Ok([if d.opcode().starts_with("vset") { Type::U32 } else { take_type(d)? }, take_type(d)?, take_type(d)?])
}

fn take_function(d: &mut Decoder) -> Result<VideoFunction> {
    use VideoFunction::{ShlClamp, ShlWrap, ShrClamp, ShrWrap};
    match d.opcode().trim_end_matches(['2', '4']) {
        "vshl" => d.required(&[("clamp", ShlClamp), ("wrap", ShlWrap)]),
        "vshr" => d.required(&[("clamp", ShrClamp), ("wrap", ShrWrap)]),
        "vset" => d.keyword(),
        other => VideoFunction::parse(other).ok_or_else(|| d.unsupported()),
    }
}

/// Returns the byte, half or whole of a word that a scalar instruction names.
fn part(d: &Decoder, digits: Option<Digits>) -> Result<Selector> {
    use Selector::{B0, B1, B2, B3, H0, H1};
    match digits {
        None => Ok(Selector::Word),
        Some(Digits { bits: 16, digits: digit @ 0..2, count: 1 }) => Ok([H0, H1][digit as usize]),
        Some(Digits { bits: 8, digits: digit @ 0..4, count: 1 }) => Ok([B0, B1, B2, B3][digit as usize]),
        _ => Err(d.unexpected("a selector is one of `.b0` to `.b3`, `.h0` and `.h1`")),
    }
}

pub fn scalar(d: &mut Decoder) -> Result {
    let (types, function) = (take_types(d)?, take_function(d)?);
    let (sat, merged) = (d.opcode() != "vset" && d.flag("sat"), target_selector(d)?);
    let secondary = if merged.is_none() { d.take(Secondary::parse) } else { None };
    let has_c = merged.is_some() || secondary.is_some();
    d.arity(3 + usize::from(has_c))?;
    let ((a, a_selector), (b, b_selector)) = (source(d, 1)?, source(d, 2)?);
    let c = if has_c { d.source(3, 32)? } else { d.constant(Class::Word, 0) };
    let selectors = [part(d, merged)?, part(d, a_selector)?, part(d, b_selector)?];
    let operation = Pure::Video { video: Video { function, types, selectors, sat, secondary } };
    let value = d.apply(operation, &[a, b, c]);
    write_target(d, value)
}

pub fn vmad(d: &mut Decoder) -> Result {
    d.arity(4)?;
    let ([_, types @ ..], plus_one, sat) = (take_types(d)?, d.flag("po"), d.flag("sat"));
    let shift = d.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0);
    let (a, a_selector, negate_a) = signed_source(d, 1)?;
    let (b, b_selector, negate_b) = signed_source(d, 2)?;
    let (c, None, negate_c) = signed_source(d, 3)? else {
        return Err(d.unexpected("the addend has no selector"));
    };
    let negate_product = negate_a != negate_b;
    if negate_product && negate_c || plus_one && (negate_a || negate_b || negate_c) {
        return Err(d.unexpected("either the product or the addend may be negated, and neither with `.po`"));
    }
    let selectors = [part(d, a_selector)?, part(d, b_selector)?];
    let video = VideoMad { types, selectors, negate_product, negate_addend: negate_c, plus_one, shift, sat };
    let operation = Pure::VideoMad { video };
    let value = d.apply(operation, &[a, b, c]);
    d.result(0, 32, value)
}

pub fn simd(d: &mut Decoder) -> Result {
    d.arity(4)?;
    let (bits, count, defaults) =
        if d.opcode().ends_with('2') { (16, 2, [0x10, 0x32]) } else { (8, 4, [0x3210, 0x7654]) };
    let (types, function, accumulates) = (take_types(d)?, take_function(d)?, d.flag("add"));
    let sat = !accumulates && !d.opcode().starts_with("vset") && d.flag("sat");
    let ((a, a_selector), (b, b_selector), c) = (source(d, 1)?, source(d, 2)?, d.source(3, 32)?);
    let [a_default, b_default] = defaults.map(|digits| Digits { bits, digits, count });
    let (a_selector, b_selector) = (a_selector.unwrap_or(a_default), b_selector.unwrap_or(b_default));
    let mask = target_selector(d)?.unwrap_or(a_default);

    let is_under = |s: Digits, limit| s.bits == bits && (0..s.count).all(|index| s.digit(index) < limit);
    let selects = |s: Digits| s.count == count && is_under(s, 2 * count);
    let descends = (1..mask.count).all(|index| mask.digit(index) > mask.digit(index - 1));
    if !(selects(a_selector) && selects(b_selector) && is_under(mask, count) && descends) {
        return Err(d.unexpected("a selector or the mask does not fit the instruction"));
    }
    let mask = (0..mask.count).fold(0, |places, index| places | 1 << mask.digit(index));
    let [a_digits, b_digits] = [a_selector, b_selector].map(|selector| selector.digits as u16);
    let video =
        VideoSimd { function, types, bytes: bits == 8, a: a_digits, b: b_digits, mask, sat, accumulates };
    let operation = Pure::VideoSimd { video };
    let value = d.apply(operation, &[a, b, c]);
    write_target(d, value)
}
