//! Allocates and initialises a module's `.global` and `.const` variables at their first use.

use std::sync::Arc;

use ir::CONST_WINDOW;
use lower::{Shape, SymbolId, VariableAllocator};
use memory::{Kind, Memory, Owner, Provenance};
use parking_lot::{Mutex, MutexGuard};
use ptx::SymbolKind;
use ptx::ast::{self, StateSpace, SymbolAddress};
use rustc_hash::FxHashMap;

use super::{Image, LoadError, LoadErrorKind, Variable};

/// A variable by its unit and the offset of its declaration, so that those inside functions have a key too.
type Key = (u32, u32);

/// A region that is freed when dropped.
struct Allocation {
    name: Box<str>,
    memory: Arc<Memory>,
    variable: Variable,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.memory.free(self.variable.address);
    }
}

type Table = FxHashMap<Key, Allocation>;

#[derive(Default)]
pub struct Allocations(Mutex<Table>);

pub struct Variables {
    pub image: Arc<Image>,
    pub memory: Arc<Memory>,
    owner: Owner,
    own: Allocations,
}

impl Variables {
    pub fn new(image: Arc<Image>, memory: Arc<Memory>, owner: Owner) -> Self {
        Self { image, memory, owner, own: Allocations::default() }
    }

    /// Returns the names and addresses of the variables that have memory, and that the host can ask for.
    pub fn named(&self) -> Vec<(String, u64)> {
        let (own, managed) = (self.own.0.lock(), self.image.managed.0.lock());
        let named = own.iter().chain(&*managed).filter(|&(&key, known)| {
            let found = self.image.find_variable(&known.name);
            found.is_some_and(|id| key.0 == id.unit && key.1 == self.image.symbol(id).name.start)
        });
        named.map(|(_, known)| (known.name.to_string(), known.variable.address)).collect()
    }
}

impl VariableAllocator for Variables {
    fn of_module(&self, id: SymbolId) -> Result<Variable, LoadError> {
        let mut loading = Loading::new(self);
        let variable = loading.symbol(id)?;
        loading.finish().map(|()| variable)
    }

    fn of_function(&self, unit: u32, declaration: &ast::Variable<'_>) -> Result<Variable, LoadError> {
        let mut loading = Loading::new(self);
        let variable = loading.declaration(unit, declaration.clone())?;
        loading.finish().map(|()| variable)
    }
}

/// One request, with all the variables that its initialiser leads to. They are kept only if all succeed.
struct Loading<'a> {
    variables: &'a Variables,
    own: MutexGuard<'a, Table>,
    managed: MutexGuard<'a, Table>,
    new: Table,
    uninitialised: Vec<(u32, ast::Variable<'a>, Shape, Variable)>,
}

impl<'a> Loading<'a> {
    fn new(variables: &'a Variables) -> Self {
        let (own, managed) = (variables.own.0.lock(), variables.image.managed.0.lock());
        Self { variables, own, managed, new: Table::default(), uninitialised: Vec::new() }
    }

    fn known(&self, key: Key) -> Option<Variable> {
        [&*self.own, &*self.managed, &self.new]
            .into_iter()
            .find_map(|table| table.get(&key))
            .map(|known| known.variable)
    }

    fn symbol(&mut self, id: SymbolId) -> Result<Variable, LoadError> {
        let image = &*self.variables.image;
        let symbol = image.symbol(id);
        if let Some(variable) = self.known((id.unit, symbol.name.start)) {
            return Ok(variable);
        }
        let declaration = image.parse_variable(id)?;
        // ptxas ignores `.extern` on a variable that nothing defines, if it has a size.
        if !symbol.is_definition && Shape::of(image.text(id), &declaration)?.bytes == 0 {
            let message = format!("`{}` is declared and never defined", image.name(id));
            return Err(image.error(LoadErrorKind::Invalid, id, message));
        }
        self.declaration(id.unit, declaration)
    }

    fn declaration(&mut self, unit: u32, declaration: ast::Variable<'a>) -> Result<Variable, LoadError> {
        let key = (unit, declaration.span.start);
        if let Some(variable) = self.known(key) {
            return Ok(variable);
        }
        let Variables { image, memory, owner, .. } = self.variables;
        let text = &image.units[unit as usize].text;
        let shape = Shape::of(text, &declaration)?;
        let (kind, owner) = match declaration.space {
            StateSpace::Const => (Kind::Constant, *owner),
            // A managed variable belongs to no context, and so outlives a reset.
            _ if declaration.has_attribute("managed") => {
                (Kind::Managed, Owner { device: owner.device, ..Owner::default() })
            }
            _ => (Kind::Device, *owner),
        };
        memory.place_variable(declaration.name);
        let region = memory.allocate(shape.bytes, shape.align.into(), kind, owner).map_err(|error| {
            let message = format!("{error} for the {} bytes of `{}`", shape.bytes, declaration.name);
            LoadError::at(LoadErrorKind::OutOfMemory, text, key.1, message)
        })?;
        region.keep_zeroed();
        region.annotations.set_provenance(Provenance::Variable(declaration.name.into()));
        let (managed, element_bytes) = (kind == Kind::Managed, shape.element_bytes);
        let variable = Variable {
            address: region.start(),
            size: shape.bytes,
            managed,
            opaque: shape.opaque,
            element_bytes,
        };
        self.new.insert(key, Allocation { name: declaration.name.into(), memory: memory.clone(), variable });
        self.uninitialised.push((unit, declaration, shape, variable));
        Ok(variable)
    }

    /// Returns the value of a name in an initialiser of `unit` that starts at `offset`.
    fn address(&mut self, unit: u32, offset: u32, address: &SymbolAddress<'_>) -> Result<u64, LoadError> {
        let image = &*self.variables.image;
        match image.resolve(unit, address.name).map(|id| (id, image.symbol(id).kind)) {
            Some((id, SymbolKind::Func | SymbolKind::Entry)) => Ok(image.code_address(id)),
            Some((id, SymbolKind::Variable(StateSpace::Const))) if !address.generic => {
                Ok(self.symbol(id)?.address - CONST_WINDOW)
            }
            Some((id, SymbolKind::Variable(StateSpace::Global | StateSpace::Const))) => {
                Ok(self.symbol(id)?.address)
            }
            _ => {
                let message = format!("`{}` is no function, nor a global or constant variable", address.name);
                Err(LoadError::at(LoadErrorKind::Invalid, &image.units[unit as usize].text, offset, message))
            }
        }
    }

    fn finish(mut self) -> Result<(), LoadError> {
        let Variables { image, memory, .. } = self.variables;
        while let Some((unit, declaration, shape, variable)) = self.uninitialised.pop() {
            // Adjacent values are gathered into runs, each with its offset.
            let mut runs: Vec<(u64, Vec<u8>)> = Vec::new();
            shape.initialise(
                &image.units[unit as usize].text,
                &declaration,
                &mut |address| self.address(unit, declaration.span.start, address),
                &mut |offset, bytes| match runs.last_mut() {
                    Some((start, run)) if *start + run.len() as u64 == offset => run.extend(bytes),
                    _ => runs.push((offset, bytes.into())),
                },
            )?;
            for (offset, run) in runs {
                let written = memory.write(variable.address + offset, &run);
                written.map_err(|error| LoadError::new(LoadErrorKind::Invalid, error.to_string()))?;
            }
        }
        for (key, allocation) in self.new.drain() {
            let table = if allocation.variable.managed { &mut self.managed } else { &mut self.own };
            table.insert(key, allocation);
        }
        Ok(())
    }
}
