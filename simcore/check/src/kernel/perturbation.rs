//! Finds which bits of a result depend on undefined bits, by computing it again with other values in their place.
//!
//! A value that is masked off, not selected or in an unused row of a matrix then has no effect. All zeros and all ones
//! decide bitwise operations. Any other result changes at an extreme of its operands, where they are equal, or between
//! classes of floats, so each of those is tried before it counts as defined. Only an operand that selects bits, such as
//! a shift's amount, has no such values, and so has a rule of its own.

use exec::observe::Values;
use ir::bits;

use super::taint::{ByteTaint, Source, Taint, Tainted};

/// If there are more undefined sources than this, they are not also varied one by one.
const MOST_VARIED_SINGLY: usize = 4;

/// The values that a trial puts in place of undefined bits.
#[derive(Clone, Copy)]
pub enum Pattern {
    /// Each byte encodes its source and position, or is the complement of that.
    Tags {
        inverted: bool,
    },
    Bytes(u8),
    /// The bits of the neighbouring source, so that a comparison comes out equal.
    Neighbour,
    /// Ones in one source, and zeros in the others.
    Single(usize),
    /// One source gets these bits, and its neighbour gets their complement.
    Opposed(u64),
    Bits(u64),
    /// Other bits in each lane, for operations that compare lanes.
    ByLane,
}

const PATTERNS: [Pattern; 7] = [
    Pattern::Tags { inverted: false },
    Pattern::Tags { inverted: true },
    Pattern::Bytes(0),
    Pattern::Bytes(0xff),
    Pattern::Bytes(0x7f),
    Pattern::Bytes(0x80),
    Pattern::Neighbour,
];

const EACH_HALF: u64 = u64::MAX / 0xffff;
const EACH_WORD: u64 = u64::MAX / 0xffff_ffff;

/// The signed extremes of each width, and the infinities and the least numbers of each format of floats.
const BOUNDARIES: [u64; 17] = [
    0x7fff * EACH_HALF,
    0x8000 * EACH_HALF,
    0x7fff_ffff * EACH_WORD,
    0x8000_0000 * EACH_WORD,
    i64::MAX as u64,
    i64::MIN as u64,
    0x7c00 * EACH_HALF,
    0xfc00 * EACH_HALF,
    0x7f80 * EACH_HALF,
    0xff80 * EACH_HALF,
    0x7f80_0000 * EACH_WORD,
    0xff80_0000 * EACH_WORD,
    f64::INFINITY.to_bits(),
    f64::NEG_INFINITY.to_bits(),
    EACH_HALF,
    EACH_WORD,
    1,
];

impl Pattern {
    /// Returns the pattern's bits for one lane of a source. `neighbour` is the value of the neighbouring source.
    pub fn fill(self, source: usize, lane: usize, neighbour: u64) -> u64 {
        const EACH_BYTE: u64 = u64::MAX / 0xff;
        match self {
            Self::Tags { inverted } => {
                let tags = 0x2827_2625_2423_2221 + 8 * (source as u64 % 8) * EACH_BYTE;
                if inverted { !tags } else { tags }
            }
            Self::Bytes(byte) => u64::from(byte) * EACH_BYTE,
            Self::Neighbour => neighbour,
            Self::Single(only) => u64::from(only == source).wrapping_neg(),
            Self::Opposed(bits) => bits ^ (source as u64 % 2).wrapping_neg(),
            Self::Bits(bits) => bits,
            Self::ByLane => lane as u64 * EACH_BYTE,
        }
    }
}

pub struct Perturbation {
    pub lanes: u32,
    pub sources: Vec<(Values, Option<Tainted>)>,
    /// Whether a lane's results depend on its own sources alone, and may be mere copies of them.
    pub may_copy: bool,
    /// Whether the first patterns suffice, as for a bitwise operation, or a product of matrices, in which any NaN or
    /// change shows.
    pub is_simple: bool,
    /// The first of the sources that select bits of the others, and the bits of those that count.
    pub selectors: Option<(usize, u64)>,
    /// The origin of the undefined memory that the instruction also reads, if any.
    pub memory: Option<Source>,
}

/// The sources of one evaluation, and its results.
type Trial = (Vec<Values>, Vec<Values>);

/// Returns the bits of a result that are not the same in all trials.
fn differing(trials: &[Trial], result: usize) -> Values {
    let first = &trials[0].1[result];
    std::array::from_fn(|lane| {
        trials.iter().fold(0, |bits, (_, results)| bits | results[result][lane] ^ first[lane])
    })
}

impl Perturbation {
    fn varied(&self, pattern: Pattern) -> Vec<Values> {
        let vary = |(index, (values, tainted)): (usize, &(Values, Option<Tainted>))| {
            let (Some(tainted), (neighbour, _)) =
                (tainted, &self.sources[(index ^ 1).min(self.sources.len() - 1)])
            else {
                return *values;
            };
            std::array::from_fn(|lane| {
                let undefined = tainted.of(lane).bits;
                values[lane] & !undefined | pattern.fill(index, lane, neighbour[lane]) & undefined
            })
        };
        self.sources.iter().enumerate().map(vary).collect()
    }

