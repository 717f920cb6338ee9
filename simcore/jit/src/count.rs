//! The counters that compiled code keeps for coverage and traces, and their way to the kernel and the trace buffer.
//!
//! The cost of an affine access depends only on its lanes and on its offset in a sector. So each such site has a direct-mapped
//! cache of the cases that it has seen, and compiled code only counts the hits. What a trace logs goes through a queue of
//! fixed-size events, which is emptied before anything else can log.

use std::sync::atomic::Ordering::Relaxed;

use exec::Kernel;
use ir::{Access, Class, WARP};
use record::{Cost, Pattern, TraceBuffer};

use crate::runtime::{Environment, Frame, Workspace};
use crate::shape::Shape;
use crate::state::lanes_of;
use crate::version::Version;

/// The most counters and cache entries of a function. It calls the interpreter's handlers for the rest.
pub const COUNTERS: usize = 1 << 16;
pub const CACHED_ACCESSES: usize = 1 << 17;
/// The lanes of a probe with a cache are fewer bytes apart than this, and an index that wraps around takes them further.
pub const WIDEST_PROBE: u64 = 1 << 31;
pub const EVENTS: usize = 512;

/// A pass or an access that is to be logged.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Event {
    pub lanes: u32,
    /// Its low five bits are the warp. Above them is the site of a pass, or [`ACCESS`] plus the number of a cache entry.
    pub code: u32,
    /// It is the address of the warp's first lane, active or not.
    pub address: u64,
}

pub const ACCESS: u32 = 1 << 26;

/// What the runtime keeps beside the cache entries.
#[derive(Default)]
pub struct Cached {
    /// The numbers of those that are not empty.
    in_use: Vec<u32>,
    details: Vec<Details>,
    /// Whether the first event in the queue has been logged already, by its miss.
    skips_event: bool,
}

#[derive(Clone, Default)]
struct Details {
    site: u32,
    /// Added to an event's address, it gives that of the first active lane in its state space.
    offset: u64,
    pattern: Pattern,
}

/// What one of a function's counters stands for. Most have the number of a site in the trace.
#[derive(Clone, Copy)]
pub enum Counter {
    /// It counts warps in which all 32 lanes ran.
    WholeWarps(u32),
    Warps(u32),
    Threads(u32),
    Splits(u32),
    /// It is that one of the two parts of a coverage counter.
    Coverage(usize, usize),
}

/// An affine access that is counted.
pub struct Probe {
    pub site: u32,
    pub access: Access,
    pub address: Shape,
    /// The number of its first cache entry.
    pub start: usize,
}

/// An entry of a site's cache. All zeros is an empty one.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub struct CachedAccess {
    /// Its low word has the lanes.
    pub tag: u64,
    /// It is that of the warp that filled the entry. An earlier warp misses, since its access may be the site's sample.
    pub priority: u64,
    pub hits: u64,
    cost: Cost,
}

/// The priority of a block's first warp. Each later warp has one less.
pub fn priority_of(block: u64) -> u64 {
    !block.saturating_mul(WARP as u64) | (WARP as u64 - 1)
}

impl CachedAccess {
    fn flush(&mut self, site: u32, buffer: &mut TraceBuffer) {
        let Self { tag, hits, cost, .. } = std::mem::take(self);
        if tag as u32 != 0 {
            buffer.repeat(site, cost, tag as u32, hits);
        }
    }
}

