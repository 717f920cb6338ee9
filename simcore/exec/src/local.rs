//! Local memory. A warp's is interleaved word by word, as on a GPU, so that an access which every lane makes at
//! the same address is a vector move.

use ir::{LOCAL_WINDOW, WARP, WINDOW_BYTES, Words, is_local};
use memory::junk;

use super::access::{DATA, LaneByLane};
use super::address::{AnyAddressing, Window};
use super::context::{Context, Flow, Warp};
use super::program::{Handler, Instruction};
use super::simd::{Isa, VectorHandler};
use crate::lanes::Lane;

/// One word of each lane, aligned like a register, as the masked stores need.
#[derive(Clone, Copy, Hash)]
#[repr(C, align(64))]
struct Row(Words);

/// What the lanes of one warp keep outside their registers.
#[derive(Default, Hash)]
pub struct LocalMemory {
    words: Vec<Row>,
    /// The registers that each lane saved around recursive calls, out of the reach of its pointers.
    pub saved: [Vec<u64>; WARP],
    /// It has what `cudaGetLastError` gives each lane.
    pub last_errors: [u32; WARP],
}

impl LocalMemory {
    /// Gives the bytes that each lane has.
    #[inline]
    pub fn bytes(&self) -> usize {
        4 * self.words.len()
    }

    /// One lane's addresses, and the first row.
    #[inline(always)]
    pub fn rows(&mut self) -> Window {
        Window {
            start: LOCAL_WINDOW,
            len: self.bytes() as u64,
            host: self.words.as_mut_ptr().cast(),
            writable: true,
        }
    }

    pub fn resize(&mut self, bytes: usize) {
        let rows = self.words.len()..bytes.div_ceil(4);
        self.words.truncate(rows.end);
        // Compiled code reaches a narrow value through a vector that starts at its byte, and so ends in the next row.
        self.words.reserve(rows.len() + 1);
        self.words.extend(rows.map(|index| Row([junk::word(index); WARP])));
    }

    /// Gives it that size, and junk throughout.
    pub fn renew(&mut self, bytes: usize) {
        self.words.clear();
        self.resize(bytes);
    }

    /// The offset of an aligned access that fits.
    #[inline(always)]
    pub fn check(&self, address: u64, size: usize) -> Option<usize> {
        let offset = (address % WINDOW_BYTES) as usize;
        (offset & (size - 1) == 0 && offset + size <= self.bytes()).then_some(offset)
    }

    /// Reads up to 16 bytes, whose bounds have been checked.
    pub fn read(&self, lane: usize, offset: usize, size: usize) -> u128 {
        let words = &self.words[offset / 4..][..size.div_ceil(4)];
        let value = words.iter().rev().fold(0, |value, words| value << 32 | u128::from(words.0[lane]));
        (value >> (8 * (offset % 4))) & (u128::MAX >> (128 - 8 * size))
    }

    pub fn write(&mut self, lane: usize, offset: usize, size: usize, value: u128) {
        let field = Field::new(offset, size);
        for (index, words) in self.words[offset / 4..][..size.div_ceil(4)].iter_mut().enumerate() {
            words.0[lane] = field.insert(words.0[lane], (value >> (32 * index)) as u32);
        }
    }
}

/// The part of a word that an access of up to 4 bytes touches.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    unused: u32,
}

impl Field {
    #[inline(always)]
    fn new(offset: usize, size: usize) -> Self {
        Self { shift: 8 * (offset % 4) as u32, unused: 32 - 8 * size.min(4) as u32 }
    }

    #[inline(always)]
    fn insert(self, word: u32, value: u32) -> u32 {
        let mask = u32::MAX >> self.unused << self.shift;
        word & !mask | (value << self.shift) & mask
    }

    #[inline(always)]
    fn extract(self, word: u32, signed: bool) -> u32 {
        let top = word << (self.unused - self.shift);
        if signed { (top as i32 >> self.unused) as u32 } else { top >> self.unused }
    }
}

/// A load or store that is likely to be local, and at one address in each warp.
pub struct LocalAccess<const STORE: bool>;

impl<const STORE: bool> VectorHandler for LocalAccess<STORE> {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        let (registers, access) = (context.registers, &instruction.access);
        let element = usize::from(access.element);
        // SAFETY: the data registers have the element's class, and a row of local words is laid out like a register.
        unsafe {
            let addressing = AnyAddressing::new(instruction, registers);
            for warp in warps {
                let address = addressing.address(registers, warp, warp.first_lane());
                let mut same = addressing.is_uniform();
                if !same {
                    let addresses = addressing.addresses(registers, warp);
                    same = I::pack(&lanewise(|lane| (addresses[lane] != address).raw())) & warp.lanes == 0;
                }
                let local = &mut context.locals[warp.index as usize];
                let checked =
                    local.check(address, access.size()).filter(|_| same && is_local(access.space, address));
                let Some(offset) = checked else {
                    LaneByLane::<STORE>.portable(instruction, context, std::slice::from_ref(warp))?;
                    continue;
                };
                let field = Field::new(offset, element);
                for (offset, &slot) in (offset..).step_by(element).zip(&instruction.operands[DATA..]) {
                    let register = registers.at(slot, warp);
                    let rows = local.words[offset / 4..][..element.div_ceil(4)].as_mut_ptr().cast::<u8>();
                    let high_row = rows.wrapping_add(size_of::<Words>());
                    let word = |row: *mut u8, lane: usize| u32::read(row, lane);
                    let lanes = warp.lanes | instruction.spare_lanes;
                    match (STORE, element) {
                        (true, 8) => {
                            let half =
                                |shift: u32| lanewise(|lane| (u64::read(register, lane) >> shift) as u32);
                            u32::store::<I>(rows, &half(0), warp.lanes);
                            u32::store::<I>(high_row, &half(32), warp.lanes);
                        }
                        (true, _) => {
                            let values =
                                lanewise(|lane| field.insert(word(rows, lane), word(register, lane)));
                            u32::store::<I>(rows, &values, warp.lanes);
                        }
                        (false, 8) => {
                            let joined =
                                |lane| u64::from(word(high_row, lane)) << 32 | u64::from(word(rows, lane));
                            u64::store::<I>(register, &lanewise(joined), lanes);
                        }
                        (false, _) => {
                            let values = lanewise(|lane| field.extract(word(rows, lane), access.signed));
                            u32::store::<I>(register, &values, lanes);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// Like `std::array::from_fn`, but sure to be inlined into the caller's instruction set.
#[inline(always)]
fn lanewise<T: Copy + Default>(function: impl Fn(usize) -> T) -> [T; WARP] {
    let mut values = [T::default(); WARP];
    for (lane, value) in values.iter_mut().enumerate() {
        *value = function(lane);
    }
    values
}
