//! Tells the kinds of image apart, and measures one that is known only by its address.

use goblin::elf::header::{ELFCLASS64, ELFDATA2LSB, ELFMAG, EM_CUDA};
use goblin::elf::section_header::SHT_NOBITS;
use goblin::elf64::header::SIZEOF_EHDR;
use goblin::elf64::section_header::SIZEOF_SHDR;

use crate::{Error, Fatbin, Module, container, field, host, tile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    /// Anything with no known magic number. Whether it really is PTX is for a parser to say.
    Ptx,
    Fatbin,
    /// A [`Wrapper`], which makes sense only inside a running program.
    Wrapper,
    Cubin,
    /// A program, shared library or object file for the CPU.
    HostElf,
    /// A static library.
    Archive,
    TileIr,
}

/// What the CUDA runtime hands to the driver in place of a fatbin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wrapper {
    /// The address of a fatbin.
    pub fatbin: u64,
    /// The address of a null-terminated array of pointers to the units' fatbins, if the module comes from a device
    /// link.
    pub units: Option<u64>,
}

impl Wrapper {
    pub const BYTES: usize = 24;
    pub(crate) const MAGIC: [u8; 4] = 0x4662_43B1_u32.to_le_bytes();
    /// The version that a device link writes.
    pub(crate) const LINKED: u32 = 2;

    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let fields = field(bytes, 4).zip(field(bytes, 8)).zip(field(bytes, 16));
        let Some(((version, fatbin), extra)) = fields.filter(|_| bytes.starts_with(&Self::MAGIC)) else {
            return Err(Error::malformed("the data is not a whole fatbin wrapper"));
        };
        let units = match u32::from_le_bytes(version) {
            1 => None,
            Self::LINKED => Some(u64::from_le_bytes(extra)).filter(|&address| address != 0),
            other => {
                let message = format!("the fatbin wrapper has version {other}, and only 1 and 2 are known");
                return Err(Error::malformed(message));
            }
        };
        match u64::from_le_bytes(fatbin) {
            0 => Err(Error::malformed("the fatbin wrapper holds a null pointer")),
            fatbin => Ok(Self { fatbin, units }),
        }
    }
}

pub fn identify(bytes: &[u8]) -> ImageKind {
    match bytes.first_chunk() {
        Some(&container::MAGIC) => ImageKind::Fatbin,
        Some(&Wrapper::MAGIC) => ImageKind::Wrapper,
        Some(tile::MAGIC) => ImageKind::TileIr,
        Some(ELFMAG) if field(bytes, 18).map(u16::from_le_bytes) == Some(EM_CUDA) => ImageKind::Cubin,
        Some(ELFMAG) => ImageKind::HostElf,
        _ if bytes.starts_with(goblin::archive::MAGIC) => ImageKind::Archive,
        _ => ImageKind::Ptx,
    }
}

/// The length of a binary image of which only the start is known; `None` for text, which ends at a NUL.
///
/// `prefix(n)` gives the image's first `n` bytes. It is asked only for bytes that those before them promise, so a
/// short string is never overrun, and the lengths that it is asked for fit an `isize`.
pub fn image_length<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Result<Option<usize>, Error> {
    // No magic number holds a NUL, so a byte that continues one is not the end of a string.
    let magics = [&container::MAGIC, &Wrapper::MAGIC, ELFMAG, tile::MAGIC];
    if !(1..=4).all(|length| magics.iter().any(|magic| magic[..length] == *prefix(length))) {
        return Ok(None);
    }
    let length = match identify(prefix(4)) {
        ImageKind::Fatbin => container::lengths(prefix(container::HEADER_BYTES))?.1,
        ImageKind::Wrapper => Wrapper::BYTES,
        ImageKind::TileIr => {
            tile::length(prefix).ok_or_else(|| Error::malformed("the Tile IR is corrupt"))?
        }
        _ => elf_length(prefix)
            .ok_or_else(|| Error::malformed("the ELF header is corrupt, or not a 64-bit one"))?,
    };
    Ok(Some(length))
}

/// An ELF file does not state its length: it ends with the last of its tables and sections.
fn elf_length<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Option<usize> {
    /// Far more than any real file has, so that a wild offset is refused before it is followed.
    const MAX_ELF_BYTES: u64 = 1 << 33;
    let end = |start: u64, length| start.checked_add(length).filter(|&end| end <= MAX_ELF_BYTES);
    let u64_at = |bytes, offset| field(bytes, offset).map(u64::from_le_bytes);

    let header = prefix(SIZEOF_EHDR);
    let u16_at = |offset| field(header, offset).map(u16::from_le_bytes).map(u64::from);
    if field(header, 4)? != [ELFCLASS64, ELFDATA2LSB] || u16_at(58)? != SIZEOF_SHDR as u64 {
        return None;
    }
    let segments_end = end(u64_at(header, 32)?, u16_at(54)? * u16_at(56)?)?;
    let table = u64_at(header, 40)?;
    let count = match u16_at(60)? {
        // A count too large for the header is the size of section 0.
        0 if table != 0 => u64_at(prefix(end(table, SIZEOF_SHDR as u64)? as usize), table as usize + 32)?,
        count => count,
    };
    let table_end = end(table, count.checked_mul(SIZEOF_SHDR as u64)?)?;
    let mut length = segments_end.max(table_end).max(SIZEOF_EHDR as u64);
    for section in prefix(table_end as usize).get(table as usize..)?.chunks(SIZEOF_SHDR).skip(1) {
        // A cubin's own section types include some that take no room in the file, and none that is needed here.
        let kind = u32::from_le_bytes(field(section, 4)?);
        if kind != SHT_NOBITS && kind < goblin::elf::section_header::SHT_LOPROC {
            length = length.max(end(u64_at(section, 24)?, u64_at(section, 32)?)?);
        }
    }
    Some(length as usize)
}

/// The modules of a fatbin, a cubin, a host ELF file or a static library, as the runtime would load them.
///
/// A host file without device code has none. Some of a program's modules may be empty: see [`Module::select`].
pub fn modules(bytes: &[u8]) -> Result<Vec<Module<'_>>, Error> {
    match identify(bytes) {
        ImageKind::Fatbin => {
            Ok(host::fatbins(bytes)?.into_iter().map(|(_, one)| Module::single(one)).collect())
        }
        ImageKind::Cubin => Ok(vec![Module::single(Fatbin::from_cubin(bytes)?)]),
        ImageKind::HostElf => host::modules(bytes),
        ImageKind::Archive => host::archive_modules(bytes),
        ImageKind::Wrapper => {
            Err(Error::malformed("a fatbin wrapper points into a running program and holds no code"))
        }
        ImageKind::Ptx | ImageKind::TileIr => {
            Err(Error::malformed("the data is not a fatbin, a cubin or an ELF file"))
        }
    }
}
