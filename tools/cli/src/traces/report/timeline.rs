//! Draws a process's calls and its streams over time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use anyhow::Result;
use maud::{Markup, html};
use trace::Part;
use trace::event::{Event, Time, Work};

use crate::traces::profile::title;
use crate::words::shortened;

/// If there are more spans than this, only the longest are drawn.
const MOST_SPANS: usize = 2000;
const LEFT: f64 = 130.0;
const WIDTH: f64 = 1000.0;
const ROW: f64 = 22.0;
const CHARACTER: f64 = 6.5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Ranges,
    Calls,
    Stream { device: u32, stream: u64 },
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    length: Time,
    start: Time,
    track: Track,
    class: &'static str,
    name: String,
}

/// Returns the longest spans, and whether those are all.
fn spans(part: &Part) -> Result<(Vec<Span>, bool)> {
    let (mut longest, mut count) = (BinaryHeap::new(), 0);
    let mut add = |track, class, name: &str, start: Time, end: Time| {
        longest.push(Reverse(Span {
            length: end.saturating_sub(start),
            start,
            track,
            class,
            name: shortened(name),
        }));
        count += 1;
        if longest.len() > MOST_SPANS {
            longest.pop();
        }
    };
    part.host_events(|event| {
        match event {
            Event::Call(call) => add(Track::Calls, "call", &call.name, call.start, call.end),
            Event::Range(range) => add(Track::Ranges, "range", &range.name, range.start, range.end),
            _ => {}
        }
        anyhow::Ok(())
    })?;
    for (task, done) in part.tasks.values().filter_map(|queued| Some((&queued.task, queued.done()?))) {
        let class = if matches!(task.work, Work::Launch(_)) { "kernel" } else { "copy" };
        add(
            Track::Stream { device: task.device, stream: task.stream },
            class,
            &title(part, task),
            done.start,
            done.end,
        );
    }
    Ok((longest.into_sorted_vec().into_iter().map(|Reverse(span)| span).collect(), count <= MOST_SPANS))
}

pub fn draw(part: &Part) -> Result<Markup> {
    let (spans, is_all) = spans(part)?;
    let first = spans.iter().map(|span| span.start).min().unwrap_or(0);
    let length = spans.iter().map(|span| span.start - first + span.length).max().unwrap_or(0).max(1) as f64;
    let mut rows: BTreeMap<Track, f64> = spans.iter().map(|span| (span.track, 0.0)).collect();
    rows.values_mut().zip(1..).for_each(|(y, row)| *y = ROW * f64::from(row));
    let height = ROW * (rows.len() + 1) as f64;
    let short = |number: f64| format!("{number:.1}");
    Ok(html! {
        svg.timeline role="img" aria-label={ "The timeline of process " (part.number) } viewBox={ "0 0 " (LEFT + WIDTH + 2.0) " " (height) } {
            text.side x="0" y="14" { "process " (part.number) }
            @for tick in (0..5).map(|tick| f64::from(tick) / 5.0) {
                line.tick x1=(LEFT + WIDTH * tick) x2=(LEFT + WIDTH * tick) y1="4" y2=(height) {}
                text.side x=(LEFT + WIDTH * tick + 4.0) y="14" { (format!("{:.2} ms", length * tick / 1e6)) }
            }
            @for (track, y) in &rows {
                text.side x="0" y=(y + 14.0) {
                    @match track {
                        Track::Ranges => "ranges",
                        Track::Calls => "driver calls",
                        Track::Stream { device, stream } => { "device " (device) ", stream " (stream) },
                    }
                }
            }
            @for span in &spans {
                @let (x, y) = (LEFT + WIDTH * (span.start - first) as f64 / length, rows[&span.track]);
                @let width = (WIDTH * span.length as f64 / length).max(0.7);
                rect class=(span.class) x=(short(x)) y=(y + 1.0) width=(short(width)) height=(ROW - 3.0) {
                    title { (span.name) (format!(": {:.3} ms in the simulator", span.length as f64 / 1e6)) }
                }
                @if width > 6.0 * CHARACTER {
                    text.label x=(short(x + 3.0)) y=(y + 14.0) {
                        (span.name.chars().take((width / CHARACTER) as usize - 1).collect::<String>())
                    }
                }
            }
        }
        @if !is_all { p.note { "Only the longest " (MOST_SPANS) " are drawn. The export for Perfetto has all." } }
    })
}
