//! Tracks which bytes of a warp's local memory each lane may use, and which of them are defined.

use std::ops::Range;

use ir::FrameLayout;
use rustc_hash::FxHashMap;

use super::taint::ByteTaint;

/// An access this far past the end of a function's variables, or this far before their start, is still blamed on them.
const NEAR: [i64; 2] = [256, 64];

/// The shadow of one byte of local memory, with a bit for each lane in each field.
#[derive(Clone, Copy, Default)]
struct Byte {
    usable: u32,
    undefined: u32,
}

#[derive(Default)]
pub struct LocalShadow {
    bytes: Vec<Byte>,
    /// The undefined bytes that were stored, by offset and lane.
    pub stored: FxHashMap<(usize, usize), ByteTaint>,
}

impl LocalShadow {
    pub fn reset(&mut self) {
        self.bytes.clear();
        self.stored.clear();
    }

    /// Makes bytes usable for some lanes, and sets whether they are defined.
    pub fn allow(&mut self, bytes: Range<usize>, lanes: u32, is_undefined: bool) {
        if self.bytes.len() < bytes.end {
            self.bytes.resize(bytes.end, Byte::default());
        }
        if is_undefined && !self.stored.is_empty() {
            self.stored.retain(|(offset, lane), _| !bytes.contains(offset) || lanes >> lane & 1 == 0);
        }
        let undefined = if is_undefined { lanes } else { 0 };
        for byte in &mut self.bytes[bytes] {
            *byte = Byte { usable: byte.usable | lanes, undefined: byte.undefined & !lanes | undefined };
        }
    }

    pub fn open(&mut self, base: usize, lanes: u32, layout: &FrameLayout, is_undefined: bool) {
        let placed = |bytes: &Range<u32>| base + bytes.start as usize..base + bytes.end as usize;
        let parameters = layout.gaps.last().map_or(0, |gap| gap.end)..layout.bytes;
        self.allow(placed(&parameters), lanes, false);
        layout.variables.iter().for_each(|variable| self.allow(placed(variable), lanes, is_undefined));
    }

    pub fn close(&mut self, base: usize, bytes: usize, lanes: u32) {
        self.bytes.iter_mut().skip(base).take(bytes).for_each(|byte| byte.usable &= !lanes);
    }

    /// Returns the lanes that may use all these bytes, and those for which some are undefined.
    #[inline]
    pub fn lane_masks(&self, offset: usize, bytes: usize) -> (u32, u32) {
        let Some(bytes) = self.bytes.get(offset..offset + bytes) else { return (0, 0) };
        bytes.iter().fold((u32::MAX, 0), |(usable, undefined), byte| {
            (usable & byte.usable, undefined | byte.undefined)
        })
    }

    /// Returns a mask with a bit for each byte that is undefined in a lane.
    pub fn undefined(&self, offset: usize, bytes: usize, lane: usize) -> u64 {
        let bytes = self.bytes.iter().skip(offset).take(bytes).rev();
        bytes.fold(0, |mask, byte| mask << 1 | u64::from(byte.undefined >> lane & 1))
    }

    #[inline]
    pub fn define(&mut self, offset: usize, bytes: usize, lanes: u32) {
        self.bytes.iter_mut().skip(offset).take(bytes).for_each(|byte| byte.undefined &= !lanes);
    }

    pub fn store(&mut self, offset: usize, lane: usize, taint: ByteTaint) {
        if let Some(byte) = self.bytes.get_mut(offset) {
            byte.undefined |= 1 << lane;
            self.stored.insert((offset, lane), taint);
        }
    }

    /// Returns the run of a lane's usable bytes that an offset is in or near.
    pub fn nearest(&self, offset: i64, lane: usize) -> Option<Range<i64>> {
        let is_usable =
            |at: &i64| self.bytes.get(*at as usize).is_some_and(|byte| byte.usable >> lane & 1 != 0);
        let below = (offset - NEAR[0]..=offset).rev().find(is_usable);
        let above = (offset..=offset + NEAR[1]).find(is_usable);
        let inside = below.into_iter().chain(above).min_by_key(|at| at.abs_diff(offset))?;
        Some((0..=inside).rev().take_while(is_usable).last()?..(inside..).find(|at| !is_usable(at))?)
    }
}
