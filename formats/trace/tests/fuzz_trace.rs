//! A trace whose records are mutated, and given their checksums again, is read or refused.

use std::fs;
use std::path::Path;

use cuda_sim_tests::fuzz::{Fuzzer, Mutator};
use trace::{Counters, Error, Part};

const PREAMBLE_BYTES: usize = 12;
const HEADER_BYTES: usize = 16;

#[test]
fn fuzz() -> anyhow::Result<()> {
    let whole = fs::read(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../tools/cli/tests/tracing/version-1/process-0.trace"
    ))?;
    let is = |record: &[u8], name: &str| unpack(record).1.starts_with(format!("{{\"{name}\"").as_bytes());
    let (mut seeds, mut file) = (Vec::new(), whole[..PREAMBLE_BYTES].to_vec());
    for (number, record) in records(&whole).into_iter().enumerate() {
        if number < 3 || !is(record, "call") {
            file.extend(record);
        }
        seeds.extend(is(record, "done").then(|| file.clone()));
    }
    seeds.push(file);
    let read = |_: &[u8], path: &Path| read(path.parent().unwrap()).map_err(|error| error.to_string());
    Fuzzer { file_name: "process-0.trace", seeds, quick_count: 1500, mutate, read }.run()
}

fn read(folder: &Path) -> Result<(), Error> {
    let part = Part::open(folder, 0)?;
    part.host_events(|_| Ok::<_, Error>(()))?;
    for (queued, launch) in part.launches() {
        let (kernel, tallies) = (part.kernel(launch), part.tallies(queued)?);
        Counters::total(kernel, &tallies).coalescing();
        part.expected_rows(launch, &tallies);
        for sample in tallies.iter().flat_map(|tally| &tally.sample) {
            assert!(sample.lanes().count() <= 32);
        }
        part.rows(launch, |row| {
            assert!(row.instruction < kernel.instructions.len() && row.warp < 32);
            Ok::<_, Error>(())
        })?;
        for data in kernel.units.iter().chain(kernel.files.iter().flat_map(|file| &file.text)) {
            part.text(data)?;
        }
        for buffer in part.capture(queued)?.iter().flat_map(|capture| &capture.buffers) {
            part.pieces(&buffer.before)
                .chain(part.pieces(&buffer.after))
                .try_for_each(|piece| piece.map(drop))?;
        }
    }
    Ok(())
}

/// Splits a file into its records, as docs/trace-format.md gives them.
fn records(file: &[u8]) -> Vec<&[u8]> {
    let mut rest = file.get(PREAMBLE_BYTES..).unwrap_or_default();
    let next = || {
        let length = u32::from_le_bytes(*rest.get(4..)?.first_chunk()?);
        rest.split_off(..HEADER_BYTES + length as usize)
    };
    std::iter::from_fn(next).collect()
}

/// A record's leading numbers, and the rest of it decompressed.
fn unpack(record: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let body = &record[HEADER_BYTES..];
    let numbers = match record[0] {
        3 => 24,
        4 => 8,
        _ => 0,
    };
    let (numbers, rest) = body.split_at(body.len().min(numbers));
    (numbers.into(), zstd::bulk::decompress(rest, 1 << 20).unwrap_or_else(|_| rest.into()))
}

fn changed(mutator: &mut Mutator, record: &[u8], other: &[u8]) -> Vec<u8> {
    let (kind, (mut body, mut rest), (_, other)) = (record[0], unpack(record), unpack(other));
    match kind {
        1 | 2 => mutator.text(&mut rest, &other, b",,{[:"),
        _ if mutator.chance(6) => mutator.field(&mut body, 0..24),
        _ => mutator.bytes(&mut rest, &other),
    }
    body.extend(if kind == 1 { rest } else { zstd::bulk::compress(&rest, 1).unwrap() });
    if mutator.chance(20) {
        mutator.bytes(&mut body, &other);
    }
    let header = [kind.into(), body.len() as u32, crc32fast::hash(&body)].map(u32::to_le_bytes).concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes(), &body].concat()
}

fn mutate(mutator: &mut Mutator, file: &mut Vec<u8>, other: &[u8]) {
    let mut all = records(file);
    if all.is_empty() || mutator.chance(50) {
        return mutator.bytes(file, other);
    }
    let (at, foreign) = (mutator.below(all.len()), *mutator.pick(&records(other)));
    let new = if mutator.chance(8) { Vec::new() } else { changed(mutator, all[at], foreign) };
    match mutator.below(8) {
        0 => all.insert(at, foreign),
        // A second version of the record, after what relies on the first.
        1 => all.insert(at + 1 + mutator.below(all.len() - at), &new),
        _ => all[at] = &new,
    }
    *file = [&file[..PREAMBLE_BYTES], &all.concat()].concat();
}
