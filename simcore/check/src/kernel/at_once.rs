//! Passes the access of a whole warp at once, where its lanes are in one area, all is defined and nothing conflicts. That is nearly
//! every access, and all that compiled code asks. [`LaunchChecker::access`] takes the rest, and alone makes findings.

use std::sync::Arc;

use exec::observe::Footprint;
use exec::{Instruction, Warp};
use ir::{AtomicOperation, Op, Space, ThreadScope, Use, WARP, WINDOW_BYTES, is_local};
use memory::Kind;

use super::LaunchChecker;
use super::bounds::{Area, Lookup, Owner};
use super::workers::stripe_of;
use crate::Check;
use crate::checked_kernel::StackId;
use crate::history::{Agent, Epoch, FastPath, History, Watermarks, record_coalesced};
use crate::read_set::{self, ReadSet};

const CACHED_SITES: usize = 512;

/// Where an instruction last went, and what its accesses there need.
struct Site {
    /// The address of the instruction, and its call stack.
    key: (usize, StackId),
    /// The addresses of the area, and that of its shadow's first byte.
    start: u64,
    length: u64,
    base: u64,
    bytes: u64,
    usage: Use,
    /// It has the kind of access and the stack, and no block, thread or time.
    epoch: Epoch,
    needs: Needs,
    area: Arc<Area>,
}

enum Needs {
    /// It is in the running block's shared memory.
    Interval,
    ReadSet(Arc<ReadSet>),
    History {
        is_host_visible: bool,
    },
}

/// A direct-mapped cache of sites.
#[derive(Default)]
pub struct Sites(Vec<Option<Site>>);

