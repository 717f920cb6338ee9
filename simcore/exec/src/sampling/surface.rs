//! Runs `suld`, `sust` and `sured`.

use std::array::from_fn;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ir::texture::{Boundary, Reduction, SurfaceAccess};
use ir::{Use, WARP, bits};
use texture::{Opaque, Texel, Texels, View};

use super::{Recent, deliver, groups, missing_memory, texels_of};
use crate::Event;
use crate::context::{Context, Flow, Trap, Warp};
use crate::fault::FaultKind;
use crate::program::{Handler, Instruction};

pub fn surface(access: SurfaceAccess) -> Box<dyn Handler> {
    Box::new(Accessor(access))
}

/// Reduces values that are extended to 64 bits.
fn combine(reduction: Reduction, a: u64, b: u64, signed: bool) -> u64 {
    let is_less = if signed { (a as i64) < b as i64 } else { a < b };
    match reduction {
        Reduction::Add => a.wrapping_add(b),
        Reduction::Min | Reduction::Max if is_less == (reduction == Reduction::Min) => a,
        Reduction::Min | Reduction::Max => b,
        Reduction::And => a & b,
        Reduction::Or => a | b,
    }
}

struct Accessor(SurfaceAccess);

impl Accessor {
    /// Returns where an access of `bytes` bytes goes, or `None` if it is left out.
    #[inline(always)]
    fn locate(
        &self,
        view: &View,
        extent: [u64; 3],
        bytes: u32,
        at: [i32; 3],
        thread: u32,
    ) -> Flow<Option<u64>> {
        let counts_bytes = !self.0.formatted;
        if counts_bytes && at[0] as u32 & (bytes - 1) != 0 {
            let message = format!("a surface access of {bytes} bytes is misaligned: x is byte {}", at[0]);
            return Err(Trap::new(FaultKind::MisalignedAddress, thread, message));
        }
        // A layer's number is unsigned, and a coordinate is not.
        let slice = if view.geometry.dimensions == 3 { at[2].into() } else { (at[2] as u32).into() };
        let mut index: [i64; 3] =
            [(at[0] >> if counts_bytes { bytes.ilog2() } else { 0 }).into(), at[1].into(), slice];
        let counts = [extent[0] >> bytes.ilog2(), extent[1], extent[2]];
        if (0..3).any(|axis| index[axis] as u64 >= counts[axis]) {
            match self.0.boundary {
                Boundary::Trap => return Err(outside(extent, bytes, index, thread)),
                Boundary::Clamp if !counts.contains(&0) => {
                    index = from_fn(|axis| index[axis].clamp(0, counts[axis] as i64 - 1));
                }
                _ => return Ok(None),
            }
        }
        let (level, [x, y, z]) = (&view.levels[0], index.map(|index| index as u64));
        Ok(Some(level.offset + x * u64::from(bytes) + y * level.row_pitch + z * level.slice_pitch))
    }

    #[inline(always)]
    fn perform(&self, view: &View, texels: &Texels, offset: u64, bytes: usize, data: Texel) -> Texel {
        let SurfaceAccess { loads, reduction, formatted, signed, .. } = self.0;
        match reduction {
            None if loads => {
                let element = texels.read(offset, bytes);
                return from_fn(|index| u32::from_le_bytes(element.as_chunks().0[index]));
            }
            None if formatted => texels.write(offset, &view.format.encode(data)[..bytes]),
            None => texels.write(offset, &data.map(u32::to_le_bytes).as_flattened()[..bytes]),
            Some(reduction) => {
                let signed = if formatted { view.format.is_signed_integer() } else { signed };
                reduce(texels, offset, bytes, data, reduction, signed);
            }
        }
        [0; 4]
    }
}

fn reduce(
    texels: &Texels,
    offset: u64,
    bytes: usize,
    [low, high, ..]: Texel,
    reduction: Reduction,
    signed: bool,
) {
    let Some(host) = texels.at(offset, bytes) else { return };
    assert!(host.addr().is_multiple_of(bytes), "the rows of an array are aligned");
    if bytes == 8 {
        let value = u64::from(high) << 32 | u64::from(low);
        // SAFETY: the memory and its alignment were checked.
        let cell = unsafe { AtomicU64::from_ptr(host.cast()) };
        _ = cell.fetch_update(SeqCst, SeqCst, |old| Some(combine(reduction, old, value, signed)));
    } else {
        let wide = |word: u32| if signed { word as i32 as u64 } else { word.into() };
        // SAFETY: the memory and its alignment were checked.
        let cell = unsafe { AtomicU32::from_ptr(host.cast()) };
        _ = cell.fetch_update(SeqCst, SeqCst, |old| {
            Some(combine(reduction, wide(old), wide(low), signed) as u32)
        });
    }
}

#[cold]
fn outside([width, height, slices]: [u64; 3], bytes: u32, [x, y, z]: [i64; 3], thread: u32) -> Box<Trap> {
    let x = x * i64::from(bytes);
    let message = format!(
        "an access of {bytes} bytes at ({x}, {y}, {z}) is outside a surface of {width} bytes by {height} by {slices}"
    );
    Trap::new(FaultKind::IllegalAddress, thread, message)
}

impl Handler for Accessor {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let (registers, hint) = (context.registers, instruction.origin.0);
        let (sources, targets) =
            instruction.operands.split_first_chunk::<{ SurfaceAccess::SOURCES }>().expect("as lowered");
        let usage = if self.0.loads { Use::Read } else { Use::Write };
        let (mut recent, mut results) = (Recent::default(), [[0; 4]; WARP]);
        for warp in warps {
            // SAFETY: the first source is a double.
            for ([handle], lanes) in unsafe { groups(registers, [sources[0]], warp) } {
                let first = warp.thread(lanes.trailing_zeros() as usize);
                let view = recent.get(context, hint, handle).view(Opaque::Surface, handle, first)?;
                // SAFETY: it ends with this group.
                let texels = unsafe { texels_of(context, hint, view, usage) };
                let is_formatted = self.0.formatted && self.0.reduction.is_none();
                let bytes = if is_formatted { view.format.element_bytes() } else { self.0.bytes };
                let extent = view.byte_extent(&view.levels[0]);
                for lane in bits(lanes) {
                    // SAFETY: the other sources are words.
                    let word = |index: usize| unsafe { registers.get::<u32>(sources[index], warp, lane) };
                    let (at, thread) = (from_fn(|axis| word(1 + axis) as i32), warp.thread(lane));
                    results[lane] = match self.locate(view, extent, bytes, at, thread)? {
                        Some(offset) => {
                            let element = || texels.read(offset, bytes as usize);
                            let old = context.events.is_some().then(element);
                            let result = self.perform(
                                view,
                                &texels,
                                offset,
                                bytes as usize,
                                from_fn(|index| word(4 + index)),
                            );
                            if let (Some(old), None) = (old, texels.missed()) {
                                let usage = if self.0.reduction.is_some() { Use::Atomic } else { usage };
                                let (address, repeats) =
                                    (view.address + offset, usage == Use::Write && old == element());
                                context.log(
                                    thread,
                                    Event::Touch { address, bytes: bytes.into(), usage, repeats },
                                );
                            }
                            result
                        }
                        None => [0; 4],
                    };
                    if let Some(offset) = texels.missed() {
                        return Err(missing_memory(context, Opaque::Surface, view, offset, thread));
                    }
                }
            }
            // SAFETY: the results are words.
            unsafe { deliver(registers, targets, warp, &results) };
        }
        Ok(())
    }
}
