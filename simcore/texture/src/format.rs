//! Defines the formats of texels, and the conversions between their bytes and a kernel's registers.

use std::sync::LazyLock;

use half::f16;

use super::Texel;

/// How each channel is stored, or else how the whole texel or block is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    U8,
    U16,
    U32,
    S8,
    S16,
    S32,
    F16,
    F32,
    Unorm8,
    Unorm16,
    Snorm8,
    Snorm16,
    /// Three channels of 10 bits and one of 2, the first lowest.
    Unorm1010102,
    Bc1,
    Bc2,
    Bc3,
    Bc4 {
        signed: bool,
    },
    Bc5 {
        signed: bool,
    },
    Bc6h {
        signed: bool,
    },
    Bc7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub encoding: Encoding,
    /// The number of channels, from 1 to 4.
    pub channels: u8,
    /// Whether colours are converted from sRGB as they are read. Only 8-bit colours are, and never alpha.
    pub srgb: bool,
}

/// The bytes of one texel or block, and then zeros.
pub type Element = [u8; 16];

const ONE: u32 = 1f32.to_bits();

static LINEAR_OF_SRGB: LazyLock<[f32; 256]> = LazyLock::new(|| {
    std::array::from_fn(|code| match code as f64 / 255.0 {
        dark @ ..=0.04045 => (dark / 12.92) as f32,
        light => libm::pow((light + 0.055) / 1.055, 2.4) as f32,
    })
});

impl Format {
    pub const fn new(encoding: Encoding, channels: u8) -> Self {
        Self { encoding, channels, srgb: false }
    }

    pub fn is_compressed(self) -> bool {
        use Encoding::*;
        matches!(self.encoding, Bc1 | Bc2 | Bc3 | Bc4 { .. } | Bc5 { .. } | Bc6h { .. } | Bc7)
    }

    /// Returns the texels along each side of an element.
    pub fn block_side(self) -> u32 {
        if self.is_compressed() { 4 } else { 1 }
    }

    /// Returns the size of a texel, or of a compressed block.
    pub fn element_bytes(self) -> u32 {
        use Encoding::*;
        let channels = u32::from(self.channels);
        match self.encoding {
            U8 | S8 | Unorm8 | Snorm8 => channels,
            U16 | S16 | F16 | Unorm16 | Snorm16 => 2 * channels,
            U32 | S32 | F32 => 4 * channels,
            Unorm1010102 => 4,
            Bc1 | Bc4 { .. } => 8,
            Bc2 | Bc3 | Bc5 { .. } | Bc6h { .. } | Bc7 => 16,
        }
    }

    /// Returns the format that reads integers of 8 and 16 bits as fractions of their range.
    pub fn promoted(self) -> Self {
        let encoding = match self.encoding {
            Encoding::U8 => Encoding::Unorm8,
            Encoding::U16 => Encoding::Unorm16,
            Encoding::S8 => Encoding::Snorm8,
            Encoding::S16 => Encoding::Snorm16,
            other => other,
        };
        Self { encoding, ..self }
    }

