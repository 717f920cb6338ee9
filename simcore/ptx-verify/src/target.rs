//! A module's `.version` and `.target`, and what features require of them (manual, 11.1).

use ptx::ast::{Header, Version};
use ptx::{Index, SymbolKind};

use crate::{Problem, ProblemKind, Result, ensure};

pub(crate) const fn version(major: u32, minor: u32) -> Version {
    Version { major, minor }
}

/// The tables have every form of this version, whose manual they follow.
const DOCUMENTED: Version = version(9, 1);
/// Up to this version, the tables have the forms that are spelled with words that they know.
const LATEST: Version = version(9, 5);
/// The last minor version of each major one.
const LAST_MINORS: [u32; 8] = [5, 3, 2, 3, 1, 5, 8, 8];

/// Each architecture, and the version that brought it.
const ARCHITECTURES: &str = "10@1.0 11@1.0 12@1.2 13@1.2 20@2.0 21@2.0 30@3.0 32@4.0 35@3.1 37@4.1 50@4.0 52@4.1 \
    53@4.2 60@5.0 61@5.0 62@5.0 70@5.1 72@6.1 75@6.3 80@7.0 82@6.2 86@7.1 87@7.4 88@9.0 89@7.8 90@7.8 90a@8.0 \
    100@8.6 100a@8.6 100f@8.8 101@8.6 101a@8.6 101f@8.8 103@8.8 103a@8.8 103f@8.8 107@9.4 107a@9.4 107f@9.4 \
    110@9.0 110a@9.0 110f@9.0 120@8.7 120a@8.7 120f@8.8 121@8.8 121a@8.8 121f@8.8";

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub(crate) version: Version,
    /// The number of the architecture, such as 90 for `sm_90a`.
    number: u32,
    suffix: Option<char>,
    /// Whether the module says `texmode_independent`.
    pub(crate) has_samplers: bool,
}

fn split_architecture(name: &str) -> (u32, Option<char>) {
    let digits = name.trim_end_matches(['a', 'f']);
    // sm_101 is the former name of sm_110.
    let number = digits.parse().map_or(0, |number| if number == 101 { 110 } else { number });
    (number, name[digits.len()..].chars().next())
}

impl Target {
    /// Checks a module's header.
    pub fn of(text: &str, index: &Index) -> Result<Self> {
        let Header { version, targets, address_size } = &index.header;
        let at = |word: &str| text.find(word).unwrap_or(0) as u32;
        let last_minor = LAST_MINORS.get((version.major as usize).wrapping_sub(1));
        let exists = version.major > 0 && last_minor.is_none_or(|&last| version.minor <= last);
        ensure!(exists, at(".version"), "PTX has no version {version}");

        let mut target = Self { version: *version, number: 0, suffix: None, has_samplers: false };
        let (at, has) = (at(".target"), |word: &str| targets.iter().any(|target| target == word));
        for word in targets {
            let architecture = word.strip_prefix("sm_").or(word.strip_prefix("compute_"));
            let mut known = ARCHITECTURES.split(' ').filter_map(|entry| entry.split_once('@'));
            let requirement = match (known.find(|known| Some(known.0) == architecture), word.as_str()) {
                (Some((_, since)), _) => since,
                (_, "texmode_unified" | "texmode_independent") => "1.5",
                (_, "debug") => "3.0",
                (_, "map_f64_to_f32") => "/..13",
                _ if *version > LATEST => "",
                _ => return Err(Problem::new(at, format!("`{word}` is no target"))),
            };
            (target.number, target.suffix) =
                architecture.map_or((target.number, target.suffix), split_architecture);
            ensure!(target.number > 0, at, "`.target` must start with an architecture, such as `sm_80`");
            target.require(requirement, at, format_args!("`.target {word}`"))?;
        }
        target.has_samplers = has("texmode_independent");
        ensure!(!(target.has_samplers && has("texmode_unified")), at, "a module has one texturing mode");
        let is_debug_information =
            |symbol: &ptx::Symbol| matches!(symbol.kind, SymbolKind::Section | SymbolKind::Dwarf);
        let is_complete = !has("debug") || index.symbols.iter().any(is_debug_information);
        ensure!(is_complete, at, "`.target debug` needs a `.section` of debug information");
        if address_size.is_some() {
            target.require("2.3", at, "`.address_size`")?;
        }
        Ok(target)
    }

