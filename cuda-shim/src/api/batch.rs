//! Batches of copies, prefetches and discards. All of a batch is checked before any of it is done.

use std::sync::Arc;

use simcore::device::{Completion, Place, Shape, StreamKind};

use super::copy::{copy, queued};
use super::managed::prefetch_v2;
use crate::error::{Error, Result, require};
use crate::ffi::{In, Out};
use crate::handle::Handle;
use crate::state::copy::{End, buffers};
use crate::state::location::Location;
use crate::state::managed;
use crate::state::pointer::UNIFIED;
use crate::state::stream::{self, Stream};

/// The one `CUmemcpySrcAccessOrder` that reading the source in stream order does not satisfy.
const DURING_CALL: u32 = 2;

/// `CUmemcpyAttributes`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyAttributes {
    access_order: u32,
    _hints: [Location; 2],
    flags: u32,
}

pub(super) fn batch_stream(stream: Handle<Stream>, count: usize) -> Result<Arc<Stream>> {
    let stream = stream::resolve(stream)?;
    require(stream.kind() != StreamKind::Legacy && count > 0).map(|()| stream)
}

/// Returns a function that gives the value for each of `count` items. Each of the values applies from some index on.
///
/// # Safety
/// `values` and `firsts` must each be null or have `given` elements.
unsafe fn spread<T: Copy>(
    values: In<T>,
    firsts: In<usize>,
    given: usize,
    count: usize,
) -> Result<impl Fn(usize) -> Result<T>> {
    require((1..=count).contains(&given))?;
    // SAFETY: the caller promises `given` elements.
    let firsts = unsafe { firsts.slice(given) }?.to_vec();
    require(firsts[0] == 0 && firsts.is_sorted_by(|a, b| a < b) && firsts[given - 1] < count)?;
    // SAFETY: `firsts` starts with 0, so the position is below `given`.
    Ok(move |index| unsafe { values.at(firsts.partition_point(|&first| first <= index) - 1) })
}

pub(super) struct Item {
    target: End,
    source: End,
    shape: Option<Shape>,
    reads_during_call: bool,
}

impl Item {
    /// # Safety
    /// An end that is in no allocation must be host memory that is valid for the copy, for as long as
    /// the item or a copy that it queues exists.
    unsafe fn new(
        stream: &Stream,
        [target, source, bytes]: [u64; 3],
        attributes: CopyAttributes,
    ) -> Result<Self> {
        require(attributes.flags <= 1)?;
        let [target, source] = [target, source].map(|address| End(UNIFIED, Place::linear(address)));
        // SAFETY: the caller promises that the host memory is valid.
        unsafe { Self::between(stream, [target, source], Shape::new(bytes, 1, 1), attributes.access_order) }
    }

    /// # Safety
    /// An end that is in no allocation must be host memory that is valid for the copy, for as long as
    /// the item or a copy that it queues exists.
    pub(super) unsafe fn between(
        stream: &Stream,
        [target, source]: [End; 2],
        shape: Option<Shape>,
        order: u32,
    ) -> Result<Self> {
        require(matches!(order, 1..=3))?;
        shape
            // SAFETY: the caller promises that the host memory is valid.
            .map(|shape| unsafe { buffers(&stream.context.driver.memory, target, source, shape) })
            .transpose()?;
        Ok(Self { target, source, shape, reads_during_call: order == DURING_CALL })
    }

    pub(super) fn enqueue(&self, stream: &Stream, handle: Handle<Stream>) -> Result {
        match self.shape {
            Some(shape) if self.reads_during_call => {
                // A graph would read the source after the call.
                let queue = stream.direct()?;
                let (target, source) =
                    // SAFETY: `between` was promised that the host memory is valid.
                    unsafe { buffers(&stream.context.driver.memory, self.target, self.source, shape) }?;
                Ok(queue.copy(target, source.staged(), Completion::Asynchronous)?)
            }
            // SAFETY: `between` was promised that the host memory is valid.
            shape => unsafe { copy(self.target, self.source, shape, queued(handle)) },
        }
    }
}

pub unsafe fn one_copy(
    target: u64,
    source: u64,
    bytes: u64,
    attributes: In<CopyAttributes>,
    handle: Handle<Stream>,
) -> Result {
    let stream = stream::resolve(handle)?;
    // SAFETY: the manual requires host memory to be valid for the copy.
    unsafe { Item::new(&stream, [target, source, bytes], attributes.get()?) }?.enqueue(&stream, handle)
}

#[expect(clippy::too_many_arguments, reason = "the API's")]
pub unsafe fn copies_with_index(
    targets: In<u64>,
    sources: In<u64>,
    sizes: In<u64>,
    count: usize,
    attributes: In<CopyAttributes>,
    firsts: In<usize>,
    attribute_count: usize,
    failed: Out<usize>,
    handle: Handle<Stream>,
) -> Result {
    failed.set_optional(usize::MAX);
    let stream = batch_stream(handle, count)?;
    // SAFETY: the manual requires arrays as long as their counts, and host memory that is valid for the copies.
    let attributes = unsafe { spread(attributes, firsts, attribute_count, count) }?;
    let item =
        // SAFETY: the manual requires arrays as long as their counts, and host memory that is valid for the copies.
        |i| unsafe { Item::new(&stream, [targets.at(i)?, sources.at(i)?, sizes.at(i)?], attributes(i)?) };
    let items =
        (0..count).map(|i| item(i).inspect_err(|_| failed.set_optional(i))).collect::<Result<Vec<_>>>()?;
    items.iter().try_for_each(|item| item.enqueue(&stream, handle))
}

#[expect(clippy::too_many_arguments, reason = "the API's")]
pub unsafe fn copies(
    targets: In<u64>,
    sources: In<u64>,
    sizes: In<u64>,
    count: usize,
    attributes: In<CopyAttributes>,
    firsts: In<usize>,
    attribute_count: usize,
    stream: Handle<Stream>,
) -> Result {
    // SAFETY: the manual requires arrays as long as their counts, and host memory that is valid for the copies.
    unsafe {
        copies_with_index(
            targets,
            sources,
            sizes,
            count,
            attributes,
            firsts,
            attribute_count,
            Out::DECLINED,
            stream,
        )
    }
}

/// What was discarded reads as anything, and so may as well stay as it is.
pub unsafe fn discard(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    flags: u64,
    stream: Handle<Stream>,
) -> Result {
    batch_stream(stream, count)?;
    require(flags == 0)?;
    // SAFETY: the manual requires arrays as long as their counts.
    (0..count).try_for_each(|i| unsafe { managed::pages(addresses.at(i)?, sizes.at(i)?) }.map(drop))
}

#[expect(clippy::too_many_arguments, reason = "the API's")]
pub unsafe fn prefetch(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    locations: In<Location>,
    firsts: In<usize>,
    location_count: usize,
    flags: u64,
    stream: Handle<Stream>,
) -> Result {
    // SAFETY: the manual requires arrays as long as their counts.
    unsafe { discard(addresses, sizes, count, flags, stream) }?;
    // SAFETY: the manual requires arrays as long as their counts.
    let location = unsafe { spread(locations, firsts, location_count, count) }?;
    (0..count).try_for_each(|i| managed::checked(location(i)?).map(drop).or(Err(Error::INVALID_VALUE)))?;
    (0..count)
        // SAFETY: the manual requires arrays as long as their counts.
        .try_for_each(|i| unsafe { prefetch_v2(addresses.at(i)?, sizes.at(i)?, location(i)?, 0, stream) })
}
