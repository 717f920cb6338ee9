//! Reads what surrounds the machine code in a cubin: its architecture, symbols and counts of registers, and any PTX
//! kept for debuggers.

use std::collections::HashMap;

use goblin::elf::header::{EI_ABIVERSION, EM_CUDA};
use goblin::elf::{Elf, SectionHeader, Sym, sym};

use crate::lines::{self, Table};
use crate::{Arch, Error, MAX_ENTRY_BYTES, Variant, field, into_text, part};

/// Marks a kernel, in a symbol's `st_other`.
const STO_CUDA_ENTRY: u8 = 0x10;

/// Attributes of `.nv.info`: a symbol and its count of registers, and the offsets of a function's exits.
const REGISTER_COUNT: u8 = 0x2f;
const EXIT_OFFSETS: u8 = 0x1c;
/// A kernel that does nothing sets its stack pointer and exits, with instructions of 16 bytes.
const EXIT_OF_EMPTY_KERNEL: u32 = 16;

/// What a cubin's tables say of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compiled {
    /// The number of registers that each thread uses.
    pub registers: u32,
    /// Whether it is known to do anything before it exits.
    pub does_work: bool,
}

/// The kinds and values of the attributes in a section `.nv.info`, of those that have a length.
fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    const HAS_LENGTH: u8 = 4;
    std::iter::from_fn(move || {
        let (&[format, kind, low, high], rest) = bytes.split_first_chunk()?;
        let length = if format == HAS_LENGTH { u16::from_le_bytes([low, high]).into() } else { 0 };
        let value;
        (value, bytes) = rest.split_at_checked(length)?;
        Some((kind, value))
    })
}

/// The kernels of a cubin, by their mangled names. One that cannot be read has none.
pub fn compiled_kernels(cubin: &[u8]) -> HashMap<String, Compiled> {
    let Ok(Cubin { bytes, elf }) = Cubin::parse(cubin) else { return HashMap::new() };
    let infos: HashMap<&str, &[u8]> = (elf.section_headers.iter())
        .filter_map(|section| {
            Some((section_name(&elf, section).strip_prefix(".nv.info")?, section_bytes(bytes, section).ok()?))
        })
        .collect();
    let values = |suffix: &str, wanted: u8| {
        let all = attributes(infos.get(suffix).copied().unwrap_or_default());
        all.filter_map(move |(kind, value)| (kind == wanted).then_some(value))
    };
    let is_for_debugging =
        elf.section_headers.iter().any(|section| section_name(&elf, section) == ".debug_info");
    let kernel = |value: &[u8]| {
        let [symbol, registers] = [field(value, 0)?, field(value, 4)?].map(u32::from_le_bytes);
        let name = elf.strtab.get_at(elf.syms.get(symbol as usize)?.st_name)?;
        let mut exits = values(&format!(".{name}"), EXIT_OFFSETS).flat_map(|offsets| offsets.as_chunks().0);
        let does_work =
            !is_for_debugging && exits.any(|&offset| u32::from_le_bytes(offset) > EXIT_OF_EMPTY_KERNEL);
        Some((name.to_owned(), Compiled { registers, does_work }))
    };
    values("", REGISTER_COUNT).filter_map(kernel).collect()
}

pub(crate) struct Cubin<'a> {
    bytes: &'a [u8],
    elf: Elf<'a>,
}

/// The name of a section, or nothing if it has none that can be read.
pub(crate) fn section_name<'a>(elf: &Elf<'a>, section: &SectionHeader) -> &'a str {
    elf.shdr_strtab.get_at(section.sh_name).unwrap_or_default()
}

pub(crate) fn section_bytes<'a>(file: &'a [u8], section: &SectionHeader) -> Result<&'a [u8], Error> {
    part(file, section.sh_offset, section.sh_size)
        .ok_or_else(|| Error::malformed("a section reaches past the end of its ELF file"))
}

