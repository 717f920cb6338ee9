//! Finds where an image's code is counted for coverage. The points come from the text alone, so a function that never
//! runs has them too.

use std::sync::Arc;

use ptx::SymbolKind;
use ptx::ast::{ItemKind, Statement, StatementKind};
use rustc_hash::FxHashMap;

use crate::lines::file_path;
use crate::{Image, Lines, SymbolId};

#[derive(Default)]
pub struct CoveragePoints {
    pub functions: Vec<CoveredFunction>,
    /// Each counter's number and whether it is for a branch, by the unit and the offset of the instruction that follows
    /// it.
    counters: FxHashMap<(u32, u32), (usize, bool)>,
}

pub struct CoveredFunction {
    /// The mangled name of the function.
    pub name: String,
    /// The points are in the order of the text, and there is at least one.
    pub points: Vec<Point>,
}

/// The start of a run of instructions that share a source position, or a branch.
pub struct Point {
    /// Files and lines, from the innermost inlined function outwards. There is at least one.
    pub source: Vec<(Arc<str>, u32)>,
    /// Whether the guard is negated, if the point is a branch.
    pub negated: Option<bool>,
    /// The index of the point's counter.
    pub counter: usize,
}

impl CoveragePoints {
    pub fn of(image: &Image) -> Self {
        let mut coverage = Self::default();
        for (number, unit) in (0..).zip(&image.units) {
            let symbols = || (0..).zip(&unit.index.symbols);
            let files = symbols().filter_map(|(_, symbol)| match symbol.kind {
                SymbolKind::File(file) => Some((file, file_path(unit, file)?.into())),
                _ => None,
            });
            let files: FxHashMap<u32, Arc<str>> = files.collect();
            for (index, symbol) in symbols().filter(|_| !files.is_empty()) {
                let id = SymbolId { unit: number, index };
                // Only one of the copies of an inline function in several units can run.
                if matches!(symbol.kind, SymbolKind::Entry | SymbolKind::Func)
                    && image.resolve(number, image.name(id)) == Some(id)
                    && let Ok(ItemKind::Function(function)) = image.parse(id)
                {
                    let mut walk = Walk {
                        unit: number,
                        files: &files,
                        lines: Lines::default(),
                        is_new_run: true,
                        points: Vec::new(),
                        coverage: &mut coverage,
                    };
                    walk.statements(function.body.as_deref().unwrap_or_default());
                    let (name, points) = (function.name.to_owned(), walk.points);
                    coverage
                        .functions
                        .extend((!points.is_empty()).then_some(CoveredFunction { name, points }));
                }
            }
        }
        coverage
    }

    /// Returns how many counters the points have.
    pub fn counter_count(&self) -> usize {
        self.counters.len()
    }

    /// Returns the counter before the instruction at an offset, if it has one, and whether that is for a branch.
    pub fn counter(&self, unit: u32, offset: u32) -> Option<(usize, bool)> {
        self.counters.get(&(unit, offset)).copied()
    }
}

struct Walk<'a> {
    unit: u32,
    files: &'a FxHashMap<u32, Arc<str>>,
    lines: Lines,
    is_new_run: bool,
    points: Vec<Point>,
    coverage: &'a mut CoveragePoints,
}

impl Walk<'_> {
    fn statements(&mut self, statements: &[Statement<'_>]) {
        for statement in statements {
            match &statement.kind {
                StatementKind::Block(inner) => self.statements(inner),
                StatementKind::Label(_) => self.is_new_run = true,
                StatementKind::Loc(loc) => {
                    self.lines.set_source(loc);
                    self.is_new_run = true;
                }
                StatementKind::Instruction(instruction) => {
                    let leaves = matches!(instruction.opcode, "bra" | "brx" | "ret" | "exit");
                    let negated = instruction.guard.filter(|_| leaves).map(|guard| guard.negated);
                    if std::mem::replace(&mut self.is_new_run, leaves) || negated.is_some() {
                        self.add_point(statement.span.start, negated);
                    }
                }
                _ => {}
            }
        }
    }

    fn add_point(&mut self, offset: u32, negated: Option<bool>) {
        let frames = self.lines.current_positions();
        let source: Vec<_> = frames
            .filter_map(|position| Some((Arc::clone(self.files.get(&position.file)?), position.line)))
            .collect();
        if !source.is_empty() {
            let counter = self.coverage.counters.len();
            self.coverage.counters.insert((self.unit, offset), (counter, negated.is_some()));
            self.points.push(Point { source, negated, counter });
        }
    }
}
