//! Finds the forms that an instruction's modifiers spell, and checks them against the module's version and target.

use std::fmt;

use ptx::ast::{Instruction, StateSpace};

use crate::table::{self, Consequence, Form, Opcode, Rule, shape_of_wgmma};
use crate::target::{Requirement, Target};
use crate::types::Type;
use crate::{Problem, Result};

/// The modifiers that ptxas lets an instruction have twice.
const REPEATABLE: [&str; 9] = ["sat", "cc", "sync", "approx", "NaN", "relu", "satfinite", "shiftamt", "uni"];

/// No form has as many, and trying to do without each in turn takes quadratic time.
const MOST_MODIFIERS: usize = 24;

/// An opcode with its modifiers, which is valid for the module.
pub(crate) struct Spelling {
    /// The forms that differ only in their operands. The module may lack some, but not all.
    pub forms: Vec<(&'static Form, Option<Requirement>)>,
    pub types: Vec<Type>,
    pub spaces: Vec<StateSpace>,
    /// The N of `.vN`.
    pub vector: Option<u32>,
    /// The N of `.m64nNkK`.
    pub columns: u32,
}

/// Displays as an instruction's opcode and modifiers, in quotes.
#[derive(Clone, Copy)]
pub(crate) struct Quoted<'i>(pub &'i Instruction<'i>);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}", self.0.opcode)?;
        self.0.modifiers.iter().try_for_each(|modifier| write!(f, ".{modifier}"))?;
        f.write_str("`")
    }
}

fn state_space(modifier: &str) -> Option<StateSpace> {
    Some(match modifier {
        "const" => StateSpace::Const,
        "global" => StateSpace::Global,
        "local" => StateSpace::Local,
        "param" | "param::entry" | "param::func" => StateSpace::Param,
        "shared" | "shared::cta" | "shared::cluster" => StateSpace::Shared,
        _ => return None,
    })
}

/// Whether recent versions give this instruction further forms that are spelled with old words, which the tables lack.
fn is_growing(instruction: &Instruction<'_>) -> bool {
    ["cp", "multimem", "fence", "mbarrier", "prefetch", "applypriority", "mma", "tcgen05"]
        .contains(&instruction.opcode)
}

/// Which of the sequences whose order matters a modifier belongs to.
fn sequence(modifier: &str) -> Option<usize> {
    match modifier {
        "row" | "col" => Some(0),
        "and" | "xor" | "popc" => Some(1),
        "b8x16" | "b6x16_p32" | "b4x16_p64" => Some(2),
        _ => Type::parse(modifier).map(|_| 3).or(state_space(modifier).map(|_| 4)),
    }
}

fn spells(word: &str, modifier: &str) -> bool {
    word == modifier
        || word
            .strip_prefix("m64nNk")
            .zip(shape_of_wgmma(modifier))
            .is_some_and(|(wanted, (n, k))| wanted == k && (8..=256).contains(&n) && n.is_multiple_of(8))
}

impl Form {
    /// Whether the modifiers have this form's name, and some modifier of the form.
    fn resembles(&self, modifiers: &[&str]) -> bool {
        let mut choices = self.groups.iter().flat_map(|group| &group.choices);
        modifiers.starts_with(&self.name)
            && (!self.name.is_empty() || choices.any(|choice| modifiers.contains(&choice.0)))
    }

    /// The requirements of the form and of the modifiers, if these spell the form.
    fn matches(&self, modifiers: &[&str]) -> Option<Vec<Requirement>> {
        let (name, modifiers) = modifiers.split_at_checked(self.name.len())?;
        if name != self.name {
            return None;
        }
        let (mut filled, mut next, mut requirements) = (0_u32, [0; 5], Vec::new());
        for (position, &modifier) in modifiers.iter().enumerate() {
            if REPEATABLE.contains(&modifier) && modifiers[..position].contains(&modifier) {
                continue;
            }
            let sequence = sequence(modifier);
            let groups = self.groups.iter().enumerate().skip(sequence.map_or(0, |sequence| next[sequence]));
            let (index, requirement) =
                groups.filter(|(index, _)| filled >> index & 1 == 0).find_map(|(index, group)| {
                    Some((index, group.choices.iter().find(|choice| spells(choice.0, modifier))?.1))
                })?;
            filled |= 1 << index;
            sequence.into_iter().for_each(|sequence| next[sequence] = index + 1);
            requirements.extend(requirement);
        }
        let is_complete =
            (0..).zip(&self.groups).all(|(index, group)| group.is_optional || filled >> index & 1 == 1);
        is_complete.then(|| [&self.requirements[..], &requirements].concat())
    }
}

