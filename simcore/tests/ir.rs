//! Each kernel of the tests' PTX verifies after every pass, and prints as text that parses back to it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::case::Case;
use cuda_sim_tests::toolkit::Toolkit;
use cuda_sim_tests::{files_in, read_text, spellings};
use fatbin::NewerPtx;
use ir::Kernel;
use simcore::memory::{Memory, Owner};
use simcore::module::{Image, Instrumentation, Module};

const PLAIN: Instrumentation<'_> = Instrumentation { observer: false, trace: false, coverage: None };
const INSTRUMENTED: Instrumentation<'_> = Instrumentation { observer: true, trace: true, coverage: None };

fn tests_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests")
}

fn round_trip(kernel: &Kernel) -> Result<()> {
    ensure!(
        kernel.to_string().parse::<Kernel>()? == kernel.clone().renumbered(),
        "it parses to another kernel"
    );
    Ok(())
}

fn check_kernel(mut kernel: Kernel) -> Result<()> {
    kernel.verify().context("after lowering")?;
    round_trip(&kernel).context("after lowering")?;
    for (name, pass) in passes::PIPELINE {
        if pass(&mut kernel).is_err() {
            return Ok(());
        }
        kernel.verify().with_context(|| format!("after `{name}`"))?;
    }
    round_trip(&kernel).context("after the passes")
}

/// Gives the number of kernels that could be lowered. Some tests are of PTX that is refused.
fn check_module(units: Vec<String>, forms: &[Instrumentation<'_>]) -> Result<usize> {
    let Ok(image) = Image::link(units) else { return Ok(0) };
    let module = Module::new(Arc::new(image), Arc::new(Memory::new(1 << 30)), Owner::default());
    let mut count = 0;
    for name in module.image().kernel_names() {
        for lowered in forms.iter().filter_map(|&form| module.lower(name, form).ok()) {
            check_kernel(lowered.kernel).context(name.to_owned())?;
            count += 1;
        }
    }
    Ok(count / forms.len())
}

fn check_text(ptx: String, path: &Path) -> Result<usize> {
    check_module(vec![ptx], &[PLAIN, INSTRUMENTED]).context(path.display().to_string())
}

#[test]
fn cases() -> Result<()> {
    let mut count = 0;
    for path in files_in(&tests_dir().join("cases"), &["ptx", "table"])? {
        count += check_text(Case::read(&path)?.ptx, &path)?;
    }
    ensure!(count > 500, "only {count} kernels were lowered");
    Ok(())
}

#[test]
fn spellings() -> Result<()> {
    let mut count = 0;
    for path in files_in(&tests_dir().join("spellings"), &["txt"])? {
        for section in spellings::read(&path)? {
            count += check_text(section.module(16), &path)?;
        }
    }
    ensure!(count > 500, "only {count} kernels were lowered");
    Ok(())
}

#[test]
fn compiled_programs() -> Result<()> {
    for (source, flag) in [("../ptx/tests/data/features.cu", "-G"), ("programs/calls.cu", "-lineinfo")] {
        let (path, flags) = (tests_dir().join(source), ["-ptx", "-arch=sm_90", flag].map(OsString::from));
        let ptx = read_text(&Toolkit::from_env()?.compile(std::slice::from_ref(&path), &flags)?)?;
        ensure!(check_text(ptx, &path)? > 0, "no kernel of {source} was lowered");
    }
    Ok(())
}

/// `scripts/test-ir` runs it on the programs that the tests have built, and on large libraries.
#[test]
#[ignore = "it takes the files that CUDA_SIM_TEST_FILES names"]
fn binaries() -> Result<()> {
    let mut count = 0;
    for path in
        env::split_paths(&env::var_os("CUDA_SIM_TEST_FILES").context("CUDA_SIM_TEST_FILES is not set")?)
    {
        let bytes = fs::read(&path)?;
        let Ok(modules) = fatbin::modules(&bytes) else { continue };
        let check = |module: &fatbin::Module<'_>| {
            let units = [120, 90].into_iter().find_map(|gpu| module.select(gpu, NewerPtx::Always).ok());
            check_module(units.into_iter().flatten().map(|unit| unit.text).collect(), &[PLAIN])
        };
        let threads = thread::available_parallelism()?.get();
        let share = |first| modules.iter().skip(first).step_by(threads).map(check).sum::<Result<usize>>();
        count += thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
            workers.into_iter().map(|worker| worker.join().unwrap()).sum::<Result<usize>>()
        })
        .context(path.display().to_string())?;
    }
    println!("{count} kernels");
    ensure!(count > 0, "no kernel was lowered");
    Ok(())
}
