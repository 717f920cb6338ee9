//! Files that are written here, and then read whole, cut and damaged.

use std::fs;
use std::path::Path;

use crate::event::*;
use crate::{Batch, Error, Part, Pattern, WarpLog, Writer};

const BLOCKS: u64 = 9;
const TURNS: u64 = 7;

fn addresses(block: u64, warp: u64, turn: u64) -> [u64; 4] {
    [block << 40, u64::MAX - warp, 8 * turn, 8 * turn + 8]
}

/// Blocks that take turns, in records that are in no order.
fn write(folder: &Path) {
    let writer = Writer::create(folder, |error| panic!("{error}")).unwrap();
    let access = Probe::Access(Access { space: Space::Global, usage: Usage::Load, bytes: 4 });
    writer.event(&Event::Kernel(Kernel {
        units: vec![writer.text(b"// PTX")],
        instructions: (0..3).map(|line| Instruction { line, ..Instruction::default() }).collect(),
        sites: vec![Site { instruction: 0, probe: Probe::Run(3) }, Site { instruction: 1, probe: access }],
        ..Kernel::default()
    }));
    let work = Work::Launch(Launch::default());
    writer.event(&Event::Task(Task {
        id: 0,
        device: 0,
        stream: 1,
        queued: 0,
        after: vec![],
        ranges: vec![],
        work,
    }));
    let (mut batch, mut logs, mut pattern) =
        (Batch::default(), <[WarpLog; 2]>::default(), Pattern::default());
    for turn in (0..TURNS).rev() {
        for block in (0..BLOCKS).map(|block| block * 4 % BLOCKS) {
            for (warp, log) in (0..).zip(&mut logs) {
                let addresses = addresses(block, warp, turn);
                pattern.set(&addresses);
                log.pass(0, 0xff);
                log.access(1, 0x5a, addresses[0], &pattern);
            }
            batch.add(block, turn, &mut logs);
        }
        writer.logs(0, &mut batch);
    }
    writer.end();
}

type Seen = (u64, u32, usize, u32, Vec<u64>);

fn rows(part: &Part) -> Vec<Seen> {
    let mut rows = Vec::new();
    for (_, launch) in part.launches() {
        part.rows(launch, |row| {
            rows.push((row.block, row.warp, row.instruction, row.mask, row.addresses.clone()));
            Ok::<_, Error>(())
        })
        .unwrap();
    }
    rows
}

#[test]
fn rows_come_back_in_order() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path());
    let mut expected = Vec::new();
    for (block, warp, turn) in (0..BLOCKS * 2 * TURNS).map(|at| (at / TURNS / 2, at / TURNS % 2, at % TURNS))
    {
        let each = [(0, 0xff, vec![]), (1, 0x5a, addresses(block, warp, turn).into()), (2, 0xff, vec![])];
        expected.extend(
            each.map(|(instruction, mask, addresses)| (block, warp as u32, instruction, mask, addresses)),
        );
    }
    let part = Part::open(folder.path(), 0).unwrap();
    assert!(part.is_whole);
    assert_eq!(rows(&part), expected);
}

#[test]
fn every_cut_opens_and_every_changed_byte_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path());
    let path = crate::path_of(folder.path(), 0);
    let (whole, all) = (fs::read(&path).unwrap(), rows(&Part::open(folder.path(), 0).unwrap()));
    let mut most_rows = 0;
    for at in 0..whole.len() {
        fs::write(&path, &whole[..at]).unwrap();
        let part = Part::open(folder.path(), 0).unwrap();
        let rows = rows(&part);
        assert!(
            !part.is_whole && rows.len() >= most_rows && rows.first().is_none_or(|row| all.contains(row))
        );
        most_rows = rows.len();

        let mut changed = whole.clone();
        changed[at] ^= 0x10;
        fs::write(&path, changed).unwrap();
        let message = Part::open(folder.path(), 0).err().unwrap().to_string();
        let cause = if (8..12).contains(&at) { "a newer cuda-sim wrote it" } else { "is damaged" };
        assert!(message.contains("process-0.trace") && message.contains(cause), "{at}: {message}");
    }
    assert_eq!(most_rows, all.len());
}

#[test]
fn data_is_kept_once_and_zeros_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let writer = Writer::create(folder.path(), |error| panic!("{error}")).unwrap();
    let piece = Data::PIECE_BYTES as usize;
    let bytes = [vec![b'a'; piece], vec![0; piece], vec![b'a'; piece + 5]].concat();
    let data = writer.text(&bytes);
    assert_eq!(data.pieces, [Some(0), None, Some(0), Some(1)]);
    assert!(Part::open(folder.path(), 0).unwrap().text(&data).unwrap().as_bytes() == bytes);
    assert_eq!(Writer::create(folder.path(), |_| {}).unwrap().process, 1);
}

#[test]
fn a_kernel_cannot_be_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let writer = Writer::create(folder.path(), |error| panic!("{error}")).unwrap();
    writer.event(&Event::Kernel(Kernel::default()));
    assert!(Part::open(folder.path(), 0).is_ok());
    writer.event(&Event::Kernel(Kernel::default()));
    assert!(Part::open(folder.path(), 0).err().unwrap().to_string().contains("is damaged"));
}
