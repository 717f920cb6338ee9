//! The names at the top level of a module, each of which is checked when it is first used, and the rules for a
//! module as a whole (manual, 11.6).

use std::sync::{Arc, OnceLock};

use ptx::ast::{self, ItemKind, Linkage, SectionEntry, SectionValue, Span, StateSpace};
use ptx::{Index, Symbol, SymbolKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::body::Body;
use crate::initializer::{self, Referent};
use crate::scope::{Entity, split_number};
use crate::signature::{Prototype, total_bytes};
use crate::target::Target;
use crate::variable::{Place, Variable};
use crate::{Problem, ProblemKind, Result, ensure, special};

const MAX_CONSTANT_BYTES: u64 = 64 << 10;

/// All the declarations of one name, and what they come to.
#[derive(Default)]
struct Name {
    /// Positions in the index, in the order of the text.
    symbols: Vec<u32>,
    entity: OnceLock<Result<Entity>>,
}

/// What is known of one module. Its methods take the text and the index that it was made from.
pub struct Verifier {
    target: Target,
    names: FxHashMap<Box<str>, Name>,
    /// The prefixes of `name<N>`.
    ranges: FxHashMap<Box<str>, Name>,
    constant_bytes: u64,
    has_abi: OnceLock<bool>,
}

/// A verifier with its module.
#[derive(Clone, Copy)]
pub(crate) struct Module<'m> {
    verifier: &'m Verifier,
    text: &'m str,
    index: &'m Index,
}

impl Verifier {
    /// Checks the header, and the size of the module's constants.
    pub fn new(text: &str, index: &Index) -> Result<Self> {
        let (target, names, ranges) = (Target::of(text, index)?, FxHashMap::default(), FxHashMap::default());
        let mut verifier = Self { target, names, ranges, constant_bytes: 0, has_abi: OnceLock::new() };
        for (position, symbol) in (0..).zip(&index.symbols) {
            let names = match symbol.kind {
                SymbolKind::Entry | SymbolKind::Func | SymbolKind::Variable(_) => &mut verifier.names,
                SymbolKind::VariableRange(..) => &mut verifier.ranges,
                _ => continue,
            };
            names.entry(symbol.name.of(text).into()).or_default().symbols.push(position);
        }
        verifier.constant_bytes = Module { verifier: &verifier, text, index }.constant_bytes()?;
        Ok(verifier)
    }

    /// Checks a function's definition, and the declarations of the names that it uses.
    pub fn function(&self, text: &str, index: &Index, function: &ast::Function<'_>, at: Span) -> Result {
        let body = Module { verifier: self, text, index }.function(function, at)?;
        body.deferred.map_or(Ok(()), Err)
    }

    /// Checks all of the module, and gives only problems of the kind [`ProblemKind::Invalid`].
    ///
    /// Returns the declarations that another module must define if there is to be a program.
    pub fn module(&self, text: &str, index: &Index) -> Result<Vec<Symbol>> {
        let module = Module { verifier: self, text, index };
        let (mut constant_bytes, mut files, mut used) =
            (self.constant_bytes, FxHashSet::default(), FxHashSet::default());
        for symbols in index.symbols.chunk_by(|a, b| a.item == b.item) {
            let (item, at) = (ptx::parse_item(text, symbols[0].item)?, symbols[0].name.start);
            let checked = match &item.kind {
                ItemKind::Function(function) => module.function(function, symbols[0].name).and_then(|body| {
                    used.extend(body.used);
                    constant_bytes = total_bytes(constant_bytes, &body.constants);
                    check_constant_bytes(constant_bytes, at)
                }),
                ItemKind::Variables(variables) => {
                    symbols.iter().zip(variables).try_for_each(|(symbol, variable)| {
                        variable.initializer.iter().for_each(|all| collect_names(all, &mut used));
                        module.entity(module.name_of(symbol)).map(drop)
                    })
                }
                ItemKind::Alias { name, target } => module.alias(name, target, at),
                ItemKind::File(file) if !files.insert(file.index) => {
                    Err(Problem::new(at, format!("two files have the index {}", file.index)))
                }
                ItemKind::Section(section) => check_section(section, &self.target, at),
                _ => Ok(()),
            };
            checked.or_else(
                |problem| if problem.kind == ProblemKind::Invalid { Err(problem) } else { Ok(()) },
            )?;
        }
        Ok(module.undefined(&used))
    }
}

