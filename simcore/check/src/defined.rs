//! Tracks which bytes of a memory are defined, with a bit for each.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use exec::observe::Footprint;

use crate::bitmap::Bitmap;
use crate::shadow::pieces;

/// Up to this span, testing all the bytes that a warp's accesses lie among is cheaper than testing each lane's.
const MOST_SPAN: u32 = 1024;

pub struct Defined {
    length: u64,
    bits: OnceLock<Bitmap>,
    /// Memory that is not tracked stays defined, whatever is stored there.
    is_tracked: AtomicBool,
    /// If this is false, all bytes are defined.
    may_lack: AtomicBool,
    /// The size of the widest value that a kernel has stored, by which padding is told from missing output.
    widest_store: AtomicU8,
}

impl Defined {
    pub fn new(length: u64) -> Self {
        let (is_tracked, may_lack, widest_store) = Default::default();
        Self { length, bits: OnceLock::new(), is_tracked, may_lack, widest_store }
    }

    /// Starts to track the memory afresh.
    pub fn reset(&self, is_defined: bool) {
        let is_new = self.bits.get().is_none();
        let bits = self.bits.get_or_init(|| Bitmap::new(self.length));
        if is_defined || !is_new {
            bits.fill(is_defined);
        }
        self.is_tracked.store(true, Relaxed);
        self.may_lack.store(!is_defined, Relaxed);
    }

    pub fn stop_tracking(&self) {
        self.is_tracked.store(false, Relaxed);
        self.may_lack.store(false, Relaxed);
    }

    /// Returns the bits, unless all are known to be set.
    #[inline(always)]
    fn partial(&self) -> Option<&Bitmap> {
        if self.may_lack.load(Relaxed) { self.bits.get() } else { None }
    }

    pub fn is_all_defined(&self) -> bool {
        self.partial().is_none()
    }

    /// Returns whether all that a warp accesses is defined. Its footprint starts at `offset`.
    #[inline(always)]
    pub fn has(&self, offset: u64, footprint: &Footprint, bytes: u64) -> bool {
        self.partial().is_none_or(|bits| {
            footprint.span <= MOST_SPAN && bits.has_all(offset, footprint.span.into())
                || !footprint.is_dense
                    && footprint.offsets.iter().all(|&lane| bits.has_all(offset + u64::from(lane), bytes))
        })
    }

    /// Defines all that a warp accesses.
    #[inline(always)]
    pub fn add(&self, offset: u64, footprint: &Footprint, bytes: u64) {
        match self.partial() {
            Some(bits) if footprint.is_dense => bits.set(offset, footprint.span.into()),
            Some(bits) => {
                footprint.offsets.iter().for_each(|&lane| bits.set(offset + u64::from(lane), bytes))
            }
            None => {}
        }
    }

    /// Returns a bit for each undefined byte of a range that does not cross a multiple of 64.
    #[inline(always)]
    pub fn undefined(&self, offset: u64, bytes: u64) -> u64 {
        self.partial().map_or(0, |bits| !bits.field(offset, bytes) & u64::MAX >> (64 - bytes))
    }

    pub fn define(&self, offset: u64, bytes: u64) {
        self.partial().inspect(|bits| bits.set(offset, bytes));
        if bytes == self.length {
            self.may_lack.store(false, Relaxed);
        }
    }

    pub fn undefine(&self, offset: u64, bytes: u64) {
        if let Some(bits) = self.bits.get().filter(|_| bytes > 0 && self.is_tracked.load(Relaxed)) {
            bits.clear(offset, bytes);
            self.may_lack.store(true, Relaxed);
        }
    }

    #[inline(always)]
    pub fn note_store(&self, bytes: u8) {
        if bytes > self.widest_store() {
            self.widest_store.fetch_max(bytes, Relaxed);
        }
    }

    #[inline(always)]
    pub fn widest_store(&self) -> u8 {
        self.widest_store.load(Relaxed)
    }

    /// Returns the runs of undefined bytes in a range, counted from its start.
    pub fn undefined_runs(&self, start: u64, bytes: u64) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (offset, bytes) in pieces(start, bytes, 64).take_while(|_| !self.is_all_defined()) {
            let (mut undefined, mut at) = (self.undefined(offset, bytes), offset - start);
            while undefined != 0 {
                let skipped = undefined.trailing_zeros();
                let length = (undefined >> skipped).trailing_ones();
                let run = at + u64::from(skipped)..at + u64::from(skipped + length);
                (undefined, at) = (undefined.unbounded_shr(skipped + length), run.end);
                match runs.last_mut() {
                    Some(last) if last.end == run.start => last.end = run.end,
                    _ => runs.push(run),
                }
            }
        }
        runs
    }
}
