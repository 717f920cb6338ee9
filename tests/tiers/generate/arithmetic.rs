//! Instructions that touch only registers, from templates.
//!
//! In a template, `(a|b|)` is a choice, and `\` a bar. With a class's letter, `=r` is a result, `%r` a register, and
//! `$r` any operand. `$c` is a count of bits, and `#` a byte. `N` and `n` are a width and its class.

use super::body::Body;
use super::values::Class;

const INTEGER: &[&str] = &[
    "(add|sub).(s|u)N =n, $n, $n",
    "(add|sub).(s|u)N =n, %n, $n",
    "mul.(lo|hi).(s|u)N =n, $n, $n",
    "mad.(lo|lo|hi).(s|u)N =n, $n, $n, $n",
    "(mul.wide.(s|u)32 =d, $r, $r|mul.wide.(s|u)16 =r, $h, $h)",
    "(mad.wide.(s|u)32 =d, $r, $r, $d|mad.wide.(s|u)16 =r, $h, $h, $r)",
    "(neg|abs).sN =n, $n",
    "(min|max).(s|u)N =n, $n, $n",
    "(div|rem).(s|u)N =n, $n, $n",
    "(div|rem).(s|u)N =n, %n, (1|2|3|7|10|32|1000|-1|-4|0x8000)",
    "(and|or|xor|xor).bN =n, $n, $n",
    "(not.bN =n, $n|lop3.b32 =r, $r, $r, $r, #)",
    "(shl.b|shr.b|shr.u|shr.s)N =n, $n, $c",
    "(shl.b|shr.u|shr.s)N =n, %n, $c",
    "shf.(l|r).(wrap|clamp).b32 =r, $r, $r, $c",
    "(popc|clz).(b32 =r, $r|b64 =r, $d)",
    "bfe.(s|u)(32 =r, $r|64 =d, $d), $c, $c",
    "bfi.(b32 =r, $r, $r|b64 =d, $d, $d), $c, $c",
    "prmt.b32(|||||.f4e|.b4e|.rc8|.ecl|.ecr|.rc16) =r, $r, $r, $r",
];

const FLOAT: &[&str] = &[
    "(add|sub|mul)(|.rn).fN =n, $n, $n",
    "(add|sub|mul)(|.rn).fN =n, %n, %n",
    "fma.rn.fN =n, $n, $n, $n",
    "(add|sub|mul)(|.rn|.rz|.rm|.rp)(|.ftz)(||.sat).f32 =f, $f, $f",
    "(fma|mad)(.rn|.rn|.rz|.rm|.rp)(|.ftz)(||.sat).f32 =f, $f, $f, $f",
    "((add|sub|mul|div)(.rz|.rm|.rp).f64 =g, $g, $g|fma(.rz|.rm|.rp).f64 =g, $g, $g, $g)",
    "(div.rn.fN =n, $n, $n|(rcp|sqrt).rn.fN =n, $n)",
    "div(.rn|.rz|.rm|.rp|.approx|.full)(|.ftz).f32 =f, $f, $f",
    "(rcp|sqrt)(.rn|.rz|.rm|.rp|.approx|.approx)(|.ftz).f32 =f, $f",
    "((rcp|sqrt)(.rz|.rm|.rp)|rcp.approx.ftz|rsqrt.approx(|.ftz)).f64 =g, $g",
    "(rsqrt|ex2).approx(|.ftz).f32 =f, $f",
    "(min|max)(.fN =n, $n, $n|(|.ftz)(|.NaN)(|||.xorsign.abs).f32 =f, $f, $f)",
    "(abs|neg)(.fN =n, $n|.ftz.f32 =f, $f)",
    "copysign.fN =n, $n, $n",
];

const COMPARISON: &[&str] = &[
    "setp.(eq|ne|lt|le|gt|ge).(s|u)N =p, $n, $n",
    "setp.((lo|ls|hi|hs).u|(eq|ne).b)N =p(||||\\=p), %n, $n",
    "setp.(eq|ne|lt|le|gt|ge).(and|or|xor).(s|u)N =p(|\\=p), %n, $n, (|!)%p",
    "setp.RELATION((|.ftz).f32 =p, $f, $f|.f64 =p, $g, $g)",
    "setp.RELATION.(and|or|xor)((|.ftz).f32 =p(|\\=p), %f, $f|.f64 =p(|\\=p), %g, $g), (|!)%p",
    "set.(eq|ne|lt|le|gt|ge)(.(u|s)32.(s|u)N =r|.f32.(s|u)N =f), $n, $n",
    "set.RELATION((|.ftz).u32.f32 =r, $f, $f|.f32.f32 =f, $f, $f|.s32.f64 =r, $g, $g|.f32.f64 =f, $g, $g)",
    "set.(lt|ne).(and|or|xor).u32.sN =r, %n, $n, (|!)%p",
    "selp.(b|s|u)N =n, $n, $n, %p",
    "selp.(f32 =f, $f, $f|f64 =g, $g, $g), %p",
    "(and|or|xor).pred =p, %p, %p",
    "(not.pred =p, %p|mov.pred =p, (%p|%p|0|1))",
];