impl<'m> Module<'m> {
    pub(crate) fn target(&self) -> &'m Target {
        &self.verifier.target
    }

    fn symbols(&self, name: &'m Name) -> impl Iterator<Item = &'m Symbol> + use<'m> {
        let index = self.index;
        name.symbols.iter().map(move |&position| &index.symbols[position as usize])
    }

    fn first(&self, name: &Name) -> &'m Symbol {
        &self.index.symbols[name.symbols[0] as usize]
    }

    fn name_of(&self, symbol: &Symbol) -> &'m Name {
        let is_range = matches!(symbol.kind, SymbolKind::VariableRange(..));
        let names = if is_range { &self.verifier.ranges } else { &self.verifier.names };
        &names[symbol.name.of(self.text)]
    }

    fn in_range(&self, name: &str) -> Option<&'m Name> {
        let (prefix, number) = split_number(name)?;
        let has = |range: &&Name| matches!(self.first(range).kind, SymbolKind::VariableRange(_, count) if number < count);
        self.verifier.ranges.get(prefix).filter(has)
    }

    /// A name that is declared before an offset of the text.
    fn find(&self, name: &str, at: u32) -> Option<&'m Name> {
        let found = self.verifier.names.get(name).or_else(|| self.in_range(name));
        found.filter(|found| self.first(found).name.start <= at)
    }

    pub(crate) fn lookup(&self, name: &str, at: u32) -> Result<Option<&'m Entity>> {
        self.find(name, at).map(|name| self.entity(name)).transpose()
    }

    pub(crate) fn referent(&self, name: &str, at: u32) -> Option<Referent> {
        Some(match self.first(self.find(name, at)?).kind {
            SymbolKind::Variable(space) | SymbolKind::VariableRange(space, _) => Referent::Variable(space),
            _ => Referent::Function,
        })
    }

    fn entity(&self, name: &'m Name) -> Result<&'m Entity> {
        name.entity.get_or_init(|| self.reconcile(name)).as_ref().map_err(Problem::clone)
    }

    /// Checks each declaration of a name, and that it agrees with the first.
    fn reconcile(&self, name: &'m Name) -> Result<Entity> {
        let first = self.first(name);
        let (mut entity, mut is_defined) = (self.declaration(first)?, first.is_definition);
        let spelled = first.name.of(self.text);
        ensure!(special::lookup(spelled).is_none(), first.name.start, "`{spelled}` is a special register");
        let is_in_range =
            !matches!(first.kind, SymbolKind::VariableRange(..)) && self.in_range(spelled).is_some();
        ensure!(!is_in_range, first.name.start, "`{spelled}` is defined twice");
        for symbol in self.symbols(name).skip(1) {
            let (at, later) = (symbol.name.start, self.declaration(symbol)?);
            ensure!(!(is_defined && symbol.is_definition), at, "`{spelled}` is defined twice");
            let agrees = match (&entity, &later) {
                (Entity::Variable(a), Entity::Variable(b)) => {
                    a.agrees_with(b) && ![first.linkage, symbol.linkage].contains(&Linkage::Internal)
                }
                (Entity::Function(a), Entity::Function(b)) => {
                    ensure!(!is_defined, at, "`{spelled}` is declared again after its definition");
                    let inherits = symbol.linkage == Linkage::Internal && first.linkage != Linkage::Extern;
                    a.agrees_with(b) && (symbol.linkage == first.linkage || inherits)
                }
                _ => false,
            };
            ensure!(agrees, at, "this declaration of `{spelled}` does not agree with the first");
            if symbol.is_definition {
                (entity, is_defined) = (later, true);
            }
        }
        Ok(entity)
    }

    fn declaration(&self, symbol: &Symbol) -> Result<Entity> {
        let (at, target) = (symbol.name.start, self.target());
        let is_function = matches!(symbol.kind, SymbolKind::Entry | SymbolKind::Func);
        let parse = if is_function { ptx::parse_head } else { ptx::parse_variable };
        match parse(self.text, symbol)?.kind {
            ItemKind::Function(function) => {
                let is_defined_elsewhere = symbol.is_definition && symbol.linkage == Linkage::Extern;
                ensure!(
                    !is_defined_elsewhere,
                    at,
                    "the `.extern` function `{}` cannot have a body",
                    function.name
                );
                Ok(Entity::Function(Arc::new(Prototype::of_function(&function, at, target)?)))
            }
            ItemKind::Variables(declared) if declared.len() == 1 => {
                let variable = Variable::of(&declared[0], Place::Module, target)?;
                let is_private = matches!(variable.space, StateSpace::Reg | StateSpace::Local);
                ensure!(
                    !is_private || target.version.major < 3,
                    at,
                    "only a function can declare registers and local memory"
                );
                initializer::check(&declared[0], &variable, target, &mut |name| self.referent(name, at))?;
                Ok(Entity::Variable(variable))
            }
            _ => Err(Problem::new(at, "expected a function or a variable")),
        }
    }

    /// Whether calls follow the ABI. ptxas does without it for old versions, and if a function has several results.
    pub(crate) fn has_abi(&self) -> bool {
        *self.verifier.has_abi.get_or_init(|| {
            let functions = self.index.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Func);
            let mut heads = functions.filter_map(|symbol| ptx::parse_head(self.text, symbol).ok());
            self.target().version.major >= 2
                && !heads
                    .any(|head| matches!(head.kind, ItemKind::Function(f) if f.signature.returns.len() > 1))
        })
    }

    /// The functions that the initialiser of an array names, if it has one.
    pub(crate) fn table_of_functions(&self, name: &str, at: u32) -> Option<Vec<Arc<Prototype>>> {
        let definition = self.symbols(self.find(name, at)?).find(|symbol| symbol.is_definition)?;
        let ItemKind::Variables(declared) = ptx::parse_variable(self.text, definition).ok()?.kind else {
            return None;
        };
        let mut names = FxHashSet::default();
        collect_names(declared.first()?.initializer.as_ref()?, &mut names);
        let function = |name| match self.lookup(name, at) {
            Ok(Some(Entity::Function(prototype))) => Some(Arc::clone(prototype)),
            _ => None,
        };
        Some(names.into_iter().filter_map(function).collect())
    }

    fn function<'a>(self, function: &ast::Function<'a>, name: Span) -> Result<crate::body::Summary<'a>> {
        let within = |problem| Problem { function: Some(function.name.into()), ..problem };
        let Some(Entity::Function(prototype)) = self.lookup(function.name, name.start).map_err(within)?
        else {
            return Err(Problem::new(name.start, format!("`{}` is no function", function.name)));
        };
        // Version 1 declares a kernel's parameters in its body, and differs in other ways that the tables leave out.
        let is_legacy = self.target().version.major < 2;
        let checked = Body::check(self, function, prototype).map_err(within);
        checked.map_err(|problem| if is_legacy { problem.of_kind(ProblemKind::Unknown) } else { problem })
    }

    fn alias(&self, name: &str, target: &str, at: u32) -> Result {
        self.target().require("6.3/30", at, "`.alias`")?;
        let function = |name: &str| match self.find(name, at).map(|found| Ok((found, self.entity(found)?))) {
            Some(Ok((found, Entity::Function(prototype)))) if prototype.kind == ast::FunctionKind::Func => {
                Ok((self.symbols(found).find(|symbol| symbol.is_definition), prototype))
            }
            Some(Err(problem)) => Err(problem),
            _ => Err(Problem::new(at, format!("`{name}` is not declared as a device function"))),
        };
        let ((own_definition, ours), (definition, theirs)) = (function(name)?, function(target)?);
        ensure!(own_definition.is_none(), at, "`{name}` is defined twice");
        let is_strong = definition.is_some_and(|symbol| symbol.linkage != Linkage::Weak);
        ensure!(is_strong, at, "an alias needs a function that this module defines, and that is not `.weak`");
        ensure!(ours.agrees_with(theirs), at, "`{name}` and `{target}` have different parameters");
        Ok(())
    }

    fn constant_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        for symbol in &self.index.symbols {
            let count = match symbol.kind {
                SymbolKind::Variable(StateSpace::Const) => 1,
                SymbolKind::VariableRange(StateSpace::Const, count) => count,
                _ => continue,
            };
            let name = self.name_of(symbol);
            if let (Ok(Entity::Variable(variable)), true) = (self.entity(name), self.first(name) == symbol) {
                bytes = total_bytes(bytes, std::iter::repeat_n(variable, count.min(1 << 17) as usize));
                check_constant_bytes(bytes, symbol.name.start)?;
            }
        }
        Ok(bytes)
    }

    /// ptxas gives memory to an `.extern` variable that has a size, and forgets an `.extern` function that is unused.
    fn undefined(&self, used: &FxHashSet<&str>) -> Vec<Symbol> {
        let aliases = self.index.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Alias);
        let aliases: FxHashSet<_> = aliases.map(|symbol| symbol.name.of(self.text)).collect();
        let is_missing = |(spelled, name): &(&str, &'m Name)| {
            let is_needed = match self.entity(name) {
                Ok(Entity::Variable(variable)) => variable.bytes == 0 && variable.space != StateSpace::Shared,
                _ => self.first(name).linkage != Linkage::Extern || used.contains(spelled),
            };
            is_needed && !aliases.contains(spelled) && !self.symbols(name).any(|symbol| symbol.is_definition)
        };
        let mut missing: Vec<_> = self
            .verifier
            .names
            .iter()
            .map(|(spelled, name)| (&**spelled, name))
            .filter(is_missing)
            .map(|name| *self.first(name.1))
            .collect();
        missing.sort_unstable_by_key(|symbol| symbol.name.start);
        missing
    }
}

