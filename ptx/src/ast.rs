//! The syntax tree, which borrows its names from the text.
//!
//! Types, modifiers, selectors and directive names are stored without their leading dot, and strings without
//! their quotes. Constant expressions are already evaluated.

use std::ops::Range;

/// A range of bytes, counted from the start of the whole module's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// Offsets fit, because no text is longer than [`crate::MAX_TEXT_BYTES`].
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The part of `text` that this span covers.
    pub fn of(self, text: &str) -> &str {
        &text[self.range()]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Module<'a> {
    pub header: Header,
    pub items: Vec<Item<'a>>,
}

/// The directives that open every module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: Version,
    /// Every word of `.target`, such as `sm_90a`, `debug` and `texmode_independent`.
    pub targets: Vec<String>,
    /// The `.address_size`, which is 32 or 64, if the module gives one.
    pub address_size: Option<u32>,
}

/// A version of the PTX ISA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

/// Something at the top level of a module.
#[derive(Clone, Debug, PartialEq)]
pub struct Item<'a> {
    pub span: Span,
    pub kind: ItemKind<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ItemKind<'a> {
    Function(Box<Function<'a>>),
    /// One declaration, with an element for each name in it.
    Variables(Vec<Variable<'a>>),
    /// `.alias name, target;`
    Alias {
        name: &'a str,
        target: &'a str,
    },
    File(File<'a>),
    Section(Section<'a>),
    Pragma(Vec<&'a str>),
    /// What follows `@@DWARF` on its line.
    Dwarf(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linkage {
    /// No linking directive: the name is private to the module.
    Internal,
    Extern,
    Visible,
    Weak,
    Common,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StateSpace {
    Reg,
    Sreg,
    Const,
    Global,
    Local,
    Param,
    Shared,
    Tex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FunctionKind {
    /// `.entry`: a kernel.
    Entry,
    /// `.func`: a device function.
    Func,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function<'a> {
    pub linkage: Linkage,
    pub kind: FunctionKind,
    /// The contents of `.attribute(...)`.
    pub attributes: Vec<Directive<'a>>,
    pub name: &'a str,
    pub signature: Signature<'a>,
    /// The function's statements, or `None` if this is only a declaration.
    pub body: Option<Vec<Statement<'a>>>,
}

/// What a function and a `.callprototype` have in common. A prototype's parameters may be named `_`.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature<'a> {
    pub returns: Vec<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
    /// `.maxntid 256, 1, 1`, `.noreturn`, a kernel's `.pragma "nounroll";` and anything else of that shape.
    pub directives: Vec<Directive<'a>>,
}

impl<'a> Signature<'a> {
    /// The directive called `name` (without its dot).
    pub fn directive(&self, name: &str) -> Option<&Directive<'a>> {
        self.directives.iter().find(|directive| directive.name == name)
    }
}

/// A tuning directive such as `.reqntid 32, 4`, or an attribute such as `.managed` or `.unified(19, 95)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive<'a> {
    pub span: Span,
    pub name: &'a str,
    pub arguments: Vec<Argument<'a>>,
}

impl Directive<'_> {
    /// The arguments, if all are integers.
    pub fn integers(&self) -> Option<Vec<u64>> {
        let integer = |argument: &Argument| match *argument {
            Argument::Integer(value) => Some(value),
            _ => None,
        };
        self.arguments.iter().map(integer).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    Integer(u64),
    String(&'a str),
    Name(&'a str),
}

/// One declared name, with the specifiers of its declaration.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable<'a> {
    /// The text from the name to the end of the initialiser.
    pub span: Span,
    pub linkage: Linkage,
    pub space: StateSpace,
    /// `.align N`, a power of two.
    pub align: Option<u32>,
    /// The `N` of `.vN`.
    pub vector: Option<u32>,
    /// `b32`, `pred`, `texref` and so on.
    pub ty: &'a str,
    pub pointer: Option<Pointer>,
    /// The contents of `.attribute(...)`.
    pub attributes: Vec<Directive<'a>>,
    pub name: &'a str,
    /// `name<N>` declares `name0` to `name{N-1}`, and not `name` itself.
    pub count: Option<u32>,
    /// Array dimensions, outermost first. `None` is `[]`, which only the first can be.
    pub dimensions: Vec<Option<u64>>,
    pub initializer: Option<Initializer<'a>>,
}

impl Variable<'_> {
    /// Whether `.attribute(...)` holds `name` (without its dot).
    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|attribute| attribute.name == name)
    }
}

/// `.ptr` on a kernel parameter, which describes the memory pointed to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointer {
    pub space: Option<StateSpace>,
    pub align: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Initializer<'a> {
    /// A mask of a constant, such as `0xFF00(1546)`, is evaluated to this too.
    Constant(Constant),
    Address(SymbolAddress<'a>),
    /// `{ ... }`, which may be shorter than its dimension, or empty.
    List(Vec<Initializer<'a>>),
    /// `{ filter_mode = nearest, ... }` for an opaque type.
    Fields(Vec<(&'a str, Argument<'a>)>),
}

/// The address of a variable or function in an initialiser: `x`, `generic(x)+4`, `0xFF00(generic(x)+4)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SymbolAddress<'a> {
    pub name: &'a str,
    pub offset: i64,
    pub generic: bool,
    /// The byte of the address that a mask selects, if there is a mask: 0 for `0xFF`, up to 7.
    pub byte: Option<u8>,
}

/// The value of a constant expression. `WARP_SZ` is `Signed(32)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Signed(i64),
    Unsigned(u64),
    /// The exact bits of a `0f` literal.
    F32(u32),
    /// A decimal or `0d` literal, or an expression of them.
    F64(f64),
}

impl Constant {
    /// The 64 bits of an integer of either type.
    pub fn integer(self) -> Option<u64> {
        match self {
            Self::Signed(value) => Some(value as u64),
            Self::Unsigned(value) => Some(value),
            Self::F32(_) | Self::F64(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement<'a> {
    pub span: Span,
    pub kind: StatementKind<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind<'a> {
    Instruction(Instruction<'a>),
    Label(&'a str),
    /// One declaration, with an element for each name in it.
    Variables(Vec<Variable<'a>>),
    /// `{ ... }`: a scope, whose names shadow those outside.
    Block(Vec<Statement<'a>>),
    Loc(Loc<'a>),
    Pragma(Vec<&'a str>),
    BranchTargets {
        label: &'a str,
        targets: Vec<BranchTarget<'a>>,
    },
    CallTargets {
        label: &'a str,
        targets: Vec<&'a str>,
    },
    CallPrototype {
        label: &'a str,
        signature: Box<Signature<'a>>,
    },
    /// The declaration of a device function, as inline assembly may write it. It has no body.
    Function(Box<Function<'a>>),
    /// A further `.target`.
    Target(Vec<&'a str>),
    /// What follows `@@DWARF` on its line.
    Dwarf(&'a str),
}

/// A label in `.branchtargets`. `name<N>` stands for `name0` to `name{N-1}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchTarget<'a> {
    pub name: &'a str,
    pub count: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction<'a> {
    pub guard: Option<Guard<'a>>,
    pub opcode: &'a str,
    /// `ld.shared::cta.v2.f32` has `shared::cta`, `v2` and `f32`.
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

/// `@p` or `@!p`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard<'a> {
    pub predicate: &'a str,
    pub negated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// A register, variable, function or label: `%r1`, `%tid.x`, `%r1.b0`.
    Name(Name<'a>),
    Constant(Constant),
    /// `_`
    Sink,
    /// `!p`
    Not(&'a str),
    /// `-%r1` or `-%r1.h0`, in a video instruction.
    Negated(Name<'a>),
    /// `a|p`. The first is a name, sink or vector, and the second a name or sink.
    Pair(Box<Operand<'a>>, Box<Operand<'a>>),
    /// `{a, b}`, whose elements hold no further operands.
    Vector(Vec<Operand<'a>>),
    /// `[base]`, `[base+offset]` or `[offset]`.
    Address(Address<'a>),
    /// Two or more operands in brackets: `[texture, sampler, {x, y}]`, `[tensor_map, {x, y}]`.
    Tuple(Vec<Operand<'a>>),
    /// `name+offset`, outside brackets.
    Offset {
        name: &'a str,
        offset: i64,
    },
    /// `array[offset]`, `array[register]` or `array[register+offset]`, which count elements.
    Element {
        array: &'a str,
        register: Option<&'a str>,
        offset: i64,
    },
    /// `(a, b)`: the results or arguments of a call.
    List(Vec<Operand<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name<'a> {
    pub name: &'a str,
    /// The `x` of `%tid.x`, or the `b0` of `%r1.b0`.
    pub selector: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    /// A register or variable; `None` for an absolute address.
    pub base: Option<&'a str>,
    pub offset: i64,
    /// The `unified` of `[a].unified`.
    pub suffix: Option<&'a str>,
}

/// `.loc`: where in the source the instructions after it come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loc<'a> {
    pub position: SourcePosition,
    pub inlined: Option<Inlined<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourcePosition {
    /// The index of a `.file`.
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// `function_name label+offset, inlined_at file line column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inlined<'a> {
    /// A label in the `.debug_str` section, or that section's own name with its dot.
    pub function_name: &'a str,
    pub offset: i64,
    pub at: SourcePosition,
}

/// `.file index "name", timestamp, size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File<'a> {
    pub index: u32,
    /// The file's name as written. [`File::path`] undoes its escapes.
    pub name: &'a str,
    pub timestamp: Option<u64>,
    pub size: Option<u64>,
}

impl File<'_> {
    /// The file's path. Compilers write each byte outside ASCII as `\ooo`, and double a backslash.
    pub fn path(&self) -> String {
        let mut path = Vec::with_capacity(self.name.len());
        let mut rest = self.name.as_bytes();
        loop {
            let (byte, tail) = match rest {
                [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                    ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), tail)
                }
                [b'\\', b'\\', tail @ ..] => (b'\\', tail),
                [byte, tail @ ..] => (*byte, tail),
                [] => return String::from_utf8_lossy(&path).into_owned(),
            };
            path.push(byte);
            rest = tail;
        }
    }
}

/// `.section .debug_info { ... }`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section<'a> {
    /// The section's name with its dot, as other sections and `.loc` refer to it.
    pub name: &'a str,
    pub entries: Vec<SectionEntry<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionEntry<'a> {
    Label(&'a str),
    /// One value of 8, 16, 32 or 64 bits: `.b8 1, 2` gives two entries.
    Data {
        bits: u8,
        value: SectionValue<'a>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionValue<'a> {
    Integer(i64),
    /// A label, variable or section (with its dot), plus an offset.
    Address(&'a str, i64),
    /// `first-second`
    Difference(&'a str, &'a str),
}
