//! Runs `tex` and `tld4`.

use std::array::from_fn;

use ir::texture::{Fetch, Mode};
use ir::{Use, WARP, bits};
use texture::{Detail, Opaque, Request, Sampler, Sampling, Texel, Texels};

use super::{Recent, deliver, groups, missing_memory, texels_of};
use crate::context::{Context, Flow, Trap, Warp};
use crate::fault::FaultKind;
use crate::program::{Handler, Instruction};

pub fn fetch(fetch: Fetch) -> Box<dyn Handler> {
    Box::new(Fetcher(fetch))
}

struct Fetcher(Fetch);

const LAYER: usize = 2;
const COORDINATES: usize = 3;
const OFFSET: usize = 6;
const REFERENCE: usize = 9;
const LEVEL: usize = 10;
const GRADIENTS: usize = 11;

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

    /// Fails with a lane that reached outside the texture's memory, and where.
    fn run(
        &self,
        sampling: &Sampling<'_>,
        mut lanes: Lanes<'_>,
        word: impl Fn(usize, usize) -> u32,
    ) -> Result<(), (usize, u64)> {
        let is_plain =
            self.0.mode == Mode::Base && !(self.0.geometry.cube || self.0.has_offset || self.0.compares);

        let request = |lane| self.request(|index| word(index, lane));
        match (self.0.mode, sampling.dimensions()) {
            (Mode::Gather, _) => lanes.each(|lane| sampling.gather(&request(lane), self.0.channel)),
            _ if !is_plain => lanes.each(|lane| sampling.sample(&request(lane))),
            (_, 1) => lanes.plain::<1>(sampling, word),
            (_, 2) => lanes.plain::<2>(sampling, word),
            _ => lanes.plain::<3>(sampling, word),
        }
    }
}

/// Lanes that fetch from one texture.
struct Lanes<'a> {
    mask: u32,
    texels: &'a Texels,
    results: &'a mut [Texel; WARP],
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
            self.results[lane % WARP] = fetch(lane);
            if let Some(offset) = self.texels.missed() {
                return Err((lane, offset));
            }
        }
        Ok(())
    }
}

impl Handler for Fetcher {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let (registers, hint) = (context.registers, instruction.origin.0);
        let (sources, targets) =
            instruction.operands.split_first_chunk::<{ Fetch::SOURCES }>().expect("as lowered");
        let (mut textures, mut samplers, mut results) =
            (Recent::default(), Recent::default(), [[0; 4]; WARP]);
        for warp in warps {
            // SAFETY: the sources after the first two are words.
            let word = |index: usize, lane| unsafe { registers.get::<u32>(sources[index], warp, lane) };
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
                let Some(sampling) = Sampling::new(view, sampler, &texels, self.0.geometry, self.0.whole)
                else {
                    let message = format!("a {} fetch from a {} texture", self.0.geometry, view.geometry);
                    return Err(Trap::new(FaultKind::IllegalInstruction, thread, message));
                };
                self.run(&sampling, Lanes { mask, texels: &texels, results: &mut results }, word).map_err(
                    |(lane, offset)| {
                        missing_memory(context, Opaque::Texture, view, offset, warp.thread(lane))
                    },
                )?;
            }
            // SAFETY: the results are words.
            unsafe { deliver(registers, targets, warp, &results) };
        }
        Ok(())
    }
}
