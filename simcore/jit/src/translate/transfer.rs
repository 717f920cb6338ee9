//! Moves the data of a checked access between memory and vectors.
//!
//! Lanes at fixed distances move as whole vectors, which are rearranged in registers. Others move one by one.

use std::mem::offset_of;

use ir::{Access, Class, WARP};
use smallvec::SmallVec;

use super::Translator;
use super::instruction::Operands;
use super::operand::Operand;
use crate::function::Layout;
use crate::graph::{Gather, Graph, Kind, Lanes, Scatter, Value, Width};
use crate::runtime::Workspace;
use crate::scalar::{ALL_LANES, Scalar};
use crate::shape::Shape;
use crate::vector::Op;

/// Where the lanes of an access are.
pub struct Cells {
    pub pointer: Value,
    pub layout: Layout,
    pub word_stride: usize,
    /// With a fixed layout, this many bytes from the pointer on may be read.
    pub span: u64,
    /// Whether no other host thread can reach the memory.
    pub is_private: bool,
    /// Whether recorded offsets may turn out to be equal or adjacent.
    pub may_be_regular: bool,
    /// The lanes that make the access.
    pub lanes: Value,
    /// A byte or a half in local memory is this many bits up in the words at the pointer.
    pub shift: u32,
}

type Elements = SmallVec<[Lanes; 4]>;
type Values = SmallVec<[Value; 8]>;

const ZIP_32: [Op; 2] = [Op::ZipLow32, Op::ZipHigh32];
const ZIP_64: [Op; 2] = [Op::ZipLow64, Op::ZipHigh64];

/// Transposes the four words in each 128 bits of four vectors.
fn transpose(g: &Graph, rows: &[Value]) -> [Value; 4] {
    let [front, back] = [0, 2].map(|row| ZIP_32.map(|op| g.binary(op, rows[row], rows[row + 1])));
    std::array::from_fn(|column| g.binary(ZIP_64[column % 2], front[column / 2], back[column / 2]))
}

/// The starts of the fewest vectors that hold all these cells. None starts after `last`.
fn cover(distances: &[i32], vector_bytes: i32, last: i32) -> SmallVec<[i32; 4]> {
    let (mut sorted, mut starts) =
        (SmallVec::<[i32; 16]>::from_slice(distances), SmallVec::<[i32; 4]>::new());
    sorted.sort_unstable();
    for distance in sorted {
        if starts.last().is_none_or(|start| distance >= start + vector_bytes) {
            starts.push(distance.min(last));
        }
    }
    starts
}

fn has_stride(distances: &[i32], stride: usize) -> bool {
    distances.windows(2).all(|pair| pair[1] - pair[0] == stride as i32)
}

impl Translator<'_, '_> {
    /// More vectors than this take longer to rearrange than their lanes take to move.
    fn most_vectors(&self) -> usize {
        if self.g.has_masks() { 4 } else { 2 }
    }

    pub(super) fn load(&self, access: &Access, cells: &Cells, shapes: &[Shape]) -> Operands {
        let (g, class) = (&self.g, Class::of_bits(8 * u32::from(access.element)));
        let parts = if shapes[0] == Shape::Splat { 1 } else { g.parts() };
        let load =
            |part| self.load_vectors(access, cells, part).unwrap_or_else(|| self.gather(access, cells, part));
        let parts: SmallVec<[Elements; 4]> = (0..parts).map(load).collect();
        let extend = |lanes: Lanes| {
            lanes.map(|word| g.extend(word, 8 * u32::from(access.element.min(4)), access.signed))
        };
        shapes
            .iter()
            .enumerate()
            .map(|(index, &shape)| self.of_parts(class, shape, |part| extend(parts[part][index])))
            .collect()
    }

    /// Joins the words of each element.
    fn elements_of(&self, access: &Access, words: impl Iterator<Item = Value>) -> Elements {
        let words: Values = words.collect();
        let join = |words: &[Value]| {
            if let &[low, high] = words { self.g.doubles_of(low, high) } else { Lanes::Narrow(words[0]) }
        };
        words.chunks(usize::from(access.element).div_ceil(4)).map(join).collect()
    }

