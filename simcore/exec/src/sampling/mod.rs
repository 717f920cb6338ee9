//! Runs texture and surface instructions, and finds the memory behind their handles.
//!
//! Each takes a handle as its first source, a double. It looks a handle up once for a run of lanes that share it.

mod fetch;
mod query;
mod surface;

use std::sync::Arc;

pub use fetch::fetch;
use ir::{Space, Use, WARP, bits};
use passes::Slot;
pub use query::query;
pub use surface::surface;
use texture::{Declaration, Object, Opaque, Sampler, Texels, View};

use super::context::{Context, Flow, RegisterFile, Trap, Warp};
use crate::fault::FaultKind;

/// Says what a handle stands for.
enum Named {
    Bound(Arc<Object>),
    /// The handle is of a variable that is bound to nothing, as a sampler always is.
    Declared(Declaration),
    Nothing,
}

impl Named {
    fn look_up(context: &mut Context<'_>, hint: u32, handle: u64) -> Self {
        if let Some(object) = context.environment.resources.textures.get(handle) {
            return Self::Bound(object);
        }
        let host = context.window(Space::Global, hint, handle, Use::Read).translate(handle, 8, 8);
        // SAFETY: `translate` checked the bytes.
        let declared =
            host.and_then(|host| Declaration::from_bytes(unsafe { host.cast::<[u8; 8]>().read() }));
        declared.map_or(Self::Nothing, Self::Declared)
    }

    fn ty(&self) -> Option<Opaque> {
        match self {
            Self::Bound(object) if matches!(**object, Object::Texture(..)) => Some(Opaque::Texture),
            Self::Bound(_) => Some(Opaque::Surface),
            Self::Declared(declaration) => Some(declaration.ty),
            Self::Nothing => None,
        }
    }

    fn view(&self, ty: Opaque, handle: u64, thread: u32) -> Flow<&View> {
        match self {
            Self::Bound(object) if self.ty() == Some(ty) => {
                let (Object::Texture(view, _) | Object::Surface(view)) = &**object;
                Ok(view)
            }
            _ => Err(self.is_no(ty, handle, thread)),
        }
    }

    /// Returns the settings of a sampler or a texture, and whether they force unnormalised coordinates.
    fn sampler(&self, handle: u64, thread: u32) -> Flow<(Sampler, bool)> {
        match self {
            Self::Bound(object) => match **object {
                Object::Texture(_, sampler) => Ok((sampler, false)),
                Object::Surface(_) => Err(self.is_no(Opaque::Sampler, handle, thread)),
            },
            Self::Declared(declared) if declared.ty != Opaque::Surface => {
                Ok((declared.sampler, declared.force_unnormalized_coords))
            }
            _ => Err(self.is_no(Opaque::Sampler, handle, thread)),
        }
    }

    #[cold]
    fn is_no(&self, wanted: Opaque, handle: u64, thread: u32) -> Box<Trap> {
        let name = noun(wanted);
        let message = match self.ty() {
            Some(ty) if ty == wanted => format!("the {name} reference is not bound to any memory"),
            Some(ty) => format!("handle {handle:#x} is a {}, where a {name} is needed", noun(ty)),
            None => format!("handle {handle:#x} is no {name} of this context: destroyed, or never created?"),
        };
        Trap::new(FaultKind::IllegalAddress, thread, message)
    }
}

fn noun(ty: Opaque) -> &'static str {
    match ty {
        Opaque::Texture => "texture",
        Opaque::Sampler => "sampler",
        Opaque::Surface => "surface",
    }
}

/// Caches the last handle that an instruction looked up.
#[derive(Default)]
struct Recent(Option<(u64, Named)>);

impl Recent {
    fn get(&mut self, context: &mut Context<'_>, hint: u32, handle: u64) -> &Named {
        self.0.take_if(|(known, _)| *known != handle);
        &self.0.get_or_insert_with(|| (handle, Named::look_up(context, hint, handle))).1
    }
}

/// Returns the memory from a view's start to the end of its allocation, which is none if that has been freed.
///
/// # Safety
/// The result is dropped before the handler returns.
unsafe fn texels_of(context: &mut Context<'_>, hint: u32, view: &View, usage: Use) -> Texels {
    let window = context.window(Space::Global, hint, view.address, usage);
    let skipped = view.address.wrapping_sub(window.start).min(window.len);
    // SAFETY: a window's backing is held until the time slice ends.
    unsafe { Texels::new(window.host.wrapping_add(skipped as usize), window.len - skipped) }
}

#[cold]
fn missing_memory(context: &Context<'_>, ty: Opaque, view: &View, offset: u64, thread: u32) -> Box<Trap> {
    let place = context.environment.resources.memory.describe(view.address.wrapping_add(offset));
    Trap::new(FaultKind::IllegalAddress, thread, format!("the {}'s texel {place}", noun(ty)))
}

/// Splits a warp's lanes into groups that have the same values in some registers.
///
/// # Safety
/// The slots and the warp are the block's, and the slots are doubles.
unsafe fn groups<const N: usize>(
    registers: RegisterFile,
    slots: [Slot; N],
    warp: &Warp,
) -> impl Iterator<Item = ([u64; N], u32)> {
    // SAFETY: the caller's promise.
    let values = move |lane: usize| slots.map(|slot| unsafe { registers.get::<u64>(slot, warp, lane) });
    let (mut left, is_uniform) = (warp.lanes, slots.iter().all(|slot| slot.varying == 0));
    std::iter::from_fn(move || {
        let first = values(bits(left).next()?);
        let same = |lanes, lane| lanes | u32::from(values(lane) == first) << lane;
        let lanes = if is_uniform { left } else { bits(left).fold(0, same) };
        left &= !lanes;
        Some((first, lanes))
    })
}

/// Writes each active lane's words. Results wait until now, since they may share registers with sources.
///
/// # Safety
/// The slots and the warp are the block's, and the slots are words.
unsafe fn deliver(registers: RegisterFile, slots: &[Slot], warp: &Warp, results: &[[u32; 4]; WARP]) {
    for (index, &slot) in slots.iter().enumerate().take(4) {
        // SAFETY: the caller's promise.
        let write = |lane: usize| unsafe { registers.set(slot, warp, lane, results[lane % WARP][index]) };
        if warp.lanes == u32::MAX { (0..WARP).for_each(write) } else { bits(warp.lanes).for_each(write) }
    }
}
