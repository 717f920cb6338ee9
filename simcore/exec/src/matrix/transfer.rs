//! Moves tiles between shared memory and registers, and transposes them (manual, 9.7.14.5.15 to 17).

use std::array::from_fn;

use ir::matrix::{Arrangement, Rows};
use ir::{Class, Pointer, Use, WARP, Words};

use super::tile::{gather, transposed};
use super::{Row, read, require_whole, shared_row, write};
use crate::context::{Context, Flow, Warp};
use crate::program::{Handler, Instruction};
use crate::simd::{Isa, Portable, VectorHandler, Wide};
use crate::thread::lane_addresses;

const TURING: u32 = 75;

/// The operands are an address, and then one to four words, which are results unless it stores.
pub fn transfer(rows: Rows, store: bool) -> Box<dyn Handler> {
    let Rows { address, arrangement, packed_bits, .. } = rows;
    Box::new(Wide(Transfer {
        store,
        address,
        arrangement,
        packing: (packed_bits != 0).then_some(packed_bits),
    }))
}

struct Transfer {
    store: bool,
    address: Pointer,
    arrangement: Arrangement,
    packing: Option<usize>,
}

fn byte(tiles: &[Words], row: usize, column: usize) -> u8 {
    (tiles[row / 8][row % 8 * 4 + column / 4] >> (column % 4 * 8)) as u8
}

fn tile_of_bytes(byte_at: impl Fn(usize, usize) -> u8) -> Words {
    from_fn(|lane| u32::from_le_bytes(from_fn(|index| byte_at(lane / 4, lane % 4 * 4 + index))))
}

impl Transfer {
    fn arrange(&self, tiles: &mut [Words]) {
        match self.arrangement {
            Arrangement::Plain => {}
            Arrangement::Transposed => {
                for tile in tiles {
                    // SAFETY: every CPU runs the portable code.
                    *tile = unsafe { transposed::<Portable>(tile) };
                }
            }
            Arrangement::TransposedBytes => self.transpose_bytes(tiles),
        }
    }

    #[inline(never)]
    fn transpose_bytes(&self, tiles: &mut [Words]) {
        if self.store {
            // A lane's bytes are like its four elements of a 16 by 8 accumulator.
            for tile in tiles.chunks_mut(1) {
                tile[0] = tile_of_bytes(|row, column| {
                    byte(tile, column % 8, row / 2 * 4 + column / 8 * 2 + row % 2)
                });
            }
            return;
        }
        for pair in tiles.chunks_exact_mut(2) {
            let halves = [0, 8].map(|first| tile_of_bytes(|row, column| byte(pair, column, first + row)));
            pair.copy_from_slice(&halves);
        }
    }
}

#[inline(never)]
fn unpack(row: Row, bits: usize) -> Row {
    from_fn(|index| (u128::from_le_bytes(row) >> (index * bits)) as u8 & ((1 << bits) - 1))
}

impl Transfer {
    /// Checks and moves the rows one by one, and tells an observer.
    ///
    /// # Safety
    /// The instruction is this transfer, and the warp is the running block's.
    #[inline(never)]
    unsafe fn move_each(&self, instruction: &Instruction, context: &mut Context<'_>, warp: &Warp) -> Flow {
        let (registers, data) = (context.registers, &instruction.operands[1..]);
        let usage = if self.store { Use::Write } else { Use::Read };
        let mut tiles = [[0; 32]; 4];
        let tiles = &mut tiles[..data.len()];
        // SAFETY: the operands are as `transfer` says, each row is checked, and a tile has room for eight.
        unsafe {
            if self.store {
                tiles.iter_mut().zip(data).for_each(|(tile, &slot)| *tile = read(registers, slot, warp));
                self.arrange(tiles);
            }
            let addresses = lane_addresses(self.address, registers.at(instruction.operand(0), warp));
            for (lane, &address) in addresses[..8 * data.len()].iter().enumerate() {
                let host = shared_row(context, warp.thread(lane), address, usage)?;
                let row = tiles.as_mut_ptr().cast::<Row>().add(lane);
                match self.packing {
                    _ if self.store => {
                        context.log_repeat(host.read() == row.read());
                        host.write(row.read());
                    }
                    None => row.write(host.read()),
                    Some(packing) => row.write(unpack(host.read(), packing)),
                }
            }
            if !self.store {
                self.arrange(tiles);
                tiles.iter().zip(data).for_each(|(&tile, &slot)| write(registers, slot, warp, tile));
            }
        }
        Ok(())
    }

