//! Accepts the findings in libraries' kernels that their callers can neither cause nor mend.
//!
//! Those are about how a kernel's own threads cooperate. What concerns the memory that it was given stays a finding.

use std::collections::BTreeMap;
use std::path::Path;

use parking_lot::Mutex;
use simcore::check::{Finding, Kind, Site};
use simcore::module::Image;

use crate::libraries::Library;

/// cuSOLVER's blocks signal each other here through a workspace, with no fences.
const KNOWN_GLOBAL_RACE: &str = "getrf_pivot";

/// The library of each kernel, by its mangled name.
static OWNERS: Mutex<BTreeMap<String, &'static str>> = Mutex::new(BTreeMap::new());

pub fn add(image: &Image, library: &Library) {
    OWNERS.lock().extend(image.kernel_names().map(|kernel| (kernel.into(), library.name)));
}

/// Whether this is the harmless race of `thrust::unique` in place, where a block reads the element before its tile
/// while another stores there the value that it had. The same kernel serves `copy_if` and calls the program's functors,
/// whose races must stay findings.
fn is_race_of_unique(finding: &Finding) -> bool {
    let is_unique = |kernel: &str| {
        // The template arguments have no selection, which is `NullType`, and then the library's own equality.
        let mut after_null = kernel.split("::NullType, ").skip(1).filter_map(|rest| rest.split('<').next());
        kernel.starts_with("void cub::")
            && kernel.contains("::DeviceSelectSweepKernel<")
            && after_null.any(|name| {
                (name.starts_with("cuda::std::") || name.starts_with("thrust::"))
                    && name.ends_with("::equal_to")
            })
    };
    let is_in_headers = |site: &Site| {
        site.frames
            .iter()
            .filter_map(|frame| frame.file.as_deref())
            .all(|file| reports::is_library(file) || !Path::new(file).exists())
    };
    finding.kind == Kind::DataRace
        && finding.message.ends_with("by another block")
        && finding
            .sites
            .iter()
            .any(|site| site.action.as_ref().is_some_and(|action| action.ends_with("read")))
        && finding
            .sites
            .iter()
            .all(|site| site.kernel.as_deref().is_some_and(is_unique) && is_in_headers(site))
}

pub fn reason_for(finding: &Finding) -> Option<String> {
    let kernel = finding.sites.first()?.mangled_kernel.as_ref()?;
    if is_race_of_unique(finding) {
        return Some("it is internal to Thrust's `unique`".into());
    }
    let is_own_memory = ["shared memory", "local memory"].iter().any(|space| finding.message.contains(space));
    let is_internal = match finding.kind {
        Kind::DataRace => is_own_memory || kernel.contains(KNOWN_GLOBAL_RACE),
        // The unused rows of a tile may decide a branch. What reaches a result may be the caller's, by way of a tile.
        Kind::Uninitialised => is_own_memory && finding.message.starts_with("a branch"),
        Kind::UnfinishedCopy | Kind::ProxyFence => is_own_memory,
        Kind::NarrowScope | Kind::DivergentBarrier | Kind::MemberMask | Kind::AbsentLane => true,
        _ => false,
    };
    OWNERS.lock().get(kernel).filter(|_| is_internal).map(|library| format!("it is internal to {library}"))
}
