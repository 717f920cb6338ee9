//! Reads the metadata of a sparse A (manual, 9.7.14.6.1).
//!
//! Of each four *pieces* along K, two are stored, and a two-bit index says where each is. A piece has 16 bits if the
//! elements have at least that many, and otherwise 8.

use ir::Words;
use ir::matrix::Product;

/// Returns the indexes of the pieces in one row of a stored tile, the first lowest.
#[inline(always)]
pub fn indexes(product: &Product, metadata: &Words, tile: usize, chunk: usize, row: usize) -> u32 {
    let part = product.selector.unwrap_or(0) * product.tiling.chunks + chunk;
    match product.elements[0].bits() {
        16.. => metadata[4 * row + part % 4] >> (16 * tile),
        _ => metadata[4 * row + (2 * part + tile) % 4],
    }
}

/// Makes a stored tile into the two dense ones that it stands for. They have zeros for what is left out.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn expand(product: &Product, metadata: &Words, tile: usize, chunk: usize, stored: &Words) -> [Words; 2] {
    let bits = product.elements[0].bits();
    let (mut own_indexes, per_word) = ([0; 32], if bits >= 16 { 4 } else { 8 });
    for (row, own) in own_indexes.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let all = indexes(product, metadata, tile, chunk, row);
        *own = [all, all >> per_word, all >> (2 * per_word), all >> (3 * per_word)];
    }
    let mut dense = [0u64; 32];
    for ((dense, &word), indexes) in dense.iter_mut().zip(stored).zip(own_indexes) {
        let (word, indexes) = (u64::from(word), u64::from(indexes));
        // If two indexes are equal, the later piece replaces the earlier one.
        let place = |dense: u64, piece: u64, width: u64| {
            let (mask, at) = ((1 << width) - 1, (piece / 2 * 4 + (indexes >> (2 * piece) & 3)) * width);
            dense & !(mask << at) | (word >> (piece * width) & mask) << at
        };
        *dense = match bits {
            32 => word << ((indexes & 2) * 16),
            16 => (0..2).fold(0, |dense, piece| place(dense, piece, 16)),
            _ => (0..4).fold(0, |dense, piece| place(dense, piece, 8)),
        };
    }
    let mut tiles = [[[0; 2]; 8]; 2];
    for (row, dense) in dense.as_chunks::<4>().0.iter().enumerate() {
        (tiles[0][row], tiles[1][row]) = ([dense[0], dense[1]], [dense[2], dense[3]]);
    }
    bytemuck::cast(tiles)
}
