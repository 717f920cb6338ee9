//! Batches of copies, prefetches and discards. All of a batch is checked before any of it is done.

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
use simcore::device::{Completion, Place, Shape, StreamKind};
use std::sync::Arc;

/// Of the three `CUmemcpySrcAccessOrder`s, the one that reading the source in stream order does not satisfy.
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

/// A value for each of `count` items, from values that each apply from some index on.
fn spread<T: Copy>(
    values: In<T>,
    firsts: In<usize>,
    given: usize,
    count: usize,
) -> Result<impl Fn(usize) -> Result<T>> {
    require((1..=count).contains(&given))?;
    let firsts = firsts.slice(given)?.to_vec();
    require(firsts[0] == 0 && firsts.is_sorted_by(|a, b| a < b) && firsts[given - 1] < count)?;
    Ok(move |index| values.at(firsts.partition_point(|&first| first <= index) - 1))
}

pub(super) struct Item {
    target: End,
    source: End,
    shape: Option<Shape>,
    reads_during_call: bool,
}

impl Item {
    fn new(stream: &Stream, [target, source, bytes]: [u64; 3], attributes: CopyAttributes) -> Result<Self> {
        require(attributes.flags <= 1)?;
        let [target, source] = [target, source].map(|address| End(UNIFIED, Place::linear(address)));
        Self::between(stream, [target, source], Shape::new(bytes, 1, 1), attributes.access_order)
    }

    pub(super) fn between(
        stream: &Stream,
        [target, source]: [End; 2],
        shape: Option<Shape>,
        order: u32,
    ) -> Result<Self> {
        require(matches!(order, 1..=3))?;
        shape.map(|shape| buffers(&stream.context.driver.memory, target, source, shape)).transpose()?;
        Ok(Self { target, source, shape, reads_during_call: order == DURING_CALL })
    }

    pub(super) fn enqueue(&self, stream: &Stream, handle: Handle<Stream>) -> Result {
        match self.shape {
            Some(shape) if self.reads_during_call => {
                // A graph would read the source after the call.
                let queue = stream.direct()?;
                let (target, source) =
                    buffers(&stream.context.driver.memory, self.target, self.source, shape)?;
                Ok(queue.copy(target, source.staged(), Completion::Asynchronous)?)
            }
            shape => copy(self.target, self.source, shape, queued(handle)),
        }
    }
}

pub fn one_copy(
    target: u64,
    source: u64,
    bytes: u64,
    attributes: In<CopyAttributes>,
    handle: Handle<Stream>,
) -> Result {
    let stream = stream::resolve(handle)?;
    Item::new(&stream, [target, source, bytes], attributes.get()?)?.enqueue(&stream, handle)
}

#[expect(clippy::too_many_arguments, reason = "the API's")]
pub fn copies_with_index(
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
    let attributes = spread(attributes, firsts, attribute_count, count)?;
    let item = |i| Item::new(&stream, [targets.at(i)?, sources.at(i)?, sizes.at(i)?], attributes(i)?);
    let items =
        (0..count).map(|i| item(i).inspect_err(|_| failed.set_optional(i))).collect::<Result<Vec<_>>>()?;
    items.iter().try_for_each(|item| item.enqueue(&stream, handle))
}

#[expect(clippy::too_many_arguments, reason = "the API's")]
pub fn copies(
    targets: In<u64>,
    sources: In<u64>,
    sizes: In<u64>,
    count: usize,
    attributes: In<CopyAttributes>,
    firsts: In<usize>,
    attribute_count: usize,
    stream: Handle<Stream>,
) -> Result {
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

/// What was discarded reads as anything, and so may as well stay as it is.
pub fn discard(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    flags: u64,
    stream: Handle<Stream>,
) -> Result {
    batch_stream(stream, count)?;
    require(flags == 0)?;
    (0..count).try_for_each(|i| managed::pages(addresses.at(i)?, sizes.at(i)?).map(drop))
}

#[expect(clippy::too_many_arguments, reason = "the API's")]
pub fn prefetch(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    locations: In<Location>,
    firsts: In<usize>,
    location_count: usize,
    flags: u64,
    stream: Handle<Stream>,
) -> Result {
    discard(addresses, sizes, count, flags, stream)?;
    let location = spread(locations, firsts, location_count, count)?;
    (0..count).try_for_each(|i| managed::checked(location(i)?).map(drop).or(Err(Error::INVALID_VALUE)))?;
    (0..count).try_for_each(|i| prefetch_v2(addresses.at(i)?, sizes.at(i)?, location(i)?, 0, stream))
}
