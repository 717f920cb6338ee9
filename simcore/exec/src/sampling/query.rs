//! Runs `txq`, `suq` and `istypep`.

use ir::texture::Property;
use ir::{WARP, bits};
use texture::Opaque;

use super::{Named, Recent, deliver};
use crate::context::{Context, Flow, Warp};
use crate::program::{Handler, Instruction};

pub fn query(ty: Opaque, property: Property) -> Box<dyn Handler> {
    Box::new(Query { ty, property })
}

struct Query {
    ty: Opaque,
    property: Property,
}

impl Query {
    fn answer(&self, named: &Named, handle: u64, level: u32, thread: u32) -> Flow<u32> {
        let (view, sampler) = (|| named.view(self.ty, handle, thread), || named.sampler(handle, thread));
        let size = |axis: usize| -> Flow<u32> {
            let view = view()?;
            let size = |extent: [u32; 3]| if axis < view.geometry.dimensions { extent[axis] } else { 1 };
            Ok(view.levels.get(level as usize).map_or(0, |level| size(level.extent)))
        };
        Ok(match self.property {
            Property::Width => size(0)?,
            Property::Height => size(1)?,
            Property::Depth => size(2)?,
            Property::ChannelDataType => view()?.format.data_type_code(),
            Property::ChannelOrder => view()?.format.order_code(),
            Property::ArraySize => view()?.layers(),
            Property::MipmapLevels => {
                view().map(|view| if view.is_mipmap { view.levels.len() as u32 } else { 0 })?
            }
            // The Driver API makes no multi-sample textures, and no surfaces of linear memory.
            Property::Samples | Property::MemoryLayout => view().map(|_| 0)?,
            Property::NormalizedCoords => sampler()?.0.normalized_coords.into(),
            Property::ForceUnnormalizedCoords => sampler()?.1.into(),
            Property::FilterMode => sampler()?.0.filter as u32,
            Property::AddressMode0 => sampler()?.0.address_modes[0] as u32,
            Property::AddressMode1 => sampler()?.0.address_modes[1] as u32,
            Property::AddressMode2 => sampler()?.0.address_modes[2] as u32,
            Property::IsOfType => (named.ty() == Some(self.ty)).into(),
        })
    }
}

impl Handler for Query {
    unsafe fn portable(&self, instruction: &Instruction, context: &mut Context<'_>, warps: &[Warp]) -> Flow {
        let (registers, (sources, targets)) = (context.registers, instruction.operands.split_at(2));
        let (mut recent, mut results) = (Recent::default(), [[0; 4]; WARP]);
        for warp in warps {
            for lane in bits(warp.lanes) {
                // SAFETY: the sources are a double and a word.
                let (handle, level) =
                    unsafe { (registers.get(sources[0], warp, lane), registers.get(sources[1], warp, lane)) };
                let named = recent.get(context, instruction.origin.0, handle);
                results[lane][0] = self.answer(named, handle, level, warp.thread(lane))?;
            }
            // SAFETY: the result is a word.
            unsafe { deliver(registers, targets, warp, &results) };
        }
        Ok(())
    }
}
