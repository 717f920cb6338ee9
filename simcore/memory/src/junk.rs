//! Fills unwritten memory with junk, since zeros would make many wrong programs seem right.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use super::page_size;

/// Read as any type, the pattern has large numbers of both signs, which show in a sum, a maximum and a minimum, and
/// then a NaN, which shows in a product with zero. None is a valid pointer.
const PATTERN: [u32; 8] =
    [0x5bad_5bad, 0x5bad_5bad, 0xdc3d_dc3d, 0xdc3d_dc3d, 0x5ace_5ace, 0xdb17_db17, 0x7ffa_7ffa, 0x7ffa_7ffa];

const PAGE_BYTES: usize = 4096;
static PAGE: [[u32; 8]; PAGE_BYTES / size_of_val(&PATTERN)] = [PATTERN; _];

/// Up to this much is simply written, which costs no more RAM than touching a huge page does.
pub const WRITTEN_BYTES: usize = 2 << 20;

/// Returns the word at that index of a thread's local memory.
pub fn word(index: usize) -> u32 {
    PATTERN[index % PATTERN.len()]
}

/// Returns the junk for up to a page of bytes that start at this offset in their memory.
pub fn at(offset: usize) -> &'static [u8] {
    &bytemuck::cast_slice(&PAGE)[offset % size_of_val(&PATTERN)..]
}

/// Writes the junk for `length` bytes at `offset` from `base`.
///
/// # Safety
/// Those bytes are writable, and nothing else uses them meanwhile.
pub unsafe fn write(base: *mut u8, mut offset: usize, length: usize) {
    let end = offset + length;
    while offset < end {
        let junk = at(offset);
        let count = junk.len().min(end - offset);
        // SAFETY: the caller guarantees that the bytes are writable and not in use.
        unsafe { base.add(offset).copy_from_nonoverlapping(junk.as_ptr(), count) };
        offset += count;
    }
}

/// Has the effect of [`write`] without touching the pages of a long range: each becomes a copy-on-write mapping of a
/// page in a short file of junk.
///
/// # Safety
/// The requirements of [`write`] apply. A long range must lie in a private mapping, and `base` be aligned to 32 bytes.
pub unsafe fn map(base: *mut u8, offset: usize, length: usize) {
    if length <= WRITTEN_BYTES {
        // SAFETY: the caller meets the requirements of `write`.
        return unsafe { write(base, offset, length) };
    }
    let page = page_size() as usize;
    let head = base.wrapping_add(offset).align_offset(page);
    let (first, pages) = (offset + head, (length - head) / page * page);
    // SAFETY: these three parts make up the caller's range.
    unsafe {
        write(base, offset, head);
        write(base, first + pages, length - head - pages);
        // A host that has no file or mapping to spare leaves zeros, as a GPU may.
        _ = map_pages(base.add(first), pages);
    }
}

/// # Safety
/// The range is whole pages of a private mapping that nothing else uses.
unsafe fn map_pages(start: *mut u8, length: usize) -> io::Result<()> {
    // The file costs RAM, and each repetition of it costs one of the process's limited mappings.
    let file_bytes = (length / 16).min(WRITTEN_BYTES).max(length / 4096).next_power_of_two();
    // SAFETY: the name ends with a NUL, and nothing else owns a new descriptor.
    let mut file = unsafe {
        match libc::memfd_create(c"cuda-sim junk".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor),
        }
    };
    file.write_all(&at(0).repeat(file_bytes / PAGE_BYTES))?;
    for offset in (0..length).step_by(file_bytes) {
        let (flags, count) =
            (libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE, file_bytes.min(length - offset));
        // SAFETY: only the caller's pages are replaced.
        let mapped = unsafe {
            libc::mmap(
                start.add(offset).cast(),
                count,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                file.as_raw_fd(),
                0,
            )
        };
        if mapped == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
