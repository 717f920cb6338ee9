//! Says why a module, a kernel or a variable could not be loaded.

use std::fmt;

use ir::demangle;
use ptx_verify::{Problem, ProblemKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadErrorKind {
    /// Syntax, typing or link errors: the PTX is wrong.
    Invalid,
    /// PTX that may be valid, and that the simulator cannot run.
    Unsupported,
    /// A `.version` newer than the simulator knows.
    Version,
    /// No kernel or variable has that name.
    NotFound,
    OutOfMemory,
}

/// An error that displays as the whole explanation.
#[derive(Clone, Debug)]
pub struct LoadError {
    pub kind: LoadErrorKind,
    message: Box<str>,
}

impl LoadError {
    pub fn new(kind: LoadErrorKind, message: impl Into<Box<str>>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Makes an error at a byte of a unit's text.
    pub fn at(kind: LoadErrorKind, text: &str, offset: u32, message: impl Into<String>) -> Self {
        Self::located(kind, &ptx::Error::new(text, offset as usize, message))
    }

    pub fn of_problem(text: &str, problem: &Problem) -> Self {
        let Problem { kind, offset, message, .. } = problem;
        if *kind != ProblemKind::Unknown {
            return Self::at(LoadErrorKind::Invalid, text, *offset, message);
        }
        let message = format!(
            "cuda-sim does not support this, since by the PTX that it knows, {message}; if ptxas accepts it, build \
             for an older GPU or leave this kernel to a real one"
        );
        Self::at(LoadErrorKind::Unsupported, text, *offset, message)
    }

    fn located(kind: LoadErrorKind, error: &ptx::Error) -> Self {
        Self::new(kind, format!("PTX {error}"))
    }

    pub fn not_found(what: &str, name: &str) -> Self {
        Self::new(
            LoadErrorKind::NotFound,
            format!("the module has no {what} named `{}`", name.escape_debug()),
        )
    }

    pub fn in_kernel(self, name: &str) -> Self {
        let verdict =
            if self.kind == LoadErrorKind::Unsupported { "cannot be simulated" } else { "cannot be loaded" };
        Self::new(self.kind, format!("kernel {} {verdict}: {}", demangle(name), self.message))
    }
}

impl From<ptx::Error> for LoadError {
    fn from(error: ptx::Error) -> Self {
        Self::located(LoadErrorKind::Invalid, &error)
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for LoadError {}
