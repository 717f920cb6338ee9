//! Checks the threads of one launch, as the engine's observer.
//!
//! `access` takes each access to `bounds`, to the shadow's history, and to `undefined`. `order` keeps the threads'
//! vector clocks, and `divergence` checks that they reach the same barriers.

mod access;
mod bounds;
mod calls;
mod divergence;
mod events;
mod findings;
mod happens_before;
mod local;
mod order;
mod perturbation;
mod races;
mod taint;
mod undefined;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;

use bounds::Area;
use calls::Calls;
use divergence::Divergence;
use exec::observe::{Arrival, Placement, Step};
use exec::{Collective, Fault, Flow, Observer, Slot, Warp};
use findings::{Key, LaunchFindings};
use happens_before::SilentStores;
use ir::{BlockId, Completion, FenceKind, Op, Origin, Spread, WARP, Words, bits};
use launch::Launch;
use local::LocalShadow;
use order::ClusterOrder;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use taint::{ByteTaint, Spills, Taints};
use undefined::Purpose;

use super::checked_kernel::{CheckedGrid, StackId};
use super::clock::Clock;
use super::history::Watermarks;
use super::shadow::Shadow;
use super::timeline::{OrderCache, Work};
use super::{Check, Checker, Finding, Kind, Site, Task};

pub struct LaunchChecker {
    checker: Arc<Checker>,
    task: Arc<Task>,
    grid: CheckedGrid,
    dynamic_shared_bytes: u32,
    /// The serial numbers of the launch before this one in its stream, if this one may start before that ends.
    primary: Range<u64>,
    /// The cluster of the running block. Once it has ended, its storage is reused for the next.
    cluster: Cluster,
    rank: usize,
    suspended: FxHashMap<u64, Cluster>,
    /// What has been released through each global address, to the whole device.
    published: FxHashMap<u64, Clock>,
    /// The watermarks, the cache of order and the recent regions are valid for one time slice.
    watermarks: Watermarks,
    order_cache: OrderCache,
    regions: Vec<Arc<Area>>,
    findings: LaunchFindings,
    has_explained_fault: bool,
}

#[derive(Default)]
struct Cluster {
    /// The cluster's index in the grid, for as long as it has threads.
    index: Option<u64>,
    order: ClusterOrder,
    silent_stores: SilentStores,
    blocks: Vec<Block>,
}

struct Block {
    shared: Arc<Mutex<Shadow>>,
    /// The variables in the block's shared memory, by rising address.
    variables: Vec<Arc<Area>>,
    /// The undefined bytes that threads have stored to shared memory, by offset.
    stored: FxHashMap<u64, ByteTaint>,
    warps: Vec<WarpState>,
    divergence: Divergence,
}

#[derive(Default)]
struct WarpState {
    taints: Taints,
    local: LocalShadow,
    calls: Calls,
    spills: Spills,
}

impl LaunchChecker {
    pub fn new(checker: Arc<Checker>, task: Arc<Task>, launch: &Launch) -> Self {
        let Work::Launch(grid) = &task.work else { unreachable!("only a launch is watched") };
        let primary = launch.starts_early.then(|| checker.timeline().launch_before(&task)).flatten();
        Self {
            primary: primary.unwrap_or_default(),
            checker,
            grid: grid.clone(),
            task,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            cluster: Cluster::default(),
            rank: 0,
            suspended: FxHashMap::default(),
            published: FxHashMap::default(),
            watermarks: Watermarks::default(),
            order_cache: OrderCache::default(),
            regions: Vec::new(),
            findings: LaunchFindings::default(),
            has_explained_fault: false,
        }
    }

    fn start_cluster(&mut self, index: u64) {
        let (blocks, warps) =
            (self.grid.cluster.volume(), (self.grid.block.volume() as usize).div_ceil(WARP));
        while self.cluster.blocks.len() < blocks as usize {
            let shared = Arc::default();
            let variables = self.shared_areas(self.cluster.blocks.len(), &shared);
            let warps = std::iter::repeat_with(WarpState::default).take(warps).collect();
            self.cluster.blocks.push(Block {
                shared,
                variables,
                stored: FxHashMap::default(),
                warps,
                divergence: Divergence::default(),
            });
        }
        let serials = &self.task.serials;
        self.cluster.index = Some(index);
        self.cluster.order.reset(
            serials.start + index * blocks % (serials.end - serials.start),
            blocks as usize,
            warps,
        );
        self.cluster.silent_stores.clear();
        for block in &mut self.cluster.blocks {
            let bytes =
                block.variables.last().map(|area| area.length).filter(|_| self.checker.is_on(Check::Init));
            let mut shared = block.shared.lock();
            shared.reset(bytes);
            for area in block.variables.iter().filter(|area| area.is_reserved()) {
                shared.define(area.bounds.start - area.base, area.bounds.end - area.bounds.start);
            }
            block.stored.clear();
            block.divergence.reset(warps);
            for warp in &mut block.warps {
                warp.taints.clear();
                warp.local.reset();
                warp.calls.reset();
                warp.spills = Spills::default();
            }
        }
    }

