//! What is timed through the Driver API.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::driver::{Buffer, Driver, Function, Geometry};
use cuda_sim_tests::toolkit::Toolkit;

use crate::kernels::{KERNELS_CU, Kernel};
use crate::texture;
use crate::timing::Timing;
use crate::workload::{Argument, Workload};

/// The number of empty launches in one timed batch.
pub const BATCH: u32 = 20_000;

/// The PTX of a CUDA file, with more flags for nvcc.
pub fn ptx((file, architecture): (&str, &str), flags: &[&str]) -> Result<PathBuf> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let flags: Vec<_> =
        [&format!("-arch={architecture}"), "-ptx"].iter().chain(flags).map(Into::into).collect();
    Toolkit::from_env()?.compile(&[source], &flags)
}

fn image(source: (&str, &str), flags: &[&str]) -> Result<Vec<u8>> {
    let mut ptx = fs::read(ptx(source, flags)?)?;
    ptx.push(0);
    Ok(ptx)
}

/// A workload whose buffers are on the device.
struct Uploaded<'a> {
    driver: &'a Driver,
    workload: &'a Workload,
    buffers: Vec<Buffer<'a>>,
    arguments: Vec<Vec<u8>>,
}

impl<'a> Uploaded<'a> {
    fn new(driver: &'a Driver, library: &Path, workload: &'a Workload) -> Result<Self> {
        let (mut buffers, mut arguments) = (Vec::new(), Vec::new());
        for argument in &workload.arguments {
            match argument {
                Argument::Scalar(bytes) => arguments.push(bytes.to_vec()),
                Argument::Image { side, texels } => {
                    let (buffer, texture) = texture::upload(driver, library, *side, texels)?;
                    arguments.push(texture);
                    buffers.push(buffer);
                }
                Argument::Buffer(bytes) | Argument::State(bytes) => {
                    let buffer = driver.upload(bytes)?;
                    arguments.push(buffer.argument());
                    buffers.push(buffer);
                }
            }
        }
        Ok(Self { driver, workload, buffers, arguments })
    }

    fn restore_state(&self) -> Result<()> {
        for (argument, address) in self.workload.arguments.iter().zip(&self.arguments) {
            if let Argument::State(bytes) = argument {
                self.driver.write(bytemuck::pod_read_unaligned(address), bytes)?;
            }
        }
        self.driver.synchronize()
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
pub fn time_kernel(library: &Path, kernel: Kernel, runs: u32) -> Result<Timing> {
    let (driver, workload) = (Driver::open(library)?, kernel.workload());
    let function = driver.function(driver.load(&image(kernel.set.cuda, &[])?)?, kernel.entry())?;
    let uploaded = Uploaded::new(&driver, library, &workload)?;
    uploaded.run(function)?;
    uploaded.check()?;
    Timing::after(runs, || uploaded.restore_state(), || uploaded.run(function))
}

/// Times loading a `-G` build and a first launch from it, which is checked.
pub fn time_debug_build(library: &Path, kernel: Kernel) -> Result<Timing> {
    let (driver, workload) = (Driver::open(library)?, kernel.workload());
    let (image, uploaded) = (image(kernel.set.cuda, &["-G"])?, Uploaded::new(&driver, library, &workload)?);
    let timing = Timing::of(1, || uploaded.run(driver.function(driver.load(&image)?, kernel.entry())?))?;
    uploaded.check()?;
    Ok(timing)
}

/// Times queueing a batch of empty launches and waiting for them all.
pub fn time_empty_launches(driver: &Driver, runs: u32) -> Result<Timing> {
    let function = driver.function(driver.load(&image(KERNELS_CU, &[])?)?, "empty")?;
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
