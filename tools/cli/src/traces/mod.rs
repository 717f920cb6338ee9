//! Implements `cuda-sim trace`, which reads a trace for people and for other tools.

mod advice;
mod json;
mod jsonl;
mod output;
mod parquet;
mod perfetto;
mod profile;
mod report;
mod rows;
mod summary;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgMatches, Command, value_parser};
use trace::Part;

use crate::flag;
use crate::words::count_launches;

/// What every view of a trace says of its figures.
const CAVEAT: &str = "Counters are of PTX instructions as written, not of machine code.";

/// Returns the arguments that choose a trace, and a process in it.
pub fn arguments() -> [Arg; 2] {
    [
        Arg::new("folder")
            .value_name("DIR")
            .help("The folder that was given to --trace")
            .value_parser(value_parser!(PathBuf))
            .required(true),
        Arg::new("process")
            .long("process")
            .value_name("N")
            .help(
                "Only this process of a tree; they count from 0, in the order that they started to use CUDA",
            )
            .value_parser(value_parser!(u32)),
    ]
}

pub fn command() -> Command {
    let output =
        Arg::new("output").short('o').long("output").value_name("FILE").value_parser(value_parser!(PathBuf));
    let format = Arg::new("format")
        .long("format")
        .value_name("FORMAT")
        .help("A timeline, or a row for each warp instruction of a trace that has --trace-detail")
        .value_parser(["perfetto", "jsonl", "parquet"])
        .required(true);
    Command::new("trace")
        .about("Read a trace")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([
            Command::new("summary")
                .about("Print the counters, and the lines that waste most")
                .args(arguments())
                .arg(flag("json", "Print each launch as JSON, which is the same from run to run"))
                .arg(flag("lines", "Add the counters of each source line")),
            Command::new("export")
                .about("Write the trace for another tool")
                .args(arguments())
                .arg(format)
                .arg(output.clone().help("Where to write [default: stdout]")),
            Command::new("report")
                .about("Write one HTML page with the timeline, the kernels and their lines")
                .args(arguments())
                .arg(output.help("Where to write").required(true)),
        ])
}

pub fn execute(matches: &ArgMatches) -> Result<()> {
    let (name, matches) = matches.subcommand().expect("a subcommand is required");
    let parts = open(matches)?;
    warn_of_gaps(&parts);
    if name == "summary" {
        let write = if matches.get_flag("json") { json::write } else { summary::write };
        return output::write(None, |out| write(&parts, matches.get_flag("lines"), out));
    }
    let path = matches.get_one::<PathBuf>("output").map(PathBuf::as_path);
    let write = match matches.try_get_one::<String>("format").ok().flatten().map(String::as_str) {
        Some("perfetto") => perfetto::write,
        Some("jsonl") => jsonl::write,
        Some(_) => {
            ensure!(path.is_some() || !io::stdout().is_terminal(), "Parquet is not text; give -o FILE");
            parquet::write
        }
        None => report::write,
    };
    output::write(path, |out| write(&parts, out))
}

/// Returns the parts that [`arguments`] choose.
pub fn open(matches: &ArgMatches) -> Result<Vec<Part>> {
    let folder: &PathBuf = matches.get_one("folder").expect("the folder is required");
    let mut numbers =
        trace::processes(folder).with_context(|| format!("cannot read a trace in {folder:?}"))?;
    let Some(&last) = numbers.last() else {
        bail!("{folder:?} has no trace; `cuda-sim run --trace DIR` makes one, if the program uses CUDA");
    };
    if let Some(&wanted) = matches.get_one::<u32>("process") {
        ensure!(numbers.contains(&wanted), "{folder:?} has no process {wanted}; its last is {last}");
        numbers = vec![wanted];
    }
    Ok(numbers.into_iter().map(|number| Part::open(folder, number)).collect::<Result<_, _>>()?)
}

/// Makes the folder for a new trace.
pub fn prepare(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {folder:?} for --trace"))?;
    ensure!(
        trace::processes(folder).with_context(|| format!("cannot read {folder:?}"))?.is_empty(),
        "{folder:?} already has a trace; remove it, or give --trace another folder"
    );
    Ok(())
}

/// Returns what the trace lacks, in sentences.
fn gaps(parts: &[Part]) -> Vec<String> {
    let mut gaps = Vec::new();
    for part in parts {
        let (number, unfinished) =
            (part.number, part.launches().filter(|(queued, _)| queued.done().is_none()).count());
        if !part.is_whole {
            gaps.push(format!(
                "the trace of process {number} is cut short, and is read up to its last whole record: the process \
                 was killed, is still running, or could not write"
            ));
        }
        if unfinished > 0 {
            gaps.push(format!(
                "process {number} has {} with no end, and so no counters",
                count_launches(unfinished)
            ));
        }
    }
    gaps
}

fn warn_of_gaps(parts: &[Part]) {
    gaps(parts).iter().for_each(|gap| eprintln!("cuda-sim: warning: {gap}"));
}
