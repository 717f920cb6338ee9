//! The memory that compiled code works in, and the functions through which it calls the interpreter.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use exec::{
    Context, Exit, FaultKind, Flow, Phase, Place, RegisterFile, Simd, Stop, Trap, Warp, load_whole,
    store_whole,
};
use ir::{Origin, Space, Use, WARP, bits, is_local};
use memmap2::MmapMut;

use crate::cfg::MOST_OPERANDS;
use crate::count::{CACHED_ACCESSES, COUNTERS, Cached, CachedAccess, EVENTS, Event};
use crate::function::{Call, Layout, Site};
use crate::state::lanes_of;
use crate::version::Version;

/// The most sites in a function.
pub const RECORDS: usize = 1 << 15;
/// The most values that a block has outside host registers and homes.
pub const SPILLS: usize = 4096;
/// A record has at most this many bytes of an allocation, so that offsets into it fit a word with room to spare.
pub const LONGEST_WINDOW: u64 = 1 << 30;
/// The most bytes that the lanes of a fixed layout reach over.
pub const WIDEST_LAYOUT: u64 = 16 << 20;
/// Guards test the alignment of an offset into a window, so a window starts at a multiple of any access's size.
const WINDOW_ALIGN: u64 = 32;

/// Added to the number of a site, it asks [`slow_access`] to finish a store.
pub const COMMIT: u32 = 1 << 31;
/// Added to the number of a probe, it asks [`slow_access`] to count an access that has missed its cache.
pub const PROBE: u32 = 1 << 30;
/// Added to any number, it asks [`slow_access`] to empty the queue of events, and to give the workspace.
pub const DRAIN: u32 = 1 << 29;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [u8; 64]);

/// The start of a warp's frame. The homes of its variables follow.
#[repr(C, align(64))]
pub struct Frame {
    /// The code at which the warp goes on.
    pub resume: *const u8,
    pub local: *mut u8,
    pub local_bytes: u64,
    /// The point at which it is stopped.
    pub point: u32,
    /// Its number in the block, and that as a bit.
    pub warp: u32,
    pub bit: u32,
}

impl Frame {
    pub fn find_local_memory(&mut self, context: &mut Context<'_>) {
        let rows = context.locals[self.warp as usize].rows();
        (self.local, self.local_bytes) = (rows.host, rows.len);
    }
}

/// The window that a site last went to.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Record {
    pub start: u64,
    /// The number of offsets at which the site's access can start. It is zero until there is a window.
    pub limit: u64,
    pub host: *mut u8,
}

/// Each host thread has one. All zeros is a valid value.
#[repr(C, align(64))]
pub struct Workspace {
    pub fuel: i64,
    /// Its low word has a bit for each warp that has arrived at a barrier in this run, and its high word one for each such barrier.
    pub arrived: u64,
    pub shared: *mut u8,
    /// This and the next stand for the fields of the context's signals.
    pub polled: u64,
    pub has_advanced: u32,
    /// It is not zero while a store whose guard has failed is in the buffer.
    pub is_buffered: u32,
    /// The lanes of an access whose guard has failed.
    pub lanes: u32,
    /// What the slow paths have cost, in the interpreter's warp instructions, where compiling again would help.
    pub waste: u32,
    pub environment: *mut Environment<'static, 'static>,
    /// The frame of the first warp of the block.
    pub frames: *mut Frame,
    /// Compiled code earns it, and failed guards spend it before they count as waste.
    pub credit: i64,
    /// It is the [`crate::count::priority_of`] the running block.
    pub priority: u64,
    /// How much of `events` is in use.
    pub event_bytes: u64,
    /// It is not zero if an observer has not let the last access pass.
    pub is_refused: u64,
    _padding: [u64; 4],
    /// Each lane's distance from the pointer of an access.
    pub offsets: [u32; WARP],
    /// The elements that are about to be scattered.
    pub data: [Line; 16],
    /// The addresses of an access whose guard has failed: its scalars, and from the second line on its vectors.
    pub addresses: [Line; 5],
    /// What was in the host's registers before a slow path.
    pub saved: [Line; 36],
    pub spills: [Line; SPILLS],
    /// The registers of an instruction that is called out.
    pub operands: [Line; 4 * MOST_OPERANDS],
    pub records: [Record; RECORDS],
    /// It has the address up to which each scattered site has streamed.
    pub frontiers: [u64; RECORDS],
    pub events: [Event; EVENTS],
    pub counters: [u64; COUNTERS],
    pub cached_accesses: [CachedAccess; CACHED_ACCESSES],
    pub footprint: exec::observe::Footprint,
}