    pub fn is_integer(self) -> bool {
        self.is_signed_integer() || matches!(self.encoding, Encoding::U8 | Encoding::U16 | Encoding::U32)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self.encoding, Encoding::S8 | Encoding::S16 | Encoding::S32)
    }

    /// Returns the values of channels that the format lacks.
    pub(super) fn blank(self) -> Texel {
        [0, 0, 0, if self.is_integer() { 1 } else { ONE }]
    }

    /// Returns `channel_data_type`, which only OpenCL defines (manual, 5.3.3). It has none for compressed formats.
    pub fn data_type_code(self) -> u32 {
        use Encoding::*;
        match self.encoding {
            Snorm8 => 0x10d0,
            Snorm16 => 0x10d1,
            Unorm8 => 0x10d2,
            Unorm16 => 0x10d3,
            Unorm1010102 => 0x10d6,
            S8 => 0x10d7,
            S16 => 0x10d8,
            S32 => 0x10d9,
            U8 => 0x10da,
            U16 => 0x10db,
            U32 => 0x10dc,
            F16 => 0x10dd,
            F32 => 0x10de,
            _ => 0,
        }
    }

    /// Returns `channel_order`: R, RG, RGB or RGBA.
    pub fn order_code(self) -> u32 {
        match self.channels {
            1 => 0x10b0,
            2 => 0x10b2,
            3 => 0x10b4,
            _ => 0x10b5,
        }
    }

    /// Returns the texel that an element holds. `position` counts a block's texels row by row.
    pub(super) fn decode(self, element: &Element, position: usize) -> Texel {
        let byte = |channel: usize| element[channel];
        let short = |channel: usize| u16::from_le_bytes(element.as_chunks().0[channel]);
        let word = |channel: usize| u32::from_le_bytes(element.as_chunks().0[channel]);
        match self.encoding {
            Encoding::U8 => self.texel(|channel| byte(channel).into()),
            Encoding::U16 => self.texel(|channel| short(channel).into()),
            Encoding::S8 => self.texel(|channel| byte(channel) as i8 as u32),
            Encoding::S16 => self.texel(|channel| short(channel) as i16 as u32),
            Encoding::U32 | Encoding::S32 | Encoding::F32 => self.texel(word),
            Encoding::F16 => self.texel(|channel| f16::from_bits(short(channel)).to_f32().to_bits()),
            Encoding::Unorm8 => self.colour(element),
            Encoding::Unorm16 => self.texel(|channel| fraction(short(channel).into(), 65535)),
            Encoding::Snorm8 => self.texel(|channel| fraction((byte(channel) as i8).into(), 127)),
            Encoding::Snorm16 => self.texel(|channel| fraction((short(channel) as i16).into(), 32767)),
            Encoding::Unorm1010102 => self.texel(|channel| {
                fraction((word(0) >> (10 * channel) & 1023) as i32, if channel == 3 { 3 } else { 1023 })
            }),
            _ => self.decompress(element, position),
        }
    }

    #[inline(never)]
    fn decompress(self, block: &Element, position: usize) -> Texel {
        let colours = |decoder: fn(&[u8], &mut [u8], usize)| {
            let mut colours = [0; 16 * 4];
            decoder(block, &mut colours, 4 * 4);
            self.colour(&colours[4 * position..])
        };
        let floats = |decoder: fn(&[u8], &mut [f32], usize, bool), channels: usize, signed: bool| {
            let mut floats = [0.0; 16 * 4];
            decoder(block, &mut floats, 4 * channels, signed);
            self.texel(|channel| floats[channels * position + channel].to_bits())
        };
        match self.encoding {
            Encoding::Bc1 => colours(bcdec_rs::bc1),
            Encoding::Bc2 => colours(bcdec_rs::bc2),
            Encoding::Bc3 => colours(bcdec_rs::bc3),
            Encoding::Bc4 { signed } => floats(bcdec_rs::bc4_float, 1, signed),
            Encoding::Bc5 { signed } => floats(bcdec_rs::bc5_float, 2, signed),
            Encoding::Bc6h { signed } => floats(bcdec_rs::bc6h_float, 3, signed),
            _ => colours(bcdec_rs::bc7),
        }
    }

    #[inline(always)]
    fn texel(self, value: impl Fn(usize) -> u32) -> Texel {
        let mut texel = self.blank();
        for (channel, slot) in texel.iter_mut().enumerate().take(self.channels.into()) {
            *slot = value(channel);
        }
        texel
    }

    #[inline(always)]
    fn colour(self, bytes: &[u8]) -> Texel {
        self.texel(|channel| match bytes[channel] {
            code if self.srgb && channel < 3 => LINEAR_OF_SRGB[usize::from(code)].to_bits(),
            code => fraction(code.into(), 255),
        })
    }

    /// Returns the element for a formatted store. Values saturate, and fractions round to the nearest even step.
    pub fn encode(self, texel: Texel) -> Element {
        let steps = |value: u32, least: f64, most: u32| {
            (f64::from(f32::from_bits(value)).clamp(least, 1.0) * f64::from(most)).round_ties_even() as i32
                as u32
        };
        let is_packed = self.encoding == Encoding::Unorm1010102;
        let bits = if is_packed { 10 } else { 8 * self.element_bytes() / u32::from(self.channels) }.min(32);
        let mask = u32::MAX >> (32 - bits);
        let mut element = 0u128;
        for (channel, value) in (0..u32::from(self.channels)).zip(texel) {
            let most = (mask >> 1) as i32;
            let stored = match self.encoding {
                Encoding::U8 | Encoding::U16 => value.min(mask),
                Encoding::S8 | Encoding::S16 => (value as i32).clamp(-most - 1, most) as u32,
                Encoding::F16 => f16::from_f32(f32::from_bits(value)).to_bits().into(),
                Encoding::Unorm1010102 if channel == 3 => steps(value, 0.0, 3),
                Encoding::Unorm8 | Encoding::Unorm16 | Encoding::Unorm1010102 => steps(value, 0.0, mask),
                Encoding::Snorm8 | Encoding::Snorm16 => steps(value, -1.0, mask >> 1),
                _ => value,
            };
            element |= u128::from(stored & mask) << (channel * bits);
        }
        element.to_le_bytes()
    }
}

/// Normalises an integer. The two most negative values of a signed format are both -1.
#[inline(always)]
pub(super) fn fraction(value: i32, most: i32) -> u32 {
    (value.max(-most) as f32 / most as f32).to_bits()
}
