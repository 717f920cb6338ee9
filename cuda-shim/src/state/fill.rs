//! Descriptions of fills (`cuMemset`), and the buffers that they write.

use std::fmt;
use std::sync::Arc;

use simcore::device::{self as sim, Buffer, Completion, Place, Shape};

use super::pointer::Ownership;
use crate::check;
use crate::driver::driver;
use crate::error::{Error, Result, require};

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fill {
    pub address: u64,
    row_pitch: u64,
    value: u32,
    element_bytes: u32,
    /// The number of elements in each row.
    pub count: u64,
    pub rows: u64,
}

impl Fill {
    pub fn new<T: Into<u32>>(address: u64, row_pitch: u64, value: T, count: u64, rows: u64) -> Self {
        Self { address, row_pitch, value: value.into(), element_bytes: size_of::<T>() as u32, count, rows }
    }

    fn buffer(&self) -> Result<Buffer> {
        let Self { address, row_pitch, count, rows, .. } = *self;
        let size = u64::from(self.element_bytes);
        let width = count.checked_mul(size).ok_or(Error::INVALID_VALUE)?;
        let shape = Shape::new(width, rows, 1).ok_or(Error::INVALID_VALUE)?;
        require(matches!(size, 1 | 2 | 4) && address.is_multiple_of(size))?;
        require(rows == 1 || row_pitch >= width && row_pitch.is_multiple_of(size))?;
        let place = Place { address, row_pitch, slice_pitch: 0 };
        let buffer = Buffer::allocated(&driver()?.memory, place, shape).and_then(Buffer::writable);
        Ok(buffer.inspect_err(|_| check::bad_transfer("a fill", place, shape))?)
    }

    pub fn check(&self) -> Result {
        self.buffer().map(drop)
    }

    pub fn run(&self, stream: &Arc<sim::Stream>, completion: Completion) -> Result {
        let buffer = self.buffer()?;
        Ok(match self.element_bytes {
            1 => stream.fill(buffer, self.value as u8, completion),
            2 => stream.fill(buffer, self.value as u16, completion),
            _ => stream.fill(buffer, self.value, completion),
        }?)
    }

    /// Queues the fill as a node of a graph.
    pub fn enqueue(&self, stream: &Arc<sim::Stream>) -> Result {
        self.run(stream, Completion::Deferred)
    }

    pub fn ownership(&self) -> Ownership {
        Ownership::of(self.address)
    }

    /// Whether an executable graph's fill can be updated to `other`. A fill of several rows cannot change its shape.
    pub fn can_become(&self, other: &Self) -> bool {
        let rigid = |fill: &Self| {
            (fill.rows > 1).then_some((fill.row_pitch, fill.element_bytes, fill.count, fill.rows))
        };
        rigid(self) == rigid(other)
    }
}

impl fmt::Display for Fill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, value, element_bytes, count, rows, .. } = self;
        write!(f, "{count}x{rows} elements of {element_bytes} bytes at {address:#x} to {value:#x}")
    }
}
