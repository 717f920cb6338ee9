//! CUDA arrays and mipmapped arrays.

use std::sync::Arc;

use simcore::device::{Attribute, Place};
use simcore::memory::Kind;
use simcore::texture::{Geometry, View};

use super::format::{self, Plane};
use super::limits::{self, Uses};
use crate::driver::driver_with;
use crate::error::{Error, Result, require};
use crate::handle::{Handle, object};
use crate::state::context::Active;
use crate::state::memory;
use crate::{check, report};

const LAYERED: u32 = 0x01;
pub const SURFACE_LDST: u32 = 0x02;
const CUBEMAP: u32 = 0x04;
const TEXTURE_GATHER: u32 = 0x08;
const SPARSE: u32 = 0x40;
const DEFERRED_MAPPING: u32 = 0x80;
const ALL_FLAGS: u32 = 0x1ff;

/// `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor2D {
    pub width: u64,
    pub height: u64,
    pub format: u32,
    pub channels: u32,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor3D {
    /// A side that the array lacks is 0.
    pub size: [u64; 3],
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

impl Descriptor3D {
    fn geometry(&self) -> Option<Geometry> {
        let (layered, cube) = (self.flags & LAYERED != 0, self.flags & CUBEMAP != 0);
        let [width, height, depth] = self.size;
        let dimensions = match (height, depth) {
            _ if width == 0 || (layered || cube) && depth == 0 => return None,
            _ if cube => {
                (width == height && depth.is_multiple_of(6) && (layered || depth == 6)).then_some(2)?
            }
            (0, _) => (layered || depth == 0).then_some(1)?,
            _ if layered || depth == 0 => 2,
            _ => 3,
        };
        Some(Geometry { dimensions, layered, cube })
    }

    /// The descriptor of a mipmap level that has this extent.
    fn with_extent(self, extent: [u32; 3]) -> Self {
        Self { size: std::array::from_fn(|axis| self.size[axis].min(extent[axis].into())), ..self }
    }
}

/// An array's device memory, which is freed when this is dropped.
struct Storage {
    context: Arc<Active>,
    address: u64,
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.context.driver.memory.free(self.address);
    }
}

pub struct Array {
    pub context: Arc<Active>,
    pub descriptor: Descriptor3D,
    /// The layout of the texels, or `None` if the array has planes, which hold them.
    view: Option<View>,
    bytes: u64,
    /// The array's own memory, or `None` if the memory is another array's or is to be mapped later.
    storage: Option<Storage>,
    /// The array's planes, or the levels of a mipmap.
    parts: Vec<Handle<Array>>,
    /// Whether it is destroyed only with the array that it is a part of.
    is_part: bool,
}
object!(Array);

pub struct Mipmap(pub Array);
object!(Mipmap);

impl Array {
    pub fn new(context: &Arc<Active>, descriptor: Descriptor3D, levels: Option<u32>) -> Result<Self> {
        let has = |flag: u32| descriptor.flags & flag != 0;
        let geometry = descriptor.geometry().ok_or(Error::INVALID_VALUE)?;
        let extent = descriptor.size.map(|side| u32::try_from(side.max(1)).unwrap_or(u32::MAX));
        let uses = Uses { mipmap: levels.is_some(), gather: has(TEXTURE_GATHER), surface: has(SURFACE_LDST) };
        require(!has(!ALL_FLAGS) && limits::allow(&context.driver.profile, geometry, extent, uses))?;
        if has(SPARSE) {
            return Err(report::unsupported("sparse arrays are"));
        }
        let mut array = Self::empty(context, descriptor);
        if let Some(planes) = format::planes(descriptor.format) {
            require(geometry == Geometry::plain(2) && levels.is_none() && descriptor.channels == 3)?;
            let planes = planes.into_iter().map(|plane| array.plane(plane)).collect::<Result<Vec<_>>>()?;
            array.bytes = planes.iter().map(|plane| plane.bytes).sum();
            array.parts = planes.into_iter().map(Handle::new).collect();
            return Ok(array);
        }
        let format = format::of_array(descriptor.format, descriptor.channels)?;
        require(!format.is_compressed() || geometry.dimensions > 1 && !uses.surface)?;
        let (mut view, bytes) = View::array(format, geometry, extent, levels);
        if !has(DEFERRED_MAPPING) {
            let region = memory::new_region(context, bytes, Kind::Device)?;
            check::checker().inspect(|checker| checker.allocated(&region));
            view.address = region.start();
            array.storage = Some(Storage { context: Arc::clone(context), address: view.address });
        }
        if view.is_mipmap {
            array.parts =
                (0..view.levels.len()).map(|number| Handle::new(array.level(&view, number))).collect();
        }
        Ok(Self { view: Some(view), bytes, ..array })
    }

