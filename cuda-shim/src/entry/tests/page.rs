//! Generates the lists in `docs/driver-api.md` from the table of entry points.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::{Answer, table};
use crate::entry::EntryPoint;

const MARKER: &str = "<!-- The rest is generated: CUDA_SIM_TEST_UPDATE=1 scripts/test driver_api_page -->\n";
const WIDTH: usize = 120;

/// `label`, then the names, in lines that fit.
fn paragraph(label: &str, names: &BTreeSet<&str>) -> String {
    let mut lines = vec![format!("**{label}:**")];
    for name in names {
        match lines.last_mut() {
            Some(line) if line.len() + name.len() + 3 <= WIDTH => *line += &format!(" `{name}`"),
            _ => lines.push(format!("`{name}`")),
        }
    }
    if names.is_empty() { String::new() } else { format!("\n{}\n", lines.join("\n")) }
}

fn section(root: &Path, entries: &[&EntryPoint]) -> String {
    let source = fs::read_to_string(root.join(entries[0].row.file)).unwrap();
    let subject = source.lines().next().and_then(|line| line.strip_prefix("//! The entry points for "));
    let subject = subject.expect("a table's first line gives its subject").trim_end_matches('.');
    let (mut working, mut old, mut unsupported) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut headless = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in entries {
        let works =
            |other: &EntryPoint| other.name() == entry.name() && matches!(other.row.answer, Answer::Works(_));
        match entry.row.answer {
            Answer::Works(_) => working.insert(entry.name()),
            Answer::Headless { lacking, error } => {
                headless.entry((lacking, error.to_string())).or_default().insert(entry.name())
            }
            Answer::Unsupported if table::all().any(works) => old.insert(entry.symbol),
            Answer::Unsupported => unsupported.insert(entry.name()),
        };
    }
    let mut text = format!("\n## {}{}\n", subject[..1].to_uppercase(), &subject[1..]);
    text += &paragraph("Work", &working);
    if !headless.is_empty() {
        text +=
            "\n| The GPU has no | `CUDA_ERROR_` | Functions that answer as a headless GPU |\n|---|---|---|\n";
    }
    for ((lacking, error), names) in headless {
        let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
        text +=
            &format!("| {lacking} | `{}` | {} |\n", error.trim_start_matches("CUDA_ERROR_"), names.join(" "));
    }
    text + &paragraph("Not supported", &unsupported)
        + &paragraph("Not supported as these exact symbols", &old)
}

#[test]
fn the_driver_api_page_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let path = root.join("docs/driver-api.md");
    let page = fs::read_to_string(&path).unwrap();
    let (introduction, _) = page.split_once(MARKER).expect("the page has lost its marker");
    let entries: Vec<_> = table::all().collect();
    let sections = entries.chunk_by(|a, b| a.row.file == b.row.file).map(|entries| section(&root, entries));
    let wanted = [introduction, MARKER, &sections.collect::<String>()].concat();
    if std::env::var_os("CUDA_SIM_TEST_UPDATE").is_some() {
        return fs::write(path, wanted).unwrap();
    }
    assert!(
        page == wanted,
        "docs/driver-api.md is stale; run `CUDA_SIM_TEST_UPDATE=1 scripts/test driver_api_page`"
    );
}
