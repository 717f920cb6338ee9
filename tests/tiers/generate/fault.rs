//! The one access of a kernel that may fault, and then in one lane.

use super::body::{Body, Register};
use super::memory::{Mode, Place, Region, Site, Space};

impl Body {
    pub fn fault(&mut self) {
        let Some(region) = self.region(Region::is_readable) else { return };
        let is_past = self.chance(65);
        // Only the outer edges of the blocks' parts are an allocation's.
        let block = match region.has_phases && region.space == Space::Global {
            true => self.block.most * u32::from(is_past),
            false => self.late(self.block.most),
        };
        let mut moment = define!(self, Pred, "setp.eq.u32", "{}, {block}", self.block.register);
        if let Some(&counter) = self.counters.last() {
            let turn = self.late(counter.most);
            moment = define!(self, Pred, "setp.eq.and.u32", "{}, {turn}, {moment}", counter.register);
        }
        let has_room = region.bytes >= self.style.threads() + 2 && self.end_of(region) == region.bytes;
        let may_slide = region.mode == Mode::ReadOnly || region.has_phases && self.convergence.is_block;
        if has_room && may_slide && self.chance(70) {
            self.slide(region, is_past, moment)
        } else {
            self.stray(region, is_past, moment)
        }
    }

    /// The first offset that is sure to fault.
    fn end_of(&self, region: Region) -> u32 {
        match region.space {
            Space::Shared => region.bytes.next_multiple_of(128),
            // Callees' frames follow the kernel's.
            Space::Local if self.callees > 0 => 4096,
            _ => region.bytes,
        }
    }

    fn late(&mut self, most: u32) -> u32 {
        self.rng.u32(..=most).max(self.rng.u32(..=most))
    }

    /// The block's adjacent accesses move until the outermost leaves the region, or its index wraps. So the
    /// addresses look as regular as ever, and only one of a group of offsets is bad.
    fn slide(&mut self, region: Region, is_past: bool, moment: Register) {
        let (threads, stores) = (self.style.threads(), region.is_writable() && self.chance(70));
        let span = self.pick(&[1, 2, 4, 4, 8, 16]).min(1 << (region.bytes / (threads + 2)).ilog2());
        let last_start = i64::from(region.bytes / span - threads);
        let wraps = is_past && region.space == Space::Global && self.chance(30);
        let (good, bad, inward) = match is_past {
            true => (last_start - i64::from(wraps), last_start + i64::from(!wraps), -i64::from(span)),
            false => (0, -1, i64::from(span)),
        };
        let start = define!(self, B32, "selp.b32", "{bad}, {good}, {moment}");
        let index = define!(self, B32, "add.s32", "{}, {start}", self.thread.register);
        let mut offsets = if stores || self.chance(40) { vec![0] } else { vec![0, inward] };
        self.rng.shuffle(&mut offsets);
        let (is_signed, is_generic) = (!wraps || self.chance(50), self.chance(25));
        let limit = if is_signed { 1 << 31 } else { 1 << 32 };
        let shift = if wraps { limit - i64::from(region.bytes / span - 1) } else { 0 };
        let site = self.address(&Place { region, index, span, offsets }, is_generic, is_signed, shift);
        let barrier = |body: &mut Self| {
            if region.is_writable() {
                body.instruction("bar.sync 0");
            }
        };
        barrier(self);
        for &offset in &site.offsets {
            self.arithmetic();
            self.access(&site, offset, span, stores, "");
        }
        barrier(self);
    }

    /// Writes an access in which one thread's index or pointer is replaced with a bad one.
    fn stray(&mut self, region: Region, is_past: bool, moment: Register) {
        let thread = self.rng.u32(..=self.thread.most);
        let victim = define!(self, Pred, "setp.eq.and.u32", "{}, {thread}, {moment}", self.thread.register);
        let mut place = self.place(region, 0);
        let (choice, size) = (self.rng.u8(..6), place.span.min(16));
        let constant = self.region(|region| region.space == Space::Const);
        let constant = constant.filter(|_| region.is_writable() && choice == 2);
        if choice > 2 {
            let bad = if is_past { i64::from(self.end_of(region).div_ceil(place.span)) } else { -1 };
            place.index = define!(self, B32, "selp.b32", "{bad}, {}, {victim}", place.index);
        }
        let is_generic = constant.is_some() || self.chance(25);
        let good = self.address(&place, is_generic, true, 0);
        let (class, bits) = (good.pointer.class, good.pointer.class.bits());
        let mut pointer = good.pointer;
        if choice <= 2 {
            let bad = match constant {
                Some(constant) => define!(self, B64, "cvta.const.u64", "{}", constant.base),
                None => {
                    let far = match region.space {
                        Space::Global => self.pick(&[1 << 32, -1 << 32, 1 << 47, i64::MAX - 15]),
                        _ => self.pick(&[1 << 16, -1 << 23, 1 << 30]),
                    };
                    let distance = if choice == 0 && size > 1 { self.rng.i64(1..size.into()) } else { far };
                    let bad = self.register(class);
                    emit!(self, "add.s{bits} {bad}, {pointer}, {distance}");
                    bad
                }
            };
            pointer = self.register(class);
            emit!(self, "selp.b{bits} {pointer}, {bad}, {}, {victim}", good.pointer);
        }
        let stores = constant.is_some() || good.is_writable && self.chance(60);
        self.access(&Site { pointer, ..good }, 0, size, stores, "");
    }
}
