//! Puts a captured launch's memory on a device, and compares it afterwards.
//!
//! The simulator gives each buffer its recorded address. Where one gets another, every aligned word that points into it
//! is moved along.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use client::{Driver, Module, Placer};
use indicatif::HumanCount;
use trace::event::{Buffer, Data, MemoryKind};

use super::Captured;
use crate::words::{counted, printable};

/// Any driver's allocations are aligned to this.
const ALIGN: u64 = 256;

pub struct Restored<'a> {
    captured: &'a Captured<'a>,
    driver: &'a Driver,
    /// Each buffer and its new address, by its recorded address.
    buffers: BTreeMap<u64, (&'a Buffer, u64)>,
    /// Whether functions have their recorded addresses.
    has_code_in_place: bool,
}

impl<'a> Restored<'a> {
    pub fn new(
        captured: &'a Captured<'a>,
        driver: &'a Driver,
        module: Module,
        placer: Option<Placer>,
    ) -> Result<Self> {
        let mut restored =
            Self { captured, driver, buffers: BTreeMap::new(), has_code_in_place: placer.is_some() };
        let buffers = &captured.capture.buffers;
        for Buffer { address, before, variable, .. } in buffers {
            placer.inspect(|placer| placer.set_aside(*address, before.bytes, variable.as_deref()));
        }
        for buffer in buffers {
            let (bytes, lead) = (buffer.before.bytes, buffer.address % ALIGN);
            // A driver may drop a private variable, and edited PTX may lack one. Pointers to it then get a copy.
            let variable = buffer.variable.as_ref().and_then(|name| driver.variable(module, name).ok());
            let address = match variable.filter(|&(_, size)| size == bytes) {
                Some((address, _)) => address,
                None => {
                    placer.inspect(|placer| placer.place_memory(buffer.address));
                    let is_managed = matches!(buffer.memory, MemoryKind::Managed | MemoryKind::Pinned);
                    lead + driver.allocate(bytes.saturating_add(lead).max(1), is_managed)?
                }
            };
            restored.buffers.insert(buffer.address, (buffer, address));
        }
        for &(buffer, address) in restored.buffers.values() {
            restored.each_piece(buffer, address, &buffer.before, |offset, piece| {
                driver.write(address + offset, &restored.relocated(piece))
            })?;
        }
        Ok(restored)
    }

    /// Visits the pieces of recorded data, with their offsets.
    fn each_piece(
        &self,
        buffer: &Buffer,
        address: u64,
        data: &Data,
        mut visit: impl FnMut(u64, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        for (offset, piece) in (0..).step_by(Data::PIECE_BYTES as usize).zip(self.captured.part.pieces(data))
        {
            let mut piece = piece?;
            if buffer.variable.is_some() && !self.has_code_in_place {
                // A table of functions stays as the driver has made it.
                let own = self.driver.read(address + offset, piece.len())?;
                for (word, own) in piece.as_chunks_mut().0.iter_mut().zip(own.as_chunks().0) {
                    if u64::from_le_bytes(*word) >> 32 == self.captured.capture.code_address >> 32 {
                        *word = *own;
                    }
                }
            }
            visit(offset, piece)?;
        }
        Ok(())
    }

    /// Finds the buffer that a pointer is in, or is just past the end of.
    fn buffer_of(&self, pointer: u64) -> Option<(&'a Buffer, u64)> {
        let (_, &(buffer, address)) = self.buffers.range(..=pointer).next_back()?;
        (pointer - buffer.address <= buffer.before.bytes).then_some((buffer, address))
    }

    fn moved(&self, word: [u8; 8]) -> [u8; 8] {
        let word = u64::from_le_bytes(word);
        self.buffer_of(word).map_or(word, |(buffer, address)| address + (word - buffer.address)).to_le_bytes()
    }

    pub fn relocated(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.buffers.iter().any(|(&recorded, &(_, address))| recorded != address) {
            bytes.as_chunks_mut().0.iter_mut().for_each(|word| *word = self.moved(*word));
        }
        bytes
    }

    /// Describes how much memory is compared.
    pub fn extent(&self) -> String {
        let (count, bytes) =
            (self.buffers.len(), self.buffers.values().map(|(buffer, _)| buffer.after.bytes).sum());
        format!("{} bytes in {}", HumanCount(bytes), counted(count as u64, "buffer", "buffers"))
    }

    fn name(&self, buffer: &Buffer) -> String {
        let points_here = |argument: &Vec<u8>| {
            let mut pointers =
                argument.as_chunks().0.iter().filter_map(|&word| self.buffer_of(u64::from_le_bytes(word)));
            pointers.any(|(target, _)| target.address == buffer.address)
        };
        match (&buffer.variable, self.captured.launch.arguments.iter().position(points_here)) {
            (Some(name), _) => format!("the variable `{}`", printable(&simcore::module::demangle(name))),
            (None, Some(index)) => format!("the buffer of argument {index}"),
            (None, None) => format!("the buffer at {:#x}", buffer.address),
        }
    }

    /// Returns a sentence for each buffer that does not hold what it did after the recorded launch.
    pub fn differences(&self) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for &(buffer, address) in self.buffers.values() {
            let (mut count, mut first) = (0, None);
            self.each_piece(buffer, address, &buffer.after, |offset, recorded| {
                let replayed =
                    self.driver.read(address + offset, recorded.len()).context("cannot read the result")?;
                let words = recorded.chunks(8).zip(replayed.chunks(8)).zip((offset..).step_by(8));
                for ((recorded, replayed), offset) in
                    words.filter(|((recorded, replayed), _)| recorded != replayed)
                {
                    if recorded.try_into().is_ok_and(|word| self.moved(word) == replayed) {
                        continue;
                    }
                    count += recorded.iter().zip(replayed).filter(|(a, b)| a != b).count() as u64;
                    let mut halves = recorded.chunks(4).zip(replayed.chunks(4)).zip((offset..).step_by(4));
                    first = first
                        .take()
                        .or_else(|| halves.find(|((a, b), _)| a != b).map(|((a, b), at)| describe(at, a, b)));
                }
                Ok(())
            })?;
            let (name, bytes) = (self.name(buffer), HumanCount(buffer.after.bytes));
            all.extend(first.map(|first| {
                format!("{name} differs in {} of its {bytes} bytes, {first}", HumanCount(count))
            }));
        }
        Ok(all)
    }
}

/// Describes the first difference, which is of up to four bytes.
fn describe(offset: u64, recorded: &[u8], replayed: &[u8]) -> String {
    let [recorded, replayed] = [recorded, replayed].map(|bytes| {
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u32::from(byte));
        let float = f32::from_bits(bits);
        format!(
            "{bits:#010x} ({})",
            if float.is_normal() { format!("{float:?}") } else { (bits as i32).to_string() }
        )
    });
    format!("first at offset {}: {recorded} was recorded, and this is {replayed}", HumanCount(offset))
}
