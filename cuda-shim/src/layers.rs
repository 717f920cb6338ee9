//! Tests that the top-level modules depend on each other in one direction only, in the order that `lib.rs` gives.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn files_of(module: &Path) -> Vec<PathBuf> {
    match fs::read_dir(module) {
        Ok(entries) => entries.flat_map(|entry| files_of(&entry.unwrap().path())).collect(),
        Err(_) => vec![module.with_extension("rs")],
    }
}

/// The top-level modules that a file names, through `crate::` or through `depth` times `super::`.
fn modules_named(source: &str, depth: usize) -> Vec<String> {
    let code = Regex::new("//.*").unwrap().replace_all(source, "");
    let paths = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*)")).unwrap();
    let first_segments = Regex::new(r"(?:^|[{,])\s*(\w+)(?:::\{[^}]*\})?").unwrap();
    let names =
        |path: &str| Vec::from_iter(first_segments.captures_iter(path).map(|name| name[1].to_owned()));
    paths.captures_iter(&code).flat_map(|path| names(&path[1])).collect()
}

#[test]
fn every_form_of_path_is_seen() {
    let source =
        "use crate::{a, b::{x, y}, c::z}; use super::super::d::x; use super::x; crate::e::x(); // crate::x";
    assert_eq!(modules_named(source, 2), ["a", "b", "c", "d", "e"]);
}

#[test]
fn no_module_names_one_of_its_own_or_a_later_layer() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let declaration = Regex::new(r"(?m)^mod (\w+);").unwrap();
    let modules = |group| Vec::from_iter(declaration.captures_iter(group).map(|found| found[1].to_owned()));
    let layers: Vec<_> = include_str!("lib.rs").split("\n\n").map(modules).collect();
    let mut wrong = Vec::new();
    for (level, layer) in layers.iter().enumerate() {
        let forbidden = layers[level..].concat();
        for module in layer.iter().filter(|&module| module != "layers") {
            for file in files_of(&root.join(module)) {
                let path = file.strip_prefix(&root).unwrap();
                let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
                let named = modules_named(&fs::read_to_string(&file).unwrap(), depth).into_iter();
                let upward = named.filter(|name| name != module && forbidden.contains(name));
                wrong.extend(upward.map(|name| format!("{} names `{name}`", path.display())));
            }
        }
    }
    assert!(layers.concat().len() > 10, "lib.rs was not understood");
    assert!(wrong.is_empty(), "{wrong:#?}");
}
