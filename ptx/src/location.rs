//! Turns byte offsets into lines, columns and excerpts for messages.

use std::fmt;

/// How many characters of a line are shown on each side of the position.
const CONTEXT: usize = 80;

/// A place in the text. `Display` gives two lines, without a final newline: the source, and a caret under the place.
///
/// ```text
/// 12 | add.s32 %r1, %r2 %r3;
///    |                  ^
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The line, counted from 1.
    pub line: u32,
    /// The column in characters, counted from 1.
    pub column: u32,
    /// The line without its indentation, cut if it is very long, with control characters escaped.
    pub source: String,
    /// How many characters of `source` come before the place.
    caret: usize,
}

impl Location {
    /// Describes byte `offset` of `text`. An offset past the end means the end.
    pub fn new(text: &str, offset: usize) -> Self {
        let offset = (0..=offset.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        let (before, after) = text.split_at(offset);
        let line = LineCounter::new(text).line_of(offset);
        let before = before.rsplit_once('\n').map_or(before, |(_, tail)| tail);
        let after = after.split_once('\n').map_or(after, |(head, _)| head).trim_end();
        let column = before.chars().count() as u32 + 1;

        let before = before.trim_start();
        let mut source = String::new();
        let first = before.char_indices().nth_back(CONTEXT - 1).map_or(0, |(at, _)| at);
        if first > 0 {
            source.push_str("...");
        }
        push_printable(&mut source, &before[first..]);
        let caret = source.chars().count();
        let last = after.char_indices().nth(CONTEXT).map_or(after.len(), |(at, _)| at);
        push_printable(&mut source, &after[..last]);
        if last < after.len() {
            source.push_str("...");
        }
        Self { line, column, source, caret }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.to_string();
        write!(f, "{line} | {}\n{} | {}^", self.source, " ".repeat(line.len()), " ".repeat(self.caret))
    }
}

/// Appends `text` so that it cannot drive a terminal, and so that each character takes one column.
pub(crate) fn push_printable(out: &mut String, text: &str) {
    for character in text.chars() {
        match character {
            '\t' => out.push(' '),
            _ if character.is_control() => out.extend(character.escape_default()),
            _ => out.push(character),
        }
    }
}

/// Finds the lines of many offsets, reading only the text between one and the next.
#[derive(Clone, Debug)]
pub struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: u32,
}

impl<'a> LineCounter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    /// The line that holds byte `offset`, counted from 1.
    pub fn line_of(&mut self, offset: usize) -> u32 {
        let newlines = |bytes| memchr::memchr_iter(b'\n', bytes).count() as u32;
        let offset = offset.min(self.text.len());
        if offset >= self.offset {
            self.line += newlines(&self.text[self.offset..offset]);
        } else {
            self.line -= newlines(&self.text[offset..self.offset]);
        }
        self.offset = offset;
        self.line
    }
}
