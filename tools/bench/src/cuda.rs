//! What is timed through the Driver API.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::driver::{Buffer, Driver, Function, Geometry};
use cuda_sim_tests::toolkit::Toolkit;

use crate::timing::Timing;
use crate::workload::{Argument, Workload};

/// The number of empty launches in one timed batch.
pub const BATCH: u32 = 20_000;

/// The PTX of kernels.cu, with more flags for nvcc.
pub fn kernels_ptx(flags: &[&str]) -> Result<PathBuf> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels.cu");
    let flags: Vec<_> = ["-arch=sm_80", "-ptx"].iter().chain(flags).map(Into::into).collect();
    Toolkit::from_env()?.compile(&[source], &flags)
}

fn image(flags: &[&str]) -> Result<Vec<u8>> {
    let mut ptx = fs::read(kernels_ptx(flags)?)?;
    ptx.push(0);
    Ok(ptx)
}

fn kernel(driver: &Driver, name: &str) -> Result<Function> {
    driver.function(driver.load(&image(&[])?)?, name)
}

/// A workload whose buffers are on the device.
struct Uploaded<'a> {
    driver: &'a Driver,
    workload: &'a Workload,
    buffers: Vec<Buffer<'a>>,
    arguments: Vec<Vec<u8>>,
}

impl<'a> Uploaded<'a> {
    fn new(driver: &'a Driver, workload: &'a Workload) -> Result<Self> {
        let (mut buffers, mut arguments) = (Vec::new(), Vec::new());
        for argument in &workload.arguments {
            match argument {
                Argument::Scalar(bytes) => arguments.push(bytes.to_vec()),
                Argument::Buffer(bytes) => {
                    let buffer = driver.upload(bytes)?;
                    arguments.push(buffer.argument());
                    buffers.push(buffer);
                }
            }
        }
        Ok(Self { driver, workload, buffers, arguments })
    }

    /// Launches the workload's kernel, and waits for it.
    fn run(&self, function: Function) -> Result<()> {
        // SAFETY: a workload's arguments are those of its kernel.
        unsafe { self.driver.launch(function, self.workload.geometry, &self.arguments) }?;
        self.driver.synchronize()
    }

    fn check(&self) -> Result<()> {
        (self.workload.check)(&self.buffers.last().context("no output")?.download()?)
    }
}

/// Checks a first launch, and times `runs` more.
pub fn time_kernel(driver: &Driver, workload: &Workload, runs: u32) -> Result<Timing> {
    let (function, uploaded) = (kernel(driver, &workload.entry)?, Uploaded::new(driver, workload)?);
    uploaded.run(function)?;
    uploaded.check()?;
    Timing::of(runs, || uploaded.run(function))
}

/// Times loading a `-G` build and a first launch from it, which is checked.
pub fn time_debug_build(driver: &Driver, workload: &Workload) -> Result<Timing> {
    let (image, uploaded) = (image(&["-G"])?, Uploaded::new(driver, workload)?);
    let timing = Timing::of(1, || uploaded.run(driver.function(driver.load(&image)?, &workload.entry)?))?;
    uploaded.check()?;
    Ok(timing)
}

/// Times queueing a batch of empty launches and waiting for them all.
pub fn time_empty_launches(driver: &Driver, runs: u32) -> Result<Timing> {
    let function = kernel(driver, "empty")?;
    Timing::of(runs, || {
        for _ in 0..BATCH {
            // SAFETY: the kernel has no parameters.
            unsafe { driver.launch(function, Geometry::linear(1, 1), &[]) }?;
        }
        driver.synchronize()
    })
}

/// Times loading a fatbin that holds `saxpy`, finding that kernel, and launching it once.
pub fn time_first_launch(driver: &Driver, fatbin: &[u8]) -> Result<Timing> {
    let cell = driver.upload(&3f32.to_le_bytes())?;
    let arguments = [1i32.to_le_bytes().into(), 2f32.to_le_bytes().into(), cell.argument(), cell.argument()];
    let timing = Timing::of(1, || {
        let function = driver.function(driver.load(fatbin)?, "saxpy")?;
        // SAFETY: these are saxpy's arguments.
        unsafe { driver.launch(function, Geometry::linear(1, 32), &arguments) }?;
        driver.synchronize()
    })?;
    ensure!(cell.download()? == 9f32.to_le_bytes(), "saxpy gave the wrong result");
    Ok(timing)
}
