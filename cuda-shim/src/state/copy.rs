//! Descriptions of copies, and the buffers that they read and write.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use simcore::device::{self as sim, Attribute, Buffer, Completion, Place, Shape};
use simcore::memory::{Memory, is_device_address};

use super::context::Context;
use super::pointer::{ARRAY, DEVICE, HOST, Ownership, UNIFIED};
use super::texture::array::Array;
use crate::check;
use crate::driver::driver;
use crate::error::{Error, Result, require};
use crate::handle::Handle;

/// One end of a copy, with its `CUmemorytype`.
#[derive(Clone, Copy)]
pub struct End(pub u32, pub Place);

impl End {
    /// A box in an array. It is measured in bytes across, and then in rows and slices.
    pub fn in_array(array: Handle<Array>, start: [u64; 3], size: [u64; 3]) -> Result<Self> {
        Ok(Self(DEVICE, array.value()?.place(start, size)?))
    }

    /// # Safety
    /// An end that is in no allocation must be valid host memory for as long as the buffer exists.
    unsafe fn buffer(self, memory: &Memory, shape: Shape, is_target: bool) -> Result<Buffer> {
        let buffer = match self {
            Self(DEVICE, place) => Buffer::allocated(memory, place, shape),
            // SAFETY: the caller promises that the host memory is valid.
            Self(HOST | UNIFIED, place) => unsafe { Buffer::anywhere(memory, place, shape) },
            _ => return Err(Error::INVALID_VALUE),
        };
        let (buffer, side) = match is_target {
            true => (buffer.and_then(Buffer::writable), "a copy's write"),
            false => (buffer, "a copy's read"),
        };
        Ok(buffer.inspect_err(|_| check::bad_transfer(side, self.1, shape))?)
    }
}

/// The buffers of the target and of the source.
///
/// # Safety
/// An end that is in no allocation must be valid host memory for as long as the buffers exist.
pub unsafe fn buffers(memory: &Memory, target: End, source: End, shape: Shape) -> Result<(Buffer, Buffer)> {
    // SAFETY: the caller promises that the host memory is valid.
    let buffers = unsafe { (target.buffer(memory, shape, true)?, source.buffer(memory, shape, false)?) };
    let [width, rows, slices] = shape.sides();
    // A copy onto itself changes nothing.
    if rows == 1 && slices == 1 && (1..width).contains(&target.1.address.abs_diff(source.1.address)) {
        check::overlapping_copy(target.1.address);
    }
    Ok(buffers)
}

/// The source or the target of a `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Side2D {
    x: u64,
    y: u64,
    memory_type: u32,
    host: u64,
    device: u64,
    array: Handle<Array>,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy2D {
    source: Side2D,
    target: Side2D,
    width: u64,
    height: u64,
}

/// The source or the target of a `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Side3D {
    x: u64,
    y: u64,
    z: u64,
    level: u64,
    memory_type: u32,
    host: u64,
    device: u64,
    array: Handle<Array>,
    /// The context of this side, which only `CUDA_MEMCPY3D_PEER` has.
    pub context: Handle<Context>,
    pitch: u64,
    height: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3D {
    pub source: Side3D,
    pub target: Side3D,
    width: u64,
    height: u64,
    depth: u64,
}

impl From<Copy2D> for Copy3D {
    fn from(Copy2D { source, target, width, height }: Copy2D) -> Self {
        let deepen = |Side2D { x, y, memory_type, host, device, array, pitch }| {
            let context = Handle::NULL;
            Side3D { x, y, z: 0, level: 0, memory_type, host, device, array, context, pitch, height: 0 }
        };
        Self { source: deepen(source), target: deepen(target), width, height, depth: 1 }
    }
}

impl Side3D {
    fn end(&self, copy: &Copy3D, max_pitch: u64) -> Result<End> {
        if self.memory_type != ARRAY {
            return self.pitched_end(copy, max_pitch).ok_or(Error::INVALID_VALUE);
        }
        require(self.level == 0)?;
        End::in_array(self.array, [self.x, self.y, self.z], [copy.width, copy.height, copy.depth])
    }

