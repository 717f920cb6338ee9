//! Stands in for `nvidia-smi` when run under that name, with the listings by which scripts look for GPUs.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgMatches, Command};
use options::Options;
use options::identity::{self, CUDA_VERSION, DRIVER_VERSION, PciAddress};
use simcore::device::{Attribute, Profile};

use crate::flag;

pub const NAME: &str = "nvidia-smi";
/// `nvidia-smi` exits with these statuses.
const BAD_ARGUMENT: u8 = 2;
const NOT_FOUND: u8 = 6;

struct Gpu<'a> {
    index: u8,
    count: usize,
    profile: &'a Profile,
    mebibytes: u64,
}

impl Gpu<'_> {
    fn address(&self) -> PciAddress {
        PciAddress::of(self.profile, self.index)
    }

    fn is(&self, id: &str) -> bool {
        id.parse() == Ok(self.index)
            || id == identity::uuid_text(self.index)
            || PciAddress::parse(id) == Some(self.address())
    }

    /// Returns a value of `--query-gpu`, if a simulated GPU has one.
    fn field(&self, name: &str) -> Result<Option<String>> {
        const SENSORS: [&str; 14] = [
            "temperature.",
            "power.",
            "enforced.power.",
            "fan.",
            "clocks",
            "pcie.",
            "ecc.",
            "mig.",
            "pstate",
            "serial",
            "gpu_serial",
            "vbios_version",
            "display_",
            "persistence_mode",
        ];
        let capability = self.profile.architecture();
        Ok(Some(match name {
            "index" => self.index.to_string(),
            "count" => self.count.to_string(),
            "name" | "gpu_name" => self.profile.name().into(),
            "uuid" | "gpu_uuid" => identity::uuid_text(self.index),
            "driver_version" => DRIVER_VERSION.into(),
            "compute_cap" => format!("{}.{}", capability / 10, capability % 10),
            "compute_mode" => "Default".into(),
            "pci.bus_id" | "gpu_bus_id" => self.address().text(8),
            "pci.device_id" => format!("0x{:08X}", self.profile.attribute(Attribute::GpuPciDeviceId)),
            "memory.total" | "memory.free" => self.mebibytes.to_string(),
            "memory.used" | "memory.reserved" | "utilization.gpu" | "utilization.memory" => "0".into(),
            _ if SENSORS.iter().any(|start| name.starts_with(start)) => return Ok(None),
            _ => bail!("cuda-sim's {NAME} has no field {name:?}"),
        }))
    }
}

fn unit(field: &str) -> Option<&'static str> {
    [("memory.", "MiB"), ("utilization.", "%"), ("used_", "MiB")]
        .into_iter()
        .find_map(|(start, unit)| field.starts_with(start).then_some(unit))
}

fn command() -> Command {
    let list = |name, help| Arg::new(name).long(name).help(help).value_name("LIST").value_delimiter(',');
    Command::new(NAME).about("Lists cuda-sim's simulated GPUs").args([
        flag("list-gpus", "One line for each GPU").short('L'),
        flag("query", "Each GPU's fields, by name").short('q'),
        flag("version", "The versions of the driver and of CUDA"),
        list("id", "Only the GPUs with these indices, UUIDs or PCI addresses").short('i'),
        list("query-gpu", "These fields, such as name,memory.total,compute_cap").requires("format"),
        list("query-compute-apps", "These fields of the running processes; none is listed")
            .requires("format"),
        list("format", "csv, with noheader or nounits").value_parser(["csv", "noheader", "nounits"]),
    ])
}

fn list<'a>(matches: &'a ArgMatches, name: &str) -> Vec<&'a str> {
    matches.get_many::<String>(name).into_iter().flatten().map(|item| item.trim()).collect()
}

