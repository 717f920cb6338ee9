//! Finds the tiles of a `wgmma` operand in shared memory (manual, 9.7.15.5.1.2).

use std::hash::Hasher;

use ir::matrix::{Major, Tiles};
use ir::{Groups, Use, WARP, Words};

use super::{Row, shared_row, transposed};
use crate::context::{Context, Flow};
use crate::fault::FaultKind;
use crate::program::Handler;
use crate::thread::{Thread, each_thread};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Descriptor(pub u64);

impl Descriptor {
    fn bytes_at(self, bit: u32) -> u64 {
        (self.0 >> bit & 0x3fff) << 4
    }

    /// The shared address of one of the eight pieces of 16 bytes that make a tile.
    #[inline(always)]
    fn address(self, major: Major, tile: u64, chunk: u64, piece: u64) -> u64 {
        let (start, leading, stride) = (self.bytes_at(0), self.bytes_at(16), self.bytes_at(32));
        // A row of the swizzle pattern has 2^order pieces.
        let order = (4 - (self.0 >> 62)) % 4;
        let within = (1 << order) - 1;
        let (along, across) = if major == Major::Mn && order != 0 { (tile, chunk) } else { (chunk, tile) };
        let plain = start
            + (along & within) * 16
            + (along >> order) * leading
            + across * stride
            + (piece << order) * 16;
        plain ^ ((plain >> 7).wrapping_sub(self.0 >> 49) & within) << 4
    }

    /// Rows `8 * tile` and on of A, or those columns of B.
    pub fn load(
        self,
        context: &mut Context<'_>,
        thread: u32,
        major: Major,
        tile: usize,
        chunk: usize,
    ) -> Flow<Words> {
        let mut words = [0; 32];
        for piece in 0..8 {
            let address = context.shared.start + self.address(major, tile as u64, chunk as u64, piece as u64);
            let host = shared_row(context, thread, address, Use::Read)?;
            // SAFETY: the row was checked, and `words` has room for eight.
            unsafe { words.as_mut_ptr().cast::<Row>().add(piece).write(host.read()) };
        }
        Ok(if major == Major::Mn { transposed(&words) } else { words })
    }
}

fn digest(tiles: Tiles, thread: &mut Thread<'_, '_>, descriptor: Descriptor) -> Flow<u64> {
    let first = if tiles.by_warp { thread.index as usize / WARP % 4 * tiles.count } else { 0 };
    let mut hasher = rustc_hash::FxHasher::default();
    for (tile, chunk) in
        (first..first + tiles.count).flat_map(|tile| (0..tiles.chunks).map(move |chunk| (tile, chunk)))
    {
        hasher.write(bytemuck::bytes_of(&descriptor.load(
            thread.context,
            thread.index,
            tiles.major,
            tile,
            chunk,
        )?));
    }
    Ok(hasher.finish())
}

/// Makes it a fault if they have changed by the wait for the product that reads them. The first lane of each warp does
/// so for all.
fn guard(tiles: Tiles, thread: &mut Thread<'_, '_>, descriptor: u64) -> Flow {
    if !(thread.index as usize).is_multiple_of(WARP) {
        return Ok(());
    }
    let before = digest(tiles, thread, Descriptor(descriptor))?;
    thread.later(Groups::Products, move |thread: &mut Thread| {
        if digest(tiles, thread, Descriptor(descriptor))? == before {
            return Ok(());
        }
        let message =
            "an operand of this product was overwritten in shared memory before its wgmma.wait_group";
        Err(thread.fault(FaultKind::UnfinishedRead, message))
    })
}

pub fn watch_tiles(tiles: Tiles) -> Box<dyn Handler> {
    each_thread(move |thread, sources| guard(tiles, thread, sources[0]).map(|()| 0))
}
