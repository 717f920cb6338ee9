//! Checks that mutated PTX is parsed, printed and lowered, or gives an error.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use cuda_sim_tests::case::Case;
use cuda_sim_tests::fuzz::{Fuzzer, Mutator};
use cuda_sim_tests::toolkit::Toolkit;
use cuda_sim_tests::{files_in, read_text, spellings};
use ptx::ast::{Item, ItemKind, Variable};
use ptx::{Index, Symbol, SymbolKind};
use simcore::memory::{Memory, Owner};
use simcore::module::{Image, LoadError, Module};

#[test]
fn fuzz() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut modules = vec![read_text(&root.join("ptx/tests/data/forms.ptx"))?];
    for path in files_in(&root.join("tests/cases"), &["ptx"])? {
        modules.push(Case::read(&path)?.ptx);
    }
    for path in files_in(&root.join("tests/spellings"), &["txt"])? {
        for mut section in spellings::read(&path)? {
            // A sample of the spellings is enough, since the mutations find the rest.
            section.spellings = section.spellings.into_iter().step_by(5).collect();
            modules.push(section.module(6));
        }
    }
    for flag in ["-lineinfo", "-G"] {
        let flags = ["-ptx", "-arch=sm_90", flag].map(Into::into);
        modules.push(read_text(
            &Toolkit::from_env()?.compile(&[root.join("ptx/tests/data/features.cu")], &flags)?,
        )?);
    }
    // There are few whole programs beside the lists of spellings, so they are drawn more often.
    let seeds = modules.iter().flat_map(|text| {
        let kernels = kernels_of(text);
        let repeats = if kernels.len() < 20 { 20 } else { 1 };
        std::iter::repeat_n(kernels, repeats).flatten()
    });
    let read =
        |text: &[u8], _: &Path| read(&String::from_utf8_lossy(text)).map_err(|error| error.to_string());
    Fuzzer {
        file_name: "module.ptx",
        seeds: seeds.map(Into::into).collect(),
        quick_count: 10_000,
        mutate,
        read,
    }
    .run()
}

/// Returns a module for each kernel, without the other kernels and the comments between items.
fn kernels_of(text: &str) -> Vec<String> {
    let Ok(mut index) = Index::new(text) else { return Vec::new() };
    index.symbols.dedup_by_key(|symbol| symbol.item);
    let (kernels, rest): (Vec<&Symbol>, Vec<&Symbol>) =
        index.symbols.iter().partition(|symbol| symbol.kind == SymbolKind::Entry);
    let mut shared = ptx::ast::Module { header: index.header.clone(), items: Vec::new() }.to_string();
    for symbol in
        rest.iter().filter(|symbol| symbol.kind != SymbolKind::Section || symbol.item.range().len() < 2000)
    {
        shared.extend([symbol.item.of(text), "\n"]);
    }
    kernels.iter().map(|kernel| format!("{shared}{}\n", kernel.item.of(text))).collect()
}

fn mutate(mutator: &mut Mutator, text: &mut Vec<u8>, other: &[u8]) {
    mutator.text(text, other, b"\n\n\n;,");
}

fn variables(item: Item<'_>) -> Vec<Variable<'_>> {
    if let ItemKind::Variables(variables) = item.kind { variables } else { Vec::new() }
}

fn read(text: &str) -> Result<(), LoadError> {
    if let Ok(tree) = ptx::parse(text) {
        let mut items = Index::new(text).expect("what parses has an index").symbols;
        let is_variable =
            |symbol: &&Symbol| matches!(symbol.kind, SymbolKind::Variable(_) | SymbolKind::VariableRange(..));
        let alone = items.iter().filter(is_variable).map(|symbol| ptx::parse_variable(text, symbol).unwrap());
        assert!(
            alone.flat_map(variables).eq(tree.items.iter().cloned().flat_map(variables)),
            "a variable differs alone"
        );
        items.dedup_by_key(|symbol| symbol.item);
        assert!(
            items.iter().map(|symbol| symbol.item).eq(tree.items.iter().map(|item| item.span)),
            "the index differs"
        );
        assert!(ptx::parse(&tree.to_string()).is_ok(), "what is printed does not parse");
    }
    let image = Arc::new(Image::link(vec![text.into()])?);
    if text.len().is_multiple_of(4) {
        image.cover();
    }
    let module = Module::new(Arc::clone(&image), Arc::new(Memory::new(64 << 20)), Owner::default());
    for symbol in Index::new(text)?.symbols {
        _ = module.variable(symbol.name.of(text));
    }
    image.kernel_names().try_for_each(|name| module.kernel(name).map(drop))
}
