//! Implements `trace export --format jsonl`, which writes a line for each row.

use std::io::{self, Write};

use anyhow::Result;
use trace::event::{Kernel, Launch};
use trace::{Part, Row};

use super::output::Output;
use super::rows::{self, RowSink};

pub fn write(parts: &[Part], out: &mut Output<'_>) -> Result<()> {
    rows::require(parts)?;
    rows::give(parts, &mut Lines { out, launch: String::new(), kernel: None, instructions: Vec::new() })
}

/// There may be billions of lines, so all that repeats is made into JSON once.
struct Lines<'a, 'o> {
    out: &'a mut Output<'o>,
    launch: String,
    /// The process and the id of the kernel whose instructions these are.
    kernel: Option<(u32, u32)>,
    instructions: Vec<String>,
}

impl Lines<'_, '_> {
    fn number(&mut self, before: &str, number: impl itoa::Integer) -> io::Result<()> {
        self.out.write_all(before.as_bytes())?;
        self.out.write_all(itoa::Buffer::new().format(number).as_bytes())
    }

    fn list(&mut self, before: &str, numbers: &[u64]) -> io::Result<()> {
        self.out.write_all(before.as_bytes())?;
        Ok(serde_json::to_writer(&mut self.out, numbers)?)
    }
}

impl RowSink for Lines<'_, '_> {
    fn start_launch(&mut self, process: u32, launch: &Launch, kernel: &Kernel) {
        self.launch = format!(r#"{{"process":{process},"launch":{}"#, launch.number);
        if self.kernel.replace((process, kernel.id)) != Some((process, kernel.id)) {
            let each = kernel.instructions.iter().map(|instruction| {
                let opcode = serde_json::Value::from(instruction.opcode.as_str());
                format!(r#","unit":{},"line":{},"opcode":{opcode}"#, instruction.unit, instruction.line)
            });
            self.instructions = each.collect();
        }
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        self.out.write_all(self.launch.as_bytes())?;
        self.number(r#","block_index":"#, row.block)?;
        self.number(r#","warp":"#, row.warp)?;
        self.out.write_all(self.instructions[row.instruction].as_bytes())?;
        self.number(r#","mask":"#, row.mask)?;
        if let Some(active) = row.active.filter(|&active| active != row.mask) {
            self.number(r#","active":"#, active)?;
        }
        if let Some(taken) = row.taken {
            self.number(r#","taken":"#, taken)?;
        }
        if let Some(access) = row.access {
            let space: &str = access.space.into();
            write!(self.out, r#","space":"{space}","bytes":{}"#, access.bytes)?;
            self.list(r#","addresses":"#, &row.addresses)?;
        }
        if !row.more_addresses.is_empty() {
            self.list(r#","more_addresses":"#, &row.more_addresses)?;
        }
        Ok(self.out.write_all(b"}\n")?)
    }
}
