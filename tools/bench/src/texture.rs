//! Texture objects, which the shared client does not wrap.

use std::ffi::{c_int, c_void};
use std::path::Path;

use anyhow::{Result, ensure};
use bytemuck::cast_slice;
use cuda_sim_tests::driver::{Buffer, Driver};

/// `CUDA_RESOURCE_DESC`, for pitched memory.
#[repr(C)]
#[derive(Default)]
struct Resource {
    kind: u32,
    address: u64,
    format: u32,
    channels: u32,
    width: usize,
    height: usize,
    pitch: usize,
    unused: [u32; 24],
}

/// `CUDA_TEXTURE_DESC`.
#[repr(C)]
#[derive(Default)]
struct Sampler {
    address_modes: [u32; 3],
    filter_mode: u32,
    unused: [u32; 22],
}

const CU_RESOURCE_TYPE_PITCH2D: u32 = 3;
const CU_AD_FORMAT_FLOAT: u32 = 0x20;
const CU_TR_ADDRESS_MODE_CLAMP: u32 = 1;
const CU_TR_FILTER_MODE_LINEAR: u32 = 1;

type Create = unsafe extern "C" fn(*mut u64, &Resource, &Sampler, *const c_void) -> c_int;

/// Uploads a square image, and gives its memory and a bilinear texture of it as a kernel argument.
/// `library` is the file that `driver` was opened from.
pub fn upload<'a>(
    driver: &'a Driver,
    library: &Path,
    side: usize,
    texels: &[f32],
) -> Result<(Buffer<'a>, Vec<u8>)> {
    let memory = driver.upload(cast_slice(texels))?;
    let resource = Resource {
        kind: CU_RESOURCE_TYPE_PITCH2D,
        address: bytemuck::pod_read_unaligned(&memory.argument()),
        format: CU_AD_FORMAT_FLOAT,
        channels: 1,
        width: side,
        height: side,
        pitch: 4 * side,
        ..Resource::default()
    };
    let sampler = Sampler {
        address_modes: [CU_TR_ADDRESS_MODE_CLAMP; 3],
        filter_mode: CU_TR_FILTER_MODE_LINEAR,
        ..Sampler::default()
    };
    let mut texture = 0;
    // SAFETY: the driver is already loaded and stays so, and the signature and the layouts are those of cuda.h.
    let status = unsafe {
        let library = libloading::Library::new(library.as_os_str())?;
        library.get::<Create>("cuTexObjectCreate")?(&mut texture, &resource, &sampler, std::ptr::null())
    };
    ensure!(status == 0, "cuTexObjectCreate returned {status}");
    Ok((memory, texture.to_le_bytes().into()))
}
