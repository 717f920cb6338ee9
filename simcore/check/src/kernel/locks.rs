//! Finds critical sections that lack the fence after taking their lock, even where they happen to run first.
//!
//! Happens-before shows that race only if the faulty section comes second. But threads could have taken a lock in the other order,
//! which is the argument of lockset detectors such as ScoRD (Kamath, George and Basu, 2020). A lock is a word that a compare-and-swap
//! changes, and that the same thread later changes back.

use exec::Warp;
use exec::observe::{Step, Values};
use ir::{ThreadScope, Use, WARP, bits};
use rustc_hash::FxHashMap;

use super::LaunchChecker;
use super::access::AccessInfo;
use super::bounds::Area;
use crate::history::Epoch;
use crate::race::Race;

/// The most writes that are kept for one critical section, and for a launch.
const MOST_WRITES: [usize; 2] = [16, 1 << 16];

/// A word's address, and its value when the lock is free.
type Lock = (u64, u64);

/// A lock that a thread has taken.
pub struct Held {
    lock: Lock,
    /// The widest scope at which the thread has acquired since.
    acquired: ThreadScope,
    /// A thread that has loaded volatile data needs no acquire to replace them.
    has_loaded: bool,
    /// Each has its address, and what had been acquired before it.
    writes: Vec<(u64, Epoch, ThreadScope)>,
}

/// The locks that the threads of a block hold.
pub type HeldLocks = FxHashMap<u32, Held>;

/// The writes of critical sections that have ended, by address, where no fence for the whole device came first.
pub type UnfencedWrites = FxHashMap<u64, (Lock, Epoch, ThreadScope)>;

pub fn note_fence(locks: &mut HeldLocks, warp: &Warp, scope: ThreadScope) {
    for lane in bits(warp.lanes).take_while(|_| scope != ThreadScope::Weak) {
        locks.entry(warp.thread(lane)).and_modify(|held| held.acquired = held.acquired.max(scope));
    }
}

impl LaunchChecker {
    /// Must come before an access runs.
    pub(super) fn follow_locks(
        &mut self,
        step: &mut Step<'_, '_>,
        warp: &Warp,
        area: &Area,
        addresses: &Values,
        info: AccessInfo,
    ) {
        if !info.compares && self.cluster.blocks[self.rank].locks.is_empty()
            || info.compares && info.bytes > 8
        {
            return;
        }
        let (epoch, mut is_taken) = (self.epoch(warp, info), [false; WARP]);
        for lane in bits(warp.lanes) {
            let (thread, address, access) = (warp.thread(lane), addresses[lane], epoch.by(lane as u32));
            let block = &mut self.cluster.blocks[self.rank];
            match block.locks.get_mut(&thread) {
                Some(held) if held.lock.0 == address && info.usage != Use::Read => {
                    let Some(Held { lock, writes, .. }) = block.locks.remove(&thread) else { continue };
                    let room = MOST_WRITES[1].saturating_sub(self.unfenced_writes.len());
                    self.unfenced_writes.extend(
                        writes
                            .into_iter()
                            .take(room)
                            .map(|(address, write, scope)| (address, (lock, write, scope))),
                    );
                }
                _ if info.compares => {
                    let free = step.read_lane(Step::DATA, lane) & u64::MAX >> (64 - 8 * info.bytes);
                    // Of several lanes that try one lock, the first gets it.
                    is_taken[lane] = step.peek(address, info.bytes as usize) == Some(free)
                        && !(0..lane).any(|other| is_taken[other] && addresses[other] == address);
                    if is_taken[lane] {
                        let acquired =
                            if step.access().order.acquires { info.scope } else { ThreadScope::Weak };
                        block.locks.insert(
                            thread,
                            Held { lock: (address, free), acquired, has_loaded: false, writes: Vec::new() },
                        );
                    }
                }
                Some(held) if info.usage == Use::Read => held.has_loaded |= info.scope != ThreadScope::Weak,
                Some(held) if info.usage == Use::Write => {
                    let is_exempt = held.acquired >= ThreadScope::Device
                        || held.has_loaded && info.scope != ThreadScope::Weak;
                    if !is_exempt && held.writes.len() < MOST_WRITES[0] {
                        held.writes.push((address, access, held.acquired));
                    }
                    let (own, barrier) = (held.lock, block.interval.time());
                    let Some(&(_, earlier, acquired)) =
                        self.unfenced_writes.get(&address).filter(|(lock, ..)| *lock == own)
                    else {
                        continue;
                    };
                    let could_race = match earlier.serial() == access.serial() {
                        true => {
                            earlier.thread() != thread
                                && earlier.time > barrier
                                && acquired == ThreadScope::Weak
                        }
                        false => {
                            area.region().is_some()
                                && !(acquired == ThreadScope::Cluster
                                    && self.cluster.order.serials().contains(&earlier.serial()))
                        }
                    };
                    if could_race {
                        let race = Race {
                            lacks_acquire: true,
                            is_volatile: info.role.is_some(),
                            ..Race::between([(earlier, &self.task), (access, &self.task)], area.space())
                        };
                        self.note_race(race, area, address);
                    }
                }
                _ => {}
            }
        }
    }
}