impl Rule {
    fn check(&self, instruction: &Instruction<'_>, target: &Target, at: u32) -> Result {
        let find =
            |words: &[&'static str]| words.iter().copied().find(|word| instruction.modifiers.contains(word));
        if !self.conditions.iter().all(|(words, is_present)| find(words).is_some() == *is_present) {
            return Ok(());
        }
        let quoted = Quoted(instruction);
        let message = match &self.consequence {
            Consequence::Requires(requirement) => return target.check(requirement, at, quoted),
            Consequence::Needs(words) if find(words).is_some() => return Ok(()),
            Consequence::Needs(words) => format!("{quoted} needs `.{}`", words.join("` or `.")),
            Consequence::Forbidden => {
                let present: Vec<_> = self.conditions.iter().filter_map(|(words, _)| find(words)).collect();
                format!("{quoted} cannot have `.{}`", present.join("` with `."))
            }
        };
        Err(Problem::new(at, message).of_kind(target.unlisted(is_growing(instruction))))
    }
}

impl Spelling {
    pub(crate) fn of(instruction: &Instruction<'_>, target: &Target, at: u32) -> Result<Self> {
        let modifiers = &instruction.modifiers[..];
        let Some(opcode) = table::lookup(instruction.opcode) else {
            let message = format!("`{}` is no PTX instruction", instruction.opcode);
            return Err(Problem::new(at, message).of_kind(target.unlisted(true)));
        };
        let unmet = |requirements: Vec<Requirement>| requirements.into_iter().find(|one| !target.meets(one));
        let forms = opcode.forms.iter().filter_map(|form| Some((form, unmet(form.matches(modifiers)?))));
        let forms: Vec<_> = forms.collect();
        let Some(&(_, first_unmet)) = forms.first() else {
            if without_ignored_modifiers(instruction).is_some() {
                return Err(Problem::doubtful(at, explain(opcode, instruction)));
            }
            let is_variant =
                is_growing(instruction) && opcode.forms.iter().any(|form| form.resembles(modifiers));
            let has_new_word = is_variant || !modifiers.iter().all(|word| table::is_modifier(word));
            return Err(Problem::new(at, explain(opcode, instruction)).of_kind(target.unlisted(has_new_word)));
        };
        if let Some(requirement) = first_unmet.filter(|_| forms.iter().all(|form| form.1.is_some())) {
            target.check(&requirement, at, Quoted(instruction))?;
        }
        opcode.rules.iter().try_for_each(|rule| rule.check(instruction, target, at))?;
        Ok(Self {
            forms,
            types: modifiers.iter().filter_map(|word| Type::parse(word)).collect(),
            spaces: modifiers.iter().filter_map(|word| state_space(word)).collect(),
            vector: modifiers.iter().find_map(|word| word.strip_prefix('v')?.parse().ok()),
            columns: modifiers.iter().find_map(|word| shape_of_wgmma(word)).map_or(0, |shape| shape.0),
        })
    }
}

/// The modifiers without one that ptxas may ignore, or without all of those, if they then spell a form.
#[cold]
pub(crate) fn without_ignored_modifiers<'a>(instruction: &Instruction<'a>) -> Option<Vec<&'a str>> {
    let (opcode, modifiers) = (table::lookup(instruction.opcode)?, &instruction.modifiers[..]);
    if modifiers.len() > MOST_MODIFIERS || opcode.has_form(modifiers) {
        return None;
    }
    let is_stray =
        |word| [None, modifiers.first().copied()].iter().any(|&name| opcode.ignored.contains(&(name, word)));
    let kept = modifiers.iter().copied().filter(|word| !is_stray(word)).collect();
    let without_one = (0..modifiers.len())
        .filter(|&index| is_stray(modifiers[index]))
        .map(|index| without(modifiers, index));
    without_one.chain([kept]).find(|rest| opcode.has_form(rest))
}

fn without<'a>(modifiers: &[&'a str], index: usize) -> Vec<&'a str> {
    [&modifiers[..index], &modifiers[index + 1..]].concat()
}

impl Opcode {
    fn has_form(&self, modifiers: &[&str]) -> bool {
        self.forms.iter().any(|form| form.matches(modifiers).is_some())
    }
}

/// Says what is wrong with modifiers that spell no form, if it is one too many or one too few.
#[cold]
fn explain(opcode: &Opcode, instruction: &Instruction<'_>) -> String {
    let (modifiers, quoted) = (&instruction.modifiers, Quoted(instruction));
    if modifiers.len() > MOST_MODIFIERS {
        return format!("`{}` has too many modifiers", instruction.opcode);
    }
    if let Some(index) = (0..modifiers.len()).find(|&index| opcode.has_form(&without(modifiers, index))) {
        return format!("{quoted} cannot have `.{}`", modifiers[index]);
    }
    let choices = opcode.forms.iter().flat_map(|form| &form.groups).flat_map(|group| &group.choices);
    let mut missing: Vec<_> = choices.map(|choice| choice.0).collect();
    missing.sort_unstable();
    missing.dedup();
    missing.retain(|&word| opcode.has_form(&[&modifiers[..], &[word]].concat()));
    match missing[..] {
        [] => format!("{quoted} is no form of `{}`", instruction.opcode),
        _ => format!("{quoted} needs `.{}`", missing.join("` or `.")),
    }
}
