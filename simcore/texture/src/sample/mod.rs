//! Samples a texture: it chooses levels of detail, applies address modes and filters. `docs/textures.md` has the
//! formulas.

mod warp;

use std::array::from_fn;

use super::{AddressMode, Encoding, Filter, Geometry, Level, Sampler, Texel, Texels, View, cube};

/// A filter's weights are multiples of one part in this many.
const STEPS: i64 = 256;
const CANONICAL_NAN: u32 = 0x7fff_ffff;

/// How a fetch chooses its level of detail.
#[derive(Clone, Copy)]
pub enum Detail {
    Base,
    Level(f32),
    /// The change of the coordinates along a screen's x and y.
    Gradients([[f32; 3]; 2]),
}

/// The operands of one lane's fetch.
#[derive(Clone, Copy)]
pub struct Request {
    pub layer: u32,
    /// The coordinates are the bits of floats, or integers.
    pub coordinates: [u32; 3],
    pub offset: [i32; 3],
    pub detail: Detail,
    /// What texels are compared with, to give 1 or 0 in their place.
    pub reference: Option<f32>,
}

/// A texture that is ready for the fetches of one instruction.
pub struct Sampling<'a> {
    view: &'a View,
    sampler: Sampler,
    texels: &'a Texels,
    is_cube: bool,
    /// Whether coordinates are integers.
    whole: bool,
    /// The number of dimensions that both the instruction and the texture have.
    dimensions: usize,
    element_bytes: u64,
    /// The values of the missing channels, if a texel is one word that needs no conversion.
    single_word: Option<Texel>,
}

/// One slice of one level, and what is the same for all the texels of a fetch there.
#[derive(Clone, Copy)]
struct Plane<'a> {
    level: &'a Level,
    slice: u32,
    reference: Option<f32>,
}

impl<'a> Sampling<'a> {
    /// Returns `None` if an instruction of this geometry has no meaning for the texture.
    pub fn new(
        view: &'a View,
        sampler: Sampler,
        texels: &'a Texels,
        geometry: Geometry,
        whole: bool,
    ) -> Option<Self> {
        let (own, format) = (view.geometry, view.format);
        let has_layers = |geometry: Geometry| geometry.layered || geometry.cube;
        let clash = |a: Geometry, b: Geometry| a.dimensions == 3 && has_layers(b);
        if geometry.cube && !own.cube || clash(own, geometry) || clash(geometry, own) {
            return None;
        }
        let mut sampler = sampler.effective(view, whole);
        sampler.normalized_coords |= geometry.cube;
        sampler.seamless_cubemap &= geometry.cube;
        let is_word = matches!(format.encoding, Encoding::F32 | Encoding::U32 | Encoding::S32);
        Some(Self {
            view,
            sampler,
            texels,
            is_cube: geometry.cube,
            whole,
            dimensions: geometry.dimensions.min(own.dimensions),
            element_bytes: format.element_bytes().into(),
            single_word: (is_word && format.channels == 1).then(|| format.blank()),
        })
    }

    /// Returns the `D` of [`Self::sample_base`].
    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// Turns many lanes' coordinates along an axis into what [`Self::sample_inside`] takes: an index, or for a
    /// linear filter a number of steps. It is negative where the address mode has a say. No lane branches.
    pub fn locate<const N: usize>(&self, axis: usize, coordinates: &[u32; N]) -> [i32; N] {
        let level = &self.view.levels[0];
        let (extent, scale) = (f64::from(level.extent[axis]), self.scale(level, axis));
        if self.whole {
            return coordinates.map(|index| if index < level.extent[axis] { index as i32 } else { -1 });
        }
        let steps = STEPS as f64;
        let (scale, bias, end) = match self.sampler.filter {
            Filter::Nearest => (scale, 0.0, extent),
            Filter::Linear => (scale * steps, 0.5 - steps / 2.0, (extent - 1.0) * steps + 1.0),
        };
        let (end, mut located) = (end.min(i32::MAX.into()), [0; N]);
        for (located, &coordinate) in located.iter_mut().zip(coordinates) {
            let position = f64::from(f32::from_bits(coordinate)) * scale + bias;
            let position = if (position >= 0.0) & (position < end) { position } else { -1.0 };
            // SAFETY: the position is from -1 to `i32::MAX`.
            *located = unsafe { position.to_int_unchecked() };
        }
        located
    }

