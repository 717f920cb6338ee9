//! One test for each file of `cases/` on each engine and at each vector width, and one that ptxas agrees it is valid.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::case::Case;
use cuda_sim_tests::outcome::LineStyle;
use cuda_sim_tests::toolkit::{Toolkit, output_of};
use cuda_sim_tests::{Library, Way, child, files_in, ways};
use libtest_mimic::{Arguments, Trial};
use regex_lite::Regex;

fn main() -> Result<ExitCode> {
    let mut trials = Vec::new();
    for path in files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("cases"), &["ptx", "table"])? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        for way in ways().map(Some).chain([None]) {
            let (path, label) = (path.clone(), way.map_or("ptxas".to_owned(), |way| way.to_string()));
            let test = move || way.map_or_else(|| ptxas_agrees(&path), |way| run(&path, way));
            trials.push(Trial::test(format!("{name}::{label}"), move || {
                test().map_err(|error| format!("{error:#}").into())
            }));
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn run(path: &Path, way: Way) -> Result<()> {
    let library = Library::from_env()?;
    let mut command = child(Path::new(env!("CARGO_BIN_EXE_ptx-case")), &way.variables());
    command.arg(path).arg("--driver").arg(&library.path);
    if let Some(dir) = env::var_os("CUDA_SIM_TEST_RECORD").map(PathBuf::from) {
        fs::create_dir_all(&dir)?;
        let name = path.file_name().unwrap_or_default().display();
        command.arg("--record").arg(dir.join(format!("{name}.{way}.txt")));
    }
    Case::read(path)?.outcome.check(&mut command, library.is_simulator, &LineStyle::Number)
}

/// ptxas accepts the case's module, unless the case expects it not to load.
fn ptxas_agrees(path: &Path) -> Result<()> {
    let (case, toolkit) = (Case::read(path)?, Toolkit::from_env()?);
    let target =
        Regex::new(r"(?m)^\s*\.target\s+sm_(\d+)(\w?)")?.captures(&case.ptx).context("no .target")?;
    // Current toolkits read PTX for older GPUs, but no longer compile for them.
    let arch = format!("-arch=sm_{}{}", target[1].parse::<u32>()?.max(75), &target[2]);
    let assembled = toolkit.cached("cubin", &case.ptx, |output| {
        let input = output.with_extension("ptx");
        fs::write(&input, &case.ptx)?;
        output_of(toolkit.tool("ptxas").args([&arch, "-O0", "-o"]).arg(output).arg(input)).map(drop)
    });
    match case.load_error {
        None => assembled.map(drop),
        Some(_) => {
            ensure!(assembled.is_err(), "ptxas accepts the module, so it is not bad PTX");
            Ok(())
        }
    }
}
