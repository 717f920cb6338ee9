//! Where an image's code is counted for coverage. The points come from the text alone, so a function that never
//! runs has them too.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ptx::SymbolKind;
use ptx::ast::{ItemKind, Statement, StatementKind};
use rustc_hash::FxHashMap;

use super::lines::file_path;
use super::{Image, Lines, SymbolId};
use crate::exec::Counter;

#[derive(Default)]
pub struct Coverage {
    functions: Vec<CoveredFunction>,
    /// By unit, and by the offset of the instruction that follows.
    counters: FxHashMap<(u32, u32), (Arc<Counter>, bool)>,
}

struct CoveredFunction {
    /// Mangled.
    name: String,
    /// In the order of the text. There is at least one.
    points: Vec<Point>,
}

/// The start of a run of instructions that share a source position, or a branch.
struct Point {
    /// Files and lines, from the innermost inlined function outwards. There is at least one.
    source: Vec<(Arc<str>, u32)>,
    /// For a branch, whether its guard is negated.
    negated: Option<bool>,
    counter: Arc<Counter>,
}

impl Point {
    fn counts(&self) -> reports::Point<'_> {
        let (threads, set) = (self.counter.reached.load(Relaxed), self.counter.set.load(Relaxed));
        let clear = threads.saturating_sub(set);
        let outcomes = self.negated.map(|negated| if negated { [clear, set] } else { [set, clear] });
        reports::Point { source: &self.source, threads, outcomes }
    }
}

impl Coverage {
    /// Each function's mangled name, and the counts at its points so far.
    pub fn counts(&self) -> impl Iterator<Item = (&str, Vec<reports::Point<'_>>)> {
        self.functions
            .iter()
            .map(|function| (&*function.name, function.points.iter().map(Point::counts).collect()))
    }

    pub(super) fn of(image: &Image) -> Self {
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
                // Of the copies of an inline function in several units, only one can run.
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

    /// The counter before the instruction at an offset, if it has one, and whether that is for a branch.
    pub(crate) fn counter(&self, unit: u32, offset: u32) -> Option<(Arc<Counter>, bool)> {
        self.counters.get(&(unit, offset)).cloned()
    }
}

struct Walk<'a> {
    unit: u32,
    files: &'a FxHashMap<u32, Arc<str>>,
    lines: Lines,
    is_new_run: bool,
    points: Vec<Point>,
    coverage: &'a mut Coverage,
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
            let counter = Arc::<Counter>::default();
            self.coverage.counters.insert((self.unit, offset), (Arc::clone(&counter), negated.is_some()));
            self.points.push(Point { source, negated, counter });
        }
    }
}
