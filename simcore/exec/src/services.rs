//! Runs the instructions and system calls that reach beyond a thread's registers and memory.

use std::sync::atomic::{Ordering, fence};
use std::time::{SystemTime, UNIX_EPOCH};

use ir::{Class, WARP, bits};

use super::context::{Context, Flow, Trap, Warp};
use super::observe::Event;
use super::printf::{GuestReader, format};
use super::program::{Handler, Instruction};
use super::simd::Portable;
use crate::fault::FaultKind;
use crate::lanes::Lane;

/// One read adds this much to the cycle counter. It is about what a loop around the read costs us, so that delays take
/// about the time that the program meant.
const CYCLES_PER_READ: u64 = 256;

/// Every source of a service is a double, and so is the result if there is one.
#[derive(Clone, Debug)]
pub enum Service {
    ActiveMask,
    Clock,
    GlobalTimer,
    Sleep,
    Fence,
    Trap { breakpoint: bool },
    Unsupported { reason: usize },
    Printf,
    AssertFail,
    Malloc,
    Free,
}

impl Service {
    fn polls(&self) -> bool {
        matches!(self, Self::Clock | Self::GlobalTimer | Self::Sleep | Self::Fence)
    }

    /// Does the part of the work that is done once for all lanes.
    fn once(&self, context: &mut Context<'_>, first_source: u64) -> u64 {
        let environment = context.environment;
        let only_counts = context.signals.polled == context.signals.at_last_clock;
        if self.polls() {
            context.signals.poll(1, 0);
        }
        context.signals.advanced |= matches!(self, Self::Clock | Self::GlobalTimer);
        match self {
            Self::Clock => {
                context.signals.at_last_clock = context.signals.polled;
                // A GPU's resident blocks sit out a delay together, and here they take turns. A loop that also polls has a
                // time-out, which must not come early.
                let together =
                    environment.clusters.volume().min(environment.machine.resident_blocks.into()).max(1);
                environment.resources.tick(CYCLES_PER_READ * if only_counts { together } else { 1 })
            }
            Self::GlobalTimer => {
                SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
            }
            Self::Sleep => {
                let nanoseconds = first_source.min(1_000_000);
                environment.resources.tick(nanoseconds * u64::from(environment.machine.clock_khz) / 1_000_000)
            }
            Self::Fence => {
                fence(Ordering::SeqCst);
                0
            }
            _ => 0,
        }
    }

    fn for_lane(&self, context: &mut Context<'_>, warp: &Warp, lane: usize, sources: [u64; 4]) -> Flow<u64> {
        let (environment, thread, block) = (context.environment, warp.thread(lane), context.block);
        let mut guest = GuestReader { context, thread };
        match self {
            Self::ActiveMask | Self::Clock | Self::GlobalTimer | Self::Sleep | Self::Fence => Ok(0),
            &Self::Trap { breakpoint } => {
                let message = format!("the kernel executed `{}`", if breakpoint { "brkpt" } else { "trap" });
                Err(Trap::new(FaultKind::Trap, thread, message))
            }
            &Self::Unsupported { reason } => {
                let message = format!(
                    "a function pointer led to what cannot be run: {}",
                    environment.kernel.unsupported[reason]
                );
                Err(Trap::new(FaultKind::Unsupported, thread, message))
            }
            Self::Printf if sources[0] == 0 => Ok(u64::MAX),
            Self::Printf => {
                let (text, arguments) = format(&mut guest, sources[0], sources[1])?;
                environment.output.lock().print(text, arguments, environment.machine.printf_bytes);
                Ok(arguments as u64)
            }
            Self::AssertFail => {
                let [condition, file, line, function] = sources;
                let (inner, line) = (environment.launch.block.position(thread.into()), line as u32);
                let place = format!(
                    ": block: [{},{},{}], thread: [{},{},{}] Assertion `",
                    block.x, block.y, block.z, inner.x, inner.y, inner.z
                );
                let text = [
                    guest.string(file)?,
                    format!(":{line}: ").into(),
                    guest.string(function)?,
                    place.into(),
                    guest.string(condition)?,
                    b"` failed.\n".into(),
                ];
                environment.output.lock().assertions.extend(text.concat());
                Ok(0)
            }
            Self::Malloc => {
                let address = environment.resources.malloc(sources[0], environment.machine.heap_bytes);
                Ok(address.inspect(|&address| context.log(thread, Event::Malloc(address))).unwrap_or(0))
            }
            Self::Free if sources[0] == 0 => Ok(0),
            Self::Free => {
                if environment.resources.free(sources[0]) {
                    context.log(thread, Event::Free(sources[0]));
                    return Ok(0);
                }
                context.log(thread, Event::BadFree(sources[0]));
                let message = format!("free of {:#x}, which is no live result of device malloc", sources[0]);
                Err(Trap::new(FaultKind::IllegalAddress, thread, message))
            }
        }
    }
}

impl Handler for Service {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let registers = context.registers;
        let (sources, result) = instruction.operands.split_at(instruction.definition.sources);
        let read = |warp: &Warp, lane: usize| {
            let mut values = [0u64; 4];
            for (value, &slot) in values.iter_mut().zip(sources) {
                // SAFETY: all operands are doubles.
                *value = unsafe { registers.get(slot, warp, lane) };
            }
            values
        };
        let first = &warps[0];
        let common = self.once(context, read(first, first.first_lane())[0]);
        if matches!(self, Self::Sleep | Self::Fence) {
            return Ok(());
        }
        for warp in warps {
            if let (Self::ActiveMask | Self::Clock | Self::GlobalTimer, &[slot]) = (self, result) {
                let value = if matches!(self, Self::ActiveMask) { warp.lanes.into() } else { common };
                // SAFETY: all operands are doubles.
                unsafe { u64::store::<Portable>(registers.at(slot, warp), &[value; WARP], warp.lanes) };
                continue;
            }
            for lane in bits(warp.lanes) {
                let value = self.for_lane(context, warp, lane, read(warp, lane))?;
                if let [slot] = *result {
                    // SAFETY: all operands are doubles.
                    unsafe { registers.set_bits(slot, Class::Double, warp, lane, value) };
                }
            }
        }
        // Every lane that failed has had its say first.
        if matches!(self, Self::AssertFail) {
            return Err(Trap::new(
                FaultKind::Assert,
                first.thread(first.first_lane()),
                "a device-side assert failed",
            ));
        }
        Ok(())
    }
}
