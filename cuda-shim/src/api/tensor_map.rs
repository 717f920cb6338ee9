//! Tensor map object management.

use simcore::device::Attribute;
use simcore::tensor_map::{MAX_RANK, Mode, TensorMap};

use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};

/// The arguments that every kind of map has.
struct Tensor<'a> {
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<'a, u64>,
    strides: In<'a, u64>,
    steps: In<'a, u32>,
    /// The interleave, the swizzle, the L2 promotion and the fill.
    layout: [u32; 4],
}

fn narrow<A: TryInto<B>, B>(value: A) -> Result<B> {
    value.try_into().map_err(|_| Error::INVALID_VALUE)
}

/// # Safety
/// `values` must be null, or have as many elements as `targets`.
unsafe fn narrow_all<A: Copy + TryInto<B>, B>(targets: &mut [B], values: In<A>) -> Result {
    for (index, target) in targets.iter_mut().enumerate() {
        // SAFETY: the caller promises that many elements.
        *target = narrow(unsafe { values.at(index) }?)?;
    }
    Ok(())
}

/// The compute capability, if the GPU has tensor maps and `map` is a place for one.
fn architecture(map: Out<TensorMap>) -> Result<u32> {
    let profile = &driver()?.profile;
    if profile.limit(Attribute::TensorMapAccessSupported) == 0 {
        return Err(Error::NOT_SUPPORTED);
    }
    require(map.address().is_multiple_of(64)).map(|()| profile.architecture())
}

impl Tensor<'_> {
    /// # Safety
    /// The sizes and steps must have `rank` elements, and the strides one fewer.
    unsafe fn encode(
        self,
        out: Out<TensorMap>,
        mode: Mode,
        set_box: impl FnOnce(&mut TensorMap, usize) -> Result,
    ) -> Result {
        let (architecture, rank) = (architecture(out)?, self.rank as usize);
        let [interleave, swizzle, promotion, fill] = self.layout;
        require((1..=MAX_RANK).contains(&rank) && promotion <= 3)?;
        let mut map = TensorMap::new(mode, narrow(swizzle)?);
        (map.address, map.rank, map.element) = (self.address, rank as u8, narrow(self.element)?);
        (map.interleave, map.fill) = (narrow(interleave)?, narrow(fill)?);
        // SAFETY: the caller promises that many elements.
        unsafe {
            narrow_all(&mut map.sizes[..rank], self.sizes)?;
            narrow_all(&mut map.strides[..rank - 1], self.strides)?;
            narrow_all(&mut map.steps[..rank], self.steps)?;
        }
        set_box(&mut map, rank)?;
        require(map.is_valid(architecture))?;
        out.set(map)
    }
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub unsafe fn encode_tiled(
    map: Out<TensorMap>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    box_sizes: In<u32>,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    promotion: u32,
    fill: u32,
) -> Result {
    // SAFETY: the manual requires each array to have as many elements as the rank calls for.
    unsafe {
        Tensor {
            element,
            rank,
            address,
            sizes,
            strides,
            steps,
            layout: [interleave, swizzle, promotion, fill],
        }
        .encode(map, Mode::Tiled, |map, rank| narrow_all(&mut map.box_sizes[..rank], box_sizes))
    }
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub unsafe fn encode_im2col(
    map: Out<TensorMap>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    lower: In<i32>,
    upper: In<i32>,
    channels: u32,
    pixels: u32,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    promotion: u32,
    fill: u32,
) -> Result {
    // SAFETY: the manual requires each array to have as many elements as the rank calls for.
    unsafe {
        Tensor {
            element,
            rank,
            address,
            sizes,
            strides,
            steps,
            layout: [interleave, swizzle, promotion, fill],
        }
        .encode(map, Mode::Im2col, |map, rank| {
            (map.box_sizes[0], map.pixels) = (narrow(channels)?, narrow(pixels)?);
            narrow_all(&mut map.corners[0][..rank.saturating_sub(2)], lower)?;
            narrow_all(&mut map.corners[1][..rank.saturating_sub(2)], upper)
        })
    }
}

#[expect(clippy::too_many_arguments, reason = "the API's signature")]
pub unsafe fn encode_im2col_wide(
    map: Out<TensorMap>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    lower: i32,
    upper: i32,
    channels: u32,
    pixels: u32,
    steps: In<u32>,
    interleave: u32,
    wide_mode: u32,
    swizzle: u32,
    promotion: u32,
    fill: u32,
) -> Result {
    // SAFETY: the manual requires each array to have as many elements as the rank calls for.
    unsafe {
        Tensor {
            element,
            rank,
            address,
            sizes,
            strides,
            steps,
            layout: [interleave, swizzle, promotion, fill],
        }
        .encode(map, Mode::Im2colWide, |map, _| {
            require(wide_mode <= 1)?;
            (map.box_sizes[0], map.pixels) = (narrow(channels)?, narrow([pixels, 128][wide_mode as usize])?);
            (map.corners[0][0], map.corners[1][0]) = (narrow(lower)?, narrow(upper)?);
            Ok(())
        })
    }
}

pub fn replace_address(out: Out<TensorMap>, address: u64) -> Result {
    architecture(out)?;
    let mut map = out.get()?;
    require(map.is_encoded() && address.is_multiple_of(map.alignment()))?;
    map.address = address;
    out.set(map)
}
