//! Texture reference and surface reference management, which are deprecated.

use std::sync::Arc;

use parking_lot::Mutex;
use simcore::device::Attribute;
use simcore::texture::{Declaration, Object, Opaque, Sampler};

use crate::error::{Error, Result, require};
use crate::ffi::{In, Out, Text};
use crate::handle::Handle;
use crate::state::context;
use crate::state::function::Function;
use crate::state::module::Module;
use crate::state::texture::array::{Array, Descriptor2D, Descriptor3D, Mipmap, SURFACE_LDST};
use crate::state::texture::describe::{Resource, SEAMLESS_CUBEMAP, TextureDescription};
use crate::state::texture::format;
use crate::state::texture::reference::{
    State, Surface, SurfaceReference, Texture, TextureReference, change, rebind,
};

const OVERRIDE_FORMAT: u32 = 1;

fn set(texture: Texture, set: impl FnOnce(&mut TextureDescription)) -> Result {
    change(texture, |state, _| {
        set(&mut state.texture);
        Ok(())
    })
}

fn state(texture: Texture) -> Result<State> {
    Ok(*texture.get()?.state.lock())
}

/// The address and declaration of a module's variable of an opaque type.
fn declared(module: &Module, name: Text, ty: Opaque) -> Result<(u64, Declaration)> {
    let variable = module.instance.variable(name.name()?)?;
    Ok((
        variable.address,
        variable.opaque.filter(|declaration| declaration.ty == ty).ok_or(Error::NOT_FOUND)?,
    ))
}

pub fn texture_of_module(texture: Out<Texture>, module: Handle<Module>, name: Text) -> Result {
    let module = module.value()?;
    let (address, declaration) = declared(&module, name, Opaque::Texture)?;
    let register =
        || TextureReference::register(Arc::clone(&module.context), Some(address), declaration.sampler);
    texture.set(*module.references.textures.lock().entry(address).or_insert_with(register))
}

pub fn surface_of_module(surface: Out<Surface>, module: Handle<Module>, name: Text) -> Result {
    let module = module.value()?;
    let (variable, _) = declared(&module, name, Opaque::Surface)?;
    let register = || {
        Handle::new(SurfaceReference {
            context: Arc::clone(&module.context),
            variable,
            array: Mutex::default(),
        })
    };
    surface.set(*module.references.surfaces.lock().entry(variable).or_insert_with(register))
}

pub fn create(texture: Out<Texture>) -> Result {
    let context = context::current()?;
    texture.set_with(|| Ok(TextureReference::register(context, None, Sampler::default())))
}

/// Destroys a reference from `cuTexRefCreate`. A module's references go only with the module.
pub fn destroy(texture: Texture) -> Result {
    require(texture.get()?.variable.is_none())?;
    texture.remove().map(drop)
}

/// A kernel can already use every reference of its module.
pub fn offer_to_function(function: Handle<Function>, unit: i32, texture: Texture) -> Result {
    const DEFAULT_UNIT: i32 = -1;
    function.value()?;
    require(unit == DEFAULT_UNIT && texture.get()?.variable.is_some())
}

fn bind_array(texture: Texture, resource: Resource, descriptor: Descriptor3D, flags: u32) -> Result {
    require(flags <= OVERRIDE_FORMAT)?;
    change(texture, |state, context| state.bind(context, resource, descriptor.format, descriptor.channels))
}

pub fn set_array(texture: Texture, array: Handle<Array>, flags: u32) -> Result {
    bind_array(texture, Resource::Array(array), array.value()?.descriptor, flags)
}

pub fn set_mipmap(texture: Texture, mipmap: Handle<Mipmap>, flags: u32) -> Result {
    bind_array(texture, Resource::Mipmap(mipmap), mipmap.value()?.0.descriptor, flags)
}

/// Binds from the aligned address below, and says how far below that is. Address 0 unbinds.
pub fn set_address(offset: Out<u64>, texture: Texture, address: u64, bytes: u64) -> Result {
    change(texture, |state, context| {
        let lead = address % u64::from(context.driver.profile.limit(Attribute::TextureAlignment).max(1));
        require(lead == 0 || !offset.is_null())?;
        offset.set_optional(lead);
        let State { format, channels, .. } = *state;
        if address == 0 {
            state.resource = None;
            return Ok(());
        }
        let linear =
            Resource::Linear { address: address - lead, format, channels, bytes: bytes.saturating_add(lead) };
        state.bind(context, linear, format, channels)
    })
}

pub fn set_address_2d(texture: Texture, descriptor: In<Descriptor2D>, address: u64, pitch: u64) -> Result {
    change(texture, |state, context| {
        let descriptor = descriptor.get()?;
        state.bind(
            context,
            Resource::Pitched { address, descriptor, pitch },
            descriptor.format,
            descriptor.channels,
        )
    })
}

