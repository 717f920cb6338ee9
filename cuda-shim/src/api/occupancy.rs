//! Occupancy.

use simcore::device::{Attribute, Footprint, Gpu, Profile};

use super::launch::Config;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::image::machine_code;
use crate::state::function::{self, Function};

/// `CUoccupancyB2DSize`: the dynamic shared memory for a block size.
pub type SharedBytesOf = Option<unsafe extern "C" fn(i32) -> u64>;

/// The only flag concerns caching on GPUs older than any profile.
fn footprint(function: Handle<Function>, flags: u32) -> Result<(&'static Profile, Footprint)> {
    let function = function::resolve(function)?;
    require(flags <= 1)?;
    machine_code::count_for_occupancy(function.kernel()?, function.profile());
    Ok((function.profile(), function.settings().footprint(&function.kernel()?.info, function.profile())))
}

pub fn active_blocks(
    blocks: Out<u32>,
    function: Handle<Function>,
    threads: i32,
    shared_bytes: u64,
) -> Result {
    active_blocks_with_flags(blocks, function, threads, shared_bytes, 0)
}

pub fn active_blocks_with_flags(
    blocks: Out<u32>,
    function: Handle<Function>,
    threads: i32,
    shared_bytes: u64,
    flags: u32,
) -> Result {
    let (profile, footprint) = footprint(function, flags)?;
    require(threads > 0)?;
    blocks.set(Gpu(profile).occupancy(&footprint, threads as u32, shared_bytes))
}

pub unsafe fn best_block_size(
    blocks: Out<u32>,
    threads: Out<u32>,
    function: Handle<Function>,
    shared_bytes_of: SharedBytesOf,
    shared_bytes: u64,
    most_threads: i32,
) -> Result {
    // SAFETY: the manual requires a function that takes a block size.
    unsafe {
        best_block_size_with_flags(blocks, threads, function, shared_bytes_of, shared_bytes, most_threads, 0)
    }
}

pub unsafe fn best_block_size_with_flags(
    blocks: Out<u32>,
    threads: Out<u32>,
    function: Handle<Function>,
    shared_bytes_of: SharedBytesOf,
    shared_bytes: u64,
    most_threads: i32,
    flags: u32,
) -> Result {
    let (profile, footprint) = footprint(function, flags)?;
    require(most_threads >= 0)?;
    let most_threads = if most_threads == 0 { u32::MAX } else { most_threads as u32 };
    // SAFETY: the program gave this function to be called with block sizes.
    let shared_bytes = |threads| shared_bytes_of.map_or(shared_bytes, |of| unsafe { of(threads as i32) });
    let best = Gpu(profile).best_block_size(&footprint, most_threads, shared_bytes);
    threads.set(best.0)?;
    blocks.set(best.1)
}

pub fn available_shared(bytes: Out<u64>, function: Handle<Function>, blocks: i32, threads: i32) -> Result {
    let (profile, footprint) = footprint(function, 0)?;
    require(blocks > 0 && threads > 0)?;
    let available = Gpu(profile).available_dynamic_shared(&footprint, threads as u32, blocks as u32);
    bytes.set(available.ok_or(Error::INVALID_VALUE)?)
}

/// Gives the number of blocks that the device holds at once, divided by those of a cluster. A GPU holds somewhat fewer,
/// since each cluster stays inside one group of multiprocessors.
pub unsafe fn active_clusters(clusters: Out<u32>, function: Handle<Function>, config: In<Config>) -> Result {
    let function = function::resolve(function)?;
    // SAFETY: the manual requires as many attributes as the configuration counts.
    let ((launch, settings), profile) = (unsafe { config.get()?.describe(&function) }?, function.profile());
    let info = &function.kernel()?.info;
    machine_code::count_for_occupancy(function.kernel()?, profile);
    let footprint = settings.footprint(info, profile);
    let shape = launch.cluster.or(footprint.cluster).ok_or(Error::INVALID_CLUSTER_SIZE)?;
    Gpu(profile).check_cluster(info, &footprint, Some(shape))?;
    let threads = launch.block.volume().try_into().unwrap_or(u32::MAX);
    let each = Gpu(profile).occupancy(&footprint, threads, launch.dynamic_shared_bytes.into());
    clusters.set(each * profile.limit(Attribute::MultiprocessorCount) / shape.volume() as u32)
}

pub unsafe fn largest_cluster(blocks: Out<u32>, function: Handle<Function>, config: In<Config>) -> Result {
    let function = function::resolve(function)?;
    let (info, profile) = (&function.kernel()?.info, function.profile());
    // SAFETY: the manual requires as many attributes as the configuration counts.
    let footprint = unsafe { config.get()?.describe(&function) }?.1.footprint(info, profile);
    blocks.set(
        footprint
            .cluster
            .map_or(Gpu(profile).most_cluster_blocks(info, &footprint), |shape| shape.volume() as u32),
    )
}
