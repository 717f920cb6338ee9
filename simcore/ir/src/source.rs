//! Where an instruction comes from: its line of PTX, and its lines of source.

use std::fmt;
use std::ops::Range;

/// An index into the kernel's table of PTX and source lines, which lowering keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin(pub u32);

/// The C++ name for a mangled one; any other name as it is.
pub fn demangle(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.to_owned())
}

/// Writes a file and a line as `path:12`.
pub fn source_line((path, line): &(String, u32)) -> String {
    format!("{}:{line}", path.replace(char::is_control, "?"))
}

#[derive(Clone, Debug)]
pub struct Location {
    pub ptx_line: u32,
    /// The text of that line.
    pub instruction: String,
    /// Files and lines, from the innermost inlined function outwards.
    pub source: Vec<(String, u32)>,
}

/// The outermost position comes first, since the inner ones are often in the toolkit's headers.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source[..] {
            [] => write!(f, "PTX line {}", self.ptx_line),
            [only] => write!(f, "{} (PTX line {})", source_line(only), self.ptx_line),
            [inner, .., outer] => {
                write!(
                    f,
                    "{} (inlined {}, PTX line {})",
                    source_line(outer),
                    source_line(inner),
                    self.ptx_line
                )
            }
        }
    }
}

/// Where a kernel's variables lie, for an observer that checks their bounds.
#[derive(Default)]
pub struct VariableLayout {
    pub shared: Vec<SharedVariable>,
    /// [`crate::Op::OpenFrame`] names one of these.
    pub frames: Vec<FrameLayout>,
}

/// A part of shared memory that the kernel may use.
pub struct SharedVariable {
    /// Its mangled name. The memory that a GPU keeps for NVIDIA's own code has none.
    pub name: Option<String>,
    pub bytes: Range<u32>,
}

/// A function's local memory. What is neither a variable nor a gap holds the parameters of calls.
#[derive(Default)]
pub struct FrameLayout {
    pub bytes: u32,
    pub variables: Vec<Range<u32>>,
    pub gaps: Vec<Range<u32>>,
}
