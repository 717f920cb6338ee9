//! Each file in `cases` has a kernel, a line `--- PASS`, and the kernel that the pass must make of it.

use std::fs;
use std::path::Path;

use ir::Kernel;

fn parse(text: &str, path: &Path) -> Kernel {
    let kernel: Kernel = text.parse().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    kernel.verify().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    kernel
}

#[test]
fn each_pass_gives_what_its_files_expect() {
    let (mut untested, mut failures) = (Vec::from(passes::PIPELINE.map(|(name, _)| name)), 0);
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        let path = entry.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let (before, rest) = text.split_once("\n--- ").expect("a file names its pass");
        let (name, after) = rest.split_once('\n').unwrap();
        let (_, pass) = passes::PIPELINE.into_iter().find(|pass| pass.0 == name).expect("the pass exists");
        let mut kernel = parse(before, &path);
        pass(&mut kernel).unwrap();
        kernel.verify().unwrap();
        if kernel.clone().renumbered() != parse(after, &path) {
            eprintln!("{} gives:\n{kernel}", path.display());
            failures += 1;
        }
        untested.retain(|&other| other != name);
    }
    assert_eq!((failures, untested), (0, Vec::new()));
}
