//! The fatbin container: a header and a run of entries, each possibly compressed.
//!
//! NVIDIA does not document the format. The offsets and flags are those seen in the output of nvcc 12.0 to 13.5.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Read;

use crate::{Arch, Error, MAX_ENTRY_BYTES, Variant, cubin, field, into_text, part};

pub(crate) const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
pub(crate) const HEADER_BYTES: usize = 16;
const ENTRY_HEADER_BYTES: usize = 64;

/// The kind of an entry that holds several, which `--concat` compresses as one.
const KIND_CONCATENATED: u16 = 0x100;

/// The best ratio that LZ4 can reach, since each byte of a match's length adds at most this many bytes.
const LZ4_BEST_RATIO: usize = 255;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

/// The code of one translation unit, for any number of architectures.
#[derive(Clone, Debug, Default)]
pub struct Fatbin<'a> {
    pub entries: Vec<Entry<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub kind: EntryKind,
    pub arch: Arch,
    /// The major and minor version, which for PTX is that of the ISA.
    pub version: (u16, u16),
    pub compression: Compression,
    /// The size of the contents in bytes, once decompressed.
    pub size: u64,
    stored: &'a [u8],
    /// The size of all that is stored, once decompressed, and where this entry starts in that.
    whole_size: u64,
    start: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Ptx,
    Cubin,
    LtoIr,
    Other(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Lz4,
    Zstd,
}

/// The size comes from the input, so a lack of memory must not abort the process.
fn room_for(size: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).or(Err(Error::TooLarge(size as u64)))?;
    Ok(bytes)
}

/// The lengths of the header and of the whole fatbin.
pub(crate) fn lengths(bytes: &[u8]) -> Result<(usize, usize), Error> {
    if !bytes.starts_with(&MAGIC) {
        return Err(Error::malformed("the data does not start as a fatbin does"));
    }
    let Some(((version, header), entries)) = field(bytes, 4).zip(field(bytes, 6)).zip(field(bytes, 8)) else {
        return Err(Error::malformed("the fatbin's header is cut short"));
    };
    let version = u16::from_le_bytes(version);
    if version != 1 {
        return Err(Error::malformed(format!(
            "the fatbin has version {version}, and only version 1 is known"
        )));
    }
    let header = usize::from(u16::from_le_bytes(header));
    match u64::from_le_bytes(entries).checked_add(header as u64).and_then(|total| isize::try_from(total).ok())
    {
        Some(total) if header >= HEADER_BYTES => Ok((header, total as usize)),
        _ => Err(Error::malformed("the fatbin's header states an impossible size")),
    }
}

/// The kind, architecture and version that an entry's header states.
fn describe(header: &[u8]) -> Option<(EntryKind, Arch, (u16, u16))> {
    let u16_at = |offset| field(header, offset).map(u16::from_le_bytes);
    let flags = u64::from_le_bytes(field(header, 40)?);
    let variant = match (flags & FLAG_FAMILY != 0, flags & FLAG_SPECIFIC != 0) {
        (_, true) => Variant::Specific,
        (true, _) => Variant::Family,
        _ => Variant::Baseline,
    };
    let kind = match u16_at(0)? {
        1 => EntryKind::Ptx,
        2 => EntryKind::Cubin,
        8 => EntryKind::LtoIr,
        other => EntryKind::Other(other),
    };
    let arch = Arch { capability: u32::from_le_bytes(field(header, 28)?), variant };
    Some((kind, arch, (u16_at(26)?, u16_at(24)?)))
}

/// A nested header does not state its length. It ends with the source's name or the options of ptxas, if it has them.
fn nested_header_length(header: &[u8]) -> Option<usize> {
    let u32_at = |offset| field(header, offset).map(|bytes| u32::from_le_bytes(bytes) as usize);
    // A string is given by its offset and length, and is followed by a NUL and by padding.
    let end_of_string = |at: usize| match (u32_at(at)?, u32_at(at + 4)?) {
        (0, _) => Some(0),
        (offset, length) => Some((offset + length + 1).next_multiple_of(8)),
    };
    let options = match u32_at(20)? {
        0 => 0,
        at => end_of_string(at)?.max(at + 8),
    };
    Some(ENTRY_HEADER_BYTES.max(end_of_string(32)?).max(options))
}

impl<'a> Fatbin<'a> {
    /// Reads the entries' headers of the fatbin at the start of `bytes`. Nothing is decompressed.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let (header, total) = lengths(bytes)?;
        let mut rest = bytes.get(header..total).ok_or_else(|| {
            Error::malformed(format!("the fatbin is cut short: it has {} of its {total} bytes", bytes.len()))
        })?;
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let number = entries.len();
            let misfit = || Error::malformed(format!("the sizes of the fatbin's entry {number} do not fit"));
            let (entry, header, after) = Entry::parse(rest).ok_or_else(misfit)?;
            if entry.kind == EntryKind::Other(KIND_CONCATENATED) {
                entries.extend(entry.members(&header[ENTRY_HEADER_BYTES..]).ok_or_else(misfit)?);
            } else {
                entries.push(entry);
            }
            rest = after;
        }
        Ok(Self { entries })
    }

    /// Presents a bare cubin as a fatbin of one entry.
    pub fn from_cubin(bytes: &'a [u8]) -> Result<Self, Error> {
        let entry = Entry {
            kind: EntryKind::Cubin,
            arch: cubin::Cubin::parse(bytes)?.arch(),
            version: (0, 0),
            compression: Compression::None,
            size: bytes.len() as u64,
            stored: bytes,
            whole_size: bytes.len() as u64,
            start: 0,
        };
        Ok(Self { entries: vec![entry] })
    }

    pub(crate) fn architectures(&self, kind: EntryKind) -> BTreeSet<Arch> {
        self.of_kind(kind).map(|entry| entry.arch).collect()
    }

    pub(crate) fn of_kind(&self, kind: EntryKind) -> impl Iterator<Item = &Entry<'a>> + Clone {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }
}