fn check_constant_bytes(bytes: u64, at: u32) -> Result {
    ensure!(
        bytes <= MAX_CONSTANT_BYTES,
        at,
        "the module has over {MAX_CONSTANT_BYTES} bytes of constant memory"
    );
    Ok(())
}

fn collect_names<'a>(initializer: &ast::Initializer<'a>, names: &mut FxHashSet<&'a str>) {
    match initializer {
        ast::Initializer::Address(address) => _ = names.insert(address.name),
        ast::Initializer::List(list) => list.iter().for_each(|inner| collect_names(inner, names)),
        _ => {}
    }
}

fn check_section(section: &ast::Section<'_>, target: &Target, at: u32) -> Result {
    section.entries.iter().try_for_each(|entry| match *entry {
        SectionEntry::Label(_) => target.require("7.2", at, "a label in a section"),
        SectionEntry::Data { value: SectionValue::Difference(..), .. } => {
            target.require("7.5", at, "a difference of labels")
        }
        SectionEntry::Data { bits: bits @ ..64, value: SectionValue::Integer(value) } => {
            ensure!(
                (-1 << (bits - 1)..1 << bits).contains(&value),
                at,
                "{value} does not fit in {bits} bits"
            );
            Ok(())
        }
        SectionEntry::Data { .. } => Ok(()),
    })
}