    /// Loads a part as whole vectors, if few of them hold it.
    fn load_vectors(&self, access: &Access, cells: &Cells, part: usize) -> Option<Elements> {
        let (g, Layout::Fixed(all)) = (&self.g, &cells.layout) else { return None };
        let (distances, size, element) =
            (&all[part * g.lanes..][..g.lanes], access.size(), i32::from(access.element));
        let (load, elements) = (
            |width, offset| g.load(width, cells.pointer, offset),
            (0..size as i32).step_by(element as usize),
        );
        if cells.word_stride != 4 {
            let rows = (0..size.div_ceil(4))
                .map(|word| load(Width::Vector, distances[0] + (word * cells.word_stride) as i32));
            return Some(self.elements_of(access, rows.map(|row| g.binary(Op::Shr32, row, cells.shift))));
        } else if has_stride(distances, 0) {
            let repeated = elements.map(|start| load(Width::Repeated(access.element), distances[0] + start));
            return Some(
                repeated
                    .map(|value| if element == 8 { Lanes::Wide([value; 2]) } else { Lanes::Narrow(value) })
                    .collect(),
            );
        } else if size < 4 && has_stride(distances, size) {
            return Some([Lanes::Narrow(load(Width::Narrow(access.element), distances[0]))][..].into());
        }
        let is_in_rows = distances.chunks(4).all(|row| has_stride(row, 4))
            && distances[g.lanes - 1].abs_diff(distances[0]) >= 8 * g.lanes as u32;
        if size == 4 && is_in_rows {
            let rows = distances.iter().step_by(4).copied().collect();
            return Some(
                [Lanes::Narrow(g.gather(
                    cells.pointer,
                    None,
                    Gather { bytes: 16, cells: rows, is_recorded: false, offset: 0, tries_patterns: false },
                ))][..]
                    .into(),
            );
        }
        let vector_bytes = 4 * g.lanes as i32;
        let starts = cover(distances, vector_bytes, cells.span as i32 - vector_bytes);
        (starts.len() <= self.most_vectors()).then_some(())?;
        let vectors: Values = starts.iter().map(|&start| load(Width::Vector, start)).collect();
        // This is where a lane's first byte is, in the vectors laid end to end.
        let position = |lane: usize| {
            let vector = starts
                .iter()
                .position(|&start| distances[lane] < start + vector_bytes)
                .expect("they cover it");
            vector as i32 * vector_bytes + distances[lane] - starts[vector]
        };
        let element = |start: i32| match element {
            8 => Lanes::Wide([0, g.lanes / 2].map(|first| {
                g.rearrange(&vectors, |word| {
                    Some((position(first + word / 2) + start) as usize / 4 + word % 2)
                })
            })),
            _ => {
                let words = g.rearrange(&vectors, |lane| Some((position(lane) + start) as usize / 4));
                Lanes::Narrow(g.binary(Op::Shr32, words, g.table(|lane| 8 * (position(lane) % 4) as u32)))
            }
        };
        Some(elements.map(element).collect())
    }

    /// Loads a part lane by lane, up to 16 bytes at a time. The host's shuffles work within each 128 bits of a vector.
    fn gather(&self, access: &Access, cells: &Cells, part: usize) -> Elements {
        let (g, lanes, size) = (&self.g, self.g.lanes, access.size());
        let gather = |offset: usize, bytes: usize, lane_of: &dyn Fn(usize) -> usize| {
            let cell = |cell| match (&cells.layout, part * lanes + lane_of(cell)) {
                (Layout::Fixed(distances), lane) => distances[lane],
                (Layout::Recorded, lane) => lane as i32,
            };
            let gather = Gather {
                bytes,
                cells: (0..4 * lanes / bytes.max(4)).map(cell).collect(),
                is_recorded: matches!(cells.layout, Layout::Recorded),
                offset: offset as i32,
                tries_patterns: cells.may_be_regular && bytes <= 4,
            };
            let is_masked =
                gather.tries_patterns && g.has_masks() && g.number_of(cells.lanes) != Some(ALL_LANES);
            g.gather(cells.pointer, is_masked.then_some(cells.lanes), gather)
        };
        if cells.word_stride != 4 || size <= 4 {
            let words =
                (0..size.div_ceil(4)).map(|word| gather(word * cells.word_stride, size.min(4), &|cell| cell));
            return self.elements_of(access, words);
        }
        let mut elements = Elements::new();
        for start in (0..size).step_by(16) {
            let pieces = |count: usize, bytes, lane_of: &dyn Fn(usize, usize) -> usize| -> Values {
                (0..count).map(|piece| gather(start, bytes, &|cell| lane_of(piece, cell))).collect()
            };
            match (access.element, size) {
                (8, 8) => {
                    elements.push(Lanes::Wide([0, lanes / 2].map(|first| gather(0, 8, &|cell| first + cell))))
                }
                (8, _) => {
                    let rows = pieces(4, 16, &|piece, cell| piece / 2 * lanes / 2 + 2 * cell + piece % 2);
                    elements.extend(ZIP_64.map(|op| {
                        Lanes::Wide([g.binary(op, rows[0], rows[1]), g.binary(op, rows[2], rows[3])])
                    }));
                }
                (_, 8) => {
                    let both = pieces(2, 8, &|piece, cell| cell / 2 * 4 + 2 * piece + cell % 2);
                    elements.extend(
                        [0x88, 0xdd]
                            .map(|which| Lanes::Narrow(g.with_immediate(Op::PickWords, &both, which))),
                    );
                }
                _ => elements
                    .extend(transpose(g, &pieces(4, 16, &|piece, cell| 4 * cell + piece)).map(Lanes::Narrow)),
            }
        }
        elements
    }

