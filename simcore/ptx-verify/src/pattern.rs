//! The notation for an instruction's operands in the tables of `forms/`.
//!
//! An operand lists its patterns with ` / ` between them. With `?` after it, it may be left out, and with `if a|b`,
//! it is there exactly if one of those modifiers is. `@` and a requirement may follow a pattern.
//!
//! | Pattern | Meaning |
//! |---|---|
//! | `u32`; `T`, `U`, `V` | a register or a constant of that type; of the instruction's first, second or third type |
//! | `=T`, `~T`, `%T` | a destination; a destination or `_`; a register that is read |
//! | `^T`, `&T`, `-T` | it may also be a special register; be that or a variable's address; have a minus sign |
//! | `T+`, `b32!` | the register may be wider; it must be untyped |
//! | `T*4`, `T*v`, `T*n/2` | a vector of that length; of that of `.v2`, `.v4` or `.v8`, if any; of half the shape's N |
//! | `layer*4` | the coordinates in an array of textures: an integer, and then those of type `U` |
//! | `u32.part` | it has a video instruction's selector of that kind; see [`Selector`] |
//! | `a\|b`, `_` | a pair of destinations; the sink |
//! | `#`, `#4\|8`, `#0..64:8` | an integer constant; one of those; a multiple of 8 in that range |
//! | `any`, `bare` | any operand; any without brackets. They are for forms that are marked with `?` |
//! | `selectors` | the byte and the thread that hold a scale factor of `mma` |
//! | `0f` | a single-precision constant |
//! | `fraction` | a floating-point constant above 0 and up to 1 |
//! | `[]`, `[2]` | an address in the instruction's first or second state space, or else a generic one |
//! | `[shared]`, `[global]`, `[atomic]` | the same, where a variable must be in that state space, or in either |
//! | `[tensor]` | an address in tensor memory |
//! | `[texref]`, `[texture & T*2]` | a handle; a handle and coordinates. See [`Handle`] |
//! | `label`, `targets`, `call` | a label; that of `.branchtargets`; all the operands of a call |

use ptx::ast::StateSpace;

use crate::table::words;
use crate::target::Requirement;
use crate::types::{Class, Type};

/// One operand of a form.
pub(crate) struct Slot {
    pub patterns: Vec<(Pattern, Option<Requirement>)>,
    pub presence: Presence,
}

