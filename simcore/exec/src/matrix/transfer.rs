//! Moves tiles between shared memory and registers, and transposes them (manual, 9.7.14.5.15 to 17).

use std::array::from_fn;

use ir::matrix::{Arrangement, Rows};
use ir::{SHARED_WINDOW, Space, Use, Words};

use super::{Row, read, require_whole, shared_row, transposed, write};
use crate::context::{Context, Flow, Warp};
use crate::program::{Handler, Instruction};

/// The operands are an address, and then one to four words, which are results unless it stores.
pub fn transfer(rows: Rows, store: bool) -> Box<dyn Handler> {
    let Rows { address, arrangement, packed_bits, .. } = rows;
    let (generic, packing) = (address.space == Space::Generic, (packed_bits != 0).then_some(packed_bits));
    Box::new(Transfer { store, generic, offset: address.offset, arrangement, packing })
}

struct Transfer {
    store: bool,
    /// Whether the address is a generic double. Otherwise it is a shared word.
    generic: bool,
    offset: i64,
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
    #[inline(always)]
    fn arrange(&self, tiles: &mut [Words]) {
        match self.arrangement {
            Arrangement::Plain => {}
            Arrangement::Transposed => tiles.iter_mut().for_each(|tile| *tile = transposed(tile)),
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

impl Handler for Transfer {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        require_whole(warps)?;
        let (registers, address, data) =
            (context.registers, instruction.operands[0], &instruction.operands[1..]);
        let usage = if self.store { Use::Write } else { Use::Read };
        let mut tiles = [[0; 32]; 4];
        let tiles = &mut tiles[..data.len()];
        for warp in warps {
            // SAFETY: the operands are as `transfer` says, each row is checked, and a tile has room for eight.
            unsafe {
                if self.store {
                    tiles.iter_mut().zip(data).for_each(|(tile, &slot)| *tile = read(registers, slot, warp));
                    self.arrange(tiles);
                }
                for lane in 0..8 * data.len() {
                    let address = if self.generic {
                        registers.get::<u64>(address, warp, lane).wrapping_add_signed(self.offset)
                    } else {
                        let shared =
                            registers.get::<u32>(address, warp, lane).wrapping_add(self.offset as u32);
                        SHARED_WINDOW + u64::from(shared)
                    };
                    let host = shared_row(context, warp.thread(lane), address, usage)?;
                    let row = tiles.as_mut_ptr().cast::<Row>().add(lane);
                    match self.packing {
                        _ if self.store => host.write(row.read()),
                        None => row.write(host.read()),
                        Some(packing) => row.write(unpack(host.read(), packing)),
                    }
                }
                if !self.store {
                    self.arrange(tiles);
                    tiles.iter().zip(data).for_each(|(&tile, &slot)| write(registers, slot, warp, tile));
                }
            }
        }
        Ok(())
    }
}

pub fn transpose() -> Box<dyn Handler> {
    Box::new(Transpose)
}

struct Transpose;

impl Handler for Transpose {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        require_whole(warps)?;
        for warp in warps {
            // SAFETY: both operands are words.
            unsafe {
                let tile = read(context.registers, instruction.operands[0], warp);
                write(context.registers, instruction.operands[1], warp, transposed(&tile));
            }
        }
        Ok(())
    }
}
