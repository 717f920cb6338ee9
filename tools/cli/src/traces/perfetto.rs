//! Implements `trace export --format perfetto`, which writes the timeline in Chrome's JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use trace::event::{Allocation, Event, MemoryKind, Task, Time, Work};
use trace::{Counters, Part, Queued};

use super::json::counters_json;
use super::output::{self, Output};
use super::profile::title;
use crate::words::argument;

const TIMES: &str = "times are the simulator's, not a GPU's";
/// Streams are shown as threads, with ids above any that Linux gives.
const FIRST_STREAM: u64 = 1 << 22;

pub fn write(parts: &[Part], out: &mut Output<'_>) -> Result<()> {
    let about = json!({ "times": TIMES, "counters": super::CAVEAT, "gaps": super::gaps(parts) });
    write!(out, r#"{{"displayTimeUnit":"ms","otherData":{about},"traceEvents":["#)?;
    let first = parts.iter().map(|part| part.process.began).filter(|&began| began != 0).min().unwrap_or(0);
    let bar = output::progress(parts.iter().map(|part| part.tasks.len() as u64).sum(), "tasks");
    let mut separator = "";
    for part in parts {
        let mut timeline =
            Timeline { part, origin: part.process.began.saturating_sub(first), out, separator };
        timeline.names()?;
        timeline.host()?;
        part.tasks.values().inspect(|_| bar.inc(1)).try_for_each(|queued| timeline.task(queued))?;
        separator = timeline.separator;
    }
    Ok(out.write_all(b"\n]}\n")?)
}

struct Timeline<'a, 'o> {
    part: &'a Part,
    /// The time at which the process began.
    origin: Time,
    out: &'a mut Output<'o>,
    separator: &'static str,
}

fn track(task: &Task) -> u64 {
    FIRST_STREAM.wrapping_add(task.stream)
}

impl Timeline<'_, '_> {
    fn emit(&mut self, time: Time, mut event: Value) -> Result<()> {
        event["pid"] = (u64::from(self.part.number) + 1).into();
        event["ts"] = (self.origin.saturating_add(time) as f64 / 1e3).into();
        Ok(write!(self.out, "{}\n{event}", std::mem::replace(&mut self.separator, ","))?)
    }

    fn span(
        &mut self,
        [category, name]: [&str; 2],
        track: u64,
        [start, end]: [Time; 2],
        args: Value,
    ) -> Result<()> {
        let length = end.saturating_sub(start) as f64 / 1e3;
        self.emit(
            start,
            json!({ "ph": "X", "cat": category, "name": name, "tid": track, "dur": length, "args": args }),
        )
    }

    fn names(&mut self) -> Result<()> {
        let part = self.part;
        let name = format!("process {}: {} ({TIMES})", part.number, part.process.command.join(" "));
        self.emit(0, json!({ "ph": "M", "name": "process_name", "tid": 0, "args": { "name": name } }))?;
        let streams = part.tasks.values().map(|Queued { task, .. }| (track(task), task.device, task.stream));
        for (track, device, stream) in streams.collect::<BTreeSet<_>>() {
            let name = format!("device {device}, stream {stream}");
            self.emit(
                0,
                json!({ "ph": "M", "name": "thread_name", "tid": track, "args": { "name": name } }),
            )?;
        }
        Ok(())
    }

    fn host(&mut self) -> Result<()> {
        let mut used = BTreeMap::new();
        self.part.host_events(|event| match event {
            Event::Call(call) => {
                let args = json!({ "arguments": call.arguments, "result": call.result });
                self.span(["call", &call.name], call.thread.into(), [call.start, call.end], args)
            }
            Event::Range(range) => {
                self.span(["range", &range.name], range.thread.into(), [range.start, range.end], json!({}))
            }
            Event::Allocate(allocation) => {
                self.allocation("allocate", &allocation, &mut used, u64::saturating_add)
            }
            Event::Free(allocation) => self.allocation("free", &allocation, &mut used, u64::saturating_sub),
            _ => Ok(()),
        })
    }

    /// Writes an allocation or a free. `used` has the bytes in use of each device's own memory.
    fn allocation(
        &mut self,
        name: &str,
        &Allocation { address, bytes, memory, device, time }: &Allocation,
        used: &mut BTreeMap<u32, u64>,
        change: fn(u64, u64) -> u64,
    ) -> Result<()> {
        let args =
            json!({ "address": format!("{address:#x}"), "bytes": bytes, "memory": memory, "device": device });
        self.emit(
            time,
            json!({ "ph": "i", "s": "p", "cat": "memory", "name": name, "tid": 0, "args": args }),
        )?;
        if !matches!(memory, MemoryKind::Device | MemoryKind::Constant | MemoryKind::Mapped) {
            return Ok(());
        }
        let used = used.entry(device).or_default();
        *used = change(*used, bytes);
        let name = format!("memory of device {device}");
        self.emit(time, json!({ "ph": "C", "name": name, "tid": 0, "args": { "bytes": used } }))
    }

    fn task(&mut self, queued: &Queued) -> Result<()> {
        let (part, task, Some(done)) = (self.part, &queued.task, queued.done()) else { return Ok(()) };
        let hex = |address: u64| format!("{address:#x}");
        let (category, mut args) = match &task.work {
            Work::Launch(launch) => {
                let kernel = part.kernel(launch);
                let args = json!({
                    "launch": launch.number,
                    "kernel": kernel.name,
                    "grid": launch.grid,
                    "block": launch.block,
                    "dynamic_shared_bytes": launch.dynamic_shared_bytes,
                    "arguments": launch.arguments.iter().map(|bytes| argument(bytes)).collect::<Vec<_>>(),
                    "fault": done.fault,
                    "counters": counters_json(&Counters::total(kernel, &part.tallies(queued)?)),
                });
                ("kernel", args)
            }
            Work::Copy { to, from, bytes } => {
                ("copy", json!({ "to": hex(to.address), "from": hex(from.address), "bytes": bytes }))
            }
            Work::Fill { to, bytes } => ("fill", json!({ "to": hex(to.address), "bytes": bytes })),
            Work::HostFunction => ("host function", json!({})),
        };
        (args["task"], args["stream"]) = (task.id.into(), task.stream.into());
        (args["after"], args["ranges"]) = (json!(task.after), json!(task.ranges));
        self.span([category, &title(part, task)], track(task), [done.start, done.end], args)?;

        let earlier = task.after.iter().filter_map(|id| part.tasks.get(id));
        for before in earlier.filter(|before| before.task.stream != task.stream) {
            let Some(first) = before.done() else { continue };
            let id = format!("{}-{}-{}", part.number, before.task.id, task.id);
            // Each end of an arrow binds to the span that it is in.
            for (phase, task, done) in [("s", &before.task, first), ("f", task, done)] {
                let arrow = json!({ "ph": phase, "bp": "e", "cat": "order", "name": "after", "id": id, "tid": track(task) });
                self.emit(done.start.midpoint(done.end), arrow)?;
            }
        }
        Ok(())
    }
}
