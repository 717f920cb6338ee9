//! Finds the variable or allocation that an address is in, exact to the byte, and reports those that are in none.

use std::ops::Range;
use std::sync::Arc;

use exec::Warp;
use ir::{
    LOCAL_WINDOW, Origin, PARAM_WINDOW, RANK_SHIFT, SHARED_WINDOW, Space, Use, WINDOW_BYTES, demangle, is_in,
};
use memory::{Region, bytes, grouped};

use super::findings::Key;
use super::regions::RegionUse;
use super::{Finding, Kind, LaunchChecker};
use crate::Check;
use crate::explain::{self, WithProvenance};
use crate::race::verb;
use crate::shadow::Shadow;
use crate::transfer::{place_in, space_of};

/// One variable or allocation: its generic addresses, and its shadow memory.
pub struct Area {
    pub bounds: Range<u64>,
    /// The address of the shadow's first byte.
    pub base: u64,
    pub shadow: Arc<Shadow>,
    pub owner: Owner,
}

pub enum Owner {
    Shared { rank: usize, part: SharedPart },
    Region(RegionUse),
}

#[derive(Clone)]
pub enum SharedPart {
    /// A variable, with its mangled name.
    Variable(String),
    Reserved,
    Dynamic,
}

impl Area {
    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        address.wrapping_sub(self.bounds.start)
            < (self.bounds.end - self.bounds.start + 1).saturating_sub(bytes)
    }

    pub fn is_reserved(&self) -> bool {
        matches!(self.owner, Owner::Shared { part: SharedPart::Reserved, .. })
    }

    #[inline(always)]
    pub fn region(&self) -> Option<&Region> {
        if let Owner::Region(used) = &self.owner { Some(&used.region) } else { None }
    }

    pub fn space(&self) -> &'static str {
        self.region().map_or("shared", space_of)
    }

    fn noun(&self) -> String {
        let size = grouped(self.bounds.end - self.bounds.start);
        match &self.owner {
            Owner::Region(used) => used.region.noun(),
            Owner::Shared { part: SharedPart::Variable(name), .. } => {
                let name = demangle(name);
                format!("the {size}-byte shared variable `{}`", name.rsplit("::").next().unwrap_or(&name))
            }
            Owner::Shared { part: SharedPart::Reserved, .. } => {
                "the shared memory that the system reserves".into()
            }
            Owner::Shared { part: SharedPart::Dynamic, .. } => {
                format!("the {size} bytes of dynamic shared memory")
            }
        }
    }

    /// Adds to a finding the variable or allocation that an address is in, and the offset there.
    pub fn locate(&self, finding: Finding, address: u64) -> Finding {
        let offset = address - self.bounds.start;
        match self.region() {
            Some(region) => {
                Finding { memory: Some(place_in(region, offset)), ..finding }.with_provenance(region)
            }
            None => Finding {
                memory: Some(format!("at offset {} of {}", grouped(offset), self.noun())),
                ..finding
            },
        }
    }
}

/// Completes a sentence about an access that is not wholly inside some bytes.
pub fn overrun(access: Range<i64>, inside: Range<i64>, noun: &str) -> String {
    if access.start < inside.start {
        format!("is {} before the start of {noun}", bytes(inside.start.abs_diff(access.start)))
    } else if access.start < inside.end {
        format!("runs {} past the end of {noun}", bytes(access.end.abs_diff(inside.end)))
    } else {
        format!("is {} past the end of {noun}", bytes(access.start.abs_diff(inside.end)))
    }
}

/// One lane's access that is not valid.
#[derive(Clone, Copy)]
pub struct BadAccess {
    pub origin: Origin,
    pub address: u64,
    pub bytes: u64,
    pub usage: Use,
}

impl BadAccess {
    fn describe(self) -> String {
        format!("{} of {}", verb(self.usage), bytes(self.bytes))
    }
}

pub enum Lookup {
    /// The address is in this area, though the whole access may not be.
    In(Arc<Area>),
    /// The address is in the kernel's parameters, or is one that the instruction cannot take. The engine checks these
    /// exactly.
    Elsewhere,
    Nowhere,
}

impl LaunchChecker {
    pub(super) fn shared_areas(&self, rank: usize, shadow: &Arc<Shadow>) -> Vec<Arc<Area>> {
        let kernel = &self.grid.checked.kernel;
        let base = SHARED_WINDOW + if kernel.program.clustered { (rank as u64) << RANK_SHIFT } else { 0 };
        let dynamic =
            kernel.program.shared_bytes..kernel.program.shared_bytes + self.common.dynamic_shared_bytes;
        let variables = self.grid.checked.variables.shared.iter().map(|variable| {
            (variable.bytes.clone(), variable.name.clone().map_or(SharedPart::Reserved, SharedPart::Variable))
        });
        let area = |(bytes, part): (Range<u32>, _)| Area {
            bounds: base + u64::from(bytes.start)..base + u64::from(bytes.end),
            base,
            shadow: Arc::clone(shadow),
            owner: Owner::Shared { rank, part },
        };
        variables.chain([(dynamic.clone(), SharedPart::Dynamic)]).map(area).map(Arc::new).collect()
    }

