//! Gives source lines back to the PTX in a cubin, whose `.loc` and `.file` directives were blanked.
//!
//! The cubin has two DWARF line tables over the addresses of its machine code: one of source lines, and one of PTX
//! lines. Joining them places each instruction that became machine code, and that place goes to the blank line above
//! it. Code that ptxas removed whole counts with the line before.

use std::collections::BTreeMap;
use std::fmt::Write;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DwLne, EndianSlice, LineInstruction, LineRow, LittleEndian,
    Reader,
};

/// NVIDIA's extension. Its first operand is the row of the call that the next rows are inlined into, counting from 1
/// in the sequence, or 0 for none.
const INLINED_CONTEXT: DwLne = DwLne(0x90);
/// The deepest inlining that is restored. Deeper calls lose their outer frames.
const MOST_INLINED: usize = 64;
/// The name of every inlined function, since `.loc` must give one.
const NO_NAME: &str = "$cuda_sim_no_name";

#[derive(Clone, Copy)]
struct Row {
    /// An index into [`Table::files`].
    file: usize,
    line: u64,
    column: u64,
    /// An index into [`Table::rows`].
    caller: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Table {
    files: Vec<Vec<u8>>,
    rows: Vec<Row>,
    /// The last row at each address.
    starts: BTreeMap<u64, usize>,
}

impl Table {
    /// Reads a DWARF line table. Each function in `section` must have been relocated to an address of its own.
    pub(crate) fn parse(section: &[u8]) -> gimli::Result<Self> {
        let (mut table, mut offset) = (Self::default(), 0);
        while offset < section.len() {
            let mut program =
                DebugLine::new(section, LittleEndian).program(DebugLineOffset(offset), 8, None, None)?;
            let header = program.header().clone();
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            let first_file = table.files.len();
            // Files count from 1, and a table of PTX lines may have none.
            table.files.push(Vec::new());
            table.files.extend(
                header.file_names().iter().map(|file| path(file.directory(&header), file.path_name())),
            );

            let (mut instructions, mut row) = (header.instructions(), LineRow::new(&header));
            let (mut first_row, mut caller) = (table.rows.len(), None);
            while let Some(instruction) = instructions.next_instruction(&header)? {
                if let LineInstruction::UnknownExtended(INLINED_CONTEXT, mut operands) = instruction {
                    let number = operands.read_uleb128_u32()? as usize;
                    caller =
                        number.checked_sub(1).map(|at| first_row + at).filter(|&at| at < table.rows.len());
                }
                if !row.execute(instruction, &mut program)? {
                    continue;
                }
                if row.end_sequence() {
                    (first_row, caller) = (table.rows.len(), None);
                } else {
                    let column =
                        if let gimli::ColumnType::Column(column) = row.column() { column.get() } else { 0 };
                    let file =
                        first_file.saturating_add(row.file_index() as usize).min(table.files.len() - 1);
                    table.starts.insert(row.address(), table.rows.len());
                    table.rows.push(Row { file, line: row.line().map_or(0, u64::from), column, caller });
                }
                row.reset(&header);
            }
        }
        Ok(table)
    }
}

type Name<'a> = AttributeValue<EndianSlice<'a, LittleEndian>>;

fn path(folder: Option<Name<'_>>, file: Name<'_>) -> Vec<u8> {
    match (folder, file) {
        (Some(Name::String(folder)), Name::String(file)) if !file.starts_with(b"/") && !folder.is_empty() => {
            [folder.slice(), b"/", file.slice()].concat()
        }
        (_, Name::String(file)) => file.to_vec(),
        _ => Vec::new(),
    }
}

/// `text` is that of the section called `section`. `ptx` and `source` are the two tables.
pub(crate) fn restore(text: String, section: &str, ptx: &Table, source: &Table) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let blanks = blanks_above(&lines);
    let mut places = BTreeMap::new();
    for (address, row) in ptx.starts.iter().map(|(&address, &row)| (address, ptx.rows[row])) {
        let file = &ptx.files[row.file];
        let blank = (row.line as usize).checked_sub(1).and_then(|at| *blanks.get(at)?);
        let place = source.starts.range(address & !u64::from(u32::MAX)..=address).next_back();
        if let (Some(blank), Some((_, &place))) = (blank, place)
            && (file.is_empty() || file.ends_with(section.as_bytes()))
        {
            places.entry(blank).or_insert(place);
        }
    }
    if places.is_empty() {
        return text;
    }

    let (mut restored, mut files) = (String::new(), BTreeMap::new());
    for (at, line) in lines.iter().enumerate() {
        let calls = std::iter::successors(places.get(&at).map(|&row| source.rows[row]), |row| {
            row.caller.map(|caller| source.rows[caller])
        });
        let mut caller = None;
        for row in calls.take(MOST_INLINED).collect::<Vec<_>>().into_iter().rev() {
            let next = files.len() + 1;
            let position = format!(
                "{} {} {}",
                files.entry(&source.files[row.file]).or_insert(next),
                row.line,
                row.column
            );
            _ = match caller.replace(position.clone()) {
                Some(caller) => {
                    write!(restored, " .loc {position}, function_name {NO_NAME}, inlined_at {caller}")
                }
                None => write!(restored, ".loc {position}"),
            };
        }
        restored.extend([line, "\n"]);
    }
    for (path, number) in files {
        let escape = |&byte: &u8| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        _ = writeln!(restored, ".file {number} \"{}\"", path.iter().map(escape).collect::<String>());
    }
    restored + &format!(".section .debug_str {{ {NO_NAME}: .b8 0 }}\n")
}

/// Finds for each line the nearest blank one, at or above it, that is between two statements of its function.
fn blanks_above(lines: &[&str]) -> Vec<Option<usize>> {
    let (mut depth, mut is_between, mut blank) = (0_usize, false, None);
    let mut is_in_comment = false;
    let each = lines.iter().enumerate().map(|(at, line)| {
        let code = code_of(line, &mut is_in_comment);
        let code = code.trim();
        depth = (depth + code.matches('{').count()).saturating_sub(code.matches('}').count());
        is_between = if code.is_empty() { is_between } else { code.ends_with([';', ':', '{', '}']) };
        blank = if line.is_empty() && is_between && !is_in_comment { Some(at) } else { blank }
            .filter(|_| depth > 0);
        blank
    });
    each.collect()
}

/// A line without its comments and strings. Inline `asm` may have braces in those, and they open no scope.
fn code_of(mut line: &str, is_in_comment: &mut bool) -> String {
    let mut code = String::new();
    loop {
        if *is_in_comment {
            let Some((_, rest)) = line.split_once("*/") else { return code };
            (line, *is_in_comment) = (rest, false);
        }
        let (before, rest) = line.split_at(line.find(['/', '"']).unwrap_or(line.len()));
        code += before;
        line = match rest.as_bytes() {
            [] | [b'/', b'/', ..] => return code,
            [b'/', b'*', ..] => {
                *is_in_comment = true;
                &rest[2..]
            }
            [b'/', ..] => {
                code.push('/');
                &rest[1..]
            }
            _ => rest[1..].split_once('"').map_or("", |(_, after)| after),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_in_comments_and_strings_open_no_scope() {
        let text = "{\n.pragma \"{ //\"; // {\nret; /* {\n\n{ */\n\nret;\n}\n\n.func f";
        let blanks = blanks_above(&text.lines().collect::<Vec<_>>());
        assert_eq!(blanks, [None, None, None, None, None, Some(5), Some(5), None, None, None]);
    }
}
