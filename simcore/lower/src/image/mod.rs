//! Links PTX units by name (manual, 11.6). Nothing here depends on a device.

mod overrides;
mod ranges;
mod references;
mod unit;

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use ir::CODE_WINDOW;
use ptx::ast::{ItemKind, Linkage, StateSpace};
use ptx::{Symbol, SymbolKind};
use rustc_hash::FxHashMap;
pub use unit::Unit;
use unit::{CODE_STRIDE, NEXT_CODE, defined_twice};

use crate::builtins::is_builtin;
use crate::{LoadError, LoadErrorKind};

/// These are the prefixes of the further functions that ptxas leaves to the driver.
const SYSTEM_CALLS: [&str; 3] = ["vfprintf", "__profile", "cnp"];

/// How many `.alias` directives are followed from one name.
const MAX_ALIASES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId {
    pub unit: u32,
    pub(crate) index: u32,
}

fn is_undefined(units: &[Unit], name: &str) -> bool {
    let symbols =
        || units.iter().filter_map(|unit| Some(&unit.index.symbols[*unit.names.get(name)? as usize]));
    symbols().next().is_some() && !symbols().any(|symbol| symbol.is_definition)
}

/// Linked PTX units.
pub struct Image {
    pub units: Vec<Unit>,
    /// The definitions that other units can name. It is empty if there is only one unit.
    exported: FxHashMap<Box<str>, SymbolId>,
    /// How many of the units are the program's own. The rest are overrides.
    pub own_units: u32,
    /// This maps a replaced kernel to its override, and an override's names to the program's.
    redirects: FxHashMap<SymbolId, SymbolId>,
    address_taken: OnceLock<Vec<SymbolId>>,
}

impl Image {
    pub fn link(units: Vec<String>) -> Result<Self, LoadError> {
        let mut units = units.into_iter().map(Unit::new).collect::<Result<Vec<_>, _>>()?;
        if ["cudaCGGetIntrinsicHandle", "cudaCGSynchronize"].iter().any(|name| is_undefined(&units, name)) {
            units.push(Unit::new(include_str!("grid_group.ptx").into())?);
        }
        let mut image = Self {
            own_units: units.len() as u32,
            redirects: FxHashMap::default(),
            units,
            exported: FxHashMap::default(),
            address_taken: OnceLock::new(),
        };
        if image.units.len() > 1 {
            image.exported = image.export()?;
        }
        Ok(image)
    }

    fn export(&self) -> Result<FxHashMap<Box<str>, SymbolId>, LoadError> {
        let mut exported = FxHashMap::default();
        for (id, symbol) in self.symbols() {
            let named = self.units[id.unit as usize].names.get(self.name(id)) == Some(&id.index);
            let is_exported_alias = symbol.kind == SymbolKind::Alias;
            if !named || !is_exported_alias && (!symbol.is_definition || symbol.linkage == Linkage::Internal)
            {
                continue;
            }
            let chosen = exported.entry(self.name(id).into()).or_insert(id);
            if *chosen != id && symbol.linkage == Linkage::Visible {
                if self.symbol(*chosen).linkage == Linkage::Visible {
                    return Err(defined_twice(self.text(id), symbol));
                }
                *chosen = id;
            }
        }
        Ok(exported)
    }

    /// Refuses an image that nothing will be linked to, if it needs what neither it nor the driver defines.
    pub fn check_complete(&self) -> Result<(), LoadError> {
        for (number, unit) in (0..).zip(&self.units) {
            for symbol in &unit.undefined {
                let name = symbol.name.of(&unit.text);
                let is_defined = self.resolve(number, name).is_some_and(|id| self.symbol(id).is_definition);
                if !is_defined
                    && !is_builtin(name)
                    && !SYSTEM_CALLS.iter().any(|prefix| name.starts_with(prefix))
                {
                    let message = format!("`{name}` is declared and never defined");
                    return Err(LoadError::at(
                        LoadErrorKind::Invalid,
                        &unit.text,
                        symbol.name.start,
                        message,
                    ));
                }
            }
        }
        Ok(())
    }

    /// Returns the highest `.target` among the units: 80 for `sm_80`, and its suffix (`a` or `f`), if any.
    pub fn target(&self) -> (u32, Option<char>) {
        self.units.iter().map(Unit::target).max().unwrap_or_default()
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let kernels = self.symbols().filter(|(_, symbol)| symbol.kind == SymbolKind::Entry);
        kernels.filter(|&(id, _)| self.find_kernel(self.name(id)) == Some(id)).map(|(id, _)| self.name(id))
    }

    /// Returns the units' texts.
    pub fn into_texts(self) -> Vec<String> {
        self.units.into_iter().map(|unit| unit.text).collect()
    }

    pub fn has_kernel(&self, name: &str) -> bool {
        self.find_kernel(name).is_some()
    }

