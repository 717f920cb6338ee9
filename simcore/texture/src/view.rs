//! Describes where the texels of an array, a mipmap or linear memory lie (manual, 9.7.10.2).

use std::ops::Range;

use super::Format;
use crate::Geometry;

/// Rows start at a multiple of the widest access, so that an aligned coordinate is an aligned address.
const ROW_ALIGN: u64 = 16;

/// One level of detail. Its slices are the planes of a 3D array, or else its layers and faces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// The offset of the level from the view's address.
    pub offset: u64,
    /// Texels across, texels down, and slices.
    pub extent: [u32; 3],
    /// The bytes between rows of elements, which in a compressed format are blocks.
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

/// Texels in device memory. It does not keep the memory alive, and each access through it is checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub address: u64,
    pub format: Format,
    pub geometry: Geometry,
    /// There is at least one level.
    pub levels: Vec<Level>,
    pub is_mipmap: bool,
    /// Whether it is of one-dimensional linear memory, which is neither filtered nor addressed.
    pub is_buffer: bool,
}

impl View {
    /// Returns the layout of a new array at address 0, and its bytes. A mipmap has as many of `levels` as its extent
    /// allows.
    pub fn array(format: Format, geometry: Geometry, extent: [u32; 3], levels: Option<u32>) -> (Self, u64) {
        let longest = extent.iter().take(geometry.dimensions).fold(1, |longest, &side| side.max(longest));
        let (side, mut bytes) = (format.block_side(), 0u64);
        let level = |number: u32| {
            let shrunk =
                |axis: usize| (extent[axis] >> if axis < geometry.dimensions { number } else { 0 }).max(1);
            let extent: [u32; 3] = std::array::from_fn(shrunk);
            let row_bytes = u64::from(extent[0].div_ceil(side)) * u64::from(format.element_bytes());
            let row_pitch = row_bytes.next_multiple_of(ROW_ALIGN);
            let slice_pitch = row_pitch.saturating_mul(extent[1].div_ceil(side).into());
            let offset = bytes;
            bytes = bytes.saturating_add(slice_pitch.saturating_mul(extent[2].into()));
            Level { offset, extent, row_pitch, slice_pitch }
        };
        let all = (0..levels.unwrap_or(1).clamp(1, 1 + longest.ilog2())).map(level).collect();
        (
            Self { address: 0, format, geometry, levels: all, is_mipmap: levels.is_some(), is_buffer: false },
            bytes,
        )
    }

    pub fn buffer(address: u64, format: Format, width: u32) -> Self {
        Self {
            geometry: Geometry::plain(1),
            is_buffer: true,
            ..Self::pitched(address, format, [width, 1], 0)
        }
    }

    pub fn pitched(address: u64, format: Format, [width, height]: [u32; 2], row_pitch: u64) -> Self {
        let levels = vec![Level { offset: 0, extent: [width, height, 1], row_pitch, slice_pitch: 0 }];
        Self { address, format, geometry: Geometry::plain(2), levels, is_mipmap: false, is_buffer: false }
    }

    /// Returns one level of a mipmap, as an array.
    pub fn level(&self, level: Level) -> Self {
        let levels = vec![Level { offset: 0, ..level }];
        Self { address: self.address + level.offset, levels, is_mipmap: false, ..*self }
    }

    /// Returns layers of a layered array, counting each cubemap once, or else 0.
    pub fn layers(&self) -> u32 {
        if self.geometry.layered { self.levels[0].extent[2] / self.geometry.faces() } else { 0 }
    }

    /// Returns the bytes in a row of a level, its rows of elements, and its slices.
    pub fn byte_extent(&self, level: &Level) -> [u64; 3] {
        let ([width, height, slices], side) = (level.extent, self.format.block_side());
        let row_bytes = u64::from(width.div_ceil(side)) * u64::from(self.format.element_bytes());
        [row_bytes, height.div_ceil(side).into(), slices.into()]
    }

    /// Restricts the view to these levels, if it has them.
    pub fn with_levels(self, levels: Range<usize>) -> Option<Self> {
        let levels = self.levels.get(levels).filter(|levels| !levels.is_empty())?.to_vec();
        Some(Self { levels, ..self })
    }

    /// Restricts the view to these layers, if it has them.
    pub fn with_layers(mut self, layers: Range<u32>) -> Option<Self> {
        if layers.is_empty() || layers.end > self.layers() {
            return None;
        }
        for level in &mut self.levels {
            level.offset += u64::from(layers.start * self.geometry.faces()) * level.slice_pitch;
            level.extent[2] = (layers.end - layers.start) * self.geometry.faces();
        }
        Some(self)
    }

    /// Reinterprets the bytes in a format whose elements have the same size. A texel may become a compressed block.
    pub fn with_format(mut self, format: Format) -> Option<Self> {
        if format.element_bytes() != self.format.element_bytes() {
            return None;
        }
        match (self.format.is_compressed(), format.is_compressed()) {
            (true, false) => return None,
            (false, true) => {
                let base = self.levels[0].extent;
                for (number, level) in self.levels.iter_mut().enumerate() {
                    for (side, base) in
                        level.extent.iter_mut().zip(base).take(self.geometry.dimensions.min(2))
                    {
                        *side = (base.saturating_mul(4) >> number).clamp(1, side.saturating_mul(4));
                    }
                }
            }
            _ => {}
        }
        Some(Self { format, ..self })
    }
}
