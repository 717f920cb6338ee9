//! Memory management: fills.

use simcore::device::Completion;

use crate::error::Result;
use crate::handle::Handle;
use crate::report;
use crate::state::fill::Fill;
use crate::state::graph::capture;
use crate::state::graph::operation::Operation;
use crate::state::stream::{self, Stream};
use crate::state::sync_memops;

fn submit(fill: Fill, stream: Handle<Stream>, completion: Completion) -> Result {
    let stream = stream::resolve(stream)?;
    let node = || fill.check().map(|()| Operation::Fill(fill));
    if fill.count == 0
        || fill.rows == 0
        || completion == Completion::Asynchronous && capture::capture(&stream, node)?
    {
        return Ok(());
    }
    let queue = stream.direct()?;
    fill.run(queue, completion)?;
    let waits = completion == Completion::Synchronous
        && sync_memops::always_synchronizes(&stream.context, &[fill.address]);
    if waits { report::synchronized(queue.synchronize()) } else { Ok(()) }
}

pub fn row<T: Into<u32>>(address: u64, value: T, count: u64) -> Result {
    plane(address, 0, value, count, 1)
}

pub fn row_async<T: Into<u32>>(address: u64, value: T, count: u64, stream: Handle<Stream>) -> Result {
    plane_async(address, 0, value, count, 1, stream)
}

pub fn plane<T: Into<u32>>(address: u64, row_pitch: u64, value: T, count: u64, rows: u64) -> Result {
    submit(Fill::new(address, row_pitch, value, count, rows), Handle::NULL, Completion::Synchronous)
}

pub fn plane_async<T: Into<u32>>(
    address: u64,
    row_pitch: u64,
    value: T,
    count: u64,
    rows: u64,
    stream: Handle<Stream>,
) -> Result {
    submit(Fill::new(address, row_pitch, value, count, rows), stream, Completion::Asynchronous)
}
