//! The valid modules that mutants start from: the spellings, the cases, and what nvcc makes of some programs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use cuda_sim_tests::case::Case;
use cuda_sim_tests::spellings::{self, Section};
use cuda_sim_tests::toolkit::Toolkit;
use cuda_sim_tests::{files_in, read_text};
use fastrand::Rng;
use regex_lite::Regex;

/// The programs to compile, each as its path from the folder of the tests and its flags for nvcc.
const PROGRAMS: [(&str, &str); 6] = [
    ("../examples/transpose.cu", "-arch=sm_75 -lineinfo"),
    ("../ptx/tests/data/features.cu", "-arch=sm_90"),
    ("programs/calls.cu", "-arch=sm_80"),
    ("programs/variables.cu", "-arch=sm_120"),
    ("programs/warp.cu", "-arch=sm_86"),
    ("../examples/racy_sum.cu", "-arch=sm_80 -G"),
];
/// ptxas is slow on a larger module.
const MOST_BYTES: usize = 24 << 10;

pub struct Corpus {
    sections: Vec<Section>,
    /// The spellings of each opcode, as positions in `sections`.
    spellings: Vec<Vec<(usize, usize)>>,
    /// The modules of each file of cases, one for each kernel.
    cases: Vec<Vec<String>>,
    compiled: Vec<Vec<String>>,
    /// Each opcode's modifiers.
    pub modifiers: BTreeMap<String, Vec<String>>,
}

impl Corpus {
    pub fn new(toolkit: &Toolkit) -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut sections = Vec::new();
        for path in files_in(&root.join("spellings"), &["txt"])? {
            sections.extend(spellings::read(&path)?);
        }
        let mut by_opcode = BTreeMap::<_, (Vec<_>, BTreeSet<_>)>::new();
        for (number, section) in sections.iter().enumerate() {
            for (index, spelling) in section.spellings.iter().enumerate() {
                let statement =
                    spelling.rsplit("; ").find(|statement| !statement.contains(": ")).unwrap_or(spelling);
                let mut words =
                    statement.split(' ').find(|word| !word.starts_with('@')).unwrap_or_default().split('.');
                let (positions, modifiers) =
                    by_opcode.entry(words.next().unwrap_or_default().to_owned()).or_default();
                positions.push((number, index));
                modifiers.extend(words.map(str::to_owned));
            }
        }
        let mut cases = Vec::new();
        for path in files_in(&root.join("cases"), &["ptx", "table"])? {
            let case = Case::read(&path)?;
            cases.extend(case.load_error.is_none().then(|| by_kernel(&case.ptx)).transpose()?);
        }
        let mut compiled = Vec::new();
        for (source, flags) in PROGRAMS {
            let flags: Vec<OsString> =
                flags.split(' ').chain(["-ptx", "-std=c++17"]).map(Into::into).collect();
            compiled.push(by_kernel(&read_text(&toolkit.compile(&[root.join(source)], &flags)?)?)?);
        }
        cases.retain(|modules| !modules.is_empty());
        compiled.retain(|modules| !modules.is_empty());
        let spellings = by_opcode.values().map(|entry| entry.0.clone()).collect();
        let modifiers =
            by_opcode.into_iter().map(|(opcode, entry)| (opcode, Vec::from_iter(entry.1))).collect();
        Ok(Self { sections, spellings, cases, compiled, modifiers })
    }

    /// A module with one statement on each line.
    pub fn draw(&self, rng: &mut Rng) -> String {
        let text = match rng.u32(..4) {
            0 => pick(&pick(&self.cases, rng)[..], rng).clone(),
            1 => pick(&pick(&self.compiled, rng)[..], rng).clone(),
            _ => {
                let &(section, index) = pick(&pick(&self.spellings, rng)[..], rng);
                self.sections[section].module_of(&self.sections[section].spellings[index])
            }
        };
        let lines = text.lines().map(|line| line.split("//").next().unwrap_or_default().trim());
        let text: String = lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect();
        text.replace('\t', " ").replace("; ", ";\n").replace("{ ", "{\n")
    }
}

pub fn pick<'a, T>(all: &'a [T], rng: &mut Rng) -> &'a T {
    &all[rng.usize(..all.len())]
}

/// A module for each kernel, without the other kernels.
fn by_kernel(text: &str) -> Result<Vec<String>> {
    let (mut kernels, mut from) = (Vec::new(), 0);
    let head = Regex::new(r"(?m)^(\.visible |\.weak )?\.entry[^;{]*\{")?;
    while let Some(found) = head.find_at(text, from) {
        let mut depth = 1;
        let closes = |letter| {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            depth == 0
        };
        from = text[found.end()..].find(closes).map_or(text.len(), |length| found.end() + length + 1);
        kernels.push(found.start()..from);
    }
    let mut between: Vec<_> = kernels.windows(2).map(|pair| &text[pair[0].end..pair[1].start]).collect();
    between.insert(0, &text[..kernels.first().map_or(0, |first| first.start)]);
    between.push(&text[from..]);
    let module = |(index, kernel): (usize, std::ops::Range<usize>)| {
        [between[..=index].concat(), text[kernel].into(), between[index + 1..].concat()].concat()
    };
    Ok(kernels.into_iter().enumerate().map(module).filter(|module| module.len() <= MOST_BYTES).collect())
}
