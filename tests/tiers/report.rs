//! Says how two endings differ, and saves a kernel as a file for `tests/cases`.

use std::fs;
use std::ops::Range;

use anyhow::Result;
use cuda_sim_tests::profile_dir;

use crate::generate::{BUFFERS, Kernel};
use crate::worker::Ending;

const MOST_LINES: usize = 8;

/// A line for each row of the output that differs, in the order of the kernel's text, and for each other buffer.
pub fn difference(kernel: &Kernel, wanted: &Ending, got: &Ending) -> String {
    if (wanted.code, &wanted.stderr) != (got.code, &got.stderr) {
        let (code, stderr) = (wanted.code, &wanted.stderr);
        return format!("-- wanted result {code}\n{stderr}-- got result {}\n{}", got.code, got.stderr);
    }
    let compare = |buffer: usize, bytes: Range<usize>, size: usize| {
        let [wanted, got] =
            [wanted, got].map(|ending| elements(&ending.buffers[buffer][bytes.clone()], size));
        let mut wrong = wanted.zip(got).enumerate().filter(|(_, (wanted, got))| wanted != got);
        let (first, (wanted, got)) = wrong.next()?;
        Some(format!("{first} is {got:#x}, not {wanted:#x}; {} more differ\n", wrong.count()))
    };
    let rows = kernel.rows.iter().filter_map(|row| {
        let found = compare(0, row.bytes.clone(), row.size)?;
        Some(format!("{}, stored at +{}: thread {found}", row.register, row.bytes.start))
    });
    let others = (1..wanted.buffers.len()).filter_map(|buffer| {
        Some(format!("{}: word {}", BUFFERS[buffer], compare(buffer, 0..wanted.buffers[buffer].len(), 4)?))
    });
    rows.take(MOST_LINES).chain(others).collect()
}

pub fn elements(bytes: &[u8], size: usize) -> impl Iterator<Item = u64> {
    bytes.chunks(size).map(|element| element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

/// Saves the case, which expects the `wanted` ending. Gives its path, its launch and its PTX.
pub fn save(seed: u64, kernel: &Kernel, wanted: Option<&Ending>) -> Result<String> {
    let list = |bytes: &[u8]| elements(bytes, 4).map(|word| format!(" {word:#x}")).collect::<String>();
    let [grid, block] = [kernel.geometry.grid, kernel.geometry.block].map(|[x, y, z]| format!("{x}x{y}x{z}"));
    let launch = format!("generated<<<{grid}, {block}>>>");
    // The directives come last, so that messages have the same line numbers.
    let mut case = format!("{}\n//@ env: CUDA_SIM_GPU={}\n", kernel.ptx, kernel.target.gpu());
    if kernel.has_texture {
        case += "// A case cannot create the texture that this kernel takes, so only its seed can run it.\n";
    }
    for (name, bytes) in BUFFERS.iter().zip(&kernel.buffers) {
        case += &format!("//@ buffer: {name} u32{}\n", list(bytes));
    }
    case += &format!("//@ launch: {launch}({}, u32{})\n", BUFFERS.join(", "), list(&kernel.table));
    match wanted {
        Some(Ending { code: 0, buffers, .. }) => {
            for (name, bytes) in BUFFERS.iter().zip(buffers) {
                case += &format!("//@ expect: {name}{}\n", list(bytes));
            }
        }
        Some(Ending { code, .. }) => case += &format!("//@ error: {code}\n//@ stderr: cuda-sim: error\n"),
        None => case += &format!("//@ expect: {} _*{}\n", BUFFERS[0], kernel.buffers[0].len() / 4),
    }
    let dir = profile_dir()?.join("tiers");
    fs::create_dir_all(&dir)?;
    let path = dir.join(format!("seed_{seed}.ptx"));
    fs::write(&path, case)?;
    Ok(format!("{launch}, saved as {}\n\n{}", path.display(), kernel.ptx))
}
