//! Reads the C structures and numbered constants out of this crate's source, and has a C compiler compare each with
//! what `declarations.txt` says that it is in the toolkit's header.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use super::{header, matches};

const STRUCTURE: &str =
    r"#\[repr\(C(?:, align\()?(\d*)\)?\)\](?:\s*#\[.*\])*\s*(?:pub\S* )?struct (\w+)(?:<'a>)? \{([^}]*)\}";
const ENUMERATION: &str = r"#\[repr\([iu]32\)\](?:\s*#\[.*\])*\s*(?:pub\S* )?enum \w+ \{([^}]*)\}";

/// The text of each file, without its comments, by its path under `src`.
type Sources = BTreeMap<String, String>;

fn read_sources(root: &Path, folder: &Path, sources: &mut Sources) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.strip_prefix(root).unwrap().to_str().unwrap().to_owned();
        if path.is_dir() {
            read_sources(root, &path, sources);
        } else if !name.contains("tests") {
            let text = fs::read_to_string(path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            sources.insert(name, code.collect::<Vec<_>>().join("\n"));
        }
    }
}

#[derive(Default)]
struct Layout {
    size: usize,
    align: usize,
    /// The name, offset and size of each field.
    fields: Vec<(String, usize, usize)>,
}

/// Lays a type out by C's rules, as `repr(C)` does.
fn layout(sources: &Sources, file: &str, ty: &str) -> Layout {
    let scalar = |size| Layout { size, align: size, fields: Vec::new() };
    if let Some((element, count)) =
        ty.strip_prefix('[').and_then(|ty| ty.strip_suffix(']')?.rsplit_once("; "))
    {
        let element = layout(sources, file, element);
        return Layout { size: element.size * count.parse::<usize>().expect(ty), ..scalar(element.align) };
    }
    if ty.starts_with('*') {
        return scalar(8);
    }
    match ty.split('<').next().unwrap() {
        "u8" | "i8" => return scalar(1),
        "u16" | "i16" => return scalar(2),
        "u32" | "i32" | "f32" => return scalar(4),
        "u64" | "i64" | "usize" | "In" | "Out" | "Handle" | "Option" => return scalar(8),
        _ => {}
    }
    // A name is the file's own, or else that of a module that the file imports it from.
    let imports = |other: &str| {
        let module = other.trim_end_matches(".rs").trim_end_matches("/mod").rsplit('/').next().unwrap();
        sources[file]
            .split(';')
            .any(|statement| statement.contains(&format!("{module}::")) && statement.contains(ty))
    };
    for (file, text) in
        sources.get_key_value(file).into_iter().chain(sources.iter().filter(|(other, _)| imports(other)))
    {
        if let Some((_, rest)) = text.split_once(&format!("type {ty} =")) {
            return layout(sources, file, rest.split(";\n").next().unwrap().trim().trim_end_matches(';'));
        }
        let Some([align, _, body]) = matches(text, STRUCTURE, 0).into_iter().find(|[_, name, _]| name == ty)
        else {
            continue;
        };
        let mut whole = Layout { align: align.parse().unwrap_or(1), ..Layout::default() };
        for [name, ty] in matches(&body, r"(\w+): (.*),", 1) {
            let field = layout(sources, file, &ty);
            let offset = whole.size.next_multiple_of(field.align);
            whole.fields.push((name, offset, field.size));
            (whole.size, whole.align) = (offset + field.size, whole.align.max(field.align));
        }
        return Layout { size: whole.size.next_multiple_of(whole.align), ..whole };
    }
    panic!("cannot lay out `{ty}` in {file}")
}

/// The name and value of each integer constant and of each variant of a C enumeration.
fn constants(text: &str) -> Vec<[String; 2]> {
    let mut found = matches(text, r"const ([A-Z0-9_]+): (?:[iu]\d+|usize) = ([^;]*);", 0);
    for [body] in matches(text, ENUMERATION, 0) {
        let mut next = String::from("0");
        for [name, value] in matches(&body, r"(\w+)(?: = |)(.*),", 1) {
            let value = if value.is_empty() { next } else { value };
            next = format!("{value} + 1");
            let words = matches::<1>(&name, "([A-Z][a-z0-9]*)", 1).concat();
            found.push([words.join("_").to_uppercase(), value]);
        }
    }
    found
}

