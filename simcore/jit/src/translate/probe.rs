//! Translates the instructions that count and log for coverage and traces.

use std::mem::offset_of;

use ir::{Access, Op, Space, WARP};
use record::SECTOR_BYTES;

use super::Translator;
use super::operand::Operand;
use crate::count::{
    ACCESS, CACHED_ACCESSES, COUNTERS, CachedAccess, Counter, EVENTS, Event, Probe, WIDEST_PROBE,
};
use crate::graph::{Base, Condition, Guard, Kind, Value, Width};
use crate::runtime::{DRAIN, Frame, PROBE, Workspace};
use crate::scalar::{ALL_LANES, Number, Scalar, Test};
use crate::shape::Shape;

/// A site's cache has room for this many different sets of lanes.
const LANE_SETS: u64 = 32;

impl Translator<'_, '_> {
    /// Gives none if the instruction needs its handler. It has no guard, unless it counts an access.
    pub(super) fn probe(&mut self, op: Op, sources: &[Operand], lanes: Value) -> Option<()> {
        (self.function.counters.len() + 3 <= COUNTERS).then_some(())?;
        let g = &self.g;
        let (one, population) = (1.number(g), |lanes| g.narrow(Scalar::Population, lanes, lanes));
        let set = |negated| {
            let predicate = sources[0].values[0];
            g.logic(Scalar::And, if negated { g.invert(predicate) } else { predicate }, lanes)
        };
        let counts = match op {
            Op::Cover { counter, branch } => {
                let taken = branch.then(|| (Counter::Coverage(counter, 1), population(set(false))));
                [(Counter::Coverage(counter, 0), population(lanes))].into_iter().chain(taken).collect()
            }
            Op::CountLanes { site } if g.number_of(lanes) == Some(ALL_LANES) => {
                vec![(Counter::WholeWarps(site), one)]
            }
            Op::CountLanes { site } => {
                vec![(Counter::Warps(site), one), (Counter::Threads(site), population(lanes))]
            }
            Op::CountGuard { site, negated } => {
                let (set, mut counts) = (set(negated), vec![(Counter::Warps(site), one)]);
                counts.push((Counter::Threads(site), population(set)));
                if !sources[0].shape.is_uniform() {
                    // The set is a subset of the lanes, so this holds if it is neither empty nor all of them.
                    let is_split = g.narrow(
                        Scalar::Compare(Test::Below),
                        g.narrow(Scalar::Sub, set, 1),
                        g.narrow(Scalar::Sub, lanes, 1),
                    );
                    counts.push((Counter::Splits(site), g.narrow(Scalar::And, is_split, 1)));
                }
                counts
            }
            Op::CountAccess { access, site, lanes: chosen, .. } => {
                let guard = sources.get(2).map_or(ALL_LANES.number(g), |predicate| predicate.values[0]);
                let lanes = g.narrow(Scalar::And, g.logic(Scalar::And, lanes, guard), u64::from(chosen));
                return self.count_access(access, site, sources, lanes);
            }
            _ => return None,
        };
        match op {
            Op::CountLanes { site } if self.target.logs_passes => {
                self.log(u64::from(site).number(g), lanes, None)
            }
            Op::CountGuard { site, negated } if self.target.logs_passes => {
                self.log(u64::from(site).number(g), set(negated), None)
            }
            _ => {}
        }
        for (counter, count) in counts {
            let offset = offset_of!(Workspace, counters) + size_of::<u64>() * self.function.counters.len();
            g.effect(Kind::Accumulate(offset as i32), &[g.workspace(), count]);
            self.function.counters.push(counter);
        }
        Some(())
    }

    /// Appends an [`Event`] to the queue.
    fn log(&self, number: Value, lanes: Value, address: Option<Value>) {
        let (g, used) = (&self.g, self.load_from_workspace(offset_of!(Workspace, event_bytes)));
        let has_room = Condition {
            test: Test::Below,
            wide: true,
            a: used,
            b: ((EVENTS * size_of::<Event>()) as u64).number(g),
        };
        let (guard, request) = (
            Guard { conditions: [has_room][..].into(), ..Guard::default() },
            g.nodes().guards.len() | DRAIN as usize,
        );
        let event = g.guard(request, guard, g.wide(Scalar::Add, used, g.workspace()), 0.number(g));
        let store = |bytes, field: usize, value| {
            g.store(Width::Scalar(bytes), event, (offset_of!(Workspace, events) + field) as i32, value, None)
        };
        store(4, offset_of!(Event, lanes), lanes);
        store(
            4,
            offset_of!(Event, code),
            g.narrow(Scalar::Add, self.warp(), g.narrow(Scalar::Mul, number, WARP as u64)),
        );
        address.inspect(|&address| store(8, offset_of!(Event, address), address));
        let used = g.wide(Scalar::Add, g.wide(Scalar::Sub, event, g.workspace()), size_of::<Event>() as u64);
        g.store(Width::Scalar(8), g.workspace(), offset_of!(Workspace, event_bytes) as i32, used, None);
    }

