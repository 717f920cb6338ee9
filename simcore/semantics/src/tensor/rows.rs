//! Computes which rows of a tensor a copy visits, in the order that they have in shared memory (manual, 5.5.3 to
//! 5.5.5).

use ir::{MAX_RANK, Traversal};

use super::TensorMap;

/// A position in a tensor, with the innermost dimension first.
pub type Position = [i64; MAX_RANK];

pub fn row_count(traversal: Traversal, map: &TensorMap, offsets: [i64; 3]) -> usize {
    let along = |axis: usize| usize::from(map.box_sizes[axis]).div_ceil(map.steps[axis].into());
    match traversal {
        Traversal::Tile => (1..map.rank.into()).map(along).product(),
        Traversal::FourRows => 4,
        Traversal::Im2col => map.pixels.into(),
        Traversal::Im2colWide => usize::from(map.pixels) + offsets[0] as usize,
    }
}

/// Returns the positions of the rows' first elements, without end. The map is usable.
#[inline]
pub fn rows(
    traversal: Traversal,
    map: &TensorMap,
    start: Position,
    offsets: [i64; 3],
) -> impl Iterator<Item = Position> {
    let last = usize::from(map.rank) - 1;
    // Each dimension that wraps goes from its end back to its origin, and then the next one moves.
    let bounds = move |axis: usize| match traversal {
        Traversal::Tile => Some((start[axis], start[axis] + i64::from(map.box_sizes[axis]))),
        Traversal::Im2colWide if axis > 1 => None,
        _ => {
            let [lower, upper] = map.corners.map(|corner| i64::from(corner[axis - 1]));
            Some((lower, upper.saturating_add_unsigned(map.sizes[axis])))
        }
    };
    let shift = match traversal {
        Traversal::Im2col => offsets,
        Traversal::Im2colWide => [offsets[1], 0, 0],
        _ => [0; 3],
    };
    let mut next = start;
    (0..).map(move |index: usize| {
        if traversal == Traversal::FourRows {
            return [start[0], start[1 + index % 4], 0, 0, 0];
        }
        let mut row = next;
        row[1..].iter_mut().zip(shift).for_each(|(coordinate, shift)| *coordinate += shift);
        for (axis, coordinate) in (1..).zip(next.iter_mut().take(last).skip(1)) {
            let Some((origin, end)) = bounds(axis) else { continue };
            *coordinate += i64::from(map.steps[axis]);
            if *coordinate < end {
                return row;
            }
            *coordinate = origin;
        }
        next[last] += if traversal == Traversal::Tile { map.steps[last].into() } else { 1 };
        row
    })
}
