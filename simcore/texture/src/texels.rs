//! Accesses the memory behind a view while an instruction runs. Every texel that a kernel touches is checked here.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use super::format::Element;

pub struct Texels {
    host: *mut u8,
    len: u64,
    missed: Cell<Option<u64>>,
    /// The bytes that were accessed, if an observer needs them.
    touched: Option<RefCell<Vec<Range<u64>>>>,
}

#[cold]
fn note(touched: &mut Vec<Range<u64>>, bytes: Range<u64>) {
    match touched.last_mut() {
        Some(last) if last.end == bytes.start => last.end = bytes.end,
        _ => touched.push(bytes),
    }
}

impl Texels {
    /// # Safety
    /// `host` is valid for `len` bytes for as long as the result exists.
    pub unsafe fn new(host: *mut u8, len: u64) -> Self {
        Self { host, len, missed: Cell::new(None), touched: None }
    }

    /// Keeps the bytes of each access for [`Self::take_touched`]. Whole warps must then be sampled lane by lane.
    pub fn observed(self) -> Self {
        Self { touched: Some(RefCell::default()), ..self }
    }

    /// Returns the bytes that have been accessed since the last call.
    pub fn take_touched(&self) -> Vec<Range<u64>> {
        self.touched.as_ref().map(RefCell::take).unwrap_or_default()
    }

    /// Returns the backing of some bytes. If they are not all there, [`Self::missed`] remembers it.
    #[inline(always)]
    pub fn at(&self, offset: u64, bytes: usize) -> Option<*mut u8> {
        if offset < (self.len + 1).saturating_sub(bytes as u64) {
            if let Some(touched) = &self.touched {
                note(&mut touched.borrow_mut(), offset..offset + bytes as u64);
            }
            return Some(self.host.wrapping_add(offset as usize));
        }
        self.missed.set(Some(offset));
        None
    }

    /// Returns the backing of some bytes if they are all there. Unlike [`Self::at`], it records no miss.
    #[inline(always)]
    pub(super) fn range(&self, offset: u64, bytes: u64) -> Option<*const u8> {
        (offset.checked_add(bytes)? <= self.len).then(|| self.host.wrapping_add(offset as usize).cast_const())
    }

    /// Returns the offset of an access that was outside the memory, if there has been one.
    #[inline(always)]
    pub fn missed(&self) -> Option<u64> {
        self.missed.get()
    }

    #[inline(always)]
    pub fn get<const BYTES: usize>(&self, offset: u64) -> [u8; BYTES] {
        // SAFETY: `at` checked the bytes.
        self.at(offset, BYTES).map_or([0; BYTES], |host| unsafe { host.cast::<[u8; BYTES]>().read() })
    }

    /// Reads an element. `bytes` must be a power of two, up to 16.
    #[inline(always)]
    pub fn read(&self, offset: u64, bytes: usize) -> Element {
        let value: u128 = match bytes {
            1 => u8::from_le_bytes(self.get(offset)).into(),
            2 => u16::from_le_bytes(self.get(offset)).into(),
            4 => u32::from_le_bytes(self.get(offset)).into(),
            8 => u64::from_le_bytes(self.get(offset)).into(),
            _ => u128::from_le_bytes(self.get(offset)),
        };
        value.to_le_bytes()
    }

    #[inline(always)]
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        if let Some(host) = self.at(offset, bytes.len()) {
            // SAFETY: `at` checked the bytes.
            unsafe { host.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }
}
