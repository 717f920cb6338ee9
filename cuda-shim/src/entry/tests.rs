//! Checks the table, and the numbers that the library declares, against the toolkit's headers.

mod calls;
mod declarations;
mod page;

use std::path::Path;

use options::identity::CUDA_VERSION;
use regex_lite::Regex;
use simcore::device::Attribute;

use super::lookup::{Lookup, find};
use super::table;
use crate::boundary::parameter::Kind;

/// What the tests know of a row, beyond its symbol.
pub struct Row {
    /// The table's source file.
    pub file: &'static str,
    pub answer: Answer,
}

pub enum Answer {
    /// The function is implemented, and this gives each parameter's kind and size.
    Works(fn() -> Vec<(Kind, usize)>),
    Headless {
        lacking: &'static str,
        error: crate::error::Error,
    },
    Unsupported,
}

macro_rules! row {
    (@ $($answer:tt)*) => { $crate::entry::tests::Row { file: file!(), answer: $crate::entry::tests::Answer::$($answer)* } };
    () => { $crate::entry::tests::row!(@ Unsupported) };
    (($($type:ty),*)) => { $crate::entry::tests::row!(@ Works(|| vec![$($crate::entry::tests::parameter::<$type>()),*])) };
    ($lacking:literal $error:ident) => {
        $crate::entry::tests::row!(@ Headless { lacking: $lacking, error: $crate::error::Error::$error })
    };
}
pub(super) use row;

pub fn parameter<T>() -> (Kind, usize) {
    (Kind::of(std::any::type_name::<T>()), size_of::<T>())
}

fn header(name: &str) -> String {
    let root = std::env::var_os("CUDA_SIM_TEST_TOOLKIT").expect("scripts/test sets CUDA_SIM_TEST_TOOLKIT");
    std::fs::read_to_string(Path::new(&root).join("include").join(name)).unwrap()
}

/// The groups of each match, of which there must be at least `least`.
fn matches<const N: usize>(text: &str, pattern: &str, least: usize) -> Vec<[String; N]> {
    let found: Vec<_> = Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found.extract().1.map(String::from))
        .collect();
    assert!(found.len() >= least, "only {} matches of {pattern}", found.len());
    found
}

#[test]
fn every_function_of_the_header_is_exported() {
    let header = header("cuda.h");
    let declared = matches(&header, r"CUresult CUDAAPI (cu\w+) ?\(", 400);
    let renamed = matches(&header, r"#define cu\w+ +(?:__CUDA_API_PT..\()?(cu\w+)", 100);
    for [symbol] in declared.iter().chain(&renamed).filter(|[symbol]| symbol != "cuGetProcAddress_v2_ptsz") {
        assert!(table::all().any(|entry| entry.symbol == symbol), "{symbol}");
    }
}

#[test]
fn every_versioned_signature_resolves_to_a_variant_of_that_version() {
    for [name, version, suffix] in matches(&header("cudaTypedefs.h"), r"\*PFN_(cu\w+?)_v(\d+)(_pt..|)\)", 500)
    {
        let version = version.parse().unwrap();
        let entry = find(&name, version, !suffix.is_empty()).unwrap();
        assert!(
            entry.since == version && entry.is_per_thread() != suffix.is_empty(),
            "{name} {version}{suffix}"
        );
    }
}

#[test]
fn the_newest_variant_is_the_one_that_the_header_means() {
    let header = header("cuda.h");
    let [[version]] = &matches(&header, r"#define CUDA_VERSION (\d+)", 1)[..] else {
        panic!("several versions")
    };
    if version.parse() == Ok(CUDA_VERSION) {
        for [name, symbol] in matches(&header, r"#define (cu[A-Za-z0-9]+) +__CUDA_API_PT..\((cu\w+)\)", 50) {
            let found = find(&name, CUDA_VERSION, true).unwrap().symbol;
            // A later variant that the header leaves to be asked for by name is newer still.
            assert!(found[..found.len() - "_ptsz".len()] >= *symbol, "{name}: {found}");
        }
    }
    let symbol = |name, version, per_thread| find(name, version, per_thread).map(|entry| entry.symbol);
    assert_eq!(symbol("cuMemcpyHtoD", 7000, true), Ok("cuMemcpyHtoD_v2_ptds"));
    assert_eq!(symbol("cuMemcpyHtoD", 13000, false), Ok("cuMemcpyHtoD_v2"));
    assert_eq!(symbol("cuCtxCreate", 11040, true), Ok("cuCtxCreate_v3"));
    assert_eq!(symbol("cuLibraryLoadData", 11080, false), Err(Lookup::VersionTooOld));
    assert_eq!(symbol("cuMemAlloc_v2", 13000, false), Err(Lookup::NoSuchSymbol));
}

#[test]
fn every_error_has_its_name() {
    for [name, code] in matches(&header("cuda.h"), r"(?m)^ +(CUDA_(?:SUCCESS|ERROR_\w+)) += (\d+)", 80) {
        assert_eq!(crate::error::describe(code.parse().unwrap()).unwrap().0.to_str(), Ok(&*name));
    }
}

#[test]
fn every_device_attribute_has_its_number() {
    let declared = matches(&header("cuda.h"), r"(?m)^ +CU_DEVICE_ATTRIBUTE_(\w+) += (\d+)", 120);
    for [name, number] in &declared {
        let attribute = Attribute::from_repr(number.parse().unwrap()).expect(name);
        // Some numbers have an old name besides.
        let mut names = declared.iter().filter(|[_, other]| other == number).map(|[name, _]| name);
        assert!(names.any(|name| name.to_lowercase().parse() == Ok(attribute)), "{name}");
    }
}
