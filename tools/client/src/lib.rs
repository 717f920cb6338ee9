//! Opens any CUDA driver library by path, and wraps the few calls that running a kernel takes.

mod replay;

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use replay::LaunchConfig;
pub use replay::{Limit, Placer};

type Handle = *mut c_void;

/// A call that returned a `CUresult` other than success.
#[derive(Debug)]
pub struct CudaError {
    call: &'static str,
    pub code: c_int,
}

impl fmt::Display for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} returned {}", self.call, self.code)
    }
}

impl std::error::Error for CudaError {}

macro_rules! entry_points {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Api {
            $($name: unsafe extern "C" fn($($type),*) -> c_int,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Api {
            fn find(library: &libloading::Library) -> Result<Self> {
                // SAFETY: the signatures are those of cuda.h.
                Ok(unsafe { Self { $($name: *library.get(stringify!($name)).context(stringify!($name))?,)* } })
            }

            $(unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                // SAFETY: the caller keeps the Driver API's contract.
                match unsafe { (self.$name)($($argument),*) } {
                    0 => Ok(()),
                    code => Err(CudaError { call: stringify!($name), code }.into()),
                }
            })*
        }
    };
}

entry_points! {
    cuInit(flags: c_uint);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuCtxSetCurrent(context: Handle);
    cuCtxSynchronize();
    cuModuleLoadData(module: *mut Handle, image: *const u8);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuMemAlloc_v2(address: *mut u64, size: usize);
    cuMemFree_v2(address: u64);
    cuMemcpyHtoD_v2(to: u64, from: *const u8, size: usize);
    cuMemcpyDtoH_v2(to: *mut u8, from: u64, size: usize);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, x: c_uint, y: c_uint, z: c_uint,
        shared: c_uint, stream: Handle, parameters: *mut *const u8, extra: *mut Handle
    );
    cuGetExportTable(table: *mut *const c_void, id: *const u8);
    cuCtxSetLimit(limit: c_uint, value: usize);
    cuLinkCreate_v2(count: c_uint, options: *const c_uint, values: *const Handle, link: *mut Handle);
    cuLinkAddData_v2(
        link: Handle, kind: c_uint, data: *const u8, size: usize, name: *const c_char, count: c_uint,
        options: *const c_uint, values: *const Handle
    );
    cuLinkComplete(link: Handle, cubin: *mut *const u8, size: *mut usize);
    cuLinkDestroy(link: Handle);
    cuModuleGetGlobal_v2(address: *mut u64, size: *mut usize, module: Handle, name: *const c_char);
    cuMemAllocManaged(address: *mut u64, size: usize, flags: c_uint);
    cuFuncSetAttribute(function: Handle, attribute: c_uint, value: c_int);
    cuLaunchKernelEx(
        config: *const LaunchConfig, function: Handle, parameters: *const *const u8, extra: *const *const c_void
    );
}

#[derive(Clone, Copy)]
pub struct Module(Handle);

#[derive(Clone, Copy)]
pub struct Function(Handle);

/// The shape of a launch.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Geometry {
    pub fn linear(blocks: u32, threads: u32) -> Self {
        Self { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0 }
    }
}

/// A driver, with its first device's primary context current on this thread.
pub struct Driver(Api);

impl Driver {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: the path names a CUDA driver, which is trusted. It is never unloaded.
        let library = ManuallyDrop::new(unsafe { libloading::Library::new(path.as_os_str()) }?);
        let api = Api::find(&library)?;
        let (mut device, mut context) = (0, null_mut());
        // SAFETY: the pointers are to locals of the right types.
        unsafe {
            api.cuInit(0)?;
            api.cuDeviceGet(&mut device, 0)?;
            api.cuDevicePrimaryCtxRetain(&mut context, device)?;
            api.cuCtxSetCurrent(context)?;
        }
        Ok(Self(api))
    }

    /// Loads a whole fatbin, or PTX that ends with a NUL.
    pub fn load(&self, image: &[u8]) -> Result<Module> {
        ensure!(!image.is_ascii() || image.ends_with(&[0]), "PTX must end with a NUL");
        let mut module = null_mut();
        // SAFETY: a fatbin states its own size, and PTX was checked for its terminator.
        unsafe { self.0.cuModuleLoadData(&mut module, image.as_ptr()) }?;
        Ok(Module(module))
    }

    /// # Safety
    /// Neither the module nor its functions may be used again.
    pub unsafe fn unload(&self, module: Module) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.0.cuModuleUnload(module.0) }
    }

    pub fn function(&self, module: Module, name: &str) -> Result<Function> {
        let (mut function, name) = (null_mut(), CString::new(name)?);
        // SAFETY: the module is loaded, and the name ends with a NUL.
        unsafe { self.0.cuModuleGetFunction(&mut function, module.0, name.as_ptr()) }?;
        Ok(Function(function))
    }

    /// Copies `bytes` into a new device allocation.
    pub fn upload(&self, bytes: &[u8]) -> Result<Buffer<'_>> {
        let address = self.allocate(bytes.len() as u64, false)?;
        self.write(address, bytes)?;
        Ok(Buffer { driver: self, address, size: bytes.len() })
    }

    /// Queues a launch on the default stream.
    ///
    /// # Safety
    /// `arguments` must hold each of the kernel's parameters, at its full size.
    pub unsafe fn launch(&self, function: Function, geometry: Geometry, arguments: &[Vec<u8>]) -> Result<()> {
        let Geometry { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes } = geometry;
        let mut pointers: Vec<_> = arguments.iter().map(|bytes| bytes.as_ptr()).collect();
        let parameters = if pointers.is_empty() { null_mut() } else { pointers.as_mut_ptr() };
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        unsafe {
            let (function, none) = (function.0, null_mut());
            self.0.cuLaunchKernel(
                function,
                grid_x,
                grid_y,
                grid_z,
                x,
                y,
                z,
                shared_bytes,
                none,
                parameters,
                null_mut(),
            )
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the call takes no arguments.
        unsafe { self.0.cuCtxSynchronize() }
    }
}

/// An allocation of device memory.
pub struct Buffer<'a> {
    driver: &'a Driver,
    address: u64,
    size: usize,
}

impl Buffer<'_> {
    /// The buffer's address, as a kernel argument.
    pub fn argument(&self) -> Vec<u8> {
        self.address.to_le_bytes().into()
    }

    pub fn download(&self) -> Result<Vec<u8>> {
        self.driver.read(self.address, self.size)
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours. The call fails after a sticky error, which a case may expect.
        let _ = unsafe { self.driver.0.cuMemFree_v2(self.address) };
    }
}
