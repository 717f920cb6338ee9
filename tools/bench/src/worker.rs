//! Each measurement runs in a process of its own, since runtimes read their settings once.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::{Subcommand, ValueEnum};
use cuda_sim_tests::driver::Driver;

use crate::kernels::Kernel;
use crate::{big_module, cuda, opencl, operations};

#[derive(Subcommand)]
pub enum Job {
    #[command(hide = true)]
    Cuda { kernel: Kernel },
    #[command(hide = true)]
    Debug { kernel: Kernel },
    #[command(hide = true)]
    Opencl { kernel: Kernel },
    #[command(hide = true)]
    Overhead { part: Overhead },
    #[command(hide = true)]
    Operations { parts: Vec<String> },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Overhead {
    EmptyLaunches,
    FirstLaunch,
    Decompression,
}

impl Job {
    /// Does the job, and prints what it measured.
    pub fn run(self, library: &Path, runs: u32) -> Result<()> {
        let timing = match self {
            Self::Operations { parts } => return operations::measure::run(library, &parts, runs),
            Self::Cuda { kernel } => cuda::time_kernel(library, kernel, runs),
            Self::Debug { kernel } => cuda::time_debug_build(library, kernel),
            Self::Opencl { kernel } => opencl::time_kernel(kernel, runs),
            Self::Overhead { part } => match part {
                Overhead::EmptyLaunches => cuda::time_empty_launches(&Driver::open(library)?, runs),
                Overhead::FirstLaunch => {
                    cuda::time_first_launch(&Driver::open(library)?, &big_module::fatbin()?)
                }
                Overhead::Decompression => big_module::time_decompression(&big_module::fatbin()?),
            },
        };
        println!("{}", timing?);
        Ok(())
    }

    /// A command that runs this job in a new process, which prints its timing.
    pub fn command(&self, library: &Path, runs: u32) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("--library").arg(library).args(["--runs", &runs.to_string()]);
        match self {
            Self::Cuda { kernel } => command.args(["cuda", kernel.name]),
            Self::Debug { kernel } => command.args(["debug", kernel.name]),
            Self::Opencl { kernel } => command.args(["opencl", kernel.name]),
            Self::Overhead { part } => {
                command.arg("overhead").args(part.to_possible_value().as_ref().map(|value| value.get_name()))
            }
            Self::Operations { parts } => command.args(["operations", "--"]).args(parts),
        };
        Ok(command)
    }
}

type Settings = &'static [(&'static str, &'static str)];

/// An OpenCL runtime in a conda environment.
pub struct Peer {
    pub name: &'static str,
    /// The variable that holds the environment's folder.
    prefix: &'static str,
    one_thread: Settings,
    /// The settings to try, of which the fastest counts.
    pub settings: &'static [Settings],
}

const CBS: (&str, &str) = ("POCL_WORK_GROUP_METHOD", "cbs");
const AVX2: (&str, &str) = ("POCL_KERNELLIB_NAME", "avx2");

pub const PEERS: [Peer; 2] = [
    Peer {
        name: "PoCL",
        prefix: "CUDA_SIM_BENCH_POCL",
        one_thread: &[("POCL_DEVICES", "cpu"), ("POCL_CPU_MAX_CU_COUNT", "1")],
        settings: &[&[], &[CBS], &[AVX2], &[CBS, AVX2]],
    },
    Peer {
        name: "Intel",
        prefix: "CUDA_SIM_BENCH_INTEL",
        one_thread: &[("CL_CONFIG_CPU_TBB_NUM_WORKERS", "1"), ("DPCPP_CPU_NUM_CUS", "1")],
        settings: &[&[]],
    },
];

impl Peer {
    /// Makes `command` use this runtime alone, on one thread.
    pub fn select(&self, command: &mut Command, settings: Settings) -> Result<()> {
        let prefix = env::var_os(self.prefix).map(PathBuf::from);
        let prefix = prefix.with_context(|| format!("{} is not set; scripts/bench sets it", self.prefix))?;
        command.env("OPENCL_DYLIB_PATH", prefix.join("lib/libOpenCL.so.1"));
        command.env("OCL_ICD_VENDORS", prefix.join("etc/OpenCL/vendors"));
        command.envs(self.one_thread.iter().chain(settings).copied());
        Ok(())
    }
}
