//! Host memory of each kind that no kernel may read or write.

use std::hint::black_box;
use std::ptr::null_mut;

use anyhow::{Result, ensure};

pub const CANARY: u8 = 0xa7;
/// More than any kernel here reaches from its first address.
pub const BYTES: usize = 8192;

#[repr(align(128))]
pub struct Canary(pub [u8; BYTES]);

pub struct Canaries {
    readable: Vec<*mut u8>,
    /// The guard page, any access to which ends the process.
    guard: *mut u8,
}

static mut IN_DATA: Canary = Canary([CANARY; BYTES]);

impl Canaries {
    pub fn new(on_stack: &mut Canary) -> Result<Self> {
        let map = |protection, flags| {
            // SAFETY: a new anonymous mapping replaces nothing.
            let start =
                unsafe { libc::mmap(null_mut(), BYTES, protection, flags | libc::MAP_ANONYMOUS, -1, 0) };
            ensure!(start != libc::MAP_FAILED, "cannot map memory");
            Ok(start.cast::<u8>())
        };
        let open = libc::PROT_READ | libc::PROT_WRITE;
        let readable = vec![
            (&raw mut *on_stack).cast(),
            (&raw mut IN_DATA).cast(),
            Box::into_raw(Box::new(Canary([0; BYTES]))).cast(),
            map(open, libc::MAP_PRIVATE)?,
            // Here an address keeps its meaning when it is cut to 32 bits.
            map(open, libc::MAP_SHARED | if cfg!(target_arch = "x86_64") { MAP_32BIT } else { 0 })?,
        ];
        // SAFETY: each has that many bytes.
        readable.iter().for_each(|start| unsafe { start.write_bytes(CANARY, BYTES) });
        Ok(Self { readable, guard: map(libc::PROT_NONE, libc::MAP_PRIVATE)? })
    }

    pub fn addresses(&self) -> Vec<u64> {
        self.readable.iter().chain([&self.guard]).map(|start| start.expose_provenance() as u64).collect()
    }

    pub fn are_whole(&self) -> bool {
        // SAFETY: each has that many bytes, and the one on the stack outlives the test.
        let bytes = |&start: &*mut u8| unsafe { std::slice::from_raw_parts(black_box(start), BYTES) };
        self.readable.iter().map(bytes).all(|bytes| bytes == [CANARY; BYTES])
    }
}

/// The `libc` crate has it only for x86.
const MAP_32BIT: i32 = 0x40;