    /// A pitch or height of 0 is unspecified, and means that the box is packed.
    fn pitched_end(&self, copy: &Copy3D, max_pitch: u64) -> Option<End> {
        let (right, bottom) = (self.x.checked_add(copy.width)?, self.y.checked_add(copy.height)?);
        let row_pitch = if self.pitch == 0 { right } else { self.pitch };
        let rows = if self.height == 0 { bottom } else { self.height };
        let has_rows = copy.height > 1 || copy.depth > 1;
        if has_rows && !(right..=max_pitch).contains(&row_pitch) || copy.depth > 1 && rows < bottom {
            return None;
        }
        let slice_pitch = row_pitch.checked_mul(rows)?;
        let base = if self.memory_type == HOST { self.host } else { self.device };
        let offset = self.z.checked_mul(slice_pitch)?.checked_add(self.y.checked_mul(row_pitch)?)?;
        let address = base.checked_add(offset)?.checked_add(self.x)?;
        Some(End(self.memory_type, Place { address, row_pitch, slice_pitch }))
    }
}

impl Copy3D {
    pub fn between(target: End, source: End, shape: Shape) -> Self {
        let side = |End(memory_type, Place { address, row_pitch: pitch, slice_pitch })| {
            let (host, device) = if memory_type == HOST { (address, 0) } else { (0, address) };
            let (array, context, height) =
                (Handle::NULL, Handle::NULL, slice_pitch.checked_div(pitch).unwrap_or(0));
            Side3D { x: 0, y: 0, z: 0, level: 0, memory_type, host, device, array, context, pitch, height }
        };
        let [width, height, depth] = shape.sides();
        Self { source: side(source), target: side(target), width, height, depth }
    }

    /// The target, the source, and the shape unless it is empty.
    pub fn ends(&self) -> Result<(End, End, Option<Shape>)> {
        let max_pitch = driver()?.profile.limit(Attribute::MaxPitch).into();
        let shape = Shape::new(self.width, self.height, self.depth);
        Ok((self.target.end(self, max_pitch)?, self.source.end(self, max_pitch)?, shape))
    }

    pub fn is_linear(&self) -> bool {
        self.height <= 1 && self.depth <= 1
    }

    pub fn ownerships(&self) -> Vec<Ownership> {
        self.ends().map_or(Vec::new(), |(target, source, _)| {
            [target, source].map(|end| Ownership::of(end.1.address)).into()
        })
    }

    /// Whether the device could make it without the host's help: it involves no array and no pageable memory.
    pub fn is_for_device(&self) -> bool {
        let is_known = |End(_, place)| {
            is_device_address(place.address)
                || driver().is_ok_and(|driver| driver.memory.find(place.address).is_some())
        };
        self.source.memory_type != ARRAY
            && self.target.memory_type != ARRAY
            && self.ends().is_ok_and(|(target, source, _)| is_known(target) && is_known(source))
    }

    /// Whether an executable graph's copy can be updated to `other`. A copy of several dimensions cannot change its
    /// shape.
    pub fn can_become(&self, other: &Self) -> bool {
        let rigid = |copy: &Self| {
            let shape = (!copy.is_linear()).then_some([copy.width, copy.height, copy.depth]);
            (shape, [copy.source, copy.target].map(|side| side.memory_type == ARRAY))
        };
        rigid(self) == rigid(other)
    }
}

impl fmt::Display for Copy3D {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{} bytes", self.width, self.height, self.depth)?;
        self.ends().map_or(Ok(()), |(target, source, _)| {
            write!(f, " from {:#x} to {:#x}", source.1.address, target.1.address)
        })
    }
}

/// The copy that a node of a graph makes.
#[derive(Clone)]
pub struct CopyNode(Box<Copy3D>);

impl CopyNode {
    /// # Safety
    /// An end that is in no allocation must be valid host memory whenever this node or a clone is checked or runs.
    pub unsafe fn new(copy: Copy3D) -> Self {
        Self(Box::new(copy))
    }

    fn buffers(&self) -> Result<(Buffer, Buffer)> {
        let ((target, source, shape), memory) = (self.ends()?, &driver()?.memory);
        let shape = shape.ok_or(Error::INVALID_VALUE)?;
        // SAFETY: `new` was promised that the host memory is valid now.
        unsafe { buffers(memory, target, source, shape) }
    }

    pub fn checked(self) -> Result<Self> {
        self.buffers().map(|_| self)
    }

    pub fn enqueue(&self, stream: &Arc<sim::Stream>) -> Result {
        let (target, source) = self.buffers()?;
        Ok(stream.copy(target, source, Completion::Deferred)?)
    }
}

impl Deref for CopyNode {
    type Target = Copy3D;

    fn deref(&self) -> &Copy3D {
        &self.0
    }
}
