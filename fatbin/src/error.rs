//! Why an image gives no PTX.

use std::fmt;

use crate::{Arch, MAX_ENTRY_BYTES};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The image is truncated, corrupt or of no known format; the text says how.
    Malformed(String),
    /// An entry states this size, which is over [`MAX_ENTRY_BYTES`] or more than the process can allocate.
    TooLarge(u64),
    /// There is only machine code or LTO IR.
    NoPtx(Missing),
    /// There is PTX, but only for a newer GPU or another family.
    WrongGpu(Missing),
}

/// What a fatbin holds in place of PTX for the GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    /// The compute capability that was asked for.
    pub gpu: u32,
    /// The architectures that there is PTX for, sorted. PTX inside a cubin counts.
    pub ptx: Vec<Arch>,
    /// The architectures that there are cubins for, sorted.
    pub cubins: Vec<Arch>,
    pub has_lto_ir: bool,
    /// The mangled names in the cubins' symbol tables, sorted. Empty if there is no cubin.
    pub kernels: Vec<String>,
}

impl Missing {
    /// Whether [`crate::Module::select`] would find this fatbin's PTX for another compute capability.
    pub fn would_run_on(&self, gpu: u32) -> bool {
        self.ptx.iter().any(|arch| arch.ptx_runs_on(gpu))
            || self.ptx.iter().any(|arch| arch.is_of_family(gpu)) && self.has_cubin_for(gpu)
    }

    fn has_cubin_for(&self, gpu: u32) -> bool {
        self.cubins.iter().any(|arch| arch.cubin_runs_on(gpu))
    }

    /// The flag that makes nvcc add PTX for the GPU: for the newest architecture that is built already and that
    /// the GPU can use, since the source is known to compile for it, or else for the GPU's own.
    pub fn nvcc_flag(&self) -> String {
        let usable = self.cubins.iter().filter(|arch| arch.ptx_runs_on(self.gpu)).max();
        let arch = usable.map_or_else(|| self.gpu.to_string(), Arch::to_string);
        format!("-gencode arch=compute_{arch},code=compute_{arch}")
    }
}

impl Error {
    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::Malformed(message.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |prefix: &str, archs: &[Arch]| {
            archs.iter().map(|arch| format!("{prefix}_{arch}")).collect::<Vec<_>>().join(", ")
        };
        match self {
            Self::Malformed(message) => f.write_str(message),
            Self::TooLarge(bytes) if *bytes <= MAX_ENTRY_BYTES as u64 => {
                write!(f, "there is no memory for a fatbin entry of {bytes} bytes; raise `ulimit -v`")
            }
            Self::TooLarge(bytes) => {
                write!(f, "a fatbin entry has {bytes} bytes, and the limit is {MAX_ENTRY_BYTES}")
            }
            Self::NoPtx(Missing { cubins, .. }) if !cubins.is_empty() => {
                write!(f, "there is no PTX, only machine code for {}", list("sm", cubins))
            }
            Self::NoPtx(Missing { has_lto_ir: true, .. }) => f.write_str("there is no PTX, only LTO IR"),
            Self::NoPtx(_) => f.write_str("there is no PTX"),
            Self::WrongGpu(missing @ Missing { gpu, ptx, .. }) if missing.has_cubin_for(*gpu) => write!(
                f,
                "the only PTX is for {}, which may differ from the machine code that a GPU of compute capability {}.{} runs",
                list("compute", ptx),
                gpu / 10,
                gpu % 10
            ),
            Self::WrongGpu(Missing { gpu, ptx, .. }) => write!(
                f,
                "the only PTX is for {}, which a GPU of compute capability {}.{} cannot run",
                list("compute", ptx),
                gpu / 10,
                gpu % 10
            ),
        }
    }
}

impl std::error::Error for Error {}
