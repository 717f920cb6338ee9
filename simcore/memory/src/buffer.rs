//! Describes one side of a copy or a fill: a box of bytes in up to three dimensions, checked against its allocation.

use std::sync::Arc;

use crate::{Access, Kind, Memory, MemoryError, Pin, Region, is_device_address};

/// The host maps nothing this low, so such a pointer is a null pointer plus an offset.
const LOWEST_HOST_ADDRESS: u64 = 4096;

/// The size of a box of bytes. None of its sides is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    width: u64,
    height: u64,
    depth: u64,
}

impl Shape {
    /// Returns `None` for an empty box, which needs no transfer.
    pub fn new(width: u64, height: u64, depth: u64) -> Option<Self> {
        (width > 0 && height > 0 && depth > 0).then_some(Self { width, height, depth })
    }

    pub fn sides(self) -> [u64; 3] {
        [self.width, self.height, self.depth]
    }

    pub fn bytes(self) -> u64 {
        self.width.saturating_mul(self.height).saturating_mul(self.depth)
    }

    fn rows(self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.depth).flat_map(move |z| (0..self.height).map(move |y| (y, z)))
    }
}

/// Where a box starts, and how far apart its rows and slices are.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub address: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Place {
    pub fn linear(address: u64) -> Self {
        Self { address, row_pitch: 0, slice_pitch: 0 }
    }

    /// Returns the distance from the box's first byte to just past its last.
    pub fn span(self, shape: Shape) -> Option<u64> {
        let slices = (shape.depth - 1).checked_mul(self.slice_pitch)?;
        (shape.height - 1).checked_mul(self.row_pitch)?.checked_add(slices)?.checked_add(shape.width)
    }
}

enum Storage {
    /// The buffer starts in this region.
    Region(Arc<Region>, Access),
    /// Ordinary host memory, which is valid only until the call returns.
    Pageable,
    Staged {
        _bytes: Vec<u8>,
        original: (u64, Option<Kind>),
    },
}

/// One side of a transfer, checked against its allocation.
pub struct Buffer {
    place: Place,
    shape: Shape,
    storage: Storage,
}

/// A buffer's bytes, for the length of one transfer.
struct Rows {
    first: *mut u8,
    place: Place,
    _pin: Option<Pin>,
}

impl Rows {
    fn row(&self, y: u64, z: u64) -> *mut u8 {
        self.first.wrapping_add((y * self.place.row_pitch + z * self.place.slice_pitch) as usize)
    }
}

impl Buffer {
    /// Describes a box that must lie inside one allocation, or in mappings that adjoin.
    pub fn allocated(memory: &Memory, place: Place, shape: Shape) -> Result<Self, MemoryError> {
        let span = place.span(shape).and_then(|span| memory.span(place.address, span));
        let (region, access) = span.ok_or(MemoryError::BadRange)?;
        Ok(Self { place, shape, storage: Storage::Region(region, access) })
    }

    /// Describes a box in an allocation, or else in ordinary host memory.
    ///
    /// # Safety
    /// Outside any allocation, the box must be valid host memory for as long as the buffer exists.
    pub unsafe fn anywhere(memory: &Memory, place: Place, shape: Shape) -> Result<Self, MemoryError> {
        if memory.find(place.address).is_some() {
            return Self::allocated(memory, place, shape);
        }
        let end = place.span(shape).and_then(|span| place.address.checked_add(span));
        if end.is_none_or(|end| end > i64::MAX as u64)
            || place.address < LOWEST_HOST_ADDRESS
            || is_device_address(place.address)
            // The driver takes the whole of a copy for pageable or for page-locked.
            || matches!(shape.sides(), [width, 1, 1] if memory.has_region_in(place.address..place.address + width))
        {
            return Err(MemoryError::BadRange);
        }
        Ok(Self { place, shape, storage: Storage::Pageable })
    }

    /// Returns the buffer, if it can be the target of a transfer.
    pub fn writable(self) -> Result<Self, MemoryError> {
        if self.is_writable() { Ok(self) } else { Err(MemoryError::BadRange) }
    }

    fn is_writable(&self) -> bool {
        !matches!(self.storage, Storage::Region(_, Access::Read))
    }

    pub fn is_pageable(&self) -> bool {
        matches!(self.storage, Storage::Pageable)
    }

    pub fn is_device_only(&self) -> bool {
        matches!(&self.storage, Storage::Region(region, _) if !region.is_host_visible())
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Returns the address that the program gave, and the kind of memory there unless that is pageable.
    pub fn origin(&self) -> (u64, Option<Kind>) {
        match &self.storage {
            Storage::Region(region, _) => (self.place.address, Some(region.kind())),
            Storage::Pageable => (self.place.address, None),
            Storage::Staged { original, .. } => *original,
        }
    }

    /// Returns where the host has the first byte. It stays there until the memory is freed or shared.
    pub fn host_address(&self) -> usize {
        self.rows().first.expose_provenance()
    }

    fn rows(&self) -> Rows {
        let (place, address) = (self.place, self.place.address);
        let pin = if let Storage::Region(region, _) = &self.storage {
            Some(Arc::clone(region).pin())
        } else {
            None
        };
        Rows {
            first: pin.as_ref().map_or(address as *mut u8, |pin| pin.backing_of(address)),
            place,
            _pin: pin,
        }
    }

    fn rows_to_overwrite(&self) -> Rows {
        assert!(self.is_writable());
        let (address, bytes) = (self.place.address, self.shape.bytes());
        if let Storage::Region(region, _) = &self.storage {
            let is_contiguous = self.place.span(self.shape) == Some(bytes);
            region.prepare(
                if is_contiguous { address..address + bytes } else { 0..0 },
                2 * bytes >= region.size(),
            );
        }
        self.rows()
    }

    /// Returns the region that the buffer starts in, the width of its rows and their addresses, or `None` for ordinary
    /// host memory.
    pub fn footprint(&self) -> Option<(&Arc<Region>, u64, impl Iterator<Item = u64>)> {
        let Storage::Region(region, _) = &self.storage else { return None };
        let Place { address, row_pitch, slice_pitch } = self.place;
        Some((
            region,
            self.shape.width,
            self.shape.rows().map(move |(y, z)| address + y * row_pitch + z * slice_pitch),
        ))
    }

    /// Returns a copy of what the buffer holds now.
    pub fn staged(&self) -> Self {
        let Shape { width, height, .. } = self.shape;
        let mut bytes = vec![0; self.shape.bytes() as usize];
        let staged = Self {
            place: Place {
                address: bytes.as_mut_ptr() as u64,
                row_pitch: width,
                slice_pitch: width * height,
            },
            shape: self.shape,
            storage: Storage::Staged { _bytes: bytes, original: self.origin() },
        };
        staged.copy_from(self);
        staged
    }

    pub fn copy_from(&self, source: &Self) {
        assert_eq!(self.shape, source.shape);
        let (from, to) = (source.rows(), self.rows_to_overwrite());
        for (y, z) in self.shape.rows() {
            // SAFETY: both buffers were checked to hold every row of this same shape.
            unsafe { to.row(y, z).copy_from(from.row(y, z), self.shape.width as usize) };
        }
    }

    pub fn fill<T: Copy>(&self, value: T) {
        let rows = self.rows_to_overwrite();
        for (y, z) in self.shape.rows() {
            let row = rows.row(y, z).cast::<T>();
            for index in 0..self.shape.width as usize / size_of::<T>() {
                // SAFETY: the buffer was checked to hold every row of its shape.
                unsafe { row.add(index).write_unaligned(value) };
            }
        }
    }
}
