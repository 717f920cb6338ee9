//! Expands a list of spellings, and writes its kernels. docs/testing.md has the notation.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::read_text;

/// The spellings for one target.
pub struct Section {
    pub target: String,
    /// The start of the module.
    header: String,
    pub spellings: Vec<String>,
    /// The indexes of the spellings that each line of the list stands for.
    pub lines: Vec<Range<usize>>,
}

pub fn read(path: &Path) -> Result<Vec<Section>> {
    let text = read_text(path)?;
    let (mut sections, mut sets, mut version) = (Vec::<Section>::new(), HashMap::new(), "");
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split("//").next().unwrap_or_default().trim();
        if line.starts_with(".version") {
            version = line;
        } else if let Some(target) = line.strip_prefix(".target ") {
            let header = format!("{version}\n{line}\n.address_size 64\n");
            sections.push(Section {
                target: target.into(),
                header,
                spellings: Vec::new(),
                lines: Vec::new(),
            });
        } else if let Some((name, choices)) = line.split_once(" = ") {
            sets.insert(name, choices);
        } else if !line.is_empty() {
            let section = sections.last_mut().context("`.target` must come first")?;
            if line.starts_with('.') {
                section.header += &format!("{line}\n");
            } else {
                let first = section.spellings.len();
                section
                    .spellings
                    .extend(expand(line, &sets).with_context(|| format!("{}:{number}", path.display()))?);
                section.lines.push(first..section.spellings.len());
            }
        }
    }
    Ok(sections)
}

/// One spelling for each way to choose in the line's `<...>`.
fn expand(line: &str, sets: &HashMap<&str, &str>) -> Result<Vec<String>> {
    // Each spelling so far, with the choice that it made for each label.
    let mut partial = vec![(String::new(), Vec::<(&str, usize)>::new())];
    let mut rest = line;
    while let Some((before, after)) = rest.split_once('<') {
        let (group, after) = after.split_once('>').context("`<` is not closed")?;
        let set = |name: &str| sets.get(name.trim_end_matches('\'')).copied();
        let (label, choices) = match group.split_once('=') {
            Some((label, choices)) => (Some(label), set(choices).unwrap_or(choices)),
            None if group.contains('|') => (None, group),
            None => (Some(group), set(group).with_context(|| format!("no set is called `{group}`"))?),
        };
        let choices: Vec<_> = choices.split('|').collect();
        let mut longer = Vec::new();
        for (text, chosen) in partial {
            let earlier = chosen.iter().find(|choice| Some(choice.0) == label).map(|choice| choice.1);
            ensure!(earlier.is_none_or(|index| index < choices.len()), "`{group}` has too few choices");
            for index in earlier.map_or(0..choices.len(), |index| index..index + 1) {
                let chosen = chosen.iter().copied().chain(label.map(|label| (label, index))).collect();
                longer.push((format!("{text}{before}{}", choices[index]), chosen));
            }
        }
        (partial, rest) = (longer, after);
    }
    Ok(partial.into_iter().map(|(text, _)| text + rest).collect())
}

impl Section {
    pub fn arch(&self) -> &str {
        self.target.split(',').next().unwrap_or_default()
    }

    /// A module whose `kernel0` has one spelling.
    pub fn module_of(&self, spelling: &str) -> String {
        let (target, header) = (self.target.clone(), self.header.clone());
        Self { target, header, spellings: vec![spelling.into()], lines: Vec::new() }.module(1)
    }

    /// A module with up to `batch` spellings in each of `kernel0`, `kernel1` and so on.
    pub fn module(&self, batch: usize) -> String {
        let mut ptx = self.header.clone();
        for (index, spellings) in self.spellings.chunks(batch).enumerate() {
            let mut declarations = BTreeSet::new();
            let lines = spellings
                .iter()
                .map(|spelling| format!("{{ {}; }}\n", registers(spelling, &mut declarations)));
            let (body, declarations): (String, String) =
                (lines.collect(), declarations.into_iter().collect());
            ptx += &format!(
                ".entry kernel{index}(.param .align 64 .b8 parameter[128]) {{\n{declarations}\n{body}}}\n"
            );
        }
        ptx
    }
}

/// Writes out each `$TYPE` and `$TYPE*COUNT`, and adds their declarations.
fn registers(spelling: &str, declarations: &mut BTreeSet<String>) -> String {
    let split = |text: &str| text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len());
    let mut pieces = spelling.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (ty, rest) = piece.split_at(split(piece));
        let declared = match ty {
            "bf16" => "b16",
            "f32x2" => "b64",
            _ if ty.contains('x') || ty == "tf32" => "b32",
            _ => ty,
        };
        declarations.insert(format!(".reg .{declared} %{ty}_<128>; "));
        if let Some(rest) = rest.strip_prefix('*') {
            let (count, rest) = rest.split_at(split(rest));
            let elements: Vec<_> =
                (0..count.parse().unwrap_or(0)).map(|index| format!("%{ty}_{index}")).collect();
            text += &format!("{{{}}}{rest}", elements.join(", "));
        } else {
            text += &format!("%{ty}_0{rest}");
        }
    }
    text
}
