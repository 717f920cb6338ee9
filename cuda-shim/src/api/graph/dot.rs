//! A graph in Graphviz's DOT language.

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;

use crate::error::{Error, Result};
use crate::ffi::Text;
use crate::handle::Handle;
use crate::report;
use crate::state::graph::Graph;
use crate::state::graph::operation::Operation;

fn describe(operation: &Operation) -> String {
    match operation {
        Operation::Kernel(node) => {
            let name = node.call.function.kernel().map(|kernel| report::kernel_name(&kernel.info.name));
            let launch = &node.call.launch;
            format!(
                "{}\ngrid {} block {}, {} bytes shared",
                name.unwrap_or_default(),
                launch.grid,
                launch.block,
                launch.dynamic_shared_bytes
            )
        }
        Operation::Copy(copy) => copy.to_string(),
        Operation::Fill(fill) => fill.to_string(),
        Operation::Wait(event) | Operation::Record(event) => format!("event {:#x}", event.bits()),
        Operation::Allocate(allocation) | Operation::Free(allocation) => {
            format!("{} bytes at {:#x}", allocation.size(), allocation.address())
        }
        _ => String::new(),
    }
}

fn write_graph(text: &mut String, graph: &Graph) -> fmt::Result {
    let id = graph.id;
    writeln!(text, "subgraph cluster_{id} {{\nlabel=\"graph_{id}\";")?;
    let entries = graph.entries();
    for (number, entry) in &entries {
        let mut label = format!("{number} {:?}\n{}", entry.operation.kind(), describe(&entry.operation));
        entry.operation.graphs().iter().try_for_each(|inner| write!(label, "graph_{} ", inner.id))?;
        let label = label.trim_end().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        writeln!(text, "graph_{id}_node_{number} [shape=box label=\"{label}\"];")?;
        for (before, _) in &entry.dependencies {
            writeln!(text, "graph_{id}_node_{before} -> graph_{id}_node_{number};")?;
        }
    }
    writeln!(text, "}}")?;
    entries
        .iter()
        .flat_map(|(_, entry)| entry.operation.graphs())
        .try_for_each(|inner| write_graph(text, inner))
}

/// The flags ask for details, all of which that there are here are always given.
pub fn print(graph: Handle<Graph>, path: Text, _flags: u32) -> Result {
    let mut text = String::new();
    write_graph(&mut text, &*graph.get()?).or(Err(Error::UNKNOWN))?;
    let path = OsStr::from_bytes(path.c_str()?.to_bytes());
    std::fs::write(path, format!("digraph dot {{\n{text}}}\n")).map_err(|error| {
        report::error(format_args!("cannot write {path:?}: {error}"));
        Error::OPERATING_SYSTEM
    })
}
