//! Does a captured launch through the Driver API, and says how it came out.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use client::{Driver, Geometry, Limit, Module, Placer};
use options::Options;
use simcore::module::Image;
use trace::event::Kernel;

use super::Captured;
use super::memory::Restored;
use crate::words::printable;

/// Runs the launch, and returns whether its result is the recorded one.
pub fn run(captured: &Captured<'_>, other_driver: Option<&Path>, options: &Options) -> Result<bool> {
    let Captured { launch, kernel, done, capture, .. } = captured;
    let path = other_driver.unwrap_or("libcuda.so.1".as_ref());
    let driver = Driver::open(path).with_context(|| format!("cannot use the driver {path:?}"))?;
    let is_watched =
        !options.checks.is_empty() || options.coverage.is_some() || options.tracing.folder.is_some();
    ensure!(
        driver.placer().is_some() || !is_watched,
        "--check, --coverage and --trace need the simulator, and {path:?} is another driver"
    );
    let placer = driver.placer().filter(|_| other_driver.is_none());
    driver.set_limit(Limit::Stack, capture.stack_bytes)?;
    driver.set_limit(Limit::Heap, capture.heap_bytes)?;

    let module = load(captured, &driver, placer, options).context("cannot load the kernel's PTX")?;
    let restored = Restored::new(captured, &driver, module, placer).context("cannot restore the memory")?;
    let function = driver.function(module, &kernel.name).context("the kernel cannot run")?;
    let mut geometry =
        Geometry { grid: launch.grid, block: launch.block, shared_bytes: launch.dynamic_shared_bytes };
    if let Some(cluster) = launch.cluster.filter(|_| capture.counts_clusters) {
        geometry.grid = std::array::from_fn(|axis| launch.grid[axis] / cluster[axis].max(1));
    }
    let parameters = restored.relocated(capture.parameters.clone());
    driver.launch_packed(function, geometry, launch.cluster, launch.cooperative, &parameters)?;

    let name = format!("launch {} of {}", launch.number, printable(&kernel.demangled));
    let recorded_fault = done.fault.as_ref().map(|fault| printable(fault.lines().next().unwrap_or_default()));
    let problems = match (driver.synchronize(), recorded_fault) {
        (Ok(()), None) => restored.differences()?,
        (Ok(()), Some(fault)) => {
            vec![format!("it ran to its end, and the recorded one had a fault: {fault}")]
        }
        (Err(error), None) => vec![format!("it had a fault ({error}), and the recorded one had none")],
        (Err(error), Some(fault)) => {
            anyhow::bail!("{name} had a fault ({error}), and so had the recorded one: {fault}")
        }
    };
    match &problems[..] {
        [] => writeln!(io::stdout(), "{name} matches the recorded result: {}", restored.extent())?,
        _ => writeln!(io::stdout(), "{name} differs from the recorded result:\n  {}", problems.join("\n  "))?,
    }
    Ok(problems.is_empty())
}

/// Returns the text of the file of `--override-ptx` that has the kernel.
pub fn replacement(kernel: &Kernel, options: &Options) -> Result<Option<Vec<String>>> {
    for path in &options.override_files {
        let bytes = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
        let image = Image::link(vec![String::from_utf8_lossy(&bytes).into()]);
        let image = image.map_err(|error| anyhow::anyhow!("{path:?}: {error}"))?;
        if image.has_kernel(&kernel.name) {
            return Ok(Some(image.into_texts()));
        }
    }
    Ok(None)
}

fn load(
    captured: &Captured<'_>,
    driver: &Driver,
    placer: Option<Placer>,
    options: &Options,
) -> Result<Module> {
    let Captured { part, kernel, capture, .. } = captured;
    let units = kernel.units[..kernel.own_units as usize].iter().map(|unit| part.text(unit));
    let mut units = units.collect::<Result<Vec<_>, _>>()?;
    // The simulator applies overrides itself. For another driver, the file that has the kernel is the whole module.
    if placer.is_none() {
        units = replacement(kernel, options)?.unwrap_or(units);
    }
    let image = match &units[..] {
        [only] => [only.as_bytes(), &[0]].concat(),
        all => driver.link(all)?,
    };
    placer.inspect(|placer| placer.place_code(capture.code_address));
    driver.load(&image)
}
