//! Writes the tree as PTX that ptxas accepts.

use std::fmt::{Display, Formatter, Result};

use crate::ast::*;

/// Displays a slice's elements with commas between them.
struct Commas<'a, T>(&'a [T]);

impl<T: Display> Display for Commas<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        separated(f, self.0, ", ", |f, element| element.fmt(f))
    }
}

fn separated<T>(
    f: &mut Formatter,
    list: &[T],
    separator: &str,
    each: impl Fn(&mut Formatter, &T) -> Result,
) -> Result {
    for (position, element) in list.iter().enumerate() {
        if position > 0 {
            f.write_str(separator)?;
        }
        each(f, element)?;
    }
    Ok(())
}

/// `+offset`, or nothing for zero. A negative one is `+-4`, since ptxas refuses `-4` there.
struct Plus(i64);

impl Display for Plus {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if self.0 == 0 { Ok(()) } else { write!(f, "+{}", self.0) }
    }
}

/// A value between two pieces of text, or nothing at all.
struct Optional<T>(&'static str, Option<T>, &'static str);

impl<T: Display> Display for Optional<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, "{}{value}{}", self.0, self.2))
    }
}

impl Display for Module<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "{}", self.header)?;
        self.items.iter().try_for_each(|item| writeln!(f, "{item}"))
    }
}

impl Display for Header {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, ".version {}\n.target {}", self.version, Commas(&self.targets))?;
        Optional(".address_size ", self.address_size, "\n").fmt(f)
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl Display for Item<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.kind {
            ItemKind::Function(function) => function.fmt(f),
            ItemKind::Variables(variables) => declaration(f, variables),
            ItemKind::Alias { name, target } => write!(f, ".alias {name}, {target};"),
            ItemKind::File(File { index, name, timestamp, size }) => {
                let (timestamp, size) = (Optional(", ", *timestamp, ""), Optional(", ", *size, ""));
                write!(f, ".file {index} \"{name}\"{timestamp}{size}")
            }
            ItemKind::Section(section) => section.fmt(f),
            ItemKind::Pragma(strings) => pragma(f, strings),
            ItemKind::Dwarf(line) => write!(f, "@@DWARF {line}"),
        }
    }
}

fn pragma(f: &mut Formatter, strings: &[&str]) -> Result {
    f.write_str(".pragma ")?;
    separated(f, strings, ", ", |f, string| write!(f, "\"{string}\""))?;
    f.write_str(";")
}

fn linkage(f: &mut Formatter, linkage: Linkage) -> Result {
    f.write_str(match linkage {
        Linkage::Internal => "",
        Linkage::Extern => ".extern ",
        Linkage::Visible => ".visible ",
        Linkage::Weak => ".weak ",
        Linkage::Common => ".common ",
    })
}

impl Display for StateSpace {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Reg => ".reg",
            Self::Sreg => ".sreg",
            Self::Const => ".const",
            Self::Global => ".global",
            Self::Local => ".local",
            Self::Param => ".param",
            Self::Shared => ".shared",
            Self::Tex => ".tex",
        })
    }
}

impl Display for Function<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        linkage(f, self.linkage)?;
        f.write_str(if self.kind == FunctionKind::Entry { ".entry" } else { ".func" })?;
        attributes(f, &self.attributes)?;
        signature(f, self.name, &self.signature)?;
        match &self.body {
            Some(body) => {
                f.write_str("\n")?;
                block(f, body, 0)
            }
            None => f.write_str(";"),
        }
    }
}

fn signature(f: &mut Formatter, name: &str, signature: &Signature) -> Result {
    if !signature.returns.is_empty() {
        write!(f, " ({})", Commas(&signature.returns))?;
    }
    write!(f, " {name}({})", Commas(&signature.params))?;
    for Directive { name, arguments, .. } in &signature.directives {
        write!(f, " .{name}")?;
        if !arguments.is_empty() {
            write!(f, " {}", Commas(arguments))?;
        }
        if *name == "pragma" {
            f.write_str(";")?;
        }
    }
    Ok(())
}

fn attributes(f: &mut Formatter, attributes: &[Directive]) -> Result {
    if attributes.is_empty() {
        return Ok(());
    }
    f.write_str(" .attribute(")?;
    separated(f, attributes, ", ", |f, Directive { name, arguments, .. }| {
        write!(f, ".{name}{}", Optional("(", (!arguments.is_empty()).then_some(Commas(arguments)), ")"))
    })?;
    f.write_str(")")
}

impl Display for Argument<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::String(string) => write!(f, "\"{string}\""),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// The variables of one declaration, which share their specifiers.
fn declaration(f: &mut Formatter, variables: &[Variable]) -> Result {
    let Some((first, rest)) = variables.split_first() else { return Ok(()) };
    first.fmt(f)?;
    for variable in rest {
        f.write_str(", ")?;
        declarator(f, variable)?;
    }
    f.write_str(";")
}

impl Display for Variable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        linkage(f, self.linkage)?;
        self.space.fmt(f)?;
        attributes(f, &self.attributes)?;
        write!(
            f,
            "{}{} .{} ",
            Optional(" .align ", self.align, ""),
            Optional(" .v", self.vector, ""),
            self.ty
        )?;
        if let Some(Pointer { space, align }) = self.pointer {
            write!(f, ".ptr {}{}", Optional("", space, " "), Optional(".align ", align, " "))?;
        }
        declarator(f, self)
    }
}

fn declarator(f: &mut Formatter, variable: &Variable) -> Result {
    write!(f, "{}{}", variable.name, Optional("<", variable.count, ">"))?;
    for &size in &variable.dimensions {
        write!(f, "[{}]", Optional("", size, ""))?;
    }
    Optional(" = ", variable.initializer.as_ref(), "").fmt(f)
}

