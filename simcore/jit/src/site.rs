//! Sites and pieces: the accesses that share one guard, and the vectors that they move.
//!
//! The accesses of a site lie at constant distances from its *anchor*, which for each lane is
//! `base + offset + (index + bias) * scale`.

use std::ops::{Range, RangeInclusive};

use ir::{Origin, Space, Use, WARP};
use smallvec::SmallVec;

use super::forecast::{EQUAL, Memory, Pattern};
use super::graph::{Lanes, MOST_LANES, Value};

/// How far a scattered lane's access may be from its anchor.
pub const SCATTERED_REACH: i64 = 4096;
const PATTERNED_REACH: i64 = 1 << 20;
/// A word of local memory is this many times further into its warp's rows than into its thread's memory.
pub const LOCAL_SPREAD: i64 = WARP as i64;

/// What the accesses of a site have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub space: Space,
    pub memory: Memory,
    /// Of a chunk.
    pub lanes: usize,
    /// This and the mask are those of the first part.
    pub index: Lanes,
    /// None for an index of 64 bits.
    pub scale: Option<u32>,
    /// The offset of a uniform register.
    pub base: Option<u32>,
    /// None if the lanes are scattered.
    pub pattern: Option<Pattern>,
    pub mask: Option<Value>,
    pub writes: bool,
}

pub struct Site {
    pub key: Key,
    pub bias: u32,
    pub offset: u64,
    /// What the anchor must be a multiple of.
    pub align: u32,
    /// From the anchor, of all its accesses.
    bytes: Range<i64>,
    /// From its bias, of all its accesses.
    steps: RangeInclusive<i64>,
    /// Which of the workspace's records it has while its region runs.
    pub record: usize,
    /// Where the workspace keeps the allocation that it last went to.
    pub window: usize,
    pub first_piece: usize,
}

/// One access, as the interpreter would address it.
#[derive(Clone, Copy)]
pub struct Member {
    pub bias: u32,
    pub offset: u64,
    pub size: usize,
    pub usage: Use,
    pub origin: Origin,
    /// Its position in the basic block.
    pub instruction: usize,
}

/// One vector's worth of an access: the same bytes of some lanes.
pub struct Piece {
    pub site: usize,
    pub member: Member,
    /// Of the access from the anchor.
    pub distance: i64,
    /// Of the bytes in the access.
    pub start: usize,
    pub bytes: usize,
    /// The lane of each cell of the vector.
    pub lanes: SmallVec<[u8; MOST_LANES]>,
    /// Whether it is read ahead for other pieces, and so not at all if the guard has failed.
    pub is_early: bool,
}

impl Piece {
    /// Of the cells of the vector.
    pub fn stride(&self) -> usize {
        self.bytes.max(4)
    }

    /// For a site that [`Site::is_one_row`].
    pub fn byte_in_word(&self) -> u8 {
        self.distance.rem_euclid(4) as u8
    }
}

/// Those of one function.
#[derive(Default)]
pub struct Sites {
    pub all: Vec<Site>,
    pub pieces: Vec<Piece>,
    pub uses_local: bool,
    pub has_atomics: bool,
}

impl Site {
    /// A site for an access, which it has yet to [`Self::admit`]. The anchor of a row is the start of a word.
    pub fn new(
        key: Key,
        member: Member,
        byte_in_word: u8,
        record: usize,
        window: usize,
        first_piece: usize,
    ) -> Self {
        let Member { bias, offset, .. } = member;
        let mut site =
            Self { key, bias, offset, align: 1, bytes: 0..0, steps: 0..=0, record, window, first_piece };
        if site.is_one_row() {
            (site.align, site.offset) =
                (4, offset.wrapping_sub(u64::from(byte_in_word) & !(member.size as u64 - 1)));
        }
        site
    }

    /// Whether it is to one word of local memory in all lanes, which is one vector there.
    pub fn is_one_row(&self) -> bool {
        self.key.memory == Memory::Local && self.key.pattern.is_some()
    }

    /// The logarithm of the scale, if scattered lanes can be guarded by their 32-bit indexes.
    pub fn power(&self) -> Option<u32> {
        let scale =
            self.key.scale.filter(|scale| scale.is_power_of_two() && self.key.memory != Memory::Local);
        scale.map(u32::ilog2)
    }