impl<'a> Cubin<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let elf =
            Elf::parse(bytes).map_err(|error| Error::malformed(format!("the cubin is corrupt: {error}")))?;
        if elf.header.e_machine != EM_CUDA {
            return Err(Error::malformed("the ELF file is not a cubin"));
        }
        Ok(Self { bytes, elf })
    }

    /// A cubin for an `f` target is not told apart here, as it runs on the same GPUs as a baseline one.
    pub(crate) fn arch(&self) -> Arch {
        let flags = self.elf.header.e_flags;
        let (capability, specific) = match self.elf.header.e_ident[EI_ABIVERSION] {
            ..8 => (flags & 0xff, flags & 0x800 != 0),
            _ => (flags >> 8 & 0xff, flags & 0x8 != 0 || self.is_marked_specific()),
        };
        Arch { capability, variant: if specific { Variant::Specific } else { Variant::Baseline } }
    }

    /// CUDA 13 marks an `a` target with attribute 9 in `.nv.compat`, a list of four-byte records.
    fn is_marked_specific(&self) -> bool {
        let compat =
            self.sections(".nv.compat").next().and_then(|section| section_bytes(self.bytes, section).ok());
        compat.is_some_and(|records| records.chunks(4).any(|record| record == [2, 9, 1, 0]))
    }

    fn sections(&self, prefix: &'static str) -> impl Iterator<Item = &SectionHeader> {
        self.elf
            .section_headers
            .iter()
            .filter(move |section| section_name(&self.elf, section).starts_with(prefix))
    }

    /// The functions and variables defined, without those that the tools add to every cubin.
    fn definitions(&self) -> impl Iterator<Item = (Sym, &'a str)> {
        let named =
            self.elf.syms.iter().filter_map(|symbol| Some((symbol, self.elf.strtab.get_at(symbol.st_name)?)));
        named.filter(|(symbol, name)| {
            symbol.st_shndx != 0
                && !matches!(symbol.st_type(), sym::STT_NOTYPE | sym::STT_SECTION | sym::STT_FILE)
                && !name.starts_with(".nv")
                && !name.starts_with("__nv_reservedSMEM")
        })
    }

    /// Whether it defines nothing, like the cubin that nvcc's link step adds to every program.
    pub(crate) fn is_empty(&self) -> bool {
        self.definitions().next().is_none()
    }

    pub(crate) fn kernels(&self) -> impl Iterator<Item = &'a str> {
        self.definitions()
            .filter(|(symbol, _)| symbol.st_type() == sym::STT_FUNC && symbol.st_other & STO_CUDA_ENTRY != 0)
            .map(|(_, name)| name)
    }

    pub(crate) fn has_ptx(&self) -> bool {
        self.ptx_sections().next().is_some()
    }

    fn ptx_sections(&self) -> impl Iterator<Item = &SectionHeader> {
        self.sections(".nv_debug_ptx_txt").filter(|section| section.sh_size > 0)
    }

    /// The PTX that `-lineinfo` and `-G` leave, one text for each translation unit.
    pub(crate) fn ptx(&self) -> Result<Vec<String>, Error> {
        // Sections may overlap, so the size of the file is no bound on theirs.
        let total = self.ptx_sections().fold(0_u64, |total, section| total.saturating_add(section.sh_size));
        if total > MAX_ENTRY_BYTES as u64 {
            return Err(Error::TooLarge(total));
        }
        let tables = self
            .line_table(".debug_line")
            .and_then(|source| Some((self.line_table(".nv_debug_line_sass")?, source)));
        let texts = |section| {
            let bytes = section_bytes(self.bytes, section)?;
            let text = into_text(bytes.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }).collect());
            // A link joins the sections of one name, and then the lines no longer count from a known start.
            let headers = text.match_indices(".version ").map(|(at, _)| at);
            let starts = headers.filter(|&at| at == 0 || text[..at].ends_with('\n')).skip(1);
            let bounds: Vec<_> = [0].into_iter().chain(starts).chain([text.len()]).collect();
            Ok(match &tables {
                Some((ptx, source)) if bounds.len() == 2 => {
                    vec![lines::restore(text, section_name(&self.elf, section), ptx, source)]
                }
                _ => bounds.windows(2).map(|unit| text[unit[0]..unit[1]].into()).collect(),
            })
        };
        Ok(self.ptx_sections().map(texts).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Code runs without its lines, so a table that cannot be read is left out.
    fn line_table(&self, name: &str) -> Option<Table> {
        let headers = &self.elf.section_headers;
        let index = headers.iter().position(|section| section_name(&self.elf, section) == name)?;
        let mut bytes = section_bytes(self.bytes, &headers[index]).ok()?.to_vec();
        let relocations =
            self.elf.shdr_relocs.iter().filter(|(at, _)| headers[*at].sh_info as usize == index);
        // Each function's section starts at 0, so its number becomes the upper half of its addresses.
        for relocation in relocations.flat_map(|(_, relocations)| relocations) {
            let symbol = self.elf.syms.get(relocation.r_sym)?;
            if symbol.st_type() == sym::STT_FUNC {
                let address = ((symbol.st_shndx as u64) << 32 | symbol.st_value)
                    .wrapping_add_signed(relocation.r_addend.unwrap_or(0));
                *bytes.get_mut(relocation.r_offset as usize..)?.first_chunk_mut()? = address.to_le_bytes();
            }
        }
        Table::parse(&bytes).ok()
    }
}
