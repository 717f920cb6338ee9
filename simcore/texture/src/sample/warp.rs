//! Does the common fetches for a whole warp at once, in loops without branches that the compiler vectorises. The
//! results are those of [`Sampling::sample_base`].

use ir::{WARP, Words};

use super::{STEPS, Sampling};
use crate::format::fraction;
use crate::{AddressMode, Encoding, Filter};

/// Where each lane's fetch lies along one axis.
struct Axis {
    /// The offsets in bytes of the two texels that a linear filter weighs. Both are inside the level, in every lane.
    offsets: [Words; 2],
    /// The weight of the second texel, in steps.
    fractions: Words,
}

impl Sampling<'_> {
    /// Fetches from the first level of a 1D or 2D texture with channels of words or of unsigned bytes. It fills a row of
    /// `results` for each channel, and returns the mask of the lanes that it has served. Those that it leaves meet a
    /// border, wrap around, or have a NaN.
    #[inline(always)]
    pub fn sample_warp(&self, layers: &Words, coordinates: [&Words; 2], results: &mut [Words; 4]) -> u32 {
        let (level, format) = (&self.view.levels[0], self.view.format);
        let is_bytes = matches!(format.encoding, Encoding::U8 | Encoding::Unorm8) && !format.srgb;
        let is_words = matches!(format.encoding, Encoding::F32 | Encoding::U32 | Encoding::S32);
        if self.dimensions > 2 || !(is_bytes || is_words) || level.extent.contains(&0) {
            return 0;
        }
        let bytes = self.offset(level, level.extent.map(|side| side - 1)) + self.element_bytes - level.offset;
        let Some(texels) = self.texels.range(level.offset, bytes).filter(|_| bytes < 1 << 31) else {
            return 0;
        };

        let mut unserved = [0; WARP];
        let mut across = self.axis(0, self.element_bytes as u32, coordinates[0], &mut unserved);
        let down = match self.dimensions {
            2 => self.axis(1, level.row_pitch as u32, coordinates[1], &mut unserved),
            _ => Axis { offsets: [[0; WARP]; 2], fractions: [0; WARP] },
        };
        if level.extent[2] > 1 {
            for offsets in &mut across.offsets {
                for (offset, layer) in offsets.iter_mut().zip(layers) {
                    *offset += (level.extent[2] - 1).min(*layer) * level.slice_pitch as u32;
                }
            }
        }
        let (stored, missing) = results.split_at_mut(format.channels.into());
        for (channel, values) in stored.iter_mut().enumerate() {
            let mut sums = [-0.0; WARP];
            for corner in 0..if self.sampler.filter == Filter::Linear { 2 * self.dimensions } else { 1 } {
                let (x, y) = (corner & 1, corner >> 1 & 1);
                // SAFETY: each offset is that of a texel of the level, all of which `range` has checked.
                unsafe {
                    read(texels, format.encoding, channel, [&across.offsets[x], &down.offsets[y]], values)
                };
                if self.sampler.filter == Filter::Linear {
                    for lane in 0..WARP {
                        let weight = weight(across.fractions[lane], x) * weight(down.fractions[lane], y);
                        let term = f64::from(weight) / (STEPS * STEPS) as f64
                            * f64::from(f32::from_bits(values[lane]));
                        sums[lane] += if weight == 0 { -0.0 } else { term };
                    }
                }
            }
            if self.sampler.filter == Filter::Linear {
                // The path for single lanes makes a NaN canonical.
                for lane in 0..WARP {
                    values[lane] = (sums[lane] as f32).to_bits();
                    unserved[lane] |= u32::from((sums[lane] as f32).is_nan());
                }
            }
        }
        for (values, blank) in missing.iter_mut().rev().zip(format.blank().into_iter().rev()) {
            *values = [blank; WARP];
        }
        let mut served = u32::MAX;
        for (lane, unserved) in unserved.into_iter().enumerate() {
            served &= !(unserved << lane);
        }
        served
    }

    /// Locates the lanes along an axis, and sets `unserved` to 1 for those that clamping does not serve.
    #[inline(always)]
    fn axis(&self, axis: usize, pitch: u32, coordinates: &Words, unserved: &mut Words) -> Axis {
        const FAR: f64 = (1 << 30) as f64;
        let (level, is_linear) = (&self.view.levels[0], self.sampler.filter == Filter::Linear);
        let steps = STEPS as f64;
        let (scale, bias, shift) =
            if is_linear { (steps, 0.5 - steps / 2.0, STEPS.ilog2()) } else { (1.0, 0.0, 0) };
        let (scale, mut positions) = (scale * self.scale(level, axis), *coordinates);
        if !self.whole {
            for (position, unserved) in positions.iter_mut().zip(&mut *unserved) {
                let coordinate = f32::from_bits(*position);
                let exact = f64::from(coordinate) * scale + bias;
                let is_near = (exact.abs() < FAR) & (coordinate.abs() < (1 << 24) as f32);
                // SAFETY: the value is under 2^30 in magnitude.
                *position =
                    unsafe { (if is_near { exact } else { 0.0 }).floor().to_int_unchecked::<i32>() } as u32;
                *unserved |= u32::from(!is_near);
            }
        }
        let last = (level.extent[axis] - 1).min(i32::MAX as u32) as i32;
        let clamps = self.sampler.address_modes[axis] == AddressMode::Clamp;
        let mut located = Axis { offsets: [[0; WARP]; 2], fractions: [0; WARP] };
        for lane in 0..WARP {
            let (first, fraction) = (positions[lane] as i32 >> shift, positions[lane] & ((1 << shift) - 1));
            let second = first + i32::from(fraction != 0);
            unserved[lane] |= u32::from(!clamps & ((first < 0) | (second > last)));
            located.offsets[0][lane] = first.max(0).min(last) as u32 * pitch;
            located.offsets[1][lane] = second.max(0).min(last) as u32 * pitch;
            located.fractions[lane] = fraction;
        }
        located
    }
}

/// Returns the weight in steps of the first texel along an axis, if `side` is 0, or else of the second.
#[inline(always)]
fn weight(fraction: u32, side: usize) -> i32 {
    if side == 0 { STEPS as i32 - fraction as i32 } else { fraction as i32 }
}

/// Reads one channel of a texel for each lane.
///
/// # Safety
/// Each lane's two offsets add up to that of a texel that `texels` is valid for, and the texel has the channel.
#[inline(always)]
unsafe fn read(
    texels: *const u8,
    encoding: Encoding,
    channel: usize,
    offsets: [&Words; 2],
    values: &mut Words,
) {
    let texel = |lane: usize| texels.wrapping_add((offsets[0][lane] + offsets[1][lane]) as usize);
    if !matches!(encoding, Encoding::U8 | Encoding::Unorm8) {
        for (lane, value) in values.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *value = u32::from_le(unsafe { texel(lane).cast::<u32>().add(channel).read_unaligned() });
        }
        return;
    }
    for (lane, value) in values.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *value = unsafe { texel(lane).add(channel).read() }.into();
    }
    if encoding == Encoding::Unorm8 {
        for value in values {
            *value = fraction(*value as i32, 255);
        }
    }
}
