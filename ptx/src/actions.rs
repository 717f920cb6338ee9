//! The grammar's longer actions, which check and assemble nodes of the tree.

use crate::ast::*;
use crate::error::{ParserError, fail, quoted};

type Result<T> = std::result::Result<T, ParserError>;

/// The bound on a declaration's attributes and their arguments, which is needed because each of its names gets a copy.
const MAX_ATTRIBUTE_WORDS: usize = 64;

pub(crate) fn version(at: usize, text: &str) -> Result<Version> {
    let parts = text.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    match parts {
        Some((major, minor)) => Ok(Version { major, minor }),
        None => fail(at, format!("expected a version such as `8.0`, found {}", quoted(text))),
    }
}

pub(crate) fn address_size(at: usize, bits: u64) -> Result<u32> {
    if bits == 32 || bits == 64 { Ok(bits as u32) } else { fail(at, "the address size must be 32 or 64") }
}

pub(crate) fn narrow(at: usize, value: u64) -> Result<u32> {
    u32::try_from(value).or_else(|_| fail(at, format!("{value} does not fit in 32 bits")))
}

pub(crate) fn keyword(at: usize, found: &str, expected: &str) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        fail(at, format!("expected `{expected}`, found {}", quoted(found)))
    }
}

/// One of the words that come before the names of a declaration.
pub(crate) enum Specifier<'a> {
    Space(StateSpace),
    Align(u32),
    Attributes(Vec<Directive<'a>>),
    /// `.ptr`, `.vN` or the type.
    Word(&'a str),
}

/// A declared name and what follows it.
pub(crate) struct Declarator<'a> {
    pub(crate) span: Span,
    pub(crate) name: &'a str,
    pub(crate) count: Option<u32>,
    pub(crate) dimensions: Vec<Option<u64>>,
    pub(crate) initializer: Option<Initializer<'a>>,
}

fn vector_width(word: &str) -> Option<u32> {
    word.strip_prefix('v')?.parse().ok()
}

pub(crate) fn variables<'a>(
    linkage: Linkage,
    specifiers: &[(usize, Specifier<'a>)],
    declarators: Vec<Declarator<'a>>,
) -> Result<Vec<Variable<'a>>> {
    let (mut space, mut align, mut vector, mut ty) = (None, None, None, None);
    let mut pointer: Option<Pointer> = None;
    let mut attributes = Vec::new();
    for (at, specifier) in specifiers {
        let is_in_order = match *specifier {
            Specifier::Word("ptr") => ty.is_some() && pointer.is_none(),
            Specifier::Word(word) => ty.is_none() || vector_width(word).is_none(),
            Specifier::Align(_) => vector.is_none() || ty.is_some(),
            Specifier::Space(_) => {
                pointer.map_or(vector.is_none() && ty.is_none(), |pointer| pointer.align.is_none())
            }
            Specifier::Attributes(_) => vector.is_none() && ty.is_none(),
        };
        if !is_in_order {
            return fail(
                *at,
                "the state space, alignment and attributes come first, then `.vN`, the type and `.ptr`",
            );
        }
        let (repeated, what) = match *specifier {
            Specifier::Align(bytes) if !bytes.is_power_of_two() => {
                return fail(*at, format!("the alignment {bytes} is not a power of two"));
            }
            // After the type, a state space and an alignment describe the memory pointed to.
            Specifier::Align(bytes) if ty.is_some() => {
                (pointer.get_or_insert_default().align.replace(bytes).is_some(), "an alignment")
            }
            // Of several alignments, ptxas takes the largest.
            Specifier::Align(bytes) => {
                align = align.max(Some(bytes));
                continue;
            }
            Specifier::Space(named) => {
                let slot = pointer.as_mut().map_or(&mut space, |pointer| &mut pointer.space);
                (slot.replace(named).is_some(), "a state space")
            }
            Specifier::Attributes(ref list) => {
                attributes.extend_from_slice(list);
                if attributes.iter().map(|one| 1 + one.arguments.len()).sum::<usize>() > MAX_ATTRIBUTE_WORDS {
                    return fail(*at, format!("more than {MAX_ATTRIBUTE_WORDS} attributes and arguments"));
                }
                continue;
            }
            Specifier::Word("ptr") => {
                pointer = Some(Pointer::default());
                continue;
            }
            Specifier::Word(word) => match vector_width(word) {
                Some(width) => (vector.replace(width).is_some(), "a vector width"),
                None => (ty.replace(word).is_some(), "a type"),
            },
        };
        if repeated {
            return fail(*at, format!("this declaration already has {what}"));
        }
    }
    let variable = |Declarator { span, name, count, dimensions, initializer }| {
        let at = span.start as usize;
        let Some(space) = space else { return fail(at, format!("{} has no state space", quoted(name))) };
        let Some(ty) = ty else { return fail(at, format!("{} has no type", quoted(name))) };
        if dimensions.iter().skip(1).any(Option::is_none) {
            return fail(at, "only the first dimension of an array can be left out");
        }
        let attributes = attributes.clone();
        Ok(Variable {
            span,
            linkage,
            space,
            align,
            vector,
            ty,
            pointer,
            attributes,
            name,
            count,
            dimensions,
            initializer,
        })
    };
    declarators.into_iter().map(variable).collect()
}

/// Which byte the mask operator `mask(...)` picks.
pub(crate) fn mask(at: usize, mask: Constant) -> Result<u8> {
    let byte = (0..8).find(|byte| mask.integer() == Some(0xff << (8 * byte)));
    byte.map_or_else(|| fail(at, "a mask must cover one whole byte, as `0xFF` and `0xFF00` do"), Ok)
}

/// A constant operand that starts with `(` may be a list of one argument, until [`instruction`] decides.
pub(crate) fn constant_operand<'a>(text: &str, value: Constant) -> Operand<'a> {
    let operand = Operand::Constant(value);
    if text.starts_with('(') { Operand::List(vec![operand]) } else { operand }
}

pub(crate) fn instruction<'a>(
    guard: Option<Guard<'a>>,
    opcode: &'a str,
    modifiers: Vec<&'a str>,
    mut operands: Vec<Operand<'a>>,
) -> StatementKind<'a> {
    // The one place where shape is not enough: `(4)` is a list in `call f, (4)` and a number anywhere else.
    if opcode != "call" {
        for operand in &mut operands {
            if let Operand::List(list) = operand
                && let [Operand::Constant(value)] = list[..]
            {
                *operand = Operand::Constant(value);
            }
        }
    }
    StatementKind::Instruction(Instruction { guard, opcode, modifiers, operands })
}

/// The width of the values on a line of a debug section.
pub(crate) fn data_bits(at: usize, ty: &str) -> Result<u8> {
    match ty {
        "b8" => Ok(8),
        "b16" => Ok(16),
        "b32" => Ok(32),
        "b64" => Ok(64),
        _ => fail(at, "expected `.b8`, `.b16`, `.b32` or `.b64`"),
    }
}

pub(crate) fn push<T>(mut list: Vec<T>, element: T) -> Vec<T> {
    list.push(element);
    list
}

pub(crate) fn prepend<T>(element: T, mut list: Vec<T>) -> Vec<T> {
    list.insert(0, element);
    list
}
