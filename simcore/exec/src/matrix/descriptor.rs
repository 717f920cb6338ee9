//! Finds the tiles of a `wgmma` operand in shared memory (manual, 9.7.15.5.1.2).

use ir::matrix::{Major, Tiles};
use ir::{Origin, Use, WARP, Words};

use super::tile::gather;
use super::{Row, shared_row};
use crate::address::Window;
use crate::context::{Context, Flow, Trap, Warp};
use crate::fault::FaultKind;
use crate::pending::{Deferred, Queue, Queues};
use crate::program::{Handler, Instruction};
use crate::simd::{Isa, VectorHandler, Wide};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Descriptor(pub u64);

impl Descriptor {
    #[inline(always)]
    fn bytes_at(self, bit: u32) -> u32 {
        ((self.0 >> bit) as u32 & 0x3fff) << 4
    }

    /// Returns the shared addresses of the eight rows that make a tile. None is in a later 128 bytes than the last.
    #[inline(always)]
    fn addresses(self, major: Major, tile: usize, chunk: usize) -> [u32; 8] {
        let (start, leading, stride) = (self.bytes_at(0), self.bytes_at(16), self.bytes_at(32));
        // A row of the swizzle pattern has 2^order pieces of 16 bytes.
        let order = (4 - (self.0 >> 62) as u32) % 4;
        let within = (1 << order) - 1;
        let (along, across) = if major == Major::Mn && order != 0 { (tile, chunk) } else { (chunk, tile) };
        let (along, across) = (along as u32, across as u32);
        let first = start + (along & within) * 16 + (along >> order) * leading + across * stride;
        let mut addresses = [0; 8];
        for (row, address) in addresses.iter_mut().enumerate() {
            let plain = first + ((row as u32 * 16) << order);
            *address = plain ^ ((plain >> 7).wrapping_sub((self.0 >> 49) as u32) & within) << 4;
        }
        addresses
    }

    /// Loads rows `8 * tile` and on of A, or those columns of B, as they lie in memory. It tells an observer.
    pub fn load(
        self,
        context: &mut Context<'_>,
        thread: u32,
        major: Major,
        tile: usize,
        chunk: usize,
    ) -> Flow<Words> {
        let mut rows: [Row; 8] = Default::default();
        for (row, address) in rows.iter_mut().zip(self.addresses(major, tile, chunk)) {
            let host = shared_row(context, thread, context.shared.start + u64::from(address), Use::Read)?;
            // SAFETY: the row was checked.
            *row = unsafe { host.read() };
        }
        Ok(bytemuck::cast(rows))
    }

    /// Loads what [`Self::load`] does if that is inside the block's own shared memory, and tells no observer.
    ///
    /// # Safety
    /// The CPU has `I`, and the window is the running block's shared memory.
    #[inline(always)]
    pub unsafe fn load_own<I: Isa>(
        self,
        shared: Window,
        major: Major,
        tile: usize,
        chunk: usize,
    ) -> Option<Words> {
        let addresses = self.addresses(major, tile, chunk);
        if u64::from(addresses[7] | 127) >= shared.len {
            return None;
        }
        // SAFETY: no row ends after the byte that was checked.
        Some(unsafe { gather::<I>(shared.host, &addresses) })
    }
}

/// The tiles that a `wgmma` may still be reading, with a digest of what they held when it was issued.
pub struct Watch {
    tiles: Tiles,
    descriptor: Descriptor,
    digest: Words,
}

/// Hashes each word of the tiles into the lane that it has in its tile. Every step is a bijection of the lane's state,
/// so a change to one word always shows.
///
/// # Safety
/// The CPU has `I`.
#[inline(always)]
unsafe fn digest<I: Isa>(
    tiles: Tiles,
    descriptor: Descriptor,
    context: &mut Context<'_>,
    warp: &Warp,
) -> Flow<Words> {
    let first = if tiles.by_warp { warp.index as usize % 4 * tiles.count } else { 0 };
    let own = if context.events.is_none() { context.shared } else { Window::EMPTY };
    let mut digest = [0u32; WARP];
    for tile in first..first + tiles.count {
        for chunk in 0..tiles.chunks {
            // SAFETY: the caller guarantees the instructions, and nothing is inside an empty window.
            let words = match unsafe { descriptor.load_own::<I>(own, tiles.major, tile, chunk) } {
                Some(words) => words,
                None => descriptor.load(context, warp.thread(0), tiles.major, tile, chunk)?,
            };
            for (state, word) in digest.iter_mut().zip(words) {
                *state = (*state ^ word).wrapping_mul(0x9e37_79b1).rotate_left(16);
            }
        }
    }
    Ok(digest)
}

impl Deferred for Watch {
    #[inline(always)]
    fn queue(queues: &mut Queues) -> &mut Queue<Self> {
        &mut queues.products
    }

    #[inline(always)]
    unsafe fn finish<I: Isa>(&mut self, context: &mut Context<'_>, warp: &Warp, _: Origin) -> Flow {
        // SAFETY: the caller guarantees the instructions.
        if unsafe { digest::<I>(self.tiles, self.descriptor, context, warp)? } == self.digest {
            return Ok(());
        }
        let message =
            "an operand of this product was overwritten in shared memory before its wgmma.wait_group";
        Err(Trap::new(FaultKind::UnfinishedRead, warp.thread(0), message))
    }
}

/// Makes it a fault if the tiles have changed by the wait for the product that reads them. The first lane of each warp
/// watches for all.
pub fn watch_tiles(tiles: Tiles) -> Box<dyn Handler> {
    Box::new(Wide(Watcher(tiles)))
}

struct Watcher(Tiles);

impl VectorHandler for Watcher {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        for warp in warps.iter().filter(|warp| warp.lanes & 1 != 0) {
            // SAFETY: the operand is a double, and the caller guarantees the instructions.
            let watch = unsafe {
                let descriptor = Descriptor(context.registers.get(instruction.operand(0), warp, 0));
                Watch { tiles: self.0, descriptor, digest: digest::<I>(self.0, descriptor, context, warp)? }
            };
            context.defer(&Warp { lanes: 1, ..*warp }, instruction.origin, watch);
        }
        Ok(())
    }
}
