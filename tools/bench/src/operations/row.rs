//! Reads operations.txt, and makes the operands of each of its types.

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};

use crate::workload::hash;

pub struct Row {
    pub format: Format,
    /// The PTX of one step, an instruction at a time, and whether each is counted.
    pub instructions: Vec<(&'static str, bool)>,
}

impl Row {
    fn all() -> Result<Vec<Self>> {
        let lines = include_str!("../../operations.txt").lines();
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Self::parse).collect()
    }

    /// The first row, which is the unit, and those whose names contain any of `parts`.
    pub fn chosen(parts: &[String]) -> Result<Vec<Self>> {
        let is_wanted = |row: &Self| parts.is_empty() || parts.iter().any(|part| row.name().contains(part));
        let mut rows = Self::all()?;
        ensure!(rows.iter().any(is_wanted), "no operation's name contains {}", parts.join(" or "));
        let unit = rows.remove(0);
        Ok([unit].into_iter().chain(rows.into_iter().filter(is_wanted)).collect())
    }

    fn parse(line: &'static str) -> Result<Self> {
        let (format, step) = line.split_once(' ').with_context(|| format!("`{line}` has no instruction"))?;
        let instructions =
            step.split(';').map(str::trim).map(|text| (text.trim_start_matches('~'), !text.starts_with('~')));
        Ok(Self { format: Format::named(format)?, instructions: instructions.collect() })
    }

    pub fn counted(&self) -> impl Iterator<Item = &'static str> {
        self.instructions.iter().filter(|&&(_, is_counted)| is_counted).map(|&(text, _)| text)
    }

    /// The counted opcodes, each with the pattern of its addresses.
    pub fn name(&self) -> String {
        let name = |text: &str| {
            let pattern = [" scattered", " same"].into_iter().find(|pattern| text.contains(pattern));
            text.split(' ').take(1).chain(pattern).collect::<String>().replace(".sync.aligned", "")
        };
        let mut names: Vec<_> = self.counted().map(name).collect();
        names.dedup();
        names.join(" + ")
    }
}

#[derive(Clone, Copy)]
pub struct Format {
    /// The size of a register.
    pub bytes: usize,
    /// The floats that a register holds, unless it holds an integer.
    float: Option<Float>,
}

#[derive(Clone, Copy)]
struct Float {
    bytes: usize,
    exponent_mask: u64,
    encode: fn(f64) -> u64,
}

const F16: Float =
    Float { bytes: 2, exponent_mask: 0x1f << 10, encode: |x| f16::from_f64(x).to_bits().into() };
const BF16: Float =
    Float { bytes: 2, exponent_mask: 0xff << 7, encode: |x| bf16::from_f64(x).to_bits().into() };
const F32: Float = Float { bytes: 4, exponent_mask: 0xff << 23, encode: |x| (x as f32).to_bits().into() };
const F64: Float = Float { bytes: 8, exponent_mask: 0x7ff << 52, encode: f64::to_bits };

impl Format {
    fn named(name: &str) -> Result<Self> {
        let (bytes, float) = match name.trim_end_matches("x2") {
            "u16" => (2, None),
            "u32" => (4, None),
            "u64" => (8, None),
            "f16" => (2, Some(F16)),
            "bf16" => (2, Some(BF16)),
            "f32" => (4, Some(F32)),
            "f64" => (8, Some(F64)),
            _ => bail!("{name} is not a type of operations.txt"),
        };
        Ok(Self { bytes: if name.ends_with("x2") { 2 * bytes } else { bytes }, float })
    }

    /// The four chains' first values, then `a`, then `b`, each for `threads` threads.
    pub fn operands(self, threads: usize) -> Vec<u8> {
        let size = self.float.map_or(self.bytes, |float| float.bytes);
        let count = threads * self.bytes / size;
        let value = |i: usize| {
            let (random, fraction) =
                (u64::from(hash(i, 1)) << 32 | u64::from(hash(i, 2)), f64::from(hash(i, 1)) / 2f64.powi(32));
            match (self.float, i / count) {
                (Some(float), 0..4) => (float.encode)(1.0 + fraction),
                (Some(float), _) => (float.encode)(0.992 + 0.016 * fraction),
                (None, 0..5) => random | 1,
                (None, _) => 3 + random % 12,
            }
        };
        (0..6 * count).flat_map(|i| value(i).to_le_bytes().into_iter().take(size)).collect()
    }

    /// Whether no float among these registers is zero, subnormal, infinite or a NaN.
    pub fn is_ordinary(self, registers: &[u8]) -> bool {
        self.float.is_none_or(|Float { bytes, exponent_mask, .. }| {
            let values = registers
                .chunks(bytes)
                .map(|value| value.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
            values.map(|bits| bits & exponent_mask).all(|exponent| exponent != 0 && exponent != exponent_mask)
        })
    }
}