/// What compiled code is running for.
pub struct Environment<'a, 'c> {
    pub context: &'a mut Context<'c>,
    pub observer: Option<&'a mut dyn exec::Observer>,
    pub version: &'a Version,
    pub simd: Simd,
    /// The sites whose records are not empty.
    pub filled: &'a mut Vec<u32>,
    pub cached: &'a mut Cached,
    /// It stands in for the memory of an access whose guard has failed.
    pub buffer: &'a mut Vec<u8>,
    pub fault: &'a mut Option<Stop>,
}

/// A workspace in pages of its own, which cost nothing until they are touched.
pub struct MappedWorkspace(MmapMut);

impl MappedWorkspace {
    pub fn new() -> Option<Self> {
        MmapMut::map_anon(size_of::<Workspace>()).ok().map(Self)
    }

    #[inline(always)]
    pub fn get(&mut self) -> &mut Workspace {
        // SAFETY: the pages are large enough and aligned, and they start as zeros, which is a valid workspace.
        unsafe { &mut *self.0.as_mut_ptr().cast() }
    }
}

impl Workspace {
    #[inline(always)]
    pub fn log_events(&mut self, environment: &mut Environment<'_, '_>) {
        if self.event_bytes != 0
            && let Some(buffer) = &mut environment.context.trace_buffer
        {
            self.drain_events(environment.cached, buffer);
        }
    }

    /// Gives a site the window of an address, and tells whether that is a new one.
    fn record(
        &mut self,
        environment: &mut Environment<'_, '_>,
        number: usize,
        site: &Site,
        address: u64,
    ) -> bool {
        let Some(span) = site.span else { return false };
        let window = environment.context.window(site.access.space, site.origins[0].0, address, site.usage);
        let end = window.start + window.len;
        let first = if window.len > LONGEST_WINDOW { address.saturating_sub(LONGEST_WINDOW / 2) } else { 0 };
        let start = window.start.max(first).next_multiple_of(WINDOW_ALIGN);
        let limit = (end.saturating_sub(start).min(LONGEST_WINDOW) + 1).saturating_sub(span);
        if self.records[number].limit == 0 && limit != 0 {
            environment.filled.push(number as u32);
        }
        let record = Record { start, limit, host: window.host.wrapping_add((start - window.start) as usize) };
        std::mem::replace(&mut self.records[number], record) != record
    }

