//! A PTX case: a module, and the launches and results that test it. docs/testing.md has the formats.

pub mod inputs;
mod kernel;
mod run;
mod sweep;
mod table;
mod value;

use std::path::Path;

use anyhow::{Context, Result};
pub use sweep::Sweep;
use value::Expected;
pub use value::Type;

use crate::driver::Geometry;
use crate::outcome::Outcome;

#[derive(Default)]
pub struct Case {
    pub ptx: String,
    /// The error that loading the module must give.
    pub load_error: Option<i32>,
    pub outcome: Outcome,
    steps: Vec<Step>,
}

enum Step {
    /// Allocates a buffer, in place of any other of that name.
    Buffer {
        name: String,
        bytes: Vec<u8>,
    },
    Launch(Launch),
    Expect {
        buffer: String,
        checks: Vec<Check>,
    },
}

struct Launch {
    line: usize,
    kernel: String,
    geometry: Geometry,
    arguments: Vec<Argument>,
    error: Option<i32>,
}

enum Argument {
    Buffer(String),
    Bytes(Vec<u8>),
}

/// The values expected of part of a buffer, by one line of the file.
struct Check {
    line: usize,
    label: String,
    offset: usize,
    stride: usize,
    values: Vec<Expected>,
}

impl Case {
    /// Reads a `.ptx` or a `.table` file.
    pub fn read(path: &Path) -> Result<Self> {
        let text = crate::read_text(path)?;
        let is_table = path.extension().is_some_and(|extension| extension == "table");
        let case = if is_table { table::parse(&text) } else { kernel::parse(&text) };
        case.with_context(|| format!("in {}", path.display()))
    }
}
