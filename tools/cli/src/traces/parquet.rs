//! Implements `trace export --format parquet`, which writes the rows of `jsonl` as columns.

use std::io::Write;
use std::rc::Rc;

use anyhow::{Context, Result};
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnPath;
use trace::event::{Access, Kernel, Launch};
use trace::{Part, Row};

use super::output::Output;
use super::rows::{self, RowSink};

/// The types are signed, so that users can subtract addresses.
const SCHEMA: &str = "message row {
    required int32 process;
    required int64 launch;
    required int64 block_index;
    required int32 warp;
    required int32 unit;
    required int32 line;
    required binary opcode (STRING);
    required int64 mask;
    optional int64 active;
    optional int64 taken;
    optional binary space (STRING);
    optional int32 bytes;
    optional group addresses (LIST) { repeated group list { required int64 element; } }
    optional group more_addresses (LIST) { repeated group list { required int64 element; } }
}";

/// A group of rows ends at either of these, which bound the memory that an export takes.
const GROUP_ROWS: usize = 1 << 19;
const GROUP_ADDRESSES: usize = 1 << 22;
/// Rows are handed to a column this many at a time.
const STRIDE: usize = 4096;

pub fn write(parts: &[Part], out: &mut Output<'_>) -> Result<()> {
    rows::require(parts)?;
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for list in ["addresses", "more_addresses"] {
        let column = ColumnPath::new([list, "list", "element"].map(String::from).into());
        properties = properties
            .set_column_dictionary_enabled(column.clone(), false)
            .set_column_encoding(column, Encoding::DELTA_BINARY_PACKED);
    }
    let file = SerializedFileWriter::new(out, parse_message_type(SCHEMA)?.into(), properties.build().into())?;
    let mut table = Table { file, source: Rc::default(), rows: Vec::new(), lists: Default::default() };
    rows::give(parts, &mut table)?;
    table.flush()?;
    Ok(table.file.close().map(drop)?)
}

/// What the rows of a launch share.
#[derive(Default)]
struct Source {
    process: u32,
    launch: u64,
    kernel: Option<u32>,
    /// Each instruction's unit, line and opcode.
    instructions: Rc<[(u32, u32, ByteArray)]>,
}

struct BufferedRow {
    source: Rc<Source>,
    block: u64,
    instruction: u32,
    warp: u8,
    mask: u32,
    active: Option<u32>,
    taken: Option<u32>,
    access: Option<Access>,
    /// The lengths of the row's two lists of addresses.
    lengths: [u32; 2],
}

impl BufferedRow {
    fn instruction(&self) -> &(u32, u32, ByteArray) {
        &self.source.instructions[self.instruction as usize]
    }
}

struct Table<W: Write + Send> {
    file: SerializedFileWriter<W>,
    source: Rc<Source>,
    rows: Vec<BufferedRow>,
    lists: [Vec<i64>; 2],
}

impl<W: Write + Send> RowSink for Table<W> {
    fn start_launch(&mut self, process: u32, launch: &Launch, kernel: &Kernel) {
        let instructions = if (self.source.process, self.source.kernel) == (process, Some(kernel.id)) {
            Rc::clone(&self.source.instructions)
        } else {
            kernel
                .instructions
                .iter()
                .map(|each| (each.unit, each.line, each.opcode.as_str().into()))
                .collect()
        };
        self.source =
            Rc::new(Source { process, launch: launch.number, kernel: Some(kernel.id), instructions });
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        let Row { block, mask, active, taken, access, .. } = *row;
        let lists = [&row.addresses, &row.more_addresses];
        for (held, list) in self.lists.iter_mut().zip(lists) {
            held.extend(list.iter().map(|&address| address as i64));
        }
        let (source, lengths) = (Rc::clone(&self.source), lists.map(|list| list.len() as u32));
        let (instruction, warp) = (row.instruction as u32, row.warp as u8);
        self.rows.push(BufferedRow {
            source,
            block,
            instruction,
            warp,
            mask,
            active,
            taken,
            access,
            lengths,
        });
        if self.rows.len() >= GROUP_ROWS || self.lists[0].len() + self.lists[1].len() >= GROUP_ADDRESSES {
            self.flush()?;
        }
        Ok(())
    }
}