    /// Does as [`Self::sample_base`] does for located coordinates, none of them negative.
    #[inline(always)]
    pub fn sample_inside<const D: usize>(&self, layer: u32, located: [u32; D]) -> Texel {
        let (level, slice) = (&self.view.levels[0], self.slice(layer, 0));
        let read = |index: [u32; D]| {
            self.read(level, from_fn(|axis| index.get(axis).copied().unwrap_or([0, 0, slice][axis])))
        };
        if self.sampler.filter == Filter::Nearest {
            return read(located);
        }
        let steps = STEPS as u32;
        if located.iter().all(|located| located % steps == 0) {
            return read(located.map(|located| located / steps));
        }
        let axes =
            located.map(|located| (i64::from(located / steps), f64::from(located % steps) / STEPS as f64));
        blend(axes, |index| read(index.map(|index| index as u32)))
    }

    /// Implements `tex` with nothing but coordinates, on anything but a cubemap.
    #[inline(never)]
    pub fn sample_base<const D: usize>(&self, layer: u32, coordinates: [u32; 3]) -> Texel {
        let plane = Plane { level: &self.view.levels[0], slice: self.slice(layer, 0), reference: None };
        self.filter::<D>(plane, coordinates, [0; 3])
    }

    /// Implements `tex` in all its forms.
    pub fn sample(&self, request: &Request) -> Texel {
        let (slice, coordinates, detail) = self.flatten(request);
        let in_level = |number: i64| {
            let plane =
                Plane { level: &self.view.levels[number as usize], slice, reference: request.reference };
            match self.dimensions {
                1 => self.filter::<1>(plane, coordinates, request.offset),
                2 => self.filter::<2>(plane, coordinates, request.offset),
                _ => self.filter::<3>(plane, coordinates, request.offset),
            }
        };
        let level = self.level_of_detail(detail);
        let (number, weight) = match self.sampler.level_filter {
            Filter::Nearest => (floor(level + 0.5), 0.0),
            Filter::Linear => split(level),
        };
        let mut sum = Sum::EMPTY;
        for (number, weight) in [(number, 1.0 - weight), (number + 1, weight)] {
            let texel = in_level(number);
            if weight == 1.0 {
                return texel;
            }
            sum.add(texel, weight);
        }
        sum.texel()
    }

    /// Implements `tld4`, which gives one channel of the four texels that a linear filter would weigh.
    pub fn gather(&self, request: &Request, channel: usize) -> Texel {
        let (slice, coordinates, _) = self.flatten(request);
        let plane = Plane { level: &self.view.levels[0], slice, reference: request.reference };
        let first = |axis: usize| {
            split(self.position(plane.level, axis, coordinates[axis]) - 0.5).0
                + i64::from(request.offset[axis])
        };
        let (x, y) = (first(0), first(1));
        [[x, y + 1], [x + 1, y + 1], [x + 1, y], [x, y]].map(|index| self.tap(plane, index)[channel])
    }

    /// Returns the slice of a layer and a face. A layer past the last counts as the last.
    #[inline(always)]
    fn slice(&self, layer: u32, face: usize) -> u32 {
        let slices = self.view.levels[0].extent[2];
        if self.is_cube {
            layer.min((slices / 6).saturating_sub(1)) * 6 + face as u32
        } else {
            layer.min(slices.saturating_sub(1))
        }
    }

    /// Returns a request's slice, and its coordinates and gradients in that slice.
    fn flatten(&self, request: &Request) -> (u32, [u32; 3], Detail) {
        if !self.is_cube {
            return (self.slice(request.layer, 0), request.coordinates, request.detail);
        }
        let direction = request.coordinates.map(f32::from_bits);
        let face = cube::face_of(direction);
        let detail = match request.detail {
            Detail::Gradients(changes) => {
                Detail::Gradients(changes.map(|change| cube::project_change(face, direction, change)))
            }
            other => other,
        };
        (self.slice(request.layer, face), cube::project(face, direction).map(f32::to_bits), detail)
    }

