//! Parses the values of the options for checking.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use regex_lite::Regex;
use reports::{Check, Checks, Report, Suppressions};

use crate::value::choice;

/// The launches that `--kernel`, `--skip-kernel`, `--launches` and `--matches` select.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub(crate) kernel: Option<Regex>,
    pub(crate) skipped_kernel: Option<Regex>,
    pub(crate) launches: Option<Range<u64>>,
    /// Which of the launches that the others select are checked.
    pub matches: Option<Range<u64>>,
}

impl Selection {
    pub fn has(&self, mangled: &str, demangle: fn(&str) -> String, number: u64) -> bool {
        let fits = |regex: &Regex| regex.is_match(mangled) || regex.is_match(&demangle(mangled));
        self.launches.as_ref().is_none_or(|launches| launches.contains(&number))
            && self.kernel.as_ref().is_none_or(fits)
            && !self.skipped_kernel.as_ref().is_some_and(fits)
    }

    pub fn is_everything(&self) -> bool {
        self.kernel.is_none()
            && self.skipped_kernel.is_none()
            && self.launches.is_none()
            && self.matches.is_none()
    }
}

pub fn checks(list: &OsStr) -> Result<Checks, String> {
    use Check::*;
    let mut choices = [Mem, Race, Init, Sync, Leak, Api].map(|check| (check.into(), check.into())).to_vec();
    choices.extend([("1", Checks::USUAL), ("0", Checks::default())]);
    let mut items = list.as_bytes().split(|byte| b",:".contains(byte));
    items.try_fold(Checks::default(), |all, item| Ok(all.union(choice(OsStr::from_bytes(item), &choices)?)))
}

pub fn seed(value: &OsStr) -> Result<u64, String> {
    value.to_str().and_then(|text| text.parse().ok()).ok_or_else(|| "give a whole number from 0".into())
}

pub fn launches(value: &OsStr) -> Result<Range<u64>, String> {
    let parse = || {
        let (start, end) = value.to_str()?.split_once("..")?;
        let bound = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
        Some(bound(start, 0)?..bound(end, u64::MAX)?).filter(|range| !range.is_empty())
    };
    parse().ok_or_else(|| "give A..B, A.. or ..B; launches count from 0, and B is left out".into())
}

pub fn suppressions(list: &OsStr) -> Result<Suppressions, String> {
    let mut all = Suppressions::default();
    std::env::split_paths(list).try_for_each(|path| all.add_file(&path)).map(|()| all)
}

/// Makes the path of an output absolute, since the program may change its directory before the file is written.
pub fn output(path: &OsStr) -> Result<PathBuf, String> {
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    reports::require_writable(&path).map(|()| path)
}

pub fn reports(list: &OsStr) -> Result<Vec<Report>, String> {
    std::env::split_paths(list).map(|path| Report::new(output(path.as_os_str())?)).collect()
}
