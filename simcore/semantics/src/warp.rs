//! Defines what the lanes of a warp compute together (manual, 9.7.9.6 and 9.7.13), and what each works out from its own
//! number.
//!
//! A function of a whole warp takes its member masks first, and the mask of the `lanes` that take part.

use ir::matrix::FragmentLayout;
use ir::{AtomicOperation, Shuffle, Type, WARP, WarpReduction, Words, bits};

use crate::Binder;
use crate::float::{canonical, choose};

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

/// Gives each lane those of its members whose words all equal its own, and all its members that are here.
pub fn matches(sources: &[&Words], lanes: u32, results: &mut [Words]) {
    for lane in bits(lanes) {
        let same = |words: &Words| {
            (0..WARP).fold(0, |mask, other| mask | u32::from(words[other] == words[lane]) << other)
        };
        results[1][lane] = sources[0][lane] & lanes;
        results[0][lane] = sources[1..].iter().fold(results[1][lane], |mask, words| mask & same(words));
    }
}

/// Gives each lane the reduction of the second source over its members.
pub fn reduce(reduction: WarpReduction, sources: &[&Words], lanes: u32, results: &mut [Words]) {
    use AtomicOperation::{Add, And, Max, Min, Or};
    let operands = (sources, lanes, results);
    match (reduction.operation, reduction.ty) {
        (_, Type::F32) => {
            let value = |bits| {
                f64::from(if reduction.abs { f32::from_bits(bits).abs() } else { f32::from_bits(bits) })
            };
            let extremum = reduction.extremum();
            // A NaN loses to everything unless it wins.
            let infinity = if extremum.max { f32::NEG_INFINITY } else { f32::INFINITY };
            let identity = if extremum.nan_wins { infinity } else { f32::NAN };
            fold(
                operands,
                |a, b| canonical(choose(extremum, f32::from_bits(a).into(), value(b)) as f32).to_bits(),
                identity.to_bits(),
            )
        }
        (Add, _) => fold(operands, u32::wrapping_add, 0),
        (Min, Type::U32) => fold(operands, u32::min, u32::MAX),
        (Max, Type::U32) => fold(operands, u32::max, 0),
        (Min, _) => fold(operands, |a, b| (a as i32).min(b as i32) as u32, i32::MAX as u32),
        (Max, _) => fold(operands, |a, b| (a as i32).max(b as i32) as u32, i32::MIN as u32),
        (And, _) => fold(operands, |a, b| a & b, u32::MAX),
        (Or, _) => fold(operands, |a, b| a | b, 0),
        _ => fold(operands, |a, b| a ^ b, 0),
    }
}

/// Folds the values of each lane's members. A lane with no member gets zero.
fn fold(
    (sources, lanes, results): (&[&Words], u32, &mut [Words]),
    function: impl Fn(u32, u32) -> u32,
    identity: u32,
) {
    let mut last = (0, 0);
    for lane in bits(lanes) {
        let members = sources[0][lane] & lanes;
        if members != last.0 {
            let first = if members == 0 { 0 } else { identity };
            last = (members, bits(members).map(|other| sources[1][other]).fold(first, &function));
        }
        results[0][lane] = last.1;
    }
}
