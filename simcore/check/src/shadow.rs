//! Holds the shadow memory of one allocation, or of a block's shared memory. It takes RAM only where the memory is used, and several
//! workers may use it at once.

use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};

use crate::defined::Defined;
use crate::history::History;
use crate::lifetime::Lifetime;
use crate::read_set::ReadSets;

/// The histories of this many pages are made together.
const CHUNK_PAGES: u64 = 64;

type Chunk = Box<[Mutex<History>]>;

pub struct Shadow {
    length: u64,
    pub defined: Defined,
    chunks: Box<[OnceLock<Chunk>]>,
    pub read_sets: Mutex<ReadSets>,
    pub lifetime: Mutex<Lifetime>,
}

/// Cuts a range at the multiples of `unit`. Gives each piece's offset and length.
#[inline(always)]
pub fn pieces(mut offset: u64, bytes: u64, unit: u64) -> impl Iterator<Item = (u64, u64)> {
    let end = offset + bytes;
    std::iter::from_fn(move || {
        let length = (unit - offset % unit).min(end - offset);
        offset += length;
        (length > 0).then_some((offset - length, length))
    })
}

impl Shadow {
    pub fn new(length: u64) -> Self {
        let chunks =
            (0..length.div_ceil(CHUNK_PAGES * History::PAGE_BYTES)).map(|_| OnceLock::new()).collect();
        Self {
            length,
            defined: Defined::new(length),
            chunks,
            read_sets: Mutex::default(),
            lifetime: Mutex::default(),
        }
    }

    pub fn forget_accesses(&self) {
        self.chunks.iter().filter_map(OnceLock::get).flatten().for_each(|page| page.lock().clear());
    }

    /// Returns the history of the page that an offset is in, and the page's size.
    #[inline(always)]
    pub fn page(&self, offset: u64) -> (MutexGuard<'_, History>, usize) {
        let page = offset / History::PAGE_BYTES;
        let chunk = self.chunks[(page / CHUNK_PAGES) as usize].get_or_init(|| {
            let left = self.length.div_ceil(History::PAGE_BYTES) - (page - page % CHUNK_PAGES);
            (0..left.min(CHUNK_PAGES)).map(|_| Mutex::default()).collect()
        });
        let in_page = (self.length - page * History::PAGE_BYTES).min(History::PAGE_BYTES);
        (chunk[(page % CHUNK_PAGES) as usize].lock(), in_page as usize)
    }
}
