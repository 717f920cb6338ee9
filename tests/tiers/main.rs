//! Generated kernels must end the same on each engine and at each vector width: with the same memory, or with the same
//! error and message. The portable interpreter is the judge.

mod generate;
mod report;
mod worker;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use cuda_sim_tests::toolkit::{Toolkit, output_of};
use cuda_sim_tests::{Way, profile_dir, ways};
use generate::{Class, Kernel};
use libtest_mimic::{Arguments, Trial};
use regex_lite::Regex;
use worker::{Ending, Worker};

/// The run stops at so many kernels that differ.
const MOST_FAILURES: usize = 10;

type Test = fn(Range<u64>) -> Result<()>;

fn main() -> Result<ExitCode> {
    if env::var_os(worker::VARIABLE).is_some() {
        return worker::serve().map(|()| ExitCode::SUCCESS);
    }
    let tests: [(&str, Test, u64); 7] = [
        ("agree", ways_agree, 1000),
        ("counters", |seeds| counters_agree(seeds, ""), 150),
        ("rows", |seeds| counters_agree(seeds, "instructions"), 40),
        ("varied", endings_are_varied, 300),
        ("every_operation", every_pure_operation_is_drawn, 1000),
        ("race_free", no_race_is_found, 60),
        ("ptxas", ptxas_accepts, 20),
    ];
    let trials = tests.map(|(name, test, count)| {
        let test = move || seeds(count).and_then(test).map_err(|error| format!("{error:#}").into());
        Trial::test(format!("generated::{name}"), test)
    });
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code())
}

/// `CUDA_SIM_TEST_SEEDS`, which is `FIRST..END` or one seed, or else the first `count`.
fn seeds(count: u64) -> Result<Range<u64>> {
    let Ok(text) = env::var("CUDA_SIM_TEST_SEEDS") else { return Ok(0..count) };
    let number = |text: &str| text.parse::<u64>().context("CUDA_SIM_TEST_SEEDS must be N or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => Ok(number(first)?..number(end)?),
        None => number(&text).map(|seed| seed..seed + 1),
    }
}

fn ways_agree(seeds: Range<u64>) -> Result<()> {
    let ways: Vec<_> = ways().chain([Way { engine: "auto", width: "auto" }]).collect();
    let start_all = || ways.iter().map(|way| Worker::start(&way.variables())).collect::<Result<Vec<_>>>();
    let (mut workers, mut failures, mut first_case, mut faults) = (start_all()?, Vec::new(), None, 0);
    for seed in seeds.clone() {
        workers.iter_mut().for_each(|worker| worker.send(seed));
        let endings: Vec<_> = workers.iter_mut().map(Worker::ending).collect();
        let wanted = endings[0].as_ref().ok().filter(|ending| is_possible(ending));
        faults += u64::from(wanted.is_some_and(|ending| ending.code != 0));
        let agrees = |ending: &Result<Ending>| wanted.is_some() && ending.as_ref().ok() == wanted;
        let Some(way) = endings.iter().position(|ending| !agrees(ending)) else { continue };

        let kernel = Kernel::new(seed);
        let problem = match (wanted, &endings[way]) {
            (_, Err(death)) => format!("the process ended with {death}"),
            (None, Ok(Ending { code, stderr, .. })) => format!("result {code}\n{stderr}"),
            (Some(wanted), Ok(got)) => report::difference(&kernel, wanted, got),
        };
        let wrong: Vec<_> =
            ways.iter().zip(&endings).filter(|way| !agrees(way.1)).map(|way| way.0.to_string()).collect();
        failures.push(format!("seed {seed}, in {wrong:?}:\n{problem}"));
        first_case.get_or_insert(report::save(seed, &kernel, wanted)?);
        if failures.len() == MOST_FAILURES {
            break;
        }
        // Messages hold addresses, which are the same only after the same history.
        workers = start_all()?;
    }
    if let Some(case) = first_case {
        bail!("the first kernel that fails is {case}\n{}", failures.join("\n"));
    }
    let ways: Vec<_> = ways.iter().map(Way::to_string).collect();
    println!("{} kernels, of which {faults} fault, end the same in {ways:?}", seeds.count());
    Ok(())
}

