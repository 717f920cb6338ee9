//! Loaded PTX: linked units, their variables, and kernels that are lowered when first asked for.

mod coverage;
mod error;
mod image;
mod lines;
mod shape;
mod variables;

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use coverage::Coverage;
pub use error::{LoadError, LoadErrorKind};
pub use image::Image;
pub use launch::{ClusterInfo, KernelInfo, Param, RegisterCount};
pub use lines::demangle;
pub use variables::Variable;

pub(crate) use image::SymbolId;
pub(crate) use lines::{Lines, Location};
pub(crate) use shape::Shape;
pub(crate) use variables::Variables;

use crate::check::Subject;
use crate::exec::Program;
use crate::ir::Origin;
use crate::lower::{Audience, Observations, Probes, lower};
use crate::memory::{Memory, Owner};

/// An image loaded into one context. Variables get memory when first needed, and lose it when the module and its
/// kernels are dropped.
pub struct Module {
    pub(crate) variables: Arc<Variables>,
    kernels: Mutex<FxHashMap<SymbolId, Result<Arc<Kernel>, LoadError>>>,
}

impl Module {
    pub fn new(image: Arc<Image>, memory: Arc<Memory>, owner: Owner) -> Arc<Self> {
        Arc::new(Self {
            variables: Arc::new(Variables::new(image, memory, owner)),
            kernels: Mutex::default(),
        })
    }

    pub fn image(&self) -> &Arc<Image> {
        &self.variables.image
    }

    /// Parses and lowers a kernel with all that it calls. The result is kept.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Arc<Kernel>, LoadError> {
        self.lowered(self.image().find_kernel(name).ok_or_else(|| LoadError::not_found("kernel", name))?)
    }

    fn lowered(self: &Arc<Self>, id: SymbolId) -> Result<Arc<Kernel>, LoadError> {
        let name = self.image().name(id);
        let mut kernels = self.kernels.lock();
        if let Some(known) = kernels.get(&id) {
            return known.clone();
        }
        let kernel = lower(&self.variables, Arc::downgrade(self), id, Audience::default());
        let kernel = kernel.map(Arc::new).map_err(|error| error.in_kernel(name));
        if !matches!(&kernel, Err(error) if error.kind == LoadErrorKind::OutOfMemory) {
            kernels.insert(id, kernel.clone());
        }
        kernel
    }

    /// A `.global` or `.const` variable.
    pub fn variable(&self, name: &str) -> Result<Variable, LoadError> {
        let id = self.image().find_variable(name).ok_or_else(|| LoadError::not_found("variable", name))?;
        self.variables.get(id)
    }
}

pub struct Kernel {
    pub info: KernelInfo,
    pub(crate) program: Program,
    pub(crate) lines: Lines,
    /// Their addresses are constants in the program.
    pub(crate) variables: Arc<Variables>,
    pub(crate) module: Weak<Module>,
    pub(crate) entry: SymbolId,
    /// Empty unless it was lowered for an observer.
    pub(crate) observations: Observations,
    /// Empty unless it was lowered for a trace.
    pub(crate) probes: Probes,
    pub(crate) observed: OnceLock<Result<Arc<Subject>, LoadError>>,
    pub(crate) probed: OnceLock<Result<Arc<Kernel>, LoadError>>,
}

impl Kernel {
    /// The kernel of the same module that has this address.
    pub(crate) fn sibling(&self, address: u64) -> Option<Result<Arc<Kernel>, LoadError>> {
        let module = self.module.upgrade()?;
        Some(module.lowered(module.image().kernel_at(address)?))
    }

    fn lowered_for(&self, audience: Audience) -> Result<Kernel, LoadError> {
        lower(&self.variables, self.module.clone(), self.entry, audience)
    }

    /// The same kernel, lowered for an observer, and with probes if the process has a trace.
    pub(crate) fn observed(&self) -> Result<Arc<Subject>, LoadError> {
        let audience = Audience { observer: true, trace: self.memory().recorder().is_some() };
        self.observed.get_or_init(|| Ok(Arc::new(Subject::new(self.lowered_for(audience)?)))).clone()
    }

    /// The same kernel with probes.
    pub(crate) fn probed(self: &Arc<Self>) -> Result<Arc<Self>, LoadError> {
        if !self.probes.sites.is_empty() {
            return Ok(Arc::clone(self));
        }
        self.probed
            .get_or_init(|| self.lowered_for(Audience { observer: false, trace: true }).map(Arc::new))
            .clone()
    }

    /// Whether `--override-ptx` put it in the place of the program's own.
    pub fn is_override(&self) -> bool {
        self.entry.unit >= self.variables.image.own_units
    }

    /// The PTX of its translation unit.
    pub fn text(&self) -> &str {
        &self.variables.image.units[self.entry.unit as usize].text
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.variables.memory
    }

    pub(crate) fn locate(&self, origin: Origin) -> Location {
        self.lines.locate(&self.variables.image, origin)
    }
}
