//! Defines what the lanes of a warp compute together (manual, 9.7.9.6 and 9.7.13), and what each works out from its own
//! number.
//!
//! A function of a whole warp takes its member masks first, and the mask of the `lanes` that take part.

use std::hint::black_box;

use ir::matrix::FragmentLayout;
use ir::{AtomicOperation, Shuffle, Type, WARP, WarpReduction, Words};

use crate::Binder;
use crate::float::{canonical, ordered};

pub(crate) fn shuffle_source<B: Binder>(mode: Shuffle) -> B::Output {
    match mode {
        Shuffle::Up => {
            source_lane::<B>(|lane, b, _, bound| (lane.wrapping_sub(b), lane.wrapping_sub(b) >= bound))
        }
        Shuffle::Down => {
            source_lane::<B>(|lane, b, _, bound| (lane.wrapping_add(b), lane.wrapping_add(b) <= bound))
        }
        Shuffle::Butterfly => source_lane::<B>(|lane, b, _, bound| (lane ^ b, lane ^ b <= bound)),
        Shuffle::Index => source_lane::<B>(|lane, b, segment, bound| {
            let source = lane & segment | b & !segment;
            (source, source <= bound)
        }),
    }
}

/// Binds the lane that a shuffle reads, with 32 added if that is its own because the one asked for is out of range.
fn source_lane<B: Binder>(
    pick: impl Fn(i32, i32, i32, i32) -> (i32, bool) + Send + Sync + 'static,
) -> B::Output {
    B::vectorised(
        #[inline(always)]
        move |lane: i32, b: i32, c: i32| {
            let segment = c >> 8 & 31;
            let (source, valid) = pick(lane, b & 31, segment, lane & segment | c & 31 & !segment);
            if valid { source } else { lane | 32 }
        },
    )
}

pub(crate) fn fragment_address<B: Binder>(layout: FragmentLayout, strides: u32) -> B::Output {
    let (FragmentLayout { run, along_lines, .. }, shift) = (layout, layout.element_bits.trailing_zeros());
    B::vectorised(move |base: u64, stride: u32, lane: u32| {
        let (line, at) = (lane / 4, (lane % 4).wrapping_mul(run));
        let (major, minor) = if along_lines { (line, at) } else { (at, line) };
        let index = u64::from(major.wrapping_add(strides)) * u64::from(stride) + u64::from(minor);
        base.wrapping_add(index << shift >> 3)
    })
}

/// Returns each lane's bit in a mask. The compiler must not know them, or it would treat lane 0 apart and spoil the vectors.
#[inline(always)]
pub fn lane_bits() -> &'static Words {
    static BITS: Words = {
        let (mut bits, mut lane) = ([0; WARP], 0);
        while lane < WARP {
            bits[lane] = 1 << lane;
            lane += 1;
        }
        bits
    };
    black_box(&BITS)
}

/// Gives each lane those of its members whose words all equal its own, and all its members that are here.
#[inline(always)]
pub fn matches(sources: &[&Words], lanes: u32, results: &mut [Words]) {
    for lane in 0..WARP {
        results[1][lane] = sources[0][lane] & lanes;
    }
    let mut same = results[1];
    for &words in &sources[1..] {
        let (mut equal, mut bit) = ([0; WARP], 1u32);
        for &word in words {
            for lane in 0..WARP {
                equal[lane] |= if words[lane] == word { bit } else { 0 };
            }
            bit <<= 1;
        }
        for lane in 0..WARP {
            same[lane] &= equal[lane];
        }
    }
    results[0] = same;
}

/// Gives each lane the reduction of the second source over its members.
#[inline(always)]
pub fn reduce(reduction: WarpReduction, sources: &[&Words], lanes: u32, results: &mut [Words]) {
    use AtomicOperation::{Add, And, Max, Min, Or};
    // Flipping some bits makes every extremum an unsigned maximum and `and` an `or`, so zero is always the identity.
    let sign = if reduction.ty == Type::U32 { 0 } else { 1 << 31 };
    let flipped = match reduction.operation {
        Max => sign,
        Min => !sign,
        And => u32::MAX,
        _ => 0,
    };
    let (is_float, mut keys) = (reduction.ty == Type::F32, *sources[1]);
    if is_float {
        // A NaN loses to everything unless it wins. Either key turns back into a NaN.
        let (kept, nan) =
            (u32::MAX >> u32::from(reduction.abs), if reduction.nan_wins { u32::MAX } else { 0 });
        for (key, &word) in keys.iter_mut().zip(sources[1]) {
            *key = if f32::from_bits(word).is_nan() { nan } else { ordered(word & kept) ^ flipped };
        }
    } else {
        keys.iter_mut().for_each(|key| *key ^= flipped);
    }
    let (mut left, bits) = (lanes, lane_bits());
    while left != 0 {
        let members = sources[0][left.trailing_zeros() as usize] & lanes;
        let mut terms = [0; WARP];
        for (lane, term) in terms.iter_mut().enumerate() {
            *term = if members & bits[lane] != 0 { keys[lane] } else { 0 };
        }
        let key = match reduction.operation {
            Add => fold(&terms, u32::wrapping_add),
            Min | Max => fold(&terms, u32::max),
            And | Or => fold(&terms, |a, b| a | b),
            _ => fold(&terms, |a, b| a ^ b),
        };
        let result = match key ^ flipped {
            _ if members == 0 => 0,
            key if is_float => canonical(f32::from_bits(ordered(key))).to_bits(),
            key => key,
        };
        let mut served = 0;
        for (lane, (word, mask)) in results[0].iter_mut().zip(sources[0]).enumerate() {
            let is_served = mask & lanes == members;
            *word = if is_served { result } else { *word };
            served |= if is_served { bits[lane] } else { 0 };
        }
        left &= !served;
    }
}

#[inline(always)]
fn fold(terms: &Words, function: impl Fn(u32, u32) -> u32) -> u32 {
    let mut total = 0;
    for &term in terms {
        total = function(total, term);
    }
    total
}