    /// Returns the origin of the lane's first undefined source, or else that of any lane's.
    fn blame(&self, lane: usize) -> Source {
        let tainted = || self.sources.iter().filter_map(|(_, tainted)| tainted.as_ref());
        let own = tainted()
            .map(|tainted| tainted.of(lane))
            .filter(|taint| taint.bits != 0)
            .min_by_key(|taint| taint.computed == 0);
        let any = || {
            tainted().find_map(|tainted| Some(tainted.of(bits(tainted.lanes & self.lanes).next()?).source))
        };
        own.map(|taint| taint.source).or(self.memory).or_else(any).unwrap_or_default()
    }

    /// Gives the taint of each result. `evaluate` computes the results from some sources.
    pub fn run(&self, mut evaluate: impl FnMut(&[Values], Pattern) -> Vec<Values>) -> Vec<Tainted> {
        let tainted: Vec<usize> =
            (0..self.sources.len()).filter(|&index| self.sources[index].1.is_some()).collect();
        let singles = tainted.iter().filter(|_| (2..=MOST_VARIED_SINGLY).contains(&tainted.len()));
        let mut trial = |pattern| {
            let sources = self.varied(pattern);
            let results = evaluate(&sources, pattern);
            (sources, results)
        };
        let mut trials: Vec<Trial> = PATTERNS
            .into_iter()
            .chain(singles.map(|&index| Pattern::Single(index)))
            .map(&mut trial)
            .collect();
        let lanes = self
            .sources
            .iter()
            .flat_map(|(_, tainted)| tainted)
            .fold(0, |lanes, tainted| lanes | tainted.lanes);
        let seems_defined = |index| {
            let differing = differing(&trials, index);
            bits(lanes & self.lanes).any(|lane| differing[lane] == 0)
        };
        if !self.is_simple && (0..trials[0].1.len()).any(seems_defined) {
            let opposed =
                BOUNDARIES[..6].iter().filter(|_| tainted.len() > 1).map(|&bits| Pattern::Opposed(bits));
            trials.extend(
                BOUNDARIES.map(Pattern::Bits).into_iter().chain(opposed).chain([Pattern::ByLane]).map(trial),
            );
        }
        let mut results = vec![Tainted::default(); trials[0].1.len()];
        for (index, result) in results.iter_mut().enumerate() {
            let differing = differing(&trials, index);
            for lane in bits(self.lanes) {
                if self.has_undefined_selector(lane) {
                    let width = self.sources[0].0[lane] | differing[lane];
                    result.set(
                        lane,
                        self.computed(if width >> 32 == 0 { u32::MAX.into() } else { u64::MAX }, lane),
                    );
                    continue;
                } else if differing[lane] == 0 {
                    continue;
                }
                let copied = |byte: usize| {
                    let wanted = [0, 1].map(|trial| trials[trial].1[index][lane].to_le_bytes()[byte]);
                    let mut candidates =
                        tainted.iter().flat_map(|&source| (0..8).map(move |byte| (source, byte)));
                    candidates.find_map(|(source, byte)| {
                        let is_equal =
                            wanted == [0, 1].map(|trial| trials[trial].0[source][lane].to_le_bytes()[byte]);
                        self.sources[source].1.as_ref().filter(|_| is_equal)?.of(lane).byte(byte)
                    })
                };
                result.set(
                    lane,
                    if self.may_copy {
                        self.moved(differing[lane], lane, copied)
                    } else {
                        self.computed(differing[lane], lane)
                    },
                );
            }
        }
        results
    }

    fn has_undefined_selector(&self, lane: usize) -> bool {
        self.selectors.is_some_and(|(first, used)| {
            self.sources[first..]
                .iter()
                .flat_map(|(_, tainted)| tainted)
                .any(|tainted| tainted.of(lane).bits & used != 0)
        })
    }

    /// Returns the taint of an arithmetic result. A few trials do not vary every bit that arithmetic could, so all
    /// bits from the lowest that did vary, to the end of the highest one's byte, count as undefined.
    fn computed(&self, differing: u64, lane: usize) -> Taint {
        let (low, high) = (differing.trailing_zeros(), differing.leading_zeros() / 8 * 8);
        Taint { bits: u64::MAX >> high >> low << low, computed: u8::MAX, source: self.blame(lane) }
    }

    fn moved(&self, differing: u64, lane: usize, copied: impl Fn(usize) -> Option<ByteTaint>) -> Taint {
        let mut taint = Taint::default();
        for (index, bits) in differing.to_le_bytes().into_iter().enumerate().filter(|&(_, bits)| bits != 0) {
            let computed = || ByteTaint { bits, is_computed: true, source: self.blame(lane) };
            taint.add_byte(index, copied(index).filter(|copy| copy.bits == bits).unwrap_or_else(computed));
        }
        taint
    }
}