    /// What the steps of scattered lanes must be a multiple of.
    pub fn step_align(&self) -> u32 {
        (self.align >> self.power().unwrap_or(0)).max(1)
    }

    /// Takes in an access with its key, and gives that one's distance from the anchor, if the guard can cover it.
    pub fn admit(&mut self, member: Member) -> Option<i64> {
        let step = i64::from(member.bias.wrapping_sub(self.bias) as i32);
        let scaled = step * i64::from(self.key.scale.unwrap_or(1));
        let distance = scaled.checked_add(member.offset.wrapping_sub(self.offset) as i64)?;
        let (reach, unit) = match (self.key.pattern, self.key.memory) {
            (Some(_), _) => (PATTERNED_REACH, 1),
            (None, Memory::Local) => (SCATTERED_REACH / LOCAL_SPREAD, 4),
            (None, _) => (SCATTERED_REACH, 1),
        };
        let is_near = (-reach..reach).contains(&distance) && (-reach..reach).contains(&step);
        let may_wrap_unseen = step != 0 && self.key.pattern.is_none() && self.key.space.window().is_none();
        if !is_near || may_wrap_unseen || distance % unit.max(member.size as i64) != 0 {
            return None;
        }
        self.align = self.align.max(member.size as u32);
        self.bytes = self.bytes.start.min(distance)..self.bytes.end.max(distance + member.size as i64);
        self.steps = step.min(*self.steps.start())..=step.max(*self.steps.end());
        Some(distance)
    }

    fn extremes(&self) -> (i64, i64) {
        let distances = self.key.pattern.unwrap_or(EQUAL).into_iter().map(i64::from);
        distances.fold((0, 0), |(least, greatest), bytes| (bytes.min(least), bytes.max(greatest)))
    }

    /// The bytes that must lie in the window, from the anchor of a scattered lane or of a pattern's first. The start
    /// is aligned.
    pub fn reach(&self) -> Range<i64> {
        let (least, greatest) = self.extremes();
        (self.bytes.start + least) & -i64::from(self.align)..self.bytes.end + greatest
    }

    /// What is added to the first lane's 32-bit index, if a wrap-around would not leave the window anyway.
    pub fn steps_that_may_wrap(&self) -> Option<RangeInclusive<i64>> {
        let (scale, (least, greatest)) = (i64::from(self.key.scale?), self.extremes());
        let steps = self.steps.start() + least / scale..=self.steps.end() + greatest / scale;
        (self.key.space.window().is_none() && steps != (0..=0)).then_some(steps)
    }

    /// Of a piece from the pointer that the guard leaves, before a scattered lane's own offset.
    pub fn host_offset(&self, piece: &Piece) -> i64 {
        let lowest = if self.key.pattern.is_some() { self.reach().start } else { 0 };
        let offset = piece.distance + piece.start as i64 - lowest;
        let column = if self.is_one_row() { 4 * i64::from(piece.lanes[0]) } else { 0 };
        if self.key.memory == Memory::Local { (offset & !3) * LOCAL_SPREAD + column } else { offset }
    }

    /// Whether these lanes are that many bytes apart.
    pub fn has_stride(&self, lanes: &[u8], stride: usize) -> bool {
        let Some(pattern) = self.key.pattern else { return false };
        let distance = |lane: u8| pattern[usize::from(lane)];
        lanes.windows(2).all(|pair| distance(pair[1]) - distance(pair[0]) == stride as i32)
    }

    /// The cache lines of device memory that a chunk uses, from its anchor, if it uses much of each. Later chunks are
    /// then likely to go on from them.
    pub fn streamed_lines(&self) -> Vec<i64> {
        const LINE: i64 = 64;
        let pattern =
            self.key.pattern.filter(|&pattern| self.key.memory == Memory::Device && pattern != EQUAL);
        let mut lines: Vec<i64> = pattern.iter().flatten().map(|&bytes| i64::from(bytes) & -LINE).collect();
        lines.sort_unstable();
        lines.dedup();
        lines.truncate(if lines.len() <= self.key.lanes / 4 { lines.len() } else { 0 });
        lines
    }
}
