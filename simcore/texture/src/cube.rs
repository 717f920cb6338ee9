//! Maps directions to the faces of a cubemap, and texels over the edges between faces.

/// Each face has the axis and sign of the direction that it faces, of its rows, and of its columns.
const FRAMES: [[(usize, i8); 3]; 6] = [
    [(0, 1), (2, -1), (1, -1)],
    [(0, -1), (2, 1), (1, -1)],
    [(1, 1), (0, 1), (2, 1)],
    [(1, -1), (0, 1), (2, -1)],
    [(2, 1), (0, 1), (1, -1)],
    [(2, -1), (0, -1), (1, -1)],
];

/// Returns the face that a direction points at. On an edge, the later axis wins.
pub fn face_of(direction: [f32; 3]) -> usize {
    let [x, y, z] = direction.map(f32::abs);
    let axis = if z >= x && z >= y { 2 } else { usize::from(y >= x) };
    2 * axis + usize::from(direction[axis] < 0.0)
}

/// Returns a vector's parts towards a face, across it and down it.
fn in_frame(face: usize, vector: [f32; 3]) -> [f32; 3] {
    FRAMES[face].map(|(axis, sign)| vector[axis] * f32::from(sign))
}

/// Returns the normalised coordinates at which a direction meets its face.
pub fn project(face: usize, direction: [f32; 3]) -> [f32; 3] {
    let [major, s, t] = in_frame(face, direction);
    [(s / major + 1.0) / 2.0, (t / major + 1.0) / 2.0, 0.0]
}

/// Returns how [`project`] changes as the direction does.
pub fn project_change(face: usize, direction: [f32; 3], change: [f32; 3]) -> [f32; 3] {
    let ([major, s, t], [d_major, d_s, d_t]) = (in_frame(face, direction), in_frame(face, change));
    let quotient = |minor: f32, d_minor: f32| (d_minor - minor / major * d_major) / major / 2.0;
    [quotient(s, d_s), quotient(t, d_t), 0.0]
}

/// Returns the face and texel that lie over the edge, for an index that is outside a face along one axis.
pub fn over_edge(face: usize, index: [i64; 2], side: u32) -> (usize, [u32; 2]) {
    // Coordinates are in half texels from the cube's centre, so a face is at `side` and the texels along its edge at
    // `side - 1`.
    let side = i64::from(side);
    let [s, t] = index.map(|index| (2 * index + 1 - side).clamp(-side, side));
    let mut point = [0; 3];
    for ((axis, sign), value) in FRAMES[face].into_iter().zip([side - 1, s, t]) {
        point[axis] = value * i64::from(sign);
    }
    let next = face_of(point.map(|value| value as f32));
    let [_, s, t] = FRAMES[next].map(|(axis, sign)| (point[axis] * i64::from(sign) + side - 1) / 2);
    (next, [s as u32, t as u32])
}
