//! A compressed fatbin with as much PTX as a framework's largest modules.

use std::fs;

use anyhow::{Context, Result};
use cuda_sim_tests::read_text;
use cuda_sim_tests::toolkit::{Toolkit, output_of};
use regex_lite::{Captures, Regex};

use crate::cuda;
use crate::kernels::KERNELS_CU;
use crate::timing::Timing;
use crate::workload::hash;

pub const PTX_BYTES: usize = 30_000_000;

/// The benchmark's kernels, after thousands of variations on them.
pub fn fatbin() -> Result<Vec<u8>> {
    let (toolkit, ptx) = (Toolkit::from_env()?, read_text(&cuda::ptx(KERNELS_CU, &[])?)?);
    let path = toolkit.cached("big-module", (&ptx, PTX_BYTES), |output| {
        let text = output.with_extension("ptx");
        fs::write(&text, enlarge(&ptx)?)?;
        let mut fatbinary = toolkit.tool("fatbinary");
        fatbinary.current_dir(output.parent().context("the cache has no folder")?);
        fatbinary.args(["-64", "--image3=kind=ptx,sm=80,file=partial.ptx", "--create"]).arg(output);
        output_of(&mut fatbinary)?;
        Ok(fs::remove_file(text)?)
    })?;
    Ok(fs::read(path)?)
}

/// Copies differ in their names and register numbers, as a template's instances do.
/// Exact copies would decompress far faster than any real module.
fn enlarge(ptx: &str) -> Result<String> {
    let (header, kernels) = ptx.split_at(ptx.find(".visible .entry").context("the PTX has no kernel")?);
    let entries = Regex::new(r"\.entry (\w+)")?;
    let names: Vec<_> = entries.captures_iter(kernels).map(|found| found[1].to_owned()).collect();
    let token = Regex::new(&format!(r"(%(?:rd|r|fd|f|p)<?)(\d+)|\b({})", names.join("|")))?;
    let mut text = header.to_owned();
    for copy in 0.. {
        if text.len() >= PTX_BYTES {
            break;
        }
        text += &token.replace_all(kernels, |found: &Captures| match (found.get(1), found.get(3)) {
            (Some(class), _) => {
                let shift =
                    hash(copy, class.as_str().trim_end_matches('<').bytes().map(u32::from).sum()) % 500;
                format!("{}{}", class.as_str(), found[2].parse().unwrap_or(0) + shift)
            }
            _ => {
                let name = &found[0];
                format!(
                    "_ZN7library6detail{}{name}ILi{copy}ELj{}ENS0_6PolicyIfEEEEvT1_",
                    name.len(),
                    hash(copy, 1)
                )
            }
        });
    }
    Ok(text + kernels)
}

/// Times zstd alone on the fatbin's one entry.
pub fn time_decompression(fatbin: &[u8]) -> Result<Timing> {
    const ENTRY: usize = 16;
    let field = |offset: usize| -> Result<usize> {
        Ok(u32::from_le_bytes(*fatbin[ENTRY + offset..].first_chunk().context("the fatbin is cut short")?)
            as usize)
    };
    let (header_size, compressed_size, size) = (field(4)?, field(16)?, field(56)?);
    let payload = &fatbin[ENTRY + header_size..][..compressed_size];
    let mut text = Vec::new();
    Timing::of(1, || {
        text =
            zstd::bulk::decompress(payload, size).context("the toolkit must be a 13.x, which writes zstd")?;
        Ok(())
    })
}
