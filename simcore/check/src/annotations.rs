//! Attaches the checks' data to a region: its shadow memory, and the calls that allocated and freed it.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use ir::demangle;
use memory::{Annotations, Provenance, Region};

use crate::shadow::Shadow;
use crate::{Finding, LazySite};

struct SharedShadow(Arc<Shadow>);

impl memory::Shadow for SharedShadow {
    fn define(&self, offset: u64, bytes: u64) {
        self.0.defined.define(offset, bytes);
    }

    fn define_all(&self) {
        self.0.defined.stop_tracking();
    }
}

pub fn shadow_in(annotations: &Annotations, bytes: u64) -> &Arc<Shadow> {
    &annotations.shadow(bytes, |bytes| SharedShadow(Arc::new(Shadow::new(bytes)))).0
}

pub fn shadow(region: &Region) -> &Arc<Shadow> {
    shadow_in(&region.annotations, region.size())
}

pub fn note_allocation(annotations: &Annotations, call: LazySite) {
    annotations.set_provenance(Provenance::Allocation { allocated: Box::new(call), freed: OnceLock::new() });
}

pub fn note_free(provenance: &Provenance, call: LazySite) {
    if let Provenance::Allocation { freed, .. } = provenance {
        _ = freed.set(Box::new(call));
    }
}

/// Adds to a finding where its memory came from.
pub fn add_provenance(finding: &mut Finding, provenance: &Provenance) {
    match provenance {
        Provenance::Variable(name) => {
            finding.notes.insert(0, format!("that is the variable `{}`", demangle(name)))
        }
        Provenance::Allocation { allocated, freed } => {
            let site = |call: &(dyn Any + Send + Sync), action| {
                call.downcast_ref::<LazySite>().map(|call| call().with_action(action))
            };
            finding.history.extend(site(&**allocated, "allocated"));
            finding.history.extend(freed.get().and_then(|freed| site(&**freed, "freed")));
        }
    }
}
