//! What compiled code uses beside the block's own state, and its way back to the interpreter's checks.

use std::mem::offset_of;
use std::ptr;

use exec::{Context, Flow, Place, Stop, Warp, Window, load_whole, store_whole};
use ir::{Origin, Use, WARP, bits};

use super::forecast::Memory;
use super::graph::MOST_LANES;
use super::route::MOST_FORKS;
use super::site::{Piece, SCATTERED_REACH, Site, Sites};
use super::x86::Function;

/// The most sites in a region.
pub const RECORDS: usize = 64;
/// The most values that a region has outside registers and slots.
pub const SPILLS: usize = 512;
/// For loads, and as many for stores.
const WINDOWS: usize = 256;
/// Guards test the alignment of an offset into a window, so a window must start at a multiple of any access's size.
const WINDOW_ALIGN: u64 = 16;
const MOST_WARPS: usize = 32;

/// Added to the number of a site's first piece, it asks [`slow_access`] to move nothing.
pub const ONLY_WINDOW: u32 = 1 << 31;

/// What a failed guard costs, in warp instructions of compiled code that must pay for it.
const MISS_COST: i64 = 512;
const MOST_CREDIT: i64 = 128 * MISS_COST;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line([u8; 4 * MOST_LANES]);

/// What a site's guard found for the current chunk.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Record {
    /// Of scattered lanes, from the pointer.
    pub offsets: [u32; WARP],
    /// Of 32 or 64 bits, if the guard failed.
    pub indexes: [u64; WARP],
    pub pointer: u64,
    /// If the guard failed, and the site has a mask.
    pub lanes: u32,
    /// See [`super::graph::Kind::Limit`].
    pub limit: i32,
}

/// One for each host thread. The tables that are read as vectors come first, so that they are aligned.
#[repr(C, align(64))]
pub struct Workspace {
    /// For [`super::graph::Kind::Leader`].
    pub candidates: [u64; WARP],
    /// The piece that [`slow_access`] moves.
    pub buffer: Line,
    pub first_warp: *const Warp,
    pub end_of_warps: *const Warp,
    /// A bit for each warp of the block that has left the course, and the same for each fork.
    pub departed: u32,
    pub departures: [u32; MOST_FORKS],
    /// The warp instructions of asides.
    pub executed_aside: u64,
    pub saved_masks: [u16; 8],
    pub shared: Window,
    pub params: Window,
    pub locals: [Window; MOST_WARPS],
    context: *mut Context<'static>,
    sites: *const Sites,
    part_lanes: usize,
    fault: Option<Stop>,
    /// Earned by compiled code, and spent by failed guards.
    pub credit: i64,
    /// The position of the access that found no credit left, and the lanes of its chunks.
    pub culprit: Option<(usize, usize)>,
    /// Those of `windows` that are not empty.
    filled: Vec<usize>,
    records: [Record; RECORDS],
    spills: [Line; SPILLS],
    saved: [Line; 2 * MOST_LANES],
    windows: [Window; 2 * WINDOWS],
    /// Where inactive lanes store.
    pub sink: [u8; 2 * SCATTERED_REACH as usize + 1024],
}

impl Workspace {
    pub fn new() -> Box<Self> {
        let line = Line([0; _]);
        Box::new(Self {
            candidates: [0; _],
            buffer: line,
            first_warp: ptr::null(),
            end_of_warps: ptr::null(),
            departed: 0,
            departures: [0; _],
            executed_aside: 0,
            saved_masks: [0; _],
            shared: Window::EMPTY,
            params: Window::EMPTY,
            locals: [Window::EMPTY; _],
            context: ptr::null_mut(),
            sites: ptr::null(),
            part_lanes: 0,
            fault: None,
            credit: MOST_CREDIT,
            culprit: None,
            filled: Vec::new(),
            records: [Record { indexes: [0; _], offsets: [0; _], pointer: 0, lanes: 0, limit: 0 }; _],
            spills: [line; _],
            saved: [line; _],
            windows: [Window::EMPTY; _],
            sink: [0; _],
        })
    }

