//! The structures that describe a texture, and the views and samplers that they stand for.

use simcore::device::Attribute;
use simcore::texture::{AddressMode, Encoding, Filter, Object, Sampler, View};

use super::array::{Array, Descriptor2D, Mipmap};
use super::format;
use crate::error::{Error, Result, require};
use crate::handle::Handle;
use crate::state::context::Active;

const READ_AS_INTEGER: u32 = 0x01;
pub const NORMALIZED_COORDINATES: u32 = 0x02;
const SRGB: u32 = 0x10;
const DISABLE_TRILINEAR_OPTIMIZATION: u32 = 0x20;
pub const SEAMLESS_CUBEMAP: u32 = 0x40;

/// The address modes, indexed by `CUaddress_mode`.
const ADDRESS_MODES: [AddressMode; 4] =
    [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];

/// The memory that a texture reads.
#[derive(Clone, Copy)]
pub enum Resource {
    Array(Handle<Array>),
    Mipmap(Handle<Mipmap>),
    Linear { address: u64, format: u32, channels: u32, bytes: u64 },
    Pitched { address: u64, descriptor: Descriptor2D, pitch: u64 },
}

impl Resource {
    pub fn view(self, context: &Active) -> Result<View> {
        let of_array =
            |array: &Array| require(array.context.handle == context.handle).and(array.view().cloned());
        let limit = |attribute| u64::from(context.driver.profile.limit(attribute));
        let check_start = |address: u64| {
            require(address.is_multiple_of(limit(Attribute::TextureAlignment)))?;
            require(context.driver.memory.find(address).is_some())
        };
        match self {
            Self::Array(array) => of_array(&*array.value()?),
            Self::Mipmap(mipmap) => of_array(&mipmap.value()?.0),
            Self::Linear { address, format, channels, bytes } => {
                let format = format::of_linear(format, channels)?;
                let width = bytes / u64::from(format.element_bytes());
                check_start(address)?;
                require(width <= limit(Attribute::MaximumTexture1dLinearWidth))?;
                Ok(View::buffer(address, format, width as u32))
            }
            Self::Pitched {
                address,
                descriptor: Descriptor2D { width, height, format, channels },
                pitch,
            } => {
                let format = format::of_linear(format, channels)?;
                check_start(address)?;
                require((1..=limit(Attribute::MaximumTexture2dLinearWidth)).contains(&width))?;
                require((1..=limit(Attribute::MaximumTexture2dLinearHeight)).contains(&height))?;
                let pitches =
                    width * u64::from(format.element_bytes())..=limit(Attribute::MaximumTexture2dLinearPitch);
                require(
                    pitches.contains(&pitch) && pitch.is_multiple_of(limit(Attribute::TexturePitchAlignment)),
                )?;
                Ok(View::pitched(address, format, [width as u32, height as u32], pitch))
            }
        }
    }
}

/// `CUDA_RESOURCE_DESC`, with its union laid out as the longest member.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ResourceDescription {
    ty: u32,
    /// An array, a mipmapped array or an address.
    base: u64,
    format: u32,
    channels: u32,
    /// Bytes, or else the width, the height and the pitch.
    sizes: [u64; 3],
    _reserved: [u32; 22],
    flags: u32,
}

impl ResourceDescription {
    pub fn resource(&self) -> Result<Resource> {
        let Self { base: address, format, channels, sizes: [width, height, pitch], .. } = *self;
        require(self.flags == 0)?;
        Ok(match self.ty {
            0 => Resource::Array(Handle::from_bits(self.base)),
            1 => Resource::Mipmap(Handle::from_bits(self.base)),
            2 => Resource::Linear { address, format, channels, bytes: width },
            3 => Resource::Pitched {
                address,
                descriptor: Descriptor2D { width, height, format, channels },
                pitch,
            },
            _ => return Err(Error::INVALID_VALUE),
        })
    }
}

/// `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TextureDescription {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub max_anisotropy: u32,
    pub level_filter: u32,
    pub level_bias: f32,
    pub level_clamp: [f32; 2],
    pub border: [u32; 4],
    _reserved: [u32; 12],
}

impl TextureDescription {
    /// The description that has the settings of a declaration in PTX.
    pub fn declared(sampler: Sampler) -> Self {
        let code = |mode| ADDRESS_MODES.iter().position(|&known| known == mode).unwrap_or(1) as u32;
        Self {
            address_modes: sampler.address_modes.map(code),
            filter: sampler.filter as u32,
            flags: if sampler.normalized_coords { NORMALIZED_COORDINATES } else { 0 },
            ..Self::default()
        }
    }

    fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    pub fn sampler(&self) -> Result<Sampler> {
        let known = READ_AS_INTEGER
            | NORMALIZED_COORDINATES
            | SRGB
            | DISABLE_TRILINEAR_OPTIMIZATION
            | SEAMLESS_CUBEMAP;
        require(!self.has(!known))?;
        let filter =
            |code: u32| u8::try_from(code).ok().and_then(Filter::from_repr).ok_or(Error::INVALID_VALUE);
        let [x, y, z] =
            self.address_modes.map(|code| ADDRESS_MODES.get(code as usize).ok_or(Error::INVALID_VALUE));
        Ok(Sampler {
            address_modes: [*x?, *y?, *z?],
            filter: filter(self.filter)?,
            normalized_coords: self.has(NORMALIZED_COORDINATES),
            border: self.border,
            seamless_cubemap: self.has(SEAMLESS_CUBEMAP),
            level_filter: filter(self.level_filter)?,
            level_bias: self.level_bias,
            level_clamp: self.level_clamp,
        })
    }

    pub fn texture(&self, mut view: View) -> Result<Object> {
        if !self.has(READ_AS_INTEGER) {
            view.format = view.format.promoted();
        }
        view.format.srgb |= self.has(SRGB);
        Ok(Object::Texture(view, self.sampler()?))
    }
}

/// `CUDA_RESOURCE_VIEW_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ViewDescription {
    format: u32,
    size: [u64; 3],
    /// The first and the last mipmap level of the view.
    levels: [u32; 2],
    layers: [u32; 2],
    _reserved: [u32; 16],
}

impl ViewDescription {
    /// A part of an array that has this size.
    pub fn of(&self, mut view: View, mut size: [u64; 3]) -> Result<View> {
        require(!view.format.is_compressed())?;
        let format = format::of_view(self.format)?.unwrap_or(view.format);
        if format.is_compressed() {
            require(view.format.encoding == Encoding::U32 && view.geometry.dimensions > 1)?;
            size = [4 * size[0], 4 * size[1], size[2]];
        }
        // A side that an array lacks is written as 0 or as 1.
        require(self.size.map(|side| side.max(1)) == size.map(|side| side.max(1)))?;
        let ([first_level, last_level], [first_layer, last_layer]) = (self.levels, self.layers);
        if view.geometry.layered {
            view = view.with_layers(first_layer..last_layer.saturating_add(1)).ok_or(Error::INVALID_VALUE)?;
        } else {
            require(self.layers == [0, 0])?;
        }
        let levels = first_level as usize..last_level as usize + 1;
        view.with_format(format).and_then(|view| view.with_levels(levels)).ok_or(Error::INVALID_VALUE)
    }
}
