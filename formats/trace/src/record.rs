//! The frame around each record, by which a file that is cut short is told from one that is damaged.

pub const MAGIC: &[u8; 8] = b"CUDASIMT";
/// The magic and the version.
pub const PREAMBLE_BYTES: u64 = 12;
/// What a record may hold, compressed or not.
pub const MOST_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u32)]
pub enum Kind {
    Event = 1,
    CompressedEvent = 2,
    /// A launch, its lowest and highest blocks here, and their compressed logs.
    Logs = 3,
    /// A number, and the compressed piece.
    Piece = 4,
}

pub struct Header {
    pub kind: Kind,
    pub bytes: u32,
    checksum: u32,
}

impl Header {
    pub const BYTES: usize = 16;

    /// Reads a header, or returns `None` if it is damaged.
    pub fn parse(header: &[u8; Self::BYTES]) -> Option<Self> {
        let [kind, bytes, checksum, own] =
            std::array::from_fn(|at| u32::from_le_bytes(header.as_chunks().0[at]));
        let is_sound = own == crc32fast::hash(&header[..12]) && u64::from(bytes) <= MOST_BYTES;
        Some(Self { kind: Kind::from_repr(kind).filter(|_| is_sound)?, bytes, checksum })
    }

    pub fn matches_checksum(&self, body: &[u8]) -> bool {
        self.checksum == crc32fast::hash(body)
    }
}

/// A whole record, whose body is some numbers and then `rest`.
pub fn frame(kind: Kind, numbers: &[u64], rest: &[u8]) -> Vec<u8> {
    let mut record = vec![0; Header::BYTES];
    record.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
    record.extend_from_slice(rest);
    let (header, body) = record.split_at_mut(Header::BYTES);
    let fields = [kind as u32, body.len().try_into().unwrap_or(u32::MAX), crc32fast::hash(body)];
    let fields = fields.map(u32::to_le_bytes);
    header[..12].copy_from_slice(fields.as_flattened());
    header[12..].copy_from_slice(&crc32fast::hash(fields.as_flattened()).to_le_bytes());
    record
}

/// The numbers at the start of a body, and the rest.
pub fn split<const N: usize>(body: &[u8]) -> Option<([u64; N], &[u8])> {
    let (numbers, rest) = body.split_at_checked(8 * N)?;
    Some((std::array::from_fn(|at| u64::from_le_bytes(numbers.as_chunks().0[at])), rest))
}
