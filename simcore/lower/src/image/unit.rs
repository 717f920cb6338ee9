//! Holds one PTX text: its index of names, the code addresses of its functions, and what is checked when it is loaded.

use std::collections::hash_map::Entry;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use ptx::ast::{Function, Instruction, Item, Statement, StatementKind};
use ptx::{Index, Symbol, SymbolKind};
use ptx_verify::{Problem, Target, Verifier};
use rustc_hash::FxHashMap;

use super::ranges;
use crate::{LoadError, LoadErrorKind, isa};

/// Units shorter than this are checked whole when they are loaded. In longer ones, an error shows when its kernel is
/// used.
const EAGER_BYTES: usize = 1 << 20;
/// The distance between the addresses of functions.
pub(super) const CODE_STRIDE: u32 = 16;

/// The code address of the next unit.
pub(super) static NEXT_CODE: AtomicU32 = AtomicU32::new(CODE_STRIDE);

pub struct Unit {
    pub text: String,
    pub index: Index,
    /// The symbol of each name's definition, or else of its first declaration.
    pub(super) names: FxHashMap<Box<str>, u32>,
    /// The code address of the first symbol. No two units of a process share one, so that a function pointer from
    /// another module is never taken for one of this module's.
    pub(super) first_code: u32,
    /// The features that the unit's `.version` and `.target` allow.
    pub features: Target,
    verifier: OnceLock<Result<Verifier, Problem>>,
    /// The declarations that another unit must define, if the unit was checked when it was loaded.
    pub(super) undefined: Vec<Symbol>,
}

impl Unit {
    pub(super) fn new(text: String) -> Result<Self, LoadError> {
        let (text, index) = ranges::index_expanded(text)?;
        let version = index.header.version;
        if version.major > isa::KNOWN_VERSION.major {
            let message = format!(
                "PTX version {version} is newer than the {}.x that cuda-sim knows",
                isa::KNOWN_VERSION.major
            );
            return Err(LoadError::new(LoadErrorKind::Version, message));
        } else if index.header.address_size == Some(32) {
            return Err(LoadError::new(
                LoadErrorKind::Invalid,
                "the PTX has 32-bit addresses; a 64-bit process needs 64",
            ));
        }
        let features = Target::of(&text, &index).map_err(|problem| LoadError::of_problem(&text, &problem))?;
        let mut names = FxHashMap::with_capacity_and_hasher(index.symbols.len(), Default::default());
        for (number, symbol) in (0..).zip(&index.symbols) {
            if !matches!(
                symbol.kind,
                SymbolKind::Entry | SymbolKind::Func | SymbolKind::Variable(_) | SymbolKind::Alias
            ) {
                continue;
            }
            let defines = |symbol: &Symbol| symbol.is_definition || symbol.kind == SymbolKind::Alias;
            match names.entry(symbol.name.of(&text).into()) {
                Entry::Vacant(entry) => _ = entry.insert(number),
                Entry::Occupied(_) if !defines(symbol) => {}
                Entry::Occupied(entry) if defines(&index.symbols[*entry.get() as usize]) => {
                    return Err(defined_twice(&text, symbol));
                }
                Entry::Occupied(mut entry) => _ = entry.insert(number),
            }
        }
        let first_code =
            NEXT_CODE.fetch_add((index.symbols.len() as u32).wrapping_mul(CODE_STRIDE), Ordering::Relaxed);
        let mut unit = Self {
            text,
            index,
            names,
            first_code,
            features,
            verifier: OnceLock::new(),
            undefined: Vec::new(),
        };
        if unit.text.len() < EAGER_BYTES {
            unit.undefined = unit.verify()?;
        }
        Ok(unit)
    }

    fn verifier(&self) -> Result<&Verifier, LoadError> {
        let verifier = self.verifier.get_or_init(|| Verifier::new(&self.text, &self.index));
        verifier.as_ref().map_err(|problem| LoadError::of_problem(&self.text, problem))
    }

    /// Checks the whole text, and returns the declarations that another unit must define.
    fn verify(&self) -> Result<Vec<Symbol>, LoadError> {
        self.verifier()?.module(&self.text, &self.index).map_err(|problem| {
            let error = LoadError::of_problem(&self.text, &problem);
            match &problem.function {
                Some(function) => error.in_kernel(function),
                None => error,
            }
        })
    }

    /// Checks a function that a kernel reaches.
    pub fn verify_function(&self, function: &Function<'_>, symbol: &Symbol) -> Result<(), LoadError> {
        let checked = self.verifier()?.function(&self.text, &self.index, function, symbol.name);
        checked.map_err(|problem| LoadError::of_problem(&self.text, &problem))
    }

    /// Parses the items one by one, so that only one tree is held at a time.
    pub(super) fn items(&self) -> impl Iterator<Item = Result<Item<'_>, ptx::Error>> {
        let items = self.index.symbols.chunk_by(|a, b| a.item == b.item);
        items.map(|symbols| ptx::parse_item(&self.text, symbols[0].item))
    }

    /// Returns the number in `.target sm_90a`, and its suffix.
    pub fn target(&self) -> (u32, Option<char>) {
        let mut targets = self.index.header.targets.iter();
        let name =
            targets.find_map(|name| name.strip_prefix("sm_").or(name.strip_prefix("compute_"))).unwrap_or("");
        let digits = name.trim_end_matches(['a', 'f']);
        (digits.parse().unwrap_or(0), name[digits.len()..].chars().next())
    }
}

pub(super) fn defined_twice(text: &str, symbol: &Symbol) -> LoadError {
    let message = format!("`{}` is defined twice", symbol.name.of(text));
    LoadError::at(LoadErrorKind::Invalid, text, symbol.name.start, message)
}

pub(super) fn for_each_instruction<'a>(
    body: &[Statement<'a>],
    visit: &mut impl FnMut(&Statement<'a>, &Instruction<'a>),
) {
    for statement in body {
        match &statement.kind {
            StatementKind::Instruction(instruction) => visit(statement, instruction),
            StatementKind::Block(inner) => for_each_instruction(inner, visit),
            _ => {}
        }
    }
}