    fn empty(context: &Arc<Active>, descriptor: Descriptor3D) -> Self {
        let context = Arc::clone(context);
        Self { context, descriptor, view: None, bytes: 0, storage: None, parts: Vec::new(), is_part: false }
    }

    fn plane(&self, Plane { code, channels, step }: Plane) -> Result<Self> {
        let [width, height, _] = self.descriptor.size;
        let size = [width.div_ceil(step[0]), height.div_ceil(step[1]), 0];
        let descriptor = Descriptor3D { size, format: code, channels, ..self.descriptor };
        Ok(Self { is_part: true, ..Self::new(&self.context, descriptor, None)? })
    }

    fn level(&self, mipmap: &View, number: usize) -> Self {
        let level = mipmap.levels[number];
        let empty = Self::empty(&self.context, self.descriptor.with_extent(level.extent));
        Self { view: Some(mipmap.level(level)), is_part: true, ..empty }
    }

    /// The layout of the texels, if the array has memory for them.
    pub fn view(&self) -> Result<&View> {
        require(self.descriptor.flags & DEFERRED_MAPPING == 0)?;
        self.view
            .as_ref()
            .ok_or_else(|| report::unsupported("using a planar array without cuArrayGetPlane is"))
    }

    /// Where a box is, if it is inside the array and starts at an element. `x` counts bytes.
    pub fn place(&self, start: [u64; 3], size: [u64; 3]) -> Result<Place> {
        let view = self.view()?;
        let (level, [x, y, z]) = (&view.levels[0], start);
        let extent = view.byte_extent(level);
        require(
            (0..3).all(|axis| start[axis].checked_add(size[axis]).is_some_and(|end| end <= extent[axis])),
        )?;
        require(x.is_multiple_of(view.format.element_bytes().into()))?;
        let address = view.address + x + y * level.row_pitch + z * level.slice_pitch;
        Ok(Place { address, row_pitch: level.row_pitch, slice_pitch: level.slice_pitch })
    }

    /// Waits for the work that may use the array, and makes the handles of its parts stale.
    pub fn prepare_to_destroy(&self) -> Result {
        if self.is_part {
            return Err(Error::INVALID_HANDLE);
        }
        memory::await_users(&self.context)?;
        self.parts.iter().for_each(|part| _ = part.remove());
        Ok(())
    }

    pub fn part(&self, index: u32) -> Result<Handle<Array>> {
        self.parts.get(index as usize).copied().ok_or(Error::INVALID_VALUE)
    }

    pub fn requirements(&self, device: i32) -> Result<Requirements> {
        let alignment = driver_with(device)?.profile.limit(Attribute::TextureAlignment).max(1).into();
        require(self.descriptor.flags & DEFERRED_MAPPING != 0 && !self.is_part)?;
        Ok(Requirements { size: self.bytes.next_multiple_of(alignment), alignment, reserved: [0; 4] })
    }
}

/// `CUDA_ARRAY_MEMORY_REQUIREMENTS`.
#[repr(C)]
pub struct Requirements {
    size: u64,
    alignment: u64,
    reserved: [u32; 4],
}
