//! Puts the kernels of another PTX text in place of an image's own.

use ir::demangle;
use ptx::SymbolKind;
use ptx::ast::{ItemKind, StateSpace};

use super::Unit;
use crate::{Image, LoadError, LoadErrorKind, Shape, SymbolId};

impl Image {
    /// Adds a unit whose kernels replace those of the same name.
    ///
    /// What the unit only declares is the image's own, private or not. So are its global and constant variables,
    /// even where it defines them, since an edited copy of a module must see what the host writes.
    pub fn with_override(mut self, text: String) -> Result<Self, LoadError> {
        let unit = self.units.len() as u32;
        self.units.push(Unit::new(text)?);
        let mut ids: Vec<_> =
            self.units[unit as usize].names.values().map(|&index| SymbolId { unit, index }).collect();
        ids.sort_unstable();
        // Under `-rdc`, a private name means what it does in the unit of the kernel that is replaced.
        let replaced = |&id: &SymbolId| self.find_kernel(self.name(id));
        let home = ids.iter().find_map(replaced).map_or(0, |kernel| kernel.unit);
        for id in ids {
            let (symbol, name) = (*self.symbol(id), self.name(id));
            let is_alike = |kind| kind == symbol.kind;
            let at_home = self
                .resolve(home, name)
                .filter(|&own| self.symbol(own).is_definition && is_alike(self.symbol(own).kind));
            let Some(own) = at_home.or_else(|| self.find(name, is_alike)) else { continue };
            let (from, to) = match symbol.kind {
                SymbolKind::Entry if symbol.is_definition => {
                    self.check_parameters(id, own)?;
                    (own, id)
                }
                SymbolKind::Variable(StateSpace::Global | StateSpace::Const) if !is_literal(name) => {
                    self.check_size(id, own)?;
                    (id, own)
                }
                _ if !symbol.is_definition => (id, own),
                _ => continue,
            };
            self.redirects.insert(from, to);
        }
        Ok(self)
    }

    /// Returns each parameter's offset and size.
    fn parameters(&self, kernel: SymbolId) -> Result<Vec<(u64, u64)>, LoadError> {
        let ItemKind::Function(function) = self.parse(kernel)? else { return Ok(Vec::new()) };
        let mut end = 0_u64;
        let place = |parameter| {
            let shape = Shape::of(self.text(kernel), parameter)?;
            let offset = end.next_multiple_of(shape.align.max(1).into());
            end = offset + shape.bytes;
            Ok((offset, shape.bytes))
        };
        function.signature.params.iter().map(place).collect()
    }

    fn check_parameters(&self, new: SymbolId, own: SymbolId) -> Result<(), LoadError> {
        let (given, wanted) = (self.parameters(new)?, self.parameters(own)?);
        if given == wanted {
            return Ok(());
        }
        let list = |parameters: &[(u64, u64)]| {
            let each = parameters.iter().map(|(offset, bytes)| format!("{bytes} bytes at {offset}"));
            each.collect::<Vec<_>>().join(", ")
        };
        let message = format!(
            "the parameters of {} are ({}) here, and ({}) in the program",
            demangle(self.name(new)),
            list(&given),
            list(&wanted)
        );
        Err(self.error(LoadErrorKind::Invalid, new, message))
    }

    /// Checks that two variables have one size, though a declaration may leave an array's size open.
    fn check_size(&self, new: SymbolId, own: SymbolId) -> Result<(), LoadError> {
        let bytes = |id| Shape::of(self.text(id), &self.parse_variable(id)?).map(|shape| shape.bytes);
        let (given, wanted) = (bytes(new)?, bytes(own)?);
        if given == wanted || given == 0 {
            return Ok(());
        }
        let message = format!("`{}` has {given} bytes here, and {wanted} in the program", self.name(new));
        Err(self.error(LoadErrorKind::Invalid, new, message))
    }
}

/// Returns whether a compiler made up the name. Strings and constant tables are numbered from 0 in every unit, so equal
/// names mean nothing.
fn is_literal(name: &str) -> bool {
    name.contains('$') || name.starts_with("__unnamed_")
}
