//! Draws one warp's access: a line from each lane to the sector or the bank that it uses.

use std::collections::{BTreeMap, BTreeSet};

use indicatif::HumanCount;
use maud::{Markup, html};
use trace::event::Sample;

const SECTOR_BYTES: u64 = 32;
const BANK_BYTES: u64 = 4;
const BANKS: u64 = 32;

/// The width of a lane, and of a bank.
const PITCH: f64 = 17.0;
const LEFT: f64 = 52.0;
const WIDTH: f64 = 32.0 * PITCH;
const LANES_END: f64 = 18.0;
const MEMORY_START: f64 = 64.0;

fn short(length: f64) -> String {
    format!("{length:.1}")
}

fn rectangle(class: &str, [x, y, width, height]: [f64; 4]) -> Markup {
    html! { rect class=(class) x=(short(x)) y=(short(y)) width=(short(width)) height=(short(height)) {} }
}

/// Draws the lanes, their lines to `target`, and the memory below them.
fn frame(
    sample: &Sample,
    target: impl Fn(u64) -> f64,
    [label, legend]: [&str; 2],
    bottom: f64,
    memory: Markup,
) -> Markup {
    let middle = |lane: u32| LEFT + PITCH * (f64::from(lane) + 0.5);
    html! {
        svg role="img" aria-label=(legend) viewBox={ "0 0 " (short(LEFT + WIDTH + 2.0)) " " (short(bottom + 22.0)) } {
            text.side x="0" y="13" { "lanes" }
            text.side x="0" y=(short(MEMORY_START + 12.0)) { (label) }
            @for lane in 0..32 {
                @let class = if sample.mask >> lane & 1 != 0 { "lane" } else { "idle" };
                (rectangle(class, [middle(lane) - PITCH / 2.0 + 1.0, 1.0, PITCH - 2.0, LANES_END - 1.0]))
                text.digit x=(short(middle(lane))) y="13" { (lane) }
            }
            @for (lane, address) in sample.lanes() {
                line x1=(short(middle(lane))) y1=(short(LANES_END)) x2=(short(target(address))) y2=(short(MEMORY_START)) {
                    title { "lane " (lane) ": " (format!("{address:#x}")) }
                }
            }
            (memory)
            text.side x=(short(LEFT)) y=(short(bottom + 16.0)) { (legend) }
        }
    }
}

pub fn sectors(sample: &Sample, bytes: u8) -> Markup {
    /// The gap between sectors that are not neighbours, as a share of a sector's width.
    const GAP: f64 = 0.35;
    const HEIGHT: f64 = 18.0;
    let used: BTreeSet<u64> = sample.lanes().map(|(_, address)| address).collect();
    let (mut starts, mut end, mut last) = (BTreeMap::new(), 0.0, None);
    for sector in used.iter().map(|address| address / SECTOR_BYTES).collect::<BTreeSet<_>>() {
        end += if last.replace(sector).is_some_and(|last| last + 1 < sector) { GAP } else { 0.0 };
        starts.insert(sector, end);
        end += 1.0;
    }
    let width = WIDTH / f64::max(end, 4.0);
    let x = |address: u64| {
        LEFT + width * (starts[&(address / SECTOR_BYTES)] + (address % SECTOR_BYTES) as f64 / 32.0)
    };
    let element = width * f64::from(bytes) / SECTOR_BYTES as f64;
    let memory = html! {
        @for start in starts.values() { (rectangle("unused", [LEFT + width * start, MEMORY_START, width, HEIGHT])) }
        @for &address in &used { (rectangle("used", [x(address), MEMORY_START, element, HEIGHT])) }
        @for start in starts.values() { (rectangle("border", [LEFT + width * start, MEMORY_START, width, HEIGHT])) }
    };
    let [wanted, moved] =
        [used.len() as u64 * u64::from(bytes), starts.len() as u64 * SECTOR_BYTES].map(HumanCount);
    let legend = format!(
        "Block {}, warp {} uses {wanted} (blue) of the {moved} bytes that it moves.",
        sample.block, sample.warp
    );
    frame(sample, |address| x(address) + element / 2.0, ["sectors", &legend], MEMORY_START + HEIGHT, memory)
}

/// Draws an access to shared memory, with a row for each pass.
pub fn banks(sample: &Sample, bytes: u8) -> Markup {
    let words = (u64::from(bytes) / BANK_BYTES).clamp(1, BANKS);
    let x = |address: u64| LEFT + PITCH * (address / BANK_BYTES % BANKS) as f64;
    // Each part of the warp that is served at once has its own passes.
    let mut parts = BTreeMap::<u64, BTreeSet<u64>>::new();
    for (lane, address) in sample.lanes() {
        parts.entry(u64::from(lane) * words / BANKS).or_default().insert(address / BANK_BYTES * BANK_BYTES);
    }
    let (mut cells, mut passes) = (Vec::new(), 0_u32);
    for part in parts.values() {
        let mut depths = [0; BANKS as usize];
        for &address in part {
            let depth = &mut depths[(address / BANK_BYTES % BANKS) as usize];
            cells.push((address, passes + *depth, if *depth == 0 { "used" } else { "conflict" }));
            *depth += 1;
        }
        passes += depths.into_iter().max().unwrap_or(0);
    }
    let height = (128.0 / f64::from(passes)).min(18.0);
    let all = height * f64::from(passes);
    let memory = html! {
        @for bank in 0..BANKS { (rectangle("outline", [x(bank * BANK_BYTES), MEMORY_START, PITCH, all])) }
        @for (address, pass, class) in cells {
            @let y = MEMORY_START + height * f64::from(pass);
            (rectangle(class, [x(address) + 1.0, y + 0.5, PITCH * words as f64 - 2.0, height - 1.0]))
        }
    };
    let legend = match passes.saturating_sub(sample.cost[1].into()) {
        0 => format!("Block {}, warp {} has no conflict.", sample.block, sample.warp),
        _ => format!(
            "Block {}, warp {} takes {passes} passes: each red word waits for the one above it.",
            sample.block, sample.warp
        ),
    };
    frame(
        sample,
        |address| x(address) + PITCH * words as f64 / 2.0,
        ["banks", &legend],
        MEMORY_START + all,
        memory,
    )
}