    /// Returns the shared variables of the block that an address is in, or else those of the running block.
    fn variables_near(&self, address: u64) -> &[Arc<Area>] {
        let rank = Some(address as u32 >> RANK_SHIFT).filter(|_| self.grid.checked.kernel.program.clustered);
        let blocks = &self.cluster.blocks;
        &rank.and_then(|rank| blocks.get(rank as usize)).unwrap_or(&blocks[self.rank]).variables
    }

    /// Finds the area of any address but a local one.
    #[inline]
    pub(super) fn look_up(&mut self, space: Space, address: u64) -> Lookup {
        let holds = |area: &&Arc<Area>| area.bounds.contains(&address);
        let found = if is_in(SHARED_WINDOW, address) && space != Space::Global {
            self.variables_near(address).iter().find(holds).cloned()
        } else if [SHARED_WINDOW, LOCAL_WINDOW, PARAM_WINDOW].into_iter().any(|window| is_in(window, address))
        {
            return Lookup::Elsewhere;
        } else {
            let is_live =
                |area: &&Arc<Area>| area.region().is_some_and(|region| !region.annotations.is_freed());
            self.regions.iter().find(holds).filter(is_live).cloned().or_else(|| self.find_region(address))
        };
        found.map_or(Lookup::Nowhere, Lookup::In)
    }

    fn note_bad_access(
        &mut self,
        kind: Kind,
        warp: &Warp,
        origin: Origin,
        describe: impl FnOnce(&Self, crate::Site) -> Finding,
    ) {
        self.has_explained_fault = self.checker.is_on(Check::Mem);
        self.note(Key::new(kind, self.stack(warp, origin)), warp, describe);
    }

    #[cold]
    pub(super) fn report_misaligned(&mut self, warp: &Warp, bad_access: BadAccess, area: &Area) {
        self.note_bad_access(Kind::Misaligned, warp, bad_access.origin, |_, site| {
            let message = format!(
                "{} is misaligned: its address must be a multiple of {}",
                bad_access.describe(),
                bad_access.bytes
            );
            area.locate(Finding::new(Kind::Misaligned, message, [site]), bad_access.address)
        });
    }

    /// Reports an access that is out of bounds. `area` holds its first byte, if any area does.
    #[cold]
    pub(super) fn report_outside(&mut self, warp: &Warp, bad_access: BadAccess, area: Option<&Area>) {
        self.note_bad_access(Kind::OutOfBounds, warp, bad_access.origin, |observer, site| {
            let is_shared = is_in(SHARED_WINDOW, bad_access.address);
            // A shared address has 32 bits, and so a negative one wraps.
            let signed = |address: u64| if is_shared { i64::from(address as i32) } else { address as i64 };
            let start = signed(bad_access.address);
            let distance = |area: &&Arc<Area>| {
                let (before, after) = (signed(area.bounds.start) - start, start - signed(area.bounds.end));
                // An overrun is more likely than an underrun, and than a use of memory that the launch does not have.
                (area.bounds.is_empty() && before != 0, if before > 0 { 4 * before } else { after })
            };
            let variables = if is_shared { observer.variables_near(bad_access.address) } else { &[] };
            let Some(area) = area.or(variables.iter().min_by_key(distance).map(|area| &**area)) else {
                return explain::at_address(
                    None,
                    &bad_access.describe(),
                    &observer.grid.checked.memory,
                    bad_access.address,
                    site,
                );
            };
            let inside = signed(area.bounds.start)..signed(area.bounds.end);
            let message = format!(
                "{} {}",
                bad_access.describe(),
                overrun(start..start + bad_access.bytes as i64, inside, &area.noun())
            );
            let finding = Finding::new(Kind::OutOfBounds, message, [site]);
            area.region().into_iter().fold(finding, Finding::with_provenance)
        });
    }

    #[cold]
    pub(super) fn report_outside_frame(&mut self, warp: &Warp, bad_access: BadAccess) {
        let start = i64::from((bad_access.address % WINDOW_BYTES) as i32);
        let nearest = self.state(warp).local.nearest(start, warp.first_lane());
        self.note_bad_access(Kind::OutOfBounds, warp, bad_access.origin, |_, site| {
            let problem = match nearest {
                Some(inside) => {
                    let noun = format!(
                        "a function's {} of local variables",
                        bytes(inside.end.abs_diff(inside.start))
                    );
                    overrun(start..start + bad_access.bytes as i64, inside, &noun)
                }
                None => "is outside the local variables of the functions that are running".into(),
            };
            Finding::new(Kind::OutOfBounds, format!("{} {problem}", bad_access.describe()), [site])
        });
    }
}
