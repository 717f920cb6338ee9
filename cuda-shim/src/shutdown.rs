//! The library's ELF destructor: it waits for running kernels, writes the reports and settles the exit status.

use crate::check::{coverage, findings};
use crate::driver::{driver, is_forked};
use crate::handle::Object;
use crate::image::overrides;
use crate::state::context::Context;
use crate::state::memory;
use crate::{exit, hotspots, trace};

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = finish;

/// Runs after the program's exit handlers and static destructors, which may still have used CUDA.
extern "C" fn finish() {
    if is_forked() {
        return;
    }
    if let Ok(driver) = driver() {
        let deadline = exit::deadline(driver);
        for context in Context::registry().all() {
            context.finish_by(deadline);
        }
        overrides::warn_of_unused();
        memory::report_leaks_at_exit();
        coverage::save(&driver.options, true);
        findings::finish(&driver.options);
        trace::finish();
        hotspots::finish();
    }
    exit::enforce_verdict();
}
