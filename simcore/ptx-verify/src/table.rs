//! Reads the tables in `forms/`, which list every form of every instruction. An opcode's lines are parsed when a
//! module first uses it.
//!
//! | Line | Meaning |
//! |---|---|
//! | `$name = text` | `$name` stands for the text, in any file |
//! | `names groups : operands` | a form of the instructions that `names` lists, such as `add\|sub` |
//! | `opcodes ignore words` | ptxas may let these stray modifiers pass |
//! | `opcodes if conditions => consequence` | a rule for all the forms of those opcodes |
//!
//! A name is an opcode and the modifiers that must directly follow it. A group is a choice of modifiers, `rn|rz`,
//! which is optional if `?` follows. Modifiers may come in any order, except among those of one kind, such as the
//! types or the state spaces. `@` and a [`Requirement`] may follow a modifier, or stand alone for the whole form.
//! A `?` that stands alone marks a form that the manual lacks and that ptxas may let pass.
//! [`crate::pattern`] describes the operands.
//!
//! A line with lists such as `<a,b>` stands for one line with the first member of each list, one with the second, and
//! so on. In a list, `;` stands for a comma.
//!
//! A rule applies if the instruction has a modifier of each condition, and none of a condition that starts with `!`.
//! Its consequence is `no`, a requirement, or a choice of modifiers of which one must be there.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::pattern::Slot;
use crate::target::Requirement;

const FILES: [&str; 6] = [
    include_str!("forms/sets.txt"),
    include_str!("forms/scalar.txt"),
    include_str!("forms/control.txt"),
    include_str!("forms/memory.txt"),
    include_str!("forms/texture.txt"),
    include_str!("forms/matrix.txt"),
];

type Word = &'static str;

#[derive(Default)]
pub(crate) struct Opcode {
    pub forms: Vec<Form>,
    pub rules: Vec<Rule>,
    /// Each modifier that ptxas may let pass, with what the instruction's name must have for that.
    pub ignored: Vec<(Option<Word>, Word)>,
}

pub(crate) struct Form {
    /// The modifiers that belong to the instruction's name.
    pub name: Vec<Word>,
    pub groups: Vec<Group>,
    pub requirements: Vec<Requirement>,
    pub operands: Vec<Slot>,
    pub is_doubtful: bool,
}

pub(crate) struct Group {
    pub choices: Vec<(Word, Option<Requirement>)>,
    pub is_optional: bool,
}

pub(crate) struct Rule {
    /// Each choice of modifiers, and whether one of them must be present or all absent.
    pub conditions: Vec<(Vec<Word>, bool)>,
    pub consequence: Consequence,
}

pub(crate) enum Consequence {
    Forbidden,
    Requires(Requirement),
    Needs(Vec<Word>),
}

#[derive(Default)]
struct Table {
    sets: FxHashMap<Word, Word>,
    opcodes: FxHashMap<Word, (Vec<Word>, OnceLock<Opcode>)>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for line in lines() {
        if let Some((name, text)) = line.strip_prefix('$').and_then(|line| line.split_once(" = ")) {
            table.sets.insert(name, text);
            continue;
        }
        for name in line.split(' ').next().unwrap_or_default().split('|') {
            let lines = &mut table.opcodes.entry(name.split('.').next().unwrap_or_default()).or_default().0;
            if lines.last() != Some(&line) {
                lines.push(line);
            }
        }
    }
    table
});

fn lines() -> impl Iterator<Item = Word> {
    FILES.iter().flat_map(|file| file.lines()).filter(|line| !line.is_empty() && !line.starts_with("//"))
}

pub(crate) fn lookup(opcode: &str) -> Option<&'static Opcode> {
    let (lines, parsed) = TABLE.opcodes.get(opcode)?;
    Some(parsed.get_or_init(|| {
        let ignored = words(TABLE.sets["ignored"]).into_iter().map(|word| (None, word)).collect();
        let mut parsed = Opcode { ignored, ..Opcode::default() };
        // The text is kept for the life of the process, as the table is.
        lines
            .iter()
            .flat_map(|line| expand(&substitute(line)))
            .for_each(|line| parsed.add(opcode, line.leak()));
        parsed
    }))
}