    fn symbols(&self) -> impl Iterator<Item = (SymbolId, &Symbol)> {
        (0..).zip(&self.units).flat_map(|(unit, contents)| {
            (0..).zip(&contents.index.symbols).map(move |(index, symbol)| (SymbolId { unit, index }, symbol))
        })
    }

    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        &self.units[id.unit as usize].index.symbols[id.index as usize]
    }

    /// Returns the text of the symbol's unit.
    pub fn text(&self, id: SymbolId) -> &str {
        &self.units[id.unit as usize].text
    }

    pub fn name(&self, id: SymbolId) -> &str {
        self.symbol(id).name.of(self.text(id))
    }

    pub fn parse(&self, id: SymbolId) -> Result<ItemKind<'_>, LoadError> {
        Ok(ptx::parse_item(self.text(id), self.symbol(id).item)?.kind)
    }

    /// Returns the declaration of a variable.
    pub fn parse_variable(&self, id: SymbolId) -> Result<ptx::ast::Variable<'_>, LoadError> {
        let found = match ptx::parse_variable(self.text(id), self.symbol(id))?.kind {
            ItemKind::Variables(mut variables) => variables.pop(),
            _ => None,
        };
        found.ok_or_else(|| self.error(LoadErrorKind::Invalid, id, "expected a variable"))
    }

    pub fn error(&self, kind: LoadErrorKind, id: SymbolId, message: impl Into<String>) -> LoadError {
        LoadError::at(kind, self.text(id), self.symbol(id).name.start, message)
    }

    /// Finds a definition as the host asks for it, private ones included.
    pub fn find(&self, name: &str, wanted: impl Fn(SymbolKind) -> bool) -> Option<SymbolId> {
        let mut candidates = (0..self.own_units).filter_map(|unit| self.resolve(unit, name));
        candidates.find(|&id| self.symbol(id).is_definition && wanted(self.symbol(id).kind))
    }

    /// Finds a variable as the host asks for it. One that is `.extern`, and that nothing defines, is the module's own.
    pub fn find_variable(&self, name: &str) -> Option<SymbolId> {
        let wanted = |kind| matches!(kind, SymbolKind::Variable(StateSpace::Global | StateSpace::Const));
        let mut declared = (0..self.own_units).filter_map(|unit| self.resolve(unit, name));
        self.find(name, wanted).or_else(|| declared.find(|&id| wanted(self.symbol(id).kind)))
    }

    pub fn find_kernel(&self, name: &str) -> Option<SymbolId> {
        self.find(name, |kind| kind == SymbolKind::Entry)
    }

    /// Returns what a name means in a unit: a definition if there is one, else its declaration.
    pub fn resolve<'a>(&'a self, mut unit: u32, mut name: &'a str) -> Option<SymbolId> {
        for _ in 0..MAX_ALIASES {
            let local = self.units[unit as usize].names.get(name).map(|&index| SymbolId { unit, index });
            let private = local.filter(|&id| {
                let symbol = self.symbol(id);
                unit >= self.own_units
                    || symbol.kind == SymbolKind::Alias
                    || symbol.is_definition && symbol.linkage == Linkage::Internal
            });
            let id = private.or(self.exported.get(name).copied()).or(local)?;
            if self.symbol(id).kind != SymbolKind::Alias {
                return Some(self.redirects.get(&id).copied().unwrap_or(id));
            }
            let Ok(ItemKind::Alias { target, .. }) = self.parse(id) else { return None };
            (unit, name) = (id.unit, target);
        }
        None
    }

    pub fn file_path(&self, unit: u32, number: u32) -> Option<String> {
        super::lines::file_path(&self.units[unit as usize], number)
    }

    pub fn first_code_address(&self) -> u64 {
        self.code_address(SymbolId { unit: 0, index: 0 })
    }

    /// Makes the next image's functions start where those of a recorded one did, for a replay.
    pub fn place_next(first_code_address: u64) {
        NEXT_CODE.store(first_code_address as u32, Ordering::Relaxed);
    }

    pub fn code_address(&self, id: SymbolId) -> u64 {
        let first = self.units[id.unit as usize].first_code;
        CODE_WINDOW + u64::from(first.wrapping_add(id.index.wrapping_mul(CODE_STRIDE)))
    }

    /// Returns the kernel whose [`Self::code_address`] this is.
    pub fn kernel_at(&self, address: u64) -> Option<SymbolId> {
        (0..).zip(&self.units).find_map(|(unit, contents)| {
            let id =
                SymbolId { unit, index: (address as u32).wrapping_sub(contents.first_code) / CODE_STRIDE };
            let symbol = contents.index.symbols.get(id.index as usize)?;
            (symbol.kind == SymbolKind::Entry && self.code_address(id) == address).then_some(id)
        })
    }
}
