//! Texture references and surface references.
//!
//! A launch uses a reference as it was at the call. So a change to one that is bound waits for the context's work.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use simcore::texture::{Object, Sampler};

use super::array::Array;
use super::describe::{Resource, TextureDescription};
use super::format;
use crate::error::{Error, Result};
use crate::handle::{Handle, object};
use crate::state::context::Active;

pub type Texture = Handle<TextureReference>;
pub type Surface = Handle<SurfaceReference>;

pub struct TextureReference {
    pub context: Arc<Active>,
    /// The address of its variable. One from `cuTexRefCreate` has none, and no kernel can name it.
    pub variable: Option<u64>,
    pub state: Mutex<State>,
}
object!(TextureReference, Error::INVALID_VALUE);

#[derive(Clone, Copy)]
pub struct State {
    pub resource: Option<Resource>,
    pub format: u32,
    pub channels: u32,
    pub texture: TextureDescription,
}

pub struct SurfaceReference {
    pub context: Arc<Active>,
    pub variable: u64,
    pub array: Mutex<Option<Handle<Array>>>,
}
object!(SurfaceReference, Error::INVALID_VALUE);

/// The references of a module that the program has asked for, by the addresses of their variables.
#[derive(Default)]
pub struct References {
    pub textures: Mutex<BTreeMap<u64, Texture>>,
    pub surfaces: Mutex<BTreeMap<u64, Surface>>,
}

impl References {
    pub fn unregister(&self, context: &Active) {
        let (textures, surfaces) =
            (std::mem::take(&mut *self.textures.lock()), std::mem::take(&mut *self.surfaces.lock()));
        textures.values().for_each(|texture| _ = texture.remove());
        surfaces.values().for_each(|surface| _ = surface.remove());
        for &variable in textures.keys().chain(surfaces.keys()) {
            // After a fault no kernel runs, so there is nothing to wait for.
            _ = rebind(context, variable, None);
        }
    }
}

pub fn rebind(context: &Active, variable: u64, object: Option<Object>) -> Result {
    if context.textures.get(variable).is_some_and(|bound| Some(&*bound) != object.as_ref()) {
        context.synchronize()?;
    }
    match object {
        Some(object) => context.textures.bind(variable, object),
        None => context.textures.unbind(variable),
    }
    Ok(())
}

impl TextureReference {
    pub fn register(context: Arc<Active>, variable: Option<u64>, sampler: Sampler) -> Texture {
        let texture = TextureDescription::declared(sampler);
        let state = Mutex::new(State { resource: None, format: format::FLOAT, channels: 1, texture });
        Handle::new(Self { context, variable, state })
    }
}

/// Changes a texture reference, unless the change fails or leaves a setting invalid.
pub fn change(texture: Texture, change: impl FnOnce(&mut State, &Active) -> Result) -> Result {
    let reference = texture.get()?;
    let (context, mut current) = (&reference.context, reference.state.lock());
    let mut state = *current;
    change(&mut state, context)?;
    state.texture.sampler()?;
    if let Some(variable) = reference.variable {
        // Memory that was bound may have been freed since, which is an error only for a kernel that reads it.
        let view = state.resource.and_then(|resource| resource.view(context).ok());
        let format = format::of_array(state.format, state.channels)?;
        let view = view.map(|view| view.clone().with_format(format).unwrap_or(view));
        rebind(context, variable, view.map(|view| state.texture.texture(view)).transpose()?)?;
    }
    *current = state;
    Ok(())
}

impl State {
    pub fn bind(&mut self, context: &Active, resource: Resource, format: u32, channels: u32) -> Result {
        resource.view(context)?;
        *self = Self { resource: Some(resource), format, channels, ..*self };
        Ok(())
    }
}