    /// Returns the level of detail, from 0 to the number of the last level.
    fn level_of_detail(&self, detail: Detail) -> f64 {
        let levels = &self.view.levels;
        let level = match detail {
            _ if levels.len() == 1 => return 0.0,
            Detail::Base => return 0.0,
            Detail::Level(level) => level.into(),
            Detail::Gradients(changes) => {
                let [along_x, along_y] = changes.map(|change| {
                    let texels = |axis: usize| f64::from(change[axis]) * self.scale(&levels[0], axis);
                    (0..self.dimensions).map(|axis| texels(axis) * texels(axis)).sum::<f64>()
                });
                libm::log2(along_x.max(along_y)) / 2.0
            }
        };
        let [least, most] = self.sampler.level_clamp.map(f64::from);
        // Unlike `clamp`, `max` and `min` take bounds that are out of order, and turn NaN into a number.
        let biased = (level + f64::from(self.sampler.level_bias)).max(least).min(most);
        biased.max(0.0).min((levels.len() - 1) as f64)
    }

    #[inline(always)]
    fn scale(&self, level: &Level, axis: usize) -> f64 {
        if self.sampler.normalized_coords { level.extent[axis].into() } else { 1.0 }
    }

    /// Returns a float coordinate in texels, exactly.
    #[inline(always)]
    fn position(&self, level: &Level, axis: usize, coordinate: u32) -> f64 {
        /// Floats of this size or more are even integers, at which a periodic mode starts anew.
        const EVEN: f32 = (1 << 24) as f32;
        const FAR_OUTSIDE: f32 = (1u32 << 31) as f32;
        let mode = self.sampler.address_modes[axis];
        let coordinate = match f32::from_bits(coordinate) {
            near if near.abs() < EVEN => near,
            far if far.is_nan() || mode.is_periodic() => 0.0,
            far => far.clamp(-FAR_OUTSIDE, FAR_OUTSIDE),
        };
        let position = f64::from(coordinate) * self.scale(level, axis);
        if mode == AddressMode::ClampOgl { position.clamp(0.0, level.extent[axis].into()) } else { position }
    }

    #[inline(always)]
    fn filter<const D: usize>(&self, plane: Plane<'_>, coordinates: [u32; 3], offset: [i32; 3]) -> Texel {
        let position = |axis: usize| self.position(plane.level, axis, coordinates[axis]);
        if self.sampler.filter == Filter::Nearest {
            let index = |axis: usize| {
                if self.whole { (coordinates[axis] as i32).into() } else { floor(position(axis)) }
            };
            return self.tap::<D>(plane, from_fn(|axis| index(axis) + i64::from(offset[axis])));
        }
        let axes: [(i64, f64); D] = from_fn(|axis| split(position(axis) - 0.5));
        blend(axes, |index| self.tap::<D>(plane, from_fn(|axis| index[axis] + i64::from(offset[axis]))))
    }

    /// Returns the value at an index, which may be outside the level.
    #[inline(always)]
    fn tap<const D: usize>(&self, plane: Plane<'_>, index: [i64; D]) -> Texel {
        let Plane { level, slice, reference } = plane;
        let texel = if (0..D).all(|axis| (index[axis] as u64) < level.extent[axis].into()) {
            self.read(
                level,
                from_fn(|axis| index.get(axis).map_or([0, 0, slice][axis], |&index| index as u32)),
            )
        } else {
            self.outside(level, slice, &index)
        };
        match reference {
            Some(reference) => [f32::from(u8::from(reference <= f32::from_bits(texel[0]))).to_bits(); 4],
            None => texel,
        }
    }

    #[inline(never)]
    fn outside(&self, level: &Level, slice: u32, index: &[i64]) -> Texel {
        if let (true, &[x, y]) = (self.sampler.seamless_cubemap, index)
            && self.sampler.filter == Filter::Linear
        {
            return self.over_edge(level, slice, [x, y]);
        }
        let mut resolved = [0, 0, slice];
        for (axis, &index) in index.iter().enumerate() {
            match self.sampler.address_modes[axis].resolve(index, level.extent[axis]) {
                Some(index) => resolved[axis] = index,
                None => return self.sampler.border,
            }
        }
        self.read(level, resolved)
    }