    pub fn record_offset(record: usize) -> usize {
        offset_of!(Self, records) + record * size_of::<Record>()
    }

    pub fn spill_offset(spill: usize, lanes: usize) -> u32 {
        (offset_of!(Self, spills) + spill * 4 * lanes) as u32
    }

    pub fn saved_offset(vector: u32) -> usize {
        offset_of!(Self, saved) + vector as usize * size_of::<Line>()
    }

    pub fn window_offset(window: usize) -> usize {
        offset_of!(Self, windows) + window * size_of::<Window>()
    }

    /// For a site of the function whose first access is at `origin`. Sites that share a window only slow each other.
    pub fn window_for(origin: Origin, site: usize, writes: bool) -> usize {
        (origin.0 as usize + site) % WINDOWS + usize::from(writes) * WINDOWS
    }

    /// For when the allocations are no longer held.
    pub fn forget(&mut self) {
        self.filled.drain(..).for_each(|window| self.windows[window] = Window::EMPTY);
        // A fault may have left some.
        (self.departures, self.culprit) = ([0; _], None);
    }

    /// # Safety
    /// The function and its sites were compiled, for parts of `lanes` lanes, from the running block's program. It
    /// has masks unless all the warps are whole, and the CPU has its instructions. The windows are the context's, or of
    /// allocations that it holds.
    #[inline(always)]
    pub unsafe fn run(
        &mut self,
        function: &Function,
        sites: &Sites,
        lanes: usize,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Result<(), Stop> {
        if sites.uses_local {
            for warp in warps {
                self.locals[warp.index as usize] = context.locals[warp.index as usize].rows();
            }
        }
        context.signals.advanced |= sites.has_atomics;
        let (registers, warps) = (context.registers.0, warps.as_ptr_range());
        (self.context, self.sites, self.part_lanes) = (ptr::from_mut(context).cast(), sites, lanes);
        // SAFETY: the caller's promise.
        unsafe { function.entry()(self, registers, warps.start, warps.end) };
        if self.fault.is_some() { self.fault.take().map_or(Ok(()), Err) } else { Ok(()) }
    }

    /// The address of a lane of the chunk.
    #[inline(always)]
    fn address(&self, context: &Context<'_>, site: &Site, piece: &Piece, lane: usize) -> u64 {
        let (key, indexes) = (&site.key, &self.records[site.record].indexes);
        let index = match key.scale {
            None => indexes[lane],
            Some(scale) => {
                let index = bytemuck::cast_slice::<u64, u32>(indexes)[lane];
                u64::from(index.wrapping_add(piece.member.bias)) * u64::from(scale)
            }
        };
        // SAFETY: a base is a uniform double.
        let base =
            key.base.map_or(0, |slot| unsafe { context.registers.0.add(slot as usize).cast::<u64>().read() });
        base.wrapping_add(piece.member.offset).wrapping_add(index)
    }

    /// Checks a part's whole access as the interpreter does, and moves one piece of it, whose cells have `BYTES`.
    fn move_piece<const BYTES: usize>(
        &mut self,
        context: &mut Context<'_>,
        site: &Site,
        piece: &Piece,
        warp: &Warp,
        first: usize,
    ) -> Flow {
        let (space, member) = (site.key.space, piece.member);
        let usage = member.usage;
        let part = ((1 << self.part_lanes) - 1) << (usize::from(piece.lanes[0]) & !(self.part_lanes - 1));
        let mut cells = [None; WARP];
        (0u8..).zip(&piece.lanes).for_each(|(cell, &lane)| cells[usize::from(lane)] = Some(cell));
        for lane in bits(self.lanes(site) & part) {
            let address = self.address(context, site, piece, lane);
            let place = context.place(
                space,
                member.origin.0,
                warp.thread(first + lane),
                address,
                member.size,
                usage,
            )?;
            let Some(cell) = cells[lane] else { continue };
            let bytes = &mut self.buffer.0[usize::from(cell) * BYTES.max(4)..][..BYTES];
            let mut value = [0; 16];
            value[..BYTES].copy_from_slice(bytes);
            let value = u128::from_le_bytes(value);
            // SAFETY: `place` checked the access, of which the piece is an aligned part.
            let loaded = unsafe {
                match (place, usage) {
                    (Place::Host(host), Use::Read) => load_whole(host.add(piece.start), BYTES),
                    (Place::Local(offset), Use::Read) => {
                        context.locals[warp.index as usize].read(first + lane, offset + piece.start, BYTES)
                    }
                    (Place::Host(host), _) => {
                        let old = if usage == Use::Atomic { load_whole(host, BYTES) } else { 0 };
                        store_whole(host.add(piece.start), BYTES, old + value);
                        continue;
                    }
                    (Place::Local(offset), _) => {
                        let local = &mut context.locals[warp.index as usize];
                        local.write(first + lane, offset + piece.start, BYTES, value);
                        continue;
                    }
                }
            };
            bytes.copy_from_slice(&loaded.to_le_bytes()[..BYTES]);
        }
        Ok(())
    }

    /// Those of the chunk whose guard has failed.
    fn lanes(&self, site: &Site) -> u32 {
        site.key.mask.map_or(u32::MAX, |_| self.records[site.record].lanes)
    }

    /// Gives the site the allocation that its first active lane goes to. Returns whether it had none.
    fn find_window(&mut self, context: &mut Context<'_>, site: &Site, piece: &Piece) -> bool {
        let (space, member) = (site.key.space, piece.member);
        let address = self.address(context, site, piece, self.lanes(site).trailing_zeros() as usize);
        site.key.memory == Memory::Device
            && Memory::of(space, address) == Memory::Device
            && self.remember(site.window, context.window(space, member.origin.0, address, member.usage))
    }

    fn count_miss(&mut self, site: &Site, piece: &Piece) {
        self.credit = self.credit.min(MOST_CREDIT) - MISS_COST * (site.key.lanes / self.part_lanes) as i64;
        if self.credit < 0 {
            (self.credit, self.culprit) = (MOST_CREDIT, Some((piece.member.instruction, site.key.lanes)));
        }
    }

    /// Returns whether there was none before.
    fn remember(&mut self, index: usize, window: Window) -> bool {
        let skipped = (window.start.next_multiple_of(WINDOW_ALIGN) - window.start).min(window.len);
        let host = window.host.wrapping_add(skipped as usize);
        let aligned = Window { start: window.start + skipped, len: window.len - skipped, host, ..window };
        let was_empty = std::mem::replace(&mut self.windows[index], aligned).start == 0;
        self.filled.extend(was_empty.then_some(index));
        was_empty
    }
}

/// Moves the piece of that number, whose guard has failed, for the chunk that starts at lane `first`. Returns false
/// after a fault.
///
/// # Safety
/// Only compiled code calls it, inside [`Workspace::run`].
pub unsafe extern "C" fn slow_access(
    workspace: &mut Workspace,
    request: u32,
    warp: &Warp,
    first: usize,
) -> bool {
    // SAFETY: `run` set both, and has lent them for the call.
    let (context, sites) = unsafe { (&mut *workspace.context, &*workspace.sites) };
    let number = (request & !ONLY_WINDOW) as usize;
    let (piece, site) = (&sites.pieces[number], &sites.all[sites.pieces[number].site]);
    if number == site.first_piece && !workspace.find_window(context, site, piece) {
        workspace.count_miss(site, piece);
    }
    if request & ONLY_WINDOW != 0 {
        return true;
    }
    let move_piece = match piece.bytes {
        1 => Workspace::move_piece::<1>,
        2 => Workspace::move_piece::<2>,
        4 => Workspace::move_piece::<4>,
        8 => Workspace::move_piece::<8>,
        _ => Workspace::move_piece::<16>,
    };
    let result = move_piece(workspace, context, site, piece, warp, first);
    workspace.fault = result.err().map(|trap| (trap, piece.member.origin));
    workspace.fault.is_none()
}