impl<W: Write + Send> Table<W> {
    /// Writes the columns in the order of [`SCHEMA`].
    fn flush(&mut self) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut group = Group { writer: self.file.next_row_group()?, rows: &self.rows };
        group.scalars::<Int32Type>(|row| Some(row.source.process as i32))?;
        group.scalars::<Int64Type>(|row| Some(row.source.launch as i64))?;
        group.scalars::<Int64Type>(|row| Some(row.block as i64))?;
        group.scalars::<Int32Type>(|row| Some(row.warp.into()))?;
        group.scalars::<Int32Type>(|row| Some(row.instruction().0 as i32))?;
        group.scalars::<Int32Type>(|row| Some(row.instruction().1 as i32))?;
        group.scalars::<ByteArrayType>(|row| Some(row.instruction().2.clone()))?;
        group.scalars::<Int64Type>(|row| Some(row.mask.into()))?;
        group.scalars::<Int64Type>(|row| row.active.filter(|&active| active != row.mask).map(i64::from))?;
        group.scalars::<Int64Type>(|row| row.taken.map(i64::from))?;
        group.scalars::<ByteArrayType>(|row| row.access.map(|access| <&str>::from(access.space).into()))?;
        group.scalars::<Int32Type>(|row| row.access.map(|access| access.bytes.into()))?;
        group.lists(&self.lists[0], |row| row.access.map(|_| row.lengths[0]))?;
        group.lists(&self.lists[1], |row| Some(row.lengths[1]).filter(|&length| length > 0))?;
        group.close()?;
        self.rows.clear();
        self.lists.iter_mut().for_each(Vec::clear);
        Ok(())
    }
}

struct Group<'a, W: Write + Send> {
    writer: SerializedRowGroupWriter<'a, W>,
    rows: &'a [BufferedRow],
}

impl<W: Write + Send> Group<'_, W> {
    fn close(self) -> Result<()> {
        Ok(self.writer.close().map(drop)?)
    }

    fn scalars<T: DataType>(&mut self, value: impl Fn(&BufferedRow) -> Option<T::T>) -> Result<()> {
        let mut column = self.writer.next_column()?.context("the schema has too few columns")?;
        for rows in self.rows.chunks(STRIDE) {
            let mut values = Vec::with_capacity(STRIDE);
            let is_set =
                rows.iter().map(|row| i16::from(value(row).map(|value| values.push(value)).is_some()));
            let is_set: Vec<_> = is_set.collect();
            column.typed::<T>().write_batch(&values, Some(&is_set), None)?;
        }
        Ok(column.close()?)
    }

    fn lists(&mut self, mut values: &[i64], length: impl Fn(&BufferedRow) -> Option<u32>) -> Result<()> {
        let mut column = self.writer.next_column()?.context("the schema has too few columns")?;
        for rows in self.rows.chunks(STRIDE) {
            // Parquet's definition and repetition levels say how much of the path to each value exists, and whether it
            // goes on with a list.
            let (mut depths, mut repeats, mut count) = (Vec::new(), Vec::new(), 0);
            for length in rows.iter().map(&length) {
                let elements = length.unwrap_or(0) as usize;
                depths.resize(
                    depths.len() + elements.max(1),
                    i16::from(length.is_some()) + i16::from(elements > 0),
                );
                repeats.push(0);
                repeats.resize(depths.len(), 1);
                count += elements;
            }
            let values = values.split_off(..count).context("a list is short")?;
            column.typed::<Int64Type>().write_batch(values, Some(&depths), Some(&repeats))?;
        }
        Ok(column.close()?)
    }
}
