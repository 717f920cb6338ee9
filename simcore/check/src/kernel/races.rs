//! Checks the accesses of a warp against the history of their memory, and passes on the clocks that strong ones release.

use exec::Warp;
use exec::observe::Values;
use ir::{MemoryOrder, ThreadScope, Use, bits};
use smallvec::SmallVec;

use super::access::Visit;
use super::bounds::Area;
use super::order::Communication;
use super::tally::Key;
use super::view::{Change, ThreadView};
use super::{Cluster, Watcher, by_value};
use crate::Check;
use crate::history::{History, Horizon, Stamp, Sweep, Verdict};
use crate::race::Race;
use crate::shadow::pieces;
use crate::timeline::Precedence;

/// A verdict on one lane that is not [`Verdict::Clear`].
struct Incident {
    lane: usize,
    address: u64,
    /// The epoch of the access by the warp's first lane.
    stamp: Stamp,
    verdict: Verdict,
    lacks_acquire: bool,
}

impl Watcher {
    pub(super) fn communicate(
        &mut self,
        warp: &Warp,
        area: &Area,
        addresses: &Values,
        visit: Visit,
        ordering: MemoryOrder,
    ) {
        let order = &mut self.cluster.order;
        if self.checker.is_on(Check::Race)
            && order.may_communicate(self.rank, warp, ordering, &self.published)
        {
            let (reads, writes, is_global) = (visit.reads, visit.usage != Use::Read, area.region().is_some());
            for (address, lanes) in by_value(warp.lanes, *addresses) {
                let access = Communication { address, ordering, reads, writes, is_global };
                order.communicate(self.rank, &Warp { lanes, ..*warp }, &access, &mut self.published);
            }
        }
    }

    /// Checks and records the accesses of lanes that have the same call stack, and whose addresses are inside the area.
    pub(super) fn check_races(
        &mut self,
        warp: &Warp,
        area: &Area,
        addresses: &Values,
        visit: Visit,
        change: &mut Change<'_, '_, '_>,
    ) {
        if !self.checker.is_on(Check::Race) {
            return;
        }
        let (block, spot) = (self.serial(), self.spot(warp, visit.origin));
        let Cluster { order, echoes, .. } = &self.cluster;
        let stamp = Stamp::new(block, visit.agent, visit.usage, visit.scope, order.now(self.rank), spot)
            .by(warp.thread(0))
            .comparing(visit.compares);
        let (mut incidents, mut signal, mut shadow) =
            (SmallVec::<[Incident; 1]>::new(), None, area.shadow.lock());
        for (mut lanes, knowledge) in order.knowledge(self.rank, warp) {
            let facts = knowledge.seen.facts(block);
            let (floor, is_all) = (facts.map_or(0, |facts| facts.all), knowledge.seen.is_only_of(block));
            let horizon = Horizon { floor, is_all, ..self.horizon };
            if visit.scope == ThreadScope::Weak && visit.is_plain {
                let (base, length, is_global) = (area.base, area.length, area.region().is_some());
                lanes = Sweep { addresses, base, length, bytes: visit.bytes, stamp, horizon, is_global }
                    .run(&mut shadow, lanes);
                if lanes == 0 {
                    continue;
                }
            }
            let mut view = ThreadView {
                checker: &self.checker,
                task: &self.task,
                precedence: &mut self.precedence,
                cluster: order.serials(),
                block,
                knowledge,
                facts,
                horizon,
                echoes,
                address: 0,
                change,
                signal: &mut signal,
            };
            let stamp = stamp.marked(visit.releases || knowledge.has_fenced_for_device());
            for lane in bits(lanes) {
                let (offset, access) = (addresses[lane] - area.base, stamp.by(lane as u32));
                for (offset, bytes) in pieces(offset, visit.bytes, History::PAGE_BYTES) {
                    let (history, length) = shadow.page(offset, area.length);
                    history.visit(block, &horizon);
                    let cells =
                        history.cells((offset % History::PAGE_BYTES) as usize, bytes as usize, length, true);
                    for cell in cells {
                        view.address = area.base
                            + offset / History::PAGE_BYTES * History::PAGE_BYTES
                            + history.offset_of(cell);
                        let verdict = match visit.usage {
                            _ if visit.is_glance => history
                                .weak_conflict(cell, access, &mut view)
                                .filter(|&earlier| !knowledge.initialisations.covers(earlier))
                                .map_or(Verdict::Clear, Verdict::Race),
                            Use::Read => history.read(cell, access, &mut view),
                            _ => history.write(cell, access, visit.reads, &mut view),
                        };
                        if !matches!(verdict, Verdict::Clear) {
                            let lacks_acquire =
                                matches!(verdict, Verdict::Race(earlier) if knowledge.has_observed(earlier));
                            incidents.push(Incident {
                                lane,
                                address: view.address,
                                stamp,
                                verdict,
                                lacks_acquire,
                            });
                        }
                    }
                }
            }
        }
        drop(shadow);
        incidents.into_iter().for_each(|incident| self.settle(warp, area, incident));
        signal.inspect(|&write| self.concede_signal(write));
    }

    #[cold]
    fn settle(
        &mut self,
        warp: &Warp,
        area: &Area,
        Incident { lane, address, stamp, verdict, lacks_acquire }: Incident,
    ) {
        let earlier = match verdict {
            Verdict::Race(earlier) => earlier,
            Verdict::Echo(write) => return self.cluster.echoes.add(address, write, stamp, lane),
            Verdict::Clear => return,
        };
        let task = std::sync::Arc::clone(&self.task);
        let is_own = task.serials.contains(&earlier.serial());
        let other = if is_own { None } else { self.checker.timeline().task_of(earlier.serial()).cloned() };
        let Some(other) = other.as_ref().or(is_own.then_some(&task)) else { return };
        let race = Race {
            accesses: [(stamp.by(lane as u32), &task), (earlier, other)],
            space: area.space(),
            lacks_acquire,
        };
        let key = Key { kind: race.kind(), spot: stamp.spot, other: (earlier.spot, other.serials.start) };
        self.note(key, &Warp { lanes: 1 << lane, ..*warp }, |_, _| {
            area.locate(race.finding(), address.max(area.bounds.start))
        });
    }

    /// Orders a launch, as a whole, after another whose strong write it has seen.
    #[cold]
    fn concede_signal(&mut self, write: Stamp) {
        let mut timeline = self.checker.timeline();
        if let Some(signaller) = timeline.task_of(write.serial()).cloned() {
            timeline.concede_before(&signaller, write.is_marked());
        }
        self.precedence = Precedence::default();
    }
}
