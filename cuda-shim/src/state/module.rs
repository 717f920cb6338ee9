//! Modules: code that is loaded into one context.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::context::Active;
use super::function::Function;
use super::library::Library;
use super::texture::reference::References;
use crate::error::Result;
use crate::handle::{Handle, object};
use crate::image::code::{Code, Instance};

/// Code in one context, with its own copy of the variables.
pub struct Module {
    pub handle: Handle<Module>,
    pub context: Arc<Active>,
    pub library: Option<Arc<Library>>,
    pub instance: Instance,
    functions: Mutex<HashMap<String, Handle<Function>>>,
    pub references: References,
}
object!(Module);

impl Module {
    pub fn register(context: Arc<Active>, code: &Code, library: Option<Arc<Library>>) -> Arc<Self> {
        let instance = code.instantiate(context.driver, context.owner());
        let (functions, references) = Default::default();
        Handle::create(|handle| Self { handle, context, library, instance, functions, references }).1
    }

    /// The function called `name`, which is not lowered until it is needed.
    pub fn function(self: &Arc<Self>, name: &str) -> Result<Arc<Function>> {
        let mut functions = self.functions.lock();
        if let Some(function) = functions.get(name) {
            return function.get();
        }
        self.instance.code.require_kernel(name)?;
        let function = Function::register(Arc::clone(self), name)?;
        functions.insert(name.into(), function.handle);
        Ok(function)
    }

    /// Kernels that are still running keep their variables until they end.
    pub fn unregister(&self) {
        let functions = std::mem::take(&mut *self.functions.lock());
        functions.into_values().for_each(|function| _ = function.remove());
        self.references.unregister(&self.context);
        _ = self.handle.remove();
    }
}
