//! The calls that only a replay needs: raw memory, linking, and every kind of launch.

use std::ffi::{CString, c_char, c_uint, c_void};
use std::ptr::{self, null, null_mut};

use anyhow::Result;

use crate::{Driver, Function, Geometry, Handle, Module};

/// `CUlimit`.
#[derive(Clone, Copy)]
pub enum Limit {
    Stack = 0,
    Heap = 2,
}

/// The simulator's table for replays.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Placer {
    _bytes: usize,
    memory: extern "C" fn(u64),
    code: extern "C" fn(u64),
    aside: unsafe extern "C" fn(u64, u64, *const c_char),
}

impl Placer {
    /// Keeps addresses free, for the variable of that name or else for [`Self::place_memory`].
    pub fn set_aside(self, address: u64, bytes: u64, variable: Option<&str>) {
        let name = variable.and_then(|name| CString::new(name).ok());
        // SAFETY: the name is null, or ends with a NUL.
        unsafe {
            (self.aside)(
                address,
                address.saturating_add(bytes),
                name.as_ref().map_or(null(), |name| name.as_ptr()),
            )
        }
    }

    /// Asks for the next allocation to be at this address.
    pub fn place_memory(self, address: u64) {
        (self.memory)(address)
    }

    /// Asks for the next module's functions to start at this address.
    pub fn place_code(self, address: u64) {
        (self.code)(address)
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(crate) struct LaunchConfig {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    stream: Handle,
    attributes: *const LaunchAttribute,
    attribute_count: c_uint,
}

/// `CUlaunchAttribute`, whose id is padded to 8 bytes.
#[repr(C)]
struct LaunchAttribute {
    id: u64,
    value: [c_uint; 16],
}

impl LaunchAttribute {
    const COOPERATIVE: u64 = 2;
    const CLUSTER_DIMENSION: u64 = 4;

    fn new(id: u64, words: [c_uint; 3]) -> Self {
        Self { id, value: std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)) }
    }
}

impl Driver {
    /// The driver's table for replays, which only the simulator has.
    pub fn placer(&self) -> Option<Placer> {
        let mut table = null();
        // SAFETY: the identifier has 16 bytes, and only the simulator knows it, whose table is a `Placer`.
        unsafe {
            self.0.cuGetExportTable(&mut table, b"cuda-sim replays".as_ptr()).ok()?;
            table.cast::<Placer>().as_ref().copied()
        }
    }

    pub fn set_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        // SAFETY: the call takes no pointer.
        unsafe { self.0.cuCtxSetLimit(limit as c_uint, bytes as usize) }
    }

    /// Gives a cubin for [`Self::load`].
    pub fn link(&self, units: &[String]) -> Result<Vec<u8>> {
        const PTX: c_uint = 1;
        let (mut link, mut cubin, mut bytes) = (null_mut(), null(), 0);
        // SAFETY: there are no options, each text ends with a NUL, and the cubin is copied while the link lasts.
        unsafe {
            self.0.cuLinkCreate_v2(0, null(), null(), &mut link)?;
            for unit in units {
                let text = [unit.as_bytes(), &[0]].concat();
                self.0.cuLinkAddData_v2(
                    link,
                    PTX,
                    text.as_ptr(),
                    text.len(),
                    c"unit".as_ptr(),
                    0,
                    null(),
                    null(),
                )?;
            }
            self.0.cuLinkComplete(link, &mut cubin, &mut bytes)?;
            let cubin = std::slice::from_raw_parts(cubin, bytes).to_vec();
            self.0.cuLinkDestroy(link).map(|()| cubin)
        }
    }

    /// The address and the size of a module's variable.
    pub fn variable(&self, module: Module, name: &str) -> Result<(u64, u64)> {
        let (mut address, mut bytes, name) = (0, 0, CString::new(name)?);
        // SAFETY: the module is loaded, and the name ends with a NUL.
        unsafe { self.0.cuModuleGetGlobal_v2(&mut address, &mut bytes, module.0, name.as_ptr()) }?;
        Ok((address, bytes as u64))
    }

    /// Allocates device or managed memory that is never freed.
    pub fn allocate(&self, bytes: u64, is_managed: bool) -> Result<u64> {
        const ATTACH_GLOBAL: c_uint = 1;
        let mut address = 0;
        // SAFETY: the pointer is to a local of the right type.
        unsafe {
            match is_managed {
                true => self.0.cuMemAllocManaged(&mut address, bytes as usize, ATTACH_GLOBAL)?,
                false => self.0.cuMemAlloc_v2(&mut address, bytes as usize)?,
            }
        }
        Ok(address)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the copy reads exactly the slice, and the driver checks the device's side.
        unsafe { self.0.cuMemcpyHtoD_v2(address, bytes.as_ptr(), bytes.len()) }
    }

    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        // SAFETY: the copy writes exactly the vector, and the driver checks the device's side.
        unsafe { self.0.cuMemcpyDtoH_v2(bytes.as_mut_ptr(), address, length) }?;
        Ok(bytes)
    }

    /// Queues a launch whose arguments are laid out in one buffer, and first allows the kernel what it needs.
    pub fn launch_packed(
        &self,
        function: Function,
        Geometry { grid, block, shared_bytes }: Geometry,
        cluster: Option<[u32; 3]>,
        is_cooperative: bool,
        parameters: &[u8],
    ) -> Result<()> {
        const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_uint = 8;
        const NON_PORTABLE_CLUSTER_SIZE_ALLOWED: c_uint = 14;
        const PORTABLE_CLUSTER_BLOCKS: u32 = 8;
        let cooperative =
            is_cooperative.then(|| LaunchAttribute::new(LaunchAttribute::COOPERATIVE, [1, 0, 0]));
        let clustered = cluster.map(|shape| LaunchAttribute::new(LaunchAttribute::CLUSTER_DIMENSION, shape));
        let list: Vec<_> = cooperative.into_iter().chain(clustered).collect();
        let (attributes, attribute_count, size) = (list.as_ptr(), list.len() as c_uint, parameters.len());
        let config =
            LaunchConfig { grid, block, shared_bytes, stream: null_mut(), attributes, attribute_count };
        // `CU_LAUNCH_PARAM_BUFFER_POINTER`, `_BUFFER_SIZE` and `_END`.
        let key = ptr::without_provenance::<c_void>;
        let extra = [key(1), parameters.as_ptr().cast(), key(2), ptr::from_ref(&size).cast(), key(0)];
        // SAFETY: all that the pointers lead to outlives the calls, and the driver checks the buffer's size.
        unsafe {
            self.0.cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes as i32)?;
            if cluster
                .is_some_and(|shape| shape.into_iter().fold(1, u32::saturating_mul) > PORTABLE_CLUSTER_BLOCKS)
            {
                self.0.cuFuncSetAttribute(function.0, NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
            }
            self.0.cuLaunchKernelEx(
                &config,
                function.0,
                null(),
                if size == 0 { null() } else { extra.as_ptr() },
            )
        }
    }
}
