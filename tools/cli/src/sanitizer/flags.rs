//! Reads `compute-sanitizer`'s flags, and turns them into our options.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::environment::Variables;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tool {
    #[default]
    Memcheck,
    Racecheck,
    Initcheck,
    Synccheck,
}

/// The flags that ask for what we do anyway, or for nothing that could change a verdict. Each has the values that do so, or none if
/// all do.
const HARMLESS: &[(&str, &[&str])] = &[
    ("backtrace-short", &["yes", "no"]),
    ("check-api-memory-access", &["yes"]),
    ("check-bulk-copy", &["yes"]),
    ("check-device-heap", &["yes"]),
    ("check-warpgroup-mma", &["yes"]),
    ("demangle", &["full", "simple"]),
    ("destroy-on-device-error", &["context"]),
    ("force-synchronization-limit", &[]),
    ("initcheck-address-space", &["global", "shared", "all"]),
    ("kill", &["yes", "no"]),
    ("language", &["c"]),
    ("launch-timeout", &[]),
    ("max-connections", &[]),
    ("missing-barrier-init-is-fatal", &["yes", "no"]),
    ("mode", &["launch-and-attach"]),
    ("num-callers-device", &[]),
    ("num-callers-host", &[]),
    ("num-cuda-barriers", &[]),
    ("nvtx", &["yes", "no"]),
    ("padding", &[]),
    ("port", &[]),
    ("print-level", &["info", "auto", "warn", "error"]),
    ("racecheck-detect-level", &["info", "warn", "error"]),
    ("racecheck-fence-proxy-async", &["yes"]),
    ("racecheck-memcpy-async", &["yes"]),
    ("racecheck-num-workers", &[]),
    ("racecheck-report", &["hazard", "analysis", "all"]),
    ("show-backtrace", &["yes", "host", "device", "no"]),
    ("strip-paths", &["yes", "no"]),
    ("target-processes", &["all"]),
    ("track-stream-ordered-races", &["all"]),
    ("track-unused-memory", &["no"]),
];

const HELP: &str = "\
Usage: compute-sanitizer [FLAGS] PROGRAM [ARGUMENTS]

This is cuda-sim's stand-in, which runs the program under `cuda-sim run --check`.

  --tool memcheck|racecheck|initcheck|synccheck
  --error-exitcode N                  The status if there is a finding [default: 66]
  --leak-check full|no
  --report-api-errors all|extended|explicit|no
  --kernel-name, --kernel-name-exclude kne=NAME|kns=PART|regex=PATTERN[,...]
  --launch-skip N, --launch-count N
  --log-file FILE, --prefix TEXT, --print-limit N, --quiet
  --check-exit-code yes|no, --require-cuda-init yes|no, --force-blocking-launches

Any other flag is refused, unless it would change no verdict.";

#[derive(Default)]
pub struct Request {
    pub tool: Tool,
    pub program: Vec<OsString>,
    pub error_status: Option<u8>,
    pub log_file: Option<PathBuf>,
    pub prefix: String,
    /// The most findings to print, or 0 for all.
    pub print_limit: usize,
    pub is_quiet: bool,
    pub checks_leaks: bool,
    pub checks_status: bool,
    pub requires_cuda: bool,
    checks_calls: bool,
    blocks_launches: bool,
    /// The patterns of the kernels to check, and of those not to.
    filters: [Vec<String>; 2],
    skip: u64,
    count: u64,
}

fn choice<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found =
        choices.iter().find(|(name, _)| value.eq_ignore_ascii_case(name)).map(|&(_, meaning)| meaning);
    found.ok_or_else(|| {
        format!(
            "cuda-sim honours only {}",
            choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ")
        )
    })
}

fn number<T: std::str::FromStr>(value: &str) -> Result<T, String> {
    value.parse().map_err(|_| "it is no number in range".into())
}

/// Turns a filter, such as `kns=scan,kns=float`, into a regular expression that any of its parts satisfies.
fn pattern(filter: &str) -> Result<String, String> {
    let mut parts: Vec<(&str, String)> = Vec::new();
    for piece in filter.split(',') {
        let is_key = |(key, _): &(&str, &str)| {
            matches!(*key, "kne" | "kernel_name" | "kns" | "kernel_substring" | "regex")
        };
        match (piece.split_once('=').filter(is_key), parts.last_mut()) {
            (Some((key, value)), _) => parts.push((key, value.into())),
            (None, Some((_, value))) => *value += &format!(",{piece}"),
            (None, None) => return Err("a filter is kne=NAME, kns=PART or regex=PATTERN".into()),
        }
    }
    let patterns = parts.into_iter().map(|(key, value)| match key {
        "regex" => format!("(?:{value})"),
        "kne" | "kernel_name" => format!("^{}$", regex_lite::escape(&value)),
        _ => regex_lite::escape(&value),
    });
    Ok(patterns.collect::<Vec<_>>().join("|"))
}

/// Expands `%p`, `%q{VARIABLE}` and `%%` in the name of a log.
fn expand(name: &str) -> Result<PathBuf, String> {
    let (mut path, mut rest) = (OsString::new(), name);
    while let Some((plain, code)) = rest.split_once('%') {
        path.push(plain);
        let (value, after) =
            match (code.split_at_checked(1), code.strip_prefix("q{").and_then(|code| code.split_once('}'))) {
                (Some(("%", after)), _) => ("%".into(), after),
                (Some(("p", after)), _) => (std::process::id().to_string().into(), after),
                (_, Some((variable, after))) => {
                    (std::env::var_os(variable).ok_or_else(|| format!("{variable} is not set"))?, after)
                }
                _ => return Err("% must start %p, %q{VARIABLE} or %%".into()),
            };
        path.push(value);
        rest = after;
    }
    path.push(rest);
    Ok(path.into())
}

