//! The blocks that run together and share their shared memory. An ordinary launch has clusters of one block.
//!
//! One worker at a time runs a cluster, so shared memory needs none of the host's atomics.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use launch::Dim3;

use super::address::Window;
use super::block::{Block, TimeSlice};
use super::context::Environment;
use super::observe::{Observer, Placement};
use super::pending::Pending;
use super::schedule::Pause;
use crate::fault::{Fault, FaultKind, FaultSite};

/// A message lists at most this many places where threads are.
const MAX_SITES: usize = 8;

/// An observer reorders clusters within runs of at most this many. They must be few enough to be resident together,
/// since a block may wait for all those before it.
const SHUFFLED_CLUSTERS: u32 = 32;

/// The cluster that starts at the `turn`th turn.
fn shuffled(observer: &dyn Observer, turn: u64, environment: &Environment) -> u64 {
    let run = u64::from(environment.machine.resident_blocks.clamp(1, SHUFFLED_CLUSTERS));
    let first = turn - turn % run;
    first + observer.shuffle(first, turn - first, run.min(environment.clusters.volume() - first))
}

#[derive(Default)]
pub struct Cluster {
    /// The blocks are in the order of their ranks.
    blocks: Vec<Block>,
    /// A bit for each block that has threads left.
    running: u32,
    /// The block whose turn is next.
    turn: usize,
    pub index: u64,
    position: Dim3,
    /// A hash of its state, if it last stalled in a time slice that touched no global memory.
    stalled_state: Option<u64>,
    pending: Pending,
}

impl Cluster {
    pub fn prepare(&mut self, slice: &mut TimeSlice<'_>) {
        let shape = slice.environment.launch.cluster_shape();
        self.blocks.resize_with(shape.volume() as usize, Block::default);
        for (rank, block) in (0..).zip(&mut self.blocks) {
            block.prepare(rank, slice);
        }
        (self.index, self.position, self.pending) = Default::default();
    }

    /// Makes a prepared cluster, whose threads have all exited, the launch's cluster `index`.
    pub fn start(&mut self, index: u64, slice: &mut TimeSlice<'_>) {
        let clusters = slice.environment.clusters;
        let index =
            slice.observer.as_deref().map_or(index, |observer| shuffled(observer, index, slice.environment));
        let follows = self.index.checked_add(1) == Some(index);
        self.position = if follows { clusters.successor(self.position) } else { clusters.position(index) };
        (self.index, self.turn, self.running) = (index, 0, (1 << self.blocks.len()) - 1);
        for block in &mut self.blocks {
            block.start(index, self.position, slice);
        }
    }

    /// Runs until it ends, waits, or has used up the budget. After a fault it is of no more use. It may first run
    /// some of the `followers` to their ends: see [`Block::run`].
    pub fn run(&mut self, slice: &mut TimeSlice<'_>, followers: &mut Range<u64>) -> Result<Pause, Fault> {
        std::mem::swap(&mut self.pending, &mut slice.pending);
        let result = self.take_turns(slice, followers);
        std::mem::swap(&mut self.pending, &mut slice.pending);
        result
    }

    fn take_turns(&mut self, slice: &mut TimeSlice<'_>, followers: &mut Range<u64>) -> Result<Pause, Fault> {
        let stalled_state = self.stalled_state.take();
        slice.peers.clear();
        if self.blocks.len() > 1 && slice.environment.kernel.program.clustered {
            let running = self.running;
            let window = |(rank, block): (usize, &mut Block)| match running >> rank & 1 {
                0 => Window::EMPTY,
                _ => block.shared_window(),
            };
            slice.peers.extend(self.blocks.iter_mut().enumerate().map(window));
        }
        loop {
            let (mut moved, mut stalled) = (false, false);
            for _ in 0..self.blocks.len() {
                let rank = self.turn;
                self.turn = if rank + 1 == self.blocks.len() { 0 } else { rank + 1 };
                if self.running >> rank & 1 == 0 {
                    continue;
                }
                if let Some(observer) = &mut slice.observer {
                    observer.enter(Placement { cluster: self.index, rank: rank as u32 });
                }
                let (pause, advanced) = self.blocks[rank].run(slice, followers)?;
                if pause == Pause::Finished {
                    self.running &= !(1 << rank);
                    if self.running == 0 {
                        if let Some(observer) = &mut slice.observer {
                            observer.finish_cluster();
                        }
                        return Ok(pause);
                    } else if let Some(window) = slice.peers.get_mut(rank) {
                        *window = Window::EMPTY;
                    }
                }
                moved |= self.complete_barrier(slice) | (advanced && self.blocks.len() > 1);
                stalled |= pause == Pause::Stalled;
                if matches!(pause, Pause::Preempted { .. }) {
                    return Ok(pause);
                }
            }
            if !moved {
                if stalled && slice.regions.is_empty() {
                    self.stalled_state = Some(self.fingerprint());
                }
                // Threads that spin on shared memory and come back to the same state will do so for ever.
                let is_hopeless = !stalled || stalled_state.is_some() && stalled_state == self.stalled_state;
                return if is_hopeless { Err(self.deadlock(slice.environment)) } else { Ok(Pause::Stalled) };
            } else if slice.budget.fuel <= 0 {
                return Ok(Pause::Preempted { waited: stalled });
            }
        }
    }

    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.blocks.iter().for_each(|block| block.hash_state(&mut hasher));
        hasher.finish()
    }

    /// Completes `barrier.cluster` if every thread that is left has arrived.
    fn complete_barrier(&mut self, slice: &mut TimeSlice<'_>) -> bool {
        let complete = self.blocks.iter().all(Block::has_arrived_in_cluster);
        if complete {
            self.blocks.iter_mut().for_each(|block| block.pass_cluster_barrier(slice));
        }
        complete
    }

    fn deadlock(&self, environment: &Environment) -> Fault {
        let unit = if self.blocks.len() == 1 { "block" } else { "cluster" };
        let message = format!(
            "deadlock: each thread left in the {unit} waits at a barrier, a warp operation or a spin on shared memory \
             that the others will never reach"
        );
        environment.fault(FaultKind::Deadlock, &message, self.sites(environment))
    }

    /// Where the threads of a suspended cluster are.
    pub fn sites(&self, environment: &Environment) -> Vec<FaultSite> {
        self.blocks.iter().flat_map(|block| block.sites(environment)).take(MAX_SITES).collect()
    }
}
