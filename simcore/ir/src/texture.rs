//! The fields of texture and surface operations (manual, 9.7.10 and 9.7.11).

keywords! {
    /// The opaque types (manual, 5.3).
    enum Opaque { Texture "texref", Sampler "samplerref", Surface "surfref" }

    /// How a fetch finds its level of detail. `Gather` is `tld4`.
    enum Mode { Base "base", Level "level", Gradients "grad", Gather "gather" }

    enum Property {
        Width "width", Height "height", Depth "depth", ChannelDataType "channel_data_type",
        ChannelOrder "channel_order", ArraySize "array_size", MipmapLevels "num_mipmap_levels", Samples "num_samples",
        MemoryLayout "memory_layout", NormalizedCoords "normalized_coords",
        ForceUnnormalizedCoords "force_unnormalized_coords", FilterMode "filter_mode", AddressMode0 "addr_mode_0",
        AddressMode1 "addr_mode_1", AddressMode2 "addr_mode_2",
        /// It asks whether the handle is of the type at all.
        IsOfType "is_of_type",
    }

    /// What an access outside a surface does.
    enum Boundary { Trap "trap", Clamp "clamp", Zero "zero" }

    enum Reduction { Add "add", Min "min", Max "max", And "and", Or "or" }
}

records! {
    /// The shape of an array, or the one that an instruction expects.
    struct Geometry {
        /// A layer or a face has 1, 2 or 3.
        dimensions: usize,
        layered: bool,
        cube: bool,
    }

    /// `tex` or `tld4`. Its sources are the texture and the sampler, and then words: the layer, three coordinates, three
    /// offsets, the depth to compare with, the level, and two gradients of three.
    struct Fetch {
        geometry: Geometry,
        mode: Mode,
        /// The channel that `tld4` gathers.
        channel: usize,
        /// Whether the coordinates and the level are integers.
        whole: bool,
        /// Whether the sampler is an operand of its own, and not the texture again.
        has_sampler: bool,
        has_offset: bool,
        compares: bool,
    }

    /// `suld`, `sust` or `sured`. Its sources are a handle and then words: `x`, `y`, the slice, and four of data.
    struct SurfaceAccess {
        loads: bool,
        reduction: Option<Reduction>,
        /// Whether `x` counts texels and not bytes, and the values are those of the surface's format.
        formatted: bool,
        /// Whether a reduction that is not formatted compares with a sign.
        signed: bool,
        boundary: Boundary,
        bytes: u32,
    }
}

impl Fetch {
    pub const SOURCES: usize = 17;
}

impl SurfaceAccess {
    pub const SOURCES: usize = 8;

    pub(crate) fn is_valid(self) -> bool {
        match self.reduction {
            Some(_) => matches!(self.bytes, 4 | 8) && !self.loads,
            None => matches!(self.bytes, 1 | 2 | 4 | 8 | 16) && !(self.loads && self.formatted),
        }
    }

    /// How many words it loads.
    pub fn results(self) -> usize {
        if self.loads { self.bytes.div_ceil(4) as usize } else { 0 }
    }
}

impl Geometry {
    pub const fn plain(dimensions: usize) -> Self {
        Self { dimensions, layered: false, cube: false }
    }

    /// The slices that make one layer.
    #[inline]
    pub fn faces(self) -> u32 {
        if self.cube { 6 } else { 1 }
    }
}

impl std::fmt::Display for Geometry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let layered = if self.layered { "layered " } else { "" };
        if self.cube { write!(f, "{layered}cubemap") } else { write!(f, "{layered}{}D", self.dimensions) }
    }
}