impl Sites {
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl LaunchChecker {
    #[inline(always)]
    pub(super) fn pass_at_once(
        &mut self,
        instruction: &Instruction,
        warp: &Warp,
        start: u64,
        footprint: &Footprint,
    ) -> bool {
        let block = &mut self.cluster.blocks[self.rank];
        let calls = &block.warps[warp.index as usize].calls;
        let Some(stack) =
            calls.common_caller(warp.lanes).map(|caller| self.grid.checked.stack(instruction.origin, caller))
        else {
            return false;
        };
        let key = (std::ptr::from_ref(instruction).addr(), stack);
        let (index, span) = (instruction.origin.0 as usize % CACHED_SITES, u64::from(footprint.span));
        let fits = |site: &&Site| {
            site.key == key && site.length.saturating_sub(start.wrapping_sub(site.start)) >= span
        };
        let Some(site) = self.sites.0.get(index).and_then(|site| site.as_ref().filter(fits)) else {
            return self.pass_at_new_site(instruction, warp, (start, footprint), (key, index));
        };
        let offset = start - site.base;
        match &site.needs {
            Needs::ReadSet(read_set) if self.stripes == 0 => {
                let passes = site.area.shadow.defined.has(offset, footprint, site.bytes);
                read_set.add(offset, footprint);
                passes
            }
            Needs::Interval if site.usage == Use::Read && self.stripes == 0 => {
                let epoch = site
                    .epoch
                    .at(self.cluster.order.serial(self.rank), self.cluster.order.now(self.rank))
                    .by(warp.thread(0));
                block.shared.defined.has(offset, footprint, site.bytes)
                    && (block.interval.add(epoch, warp.lanes, (offset, footprint), site.bytes, false)
                        || self.pass_at(index, instruction, warp, start, footprint))
            }
            _ => self.pass_at(index, instruction, warp, start, footprint),
        }
    }

    #[inline(never)]
    fn pass_at_new_site(
        &mut self,
        instruction: &Instruction,
        warp: &Warp,
        (start, footprint): (u64, &Footprint),
        (key, index): ((usize, StackId), usize),
    ) -> bool {
        let (access, effect, span) =
            (&instruction.access, &instruction.definition.effect, u64::from(footprint.span));
        let (usage, bytes) =
            (effect.use_of(access.space).expect("an access uses its own space"), access.size() as u64);
        let compares = matches!(instruction.definition.op, Op::Atomic { update, .. } if update.operation == AtomicOperation::Cas);
        let is_shared_atomic = usage == Use::Atomic
            && access.space == Space::Shared
            && !compares
            && self.grid.checked.role_of(instruction.origin).is_none();
        if access.space == Space::Param {
            return true;
        } else if access.collective || access.is_strong() && !is_shared_atomic {
            return false;
        } else if is_local(access.space, start) {
            return span == bytes
                && self.pass_in_local_memory(
                    warp,
                    (start % WINDOW_BYTES) as usize,
                    bytes as usize,
                    usage,
                    access.parameter,
                );
        }
        let Lookup::In(area) = self.look_up(access.space, start) else { return false };
        let needs = match &area.owner {
            _ if !area.holds(start, span) => return false,
            // The addresses of a cluster's blocks differ, and the rules for its atomics are in the history.
            Owner::Shared { .. } if self.grid.checked.kernel.program.clustered => return false,
            Owner::Shared { .. } => Needs::Interval,
            Owner::Region(used) if !used.is_settled(usage != Use::Read) => return false,
            Owner::Region(used) => self
                .read_set(&area, usage, bytes, key.1)
                .map_or(Needs::History { is_host_visible: used.region.is_host_visible() }, Needs::ReadSet),
        };
        let epoch = Epoch::new(0, Agent::THREAD, usage, access.order.scope, 0, key.1);
        let (first, length, base) = (area.bounds.start, area.bounds.end - area.bounds.start, area.base);
        self.sites.0.resize_with(CACHED_SITES, || None);
        self.sites.0[index] =
            Some(Site { key, start: first, length, base, bytes, usage, epoch, needs, area });
        self.pass_at(index, instruction, warp, start, footprint)
    }

    fn read_set(&self, area: &Area, usage: Use, bytes: u64, stack: StackId) -> Option<Arc<ReadSet>> {
        let (common, region) = (&self.common, area.region()?);
        let is_only_read = usage == Use::Read
            && matches!(region.kind(), Kind::Device | Kind::Constant)
            && common.only_reads(region);
        (is_only_read && common.is_large() && common.primary.is_empty() && self.checker.is_on(Check::Race))
            .then_some(())?;
        let epoch =
            Epoch::new(self.task.serials.start, Agent::THREAD, Use::Read, ThreadScope::Weak, 0, stack);
        let owner = read_set::Owner {
            kernel: Arc::as_ptr(&self.grid.checked).addr(),
            stream: self.task.stream.id,
            worker: self.worker,
        };
        area.shadow.read_sets.lock().open(epoch, owner, [bytes, region.size()], &self.watermarks)
    }

    fn pass_in_local_memory(
        &mut self,
        warp: &Warp,
        offset: usize,
        bytes: usize,
        usage: Use,
        is_parameter: bool,
    ) -> bool {
        let local = &mut self.state(warp).local;
        let (usable, undefined) = local.lane_masks(offset, bytes);
        let passes = (is_parameter || warp.lanes & !usable == 0)
            && (usage == Use::Write || warp.lanes & undefined == 0);
        if passes && usage == Use::Write {
            local.define(offset, bytes, warp.lanes);
        }
        passes
    }

    /// Passes an access that is inside the area of a cached site.
    #[inline(never)]
    fn pass_at(
        &mut self,
        index: usize,
        instruction: &Instruction,
        warp: &Warp,
        start: u64,
        footprint: &Footprint,
    ) -> bool {
        let Some(&Site { usage, bytes, base, ref needs, .. }) = self.sites.0[index].as_ref() else {
            return false;
        };
        let (offset, writes, checks_races) =
            (start - base, usage != Use::Read, self.checker.is_on(Check::Race));
        let lanes = || {
            footprint.lanes(warp.lanes, bytes as u32).map(|(lane, offset)| (lane, start + u64::from(offset)))
        };
        let (is_global, is_host_visible) =
            (!matches!(needs, Needs::Interval), matches!(needs, Needs::History { is_host_visible: true }));
        let last = start + u64::from(footprint.span) - 1;
        self.hold_stripes(match self.is_parallel && writes && is_global {
            true if u64::from(footprint.span) <= History::PAGE_BYTES => stripe_of(start) | stripe_of(last),
            true => lanes().fold(0, |stripes, (_, address)| stripes | stripe_of(address)),
            false => 0,
        });
        let Self { sites, cluster, rank, .. } = self;
        if !cluster.blocks[*rank].locks.is_empty() {
            return false;
        }
        let (Some(site), block, order) = (&sites.0[index], &mut cluster.blocks[*rank], &cluster.order) else {
            return false;
        };
        let shadow = if is_global { &site.area.shadow } else { &block.shared };
        let has_only_barriers = order.has_only_barriers(*rank, warp.index as usize);
        let may_communicate =
            || order.may_communicate(*rank, warp, instruction.access.order, &self.published);
        if usage != Use::Write && !shadow.defined.has(offset, footprint, bytes)
            || usage == Use::Atomic && may_communicate()
            || is_host_visible && writes && !has_only_barriers
        {
            return false;
        }
        if let (true, Owner::Region(used)) = (is_host_visible && checks_races, &site.area.owner) {
            let mut protect =
                |address| self.protected.add(&self.checker, &self.task, &used.region, address, writes);
            if footprint.is_dense {
                [start, last].into_iter().for_each(protect)
            } else {
                lanes().for_each(|(_, address)| protect(address))
            }
        }
        let epoch = site.epoch.at(order.serial(*rank), order.now(*rank)).by(warp.thread(0));
        let reads =
            usage == Use::Atomic && instruction.definition.classes.len() > instruction.definition.sources;
        let watermarks = Watermarks {
            block_time: block.interval.time(),
            is_exact: has_only_barriers,
            is_read_only: instruction.access.read_only,
            ..self.watermarks
        };
        let is_coalesced = is_global
            && footprint.is_adjacent
            && warp.lanes == u32::MAX
            && offset & (bytes * WARP as u64 - 1) == 0;
        let is_recorded = match &site.needs {
            _ if !checks_races => true,
            Needs::ReadSet(read_set) => {
                read_set.add(offset, footprint);
                true
            }
            Needs::Interval if block.interval.add(epoch, warp.lanes, (offset, footprint), bytes, reads) => {
                true
            }
            _ if usage == Use::Atomic || is_global && !self.common.primary.is_empty() => false,
            _ if is_coalesced
                && record_coalesced(shadow, offset, footprint.span.into(), epoch, &watermarks) =>
            {
                true
            }
            _ => {
                if !is_global {
                    block.interval.replay(shadow);
                }
                let mut addresses = [start; WARP];
                lanes().for_each(|(lane, address)| addresses[lane] = address);
                let fast_path = FastPath { addresses: &addresses, base, bytes, epoch, watermarks, is_global };
                let left = if has_only_barriers { fast_path.run(shadow, warp.lanes) } else { warp.lanes };
                // Another worker must not find a record of a store whose value is not there.
                if left != 0 && self.stripes != 0 {
                    fast_path.withdraw(shadow, warp.lanes & !left);
                }
                left == 0
            }
        };
        if is_recorded && usage == Use::Write {
            shadow.defined.note_store(instruction.access.element);
            shadow.defined.add(offset, footprint, bytes);
        }
        is_recorded
    }
}