/// Each site of a trace must have the same counts and the same sample, each warp the same rows, and each line the same coverage.
fn counters_agree(seeds: Range<u64>, detail: &str) -> Result<()> {
    let seeds: Vec<u64> = seeds.filter(|&seed| !Kernel::new(seed).may_fault).collect();
    let count = |way: Way| -> Result<_> {
        let dir = tempfile::tempdir()?;
        let folder = dir.path().to_str().context("the path is not text")?;
        let coverage = format!("{folder}/coverage.info");
        let settings =
            [("CUDA_SIM_TRACE", folder), ("CUDA_SIM_TRACE_DETAIL", detail), ("CUDA_SIM_COVERAGE", &coverage)];
        let mut worker = Worker::start(&[&way.variables()[..], &settings].concat())?;
        for &seed in &seeds {
            worker.send(seed);
            ensure!(worker.ending()?.code == 0, "seed {seed} faults in {way}");
        }
        worker.finish()?;
        let mut sites = Vec::new();
        for process in trace::processes(dir.path())? {
            let part = trace::Part::open(dir.path(), process)?;
            for (queued, launch) in part.launches() {
                let mut rows = DefaultHasher::new();
                part.rows(launch, |row| {
                    (row.block, row.warp, row.instruction, row.mask, row.taken, &row.addresses)
                        .hash(&mut rows);
                    anyhow::Ok(())
                })?;
                sites.push(format!("rows of launch {}: {:x}", launch.number, rows.finish()));
                sites.extend(part.tallies(queued)?.iter().map(|tally| format!("{tally:?}")));
            }
        }
        // The processes are numbered as they start.
        sites.sort();
        // The kernels share the names of their functions, so only lines and branches are compared.
        let coverage = fs::read_to_string(coverage)?;
        Ok((sites, coverage.split_inclusive('\n').filter(|line| !line.starts_with("FN")).collect::<String>()))
    };
    let (wanted, wanted_coverage) = count(Way { engine: "interpreter", width: "portable" })?;
    ensure!(wanted.len() > seeds.len() && wanted_coverage.contains("BRDA:"), "nothing was counted");
    for way in ways().filter(|way| way.engine == "jit").chain([Way { engine: "auto", width: "auto" }]) {
        let (sites, coverage) = count(way)?;
        let difference = wanted.iter().zip(&sites).find(|(wanted, got)| wanted != got);
        ensure!(sites == wanted, "the trace differs in {way}: {difference:?}");
        let difference = wanted_coverage.lines().zip(coverage.lines()).find(|(wanted, got)| wanted != got);
        ensure!(coverage == wanted_coverage, "the coverage differs in {way}: {difference:?}");
    }
    Ok(())
}

/// Silence, or an illegal or misaligned address with its message.
fn is_possible(ending: &Ending) -> bool {
    matches!((ending.code, ending.stderr.is_empty()), (0, true) | (700 | 716, false))
}

/// Runs `check` on each kernel's ending in one worker.
fn each_ending(
    mut worker: Worker,
    seeds: Range<u64>,
    mut check: impl FnMut(&Kernel, &Ending) -> Result<()>,
) -> Result<()> {
    for seed in seeds {
        worker.send(seed);
        let kernel = Kernel::new(seed);
        if let Err(error) = worker.ending().and_then(|ending| check(&kernel, &ending)) {
            bail!("{}\nseed {seed}: {error:#}", report::save(seed, &kernel, None)?);
        }
    }
    Ok(())
}