    fn state(&mut self, warp: &Warp) -> &mut WarpState {
        &mut self.cluster.blocks[self.rank].warps[warp.index as usize]
    }

    /// Returns the running block's serial number.
    fn serial(&self) -> u64 {
        self.cluster.order.serial(self.rank)
    }

    /// Returns the call stack of the first of the warp's lanes at this instruction.
    fn stack(&self, warp: &Warp, origin: Origin) -> StackId {
        let calls = &self.cluster.blocks[self.rank].warps[warp.index as usize].calls;
        self.grid.checked.stack(origin, calls.caller(warp.first_lane()))
    }

    fn site_in(&self, rank: usize, stack: StackId, thread: u32) -> Site {
        self.grid.site(stack, self.cluster.order.serial(rank) - self.task.serials.start, thread)
    }

    /// Counts the warp's lanes for a finding, which `describe` makes from the first one's site if it is new.
    fn note(&mut self, key: Key, warp: &Warp, describe: impl FnOnce(&Self, Site) -> Finding) {
        if !self.checker.is_on(key.kind.check()) {
            return;
        }
        if !self.findings.contains(key) {
            let site = self.site_in(self.rank, key.stack, warp.thread(warp.first_lane()));
            let finding = describe(self, Site { threads: Some(1), ..site });
            self.findings.insert(key, finding);
        }
        self.findings.count(key, self.serial(), warp);
    }

    /// Applies the effect of an instruction that has run to the vector clocks, the call stacks and the frames.
    fn follow(&mut self, step: &Step<'_, '_>) {
        let (warp, rank, checked, effect) = (step.warp(), self.rank, &self.grid.checked, step.effect());
        let Cluster { order, blocks, .. } = &mut self.cluster;
        let state = &mut blocks[rank].warps[warp.index as usize];
        let frames = || by_value(warp.lanes, step.read(0));
        let is_copy = effect.completion != Completion::InOrder;
        match *step.op() {
            Op::Fence { kind: FenceKind::Memory, .. } => order.fence(rank, &warp, effect.order),
            Op::Fence { kind: FenceKind::MbarrierInit, .. } => order.fence_initialisations(rank, &warp),
            Op::Fence { kind: FenceKind::Proxy, .. } => order.fence_proxies(rank, &warp),
            Op::WaitForGrid if !self.primary.is_empty() => {
                order.wait_for_grid(rank, &warp, self.primary.start)
            }
            Op::CommitGroup { .. } if is_copy => order.commit(rank, &warp, effect.completion),
            Op::WaitGroups { newest_left, .. } if is_copy => {
                order.await_groups(rank, &warp, effect.completion, newest_left)
            }
            Op::ArrivedInCluster { .. } => order.arrive_in_cluster(rank, &warp, effect.order),
            Op::WaitedInCluster => order.wait_in_cluster(rank, &warp),
            Op::WillCall => state.calls.push(warp.lanes, |caller| checked.stack(step.origin(), caller)),
            Op::Returned => state.calls.pop(warp.lanes),
            Op::OpenFrame { layout } => {
                let (layout, is_undefined) =
                    (&checked.variables.frames[layout], self.checker.is_on(Check::Init));
                frames()
                    .for_each(|(base, lanes)| state.local.open(base as usize, lanes, layout, is_undefined));
            }
            Op::CloseFrame { bytes } => {
                frames().for_each(|(base, lanes)| state.local.close(base as usize, bytes as usize, lanes));
            }
            _ => {}
        }
    }

    /// Runs an instruction that may touch memory.
    fn effect(&mut self, step: &mut Step<'_, '_>) -> Flow {
        let (warp, orders_warp) = (step.warp(), step.effect().orders_warp);
        if orders_warp {
            self.cluster.order.sync_warp(self.rank, &warp);
        }
        let result = match step.spread() {
            Spread::Transfers => self.access(step),
            _ => self.run_with_events(step).map(|()| self.follow(step)),
        };
        if orders_warp {
            self.cluster.order.sync_warp(self.rank, &warp);
        }
        self.has_explained_fault &= result.is_err();
        result
    }

    /// Adds the calls that a fault's threads are in.
    fn add_callers(&self, fault: &mut Fault) {
        for site in &mut fault.sites {
            let Self { cluster, suspended, grid, task, .. } = self;
            let clusters = suspended.values().chain([cluster]);
            let mut blocks = clusters.flat_map(|cluster| cluster.blocks.iter().zip(cluster.order.serials()));
            let found = blocks.find(|(_, serial)| grid.position(serial - task.serials.start) == site.block);
            let Some((block, _)) = found else { continue };
            let thread = grid.block.index_of(site.first_thread) as usize;
            let caller = block.warps[thread / WARP].calls.caller(thread % WARP);
            site.location = grid.checked.locate(grid.checked.stack(site.origin, caller));
        }
    }
}

/// Returns the mask of the lanes that satisfy `fits`. It tests all 32, so that it vectorises.
#[inline(always)]
fn lanes_where(fits: impl Fn(usize) -> bool) -> u32 {
    (0..WARP).fold(0, |mask, lane| mask | u32::from(fits(lane)) << lane)
}

