//! Functions: the kernels of a module in one context.

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use simcore::device::Profile;
use simcore::module as sim;

use super::context::{self, Active};
use super::function_attributes::Settings;
use super::library::Kernel;
use super::module::Module;
use crate::error::{Error, Result};
use crate::handle::{Handle, object};

/// A kernel in one context.
pub struct Function {
    pub handle: Handle<Function>,
    pub module: Arc<Module>,
    /// The library's kernel, whose settings apply where the function has none.
    parent: Option<Arc<Kernel>>,
    pub name: CString,
    pub lowered: OnceLock<Arc<sim::Kernel>>,
    pub settings: Mutex<Settings>,
}
object!(Function);

impl Function {
    pub fn register(module: Arc<Module>, name: &str) -> Result<Arc<Self>> {
        let parent = module.library.as_ref().map(|library| library.kernel(name)).transpose()?;
        let name = CString::new(name).map_err(|_| Error::NOT_FOUND)?;
        let (lowered, settings) = Default::default();
        Ok(Handle::create(|handle| Self { handle, module, parent, name, lowered, settings }).1)
    }

    pub fn kernel(&self) -> Result<&Arc<sim::Kernel>> {
        if let Some(kernel) = self.lowered.get() {
            return Ok(kernel);
        }
        let kernel = self.module.instance.kernel(&self.name.to_string_lossy())?;
        Ok(self.lowered.get_or_init(|| kernel))
    }

    pub fn library_kernel(&self) -> Handle<Kernel> {
        self.parent.as_ref().map_or(Handle::NULL, |kernel| kernel.handle)
    }

    pub fn profile(&self) -> &'static Profile {
        &self.module.context.driver.profile
    }

    /// The settings in force: the function's own, then its kernel's, then its context's.
    pub fn settings(&self) -> Settings {
        let context = &self.module.context;
        let of_kernel =
            self.parent.as_ref().map(|kernel| kernel.settings(context.device)).unwrap_or_default();
        let of_context =
            Settings { cache_config: Some(context.cache_config.load(Relaxed)), ..Settings::default() };
        self.settings.lock().or(of_kernel).or(of_context)
    }
}

/// The function that a `CUfunction` means. Programs pass a `CUkernel` for one too, which stands for its
/// function in `context`.
pub fn resolve_in(
    handle: Handle<Function>,
    context: impl FnOnce() -> Result<Arc<Active>>,
) -> Result<Arc<Function>> {
    handle.get().or_else(|_| Handle::<Kernel>::from_bits(handle.bits()).get()?.function_in(&context()?))
}

pub fn resolve(handle: Handle<Function>) -> Result<Arc<Function>> {
    resolve_in(handle, context::current)
}