/// Agreement would prove little if most kernels faulted, or most values were NaN or zero.
fn endings_are_varied(seeds: Range<u64>) -> Result<()> {
    let mut missing = BTreeSet::from([
        "past the end",
        "before",
        "misaligned",
        "at shared address",
        "at local address",
        "in constant memory",
    ]);
    let (kernels, mut faults, mut floats, mut ordinary) = (seeds.clone().count(), 0, 0, 0);
    each_ending(
        Worker::start(&[("CUDA_SIM_ENGINE", "interpreter")])?,
        seeds,
        |kernel, Ending { code, stderr, buffers }| {
            ensure!(*code == 0 || kernel.may_fault, "it must not fault, but gave {code}\n{stderr}");
            faults += usize::from(*code != 0);
            missing.retain(|kind| !stderr.contains(kind));
            for row in kernel.rows.iter().filter(|row| *code == 0 && row.register.class == Class::F32) {
                for bits in
                    report::elements(&buffers[0][row.bytes.clone()], 4).filter(|&bits| bits != 0xcdcd_cdcd)
                {
                    floats += 1;
                    ordinary += usize::from(f32::from_bits(bits as u32).is_normal());
                }
            }
            Ok(())
        },
    )?;
    let (faults, ordinary) = (100 * faults / kernels.max(1), 100 * ordinary / usize::max(floats, 1));
    println!("{faults}% of kernels fault, and {ordinary}% of f32 results are normal numbers");
    if kernels >= 300 {
        ensure!((10..30).contains(&faults) && (50..95).contains(&ordinary), "the shares are out of range");
        ensure!(missing.is_empty(), "no fault's message has {missing:?}");
    }
    Ok(())
}

/// Compares the names in the table of operations with those in the kernels' IR, as `cuda-sim inspect` prints it.
fn every_pure_operation_is_drawn(seeds: Range<u64>) -> Result<()> {
    let table = include_str!("../../simcore/ir/src/table.rs");
    let (pure, others) = table.split_once("    effects {").context("the table has no effects")?;
    let row = Regex::new(r#"(?m)^ +[A-Z]\w* "(\w+)""#)?;
    let [mut pure, mut others] = [pure, others]
        .map(|rows| row.captures_iter(rows).map(|row| row[1].to_owned()).collect::<BTreeSet<_>>());
    ensure!(pure.contains("fma"), "the table's rows were not found");
    let input = tempfile::NamedTempFile::new()?;
    for seed in seeds {
        let kernel = Kernel::new(seed);
        fs::write(&input, &kernel.ptx)?;
        let mut inspect = Command::new(profile_dir()?.join("cuda-sim"));
        let ir =
            output_of(inspect.args(["inspect", "--ir", "--gpu", kernel.target.gpu()]).arg(input.path()))?;
        for line in ir.lines().filter(|line| !line.contains("//")) {
            let instruction = line.split_once(" = ").map_or(line, |(_, rest)| rest).trim_start();
            let name = instruction.split(['.', ' ']).next().unwrap_or_default();
            pure.remove(name);
            others.remove(name);
        }
        if pure.is_empty() {
            println!("seeds up to {seed} have every pure operation, and all others but {others:?}");
            return Ok(());
        }
    }
    bail!("no kernel has {pure:?}")
}

fn no_race_is_found(seeds: Range<u64>) -> Result<()> {
    each_ending(Worker::start(&[("CUDA_SIM_CHECK", "race,init")])?, seeds, |_, ending| {
        // A write to constant memory faults, and so races with nothing.
        let mut lines = ending.stderr.lines().filter(|line| !line.contains("race in constant memory"));
        let has_finding = lines.any(|line| line.ends_with("[race]") || line.ends_with("[init]"));
        ensure!(is_possible(ending) && !has_finding, "result {}\n{}", ending.code, ending.stderr);
        Ok(())
    })
}

fn ptxas_accepts(seeds: Range<u64>) -> Result<()> {
    let (toolkit, dir) = (Toolkit::from_env()?, tempfile::tempdir()?);
    let input = dir.path().join("generated.ptx");
    for seed in seeds {
        let kernel = Kernel::new(seed);
        fs::write(&input, &kernel.ptx)?;
        let mut ptxas = toolkit.tool("ptxas");
        if let Err(error) =
            output_of(ptxas.args(["-arch", kernel.target.arch(), "-O0", "-o", "/dev/null"]).arg(&input))
        {
            bail!("{}\nseed {seed}: {error:#}", report::save(seed, &kernel, None)?);
        }
    }
    Ok(())
}