impl Workspace {
    /// Counts an access that has missed its cache, and gives back the guard's pointer, through which the code is about to count a hit.
    ///
    /// # Safety
    /// The probe's guard has put its pointer, the tag and the address in the workspace. The pointer is as far past the workspace
    /// as the entry is past the site's first.
    pub unsafe fn miss(
        &mut self,
        environment: &mut Environment<'_, '_>,
        probe: usize,
        frame: &Frame,
    ) -> *mut u8 {
        let (probe, scalars) =
            (&environment.version.function.probes[probe], self.addresses.as_ptr().cast::<u64>());
        // SAFETY: the caller's promise.
        let (pointer, tag, addresses) = unsafe {
            let addresses = lanes_of(
                &environment.version.tables,
                probe.address,
                Class::Double,
                scalars.add(2).cast(),
                scalars.cast(),
            );
            (scalars.cast::<*mut u8>().read(), scalars.add(1).read(), addresses)
        };
        let buffer =
            environment.context.trace_buffer.as_deref_mut().expect("only a traced launch has probes");
        let number =
            probe.start + (pointer.addr() - std::ptr::from_mut(self).addr()) / size_of::<CachedAccess>();
        let cached = &mut *environment.cached;
        self.drain_events(cached, buffer);
        let entry = &mut self.cached_accesses[number];
        if entry.priority == 0 {
            cached.in_use.push(number as u32);
            cached.details.resize(cached.details.len().max(number + 1), Details::default());
        }
        entry.flush(probe.site, buffer);
        let (lanes, mut cost) = (tag as u32, Cost::default());
        cached.details[number].site = probe.site;
        if lanes != 0 {
            cost = buffer.access(probe.site, &probe.access, frame.warp, lanes, &addresses);
            let first = addresses[lanes.trailing_zeros() as usize]
                .wrapping_sub(probe.access.space.window().unwrap_or(0));
            cached.details[number] = Details {
                site: probe.site,
                offset: first.wrapping_sub(addresses[0]),
                pattern: buffer.pattern(probe.site),
            };
        }
        cached.skips_event = buffer.has_logs();
        // No other access may hit the entry of one whose index has wrapped around between lanes.
        let wraps = addresses
            .iter()
            .any(|&address| (address.wrapping_sub(addresses[0]) as i64).unsigned_abs() >= WIDEST_PROBE);
        let priority = if wraps { 1 } else { (self.priority - u64::from(frame.warp)).max(1) };
        *entry = CachedAccess { tag, priority, hits: u64::MAX, cost };
        pointer
    }

    /// Logs the events in the queue.
    pub fn drain_events(&mut self, cached: &mut Cached, buffer: &mut TraceBuffer) {
        let events = &self.events[..std::mem::take(&mut self.event_bytes) as usize / size_of::<Event>()];
        let skipped = usize::from(!events.is_empty() && std::mem::take(&mut cached.skips_event));
        for &Event { lanes, code, address } in &events[skipped..] {
            let (warp, number) = (code % WARP as u32, code / WARP as u32);
            if number < ACCESS {
                buffer.log_pass(number, warp, lanes);
            } else if lanes != 0 {
                let Details { site, offset, pattern } = &cached.details[(number - ACCESS) as usize];
                buffer.log_access(*site, warp, lanes, address.wrapping_add(*offset), pattern);
            }
        }
    }

    /// Hands over all that a version's code has counted.
    pub fn flush_counts(
        &mut self,
        version: &Version,
        cached: &mut Cached,
        kernel: &Kernel,
        mut buffer: Option<&mut TraceBuffer>,
    ) {
        for (&counter, count) in
            version.function.counters.iter().zip(&mut self.counters).filter(|(_, count)| **count != 0)
        {
            let count = std::mem::take(count);
            match (counter, buffer.as_deref_mut()) {
                (Counter::Coverage(number, part), _) => {
                    _ = kernel.counters[number][part].fetch_add(count, Relaxed)
                }
                (_, None) => {}
                (Counter::WholeWarps(site), Some(buffer)) => {
                    buffer.count_mut(site).warps += count;
                    buffer.count_mut(site).threads += count * WARP as u64;
                }
                (Counter::Warps(site), Some(buffer)) => buffer.count_mut(site).warps += count,
                (Counter::Threads(site), Some(buffer)) => buffer.count_mut(site).threads += count,
                (Counter::Splits(site), Some(buffer)) => buffer.count_mut(site).splits += count,
            }
        }
        for number in cached.in_use.drain(..) {
            let site = cached.details[number as usize].site;
            self.cached_accesses[number as usize]
                .flush(site, buffer.as_deref_mut().expect("only a traced launch has probes"));
        }
    }
}
