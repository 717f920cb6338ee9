//! Knows which prebuilt library each kernel is from, and accepts the findings that the built-in suppressions fit.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use reports::Suppressions;
use simcore::check::Finding;
use simcore::module::Image;

use crate::libraries::Library;

/// The library of each kernel, by its mangled name.
static OWNERS: Mutex<BTreeMap<String, &'static str>> = Mutex::new(BTreeMap::new());
static BUILT_IN: LazyLock<Suppressions> = LazyLock::new(Suppressions::built_in);

pub fn add(image: &Image, library: &Library) {
    OWNERS.lock().extend(image.kernel_names().map(|kernel| (kernel.into(), library.name)));
}

pub fn name_libraries(finding: &mut Finding) {
    for site in &mut finding.sites {
        if let Some(kernel) = &site.mangled_kernel {
            site.library = OWNERS.lock().get(kernel).map(|&library| library.into());
        }
    }
}

pub fn reason_for(finding: &Finding) -> Option<String> {
    BUILT_IN.reason_for(finding)
}
