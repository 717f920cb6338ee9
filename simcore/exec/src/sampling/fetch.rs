//! Runs `tex` and `tld4`.

use std::array::from_fn;
use std::ops::Range;

use ir::texture::{Fetch, Mode};
use ir::{Use, WARP, Words, bits};
use passes::Slot;
use texture::{Detail, Opaque, Request, Sampler, Sampling, Texel, Texels};

use super::{Recent, groups, missing_memory, texels_of};
use crate::Event;
use crate::context::{Context, Flow, RegisterFile, Trap, Warp};
use crate::fault::FaultKind;
use crate::lanes::Lane;
use crate::program::{Handler, Instruction};
use crate::simd::{Isa, VectorHandler, Wide};

pub fn fetch(fetch: Fetch) -> Box<dyn Handler> {
    Box::new(Wide(Fetcher(fetch)))
}

struct Fetcher(Fetch);

const LAYER: usize = 2;
const COORDINATES: usize = 3;
const OFFSET: usize = 6;
const REFERENCE: usize = 9;
const LEVEL: usize = 10;
const GRADIENTS: usize = 11;

/// Fewer lanes than this are quicker one by one.
const FEWEST_FOR_VECTORS: u32 = 4;

impl Fetcher {
    fn request(&self, word: impl Fn(usize) -> u32) -> Request {
        let float = |index| f32::from_bits(word(index));
        let detail = match self.0.mode {
            Mode::Base | Mode::Gather => Detail::Base,
            Mode::Level => Detail::Level(if self.0.whole { word(LEVEL) as i32 as f32 } else { float(LEVEL) }),
            Mode::Gradients => {
                Detail::Gradients(from_fn(|which| from_fn(|axis| float(GRADIENTS + 3 * which + axis))))
            }
        };
        Request {
            layer: word(LAYER),
            coordinates: from_fn(|axis| word(COORDINATES + axis)),
            offset: from_fn(|axis| word(OFFSET + axis) as i32),
            detail,
            reference: self.0.compares.then(|| float(REFERENCE)),
        }
    }

    /// Returns whether the instruction has nothing but coordinates and a layer.
    fn is_plain(&self) -> bool {
        self.0.mode == Mode::Base && !(self.0.geometry.cube || self.0.has_offset || self.0.compares)
    }

    /// Fetches for each lane in turn. It fails with a lane that reached outside the texture's memory, and the offset.
    ///
    /// # Safety
    /// The sources are the instruction's, and the warp is the block's.
    #[inline(never)]
    unsafe fn lane_by_lane(
        &self,
        sampling: &Sampling<'_>,
        mut lanes: Lanes<'_>,
        (registers, sources, warp): (RegisterFile, &[Slot; Fetch::SOURCES], &Warp),
    ) -> Result<(), (usize, u64)> {
        // SAFETY: the caller's promise, and the sources after the first two are words.
        let word = |index: usize, lane| unsafe { registers.get::<u32>(sources[index], warp, lane) };
        let request = |lane| self.request(|index| word(index, lane));
        match (self.0.mode, sampling.dimensions()) {
            (Mode::Gather, _) => lanes.each(|lane| sampling.gather(&request(lane), self.0.channel)),
            _ if !self.is_plain() => lanes.each(|lane| sampling.sample(&request(lane))),
            (_, 1) => lanes.plain::<1>(sampling, word),
            (_, 2) => lanes.plain::<2>(sampling, word),
            _ => lanes.plain::<3>(sampling, word),
        }
    }
}

/// These lanes all fetch from one texture.
struct Lanes<'a> {
    mask: u32,
    texels: &'a Texels,
    results: &'a mut [Words; 4],
}