impl<'a> Entry<'a> {
    /// The entry at the start of `bytes`, its header, and what follows it.
    fn parse(bytes: &'a [u8]) -> Option<(Self, &'a [u8], &'a [u8])> {
        let u32_at = |offset| field(bytes, offset).map(u32::from_le_bytes);
        let u64_at = |offset| field(bytes, offset).map(u64::from_le_bytes);

        let header = u32_at(4).filter(|&header| header as usize >= ENTRY_HEADER_BYTES)?;
        let padded = part(bytes, header.into(), u64_at(8)?)?;
        let flags = u64_at(40)?;
        let has = |flag| flags & flag != 0;
        let compression = match (has(FLAG_LZ4), has(FLAG_ZSTD)) {
            (_, true) => Compression::Zstd,
            (true, _) => Compression::Lz4,
            _ => Compression::None,
        };
        let (stored, size) = match compression {
            Compression::None => (padded, padded.len() as u64),
            Compression::Lz4 | Compression::Zstd => (padded.get(..u32_at(16)? as usize)?, u64_at(56)?),
        };
        let (kind, arch, version) = describe(bytes)?;
        let entry = Self { kind, arch, version, compression, size, stored, whole_size: size, start: 0 };
        let (header, rest) = bytes.split_at(header as usize);
        Some((entry, header, &rest[padded.len()..]))
    }

    /// The entries that a concatenated one holds. Its table has their number, its own size, and their headers, each of
    /// which has the offset of its contents in place of its own size.
    fn members(&self, table: &[u8]) -> Option<Vec<Self>> {
        let [count, size] = [0, 4].map(|offset| field(table, offset).map(u32::from_le_bytes));
        let mut rest = table.get(8..size? as usize)?;
        let member = |_| {
            let (kind, arch, version) = describe(rest)?;
            let start = u64::from(u32::from_le_bytes(field(rest, 4)?));
            let size = u64::from_le_bytes(field(rest, 8)?);
            rest = rest.get(nested_header_length(rest)?..)?;
            let fits = start.checked_add(size)? <= self.whole_size;
            fits.then_some(Self { kind, arch, version, size, start, ..*self })
        };
        (0..count?).map(member).collect()
    }

    /// The contents as they are stored.
    pub fn stored(&self) -> &'a [u8] {
        self.stored
    }

    /// The same entry, stored in a copy of those bytes.
    pub fn stored_in<'b>(&self, stored: &'b [u8]) -> Entry<'b> {
        let Self { kind, arch, version, compression, size, start, whole_size, .. } = *self;
        Entry { kind, arch, version, compression, size, start, whole_size, stored }
    }

    /// The contents, decompressed. LTO IR has a further encoding, and gives an error.
    pub fn bytes(&self) -> Result<Cow<'a, [u8]>, Error> {
        if self.whole_size > MAX_ENTRY_BYTES as u64 {
            return Err(Error::TooLarge(self.whole_size));
        }
        let (size, own) = (self.whole_size as usize, self.start as usize..(self.start + self.size) as usize);
        let corrupt = |why: String| {
            Error::malformed(format!("the fatbin's entry for sm_{} is corrupt: {why}", self.arch))
        };
        let mut bytes = match self.compression {
            Compression::None => return Ok(Cow::Borrowed(&self.stored[own])),
            Compression::Lz4 if size / LZ4_BEST_RATIO > self.stored.len() => {
                return Err(corrupt(format!("{} bytes cannot hold the {size} stated", self.stored.len())));
            }
            Compression::Lz4 => {
                let mut bytes = room_for(size)?;
                bytes.resize(size, 0);
                let length = lz4_flex::decompress_into(self.stored, &mut bytes);
                bytes.truncate(length.map_err(|error| corrupt(error.to_string()))?);
                bytes
            }
            Compression::Zstd => {
                let mut bytes = room_for(size)?;
                zstd::bulk::Decompressor::new()
                    .and_then(|mut zstd| zstd.decompress_to_buffer(self.stored, &mut bytes))
                    .map_err(|error| corrupt(error.to_string()))?;
                bytes
            }
        };
        if bytes.len() != size {
            return Err(corrupt(format!("it holds {} bytes and states {size}", bytes.len())));
        }
        bytes.truncate(own.end);
        bytes.drain(..own.start);
        bytes.shrink_to_fit();
        Ok(Cow::Owned(bytes))
    }

    /// The contents of a PTX entry, without the NULs that end it. The string is the buffer decompressed into.
    pub fn text(&self) -> Result<String, Error> {
        let mut bytes = self.bytes()?.into_owned();
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        Ok(into_text(bytes))
    }

    /// Fills `buffer` with as much of the start of the contents as is cheap to get.
    pub(crate) fn peek(&self, buffer: &mut [u8]) {
        if self.start > 0 {
            return drop(self.bytes().map(|bytes| (&bytes[..]).read(buffer)));
        }
        // Each decoder writes in order and stops with an error where the buffer or the data ends. That is expected
        // here, and corruption is reported when the entry is read in full.
        match self.compression {
            Compression::None => drop({ self.stored }.read(buffer)),
            Compression::Lz4 => drop(lz4_flex::decompress_into(self.stored, buffer)),
            Compression::Zstd => {
                drop(zstd::Decoder::with_buffer(self.stored).and_then(|mut zstd| zstd.read_exact(buffer)));
            }
        }
    }
}