impl Display for Initializer<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Constant(value) => value.fmt(f),
            Self::Address(address) => address.fmt(f),
            Self::List(list) => write!(f, "{{{}}}", Commas(list)),
            Self::Fields(fields) => {
                f.write_str("{")?;
                separated(f, fields, ", ", |f, (name, value)| write!(f, "{name} = {value}"))?;
                f.write_str("}")
            }
        }
    }
}

impl Display for SymbolAddress<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self { name, offset, generic, byte } = *self;
        match byte {
            Some(byte) => write!(f, "0xFF{}({})", "00".repeat(byte.into()), Self { byte: None, ..*self }),
            None if generic => write!(f, "generic({name}){}", Plus(offset)),
            None => write!(f, "{name}{}", Plus(offset)),
        }
    }
}

impl Display for Constant {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            // Its magnitude alone would be read as unsigned.
            Self::Signed(i64::MIN) => write!(f, "-{}-1", i64::MAX),
            Self::Signed(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}U"),
            Self::F32(bits) => write!(f, "0f{bits:08X}"),
            Self::F64(value) => write!(f, "0d{:016X}", value.to_bits()),
        }
    }
}

fn block(f: &mut Formatter, statements: &[Statement], depth: usize) -> Result {
    let indent = "\t".repeat(depth);
    f.write_str("{\n")?;
    for one in statements {
        f.write_str(&indent)?;
        if !matches!(one.kind, StatementKind::Label(_)) {
            f.write_str("\t")?;
        }
        statement(f, one, depth + 1)?;
        f.write_str("\n")?;
    }
    write!(f, "{indent}}}")
}

fn statement(f: &mut Formatter, statement: &Statement, depth: usize) -> Result {
    match &statement.kind {
        StatementKind::Instruction(instruction) => write!(f, "{instruction};"),
        StatementKind::Label(label) => write!(f, "{label}:"),
        StatementKind::Variables(variables) => declaration(f, variables),
        StatementKind::Block(statements) => block(f, statements, depth),
        StatementKind::Loc(loc) => loc.fmt(f),
        StatementKind::Pragma(strings) => pragma(f, strings),
        StatementKind::BranchTargets { label, targets } => {
            write!(f, "{label}: .branchtargets {};", Commas(targets))
        }
        StatementKind::CallTargets { label, targets } => {
            write!(f, "{label}: .calltargets {};", Commas(targets))
        }
        StatementKind::CallPrototype { label, signature: prototype } => {
            write!(f, "{label}: .callprototype")?;
            signature(f, "_", prototype)?;
            f.write_str(";")
        }
        StatementKind::Function(function) => function.fmt(f),
        StatementKind::Target(targets) => write!(f, ".target {}", Commas(targets)),
        StatementKind::Dwarf(line) => write!(f, "@@DWARF {line}"),
    }
}

impl Display for Statement<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        statement(f, self, 0)
    }
}

impl Display for BranchTarget<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}{}", self.name, Optional("<", self.count, ">"))
    }
}

/// An instruction is displayed without its semicolon.
impl Display for Instruction<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Some(Guard { predicate, negated }) = self.guard {
            write!(f, "@{}{predicate} ", if negated { "!" } else { "" })?;
        }
        f.write_str(self.opcode)?;
        self.modifiers.iter().try_for_each(|modifier| write!(f, ".{modifier}"))?;
        if self.operands.is_empty() { Ok(()) } else { write!(f, " {}", Commas(&self.operands)) }
    }
}

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Constant(value) => value.fmt(f),
            Self::Sink => f.write_str("_"),
            Self::Not(predicate) => write!(f, "!{predicate}"),
            Self::Negated(name) => write!(f, "-{name}"),
            Self::Pair(first, second) => write!(f, "{first}|{second}"),
            Self::Vector(elements) => write!(f, "{{{}}}", Commas(elements)),
            Self::Address(Address { base, offset, suffix }) => {
                indexed(f, *base, *offset)?;
                Optional(".", *suffix, "").fmt(f)
            }
            Self::Tuple(members) => write!(f, "[{}]", Commas(members)),
            Self::Offset { name, offset } => write!(f, "{name}+{offset}"),
            Self::Element { array, register, offset } => {
                f.write_str(array)?;
                indexed(f, *register, *offset)
            }
            Self::List(members) => write!(f, "({})", Commas(members)),
        }
    }
}

fn indexed(f: &mut Formatter, base: Option<&str>, offset: i64) -> Result {
    match base {
        Some(base) => write!(f, "[{base}{}]", Plus(offset)),
        None => write!(f, "[{offset}]"),
    }
}

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}{}", self.name, Optional(".", self.selector, ""))
    }
}

impl Display for Loc<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, ".loc {}", self.position)?;
        self.inlined.map_or(Ok(()), |Inlined { function_name, offset, at }| {
            write!(f, ", function_name {function_name}{}, inlined_at {at}", Plus(offset))
        })
    }
}

impl Display for SourcePosition {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} {} {}", self.file, self.line, self.column)
    }
}

impl Display for Section<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, ".section {}\n{{", self.name)?;
        for entry in &self.entries {
            match entry {
                SectionEntry::Label(label) => writeln!(f, "{label}:")?,
                SectionEntry::Data { bits, value } => writeln!(f, "\t.b{bits} {value}")?,
            }
        }
        f.write_str("}")
    }
}

impl Display for SectionValue<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Integer(value) => value.fmt(f),
            Self::Address(label, offset) => write!(f, "{label}{}", Plus(offset)),
            Self::Difference(first, second) => write!(f, "{first}-{second}"),
        }
    }
}