impl Lanes<'_> {
    #[inline(never)]
    fn plain<const D: usize>(
        &mut self,
        sampling: &Sampling<'_>,
        word: impl Fn(usize, usize) -> u32,
    ) -> Result<(), (usize, u64)> {
        let located: [[i32; WARP]; D] =
            from_fn(|axis| sampling.locate(axis, &from_fn(|lane| word(COORDINATES + axis, lane))));
        self.each(|lane| {
            let (layer, at): (_, [i32; D]) = (word(LAYER, lane), from_fn(|axis| located[axis][lane % WARP]));
            if at.iter().all(|&at| at >= 0) {
                sampling.sample_inside(layer, at.map(i32::cast_unsigned))
            } else {
                sampling.sample_base::<D>(layer, from_fn(|axis| word(COORDINATES + axis, lane)))
            }
        })
    }

    #[inline(always)]
    fn each(&mut self, fetch: impl Fn(usize) -> Texel) -> Result<(), (usize, u64)> {
        for lane in bits(self.mask) {
            self.results
                .iter_mut()
                .zip(fetch(lane))
                .for_each(|(channel, value)| channel[lane % WARP] = value);
            if let Some(offset) = self.texels.missed() {
                return Err((lane, offset));
            }
        }
        Ok(())
    }
}

impl VectorHandler for Fetcher {
    #[inline(always)]
    unsafe fn run<I: Isa>(
        &self,
        instruction: &Instruction,
        context: &mut Context<'_>,
        warps: &[Warp],
    ) -> Flow {
        let (registers, hint) = (context.registers, instruction.origin.0);
        let (sources, targets) =
            instruction.operands.split_first_chunk::<{ Fetch::SOURCES }>().expect("as lowered");
        let (mut textures, mut samplers, mut results) =
            (Recent::default(), Recent::default(), [[0; WARP]; 4]);
        for warp in warps {
            // SAFETY: the sources after the first two are words, and no result is written while these are in use.
            let words = |index: usize| unsafe { &*registers.at(sources[index], warp).cast::<Words>() };
            // SAFETY: the first two are doubles.
            let groups = unsafe { groups(registers, [sources[0], sources[1]], warp) };
            for ([handle, sampler_handle], mask) in groups {
                let thread = warp.thread(mask.trailing_zeros() as usize);
                let texture = textures.get(context, hint, handle);
                let view = texture.view(Opaque::Texture, handle, thread)?;
                let mut sampler = texture.sampler(handle, thread)?.0;
                if self.0.has_sampler {
                    let (own, forced) =
                        samplers.get(context, hint, sampler_handle).sampler(sampler_handle, thread)?;
                    let normalized_coords = sampler.normalized_coords && !forced;
                    sampler = Sampler {
                        address_modes: own.address_modes,
                        filter: own.filter,
                        normalized_coords,
                        ..sampler
                    };
                }
                // SAFETY: it ends with this group.
                let texels = unsafe { texels_of(context, hint, view, Use::Read) };
                let is_observed = context.events.is_some();
                let texels = if is_observed { texels.observed() } else { texels };
                let Some(sampling) = Sampling::new(view, sampler, &texels, self.0.geometry, self.0.whole)
                else {
                    let message = format!("a {} fetch from a {} texture", self.0.geometry, view.geometry);
                    return Err(Trap::new(FaultKind::IllegalInstruction, thread, message));
                };
                // Sampling a whole warp overwrites every lane's results, so it needs them all to have this texture.
                let mut left = mask;
                if self.is_plain()
                    && mask == warp.lanes
                    && mask.count_ones() >= FEWEST_FOR_VECTORS
                    && !is_observed
                {
                    let coordinates = [words(COORDINATES), words(COORDINATES + 1)];
                    left &= !sampling.sample_warp(words(LAYER), coordinates, &mut results);
                }
                while left != 0 {
                    // An observer needs to know which lane read which texel.
                    let mask = if is_observed { left & left.wrapping_neg() } else { left };
                    left &= !mask;
                    let lanes = Lanes { mask, texels: &texels, results: &mut results };
                    // SAFETY: they are this instruction's sources.
                    unsafe { self.lane_by_lane(&sampling, lanes, (registers, sources, warp)) }.map_err(
                        |(lane, offset)| {
                            missing_memory(context, Opaque::Texture, view, offset, warp.thread(lane))
                        },
                    )?;
                    for Range { start, end } in texels.take_touched() {
                        let touch = Event::Touch {
                            address: view.address + start,
                            bytes: end - start,
                            usage: Use::Read,
                            repeats: false,
                        };
                        context.log(warp.thread(mask.trailing_zeros() as usize), touch);
                    }
                }
            }
            for (&slot, values) in targets.iter().zip(&results) {
                // SAFETY: the results are words.
                unsafe { u32::copy::<I>(registers.at(slot, warp), values, warp.lanes) };
            }
        }
        Ok(())
    }
}
