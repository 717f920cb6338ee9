//! Loads PTX into a context: linked units, their variables, and kernels that are compiled when first asked for.

mod coverage;
mod describe;
mod image;
mod kernel;
mod variables;

use std::sync::Arc;

pub use coverage::Coverage;
pub use image::Image;
pub use ir::demangle;
pub use kernel::Kernel;
pub use launch::{ClusterInfo, KernelInfo, Param, RegisterCount};
pub use lower::{Instrumentation, LoadError, LoadErrorKind, Lowered, Variable};
use lower::{SymbolId, VariableAllocator};
use memory::{Memory, Owner};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use variables::Variables;

/// An image loaded into one context. Variables get memory when first needed, and lose it when the module and its
/// kernels are dropped.
pub struct Module {
    variables: Arc<Variables>,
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

    /// Parses and compiles a kernel with all that it calls. The result is kept.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Arc<Kernel>, LoadError> {
        self.compiled(self.find_kernel(name)?)
    }

    fn find_kernel(&self, name: &str) -> Result<SymbolId, LoadError> {
        self.image().find_kernel(name).ok_or_else(|| LoadError::not_found("kernel", name))
    }

    /// Returns a kernel's IR, before any pass.
    pub fn lower(&self, name: &str, instrumentation: Instrumentation<'_>) -> Result<Lowered, LoadError> {
        lower::lower(self.image(), &*self.variables, self.find_kernel(name)?, instrumentation)
            .map_err(|error| error.in_kernel(name))
    }

    /// Returns the text of the IR that a kernel runs as, with the PTX lines and the source lines as comments.
    pub fn ir(&self, name: &str) -> Result<String, LoadError> {
        let (Lowered { mut kernel, lines, .. }, image) =
            (self.lower(name, Instrumentation::default())?, self.image());
        let entry = self.find_kernel(name)?;
        passes::run(&mut kernel).map_err(|error| kernel::refusal(image, entry, error).in_kernel(name))?;
        let mut locations = lines.locator(image);
        Ok(kernel.annotated(|origin| {
            let location = locations(origin);
            Some(format!("{location}: {}", location.instruction))
        }))
    }

    fn compiled(self: &Arc<Self>, id: SymbolId) -> Result<Arc<Kernel>, LoadError> {
        let name = self.image().name(id);
        let mut kernels = self.kernels.lock();
        if let Some(known) = kernels.get(&id) {
            return known.clone();
        }
        let kernel = Kernel::new(self, id);
        let kernel = kernel.map(Arc::new).map_err(|error| error.in_kernel(name));
        if !matches!(&kernel, Err(error) if error.kind == LoadErrorKind::OutOfMemory) {
            kernels.insert(id, kernel.clone());
        }
        kernel
    }

    /// Returns a `.global` or `.const` variable.
    pub fn variable(&self, name: &str) -> Result<Variable, LoadError> {
        let id = self.image().find_variable(name).ok_or_else(|| LoadError::not_found("variable", name))?;
        self.variables.of_module(id)
    }
}
