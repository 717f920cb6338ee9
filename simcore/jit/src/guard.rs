//! The vector half of a site's guard: that the lanes follow the pattern, or that each scattered one is in the window.

use std::mem::offset_of;

use smallvec::SmallVec;

use super::forecast::{Memory, Pattern};
use super::graph::{Base, Graph, Kind, Lanes, Place, Source, Value};
use super::site::{LOCAL_SPREAD, Site};
use super::workspace::{Record, Workspace};
use crate::vector::Op;

type Values = SmallVec<[Value; 16]>;

pub struct Guard<'a> {
    pub graph: &'a Graph,
    pub number: usize,
    pub site: &'a Site,
    /// For each part.
    pub indexes: &'a [Lanes],
    /// The same, or none.
    pub masks: &'a [Value],
}

impl Guard<'_> {
    pub fn emit(&self) {
        let mut sources: Values = match &self.site.key.pattern {
            Some(pattern) => self.compare(pattern)[..].into(),
            None => [self.any((0..self.indexes.len()).map(|part| self.point(part)))][..].into(),
        };
        sources.extend(self.indexes.iter().flat_map(Lanes::values).chain(self.masks).copied());
        self.graph.effect(Kind::Guard(self.number), &sources);
    }

    fn any(&self, parts: impl Iterator<Item = Lanes>) -> Value {
        let g = self.graph;
        parts.fold(0u64.value(g), |all, part| part.values().iter().fold(all, |all, &bits| g.or(all, bits)))
    }

    /// Clears the inactive lanes.
    fn masked(&self, part: usize, lanes: Lanes) -> Lanes {
        self.masks
            .get(part)
            .map_or(lanes, |&mask| self.graph.choose(mask, lanes, lanes.map(|_| 0u64.value(self.graph))))
    }

    /// A part's indexes less the pattern, which should all be the first lane's.
    fn level(&self, pattern: &Pattern, part: usize) -> Lanes {
        let (g, scale) = (self.graph, self.site.key.scale.unwrap_or(1) as i32);
        let pattern = &pattern[part * g.lanes..][..g.lanes];
        match self.indexes[part] {
            index if pattern.iter().all(|&bytes| bytes == 0) => index,
            Lanes::Narrow(index) => {
                Lanes::Narrow(g.binary(Op::Sub32, index, g.table(|lane| (pattern[lane] / scale) as u32)))
            }
            Lanes::Wide(halves) => Lanes::Wide([0, 1].map(|half| {
                let bytes =
                    |word: usize| i64::from(pattern[(half * g.lanes + word) / 2]) >> (32 * (word % 2));
                g.binary(Op::Sub64, halves[half], g.table(|word| bytes(word) as u32))
            })),
        }
    }

    /// Where the lanes differ from the pattern, and the index of the first lane if they do not.
    fn compare(&self, pattern: &Pattern) -> [Value; 2] {
        let (g, first, parts) = (self.graph, self.indexes[0].values(), 0..self.indexes.len());
        let anchor = if self.masks.is_empty() || g.is_uniform(first[0]) {
            g.unary(if first.len() == 1 { Op::Repeat32 } else { Op::Repeat64 }, first[0])
        } else {
            let mut sources = Values::new();
            parts.clone().for_each(|part| sources.extend_from_slice(self.level(pattern, part).values()));
            sources.extend_from_slice(self.masks);
            g.pure(Kind::Leader(4 * first.len()), &sources)
        };
        let differences =
            |part| self.masked(part, self.level(pattern, part).map(|level| g.xor(level, anchor)));
        [self.any(parts.map(differences)), anchor]
    }

    /// Records the offset from the site's pointer of each scattered lane of a part. Gives their steps, mixed with
    /// those that are left, so that a sign or a low bit is set if one is bad.
    fn point(&self, part: usize) -> Lanes {
        let (g, site, index) = (self.graph, self.site, self.indexes[part]);
        let shift = g.pure(Kind::Shift(self.number), &[]);
        let halves = if site.power().is_some() {
            [g.binary(Op::Add32, index.word(), shift), 0u32.value(g)]
        } else {
            let scaled = site.key.scale.map_or(index, |scale| {
                g.multiply_wide(false, g.binary(Op::Add32, index.word(), site.bias), scale.value(g))
            });
            let steps = scaled.map(|scaled| g.binary(Op::Add64, scaled, shift));
            [false, true].map(|high| g.words_of(steps, high))
        };
        // An inactive lane takes no step.
        let [steps, high] = halves.map(|half| self.masked(part, Lanes::Narrow(half)).word());
        let mut offsets = g.binary(Op::Shl32, steps, site.power().unwrap_or(0));
        if site.key.memory == Memory::Local {
            let row = g.binary(Op::Shl32, g.and(offsets, !3u32), LOCAL_SPREAD.ilog2());
            let column = g.table(|lane| 4 * (part * g.lanes + lane) as u32);
            offsets = g.or(g.or(row, column), g.and(offsets, 3u32));
        }
        let start = Workspace::record_offset(site.record) + offset_of!(Record, offsets) + 4 * part * g.lanes;
        g.effect(Kind::Write(Place(Base::Work, start as u32)), &[offsets]);
        let left = g.binary(Op::Sub32, g.pure(Kind::Limit(self.number), &[shift]), steps);
        Lanes::Narrow(g.or(g.or(steps, left), g.or(high, g.binary(Op::Sub32, 0u32, high))))
    }
}