impl Request {
    /// Returns `None` if the flags only asked for the help or the version, which it has then printed.
    pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Option<Self>, String> {
        let (checks_status, requires_cuda, checks_calls) = (true, true, true);
        let mut request = Self {
            prefix: "=".repeat(9),
            print_limit: 100,
            checks_status,
            requires_cuda,
            checks_calls,
            ..Self::default()
        };
        let mut arguments = arguments.peekable();
        while let Some(flag) = arguments.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
            let flag = flag.into_string().map_err(|flag| format!("{flag:?} is no flag"))?;
            let (flag, given) =
                flag.split_once('=').map_or((&*flag, None), |(flag, value)| (flag, Some(value.to_owned())));
            let name = flag.trim_start_matches('-');
            let mut next = |fits: fn(&OsString) -> bool| {
                given.clone().or_else(|| arguments.next_if(fits)?.into_string().ok())
            };
            let value = match name {
                "" => break,
                "h" | "help" | "V" | "version" => {
                    let version = format!(
                        "compute-sanitizer, as cuda-sim {} stands in for it",
                        env!("CARGO_PKG_VERSION")
                    );
                    println!("{}", if name.starts_with('h') { HELP } else { &version });
                    return Ok(None);
                }
                "q" | "quiet" | "force-blocking-launches" | "track-unused-memory" => {
                    next(|word| word == "yes" || word == "no").or(Some("yes".into()))
                }
                _ => next(|_| true),
            };
            match request.apply(name, value.as_deref().unwrap_or_default()) {
                Ok(false) => return Err(format!("cuda-sim cannot honour {flag}")),
                _ if value.is_none() => return Err(format!("{flag} needs a value")),
                Err(problem) => {
                    return Err(format!("cannot honour {flag} {}: {problem}", value.unwrap_or_default()));
                }
                Ok(true) => {}
            }
        }
        request.program = arguments.collect();
        if request.program.is_empty() { Err("no program is given".into()) } else { Ok(Some(request)) }
    }

    /// Returns whether the flag is known.
    fn apply(&mut self, name: &str, value: &str) -> Result<bool, String> {
        use Tool::*;
        let switch = || choice(value, &[("yes", true), ("no", false)]);
        match name {
            "tool" => {
                self.tool = choice(
                    value,
                    &[
                        ("memcheck", Memcheck),
                        ("racecheck", Racecheck),
                        ("initcheck", Initcheck),
                        ("synccheck", Synccheck),
                    ],
                )?
            }
            "error-exitcode" => self.error_status = Some(number::<i32>(value)? as u8),
            "leak-check" => self.checks_leaks = choice(value, &[("full", true), ("no", false)])?,
            "report-api-errors" => {
                self.checks_calls =
                    choice(value, &[("all", true), ("extended", true), ("explicit", true), ("no", false)])?
            }
            "kernel-name" | "kernel-regex" => self.filters[0].push(pattern(value)?),
            "kernel-name-exclude" | "kernel-regex-exclude" => self.filters[1].push(pattern(value)?),
            "s" | "launch-skip" => self.skip = number(value)?,
            "c" | "launch-count" => self.count = number(value)?,
            "log-file" => self.log_file = Some(expand(value)?),
            "prefix" => self.prefix = value.into(),
            "print-limit" => self.print_limit = number(value)?,
            "q" | "quiet" => self.is_quiet = switch()?,
            "check-exit-code" => self.checks_status = switch()?,
            "require-cuda-init" => self.requires_cuda = switch()?,
            "force-blocking-launches" => self.blocks_launches = switch()?,
            _ => match HARMLESS.iter().find(|&&(harmless, _)| harmless == name) {
                None => return Ok(false),
                Some((_, [])) => _ = number::<u64>(value)?,
                Some((_, values)) => {
                    choice(value, &values.iter().map(|&value| (value, ())).collect::<Vec<_>>())?
                }
            },
        }
        Ok(true)
    }

    pub fn variables(&self) -> Variables {
        let checks = match self.tool {
            Tool::Memcheck => ["mem"]
                .into_iter()
                .chain(self.checks_leaks.then_some("leak"))
                .chain(self.checks_calls.then_some("api"))
                .collect(),
            Tool::Racecheck => vec!["race"],
            Tool::Initcheck => vec!["init"],
            Tool::Synccheck => vec!["sync"],
        };
        let end =
            if self.count == 0 { String::new() } else { self.skip.saturating_add(self.count).to_string() };
        let all = [
            ("CUDA_SIM_CHECK", checks.join(",")),
            ("CUDA_SIM_KERNEL", self.filters[0].join("|")),
            ("CUDA_SIM_SKIP_KERNEL", self.filters[1].join("|")),
            (
                "CUDA_SIM_MATCHES",
                if (self.skip, self.count) == (0, 0) {
                    String::new()
                } else {
                    format!("{}..{end}", self.skip)
                },
            ),
            ("CUDA_LAUNCH_BLOCKING", if self.blocks_launches { "1".into() } else { String::new() }),
        ];
        all.into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}
