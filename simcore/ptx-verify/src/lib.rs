//! Finds the PTX that ptxas refuses: the semantic analysis of a compiler's front end, over the syntax tree.
//!
//! The rules are those of the PTX manual, and where ptxas differs from it, those of ptxas. [`Verifier::module`]
//! checks a whole text. For a large one, [`Verifier::function`] checks one function and the names that it uses.
//!
//! ```
//! let text = ".version 8.0\n.target sm_75\n.entry k() { .reg .b32 r; redux.sync.add.u32 r, r, -1; }";
//! let index = ptx::Index::new(text)?;
//! let problem = ptx_verify::Verifier::new(text, &index)?.module(text, &index).unwrap_err();
//! assert_eq!(problem.message, "`redux.sync.add.u32` needs `.target sm_80` or later");
//! # Ok::<(), ptx_verify::Problem>(())
//! ```

#![forbid(unsafe_code)]

mod address;
mod body;
mod call;
mod initializer;
mod instruction;
mod module;
mod operand;
mod pattern;
mod scalar;
mod scope;
mod signature;
mod special;
mod table;
mod target;
mod types;
mod variable;
mod vector;

pub use module::Verifier;
pub use target::Target;

/// The first thing that is wrong with a module or a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub kind: ProblemKind,
    /// The problem's position, in bytes from the start of the text.
    pub offset: u32,
    pub message: String,
    /// The function that it is in.
    pub function: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// ptxas refuses the module.
    Invalid,
    /// ptxas refuses the module if a kernel calls this function, or is this function.
    InvalidIfReached,
    /// The manual lacks it, but ptxas may let it pass, or the module's `.version` may have it.
    Unknown,
}

impl Problem {
    fn new(offset: u32, message: impl Into<String>) -> Self {
        Self { kind: ProblemKind::Invalid, offset, message: message.into(), function: None }
    }

    /// Something that the manual does not allow, and that ptxas lets pass in some instructions and not in others.
    fn doubtful(offset: u32, message: impl Into<String>) -> Self {
        Self::new(offset, message).of_kind(ProblemKind::Unknown)
    }

    fn of_kind(self, kind: ProblemKind) -> Self {
        Self { kind, ..self }
    }
}

impl From<ptx::Error> for Problem {
    fn from(error: ptx::Error) -> Self {
        Self::new(error.offset as u32, error.message)
    }
}

type Result<T = ()> = std::result::Result<T, Problem>;

/// Returns a [`Problem`] at an offset unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $offset:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Problem::new($offset, format!($($message)+)));
        }
    };
}
use ensure;