    /// Checks the addresses of the lanes that give no row, which must be valid too on a GPU up to [`TURING`].
    ///
    /// # Safety
    /// The requirements of [`Self::move_each`] apply.
    #[inline(never)]
    unsafe fn check_unused_rows(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warp: &Warp,
    ) -> Flow {
        // SAFETY: the first operand is the address.
        let addresses =
            unsafe { lane_addresses(self.address, context.registers.at(instruction.operand(0), warp)) };
        // Nothing is read there, so an observer hears of no access.
        let (events, mut unused) = (context.events.take(), 8 * (instruction.operands.len() - 1)..WARP);
        let result = unused.try_for_each(|lane| {
            shared_row(context, warp.thread(lane), addresses[lane], Use::Read).map(drop)
        });
        context.events = events;
        result
    }

    /// Returns each lane's offset from the generic address `start`, or a huge one if the row is before it.
    ///
    /// # Safety
    /// The register is this transfer's address.
    #[inline(always)]
    unsafe fn offsets(&self, register: *const u8, start: u64) -> Words {
        let (mut offsets, bias) = ([0; WARP], (self.address.offset as u64).wrapping_sub(start));
        // SAFETY: the register has the pointer's class.
        unsafe {
            if self.address.class == Class::Word {
                for (offset, shared) in offsets.iter_mut().zip(&*register.cast::<Words>()) {
                    *offset = shared.wrapping_add(bias as u32);
                }
            } else {
                for (offset, generic) in offsets.iter_mut().zip(&*register.cast::<[u64; WARP]>()) {
                    *offset = generic.wrapping_add(bias).min(u32::MAX.into()) as u32;
                }
            }
        }
        offsets
    }

    /// Moves whole tiles of 16-bit elements, unless a row is misaligned or outside the block's own shared memory.
    ///
    /// # Safety
    /// The CPU has `I`, and the requirements of [`Self::move_each`] apply.
    #[inline(always)]
    unsafe fn move_tiles<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &Context<'_>,
        warp: &Warp,
    ) -> bool {
        let (registers, shared, data) = (context.registers, context.shared, &instruction.operands[1..]);
        let transposes = self.arrangement == Arrangement::Transposed;
        // SAFETY: the operands are as `transfer` says, and the rows are checked before any is used.
        unsafe {
            let offsets = self.offsets(registers.at(instruction.operand(0), warp), shared.start);
            // The rotation makes a misaligned offset too large.
            let (mut outside, rows) = ([0; WARP], shared.len as u32 / 16);
            for (outside, offset) in outside.iter_mut().zip(offsets) {
                *outside = if offset.rotate_right(4) >= rows { u32::MAX } else { 0 };
            }
            if I::pack(&outside) << (WARP - 8 * data.len()) != 0 {
                return false;
            }
            for (&slot, offsets) in data.iter().zip(offsets.as_chunks().0) {
                if self.store {
                    let tile = read(registers, slot, warp);
                    let rows: [Row; 8] =
                        bytemuck::cast(if transposes { transposed::<I>(&tile) } else { tile });
                    for (row, &offset) in rows.into_iter().zip(offsets) {
                        shared.host.add(offset as usize).cast::<Row>().write(row);
                    }
                } else {
                    let tile = gather::<I>(shared.host, offsets);
                    write(registers, slot, warp, if transposes { transposed::<I>(&tile) } else { tile });
                }
            }
        }
        true
    }
}

impl VectorHandler for Transfer {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        require_whole(warps)?;
        let by_rows = context.events.is_some()
            || self.packing.is_some()
            || self.arrangement == Arrangement::TransposedBytes;
        for warp in warps {
            // SAFETY: the caller guarantees the instructions, the operands and the warps.
            unsafe {
                if context.environment.machine.architecture <= TURING {
                    self.check_unused_rows(instruction, context, warp)?;
                }
                if by_rows || !self.move_tiles::<I>(instruction, context, warp) {
                    self.move_each(instruction, context, warp)?;
                }
            }
        }
        Ok(())
    }
}

pub fn transpose() -> Box<dyn Handler> {
    Box::new(Wide(Transpose))
}

struct Transpose;

impl VectorHandler for Transpose {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        require_whole(warps)?;
        for warp in warps {
            // SAFETY: both operands are words, and the caller guarantees the instructions.
            unsafe {
                let tile = read(context.registers, instruction.operands[0], warp);
                write(context.registers, instruction.operands[1], warp, transposed::<I>(&tile));
            }
        }
        Ok(())
    }
}
