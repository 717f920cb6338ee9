//! One test for each run of each CUDA program in `programs/`, in each variant of its build.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cuda_sim_tests::directive::{Directive, directives};
use cuda_sim_tests::outcome::{LineStyle, Outcome};
use cuda_sim_tests::toolkit::Toolkit;
use cuda_sim_tests::{Library, files_in, read_text};
use libtest_mimic::{Arguments, Trial};

/// A way to build a program.
struct Variant {
    name: &'static str,
    flags: &'static [&'static str],
}

const VARIANTS: [Variant; 9] = [
    Variant { name: "default", flags: &[] },
    Variant { name: "debug", flags: &["-G"] },
    Variant { name: "lineinfo", flags: &["-lineinfo"] },
    Variant { name: "rdc", flags: &["-rdc=true"] },
    Variant { name: "shared-runtime", flags: &["-cudart", "shared"] },
    Variant { name: "all-major", flags: &["-arch=all-major"] },
    // The one architecture whose PTX all-major keeps, for a fifth of the compiler's time.
    Variant { name: "newest", flags: &[] },
    Variant { name: "per-thread", flags: &["--default-stream", "per-thread"] },
    Variant { name: "runtime-11.8", flags: &["-cudart", "none", "-l:libcudart.so.11.0"] },
];

fn variants(names: &str) -> Result<Vec<&'static Variant>> {
    let find = |name| VARIANTS.iter().find(|variant| variant.name == name);
    names
        .split_whitespace()
        .map(|name| find(name).with_context(|| format!("unknown variant `{name}`")))
        .collect()
}

#[derive(Default)]
struct Program {
    sources: Vec<PathBuf>,
    flags: Vec<OsString>,
    min_arch: u32,
    /// The oldest nvcc that can compile it.
    min_toolkit: (u32, u32),
    links_driver: bool,
    /// The variants that the short suite builds.
    usual: Vec<&'static Variant>,
    /// The variants in which the program makes no sense.
    never: Vec<&'static Variant>,
    runs: Vec<Run>,
}

#[derive(Clone, Default)]
struct Run {
    /// The run's name, which is also the program's argument.
    name: String,
    outcome: Outcome,
    /// Whether it does on purpose what `--check` reports.
    has_bug: bool,
}

fn main() -> Result<ExitCode> {
    let chosen = env::var("CUDA_SIM_TEST_VARIANTS").ok().map(|names| variants(&names)).transpose()?;
    // Without a toolkit, every test is listed and fails.
    let version = Toolkit::from_env().map_or((u32::MAX, 0), |toolkit| toolkit.version);
    let mut trials = Vec::new();
    for path in files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("programs"), &["cu"])? {
        let program = Arc::new(Program::read(&path).with_context(|| format!("in {}", path.display()))?);
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        for &variant in chosen.as_ref().unwrap_or(&program.usual) {
            if version < program.min_toolkit || program.never.iter().any(|never| never.name == variant.name) {
                continue;
            }
            for (index, run) in program.runs.iter().enumerate() {
                for is_checked in [false, true].into_iter().filter(|&is_checked| !(is_checked && run.has_bug))
                {
                    let parts = [&*file, variant.name, &run.name, if is_checked { "checked" } else { "" }];
                    let name =
                        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("::");
                    let program = Arc::clone(&program);
                    let test = move || {
                        program.test(variant, index, is_checked).map_err(|error| format!("{error:#}").into())
                    };
                    trials.push((index > 0 || is_checked, Trial::test(name, test)));
                }
            }
        }
    }
    // First runs go first: they compile, and a program's other runs would only wait for that.
    trials.sort_by_key(|&(is_later, _)| is_later);
    let trials = trials.into_iter().map(|(_, trial)| trial).collect();
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

impl Program {
    fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let mut program =
            Self { sources: vec![path.into()], usual: variants("default debug")?, ..Self::default() };
        let mut shared = Run::default();
        for directive in directives(&text)? {
            program
                .add(&directive, &mut shared, &text)
                .with_context(|| format!("line {}", directive.line))?;
        }
        if program.runs.is_empty() {
            program.runs.push(shared);
        }
        Ok(program)
    }

    /// Takes in a directive. What is expected before the first `run` is `shared` by all runs.
    fn add(&mut self, directive: &Directive, shared: &mut Run, text: &str) -> Result<()> {
        let value = &directive.value;
        match directive.key.as_str() {
            "flags" => self.flags.extend(value.split_whitespace().map(OsString::from)),
            "unit" => self.sources.push(self.sources[0].with_file_name(value)),
            "min-arch" => self.min_arch = value.parse()?,
            "min-toolkit" => {
                let (major, minor) = value.split_once('.').context("expected MAJOR.MINOR")?;
                self.min_toolkit = (major.parse()?, minor.parse()?);
            }
            "links-driver" => self.links_driver = true,
            "variants" => self.usual = variants(value)?,
            "never" => self.never = variants(value)?,
            "run" => self.runs.push(Run { name: value.clone(), ..shared.clone() }),
            "has-bug" => self.runs.last_mut().unwrap_or(shared).has_bug = true,
            _ => self.runs.last_mut().unwrap_or(shared).outcome.add(directive, text)?,
        }
        Ok(())
    }

    fn test(&self, variant: &Variant, run: usize, is_checked: bool) -> Result<()> {
        let toolkit = Toolkit::from_env()?;
        let mut flags = self.variant_flags(variant, &toolkit);
        flags.extend(self.flags.iter().cloned());
        let runtime_dir = match variant.name {
            "shared-runtime" => Some(toolkit.library_dir()),
            "runtime-11.8" => {
                ensure!(toolkit.version == (12, 0), "the 11.8 runtime runs only nvcc 12.0's code");
                let dir = env::var_os("CUDA_SIM_TEST_RUNTIME_11_8");
                Some(
                    dir.context("CUDA_SIM_TEST_RUNTIME_11_8 is not set; scripts/test-toolkits sets it")?
                        .into(),
                )
            }
            _ => None,
        };
        flags.extend(runtime_dir.iter().flat_map(|dir| ["-L".into(), dir.into()]));
        if self.links_driver {
            flags.push(Library::from_env()?.path.into());
        }
        let executable = toolkit.compile(&self.sources, &flags)?;

        let (library, Run { name, outcome, .. }) = (Library::from_env()?, &self.runs[run]);
        let mut command = library.preload(&executable);
        command.envs(is_checked.then_some(("CUDA_SIM_CHECK", "1")));
        command.arg(name).envs(runtime_dir.map(|dir| ("LD_LIBRARY_PATH", dir)));
        let style = if flags.iter().any(|flag| flag == "-G" || flag == "-lineinfo") {
            LineStyle::Source(self.sources[0].file_name().unwrap_or_default().to_string_lossy().into())
        } else {
            LineStyle::Unknown
        };
        outcome.check(&mut command, library.is_simulator, &style)
    }

    /// The variant's flags, and an `-arch` only where nvcc's own choice is too old for the program.
    fn variant_flags(&self, variant: &Variant, toolkit: &Toolkit) -> Vec<OsString> {
        let flags = variant.flags.iter().map(OsString::from);
        let oldest = if toolkit.version.0 < 13 { 50 } else { 75 };
        let fits = self.min_arch <= oldest;
        if variant.name == "newest" || (variant.name == "all-major" && !fits) {
            vec![if toolkit.version < (12, 8) { "-arch=sm_90" } else { "-arch=sm_120" }.into()]
        } else if fits {
            flags.collect()
        } else {
            flags.chain([format!("-arch=sm_{}", self.min_arch).into()]).collect()
        }
    }
}
