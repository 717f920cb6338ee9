//! Runs the spellings of the matrix instructions on generated data, on each GPU and at each vector width.
//!
//! The judge is a host computation from the manual's layout formulas, with sums in integers (`number.rs`).

mod kernel;
mod layout;
mod mma;
mod number;
mod refused;
mod transfer;
mod wgmma;
mod wmma;

use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::Library;
use cuda_sim_tests::driver::Driver;
use cuda_sim_tests::toolkit::{Toolkit, output_of};
use kernel::{Kernel, Suite};
use libtest_mimic::{Arguments, Trial};
use number::{Data, Random};

/// The name, compute capability and target of each GPU.
const GPUS: [(&str, u32, &str); 4] =
    [("t4", 75, "sm_75"), ("a100", 80, "sm_80"), ("h100", 90, "sm_90a"), ("rtx5090", 120, "sm_120a")];
const WIDTHS: [&str; 3] = ["portable", "avx2", "avx512"];

/// The library reads its settings once, so each test runs in a process of its own, started with this argument.
const CHILD: &str = "--child";

fn main() -> Result<ExitCode> {
    if let [_, flag, job] = &env::args().collect::<Vec<_>>()[..]
        && flag == CHILD
    {
        let driver = Driver::open(&Library::from_env()?.path)?;
        match GPUS.into_iter().find(|gpu| gpu.0 == job) {
            Some((_, architecture, target)) => run(&driver, architecture, target)?,
            None => refused::by_the_driver(&driver)?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    let mut trials = Vec::new();
    let mut add = |name: String, test: Box<dyn FnOnce() -> Result<()> + Send>| {
        trials.push(Trial::test(format!("matrix::{name}"), || {
            test().map_err(|error| format!("{error:#}").into())
        }));
    };
    for (gpu, architecture, target) in GPUS {
        for width in WIDTHS {
            add(format!("{gpu}::{width}"), Box::new(move || child(gpu, gpu, width, 0)));
        }
        add(format!("{gpu}::ptxas"), Box::new(move || ptxas_agrees(architecture, target)));
    }
    // The simulator turns a status of 0 into 69 once it has met a spelling that it does not know.
    add("refused".into(), Box::new(|| child("refused", "h100", "portable", 69)));
    add("refused::ptxas".into(), Box::new(refused::by_ptxas));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn child(job: &str, gpu: &str, width: &str, status: i32) -> Result<()> {
    let mut command =
        cuda_sim_tests::child(&env::current_exe()?, &[("CUDA_SIM_GPU", gpu), ("CUDA_SIM_SIMD", width)]);
    let output = command.args([CHILD, job]).output()?;
    ensure!(
        output.status.code() == Some(status),
        "{}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// The kernels whose instructions the GPU has. Their text does not depend on the data.
fn kernels(architecture: u32, data: Data) -> Vec<Kernel> {
    let mut suite = Suite { architecture, random: Random::new(data), kernels: Vec::new() };
    transfer::add(&mut suite);
    mma::add(&mut suite);
    wmma::add(&mut suite);
    wgmma::add(&mut suite);
    suite.kernels
}

fn module(target: &str, entries: impl Iterator<Item = String>) -> String {
    format!(".version 9.1\n.target {target}\n.address_size 64\n{}", entries.collect::<String>())
}

fn entries(kernels: &[Kernel]) -> impl Iterator<Item = String> {
    kernels.iter().enumerate().map(|(index, kernel)| kernel.entry(&format!("k{index}")))
}

fn run(driver: &Driver, architecture: u32, target: &str) -> Result<()> {
    let mut loaded = None;
    for data in [
        Data::Ordinary,
        Data::Wide,
        Data::Tiny,
        Data::Edges,
        Data::Scattered,
        Data::Low,
        Data::High,
        Data::Full,
    ] {
        let kernels = kernels(architecture, data);
        ensure!(!kernels.is_empty(), "nothing to run");
        let module =
            loaded.map_or_else(|| driver.load((module(target, entries(&kernels)) + "\0").as_bytes()), Ok)?;
        loaded = Some(module);
        for (index, kernel) in kernels.iter().enumerate() {
            let checked = driver
                .function(module, &format!("k{index}"))
                .and_then(|function| kernel.check(driver, function));
            checked.with_context(|| format!("with {data:?} data:\n{}", kernel.body))?;
        }
        println!("{} kernels passed with {data:?} data", kernels.len());
    }
    Ok(())
}

/// ptxas accepts the kernels that no older GPU has.
fn ptxas_agrees(architecture: u32, target: &str) -> Result<()> {
    let mut kernels = kernels(architecture, Data::Ordinary);
    kernels.retain(|kernel| kernel.architecture == architecture);
    assemble(target, &module(target, entries(&kernels)))
}

fn assemble(target: &str, ptx: &str) -> Result<()> {
    let toolkit = Toolkit::from_env()?;
    let assembled = toolkit.cached("cubin", ptx, |output| {
        let input = output.with_extension("ptx");
        fs::write(&input, ptx)?;
        output_of(
            toolkit.tool("ptxas").args([&format!("-arch={target}"), "-O0", "-o"]).arg(output).arg(input),
        )
        .map(drop)
    });
    assembled.map(drop)
}
