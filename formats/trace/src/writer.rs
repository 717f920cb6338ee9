//! Writes one process's file. Each record goes out in one write as soon as it is known, so a kill loses only what was
//! still running.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Instant;

use parking_lot::Mutex;

use crate::event::{Data, Event, Time};
use crate::record::{self, Kind, MAGIC};
use crate::{Batch, VERSION};

/// A shorter event gains too little from compression.
const LEAST_COMPRESSED_BYTES: usize = 1024;
const LEVEL: i32 = 1;

pub struct Writer {
    pub process: u32,
    began: Instant,
    /// The open file, until the trace ends or a write fails.
    sink: Mutex<Option<Sink>>,
    /// The number of each piece, by its hash.
    pieces: Mutex<HashMap<u128, u32>>,
    on_failure: fn(&io::Error),
}

struct Sink {
    file: File,
    /// The bytes that may still be written under `ulimit -f`. A write past it would raise a signal in the program.
    room: u64,
}

impl Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(ErrorKind::FileTooLarge)?;
        self.file.write_all(bytes)
    }
}

impl Writer {
    /// Adds a file to the folder. `on_failure` is told of the first write that fails, which ends the trace.
    pub fn create(folder: &Path, on_failure: fn(&io::Error)) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let mut process = crate::processes(folder)?.last().map_or(0, |last| last.saturating_add(1));
        let file = loop {
            match File::create_new(crate::path_of(folder, process)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists && process < u32::MAX => process += 1,
                created => break created?,
            }
        };
        let room = rustix::process::getrlimit(rustix::process::Resource::Fsize).current.unwrap_or(u64::MAX);
        let sink = Mutex::new(Some(Sink { file, room }));
        let writer = Self { process, began: Instant::now(), sink, pieces: Mutex::default(), on_failure };
        writer.write(Ok([&MAGIC[..], &VERSION.to_le_bytes()].concat()));
        Ok(writer)
    }

    pub fn time(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.began).as_nanos() as Time
    }

    pub fn now(&self) -> Time {
        self.time(Instant::now())
    }

    pub fn is_open(&self) -> bool {
        self.sink.lock().is_some()
    }

    fn write(&self, record: io::Result<Vec<u8>>) {
        let mut sink = self.sink.lock();
        if let Some(Err(error)) = sink.as_mut().map(|sink| sink.write(&record?)) {
            *sink = None;
            drop(sink);
            (self.on_failure)(&error);
        }
    }

    fn write_compressed(&self, kind: Kind, numbers: &[u64], bytes: &[u8]) {
        if bytes.len() as u64 > record::MOST_BYTES / 2 {
            self.write(Err(io::Error::other("one record would have over 512 MiB")));
        } else if self.is_open() {
            self.write(zstd::bulk::compress(bytes, LEVEL).map(|rest| record::frame(kind, numbers, &rest)));
        }
    }

    fn json(event: &Event) -> Vec<u8> {
        serde_json::to_vec(event).expect("an event has no map, and so is valid JSON")
    }

    pub fn event(&self, event: &Event) {
        match Self::json(event) {
            json if json.len() < LEAST_COMPRESSED_BYTES => {
                self.write(Ok(record::frame(Kind::Event, &[], &json)))
            }
            json => self.write_compressed(Kind::CompressedEvent, &[], &json),
        }
    }

    /// Writes a batch of a launch's logs as one record, and empties the batch.
    pub fn logs(&self, launch: u64, batch: &mut Batch) {
        batch.take(|[lowest, highest], bytes| {
            self.write_compressed(Kind::Logs, &[launch, lowest, highest], bytes)
        });
    }

    /// Keeps `bytes` bytes, which `read` gives from an offset on.
    pub fn data(&self, bytes: u64, mut read: impl FnMut(u64, &mut [u8])) -> Data {
        let mut buffer = vec![0; bytes.min(Data::PIECE_BYTES) as usize];
        let pieces = (0..bytes).step_by(Data::PIECE_BYTES as usize).map(|offset| {
            let piece = &mut buffer[..(bytes - offset).min(Data::PIECE_BYTES) as usize];
            read(offset, piece);
            (piece.iter().fold(0, |any, &byte| any | byte) != 0).then(|| self.piece(piece))
        });
        Data { bytes, pieces: pieces.collect() }
    }

    pub fn text(&self, text: &[u8]) -> Data {
        self.data(text.len() as u64, |offset, piece| {
            piece.copy_from_slice(&text[offset as usize..][..piece.len()])
        })
    }

    fn piece(&self, piece: &[u8]) -> u32 {
        let hash = xxhash_rust::xxh3::xxh3_128(piece);
        // It is held while the piece is written, so that nothing names one that is not in the file yet.
        let mut pieces = self.pieces.lock();
        let number = pieces.len() as u32;
        *pieces.entry(hash).or_insert_with(|| {
            self.write_compressed(Kind::Piece, &[number.into()], piece);
            number
        })
    }

    /// Marks the file as whole. Nothing is written after this.
    pub fn end(&self) {
        let sink = self.sink.lock().take();
        let record = record::frame(Kind::Event, &[], &Self::json(&Event::End));
        if let Some(Err(error)) = sink.map(|mut sink| sink.write(&record)) {
            (self.on_failure)(&error);
        }
    }
}