    fn warp(&self) -> Value {
        self.g.pure(Kind::Stable(Base::Frame, offset_of!(Frame, warp) as u32, 4), &[])
    }

    fn count_access(&mut self, access: Access, site: u32, sources: &[Operand], lanes: Value) -> Option<()> {
        let address = self.address(&access, sources, 0);
        let (offsets, scale) = match address.shape {
            Shape::Affine(offsets, _) => (offsets, 1),
            Shape::Indexed { offsets, scale, .. } => (offsets?, scale),
            _ => return None,
        };
        let (lowest, highest) = self.rules.tables.range(offsets);
        (highest.abs_diff(lowest).saturating_mul(scale) < WIDEST_PROBE).then_some(())?;
        // Moving all the lanes by a multiple of this leaves the cost the same.
        let period = match access.space {
            _ if address.shape.is_uniform() => 1,
            Space::Global | Space::Generic => SECTOR_BYTES,
            Space::Shared => 4,
            _ => 1,
        };
        let (g, first, size) = (&self.g, self.scalar(&address), access.size() as u64);
        let (phases, is_tagged) =
            ((period / size).max(1), access.space == Space::Generic || g.number_of(lanes).is_none());
        let (start, mut entries) = (self.function.cached_accesses, phases);
        let mut number = g.wide(Scalar::And, g.wide(Scalar::Shr, first, u64::from(size.ilog2())), phases - 1);
        if g.number_of(lanes).is_none() {
            // Most sets of lanes are the first or the last few of the warp, and few of those share a place.
            let set = g.narrow(
                Scalar::Add,
                g.narrow(Scalar::Population, lanes, lanes),
                g.narrow(Scalar::Shl, lanes, 4),
            );
            let set = g.narrow(Scalar::And, set, LANE_SETS - 1);
            (number, entries) =
                (g.wide(Scalar::Add, number, g.wide(Scalar::Mul, set, phases)), phases * LANE_SETS);
        }
        (start + entries <= CACHED_ACCESSES as u64).then_some(())?;
        let base = offset_of!(Workspace, cached_accesses) + start as usize * size_of::<CachedAccess>();
        let entry =
            g.wide(Scalar::Add, g.wide(Scalar::Mul, number, size_of::<CachedAccess>() as u64), g.workspace());
        // The upper word of a generic address says which state space it is in.
        let tag = if access.space == Space::Generic {
            g.wide(Scalar::Or, g.wide(Scalar::And, first, !ALL_LANES), lanes)
        } else {
            lanes
        };
        let field = |offset: usize| g.load(Width::Scalar(8), entry, (base + offset) as i32);
        let priority = g.wide(
            Scalar::Sub,
            g.pure(Kind::Stable(Base::Workspace, offset_of!(Workspace, priority) as u32, 8), &[]),
            self.warp(),
        );
        let mut guard = Guard::default();
        guard.conditions.push(Condition {
            test: Test::BelowOrEqual,
            wide: true,
            a: priority,
            b: field(offset_of!(CachedAccess, priority)),
        });
        if is_tagged {
            guard.conditions.push(Condition {
                test: Test::Equal,
                wide: true,
                a: tag,
                b: field(offset_of!(CachedAccess, tag)),
            });
        }
        guard.conditions.extend(self.does_not_wrap(&address));
        guard.addresses = [entry, tag].into_iter().chain(address.values).collect();
        let entry = g.guard(self.function.probes.len() | PROBE as usize, guard, entry, lanes);
        g.effect(Kind::Accumulate((base + offset_of!(CachedAccess, hits)) as i32), &[entry, 1.number(g)]);
        if self.target.logs_accesses {
            self.log(g.narrow(Scalar::Add, number, start + u64::from(ACCESS)), lanes, Some(first));
        }
        self.function.cached_accesses += entries;
        self.function.probes.push(Probe { site, access, address: address.shape, start: start as usize });
        Some(())
    }
}
