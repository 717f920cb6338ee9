//! Times the rows' kernels on one library, in a worker process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::driver::{Driver, Geometry};

use super::generate::{ROUNDS, SCRATCH_BYTES, STEPS, THREADS, module};
use super::row::Row;
use crate::texture;
use crate::timing::Timing;
use crate::workload::uniform;

/// The grid grows until a launch takes about this many seconds.
const LAUNCH_SECONDS: f64 = 0.01;

/// Prints a line for each chosen row: the nanoseconds of a warp instruction by the clock and in CPU time,
/// and a hash of what the last timed launch stored.
pub fn run(library: &Path, parts: &[String], runs: u32) -> Result<()> {
    let driver = Driver::open(library)?;
    let (_texels, texture) = texture::upload(&driver, library, 128, &uniform(128 * 128, 1))?;
    for row in Row::chosen(parts)? {
        println!("{}", measure(&driver, &texture, &row, runs).with_context(|| row.name())?);
    }
    Ok(())
}

fn measure(driver: &Driver, texture: &[u8], row: &Row, runs: u32) -> Result<String> {
    let function = driver.function(driver.load((module(row)? + "\0").as_bytes())?, "operation")?;
    let chain_bytes = 4 * THREADS * row.format.bytes;
    let operands = driver.upload(&row.format.operands(THREADS))?;
    let (scratch, results) =
        (driver.upload(&[0; SCRATCH_BYTES])?, driver.upload(&vec![0; chain_bytes + 4 * THREADS])?);
    let rounds = (ROUNDS as u32).to_le_bytes().into();
    let arguments = [rounds, operands.argument(), scratch.argument(), texture.into(), results.argument()];
    let time = |blocks: u32, runs| {
        Timing::of(runs, || {
            // SAFETY: these are the arguments of every generated kernel.
            unsafe { driver.launch(function, Geometry::linear(blocks, THREADS as u32), &arguments) }?;
            driver.synchronize()
        })
    };
    // The fastest run decides, since the first may pay for compiling.
    let mut blocks = 1;
    let timing = loop {
        let timing = time(blocks, runs)?;
        if timing.cpu >= LAUNCH_SECONDS / 2.0 {
            break timing;
        }
        blocks = (f64::from(blocks) * LAUNCH_SECONDS / timing.cpu.max(1e-5)).ceil() as u32;
    };

    let (output, mut hasher) = (results.download()?, DefaultHasher::new());
    ensure!(row.format.is_ordinary(&output[..chain_bytes]), "a result is not a normal number");
    output.hash(&mut hasher);
    let instructions = f64::from(blocks) * (THREADS / 32 * STEPS * row.counted().count()) as f64;
    let [wall, cpu] = [timing.wall, timing.cpu].map(|seconds| seconds * 1e9 / instructions);
    Ok(format!("operation {wall} {cpu} {}", hasher.finish()))
}
