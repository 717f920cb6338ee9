//! Syntax errors, and their wording.

use std::fmt;

use lalrpop_util::ParseError;

use crate::lexer::Token;
use crate::location::{Location, push_printable};

/// Why a text is not PTX. `Display` gives the line, the column and the message, and under them the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub message: String,
    /// The error's position, in bytes from the start of the text.
    pub offset: usize,
    pub location: Location,
}

/// An error whose line has not been looked up yet. It is boxed to keep the parser's results small.
#[derive(Debug)]
pub(crate) struct Problem(Box<(usize, String)>);

impl Problem {
    pub(crate) fn new(offset: usize, message: impl Into<String>) -> Self {
        Self(Box::new((offset, message.into())))
    }
}

pub(crate) type ParserError = ParseError<usize, Token, Problem>;

/// Fails an action of the grammar.
pub(crate) fn fail<T>(offset: usize, message: impl Into<String>) -> Result<T, ParserError> {
    Err(Problem::new(offset, message).into())
}

impl Error {
    /// An error at byte `offset` of `text`.
    pub fn new(text: &str, offset: usize, message: impl Into<String>) -> Self {
        Self { message: message.into(), offset, location: Location::new(text, offset) }
    }

    pub(crate) fn from_parser(text: &str, error: ParserError) -> Self {
        let (offset, message) = match error {
            ParseError::User { error } => *error.0,
            ParseError::InvalidToken { location } => (location, "invalid token".to_owned()),
            ParseError::UnrecognizedEof { location, expected } => {
                (location, format!("expected {}, found the end of the text", choices(&expected)))
            }
            ParseError::UnrecognizedToken { token: (start, _, end), expected } if !expected.is_empty() => {
                (start, format!("expected {}, found {}", choices(&expected), quoted(&text[start..end])))
            }
            ParseError::UnrecognizedToken { token: (start, _, end), .. }
            | ParseError::ExtraToken { token: (start, _, end) } => {
                (start, format!("unexpected {}", quoted(&text[start..end])))
            }
        };
        Self::new(text, offset, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { message, location, .. } = self;
        write!(f, "line {}, column {}: {message}\n{location}", location.line, location.column)
    }
}

impl std::error::Error for Error {}

/// A piece of the user's text, made fit for a message.
pub(crate) fn quoted(text: &str) -> String {
    let end = text.char_indices().nth(60).map_or(text.len(), |(at, _)| at);
    let mut out = "`".to_owned();
    push_printable(&mut out, &text[..end]);
    out + if end < text.len() { "...`" } else { "`" }
}

/// Words the terminals that the parser would have accepted, naming a whole class where it can.
fn choices(expected: &[String]) -> String {
    let expected: Vec<&str> = expected.iter().map(|terminal| terminal.trim_matches('"')).collect();
    let has = |terminal| expected.contains(&terminal);
    if has("_") && has("~") {
        let end = if has(";") { " or `;`" } else { "" };
        return format!("an operand{end}");
    }
    if has("@") {
        return "an instruction, a label, a declaration or `}`".to_owned();
    }
    if has(".alias") && has(".entry") && !has("{") && !has("name") {
        return "a function, a variable or a directive".to_owned();
    }
    let mut words = Vec::new();
    for &terminal in &expected {
        let word = match terminal {
            "name" | "number" | "string" | "state space" => format!("a {terminal}"),
            ".word" if has("state space") && has(".align") && !has(".entry") => "a type".to_owned(),
            // After a complete name or constant the operand could go on, but that is seldom what is missing.
            ".word" | "operator" | "+" | "-" | "|" | "<" | ">" | "?" | "[" if has(",") => continue,
            ".word" => "a word that starts with a dot".to_owned(),
            "linkage" | "WARP_SZ" => continue,
            _ => format!("`{terminal}`"),
        };
        words.push(word);
    }
    match words.as_slice() {
        [] => "something else".to_owned(),
        [word] => word.clone(),
        [rest @ .., last] => format!("{} or {last}", rest.join(", ")),
    }
}