pub fn set_format(texture: Texture, new_format: u32, new_channels: u32) -> Result {
    change(texture, |state, _| {
        format::of_array(new_format, new_channels)?;
        (state.format, state.channels) = (new_format, new_channels);
        if let Some(Resource::Linear { format, channels, .. }) = &mut state.resource {
            (*format, *channels) = (new_format, new_channels);
        }
        Ok(())
    })
}

pub fn set_address_mode(texture: Texture, axis: u32, mode: u32) -> Result {
    change(texture, |state, _| {
        *state.texture.address_modes.get_mut(axis as usize).ok_or(Error::INVALID_VALUE)? = mode;
        Ok(())
    })
}

pub fn set_filter(texture: Texture, filter: u32) -> Result {
    set(texture, |texture| texture.filter = filter)
}

pub fn set_level_filter(texture: Texture, filter: u32) -> Result {
    set(texture, |texture| texture.level_filter = filter)
}

pub fn set_level_bias(texture: Texture, bias: f32) -> Result {
    set(texture, |texture| texture.level_bias = bias)
}

pub fn set_level_clamp(texture: Texture, least: f32, most: f32) -> Result {
    set(texture, |texture| texture.level_clamp = [least, most])
}

pub fn set_max_anisotropy(texture: Texture, most: u32) -> Result {
    set(texture, |texture| texture.max_anisotropy = most)
}

pub fn set_border(texture: Texture, colour: In<[u32; 4]>) -> Result {
    change(texture, |state, _| colour.get().map(|colour| state.texture.border = colour))
}

pub fn set_flags(texture: Texture, flags: u32) -> Result {
    change(texture, |state, _| require(flags & SEAMLESS_CUBEMAP == 0).map(|()| state.texture.flags = flags))
}

pub fn address(address: Out<u64>, texture: Texture) -> Result {
    match state(texture)?.resource {
        Some(Resource::Linear { address: bound, .. } | Resource::Pitched { address: bound, .. }) => {
            address.set(bound)
        }
        _ => Err(Error::INVALID_VALUE),
    }
}

pub fn array(array: Out<Handle<Array>>, texture: Texture) -> Result {
    let Some(Resource::Array(bound)) = state(texture)?.resource else { return Err(Error::INVALID_VALUE) };
    array.set(bound)
}

pub fn mipmap(mipmap: Out<Handle<Mipmap>>, texture: Texture) -> Result {
    let Some(Resource::Mipmap(bound)) = state(texture)?.resource else { return Err(Error::INVALID_VALUE) };
    mipmap.set(bound)
}

pub fn format(format: Out<u32>, channels: Out<u32>, texture: Texture) -> Result {
    let state = state(texture)?;
    format.set_optional(state.format);
    channels.set_optional(state.channels);
    Ok(())
}

pub fn address_mode(mode: Out<u32>, texture: Texture, axis: u32) -> Result {
    mode.set(*state(texture)?.texture.address_modes.get(axis as usize).ok_or(Error::INVALID_VALUE)?)
}

pub fn filter(filter: Out<u32>, texture: Texture) -> Result {
    filter.set(state(texture)?.texture.filter)
}

pub fn level_filter(filter: Out<u32>, texture: Texture) -> Result {
    filter.set(state(texture)?.texture.level_filter)
}

pub fn level_bias(bias: Out<f32>, texture: Texture) -> Result {
    bias.set(state(texture)?.texture.level_bias)
}

pub fn level_clamp(least: Out<f32>, most: Out<f32>, texture: Texture) -> Result {
    let clamp = state(texture)?.texture.level_clamp;
    least.set(clamp[0]).and(most.set(clamp[1]))
}

pub fn max_anisotropy(most: Out<u32>, texture: Texture) -> Result {
    most.set(state(texture)?.texture.max_anisotropy)
}

pub fn border(colour: Out<[u32; 4]>, texture: Texture) -> Result {
    colour.set(state(texture)?.texture.border)
}

pub fn flags(flags: Out<u32>, texture: Texture) -> Result {
    flags.set(state(texture)?.texture.flags)
}

pub fn set_surface_array(surface: Surface, array: Handle<Array>, flags: u32) -> Result {
    let surface = surface.get()?;
    require(flags == 0 && array.value()?.descriptor.flags & SURFACE_LDST != 0)?;
    let (view, mut bound) = (Resource::Array(array).view(&surface.context)?, surface.array.lock());
    rebind(&surface.context, surface.variable, Some(Object::Surface(view)))?;
    *bound = Some(array);
    Ok(())
}

pub fn surface_array(array: Out<Handle<Array>>, surface: Surface) -> Result {
    array.set(surface.get()?.array.lock().ok_or(Error::INVALID_VALUE)?)
}