const MOVE: &[&str] = &[
    "mov.bN =n, $n",
    "mov.(f32 =f, $f|f64 =g, $g)",
    "mov.(b32 =r, %f|b64 =d, %g|b32 =r, %f|b64 =d, %g|b32 =f, %r|b64 =g, %d)",
    "mov.(b32 =r, {%h, %h}|b64 =d, {%r, %r}|b64 =d, {%f, %f}|b64 =d, {%h, %h, %h, %h})",
    "mov.(b32 {=h, =h}, %r|b64 {=r, =r}, (%d|%g)|b64 {=h, =h, =h, =h}, %d|b64 {_, =r}, %d)",
    "mov.u32 =r, %(tid.x|tid.y|ntid.x|ctaid.x|ctaid.y|nctaid.x|laneid)",
    "ld.param.(b32 =r|f32 =f|b64 =d|s8 =h|s16 =r), [table+(0|8|24|56)]",
];

/// What compiled code is likely to leave to the interpreter.
const RARE: &[&str] = &[
    "(lg2|sin|cos).approx(|.ftz).f32 =f, $f",
    "brev.(b32 =r, $r|b64 =d, $d)",
    "bfind.(s|u)32 =r, $r",
    "(mul24.lo.s32 =r, $r, $r|sad.u32 =r, $r, $r, $r|add.sat.s32 =r, $r, $r)",
    "(add|sub|mul|min|max).(f16 =h, %h, %h|f16x2 =r, %r, %r)",
    "fma.rn.(f16|bf16) =h, %h, %h, %h",
    "cvt.rn.(f16x2|bf16x2).f32 =r, %f, %f",
    "testp.(finite|subnormal|notanumber).f32 =p, %f",
    "(sin|cos).approx.2pi.ftz.f32 =f, %f",
    "mbarrier.pending_count.b64 =r, %d",
];

const RELATION: &str = "(eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan)";

/// Each type of `cvt`, with its bits and the classes that may hold it.
const TYPES: [(&str, u32, &str); 16] = [
    ("u8", 8, "(h|r)"),
    ("s8", 8, "(h|r)"),
    ("u16", 16, "(h|h|r)"),
    ("s16", 16, "(h|h|r)"),
    ("u32", 32, "(r|r|r|d)"),
    ("s32", 32, "(r|r|r|d)"),
    ("s32", 32, "r"),
    ("u64", 64, "d"),
    ("s64", 64, "d"),
    ("f16", 16, "h"),
    ("bf16", 16, "h"),
    ("f32", 32, "f"),
    ("f32", 32, "f"),
    ("f32", 32, "f"),
    ("f64", 64, "g"),
    ("f64", 64, "g"),
];

impl Body {
    pub fn arithmetic(&mut self) {
        let integer = self.pick(&[Class::B16, Class::B32, Class::B32, Class::B64]);
        let float = self.pick(&[Class::F32, Class::F32, Class::F64]);
        let family = if self.chance(self.style.focus) { self.style.family } else { self.rng.u32(..100) };
        let (templates, class) = match family {
            _ if self.chance(self.style.spelled) => return self.spelled(),
            _ if self.chance(self.style.affine) => return self.affine(),
            _ if self.chance(self.style.rare) => (RARE, integer),
            0..26 => (INTEGER, integer),
            26..54 => (FLOAT, float),
            54..68 => (COMPARISON, integer),
            68..76 => (MOVE, integer),
            76..80 => return self.rotate(),
            80..84 => return self.product_and_sum(float),
            _ => return self.convert(),
        };
        let template = self.pick(templates);
        // Only a kernel has parameters of its own.
        if self.output.is_some() || !template.starts_with("ld.param") {
            self.instance(template, class);
        }
    }

    /// Swaps two values, or moves three round.
    fn rotate(&mut self) {
        let class = self.pick(&Class::ALL);
        let spare = self.register(class);
        let mut to = spare;
        for _ in 0..self.rng.u32(2..=3) {
            let from = self.target(class, true, &[]);
            self.copy(to, from);
            to = from;
        }
        self.copy(to, spare);
        self.wrote(&[to]);
    }

    /// The pair that lowering fuses.
    fn product_and_sum(&mut self, class: Class) {
        let (bits, [a, b]) = (class.bits(), [class; 2].map(|class| self.source(class)));
        let product = self.register(class);
        emit!(self, "mul.f{bits} {product}, {a}, {b}");
        self.instance(&format!("(add|sub).fN =n, ({product}, $n|$n, {product})"), class);
    }

