//! Instruments a kernel for coverage, and for an observer, which gets markers and, as in AddressSanitizer, redzones
//! around variables, so that an overrun does not land in a neighbour.

use std::ops::Range;

use ir::{FrameLayout, Inst, Op, SharedVariable};

use crate::builder::{Builder, EPILOGUE};
use crate::isa::Pointer;
use crate::kernel::Lowering;
use crate::{Decoder, Result};

/// The sizes of the redzones before a function's `.local` variable, and after it.
const LOCAL_REDZONES: [u32; 2] = [64, 256];
/// A redzone in shared memory is as long as its variable, within these bounds. It is a multiple of the first, since
/// swizzled copies depend on the low bits of addresses.
const SHARED_REDZONE: [u32; 2] = [1024, 16 << 10];
/// The most bytes in all the shared redzones of a kernel.
const SHARED_REDZONE_BUDGET: u32 = 128 << 10;
/// The descriptors of `wgmma` reach 256 KiB, of which a kernel may use 228.
const SHARED_REDZONE_BUDGET_WITH_WGMMA: u32 = 24 << 10;

impl Lowering<'_> {
    /// Notes a variable that ends where shared memory does so far, and leaves a redzone after it.
    pub fn add_shared_redzone(&mut self, name: Option<&str>, start: u32) {
        let Some(observed) = &mut self.observed else { return };
        observed.shared.push(SharedVariable { name: name.map(Into::into), bytes: start..self.shared_end });
        let [least, most] = SHARED_REDZONE;
        let (wanted, budget) = match self.image.target() {
            (90, Some('a')) => (least, SHARED_REDZONE_BUDGET_WITH_WGMMA),
            _ => {
                ((self.shared_end - start).clamp(least, most).next_multiple_of(least), SHARED_REDZONE_BUDGET)
            }
        };
        let gap = if self.shared_redzone_bytes + wanted <= budget { wanted } else { 16 };
        self.shared_redzone_bytes += gap;
        self.shared_end += gap;
    }
}

impl Builder<'_, '_> {
    pub fn mark(&mut self, marker: Op) {
        if self.kernel.observed.is_some() {
            self.emit(marker, &[], &[]);
        }
    }

    /// Takes room in the frame for a `.local` variable of the function's outermost scope.
    pub fn reserve_with_redzones(&mut self, name: &str, bytes: u64, align: u32) -> Result<Pointer> {
        if self.kernel.observed.is_none() {
            return self.reserve(bytes, align);
        }
        let before = self.frame_top;
        self.reserve(LOCAL_REDZONES[0].next_multiple_of(align).into(), 1)?;
        let pointer = self.reserve(bytes, align)?;
        let variable = pointer.offset as u32..self.frame_top;
        self.reserve(LOCAL_REDZONES[1].into(), 1)?;
        let parts = self.depot.take_if(|_| name.starts_with(crate::depot::NAME));
        let mut end = before;
        for part in parts.iter().flatten().cloned().chain(parts.is_none().then_some(0..bytes as u32)) {
            let part = variable.start + part.start..variable.start + part.end;
            self.layout.gaps.push(std::mem::replace(&mut end, part.end)..part.start);
            self.layout.variables.push(part);
        }
        self.layout.gaps.push(end..self.frame_top);
        Ok(pointer)
    }

    /// Returns the bytes of the frame that only an observed kernel has.
    pub fn redzone_bytes(&self) -> u32 {
        self.layout.gaps.iter().map(Range::len).sum::<usize>() as u32
    }

    /// Tells the observer when the finished function's frame starts and ends.
    pub fn mark_frame(&mut self) {
        let (bytes, base) = (self.frame.bytes, self.frame_base);
        let Some(observed) = self.kernel.observed.as_mut().filter(|_| bytes > 0) else { return };
        let layout = observed.frames.len();
        observed.frames.push(FrameLayout { bytes, ..std::mem::take(&mut self.layout) });
        let marker = |marker: Op, origin| Inst::new(marker, &[], &[base], origin);
        self.blocks[0].insts.insert(0, marker(Op::OpenFrame { layout }, self.origin));
        if !self.is_entry {
            self.blocks[EPILOGUE.index()].insts.push(marker(Op::CloseFrame { bytes }, self.origin));
        }
    }
}

impl Decoder<'_, '_, '_> {
    /// Emits the instruction's counter, if it has one. It goes before all else.
    pub fn count_for_coverage(&mut self) {
        let builder = &mut *self.builder;
        if let Some((counter, branch)) =
            builder.kernel.coverage.and_then(|all| all.counter(builder.unit, builder.span.start))
        {
            let predicate = self.guard.filter(|_| branch).map(|guard| guard.predicate);
            builder.emit(Op::Cover { counter, branch }, &[], predicate.as_slice());
        }
    }
}
