//! Reads the values of options. Each error says what to give instead.

use std::ffi::OsStr;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use profile::Profile;
use regex_lite::Regex;

const MOST_PROFILE_BYTES: u64 = 1 << 20;

pub fn profile(value: &OsStr) -> Result<(Profile, String), String> {
    if let Some(profile) = value.to_str().and_then(Profile::built_in) {
        return Ok((profile, format!("base = {:?}\n", value.to_ascii_lowercase())));
    }
    let mut text = String::new();
    std::fs::File::open(value)
        .and_then(|file| file.take(MOST_PROFILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| format!("choose {}, or a profile file ({error})", Profile::names().join(", ")))?;
    if text.len() as u64 > MOST_PROFILE_BYTES {
        return Err("a profile file can be 1 MiB at most".into());
    }
    if Profile::is_empty_file(&text) {
        return Err("the profile file sets nothing; give it at least a line such as base = \"h100\"".into());
    }
    Ok((Profile::parse(&text).map_err(|error| error.to_string())?, text))
}

/// Returns the `.ptx` files in a list of folders.
pub fn ptx_files(folders: &OsStr) -> Result<Vec<PathBuf>, String> {
    let mut files = Vec::new();
    for folder in std::env::split_paths(folders) {
        let entries =
            std::fs::read_dir(&folder).map_err(|error| format!("cannot list {folder:?}: {error}"))?;
        let paths = entries.filter_map(|entry| std::path::absolute(entry.ok()?.path()).ok());
        let before = files.len();
        files.extend(paths.filter(|path| path.extension() == Some("ptx".as_ref()) && path.is_file()));
        if files.len() == before {
            return Err(format!("{folder:?} has no .ptx file"));
        }
    }
    files.sort();
    files.dedup();
    Ok(files)
}

pub fn choice<T: Copy>(value: &OsStr, choices: &[(&str, T)]) -> Result<T, String> {
    let value = value.as_encoded_bytes().trim_ascii();
    let chosen = choices.iter().find(|(name, _)| value.eq_ignore_ascii_case(name.as_bytes()));
    chosen.map(|&(_, chosen)| chosen).ok_or_else(|| {
        format!("choose {}", choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
    })
}

/// Parses the variable of an option that takes no value.
pub fn switch(value: &OsStr) -> Result<bool, String> {
    choice(value, &[("0", false), ("1", true)])
}

pub fn count(value: &OsStr, least: usize, most: usize) -> Result<usize, String> {
    let count =
        value.to_str().and_then(|text| text.parse().ok()).filter(|count| (least..=most).contains(count));
    count.ok_or_else(|| format!("give a whole number from {least} to {most}"))
}

pub fn size(value: &OsStr) -> Result<u64, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(value.as_encoded_bytes());
    bytes.ok().filter(|&bytes| bytes > 0).ok_or_else(|| "give a size above 0, such as 512M or 8G".into())
}

pub fn seconds(value: &OsStr) -> Result<Duration, String> {
    let parse = |text: &str| match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    let limit = value.to_str().and_then(parse).filter(|limit| !limit.is_zero());
    limit.ok_or_else(|| "give a number of seconds above 0, or a time such as 500ms, 5s or 2m".into())
}

pub fn regex(value: &OsStr) -> Result<Regex, String> {
    Regex::new(&value.to_string_lossy()).map_err(|error| format!("it is no regular expression: {error}"))
}

/// The values of `--engine`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Auto,
    Interpreter,
    Jit,
}

/// The values of `--simd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Simd {
    Portable,
    Avx2,
    Avx512,
}