    fn convert(&mut self) {
        let [(to, to_bits, result), (from, from_bits, source)] = [(); 2].map(|()| self.pick(&TYPES));
        let has = |name: &str| to == name || from == name;
        if has("bf16") && to_bits.min(from_bits) == 8 {
            return;
        }
        let rounding = match (to.contains('f'), from.contains('f')) {
            (false, false) => "",
            (false, true) => ".(rni|rzi|rzi|rmi|rpi)",
            (true, true) if to == from => "(|.rni|.rzi|.rmi|.rpi)",
            (true, true) if to_bits > from_bits => "",
            (true, _) => ".(rn|rn|rz|rm|rp)",
        };
        let always_fits = match (&to[..1], &from[..1]) {
            ("s", "s") | ("u", "u") => to_bits >= from_bits,
            ("s", "u") => to_bits > from_bits,
            _ => false,
        };
        let flush = if has("f32") { "(||.ftz)" } else { "" };
        let saturate = if always_fits || has("bf16") { "" } else { "(|||.sat)" };
        // With a bf16, a register must have its type's size.
        let [result, source] = [result, source].map(|classes| match classes.len() > 1 && has("bf16") {
            true => &classes[1..2],
            false => classes,
        });
        self.instance(
            &format!("cvt{rounding}{flush}{saturate}.{to}.{from} ={result}, %{source}"),
            Class::B32,
        );
    }

    /// Writes one of the instructions that a template stands for, perhaps with a guard.
    fn instance(&mut self, template: &str, width: Class) {
        let guard = if self.chance(self.style.guarded) { self.guard() } else { String::new() };
        let chosen = self.choose(&mut template.replace("RELATION", RELATION).chars()).0;
        let class_of = |letter: char| match letter {
            'n' => Some(width),
            _ => Class::ALL.into_iter().find(|class| class.letter() == letter),
        };
        let (mut text, mut places, mut rest) = (guard.clone(), Vec::new(), chosen.as_str());
        while let Some(sign) = rest.chars().next() {
            let [letter, next] = [1, 2].map(|index| rest.chars().nth(index).unwrap_or(' '));
            let mut length = 2;
            match (sign, class_of(letter).filter(|_| !next.is_alphanumeric())) {
                ('=', Some(class)) => places.push((text.len(), class)),
                ('%', Some(class)) => text += &self.source(class).to_string(),
                ('$', Some(class)) => text += &self.operand(class),
                ('$', None) => text += &self.count(),
                _ => {
                    length = 1;
                    match sign {
                        '#' => text += &self.rng.u8(..).to_string(),
                        'N' if !text.ends_with(['.', 'a']) => text += &width.bits().to_string(),
                        '\\' => text.push('|'),
                        _ => text.push(sign),
                    }
                }
            }
            rest = &rest[length..];
        }
        let mut results = Vec::new();
        for (place, class) in places.into_iter().rev() {
            let result = self.target(class, !guard.is_empty(), &results);
            text.insert_str(place, &result.to_string());
            results.push(result);
        }
        self.instruction(&text);
        self.wrote(&results);
    }

    /// Makes the choices up to the end of an alternative, and says whether another follows.
    fn choose(&mut self, template: &mut std::str::Chars) -> (String, bool) {
        let mut text = String::new();
        loop {
            match template.next() {
                Some('|') => return (text, true),
                Some(')') | None => return (text, false),
                Some('(') => {
                    let mut choices = vec![self.choose(template)];
                    while choices[choices.len() - 1].1 {
                        choices.push(self.choose(template));
                    }
                    text += &choices[self.rng.usize(..choices.len())].0;
                }
                Some(other) => text.push(other),
            }
        }
    }

    /// An operand for a shift or a field, which is mostly inside the width and sometimes far past it.
    fn count(&mut self) -> String {
        match self.rng.u8(..8) {
            0..3 => self.rng.u8(..20).to_string(),
            3 => self.pick(&[0, 15, 16, 24, 31, 32, 33, 48, 63, 64, 65, 255]).to_string(),
            4 => self.source(Class::B32).to_string(),
            _ => {
                let (word, mask) = (self.source(Class::B32), self.pick(&[15, 31, 63, 127, 0x11f]));
                define!(self, B32, "and.b32", "{word}, {mask}").to_string()
            }
        }
    }

    /// The start of a guarded instruction.
    pub fn guard(&mut self) -> String {
        let predicate = if self.chance(50) { self.source(Class::Pred) } else { self.condition() };
        format!("@{}{predicate} ", self.pick(&["", "!"]))
    }
}
