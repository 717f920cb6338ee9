//! Libraries and their kernels: code that belongs to no context, and becomes a module in each one that uses it.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use simcore::memory::Owner;
use simcore::module::{self as sim, KernelInfo};

use super::context::{self, Active, Context};
use super::function::Function;
use super::function_attributes::Settings;
use super::module::Module;
use crate::driver::driver;
use crate::error::{Error, Result};
use crate::handle::{Handle, object};
use crate::image::code::{Code, Instance};

pub struct Library {
    pub handle: Handle<Library>,
    pub code: Code,
    kernels: Mutex<HashMap<String, Handle<Kernel>>>,
    /// A reset leaves a stale handle here, and the next use replaces it.
    modules: Mutex<Vec<(Handle<Context>, Handle<Module>)>>,
}
object!(Library);

/// What a `CUkernel` stands for. It survives the reset of any context.
pub struct Kernel {
    pub handle: Handle<Kernel>,
    pub library: Arc<Library>,
    name: String,
    pub c_name: CString,
    info: OnceLock<KernelInfo>,
    /// The lowered kernel of some module, for as long as that module lasts.
    lowered: Mutex<Weak<sim::Kernel>>,
    /// The attributes that the program has set for each device.
    pub settings: Mutex<HashMap<i32, Settings>>,
}
object!(Kernel);

impl Library {
    pub fn register(code: Code) -> Handle<Self> {
        Handle::create(|handle| Self { handle, code, kernels: Mutex::default(), modules: Mutex::default() }).0
    }

    /// Makes the handles of its modules and kernels stale.
    pub fn unload(&self) {
        let modules = std::mem::take(&mut *self.modules.lock());
        modules
            .into_iter()
            .filter_map(|(_, module)| module.get().ok())
            .for_each(|module| module.unregister());
        let kernels = std::mem::take(&mut *self.kernels.lock());
        kernels.into_values().for_each(|kernel| _ = kernel.remove());
    }

    pub fn module_in(self: &Arc<Self>, context: &Arc<Active>) -> Arc<Module> {
        let mut modules = self.modules.lock();
        let known = modules.iter().find(|(owner, _)| *owner == context.handle);
        known.and_then(|(_, module)| module.get().ok()).unwrap_or_else(|| {
            modules.retain(|(_, module)| module.get().is_ok());
            let module = Module::register(Arc::clone(context), &self.code, Some(Arc::clone(self)));
            modules.push((context.handle, module.handle));
            module
        })
    }

    /// An instance for a question that has the same answer in every context, and may be asked outside any.
    pub fn any_instance(self: &Arc<Self>) -> Result<Instance> {
        Ok(match context::current() {
            Ok(context) => self.module_in(&context).instance.clone(),
            Err(_) => self.code.instantiate(driver()?, Owner::default()),
        })
    }

    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Arc<Kernel>> {
        let mut kernels = self.kernels.lock();
        if let Some(kernel) = kernels.get(name) {
            return kernel.get();
        }
        self.code.require_kernel(name)?;
        let c_name = CString::new(name).map_err(|_| Error::NOT_FOUND)?;
        let (handle, kernel) = Handle::create(|handle| Kernel {
            handle,
            library: Arc::clone(self),
            name: name.into(),
            c_name,
            info: OnceLock::new(),
            lowered: Mutex::default(),
            settings: Mutex::default(),
        });
        kernels.insert(name.into(), handle);
        Ok(kernel)
    }
}

impl Kernel {
    pub fn function_in(&self, context: &Arc<Active>) -> Result<Arc<Function>> {
        self.library.module_in(context).function(&self.name)
    }

    pub fn settings(&self, device: i32) -> Settings {
        self.settings.lock().get(&device).copied().unwrap_or_default()
    }

    /// The lowered kernel of any context, for a question that has the same answer in all.
    pub fn lowered(&self) -> Result<Arc<sim::Kernel>> {
        if let Some(lowered) = self.lowered.lock().upgrade() {
            return Ok(lowered);
        }
        let lowered = self.library.any_instance()?.kernel(&self.name)?;
        *self.lowered.lock() = Arc::downgrade(&lowered);
        Ok(lowered)
    }

    pub fn info(&self) -> Result<&KernelInfo> {
        if let Some(info) = self.info.get() {
            return Ok(info);
        }
        let lowered = self.lowered()?;
        Ok(self.info.get_or_init(|| lowered.info.clone()))
    }
}