    /// The most bytes of static shared memory that a kernel can have.
    pub fn static_shared_limit(&self) -> u64 {
        match (self.number, self.suffix) {
            (120..130, Some('a')) => 99 << 10,
            (107, Some('a')) | (130.., Some('a')) => u64::MAX,
            (_, Some('a')) => 227 << 10,
            _ => 48 << 10,
        }
    }

    /// Whether the tables were written for this version.
    fn is_known(&self) -> bool {
        (version(2, 0)..=LATEST).contains(&self.version)
    }

    /// What to make of something that the tables lack, which may be spelled with a word that they lack too.
    pub(crate) fn unlisted(&self, has_new_word: bool) -> ProblemKind {
        let may_exist = !self.is_known() || has_new_word && self.version > DOCUMENTED;
        if may_exist { ProblemKind::Unknown } else { ProblemKind::Invalid }
    }

    pub(crate) fn require(&self, requirement: &'static str, at: u32, what: impl std::fmt::Display) -> Result {
        self.check(&Requirement::parse(requirement), at, what)
    }

    pub(crate) fn check(&self, requirement: &Requirement, at: u32, what: impl std::fmt::Display) -> Result {
        let Requirement { since, until, architectures } = *requirement;
        ensure!(self.version >= since, at, "{what} needs `.version {since}` or later");
        if let Some(until) = until {
            ensure!(self.version < until, at, "{what} is not in `.version {until}` or later");
        }
        if architectures.is_empty() || architectures.split('+').any(|wanted| self.is(wanted)) {
            return Ok(());
        }
        let message = match architectures.strip_prefix("..") {
            Some(first) => format!("{what} is not in `.target sm_{first}` or later"),
            None if architectures.ends_with(['a', 'f']) => {
                format!("{what} needs `.target sm_{}`", architectures.replace('+', "` or `sm_"))
            }
            None => format!("{what} needs `.target sm_{architectures}` or later"),
        };
        // A later version may give a feature to further targets.
        Err(Problem::new(at, message).of_kind(self.unlisted(false)))
    }

    pub(crate) fn meets(&self, requirement: &Requirement) -> bool {
        let Requirement { since, until, architectures } = *requirement;
        self.version >= since
            && until.is_none_or(|until| self.version < until)
            && (architectures.is_empty() || architectures.split('+').any(|wanted| self.is(wanted)))
    }

    fn is(&self, wanted: &str) -> bool {
        if let Some(first) = wanted.strip_prefix("..") {
            return self.number < split_architecture(first).0;
        }
        match split_architecture(wanted) {
            (number, None) => self.number >= number,
            (number, Some('a')) => (self.number, self.suffix) == (number, Some('a')),
            (number, Some(_)) => {
                self.suffix.is_some() && self.number >= number && self.number / 10 == number / 10
            }
        }
    }
}

/// The versions and targets that have a feature, written `VERSION/TARGETS`. Either part may be left out.
///
/// `7.8` is that version or a later one, and `..6.4` any before that one. `90` is sm_90 or a later target, `..70`
/// any before sm_70, `90a` only that one, and `100f` the specific targets of that family. `+` joins targets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Requirement {
    since: Version,
    until: Option<Version>,
    architectures: &'static str,
}

impl Requirement {
    pub(crate) fn parse(text: &'static str) -> Self {
        let (versions, architectures) = text.split_once('/').unwrap_or((text, ""));
        let (since, until) = versions.split_once("..").unwrap_or((versions, ""));
        let parse = |text: &str| {
            let (major, minor) = text.split_once('.')?;
            Some(version(major.parse().ok()?, minor.parse().ok()?))
        };
        Self { since: parse(since).unwrap_or(version(0, 0)), until: parse(until), architectures }
    }
}
