//! Writes a cubin that holds PTX and no machine code: the result of a link.

use goblin::elf::header::{ELFCLASS64, ELFDATA2LSB, ELFMAG, EM_CUDA, ET_EXEC, EV_CURRENT};
use goblin::elf::section_header::{SHN_LORESERVE, SHT_PROGBITS, SHT_STRTAB};
use goblin::elf64::header::SIZEOF_EHDR;
use goblin::elf64::section_header::SIZEOF_SHDR;

use crate::{Arch, Error, Variant};

/// A cubin with each text in a section of the kind that `-lineinfo` leaves.
pub fn cubin_of(texts: &[String], arch: Arch) -> Result<Vec<u8>, Error> {
    const OS_ABI_CUDA: u8 = 0x41;
    const ABI_VERSION: u8 = 8;
    // Section 0 is empty, and section 1 has the names.
    let count = texts.len() + 2;
    if count >= SHN_LORESERVE as usize {
        return Err(Error::malformed(format!("{} units are too many for one cubin", texts.len())));
    }
    let mut names = b"\0.shstrtab\0".to_vec();
    let mut sections = Vec::new();
    for (number, text) in texts.iter().enumerate() {
        sections.push((names.len() as u32, SHT_PROGBITS, text.as_bytes()));
        names.extend(format!(".nv_debug_ptx_txt.{number}\0").bytes());
    }
    sections.insert(0, (1, SHT_STRTAB, &names));

    let mut file = [&ELFMAG[..], &[ELFCLASS64, ELFDATA2LSB, EV_CURRENT, OS_ABI_CUDA, ABI_VERSION]].concat();
    file.resize(SIZEOF_EHDR + count * SIZEOF_SHDR, 0);
    let flags = arch.capability << 8 | if arch.variant == Variant::Specific { 0x8 } else { 0 };
    put(&mut file, 16, ET_EXEC.to_le_bytes());
    put(&mut file, 18, EM_CUDA.to_le_bytes());
    put(&mut file, 20, u32::from(EV_CURRENT).to_le_bytes());
    put(&mut file, 40, (SIZEOF_EHDR as u64).to_le_bytes());
    put(&mut file, 48, flags.to_le_bytes());
    for (offset, value) in [(52, SIZEOF_EHDR), (58, SIZEOF_SHDR), (60, count), (62, 1)] {
        put(&mut file, offset, (value as u16).to_le_bytes());
    }
    for (number, (name, kind, bytes)) in (1..).zip(sections) {
        let (header, start) = (SIZEOF_EHDR + number * SIZEOF_SHDR, file.len() as u64);
        put(&mut file, header, name.to_le_bytes());
        put(&mut file, header + 4, kind.to_le_bytes());
        put(&mut file, header + 24, start.to_le_bytes());
        put(&mut file, header + 32, (bytes.len() as u64).to_le_bytes());
        file.extend(bytes);
    }
    Ok(file)
}

fn put<const N: usize>(file: &mut [u8], offset: usize, field: [u8; N]) {
    file[offset..][..N].copy_from_slice(&field);
}