    /// Checks each lane's access as the interpreter does, and moves its bytes from or to the buffer.
    fn transfer(
        &self,
        context: &mut Context<'_>,
        site: &Site,
        addresses: &[u64; WARP],
        warp: u32,
        buffer: *mut u8,
    ) -> Flow {
        let size = site.access.size();
        for lane in bits(self.lanes) {
            let place = context.place(
                site.access.space,
                site.origins[0].0,
                warp * WARP as u32 + lane as u32,
                addresses[lane],
                size,
                site.usage,
            )?;
            let distance = buffered_offset(site, lane);
            let (local, bytes) =
                (&mut context.locals[warp as usize], size.min(if site.word_stride == 4 { 16 } else { 4 }));
            for start in (0..size).step_by(bytes) {
                // SAFETY: `place` has checked the access, and the buffer has room for any layout.
                unsafe {
                    let cell = buffer.add(distance + start / 4 * site.word_stride);
                    match (&place, site.usage) {
                        (Place::Host(host), Use::Read) => {
                            ptr::copy_nonoverlapping(host.add(start), cell, bytes)
                        }
                        (Place::Host(host), Use::Write) => {
                            ptr::copy_nonoverlapping(cell, host.add(start), bytes)
                        }
                        // Lanes with one cell have added to it together.
                        (&Place::Host(host), _) => {
                            store_whole(
                                host,
                                4,
                                load_whole(host, 4) + u128::from(cell.cast::<u32>().replace(0)),
                            );
                        }
                        (Place::Local(offset), Use::Read) => {
                            store_whole(cell, bytes, local.read(lane, offset + start, bytes))
                        }
                        (Place::Local(offset), _) => {
                            local.write(lane, offset + start, bytes, load_whole(cell, bytes))
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// Where a lane is in the buffer.
fn buffered_offset(site: &Site, lane: usize) -> usize {
    match &site.layout {
        Layout::Fixed(distances) => distances[lane] as usize,
        Layout::Recorded if site.word_stride == 4 => lane * site.access.size() * site.origins.len(),
        Layout::Recorded => lane * 4,
    }
}

/// Gives a buffer that is large enough for a site. Its pages cost nothing until they are touched.
fn reserve(buffer: &mut Vec<u8>, site: &Site) -> *mut u8 {
    // There is room for a vector, or for the rows of local memory, after the last lane.
    const SLACK: usize = 2048;
    let needed = (0..WARP).map(|lane| buffered_offset(site, lane)).max().unwrap_or(0) + SLACK;
    if buffer.len() < needed {
        *buffer = vec![0; needed.next_power_of_two()];
    }
    buffer.as_mut_ptr().map_addr(|address| address.next_multiple_of(size_of::<Line>()))
}

/// What a slow path costs, in the interpreter's warp instructions.
const SLOW_PATH_COST: u32 = 64;

/// Does what a guard has left undone, for the site of that number. Gives the pointer for the access to use, or null after a fault.
///
/// # Safety
/// Only compiled code calls it, with the addresses and the lanes in the workspace.
pub unsafe extern "C" fn slow_access(workspace: &mut Workspace, request: u32, frame: &Frame) -> *mut u8 {
    // SAFETY: it is set for the whole of a run.
    let environment = unsafe { &mut *workspace.environment };
    if request & DRAIN != 0 {
        workspace.log_events(environment);
        return ptr::from_mut(workspace).cast();
    } else if request & PROBE != 0 {
        // SAFETY: the caller's promise.
        return unsafe { workspace.miss(environment, (request & !PROBE) as usize, frame) };
    }
    let (number, version) = ((request & !COMMIT) as usize, environment.version);
    let (site, homes) = (&version.function.sites[number], workspace.addresses.as_ptr());
    environment.context.activity.enter_at(Phase::SlowPath, site.origins[0]);
    // SAFETY: the guard has put a double of that shape there.
    let addresses = unsafe {
        lanes_of(&version.tables, site.address.0, ir::Class::Double, homes.cast(), homes.add(1).cast())
    };
    let addresses = addresses.map(|address| address.wrapping_add(site.address.1));
    let buffer = reserve(environment.buffer, site);
    if request & COMMIT == 0 {
        let ((block, position), first) =
            (site.instruction, bits(workspace.lanes).next().map(|lane| addresses[lane]));
        let definition =
            &environment.context.environment.kernel.program.blocks[block].instructions[position].definition;
        if site.access.space == Space::Generic
            && site.span.is_some()
            && first.is_some_and(|address| is_local(Space::Generic, address))
        {
            definition.history.was_local.set();
            workspace.waste = workspace.waste.saturating_add(SLOW_PATH_COST);
        } else if !first.is_some_and(|address| workspace.record(environment, number, site, address))
            && site.is_affine
        {
            // Inactive lanes are likely to be out of bounds. That is to be expected now and then, as at the edges of an image.
            workspace.credit -= i64::from(SLOW_PATH_COST);
            if workspace.credit < 0 {
                workspace.credit = 0;
                definition
                    .history
                    .failed_guards
                    .store(definition.history.failed_guards.load(Relaxed).saturating_add(1), Relaxed);
                workspace.waste = workspace.waste.saturating_add(SLOW_PATH_COST);
            }
        }
        if let Layout::Recorded = site.layout {
            workspace.offsets = std::array::from_fn(|lane| buffered_offset(site, lane) as u32);
        }
        if site.usage == Use::Atomic {
            // SAFETY: the buffer has room for each lane.
            (0..WARP)
                .for_each(|lane| unsafe { buffer.add(buffered_offset(site, lane)).cast::<u32>().write(0) });
        }
    }
    workspace.is_buffered = u32::from(site.usage != Use::Read && request & COMMIT == 0);
    for (index, &origin) in site.origins.iter().enumerate().filter(|_| workspace.is_buffered == 0) {
        let skipped = index * site.access.size();
        let addresses = addresses.map(|address| address.wrapping_add(skipped as u64));
        if let Err(trap) = workspace.transfer(
            environment.context,
            site,
            &addresses,
            frame.warp,
            buffer.wrapping_add(skipped),
        ) {
            *environment.fault = Some((trap, origin));
            return ptr::null_mut();
        }
    }
    environment.context.activity.enter(Phase::Compiled);
    buffer
}

/// Runs the call of that number for some lanes. Returns false after a fault.
///
/// # Safety
/// Only compiled code calls it, with the sources in the workspace.
pub unsafe extern "C" fn call_out(
    workspace: &mut Workspace,
    number: u32,
    frame: &mut Frame,
    lanes: u32,
) -> bool {
    // SAFETY: it is set for the whole of a run.
    let environment = unsafe { &mut *workspace.environment };
    workspace.log_events(environment);
    let Environment { context, observer, version, simd, fault, .. } = environment;
    workspace.is_refused = 0;
    if lanes == 0 {
        return true;
    }
    let warp = Warp { frame: 0, lanes, index: frame.warp };
    let (result, origin): (Flow, Origin) = match &version.function.calls[number as usize] {
        Call::Handler(instruction) => {
            let registers = std::mem::replace(
                &mut context.registers,
                RegisterFile(workspace.operands.as_mut_ptr().cast()),
            );
            context.activity.enter_at(Phase::CalledOut, instruction.origin);
            // SAFETY: its slots are in the workspace, and the code was compiled for this CPU.
            let result = unsafe { instruction.run(*simd, context, &warp) };
            (context.registers, workspace.polled) = (registers, context.signals.polled);
            context.activity.enter(Phase::Compiled);
            frame.find_local_memory(context);
            (result, instruction.origin)
        }
        Call::Pass(block) => {
            observer.as_mut().map(|observer| observer.basic_block(&warp, *block));
            return true;
        }
        Call::Watch(watched) => {
            // SAFETY: the caller's promise, and the code was compiled for this CPU.
            let passes = observer
                .as_mut()
                .is_some_and(|observer| unsafe { watched.passes(workspace, &warp, *simd, *observer) });
            workspace.is_refused = u64::from(!passes);
            return true;
        }
        Call::NoTarget(block) => {
            let block = &context.environment.kernel.program.blocks[block.index()];
            let Exit::Switch { complaint, .. } = block.exit else {
                unreachable!("only a switch can have no target")
            };
            (Err(Trap::new(FaultKind::InvalidPc, warp.thread(warp.first_lane()), complaint)), block.origin)
        }
    };
    result.map_err(|trap| **fault = Some((trap, origin))).is_ok()
}
