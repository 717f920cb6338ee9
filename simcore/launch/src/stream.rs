//! Describes the stream that work is queued in, as far as the order of work depends on it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// A context's default stream. It and the context's blocking streams wait for each other.
    Legacy,
    /// An ordinary or per-thread stream.
    Blocking,
    NonBlocking,
    /// The stream holds parts of another stream's work. Adding to it never blocks, so a worker may do so.
    Internal,
}

/// A stream, as the checks and the trace know it.
#[derive(Clone, Copy)]
pub struct StreamInfo {
    pub id: u64,
    pub kind: StreamKind,
    pub context: usize,
    pub device: u32,
}
