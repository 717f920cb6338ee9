//! Lowers PTX to the IR. An [`Image`] links units of PTX, and [`lower`] translates one of its kernels with all that it
//! calls.
//!
//! `builder` walks a function's statements, and `isa` says what each instruction becomes, with the help of a `Decoder`.

#![forbid(unsafe_code)]

mod builder;
mod builtins;
mod convention;
mod coverage;
mod decoder;
mod depot;
mod error;
mod flow;
mod image;
mod instrument;
mod isa;
mod kernel;
mod lines;
mod opaque;
mod operands;
mod probes;
mod scope;
mod shape;

pub use coverage::{CoveragePoints, CoveredFunction, Point};
use decoder::{Decoder, Values};
pub use error::{LoadError, LoadErrorKind};
pub use image::{Image, SymbolId, Unit};
pub use kernel::{Instrumentation, Lowered, Variable, VariableAllocator, lower};
pub use lines::Lines;
pub use probes::Probes;
pub use shape::Shape;

type Result<T = ()> = std::result::Result<T, LoadError>;
