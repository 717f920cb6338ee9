//! Records where a kernel's instructions come from: their PTX lines, and their source lines if it was built with them.

use ir::{Location, Origin, source_line};
use ptx::ast::{ItemKind, Loc, SourcePosition};
use ptx::{LineCounter, Span, SymbolKind};
use rustc_hash::FxHashMap;

use crate::Image;
use crate::image::Unit;

/// Calls that are inlined deeper than this lose their outer frames.
const MOST_INLINED: usize = 256;

struct Line {
    unit: u32,
    span: Span,
    frame: Option<usize>,
}

/// A source position, and the frame that it was inlined into.
struct Frame {
    position: SourcePosition,
    caller: Option<usize>,
}

#[derive(Default)]
pub struct Lines {
    lines: Vec<Line>,
    frames: Vec<Frame>,
    /// The latest frame of each position in this function, which is the one that `inlined_at` means.
    latest: FxHashMap<SourcePosition, usize>,
    current: Option<usize>,
}

impl Lines {
    pub fn start_function(&mut self) {
        self.latest.clear();
        self.current = None;
    }

    /// Gives the instructions that follow this source position. Line 0 is code that belongs to no line.
    pub fn set_source(&mut self, loc: &Loc<'_>) {
        if loc.position.line == 0 {
            return;
        }
        let caller = loc.inlined.map(|inlined| match self.latest.get(&inlined.at) {
            Some(&frame) => frame,
            None => self.add_frame(inlined.at, None),
        });
        self.current = Some(self.add_frame(loc.position, caller));
    }

    fn add_frame(&mut self, position: SourcePosition, caller: Option<usize>) -> usize {
        self.latest.insert(position, self.frames.len());
        self.frames.push(Frame { position, caller });
        self.frames.len() - 1
    }

    pub fn add(&mut self, unit: u32, span: Span) -> Origin {
        self.lines.push(Line { unit, span, frame: self.current });
        Origin(self.lines.len() as u32 - 1)
    }

    fn positions(&self, frame: Option<usize>) -> impl Iterator<Item = SourcePosition> {
        std::iter::successors(frame, |&frame| self.frames[frame].caller)
            .take(MOST_INLINED)
            .map(|frame| self.frames[frame].position)
    }

    /// Yields the source positions of the instructions that are being added, from the innermost inlined function
    /// outwards.
    pub fn current_positions(&self) -> impl Iterator<Item = SourcePosition> {
        self.positions(self.current)
    }

    /// Formats the outermost source position of the instructions that are being added.
    pub fn current_source(&self, image: &Image, unit: u32) -> Option<String> {
        let position = self.current_positions().last()?;
        Some(source_line(&(file_path(&image.units[unit as usize], position.file)?, position.line)))
    }

    /// Returns an instruction's unit, its offset there, and its source positions from the innermost outwards.
    pub fn place(&self, origin: Origin) -> (u32, u32, impl Iterator<Item = SourcePosition>) {
        let line = &self.lines[origin.0 as usize];
        (line.unit, line.span.start, self.positions(line.frame))
    }

    pub fn locate(&self, image: &Image, origin: Origin) -> Location {
        self.locator(image)(origin)
    }

    /// Gives the opcode of an instruction, with its modifiers.
    pub fn opcode<'a>(&self, image: &'a Image, origin: Origin) -> &'a str {
        let line = &self.lines[origin.0 as usize];
        let words = image.units[line.unit as usize].text[line.span.start as usize..]
            .split([' ', '\t', '\r', '\n', ';']);
        words.into_iter().find(|word| word.starts_with(char::is_alphabetic)).unwrap_or_default()
    }

    /// Locates many instructions. It counts the lines of PTX from the last one, and finds each file once.
    pub fn locator<'a>(&'a self, image: &'a Image) -> impl FnMut(Origin) -> Location + 'a {
        let mut counters: Vec<_> = image.units.iter().map(|unit| LineCounter::new(&unit.text)).collect();
        let mut paths = FxHashMap::default();
        move |origin| {
            let line = &self.lines[origin.0 as usize];
            let (unit, offset) = (&image.units[line.unit as usize], line.span.start as usize);
            let mut path =
                |file| paths.entry((line.unit, file)).or_insert_with(|| file_path(unit, file)).clone();
            let source = self
                .positions(line.frame)
                .filter_map(|position| Some((path(position.file)?, position.line)))
                .collect();
            let start = unit.text[..offset].rfind('\n').map_or(0, |end| end + 1);
            let text = ptx::Location::new(&unit.text[start..], offset - start).source;
            let instruction = text.split_whitespace().collect::<Vec<_>>().join(" ");
            Location { ptx_line: counters[line.unit as usize].line_of(offset), instruction, source }
        }
    }
}

pub fn file_path(unit: &Unit, number: u32) -> Option<String> {
    let symbol = unit.index.symbols.iter().find(|symbol| symbol.kind == SymbolKind::File(number))?;
    let ItemKind::File(file) = ptx::parse_item(&unit.text, symbol.item).ok()?.kind else { return None };
    Some(file.path())
}