/// Groups lanes by their values, and yields each value with its lanes.
fn by_value<T: Copy + PartialEq>(mut lanes: u32, values: [T; WARP]) -> impl Iterator<Item = (T, u32)> {
    std::iter::from_fn(move || {
        let value = values[bits(lanes).next()?];
        let alike = lanes_where(|lane| values[lane] == value) & lanes;
        lanes &= !alike;
        Some((value, alike))
    })
}

impl Observer for LaunchChecker {
    fn slice(&mut self, body: &mut dyn FnMut(&mut dyn Observer)) {
        let checker = Arc::clone(&self.checker);
        let _guard = checker.slice_lock.lock();
        self.watermarks = checker.timeline().watermarks(&self.task);
        body(self);
        self.order_cache = OrderCache::default();
        self.regions.clear();
        if self.findings.is_overdue() {
            self.findings.flush(&checker);
        }
    }

    /// Chooses an order that is ascending, descending, or a rotation of either.
    fn shuffle(&self, round: u64, index: u64, count: u64) -> u64 {
        let seed = self.checker.config.seed;
        match seed {
            0 => return index,
            1 => return count - 1 - index,
            _ => {}
        }
        let random = BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, round));
        ((random >> 1) + if random & 1 == 0 { index } else { count - 1 - index }) % count
    }

    fn enter(&mut self, Placement { cluster: index, rank }: Placement) {
        self.rank = rank as usize;
        if self.cluster.index == Some(index) {
            return;
        }
        if let Some(other) = self.cluster.index {
            self.suspended.insert(other, std::mem::take(&mut self.cluster));
        }
        match self.suspended.remove(&index) {
            Some(cluster) => self.cluster = cluster,
            None => self.start_cluster(index),
        }
    }

    fn finish_cluster(&mut self) {
        self.cluster.index = None;
        self.findings.forget_threads(self.cluster.order.serials());
    }

    fn basic_block(&mut self, warp: &Warp, block: BlockId) {
        if self.grid.checked.waits {
            self.cluster.blocks[self.rank].divergence.pass(warp, block, self.grid.checked.convergence(block));
        }
    }

    fn instruction(&mut self, step: &mut Step<'_, '_>) -> Flow {
        match step.op() {
            Op::Pure(_) if self.state(&step.warp()).taints.is_empty() => step.run(),
            Op::Pure(_) => self.compute(step),
            op if op.is_counter() => step.run(),
            &Op::Unset { ty, partly } => {
                self.unset(step, ty, partly);
                Ok(())
            }
            Op::Spill { .. } | Op::Reload { .. } => self.spill_or_reload(step),
            op if op.is_marker() => {
                self.follow(step);
                Ok(())
            }
            _ => self.effect(step),
        }
    }

    fn decide(&mut self, warp: &Warp, register: Slot, origin: Origin) {
        self.require_defined(warp, register, origin, Purpose::Branch);
    }

    fn meet(
        &mut self,
        warp: &Warp,
        live: u32,
        collective: Collective,
        arrivals: &[Arrival<'_>],
        sources: &[Words],
    ) {
        let op = arrivals[0].0.op;
        self.check_members(warp, live, arrivals, &sources[0]);
        self.exchange(warp, collective, arrivals, sources, op.spread() == Spread::Shuffles);
        for (_, lanes) in by_value(warp.lanes, sources[0]) {
            let (order, warp) = (&mut self.cluster.order, &Warp { lanes, ..*warp });
            if op.effect().orders_warp {
                order.sync_warp(self.rank, warp)
            } else {
                order.share_clocks(self.rank, warp)
            }
        }
    }

    fn arrive(&mut self, warp: &Warp, barrier: usize, is_for_all: bool, arrivals: &[Arrival<'_>]) {
        for &(wait, lanes) in arrivals {
            let warp = Warp { lanes, ..*warp };
            wait.sources
                .iter()
                .for_each(|&slot| self.require_defined(&warp, slot, wait.origin, Purpose::Barrier));
            wait.results.iter().for_each(|&slot| self.state(&warp).taints.define(slot, lanes));
        }
        self.check_arrival(warp, barrier, is_for_all, arrivals);
        if !arrivals[0].0.holds_back() {
            self.cluster.order.arrive(self.rank, warp, barrier);
        }
    }

    fn release(&mut self, barrier: Option<usize>, warps: u32, live_warps: u32) {
        let block = &mut self.cluster.blocks[self.rank];
        // A barrier for all threads waits for those that exit, too.
        let is_for_all = barrier.is_some_and(|barrier| block.divergence.complete(barrier));
        let is_whole_block =
            is_for_all && live_warps == warps || warps.count_ones() as usize == block.warps.len();
        self.cluster.order.release(self.rank, barrier, warps, is_whole_block);
    }

    fn exit(&mut self, warp: &Warp) {
        if self.grid.checked.waits {
            self.check_exit(warp);
        }
    }

    fn finish(&mut self, fault: Option<&mut Fault>) -> bool {
        self.findings.flush(&self.checker);
        fault.into_iter().for_each(|fault| self.add_callers(fault));
        self.has_explained_fault
    }
}