fn csv(gpus: &[Gpu], fields: &[&str], format: &[&str]) -> Result<Vec<String>> {
    ensure!(format.contains(&"csv"), "--format must have csv");
    let title = |field: &&str| unit(field).map_or(field.to_string(), |unit| format!("{field} [{unit}]"));
    let header = (!format.contains(&"noheader")).then(|| Ok(fields.iter().map(title).collect()));
    let cell = |gpu: &Gpu, field| {
        Ok(match (gpu.field(field)?, unit(field).filter(|_| !format.contains(&"nounits"))) {
            (None, _) => "[N/A]".into(),
            (Some(value), None) => value,
            (Some(value), Some(unit)) => format!("{value} {unit}"),
        })
    };
    let rows = gpus.iter().map(|gpu| fields.iter().map(|field| cell(gpu, field)).collect());
    header.into_iter().chain(rows).map(|cells: Result<Vec<String>>| Ok(cells?.join(", "))).collect()
}

fn listing(gpus: &[Gpu], matches: &ArgMatches) -> Result<Vec<String>> {
    let cuda = format!("{}.{}", CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    let named = |name: &str, value: &str| format!("{name:<42}: {value}");
    let uuid = |gpu: &Gpu| identity::uuid_text(gpu.index);
    Ok(if matches.contains_id("query-gpu") {
        csv(gpus, &list(matches, "query-gpu"), &list(matches, "format"))?
    } else if matches.contains_id("query-compute-apps") {
        csv(&[], &list(matches, "query-compute-apps"), &list(matches, "format"))?
    } else if matches.get_flag("list-gpus") {
        gpus.iter()
            .map(|gpu| format!("GPU {}: {} (UUID: {})", gpu.index, gpu.profile.name(), uuid(gpu)))
            .collect()
    } else if matches.get_flag("version") || matches.get_flag("query") {
        let each = gpus.iter().filter(|_| matches.get_flag("query")).flat_map(|gpu| {
            [
                format!("GPU {}", gpu.address().text(8)),
                named("    Product Name", gpu.profile.name()),
                named("    GPU UUID", &uuid(gpu)),
                "    FB Memory Usage".into(),
                named("        Total", &format!("{} MiB", gpu.mebibytes)),
                named("        Used", "0 MiB"),
                named("        Free", &format!("{} MiB", gpu.mebibytes)),
            ]
        });
        let count = gpus.len().to_string();
        [
            named("Driver Version", DRIVER_VERSION),
            named("CUDA Version", &cuda),
            named("Attached GPUs", &count),
        ]
        .into_iter()
        .chain(each)
        .collect()
    } else {
        let (rule, row) = (format!("+{:-<89}+", ""), |text: String| format!("| {text:<87} |"));
        let versions = format!(
            "NVIDIA-SMI {DRIVER_VERSION:<23}Driver Version: {DRIVER_VERSION:<15}CUDA Version: {cuda}"
        );
        let titles = format!("GPU  {:<42}{:<18}{:>22}", "Name", "Bus-Id", "Memory-Usage");
        let each = gpus.iter().map(|gpu| {
            let (name, memory) = (gpu.profile.name(), format!("0MiB / {}MiB", gpu.mebibytes));
            row(format!("{:>3}  {name:<42}{:<18}{memory:>22}", gpu.index, gpu.address().text(8)))
        });
        [rule.clone(), row(versions), rule.clone(), row(titles)]
            .into_iter()
            .chain(each)
            .chain([rule])
            .collect()
    })
}

fn run() -> Result<u8> {
    let matches = command().get_matches();
    let options = Options::read(|name| std::env::var_os(name))?;
    let (profile, count, ids) = (options.profile(), options.gpu_count, list(&matches, "id"));
    let mebibytes = options.memory(&profile) >> 20;
    let mut gpus: Vec<_> =
        (0..count as u8).map(|index| Gpu { index, count, profile: &profile, mebibytes }).collect();
    gpus.retain(|gpu| ids.is_empty() || ids.iter().any(|id| gpu.is(id)));
    let (lines, status) = match gpus.is_empty() {
        true => (vec!["No devices were found".into()], NOT_FOUND),
        false => (listing(&gpus, &matches)?, 0),
    };
    let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    io::stdout().write_all(text.as_bytes()).context("cannot write the listing").map(|()| status)
}

pub fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{NAME}: {error:#}")).unwrap_or(BAD_ARGUMENT).into()
}
