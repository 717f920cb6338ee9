//! Sets the variables that Python frameworks need. `docs/frameworks.md` has the same table.

use std::path::{Path, PathBuf};

use options::Options;
use simcore::check::Check;

use crate::environment::{Variables, lookup};

/// Where frameworks keep compiled kernels and tuning results. Ours may hold images that no GPU can load, and a GPU's
/// hold cubins without PTX.
const CACHES: [(&str, &str); 8] = [
    ("CUPY_CACHE_DIR", "cupy"),
    ("NUMBA_CACHE_DIR", "numba"),
    ("PYCUDA_CACHE_DIR", "pycuda"),
    ("PYTORCH_KERNEL_CACHE_PATH", "torch"),
    ("TORCHINDUCTOR_CACHE_DIR", "inductor"),
    ("TORCH_EXTENSIONS_DIR", "torch-extensions"),
    ("TRITON_CACHE_DIR", "triton"),
    ("WARP_CACHE_PATH", "warp"),
];

/// Adds the frameworks' variables. `driver` is the folder of links to the library, inside `root`.
pub fn arrange(variables: &mut Variables, options: &Options, root: &Path, driver: &Path) {
    for (name, framework) in CACHES {
        let folder = match lookup(variables, name).map(PathBuf::from) {
            Some(ours) if ours.starts_with(root) || ours.ends_with("cuda-sim") => ours,
            Some(users) => users.join("cuda-sim"),
            None => root.join("kernels").join(framework),
        };
        // PyTorch makes no parents, and the others report their own failures.
        _ = std::fs::create_dir_all(&folder);
        variables.insert(name.into(), folder.into());
    }
    variables.insert("TRITON_LIBCUDA_PATH".into(), driver.into());
    const BLACKWELL_PTXAS: &str = "TRITON_PTXAS_BLACKWELL_PATH";
    if let Some(ptxas) =
        conda_tritons_ptxas(variables).filter(|_| lookup(variables, BLACKWELL_PTXAS).is_none())
    {
        variables.insert(BLACKWELL_PTXAS.into(), ptxas.into());
    }

    // Each of these variables keeps the PTX in what is compiled while the program runs.
    variables.insert("CUPY_COMPILE_WITH_PTX".into(), "1".into());
    variables.insert("TRITON_DISABLE_LINE_INFO".into(), "0".into());
    let mut flags = lookup(variables, "NVCC_APPEND_FLAGS").unwrap_or_default();
    if !flags.to_string_lossy().split_whitespace().any(|flag| flag == "-lineinfo") {
        flags.push(if flags.is_empty() { "-lineinfo" } else { " -lineinfo" });
        variables.insert("NVCC_APPEND_FLAGS".into(), flags);
    }

    // Tensors that are cut from one large allocation have no bounds, and reuse what others wrote.
    const NO_CACHING: &str = "PYTORCH_NO_CUDA_MEMORY_CACHING";
    let needs_bounds = options.checks.has(Check::Mem) || options.checks.has(Check::Init);
    if needs_bounds && lookup(variables, NO_CACHING).is_none() {
        variables.insert(NO_CACHING.into(), "1".into());
    }
}

/// Finds the `ptxas` of conda-forge's Triton, which does not find it itself for the default GPU.
fn conda_tritons_ptxas(variables: &Variables) -> Option<PathBuf> {
    let prefix = PathBuf::from(lookup(variables, "CONDA_PREFIX")?);
    let mut packages = prefix.join("conda-meta").read_dir().ok()?.flatten();
    packages
        .any(|package| package.file_name().to_string_lossy().starts_with("triton-"))
        .then(|| prefix.join("bin/ptxas"))
}
