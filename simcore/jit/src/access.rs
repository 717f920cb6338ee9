//! Translates a load or a store: finds or opens its site, and splits it into pieces.

use ir::{Access, Use};
use smallvec::SmallVec;

use super::forecast::{Chunking, Expectation, Memory};
use super::graph::{Graph, Kind, Lanes, Source, Value};
use super::guard::Guard;
use super::site::{Key, Member, Piece, Site, Sites};
use super::workspace::Workspace;
use crate::vector::Op;

pub type Elements = SmallVec<[Lanes; 4]>;

/// The operands of an access, for one part.
#[derive(Clone, Copy)]
pub struct Address {
    pub index: Lanes,
    /// The offset of a uniform register, if the base is not a constant in the member's offset.
    pub base: Option<u32>,
    pub mask: Option<Value>,
}

/// The accesses of one region.
pub struct Accesses<'a> {
    pub graph: &'a Graph,
    pub chunking: Chunking,
    pub sites: &'a mut Sites,
    /// The region's first site.
    pub first: usize,
}

/// An access that has its site.
#[derive(Clone, Copy)]
pub struct Admitted {
    site: usize,
    member: Member,
    distance: i64,
}

/// How the bytes of an access are spread over vectors.
#[derive(Clone, Copy)]
enum Split {
    /// A vector for each word, or for the one narrow value.
    Words,
    /// Two vectors for each double.
    Doubles,
    /// Each lane's two words together.
    WordPairs,
    /// Each lane's four words together.
    WordQuads,
    /// Each lane's two doubles together.
    DoublePairs,
}