/// The offset and size of `first..last`, or of one member, as C expressions.
fn extent(ty: &str, members: &str) -> (String, String) {
    let (first, last) = members.split_once("..").unwrap_or((members, members));
    let size = format!("offsetof({ty}, {last}) + sizeof((({ty} *)0)->{last}) - offsetof({ty}, {first})");
    (format!("offsetof({ty}, {first})"), size)
}

#[derive(Default)]
struct Checks {
    program: String,
    unlisted: Vec<String>,
}

impl Checks {
    fn equal(&mut self, what: &str, ours: impl std::fmt::Display, theirs: &str) {
        self.program +=
            &format!("_Static_assert((long long)({ours}) == (long long)({theirs}), \"{what}\");\n");
    }

    /// `words` are the C type, perhaps with `@` and the members that it spans, and then the fields.
    fn structure(&mut self, what: &str, ours: &Layout, words: &[&str]) {
        let (ty, (start, size)) = match words[0].split_once('@') {
            Some((ty, members)) => (ty, extent(ty, members)),
            None => (words[0], ("0".into(), format!("sizeof({})", words[0]))),
        };
        self.equal(&format!("the size of {what}"), ours.size, &size);
        for (name, offset, size) in &ours.fields {
            let listed = words[1..].iter().map(|word| word.split_once('=').unwrap_or((word, word)));
            match listed.into_iter().find(|(field, _)| field == name) {
                Some((_, members)) => {
                    let (their_offset, their_size) = extent(ty, members);
                    self.equal(
                        &format!("the offset of {what}.{name}"),
                        format!("{start} + {offset}"),
                        &their_offset,
                    );
                    self.equal(&format!("the size of {what}.{name}"), size, &their_size);
                }
                None if name.starts_with('_') => {}
                None => self.unlisted.push(format!("{what}.{name}")),
            }
        }
    }
}

#[test]
fn every_structure_and_constant_is_as_in_the_header() {
    let (root, mut sources) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Sources::new());
    read_sources(&root, &root, &mut sources);
    let header = header("cuda.h");
    let known: BTreeSet<_> = header.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let list = include_str!("declarations.txt").replace("\n    ", " ");
    let sections: BTreeMap<_, _> = list.split("\n[").filter_map(|section| section.split_once(']')).collect();
    let mut checks = Checks::default();
    checks.unlisted.extend(
        sections.keys().filter(|file| !sources.contains_key(**file)).map(|file| format!("{file} is gone")),
    );
    for (file, text) in &sources {
        let lines = sections.get(&**file).unwrap_or(&"").lines();
        let (structures, numbers): (Vec<Vec<&str>>, _) = lines
            .map(|line| line.split_whitespace().collect())
            .partition(|words: &Vec<_>| words.get(1) == Some(&"="));
        let declared = matches(text, STRUCTURE, 0);
        assert_eq!(
            declared.len(),
            text.matches("#[repr(C").count(),
            "{file} has a C type that this test cannot read"
        );
        for [_, name, _] in declared {
            let (what, mut lines) =
                (format!("{file}: {name}"), structures.iter().filter(|words| words[0] == name).peekable());
            checks.unlisted.extend(lines.peek().is_none().then(|| what.clone()));
            for words in lines.filter(|words| words[2] != "-") {
                checks.structure(&what, &layout(&sources, file, &name), &words[2..]);
            }
        }
        let numbers = numbers.concat();
        for [name, value] in constants(text).into_iter().filter(|[name, _]| !name.starts_with("MOST_")) {
            let named =
                numbers.iter().find_map(|word| Some(word.strip_prefix(&name)?.strip_prefix('=')?.to_owned()));
            let mut patterns =
                numbers.iter().filter(|word| !word.contains('=')).map(|word| word.replace('*', &name));
            match named.or_else(|| patterns.find(|name| known.contains(&**name))) {
                Some(theirs) if theirs == "-" => {}
                Some(theirs) => checks.equal(&format!("{file}: {name}"), value.replace('_', ""), &theirs),
                None => checks.unlisted.push(format!("{file}: {name} = {value}")),
            }
        }
    }
    assert!(checks.unlisted.is_empty(), "bring declarations.txt up to date: {:#?}", checks.unlisted);
    assert!(checks.program.lines().count() > 500, "the source was not understood");

    let include = Path::new(&std::env::var_os("CUDA_SIM_TEST_TOOLKIT").unwrap()).join("include");
    let mut compiler = Command::new("gcc");
    compiler
        .args(["-fsyntax-only", "-xc", "-", "-include", "cuda.h", "-include", "stddef.h", "-I"])
        .arg(include);
    let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(checks.program.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success(), "the compiler's errors say what differs");
}
