//! Defines the settings that say how a texture is sampled (manual, 5.3.2).

use strum::FromRepr;

use super::View;

/// What a coordinate outside the texture reads. The values are those that `txq` gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum AddressMode {
    Wrap,
    Mirror,
    /// OpenGL's old clamp: the coordinate stops at the edge, where a linear filter is half in the border.
    ClampOgl,
    #[default]
    Clamp,
    Border,
}

impl AddressMode {
    pub(super) fn is_periodic(self) -> bool {
        matches!(self, Self::Wrap | Self::Mirror)
    }

    /// Returns the texel that an index stands for among `count`, or `None` for the border.
    pub(super) fn resolve(self, index: i64, count: u32) -> Option<u32> {
        let count = i64::from(count);
        let resolved = match self {
            _ if (0..count).contains(&index) => index,
            _ if count == 0 => return None,
            Self::Wrap => index.rem_euclid(count),
            Self::Mirror => {
                let phase = index.rem_euclid(2 * count);
                phase.min(2 * count - 1 - phase)
            }
            Self::Clamp => index.clamp(0, count - 1),
            Self::ClampOgl | Self::Border => return None,
        };
        Some(resolved as u32)
    }
}

/// The values are those that `txq` gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Filter {
    #[default]
    Nearest,
    Linear,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampler {
    pub address_modes: [AddressMode; 3],
    pub filter: Filter,
    pub normalized_coords: bool,
    /// The border colour has integers or the bits of floats, as the texture's texels do.
    pub border: [u32; 4],
    pub seamless_cubemap: bool,
    pub level_filter: Filter,
    pub level_bias: f32,
    /// The least and greatest level of detail.
    pub level_clamp: [f32; 2],
}

impl Sampler {
    /// Returns the settings that take effect on a view, for coordinates that are `whole` numbers or floats.
    pub(super) fn effective(mut self, view: &View, whole: bool) -> Self {
        if view.is_buffer {
            return Self { address_modes: [AddressMode::Border; 3], ..Self::default() };
        }
        self.normalized_coords &= !whole;
        if whole || view.format.is_integer() {
            (self.filter, self.level_filter) = (Filter::Nearest, Filter::Nearest);
        }
        for mode in &mut self.address_modes {
            if self.seamless_cubemap
                || mode.is_periodic() && !self.normalized_coords
                || *mode == AddressMode::ClampOgl && self.filter == Filter::Nearest
            {
                *mode = AddressMode::Clamp;
            }
        }
        self
    }
}
