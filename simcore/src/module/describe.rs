//! Puts a kernel into the trace, once: its PTX, its source files, and what its probes stand for.

use std::sync::Arc;

use ptx::LineCounter;
use record::{KernelFacts, Recorder, Source};
use rustc_hash::FxHashMap;
use trace::Writer;
use trace::event::{self, Class, File, Instruction};

use super::demangle;
use super::kernel::Instrumented;

impl Instrumented {
    /// Returns the id of a kernel that has probes.
    pub fn id_in(&self, recorder: &Recorder) -> u32 {
        *self
            .id
            .get_or_init(|| recorder.add_kernel(|id, source| self.description(id, recorder.writer(), source)))
    }

    pub fn facts(&self) -> KernelFacts {
        let variables = Arc::clone(&self.variables);
        KernelFacts {
            sites: self.probes.sites.len(),
            uses_textures: self.probes.instructions.iter().any(|(_, known)| known.class == Class::Texture),
            code_address: variables.image.first_code_address(),
            variables: Box::new(move || variables.named()),
        }
    }

    fn description(&self, id: u32, writer: &Writer, source: fn(&str) -> Source) -> event::Kernel {
        let (image, info) = (&self.variables.image, &self.code.info);
        let mut counters: Vec<_> = image.units.iter().map(|unit| LineCounter::new(&unit.text)).collect();
        let (mut files, mut by_number) = (Vec::<File>::new(), FxHashMap::default());
        let mut file = |unit: u32, number: u32| {
            *by_number.entry((unit, number)).or_insert_with(|| {
                let path = image.file_path(unit, number)?;
                let index = files.iter().position(|file| file.path == path).unwrap_or_else(|| {
                    let Source { text, is_library } = source(&path);
                    files.push(File { path, is_library, text: text.map(|text| writer.text(&text)) });
                    files.len() - 1
                });
                Some(index as u32)
            })
        };
        let instructions = self.probes.instructions.iter().map(|(origin, known)| {
            let (unit, offset, positions) = self.lines.place(*origin);
            Instruction {
                unit,
                line: counters[unit as usize].line_of(offset as usize),
                source: positions
                    .filter_map(|position| Some((file(unit, position.file)?, position.line)))
                    .collect(),
                opcode: known.opcode.clone(),
                ..*known
            }
        });
        event::Kernel {
            id,
            name: info.name.clone(),
            demangled: demangle(&info.name),
            units: image.units.iter().map(|unit| writer.text(unit.text.as_bytes())).collect(),
            own_units: image.own_units,
            instructions: instructions.collect(),
            files,
            sites: self.probes.sites.clone(),
            static_shared_bytes: info.static_shared_bytes,
            local_bytes: info.local_bytes,
        }
    }
}
