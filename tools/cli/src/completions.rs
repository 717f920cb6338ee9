//! Implements `cuda-sim completions`, which prints a shell's script for completing our command line.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;

pub fn command() -> Command {
    let shell = Arg::new("shell").value_name("SHELL").value_parser(value_parser!(Shell)).required(true);
    Command::new("completions").about("Print a shell's completion script").arg(shell)
}

pub fn print(matches: &ArgMatches, mut whole: Command) -> Result<()> {
    let shell: Shell = *matches.get_one("shell").expect("the shell is required");
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut whole, env!("CARGO_BIN_NAME"), &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in our name in two ways, and no subcommand would match.
    let script = String::from_utf8(script)?.replace("cuda__subcmd__sim", "cuda__sim");
    Ok(io::stdout().write_all(script.as_bytes())?)
}
