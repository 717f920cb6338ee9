//! Parses the values of the options for tracing.

use std::ffi::OsStr;
use std::path::PathBuf;

use regex_lite::Regex;
use trace::event::Detail;

use crate::value::{choice, regex, switch};

#[derive(Clone, Debug, Default)]
pub struct Tracing {
    pub folder: Option<PathBuf>,
    pub detail: Detail,
    pub captures: bool,
    range: Option<Regex>,
}

impl Tracing {
    /// Returns whether to keep what is done inside these named ranges.
    pub fn keeps(&self, ranges: &[String]) -> bool {
        self.range.as_ref().is_none_or(|regex| ranges.iter().any(|name| regex.is_match(name)))
    }

    pub(crate) fn has_range(&self) -> bool {
        self.range.is_some()
    }

    /// Sets the folder as an absolute path, since the program may change its directory before the folder is made.
    pub(crate) fn set_folder(&mut self, value: &OsStr) -> Result<(), String> {
        let folder = self.folder.insert(std::path::absolute(value).map_err(|error| error.to_string())?);
        if folder.exists() && !folder.is_dir() { Err("it is no folder".into()) } else { Ok(()) }
    }

    pub(crate) fn set_detail(&mut self, value: &OsStr) -> Result<(), String> {
        self.detail = choice(value, &[("memory", Detail::Memory), ("instructions", Detail::Instructions)])?;
        self.require_folder()
    }

    pub(crate) fn set_range(&mut self, value: &OsStr) -> Result<(), String> {
        self.range = Some(regex(value)?);
        self.require_folder()
    }

    pub(crate) fn set_captures(&mut self, value: &OsStr) -> Result<(), String> {
        self.captures = switch(value)?;
        if self.captures { self.require_folder() } else { Ok(()) }
    }

    fn require_folder(&self) -> Result<(), String> {
        self.folder
            .as_ref()
            .map(drop)
            .ok_or_else(|| "it needs --trace DIR, to have somewhere to write".into())
    }
}
