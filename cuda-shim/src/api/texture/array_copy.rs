//! Memory management: the copies of one-dimensional arrays, and those that count in an array's elements. The other
//! copies of boxes are in `api::copy`.

use simcore::device::{Place, Shape};
use simcore::texture::{Encoding, Format};

use crate::api::batch::{Item, batch_stream};
use crate::api::copy::{NOW, Order, copy, queued};
use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::copy::End;
use crate::state::pointer::{DEVICE, HOST, UNIFIED};
use crate::state::stream::{self, Stream};
use crate::state::texture::array::Array;

fn row(array: Handle<Array>, offset: u64, bytes: u64) -> Result<End> {
    End::in_array(array, [offset, 0, 0], [bytes, 1, 1])
}

/// # Safety
/// The end that is not an array must be an allocation, or host memory that is valid for the copy.
unsafe fn write(
    array: Handle<Array>,
    offset: u64,
    (ty, source): (u32, u64),
    bytes: u64,
    order: Order,
) -> Result {
    // SAFETY: the caller promises that the host memory is valid.
    unsafe {
        copy(row(array, offset, bytes)?, End(ty, Place::linear(source)), Shape::new(bytes, 1, 1), order)
    }
}

/// # Safety
/// The end that is not an array must be an allocation, or host memory that is valid for the copy.
unsafe fn read(
    (ty, target): (u32, u64),
    array: Handle<Array>,
    offset: u64,
    bytes: u64,
    order: Order,
) -> Result {
    // SAFETY: the caller promises that the host memory is valid.
    unsafe {
        copy(End(ty, Place::linear(target)), row(array, offset, bytes)?, Shape::new(bytes, 1, 1), order)
    }
}

pub unsafe fn from_host(array: Handle<Array>, offset: u64, source: u64, bytes: u64) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { write(array, offset, (HOST, source), bytes, NOW) }
}

pub unsafe fn from_host_async(
    array: Handle<Array>,
    offset: u64,
    source: u64,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { write(array, offset, (HOST, source), bytes, queued(stream)) }
}

pub fn from_device(array: Handle<Array>, offset: u64, source: u64, bytes: u64) -> Result {
    // SAFETY: both ends are in device memory, which is checked.
    unsafe { write(array, offset, (DEVICE, source), bytes, NOW) }
}

pub unsafe fn to_host(target: u64, array: Handle<Array>, offset: u64, bytes: u64) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { read((HOST, target), array, offset, bytes, NOW) }
}

pub unsafe fn to_host_async(
    target: u64,
    array: Handle<Array>,
    offset: u64,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { read((HOST, target), array, offset, bytes, queued(stream)) }
}

pub fn to_device(target: u64, array: Handle<Array>, offset: u64, bytes: u64) -> Result {
    // SAFETY: both ends are in device memory, which is checked.
    unsafe { read((DEVICE, target), array, offset, bytes, NOW) }
}

fn format_of(array: Handle<Array>) -> Result<Format> {
    Ok(array.value()?.view()?.format)
}

pub fn between(target: Handle<Array>, to: u64, source: Handle<Array>, from: u64, bytes: u64) -> Result {
    let element = format_of(target)?.element_bytes();
    require(format_of(source)?.element_bytes() == element && bytes.is_multiple_of(element.into()))?;
    // SAFETY: both ends are in device memory, which is checked.
    unsafe { copy(row(target, to, bytes)?, row(source, from, bytes)?, Shape::new(bytes, 1, 1), NOW) }
}

/// `CUmemcpy3DOperand`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operand {
    ty: u32,
    /// A pointer or an array.
    base: u64,
    /// A pointer's row length, layer height and location hint, or the start of the box in an array.
    rest: [u64; 3],
}

impl Operand {
    const POINTER: u32 = 1;
    const ARRAY: u32 = 2;

    fn format(&self) -> Result<Option<Format>> {
        require(matches!(self.ty, Self::POINTER | Self::ARRAY))?;
        (self.ty == Self::ARRAY).then(|| format_of(Handle::from_bits(self.base))).transpose()
    }

    fn end(&self, extent: [u64; 3], format: Format) -> Result<End> {
        if self.ty == Self::ARRAY {
            require(self.rest[..2].iter().all(|start| start.is_multiple_of(format.block_side().into())))?;
            return End::in_array(
                Handle::from_bits(self.base),
                in_bytes(self.rest, format),
                in_bytes(extent, format),
            );
        }
        let [width, height] =
            [0, 1].map(|axis| if self.rest[axis] == 0 { extent[axis] } else { self.rest[axis] });
        require(width >= extent[0] && height >= extent[1])?;
        let [row_pitch, rows, _] = in_bytes([width, height, 0], format);
        Ok(End(UNIFIED, Place { address: self.base, row_pitch, slice_pitch: row_pitch.saturating_mul(rows) }))
    }
}

/// Converts an extent in texels to bytes across, rows of elements, and slices.
fn in_bytes([x, y, z]: [u64; 3], format: Format) -> [u64; 3] {
    let side = format.block_side().into();
    [x.div_ceil(side).saturating_mul(format.element_bytes().into()), y.div_ceil(side), z]
}

/// `CUDA_MEMCPY3D_BATCH_OP`. Its flags and its order of access are hints.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct BoxCopy {
    source: Operand,
    target: Operand,
    extent: [u64; 3],
    access_order: u32,
    _flags: u32,
}

impl BoxCopy {
    /// # Safety
    /// The end that is not an array must be an allocation, or host memory that is valid for the copy.
    unsafe fn item(&self, stream: &Stream) -> Result<Item> {
        let (source, target) = (self.source.format()?, self.target.format()?);
        let format = source.or(target).unwrap_or(Format::new(Encoding::U8, 1));
        require(target.is_none_or(|target| target.element_bytes() == format.element_bytes()))?;

        let [width, height, depth] = in_bytes(self.extent, format);
        let shape = Shape::new(width, height, depth).ok_or(Error::INVALID_VALUE)?;
        let ends = [self.target.end(self.extent, format)?, self.source.end(self.extent, format)?];
        // SAFETY: the caller promises that the host memory is valid.
        unsafe { Item::between(stream, ends, Some(shape), self.access_order) }
    }
}

pub unsafe fn batch_with_index(
    count: usize,
    copies: In<BoxCopy>,
    failed: Out<usize>,
    flags: u64,
    stream: Handle<Stream>,
) -> Result {
    driver()?;
    failed.set_optional(usize::MAX);
    require(flags == 0)?;
    let queue = batch_stream(stream, count)?;
    // SAFETY: the manual requires `count` copies, and host memory that is valid for them.
    let item = |index| unsafe { copies.at(index)?.item(&queue) }.inspect_err(|_| failed.set_optional(index));
    (0..count).map(item).collect::<Result<Vec<_>>>()?.iter().try_for_each(|item| item.enqueue(&queue, stream))
}

pub unsafe fn batch(count: usize, copies: In<BoxCopy>, flags: u64, stream: Handle<Stream>) -> Result {
    // SAFETY: the manual requires `count` copies, and host memory that is valid for them.
    unsafe { batch_with_index(count, copies, Out::DECLINED, flags, stream) }
}

pub unsafe fn one_box(copy: In<BoxCopy>, flags: u64, stream: Handle<Stream>) -> Result {
    let queue = stream::resolve(stream)?;
    require(flags == 0)?;
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { copy.get()?.item(&queue) }?.enqueue(&queue, stream)
}