    /// Returns a texel of the neighbouring face. Past a corner, where there is none, it is the mean of the three that
    /// meet.
    fn over_edge(&self, level: &Level, slice: u32, index: [i64; 2]) -> Texel {
        let (side, face) = (level.extent[0], slice % 6);
        let neighbour = |index| {
            let (next, [x, y]) = cube::over_edge(face as usize, index, side);
            self.read(level, [x, y, slice - face + next as u32])
        };
        let [x, y] = index.map(|index| index.min(i64::from(side) - 1).max(0));
        if x == index[0] || y == index[1] {
            return neighbour(index);
        }
        let mut sum = Sum::EMPTY;
        for texel in [
            self.read(level, [x as u32, y as u32, slice]),
            neighbour([x, index[1]]),
            neighbour([index[0], y]),
        ] {
            sum.add(texel, 1.0 / 3.0);
        }
        sum.texel()
    }

    #[inline(always)]
    fn read(&self, level: &Level, index: [u32; 3]) -> Texel {
        match self.single_word {
            Some([_, y, z, w]) => [u32::from_le_bytes(self.texels.get(self.offset(level, index))), y, z, w],
            None => self.convert(level, index),
        }
    }

    #[inline(never)]
    fn convert(&self, level: &Level, [x, y, z]: [u32; 3]) -> Texel {
        let format = self.view.format;
        let (index, position) =
            if format.is_compressed() { ([x / 4, y / 4, z], y % 4 * 4 + x % 4) } else { ([x, y, z], 0) };
        format.decode(
            &self.texels.read(self.offset(level, index), self.element_bytes as usize),
            position as usize,
        )
    }

    #[inline(always)]
    fn offset(&self, level: &Level, [x, y, z]: [u32; 3]) -> u64 {
        level.offset
            + u64::from(x) * self.element_bytes
            + u64::from(y) * level.row_pitch
            + u64::from(z) * level.slice_pitch
    }
}

/// Applies a linear filter, from the first index and the fraction along each axis.
#[inline(always)]
fn blend<const D: usize>(axes: [(i64, f64); D], texel: impl Fn([i64; D]) -> Texel) -> Texel {
    let mut sum = Sum::EMPTY;
    for corner in 0..1 << D {
        let (mut index, mut weight) = ([0; D], 1.0);
        for (axis, &(first, fraction)) in axes.iter().enumerate() {
            let step: i64 = corner >> axis & 1;
            index[axis] = first + step;
            weight *= if step == 1 { fraction } else { 1.0 - fraction };
        }
        // A texel without weight takes no part, even if it is infinite.
        if weight != 0.0 {
            sum.add(texel(index), weight);
        }
    }
    sum.texel()
}

/// A sum of weighted texels, which is rounded once at the end.
struct Sum([f64; 4]);

impl Sum {
    const EMPTY: Self = Self([-0.0; 4]);

    #[inline(always)]
    fn add(&mut self, texel: Texel, weight: f64) {
        self.0 = from_fn(|channel| self.0[channel] + weight * f64::from(f32::from_bits(texel[channel])));
    }

    #[inline(always)]
    fn texel(self) -> Texel {
        // The NaN that arithmetic gives depends on the host.
        self.0.map(|sum| if sum.is_nan() { CANONICAL_NAN } else { (sum as f32).to_bits() })
    }
}

/// Rounds down without `f64::floor`, which is a library call on the oldest CPUs that we build for.
#[inline(always)]
fn floor(x: f64) -> i64 {
    let truncated = x as i64;
    truncated - i64::from(truncated as f64 > x)
}

/// Returns the whole part and the fraction of a number, once it is rounded to the filter's precision.
#[inline(always)]
fn split(x: f64) -> (i64, f64) {
    let steps = floor(x * STEPS as f64 + 0.5);
    (steps.div_euclid(STEPS), steps.rem_euclid(STEPS) as f64 / STEPS as f64)
}