/// Whether any instruction has this modifier.
pub(crate) fn is_modifier(word: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<Word>> = LazyLock::new(|| {
        let is_separator = |letter: char| !letter.is_ascii_alphanumeric() && !matches!(letter, '_' | ':');
        lines().flat_map(|line| line.split(is_separator)).collect()
    });
    WORDS.contains(word) || shape_of_wgmma(word).is_some()
}

/// The N and K of a modifier `m64nNkK`.
pub(crate) fn shape_of_wgmma(word: &str) -> Option<(u32, &str)> {
    let (n, k) = word.strip_prefix("m64n")?.split_once('k')?;
    Some((n.parse().ok()?, k))
}

fn substitute(line: &str) -> String {
    let mut pieces = line.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) =
            piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(piece.len()));
        text += &substitute(TABLE.sets[name]);
        text += rest;
    }
    text
}

fn expand(line: &str) -> Vec<String> {
    let mut pieces = line.split('<');
    let start = pieces.next().unwrap_or_default();
    let lists: Vec<_> = pieces.map(|piece| piece.split_once('>').expect("a list is closed")).collect();
    let count = lists.first().map_or(1, |list| list.0.split(',').count());
    assert!(lists.iter().all(|list| list.0.split(',').count() == count), "lists differ in length: {line}");
    let line = |index| {
        let members =
            lists.iter().flat_map(|&(list, rest)| [list.split(',').nth(index).unwrap_or_default(), rest]);
        [start].into_iter().chain(members).collect::<String>().replace(';', ",")
    };
    (0..count).map(line).collect()
}

/// The modifiers of a choice, without their requirements.
pub(crate) fn words(choice: Word) -> Vec<Word> {
    choice.split('|').map(|word| word.split('@').next().unwrap_or_default()).collect()
}

impl Opcode {
    fn add(&mut self, opcode: &str, line: Word) {
        let (names, rest) = line.split_once(' ').expect("a line has more than names");
        if let Some(ignored) = rest.strip_prefix("ignore ") {
            let name = names.split_once('.').map(|name| name.1);
            self.ignored.extend(words(ignored).into_iter().map(|word| (name, word)));
            return;
        } else if let Some((conditions, consequence)) =
            rest.strip_prefix("if ").and_then(|rule| rule.split_once(" => "))
        {
            let condition = |text: Word| (words(text.trim_start_matches('!')), !text.starts_with('!'));
            let consequence = match consequence.strip_prefix('@') {
                Some(requirement) => Consequence::Requires(Requirement::parse(requirement)),
                None if consequence == "no" => Consequence::Forbidden,
                None => Consequence::Needs(words(consequence)),
            };
            self.rules.push(Rule { conditions: conditions.split(' ').map(condition).collect(), consequence });
            return;
        }
        let (head, operands) = match rest.strip_suffix(':') {
            Some(head) => (head, ""),
            None => rest
                .strip_prefix(": ")
                .map(|all| ("", all))
                .or(rest.split_once(" : "))
                .expect("a form has a colon"),
        };
        for name in names.split('|').filter(|name| name.split('.').next() == Some(opcode)) {
            let parts = || head.split_whitespace();
            self.forms.push(Form {
                name: name.split('.').skip(1).collect(),
                groups: parts().filter(|part| !part.starts_with(['@', '?'])).map(Group::parse).collect(),
                requirements: parts()
                    .filter_map(|part| part.strip_prefix('@'))
                    .map(Requirement::parse)
                    .collect(),
                operands: operands.split(", ").filter(|text| !text.is_empty()).map(Slot::parse).collect(),
                is_doubtful: parts().any(|part| part == "?"),
            });
        }
    }
}

impl Group {
    fn parse(text: Word) -> Self {
        let choice = |choice: Word| match choice.split_once('@') {
            Some((word, requirement)) => (word, Some(Requirement::parse(requirement))),
            None => (choice, None),
        };
        Self {
            choices: text.trim_end_matches('?').split('|').map(choice).collect(),
            is_optional: text.ends_with('?'),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_line_parses() {
        for opcode in super::TABLE.opcodes.keys() {
            assert!(!super::lookup(opcode).unwrap().forms.is_empty(), "{opcode} has only rules");
        }
    }
}