pub(crate) enum Presence {
    Required,
    Optional,
    With(Vec<&'static str>),
}

pub(crate) enum Pattern {
    Value(Value),
    Pair(Value, Value),
    Sink,
    /// An integer in one of these ranges, each given as its first member, its last member and its step. Any integer
    /// fits if there is none.
    Integer(Vec<[i64; 3]>),
    Fraction,
    Selectors,
    Single,
    Any,
    Bare,
    /// Which of the instruction's state spaces it is in, and those that a variable may be in if it names none.
    Address(usize, &'static [StateSpace]),
    TensorAddress,
    Handle(Handle, Option<Box<Slot>>),
    Label,
    Targets,
    Call,
}

#[derive(Clone, Copy)]
pub(crate) struct Value {
    pub role: Role,
    pub ty: TypeOf,
    pub may_be_wider: bool,
    pub length: Length,
    pub selector: Option<Selector>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Destination,
    DestinationOrSink,
    Register,
    Source,
    SourceOrSpecial,
    SourceOrAddress,
    SourceOrNegated,
}

impl Role {
    pub(crate) fn is_written(self) -> bool {
        matches!(self, Self::Destination | Self::DestinationOrSink)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum TypeOf {
    Fixed(Type),
    Instruction(usize),
    Layer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Length {
    Scalar,
    Fixed(u32),
    OfModifier,
    ShapeOver(u32),
}

/// The selectors of the video instructions (manual, 9.7.18). All are optional.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Selector {
    /// The selector names one byte or one half of the register.
    Part,
    Halves,
    Bytes,
    Mask2,
    Mask4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handle {
    /// A texture, and its sampler if the module keeps them apart.
    Texture,
    Texref,
    /// A sampler, or a texture if the module does not keep them apart.
    Sampler,
    Samplerref,
    Surfref,
    /// The address of a tensor map.
    Map,
}

impl Slot {
    pub(crate) fn parse(text: &'static str) -> Self {
        let (text, presence) = match (text.split_once(" if "), text.strip_suffix('?')) {
            (Some((text, modifiers)), _) => (text, Presence::With(words(modifiers))),
            (_, Some(text)) => (text, Presence::Optional),
            _ => (text, Presence::Required),
        };
        let pattern = |text: &'static str| match text.split_once('@') {
            Some((text, requirement)) => (Pattern::parse(text), Some(Requirement::parse(requirement))),
            None => (Pattern::parse(text), None),
        };
        let patterns =
            if text.contains(" & ") { vec![pattern(text)] } else { text.split(" / ").map(pattern).collect() };
        Self { patterns, presence }
    }
}

fn number<T: std::str::FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("the table has `{text}` for a number"))
}

impl Pattern {
    fn parse(text: &'static str) -> Self {
        use StateSpace::{Global, Local, Shared};
        if let Some(ranges) = text.strip_prefix('#') {
            let range = |text: &str| {
                let (range, step) = text.split_once(':').unwrap_or((text, "1"));
                let (first, last) = range.split_once("..").unwrap_or((range, range));
                [first, last, step].map(number)
            };
            return Self::Integer(ranges.split_terminator('|').map(range).collect());
        }
        if let Some(inner) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            let (name, coordinates) = inner.split_once(" & ").unzip();
            let handle = |handle| Self::Handle(handle, coordinates.map(Slot::parse).map(Box::new));
            return match name.unwrap_or(inner) {
                "" => Self::Address(0, &[Global, Shared, Local]),
                "2" => Self::Address(1, &[]),
                "shared" => Self::Address(0, &[Shared]),
                "global" => Self::Address(0, &[Global]),
                "atomic" => Self::Address(0, &[Global, Shared]),
                "tensor" => Self::TensorAddress,
                "texture" => handle(Handle::Texture),
                "texref" => handle(Handle::Texref),
                "samplerref" => handle(Handle::Samplerref),
                "sampler" => handle(Handle::Sampler),
                "surfref" => handle(Handle::Surfref),
                "map" => handle(Handle::Map),
                _ => panic!("the table has `{text}` for an address"),
            };
        }
        match (text, text.split_once('|')) {
            ("_", _) => Self::Sink,
            ("fraction", _) => Self::Fraction,
            ("0f", _) => Self::Single,
            ("any", _) => Self::Any,
            ("bare", _) => Self::Bare,
            ("selectors", _) => Self::Selectors,
            ("label", _) => Self::Label,
            ("targets", _) => Self::Targets,
            ("call", _) => Self::Call,
            (_, Some((first, second))) => Self::Pair(Value::parse(first), Value::parse(second)),
            _ => Self::Value(Value::parse(text)),
        }
    }
}

impl Value {
    fn parse(text: &str) -> Self {
        let role = match text.as_bytes()[0] {
            b'=' => Role::Destination,
            b'~' => Role::DestinationOrSink,
            b'%' => Role::Register,
            b'^' => Role::SourceOrSpecial,
            b'&' => Role::SourceOrAddress,
            b'-' => Role::SourceOrNegated,
            _ => Role::Source,
        };
        let text = &text[usize::from(role != Role::Source)..];
        let (text, selector) = text.split_once('.').unwrap_or((text, ""));
        let selector = match selector {
            "" => None,
            "part" => Some(Selector::Part),
            "halves" => Some(Selector::Halves),
            "bytes" => Some(Selector::Bytes),
            "mask2" => Some(Selector::Mask2),
            "mask4" => Some(Selector::Mask4),
            _ => panic!("the table has `{selector}` for a selector"),
        };
        let (text, length) = text.split_once('*').unwrap_or((text, ""));
        let length = match (length, length.strip_prefix("n/")) {
            ("", _) => Length::Scalar,
            ("v", _) => Length::OfModifier,
            (_, Some(divisor)) => Length::ShapeOver(number(divisor)),
            _ => Length::Fixed(number(length)),
        };
        let ty = match text.trim_end_matches('+') {
            "T" => TypeOf::Instruction(0),
            "U" => TypeOf::Instruction(1),
            "V" => TypeOf::Instruction(2),
            "layer" => TypeOf::Layer,
            name => {
                let ty = Type::parse(name.trim_end_matches('!'))
                    .unwrap_or_else(|| panic!("the table has `{name}` for a type"));
                TypeOf::Fixed(if name.ends_with('!') { Type { class: Class::Alternate, ..ty } } else { ty })
            }
        };
        Self { role, ty, may_be_wider: text.ends_with('+'), length, selector }
    }
}

impl Selector {
    pub(crate) fn accepts(self, selector: Option<&str>) -> bool {
        let Some(selector) = selector else { return true };
        let digits = |prefix, last| {
            selector
                .strip_prefix(prefix)
                .map(str::as_bytes)
                .filter(|all| all.iter().all(|digit| (b'0'..=last).contains(digit)))
        };
        let is_mask = |digits: &[u8]| !digits.is_empty() && digits.is_sorted_by(|a, b| a > b);
        match self {
            Self::Part => digits('b', b'3').or(digits('h', b'1')).is_some_and(|all| all.len() == 1),
            Self::Halves => digits('h', b'3').is_some_and(|all| all.len() == 2),
            Self::Bytes => digits('b', b'7').is_some_and(|all| all.len() == 4),
            Self::Mask2 => digits('h', b'1').is_some_and(is_mask),
            Self::Mask4 => digits('b', b'3').is_some_and(is_mask),
        }
    }
}
