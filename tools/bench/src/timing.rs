//! Times work by the clock and by the CPU time of the whole process.

use std::fmt;
use std::str::FromStr;
use std::time::Instant;

use anyhow::{Context, Error, Result};
use cpu_time::ProcessTime;

/// The least times of several runs, in seconds.
#[derive(Clone, Copy)]
pub struct Timing {
    pub wall: f64,
    pub cpu: f64,
    /// CPU time over clock time, for all the runs together: how many threads were busy.
    pub threads: f64,
}

impl Timing {
    pub fn of(runs: u32, work: impl FnMut() -> Result<()>) -> Result<Self> {
        Self::after(runs, || Ok(()), work)
    }

    /// Calls `prepare` before each run, and leaves out its time.
    pub fn after(
        runs: u32,
        mut prepare: impl FnMut() -> Result<()>,
        mut work: impl FnMut() -> Result<()>,
    ) -> Result<Self> {
        let (mut least_wall, mut least_cpu) = (f64::INFINITY, f64::INFINITY);
        let (mut total_wall, mut total_cpu) = (0.0, 0.0);
        for _ in 0..runs {
            prepare()?;
            let (wall, cpu) = (Instant::now(), ProcessTime::now());
            work()?;
            let (cpu, wall) = (cpu.elapsed().as_secs_f64(), wall.elapsed().as_secs_f64());
            (least_wall, least_cpu) = (least_wall.min(wall), least_cpu.min(cpu));
            (total_wall, total_cpu) = (total_wall + wall, total_cpu + cpu);
        }
        Ok(Self { wall: least_wall, cpu: least_cpu, threads: total_cpu / total_wall })
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "timing {} {} {}", self.wall, self.cpu, self.threads)
    }
}

impl FromStr for Timing {
    type Err = Error;

    /// Finds a displayed timing in a worker's output.
    fn from_str(output: &str) -> Result<Self> {
        let line =
            output.lines().find_map(|line| line.strip_prefix("timing ")).context("no timing was printed")?;
        let numbers: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [wall, cpu, threads] = numbers[..].try_into()?;
        Ok(Self { wall, cpu, threads })
    }
}
