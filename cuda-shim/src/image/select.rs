//! Chooses the PTX to run from a fatbin.

use fatbin::{NewerPtx, Origin};
use options::remedy;

use crate::error::Result;
use crate::{libraries, loader, report};

/// The PTX of each of a module's units.
pub fn select(module: &fatbin::Module<'_>, gpu: u32) -> Result<Vec<String>, fatbin::Error> {
    let units = module.select(gpu, NewerPtx::OfSameFamily).or_else(|error| {
        let file = || {
            loader::file_at(module.entries().next()?.stored().as_ptr().addr())
                .or_else(libraries::calling_file)
        };
        match libraries::caller_sees_future_gpu() {
            true => module.select(gpu, NewerPtx::Always),
            false => module.select(gpu, remedy::newer_ptx_in(&file().ok_or(error)?)),
        }
    })?;
    if let Some(unit) = units.iter().find(|unit| unit.origin == Origin::CubinForOtherGpu) {
        report::note_once(format!(
            "warning: running the PTX inside a cubin for sm_{}, which the simulated GPU (sm_{gpu}) would \
             refuse; choose another with --gpu, or build with PTX",
            unit.arch
        ));
    }
    Ok(units.into_iter().map(|unit| unit.text).collect())
}