    pub(super) fn store(
        &self,
        access: &Access,
        cells: &Cells,
        data: &[Operand],
        mut lanes: Value,
        adds: bool,
    ) {
        let g = &self.g;
        if let Layout::Fixed(distances) = &cells.layout {
            if !adds && self.store_vectors(access, cells, distances, data, lanes) {
                return;
            } else if !adds && has_stride(&distances[..], 0) {
                lanes = g.narrow(Scalar::Highest, lanes, lanes);
            }
            self.record_offsets(|part| g.table(|lane| distances[part * g.lanes + lane] as u32));
        }
        let mut scatter = Scatter {
            element: access.element,
            count: access.count,
            word_stride: cells.word_stride as u8,
            adds,
        };
        let mut vectors = Values::new();
        for element in data {
            let parts = || (0..g.parts()).map(|part| self.lanes(element, part));
            if access.element == 8 && cells.word_stride != 4 {
                (scatter.element, scatter.count) = (4, 2 * access.count);
                vectors.extend(
                    [false, true]
                        .into_iter()
                        .flat_map(|high| parts().map(move |lanes| g.words_of(lanes, high))),
                );
            } else {
                parts().for_each(|lanes| vectors.extend_from_slice(lanes.values()));
            }
        }
        for (index, vector) in vectors.into_iter().enumerate() {
            g.store(
                Width::Vector,
                g.workspace(),
                (offset_of!(Workspace, data) + 4 * g.lanes * index) as i32,
                vector,
                None,
            );
        }
        g.effect(Kind::Scatter(scatter), &[cells.pointer, lanes]);
    }

    /// Stores whole vectors under masks, if no two lanes have one address and few vectors hold each part. Tells whether it has.
    fn store_vectors(
        &self,
        access: &Access,
        cells: &Cells,
        all: &[i32; WARP],
        data: &[Operand],
        lanes: Value,
    ) -> bool {
        let (g, size, vector_bytes) = (&self.g, access.size(), 4 * self.g.lanes as i32);
        let parts = || all.chunks(g.lanes).enumerate();
        // Reading first lets the host forward the store to a later load.
        let blend = |offset, value, mask: Value| match g.constant(mask) {
            Some(u64::MAX) => g.store(Width::Vector, cells.pointer, offset, value, None),
            _ => g.store(
                Width::Vector,
                cells.pointer,
                offset,
                g.select(mask, value, g.load(Width::Vector, cells.pointer, offset)),
                None,
            ),
        };
        if cells.word_stride != 4 {
            for (part, distances) in parts() {
                let halves = |element| {
                    (0..access.element.div_ceil(4))
                        .map(move |half| g.words_of(self.lanes(element, part), half == 1))
                };
                for (offset, mut word) in
                    (distances[0]..).step_by(cells.word_stride).zip(data.iter().flat_map(halves))
                {
                    if size < 4 {
                        let old = g.load(Width::Vector, cells.pointer, offset);
                        let (new, bits) = (
                            g.binary(Op::Shl32, word, cells.shift),
                            u32::MAX >> (32 - 8 * size) << cells.shift,
                        );
                        word = g.xor(old, g.and(g.xor(old, new), bits));
                    }
                    blend(offset, word, g.spread(lanes, part));
                }
            }
            return true;
        } else if size < 4 {
            let is_fit = g.has_masks()
                && cover(all, 1, i32::MAX).len() == WARP
                && parts().all(|(_, distances)| has_stride(distances, size));
            for (part, distances) in parts().filter(|_| is_fit) {
                let (value, mask) = (self.lanes(&data[0], part).word(), g.spread(lanes, part));
                g.store(Width::Narrow(access.element), cells.pointer, distances[0], value, Some(mask));
            }
            return is_fit;
        }
        let most = self.most_vectors().max(size / 4);
        if cover(all, 1, i32::MAX).len() < WARP
            || parts().any(|(_, distances)| cover(distances, vector_bytes, i32::MAX).len() > most)
        {
            return false;
        }
        let per_element = usize::from(access.element) / 4;
        for (part, distances) in parts() {
            let vectors: Values = data
                .iter()
                .flat_map(|element| Values::from_slice(self.lanes(element, part).values()))
                .collect();
            for start in cover(distances, vector_bytes, i32::MAX) {
                // This gives the lane that a word of the vector belongs to, and which of that lane's words it is.
                let owner = |word: usize| {
                    let within = |lane: usize| {
                        usize::try_from(start + 4 * word as i32 - distances[lane])
                            .ok()
                            .filter(|&byte| byte < size)
                    };
                    (0..g.lanes).find_map(|lane| Some((lane, within(lane)? / 4)))
                };
                let owners: SmallVec<[_; 16]> = (0..g.lanes).map(owner).collect();
                let source = |(lane, word): (usize, usize)| {
                    (word / per_element * g.lanes + lane) * per_element + word % per_element
                };
                let value = g.rearrange(&vectors, |word| owners[word].map(source));
                let mut mask = g.table(|word| u32::from(owners[word].is_some()).wrapping_neg());
                if g.number_of(lanes) != Some(ALL_LANES) {
                    mask = g.and(g.rearrange(&[g.spread(lanes, part)], |word| Some(owners[word]?.0)), mask);
                }
                if cells.is_private && owners[g.lanes - 1].is_some() {
                    blend(start, value, mask);
                } else {
                    g.store(Width::Vector, cells.pointer, start, value, Some(mask));
                }
            }
        }
        true
    }
}
