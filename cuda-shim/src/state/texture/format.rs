//! What the values of `CUarray_format` and `CUresourceViewFormat` mean.

use simcore::texture::Encoding::{self, *};
use simcore::texture::Format;

use crate::error::{Error, Result, require};
use crate::report;

const UNSIGNED_INT8: u32 = 0x01;
const UNSIGNED_INT16: u32 = 0x02;
pub const FLOAT: u32 = 0x20;

/// Formats that come in threes have 1, 2 and 4 channels.
fn of_triples(encodings: &[Encoding], index: u32) -> Format {
    Format::new(encodings[index as usize / 3], 1 << (index % 3))
}

/// A `CUarray_format` that has one plane, with its `NumChannels`.
pub fn of_array(code: u32, channels: u32) -> Result<Format> {
    let any =
        |encoding| require(matches!(channels, 1 | 2 | 4)).map(|()| Format::new(encoding, channels as u8));
    let colours = |encoding, srgb| Format { srgb, ..Format::new(encoding, 4) };
    let format = match code {
        UNSIGNED_INT8 => any(U8)?,
        UNSIGNED_INT16 => any(U16)?,
        0x03 => any(U32)?,
        0x08 => any(S8)?,
        0x09 => any(S16)?,
        0x0a => any(S32)?,
        0x10 => any(F16)?,
        FLOAT => any(F32)?,
        0x50 => Format::new(Unorm1010102, 4),
        0x91 | 0x92 => colours(Bc1, code == 0x92),
        0x93 | 0x94 => colours(Bc2, code == 0x94),
        0x95 | 0x96 => colours(Bc3, code == 0x96),
        0x97 | 0x98 => Format::new(Bc4 { signed: code == 0x98 }, 1),
        0x99 | 0x9a => Format::new(Bc5 { signed: code == 0x9a }, 2),
        0x9b | 0x9c => Format::new(Bc6h { signed: code == 0x9c }, 3),
        0x9d | 0x9e => colours(Bc7, code == 0x9e),
        0xc0..=0xcb => of_triples(&[Unorm8, Unorm16, Snorm8, Snorm16], code - 0xc0),
        0x51 | 0x52 | 0xa5..=0xa9 | 0xb1 => return Err(report::unsupported("packed YUV formats are")),
        _ => return Err(Error::INVALID_VALUE),
    };
    require(u32::from(format.channels) == channels).map(|()| format)
}

/// The format of linear memory, which is never compressed.
pub fn of_linear(code: u32, channels: u32) -> Result<Format> {
    let format = of_array(code, channels)?;
    require(!format.is_compressed()).map(|()| format)
}

/// A `CUresourceViewFormat`, which may leave the resource's own.
pub fn of_view(code: u32) -> Result<Option<Format>> {
    Ok(Some(match code {
        0 => return Ok(None),
        0x01..=0x18 => of_triples(&[U8, S8, U16, S16, U32, S32, F16, F32], code - 1),
        0x19 => Format::new(Bc1, 4),
        0x1a => Format::new(Bc2, 4),
        0x1b => Format::new(Bc3, 4),
        0x1c | 0x1d => Format::new(Bc4 { signed: code == 0x1d }, 1),
        0x1e | 0x1f => Format::new(Bc5 { signed: code == 0x1f }, 2),
        0x20 | 0x21 => Format::new(Bc6h { signed: code == 0x21 }, 3),
        0x22 => Format::new(Bc7, 4),
        _ => return Err(Error::INVALID_VALUE),
    }))
}

/// One plane of a YUV format.
#[derive(Clone, Copy)]
pub struct Plane {
    pub code: u32,
    pub channels: u32,
    /// How many of the whole array's texels one of its own stands for, across and down.
    pub step: [u64; 2],
}

/// The planes of a format that has several: luma, and then chroma in one plane or two.
pub fn planes(code: u32) -> Option<Vec<Plane>> {
    let (step, is_interleaved) = match code {
        0xb0 | 0x9f | 0xa1 | 0x53 | 0x54 => ([2, 2], true),
        0xa2..=0xa4 | 0x55 | 0x56 => ([2, 1], true),
        0xb4 | 0xb5 | 0x57 | 0x58 => ([1, 1], true),
        0x59 | 0x5a => ([2, 2], false),
        0x5b | 0x5c => ([2, 1], false),
        0xb2 | 0xb3 | 0x5d | 0x5e => ([1, 1], false),
        _ => return None,
    };
    let has_bytes = matches!(code, 0xb0 | 0xa2 | 0xb2 | 0xb4 | 0x53 | 0x55 | 0x57 | 0x59 | 0x5b | 0x5d);
    let luma =
        Plane { code: if has_bytes { UNSIGNED_INT8 } else { UNSIGNED_INT16 }, channels: 1, step: [1, 1] };
    let chroma = Plane { step, ..luma };
    Some(if is_interleaved {
        vec![luma, Plane { channels: 2, ..chroma }]
    } else {
        vec![luma, chroma, chroma]
    })
}