impl Accesses<'_> {
    pub fn load(&mut self, access: &Access, admitted: &Admitted, part: usize) -> Elements {
        let (split, g) = (self.split(access, admitted), self.graph);
        let pieces = self.pieces(admitted, split, part);
        let vectors: SmallVec<[Value; 4]> = pieces.map(|piece| g.effect(Kind::Fetch(piece), &[])).collect();
        match (split, access.element, &vectors[..]) {
            (Split::Words, 8, words) => words.chunks(2).map(|pair| g.doubles_of(pair[0], pair[1])).collect(),
            (Split::Words, bytes, words) => words
                .iter()
                .map(|&word| Lanes::Narrow(g.extend(word, 8 * u32::from(bytes), access.signed)))
                .collect(),
            (Split::Doubles, _, halves) => {
                halves.chunks(2).map(|pair| Lanes::Wide([pair[0], pair[1]])).collect()
            }
            (Split::WordPairs, _, both) => [0x88, 0xdd]
                .into_iter()
                .map(|which| Lanes::Narrow(g.with_immediate(Op::PickWords, both, which)))
                .collect(),
            (Split::WordQuads, _, rows) => transpose(g, rows).into_iter().map(Lanes::Narrow).collect(),
            (Split::DoublePairs, _, rows) => (ZIP_64.into_iter())
                .map(|op| Lanes::Wide([g.binary(op, rows[0], rows[1]), g.binary(op, rows[2], rows[3])]))
                .collect(),
        }
    }

    pub fn store(
        &mut self,
        access: &Access,
        admitted: &Admitted,
        part: usize,
        mask: Option<Value>,
        data: &[Lanes],
    ) {
        let (split, g) = (self.split(access, admitted), self.graph);
        let plain: SmallVec<[Value; 4]> = data.iter().flat_map(Lanes::values).copied().collect();
        let vectors: SmallVec<[Value; 4]> = match (split, access.element) {
            (Split::Words, 8) => {
                data.iter().flat_map(|&lanes| [false, true].map(|high| g.words_of(lanes, high))).collect()
            }
            (Split::Words | Split::Doubles, _) => plain,
            (Split::WordPairs, _) => ZIP_32.into_iter().map(|op| g.binary(op, plain[0], plain[1])).collect(),
            (Split::WordQuads, _) => transpose(g, &plain).into(),
            (Split::DoublePairs, _) => {
                (0..2).flat_map(|half| ZIP_64.map(|op| g.binary(op, plain[half], plain[2 + half]))).collect()
            }
        };
        let masks = mask.map(|mask| match (split, self.sites.all[admitted.site].key.pattern) {
            (Split::Doubles, Some(_)) => g.widen(Op::SignExtend, mask),
            _ => Lanes::Narrow(mask),
        });
        if admitted.member.usage == Use::Atomic {
            // Inactive lanes add nothing.
            let addends = mask.map_or(vectors[0], |mask| g.and(mask, vectors[0]));
            g.effect(Kind::Put(self.pieces(admitted, split, part).start), &[addends]);
            return;
        }
        for (index, (piece, vector)) in self.pieces(admitted, split, part).zip(vectors).enumerate() {
            let mask = masks.map(|masks| masks.values()[index % masks.values().len()]);
            g.effect(Kind::Put(piece), &[vector].into_iter().chain(mask).collect::<SmallVec<[Value; 2]>>());
        }
    }

    fn split(&self, access: &Access, admitted: &Admitted) -> Split {
        let key = &self.sites.all[admitted.site].key;
        let is_broadcast = key.pattern.is_some_and(|pattern| self.chunking.has_stride(&pattern, 0))
            && admitted.member.usage == Use::Read;
        match (access.element, access.count) {
            _ if key.memory == Memory::Local => Split::Words,
            (8, 2) if !is_broadcast => Split::DoublePairs,
            (8, _) => Split::Doubles,
            (_, 2) if !is_broadcast => Split::WordPairs,
            (_, 4) if !is_broadcast => Split::WordQuads,
            _ => Split::Words,
        }
    }

    /// Adds the pieces, and gives their numbers. The host's shuffles work within each 128 bits of a vector.
    fn pieces(&mut self, admitted: &Admitted, split: Split, part: usize) -> std::ops::Range<usize> {
        let &Admitted { site, member, distance } = admitted;
        let (lanes, first) = (self.graph.lanes, self.sites.pieces.len());
        let mut add = |start: usize, bytes: usize, lane_of: &dyn Fn(usize) -> usize| {
            let lanes =
                (0..4 * lanes / bytes.max(4)).map(|cell| (part * lanes + lane_of(cell)) as u8).collect();
            self.sites.pieces.push(Piece { site, member, distance, start, bytes, lanes, is_early: false });
        };
        for piece in 0..member.size.div_ceil(4) {
            match split {
                Split::Words => add(4 * piece, member.size.min(4), &|cell| cell),
                Split::Doubles => add(8 * (piece / 2), 8, &|cell| piece % 2 * lanes / 2 + cell),
                Split::WordPairs => add(0, 8, &|cell| cell / 2 * 4 + 2 * piece + cell % 2),
                Split::WordQuads => add(0, 16, &|cell| 4 * cell + piece),
                Split::DoublePairs => add(0, 16, &|cell| piece / 2 * lanes / 2 + 2 * cell + piece % 2),
            }
        }
        first..self.sites.pieces.len()
    }

    /// Moves a constant that was added to the index into the member.
    fn strip(&self, index: Lanes, member: Member) -> (Lanes, Member) {
        let g = self.graph;
        match index {
            Lanes::Narrow(word) => {
                let constant = g.constant(word).map(|bits| (0u32.value(g), bits));
                let (rest, addend) = g.with_constant(Op::Add32, word).or(constant).unwrap_or((word, 0));
                (Lanes::Narrow(rest), Member { bias: member.bias.wrapping_add(addend as u32), ..member })
            }
            Lanes::Wide(halves) => match halves.map(|half| g.with_constant(Op::Add64, half)) {
                [Some((low, addend)), Some((high, same))] if addend == same => (
                    Lanes::Wide([low, high]),
                    Member { offset: member.offset.wrapping_add(addend), ..member },
                ),
                _ => (index, member),
            },
        }
    }

    fn key(
        &self,
        access: &Access,
        member: Member,
        address: Address,
        expected: &Expectation,
    ) -> (Key, Member) {
        let (Address { index, base, mask }, memory, pattern) =
            (address, expected.memory, expected.patterns.first().copied());
        let (index, member) = self.strip(index, member);
        let (scale, lanes) = (access.indexing.map(|indexing| indexing.scale), self.chunking.lanes);
        let writes = member.usage != Use::Read && !(memory == Memory::Local && pattern.is_some());
        (Key { space: access.space, memory, lanes, index, scale, base, pattern, mask, writes }, member)
    }

    /// Adds an access to an earlier site of the region, if one fits. The first part's address stands for the others,
    /// whose graphs have the same shape.
    pub fn join(
        &mut self,
        access: &Access,
        member: Member,
        address: Address,
        expected: &Expectation,
    ) -> Option<Admitted> {
        let (key, member) = self.key(access, member, address, expected);
        self.sites.has_atomics |= member.usage == Use::Atomic;
        let mut alike =
            self.sites.all.iter_mut().enumerate().skip(self.first).filter(|(_, site)| site.key == key);
        alike.find_map(|(site, joined)| Some(Admitted { site, member, distance: joined.admit(member)? }))
    }

    /// Gives an access a new site, and emits its guard.
    pub fn open(
        &mut self,
        access: &Access,
        member: Member,
        parts: &[Address],
        expected: &Expectation,
    ) -> Admitted {
        let indexes: SmallVec<[Lanes; 4]> =
            parts.iter().map(|part| self.strip(part.index, member).0).collect();
        let masks: SmallVec<[Value; 4]> = parts.iter().filter_map(|part| part.mask).collect();
        let ((key, member), number) = (self.key(access, member, parts[0], expected), self.sites.all.len());
        let origin = self.sites.pieces.first().map_or(member, |piece| piece.member).origin;
        let window = Workspace::window_for(origin, number, key.writes);
        let mut site = Site::new(
            key,
            member,
            expected.byte_in_word,
            number - self.first,
            window,
            self.sites.pieces.len(),
        );
        let distance = site.admit(member).expect("the site was made for it");
        Guard { graph: self.graph, number, site: &site, indexes: &indexes, masks: &masks }.emit();
        self.sites.all.push(site);
        self.sites.uses_local |= key.memory == Memory::Local;
        Admitted { site: number, member, distance }
    }
}

const ZIP_32: [Op; 2] = [Op::ZipLow32, Op::ZipHigh32];
const ZIP_64: [Op; 2] = [Op::ZipLow64, Op::ZipHigh64];

/// Of the four words in each 128 bits of four vectors.
pub fn transpose(g: &Graph, rows: &[Value]) -> [Value; 4] {
    let [front, back] = [0, 2].map(|row| ZIP_32.map(|op| g.binary(op, rows[row], rows[row + 1])));
    std::array::from_fn(|column| g.binary(ZIP_64[column % 2], front[column / 2], back[column / 2]))
}
